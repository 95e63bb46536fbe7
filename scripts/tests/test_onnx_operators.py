"""ONNX's arithmetic operators against onnxruntime, on seeded models with awkward attributes."""

import itertools
import json
import math

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from harness import FAIL, PASS, UNDECIDED, ProgramTest

F16, F32, F64 = np.float16, np.float32, np.float64
onnxruntime.set_default_logger_severity(4)


def names(text):
    return text.split()


class Fixed:
    """An operand that the model holds as an initializer."""

    def __init__(self, values, dtype=np.int64):
        self.array = np.asarray(values, dtype)


class Model:
    """Nodes side by side, each with inputs of its own. With `batch`, every first axis of that size is symbolic."""

    def __init__(self, opset, batch=None):
        self.opset, self.batch, self.rng = opset, batch, np.random.default_rng(opset)
        self.doubtful = set()  # Results that may be undecided.
        self.nodes, self.inputs, self.initializers, self.results = [], {}, [], {}

    def normal(self, *shape, dtype=F32, mean=0.0, spread=1.0):
        return np.asarray(self.rng.normal(mean, spread, shape), dtype)

    def uniform(self, low, high, *shape, dtype=F32):
        return np.asarray(self.rng.uniform(low, high, shape), dtype)

    def weights(self, *shape, dtype=F32):
        return Fixed(self.normal(*shape, spread=0.5), dtype)

    def add(self, op, *operands, results=1, is_doubtful=False, **attrs):
        name, inputs = f"{op}{len(self.nodes)}", []
        for i, operand in enumerate(operands):
            inputs.append("" if operand is None else f"{name}_x{i}")
            if isinstance(operand, Fixed):
                self.initializers.append(numpy_helper.from_array(operand.array, inputs[-1]))
            elif operand is not None:
                self.inputs[inputs[-1]] = np.asarray(operand)
        shown = [x.array.tolist() if isinstance(x, Fixed) and x.array.size < 9 else np.shape(x) for x in operands]
        outputs = [f"{name}_y{i}" for i in range(results)]
        self.results |= {output: f"{output}, opset {self.opset}: {shown} {attrs}" for output in outputs}
        self.doubtful |= {self.results[output] for output in outputs if is_doubtful}
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attrs))

    def proto(self):
        def described(name, x):
            shape = ["N" if (axis, size) == (0, self.batch) else size for axis, size in enumerate(x.shape)]
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

        inputs = [described(name, x) for name, x in self.inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.results]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)


class OperatorTest(ProgramTest):
    def save(self, folder, prefix, arrays):
        (self.dir / folder).mkdir(exist_ok=True)
        for i, array in enumerate(arrays):
            np.save(self.dir / folder / f"{prefix}{i}.npy", array)

    def reference(self, model):
        onnx.save(model.proto(), self.dir / "m.onnx")
        self.save("inputs", "in", model.inputs.values())
        self.msverify("run", "m.onnx", "--inputs", "inputs", "-o", "ours")
        return [np.load(self.dir / "ours" / f"out{i}.npy") for i in range(len(model.results))]

    def judged(self, results):
        self.save("theirs", "out", results)
        return self.case("m.onnx", "--inputs", "inputs", "--outputs", "theirs", status=(PASS, FAIL, UNDECIDED))[
            "results"
        ]

    def hold(self, model, expected=None):
        """The reference gives these results, by default onnxruntime's. They pass, and with a fault they fail."""
        if expected is None:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            expected = onnxruntime.InferenceSession(model.proto().SerializeToString(), options).run(None, model.inputs)
        found = self.reference(model)
        wrong = []
        for label, ours, theirs in zip(model.results.values(), found, expected, strict=True):
            if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                wrong.append(f"{label} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}")
            elif not is_close(ours, theirs):
                wrong.append(f"{label} of {ours.dtype} is {ours.ravel()[:6]}, not {theirs.ravel()[:6]}")
        self.assertEqual(len(wrong), 0, "\n" + "\n".join(wrong))

        verdicts = self.judged(expected), self.judged(map(faulty, expected))
        for label, array, right, planted in zip(model.results.values(), expected, *verdicts, strict=True):
            if label in model.doubtful and right["verdict"] == "undecided":
                continue
            if array.size and right["verdict"] != "pass":
                wrong.append(f"{label} of {array.dtype}: {right['verdict']}, ratio {right['worst_ratio']:.3g}")
            if array.size and planted["verdict"] != "fail":
                wrong.append(f"{label} of {array.dtype}: a fault goes unseen")
        self.assertEqual(len(wrong), 0, "\n" + "\n".join(wrong))

    def refused(self, model, *says):
        onnx.save(model.proto(), self.dir / "m.onnx")
        (file,) = json.loads(self.call("msconv", "check", "m.onnx", "--json", "-", status=FAIL).stdout)["files"]
        messages = [f"{found['message']} [{found['rule']}]" for found in file["diagnostics"]]
        self.assertEqual(len(messages), len(says), "\n".join(messages))
        for message, text in zip(messages, says, strict=True):
            self.assertIn(text, message)


def is_close(ours, theirs):
    if ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    tolerance = {2: 4e-3, 4: 2e-5, 8: 1e-6}[ours.itemsize]
    typical = np.abs(theirs[np.isfinite(theirs)].astype(F64))
    floor = tolerance * max(np.median(typical) if typical.size else 0, 0.1)
    return np.allclose(ours, theirs, tolerance, floor, equal_nan=True)


def faulty(array):
    """With its largest element a little off."""
    flat = array.ravel().copy()
    if flat.size and flat.dtype.kind == "f":
        i = np.argmax(np.where(np.isfinite(flat), np.abs(flat), -1))
        flat[i] = flat[i] * (0.97 if flat.itemsize == 2 else 0.999) if np.isfinite(flat[i]) and flat[i] else 1
    elif flat.size:
        flat[0] ^= True
    return flat.reshape(array.shape)


class Elementwise(OperatorTest):
    def test_functions(self):
        m = Model(21)
        for dtype, shape in ((F32, (500,)), (F16, (2, 50)), (F32, ())):
            for op in names("Abs Neg Sign Floor Ceil Round Reciprocal Exp Erf Sin Cos Tan Atan Sinh Cosh Tanh Asinh"):
                m.add(op, m.normal(*shape, dtype=dtype, spread=2))
            for op, low, high in (("Sqrt", 0, 9), ("Log", 0.01, 9), ("Asin", -1, 1), ("Acos", -1, 1), ("Acosh", 1, 9)):
                m.add(op, m.uniform(low, high, *shape, dtype=dtype))
            m.add("Atanh", m.uniform(-0.99, 0.99, *shape, dtype=dtype))
        for op in names("Abs Round Reciprocal Exp Sin Cos Tanh"):
            m.add(op, m.normal(50, dtype=F64, spread=2))
        m.add("Round", F32([0.5, 1.5, 2.5, -0.5, -2.5, 3e9]))
        special = F32([np.inf, -np.inf, np.nan, 0, -1])
        m.add("IsNaN", special)
        for negative, positive in itertools.product((0, 1), repeat=2):
            m.add("IsInf", special, detect_negative=negative, detect_positive=positive)
        self.hold(m)

    def test_arithmetic_and_logic(self):
        m = Model(21, batch=3)
        for dtype in (F16, F32, F64, np.int32, np.int64):
            a, b = m.normal(3, 1, 4, dtype=dtype, spread=9), np.array([[-3], [2], [5], [-7], [1]], dtype)
            for op in names("Add Sub Mul Div Max Min Equal Less LessOrEqual Greater GreaterOrEqual"):
                m.add(op, a, b)
                m.add(op, dtype(-7), dtype(2))
            m.add("Mod", a, b, fmod=1)
            if a.dtype.kind == "i":
                m.add("Mod", a, b)
        for op, count in itertools.product(("Sum", "Mean", "Max"), (1, 3)):
            m.add(op, *[m.normal(3, 4), m.normal(4), m.normal()][:count])
        for base, exponent in itertools.product((F32, F64, np.int32, np.int64), repeat=2):
            m.add("Pow", np.array([[-3], [2], [7], [10]], base), np.array([0, 1, 2, 3, 5], exponent))
        m.add("Pow", np.int32([2, 10, 50]), F32(0.5))
        for op in ("And", "Or", "Xor"):
            m.add(op, m.normal(3, 4) > 0, m.normal(4) > 0)
        for dtype in (np.int8, np.uint8, np.int64, np.uint64):
            a, b = m.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 8), dtype)
            for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
                m.add(op, a, b)
            m.add("BitwiseNot", a)
            for direction in ("LEFT", "RIGHT") if a.dtype.kind == "u" else ():
                m.add("BitShift", a, np.arange(8, dtype=dtype) * dtype(a.itemsize), direction=direction)
        self.hold(m)

    def test_before_opset_7_the_second_operand_lines_up_at_an_axis(self):
        m = Model(6)
        a, b = m.normal(2, 3, 3), m.normal(3)
        m.add("Sub", a, b, broadcast=1, axis=1)
        m.add("Less", a, b, broadcast=1)
        m.add("PRelu", a, b)
        m.add("Clip", a, min=-0.5)
        self.hold(m, [a - b[:, None], a < b, np.where(a < 0, a * b[:, None], a), np.maximum(a, -0.5)])

    def test_activations(self):
        m = Model(21)
        plain = (
            "Relu LeakyRelu ThresholdedRelu Elu Selu Gelu Sigmoid HardSigmoid HardSwish Softplus Softsign Mish Shrink"
        )
        for dtype, shape, spread in ((F32, (2000,), 3), (F32, (500,), 60), (F16, (500,), 3), (F32, (), 1)):
            x = m.normal(*shape, dtype=dtype, spread=spread)
            for op in plain.split():
                m.add(op, x)
            for op in ("LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "HardSigmoid") + ("Celu",) * (dtype is F32):
                m.add(op, x, alpha=0.3)
            m.add("Gelu", x, approximate="tanh")
            m.add("Shrink", x, bias=0.3, lambd=1.1)
            for low, high in ((-1, 2), (None, 0.5), (1, None), (2, 1), (None, None)):
                m.add("Clip", x, *[None if end is None else dtype(end) for end in (low, high)])
        for op in ("Relu", "Sigmoid"):
            m.add(op, m.normal(200, dtype=F64, spread=20))
        m.add("PRelu", m.normal(2, 3, 4), m.normal(3, 1))
        m.add("Relu", np.int32([-4, 0, 5]))
        self.hold(m)

    def test_midpoints_are_accurate_far_from_and_near_to_zero(self):
        m = Model(21)
        x = [-700, -100, -33, -1e-12, 1e-12, 33, 100, 700]
        formulas = {
            "Softplus": lambda v: math.log1p(math.exp(v)),
            "Sigmoid": lambda v: 1 / (1 + math.exp(-v)),
            "Elu": lambda v: math.expm1(v) if v < 0 else v,
            "Sinh": math.sinh,
            "Mish": lambda v: v * math.tanh(math.log1p(math.exp(v))),
        }
        for op in formulas:
            m.add(op, F64(x))
        for found, (op, formula) in zip(self.reference(m), formulas.items(), strict=True):
            np.testing.assert_allclose(found, [formula(v) for v in x], 1e-13, err_msg=op)

    def test_softmax_before_and_after_opset_13(self):
        for opset in (11, 13):
            m = Model(opset, batch=2)
            for op, attrs in itertools.product(("Softmax", "LogSoftmax", "Hardmax"), ({}, {"axis": 0}, {"axis": -2})):
                m.add(op, m.normal(2, 3, 4, 5), **attrs)
                m.add(op, m.normal(2, 3, 40, spread=50), **attrs)
                m.add(op, m.normal(2, 9, dtype=F16), **attrs)
            m.add("Softmax", F32([[0, -np.inf, 1, np.finfo(F32).min]]))
            m.add("Softmax", m.normal(2, 7, dtype=F64))
            m.add("Hardmax", F32([[1, 3, 3]]))
            self.hold(m)


class Reductions(OperatorTest):
    OPS = tuple("Reduce" + op for op in names("Sum Prod Mean Max Min L1 L2 SumSquare LogSum LogSumExp"))

    def test_axes_as_an_attribute_and_as_an_input(self):
        for opset in (11, 18):
            m = Model(opset, batch=2)
            for op, axes, keepdims in itertools.product(self.OPS, (None, [-1], [2, 0]), (0, 1)):
                x = m.uniform(0.5, 2, 2, 3, 4, dtype=F16 if axes == [-1] and keepdims else F32)
                if axes is None or opset < 18:
                    m.add(op, x, axes=axes, keepdims=keepdims)
                else:
                    m.add(op, x, Fixed(axes), keepdims=keepdims)
            self.hold(m)

    def test_nothing_to_reduce_and_other_types(self):
        m = Model(20)
        for op in self.OPS:
            m.add(op, m.uniform(0.5, 2, 2, 3), Fixed([]), noop_with_empty_axes=1)
            m.add(op, m.uniform(0.5, 2))
            m.add(op, m.uniform(0.5, 2, 2, 3, dtype=F64), Fixed([]))
            m.add(op, np.int32([[1, 5, 7], [2, 3, 9]]), Fixed([1]))
            if op != "ReduceMean":
                m.add(op, m.normal(2, 0, 3), Fixed([1]))
        m.add("ReduceMean", np.int32([[-1, -6], [2, 3]]), Fixed([1]))
        m.add("ReduceLogSumExp", F32([[1000, 999], [-np.inf, 3]]), Fixed([1]))
        for op in ("ReduceMax", "ReduceMin"):
            m.add(op, m.normal(6, 2) > 0, Fixed([1]), keepdims=0)
        self.hold(m)

    def test_searches_and_running_sums(self):
        m = Model(14, batch=2)
        x = np.round(m.normal(2, 5, 6))
        for axis, first, second in itertools.product((0, -1, 1), (0, 1), (0, 1)):
            m.add("ArgMax", x, axis=axis, keepdims=first, select_last_index=second)
            m.add("ArgMin", x.astype(np.int32), axis=axis, keepdims=first, select_last_index=second)
            m.add("CumSum", m.normal(2, 5, 6), Fixed(axis), exclusive=first, reverse=second)
        m.add("ArgMax", F32([1, 3, 3]), keepdims=0, select_last_index=1)
        self.hold(m)

    def test_losses(self):
        m = Model(13, batch=3)
        for rest, reduction, ignored in itertools.product(((), (2, 4)), ("none", "sum", "mean"), (None, 1, -5)):
            labels = m.rng.integers(0, 5, (3, *rest))
            labels.flat[:2] = 2, ignored or 0
            for weights in ([], [m.uniform(0.5, 2, 5)]):
                operands, attrs = (m.normal(3, 5, *rest), labels, *weights), {"ignore_index": ignored}
                m.add("NegativeLogLikelihoodLoss", *operands, reduction=reduction, **attrs)
                m.add("SoftmaxCrossEntropyLoss", *operands, results=2, reduction=reduction, **attrs)
        self.hold(m)


class Products(OperatorTest):
    def test_matrix_products(self):
        m = Model(13, batch=2)
        pairs = (((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((2, 1, 3, 4), (5, 4, 6)), ((3, 0), (0, 4)))
        for (a, b), dtype in itertools.product(pairs, (F16, F32, F64, np.int64)):
            m.add("MatMul", m.normal(*a, dtype=dtype, spread=3), m.normal(*b, dtype=dtype, spread=3))
        for flips, c, (alpha, beta) in itertools.product(
            range(4), (None, (), (5,), (3, 1), (3, 5)), ((1.0, 1.0), (0.3, -1.7), (1.0, 0.0))
        ):
            dtype, depth = (F16, 7) if flips == 3 else (F32, 600 if flips else 1)
            a, b = m.normal(3, depth, dtype=dtype), m.normal(depth, 5, dtype=dtype)
            operands = [a.T.copy() if flips & 1 else a, b.T.copy() if flips & 2 else b]
            operands += [] if c is None else [m.normal(*c, dtype=dtype, spread=100)]
            m.add("Gemm", *operands, transA=flips & 1, transB=flips >> 1, alpha=alpha, beta=beta)
        for side in (1, 2, 3, 5):
            m.add("Det", m.normal(2, side, side))
        m.add("Det", m.normal(4, 4))
        self.hold(m)

    def test_einsum(self):
        m = Model(13, batch=7)
        for equation, *shapes in (
            ("bhqd,bhkd->bhqk", (7, 2, 3, 4), (7, 2, 5, 4)),
            ("ij, jk", (2, 3), (3, 4)),
            ("ba", (2, 3)),
            ("ii", (3, 3)),
            ("iji->ij", (3, 2, 3)),
            ("iii->i", (3, 3, 3)),
            ("i,i", (4,), (4,)),
            ("i,j->ji", (4,), (3,)),
            (",i->i", (), (3,)),
            ("...ij,...jk->...ki", (7, 1, 2, 3), (1, 4, 3, 5)),
            ("i...j,j", (2, 3, 4, 5), (5,)),
            ("ij,jk,kl,l->i", (2, 3), (3, 4), (4, 5), (5,)),
            ("ab,cd->a", (2, 3), (4, 5)),
            ("ij,ij->ij", (1, 3), (2, 1)),
            ("ij,jk->ik", (1, 1), (1, 1)),
        ):
            m.add("Einsum", *[m.normal(*shape) for shape in shapes], equation=equation)
        self.hold(m)


class Windows(OperatorTest):
    PLANES = ((11,), (7, 8), (5, 6, 7))

    def drawn(self, m, plane):
        def some(low, high):
            return m.rng.integers(low, high + 1, len(plane)).tolist()

        return some(2, 3), {"strides": some(1, 2), "dilations": some(1, 2), "pads": some(0, 1) + some(0, 1)}

    def test_convolutions(self):
        m = Model(17, batch=2)
        modes = ("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        for plane, mode, group in itertools.product(self.PLANES, modes, (1, 2)):
            taps, attrs = self.drawn(m, plane)
            if mode != "NOTSET":
                attrs = {"strides": attrs["strides"], "auto_pad": mode}
            dtype = F16 if (mode, group) == ("VALID", 2) else F32
            x, bias = m.normal(2, 4, *plane, dtype=dtype), [m.weights(6, dtype=dtype)] * (group - 1)
            m.add("Conv", x, m.weights(6, 4 // group, *taps, dtype=dtype), *bias, group=group, **attrs)
            extra = [stride - 1 for stride in attrs["strides"]] if group == 1 else None
            weights = m.weights(4, 6 // group, *taps, dtype=dtype)
            m.add("ConvTranspose", x, weights, *bias, group=group, output_padding=extra, **attrs)
        for shape, mode in itertools.product(([8, 10], [9, 12], [10, 11]), ("NOTSET", "SAME_UPPER", "SAME_LOWER")):
            x, weights = m.normal(2, 1, 4, 4), m.weights(1, 2, 3, 3)
            m.add("ConvTranspose", x, weights, strides=[2, 3], output_shape=shape, auto_pad=mode)
        for mode in ("SAME_UPPER", "SAME_LOWER"):
            m.add("Conv", m.normal(2, 1, 8), m.weights(1, 1, 1), strides=[2], auto_pad=mode)
            m.add("ConvTranspose", m.normal(2, 1, 8), m.weights(1, 1, 1), strides=[3], auto_pad=mode)
        self.hold(m)

    def test_poolings(self):
        m = Model(19, batch=2)
        for plane, variant in itertools.product(self.PLANES, range(8)):
            taps, attrs = self.drawn(m, plane)
            attrs["ceil_mode"] = variant & 1
            if variant >= 6:
                attrs = {"strides": attrs["strides"], "auto_pad": ("SAME_UPPER", "SAME_LOWER")[variant & 1]}
            x, other = m.normal(2, 3, *plane), variant >> 1 & 1
            m.add("MaxPool", x, results=2, kernel_shape=taps, storage_order=other, **attrs)
            m.add("MaxPool", x.astype(F16), kernel_shape=taps, **attrs)
            m.add("AveragePool", x, kernel_shape=taps, count_include_pad=other, **attrs)
            m.add("LpPool", x, kernel_shape=taps, p=1 + variant % 3, **attrs)
        for plane in self.PLANES:
            for op in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"):
                m.add(op, m.normal(2, 3, *plane))
        # The last window would start in the padding.
        m.add("MaxPool", m.normal(2, 1, 5), kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
        values, places = m.normal(2, 2, 2, 2), m.rng.permutation(64)[:16].reshape(2, 2, 2, 2)
        for shape in ([], [Fixed([2, 2, 5, 5])]):
            m.add("MaxUnpool", values, places, *shape, kernel_shape=[2, 2], strides=[2, 2])
        self.hold(m)


class Normalisations(OperatorTest):
    def test_norms(self):
        for opset in (18, 21):
            m = Model(opset, batch=2)
            for dtype, mean in ((F32, 0), (F32, 3), (F16, 0)):

                def data(*shape, m=m, dtype=dtype, mean=mean):
                    return m.normal(*shape, dtype=dtype, mean=mean)

                def vectors(count, *shape, m=m, dtype=dtype):
                    return [m.weights(*shape, dtype=dtype) for _ in range(count)]

                for plane in ((), (5,), (3, 4, 5)):
                    statistics = Fixed(data(6), dtype), Fixed(m.uniform(0.1, 2, 6), dtype)
                    m.add("BatchNormalization", data(2, 6, *plane), *vectors(2, 6), *statistics, epsilon=0.01)
                m.add("InstanceNormalization", data(2, 6, 5, 4), *vectors(2, 6))
                m.add("GroupNormalization", data(2, 6, 5), *vectors(2, 6 if opset == 21 else 3), num_groups=3)
                for axis, shape, count in ((-1, (40,), 2), (1, (3, 40), 1), (1, (40,), 2), (-1, (3, 1), 1)):
                    m.add("LayerNormalization", data(2, 3, 40), *vectors(count, *shape), axis=axis, results=3)
                for p, axis in ((1, 0), (2, -1)):
                    m.add("LpNormalization", data(2, 3, 4) * dtype([[1], [0], [1]]), p=p, axis=axis)
                m.add("LRN", data(2, 20, 3, 3), size=5, alpha=0.7, beta=0.6, bias=1.5)
            m.add("MeanVarianceNormalization", m.normal(2, 3, 4, 5, mean=2))
            m.add("MeanVarianceNormalization", m.normal(2, 30), axes=[-1])
            m.add("LayerNormalization", m.normal(2, 9, dtype=F64), m.weights(9, dtype=F64))
            statistics = m.weights(3), Fixed([1, 2, 3], F32)
            m.add("BatchNormalization", m.normal(2, 3, 4), *statistics, *statistics, training_mode=1, results=3)
            # Folding into a scale and a shift loses most where the data lies close to a large mean.
            near = m.normal(2, 1, 500, mean=300)
            m.add("BatchNormalization", near, *[Fixed([v], F32) for v in (1.1, 90, 300, 0.7)])
            self.hold(m)


class Resampling(OperatorTest):
    COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")

    def test_resize(self):
        m = Model(19, batch=2)
        modes = [{"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")]
        modes += [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1}]
        modes += [{"mode": "linear", "antialias": 1}, {"mode": "cubic", "antialias": 1}]
        for attrs, coordinates in itertools.product(modes, self.COORDINATES):
            x = np.maximum(m.normal(2, 1, 7, 9), 0)
            attrs = attrs | {"coordinate_transformation_mode": coordinates}
            m.add("Resize", x, None, Fixed([1, 1, 2, 4], F32), **attrs)
            attrs["is_doubtful"] = "nearest_mode" in attrs  # Rounding may pick the neighbour.
            m.add("Resize", x, None, Fixed([1, 1, 0.65, 1.7], F32), **attrs)
            for sizes in ([11, 5], [1, 16]):
                m.add("Resize", x, None, None, Fixed(sizes), axes=[2, 3], **attrs)
        for mode in ("nearest", "linear", "cubic"):
            x, roi = m.normal(2, 1, 7, 9), Fixed([0, 0, 0.13, -0.21, 1, 1, 0.87, 1.33], F32)
            crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
            m.add("Resize", x, roi, None, Fixed([2, 1, 5, 6]), mode=mode, **crop)
            for policy in ("not_larger", "not_smaller"):
                attrs = {"mode": mode, "keep_aspect_ratio_policy": policy, "is_doubtful": mode == "nearest"}
                m.add("Resize", x, None, None, Fixed([13, 4]), axes=[3, 2], **attrs)
        m.add("Resize", m.normal(2, 1, 3, 4, 5), None, Fixed([1, 1, 1.5, 2, 0.7], F32), mode="linear")
        m.add("Resize", m.normal(2, 1, 2, 100), None, None, Fixed([2, 1, 2, 333]), mode="linear")
        m.add("Resize", m.normal(2, 1, 4, 5, dtype=F16), None, Fixed([1, 1, 1.5, 2], F32), mode="linear")
        m.add("Resize", m.uniform(0, 99, 2, 1, 4, 5, dtype=np.uint8), None, Fixed([1, 2, 1.5, 2], F32))
        self.hold(m)

    def test_old_forms(self):
        for opset, mode in itertools.product((7, 9, 10), ("nearest", "linear")):
            m = Model(opset)
            x, scales = m.normal(1, 2, 4, 5), [1.0, 1.0, 2.0, 1.7]
            if opset == 7:
                m.add("Upsample", x, scales=scales, mode=mode)
            else:
                m.add("Upsample" if opset == 9 else "Resize", x, Fixed(scales, F32), mode=mode)
            self.hold(m)

    def test_grid_sample(self):
        m = Model(20, batch=2)
        paddings = ("zeros", "border", "reflection")
        for mode, padding, aligns in itertools.product(("nearest", "linear", "cubic"), paddings, (0, 1)):
            attrs = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
            m.add("GridSample", m.normal(2, 3, 4, 5), m.uniform(-2, 2, 2, 6, 7, 2), **attrs)
            if mode != "cubic":
                m.add("GridSample", m.normal(2, 1, 3, 4, 5), m.uniform(-1.5, 1.5, 2, 3, 2, 4, 3), **attrs)
        self.hold(m)


class Sequences(OperatorTest):
    def test_recurrent_layers(self):
        m = Model(14)
        layers = (
            ("RNN", 1, {}),
            ("RNN", 1, {"activations": ["LeakyRelu"], "activation_alpha": [0.2]}),
            ("GRU", 3, {}),
            ("GRU", 3, {"linear_before_reset": 1, "clip": 0.8}),
            ("LSTM", 4, {}),
            ("LSTM", 4, {"input_forget": 1, "clip": 0.8}),
        )
        for (op, gates, attrs), direction in itertools.product(layers, ("forward", "reverse", "bidirectional")):
            ways, states = 1 + (direction == "bidirectional"), 1 + (op == "LSTM")
            attrs = {name: value * ways if isinstance(value, list) else value for name, value in attrs.items()}
            required = m.normal(3, 2, 5), m.weights(ways, gates * 4, 5), m.weights(ways, gates * 4, 4)
            optional = [m.weights(ways, gates * 8), np.int32([3, 2]), *[m.normal(ways, 2, 4) for _ in range(states)]]
            for rest in ([], optional + [m.weights(ways, 12)] * (op == "LSTM")):
                m.add(op, *required, *rest, results=1 + states, hidden_size=4, direction=direction, **attrs)
        self.hold(m)

    def test_window_functions(self):
        m = Model(17)
        for op, periodic in itertools.product(("HannWindow", "HammingWindow", "BlackmanWindow"), (0, 1)):
            m.add(op, Fixed(37), periodic=periodic)
        self.hold(m)


class SymbolicSizes(OperatorTest):
    def test_a_check_gives_the_sizes_that_a_run_does(self):
        m = Model(19)
        x = m.normal(2, 4, 9, 10)
        m.add("Conv", x, m.weights(3, 4, 3, 2), strides=[2, 3], auto_pad="SAME_LOWER")
        m.add("ConvTranspose", x, m.weights(4, 1, 3, 3), strides=[2, 3], auto_pad="SAME_UPPER")
        m.add("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1, results=2)
        m.add("Resize", x, None, Fixed([1, 1, 2, 1.5], F32), mode="linear")
        m.add("Hardmax", x, axis=2)
        m.add("ArgMax", x, axis=2, select_last_index=1)
        m.add("GroupNormalization", x, m.weights(2), m.weights(2), num_groups=2)
        m.add("LayerNormalization", x, m.weights(1), axis=2)
        m.add("GridSample", x, m.uniform(-1, 1, 2, 3, 3, 2))
        m.add("Einsum", x, x, equation="bchw,bchv->bwv")
        m.add("LSTM", m.normal(9, 2, 3), m.weights(2, 4, 3), m.weights(2, 4, 1), direction="bidirectional", results=3)
        shapes = [list(result.shape) for result in self.reference(m)]
        model, symbols = m.proto(), {2: "N", 9: "H", 10: "W"}
        for value in model.graph.input:
            for size in value.type.tensor_type.shape.dim[: 3 if value.name == "GridSample8_x1" else 4]:
                if size.dim_value in symbols:
                    size.dim_param = symbols[size.dim_value]
        onnx.save(model, self.dir / "m.onnx")
        self.call("msconv", "check", "m.onnx")
        fixed = [f"--dim={name}={size}" for size, name in symbols.items()]
        (file,) = json.loads(self.call("msconv", "check", "m.onnx", *fixed, "--json", "-").stdout)["files"]
        self.assertEqual([output["shape"] for output in file["outputs"]], shapes)


class Refusals(OperatorTest):
    def test_what_is_not_computed_is_called_unsupported(self):
        m = Model(13)
        m.add("Det", m.normal(9, 9))
        m.add("MaxPool", m.normal(1, 1, 2, 2, 2, 2), kernel_shape=[1, 1, 1, 1])
        m.add("BatchNormalization", m.normal(2, 3), *[m.normal(3)] * 4, results=5)
        m.add("Resize", np.int32([[1, 2]]), None, Fixed([1, 2], F32), mode="linear")
        m.add("RNN", m.normal(2000, 1, 1), m.normal(1, 1, 1), m.normal(1, 1, 1), hidden_size=1)
        self.refused(m, *["unsupported]"] * 5)

    def test_broken_settings_are_named(self):
        m = Model(19)
        x = m.normal(1, 2, 5)
        m.add("Conv", x, m.normal(1, 2, 3), auto_pad="SAME")
        m.add("AveragePool", x, kernel_shape=[2], strides=[2**62])
        m.add("Einsum", x, equation="ij->i")
        m.add("Einsum", x, x, equation="ijk,ikj")
        m.add("Gemm", m.normal(2, 3), m.normal(3, 4), m.normal(3))
        m.add("Resize", x, None, Fixed([1, 1, -2], F32))
        m.add("Resize", x, None, Fixed([1, 1, 1e30], F32))
        m.add("Softmax", x, axis=3)
        self.refused(m, "auto_pad is", "strides is", "names 2 axes", "has the size 2", "[3]", "scales is", "2^62", "3")
