"""Kernels that we make up: random legal graphs, and sums of up to 2^20 terms."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.common import test_helper

from .arithmetic import AVERAGE_POOLS, Desc

SIZES = (2, 3, 5, 8, 16, 17, 31, 64, 100, 257, 768, 1500)
MOST_ELEMENTS = 2**13
UNARY = ("Neg", "Abs", "Tanh", "Sin", "Cos", "Atan", "Erf", "Asinh")
ON_POSITIVES = ("Sqrt", "Rsqrt", "Log", "Log1p", "Reciprocal")
BINARY = ("Add", "Sub", "Mul", "Add", "Sub", "Mul", "Maximum", "Minimum")


class Builder:
    def __init__(self) -> None:
        self.harness = test_helper("harness")
        self.inputs: list[Desc] = []
        self.nodes: list[Desc] = []
        self.unread: dict[str, Desc] = {}

    def input(self, shape: Sequence[int], dtype: str) -> Desc:
        self.inputs.append(self.harness.tensor(f"x{len(self.inputs)}", shape, dtype))
        return self.inputs[-1]

    def op(self, name: str, *operands: Desc | float, shape: Sequence[int] = (), dtype: str = "", **attrs: Any) -> Desc:
        """A number is a constant. The result has the type of the last tensor and the shape of all, unless told."""
        tensors = [x for x in operands if isinstance(x, dict)]
        constant = self.harness.tensor("constant", [1], tensors[-1]["data_type"])
        shape = shape or np.broadcast_shapes(*(x["shape"] for x in tensors))
        result: Desc = self.harness.tensor(f"{name}_{len(self.nodes)}", shape, dtype or constant["data_type"])
        described = [x if isinstance(x, dict) else constant | {"value": x} for x in operands]
        self.nodes.append(self.harness.node(name, described, result, **attrs))
        for x in tensors:
            self.unread.pop(x["tensor_name"], None)
        self.unread[result["tensor_name"]] = result
        return result

    def reduce(self, name: str, x: Desc, axis: int) -> Desc:
        shape = [1 if i == axis else size for i, size in enumerate(x["shape"])]
        return self.op(name, x, shape=shape, axis=[axis], keep_dims=True)

    def mean(self, x: Desc, axis: int) -> Desc:
        return self.op("Mul", self.reduce("ReduceSum", x, axis), 1 / x["shape"][axis])

    def product(self, x: Desc, columns: int, is_transposed: bool = False) -> Desc:
        rows, depth = x["shape"]
        weights = self.input([columns, depth] if is_transposed else [depth, columns], x["data_type"])
        return self.op("MatMul", x, weights, shape=[rows, columns], transpose_a=False, transpose_b=is_transposed)

    def norm(self, x: Desc, axis: int, epsilon: float) -> Desc:
        centred = self.op("Sub", x, self.mean(x, axis))
        variance = self.mean(self.op("Mul", centred, centred), axis)
        return self.op("Mul", centred, self.op("Rsqrt", self.op("Add", variance, epsilon)))

    def kernel(self) -> Desc:
        return dict(self.harness.kernel(self.inputs, self.nodes, list(self.unread.values())))


class RandomGraph(Builder):
    """A chain of steps from one input. Each may also read a constant, a new input or an earlier value."""

    def __init__(self, rng: random.Random) -> None:
        super().__init__()
        self.rng = rng
        shape = [MOST_ELEMENTS + 1]
        while math.prod(shape) > MOST_ELEMENTS:
            shape = rng.choices(SIZES, k=rng.choice((1, 2, 2, 2, 3)))
        self.earlier = [self.input(shape, rng.choice(("float32", "float32", "float32", "float16")))]
        steps: list[Callable[[Desc], Desc]] = [*[self.binary] * 5, *[self.function] * 3, self.divide, self.select]
        steps += [self.reduction, self.reduction, self.normalise, self.softmax, self.multiply, self.move, self.cast]
        for step in rng.choices(steps, k=rng.randint(2, 6)):
            self.earlier.append(step(self.earlier[-1]))

    def number(self) -> float:
        return float(f"{self.rng.choice((-1, 1)) * 10 ** self.rng.uniform(-1.5, 0.5):.{self.rng.randint(1, 6)}g}")

    def partner(self, x: Desc) -> Desc:
        def fits(y: Desc) -> bool:
            sizes = zip(x["shape"], y["shape"], strict=False)
            is_alike = y["data_type"] == x["data_type"] and len(y["shape"]) == len(x["shape"])
            return y is not x and is_alike and all(a in (1, b) for a, b in sizes)

        earlier = list(filter(fits, self.earlier))
        if earlier and self.rng.random() < 0.5:
            return self.rng.choice(earlier)
        return self.input([size if self.rng.random() < 0.8 else 1 for size in x["shape"]], x["data_type"])

    def axis(self, x: Desc) -> int:
        return self.rng.choice([i for i, size in enumerate(x["shape"]) if size > 1] or [0])

    def positive(self, x: Desc) -> Desc:
        size = self.op("Abs", x) if self.rng.random() < 0.5 else self.op("Mul", x, x)
        return self.op("Add", size, self.rng.choice((1e-3, 0.1, 0.5, 1.0)))

    def binary(self, x: Desc) -> Desc:
        return self.op(self.rng.choice(BINARY), x, self.number() if self.rng.random() < 0.4 else self.partner(x))

    def function(self, x: Desc) -> Desc:
        name = self.rng.choice((*UNARY, *ON_POSITIVES, "Exp", "Expm1", "Pow"))
        if name == "Pow":
            return self.op(name, self.positive(x), self.rng.choice((-0.5, 1.5, 2.0, 3.0)))
        if name.startswith("Exp"):
            return self.op(name, self.op("Minimum", x, 4.0))
        return self.op(name, self.positive(x) if name in ON_POSITIVES else x)

    def divide(self, x: Desc) -> Desc:
        root = self.op("Sqrt", self.op("Abs", self.partner(x)))
        return self.op("RealDiv", x, self.op("Add", root, self.rng.choice((1e-3, 1e-4))))

    def select(self, x: Desc) -> Desc:
        condition = self.op(self.rng.choice(("Greater", "LessEqual")), x, self.partner(x), dtype="bool")
        return self.op("Select", condition, x, self.op("Mul", x, self.number()))

    def reduction(self, x: Desc) -> Desc:
        name = self.rng.choice(("ReduceSum", "ReduceSum", "mean", "mean", "ReduceMax", "ReduceMin"))
        return self.mean(x, self.axis(x)) if name == "mean" else self.reduce(name, x, self.axis(x))

    def normalise(self, x: Desc) -> Desc:
        axis = self.axis(x)
        return self.norm(x, axis, self.rng.choice((1e-3, 1e-5))) if x["shape"][axis] > 4 else self.binary(x)

    def softmax(self, x: Desc) -> Desc:
        axis = self.axis(x)
        powers = self.op("Exp", self.op("Sub", x, self.reduce("ReduceMax", x, axis)))
        return self.op("RealDiv", powers, self.reduce("ReduceSum", powers, axis))

    def multiply(self, x: Desc) -> Desc:
        if len(x["shape"]) != 2:
            x = self.op("Reshape", x, shape=[math.prod(x["shape"][:-1]), x["shape"][-1]])
        y = self.product(x, self.rng.choice((3, 5, 8)), self.rng.random() < 0.5)
        return self.op("Mul", y, x["shape"][1] ** -0.5)

    def move(self, x: Desc) -> Desc:
        order = self.rng.sample(range(len(x["shape"])), len(x["shape"]))
        return self.op("Transpose", x, shape=[x["shape"][axis] for axis in order], perm=order)

    def cast(self, x: Desc) -> Desc:
        dtype = "float16" if x["data_type"] == "float32" else "float32"
        return self.op("Cast", x, dtype=dtype, dst_type=dtype)


def average_pool(rng: random.Random) -> Desc:
    rank, window = rng.randint(1, 3), rng.randint(2, 5)
    attrs = {"kernel_size": window, "stride": rng.randint(1, 3), "pad_mode": "pad"}
    attrs |= {"padding": rng.randint(1, window // 2), "count_include_pad": rng.random() < 0.25}
    x = {"shape": [2, 3, *(rng.randint(window, 9) for _ in range(rank))], "data_type": "float32"}
    return {"name": AVERAGE_POOLS[rank - 1], "process": "cuda", "attr": attrs, "input_desc": [x]}


LONG_SUMS: dict[str, Callable[[Builder, Desc], Desc]] = {
    "sum": lambda b, x: b.reduce("ReduceSum", x, 1),
    "mean": lambda b, x: b.mean(x, 1),
    "sum of squares": lambda b, x: b.reduce("ReduceSum", b.op("Mul", x, x), 1),
    "product": lambda b, x: b.product(x, 2),
    "norm": lambda b, x: b.norm(x, 1, 1e-5),
}


def long_sums() -> Iterator[tuple[str, Desc]]:
    for name, build in LONG_SUMS.items():
        for rows, terms in ((8, 4096), (2, 50_001), (1, 2**20)):
            for dtype in ("float32", "float16") if name in ("sum", "product") else ("float32",):
                builder = Builder()
                build(builder, builder.input([rows, terms], dtype))
                yield f"{name} of {terms} {dtype}", builder.kernel()
