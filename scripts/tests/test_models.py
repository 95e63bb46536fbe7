"""Whole models: composites that a runner computes whole, deep graphs, and the verdict node by node."""

import json
import os
import resource

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from harness import FAIL, PASS, TROUBLE, UNDECIDED, ProgramTest, validate

F32 = np.float32


class Model:
    def __init__(self, x):
        self.x, self.nodes, self.weights = x, [], []

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array, self.x.dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def node(self, op, *operands, **attrs):
        name = f"{op}{len(self.nodes)}"
        inputs = [operand if isinstance(operand, str) else self.weight(operand) for operand in operands]
        self.nodes.append(helper.make_node(op, inputs, [f"/{name}/y"], name, **attrs))
        return f"/{name}/y"

    def save(self, folder):
        kind = helper.np_dtype_to_tensor_dtype(self.x.dtype)
        x = helper.make_tensor_value_info("x", kind, self.x.shape)
        y = helper.make_tensor_value_info(self.nodes[-1].output[0], kind, None)
        graph = helper.make_graph(self.nodes, "test", [x], [y], self.weights)
        onnx.save(
            helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)]), folder / "m.onnx"
        )
        np.savez(folder / "in.npz", x=self.x)


class ModelTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(0)

    def normal(self, *shape, mean=0.0, deviation=1.0):
        return self.random.normal(mean, deviation, shape).astype(F32)

    def judge(self, y, *flags, status=PASS):
        np.savez(self.dir / "out.npz", out0=y)
        return self.case("m.onnx", "--inputs", "in.npz", "--outputs", "out.npz", *flags, status=status)

    def onnxruntime(self, x):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.dir / "m.onnx", options).run(None, {"x": x})[0]


class WholeComposites(ModelTest):
    def single(self, op, x, *weights, **attrs):
        model = Model(x)
        model.node(op, "x", *weights, **attrs)
        model.save(self.dir)

    def accepts(self, x, *algorithms):
        """Each algorithm passes unremarked, as onnxruntime's does, and a fault of 0.1% fails."""
        for y in (*algorithms, self.onnxruntime(x)):
            self.assertEqual(self.judge(y)["findings"], [])
        self.judge(algorithms[0] * x.dtype.type(1.001), status=FAIL)

    def test_batch_norm_folded(self):
        x, mean = self.normal(2, 8, 9, 9, mean=50), self.normal(8, mean=50)
        scale, offset, variance = self.normal(8), self.normal(8, deviation=0.01), np.abs(self.normal(8)) + F32(0.1)
        self.single("BatchNormalization", x, scale, offset, mean, variance)
        scale, offset, mean, variance = (v[:, None, None] for v in (scale, offset, mean, variance))
        root = np.sqrt(variance + F32(1e-5))
        factor = scale * (1 / root)
        self.accepts(x, (x - mean) / root * scale + offset, x * factor + (offset - mean * factor))

    def layer_norm(self, x):
        """In two passes and in one."""
        self.single("LayerNormalization", x, np.ones(x.shape[-1]), np.zeros(x.shape[-1]))
        mean = x.mean(-1, keepdims=True)
        variances = np.square(x - mean).mean(-1, keepdims=True), np.square(x).mean(-1, keepdims=True) - mean * mean
        return [(x - mean) / np.sqrt(np.maximum(variance, 0) + F32(1e-5)) for variance in variances]

    def test_layer_norm(self):
        x = self.normal(8, 768)
        self.accepts(x, *self.layer_norm(x))

    def test_a_one_pass_variance_that_loses_accuracy_passes_with_a_warning(self):
        two_passes, one_pass = self.layer_norm(self.normal(256, 12, mean=60))
        self.assertEqual(self.judge(two_passes)["findings"], [])
        (finding,) = self.judge(one_pass)["findings"]
        self.assertIn("passes only if computed with a one-pass variance", finding["message"])

    def test_a_one_pass_variance_that_loses_all_accuracy_fails(self):
        two_passes, one_pass = self.layer_norm(self.normal(64, 12, mean=3000))
        self.judge(two_passes)
        self.assertIn(
            "a one-pass variance may be the cause", self.judge(one_pass, status=FAIL)["findings"][0]["message"]
        )

    def test_softmax(self):
        x = self.normal(32, 5, deviation=30)
        shifted = x - x.max(-1, keepdims=True)
        e = np.exp(shifted)
        total = e.sum(-1, keepdims=True)
        self.single("Softmax", x)
        self.accepts(x, e / total, e * (1 / total), np.where(e < 1e-38, 0, e / total))
        self.single("LogSoftmax", x)
        self.accepts(x, shifted - np.log(total), x - (x.max(-1, keepdims=True) + np.log(total)))

    def test_sigmoid_and_gelu(self):
        x = np.concatenate([self.normal(4000, deviation=4), F32([-200, -88, 0, 200])])
        with np.errstate(over="ignore"):
            self.single("Sigmoid", x)
            self.accepts(x, 1 / (1 + np.exp(-x)), np.tanh(x / 2) / 2 + F32(0.5))
            inner = x * (F32(0.7978845608) + F32(0.0356774081) * x * x)
            self.single("Gelu", x, approximate="tanh")
            self.accepts(x, x / 2 * (1 + np.tanh(inner)), x / (1 + np.exp(-2 * inner)))

    def test_the_midpoint_has_exact_constants_even_in_float16(self):
        x = self.normal(4, 300, deviation=0.01).astype("float16")
        self.single("LayerNormalization", x, np.ones(300), np.zeros(300))
        wide = x.astype("float64")
        exact = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + F32(1e-5))
        self.msverify("run", "m.onnx", "--inputs", "in.npz", "-o", "run")
        np.testing.assert_array_equal(np.load(self.dir / "run/out0.npy"), exact.astype("float16"))
        self.judge(exact.astype("float16"))


class DeepModels(ModelTest):
    def residual_network(self, blocks=12):
        model, x = Model(self.normal(4, 64)), "x"
        for _ in range(blocks):
            x = model.node("Add", x, model.node("Tanh", model.node("MatMul", x, self.normal(64, 64, deviation=0.125))))
        model.save(self.dir)
        return model

    def test_final_results_alone_are_undecided_but_a_gross_error_is_shown(self):
        y = self.onnxruntime(self.residual_network(30).x)
        for result, remark in [(y, "is close"), (y * F32(1.05), "PROBABLY WRONG"), (y[::-1], "PROBABLY WRONG")]:
            self.assertIn(remark, self.judge(result, status=UNDECIDED)["findings"][0]["message"])
        self.msverify(
            "compare", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npz", status=UNDECIDED, says=["--dump"]
        )
        self.judge(y, "--atol", "1e-3")
        self.judge(y * F32(1.05), "--atol", "1e-3", status=FAIL)

    def test_built_in_runners_are_judged_node_by_node(self):
        model = self.residual_network()
        for runner in ["reference", "emulate:ascend910b"]:
            case = self.case("m.onnx", "--runner", runner)
            self.assertEqual([y["producer"]["name"] for y in case["results"]], [node.name for node in model.nodes])
            self.assertEqual(case["results"][-1]["index"], 0)
            (output,) = case["node_by_node"]["end_to_end"]
            self.assertTrue(0 < output["metrics"]["max_abs_error"] < 1e-3, output)

    def test_all_tensors_hold_each_nodes_result_on_the_saved_inputs(self):
        model = self.residual_network(2)
        self.msverify("run", "m.onnx", "--inputs", "in.npz", "--all-tensors", "-o", "all", says=["tensors.json"])
        index = json.loads((self.dir / "all/tensors.json").read_text())
        validate(index, "tensors.schema.json")
        self.assertEqual([node["name"] for node in index["nodes"]], [node.name for node in model.nodes])
        saved = [*index["inputs"], *(node["outputs"][0] for node in index["nodes"])]
        values = {entry["name"]: np.load(self.dir / "all" / entry["file"]) for entry in saved}
        values |= {weight.name: numpy_helper.to_array(weight) for weight in model.weights}
        for node in index["nodes"]:
            exact = getattr(np, node["op"].lower())(*(values[name].astype("float64") for name in node["inputs"]))
            np.testing.assert_array_equal(values[node["outputs"][0]["name"]], exact.astype(F32))
        np.testing.assert_array_equal(np.load(self.dir / "all/out0.npy"), values[saved[-1]["name"]])

        self.residual_network(1)
        self.msverify("run", "m.onnx", "--all-tensors", "-o", "all")
        self.assertEqual(len(list((self.dir / "all/tensors").iterdir())), 4)
        self.msverify("run", "m.onnx", "--all-tensors", "-o", "m.onnx", status=TROUBLE, says=["m.onnx: cannot write"])

    def test_a_long_chain_needs_no_deep_stack(self):
        model, x = Model(self.normal(2, 2)), "x"
        swap = model.weight([[0, 0.5], [0.5, 0]])
        expected = model.x.astype("float64")
        for _ in range(int(os.environ.get("MSVERIFY_CHAIN", "2000")) // 4):
            x = model.node("Transpose", model.node("Tanh", model.node("Add", x, model.node("MatMul", x, swap))))
            expected = np.tanh(expected + expected[:, ::-1] / 2).T
        model.save(self.dir)

        def small_stack():
            resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))

        self.msverify("run", "m.onnx", "--inputs", "in.npz", "-o", "run", preexec_fn=small_stack)
        np.testing.assert_allclose(np.load(self.dir / "run/out0.npy"), expected, rtol=1e-6)
