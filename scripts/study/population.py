"""The graphs of the study."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.common import SHARED, kernel_files, test_helper

from . import random_graphs
from .arithmetic import Desc, Kernel, name_of, tools
from .shrink import shrink

MOST_ELEMENTS = 2**12
MOST_ELEMENTS_WITH_SUMS = 2**16  # No sum is cut to get below this.
LARGEST_TAKEN = 2**19
RANDOM_GRAPHS = 600
AVERAGE_POOLS = 60


@dataclass
class Subject:
    source: str
    name: str
    description: Desc


def structure_of(kernel: Kernel) -> str:
    """Operators, wiring, types, layouts, ranks, constants and axes. Sizes and scheduling hints are left out."""
    numbers = {tensor["tensor_name"]: i for i, tensor in enumerate(kernel.tensors())}

    def operand(tensor: Desc) -> object:
        source = numbers[tensor["tensor_name"]] if tensor.get("value") is None else [tensor["value"]]
        return source, tensor["data_type"], len(tensor["shape"]), tools.is_tiled(tensor)

    def step(op: Kernel) -> object:
        operands = op.inputs[:1] if op.name in ("Reshape", "BroadcastTo") else op.inputs
        settings = [op.attrs.get(key) for key in ("axis", "perm", "transpose_a", "transpose_b")]
        return op.name, list(map(operand, operands)), settings, numbers[name_of(op)]

    return json.dumps([list(map(step, kernel.ops)), list(map(operand, kernel.outputs))])


def distinct_kernels() -> list[Subject]:
    """Of the static kernels with one structure, the one with the smallest tensors."""
    smallest: dict[str, tuple[int, Subject]] = {}
    for path in kernel_files():
        description = json.loads(path.read_text())
        kernel = tools.Kernel.parse(description)
        if kernel.is_supported():
            candidate = kernel.largest(), Subject("corpus", str(path.relative_to(SHARED / "corpus")), description)
            key = structure_of(kernel)
            smallest[key] = min(smallest.get(key, candidate), candidate, key=lambda pair: pair[0])
    return [subject for _, subject in smallest.values()]


def composites() -> Iterator[Subject]:
    for line in (SHARED / "corpus" / "expansions" / "2.0.0.jsonl").read_text().splitlines():
        case = json.loads(line)
        if case["reply"] is not None and "fault" not in case:
            yield Subject("composite", case["id"], case["request"])
    tests = test_helper("test_expand")
    for op, operands, attrs, *_ in tests.FORMULAS:
        yield Subject("composite", op, tests.request(op, operands, attrs))


def made_up(seed: int) -> Iterator[Subject]:
    for i in range(RANDOM_GRAPHS):
        yield Subject("random", f"graph {i}", random_graphs.RandomGraph(random.Random(f"{seed} {i}")).kernel())
    for i in range(AVERAGE_POOLS):
        yield Subject("random", f"pool {i}", random_graphs.average_pool(random.Random(f"{seed} pool {i}")))
    for name, description in random_graphs.long_sums():
        yield Subject("long sum", name, description)


def draw_population(share: float, seed: int) -> tuple[list[Subject], int]:
    """That share of each source, and how many of its corpus kernels stay too large."""
    everything = [*distinct_kernels(), *composites(), *made_up(seed)]
    chosen = []
    for source in dict.fromkeys(subject.source for subject in everything):
        subjects = [subject for subject in everything if subject.source == source]
        chosen += random.Random(seed).sample(subjects, round(share * len(subjects)))
    taken = [
        subject
        for subject in chosen
        if subject.source != "corpus"
        or shrink(subject.description, MOST_ELEMENTS, MOST_ELEMENTS_WITH_SUMS) <= LARGEST_TAKEN
    ]
    return taken, len(chosen) - len(taken)
