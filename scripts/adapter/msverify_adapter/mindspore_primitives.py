"""The primitives of graph kernels that are not MindSpore's operator of the same name, called as it stands.

Each is made of MindSpore's operators, so that every value is computed and moved by the framework.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mindspore import ops

from .case import Node, Port
from .mindspore_calls import Tensor, call_operator, find_primitive, reshape, tensor_of, type_name, type_of

Rule = Callable[[Node, list[Tensor]], Any]
TILE = 16
MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def integers(value: Any) -> tuple[int, ...]:
    return tuple(value) if isinstance(value, list) else (value,)


def cast(x: Tensor, dtype: str) -> Tensor:
    return x if type_name(x) == dtype else ops.Cast()(x, type_of(dtype))


def filled(value: Any, dtype: str, shape: Sequence[int] = ()) -> Tensor:
    return tensor_of(Port("", dtype, tuple(shape), "", value).constant(), dtype)


def broadcast(x: Tensor, shape: Sequence[int]) -> Tensor:
    return reshape(x, shape) if math.prod(x.shape) == math.prod(shape) else ops.BroadcastTo(tuple(shape))(x)


def permute_last(x: Tensor, order: Sequence[int]) -> Tensor:
    first = len(x.shape) - len(order)
    return ops.Transpose()(x, (*range(first), *(first + axis for axis in order)))


def crop(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if tuple(x.shape) == tuple(shape) else ops.Slice()(x, (0,) * len(shape), tuple(shape))


def pad(x: Tensor, head: Sequence[int], tail: Sequence[int], value: Any) -> Tensor:
    for axis, widths in enumerate(zip(head, tail)):
        if any(widths):
            before, after = (
                [filled(value, type_name(x), (*x.shape[:axis], width, *x.shape[axis + 1 :]))] if width else []
                for width in widths
            )
            x = ops.Concat(axis)((*before, x, *after))
    return x


def tile(x: Tensor) -> Tensor:
    x = pad(x, [0] * len(x.shape), [0] * (len(x.shape) - 2) + [-size % TILE for size in x.shape[-2:]], 0)
    *batch, rows, columns = x.shape
    return permute_last(reshape(x, (*batch, rows // TILE, TILE, columns // TILE, TILE)), (2, 0, 1, 3))


def untile(x: Tensor) -> Tensor:
    *batch, column_tiles, row_tiles, rows, columns = x.shape
    return reshape(permute_last(x, (1, 2, 0, 3)), (*batch, row_tiles * rows, column_tiles * columns))


def align_with_tiles(node: Node, operands: list[Tensor]) -> list[Tensor]:
    """Views a plain row or column as tiles where it meets a FRACTAL_NZ operand."""
    if not any(port.is_tiled for port in node.inputs):
        return operands

    def as_tiles(x: Tensor) -> Tensor:
        *batch, rows, columns = (1, *x.shape) if len(x.shape) == 1 else x.shape
        return reshape(x, (*batch, -(-columns // TILE), -(-rows // TILE), min(rows, TILE), min(columns, TILE)))

    return [x if port.is_tiled or math.prod(x.shape) == 1 else as_tiles(x) for port, x in zip(node.inputs, operands)]


def then_cast(node: Node, operands: list[Tensor]) -> Tensor:
    """A file may declare a float for a comparison, and an integer for Round."""
    return cast(call_operator(node, operands)[0], node.result.dtype)


def named(name: str) -> Rule:
    return lambda _, operands: find_primitive(name)()(*operands)


def select(node: Node, operands: list[Tensor]) -> Tensor:
    condition, *choices = operands
    return ops.Select()(*(broadcast(x, node.result.shape) for x in (cast(condition, "bool"), *choices)))


def select_by(comparison: str) -> Rule:
    return lambda node, xs: select(node, [find_primitive(comparison)()(*xs[:2]), *xs[2:]])


def reduction(node: Node, operands: list[Tensor]) -> Tensor:
    axes = integers(node.attrs.get("axis", []))
    if not operands[0].shape or (not axes and node.attrs.get("skip_mode")):
        return operands[0]
    distinct = tuple(sorted({axis % len(operands[0].shape) for axis in axes}))
    return find_primitive(node.op)(keep_dims=bool(node.attrs.get("keep_dims")))(operands[0], distinct)


def one_axis(node: Node, default: int) -> int:
    return integers(node.attrs.get("axis", default))[0]


def search(node: Node, operands: list[Tensor]) -> Tensor:
    places = find_primitive(node.op)(axis=one_axis(node, -1))(operands[0])
    return reshape(cast(places, node.result.dtype), node.result.shape)


def scan(node: Node, operands: list[Tensor]) -> Tensor:
    flags = {name: bool(node.attrs.get(name)) for name in ("exclusive", "reverse")}
    return find_primitive(node.op)(**flags)(operands[0], one_axis(node, 0))


def whole_test(comparison: str, combine: str) -> Rule:
    def rule(node: Node, operands: list[Tensor]) -> Tensor:
        x = cast(operands[0], "int32") if node.inputs[0].dtype == "bool" else operands[0]
        holds = find_primitive(comparison)()(x, filled(0, type_name(x)))
        return cast(find_primitive(combine)()(holds, ()), node.result.dtype)

    return rule


def in_sum_type(node: Node, operands: list[Tensor]) -> list[Tensor]:
    """A product with a wider result than its operands, or with a bias, is rounded once, at the end."""
    is_plain = len(operands) == 2 and node.inputs[0].dtype == node.result.dtype
    if is_plain or not node.result.dtype.startswith(("float", "bfloat")):
        return [cast(x, node.result.dtype) for x in operands]
    return [
        cast(x, "float64" if "float64" in (node.inputs[0].dtype, node.result.dtype) else "float32") for x in operands
    ]


def matmul(node: Node, operands: list[Tensor]) -> Tensor:
    a, b, *bias = (untile(x) if port.is_tiled else x for port, x in zip(node.inputs, in_sum_type(node, operands)))
    transposes = [
        bool(node.attrs.get(f"transpose_{letter}", node.attrs.get(f"transpose_x{number}")))
        for letter, number in ("a1", "b2")
    ]
    if batch := np.broadcast_shapes(a.shape[:-2], b.shape[:-2]):
        product = ops.BatchMatMul(*transposes)(*(broadcast(x, (*batch, *x.shape[-2:])) for x in (a, b)))
    else:
        product = ops.MatMul(*transposes)(a, b)
    if bias:
        product = ops.Add()(product, pad(bias[0], [0], [product.shape[-1] - bias[0].shape[0]], 0))
    return cast(tile(product) if node.result.is_tiled else product, node.result.dtype)


def convolution(node: Node, operands: list[Tensor]) -> Tensor:
    """A kernel's data is NHWC and its weights OHWI, which MindSpore takes only on a GPU."""
    x, weights = (permute_last(x, (0, 3, 1, 2)) for x in in_sum_type(node, operands))
    steps = {name: (integers(node.attrs.get(name, 1)) * 2)[-2:] for name in ("stride", "dilation")}
    convolve = ops.Conv2D(
        weights.shape[0],
        weights.shape[2:],
        pad_mode="pad",
        pad=tuple(node.attrs.get("pad_list", [0] * 4)),
        group=x.shape[1] // weights.shape[1],
        **steps,
    )
    return cast(permute_last(convolve(x, weights), (0, 2, 3, 1)), node.result.dtype)


def strided_slice(node: Node, operands: list[Tensor]) -> Tensor:
    begin, end = integers(node.attrs["begin"]), integers(node.attrs["end"])
    strides = integers(node.attrs.get("strides", [1] * len(begin)))
    return ops.StridedSlice(**{mask: node.attrs.get(mask, 0) for mask in MASKS})(operands[0], begin, end, strides)


def split(node: Node, operands: list[Tensor]) -> list[Tensor]:
    (x,), axis = operands, one_axis(node, 0)
    if len({port.shape for port in node.outputs}) == 1:
        return list(ops.Split(axis, len(node.outputs))(x))
    parts, begin = [], [0] * len(x.shape)
    for port in node.outputs:
        parts.append(ops.Slice()(x, tuple(begin), port.shape))
        begin[axis] += port.shape[axis]
    return parts


def one_hot(node: Node, operands: list[Tensor]) -> Tensor:
    indices, on, off = operands
    axis = one_axis(node, -1) % len(node.result.shape)
    return ops.OneHot(axis)(indices, node.result.shape[axis], reshape(on, ()), reshape(off, ()))


def trans_data(node: Node, operands: list[Tensor]) -> Tensor:
    to_tiles, from_tiles = (node.attrs[side] == "FRACTAL_NZ" for side in ("dst_format", "src_format"))
    if to_tiles == from_tiles:
        return operands[0]
    return tile(operands[0]) if to_tiles else crop(untile(operands[0]), node.result.shape)


def reshaped(node: Node, operands: list[Tensor]) -> Tensor:
    return reshape(operands[0], node.result.shape)


def expand_dims(node: Node, operands: list[Tensor]) -> Tensor:
    """A kernel may name several axes, and MindSpore takes one."""
    axes = integers(node.attrs["axis"])
    return ops.ExpandDims()(operands[0], axes[0]) if len(axes) == 1 else reshaped(node, operands)


def pad_akg(node: Node, operands: list[Tensor]) -> Tensor:
    return pad(operands[0], integers(node.attrs["head"]), integers(node.attrs["tail"]), node.attrs.get("pad_val", 0))


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual", "Round"), then_cast),
    **dict.fromkeys(("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceAll", "ReduceAny"), reduction),
    **dict.fromkeys(("Reshape", "EquivFormat"), reshaped),
    **dict.fromkeys(("MatMul", "BatchMatMul"), matmul),
    **dict.fromkeys(("Argmax", "Argmin"), search),
    **dict.fromkeys(("CumSum", "CumProd"), scan),
    "AddN": lambda node, xs: ops.AddN()(tuple(broadcast(x, node.result.shape) for x in xs)),
    "BroadcastTo": lambda node, xs: broadcast(xs[0], node.result.shape),
    "Cast": lambda node, xs: cast(xs[0], node.result.dtype),
    "CImag": named("Imag"),
    "Complex": lambda node, xs: ops.Complex()(*(broadcast(x, node.result.shape) for x in xs)),
    "Concat": lambda node, xs: ops.Concat(one_axis(node, 0))(tuple(xs)),
    "Conv2D": convolution,
    "CReal": named("Real"),
    "ElemAll": whole_test("NotEqual", "ReduceAll"),
    "ElemAny": whole_test("Greater", "ReduceAny"),
    "ExpandDims": expand_dims,
    "Gather": lambda node, xs: ops.Gather()(*xs, one_axis(node, 0)),
    "OneHot": one_hot,
    "PadAkg": pad_akg,
    "Select": select,
    "SelectGE": select_by("GreaterEqual"),
    "SelectGT": select_by("Greater"),
    "SelectLE": select_by("LessEqual"),
    "SelectLT": select_by("Less"),
    "Split": split,
    "StridedSlice": strided_slice,
    "Tile": lambda node, xs: ops.Tile()(xs[0], integers(node.attrs["multiples"])),
    "TransData": trans_data,
    "Transpose": lambda node, xs: ops.Transpose()(xs[0], integers(node.attrs["perm"])),
    "UnPadAkg": lambda node, xs: crop(xs[0], node.result.shape),
    "UnsortedSegmentSum": lambda node, xs: ops.UnsortedSegmentSum()(*xs, node.result.shape[0]),
}

# Each gives the new contents of its first operand, and its result.
ASSIGNMENTS: dict[str, Callable[[Node, list[Tensor]], tuple[Tensor, Tensor]]] = {
    "Assign": lambda node, xs: (broadcast(xs[1], node.inputs[0].shape), xs[1]),
    "InplaceAssign": lambda node, xs: (broadcast(xs[1], node.inputs[0].shape), xs[2]),
}
