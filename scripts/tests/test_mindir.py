"""Reading and writing MindIR. Expected values come from NumPy and onnxruntime."""

import json
import math
import unittest

import numpy as np

from harness import FAIL, SHARED, TROUBLE, ProgramTest
from mindir_models import STATE, Name, Net, message, stored, tensor_type
from onnx_models import model, onnxruntime_results, op, value

SAMPLES = SHARED / "corpus/graphs/mindir"


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def by_onnxruntime(kind, x, *weights, **attrs):
    names = [f"w{i}" if weight is not None else "" for i, weight in enumerate(weights)]
    given = {name: weight for name, weight in zip(names, weights, strict=True) if name}
    proto = model([op(kind, ",".join(["x", *names]), **attrs)], [value("x", x.shape)], weights=given)
    return onnxruntime_results(proto, {"x": x})[0]


def conventions_model():
    """An ONNX model with an output for each convention that MindSpore lacks, and its input."""
    nodes = [
        op("MaxPool", "x", "y0", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
        op("MaxPool", "x", "y1", kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1, dilations=[2, 1]),
        op("AveragePool", "x", "y2", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1),
        op("AveragePool", "x", "y3", kernel_shape=[3, 3], pads=[1, 0, 2, 1], count_include_pad=1),
        op("AveragePool", "x", "y4", kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER"),
        op("Conv", "x,grouped,bias", "y5", group=2, strides=[2, 1], pads=[0, 1, 2, 0]),
        op("ConvTranspose", "x,grouped", "y6", strides=[2, 2], pads=[1, 0, 1, 1], output_padding=[1, 0]),
        op("Pad", "x,pads,fill", "y7"),
        op("Resize", "x,,scales", "y8", mode="linear"),
        op("Slice", "x,starts,ends,axes,steps", "y9"),
        op("Greater", "x,fill", "mask"),
        op("Where", "mask,x,fill", "y10"),
        op("Cast", "x", "whole", to=6),
        op("Div", "whole,divisor", "y11"),
        op("Cast", "whole", "bytes", to=3),
        op("MaxPool", "bytes", "y12", kernel_shape=[2, 2], pads=[1, 1, 1, 1]),
    ]
    weights = {
        "grouped": normal(4, 2, 3, 3),
        "bias": normal(4),
        "pads": np.array([0, 1, 2, 0, 0, 0, 1, 3]),
        "fill": np.float32(0.5),
        "scales": np.float32([1, 1, 2, 2]),
        "divisor": np.int32(-2),
    } | dict(zip(("starts", "ends", "axes", "steps"), np.array([[-1, 1], [-99, 99], [2, 3], [-2, 3]]), strict=True))
    proto = model(nodes, [value("x", (2, 4, 8, 9))], [f"y{i}" for i in range(13)], weights)
    return proto, {"x": 3 * normal(2, 4, 8, 9)}


class MindIrTest(ProgramTest):
    def save(self, encoded, name="m.mindir"):
        (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / name).write_bytes(encoded)
        return name

    def assert_gives(self, path, expected, **inputs):
        if inputs:
            np.savez(self.dir / "feeds.npz", **inputs)
        self.msverify("run", path, "-o", "out", *(["--inputs", "feeds.npz"] if inputs else []))
        for i, wanted in enumerate(expected):
            got = np.load(self.dir / f"out/out{i}.npy")
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True, err_msg=f"result {i}")

    def assert_cases(self, net, cases, **inputs):
        self.assert_gives(self.save(net.model(*cases)), cases.values(), **inputs)

    def errors(self, path):
        report = json.loads(self.call("msconv", "check", path, "--json", "-", status=FAIL).stdout)
        return [found for found in report["files"][0]["diagnostics"] if found["severity"] == "error"]

    def assert_breaks(self, encoded, *rules):
        self.assertEqual([found["rule"] for found in self.errors(self.save(encoded))], list(rules))


class Structure(MindIrTest):
    def test_side_effects_carry_no_data_and_tuples_flatten(self):
        net, data, weight = Net(), normal(2, 4), normal(4)
        x = net.input("x", data.shape)
        loaded = net("Load", net.parameter("w", stored(weight)), STATE)
        parts = net("Split", net("Mul", x, loaded), 1, 2)
        state = net("UpdateState", STATE, net("MakeTuple", loaded, parts))
        result = net("Depend", net("MakeTuple", net.item(parts, 1), net("MakeTuple", net.item(parts), x)), state)
        self.assert_gives(self.save(net.model(result)), [(data * weight)[:, 2:], (data * weight)[:, :2], data], x=data)

    def test_settings_mean_the_same_as_attributes_and_as_inputs(self):
        net, data = Net(), normal(1, 2, 5, 6)
        x = net.input("x", data.shape)
        mean = by_onnxruntime("AveragePool", data, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER")
        old = net("AvgPool", x, kernel_size=(1, 1, 3, 3), strides=(1, 1, 2, 2), pad_mode="SAME", format="NCHW")
        self.assert_cases(net, {old: mean, net("AvgPool", x, (3, 3), (2, 2), 1, 0): mean}, x=data)

    def test_calls_are_inlined_under_names_of_their_own(self):
        net, function, data = Net(), Net("cube"), normal(3)
        v = function.input("v", [3])
        cube = function.graph(function("Mul", function("Square", v), v, scope="Default/Mul-op7"))
        twice = net("REF::cube", net("REF::cube", net.input("x", [3])))
        path = self.save(net.model(twice, functions=[cube]))
        self.assert_gives(path, [data**9], x=data)
        self.call("msconv", "inspect", path, "--format", "dot", says=["Default/Mul-op7#2"])

    def test_sizes_are_computed_from_a_dynamic_batch(self):
        net, data = Net(), normal(3, 4, 2)
        x = net.input("x", (-1, 4, 2))
        batch = net.item(net("Shape", x))
        cases = {
            net("Reshape", x, net("MakeTuple", net("ScalarMul", batch, 2), -1)): data.reshape(6, 4),
            net("Tile", normal(1, 2), net("MakeTuple", batch, 1)): np.tile(normal(1, 2), (3, 1)),
            net("StridedSlice", normal(5), (1,), net("MakeTuple", batch), (1,)): normal(5)[1:3],
            net("Muls", x, batch): data * 3,
            net("Range", 0, batch, 1, 1000): np.arange(3),
        }
        self.assert_cases(net, cases, x=data)
        self.call("msconv", "check", "m.mindir")
        self.call("msconv", "inspect", "m.mindir", "--shape", "x=5,4,2", says=["[10,4]"])

    def test_a_private_tensor_may_be_overwritten(self):
        net, data = Net(), normal(6)
        y = net("Neg", net.input("x", [6]))
        before = net("Load", y, STATE)
        state = net("UpdateState", STATE, net("InplaceReLU", y, STATE))
        self.assert_cases(net, {before: -data, net("Load", y, state): np.maximum(-data, 0)}, x=data)

    def test_all_refusals_come_in_one_pass(self):
        net, function = Net(), Net("again")
        x, w = net.input("x", [2]), net.parameter("w", stored(normal(2)))
        net.parameter("packed", stored(normal(2), f16=3))
        net.parameter("scaled", stored(normal(2), f17=message(f1="linear")))
        again = function.graph(function("REF::again", function.input("v", [2])))
        results = [
            net("Assign", w, x, STATE),
            net("REF::" + net("Switch", x, Name("again"), Name("again"))),
            net("REF::again", x),
            net("FakeQuantPerLayer", x, w, w),
            net("BatchNorm", x, w, w, w, w, True, 1e-5, 0.1, 0),
            net("Softmax", x, net("Shape", x)),
            net("Cast", x, 99),
            net("Frobnicate", net("LSTM", x)),
        ]
        errors = self.errors(self.save(net.model(*results, functions=[again])))
        kinds = ["tensor.packed"] * 2 + ["assignment", "control-flow", "control-flow", "quantised", "training"]
        kinds += ["setting", "enum", "operator", "operator"]
        self.assertCountEqual([found["rule"] for found in errors], [f"mindir.{kind}.unsupported" for kind in kinds])
        for name in ("Assign", "Switch", "FakeQuantPerLayer", "LSTM", "Frobnicate"):
            self.assertTrue(any(name in found["message"] for found in errors), name)

    def test_malformed_nodes(self):
        makers = {
            "mindir.name.undefined": lambda net, x: net("Neg", Name("nowhere")),
            "mindir.tuple.index": lambda net, x: net.item(net("MakeTuple", x), 1),
            "mindir.input.count": lambda net, x: net("Concat", net("MakeTuple", x), 0, 0),
            "mindir.node.malformed": lambda net, x: net("Load"),
            "mindir.operand.unsupported": lambda net, x: net("Neg", "text"),
            "mindir.tensor.bytes": lambda net, x: net.parameter("w", tensor_type([3], f9=b"1234")),
            "mindir.tensor.shape": lambda net, x: net.parameter("w", tensor_type([2**40, 2**40])),
            "mindspore.argument": lambda net, x: net("NarrowView", x, 0, 1, 2),
            "mindspore.argument.unsupported": lambda net, x: net("Round", x, 2),
        }
        for rule, make in makers.items():
            with self.subTest(rule):
                net = Net()
                self.assert_breaks(net.model(make(net, net.input("x", [2]))), rule)

    def test_a_tuple_that_doubles_is_refused(self):
        net = Net()
        nested = net.input("x", [1])
        for _ in range(20):
            nested = net("MakeTuple", nested, nested)
        self.assert_breaks(net.model(nested), "mindir.tuple.too-large")

    def test_damage_inside_the_graph(self):
        path = self.save(message(f1="0.1.1", f2="test", f5="2.0.0", f7=message(f1=b"\x0a\x7f")))
        self.call("msconv", "check", path, status=TROUBLE, says=["m.mindir", "damaged"])

    @unittest.skipUnless(SAMPLES.is_dir(), "needs ../shared")
    def test_older_samples(self):
        self.assert_gives(SAMPLES / "tensor_add.mindir", [2 * normal(2, 2)], x_=normal(2, 2), y_=normal(2, 2))
        self.call("msconv", "check", SAMPLES / "relu.mindir", SAMPLES / "ori_net.mindir")
        (lstm,) = self.errors(SAMPLES / "old_version_mindir_2.mindir")
        self.assertIn("LSTM", lstm["message"])
        for path in SAMPLES.glob("*_bprop.mindir"):
            self.assertEqual([found["rule"] for found in self.errors(path)], ["mindir.gradient-template.unsupported"])


class Weights(MindIrTest):
    WEIGHT = normal(2, 3)

    def external(self, location, offset=64, length=24):
        net = Net()
        place = message(f1=location, f2=offset, f3=length)
        return self.save(net.model(net("Neg", net.parameter("w", tensor_type([2, 3], f12=place)))), "in/m.mindir")

    def test_external_weights_at_any_offset(self):
        for offset in (64, 67):
            self.save(b"\1".ljust(offset, b"\0") + self.WEIGHT.tobytes(), "in/m_variables/data_0")
            self.assert_gives(self.external("m_variables/data_0", offset), [-self.WEIGHT])

    def test_external_weights_stay_inside_the_folder_and_the_file(self):
        for name in ("in/data", "outside"):
            self.save(b"\1".ljust(64, b"\0") + self.WEIGHT.tobytes(), name)
        (self.dir / "in/link").symlink_to("../outside")
        for location in ("../outside", str(self.dir / "outside"), "link", "missing", "."):
            self.assertEqual([e["rule"] for e in self.errors(self.external(location))], ["mindir.external.location"])
        for offset, length in ((65, 24), (-8, 24), (2**63 - 1, 24), (64, -1)):
            (error,) = self.errors(self.external("data", offset, length))
            self.assertEqual(error["rule"], "mindir.external.range")

    def test_the_older_split_form(self):
        net = Net()
        path = self.save(net.model(net("Neg", Name("net:w"))), "m_graph.mindir")
        self.assertIn("folder of variables", self.errors(path)[0]["message"])
        self.save(message(f3=stored(self.WEIGHT, f7="net:w")), "m_variables/data_0")
        self.assert_gives(path, [-self.WEIGHT])


class Operators(MindIrTest):
    """Mostly those that MindSpore cannot run on a CPU, and so cannot have recorded."""

    def test_layers(self):
        net, data, w, c, row = Net(), normal(2, 4, 7, 6), normal(4, 2, 3, 3), normal(4), normal(6)
        x, variance, none = net.input("x", data.shape), c * c, np.float32([])
        window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        transposed = by_onnxruntime("ConvTranspose", data, w, output_padding=[1, 1], **window)
        cases = {
            net("Conv2DExt", x, w, c, (2,), (1,), (1,), 2): by_onnxruntime("Conv", data, w, c, group=2, **window),
            net("ConvTranspose2D", x, w, None, (2,), (1,), (1,), 1, (1,)): transposed,
            net("Convolution", x, w, None, (2, 2), (1, 1), (1, 1), True, (1, 1), 1): transposed,
            net("BatchNormExt", x, c, -c, c, variance, False, 0.1, 0.25): by_onnxruntime(
                "BatchNormalization", data, c, -c, c, variance, epsilon=0.25
            ),
            net("LayerNormExt", x, (6,), row, None, 0.5): by_onnxruntime("LayerNormalization", data, row, epsilon=0.5),
            net.item(net("LayerNormExt", x, (6,), row, row, 0.5), 2): (data.var(-1, keepdims=True) + 0.5) ** -0.5,
            net("RmsNorm", x, row, 0.5): data * row / np.sqrt((data**2).mean(-1, keepdims=True) + 0.5),
            net("GroupNorm", x, 4, c, -c, 0.5): by_onnxruntime("InstanceNormalization", data, c, -c, epsilon=0.5),
            net("MaxPoolWithMask", x, (3, 3), (2, 2), (1, 1), (1, 1), False, 35): by_onnxruntime(
                "MaxPool", data, **window
            ),
            net("AvgPool2D", x, (3,), (2,), (1,), False, False, None): by_onnxruntime("AveragePool", data, **window),
            net("AdaptiveAvgPool2DExt", x, (1, 2)): data.reshape(2, 4, 1, 7, 2, 3).mean((3, 5)),
            net("UpsampleBilinear2D", x, None, (2.0, 1.5), False): by_onnxruntime(
                "Resize", data, none, np.float32([1, 1, 2, 1.5]), mode="linear"
            ),
            net("UpsampleBilinear2D", x, (9, 4), None, True): by_onnxruntime(
                "Resize",
                data,
                None,
                None,
                np.array([2, 4, 9, 4]),
                mode="linear",
                coordinate_transformation_mode="align_corners",
            ),
        }
        self.assert_cases(net, cases, x=data)

    def test_activations_and_promotion(self):
        net, data, whole = Net(), 4 * normal(3, 4), np.int32([-7, 2, 5, 9])
        x, n = net.input("x", data.shape), net.input("n", [4], "int32")
        left, right = np.split(data, 2, -1)
        cases = {
            net("GeluExt", x, 0): data * (1 + np.vectorize(math.erf, "f")(data / 2**0.5)) / 2,
            net("Hardtanh", x, 0, 6): data.clip(0, 6),
            net("LeakyReLUExt", x, 0.25): np.where(data > 0, data, data / 4),
            net("MishExt", x): data * np.tanh(np.log1p(np.exp(data))),
            net("EluExt", x, 0.5): by_onnxruntime("Elu", data, alpha=0.5),
            net("SoftplusExt", x, 2, 3): np.where(2 * data > 3, data, np.log1p(np.exp(2 * data)) / 2),
            net("Swiglu", x, -1): left / (1 + np.exp(-left)) * right,
            net("RotaryPositionEmbedding", x, x, 2 * data, 0): data * data + np.hstack([-right, left]) * 2 * data,
            net("Add", x, n): data + whole.astype("f"),
            net("Mul", n, 3): whole * 3,
            net("Muls", n, 0.5): whole.astype("f") / 2,
            net("Div", n, n): np.ones(4, "f"),
            net("DivMods", n, 2, 1): np.int32([-3, 1, 2, 4]),
            net("DivMods", n, 2, 2): whole // 2,
            net("Add", np.uint8([200]), np.int8([100])): np.int16([300]),
            net("SumExt", n, None, False, None): np.int64(9),
        }
        self.assert_cases(net, cases, x=data, n=whole)

    def test_movement_and_indexing(self):
        net, data, indices = Net(), normal(3, 5), np.array([[4, 0], [1, 2], [3, 1]])
        x, scattered = net.input("x", data.shape), data.copy()
        np.put_along_axis(scattered, indices, -data[:, :2], 1)
        cases = {
            net("StackExt", net("MakeTuple", x, -data), -1): np.stack([data, -data], -1),
            net.item(net("UnstackExtView", x, 1, STATE), 3): data[:, 3],
            net.item(net("ChunkView", x, 2, 1, STATE), 1): data[:, 3:],
            net("TrilExt", x, 1): np.tril(data, 1),
            net("Roll", x, (-2,), (1,)): np.roll(data, -2, 1),
            net("RepeatInterleaveInt", x, 2, 0, None): data.repeat(2, 0),
            net("ReflectionPad1D", x, (2, 1)): np.pad(data, [(0, 0), (2, 1)], "reflect"),
            net("Gather", x, indices - 3, 1, 0): data[:, indices - 3],
            net("GatherD", x, 1, indices): np.take_along_axis(data, indices, 1),
            net("Scatter", x, 1, indices, -data, 0): scattered,
            net.item(net("TopkExt", x, 2, 0, False, True), 1): data.argsort(0)[:2],
            net("MaskedFillScalar", x, data > 0, -1): np.where(data > 0, np.float32(-1), data),
            net("Var", x, (1,), 1, False): data.var(1, ddof=1),
            net("LinalgVectorNorm", x, 3.0, (0,), False, None): np.linalg.norm(data, 3, 0).astype("f"),
            net("CumsumExt", x, 1, None): data.cumsum(1),
            net("Addmm", data[:, :3], x, data.T, 2, 0.5): 2 * data[:, :3] + data @ data.T / 2,
        }
        self.assert_cases(net, cases, x=data)


class Writing(MindIrTest):
    def convert(self, proto, *flags, **expectations):
        path = self.save(proto.SerializeToString(), "m.onnx")
        return self.call("msconv", "convert", path, "-o", "m.mindir", *flags, **expectations)

    def test_conventions_are_translated_in_both_styles(self):
        proto, feeds = conventions_model()
        for release, has_attributes in (("2.0.0", True), ("2.10.0", False)):
            self.convert(proto, "--ms-version", release, "--no-verify")
            self.assertEqual(b"end_mask" in (self.dir / "m.mindir").read_bytes(), has_attributes)
            self.assert_gives("m.mindir", onnxruntime_results(proto, feeds), **feeds)

    def test_names_and_a_dynamic_batch_are_kept(self):
        nodes = [op("Flatten", "image", "rows"), op("MatMul", "rows,fc.weight", "logits", name="head")]
        self.convert(model(nodes, [value("image", ("N", 2, 3))], ["logits"], {"fc.weight": normal(6, 4)}))
        self.assert_gives("m.mindir", [normal(5, 2, 3).reshape(5, 6) @ normal(6, 4)], image=normal(5, 2, 3))
        self.call("msconv", "inspect", "m.mindir", "--format", "dot", says=["image", "head", "logits"])
        self.assertIn(b"fc.weight", (self.dir / "m.mindir").read_bytes())

    def test_two_dynamic_sizes_in_a_reshape_are_a_blocker(self):
        weights = {"sizes": np.array([0, 0, 2, 2])}
        proto = model([op("Reshape", "x,sizes", name="heads")], [value("x", ("N", "S", 4))], weights=weights)
        self.convert(proto, status=FAIL, says=["heads", "--shape"])
        self.assertFalse((self.dir / "m.mindir").exists())
        self.convert(proto, "--shape", "x=1,3,4")

    def test_what_a_release_lacks(self):
        proto = model([op("Cast", "x", to=16)], [value("x", [2])])
        self.convert(proto, "--ms-version", "2.0.0", status=FAIL, says=["convert.mindir.dtype.unsupported"])
        self.convert(proto, "--ms-version", "1.6.0", status=FAIL, says=["convert.mindir.release.unsupported"])
