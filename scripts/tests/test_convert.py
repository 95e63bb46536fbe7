"""msconv convert and msverify compare --against. onnxruntime runs what is written, and NumPy says what it must give."""

import json
import resource
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from graphs import Graph
from harness import BIN, FAIL, PASS, TROUBLE, UNDECIDED, ProgramTest, elementwise, validate


def run_onnx(path, inputs):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {given.name: array for given, array in zip(session.get_inputs(), inputs, strict=True)})


def model(nodes, inputs, outputs, weights=None, opset=17):
    def declared(shapes):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]

    initializers = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "net", declared(inputs), declared(outputs), initializers)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])


def two_layers(batch=3, scale=1.0):
    random = np.random.default_rng(0)
    weights = {"w1": random.normal(size=(4, 5)).astype("f"), "w2": (scale * random.normal(size=(5, 2))).astype("f")}
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a:0"], "first"),
        helper.make_node("Tanh", ["a:0"], ["b:0"], "squash"),
        helper.make_node("MatMul", ["b:0", "w2"], ["y"], "second"),
    ]
    return model(nodes, {"x": [batch, 4]}, {"y": [batch, 2]}, weights), weights


def tiled(matrix):
    rows, columns = matrix.shape
    return matrix.reshape(rows // 16, 16, columns // 16, 16).transpose(2, 0, 1, 3)


class ConvertTest(ProgramTest):
    def convert(self, *arguments, status=PASS):
        report = json.loads(self.call("msconv", "convert", *arguments, "--json", "-", status=status).stdout)
        validate(report, "convert-report.schema.json")
        return report

    def save(self, name, proto):
        onnx.save(proto, self.dir / name)
        return name

    def expect_same_in_onnxruntime(self, graph, more=()):
        graph.save(self.dir)
        self.assertEqual(self.convert("k.json", "-o", "k.onnx", "--inputs", "in.npz")["verdict"], "pass")
        got = run_onnx(self.dir / "k.onnx", [x.array for x in graph.inputs])
        for result, expected in zip(got, [*graph.results, *more], strict=True):
            with self.subTest(expected.desc["tensor_name"]):
                self.assertEqual((result.dtype, result.shape), (expected.array.dtype, expected.array.shape))
                np.testing.assert_allclose(result, expected.array, rtol=2e-5, atol=1e-6)


class KernelsToOnnx(ConvertTest):
    def test_primitives_that_onnx_lacks(self):
        g = Graph()
        x, y, tiny = g.drawn((4, 5)), g.drawn((4, 5)), g.drawn((6,), low=-1e-4, high=1e-4)
        i, j = g.given([7, -7, 7, -7, 6], "int32"), g.given([2, 2, -2, -2, 3], "int32")
        g.op("AddN", [x, y, x], 2 * x.wide + y.wide)
        g.op("Atan2", [x, y], np.arctan2(x.wide, y.wide))
        g.op("Expm1", [tiny], np.expm1(tiny.wide))
        g.op("Trunc", [x], np.trunc(x.wide))
        g.op("Round", [x], np.rint(x.wide), "int32")
        g.op("Rsqrt", [g.op("Abs", [x], abs(x.wide))], abs(x.wide) ** -0.5)
        g.op("NotEqual", [i, j], i.array != j.array, "bool")
        g.op("IsFinite", [x], np.ones((4, 5)), "bool")
        g.op("SelectLT", [x, y, y, x], np.maximum(x.wide, y.wide))
        g.op("ElemAny", [x], [1])
        for a, b in ((x, y), (i, j)):
            g.op("Mod", [a, b], np.fmod(a.wide, b.wide))
            g.op("FloorMod", [a, b], np.mod(a.wide, b.wide))
            g.op("FloorDiv", [a, b], a.wide // b.wide)
        self.expect_same_in_onnxruntime(g)

    def test_reductions_slices_and_products(self):
        g = Graph()
        x, m, truths = g.drawn((3, 4, 5)), g.drawn((6, 5)), g.drawn((3, 4), "bool")
        g.op("ReduceSum", [x], [x.wide.sum()], axis=[0, 1, 2], keep_dims=False)
        g.op("ReduceMax", [x], x.wide.max(1, keepdims=True), axis=[-2], keep_dims=True)
        g.op("ReduceAll", [truths], truths.array.all(0), axis=[0], keep_dims=False)
        g.op("Argmin", [x], x.wide.argmin(1), "int32", axis=1)
        g.op("CumSum", [x], x.wide[:, ::-1].cumsum(1)[:, ::-1], axis=1, reverse=True)
        g.op(
            "StridedSlice",
            [x],
            x.wide[1, ::-1, 1:4:2],
            begin=[1, -1, 1],
            end=[2, -9, 4],
            strides=[1, -1, 2],
            shrink_axis_mask=1,
        )
        g.op(
            "PadAkg", [m], np.pad(m.wide, ((1, 0), (2, 3)), constant_values=0.5), head=[1, 2], tail=[0, 3], pad_val=0.5
        )
        g.op("Tile", [m], np.tile(m.wide, (2, 1, 3)), multiples=[2, 1, 3])
        g.op("BatchMatMul", [x, m], x.wide @ m.wide.T, transpose_a=False, transpose_b=True)
        g.op("MatMul", [m, m], m.wide.T @ m.wide, transpose_a=True, transpose_b=False)
        g.split(x, np.split(x.wide, 2, 1), axis=1, output_num=2)
        self.expect_same_in_onnxruntime(g)

    def test_indices_out_of_range_read_zero_and_write_nothing(self):
        g = Graph()
        data, ids = g.drawn((3, 2)), g.given([2, -1, 3, 0], "int32")
        rows, updates = data.wide, g.drawn((4, 2))
        g.op("Gather", [data, ids], [rows[2], [0, 0], [0, 0], rows[0]], axis=0)
        sums = [updates.wide[3], [0, 0], updates.wide[0]]
        g.op("UnsortedSegmentSum", [updates, ids], sums, num_segments=3)
        g.op("TensorScatterAdd", [data, ids, updates], rows + sums)
        g.op("GatherNd", [data, g.given([[1, 1], [1, 2]], "int32")], [rows[1, 1], 0])
        self.expect_same_in_onnxruntime(g)

    def test_fractal_nz(self):
        g = Graph()
        a, b = g.random.integers(-4, 4, (32, 48)), g.random.integers(-4, 4, (48, 16))
        row = g.drawn((48,))
        left, right = g.given(tiled(a), layout="FRACTAL_NZ"), g.given(tiled(b), layout="FRACTAL_NZ")
        g.op("Add", [left, row], tiled(a + row.wide), layout="FRACTAL_NZ")
        product = g.op("MatMul", [left, right], tiled(a @ b), layout="FRACTAL_NZ", transpose_a=False, transpose_b=False)
        g.op("TransData", [product], (a @ b)[:30, :15], src_format="FRACTAL_NZ", dst_format="DefaultFormat")
        self.expect_same_in_onnxruntime(g)

    def test_an_overwritten_input_becomes_the_last_output(self):
        g = Graph()
        x, y = g.drawn((2, 3)), g.drawn((2, 3))
        total = g.op("Add", [x, y], x.wide + y.wide)
        g.op("Assign", [x, total], total.wide)
        g.op("Neg", [x], -total.wide)
        self.expect_same_in_onnxruntime(g, more=[total])

    def test_layers_give_the_references_results(self):
        pools = {"kernel_size": 3, "stride": 2}
        for name, attrs, shapes, op in (
            ("nn.MaxPool2d", pools | {"pad_mode": "same"}, [(1, 2, 6, 7)], "MaxPool"),
            ("nn.MaxPool2d", pools | {"data_format": "NHWC"}, [(1, 6, 7, 2)], "MaxPool"),
            ("nn.MaxPool2dExt", pools | {"padding": 1, "ceil_mode": True}, [(2, 6, 7)], "MaxPool"),
            ("nn.AvgPool2dExt", pools | {"padding": 1, "ceil_mode": True}, [(1, 2, 6, 7)], "AveragePool"),
            ("nn.AvgPool2dExt", pools | {"padding": 1, "divisor_override": 5}, [(1, 2, 6, 7)], "AveragePool"),
            ("nn.AvgPool2d", pools | {"pad_mode": "same"}, [(1, 2, 6, 7)], "AveragePool"),
            ("nn.AdaptiveAvgPool2d", {"output_size": [3, 2]}, [(1, 2, 6, 8)], "AveragePool"),
            ("nn.AdaptiveAvgPool2d", {"output_size": [4, 3]}, [(1, 2, 6, 8)], "Gather"),
            ("nn.AdaptiveMaxPool2d", {"output_size": [4, 3], "return_indices": True}, [(1, 2, 6, 8)], "ArgMax"),
            ("nn.ConstantPad2d", {"padding": [-1, 2, 0, 3], "value": 0.5}, [(1, 2, 3, 4)], "Pad"),
            ("nn.ReflectionPad2d", {"padding": [1, 2, 0, 2]}, [(1, 2, 3, 4)], "Concat"),
            ("Softmax", {"axis": [1]}, [(2, 3, 4)], "Softmax"),
            ("GeLU", {}, [(2, 3)], "Tanh"),
            ("SiLU", {}, [(2, 3)], "Sigmoid"),
            ("RmsNorm", {"epsilon": 1e-6}, [(2, 8), (8,)], "Sqrt"),
        ):
            with self.subTest(name, attrs=attrs):
                described = [{"shape": shape, "data_type": "float32"} for shape in shapes]
                self.write("op.json", {"name": name, "attr": attrs, "input_desc": described})
                self.convert("op.json", "-o", "op.onnx")
                self.assertIn(op, [node.op_type for node in onnx.load(self.dir / "op.onnx").graph.node])
                shutil.rmtree(self.dir / "data", ignore_errors=True)
                self.msverify("run", "op.json", "-o", "data")
                inputs = [np.load(self.dir / "data" / f"in{i}.npy") for i in range(len(shapes))]
                for i, got in enumerate(run_onnx(self.dir / "op.onnx", inputs)):
                    np.testing.assert_allclose(got, np.load(self.dir / "data" / f"out{i}.npy"), rtol=1e-5, atol=1e-6)


class Models(ConvertTest):
    def test_onnx_to_a_kernel_and_back(self):
        proto, weights = two_layers()
        self.convert(self.save("m.onnx", proto), "-o", "k.json")
        self.convert("k.json", "-o", "back.ONNX")
        x = np.linspace(-1, 1, 12, dtype="f").reshape(3, 4)
        expected = np.tanh(x @ weights["w1"]) @ weights["w2"]
        np.testing.assert_allclose(run_onnx(self.dir / "back.ONNX", [x])[0], expected, atol=1e-5)

    def test_a_dynamic_batch_stays_dynamic_unless_it_is_fixed(self):
        self.save("m.onnx", two_layers("N")[0])
        for flags, batch in (((), "N"), (("--dim", "N=7"), 7), (("--shape", "x=6,4"), 6)):
            self.convert("m.onnx", "-o", "out.onnx", *flags)
            size = onnx.load(self.dir / "out.onnx").graph.input[0].type.tensor_type.shape.dim[0]
            self.assertEqual(size.dim_param or size.dim_value, batch)

    def test_extract(self):
        self.save("m.onnx", two_layers()[0])
        for part, nodes, first, last in (
            ("a:0:b:0", ["squash"], "a:0", "b:0"),
            ("squash:", ["squash", "second"], "a:0", "y"),
            (":squash", ["first", "squash"], "x", "b:0"),
        ):
            self.assertEqual(self.convert("m.onnx", "-o", "part.onnx", "--extract", part)["verdict"], "pass")
            graph = onnx.load(self.dir / "part.onnx").graph
            self.assertEqual([node.name for node in graph.node], nodes)
            self.assertEqual(([x.name for x in graph.input], [y.name for y in graph.output]), ([first], [last]))
        for part, cause in (("x:nowhere", "'nowhere'"), ("y:a:0", "no node leads"), ("x", "FROM:TO")):
            self.call("msconv", "convert", "m.onnx", "-o", "no.onnx", "--extract", part, status=TROUBLE, says=[cause])

    def test_every_blocker_is_listed_and_nothing_is_written(self):
        nodes = [
            helper.make_node("Mystery", ["x"], ["a"], "foreign", domain="example"),
            helper.make_node("Relu", ["x"], ["b"], "fine"),
            helper.make_node("QuantizeLinear", ["b", "s"], ["c"], "quantise"),
            helper.make_node("DequantizeLinear", ["c", "s"], ["d"], "restore"),
        ]
        self.save("m.onnx", model(nodes, {"x": [2]}, {"a": [2], "d": [2]}, {"s": np.float32(0.1)}))
        (self.dir / "out.json").write_text("the old file")
        report = self.convert("m.onnx", "-o", "out.json", status=FAIL)
        blockers = {found["node"] for found in report["diagnostics"] if found["severity"] == "error"}
        self.assertEqual(blockers, {"foreign", "quantise", "restore"})
        self.assertEqual(sorted(path.name for path in self.dir.iterdir()), ["m.onnx", "out.json"])
        self.assertEqual((self.dir / "out.json").read_text(), "the old file")
        self.convert("m.onnx", "-o", "out.json", "--extract", ":b")

    def test_a_full_disk_leaves_the_old_file(self):
        self.save("m.onnx", two_layers()[0])
        (self.dir / "out.onnx").write_text("old")
        self.call(
            "msconv",
            "convert",
            "m.onnx",
            "-o",
            "out.onnx",
            status=TROUBLE,
            says=["cannot write"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
        self.assertEqual(sorted(path.name for path in self.dir.iterdir()), ["m.onnx", "out.onnx"])
        self.assertEqual((self.dir / "out.onnx").read_text(), "old")

    def test_the_format_comes_from_the_ending_or_from_to(self):
        self.write("k.json", elementwise("Add"))
        self.call("msconv", "convert", "k.json", "-o", "out.bin", status=TROUBLE, says=["--to"])
        report = self.convert("k.json", "-o", "out.bin", "--to", "ONNX", "--no-verify")
        self.assertEqual(report["verdict"], "unverified")
        self.assertEqual(onnx.load_model(self.dir / "out.bin", "protobuf").graph.node[0].op_type, "Add")

    def test_without_the_verifier_nothing_is_passed(self):
        alone = shutil.copy(BIN / "msconv", self.dir)
        self.write("k.json", elementwise("Add"))
        done = subprocess.run(
            [alone, "convert", "k.json", "-o", "k.onnx"], cwd=self.dir, capture_output=True, check=False
        )
        self.assertEqual(done.returncode, TROUBLE)
        self.assertIn(b"--no-verify", done.stderr)
        self.assertFalse((self.dir / "k.onnx").exists())


class Against(ConvertTest):
    def test_a_changed_weight_fails(self):
        self.save("source.onnx", two_layers("N")[0])
        self.case(self.save("same.onnx", two_layers()[0]), "--against", "source.onnx")
        case = self.case(self.save("off.onnx", two_layers(scale=1.001)[0]), "--against", "source.onnx", status=FAIL)
        self.assertEqual(case["failing_nodes"], [{"name": "second", "op": "MatMul"}])
        self.case("off.onnx", "--against", "source.onnx", "--rtol", "0.002")

    def test_the_nodes_whose_weights_or_attributes_differ_are_named_across_formats(self):
        def network(scale=1, pads=(1, 1, 0, 0), epsilon=1e-5):
            random = np.random.default_rng(0)
            weights = {name: random.normal(size=(3, 3, 2, 2)).astype("f") for name in ("w1", "w2")}
            weights |= {name: random.uniform(0.5, 1, 3).astype("f") for name in "gbmv"}
            weights["w1"] *= scale
            nodes = [
                helper.make_node("Conv", ["x", "w1"], ["a"], "conv1", pads=[1, 1, 0, 0]),
                helper.make_node("BatchNormalization", ["a", *"gbmv"], ["n"], "norm", epsilon=epsilon),
                helper.make_node("Conv", ["n", "w2"], ["c"], "conv2", pads=pads),
                helper.make_node("Relu", ["c"], ["y"], "relu"),
            ]
            return model(nodes, {"x": [1, 3, 5, 5]}, {"y": [1, 3, 5, 5]}, weights)

        self.convert(self.save("m.onnx", network()), "-o", "source.mindir")
        for changed, names, cause in (
            (network(scale=1.001), ["conv1"], "'w1' differs by up to 0.001"),
            (network(pads=(0, 0, 1, 1)), ["conv2"], "pads"),
            (network(scale=1.001, epsilon=1e-2), ["conv1", "norm"], "0.01 in place of 1e-05"),
        ):
            case = self.case(self.save("m.onnx", changed), "--against", "source.mindir", status=FAIL)
            self.assertEqual([node["name"] for node in case["failing_nodes"]], names)
            self.assertIn(cause, case["findings"][-1]["message"])

    def test_results_that_are_all_nan_decide_nothing(self):
        self.save("log.onnx", model([helper.make_node("Log", ["x"], ["y"])], {"x": [3]}, {"y": [3]}))
        np.savez(self.dir / "in.npz", x=-np.ones(3, "f"))
        self.case("log.onnx", "--against", "log.onnx", "--inputs", "in.npz", status=UNDECIDED)


class Recognition(ConvertTest):
    def test_a_truncated_encrypted_or_foreign_file_is_called_so(self):
        whole = two_layers()[0].SerializeToString()
        for content, says in (
            (whole[: len(whole) // 2], ["ONNX", "truncated"]),
            (whole[:7], ["truncated"]),
            (b"", ["empty"]),
            (b"\xd8\x5e\x3a\x7f" + bytes(64), ["encrypted", "AES-GCM"]),
            (b"PK\x03\x04" + bytes(64), ["zip"]),
            (b"IMOD" + bytes(300), [".om"]),
            (b"version https://git-lfs.github.com/spec/v1\n", ["Git LFS"]),
            (np.random.default_rng(1).bytes(999), ["not MindIR, ONNX or a GE graph"]),
        ):
            with self.subTest(says):
                (self.dir / "m.onnx").write_bytes(content)
                self.call("msconv", "check", "m.onnx", status=TROUBLE, says=["m.onnx", *says])
