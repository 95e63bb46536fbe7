"""Runs a kernel op by op with the corpus's NumPy evaluator, whose rules a back end may replace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import SHARED, import_from

tools = import_from(SHARED / "tools", "numpy_kernel")

Array = NDArray[Any]
Desc = dict[str, Any]
Kernel = Any  # These two are the evaluator's classes.
Op = Any
Rule = Callable[[Op, Sequence[Array]], Any]

# Primitives that no corpus kernel has, with NumPy's names, which PyTorch shares.
MORE_FUNCTIONS = {
    **{name: name.lower() for name in ("Sin", "Cos", "Tan", "Expm1", "Log1p", "Floor", "Ceil", "Trunc", "Round")},
    **{f"A{name}": f"arc{name}" for name in ("sin", "tan", "sinh", "cosh", "tanh")},
    **{"Atan2": "arctan2", "Sign": "sign", "IsFinite": "isfinite"},
}


def name_of(op: Op) -> str:
    return str(op.outputs[0]["tensor_name"])


RULES: dict[str, Rule] = (
    tools.OPS
    | {name: tools.elementwise(getattr(np, function)) for name, function in MORE_FUNCTIONS.items()}
    | {
        "BatchMatMul": tools.matmul,
        "Tile": lambda op, xs: np.tile(xs[0], tools.setting(op, xs, "multiples", 1)),
        "ReduceAny": lambda op, xs: np.any(xs[0], tools.reduce_axes(op, xs)),
        "ReduceProd": lambda op, xs: np.prod(xs[0], tools.reduce_axes(op, xs)),
        "Argmax": lambda op, xs: np.argmax(xs[0], tools.setting(op, xs, "axis", 1)[0]),
        "Argmin": lambda op, xs: np.argmin(xs[0], tools.setting(op, xs, "axis", 1)[0]),
    }
)


def terms_of(op: Op, xs: Sequence[Array]) -> Array:
    """A reduction's operand with a row for each result."""
    axes = [axis % xs[0].ndim for axis in tools.reduce_axes(op, xs) or range(xs[0].ndim)]
    return np.moveaxis(xs[0], sorted(axes), range(-len(axes), 0)).reshape(int(np.prod(op.shape)), -1)


def product_by(multiply: Callable[[Array, Array], Array]) -> Rule:
    """MatMul, with `multiply` for the product of the plain, untransposed and widened operands."""

    def rule(op: Op, xs: Sequence[Array]) -> Any:
        plain = (tools.untile(x) if tools.is_tiled(t) else x for t, x in zip(op.inputs[:2], xs, strict=False))
        a, b = map(tools.accumulator, plain)
        y = multiply(a.mT if op.attrs.get("transpose_a") else a, b.mT if op.attrs.get("transpose_b") else b)
        y = y + xs[2] if len(xs) > 2 else y
        return tools.tile(y) if tools.is_tiled(op.outputs[0]) else y

    return rule


def average_pool(op: Op, xs: Sequence[Array]) -> Array:
    """nn.AvgPool1d to 3d, in the mode `pad`."""
    window, stride, padding = (op.attrs[key] for key in ("kernel_size", "stride", "padding"))
    axes = range(2, xs[0].ndim)

    def sums(x: Array) -> Array:
        padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * len(axes))
        windows = np.lib.stride_tricks.sliding_window_view(padded, [window] * len(axes), tuple(axes))
        return np.asarray(windows[:, :, *[slice(None, None, stride)] * len(axes)].sum(tuple(range(-len(axes), 0))))

    x = tools.accumulator(xs[0])
    return np.asarray(sums(x) / (window ** len(axes) if op.attrs["count_include_pad"] else sums(np.ones_like(x))))


AVERAGE_POOLS = [f"nn.AvgPool{rank}d" for rank in (1, 2, 3)]
RULES |= dict.fromkeys(AVERAGE_POOLS, average_pool)


class Evaluator:
    """Computes in the declared types. A rule goes by its operator, or by the name of one node."""

    def __init__(self, rules: Mapping[str, Rule] = RULES, by_node: Mapping[str, Rule] | None = None) -> None:
        self.rules = rules
        self.by_node = by_node or {}

    def stored(self, x: Any, tensor: Desc) -> Array:
        return np.asarray(x).astype(tensor["data_type"], copy=False)

    def compute(self, op: Op, xs: Sequence[Array]) -> Any:
        return (self.by_node.get(name_of(op)) or self.rules[op.name])(op, xs)

    def __call__(self, kernel: Kernel, inputs: Sequence[Array]) -> list[Array]:
        def fetch(tensor: Desc) -> Array:
            if tensor.get("value") is None:
                return values[tensor["tensor_name"]].reshape(tensor["shape"] or [1])
            written = np.atleast_1d(np.array(tensor["value"]).astype(tensor["data_type"]))
            return self.stored(written.reshape(tensor["shape"]) if written.size > 1 else written, tensor)

        with np.errstate(all="ignore"):
            values = {t["tensor_name"]: self.stored(x, t) for t, x in zip(kernel.inputs, inputs, strict=True)}
            for op in kernel.ops:
                xs = [fetch(tensor) for tensor in op.inputs]
                values[name_of(op)] = self.stored(self.compute(op, xs), op.outputs[0])
                if op.name in tools.ASSIGNMENTS:
                    source = xs[1].reshape(xs[0].shape) if xs[1].size == xs[0].size else xs[1]
                    values[op.inputs[0]["tensor_name"]] = np.broadcast_to(source, xs[0].shape)
            return [values[t["tensor_name"]].astype(t["data_type"]).reshape(t["shape"]) for t in kernel.results()]


class Wide(Evaluator):
    """One fused kernel in fp64, rounded at the end. It is also the golden result of the tolerances."""

    def stored(self, x: Any, tensor: Desc) -> Array:
        return np.asarray(x).astype(tools.WIDE.get(tensor["data_type"], tensor["data_type"]), copy=False)


class Fused(Evaluator):
    """An Add or Sub takes a product before it is rounded. fp64 holds the product of two narrower floats exactly."""

    def __call__(self, kernel: Kernel, inputs: Sequence[Array]) -> list[Array]:
        self.products: dict[str, Array] = {}
        return super().__call__(kernel, inputs)

    def compute(self, op: Op, xs: Sequence[Array]) -> Any:
        if op.outputs[0]["data_type"] not in ("float16", "float32"):
            return super().compute(op, xs)
        if op.name == "Mul":
            self.products[name_of(op)] = super().compute(op, [x.astype(np.float64) for x in xs])
        if op.name in ("Add", "TensorAdd", "Sub"):
            for i, tensor in enumerate(op.inputs):
                if tensor.get("value") is None and tensor["tensor_name"] in self.products:
                    product = self.products[tensor["tensor_name"]].reshape(xs[i].shape)
                    return super().compute(op, [product if j == i else x for j, x in enumerate(xs)])
        return super().compute(op, xs)


def in_order(order: Callable[[int], Array], lanes: int) -> Evaluator:
    """Adds term after term in the given order, dealt out to `lanes` running sums."""

    def reduce_sum(op: Op, xs: Sequence[Array]) -> Any:
        terms = tools.accumulator(terms_of(op, xs))
        terms = np.pad(terms[:, order(terms.shape[1])], [(0, 0), (0, -terms.shape[1] % lanes)])
        by_lane = np.cumsum(terms.reshape(len(terms), -1, lanes), 1, terms.dtype)[:, -1]
        return np.cumsum(by_lane, 1, terms.dtype)[:, -1]

    def multiply(a: Array, b: Array) -> Array:
        blocks = np.array_split(order(a.shape[-1]), min(a.shape[-1], 64 // lanes))
        return np.asarray(sum(a[..., block] @ b[..., block, :] for block in blocks))

    def add_many(op: Op, xs: Sequence[Array]) -> Any:
        aligned = tools.align(op, xs)
        return RULES["AddN"](tools.Op(op.name, [{}] * len(xs), op.outputs, {}), [aligned[i] for i in order(len(xs))])

    products = dict.fromkeys(("MatMul", "BatchMatMul"), product_by(multiply))
    return Evaluator(RULES | products | {"ReduceSum": reduce_sum, "AddN": add_many})


EMULATIONS: dict[str, Evaluator] = {
    "sums in order": in_order(np.arange, 1),
    "sums backwards, in 16 lanes": in_order(lambda count: np.arange(count)[::-1], 16),
    "sums shuffled": in_order(lambda count: np.random.default_rng(count).permutation(count), 1),
    "fused multiply-add": Fused(),
    "fused in fp64": Wide(),
}
