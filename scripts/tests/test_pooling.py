"""MindSpore's pooling layers and GE's pooling operators, against loops in NumPy, finite differences and recordings."""

import itertools
import json
import unittest

import numpy as np

from harness import FAIL, PASS, SHARED, TROUBLE, UNDECIDED, execute, kernel, node, tensor
from test_layers import RNG, LayerTest, counting, normal

IMAGE, VOLUME, LINE = (1, 2, 8, 8), (1, 2, 4, 4, 4), (1, 2, 8)
LAYOUTS = ("NCHW", "NHWC", "NC1HWC0")


def half(*shape):
    return {"shape": list(shape), "data_type": "float16"}


def typed(dtype, *shape, layout="DefaultFormat"):
    return {"shape": list(shape), "data_type": dtype, "format": layout}


def distinct(*shape, dtype=np.float64):
    """Whole numbers in a random order, so that no maximum is close to a tie."""
    size = int(np.prod(shape))
    return (RNG.permutation(size) - size // 2).reshape(shape).astype(dtype)


def tensorflow_windows(lengths, sizes, strides, padding):
    """For each axis, the range of cells of each window, padding included."""
    axes = []
    for length, size, stride in zip(lengths, sizes, strides, strict=True):
        count = -(-length // stride) if padding == "SAME" else (length - size) // stride + 1
        before = max((count - 1) * stride + size - length, 0) // 2
        axes.append([range(i * stride - before, i * stride - before + size) for i in range(count)])
    return axes


def pooled(x, windows, reduce):
    """Applies `reduce(values, cells)` to the cells of each window that hold data. `x` is channels-first."""
    y = np.zeros(x.shape[:2] + tuple(map(len, windows)))
    for at in np.ndindex(y.shape):
        ranges = [axis[i] for axis, i in zip(windows, at[2:], strict=True)]
        inside = [[i for i in cells if 0 <= i < length] for cells, length in zip(ranges, x.shape[2:], strict=True)]
        cells = [at[:2] + cell for cell in itertools.product(*inside)]
        y[at] = reduce([float(x[cell]) for cell in cells], cells)
    return y


def largest(values, _cells):
    return max(values)


def mean(values, _cells):
    return np.mean(values)


def stored(x, layout):
    """From channels-first. A blocked tensor must have whole blocks."""
    if layout == "NC1HWC0":
        return np.ascontiguousarray(np.moveaxis(x.reshape(x.shape[0], -1, 16, *x.shape[2:]), 2, -1))
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if layout.endswith("C") else x


def ge_window(sizes, strides, padding, data_format=None):
    def spelt(values):
        return [1, 1, *values] if data_format in ("NCHW", "NCDHW") else [1, *values, 1]

    attrs = {"ksize": spelt(sizes), "strides": spelt(strides), "padding": padding}
    return attrs | ({"data_format": data_format} if data_format else {})


class PoolTest(LayerTest):
    layout = "DefaultFormat"

    def prepare(self, op, attrs, operands, outputs=()):
        arguments = super().prepare(op, attrs, operands, outputs)
        request = json.loads((self.dir / "op.json").read_text())
        for operand in request["input_desc"]:
            if len(operand["shape"]) > 3:
                operand.setdefault("format", self.layout)
        self.write("op.json", request)
        return arguments

    def said_by_check(self, *options):
        done = execute("msconv", "check", "op.json", *options, cwd=self.dir)
        return done.stdout + done.stderr


class Layers(PoolTest):
    def test_examples_of_the_manual(self):
        (y,) = self.run_op("nn.AvgPool2dExt", {"kernel_size": 2, "stride": 1}, [counting(1, 3, 3, 4)])
        np.testing.assert_array_equal(y[0], np.array([[2.5, 3.5, 4.5], [6.5, 7.5, 8.5]]) + [[[0]], [[12]], [[24]]])
        (y,) = self.check("nn.MaxPool2dExt", {"kernel_size": 3, "stride": 1}, [(1, 2, 4, 4)])["outputs"]
        self.assertEqual(y["shape"], [1, 2, 2, 2])

    def test_ties_nan_and_infinity(self):
        x = np.array([[[1, 1, 0, np.nan, 5, np.nan, -np.inf, -np.inf, -np.inf]]], np.float32)
        attrs = {"kernel_size": 3, "stride": 3, "pad_mode": "pad", "return_indices": True}
        y, indices = self.run_op("nn.MaxPool1d", attrs, [x])
        np.testing.assert_array_equal(y.ravel(), [1, np.nan, -np.inf])
        np.testing.assert_array_equal(indices.ravel(), [0, 5, 6])

    def test_integers_that_a_double_cannot_tell_apart(self):
        x = np.array([[[2**62, 2**62 + 1, -(2**63), -(2**63) + 1]]])
        attrs = {"kernel_size": 2, "stride": 2, "pad_mode": "pad", "return_indices": True}
        y, indices = self.run_op("nn.MaxPool1d", attrs, [x])
        np.testing.assert_array_equal(y, x[..., 1::2])
        np.testing.assert_array_equal(indices.ravel(), [1, 3])

    def test_divisors(self):
        # The windows are [pad, 1, 2], [2, 3, 4] and [4, pad, overhang].
        x = np.array([1, 2, 3, 4], np.float32).reshape(1, 1, 1, 4)
        attrs = {"kernel_size": [1, 3], "stride": 2, "padding": [0, 1], "ceil_mode": True}
        for extra, expected in (
            ({}, [1, 3, 2]),
            ({"count_include_pad": False}, [1.5, 3, 4]),
            ({"divisor_override": 4}, [0.75, 2.25, 1]),
        ):
            np.testing.assert_array_equal(self.run_op("nn.AvgPool2dExt", attrs | extra, [x])[0].ravel(), expected)
        same = self.run_op("nn.AvgPool1d", {"kernel_size": 2, "stride": 3, "pad_mode": "same"}, [x[0]])
        np.testing.assert_array_equal(same[0].ravel(), [1.5, 2])

    def test_windows_and_planes_larger_than_a_tile(self):
        x = distinct(1, 2, 3, 1500, dtype=np.float32)
        y, indices = self.run_op("AdaptiveMaxPool2D", {"output_size": 1}, [x])
        np.testing.assert_array_equal(y.ravel(), x.reshape(2, -1).max(1))
        np.testing.assert_array_equal(indices.ravel(), x.reshape(2, -1).argmax(1))
        attrs = {"kernel_size": [1, 2], "stride": [1, 2]}
        y, indices = self.run_op("nn.MaxPool2dExt", attrs | {"return_indices": True}, [x])
        (back,) = self.run_op("nn.MaxUnpool2d", attrs, [y, indices])
        np.testing.assert_array_equal(back, np.where(x == y.repeat(2, -1), x, 0))

    def test_channels_last(self):
        x, attrs = distinct(2, 3, 5, 4, dtype=np.float32), {"kernel_size": [3, 2], "stride": 2, "pad_mode": "same"}
        (y,) = self.run_op("nn.MaxPool2d", attrs | {"data_format": "NHWC"}, [stored(x, "NHWC")], "--target", "gpu")
        expected = pooled(x, tensorflow_windows((5, 4), (3, 2), (2, 2), "SAME"), largest)
        np.testing.assert_array_equal(y, stored(expected, "NHWC"))

    def test_empty_results(self):
        self.assertEqual(self.run_op("nn.AvgPool2d", {"kernel_size": 2}, [(0, 2, 3, 3)])[0].shape, (0, 2, 2, 2))
        self.assertEqual(self.run_op("nn.AdaptiveAvgPool2d", {"output_size": [0, 2]}, [IMAGE])[0].shape, (1, 2, 0, 2))

    def test_a_window_far_larger_than_the_data_costs_nothing(self):
        attrs = {"kernel_size": 2**31 - 1, "stride": 2**31 - 1, "padding": 2**30 - 1, "pad_mode": "pad"}
        self.assertEqual(self.run_op("nn.MaxPool3d", attrs, [counting(1, 1, 2, 2, 2)])[0].item(), 7)

    def test_symbolic_sizes(self):
        def image(**symbol):
            return typed("float32", -1, 3, {"name": "H"} | symbol, 8)

        (y,) = self.check("nn.MaxPool2dExt", {"kernel_size": 3}, [image(min=3)])["outputs"]
        self.assertEqual(y["shape"][1::2], [3, 2])
        self.prepare("nn.MaxPool2dExt", {"kernel_size": 3}, [image(min=2)])
        self.call("msconv", "check", "op.json", "--dim", "H=9", says=["3,3,2]"])
        self.call("msconv", "check", "op.json", "--dim", "H=2", status=FAIL, says=["pool.window.fits"])
        self.assertIn("pool.window.fits", self.said_by_check())
        self.msverify("compare", "op.json", "--runner", "emulate")

    def test_illegal_calls(self):
        pad, samples = {"kernel_size": 2, "pad_mode": "pad"}, (1, 2, 2)
        where = np.zeros(IMAGE, np.int64)
        several = {"kernel_size": 0, "stride": "2", "padding": [1, 1, 1], "dilation": -1, "strides": 1}
        all_of_them = "pool.window.positive attr.wrong-kind pool.attr.length pool.dilation.positive pool.attr.unknown"
        cases = [
            ("nn.MaxPool2dExt", several, [(8, 8)], "", all_of_them + " pool.rank"),
            ("nn.MaxPool2dExt", {"kernel_size": 2**63 - 1}, [IMAGE], "", "pool.attr.too-large"),
            (
                "nn.MaxPool2dExt",
                {"stride": 0, "padding": -1},
                [IMAGE],
                "",
                "pool.stride.positive pool.padding.negative",
            ),
            ("nn.MaxPool2dExt", {"kernel_size": []}, [IMAGE], "", "pool.attr.length"),
            ("nn.MaxPool2dExt", {"kernel_size": 3, "padding": 2}, [IMAGE], "", "pool.padding.half-window"),
            ("nn.MaxPool2dExt", {}, [LINE], "--ms-version 2.4.0", "pool.rank"),
            ("nn.MaxPool2dExt", {}, [LINE], "", ""),
            ("nn.MaxPool2dExt", {}, [IMAGE], "--ms-version 2.3.0", "release.op.missing"),
            ("nn.AvgPool2dExt", {}, [IMAGE], "", "attr.missing"),
            ("nn.MaxPool2d", {"ceil_mode": True}, [IMAGE], "", "pool.pad-mode.needed"),
            ("nn.MaxPool2d", {"pad_mode": "full"}, [IMAGE], "", "pool.pad-mode.unknown"),
            ("nn.MaxPool2d", {"data_format": "CHWN"}, [IMAGE], "", "pool.format.unknown"),
            ("nn.MaxPool2d", {}, [typed("float32", *IMAGE, layout="NHWC")], "", "pool.format.unknown"),
            ("nn.MaxPool2d", pad | {"data_format": "NHWC"}, [IMAGE], "", "pool.format.needs-nchw"),
            ("nn.AvgPool2d", pad | {"divisor_override": 0}, [IMAGE], "", "pool.divisor.positive"),
            ("nn.AvgPool2d", {}, [where], "", "operand.dtype.unsupported"),
            ("MaxPoolWithArgmaxV2", {"kernel_size": 2, "argmax_type": "int8"}, [IMAGE], "", "pool.index.dtype"),
            ("nn.LPPool1d", {"kernel_size": 2, "norm_type": "nan"}, [LINE], "", "pool.lp.norm-type"),
            ("nn.AdaptiveMaxPool1d", {"output_size": 3}, [LINE], "", "pool.adaptive.divides"),
            ("nn.AdaptiveAvgPool2d", {"output_size": [1, -1]}, [IMAGE], "", "pool.output-size.range"),
            ("AdaptiveMaxPool3D", {}, [VOLUME, typed("int32", 3)], "", "pool.sizes.not-given"),
            ("nn.FractionalMaxPool2d", {"kernel_size": 2}, [IMAGE], "", "pool.fractional.size-or-ratio"),
            ("nn.FractionalMaxPool2d", {"kernel_size": 2, "output_ratio": 1}, [IMAGE], "", "pool.fractional.ratio"),
            ("nn.FractionalMaxPool2d", {"kernel_size": 2, "output_size": 7}, [IMAGE, samples], "", ""),
            ("nn.FractionalMaxPool3d", {"kernel_size": 2, "output_size": 3}, [VOLUME], "", "pool.fractional.room"),
            ("nn.FractionalMaxPool2d", {"kernel_size": 2, "output_size": 2}, [IMAGE, LINE], "", "pool.samples.shape"),
            (
                "nn.FractionalMaxPool2d",
                {"kernel_size": 2, "output_size": 2},
                [IMAGE, np.ones(samples, np.float32)],
                "",
                "pool.samples.range",
            ),
            ("nn.MaxUnpool2d", {"kernel_size": 2}, [IMAGE, where + 256], "", "pool.index.range"),
            ("nn.MaxUnpool2d", {"kernel_size": 2}, [IMAGE, where[0]], "", "pool.unpool.indices-shape"),
            (
                "nn.MaxUnpool2d",
                {"kernel_size": 2, "output_size": [18, 17]},
                [IMAGE, where],
                "",
                "pool.unpool.output-size",
            ),
            ("PoolMax", {"window": [2, 2], "first_axis": 3}, [IMAGE], "", "pool.windows.malformed"),
            ("PoolMax", {"window": [2, 2], "first_axis": 2}, [IMAGE, samples], "", "pool.samples.count"),
            ("PoolMask", {"window": [2, 2], "first_axis": 2}, [IMAGE], "", "pool.mask.layout"),
            ("PoolGather", {"plane": [-1], "first_axis": 3}, [IMAGE, where], "", "pool.plane.malformed"),
            ("PoolSpread", {"window": [2], "plane": [8], "first_axis": 3}, [IMAGE], "", "pool.operand.shape"),
        ]
        self.assert_rules("error", cases)

    def test_what_each_chip_refuses(self):
        two, refused = {"kernel_size": 2}, "pool.chip.refused"
        lp = two | {"norm_type": 2}
        cases = [
            ("nn.AvgPool2d", two | {"pad_mode": "pad"}, [IMAGE], "--target ascend910b", refused),
            ("nn.AvgPool2d", two | {"ceil_mode": True}, [IMAGE], "--target ascend910c", refused),
            ("nn.AvgPool2d", two | {"pad_mode": "pad"}, [IMAGE], "--target ascend910", ""),
            ("nn.AvgPool2d", two, [IMAGE], "--target ascend910b --ms-version 2.4.0", ""),
            ("nn.LPPool2d", lp, [IMAGE], "--target ascend910b --ms-version 2.4.0", refused),
            ("nn.LPPool2d", lp, [IMAGE], "--target ascend910b --ms-version 2.10.0", ""),
            ("nn.AvgPool3d", {"stride": 64}, [VOLUME], "--target ascend910", refused),
            ("nn.MaxPool2d", {"data_format": "NHWC"}, [IMAGE], "--target cpu", refused),
            ("nn.MaxPool2dExt", two, [IMAGE], "--target gpu", refused),
            ("nn.MaxPool2dExt", two, [IMAGE], "--target ascend310p --ms-version 2.4.0", refused),
            ("nn.MaxPool2dExt", two | {"dilation": 2}, [IMAGE], "--target ascend910b", refused),
            ("MaxPoolWithIndices", two, [half(*IMAGE)], "--target ascend910b", "pool.chip.dtype"),
            ("MaxPoolWithMask", two, [half(*IMAGE)], "--target ascend910b", ""),
        ]
        self.assert_rules("error", cases)

    def test_warnings_only_where_a_release_differs(self):
        def holding(value):
            return [np.full(IMAGE, value, np.float32)]

        two, old = {"kernel_size": 2}, "--ms-version 2.0.0"
        same = two | {"pad_mode": "same"}
        cases = [
            ("nn.MaxPool2d", two, holding(np.nan), "", "pool.differs.max-nan"),
            ("nn.MaxPool2d", two, holding(-np.inf), "", "pool.differs.max-start-value"),
            ("nn.MaxPool2d", two, holding(np.inf), "", ""),
            ("nn.MaxPool2d", two, holding(np.nan), "--target ascend910", ""),
            ("nn.MaxPool2d", {"pad_mode": "pad"}, [np.full(IMAGE, -1)], "", "pool.differs.max-start-value"),
            ("MaxPoolWithArgmaxV2", two, [IMAGE], old, "pool.differs.argmax-origin"),
            ("MaxPoolWithArgmaxV2", two, [(2, 1, 4, 4)], old, ""),
            ("MaxPoolWithArgmaxV2", two, [IMAGE], "", ""),
            ("nn.AvgPool2d", same, [IMAGE], "", "pool.differs.same-average"),
            ("nn.AvgPool2d", same | {"stride": 2}, [IMAGE], "", ""),
            ("nn.AvgPool3d", same, [VOLUME], "", ""),
            (
                "nn.AvgPool1d",
                same | {"stride": 2},
                [(1, 1, 3)],
                "",
                "pool.differs.same-average pool.differs.same-length",
            ),
            ("nn.MaxPool2dExt", two | {"dilation": 2}, [IMAGE], "", "pool.differs.only-documented"),
            ("nn.AdaptiveMaxPool3d", {"output_size": 2}, [VOLUME], old, "pool.differs.refused"),
            ("nn.AdaptiveMaxPool3d", {"output_size": 2}, [VOLUME], "--target ascend910", "pool.chip.undocumented"),
        ]
        self.assert_rules("warning", cases)

    def test_wrong_results_fail(self):
        x, attrs = normal(*IMAGE), {"kernel_size": 3, "stride": 1, "padding": 1}
        windows = tensorflow_windows((8, 8), (3, 3), (1, 1), "SAME")
        by_reciprocal = pooled(x, windows, lambda values, _: sum(np.float32(values) * np.float32(1 / 9)))
        for y, status in ((by_reciprocal, PASS), (by_reciprocal * 1.0001, FAIL), (pooled(x, windows, mean), FAIL)):
            self.judge("nn.AvgPool2dExt", attrs, [x], [y.astype(np.float32)], status)
        ties, attrs = np.ones((1, 1, 2, 2), np.float32), {"kernel_size": 2}
        for index, status in ((0, PASS), (3, FAIL)):
            self.judge("MaxPoolWithIndices", attrs, [ties], [ties[..., :1, :1], np.full((1, 1, 1, 1), index)], status)

    def test_either_of_two_inexact_maxima_may_win(self):
        x, e = tensor("x", (1, 1, 1, 4)), tensor("e", (1, 1, 1, 4))
        where = tensor("where", (1, 1, 1, 1), "int64")
        steps = [node("Exp", [x], e), node("PoolArgmax", [e], where, window=[4], first_axis=3)]
        self.write("kernel.json", kernel([x], steps, [where]))
        for index, may_win in ((0, True), (1, True), (3, False)):
            np.savez(self.dir / "io.npz", x=np.float32([[[[1, 1 + 2**-23, 0, 0]]]]), where=[[[[index]]]])
            done = execute("msverify", "compare", "kernel.json", "--inputs=io.npz", "--outputs=io.npz", cwd=self.dir)
            self.assertIn(done.returncode, (PASS, UNDECIDED) if may_win else (FAIL,), done.stdout + done.stderr)

    def test_values_that_compete_for_a_cell_leave_it_undecided(self):
        indices, y = np.array([[[1, 1]]]), np.array([[[0, 5, 0, 0]]], np.float32)
        for values, status in (([5, 5], PASS), ([5, -5], UNDECIDED), ([6, 6], FAIL)):
            self.judge("nn.MaxUnpool1d", {"kernel_size": 2}, [np.array([[values]], np.float32), indices], [y], status)

    def test_the_private_mask_is_listed_but_not_judged(self):
        x, attrs = counting(1, 1, 2, 2), {"kernel_size": 2}
        mask = self.check("MaxPoolWithMask", attrs, [x])["outputs"][1]
        self.assertEqual((mask["shape"], mask["dtype"]), ([1, 1, 4, 64], "int8"))
        self.judge("MaxPoolWithMask", attrs, [x], [x[..., 1:, 1:], np.ones((1, 1, 4, 64), np.int8)])

    def test_a_fractional_pooling_runs_only_with_samples(self):
        arguments = self.prepare("nn.FractionalMaxPool2d", {"kernel_size": 2, "output_size": 2}, [IMAGE])
        self.msverify("run", *arguments, "-o", "out", status=FAIL, says=["pool.fractional.no-samples"])

    @unittest.skipUnless(SHARED.exists(), "needs the recorded cases")
    def test_recorded_results_pass_and_disputes_warn(self):
        def decoded(tensors):
            numbers = [[float(v) if isinstance(v, str) else v for v in t["data"]] for t in tensors]
            return [np.array(v, t["data_type"]).reshape(t["shape"]) for v, t in zip(numbers, tensors, strict=True)]

        for line in (SHARED / "corpus/recorded/pooling.jsonl").read_text().splitlines():
            case = json.loads(line)
            call = (case["op"]["name"], case["op"].get("attr", {}), decoded(case["inputs"]))
            with self.subTest(case=case["id"]):
                for dispute in case.get("disputed", []):
                    for release in dispute["versions"]:
                        arguments = [*self.prepare(*call), "--ms-version", release]
                        self.assertIn(f"[pool.differs.{dispute['kind']}]", self.said_by_check(*arguments[1:]))
                if "disputed" in case or case["compare"] != "close":
                    continue
                for result in case["results"] if any(e["valid"] for e in case["expect"]) else []:
                    self.judge(*call, decoded(result))


class GraphEngine(PoolTest):
    SHAPES = ((3, 2), (2, 1))

    def each_layout(self):
        for self.layout, padding in itertools.product(LAYOUTS, ("SAME", "VALID")):
            yield distinct(2, 16, 6, 4), padding

    def run_ge(self, op, attrs, *operands):
        """Operands of rank 4 are channels-first, and results are as stored."""
        return self.run_op(f"ge.{op}", attrs, [stored(x, self.layout) if x.ndim == 4 else x for x in operands])

    def assert_stored(self, actual, expected):
        np.testing.assert_allclose(actual, stored(expected, self.layout), rtol=1e-12, atol=1e-9)

    def test_forward(self):
        for x, padding in self.each_layout():
            windows = tensorflow_windows(x.shape[2:], *self.SHAPES, padding)
            attrs = ge_window(*self.SHAPES, padding, "NCHW" if padding == "SAME" else None)
            self.assert_stored(self.run_ge("AvgPool", attrs, x)[0], pooled(x, windows, mean))
            maxima = pooled(x, windows, largest)
            for op in ("MaxPool", "MaxPoolExt2"):
                self.assert_stored(self.run_ge(op, attrs, x)[0], maxima)
            settings = [np.array(attrs.pop(name), np.int32) for name in ("ksize", "strides")]
            self.assert_stored(self.run_ge("MaxPoolV2", attrs, x.astype(np.float16), *settings)[0], maxima)
            whole = x.mean((2, 3), keepdims=True)
            self.assert_stored(self.run_ge("AvgPool", ge_window((-1, -1), (1, 1), padding), x)[0], whole)
            (y,) = self.run_ge("Upsample", {"scale": 1.5, "stride_w": 3}, x.astype(np.float32))
            self.assert_stored(y, 1.5 * x.repeat(2, 2).repeat(3, 3))

    def test_three_axes(self):
        x, shapes = distinct(1, 2, 4, 5, 3, dtype=np.float16), ((2, 3, 2), (1, 2, 2))
        expected = pooled(x, tensorflow_windows(x.shape[2:], *shapes, "SAME"), largest)
        for layout in ("NDHWC", "NCDHW"):
            (y,) = self.run_op("ge.MaxPool3D", ge_window(*shapes, "SAME", layout), [stored(x, layout)])
            np.testing.assert_array_equal(y, stored(expected, layout))

    def test_calculated_padding_of_a_later_header(self):
        (self.dir / "later.h").write_text(
            "REG_OP(MaxPool3D).INPUT(x, TensorType({DT_FLOAT})).OUTPUT(y, TensorType({DT_FLOAT}))"
            ".REQUIRED_ATTR(ksize, ListInt).REQUIRED_ATTR(strides, ListInt).REQUIRED_ATTR(padding, String)"
            ".ATTR(pads, ListInt, {}).ATTR(dilation, ListInt, {1}).ATTR(ceil_mode, Int, 0)"
            ".OP_END_FACTORY_REG(MaxPool3D)"
        )
        attrs = {"ksize": [1, 1, 2], "strides": [2], "padding": "CALCULATED", "dilation": [1, 1, 1, 2, 1]}
        attrs |= {"pads": [0, 0, 0, 0, 1, 0], "ceil_mode": 1}
        (y,) = self.run_op("ge.MaxPool3D", attrs, [counting(1, 1, 1, 5, 1)], "--ge-ops", "later.h")
        np.testing.assert_array_equal(y.ravel(), [1, 3, 3])

    def test_a_shape_that_is_not_given_is_taken_as_declared(self):
        request = {"name": "ge.AvgPoolGrad", "attr": ge_window((2, 2), (2, 2), "VALID")}
        request |= {"input_desc": [typed("int32", 4), half(1, 2, 2, 1)], "output_desc": [half(1, 4, 4, 1)]}
        self.write("op.json", request)
        self.call("msconv", "check", "op.json", says=["taken as declared"])
        self.msverify("run", "op.json", "-o", "out", status=FAIL, says=["--inputs"])

    def test_caffe_pooling(self):
        x = np.array([1, 2, 3, 6], np.float16).reshape(1, 1, 1, 4)
        padded = {"window": [1, 3], "stride": [1, 2], "pad": [0, 0, 1, 1]}
        for attrs, expected in (
            (padded, [2, 6, 6]),
            (padded | {"ceil_mode": 1}, [2, 6]),
            (padded | {"mode": 1}, np.float16([1, 11 / 3, 3])),
            (padded | {"stride": [1, 5]}, [2]),
            ({"global_pooling": True, "mode": 1}, [3]),
        ):
            np.testing.assert_array_equal(self.run_op("ge.Pooling", attrs, [x])[0].ravel(), expected)
        outside = {"stride": [1, 2]}
        self.assert_rules("warning", [("ge.Pooling", outside, [x], "", "ge.pool.unsettled")])
        self.judge("ge.Pooling", outside, [x], [np.float16([[[[1, 3, 0]]]])], UNDECIDED)

    def test_argmax_encodings(self):
        for x, padding in self.each_layout():
            windows = tensorflow_windows(x.shape[2:], *self.SHAPES, padding)
            _, argmax = self.run_ge("MaxPoolWithArgmax", ge_window(*self.SHAPES, padding), x)
            winners = pooled(x, windows, lambda v, cells: np.ravel_multi_index(cells[np.argmax(v)], (2, 16, 6, 4)))
            n, c, h, w = np.unravel_index(winners.astype(int), x.shape)
            if self.layout != "NC1HWC0":
                self.assertEqual(argmax.dtype, np.int64)
                self.assert_stored(argmax, (h * 4 + w) * 16 + c if self.layout == "NHWC" else (c * 6 + h) * 4 + w)
                continue
            height, width = winners.shape[2:]
            mask = np.zeros((2, 1, 6, (-(-height * width // 16) + 1) * 16), np.uint16)
            for at in np.ndindex(winners.shape):
                cell = windows[0][at[2]].index(h[at]) * 2 + windows[1][at[3]].index(w[at])
                mask[n[at], 0, cell, at[2] * width + at[3]] |= 1 << int(c[at])
            np.testing.assert_array_equal(argmax, mask.reshape(2, 1, 6, -1, 16), strict=True)

    def test_only_the_filler_of_a_mask_is_free(self):
        x, attrs = distinct(1, 1, 4, 4, 16, dtype=np.float16), ge_window((2, 2), (2, 2), "VALID")
        y, mask = self.run_op("ge.MaxPoolWithArgmax", attrs, [x])
        mask[0, 0, :, 1] = 12345
        self.judge("ge.MaxPoolWithArgmax", attrs, [x], [y, mask])
        mask[0, 0, 0, 0, 3] ^= 1
        self.judge("ge.MaxPoolWithArgmax", attrs, [x], [y, mask], FAIL)

    def test_gradients_agree_with_finite_differences(self):
        """Along a direction v, a difference of the forward operator gives J v, and <J v, g> = <v, J' g>."""
        step = 2.0**-6
        for x, padding in self.each_layout():
            attrs, v = ge_window(*self.SHAPES, padding), normal(*x.shape, dtype=np.float64)
            y = pooled(x, tensorflow_windows(x.shape[2:], *self.SHAPES, padding), largest)
            g = normal(*y.shape, dtype=np.float64)
            slope = {}
            for op in ("MaxPool", "AvgPool"):
                ahead, behind = (self.run_ge(op, attrs, x + sign * step * v)[0] for sign in (1, -1))
                slope[op] = (ahead - behind) / (2 * step)

            _, argmax = self.run_ge("MaxPoolWithArgmax", attrs, x)
            argmax = np.moveaxis(argmax, -1, 1) if self.layout == "NHWC" else argmax
            shape = list(stored(x, "NHWC" if self.layout == "NC1HWC0" else self.layout).shape)
            for forward, (gradient,) in (
                ("MaxPool", self.run_ge("MaxPoolGrad", attrs, x, y, g)),
                ("MaxPool", self.run_ge("MaxPoolGradWithArgmax", attrs, x, g, argmax)),
                ("AvgPool", self.run_ge("AvgPoolGrad", attrs, np.array(shape, np.int32), g)),
                ("AvgPool", self.run_ge("AvgPoolGradD", attrs | {"orig_input_shape": shape}, g)),
            ):
                expected = np.vdot(slope[forward], stored(g, self.layout))
                self.assertAlmostEqual(np.vdot(stored(v, self.layout), gradient), expected, places=7)
            for (second,) in (
                self.run_ge("MaxPoolGradGrad", attrs, x, y, v),
                self.run_ge("MaxPoolGradGradWithArgmax", attrs, x, v, argmax),
            ):
                np.testing.assert_allclose(second, slope["MaxPool"], atol=1e-9)

    def test_gradients_at_ties_and_without_a_match(self):
        x, attrs = np.zeros((1, 3, 3, 1)), ge_window((2, 2), (1, 1), "VALID")
        g = np.arange(1.0, 5).reshape(1, 2, 2, 1)
        (y,) = self.run_op("ge.MaxPoolGrad", attrs, [x, g * 0, g])
        np.testing.assert_array_equal(y.ravel(), [1, 2, 0, 3, 4, 0, 0, 0, 0])
        (y,) = self.run_op("ge.MaxPoolGradGrad", attrs, [x, g - 4, np.arange(1.0, 10).reshape(x.shape)])
        np.testing.assert_array_equal(y.ravel(), [0, 0, 0, 5])

    def test_limits_and_illegal_calls(self):
        def window(size=2, stride=2, padding="VALID"):
            return ge_window((size, size), (stride, stride), padding)

        x, y, blocked = half(1, 64, 64, 3), half(1, 32, 32, 3), half(1, 1, 64, 64, 16)
        too_much = "ge.pool.window.limit ge.pool.stride.limit"
        cases = [
            ("ge.MaxPool", ge_window((15, 17), (63, 63), "SAME"), [x], "", ""),
            ("ge.MaxPool", window(16, 64, "same"), [x], "", too_much + " ge.pool.padding"),
            ("ge.MaxPool", window() | {"ksize": [2, 2]}, [x], "", "ge.pool.attr.length"),
            ("ge.MaxPool", window() | {"ksize": [1, 1, 2, 2]}, [x], "", "ge.pool.batch-or-channel"),
            ("ge.MaxPool", window(0, 2**62), [x], "", "ge.pool.attr.range"),
            ("ge.MaxPool", window() | {"data_format": "ND"}, [x], "", "ge.pool.data-format"),
            ("ge.MaxPool", window(), [half(64, 64, 3)], "", "ge.pool.layout"),
            ("ge.MaxPool", window(), [x | {"format": "FRACTAL_NZ"}], "", "ge.pool.layout"),
            ("ge.AvgPool", window(64, 1), [x], "", ""),
            ("ge.AvgPool", window(63, 1), [x], "", "ge.pool.window.limit"),
            ("ge.Pooling", {"window": [16, 16], "stride": [1, 64]}, [blocked], "", too_much),
            ("ge.Pooling", {"mode": 2, "pad": [0, 1, 0, 0]}, [blocked], "", "ge.pooling.mode ge.pooling.pad.symmetric"),
            ("ge.Pooling", {}, [half(1, 1, 4097, 1)], "", "ge.pooling.input.limit"),
            ("ge.MaxPoolGrad", window(), [x, y, x], "", "ge.pool.operand.shape"),
            ("ge.MaxPoolGrad", window(64), [x, half(1, 1, 1, 3), half(1, 1, 1, 3)], "", "ge.pool.grad.global"),
            ("ge.MaxPoolGradGrad", window(), [x, y, x], "--target ascend310p", "pool.chip.refused"),
            ("ge.MaxPoolGradWithArgmax", window(), [x, y, y | {"data_type": "uint16"}], "", "ge.pool.argmax.encoding"),
            ("ge.MaxPoolGradWithArgmax", window(), [x, y, np.full(y["shape"], 64 * 64 * 3)], "", "pool.index.range"),
            ("ge.MaxPoolGradGradWithArgmax", window(), [blocked, blocked, typed("uint16", 1, 1, 4, 1024, 1)], "", ""),
            ("ge.AvgPoolGradD", window() | {"orig_input_shape": [1, 66, 64, 3]}, [y], "", "ge.pool.operand.shape"),
            ("ge.AvgPoolGradD", window() | {"orig_input_shape": [64]}, [y], "", "ge.pool.attr.length"),
            ("ge.Upsample", {"stride_h": 0}, [x], "", "ge.pool.attr.range"),
        ]
        self.assert_rules("error", cases)

    def test_the_cce_operators_have_no_meaning(self):
        for op, count in (("ge.MaxPoolWithArgmaxCCE", 1), ("ge.MaxPoolGradWithArgmaxCCE", 3)):
            self.assert_rules("error", [(op, {"mode": "max"}, [IMAGE] * count, "", "ge.attr.type")])
            self.assert_rules("warning", [(op, {}, [IMAGE] * count, "", "ge.op.no-public-meaning")])
            self.msverify("run", "op.json", "-o", "out", status=TROUBLE, says=["no public meaning"])


class GeneratedInputs(PoolTest):
    def calls(self, dtype):
        def of(*shape):
            return typed(dtype, *shape)

        image, volume, blocked, small = of(2, 3, 20, 18), of(1, 2, 6, 7, 8), of(1, 2, 9, 8, 16), of(1, 2, 5, 4, 16)
        padded = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}
        window, mask = ge_window((3, 3), (2, 2), "SAME"), typed("uint16", 1, 2, 9, 3, 16)
        fractional = {"kernel_size": 2, "output_ratio": 0.6, "return_indices": True}
        return [
            ("nn.MaxPool2dExt", padded | {"return_indices": True}, [image]),
            ("MaxPoolWithMask", {"kernel_size": 2}, [image]),
            ("nn.AvgPool3d", padded | {"pad_mode": "pad"}, [volume]),
            ("nn.AdaptiveAvgPool2d", {"output_size": 1}, [of(1, 2, 224, 224)]),
            ("nn.AdaptiveMaxPool3d", {"output_size": [4, None, 3], "return_indices": True}, [volume]),
            ("nn.LPPool2d", {"kernel_size": 3, "norm_type": 3}, [image]),
            ("nn.LPPool1d", {"kernel_size": 4, "norm_type": 2}, [of(3, 40)]),
            ("nn.FractionalMaxPool2d", fractional, [image, of(2, 3, 2)]),
            ("nn.FractionalMaxPool3d", fractional, [volume, of(1, 2, 3)]),
            ("nn.MaxUnpool2d", {"kernel_size": 2}, [image, typed("int64", 2, 3, 20, 18)]),
            ("ge.MaxPoolWithArgmax", window, [blocked]),
            ("ge.MaxPoolGrad", window, [blocked, small, small]),
            ("ge.MaxPoolGradGrad", window, [blocked, small, blocked]),
            ("ge.MaxPoolGradWithArgmax", window, [blocked, small, mask]),
            ("ge.MaxPoolGradGradWithArgmax", window, [blocked, blocked, mask]),
            ("ge.MaxPoolGradWithArgmax", window, [of(1, 9, 8, 3), of(1, 5, 4, 3), typed("int32", 1, 5, 4, 3)]),
            ("ge.AvgPoolGradD", window | {"orig_input_shape": [1, 9, 8, 32]}, [small]),
            ("ge.Upsample", {"scale": 0.1}, [image]),
        ]

    def test_emulation_is_decided_and_expansions_compute_the_same(self):
        for op, attrs, operands in self.calls("float16") + self.calls("float32"):
            with self.subTest(op=op, dtype=operands[0]["data_type"]):
                results = self.run_op(op, attrs, operands)
                self.assertGreater(np.count_nonzero(results[0]), results[0].size / 10)
                self.call("msconv", "check", "op.json", "--inputs", "results")
                self.msverify("compare", "op.json", "--runner", "emulate:ascend910b")
                self.call("msconv", "expand", "op.json", "-o", "steps.json")
                self.msverify("compare", "steps.json", "--inputs", "results", "--outputs", "results")
                for saved in self.dir.glob("results/*"):
                    saved.unlink()
