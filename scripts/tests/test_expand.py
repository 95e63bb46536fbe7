"""Composites against their formulas in NumPy, and against what MindSpore's releases replied and wrote."""

import itertools
import json
import math
import sys
import unittest

import numpy as np

from harness import FAIL, SHARED, ProgramTest, kernel, node, tensor

if SHARED.is_dir():
    sys.path.append(str(SHARED / "tools"))
    from numpy_kernel import Kernel, evaluate, tile, untile

needs_corpus = unittest.skipUnless(SHARED.is_dir(), "needs ../shared")
NZ = "FRACTAL_NZ"
AXES = {"begin_norm_axis": -1, "begin_params_axis": -1}
NORM = AXES | {"epsilon": 0.001}


def operand(shape, dtype="float32", layout="DefaultFormat"):
    return {"shape": list(shape), "data_type": dtype, "format": layout}


def request(op, operands, attrs=None, **more):
    """An operand is a description, or the shape of a float32 tensor."""
    described = [x if isinstance(x, dict) else operand(x) for x in operands]
    return {"name": op, "process": "cuda", "attr": attrs or {}, "input_desc": described} | more


def draw(operands, positive=()):
    rng = np.random.default_rng(0)
    return [
        rng.uniform(0.1 if i in positive else -2, 0.9 if i in positive else 2, x["shape"]).astype(x["data_type"])
        for i, x in enumerate(operands)
    ]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def fast_gelu(x):
    return x * sigmoid(1.702 * x)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def layer_norm(x, gamma, beta, axes=-1):
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return (x - mean) / np.sqrt(variance + 0.001) * gamma + beta, mean, variance


def slope(function, x):
    return (function(x + 1e-6) - function(x - 1e-6)) / 2e-6


def gradient(function, x, dy):
    """Of sum(function(x) * dy), by central differences."""
    steps = np.eye(x.size).reshape(x.size, *x.shape) * 1e-6
    return np.reshape([np.sum((function(x + h) - function(x - h)) * dy) / 2e-6 for h in steps], x.shape)


def moments(m, v, g, b1, r1, b2, r2):
    return b1 * m + r1 * g, b2 * v + r2 * g * g


def adam(p, m, v, b1t, b2t, lr, b1, b2, eps, g, nesterov=False):
    m, v = moments(m, v, g, b1, 1 - b1, b2, 1 - b2)
    step = b1 * m + (1 - b1) * g if nesterov else m
    return p - lr * np.sqrt(1 - b2t) / (1 - b1t) * step / (np.sqrt(v) + eps), m, v


def adam_decay(p, m, v, g, lr, b1, r1, b2, r2, eps, decay):
    m, v = moments(m, v, g, b1, r1, b2, r2)
    return p - lr * (m / (np.sqrt(v) + eps) + decay * p), m, v


def lamb(g, v, m, p, b1, r1, b2, r2, eps, step, uses_decay, decay):
    m, v = moments(m, v, g, b1, r1, b2, r2)
    return m / (1 - b1**step) / (np.sqrt(v / (1 - b2**step)) + eps) + uses_decay * decay * p, v, m


X, ONE = (3, 4), (1,)

# The composites that have no recorded reply, and those that changed since. A formula gives the results that are not
# fake, then the overwritten inputs. The last column lists the inputs that must lie between 0 and 1.
FORMULAS = [
    ("GeLU", [X], {}, gelu, ()),
    ("GeLUGrad", [X, X, X], {}, lambda dy, x, y: dy * slope(gelu, x), ()),
    ("FastGelu", [X], {}, fast_gelu, ()),
    ("FastGeLUGrad", [X, X], {}, lambda dy, x: dy * slope(fast_gelu, x), ()),
    ("Sigmoid", [X], {}, sigmoid, ()),
    ("SiLU", [X], {}, lambda x: x * sigmoid(x), ()),
    ("SiLUGrad", [X, X], {}, lambda dy, x: dy * slope(lambda x: x * sigmoid(x), x), ()),
    ("Softplus", [X], {}, lambda x: np.logaddexp(0, x), ()),
    ("SoftplusGrad", [X, X], {}, lambda dy, x: dy * sigmoid(x), ()),
    ("ReLU", [X], {}, lambda x: np.maximum(x, 0), ()),
    ("ReluGrad", [X, X], {}, lambda dy, y: np.where(y > 0, dy, 0), ()),
    ("Square", [X], {}, np.square, ()),
    ("Sinh", [X], {}, np.sinh, ()),
    ("Cosh", [X], {}, np.cosh, ()),
    ("Tanh", [X], {}, np.tanh, ()),
    ("LogicalXor", [operand((8,), "bool")] * 2, {}, np.logical_xor, ()),
    ("RsqrtGrad", [X, X], {}, lambda y, dy: dy * slope(lambda x: x**-0.5, y**-2), (0,)),
    ("Softmax", [(2, 3, 4)], {"axis": [1]}, lambda x: softmax(x, 1), ()),
    ("SoftmaxBackward", [X, X], {"dim": -1}, lambda dy, y: y * dy - y * (y * dy).sum(1, keepdims=True), ()),
    (
        "SigmoidCrossEntropyWithLogits",
        [X, X],
        {},
        lambda x, t: -t * np.log(sigmoid(x)) - (1 - t) * np.log(sigmoid(-x)),
        (1,),
    ),
    ("LayerNorm", [X, (4,), (4,)], NORM, layer_norm, ()),
    ("BiasAdd", [(2, 3, 4), (3,)], {"data_format": "NCHW"}, lambda x, b: x + b[:, None], ()),
    ("BiasAdd", [(2, 3, 1, 4), (4,)], {"data_format": "NHWC"}, np.add, ()),
    (
        "ClipByNorm",
        [X, ONE],
        {"axis": 1},
        lambda x, c: x * c / np.maximum(c, np.linalg.norm(x, axis=1, keepdims=True)),
        (1,),
    ),
    ("FloatStatus", [X], {}, lambda x: np.zeros(1), ()),
    ("Unsqueeze", [X], {"dim": -1}, lambda x: x[..., None], ()),
    ("Squeeze", [(1, 3, 1)], {"axis": []}, np.squeeze, ()),
    ("Squeeze", [(1, 3, 1)], {"axis": [-1]}, lambda x: x[..., 0], ()),
    ("ZerosLike", [X], {}, np.zeros_like, ()),
    ("OnesLike", [operand(X, "complex64")], {}, np.ones_like, ()),
    ("FillV2", [ONE], {"shape": [2, 3]}, lambda value: np.full((2, 3), value), ()),
    ("Tile", [(3, 1)], {"multiples": [2, 1, 4]}, lambda x: np.tile(x, (2, 1, 4)), ()),
    ("Gather", [(5, 2), operand((2, 3), "int32")], {"axis": 0}, lambda x, i: x[i], ()),
    ("Mul", [operand(X, "complex64")] * 2, {}, np.multiply, ()),
    ("AssignAdd", [X, (4,)], {}, np.add, ()),
    ("ApplyMomentum", [X, X, ONE, X, ONE], {}, lambda p, a, lr, g, mu: (p - lr * (a * mu + g), a * mu + g), ()),
    ("Adam", [X] * 3 + [ONE] * 6 + [X], {"use_nesterov": False}, adam, range(2, 9)),
    ("Adam", [X] * 3 + [ONE] * 6 + [X], {"use_nesterov": True}, lambda *xs: adam(*xs, nesterov=True), range(2, 9)),
    (
        "AdamWeightDecay",
        [X] * 3 + [ONE] * 5 + [X],
        {},
        lambda p, m, v, lr, b1, b2, eps, decay, g: adam_decay(p, m, v, g, lr, b1, 1 - b1, b2, 1 - b2, eps, decay),
        range(2, 8),
    ),
    (
        "AdamApplyOneWithDecay",
        [X] * 4 + [ONE] * 7,
        {},
        lambda g, v, m, p, lr, b1, r1, b2, r2, decay, eps: adam_decay(p, m, v, g, lr, b1, r1, b2, r2, eps, decay)[::-1],
        (1, *range(4, 11)),
    ),
    ("LambApplyOptimizerAssign", [X] * 4 + [ONE] * 8, {}, lamb, (1, *range(4, 12))),
    ("LambApplyWeightAssign", [ONE] * 3 + [X, X], {}, lambda w, g, lr, u, p: p - w / g * lr * u, (0, 1)),
]


class ExpandTest(ProgramTest):
    def msconv(self, *arguments, **expectations):
        return self.call("msconv", *arguments, **expectations)

    def expand(self, description, release="2.10.0", says=()):
        """The expansion, which must pass `check`."""
        self.write("in.json", description)
        self.msconv("expand", "in.json", "--ms-version", release, "-o", "out.json", says=says)
        self.msconv("check", "out.json", "--ms-version", release)
        return json.loads((self.dir / "out.json").read_text())

    def ops(self, description, release):
        return [op["name"] for op in self.expand(description, release)["op_desc"]]

    def constants(self, description, release):
        ops = self.expand(description, release)["op_desc"]
        return {x["value"] for op in ops for group in op["input_desc"] for x in group if "value" in x}

    def computed(self, expansion, inputs, wide=True):
        parsed = Kernel.parse(expansion)
        results = evaluate(parsed, inputs, wide=wide)
        return [results[i] for i in parsed.judged()]

    def assert_close(self, got, wanted, tolerance=1e-6):
        wanted = wanted if isinstance(wanted, tuple) else (wanted,)
        self.assertEqual([x.shape for x in got], [x.shape for x in wanted])
        for a, b in zip(got, wanted, strict=True):
            np.testing.assert_allclose(a.astype(complex), b.astype(complex), rtol=tolerance, atol=tolerance)

    def assert_declined(self, description, rule, release="2.0.0"):
        self.write("in.json", description)
        self.msconv("check", "in.json", "--ms-version", release)
        self.msconv("expand", "in.json", "--ms-version", release, "-o", "no.json", status=FAIL, says=[f"[{rule}]"])
        self.assertFalse((self.dir / "no.json").exists())


def widened(inputs):
    return [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]


@needs_corpus
class Formulas(ExpandTest):
    def test_each_composite_computes_its_formula(self):
        for (op, operands, attrs, formula, positive), release in itertools.product(FORMULAS, ("1.x", "2.10.0")):
            with self.subTest(op=op, attrs=attrs, release=release):
                described = request(op, operands, attrs)
                inputs = draw(described["input_desc"], positive)
                if op == "LogicalXor":
                    inputs = [np.arange(8) % 2 == 0, np.arange(8) < 4]
                if op == "Gather":
                    inputs[1] = np.array([[4, 0, 1], [1, 3, 2]], np.int32)
                old_coefficient = (op, release) == ("GeLUGrad", "1.x")
                got = self.computed(self.expand(described, release), inputs)
                self.assert_close(got, formula(*widened(inputs)), 1e-4 if old_coefficient else 1e-6)

    def test_layer_norm_grad_is_the_gradient_of_layer_norm(self):
        described = request("LayerNormGrad", [X, X, (3, 1), (3, 1), (4,)], NORM)
        x, dy, _, _, gamma = widened(draw(described["input_desc"]))
        _, mean, variance = layer_norm(x, gamma, 0)
        dx = gradient(lambda x: layer_norm(x, gamma, 0)[0], x, dy)
        dgamma = gradient(lambda gamma: layer_norm(x, gamma, 0)[0], gamma, dy)
        for release in ("1.x", "2.10.0"):
            got = self.computed(self.expand(described, release), [x, dy, variance, mean, gamma])
            self.assert_close(got, (dx, dgamma, dy.sum(0)))

    def test_softmax_of_tiles_on_aicore(self):
        x = draw([operand((16, 32), "float16")])[0]
        for axis in (0, 1):
            described = request("Softmax", [operand((2, 1, 16, 16), "float16", NZ)], {"axis": axis}, process="aicore")
            (got,) = self.computed(self.expand(described), [tile(x)])
            self.assert_close([untile(got)], softmax(x.astype(float), axis))

    def test_values_far_from_zero(self):
        x = np.array([-800, -40, 40, 800], np.float32)
        softplus = self.computed(self.expand(request("Softplus", [(4,)])), [x], wide=False)
        np.testing.assert_allclose(softplus[0], [0, math.exp(-40), 40, 800], rtol=1e-6)
        status = self.expand(request("FloatStatus", [(2,)]))
        for special in (np.inf, np.nan):
            self.assertEqual(self.computed(status, [np.array([1, special])]), [1])

    def test_lamb_trusts_fully_where_a_norm_is_zero(self):
        expansion = self.expand(request("LambApplyWeightAssign", [ONE] * 5))
        for norms in ([0, 2], [2, 0]):
            self.assertEqual(self.computed(expansion, np.reshape([*norms, 0.5, 4, 10], (5, 1))), [8])


@needs_corpus
class Recorded(ExpandTest):
    def cases(self):
        return map(json.loads, (SHARED / "corpus" / "expansions" / "2.0.0.jsonl").read_text().splitlines())

    def test_each_recorded_decline_says_why_and_a_valid_call_passes_check(self):
        valid = {"layout", "the operator's own condition", "result's layout differs from output_desc"}
        for case in self.cases():
            if case["reply"] is None:
                with self.subTest(case["id"]):
                    self.write("in.json", case["request"])
                    self.msconv("expand", "in.json", "--ms-version", "2.0.0", status=FAIL, says=["in.json:", "error"])
                    if case["why"] in valid:
                        self.msconv("check", "in.json", "--ms-version", "2.0.0")

    def test_a_wrong_axis_is_reproduced_with_a_warning(self):
        for case in self.cases():
            if case["id"] in ("BiasAddGrad-08", "SoftmaxGradExt-07"):
                with self.subTest(case["id"]):
                    inputs = draw(Kernel.parse(case["reply"]).inputs)
                    (recorded,) = self.computed(case["reply"], inputs)
                    ours = self.expand(case["request"], "2.0.0", says=["warning", "[expand.wrong-axis]"])
                    self.assert_close(self.computed(ours, inputs), recorded)
                    self.assertFalse(np.allclose(self.computed(self.expand(case["request"]), inputs)[0], recorded))

    def test_a_malformed_reply_is_not_reproduced(self):
        cases = {case["id"]: case["request"] for case in self.cases()}
        for name in ("Gather-03", "Gather-05"):
            self.assertEqual(
                self.expand(cases[name], "2.0.0")["input_desc"][0][0]["shape"], cases[name]["input_desc"][0][0]["shape"]
            )
        self.msconv("expand", self.write("in.json", cases["FusedMulAdd-12"]), status=FAIL, says=["TransData"])

    def test_bits_equal_those_of_kernels_that_releases_wrote(self):
        """These kernels hold a whole composite, with its inputs in order."""
        calls = {
            "Adam": ("Adam", {"use_nesterov": False}),
            "Adam_nesterov": ("Adam", {"use_nesterov": True}),
            **{op: (op, {}) for op in ("AdamWeightDecay", "ApplyMomentum", "FastGeLU", "FastGeLUGrad", "GeLU")},
            **{op: (op, {}) for op in ("ReLU", "RsqrtGrad", "SiLU", "Sigmoid", "Sinh", "Cosh", "Softplus")},
        }
        compared = 0
        for path in sorted((SHARED / "corpus" / "kernels-by-release").glob("*/*.info")):
            name, release = path.stem.rpartition("_")[0], path.parent.name
            written = Kernel.load(path) if name in calls else None
            if written is None or any(x["data_type"] not in ("float32", "bool") for x in written.tensors()):
                continue
            with self.subTest(release=release, file=path.name):
                inputs = [abs(x) / 2 if "Adam" in name else x for x in draw(written.inputs)]
                ours = self.expand(
                    request(calls[name][0], [x["shape"] for x in written.inputs], calls[name][1]), release
                )
                wanted = self.computed(json.loads(path.read_text()), inputs, wide=False)
                for a, b in zip(self.computed(ours, inputs, wide=False), wanted, strict=True):
                    np.testing.assert_array_equal(a, b)
                compared += 1
        self.assertGreater(compared, 40)


class Releases(ExpandTest):
    def test_constants_that_changed(self):
        half = operand(ONE, "float16")
        changes = [
            (request("GeLUGrad", [X] * 3), "2.1.0", 0.134141, "2.2.11", 0.134145),
            (request("LambApplyWeightAssign", [half] * 5), "1.x", -48, "2.0.0", 2**-24),
            (request("LayerNormGrad", [X, X, (3, 1), (3, 1), (4,)], AXES), "1.x", 1e-11, "2.0.0", 1e-12),
        ]
        for described, old, before, new, after in changes:
            with self.subTest(described["name"]):
                self.assertEqual(self.constants(described, old) & {before, after}, {before})
                self.assertEqual(self.constants(described, new) & {before, after}, {after})

    def test_steps_that_changed(self):
        half, row, column = (operand(shape, "float16") for shape in (X, (4,), (3, 1)))
        training = {"is_training": True, "momentum": 0.1, "epsilon": 1e-5}
        changes = [
            (request("LayerNormGrad", [X, X, (3, 1), (3, 1), (4,)], AXES), "1.x", "2.0.0", "Log"),
            (request("LayerNorm", [half, row, row], NORM, process="aicore"), "1.x", "2.0.0", "Cast"),
            (
                request("LayerNormGrad", [half, half, column, column, row], AXES, process="aicore"),
                "1.x",
                "2.0.0",
                "Cast",
            ),
            (request("SigmoidCrossEntropyWithLogits", [X, X]), "1.x", "2.0.0", "Abs"),
            (request("BatchNorm", [(2, 3, 4, 5)] + [(3,)] * 4, training), "1.x", "2.0.0", "Assign"),
            (request("ReLU", [X]), "2.4.0", "2.5.0", "Maximum"),
            (request("ReluGrad", [X, X]), "2.4.0", "2.5.0", "Select"),
            (request("Sigmoid", [half]), "2.4.0", "2.5.0", "Cast"),
        ]
        for described, old, new, gained in changes:
            with self.subTest(described["name"]):
                self.assertNotIn(gained, self.ops(described, old))
                self.assertIn(gained, self.ops(described, new))

    def test_layer_norm_gained_tiles(self):
        described = request("LayerNorm", [operand((2, 1, 16, 16), layout=NZ), (32,), (32,)], NORM)
        self.assert_declined(described, "expand.layout", "1.x")
        self.assertNotIn("TransData", self.ops(described, "2.0.0"))

    def test_third_result_of_layer_norm_is_in_doubt_on_a_device(self):
        for release, process, warns in (
            ("2.2.11", "aicore", False),
            ("2.3.0", "aicore", True),
            ("2.3.0", "cpu", False),
        ):
            self.write("in.json", request("LayerNorm", [X, (4,), (4,)], NORM, process=process))
            done = self.msconv("check", "in.json", "--ms-version", release)
            self.assertEqual("[layer-norm.third-result]" in done.stdout + done.stderr, warns)

    def test_bias_add_grad_keeps_the_channel_from_2_5(self):
        described = request("BiasAddGrad", [(2, 3, 4)])
        self.assert_declined(described, "expand.condition")
        self.assertEqual(self.expand(described, "2.5.0")["output_desc"][0]["shape"], [3])

    def test_an_expansion_says_how_well_it_is_known(self):
        cases = [
            (request("Erfc", [X]), "2.1.0", None),
            (request("Erfc", [X]), "2.2.11", "is inferred from C++ source"),
            (request("Erfc", [X]), "2.4.0", "the last known, of 2.2.11, which is inferred"),
            (request("Erfc", [X]), "2.10.0", None),
            (request("FusedAdam", [ONE] * 10), "2.10.0", "the last known, of 2.1.0"),
            (request("Sinh", [X]), "2.0.0", "the first known, of 2.5.0"),
        ]
        for described, release, note in cases:
            with self.subTest(op=described["name"], release=release):
                notes = self.expand(described, release, says=[note] if note else []).get("expansion_notes", [])
                self.assertEqual([note in text for text in notes] if note else notes, [True] if note else [])


class Refusals(ExpandTest):
    def test_an_invalid_call_fails_check_with_its_rule(self):
        cases = [
            (request("GeLUGrad", [X, X]), "op.arity"),
            (request("GeLU", [operand(X, "int32")]), "composite.operand.not-float"),
            (request("DropoutGrad", [X, X], {"keep_prob": 0}), "dropout.keep-prob"),
            (request("GkDropout", [X, X], {"keep_prob": 1.5}), "dropout.keep-prob"),
            (request("DropoutGrad", [operand(X, "int32")] * 2, {"keep_prob": 0.3}), "composite.constant.dtype"),
            (request("ExpandDims", [X], {"axis": 3}), "axis.out-of-range"),
            (request("ExpandDims", [X], {"axis": [0] * 65}), "expand-dims.count"),
            (request("LayerNorm", [X, (4,), (4,)], NORM | {"begin_norm_axis": 2}), "axis.out-of-range"),
            (request("LayerNorm", [X, (2, 3, 4), (4,)], NORM), "composite.operand.shape"),
            (request("LayerNorm", [operand(X, layout=NZ), (4,), (4,)], NORM), "composite.fractal-nz.shape"),
            (request("FusedMulAdd", [X, (3,), ONE]), "broadcast"),
            (request("BiasAdd", [(3,), (3,)]), "composite.operand.rank"),
            (request("BatchNorm", [(1, 3, 1, 1)] + [(3,)] * 4, {"is_training": True}), "batch-norm.training.one-value"),
            (request("AssignAdd", [(4,), X]), "composite.operand.shape"),
            (request("AssignAdd", [operand(ONE) | {"value": 1.0}, ONE]), "composite.write.not-an-input"),
            (request("Squeeze", [X], {"axis": 0}), "squeeze.size"),
            (request("Slice", [X], {"begin": [2, 0], "size": [2, 1]}), "slice.bounds"),
            (request("Slice", [X], {"begin": [2**63 - 1, 0], "size": [2**63 - 1, 1]}), "overflow"),
            (request("FillV2", [ONE], {"shape": [-2]}), "fill.shape"),
            (request("CAdd", [X, X]), "complex.operand.real"),
        ]
        for described, rule in cases:
            with self.subTest(op=described["name"], rule=rule):
                self.write("in.json", described)
                for command in ("check", "expand"):
                    self.msconv(command, "in.json", status=FAIL, says=["in.json:1:", rule])

    def test_a_declined_call_passes_check(self):
        tiles = operand((2, 1, 16, 16), layout=NZ)
        cases = [
            (request("Softmax", [operand((1, 2, 3, 4), layout="NCHW")], {"axis": 1}), "expand.layout"),
            (request("Softmax", [tiles], {"axis": [0, 1]}), "expand.fractal-nz.axes"),
            (request("LayerNorm", [X, (4,), (4,)], AXES), "expand.missing-attribute"),
            (request("LayerNormGrad", [X, X, (1, 1), (1, 1), X], dict.fromkeys(AXES, 0)), "expand.condition"),
            (
                request("BatchNorm", [X] + [(4,)] * 4, {"is_training": True, "momentum": 1, "epsilon": 1}),
                "expand.condition",
            ),
            (request("SoftmaxBackward", [X, X], {"dim": 0}), "expand.condition"),
            (request("Tile", [X], {"multiples": [2, 1]}), "expand.condition"),
            (request("LambApplyWeightAssign", [operand(ONE, "float64")] * 5), "expand.dtype"),
            (request("ReduceMean", [(3, -1)], {"axis": 1, "keep_dims": False}), "expand.symbolic-size"),
            (request("Square", [X], output_desc=[operand(X, layout="NHWC")]), "expand.result-layout"),
        ]
        for described, rule in cases:
            with self.subTest(op=described["name"], rule=rule):
                self.assert_declined(described, rule)

    def test_a_count_that_overflows_float16_is_warned_of(self):
        described = request("ReduceMean", [operand((70000,), "float16")], {"axis": 0, "keep_dims": False})
        self.expand(described, says=["[reduce-mean.count.overflow]"])


class Kernels(ExpandTest):
    def test_dynamic_sizes_stay_dynamic(self):
        for described, shape in [
            (request("LayerNorm", [(-1, 4), (4,), (4,)], NORM), [-1, 4]),
            (request("Softmax", [(-1, -1)], {"axis": -1}), [-1, -1]),
            (request("ExpandDims", [(-1, -1)], {"axis": 1}), [-1, 1, -1]),
            (request("BiasAdd", [(-1, 3, -1), (3,)]), [-1, 3, -1]),
        ]:
            with self.subTest(described["name"]):
                self.assertEqual(self.expand(described)["output_desc"][0]["shape"], shape)

    @needs_corpus
    def test_composites_expand_among_primitives_and_keep_the_order_of_writes(self):
        p, g, before, fake, after, total = (tensor(name, X) for name in ("t0", "t2", "t1", "fake", "after", "total"))
        fake["shape"] = [1]
        nodes = [
            node("SiLU", [p], before),
            node("AssignAdd", [p, g], fake),
            node("Identity", [p], after),
            node("AddN", [before, after, g], total),
        ]
        expansion = self.expand(kernel([p, g], nodes, [total, fake]))
        self.assertEqual([x["tensor_name"] for x in expansion["output_desc"]], ["total", "fake"])
        self.assertEqual(expansion["op_desc"][-1]["name"], "AddN")
        x, y = widened(draw([p, g]))
        self.assert_close(self.computed(expansion, [x, y]), (x * sigmoid(x) + x + 2 * y, x + y))
        self.assertEqual(self.expand(expansion)["op_desc"], expansion["op_desc"])

    def test_an_extreme_expands_only_if_its_index_is_unused(self):
        x, index, value = tensor("x", X), tensor("index", (3,), "int32"), tensor("value", (3,))
        search = node("ArgMaxWithValue", [x], index, axis=1, keep_dims=False)
        search["output_desc"].append(value)
        self.assertIn("ReduceMax", self.ops(kernel([x], [search], [value]), "2.0.0"))
        self.assert_declined(kernel([x], [search], [index, value]), "expand.condition")

    def test_the_order_of_steps_follows_the_formula_from_left_to_right(self):
        self.assertEqual(self.ops(request("Sinh", [X]), "2.10.0"), ["Exp", "Mul", "Exp", "Sub", "RealDiv"])


class Running(ExpandTest):
    """Calls that an expander declines still have a meaning."""

    def run_op(self, described, inputs):
        self.write("in.json", described)
        (self.dir / "given").mkdir(exist_ok=True)
        for i, x in enumerate(inputs):
            np.save(self.dir / "given" / f"in{i}.npy", x.astype(np.float32))
        self.msverify("run", "in.json", "--inputs", "given", "-o", "made")
        results = [np.load(path) for path in sorted((self.dir / "made").glob("out*.npy"))]
        for path in [*self.dir.glob("given/*"), *self.dir.glob("made/*")]:
            path.unlink()
        return results

    def test_declined_calls_run(self):
        def batch_norm(x, scale, offset, mean, variance):
            y = (x - mean) / np.sqrt(variance + 1e-5) * scale + offset
            return y, *[variance + 1e-5] * 4

        nchw = operand((1, 2, 3, 4), layout="NCHW")
        cases = [
            ("LayerNorm", [nchw, (4,), (4,)], NORM, layer_norm, ()),
            ("Softmax", [nchw], {"axis": 1}, lambda x: softmax(x, 1), ()),
            ("BatchNorm", [X] + [(4,)] * 4, {}, batch_norm, (4,)),
            ("Slice", [X], {"begin": [1, 1], "size": [1, -1]}, lambda x: x[1:2, 1:], ()),
            ("SquareSumV1", [X], {"axis": [1], "keep_dims": True}, lambda x: (x * x).sum(1, keepdims=True), ()),
            ("ArgMaxWithValue", [X], {"axis": 1}, lambda x: (x.argmax(1), x.max(1)), ()),
            ("ArgMinWithValue", [X], {"keep_dims": True}, lambda x: (x.argmin(0)[None], x.min(0)[None]), ()),
        ]
        for op, operands, attrs, formula, positive in cases:
            with self.subTest(op):
                described = request(op, operands, attrs)
                inputs = widened(draw(described["input_desc"], positive))
                self.assert_close(self.run_op(described, inputs), formula(*inputs), 1e-5)

    @needs_corpus
    def test_layer_norm_leaves_out_the_padding_of_tiles(self):
        x, gamma, beta = widened(draw([operand((13, 27)), operand((27,)), operand((27,))]))
        tiles = operand((2, 1, 16, 16), layout=NZ)
        described = request("LayerNorm", [tiles, (27,), (27,)], NORM, output_desc=[tiles, *[operand((13, 1))] * 2])
        self.assert_declined(described, "expand.condition")
        y, mean, variance = layer_norm(x, gamma, beta)
        self.assert_close(self.run_op(described, [tile(x), gamma, beta]), (tile(y), mean, variance), 1e-5)
