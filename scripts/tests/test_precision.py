"""msverify precision. Expected figures come from NumPy in float16."""

import json
import sys

import numpy as np

from harness import FAIL, PASS, ROOT, TROUBLE, elementwise, kernel, node, tensor, validate
from onnx_models import OnnxTest, model, op, value

INFINITE = sys.float_info.max
F16, F32 = np.float16, np.float32


def normal(shape, deviation=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, shape).astype(F32)


def scaled_error(exact, actual):
    exact = exact.astype(float)
    return np.max(np.abs(actual - exact) / np.maximum(np.abs(exact), np.sqrt(np.mean(exact**2))))


def layer_norm(x, epsilon=1e-5):
    """Every step is rounded to the type of x."""
    with np.errstate(all="ignore"):
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + x.dtype.type(epsilon))


def spelled_layer_norm(epsilon):
    steps = [
        op("ReduceMean", "x", "mean", axes=[-1]),
        op("Sub", "x,mean", "centred"),
        op("Pow", "centred,two", "squares"),
        op("ReduceMean", "squares", "variance", axes=[-1]),
        op("Add", "variance,epsilon", "guarded"),
        op("Sqrt", "guarded", "deviation"),
        op("Div", "centred,deviation"),
    ]
    return steps, {"two": F32(2), "epsilon": F32(epsilon)}


def names(report, key="failing_nodes"):
    return [found["name"] for found in report[key]]


def causes(found):
    return [(finding["kind"], finding["place"]) for finding in found["findings"]]


class PrecisionTest(OnnxTest):
    def forecast(self, path, feeds, *flags, status=FAIL):
        np.savez(self.dir / "feeds.npz", **feeds)
        done = self.msverify("precision", path, "--inputs", "feeds.npz", "--json", "-", *flags, status=status)
        report = json.loads(done.stdout)
        validate(report, "precision-report.schema.json")
        self.assertEqual(report["verdict"], "fail" if status == FAIL else "pass")
        return report

    def of_nodes(self, nodes, weights, feeds, *flags, status=FAIL):
        inputs = [value(name, array.shape, array.dtype) for name, array in feeds.items()]
        return self.forecast(self.save(model(nodes, inputs, weights=weights)), feeds, *flags, status=status)


class Overflow(PrecisionTest):
    def test_layer_norm_whose_squares_overflow_is_flagged_though_its_result_is_finite(self):
        x = normal((8, 768), 100)
        self.assertFalse(layer_norm(x.astype(F16)).any())
        for dtype in (F32, F16):
            data = x.astype(dtype)
            nodes = [op("Identity", "x", "same"), op("LayerNormalization", "same,g", "n"), op("Relu", "n")]
            report = self.of_nodes(nodes, {"g": np.ones(768, dtype)}, {"x": data}, "-o", "keep.cfg")
            (found,) = report["failing_nodes"]
            self.assertEqual((found["op"], causes(found)), ("LayerNormalization", [("overflow", "step")]))
            squares = (data - data.astype(float).mean(-1, keepdims=True)) ** 2
            self.assertAlmostEqual(found["findings"][0]["value"] / squares.max(), 1, places=6)
            self.assertEqual(found["error"], 1)
            self.assertEqual((self.dir / "keep.cfg").read_text(), "n\n")
            self.assertEqual(report["end_to_end"][0]["error_all_narrowed"], 1)
            self.assertLess(report["end_to_end"][0]["error_flagged_kept"], 0.002)

    def test_no_target_hides_it_in_mindspore_s_layer_norm(self):
        for dtype in ("float16", "float32"):
            inputs = [tensor("x", (4, 64), dtype), tensor("g", (64,), dtype), tensor("b", (64,), dtype)]
            results = [tensor("y", (4, 64), dtype), tensor("m", (4, 1), dtype), tensor("v", (4, 1), dtype)]
            step = node("LayerNorm", inputs, results[0], begin_norm_axis=1, begin_params_axis=1, epsilon=1e-5)
            step["output_desc"] = [result | {"name": f"output_{i}"} for i, result in enumerate(results)]
            for target, process in (
                ("cpu", "cpu"),
                ("gpu", "cuda"),
                ("ascend310p", "aicore"),
                ("ascend910b", "aicore"),
            ):
                path = self.write("k.json", kernel(inputs, [step], results) | {"process": process})
                feeds = {"x": normal((4, 64)).astype(dtype), "g": np.ones(64, dtype), "b": np.zeros(64, dtype)}
                self.forecast(path, feeds, "--target", target, status=PASS)
                feeds["x"][0, 0] = 400
                (found,) = self.forecast(path, feeds, "--target", target)["failing_nodes"]
                self.assertEqual(causes(found), [("overflow", "step")], target)

    def test_spelled_layer_norm_keeps_the_nodes_that_hold_the_squares(self):
        report = self.of_nodes(*spelled_layer_norm(1e-5), {"x": normal((8, 768), 100)})
        self.assertEqual(names(report), ["squares", "variance"])
        self.assertEqual(
            list(map(causes, report["failing_nodes"])), [[("overflow", "result")], [("overflow", "operand")]]
        )
        self.assertLess(report["end_to_end"][0]["error_flagged_kept"], 0.003)

    def test_range_ends_where_numpy_s_does(self):
        for size in (65519, 65520, -65520, -1e9):
            with np.errstate(over="ignore"):
                overflows = np.isinf(F32(size).astype(F16))
            self.of_nodes([op("Identity", "x")], {}, {"x": F32([1, size])}, status=FAIL if overflows else PASS)

    def test_chip_that_saturates(self):
        feeds = {"x": F32([300, 1])}
        (plain,) = self.of_nodes([op("Mul", "x,x")], {}, feeds, "--target", "ascend910b")["failing_nodes"]
        (saturated,) = self.of_nodes([op("Mul", "x,x")], {}, feeds, "--target", "ascend310p")["failing_nodes"]
        self.assertEqual(plain["error"], INFINITE)
        self.assertAlmostEqual(saturated["error"], 1 - float(np.finfo(F16).max) / 90000)

    def test_weight_is_flagged_even_if_these_inputs_do_not_read_it(self):
        report = self.of_nodes([op("Gather", "w,i")], {"w": F32([1, 1e5])}, {"i": np.int64([0])})
        self.assertEqual(causes(report["failing_nodes"][0]), [("overflow", "weight")])

    def test_harmless_overflows_flag_nothing(self):
        nodes = [op("Sigmoid", "x", "s"), op("Clip", "x,low,high", "c"), op("Add", "s,c")]
        self.of_nodes(nodes, {"low": F32(0), "high": F32(3.4e38)}, {"x": normal(500, 20)}, status=PASS)

    def test_mean_is_divided_in_its_accumulator(self):
        self.of_nodes([op("ReduceMean", "x")], {}, {"x": np.full(70000, 3, F32)}, status=PASS)
        self.of_nodes([op("ReduceSum", "x")], {}, {"x": np.full(70000, 3, F32)})


class Masks(PrecisionTest):
    def test_mask_times_zero_is_nan(self):
        nodes = [op("Mul", "hidden,lowest", "mask"), op("Add", "x,mask", "masked"), op("Softmax", "masked")]
        report = self.of_nodes(nodes, {"lowest": np.finfo(F32).min}, {"x": normal(4), "hidden": F32([0, 0, 1, 1])})
        self.assertEqual(names(report), ["mask"])
        self.assertRegex(report["failing_nodes"][0]["findings"][0]["message"], "becomes -inf .* mask")
        self.assertEqual(report["end_to_end"][0]["error_all_narrowed"], INFINITE)
        self.assertLess(report["end_to_end"][0]["error_flagged_kept"], 0.002)

    def test_added_mask_is_a_note_until_it_covers_a_row(self):
        nodes, feeds = [op("Add", "x,mask", "masked"), op("Softmax", "masked")], {"x": normal((4, 4))}
        report = self.of_nodes(nodes, {"mask": np.triu(np.full((4, 4), -1e9, F32), 1)}, feeds, status=PASS)
        self.assertRegex(report["noted_nodes"][0]["findings"][0]["message"], "'mask' .* becomes -inf")
        report = self.of_nodes(nodes, {"mask": np.triu(np.full((4, 4), -1e9, F32))}, feeds)
        self.assertEqual(names(report), ["masked", "y"])


class Underflow(PrecisionTest):
    def test_epsilon_matters_only_beside_a_row_with_no_variance(self):
        whole = [op("LayerNormalization", "x,g", epsilon=1e-12)], {"g": np.ones(16, F32)}
        for (nodes, weights), name in ((whole, "y"), (spelled_layer_norm(1e-12), "guarded")):
            x = normal((4, 16))
            self.of_nodes(nodes, weights, {"x": x}, status=PASS)
            x[1] = 0
            self.assertTrue(np.isnan(layer_norm(x.astype(F16), 1e-12)).any())
            report = self.of_nodes(nodes, weights, {"x": x})
            self.assertIn(name, names(report))
            self.assertEqual(causes(report["failing_nodes"][0])[0], ("underflow", "weight"))
            self.assertLess(report["end_to_end"][0]["error_flagged_kept"], 0.003)

    def test_tiny_weights(self):
        x, w = normal((4, 8), 1000), normal((8, 8), 1e-7, seed=1)
        (found,) = self.of_nodes([op("MatMul", "x,w")], {"w": w}, {"x": x})["failing_nodes"]
        self.assertEqual(causes(found), [("underflow", "weight")])
        narrowed = (x.astype(F16).astype(F32) @ w.astype(F16).astype(F32)).astype(F16)
        self.assertAlmostEqual(found["error"], scaled_error(x.astype(float) @ w, narrowed), places=3)

    def test_tail_of_a_softmax_matters_only_to_a_logarithm(self):
        feeds = {"x": F32([[0, -1, -30]])}
        self.of_nodes([op("Softmax", "x")], {}, feeds, status=PASS)
        report = self.of_nodes([op("Softmax", "x", "p"), op("Log", "p")], {}, feeds)
        self.assertEqual(names(report), ["p", "y"])
        self.assertLess(report["end_to_end"][0]["error_flagged_kept"], 1e-6)

    def test_loss_that_shows_only_nodes_later(self):
        x = normal((4, 16))
        x[1] *= 3e-5
        report = self.of_nodes(*spelled_layer_norm(0), {"x": x})
        self.assertLessEqual({"squares", "variance", "deviation", "y"}, set(names(report)))
        self.assertEqual(report["end_to_end"][0]["error_all_narrowed"], INFINITE)
        self.assertLess(report["end_to_end"][0]["error_flagged_kept"], 0.003)


class Accuracy(PrecisionTest):
    def test_cancellation_is_ranked_first_and_blames_no_later_node(self):
        a, b = 1000 + normal(64), 1000 + normal(64, seed=1)
        nodes, feeds = [op("Sub", "a,b", "d"), op("Tanh", "d")], {"a": a, "b": b}
        report = self.of_nodes(nodes, {}, feeds)
        self.assertEqual((names(report), names(report, "ranking")), (["d"], ["d", "y"]))
        self.assertEqual(report["failing_nodes"][0]["kinds"], ["accuracy"])
        self.assertAlmostEqual(report["ranking"][0]["error"], scaled_error(a - b, a.astype(F16) - b.astype(F16)))
        self.of_nodes(nodes, {}, feeds, "--tolerance", "0.9", status=PASS)

    def test_bfloat16_has_the_range_but_not_on_every_chip(self):
        nodes, weights = spelled_layer_norm(1e-12)
        self.of_nodes(nodes, weights, {"x": normal((8, 64), 1000)}, "--dtype", "bfloat16", status=PASS)
        flags = ("--dtype", "bfloat16", "--target", "ascend310p")
        self.msverify("precision", "m.onnx", *flags, status=TROUBLE, says=["ascend310p has no bfloat16"])

    def test_nan_in_the_exact_result_is_said_to_be_left_out(self):
        report = self.of_nodes([op("Sqrt", "x")], {}, {"x": F32([-1, 2])}, status=PASS)
        self.assertEqual(report["noted_nodes"][0]["kinds"], ["not_compared"])

    def test_later_nodes_read_what_an_assignment_stored(self):
        x, state, fake, y = (tensor(name, (2,)) for name in ("x", "state", "fake", "y"))
        nodes = [node("Assign", [state, x], fake), node("Mul", [state, state], y)]
        path = self.write("k.json", kernel([x, state], nodes, [y, fake]))
        self.assertEqual(names(self.forecast(path, {"x": F32([300, 1]), "state": F32([1, 1])})), ["y"])


class CommandLine(PrecisionTest):
    def test_empty_list_replaces_an_old_one_and_is_said_to_be_empty(self):
        (self.dir / "keep.cfg").write_text("old\n")
        for name in ("softmax", "momentum", "dynamic_distance"):
            path = ROOT / "testdata" / "kernels" / f"{name}.json"
            self.msverify("precision", path, "--keep-dtype", "keep.cfg", says=["keep.cfg is empty", "not a device"])
        self.assertEqual((self.dir / "keep.cfg").read_text(), "")

    def test_names_that_atc_would_misread_are_left_out(self):
        labels = ["a\nb", " padded", "OpType::Mul", "/layer.0/Neg", "/layer.0/Neg"]
        values = ["x", "v1", "v2", "v3", "v4", "y"]
        nodes = [op("Neg", values[i], values[i + 1], name=label) for i, label in enumerate(labels)]
        report = self.of_nodes(nodes, {}, {"x": F32([1e6])}, "-o", "keep.cfg")
        self.assertEqual((self.dir / "keep.cfg").read_text(), "/layer.0/Neg\n")
        self.assertEqual(report["unlistable_names"], labels[:3])

    def test_bad_requests(self):
        path = self.write("k.json", elementwise("Add"))
        self.msverify("precision", path, "--dtype", "int8", status=TROUBLE, says=["float16, bfloat16"])
        self.msverify("precision", path, "--tolerance", "0", status=TROUBLE, says=["not above 0"])
        self.msverify("precision", path, "-o", path, status=TROUBLE, says=["holds a graph"])
        self.msverify("precision", self.write("bad.json", elementwise("NoSuchOp")), status=TROUBLE, says=["NoSuchOp"])
