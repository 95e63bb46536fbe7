"""Holds every primitive against NumPy: in `run`, in `compare` and in emulation."""

import itertools
import math

import numpy as np

from graphs import FLOATS, INTEGERS, Graph, save_results
from harness import FAIL, PASS, UNDECIDED, ProgramTest

NZ = "FRACTAL_NZ"
REALS = (*FLOATS, "int8", "uint16", "int32", "int64")
ANY_TYPES = ("bool", "int8", "uint64", "float16", "bfloat16", "float64", "complex64")
# One last place; in float64, what two libraries may differ by.
CLOSENESS = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "complex64": 2**-23, "float64": 1e-13}
# Each with a range inside its domain.
FUNCTIONS = {
    "Neg": (np.negative, -9, 9),
    "Abs": (np.abs, -9, 9),
    "Sign": (np.sign, -9, 9),
    "Floor": (np.floor, -9, 9),
    "Ceil": (np.ceil, -9, 9),
    "Trunc": (np.trunc, -9, 9),
    "Round": (np.rint, -9, 9),
    "Reciprocal": (np.reciprocal, 0.1, 9),
    "Sqrt": (np.sqrt, 0, 9),
    "Rsqrt": (lambda x: x**-0.5, 0.1, 9),
    "Exp": (np.exp, -9, 9),
    "Expm1": (np.expm1, -1, 1),
    "Log": (np.log, 0.1, 9),
    "Tanh": (np.tanh, -3, 3),
    "Erf": (np.vectorize(math.erf), -3, 3),
    "Sin": (np.sin, -9, 9),
    "Cos": (np.cos, -9, 9),
    "Asin": (np.arcsin, -1, 1),
    "ACos": (np.arccos, -1, 1),
    "Atan": (np.arctan, -9, 9),
    "Asinh": (np.arcsinh, -9, 9),
    "Acosh": (np.arccosh, 1, 9),
}
ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Maximum": np.maximum, "Minimum": np.minimum}
ORDER = {"Greater": np.greater, "GreaterEqual": np.greater_equal, "Less": np.less, "LessEqual": np.less_equal}
EQUALITY = {"Equal": np.equal, "NotEqual": np.not_equal}


def spoiled(array):
    """With the last element wrong."""
    wrong = array.copy()
    last = wrong.reshape(-1)[-1:]
    if wrong.dtype.kind in "biu":
        last ^= True
    else:
        last[:] = np.where(np.isfinite(last), -last + np.where(last.real > 0, -1, 1), 0)
    return wrong


def tiled(matrices):
    """As FRACTAL_NZ: [..., M, N] becomes [..., N/16, M/16, 16, 16], padded with zeros."""
    *batch, rows, columns = matrices.shape
    padded = np.pad(matrices, [(0, 0)] * len(batch) + [(0, -rows % 16), (0, -columns % 16)])
    return np.moveaxis(padded.reshape(*batch, -(-rows // 16), 16, -(-columns // 16), 16), -2, -4)


def convolved(data, weights, stride, dilation, pads, groups):
    data = np.pad(data, [(0, 0), pads[:2], pads[2:], (0, 0)])
    reach = [(taps - 1) * step + 1 for taps, step in zip(weights.shape[1:3], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(data, reach, (1, 2))
    windows = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    pairs = zip(np.split(windows, groups, 3), np.split(weights, groups), strict=True)
    return np.concatenate([np.einsum("nhwcij,oijc->nhwo", x, w) for x, w in pairs], 3)


def slice_attrs(index):
    """StridedSlice's attributes for a NumPy index."""
    entries = [e if isinstance(e, slice) else slice(e, 0) if isinstance(e, int) else slice(0, 0) for e in index]
    marks = {
        "begin_mask": [e.start is None for e in entries],
        "end_mask": [e.stop is None for e in entries],
        "ellipsis_mask": [e is ... for e in index],
        "new_axis_mask": [e is None for e in index],
        "shrink_axis_mask": [isinstance(e, int) for e in index],
    }
    return {name: sum(bit << i for i, bit in enumerate(bits)) for name, bits in marks.items()} | {
        "begin": [e.start or 0 for e in entries],
        "end": [e.stop or 0 for e in entries],
        "strides": [e.step or 1 for e in entries],
    }


class PrimitiveTest(ProgramTest):
    """A test adds operators to one graph, and then checks them all at once."""

    def setUp(self):
        super().setUp()
        self.g = Graph()
        self.enterContext(np.errstate(all="ignore"))

    def check(self):
        self.g.save(self.dir)
        results = self.g.results
        given = ("k.json", "--inputs", "in.npz")

        self.msverify("run", *given, "-o", "run")
        for i, result in enumerate(results):
            got, label = np.load(self.dir / "run" / f"out{i}.npy"), f"{result.desc}"
            self.assertEqual(got.dtype, result.array.dtype, label)
            got, expected = np.atleast_1d(got, result.array)
            if result.dtype in CLOSENESS:
                np.testing.assert_allclose(got, expected, CLOSENESS[result.dtype], 1e-13, err_msg=label, strict=True)
            else:
                np.testing.assert_array_equal(got, expected, label, strict=True)

        def others_than(verdict, *arguments):
            judged = self.case(*given, *arguments, status=(PASS, FAIL, UNDECIDED))["results"]
            self.assertEqual(len(judged), len(results))
            expected = [verdict if result.array.size else "pass" for result in results]
            return [each for each, wanted in zip(judged, expected, strict=True) if each["verdict"] != wanted]

        save_results(self.dir, [result.array for result in results])
        self.assertEqual(others_than("pass", "--outputs", "out.npz"), [])
        self.assertEqual(others_than("pass", "--runner", "emulate:gpu"), [])
        save_results(self.dir, [spoiled(result.array) for result in results])
        self.assertEqual(others_than("fail", "--outputs", "out.npz"), [])


class Elementwise(PrimitiveTest):
    def test_functions(self):
        for dtype, (name, (function, low, high)) in itertools.product(FLOATS, FUNCTIONS.items()):
            x = self.g.drawn((3, 13), dtype, low, high)
            self.g.op(name, [x], function(x.wide))
        halves = self.g.given([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 2.6])
        self.g.op("Round", [halves], [-2, -2, 0, 0, 2, 2, 3], "int32")
        self.check()

    def test_float_arithmetic(self):
        g = self.g
        others = {"RealDiv": np.divide, "Div": np.divide, "Mod": np.fmod, "FloorMod": np.mod, "Atan2": np.arctan2}
        for dtype in FLOATS:
            a, b, base = g.drawn((3, 1, 7), dtype, -9, 9), g.drawn((5, 1), dtype), g.drawn((7,), dtype, 0.5, 3)
            for name, function in (ARITHMETIC | others).items():
                g.op(name, [a, b], function(a.wide, b.wide))
            g.op("Pow", [base, b], base.wide**b.wide)
            for exponent in (2, 3, -1):
                g.op("Pow", [a, g.constant(exponent, dtype)], a.wide**exponent)
            g.op("AddN", [base, base, base], 3 * base.wide)
            dividend, divisor = g.given([[7], [-7], [0.5]], dtype), g.given([2, -2, 3], dtype)
            g.op("FloorDiv", [dividend, divisor], dividend.wide // divisor.wide)
        self.check()

    def test_integer_arithmetic_wraps_around(self):
        g = self.g
        for dtype in INTEGERS:
            a, b = g.drawn((9, 1), dtype), g.drawn((5,), dtype)
            for name, function in ARITHMETIC.items():
                g.op(name, [a, b], function(a.array, b.array))
            for name in ("Neg", "Abs", "Sign"):
                g.op(name, [a], FUNCTIONS[name][0](a.array))
            g.op("AddN", [a, a, a], a.array * 3)
            divisor, exponent = g.given([3, 7, -2, -100], dtype), g.given([0, 1, 2, 37], dtype)
            x, y = a.array, divisor.array
            towards_zero = (x - np.fmod(x, y)) // y
            for name, expected in {
                "Div": towards_zero,
                "FloorDiv": x // y,
                "Mod": np.fmod(x, y),
                "FloorMod": x % y,
            }.items():
                g.op(name, [a, divisor], expected)
            g.op("Pow", [a, exponent], x**exponent.array)
        self.check()

    def test_comparisons_logic_and_selection(self):
        g = self.g
        for dtype in ("bool", "int8", "uint64", "float16", "float64"):
            a, b, c, d = g.given([[0], [1], [2]], dtype), g.given([2, 1, 0], dtype), g.drawn((3,)), g.drawn((3, 1))
            for name, function in (ORDER | EQUALITY).items():
                g.op(name, [a, b], function(a.array, b.array), "bool")
            for name, function in zip(("GT", "GE", "LT", "LE"), ORDER.values(), strict=True):
                if dtype != "bool":
                    g.op(f"Select{name}", [a, b, c, d], np.where(function(a.array, b.array), c.array, d.array), c.dtype)
        p, q = g.given([[False], [True]], "bool"), g.given([False, True], "bool")
        g.op("LogicalAnd", [p, q], p.array & q.array)
        g.op("LogicalOr", [p, q], p.array | q.array)
        g.op("LogicalNot", [q], ~q.array)
        for dtype in ANY_TYPES:
            a, b = g.drawn((2, 9), dtype), g.drawn((9,), dtype)
            g.op("Select", [p, a, b], np.where(p.array, a.array, b.array), dtype)
        self.check()

    def test_nan_and_infinity_follow_ieee_754(self):
        g = self.g
        specials = np.array([0.0, -0.0, 1, -1, 2.5, -2.5, np.inf, -np.inf, np.nan])
        binary = ARITHMETIC | {"RealDiv": np.divide, "Pow": np.float_power, "Mod": np.fmod, "Atan2": np.arctan2}
        for dtype in ("float16", "float32"):
            a, b = g.given(specials[:, None], dtype), g.given(specials, dtype)
            for name, (function, _, _) in (FUNCTIONS | {"Rsqrt": (lambda x: 1 / np.sqrt(x), 0, 0)}).items():
                g.op(name, [b], function(b.wide))
            for name, function in binary.items():
                g.op(name, [a, b], function(a.wide, b.wide))
            for name, function in (ORDER | EQUALITY).items():
                g.op(name, [a, b], function(a.wide, b.wide), "bool")
            for name, function in {"IsNan": np.isnan, "IsInf": np.isinf, "IsFinite": np.isfinite}.items():
                g.op(name, [b], function(b.wide), "bool")
            pairs = g.given(list(itertools.product(specials, repeat=2)), dtype)
            for name, function in {"ReduceSum": np.sum, "ReduceMax": np.max, "ReduceMin": np.min}.items():
                g.op(name, [pairs], function(pairs.wide, 1), axis=[1])
            g.op("Argmax", [pairs], pairs.wide.argmax(1), "int32", axis=1)
            g.op("MatMul", [pairs, pairs], (pairs.wide[:, None] * pairs.wide).sum(2), transpose_b=True)
        self.check()

    def test_casts(self):
        g = self.g
        types = ("bool", "int8", "uint8", "int32", "int64", "uint64", *FLOATS, "complex64")
        for source in types:
            x = g.given([0, 1, 0.5, 2.75, 100.1, 127], source)
            for target in types:
                g.op("Cast", [x], x.wide if target == "complex64" else x.wide.real, target, dst_type=target)
        for source, target in itertools.product(INTEGERS, ("int8", "uint16", "int64", "float32", "float64")):
            x = g.drawn((9,), source)
            g.op("Cast", [x], x.array, target, dst_type=target)
        g.op("Cast", [g.given([-2.75, -0.5])], [-2, 0], "int16", dst_type="int16")
        g.op("Cast", [g.given([1j, 0], "complex64")], [True, False], "bool", dst_type="bool")
        self.check()

    def test_complex_numbers(self):
        g = self.g
        a, b, x, y = g.drawn((5, 1), "complex64"), g.drawn((7,), "complex64"), g.drawn((5, 1)), g.drawn((7,))
        for name, function in {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "RealDiv": np.divide}.items():
            g.op(name, [a, b], function(a.wide, b.wide))
        for name, function in {"Abs": np.abs, "CReal": np.real, "CImag": np.imag}.items():
            g.op(name, [b], function(b.wide), "float32")
        g.op("Neg", [b], -b.wide)
        g.op("AddN", [b, b, b], 3 * b.wide)
        g.op("Complex", [x, y], x.wide + 1j * y.wide, "complex64")
        g.op("ReduceSum", [a], a.wide.sum(0), axis=[0])
        p, q = g.given([1 + 2j, 1 + 2j, 1 + 2j], "complex64"), g.given([1 + 2j, 1 + 3j, 2j], "complex64")
        for name, function in EQUALITY.items():
            g.op(name, [p, q], function(p.array, q.array), "bool")
        self.check()


class Reductions(PrimitiveTest):
    def test_over_any_axes(self):
        g = self.g
        folds = {"ReduceSum": np.sum, "ReduceMax": np.max, "ReduceMin": np.min}
        for dtype, axes in itertools.product(REALS, ([0], [-1], [1], [0, 2], [])):
            x, keep = g.drawn((3, 5, 19), dtype, 0.5, 1.5), len(axes) != 1 or dtype == "float32"
            for name, function in folds.items():
                g.op(name, [x], function(x.wide, tuple(axes) or None, keepdims=keep), axis=axes, keep_dims=keep)
            x = g.drawn((2, 3, 2), dtype, 0.5, 1.5)
            g.op("ReduceProd", [x], x.wide.prod(tuple(axes) or None, keepdims=keep), axis=axes, keep_dims=keep)
        g.op("ReduceSum", [x], x.array, axis=[], skip_mode=True)
        flags = g.drawn((4, 3, 2), "bool")
        for axes in ([0], [2], [1, 2]):
            g.op("ReduceAny", [flags], flags.array.any(tuple(axes)), axis=axes)
            g.op("ReduceAll", [flags], flags.array.all(tuple(axes)), axis=axes)
        for values in ([0, 0, 0], [0, -1, 2], [-1, -2, -3], [5]):
            x = g.given(values)
            g.op("ElemAny", [x], [max(values) > 0])
            g.op("ElemAll", [x], [all(values)], "bool", dst_type="bool")
        self.check()

    def test_searches_and_scans(self):
        g = self.g
        for dtype, axis in itertools.product(("float16", "float32", "int64", "uint8"), (0, 1, -1)):
            x = g.given(g.random.integers(0, 4, (3, 4, 600)), dtype)
            g.op("Argmax", [x], x.array.argmax(axis), "int32", axis=axis)
            g.op("Argmin", [x], x.array.argmin(axis, keepdims=True), "int64", axis=axis, keep_dims=True)
            x = g.drawn((3, 4, 5), dtype, 0.5, 1.5)
            for exclusive, reverse, name in itertools.product((False, True), (False, True), ("CumSum", "CumProd")):
                scan = np.cumulative_sum if name == "CumSum" else np.cumulative_prod
                running = scan(np.flip(x.wide, axis) if reverse else x.wide, axis=axis, include_initial=True)
                running = np.delete(running, -1 if exclusive else 0, axis)
                expected = np.flip(running, axis) if reverse else running
                g.op(name, [x], expected, axis=axis, exclusive=exclusive, reverse=reverse)
        long = g.given(g.random.integers(-9, 9, (3, 70001)))
        g.op("CumSum", [long], long.wide.cumsum(1), axis=1)
        self.check()


class Movement(PrimitiveTest):
    def test_moves_of_every_type(self):
        g = self.g
        for dtype in ANY_TYPES:
            x, y, column = g.drawn((3, 4, 5), dtype), g.drawn((3, 2, 5), dtype), g.drawn((4, 1), dtype)
            g.op("Reshape", [x], x.array.reshape(6, 10), shape=[6, -1])
            g.op("EquivFormat", [x], x.array)
            g.op("Transpose", [x], x.array.transpose(2, 0, 1), perm=[-1, 0, 1])
            g.op("BroadcastTo", [column], np.broadcast_to(column.array, (2, 4, 3)), shape=[2, -1, 3])
            for multiples in ([2, 1, 3], [2], [2, 1, 2, 1]):
                g.op("Tile", [x], np.tile(x.array, multiples), multiples=multiples)
            g.op("Concat", [x, y, x], np.concatenate([x.array, y.array, x.array], 1), axis=-2)
            g.split(x, np.split(x.array, 2, 1), axis=1, output_num=2)
            g.split(x, np.split(x.array, [1, 3], 2), axis=-1, size_splits=[1, -1, 2])
            padded = np.pad(x.array, [(1, 0), (0, 0), (2, 3)], constant_values=1)
            g.op("PadAkg", [x], padded, head=[1, 0, 2], tail=[0, 0, 3], pad_val=1)
            g.op("UnPadAkg", [x], x.array[:2, :, :3], tail=[1, 0, 2])
        for shape in ((16, 32), (2, 17, 35), (1, 1)):
            x = g.drawn(shape, "float16")
            tiles = g.op("TransData", [x], tiled(x.array), layout=NZ, src_format="DefaultFormat", dst_format=NZ)
            g.op("TransData", [tiles], x.array, src_format=NZ, dst_format="DefaultFormat")
        self.check()

    def test_slices(self):
        x, s = self.g.drawn((4, 5, 6)), np.s_
        indices = [
            s[1:3,],
            s[::-1, 1::2, -2:],
            s[3:0:-2, :-1],
            s[..., 2],
            s[1, ..., None, ::-3],
            s[None, -1, :, 4:1:-1],
        ]
        for index in [*indices, s[-99:99, 99:-99:-2], s[2, 3, 4], s[3:1,], s[:, None, None, 1]]:
            self.g.op("StridedSlice", [x], x.array[index], **slice_attrs(index))
        self.check()

    def test_plain_rows_and_columns_meet_tiles(self):
        g = self.g
        matrix = g.random.integers(-9, 9, (2, 32, 48))
        tiles = g.given(tiled(matrix), "float16", NZ)
        for shape in ((48,), (2, 1, 48), (32, 1), (1,)):
            plain = g.given(g.random.integers(-9, 9, shape), "float16")
            g.op("Sub", [tiles, plain], tiled(matrix - plain.array), layout=NZ)
        self.check()

    def test_empty_tensors_and_scalars(self):
        g = self.g
        for dtype in ("float32", "int32"):
            none, some, scalar = g.drawn((3, 0), dtype), g.drawn((3, 2), dtype), g.drawn((), dtype)
            no_indices = g.given(np.zeros((0, 1)), "int32")
            g.op("Add", [none, scalar], none.array)
            g.op("Mul", [scalar, scalar], scalar.wide * scalar.wide)
            g.op("Cast", [none], none.array, "float16", dst_type="float16")
            g.op("Transpose", [none], none.array.T, perm=[1, 0])
            g.op("Tile", [some], none.array, multiples=[1, 0])
            g.op("Concat", [none, some, none], some.array, axis=1)
            g.op("PadAkg", [none], np.zeros((3, 2)), head=[0, 1], tail=[0, 1])
            g.op("BroadcastTo", [scalar], np.full((2, 2), scalar.array), shape=[2, 2])
            g.op("ReduceSum", [none], np.zeros(3), axis=[1])
            g.op("ReduceSum", [none], np.zeros(0), axis=[0])
            g.op("ReduceSum", [scalar], scalar.array, axis=[])
            g.op("ReduceProd", [none], np.ones(3), axis=[1])
            g.op("CumSum", [none], none.array, axis=1, reverse=True)
            g.op("MatMul", [none, none], np.zeros((3, 3)), transpose_b=True)
            g.op("MatMul", [none, some], np.zeros((0, 2)), transpose_a=True)
            g.op("Gather", [none, g.given([0, 1], "int32")], np.zeros((3, 2)), axis=1)
            g.op("GatherNd", [some, no_indices], np.zeros((0, 2)))
            g.op("TensorScatterAdd", [some, no_indices, g.drawn((0, 2), dtype)], some.array)
            g.op("UnsortedSegmentSum", [g.drawn((0, 1), dtype), no_indices], np.zeros(2), num_segments=2)
        nothing = g.drawn((2, 0), "bool")
        g.op("ReduceAll", [nothing], [True, True], axis=[1])
        g.op("ReduceAny", [nothing], [False, False], axis=[1])
        self.check()

    def test_later_nodes_read_what_an_assignment_stored(self):
        g = self.g
        target, x = g.given([1, 2, 3]), g.given([10, 20, 30])
        before = g.op("Add", [target, x], [11, 22, 33])
        passed = g.op("InplaceAssign", [target, before, x], x.array, fake_output=False)
        after = g.op("Neg", [target], -before.array)
        g.save(self.dir, [passed, after])
        given = ("k.json", "--inputs", "in.npz", "--outputs", "out.npz")
        save_results(self.dir, [x.array, after.array, before.array])
        self.case(*given)
        save_results(self.dir, [x.array, after.array, target.array])
        self.assertEqual(
            [each["verdict"] for each in self.case(*given, status=FAIL)["results"]], ["pass", "pass", "fail"]
        )


class Indexing(PrimitiveTest):
    def test_gathers_give_zero_out_of_range(self):
        g = self.g
        for dtype, index_type in zip(ANY_TYPES, itertools.cycle(("int32", "int64"))):
            x, indices = g.drawn((4, 4, 150), dtype), g.given([[3, 0, -1], [150, 1, 3]], index_type)
            bordered = np.pad(x.array, (0, 1))
            places = np.where(indices.array == 150, -1, indices.array)
            for axis in (0, 1, 2):
                whole = bordered[tuple(slice(None if i == axis else -1) for i in range(3))]
                g.op("Gather", [x, indices], whole.take(places, axis), axis=axis)
            points = g.given([[[3, 0], [1, 4]], [[-1, 2], [2, 2]]], index_type)
            g.op("GatherNd", [x, points], bordered[points.array[..., 0], points.array[..., 1], :-1])
            g.op("GatherNd", [x, g.given([[1, 2, 149], [3, 0, 7]], index_type)], x.array[[1, 3], [2, 0], [149, 7]])
        self.check()

    def test_scatters_add_up_and_drop_what_is_out_of_range(self):
        g = self.g
        for dtype, width in itertools.product(("float16", "float32", "int8", "int64"), (1, 3, 600)):
            data, updates = g.drawn((4, 2, width), dtype, 1, 2), g.drawn((6, width), dtype, 1, 2)
            points = g.given([[3, 1], [0, 0], [3, 1], [4, 0], [-1, 1], [3, 1]], "int32")
            expected = data.wide
            np.add.at(expected, ([3, 0, 3, 3], [1, 0, 1, 1]), updates.wide[[0, 1, 2, 5]])
            g.op("TensorScatterAdd", [data, points, updates], expected)
            ids = g.given([[2, 0], [2, -1], [5, 2], [4, 0]], "int64")
            expected = [data.wide[ids.array == segment].sum(0) for segment in range(5)]
            g.op("UnsortedSegmentSum", [data, ids], expected, num_segments=5)
        indices = g.given([[0, 3, -1], [4, 2, 2]], "int32")
        for dtype, axis in itertools.product(("float16", "int32"), (0, 1, -1)):
            expected = np.moveaxis(np.where(indices.array[..., None] == np.arange(4), 5, -2), -1, axis)
            g.op("OneHot", [indices, g.given([5], dtype), g.constant(-2, dtype)], expected, dtype, depth=4, axis=axis)
        self.check()


class Products(PrimitiveTest):
    def test_matrix_products(self):
        g = self.g
        for dtype, (flip_a, flip_b) in itertools.product(
            (*FLOATS, "int8", "int64", "complex64"), itertools.product((False, True), repeat=2)
        ):
            flags = {"transpose_a": flip_a, "transpose_b": flip_b}
            for name, batch_a, batch_b in (("MatMul", (), ()), ("BatchMatMul", (2, 1), (3,))):
                a = g.drawn((*batch_a, 7, 5) if flip_a else (*batch_a, 5, 7), dtype)
                b = g.drawn((*batch_b, 3, 7) if flip_b else (*batch_b, 7, 3), dtype)
                product, bias = (
                    (a.wide.mT if flip_a else a.wide) @ (b.wide.mT if flip_b else b.wide),
                    g.drawn((3,), dtype),
                )
                g.op(name, [a, b], product, **flags)
                g.op(name, [a, b, bias], product + bias.wide, **flags)
        a, b = g.drawn((5, 7), "int8"), g.drawn((7, 3), "int8")
        g.op("MatMul", [a, b], a.array.astype(int) @ b.array, "int32", dst_type="int32")
        self.check()

    def test_products_of_several_blocks(self):
        g = self.g
        for rows, depth, columns, flip in ((131, 300, 129, False), (130, 513, 3, True), (1030, 3, 1025, False)):
            a = g.drawn((depth, rows) if flip else (rows, depth), "float16")
            b, bias = g.drawn((columns, depth) if flip else (depth, columns), "float16"), g.drawn((columns,))
            expected = (a.wide.T @ b.wide.T if flip else a.wide @ b.wide) + bias.wide
            g.op("MatMul", [a, b, bias], expected, "float32", dst_type="float32", transpose_a=flip, transpose_b=flip)
        self.check()

    def test_tiled_products(self):
        g = self.g
        for flip_a, flip_b, batch in itertools.product((False, True), (False, True), ((), (2,))):
            a, b = g.random.integers(-4, 5, (*batch, 20, 40)), g.random.integers(-4, 5, (40, 50))
            left = g.given(tiled(a.mT if flip_a else a), "float16", NZ)
            right = g.given(tiled(b.mT if flip_b else b), "float16", NZ)
            bias = g.given(g.random.integers(-4, 5, 50), "float16")
            name, flags = "BatchMatMul" if batch else "MatMul", {"transpose_a": flip_a, "transpose_b": flip_b}
            g.op(name, [left, right], tiled(a @ b), layout=NZ, **flags)
            # The rows that pad the last tiles get the bias too.
            whole_rows = np.pad(a @ b, [(0, 0)] * len(batch) + [(0, 12), (0, 0)])
            g.op(name, [left, right, bias], tiled(whole_rows + bias.array), layout=NZ, **flags)
        self.check()

    def test_convolutions(self):
        g = self.g
        for dtype, (taps, stride, dilation, pads, groups) in itertools.product(
            ("float16", "float32", "float64", "int32"),
            (
                ((1, 1), [1, 1], [1, 1], [0, 0, 0, 0], 1),
                ((3, 2), [2, 1], [1, 3], [1, 0, 2, 3], 1),
                ((2, 3), [1, 3], [2, 1], [0, 2, 1, 1], 2),
                ((3, 3), [2, 2], [1, 1], [1, 1, 1, 1], 6),
                ((7, 9), [5, 5], [1, 1], [0, 0, 0, 0], 3),
            ),
        ):
            x, w = g.drawn((2, 7, 9, 6), dtype), g.drawn((12, *taps, 6 // groups), dtype)
            expected = convolved(x.wide, w.wide, stride, dilation, pads, groups)
            g.op("Conv2D", [x, w], expected, stride=stride, dilation=[1, 1, *dilation], pad_list=pads, groups=groups)
        self.check()


class RandomGraphs(PrimitiveTest):
    def grow(self, x):
        """Adds a random operator. Wrapping integers, and maxima of floats, keep every value exact."""
        g, a = self.g, x.array

        def pick(count):
            return int(g.random.integers(count))

        axis = pick(a.ndim)
        choice = pick(9) if a.size < 20000 else pick(4)
        if choice == 0:
            order = g.random.permutation(a.ndim).tolist()
            return g.op("Transpose", [x], a.transpose(order), perm=order)
        if choice == 1:
            index = tuple(slice(None, None, (1, 1, -1, 2, -2)[pick(5)]) for _ in a.shape)
            return g.op("StridedSlice", [x], a[index], **slice_attrs(index))
        if choice == 2:
            shape = g.random.permutation(a.shape).tolist()
            return g.op("Reshape", [x], a.reshape(shape), shape=shape)
        if choice == 3:
            name, fold = ("ReduceSum", np.sum) if x.dtype == "int32" else ("ReduceMax", np.max)
            folded = g.op(name, [x], fold(a, axis, keepdims=True), axis=[axis], keep_dims=True)
            return g.op("Sub", [x, folded], a - folded.array) if x.dtype == "int32" and pick(3) else folded
        if choice == 4:
            multiples = [1 + pick(3) for _ in a.shape]
            return g.op("Tile", [x], np.tile(a, multiples), multiples=multiples)
        if choice == 5:
            other = g.drawn([1 + pick(20) if i == axis else size for i, size in enumerate(a.shape)], x.dtype)
            return g.op("Concat", [x, other, x], np.concatenate([a, other.array, a], axis), axis=axis)
        if choice == 6:
            indices = g.given(g.random.integers(a.shape[axis], size=1 + pick(30)), "int32")
            return g.op("Gather", [x, indices], a.take(indices.array, axis), axis=axis)
        if choice == 7:
            head, tail = ([pick(3) for _ in a.shape] for _ in range(2))
            return g.op("PadAkg", [x], np.pad(a, list(zip(head, tail, strict=True))), head=head, tail=tail)
        other = g.drawn([size if pick(2) else 1 for size in a.shape], x.dtype)
        return g.op("Minimum", [x, other], np.minimum(a, other.array))

    def test_stacks_of_views_joins_and_reductions(self):
        ends = []
        for dtype, rank in itertools.product(("int32", "float32") * 10, (2, 3, 4)):
            x = self.g.drawn(self.g.random.integers(1, 12, rank).tolist(), dtype)
            for _ in range(10):
                x = self.grow(x)
            ends.append(x)
        # What is no output is fused into its readers.
        self.g.results = ends
        self.check()
