"""Planted faults. Each replaces the rule of one node."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .arithmetic import AVERAGE_POOLS, RULES, Array, Kernel, Op, Rule, name_of, product_by, terms_of, tools

FLOATS = ("float16", "float32")
PRODUCTS = ("MatMul", "BatchMatMul")
REDUCTIONS = ("ReduceSum", "ReduceMax", "ReduceMin")
ORDERED = ("Sub", "RealDiv", "Div", "Pow", "Greater", "GreaterEqual", "Less", "LessEqual", "Select")
ADDITIONS = ("Add", "TensorAdd")


@dataclass(frozen=True)
class Fault:
    kind: str
    node: str
    detail: str
    rule: Rule


@dataclass(frozen=True)
class Site:
    kernel: Kernel
    op: Op
    rng: random.Random

    def constants(self) -> list[tuple[int, float]]:
        """The float constants other than zero, with their positions."""
        numbers = [(i, x.get("value")) for i, x in enumerate(self.op.inputs) if x["data_type"] in FLOATS]
        return [(i, value) for i, value in numbers if isinstance(value, int | float) and 0 < abs(value) < math.inf]

    def producer(self, operand: int) -> Op:
        tensor = self.op.inputs[operand]
        makers = (op for op in self.kernel.ops if name_of(op) == tensor["tensor_name"] and tensor.get("value") is None)
        return next(makers, None)

    def terms(self) -> int:
        """In each of a float reduction's or product's results; 0 for other operators."""
        if self.op.name not in (*REDUCTIONS, *PRODUCTS) or self.op.inputs[0]["data_type"] not in FLOATS:
            return 0
        shape = self.op.inputs[0]["shape"]
        if self.op.name in REDUCTIONS:
            return int(math.prod(shape) // math.prod(self.op.shape))
        rows, columns = (16 * shape[-3], 16 * shape[-4]) if tools.is_tiled(self.op.inputs[0]) else shape[-2:]
        return int(rows if self.op.attrs.get("transpose_a") else columns)


Planted = tuple[str, Rule] | None


def with_constant(position: int, value: float) -> Rule:
    def rule(op: Op, xs: Sequence[Array]) -> Any:
        return RULES[op.name](op, [np.full_like(x, value) if i == position else x for i, x in enumerate(xs)])

    return rule


def changed_digit(digit: int) -> Callable[[Site], Planted]:
    def plant(site: Site) -> Planted:
        if not site.constants():
            return None
        position, value = site.rng.choice(site.constants())
        digits, exponent = f"{abs(value):.16e}".replace(".", "").split("e")
        other = site.rng.choice([d for d in "0123456789" if d != digits[digit - 1]])
        changed = math.copysign(float(f"0.{digits[: digit - 1]}{other}{digits[digit:]}e{int(exponent) + 1}"), value)
        return f"{changed:.8g} for {value:.8g}", with_constant(position, changed)

    return plant


def swapped_operands(site: Site) -> Planted:
    def rule(op: Op, xs: Sequence[Array]) -> Any:
        swapped = replace(op, inputs=[*op.inputs[:-2], op.inputs[-1], op.inputs[-2]])
        return RULES[op.name](swapped, [*xs[:-2], xs[-1], xs[-2]])

    return ("", rule) if site.op.name in ORDERED else None


def wrong_axis(site: Site) -> Planted:
    """The result keeps its size, as it does where both axes have one length."""

    def reduce_across(op: Op, xs: Sequence[Array]) -> Any:
        right, rows = terms_of(op, xs), xs[0].reshape(math.prod(op.shape), -1)
        is_last = np.array_equal(right, rows, equal_nan=True)
        across = tools.Op(op.name, op.inputs[:1], op.outputs, {"axis": [0 if is_last else 1]})
        return RULES[op.name](across, [xs[0].reshape(-1, len(rows)) if is_last else rows])

    if site.op.name in REDUCTIONS and site.terms() > 1 and math.prod(site.op.shape) > 1:
        return "", reduce_across
    if site.op.name == "Transpose" and len(site.op.shape) > 1:
        a, b = site.rng.sample(range(len(site.op.shape)), 2)
        return f"{a} and {b}", lambda op, xs: np.ascontiguousarray(RULES[op.name](op, xs).swapaxes(a, b))
    return None


def one_less(site: Site) -> Planted:
    """A mean's divisor is a whole number from 3 on, or its reciprocal."""
    has_mean = any(op.name in ("ReduceSum", "BroadcastTo") for op in site.kernel.ops)
    for position, value in site.constants() if has_mean else []:
        is_factor = site.op.name == "Mul"
        count = abs(1 / value if is_factor else value)
        is_count = 3 <= count <= 2**25 and abs(count - round(count)) < 1e-5 * count
        if is_count and (is_factor or (site.op.name in ("RealDiv", "Div") and position == 1)):
            less = round(count) - 1
            return f"n = {less + 1}", with_constant(position, math.copysign(1 / less if is_factor else less, value))
    return None


def misplaced_epsilon(site: Site) -> Planted:
    """sqrt(v + e) for sqrt(v) + e, or the other way round. In the first, e may be a scalar input."""

    def inside(side: int, op: Op, xs: Sequence[Array]) -> Any:
        return np.sqrt(xs[side] * xs[side] + xs[1 - side])

    op = site.op
    for side in (0, 1) if op.name in ADDITIONS else ():
        root, epsilon = site.producer(side), op.inputs[1 - side]
        if root and root.name == "Sqrt" and epsilon["shape"] in ([], [1]) and not site.producer(1 - side):
            return "inside the root", partial(inside, side)
    addition = site.producer(0) if op.name in ("Sqrt", "Rsqrt") else None
    constants = replace(site, op=addition).constants() if addition and addition.name in ADDITIONS else []
    if not constants or not 0 < constants[0][1] <= 1e-3:
        return None

    def outside(op: Op, xs: Sequence[Array]) -> Any:
        epsilon = xs[0].dtype.type(constants[0][1])
        root = np.sqrt(np.maximum(xs[0] - epsilon, 0)) + epsilon
        return root if op.name == "Sqrt" else 1 / root

    return f"{constants[0][1]:.2g} outside the root", outside


def narrow_accumulator(site: Site) -> Planted:
    def multiply(a: Array, b: Array) -> Array:
        blocks = np.array_split(np.arange(a.shape[-1]), min(a.shape[-1], 64))
        return np.asarray(np.cumsum([a[..., block] @ b[..., block, :] for block in blocks], 0, np.float16)[-1])

    if site.terms() < 2 or site.op.name in ("ReduceMax", "ReduceMin"):
        return None
    is_product = site.op.name in PRODUCTS
    rule = product_by(multiply) if is_product else lambda op, xs: np.cumsum(terms_of(op, xs), 1, np.float16)[:, -1]
    return f"{site.terms()} terms", rule


def without_terms(site: Site, dropped: slice) -> Planted:
    kept = np.delete(np.arange(site.terms()), dropped)

    def reduce_rest(op: Op, xs: Sequence[Array]) -> Any:
        return RULES[op.name](replace(op, attrs={"axis": [1]}), [np.ascontiguousarray(terms_of(op, xs)[:, kept])])

    rule = product_by(lambda a, b: a[..., kept] @ b[..., kept, :]) if site.op.name in PRODUCTS else reduce_rest
    return f"{site.terms() - len(kept)} of {site.terms()} terms, from {dropped.start}", rule


def dropped_tail(site: Site) -> Planted:
    """The last 1 to 7 terms of a reduction or a product."""
    if site.terms() < 2:
        return None
    return without_terms(site, slice(site.terms() - site.rng.randint(1, min(7, site.terms() - 1)), None))


def dropped_term(site: Site) -> Planted:
    if site.terms() < 3 or site.op.name in ("ReduceMax", "ReduceMin"):
        return None
    position = site.rng.randrange(1, site.terms() - 1)
    return without_terms(site, slice(position, position + 1))


def counted_padding(site: Site) -> Planted:
    if site.op.name not in AVERAGE_POOLS or site.op.attrs["count_include_pad"]:
        return None
    return "", lambda op, xs: RULES[op.name](replace(op, attrs=op.attrs | {"count_include_pad": True}), xs)


def lost_nan(site: Site) -> Planted:
    if site.op.name not in ("Maximum", "Minimum", "ReduceMax", "ReduceMin"):
        return None
    extreme = np.fmax if "Max" in site.op.name else np.fmin
    is_reduction = site.op.name in REDUCTIONS
    return "", (lambda op, xs: extreme.reduce(terms_of(op, xs), 1)) if is_reduction else tools.elementwise(extreme)


LOST_NAN = "lost NaN"
KINDS: dict[str, Callable[[Site], Planted]] = {
    **{f"constant, digit {digit}": changed_digit(digit) for digit in (3, 4, 5, 6)},
    "swapped operands": swapped_operands,
    "wrong axis": wrong_axis,
    "n - 1 for n": one_less,
    "misplaced epsilon": misplaced_epsilon,
    "narrow accumulator": narrow_accumulator,
    "dropped tail": dropped_tail,
    "dropped inner term": dropped_term,
    "padding in an average": counted_padding,
    LOST_NAN: lost_nan,
}


def plant_faults(kernel: Kernel, rng: random.Random) -> list[Fault]:
    """One of each kind that has a site in the kernel, at a random one. Of the four digits, one is drawn."""
    faults = []
    digit = f"digit {rng.randint(3, 6)}"
    for kind, plant in KINDS.items():
        for op in rng.sample(kernel.ops, len(kernel.ops)) if "digit" not in kind or kind.endswith(digit) else []:
            if planted := plant(Site(kernel, op, rng)):
                faults.append(Fault(kind, name_of(op), f"{op.name} {planted[0]}".strip(), planted[1]))
                break
    return faults
