"""GE graphs in and out, and `check --target`. Expected values come from onnxruntime, or from a line of NumPy."""

import json

import numpy as np
import onnx

from harness import FAIL, PASS, TROUBLE, validate
from onnx_models import OnnxTest, model, onnxruntime_results, op, value

TYPES = {"float32": "DT_FLOAT", "int32": "DT_INT32", "int64": "DT_INT64", "float16": "DT_FLOAT16"}


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("float32")


def ints(*numbers):
    return np.array(numbers, "int32")


def attr(name, given):
    if isinstance(given, list):
        text = "list { " + " ".join(f"i: {number}" for number in given) + " }"
    else:
        text = {bool: "b", int: "i", float: "f", str: "s"}[type(given)] + ": " + json.dumps(given)
    return f'attr {{ key: "{name}" value {{ {text} }} }}'


def desc(shape, dtype="float32", layout="ND"):
    return f'dtype: {TYPES[dtype]} layout: "{layout}" shape {{ {" ".join(f"dim: {size}" for size in shape)} }}'


def ge_op(name, kind, inputs=(), more="", **attrs):
    fields = [f'input: "{edge}"' for edge in inputs] + [attr(*item) for item in attrs.items()]
    return f'op {{\n name: "{name}" type: "{kind}"\n {" ".join(fields)}\n {more}\n}}\n'


def data(name, shape, layout="ND", **attrs):
    return ge_op(name, "Data", more=f"output_desc {{ {desc(shape, layout=layout)} }}", **attrs)


def const(name, array, layout="ND", holds=True, **attrs):
    escaped = "".join(f"\\{byte:03o}" for byte in array.tobytes()) if holds else ""
    tensor = f't {{ desc {{ {desc(array.shape, array.dtype.name, layout)} }} data: "{escaped}" }}'
    return ge_op(name, "Const", more=f'attr {{ key: "value" value {{ {tensor} }} }}', **attrs)


def net_output(*edges):
    return ge_op("out", "NetOutput", edges)


class GeTest(OnnxTest):
    def graph(self, *ops, name="g.txt"):
        (self.dir / name).write_text('name: "g"\ngraph {\n' + "".join(ops) + "}\n")
        return name

    def computed(self, path, *inputs):
        np.savez(self.dir / "in.npz", **{f"in{i}": x for i, x in enumerate(inputs)})
        self.msverify("run", path, "-o", "out", "--inputs", "in.npz")
        return np.load(self.dir / "out/out0.npy")

    def found(self, path, *flags, status=FAIL, severity="error"):
        """(node, rule) of each diagnostic."""
        report = json.loads(self.call("msconv", "check", path, *flags, "--json", "-", status=status).stdout)
        validate(report, "check-report.schema.json")
        return [(d.get("node"), d["rule"]) for d in report["files"][0]["diagnostics"] if d["severity"] == severity]


class Reading(GeTest):
    def test_unsorted_nodes_control_edges_empty_ports_and_both_numberings(self):
        x, w = floats(2, 3) * 9, floats(3, 4)
        ops = [
            net_output("cast:0"),
            ge_op("cast", "Cast", ["a:b:0"], dst_type=3),  # int32 in the C++ enum, int8 in protobuf's.
            ge_op("a:b", "MatMulV2", ["x:0", "w:0", "", "", "idle:-1"], undeclared=1),
            ge_op("idle", "NoOp"),
            const("w", w),
            data("x", [-1, 3]),
        ]
        expected = (x @ w).astype("int32")
        np.testing.assert_array_equal(self.computed(self.graph(*ops), x), expected, strict=True)
        bare = "\ufeff" + ('name: "g"\n' + "".join(ops)).replace("\n", "\r\n")
        (self.dir / "bare.txt").write_bytes(bare.encode())
        np.testing.assert_array_equal(self.computed("bare.txt", x), expected, strict=True)

    def test_inputs_follow_their_index(self):
        ops = data("b", [2], index=1), data("a", [2], index=0), ge_op("y", "Sub", ["a:0", "b:0"]), net_output("y:0")
        np.testing.assert_array_equal(self.computed(self.graph(*ops), np.float32([5, 5]), np.float32([1, 2])), [4, 3])

    def test_every_refusal_is_named_in_one_pass(self):
        path = self.graph(
            data("x", [2]),
            ge_op("q", "AscendQuant", ["x:0"]),
            ge_op("w", "While", ["q:0"], 'subgraph_name: "body"'),
            ge_op("u", "Mystery", ["w:0"]),
            net_output("u:0"),
        )
        rules = ["ge.quantised.unsupported", "ge.control-flow.unsupported", "ge.operator.unsupported"]
        self.assertEqual(self.found(path), list(zip("qwu", rules, strict=True)))
        self.call("msconv", "convert", path, "-o", "m.onnx", status=FAIL, says=["AscendQuant", "While", "Mystery"])

    def test_damaged_graphs(self):
        x = data("x", [2])
        for rule, ops in (
            ("ge.graph.edge", [x, net_output("nowhere:0")]),
            ("ge.graph.edge", [x, net_output("x:1")]),
            ("ge.graph.edge", [x, net_output("x")]),
            ("ge.graph.name.repeated", [x, x, net_output("x:0")]),
            ("ge.graph.no-output", [x]),
            ("ge.graph.input.undescribed", [ge_op("x", "Data"), net_output("x:0")]),
            ("graph.cycle", [ge_op("a", "Relu", ["b:0"]), ge_op("b", "Relu", ["a:0"]), net_output("a:0")]),
            ("ge.tensor.size", [const("c", floats(2)).replace("dim: 2", "dim: 3"), net_output("c:0")]),
            ("ge.dtype.unsupported", [x.replace("DT_FLOAT", "DT_QINT8"), net_output("x:0")]),
            ("ge.attr.missing", [x, ge_op("y", "Cast", ["x:0"]), net_output("y:0")]),
            ("result.shape", [x, ge_op("y", "Relu", ["x:0"], f"output_desc {{ {desc([3])} }}"), net_output("y:0")]),
        ):
            with self.subTest(rule):
                self.assertEqual([found for _, found in self.found(self.graph(*ops))], [rule])
        (self.dir / "cut.txt").write_text('name: "g"\ngraph {\n' + x[:-9])
        self.call("msconv", "check", "cut.txt", status=TROUBLE, says=["cut.txt:", "truncated"])
        (self.dir / "v.pbtxt").write_text('ir_version: 4\ngraph {\n node {\n op_type: "ge:Data"\n }\n}\n')
        self.call("msconv", "check", "v.pbtxt", status=TROUBLE, says=["ge_onnx", "unsupported"])

    def test_a_constant_without_its_value_is_checked_and_not_run(self):
        ops = data("x", [2]), const("c", floats(2), holds=False), ge_op("y", "Add", ["x:0", "c:0"]), net_output("y:0")
        path = self.graph(*ops)
        self.assertEqual(
            [rule for _, rule in self.found(path, status=PASS, severity="warning")], ["ge.constant.no-value"]
        )
        self.msverify("run", path, "-o", "out", status=TROUBLE, says=["lacks its value"])
        for result in ("m.onnx", "m.air"):
            self.call("msconv", "convert", path, "-o", result, status=FAIL, says=["lacks its value"])

    def test_external_weights_stay_in_the_folder(self):
        w = floats(3)
        (self.dir / "m/air_weight").mkdir(parents=True)
        (self.dir / "m/air_weight/w").write_bytes(w.tobytes())
        (self.dir / "m/short").write_bytes(b"1234")
        (self.dir / "w").write_bytes(w.tobytes())
        (self.dir / "m/link").symlink_to("../w")

        def placed(location):
            weight = const("w", w, holds=False, location=location, length=12)
            return self.graph(
                data("x", [3]), weight, ge_op("y", "Mul", ["x:0", "w:0"]), net_output("y:0"), name="m/g.txt"
            )

        np.testing.assert_array_equal(self.computed(placed("air_weight/w"), np.ones(3, "float32")), w)
        for location in ("../w", "link", "short", "missing"):
            self.assertEqual(self.found(placed(location)), [("w", "ge.external.data")])

    def test_the_users_definitions_apply(self):
        path = self.graph(data("x", [2]), ge_op("y", "Relu", ["x:0"]), net_output("y:0"))
        (self.dir / "ops.h").write_text(HALF_RELU)
        self.assertEqual(self.found(path, "--ge-ops", "ops.h"), [("y", "ge.input.dtype")])


HALF_RELU = """REG_OP(Relu).INPUT(x, TensorType({DT_FLOAT16})).OUTPUT(y, TensorType({DT_FLOAT16}))
    .OP_END_FACTORY_REG(Relu)"""


class Operators(GeTest):
    """Those forms that the writer never emits."""

    def test_meanings(self):
        x = floats(1, 4, 6, 6)
        w, each, bias = floats(2, 4, 3, 3), floats(2, 4, 3, 3), floats(4)
        up = floats(4, 2, 3, 3)

        def peer(kind, *weights, **attrs):
            named = {f"w{i}": weight for i, weight in enumerate(weights)}
            proto = model([op(kind, ",".join(["x", *named]), **attrs)], [value("x", x.shape)], weights=named)
            return onnxruntime_results(proto, {"x": x})[0]

        window = {"strides": [1, 1, 2, 2], "pads": [1, 0, 0, 1], "data_format": "NCHW"}
        same = {"strides": [2, 2], "pads": [1, 0, 0, 1]}
        grouped = each.transpose(1, 0, 2, 3).reshape(8, 1, 3, 3)
        column = bias[:, None, None]
        cases = [
            ("DepthwiseConv2D", [x, each], window, peer("Conv", grouped, group=4, **same)),
            ("Conv2D", [x, w], window | {"pads": [-1] * 4}, peer("Conv", w, strides=[2, 2], auto_pad="SAME_UPPER")),
            ("Conv2DTranspose", [ints(1, 2, 13, 12), x, up], window,
             peer("ConvTranspose", up, output_padding=[1, 0], **same)),
            ("BatchNorm", [x, bias, bias, bias, bias**2], {"is_training": False, "data_format": "NCHW"},
             (x - column) / np.sqrt(column**2 + 1e-4) * column + column),
            ("MaxPoolV3", [x], {"ksize": [1, 1, 3, 3], "strides": [1, 1, 2, 2], "ceil_mode": True},
             peer("MaxPool", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)),
            ("AvgPoolV2", [x], {"ksize": [1, 1, 3, 3], "strides": [1, 1, 2, 2], "padding_mode": "SAME"},
             peer("AveragePool", kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER")),
            ("ResizeNearestNeighborV2D", [x], {"size": [12, 3]}, x.repeat(2, 2)[..., ::2]),
            ("PadV3", [x, ints(0, 0, 0, 0, 1, 0, 0, 2)], {"mode": "reflect"},
             np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)], "reflect")),
            ("ConcatV2", [x, x, np.int32(2)], {"N": 2}, np.concatenate([x, x], 2)),
            ("Concat", [np.int32(1), x, x], {"N": 2}, np.concatenate([x, x], 1)),
            ("Pack", [x, x], {"axis": 1}, np.stack([x, x], 1)),
            ("SplitV", [x, ints(1, 3), np.int32(1)], {"num_split": 2}, x[:, :1]),
            ("Unpack", [x], {"num": 4, "axis": 1}, x[:, 0]),
            ("TransposeD", [x], {"perm": [3, 1, 0, 2]}, x.transpose(3, 1, 0, 2)),
            ("Reshape", [x, ints(0, -1)], {}, x.reshape(1, -1)),
            ("Squeeze", [x], {}, x[0]),
            ("Unsqueeze", [x], {"axes": [0, 5]}, x[None, ..., None]),
            ("ReduceMeanD", [x], {"axes": [1, -1], "keep_dims": True}, x.mean((1, -1), keepdims=True)),
            ("GatherV2D", [x, ints(3, 0)], {"axis": 1}, x[:, [3, 0]]),
            ("TopK", [x, np.int32(2)], {"largest": False, "dim": 1}, np.sort(x, 1)[:, :2]),
            ("Exp", [x], {"base": 2.0, "scale": 3.0, "shift": 1.0}, 2 ** (3 * x + 1)),
            ("PRelu", [x, bias], {}, np.where(x < 0, x * column, x)),
            ("LeakyRelu", [x], {"negative_slope": 0.25}, np.where(x < 0, x / 4, x)),
            ("Swish", [x], {}, x / (1 + np.exp(-x))),
            ("Round", [x], {}, np.round(x)),
            ("Tril", [x], {"diagonal": 1}, np.tril(x, 1)),
        ]  # fmt: skip
        ops = [data("x", x.shape)]
        for i, (kind, operands, attrs, _) in enumerate(cases):
            ops += [const(f"c{i}_{j}", operand) for j, operand in enumerate(operands) if operand is not x]
            edges = ["x:0" if operand is x else f"c{i}_{j}:0" for j, operand in enumerate(operands)]
            ops.append(ge_op(kind, kind, edges, **attrs))
        self.computed(self.graph(*ops, net_output(*(f"{case[0]}:0" for case in cases))), x)
        for i, (kind, _, _, expected) in enumerate(cases):
            with self.subTest(kind):
                np.testing.assert_allclose(np.load(self.dir / f"out/out{i}.npy"), expected, 1e-5, 1e-5, strict=True)

    def test_descriptors_give_the_order_of_axes(self):
        x, w = floats(1, 3, 5, 5), floats(2, 3, 2, 3)
        proto = model([op("Conv", "x,w", strides=[2, 1])], [value("x", x.shape)], weights={"w": w})
        path = self.graph(
            data("x", [1, 5, 5, 3], "NHWC"),
            const("w", w.transpose(2, 3, 1, 0), "HWCN"),
            ge_op("y", "Conv2D", ["x:0", "w:0"], strides=[1, 2, 1, 1], pads=[0] * 4),
            net_output("y:0"),
        )
        got = self.computed(path, x.transpose(0, 2, 3, 1).copy()).transpose(0, 3, 1, 2)
        np.testing.assert_allclose(got, onnxruntime_results(proto, {"x": x})[0], atol=1e-5)


class Writing(GeTest):
    def test_each_encoding_comes_back_as_it_went(self):
        nodes = [
            op("Conv", "x,w,b", "c", pads=[1, 0, 1, 2]),
            op("Relu", "c", "r"),
            op("MaxPool", "r", "p", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
            op("Flatten", "p", "f"),
            op("Softmax", "f", "scores"),
        ]
        weights = {"w": floats(4, 3, 3, 3), "b": floats(4)}
        source = model(nodes, [value("x", ["n", 3, 8, 8])], ["scores"], weights)
        feeds = {"x": floats(2, 3, 8, 8)}
        for name in ("m.air", "m.txt", "m.ge.json"):
            with self.subTest(name):
                self.call("msconv", "convert", self.save(source), "-o", name, says=["PASS"])
                self.call("msconv", "convert", name, "-o", "back.onnx", "--no-verify")
                back = onnx.load(self.dir / "back.onnx")
                self.assertEqual(back.graph.output[0].name, "scores")
                np.testing.assert_allclose(
                    onnxruntime_results(back, feeds), onnxruntime_results(source, feeds), atol=1e-6
                )
        self.call("msconv", "diff", "m.air", "m.ge.json")
        kinds = [node["type"] for node in json.loads((self.dir / "m.ge.json").read_text())["graph"][0]["op"]]
        self.assertEqual(
            [kind for kind in kinds if kind != "Const"],
            ["Data", "Conv2D", "Relu", "MaxPoolV3", "Reshape", "SoftmaxV2", "NetOutput"],
        )
        (self.dir / "cut.air").write_bytes((self.dir / "m.air").read_bytes()[:-40])
        self.call("msconv", "check", "cut.air", status=TROUBLE, says=["truncated"])


class Targets(GeTest):
    def test_bfloat16_is_refused_at_every_node(self):
        nodes = [
            op("Cast", "x", "a", to=16, name="down"),
            op("Add", "a,a", "b", name="add"),
            op("Cast", "b", to=1, name="up"),
        ]
        path = self.save(model(nodes, [value("x", ["n", 2])]))
        expected = [(node, "chip.dtype.bfloat16") for node in ("down", "add", "up")]
        self.assertEqual(self.found(path, "--target", "ascend310p"), expected)
        self.assertEqual(self.found(path, "--target", "ascend910b", status=PASS), [])

    def test_limits_and_definitions_are_listed_in_one_pass(self):
        nodes = [
            op("MaxPool", "x", "p", kernel_shape=[17, 17], name="pool"),
            op("Relu", "p", "r", name="relu"),
            op("Cast", "r", "d", to=11),
            op("MatMul", "d,d", name="product"),
        ]
        path = self.save(model(nodes, [value("x", ["n", 1, 20, 20])]))
        (self.dir / "ops.h").write_text(HALF_RELU)
        always = [("pool", "ge.pool.window.limit"), ("product", "ge.input.dtype")]
        self.assertCountEqual(self.found(path, "--target", "ascend910b"), always)
        with_header = self.found(path, "--target", "ascend910b", "--ge-ops", "ops.h")
        self.assertCountEqual(with_header, [*always, ("relu", "ge.input.dtype"), ("relu", "ge.output.dtype")])
        self.assertEqual(self.found(path, "--target", "cpu", status=PASS), [])
