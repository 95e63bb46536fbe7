"""What a runner is asked after its first results: further draws for long sums, and inner values after a fail."""

import json
import shlex
import sys

import numpy as np

from harness import FAIL, PASS, TROUBLE, UNDECIDED, ProgramTest, kernel, node, tensor

# Runs graph.json op by op. Its argument is Python that may change the operands `xs` of node `name`.
RUNNER = """
import json, sys
import numpy as np
fault, directory = sys.argv[1:]
open("calls", "a").write("x")
graph = json.load(open(directory + "/more/expanded.json"))
values = {x["tensor_name"]: np.load(f"{directory}/in{i}.npy") for i, (x,) in enumerate(graph["input_desc"])}
wide = lambda x: x.astype("float32")
rules = {"Add": np.add, "Mul": np.multiply, "Exp": np.exp, "Assign": lambda target, x: x,
         "MatMul": lambda a, b: wide(a) @ wide(b), "ReduceSum": lambda x: np.cumsum(wide(x), -1)[..., -1]}
for op in graph["op_desc"]:
    xs = [np.array(x.get("value", values.get(x["tensor_name"])), x["data_type"]) for (x,) in op["input_desc"]]
    (result,) = op["output_desc"]
    name = result["tensor_name"]
    exec(fault)
    values[name] = rules[op["name"]](*xs).astype(result["data_type"]).reshape(result["shape"])
    if op["name"] == "Assign":
        values[op["input_desc"][0][0]["tensor_name"]] = xs[1]
for result in json.load(open(directory + "/more/case.json"))["results"]:
    np.save(f"{directory}/{result['file']}", values[result["name"]])
"""


def constant(value):
    return tensor("c", [1]) | {"value": value}


def long_sum(terms, dtype="float32", rows=1, before=None):
    x, inner, total = tensor("x", [rows, terms], dtype), tensor("inner", [rows, terms]), tensor("sum", [rows], dtype)
    steps = [] if before is None else [node(before[0], [x, *before[1:]], inner)]
    return kernel([x], [*steps, node("ReduceSum", [inner if steps else x], total, axis=[1], keep_dims=False)], [total])


def dropping(terms):
    return f"if name == 'sum': xs[0][..., {terms}] = 0"


class FollowUpTest(ProgramTest):
    def flags(self, description, fault):
        (self.dir / "runner.py").write_text(RUNNER)
        (self.dir / "calls").write_text("")
        return self.write("k.json", description), "--runner", "exec:" + shlex.join([sys.executable, "runner.py", fault])

    def judged(self, description, fault="pass", *more, status=PASS):
        return self.case(*self.flags(description, fault), *more, status=status)

    def calls(self):
        return len((self.dir / "calls").read_text())


def draws_of(case):
    return [(draw["data"], draw["verdict"]) for draw in case["extra_draws"]]


class LongSums(FollowUpTest):
    def test_a_term_dropped_from_a_million_is_caught_and_the_report_says_how(self):
        flags = self.flags(long_sum(2**20), dropping(777_777))
        said = ["extra draw  --data exact, small integers for the sum of 1048576 terms at sum: fail", " exactly"]
        repeat = self.msverify("compare", *flags, status=FAIL, says=said).stdout.splitlines()[-1]
        self.assertTrue(repeat.endswith("--data exact"), repeat)

    def test_a_correct_sum_passes_every_draw(self):
        for dtype in ("float32", "float16"):
            case = self.judged(long_sum(5001, dtype))
            self.assertEqual(draws_of(case), [("exact", "pass"), ("balanced", "pass")])
            self.assertIn("normal", case["inputs"][0]["recipe"])

    def test_a_term_dropped_from_a_product_is_caught(self):
        for dtype in ("float32", "float16"):
            a, b, y = tensor("a", [4, 20_000], dtype), tensor("b", [20_000, 4], dtype), tensor("sum", [4, 4], dtype)
            product = kernel([a, b], [node("MatMul", [a, b], y, transpose_a=False, transpose_b=False)], [y])
            self.assertEqual(draws_of(self.judged(product, dropping(12_345), status=FAIL)), [("exact", "fail")])

    def test_dropped_terms_that_cancel_show_in_the_balanced_draw(self):
        self.msverify("run", self.write("k.json", long_sum(50_000)), "--data", "exact", "-o", "data")
        (x,) = np.load(self.dir / "data" / "in0.npy")
        first = 1000 + np.flatnonzero(x[1000:-1] + x[1001:] == 0)[0]
        case = self.judged(long_sum(50_000), dropping(f"{first}:{first + 2}"), status=FAIL)
        self.assertEqual(draws_of(case), [("exact", "pass"), ("balanced", "fail")])

    def test_terms_that_are_not_whole_are_made_few(self):
        scaled = long_sum(1000, before=("Mul", constant(0.3)))
        case = self.judged(scaled, "if name == 'inner': xs[1] += 2e-6", status=FAIL)
        self.assertEqual(draws_of(case), [("few-terms", "fail")])
        self.assertEqual(case["failing_nodes"], [{"name": "inner", "op": "Mul"}])

    def test_the_families_give_exact_sums(self):
        for family, terms in (("exact", 4097), ("balanced", 4097), ("balanced", 4096)):
            path = self.write("k.json", long_sum(terms, rows=3))
            (result,) = self.case(path, "--runner", "emulate", "--data", family)["results"]
            self.assertEqual(result["sharpness"]["median_radius"], 0)
            self.msverify("run", path, "--data", family, "-o", "data")
            x = np.load(self.dir / "data" / "in0.npy")
            self.assertTrue(np.all(x == np.round(x)) and np.all(x != 0))
            self.assertEqual(np.all(x.sum(1) == 0) and np.all(x[:, : terms // 2] > 0), family == "balanced")

    def test_no_draw_is_made_where_it_cannot_help_or_was_not_left_to_us(self):
        np.savez(self.dir / "in.npz", in0=np.ones((1, 100), "float32"))
        for description, flags in (
            (long_sum(32), []),
            (long_sum(100), ["--data", "normal"]),
            (long_sum(100), ["--inputs", "in.npz"]),
            (long_sum(100), ["--atol", "1"]),
        ):
            with self.subTest(flags=flags):
                self.assertEqual((draws_of(self.judged(description, "pass", *flags)), self.calls()), ([], 1))
        # Its wide radius earns one more run, for the inner values.
        self.assertEqual((draws_of(self.judged(long_sum(100, before=("Exp",)))), self.calls()), ([], 2))

    def test_a_runner_that_breaks_on_an_extra_draw_does_not_pass(self):
        case = self.judged(long_sum(100), "assert np.any(xs[0] % 1)", status=TROUBLE)
        self.assertIn("on the extra draw of --data exact", case["error"])


def update():
    """state = (x * 0.5 + state) * y, and the output is state + x."""
    x, y, state, half, added, product, fake, out = (
        tensor(name, [4, 8]) for name in ("x", "y", "state", "half", "added", "product", "fake", "out")
    )
    nodes = [node("Mul", [x, constant(0.5)], half), node("Add", [half, state], added), node("Mul", [added, y], product)]
    return kernel(
        [x, y, state], [*nodes, node("Assign", [state, product], fake), node("Add", [state, x], out)], [out, fake]
    )


class WrongNodes(FollowUpTest):
    def test_the_wrong_node_is_named_and_not_those_that_read_it(self):
        for name, op in (("half", "Mul"), ("added", "Add"), ("product", "Mul"), ("out", "Add")):
            case = self.judged(update(), f"if name == '{name}': xs[1] *= 1.001", status=FAIL)
            self.assertEqual(case["failing_nodes"], [{"name": name, "op": op}])
            self.assertIn("on the runner's own inputs", case["findings"][0]["message"])

    def test_the_text_still_counts_wrong_results(self):
        flags = self.flags(update(), "if name == 'half': xs[1] *= 1.001")
        self.msverify("compare", *flags, status=FAIL, says=["2 of 2 results are wrong", "half (Mul): is wrong"])

    def test_without_inner_values_that_repeat_the_fail_the_producers_are_named(self):
        is_exposed = "len(graph['output_desc']) > 2"
        for fault in (f"assert not {is_exposed}\nif name == 'half': xs[1] *= 2", f"xs[1] *= 1 if {is_exposed} else 2"):
            case = self.judged(update(), fault, status=FAIL)
            self.assertIn({"name": "out", "op": "Add"}, case["failing_nodes"])
            self.assertNotIn("half", json.dumps(case["failing_nodes"]))


def hidden_step():
    """out = (x * 0.5) * 1e-9 + y, where rounding hides the first product."""
    x, y, half, tiny, out = (tensor(name, [4, 8]) for name in ("x", "y", "half", "tiny", "out"))
    nodes = [
        node("Mul", [x, constant(0.5)], half),
        node("Mul", [half, constant(1e-9)], tiny),
        node("Add", [tiny, y], out),
    ]
    return kernel([x, y], nodes, [out])


class EachNode(FollowUpTest):
    FAULT = "if name == 'half': xs[1] *= 1.00001"

    def test_it_fails_a_node_that_no_result_shows(self):
        self.judged(hidden_step(), self.FAULT)
        case = self.judged(hidden_step(), self.FAULT, "--each-node", status=FAIL)
        self.assertEqual(case["failing_nodes"], [{"name": "half", "op": "Mul"}])
        self.assertIn("--each-node", case["repeat"])

    def test_a_node_that_is_right_alone_does_not_fail(self):
        case = self.judged(hidden_step(), self.FAULT.replace(":", " and len(graph['op_desc']) > 1:"), "--each-node")
        self.assertIn("3 of 3 nodes", case["findings"][0]["message"])

    def test_it_does_not_pass_what_the_runner_would_not_show(self):
        self.judged(hidden_step(), "assert len(graph['output_desc']) == 1", "--each-node", status=TROUBLE)
        self.msverify("compare", "k.json", "--outputs", ".", "--each-node", status=TROUBLE, says=["needs a runner"])

    def test_an_undecided_kernel_is_looked_into_unasked(self):
        x, half, minus, out = (tensor(name, [4, 8]) for name in ("x", "half", "minus", "out"))
        nodes = [node("Mul", [x, constant(0.3)], half), node("Mul", [x, constant(-0.3)], minus)]
        cancelling = kernel([x], [*nodes, node("Add", [half, minus], out)], [out])
        self.judged(cancelling, status=UNDECIDED)
        case = self.judged(cancelling, "if name != 'out': xs[1] *= 1.001", status=FAIL)
        self.assertEqual([each["name"] for each in case["failing_nodes"]], ["half", "minus"])


class WideRadii(FollowUpTest):
    """Rounding 1000 + step moves it by up to 2^-15, which is 512 ULP of a result near 1."""

    def cancelling(self, step, *operands):
        x, inner, raised, out = (tensor(name, [4, 8]) for name in ("x", "inner", "raised", "out"))
        nodes = [node(step, [x, *operands], inner), node("Add", [inner, constant(1000)], raised)]
        return kernel([x], [*nodes, node("Add", [raised, constant(-1000)], out)], [out])

    FAULT = "if name == 'inner': xs[0][xs[0] < 0] *= 1.000002"

    def test_a_pass_with_a_wide_radius_is_looked_into_unasked(self):
        description = self.cancelling("Mul", constant(0.3))
        self.assertEqual((self.judged(description)["findings"], self.calls()), ([], 2))
        case = self.judged(description, self.FAULT, status=FAIL)
        self.assertEqual(case["failing_nodes"], [{"name": "inner", "op": "Mul"}])

    def test_a_narrow_radius_or_chosen_inputs_mean_one_run(self):
        for description, flags in ((hidden_step(), []), (self.cancelling("Mul", constant(0.3)), ["--data", "normal"])):
            self.judged(description, "pass", *flags)
            self.assertEqual(self.calls(), 1)

    def test_a_kernel_that_shows_no_inner_values_keeps_its_pass(self):
        self.judged(self.cancelling("Mul", constant(0.3)), "assert len(graph['output_desc']) == 1")

    def test_a_function_that_no_result_shows_to_be_coarse_fails_only_on_request(self):
        self.judged(self.cancelling("Exp"), self.FAULT)
        self.judged(self.cancelling("Exp"), self.FAULT, "--each-node", status=FAIL)


class LostNan(FollowUpTest):
    def test_a_nan_that_is_lost_after_a_sum_of_squares_is_caught(self):
        x, squares, total, out = (
            tensor("x", [8, 20]),
            tensor("squares", [8, 20]),
            tensor("sum", [8]),
            tensor("out", [8]),
        )
        nodes = [node("Mul", [x, x], squares), node("ReduceSum", [squares], total, axis=[1], keep_dims=False)]
        graph = kernel([x], [*nodes, node("Mul", [total, constant(0.5)], out)], [out])
        self.assertIn("some NaN", self.judged(graph, "pass", "--data", "nan")["inputs"][0]["recipe"])
        case = self.judged(graph, "if name == 'out': xs[0][np.isnan(xs[0])] = 0", "--data", "nan", status=FAIL)
        self.assertEqual(case["failing_nodes"], [{"name": "out", "op": "Mul"}])
