"""`msverify reduce`, on faults that are planted in a back end."""

import ast
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

from graphs import Graph
from harness import BIN, FAIL, PASS, TROUBLE, UNDECIDED, ProgramTest, elementwise, kernel, node, tensor, validate
from onnx_models import model, op, value


def faulty(*fault):
    script = Path(__file__).with_name("faulty_back_end.py")
    return "exec:" + shlex.join(map(str, (sys.executable, "-SE", script, BIN / "msverify", *fault)))


def single(name, *shapes, **attrs):
    inputs = [{"shape": x, "data_type": "float32"} if isinstance(x, list) else x for x in shapes]
    return {"name": name, "attr": attrs, "input_desc": inputs}


def chain(ops, shape=(6, 40)):
    graph = Graph()
    x = graph.drawn(shape)
    for name in ops:
        x = graph.step(name, x, graph.drawn(shape)) if name in ("Add", "Mul") else graph.step(name, x)
    return kernel([each.desc for each in graph.inputs], graph.nodes, [x.desc])


class ReduceTest(ProgramTest):
    def reduce(self, file, runner, *flags):
        """The reduced case, which must fail again by its own command and by its recorded results."""
        report = json.loads(self.msverify("reduce", file, "--runner", runner, "-o", "r", "--json", "-", *flags).stdout)
        validate(report, "reduce-report.schema.json")
        reduced = report["reduced"]
        self.assertEqual(reduced["case"]["verdict"], report["verdict"])
        status = {"fail": FAIL, "error": TROUBLE}[report["verdict"]]
        self.msverify(*shlex.split(reduced["case"]["repeat"])[1:], status=status)
        if status == FAIL:
            self.msverify("compare", reduced["case"]["path"], "--inputs", "r", "--outputs", "r", status=FAIL)
        return reduced | {"runs": report["runs"]}

    def load(self, name):
        return np.load(self.dir / "r" / name)

    def recorded(self):
        command = [sys.executable, self.dir / "r/reproduce.py", "--recorded"]
        return subprocess.run(command, capture_output=True, text=True, check=False, cwd="/")


class Shrinking(ReduceTest):
    def test_one_node_is_left_and_a_wrong_value_does_not_become_a_crash(self):
        file = self.write("k.json", chain(["Neg", "Mul", "Abs", "Add", "Neg", "Mul", "Neg"]))
        reduced = self.reduce(file, faulty("subtracts", "Add"))
        self.assertEqual(reduced["calls"], ["Add(float32[1,3], float32[1,3])"])  # It crashes on fewer than 3.
        self.assertEqual((reduced["before"]["nodes"], reduced["finished"]), (7, True))
        self.assertCountEqual([self.load(f"in{i}.npy").tolist() for i in (0, 1)], [[[0, 0, 0]], [[1, 1, 1]]])
        self.assertEqual(self.load("expected/out0.npy").tolist(), [[1, 1, 1]])
        self.assertEqual(self.load("out0.npy").tolist(), [[-1, -1, -1]])
        self.assertLess(self.load("expected/radius0.npy").max(), 1e-6)
        done = self.recorded()
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("[0, 0] is -1.0, expected 1.0", done.stdout)
        np.save(self.dir / "r/out0.npy", np.ones((1, 3), "float32"))
        self.assertEqual(self.recorded().returncode, 0)

    def test_a_fault_of_two_nodes_keeps_both(self):
        file = self.write("k.json", chain(["Neg", "Abs", "Neg", "Neg", "Add", "Neg"], (3,)))
        calls = self.reduce(file, faulty("subtracts", "Abs", "Add"))["calls"]
        self.assertEqual([call.split("(")[0] for call in calls], ["Abs", "Add"])

    def test_square_matrices_shrink_to_a_block_and_one(self):
        file = self.write("k.json", single("MatMul", [21, 21], [21, 21]))
        self.assertEqual(
            self.reduce(file, faulty("input-tail", -1, 8))["calls"], ["MatMul(float32[1,9], float32[9,1])"]
        )

    def test_the_one_value_that_matters_is_found(self):
        x = np.full((30, 50), 0.3, "float32")
        x[17, 31] = 7.26
        np.savez(self.dir / "in.npz", in0=x)
        self.reduce(self.write("k.json", single("Neg", [30, 50])), faulty("above", 7.1), "--inputs", "in.npz")
        self.assertEqual(self.load("in0.npy").tolist(), [[np.float32(7.3)]])

    def test_attributes_follow_the_sizes(self):
        file = self.write("k.json", single("nn.LayerNorm", [4, 13], [13], [13], normalized_shape=[13]))
        (call,) = self.reduce(file, faulty("result-tail", -1, 2))["calls"]
        self.assertEqual(call, "nn.LayerNorm(float32[1,3], float32[3], float32[3], normalized_shape=[3])")

    def test_indices_stay_in_range(self):
        file = self.write("k.json", single("Gather", [40, 3], {"shape": [9], "data_type": "int32"}, axis=0))
        self.reduce(file, faulty("with", "Gather", 1))
        self.assertEqual((self.load("in0.npy").shape[0], set(self.load("in1.npy"))), (1, {0}))

    def test_a_model_shrinks_with_its_weights(self):
        nodes = [op("Relu", "x", "a"), op("MatMul", "a,w", "b"), op("Neg", "b", "c"), op("Relu", "c")]
        proto = model(nodes, [value("x", ["N", 6])], weights={"w": np.ones((6, 5), "float32")})
        (self.dir / "m.onnx").write_bytes(proto.SerializeToString())
        reduced = self.reduce("m.onnx", faulty("with", "MatMul", 0), "--dim", "N=4")
        self.assertEqual(reduced["after"], {"nodes": 1, "elements": 2, "not_zero": 0})
        self.assertLessEqual({"graph.onnx", "model.mindir"}, set(reduced["files"]))

    def test_a_crash_stays_the_same_crash(self):
        reduced = self.reduce(self.write("k.json", chain(["Neg", "Abs", "Neg"])), faulty("crash", "Abs"))
        self.assertEqual(reduced["calls"], ["Abs(float32[1,9])"])
        self.assertNotIn("out0.npy", reduced["files"])
        self.assertIn("signal 9", self.recorded().stdout)

    def test_a_term_that_only_a_further_draw_shows(self):
        file = self.write("k.json", single("ReduceSum", [6000]))
        self.assertLess(self.reduce(file, faulty("skips", 2001), "--max-runs", 4)["after"]["elements"], 6000)

    def test_the_budget_holds(self):
        reduced = self.reduce(self.write("k.json", chain(["Neg", "Add"])), faulty("subtracts", "Add"), "--max-runs", 3)
        self.assertEqual((reduced["runs"], reduced["finished"]), (3, False))

    def test_a_tolerance_is_the_radius(self):
        file = self.write("k.json", single("Exp", [40]))
        arguments = ("--runner", faulty("above", 0), "-o", "r", "--atol", 0.25, "--max-runs", 2)
        self.msverify("reduce", file, *arguments, says=["--atol 0.25"])
        self.assertEqual(set(self.load("expected/radius0.npy")), {0.25})


class Folder(ReduceTest):
    def test_nothing_to_reduce(self):
        file = self.write("k.json", elementwise("Add"))
        self.msverify("reduce", file, "--runner", "emulate", "-o", "r", status=TROUBLE, says=["nothing to reduce"])
        self.msverify("reduce", file, "--runner", "exec:./absent", "-o", "r", status=TROUBLE, says=["cannot start"])
        blind = self.write("sum.json", single("ReduceSum", [300000]))
        self.msverify("reduce", blind, "--runner", "reference", "--data", "normal", "-o", "r", status=UNDECIDED)
        illegal = self.write("bad.json", single("Add", [2], [3]))
        self.msverify("reduce", illegal, "--runner", "emulate", "-o", "r", status=FAIL, says=["error:"])
        self.assertFalse((self.dir / "r").exists())

    def test_only_its_own_files_are_replaced(self):
        def reduce(file, **expectations):
            self.msverify("reduce", file, "--runner", faulty("above", -9), "-o", "r", "--max-runs", 1, **expectations)

        binary, unary = self.write("b.json", elementwise("Add")), self.write("u.json", single("Neg", [2]))
        for name in ("graph.json", "files.json", "in7.npy", "expected/out0.npy"):
            self.write(f"r/{name}", "mine")
            reduce(binary, status=TROUBLE, says=[name])
            self.assertEqual((self.dir / "r" / name).read_text(), '"mine"')
            (self.dir / "r" / name).unlink()
        self.write("r/notes.txt", "mine")
        reduce(binary, status=PASS)
        reduce(unary, status=PASS)
        self.assertEqual([(self.dir / "r" / name).exists() for name in ("in1.npy", "notes.txt")], [False, True])
        self.write("r/reproduce.py", "edited")
        reduce(unary, status=TROUBLE, says=["reproduce.py"])

    def test_names_stay_text(self):
        name = '"\'\'\'"""\\\nimport os; os.abort() # é{0}'
        x, y, z = tensor("in1", [3]), tensor("in0_" + name, [3]), tensor(name, [3])
        middle = tensor("in0", [3])
        nodes = [node("Neg", [x], middle), node("Add", [y, middle], z, **{name: name})]
        self.reduce(self.write("k.json", kernel([x, y], nodes, [z])), faulty("subtracts", "Add"))
        tree = ast.parse((self.dir / "r/reproduce.py").read_bytes())
        self.assertIn(name, [each.value for each in ast.walk(tree) if isinstance(each, ast.Constant)])
        self.assertNotIn("abort", [each.attr for each in ast.walk(tree) if isinstance(each, ast.Attribute)])
        self.assertIn(ascii(name), self.recorded().stdout)
