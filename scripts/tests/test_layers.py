"""The padding, normalisation and embedding layers against NumPy, their manuals' examples and recorded results."""

import json
import unittest

import numpy as np

from harness import FAIL, PASS, SHARED, TROUBLE, ProgramTest

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def described(x):
    """An operand is an array, a description, or the shape of a float32 tensor."""
    if isinstance(x, dict):
        return x
    if isinstance(x, np.ndarray):
        return {"shape": list(x.shape), "data_type": x.dtype.name}
    return {"shape": list(x), "data_type": "float32"}


def indices(*shape):
    return {"shape": list(shape), "data_type": "int32"}


def normalised(x, axes, eps=1e-5, ddof=0):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True, ddof=ddof) + eps)


class LayerTest(ProgramTest):
    def prepare(self, op, attrs, operands, outputs=()):
        """The arguments that name the call, and those of its operands that are arrays."""
        self.write("op.json", {"name": op, "attr": attrs, "input_desc": [described(x) for x in operands]})
        arrays = {f"in{i}": x for i, x in enumerate(operands) if isinstance(x, np.ndarray)}
        np.savez(self.dir / "in.npz", **arrays)
        np.savez(self.dir / "out.npz", **{f"out{i}": y for i, y in enumerate(outputs)})
        return ["op.json", "--inputs", "in.npz"] if arrays else ["op.json"]

    def run_op(self, op, attrs, operands, *options):
        for stale in self.dir.glob("results/*.npy"):
            stale.unlink()
        self.msverify("run", *self.prepare(op, attrs, operands), "-o", "results", *options)
        return [np.load(path) for path in sorted(self.dir.glob("results/out*.npy"))]

    def check(self, op, attrs, operands, *options, status=PASS):
        done = self.call("msconv", "check", *self.prepare(op, attrs, operands), *options, "--json", "-", status=status)
        return json.loads(done.stdout)["files"][0]

    def assert_rules(self, severity, cases):
        for op, attrs, operands, options, rules in cases:
            with self.subTest(op=op, attrs=attrs, options=options):
                status = FAIL if severity == "error" and rules else PASS
                found = self.check(op, attrs, operands, *options.split(), status=status)["diagnostics"]
                self.assertEqual({d["rule"] for d in found if d["severity"] == severity}, set(rules.split()))

    def judge(self, op, attrs, operands, outputs, status=PASS):
        self.msverify("compare", *self.prepare(op, attrs, operands, outputs), "--outputs", "out.npz", status=status)


class Padding(LayerTest):
    def test_constant_examples_of_the_manual(self):
        def framed(shape, ones, fill):
            y = np.full(shape, fill)
            y[ones] = 1
            return y

        cases = [
            ("nn.ConstantPad1d", [-1, 0], np.ones((1, 2, 3, 3))),
            ("nn.ConstantPad1d", 1, framed((1, 2, 3, 6), np.s_[..., 1:5], 0.5)),
            ("nn.ConstantPad2d", [-1, 1, 0, 1], framed((1, 2, 4, 4), np.s_[..., :3, :3], 0.5)),
            ("nn.ConstantPad2d", [1, 1, 0, 1], framed((1, 2, 4, 6), np.s_[..., :3, 1:5], 0.5)),
            ("nn.ConstantPad3d", [-1, 1, 0, 1, 1, 0], framed((1, 3, 4, 4), np.s_[:, 1:, :3, :3], 0.5)),
            ("nn.ConstantPad3d", [1, 1, 0, 1, 1, 0], framed((1, 3, 4, 6), np.s_[:, 1:, :3, 1:5], 0.5)),
            ("nn.ZeroPad2d", [-1, 1, 0, 1], framed((1, 2, 4, 4), np.s_[..., :3, :3], 0.0)),
            ("nn.ZeroPad2d", [1, 1, 0, 1], framed((1, 2, 4, 6), np.s_[..., :3, 1:5], 0.0)),
        ]
        for op, padding, expected in cases:
            attrs = {"padding": padding} | ({} if op == "nn.ZeroPad2d" else {"value": 0.5})
            for release in ("2.0.0rc1", "2.4.0"):
                with self.subTest(op=op, padding=padding, release=release):
                    (y,) = self.run_op(op, attrs, [np.ones((1, 2, 3, 4), np.float32)], "--ms-version", release)
                    self.assertEqual(y.tolist(), expected.tolist())

    def test_border_examples_of_the_manual(self):
        low, high = [[3, 2, 3, 2], [1, 0, 1, 0], [3, 2, 3, 2]], [[7, 6, 7, 6], [5, 4, 5, 4], [7, 6, 7, 6]]
        top, middle, bottom = [0, 0, 1, 2, 2], [3, 3, 4, 5, 5], [6, 6, 7, 8, 8]
        wide = [[0, 0, 0, 1, 2, 2, 2]] * 3 + [[3, 3, 3, 4, 5, 5, 5]] + [[6, 6, 6, 7, 8, 8, 8]] * 3
        cases = [
            ("nn.ReflectionPad3d", [1, 1, 1, 0, 0, 1], (1, 2, 2, 2), [[low, high, low]]),
            ("nn.ReplicationPad1d", 2, (1, 2, 4), [[[0, 0, 0, 1, 2, 3, 3, 3], [4, 4, 4, 5, 6, 7, 7, 7]]]),
            ("nn.ReplicationPad1d", [3, 1], (1, 2, 4), [[[0, 0, 0, 0, 1, 2, 3, 3], [4, 4, 4, 4, 5, 6, 7, 7]]]),
            ("nn.ReplicationPad2d", 2, (1, 1, 3, 3), [[wide]]),
            ("nn.ReplicationPad2d", [1, 1, 2, 0], (1, 1, 3, 3), [[[top, top, top, middle, bottom]]]),
            # The manual of 2.0.0a0 printed the top row three times.
            ("nn.ReplicationPad3d", 1, (1, 1, 1, 3, 3), [[[[top, top, middle, bottom, bottom]] * 3]]),
        ]
        for op, padding, shape, expected in cases:
            with self.subTest(op=op, padding=padding):
                self.assertEqual(self.run_op(op, {"padding": padding}, [counting(*shape)])[0].tolist(), expected)

    def test_primitives_against_numpy(self):
        x = normal(2, 3, 4, 5)
        pairs = np.array([[0, 0], [0, 0], [3, 1], [2, 4]])
        flat = np.array([2, 4, 3, 1], np.int32)
        for mode, name in (("reflect", "reflect"), ("edge", "edge"), ("circular", "wrap"), ("constant", "constant")):
            with self.subTest(mode=mode):
                np.testing.assert_array_equal(
                    self.run_op("PadV3", {"mode": mode}, [x, flat])[0], np.pad(x, pairs, name)
                )
        for mode in ("REFLECT", "SYMMETRIC"):
            with self.subTest(mode=mode):
                (y,) = self.run_op("MirrorPad", {"mode": mode}, [x, pairs])
                np.testing.assert_array_equal(y, np.pad(x, pairs, mode.lower()))
        (y,) = self.run_op("PadV3", {"paddings": [2, 3, 4, 1], "paddings_contiguous": False}, [x, np.array(7, x.dtype)])
        np.testing.assert_array_equal(y, np.pad(x, pairs, constant_values=7))
        (y,) = self.run_op("PadV3", {"mode": "circular", "paddings": [7, 4]}, [counting(1, 1, 3)])
        np.testing.assert_array_equal(y, np.pad(counting(1, 1, 3), [(0, 0), (0, 0), (7, 4)], "wrap"))

    def test_a_fill_keeps_all_its_digits(self):
        for value in (2**53 + 1, 2**63 - 1, -(2**63)):
            (y,) = self.run_op("nn.ConstantPad1d", {"padding": [1, 0], "value": value}, [np.array([5])])
            self.assertEqual(y.tolist(), [value, 5])

    def test_mask_arithmetic_poisons_the_data_and_shows_in_the_expansion(self):
        call = ("nn.ConstantPad1d", {"padding": [1, 0], "value": -1e9}, [np.ones(2, np.float16)])
        for release, data, multiplies in (("2.0.0", np.nan, True), ("2.4.0", 1, False)):
            with self.subTest(release=release):
                (y,) = self.run_op(*call, "--ms-version", release)
                np.testing.assert_array_equal(y, [-np.inf, data, data])
                done = self.call("msconv", "expand", "op.json", "--ms-version", release, "-o", "steps.json")
                self.assertEqual("pad.fill.poisons-data" in done.stderr, multiplies)
                steps = json.loads((self.dir / "steps.json").read_text())["op_desc"]
                self.assertEqual("Mul" in [step["name"] for step in steps], multiplies)
                self.msverify("compare", "steps.json", "--inputs", "in.npz", "--outputs", "results")

    def test_symbolic_sizes(self):
        report = self.check("nn.ReflectionPad1d", {"padding": [2, 1]}, [[2, {"name": "N", "min": 3, "unique": True}]])
        self.assertEqual(report["outputs"][0]["symbolic_shape"], ["2", "N+3"])
        self.assertNotIn("pad.mirror.too-wide", [d["rule"] for d in report["diagnostics"]])
        arguments = self.prepare("nn.ReflectionPad1d", {"padding": [2, 1]}, [[2, {"name": "N", "min": 2}]])
        self.call("msconv", "expand", *arguments, "-o", "steps.json", says=["pad.mirror.too-wide"])
        np.savez(self.dir / "in.npz", in0=counting(2, 4))
        self.msverify("run", "steps.json", "--inputs", "in.npz", "-o", "results")
        self.assertEqual(np.load(self.dir / "results/out0.npy")[0].tolist(), [2, 1, 0, 1, 2, 3, 2])

    def test_errors(self):
        crop = {"padding": [-1, 0], "value": 0}
        self.assert_rules("error", [
            ("nn.ConstantPad1d", {"padding": [1], "valu": 0}, [[3]], "",
             "pad.widths.odd attr.missing layer.argument.unknown"),
            ("nn.ConstantPad1d", {"padding": [1, 1, 1, 1], "value": 0}, [[3, 3]], "", "pad.widths.count"),
            ("nn.ZeroPad2d", {"padding": [-4, 5, -1, -1]}, [[2, 3]], "", "pad.crop.past-size pad.result.empty"),
            ("nn.ZeroPad2d", {"padding": 1}, [[3]], "", "pad.rank.too-low"),
            ("nn.ZeroPad2d", {"padding": 2**63 - 1}, [[3, 3]], "", "shape.overflow"),
            ("nn.ZeroPad2d", {"padding": 1}, [described([1, 1, 16, 16]) | {"format": "FRACTAL_NZ"}], "",
             "layer.layout"),
            ("nn.ReflectionPad2d", {"padding": [3, 0, -1, 0]}, [[3, 3]], "", "pad.mirror.too-wide pad.widths.negative"),
            ("nn.ReflectionPad1d", {"padding": 1}, [[2] * 6], "", "pad.rank"),
            ("nn.ReflectionPad3d", {"padding": 1}, [[2] * 4], "--ms-version 2.0.0a0", "release.op.missing"),
            ("nn.ReplicationPad2d", {"padding": [1, 1]}, [[3, 3]], "", "pad.rank pad.widths.count"),
            ("nn.ReplicationPad1d", {"padding": 1}, [[3, 0]], "", "pad.data.empty"),
            ("Pad", {"paddings": [[1, 1]]}, [[3, 3]], "", "pad.widths.shape"),
            ("MirrorPad", {"mode": "WRAP"}, [[3, 3], indices(2, 2)], "", "pad.mode pad.widths.unknown"),
            ("PadV3", {"mode": "edge", "paddings": [1, 1]}, [[1, 1, 3], []], "", "pad.fill.shape"),
            ("PadV3", {"mode": "circular", "paddings": [1, 1]}, [[1, 1, 3]], "--target ascend910", "pad.chip.circular"),
            ("nn.ConstantPad1d", crop, [[2] * 6], "--target ascend910b", "pad.chip.negative pad.chip.rank"),
            ("nn.ConstantPad1d", crop, [[2] * 6], "--target ascend910b --ms-version 2.0.0", ""),
        ])  # fmt: skip

    def test_warnings(self):
        crop = {"padding": [-1, 1], "value": 0}
        self.assert_rules("warning", [
            ("nn.ConstantPad1d", {"padding": 1, "value": 0.5}, [indices(3)], "", "pad.fill.not-representable"),
            ("nn.ConstantPad1d", {"padding": 1, "value": "inf"}, [[3]], "", ""),
            ("nn.ConstantPad1d", crop, [[3]], "--target cpu", "pad.crop.repeated-call"),
            ("nn.ConstantPad1d", crop, [[3]], "--target gpu", ""),
            ("nn.ReflectionPad3d", {"padding": 1}, [[2] * 5], "", "pad.only-documented"),
            ("MirrorPad", {"paddings": [[0, 1]]}, [[3]], "--ms-version 2.7.0", "pad.mirror.rank-1"),
            ("MirrorPad", {"paddings": [[0, 1]]}, [[3]], "", ""),
            ("PadV3", {"mode": "circular", "paddings": [0, 4]}, [[1, 1, 3]], "", "pad.circular.too-wide"),
        ])  # fmt: skip


class Normalisation(LayerTest):
    def test_example_of_the_manual(self):
        x, ones = np.ones((20, 5, 10, 10), np.float32), np.ones((5, 10, 10), np.float32)
        (y,) = self.run_op("nn.LayerNormExt", {"normalized_shape": [5, 10, 10]}, [x, ones, 0 * ones])
        np.testing.assert_array_equal(y, 0 * x)

    def test_right_results_pass_and_plausible_wrong_ones_fail(self):
        x, scale, shift = normal(2, 4, 3, 4), normal(4), normal(4)
        channel = np.s_[:, None, None]
        formulas = [
            ("nn.LayerNorm", {"normalized_shape": [4], "begin_norm_axis": 2, "epsilon": 1e-5},
             lambda **how: normalised(x, (2, 3), **how) * scale + shift),
            ("nn.LayerNormExt", {"normalized_shape": 4}, lambda **how: normalised(x, 3, **how) * scale + shift),
            ("nn.GroupNorm", {"num_groups": 2, "num_channels": 4},
             lambda **how: normalised(x.reshape(2, 2, -1), 2, **how).reshape(x.shape) * scale[channel]
             + shift[channel]),
            ("nn.InstanceNorm2d", {"num_features": 4},
             lambda **how: normalised(x, (2, 3), **how) * scale[channel] + shift[channel]),
        ]  # fmt: skip
        for op, attrs, formula in formulas:
            for how, status in (({}, PASS), ({"ddof": 1}, FAIL), ({"eps": 1e-3}, FAIL)):
                with self.subTest(op=op, how=how):
                    self.judge(op, attrs, [x, scale, shift], [formula(**how).astype(np.float32)], status)

    def test_batch_norm_may_be_folded_or_not(self):
        x, scale, shift, mean = normal(64, 8) + 100, normal(8), normal(8), normal(8) + 100
        variance = np.abs(normal(8))
        deviation = np.sqrt(variance + np.float32(1e-5))
        factor = scale * (1 / deviation)
        for y in ((x - mean) / deviation * scale + shift, x * factor + (shift - mean * factor)):
            self.judge("nn.BatchNorm1d", {"num_features": 8}, [x, scale, shift, mean, variance], [y])

    def test_batch_statistics_overwrite_the_moving_ones(self):
        x, scale, shift, mean, variance = normal(2, 3, 2, 4), normal(4), normal(4), normal(4), np.abs(normal(4))
        attrs = {"num_features": 4, "use_batch_statistics": True, "momentum": 0.75, "data_format": "NHWC"}
        axes = (0, 1, 2)
        for ddof, status in ((1, PASS), (0, FAIL)):
            results = [
                normalised(x, axes) * scale + shift,
                0.75 * mean + 0.25 * x.mean(axes),
                0.75 * variance + 0.25 * x.var(axes, ddof=ddof),
            ]
            results = [y.astype(np.float32) for y in results]
            self.judge("nn.BatchNorm2d", attrs, [x, scale, shift, mean, variance], results, status)

    def test_errors(self):
        pair, four = [[4]] * 2, [[4]] * 4
        layer_norm = {"normalized_shape": [4], "begin_norm_axis": 1}
        groups = {"num_groups": 2, "num_channels": 4}
        self.assert_rules("error", [
            ("nn.LayerNorm", {"normalized_shape": [4], "begin_norm_axis": -2}, [[2, 5], *pair], "",
             "layer-norm.axis.range layer-norm.shape.trailing"),
            ("nn.LayerNorm", {"normalized_shape": 4}, [[2, 4], *pair], "", "layer-norm.shape.empty"),
            ("nn.LayerNorm", layer_norm, [[2, 3, 4], *pair], "--target ascend910", "layer-norm.chip.axes"),
            ("LayerNorm", {"begin_params_axis": 1}, [[2, 3, 4], *pair], "", "composite.operand.shape"),
            ("nn.LayerNormExt", {"normalized_shape": 4, "bias": False}, [[2, 4], *pair], "", "norm.parameter.count"),
            ("nn.LayerNormExt", {"normalized_shape": 4}, [[2, 4], *pair], "--ms-version 2.3.0", "release.op.missing"),
            ("nn.LayerNormExt", {"normalized_shape": 4}, [[2, 4], *pair], "--target cpu", "layer.kernel.missing"),
            ("nn.GroupNorm", {"num_groups": 3, "num_channels": 4}, [[2, 6], [4], [5]], "",
             "group-norm.groups norm.channels norm.parameter.shape"),
            ("nn.GroupNorm", groups, [[2, 4, 3], *pair], "--ms-version 2.0.0", "norm.rank"),
            ("nn.InstanceNorm1d", {"num_features": 0, "eps": 0, "momentum": "nan", "affine": 1}, [[2, 4, 3], *pair], "",
             "layer.size.not-positive norm.epsilon.range norm.momentum.range attr.wrong-kind"),
            ("nn.BatchNorm1d", {"num_features": 4, "use_batch_statistics": True}, [[1, 4], *four], "",
             "batch-norm.statistics.one-value"),
            ("nn.BatchNorm2d", {"num_features": 4, "data_format": "CHWN"}, [[4] * 4, *four], "", "batch-norm.format"),
            ("nn.BatchNorm2d", {"num_features": 4, "data_format": "NHWC"}, [[4] * 4, *four], "--target cpu",
             "batch-norm.chip.format"),
        ])  # fmt: skip

    def test_warnings(self):
        pair, old = [[4]] * 2, "--ms-version 2.0.0"
        training = ("nn.BatchNorm1d", {"num_features": 4, "use_batch_statistics": True}, [[2, 4], *pair, *pair])
        instance = ("nn.InstanceNorm1d", {"num_features": 4}, [[2, 4, 3], *pair])
        half = np.ones((1, 4, 2, 2), np.float16)
        self.assert_rules("warning", [
            (*training, old, "batch-norm.moving-variance"),
            (*training, "", ""),
            (*instance, "--ms-version 2.7.0", "instance-norm.constructor"),
            (*instance, "--target ascend910b", "layer.kernel.missing"),
            ("nn.GroupNorm", {"num_groups": 2, "num_channels": 4}, [half, *pair], old, "group-norm.result-type"),
            ("nn.LayerNorm", {"normalized_shape": []}, [[2, 4], *pair], old,
             "layer-norm.shape.empty layer-norm.rounding"),
            ("nn.LayerNorm", {"normalized_shape": [4], "epsilon": -1}, [[2, 4], *pair], "", "norm.epsilon.negative"),
        ])  # fmt: skip


class Embedding(LayerTest):
    def test_example_of_the_manual(self):
        # The manual prints two rows of a random table.
        table = normal(10, 3)
        zero, one = table[:2] = np.float32(
            [[0.00233847, -0.00596091, 0.00536799], [-0.0024154, -0.01203444, 0.00811537]]
        )
        ids = np.array([[1, 0, 1, 1], [0, 0, 1, 0]])
        (y,) = self.run_op("nn.EmbeddingExt", {"num_embeddings": 10, "embedding_dim": 3}, [ids, table])
        np.testing.assert_array_equal(y, [[one, zero, one, one], [zero, zero, one, zero]])

    def test_an_index_outside_gives_zeros(self):
        call = ("nn.Embedding", {"vocab_size": 2, "embedding_size": 2}, [np.array([1, 2, -1]), counting(2, 2) + 1])
        self.assertEqual(self.run_op(*call)[0].tolist(), [[3, 4], [0, 0], [0, 0]])
        self.assert_rules("warning", [(*call, "", "embedding.index.outside")])

    def test_a_scalar_index_gives_one_row(self):
        results = self.run_op("Embedding", {"max_norm": 100}, [np.array(1), counting(2, 3)])
        self.assertEqual(results[0].tolist(), [3, 4, 5])

    def test_max_norm_shrinks_each_named_row_once(self):
        table, ids = np.float32([[3, -4, 2], [0.1, 0.2, 0], [5, 6, 7], [-2, 8, 3]]), np.array([[0, 0], [1, 3]])
        for order in (2, 1, 3.5, 0, "inf", "-inf"):
            with self.subTest(order=order):
                norms = np.linalg.norm(table.astype(np.float64), float(order), axis=1, keepdims=True)
                shrunk = np.where(norms > 1.5, table * 1.5 / (norms + 1e-7), table).astype(np.float32)
                call = ("Embedding", {"max_norm": 1.5, "norm_type": order}, [ids, table])
                self.judge(*call, [shrunk[ids], shrunk], FAIL)
                shrunk[2] = table[2]
                self.judge(*call, [shrunk[ids], shrunk])

    def test_gradient_agrees_with_finite_differences(self):
        table, dy = normal(4, 2, dtype=np.float64), normal(2, 3, 2, dtype=np.float64)
        ids = np.array([[0, 3, 3], [1, 3, 0]])

        def loss(weights):
            return np.sum(self.run_op("Embedding", {}, [ids, weights])[0] * dy)

        steps = np.eye(table.size).reshape(-1, *table.shape) * 1e-3
        slopes = np.reshape([(loss(table + h) - loss(table - h)) / 2e-3 for h in steps], table.shape)
        for attrs, weights in (
            ({}, [1, 1, 1, 1]),
            ({"padding_idx": -1}, [1, 1, 1, 0]),
            ({"padding_idx": 1, "scale_grad_by_freq": True}, [1 / 2, 0, 0, 1 / 3]),
        ):
            with self.subTest(attrs=attrs):
                (gradient,) = self.run_op("EmbeddingDenseBackward", {"num_weights": 4} | attrs, [dy, ids])
                np.testing.assert_allclose(gradient, slopes * np.array(weights)[:, None], atol=1e-10)

    def test_errors(self):
        built = {"num_embeddings": 4, "embedding_dim": 2}
        constant = described([1, 2]) | {"value": [1, 2]}
        self.assert_rules("error", [
            ("nn.Embedding", {"vocab_size": 4, "embedding_size": 3, "padding_idx": -1}, [[2], [4, 2]], "",
             "embedding.table.shape embedding.padding-idx.range operand.dtype.unsupported"),
            ("nn.EmbeddingExt", built | {"sparse": True, "max_norm": "nan"}, [np.array([0, 4]), [4, 2]], "",
             "embedding.sparse embedding.norm.nan embedding.index.range"),
            ("Embedding", {"max_norm": 1}, [indices(2), constant], "", "layer.parameter.not-an-input"),
            ("EmbeddingDenseBackward", {"num_weights": 4, "padding_idx": 4}, [[3, 2], indices(2)], "",
             "embedding.gradient.shape embedding.padding-idx.range"),
        ])  # fmt: skip
        arguments = self.prepare("Embedding", {}, [np.array([[0, 1], [-3, 9]]), [4, 2]])
        self.call("msconv", "check", *arguments, status=FAIL, says=["index at [1,0] is -3; it must be from 0 to 3"])

    def test_distributed_layers_are_refused_by_name(self):
        for op in ("nn.EmbeddingLookup", "nn.MultiFieldEmbeddingLookup", "nn.SyncBatchNorm"):
            arguments = self.prepare(op, {}, [[2, 4]])
            self.call("msconv", "check", *arguments, status=FAIL, says=[f"{op} is a distributed layer"])
            self.msverify("compare", *arguments, "--runner", "emulate", status=TROUBLE, says=["layer.distributed"])


class AllFamilies(LayerTest):
    def test_generated_inputs_decide_and_expansions_compute_the_same(self):
        for dtype in ("float32", "float16"):
            image, vector, table, rows = (
                {"shape": shape, "data_type": dtype} for shape in ([4, 6, 8, 6], [6], [50, 16], [8, 9, 16])
            )
            norm, batch = [image, vector, vector], [image, *[vector] * 4]
            calls = [
                ("nn.ConstantPad2d", {"padding": [-1, 2, 0, 1], "value": 0.1}, [image]),
                ("nn.ReflectionPad2d", {"padding": 2}, [image]),
                ("nn.ReplicationPad3d", {"padding": [2, -1, 0, 9, 1, 1]}, [image]),
                ("PadV3", {"paddings": [1, -2]}, [image, {"shape": [], "data_type": dtype}]),
                ("PadV3", {"mode": "circular"}, [image, indices(4) | {"value": [1, -1, 2, 2]}]),
                ("nn.LayerNorm", {"normalized_shape": [6]}, norm),
                ("nn.LayerNormExt", {"normalized_shape": [8, 6], "elementwise_affine": False}, [image]),
                ("nn.GroupNorm", {"num_groups": 2, "num_channels": 6}, norm),
                ("nn.InstanceNorm2d", {"num_features": 6}, norm),
                ("nn.BatchNorm2d", {"num_features": 6}, batch),
                ("nn.BatchNorm2d", {"num_features": 6, "use_batch_statistics": True}, batch),
                ("nn.Embedding", {"vocab_size": 50, "embedding_size": 16}, [indices(8, 9), table]),
                ("Embedding", {"max_norm": 3, "norm_type": 1.5}, [indices(8, 9), table]),
                ("EmbeddingDenseBackward", {"num_weights": 50, "padding_idx": 3, "scale_grad_by_freq": True},
                 [rows, indices(8, 9)]),
            ]  # fmt: skip
            for op, attrs, operands in calls:
                with self.subTest(op=op, attrs=attrs, dtype=dtype):
                    self.prepare(op, attrs, operands)
                    self.msverify("compare", "op.json", "--runner", "emulate")
                    folder = f"run{len(list(self.dir.glob('run*')))}"
                    self.msverify("run", "op.json", "-o", folder)
                    self.call("msconv", "check", "op.json", "--inputs", folder)
                    self.call("msconv", "expand", "op.json", "-o", "steps.json")
                    self.msverify("compare", "steps.json", "--inputs", folder, "--outputs", folder)

    @unittest.skipUnless(SHARED.is_dir(), "needs ../shared")
    def test_recorded_results_lie_within_the_radius(self):
        def decode(tensor):
            data = [float(v) if isinstance(v, str) else v for v in tensor["data"]]
            return np.array(data, tensor["data_type"]).reshape(tensor["shape"])

        for family in ("normalisation", "embedding"):
            for line in (SHARED / "corpus" / "recorded" / f"{family}.jsonl").read_text().splitlines():
                case = json.loads(line)
                op, inputs = case["op"], [decode(x) for x in case["inputs"]]
                if not op["name"].startswith(("nn.", "Embedding")):
                    continue  # The primitives' statistics were not recorded.
                # PyTorch's result too, where the call is bound.
                numbers = {expect["result"] for expect in case["expect"] if expect["valid"]}
                if numbers and "result" in case["observed"]["torch"]:
                    numbers.add(case["observed"]["torch"]["result"])
                for number in numbers:
                    with self.subTest(case=case["id"], result=number):
                        outputs = [decode(y) for y in case["results"][number]]
                        arguments = self.prepare(op["name"], op.get("attr", {}), inputs, outputs)
                        self.msverify("compare", *arguments, "--outputs", "out.npz", "--allow-undecided")
