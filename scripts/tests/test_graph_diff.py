"""`msconv diff` on graphs, and `msconv expand --check`."""

import difflib
import json
import random
import unittest

import numpy as np
import onnx

from harness import FAIL, PASS, ROOT, TROUBLE, ProgramTest, kernel, node, tensor, validate

EXPANSIONS = ROOT / "testdata" / "expansions"


def t(name, dtype="float32"):
    return tensor(name, (4, 4), dtype)


def constant(value, dtype="float32"):
    return tensor("c", [1], dtype) | {"value": value}


def program(steps, inputs="xy", outputs=None, dtype="float32"):
    """A step is (result, operator, operands...), and may end in its attributes. A number is a constant."""
    nodes = []
    for result, op, *operands in steps:
        attrs = operands.pop() if isinstance(operands[-1], dict) else {}
        read = [t(x, dtype) if isinstance(x, str) else constant(x, dtype) for x in operands]
        nodes.append(node(op, read, t(result, dtype), **attrs))
    return kernel([t(x, dtype) for x in inputs], nodes, [t(y, dtype) for y in outputs or [steps[-1][0]]])


STEPS = [
    ("a", "Mul", "x", 0.25),
    ("b", "Exp", "y"),
    ("c1", "Add", "a", "b"),
    ("d", "CumSum", "c1", {"axis": 0}),
    ("e", "Sub", "d", "x"),
    ("f", "Tanh", "e"),
]


def replaced(*steps):
    by_result = {step[0]: step for step in steps}
    return [by_result.get(step[0], step) for step in STEPS]


def random_steps(chance, count):
    names, steps = ["x", "y"], []
    for i in range(count):
        op = chance.choice(["Add", "Mul", "Sub", "Maximum"])
        other = chance.choice(names) if chance.random() < 0.6 else chance.randrange(1, 4) / 4
        steps.append((f"v{i}", op, chance.choice(names[-4:]), other))
        names.append(f"v{i}")
    return steps


def disguised(chance, steps):
    def name(x):
        return f"other_{x}" if isinstance(x, str) else x

    swapped = [(r, op, *(ab if op == "Sub" or chance.random() < 0.5 else ab[::-1])) for r, op, *ab in steps]
    renamed = [(name(r), op, name(a), name(b)) for r, op, a, b in swapped]
    return program(chance.sample(renamed, len(renamed)), ["other_x", "other_y"], [name(steps[-1][0])])


class GraphDiffTest(ProgramTest):
    def changes(self, old, new):
        files = self.write("old.json", old), self.write("new.json", new)
        done = self.call("msconv", "diff", *files, "--json", "-", status=(PASS, FAIL))
        report = json.loads(done.stdout)
        validate(report, "graph-diff-report.schema.json")
        self.assertEqual(done.returncode, FAIL if report["changes"] else PASS)
        self.assertEqual(report["equal"], not report["changes"])
        return [(c["subject"], c["change"], c.get("old_node") or c.get("new_node")) for c in report["changes"]]

    def test_names_and_order_do_not_count_and_one_constant_does(self):
        chance = random.Random(1)
        for count in (5, 40, 40, 40, 1500):
            steps = random_steps(chance, count)
            self.assertEqual(self.changes(program(steps), disguised(chance, steps)), [])
        for _ in range(5):
            steps = random_steps(chance, 40)
            at = chance.randrange(40)
            old, new = ([*steps[:at], (*steps[at][:3], value), *steps[at + 1 :]] for value in (7.0, 8.0))
            self.assertEqual(self.changes(program(old), disguised(chance, new)), [("constant", "changed", f"v{at}")])

    def test_each_change_is_named_alone(self):
        inserted = [*STEPS[:3], ("n", "Neg", "c1"), ("d", "CumSum", "n", {"axis": 0}), *STEPS[4:]]
        for steps, expected in (
            (replaced(("a", "Mul", "x", 0.5)), [("constant", "changed", "a")]),
            (replaced(("b", "Log", "y")), [("node", "changed", "b")]),
            (replaced(("b", "Exp", "x")), [("operand", "changed", "b")]),
            (replaced(("d", "CumSum", "c1", {"axis": 1})), [("attr", "changed", "d")]),
            (replaced(("d", "CumSum", "c1", {"axis": 0, "reverse": True})), [("attr", "added", "d")]),
            (replaced(("e", "Sub", "x", "d")), [("operand", "changed", "e")] * 2),
            (replaced(("b", "Log", "y"), ("f", "Sin", "e")), [("node", "changed", "b"), ("node", "changed", "f")]),
            (replaced(("c1", "TensorAdd", "b", "a"), ("d", "CumSum", "c1", {"axis": [0]})), []),
            (inserted, [("node", "added", "n")]),
        ):
            with self.subTest(expected):
                self.assertEqual(self.changes(program(STEPS), program(steps)), expected)
        self.assertEqual(self.changes(program(inserted), program(STEPS)), [("node", "removed", "n")])

    def test_the_interface_counts(self):
        old = program(STEPS, outputs=["f", "b"])
        self.assertEqual(self.changes(old, program(STEPS, outputs=["b", "f"])), [("output", "changed", None)] * 2)
        self.assertEqual(self.changes(old, program(STEPS)), [("output", "removed", None)])
        wider = json.loads(json.dumps(old).replace("[4, 4]", "[4, 5]"))
        self.assertEqual(self.changes(old, wider), [("input", "changed", None)] * 2)

    def test_reading_before_or_after_an_assignment(self):
        write, read = ("w", "Assign", "x", "y"), ("r", "Exp", "x")
        self.assertNotEqual(
            self.changes(program([read, write], outputs="rw"), program([write, read], outputs="rw")), []
        )

    def test_constants_count_as_written(self):
        for dtype, old, new, differ in (
            ("float16", 0.134141, 0.134145, True),
            ("float32", 1e-11, 1e-12, True),
            ("float16", 0.5, 0.50001, True),
            ("float32", 0.1, 0.10000000149011612, False),
            ("float16", 0.7978845608028564, 0.797885, False),
            ("float16", 0.134145, 0.1341552734375, False),
            ("float32", 2, 2.0, False),
        ):
            with self.subTest(old=old, new=new):
                graphs = (program([("z", "Mul", "x", value)], "x", dtype=dtype) for value in (old, new))
                self.assertEqual(self.changes(*graphs), [("constant", "changed", "z")] if differ else [])

    def test_models_and_their_weights(self):
        def save(path, prefix, weights, alpha):
            x, w, b, p, s, y = (prefix + name for name in "xwbpsy")
            nodes = [
                onnx.helper.make_node("MatMul", [x, w], [p]),
                onnx.helper.make_node("Add", [b, p] if prefix else [p, b], [s]),
                onnx.helper.make_node("LeakyRelu", [s], [y], alpha=alpha),
            ]
            ports = ([onnx.helper.make_tensor_value_info(name, 1, [prefix + "N", 8])] for name in (x, y))
            held = [onnx.numpy_helper.from_array(data, name) for data, name in ((weights, w), (weights[0], b))]
            graph = onnx.helper.make_graph(nodes, "g", *ports, held)
            onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), self.dir / path)

        weights = np.arange(64, dtype="float32").reshape(8, 8)
        save("a.onnx", "", weights, 0.25)
        save("b.onnx", "other_", weights, 0.25)
        weights[2, 3] = np.nextafter(weights[2, 3], np.float32(100))
        save("c.onnx", "other_", weights, 0.5)
        self.call("msconv", "diff", "a.onnx", "b.onnx", says=["equal"])
        said = ["2 changes", "the weight 'w'", "1 of 64 elements; the first, at 19", "alpha was 0.25 and is 0.5"]
        self.call("msconv", "diff", "a.onnx", "c.onnx", status=FAIL, says=said)

    def test_many_replaced_operators(self):
        steps = [(f"v{i}", "Sub", f"v{i - 1}" if i else "x", "y") for i in range(60)]
        others = [(r, "RealDiv" if i % 6 == 1 else op, a, b) for i, (r, op, a, b) in enumerate(steps)]
        expected = [("node", "changed", f"v{i}") for i in range(1, 60, 6)]
        self.assertEqual(self.changes(program(steps), program(others)), expected)

    def test_bad_input(self):
        good = self.write("good.json", program(STEPS))
        (self.dir / "cut.json").write_text(json.dumps(program(STEPS))[:200])
        cycle = self.write("cycle.json", program(replaced(("b", "Exp", "f"))))
        for other, cause in (("cut.json", "json.syntax"), ("absent.json", "absent.json"), (cycle, "cycle")):
            self.call("msconv", "diff", good, other, status=TROUBLE, says=[cause])


class StoredExpansionTest(ProgramTest):
    def test_our_expansions_are_as_stored(self):
        stored = [path for path in sorted(EXPANSIONS.glob("*/*.json")) if path.stem != "request"]
        self.assertGreater(len(stored), 10)
        for path in stored:
            with self.subTest(str(path)):
                request = path.with_stem("request")
                self.call("msconv", "expand", request, "--ms-version", path.stem, "--check", path, "-o", "made.json")
                self.assertEqual((self.dir / "made.json").read_text(), path.read_text())

    def test_a_changed_expansion_fails_and_can_be_updated(self):
        request = EXPANSIONS / "gelu_grad" / "request.json"
        golden = json.loads(request.with_stem("2.1.0").read_text())
        arguments = "msconv", "expand", request, "--check", self.write("golden.json", golden)
        done = self.call(*arguments, status=FAIL, says=["was 0.134141 and is 0.134145"])
        self.assertNotIn("op_desc", done.stdout)
        report = json.loads(self.call(*arguments, "-o", "golden.json", "--json", "-", status=FAIL).stdout)
        validate(report, "expand-report.schema.json")
        self.assertEqual((report["equal"], len(report["changes"])), (False, 1))
        self.call(*arguments, says=["equal"])
        self.call("msconv", "expand", request, "--check", "absent.json", status=TROUBLE)

    def test_more_steps_leave_most_names_alone(self):
        request = json.loads((EXPANSIONS / "layer_norm" / "request.json").read_text())
        texts = [
            self.call("msconv", "expand", self.write("request.json", request), "--ms-version", release).stdout
            for release in ("1.x", "2.1.0")
        ]
        old, new = ([op["output_desc"][0]["tensor_name"] for op in json.loads(x)["op_desc"]] for x in texts)
        self.assertEqual(len(new), len(old) + 6)  # Three casts in and three out.
        kept = sum(block.size for block in difflib.SequenceMatcher(a=old, b=new).get_matching_blocks())
        self.assertGreaterEqual(kept, 4)


if __name__ == "__main__":
    unittest.main()
