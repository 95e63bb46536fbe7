"""Graphs of any number of nodes, in several shapes, written as kernel JSON, ONNX or MindIR."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .common import test_helper


@dataclass(frozen=True)
class Step:
    op: str
    operands: tuple[str, ...]
    result: str


@dataclass(frozen=True)
class Outline:
    """All tensors are float32 and of one shape, but for the result of a Concat. A size of -1 is dynamic."""

    inputs: list[str]
    steps: list[Step]
    outputs: list[str]
    shape: tuple[int, ...] = (2, 8)

    def shape_of(self, step: Step) -> tuple[int, ...]:
        return (self.shape[0] * len(step.operands), *self.shape[1:]) if step.op == "Concat" else self.shape


def chain(nodes: int, ops: tuple[str, ...] = ("Neg", "Abs")) -> Outline:
    steps = [Step(ops[i % len(ops)], (f"t{i}",), f"t{i + 1}") for i in range(nodes)]
    return Outline(["t0"], steps, [f"t{nodes}"])


def ladder(nodes: int) -> Outline:
    """Each node reads the two before it, so the paths through the graph are far more than its nodes."""
    steps = [Step(("Maximum", "Minimum")[i % 2], (f"t{i}", f"t{i + 1}"), f"t{i + 2}") for i in range(nodes)]
    return Outline(["t0", "t1"], steps, [f"t{nodes + 1}"])


def wide(nodes: int) -> Outline:
    """Each node has an input and an output of its own."""
    steps = [Step("Exp", (f"x{i}",), f"y{i}") for i in range(nodes)]
    return Outline([step.operands[0] for step in steps], steps, [step.result for step in steps])


def fan_out(nodes: int) -> Outline:
    """All nodes read the first one's result, and each gives an output."""
    steps = [Step("Add", ("x", "shared"), f"y{i}") for i in range(nodes - 1)]
    return Outline(["x"], [Step("Exp", ("x",), "shared"), *steps], [step.result for step in steps])


def fan_in(nodes: int) -> Outline:
    """The last node reads all the others."""
    branches = fan_out(nodes - 1)
    return Outline(branches.inputs, [*branches.steps, Step("Concat", tuple(branches.outputs), "joined")], ["joined"])


def composites(nodes: int) -> Outline:
    """A chain that expands to about that many nodes. Its end forgets the input, so its start is an output too."""
    links = chain(max(nodes // 5, 1), ("Softmax",))
    return Outline(links.inputs, links.steps, sorted({"t1", *links.outputs}))


def comb(nodes: int) -> Outline:
    """A chain that divides by zero at its start, so that no result is decided, and all of whose results are outputs."""
    teeth = chain(nodes - 2)
    start = [Step("Sub", ("e", "e"), "zero"), Step("Div", ("x", "zero"), "t0")]
    return Outline(["x"], [Step("Exp", ("x",), "e"), *start, *teeth.steps], [step.result for step in teeth.steps])


def dynamic(nodes: int) -> Outline:
    """A running sum of inputs that each have a dynamic size."""
    steps = [Step("Add", (f"t{i}", f"x{i}"), f"t{i + 1}") for i in range(nodes)]
    return Outline(["t0", *(step.operands[1] for step in steps)], steps, [f"t{nodes}"], (-1, 8))


SHAPES: dict[str, Callable[[int], Outline]] = {
    shape.__name__.replace("_", "-"): shape
    for shape in (chain, ladder, wide, fan_out, fan_in, comb, composites, dynamic)
}


def write_kernel(outline: Outline, path: Path) -> None:
    harness = test_helper("harness")
    attributes: dict[str, dict[str, object]] = {"Concat": {"axis": 0}, "Softmax": {"axis": [-1]}}
    tensors = {name: harness.tensor(name, outline.shape) for name in outline.inputs}
    nodes = []
    for step in outline.steps:
        tensors[step.result] = harness.tensor(step.result, outline.shape_of(step))
        operands = [tensors[name] for name in step.operands]
        nodes.append(harness.node(step.op, operands, tensors[step.result], **attributes.get(step.op, {})))
    inputs, outputs = ([tensors[name] for name in names] for names in (outline.inputs, outline.outputs))
    path.write_text(json.dumps(harness.kernel(inputs, nodes, outputs)))


def write_onnx(outline: Outline, path: Path) -> None:
    models = test_helper("onnx_models")
    spelled = {"Maximum": "Max", "Minimum": "Min"}
    attributes = {"Concat": {"axis": 0}}
    nodes = [
        models.op(spelled.get(step.op, step.op), ",".join(step.operands), step.result, **attributes.get(step.op, {}))
        for step in outline.steps
    ]
    inputs = [models.value(name, [size if size >= 0 else "N" for size in outline.shape]) for name in outline.inputs]
    path.write_bytes(models.model(nodes, inputs, outline.outputs).SerializeToString())


def write_mindir(outline: Outline, path: Path) -> None:
    net = test_helper("mindir_models").Net()
    values = {name: net.input(name, outline.shape) for name in outline.inputs}
    for step in outline.steps:
        operands = [values[name] for name in step.operands]
        if step.op == "Concat":
            operands = [net("MakeTuple", *operands), 0]
        if step.op == "Softmax":
            operands.append((-1,))
        values[step.result] = net(step.op, *operands, scope=f"Default/{step.op}-op{len(values)}")
    path.write_bytes(net.model(*(values[name] for name in outline.outputs)))


WRITERS: dict[str, Callable[[Outline, Path], None]] = {"json": write_kernel, "onnx": write_onnx, "mindir": write_mindir}
