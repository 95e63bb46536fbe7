"""Makes a corpus kernel's tensors small, and cuts its sums last."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from .arithmetic import Desc, Kernel, Op, name_of, tools

Axis = tuple[str, int]  # A tensor's name, and an axis counted from the end.
FROZEN: Axis = ("", 0)
SAME_AXES = {*tools.ELEMENTWISE, "Cast", "BroadcastTo", "Assign", "InplaceAssign"}


def axes_of(tensor: Desc) -> list[Axis]:
    return [(tensor["tensor_name"], axis) for axis in range(-len(tensor["shape"]), 0)]


def setting(op: Op, name: str) -> list[int]:
    value = op.inputs[1]["value"] if len(op.inputs) > 1 else op.attrs[name]
    return value if isinstance(value, list) else [value]


def reshaped_groups(a: Desc, b: Desc) -> Iterator[tuple[list[Axis], list[Axis]]]:
    """The runs of axes that hold the same elements on both sides of a Reshape."""
    sides = [[axis for axis in axes_of(x) if x["shape"][axis[1]] > 1] for x in (a, b)]
    while sides[0]:
        groups: tuple[list[Axis], list[Axis]] = ([], [])
        counts = [1, 1]
        while not groups[0] or counts[0] != counts[1]:
            side = int(counts[1] < counts[0])
            groups[side].append(sides[side].pop(0))
            counts[side] *= (a, b)[side]["shape"][groups[side][-1][1]]
        yield groups


class Ties:
    """The sets of axes that must shrink together."""

    def __init__(self, kernel: Kernel) -> None:
        self.sizes = {axis: x["shape"][axis[1]] for x in kernel.tensors() for axis in axes_of(x)}
        self.parents: dict[Axis, Axis] = {}
        self.summed: list[Axis] = []
        self.regrouped: list[Axis] = []
        for op in kernel.ops:
            self.add(op)

    def root(self, axis: Axis) -> Axis:
        while axis in self.parents:
            axis = self.parents[axis]
        return axis

    def tie(self, a: Axis, b: Axis) -> None:
        if min(self.sizes.get(a, 2), self.sizes.get(b, 2)) > 1 and self.root(a) != self.root(b):
            low, high = sorted((self.root(a), self.root(b)))
            self.parents[high] = low

    def tie_all(self, first: list[Axis], second: list[Axis]) -> None:
        for a, b in zip(first[::-1], second[::-1], strict=False):
            self.tie(a, b)

    def freeze(self, axes: list[Axis]) -> None:
        self.tie_all(axes, [FROZEN] * len(axes))

    def add(self, op: Op) -> None:
        data = [x for x in op.inputs if x.get("value") is None]
        result, tensors = axes_of(op.outputs[0]), [*data, *op.outputs]
        self.freeze([axis for x in tensors if tools.is_tiled(x) for axis in axes_of(x)[-2:]])
        is_mixed = len({tools.is_tiled(x) for x in tensors if math.prod(x["shape"]) > 1}) > 1
        if op.name in SAME_AXES and not is_mixed:
            for x in tensors:
                self.tie_all(axes_of(x), axes_of(max(tensors, key=lambda x: math.prod(x["shape"]))))
        elif op.name == "Reshape" and data:
            for before, after in reshaped_groups(data[0], op.outputs[0]):
                pairs = [(a, b) for a in before for b in after]
                self.tie(*max(pairs, key=lambda pair: math.gcd(self.sizes[pair[0]], self.sizes[pair[1]])))
                self.regrouped += before + after if len(pairs) > 1 else []
        elif op.name == "Transpose":
            self.tie_all([axes_of(data[0])[axis] for axis in setting(op, "perm")], result)
        elif op.name.startswith("Reduce") and data:
            axes = axes_of(data[0])
            summed = [axes[axis] for axis in setting(op, "axis")] or axes
            self.summed += summed
            self.tie_all([axis for axis in axes if len(result) == len(axes) or axis not in summed], result)
        elif op.name == "MatMul" and len(data) == 2 and not is_mixed:
            self.add_product(op)
        elif op.name != "ElemAny":
            self.freeze([axis for x in tensors for axis in axes_of(x)])

    def add_product(self, op: Op) -> None:
        def batch_rows_columns(x: Desc, is_transposed: bool = False) -> tuple[list[Axis], Axis, Axis]:
            axes = axes_of(x)
            batch, rows, columns = axes[:-2], axes[-2], axes[-1]
            if tools.is_tiled(x):
                batch, rows, columns = axes[:-4], axes[-3], axes[-4]
            return (batch, columns, rows) if is_transposed else (batch, rows, columns)

        batch, rows, columns = batch_rows_columns(op.outputs[0])
        a = batch_rows_columns(op.inputs[0], op.attrs.get("transpose_a"))
        b = batch_rows_columns(op.inputs[1], op.attrs.get("transpose_b"))
        self.tie_all([*a[0], a[1], a[2]], [*batch, rows, b[1]])
        self.tie_all([*b[0], b[2]], [*batch, columns])
        self.summed.append(a[2])

    def smaller_sizes(self, tensor: Desc, may_cut_sums: bool) -> Iterator[dict[Axis, int]]:
        """Ways to shrink the tensor, from its longest axis on."""
        members = defaultdict(list)
        for axis in self.sizes:
            members[self.root(axis)].append(axis)
        spared = {FROZEN} | (set() if may_cut_sums else set(map(self.root, self.summed)))
        for axis in sorted(axes_of(tensor), key=lambda axis: -self.sizes[axis]):
            root = self.root(axis)
            if root in spared:
                continue
            sizes = [self.sizes[member] for member in members[root]]
            divisor = next((d for d in (4, 2, 3, 5, 7) if math.gcd(*sizes) % d == 0 and min(sizes) > d), 0)
            if divisor:
                yield {member: self.sizes[member] // divisor for member in members[root]}
            elif min(sizes) > 7 and root not in map(self.root, self.regrouped):
                yield dict.fromkeys(members[root], sizes[0] // 4 + 1)


def resize(kernel: Kernel, sizes: dict[Axis, int]) -> None:
    for tensor in [*kernel.outputs, *kernel.tensors(), *(x for op in kernel.ops for x in op.inputs)]:
        if tensor.get("value") is None:
            tensor.pop("symbolic_shape", None)
            tensor["shape"] = [sizes.get(axis, tensor["shape"][axis[1]]) for axis in axes_of(tensor)]


def keeps_counts(kernel: Kernel) -> bool:
    return all(math.prod(op.inputs[0]["shape"]) == math.prod(op.shape) for op in kernel.ops if op.name == "Reshape")


def shrink_once(kernel: Kernel, most: int, may_cut_sums: bool) -> bool:
    large = [x for x in kernel.tensors() if math.prod(x["shape"]) > most]
    ties = Ties(kernel)
    for tensor in sorted(large, key=lambda x: -math.prod(x["shape"])):
        for sizes in ties.smaller_sizes(tensor, may_cut_sums):
            resize(kernel, sizes)
            if keeps_counts(kernel):
                return True
            resize(kernel, ties.sizes)
    return False


def shrink(description: Desc, most: int, most_with_sums: int) -> int:
    """Changes the description in place, and returns the size of its largest tensor."""
    kernel = tools.Kernel.parse(description)
    shapes = {name_of(op): op.shape for op in kernel.ops}
    for limit, may_cut_sums in ((most, False), (most_with_sums, True)):
        while kernel.largest() > limit and shrink_once(kernel, limit, may_cut_sums):
            pass
    for op, described in zip(kernel.ops, description["op_desc"], strict=True):
        if op.name in ("Reshape", "BroadcastTo") and op.shape != shapes[name_of(op)]:
            if len(op.inputs) > 1:
                op.inputs[1] |= {"value": op.shape, "shape": [len(op.shape)]}
            for attr in described["attr"] or []:
                attr["value"] = op.shape if attr["name"] == "shape" else attr["value"]
    return int(kernel.largest())
