"""PyTorch as a peer. Each line of stdin names a method of Worker and its arguments, and gets a line of JSON back."""

from __future__ import annotations

import importlib
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

Tensor = Any
Desc = dict[str, Any]
Rule = Callable[[Any, Sequence[Tensor]], Tensor]


def load(folder: str, name: str) -> Tensor:
    return torch.from_numpy(np.load(Path(folder, f"{name}.npy")))


def widened(x: Tensor, declared: str) -> Tensor:
    return x.to(torch.float64 if declared.startswith("float") else getattr(torch, declared))


def setting(op: Any, xs: Sequence[Tensor], name: str) -> list[int]:
    """An attribute, or in newer dialects the second input."""
    return [int(value) for value in np.ravel(xs[1] if len(xs) > 1 else op.attrs[name])]


def is_tiled(tensor: Desc) -> bool:
    return tensor.get("format") == "FRACTAL_NZ"


def untile(x: Tensor) -> Tensor:
    return x.movedim(-4, -2).flatten(-2).flatten(-3, -2)


def tile(x: Tensor) -> Tensor:
    x = functional.pad(x, (0, -x.shape[-1] % 16, 0, -x.shape[-2] % 16))
    return x.unflatten(-1, (-1, 16)).unflatten(-3, (-1, 16)).movedim(-2, -4)


def elementwise(function: Callable[..., Tensor]) -> Rule:
    def as_tiles(x: Tensor) -> Tensor:
        *batch, m, n = torch.atleast_2d(x).shape
        return x.reshape(*batch, -(-n // 16), -(-m // 16), min(m, 16), min(n, 16))

    def rule(op: Any, xs: Sequence[Tensor]) -> Tensor:
        if any(map(is_tiled, op.inputs)):
            xs = [x if is_tiled(t) or x.numel() == 1 else as_tiles(x) for t, x in zip(op.inputs, xs, strict=True)]
        return function(*xs)

    return rule


def reduction(function: Callable[..., Tensor]) -> Rule:
    return lambda op, xs: function(xs[0], setting(op, xs, "axis") or list(range(xs[0].dim())))


def passed_on(op: Any, x: Tensor) -> Tensor:
    count = math.prod(op.shape)
    return x if x.numel() == count else x.flatten()[:1].expand(count)


def matmul(op: Any, xs: Sequence[Tensor]) -> Tensor:
    a, b = (untile(x) if is_tiled(t) else x for t, x in zip(op.inputs[:2], xs, strict=False))
    y = (a.mT if op.attrs.get("transpose_a") else a) @ (b.mT if op.attrs.get("transpose_b") else b)
    y = y + xs[2] if len(xs) > 2 else y
    return tile(y) if is_tiled(op.outputs[0]) else y


def conv2d(op: Any, xs: Sequence[Tensor]) -> Tensor:
    top, bottom, left, right = op.attrs["pad_list"]
    x, w = (each.permute(0, 3, 1, 2) for each in xs)
    x = functional.pad(x, (left, right, top, bottom))
    return functional.conv2d(x, w, None, op.attrs["stride"][-2:], 0, op.attrs["dilation"][-2:]).permute(0, 2, 3, 1)


def pad(op: Any, xs: Sequence[Tensor]) -> Tensor:
    widths = [width for pair in zip(op.attrs["head"][::-1], op.attrs["tail"][::-1], strict=True) for width in pair]
    return functional.pad(xs[0], widths, value=op.attrs["pad_val"])


def trans_data(op: Any, xs: Sequence[Tensor]) -> Tensor:
    return tile(xs[0]) if op.attrs["dst_format"] == "FRACTAL_NZ" else untile(xs[0])[tuple(map(slice, op.shape))]


ELEMENTWISE = {
    name: getattr(torch, name.lower())
    for name in (
        *("Abs", "ACos", "Add", "Div", "Erf", "Exp", "Greater", "IsInf", "IsNan", "Less", "Log", "Maximum"),
        *("Minimum", "Mul", "Neg", "Pow", "Reciprocal", "Rsqrt", "Sqrt", "Sub", "Tanh"),
    )
} | {
    "AddN": lambda *xs: reduce(torch.add, xs),
    "Equal": torch.eq,
    "GreaterEqual": torch.ge,
    "LessEqual": torch.le,
    "LogicalAnd": torch.logical_and,
    "LogicalNot": torch.logical_not,
    "LogicalOr": torch.logical_or,
    "NotEqual": torch.ne,
    "RealDiv": torch.div,
    "Select": lambda condition, a, b: torch.where(condition.bool(), a, b),
    "TensorAdd": torch.add,
}

RULES: dict[str, Rule] = {name: elementwise(function) for name, function in ELEMENTWISE.items()} | {
    "Assign": lambda op, xs: passed_on(op, xs[1]),
    "BroadcastTo": lambda op, xs: xs[0].broadcast_to(op.shape or [1]),
    "Cast": lambda op, xs: xs[0],
    "Conv2D": conv2d,
    "ElemAny": lambda op, xs: torch.any(xs[0] > 0),
    "InplaceAssign": lambda op, xs: passed_on(op, xs[2]),
    "MatMul": matmul,
    "PadAkg": pad,
    "ReduceMax": reduction(torch.amax),
    "ReduceMin": reduction(torch.amin),
    "ReduceSum": reduction(torch.sum),
    "Reshape": lambda op, xs: xs[0],
    "TransData": trans_data,
    "Transpose": lambda op, xs: xs[0].permute(setting(op, xs, "perm")),
}


def evaluate(kernel: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The results that a device must write, computed in fp64 and then rounded to their types."""

    def fetch(tensor: Desc) -> Tensor:
        if tensor.get("value") is None:
            return values[tensor["tensor_name"]].reshape(tensor["shape"] or [1])
        constant = np.atleast_1d(np.array(tensor["value"]).astype(tensor["data_type"]))
        return widened(torch.from_numpy(constant), tensor["data_type"])

    values = {t["tensor_name"]: widened(x, t["data_type"]) for t, x in zip(kernel.inputs, inputs, strict=True)}
    for op in kernel.ops:
        xs = [fetch(tensor) for tensor in op.inputs]
        values[op.outputs[0]["tensor_name"]] = widened(RULES[op.name](op, xs), op.outputs[0]["data_type"])
        if op.name in ("Assign", "InplaceAssign"):
            source = xs[1].reshape(xs[0].shape) if xs[1].numel() == xs[0].numel() else xs[1]
            values[op.inputs[0]["tensor_name"]] = source.broadcast_to(xs[0].shape)
    results = [kernel.results()[i] for i in kernel.judged()]
    return [fetch(result).to(getattr(torch, result["data_type"])) for result in results]


def require_alike(computed: Tensor, stored: Tensor) -> None:
    """Shows that both sides do the same job. It is loose, since the stored result has a CPU's rounding."""
    a, b = (x.double().flatten().nan_to_num(0, 0, 0) for x in (computed, stored))
    if (a - b).norm() > 0.1 * b.norm():
        sys.exit("PyTorch and msverify compute different results")


class Worker:
    def describe(self) -> str:
        return f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads"

    def operators(self) -> list[str]:
        return list(RULES)

    def seconds(self, method: str) -> float:
        action = getattr(self, method)
        torch.ones(2**17).add_(1)  # Wakes the threads.
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    def load_inputs(self, folder: str) -> None:
        self.inputs = [load(folder, f"in{i}") for i in range(len(list(Path(folder).glob("in*.npy"))))]

    def load_kernel(self, tools: str, path: str, folder: str) -> None:
        sys.path.append(tools)
        self.kernel = importlib.import_module("numpy_kernel").Kernel.load(Path(path))
        self.load_inputs(folder)
        # It checks its own results, since a failing assert_close spends time on its message.
        self.results = [result.contiguous().clone() for result in evaluate(self.kernel, self.inputs)]
        for i, result in zip(self.kernel.judged(), self.results, strict=True):
            require_alike(result, load(folder, f"out{i}"))

    def check_kernel(self) -> None:
        for actual, expected in zip(self.results, evaluate(self.kernel, self.inputs), strict=True):
            torch.testing.assert_close(actual, expected, equal_nan=True)

    def load_layer(self, function: str, arguments: Sequence[Any], folder: str) -> None:
        self.function, self.arguments = getattr(functional, function), arguments
        self.load_inputs(folder)
        self.wide_inputs = [x.double() for x in self.inputs]
        require_alike(self.run_layer(), load(folder, "out0"))

    def layer(self, x: Tensor, *weights: Tensor) -> Tensor:
        return self.function(x, *self.arguments, *weights)

    def run_layer(self) -> Tensor:
        return self.layer(*self.wide_inputs)

    def widen_and_run_layer(self) -> Tensor:
        return self.layer(*(x.double() for x in self.inputs))


def main() -> None:
    worker = Worker()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
