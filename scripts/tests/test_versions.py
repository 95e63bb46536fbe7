"""`msverify versions`. The expected changes are those of MindSpore's sources, which docs/releases.md lists."""

import json
import shlex
import unittest

import numpy as np

from harness import FAIL, PASS, ROOT, TROUBLE, UNDECIDED, ProgramTest, kernel, node, tensor, validate

X = (4, 8)
STATUS = {"same": PASS, "rounding": PASS, "changed": FAIL, "error": TROUBLE, "undecided": UNDECIDED}
NORM_AXES = {"begin_norm_axis": 1, "begin_params_axis": 1}
NORM_GRAD = [X, X, (4, 1), (4, 1), (8,)]
ADAM = [X, X, X, *[(1,)] * 6, X]


def call(op, shapes, dtype="float32", process="cpu", results=(), **attrs):
    inputs, outputs = ([{"shape": list(s), "data_type": dtype} for s in each] for each in (shapes, results))
    return {"name": op, "process": process, "attr": attrs, "input_desc": inputs, "output_desc": outputs}


def kinds(file):
    return [change["kind"] for change in file["changes"] if change["kind"] != "warning"]


class VersionsCase(ProgramTest):
    def report(self, *arguments, old, new):
        done = self.msverify("versions", *arguments, "--from", old, "--to", new, "--json", "-", status=(0, 1, 2, 3))
        report = json.loads(done.stdout)
        validate(report, "versions-report.schema.json")
        self.assertEqual(done.returncode, STATUS[report["verdict"]])
        return report

    def versions(self, graph, old, new, verdict, *flags):
        (file,) = self.report(self.write("graph.json", graph), *flags, old=old, new=new)["files"]
        self.assertEqual(file["verdict"], verdict, file)
        if verdict in ("same", "rounding"):
            self.assertNotIn("witness", file)
        return file

    def replay(self, witness):
        """The witness's result under each release, by the commands of the report."""
        results = []
        for command in witness["replay"]:
            words = shlex.split(command)
            self.msverify(*words[1:])
            results.append(np.load(self.dir / words[-1] / f"out{witness['result']}.npy"))
        was, now = (float(result[tuple(witness["position"])]) for result in results)
        self.assertEqual(str(was) != str(now), witness["shows_in_declared_types"])
        return results

    def given(self, witness, position):
        return np.load(self.dir / witness["inputs"] / f"in{position}.npy").astype("float64")


class ChangedFunctionTest(VersionsCase):
    def test_gelu_grad_in_every_type(self):
        for dtype in ("float16", "bfloat16", "float32", "float64"):
            with self.subTest(dtype):
                file = self.versions(call("GeLUGrad", [X] * 3, dtype), "2.1.0", "2.4.0", "changed")
                ((step,),) = (change["steps"] for change in file["changes"])
                self.assertEqual((step["subject"], step["old"], step["new"]), ("constant", "0.134141", "0.134145"))
                witness = file["witness"]
                self.assertEqual(witness["shows_in_declared_types"], dtype in ("float32", "float64"))
                self.replay(witness)
                dy, x = (self.given(witness, i)[tuple(witness["position"])] for i in (0, 1))
                t = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
                gap = dy * 0.5 * x * (1 - t * t) * np.sqrt(2 / np.pi) * 4e-6 * x * x
                self.assertAlmostEqual((witness["new"] - witness["old"]) / gap, 1, places=6)

    def test_a_saved_witness_serves_as_inputs(self):
        graph = call("GeLUGrad", [X] * 3)
        first = self.versions(graph, "2.4.0", "2.1.0", "changed", "-o", "found")["witness"]
        self.assertTrue(first["inputs"].startswith("found/"))
        again = self.versions(graph, "2.4.0", "2.1.0", "changed", "--inputs", first["inputs"])["witness"]
        self.assertEqual(again, first | {"recipe": "as given"})

    def test_bias_add_grad_of_rank_3(self):
        witness = self.versions(call("BiasAddGrad", [(2, 4, 4)]), "2.0.0", "2.10.0", "changed")["witness"]
        for result, axes in zip(self.replay(witness), ((0, 1), (0, 2)), strict=True):
            np.testing.assert_allclose(result, self.given(witness, 0).sum(axes), rtol=1e-6)
        for results, kind, rule in (
            ((), "expanded", "expand.condition"),
            ([(3,)], "expanded", "expand.condition"),
            ([(4,)], "refused", "result.shape"),
        ):
            file = self.versions(call("BiasAddGrad", [(2, 3, 4)], results=results), "2.0.0", "2.10.0", "changed")
            self.assertEqual([(c["kind"], c["rule"]) for c in file["changes"]], [(kind, rule)])
        self.versions(call("BiasAddGrad", [(2, 3, 4, 4)]), "2.0.0", "2.10.0", "same")

    def test_lamb_guard_in_float16_alone(self):
        shapes = [(1,), (1,), (1,), X, X]
        file = self.versions(call("LambApplyWeightAssign", shapes, "float16"), "1.x", "2.0.0", "changed")
        self.assertIn("was -48", file["changes"][0]["message"])
        self.assertTrue(file["witness"]["shows_in_declared_types"])
        self.replay(file["witness"])
        self.versions(call("LambApplyWeightAssign", shapes), "1.x", "2.0.0", "same")

    def test_layer_norm_grad_epsilon_apart_from_its_algebra(self):
        for dtype, process in (("float32", "cuda"), ("float16", "aicore")):
            file = self.versions(
                call("LayerNormGrad", NORM_GRAD, dtype, process, **NORM_AXES), "1.x", "2.1.0", "changed"
            )
            self.assertEqual(kinds(file)[:3], ["function", "default", "rounding"])
            self.assertIn("was 1e-11 and is 1e-12", file["changes"][0]["message"])
            self.assertIn("default of epsilon", file["changes"][1]["message"])
            self.assertTrue(file["witness"]["shows_in_declared_types"])
            self.replay(file["witness"])
            pinned = call("LayerNormGrad", NORM_GRAD, dtype, process, epsilon=1e-5, **NORM_AXES)
            self.versions(pinned, "1.x", "2.1.0", "rounding")

    def test_constant_pad_fill(self):
        for dtype, value in (("float32", "nan"), ("float32", "-inf"), ("float16", 1e9)):
            graph = call("nn.ConstantPad1d", [X], dtype, padding=[1, 1], value=value)
            witness = self.versions(graph, "2.0.0", "2.4.0", "changed")["witness"]
            old, new = self.replay(witness)
            self.assertTrue(np.isnan(old[:, 1:-1]).all())
            np.testing.assert_array_equal(new[:, 1:-1], self.given(witness, 0))
        self.versions(call("nn.ConstantPad1d", [X], padding=[1, 1], value=0.5), "2.0.0", "2.4.0", "rounding")

    def test_a_change_that_only_special_values_show(self):
        for op, shapes in (("ReLU", [(1,)]), ("ReluGrad", [(1,), (1,)]), ("ReLU", [(100, 1000)])):
            witness = self.versions(call(op, shapes), "2.0.0", "2.10.0", "changed")["witness"]
            self.assertEqual((witness["finite_inputs"], witness["old"], witness["new"]), (False, "nan", 0))


class SameFunctionTest(VersionsCase):
    def test_algebra_and_widening_are_rounding(self):
        for graph in (
            call("Adam", ADAM, use_nesterov=False),
            call("Adam", ADAM, "float16", use_nesterov=True),
            call("Adam", [X] * 10, "float64", use_nesterov=False),
            call("Sigmoid", [X], "float16"),
            call("LayerNorm", [X, (8,), (8,)], "float16", "aicore", epsilon=1e-7, **NORM_AXES),
        ):
            with self.subTest(graph["name"]):
                self.assertEqual(kinds(self.versions(graph, "1.x", "2.10.0", "rounding")), ["rounding"])
        self.assertFalse((self.dir / "witnesses").exists())

    def test_primitives_say_so(self):
        arguments = "versions", ROOT / "testdata/kernels/softmax.json", "--from", "1.8.1", "--to", "2.10.0"
        self.msverify(*arguments, says=["SAME", "holds no composite", "1.8.1 is taken as 1.x"])


class RulesTest(VersionsCase):
    def test_operators_and_calls(self):
        norm = call("nn.LayerNormExt", [X, (8,), (8,)], process="aicore", normalized_shape=[8])
        group = call("nn.GroupNorm", [X, (8,), (8,)], num_groups=2, num_channels=8)
        for graph, forwards, backwards, rule in (
            (norm, "added", "removed", "release.op.missing"),
            (group, "accepted", "refused", "norm.rank"),
        ):
            for old, new, kind in (("2.0.0", "2.4.0", forwards), ("2.4.0", "2.0.0", backwards)):
                changes = self.versions(graph, old, new, "changed")["changes"]
                self.assertEqual([(c["kind"], c["rule"], c["op"]) for c in changes], [(kind, rule, graph["name"])])
        self.assertIn("invalid under both", self.versions(norm, "2.0.0", "2.1.0", "error")["error"])

    def test_a_batch_goes_on_and_keeps_witnesses_apart(self):
        for folder in "ab":
            self.write(f"all/{folder}/k.json", call("GeLUGrad", [X] * 3))
        (self.dir / "all/a/cut.json").write_text('{"input_desc": [')
        cut, *files = self.report("all", old="2.1.0", new="2.4.0")["files"]
        self.assertEqual([f["verdict"] for f in (cut, *files)], ["error", "changed", "changed"])
        self.assertEqual(len({f["witness"]["inputs"] for f in files}), 2)

    def test_usage(self):
        releases = "--from", "2.0.0", "--to", "2.1.0"
        self.msverify("versions", *releases, status=TROUBLE, says=["--all"])
        self.msverify("versions", "--op", "Add", *releases, status=TROUBLE, says=["no composite"])
        self.msverify("versions", "--all", "--from", "new", "--to", "2.1.0", status=TROUBLE, says=["unknown MindSpore"])


class WholeGraphTest(VersionsCase):
    def test_each_composite_of_a_kernel_is_judged(self):
        x, y, s, g, z = (tensor(name, X, "float16") for name in "xysgz")
        nodes = [node("Sigmoid", [x], s), node("GeLUGrad", [y, s, s], g), node("Add", [g, x], z)]
        file = self.versions(kernel([x, y], nodes, [z]), "2.0.0", "2.10.0", "changed")
        self.assertEqual([(c["kind"], c["node"]) for c in file["changes"]], [("function", "g"), ("rounding", "s")])
        self.assertFalse(file["witness"]["operator_alone"])

    def test_a_change_that_reaches_no_result_is_not_called_same(self):
        x, s, z = (tensor(name, X) for name in "xsz")
        graph = kernel([x], [node("Tanh", [x], s), node("ReLU", [s], z)], [z])  # Tanh never gives -inf.
        self.versions(graph, "2.0.0", "2.10.0", "undecided")
        self.msverify("versions", "graph.json", "--from", "2.0.0", "--to", "2.10.0", "--allow-undecided")

    def test_sizes_that_no_machine_could_run(self):
        huge = (100_000, 100_000)
        witness = self.versions(call("GeLUGrad", [huge] * 3), "2.1.0", "2.4.0", "changed")["witness"]
        self.assertTrue(witness["operator_alone"])
        self.replay(witness)
        self.versions(call("BiasAddGrad", [(1000, *huge)]), "2.0.0", "2.10.0", "changed")
        self.versions(call("nn.ConstantPad2d", [huge], padding=1, value="inf"), "2.0.0", "2.4.0", "changed")
        self.versions(call("Adam", [huge] * 3 + [(1,)] * 6 + [huge], use_nesterov=False), "2.5.0", "2.7.0", "rounding")

    def test_the_witness_fits_the_file(self):
        for shape, flags, size in (((64, 512), (), 512), ((4, -1), ("--shape", "in0=4,6"), 6)):
            witness = self.versions(call("ReLU", [shape]), "2.0.0", "2.10.0", "changed", *flags)["witness"]
            self.assertEqual((witness["graph"], self.replay(witness)[0].shape[1]), ("graph.json", size))
        self.replay(self.versions(call("GeLUGrad", [(-1, 8)] * 3), "2.1.0", "2.4.0", "changed")["witness"])

    def test_rows_of_the_table(self):
        rows = self.report("--op", "ReLU", "--op", "Gelu", "--op", "Sigmoid", old="2.0.0", new="2.5.0")["operators"]
        self.assertEqual(
            {r["op"]: r["verdict"] for r in rows}, {"GeLU": "same", "ReLU": "changed", "Sigmoid": "rounding"}
        )
        self.replay(rows[1]["findings"][0]["witness"])


if __name__ == "__main__":
    unittest.main()
