"""`msverify run` and `msverify compare`, and the flags that both programs share."""

import json
import os
import pty
import subprocess
import sys

import numpy as np

from harness import FAIL, PASS, TROUBLE, UNDECIDED, ProgramTest, elementwise, kernel, node, tensor, validate


def sum_and_product():
    x, y, total, product = (tensor(name, (4, 5)) for name in ("x", "y", "total", "product"))
    return kernel([x, y], [node("Add", [x, y], total), node("Mul", [x, y], product)], [total, product])


def reciprocal_of_rounding_error():
    """1 / (x * y - x * y): the divisor's ball holds zero."""
    x, y, a, b, gap, z = (tensor(name, (64,)) for name in ("x", "y", "a", "b", "gap", "z"))
    nodes = [node("Mul", [x, y], a), node("Mul", [y, x], b), node("Sub", [a, b], gap), node("Reciprocal", [gap], z)]
    return kernel([x, y], nodes, [z])


class Usage(ProgramTest):
    def test_help_and_version(self):
        for program, command in (("msconv", "check"), ("msverify", "compare"), ("msverify", "run")):
            self.assertRegex(self.call(program, "--version").stdout, rf"^{program} \d+\.\d+\.\d+\n$")
            self.call(program, "--help", says=[command, "Exit status"])
            self.call(program, command, "--help", says=["--ms-version", f"Examples:\n  {program} {command} "])

    def test_mistakes_exit_2_and_say_why(self):
        self.write("k.json", elementwise("Add"))
        emulate = "compare k.json --runner emulate "
        for line, cause in {
            "": "a command is needed",
            "compar k.json": "'compar' is not a command",
            "run k.json": "--output is required",
            "compare k.json": "nothing to judge",
            "compare k.json --runner emulated": "'emulated' is not a runner",
            "compare k.json --runner emulate:z80": "z80",
            "compare k.json --outputs . --repeat 2": "--repeat needs a runner",
            emulate + "--outputs .": "not both",
            emulate + "--colour": "--colour",
            emulate + "--seed -1": "--seed: '-1' is not a whole number",
            emulate + "--seed 1 --seed 2": "only once",
            emulate + "--repeat 0": "--repeat: '0'",
            emulate + "--rtol nan": "not a finite number",
            emulate + "--atol -1": "negative",
            emulate + "--range x=2:1": "low end",
            emulate + "--range w=1:2": "'w'",
            emulate + "--shape x=2,,3": "--shape: ''",
            emulate + "--data noise": "normal",
            emulate + "--target z80": "z80",
            emulate + "--accuracy absent": "absent",
            emulate + "--max-memory lots": "such as 512M",
            emulate + "--json absent/report.json": "absent/report.json: cannot write",
        }.items():
            with self.subTest(line):
                self.msverify(*line.split(), status=TROUBLE, says=[cause])

    def test_a_failed_write_to_stdout_is_an_error(self):
        with open("/dev/full", "w") as full:
            self.msverify("--help", stdout=full, status=TROUBLE, says=["cannot write to stdout"])

    def test_the_memory_limit(self):
        self.write("k.json", elementwise("Add", (1024, 1024)))
        self.msverify(
            "run", "k.json", "-o", "d", "--max-memory", "6M", status=TROUBLE, says=["--max-memory is 6.0 MiB"]
        )
        self.write("huge.json", elementwise("Add", (1 << 24, 1 << 24)))
        self.msverify("run", "huge.json", "-o", "d", status=TROUBLE, says=["out of memory"])

    def test_colour_follows_the_terminal(self):
        self.write("k.json", elementwise("Add"))
        for no_colour, start in (("", b"\x1b[1;32mPASS"), ("1", b"PASS")):
            reader, terminal = pty.openpty()
            self.addCleanup(os.close, reader)
            self.addCleanup(os.close, terminal)
            environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_colour}
            done = self.msverify("compare", "k.json", "--runner", "reference", stdout=terminal, env=environment)
            self.assertEqual(os.read(reader, len(start)), start)
            self.assertEqual(done.stderr, "")

    def test_names_cannot_steer_the_terminal(self):
        self.write("k.json", elementwise("Add", names=("\x1b[2Jx", "y\nPASS\x9b")))
        text = self.msverify(
            "compare", "k.json", "--runner", "reference", "-v", says=[r"\x1b[2Jx", r"y\x0aPASS"]
        ).stdout
        self.assertNotRegex(text, "[\x1b\x9b]")


class Run(ProgramTest):
    def test_results_are_numpys_and_the_report_lists_them(self):
        self.write("k.json", sum_and_product())
        report = json.loads(self.msverify("run", "k.json", "-o", "new/d", "--json", "-").stdout)
        validate(report, "run-report.schema.json")
        x, y, total, product = (np.load(self.dir / entry["file"]) for entry in report["inputs"] + report["results"])
        np.testing.assert_array_equal(total, x + y, strict=True)
        np.testing.assert_array_equal(product, x * y, strict=True)

    def test_the_seed_alone_decides_the_inputs(self):
        self.write("k.json", elementwise("Add", (300, 300)))

        def first_input(*arguments):
            self.msverify("run", "k.json", "-o", "d", *arguments)
            return np.load(self.dir / "d" / "in0.npy")

        np.testing.assert_array_equal(first_input(), first_input("--threads", "1"))
        self.assertFalse(np.array_equal(first_input(), first_input("--seed", "1")))
        ranged = first_input("--range", "x=-3:-2")
        self.assertTrue(-3 <= ranged.min() < ranged.max() <= -2)

    def test_an_invalid_graph_exits_1_and_writes_nothing(self):
        broken = elementwise("Add")
        broken["op_desc"][0]["input_desc"][0][0]["tensor_name"] = "undefined"
        self.msverify("run", self.write("k.json", broken), "-o", "d", status=FAIL, says=["k.json", "undefined"])
        self.assertFalse((self.dir / "d").exists())
        self.assertIn("undefined", self.case("k.json", "--runner", "emulate", status=TROUBLE)["error"])

    def test_chosen_sizes_are_reported(self):
        self.write("k.json", elementwise("Neg", (-1, 3), names="x"))
        self.msverify("run", "k.json", "-o", "d", says=["chosen for dynamic inputs: x ["])
        (chosen,) = self.case("k.json", "--runner", "reference")["inputs"]
        self.assertTrue(chosen["size_chosen"])
        (fixed,) = self.case("k.json", "--runner", "reference", "--shape", "x=9,3")["inputs"]
        self.assertEqual((fixed["shape"], fixed["size_chosen"]), ([9, 3], False))


class Verdicts(ProgramTest):
    FILES = ("k.json", "--inputs", "d", "--outputs", "d")

    def setUp(self):
        super().setUp()
        self.msverify("run", self.write("k.json", sum_and_product()), "-o", "d")
        self.product = np.load(self.dir / "d" / "out1.npy")

    def plant(self, value):
        faulty = self.product.copy()
        faulty[2, 3] = value
        np.save(self.dir / "d" / "out1.npy", faulty)

    def test_a_fault_is_located(self):
        self.plant(self.product[2, 3] * 1.001)
        case = self.case(*self.FILES, status=FAIL)
        self.assertEqual(case["failing_nodes"], [{"name": "product", "op": "Mul"}])
        self.assertEqual([result["verdict"] for result in case["results"]], ["pass", "fail"])
        self.assertEqual((case["results"][1]["worst"]["position"], case["results"][1]["outside"]), ([2, 3], 1))
        text = self.msverify("compare", *self.FILES, status=FAIL, says=["[2,3] is", "5% of elements (1 of 20)"]).stdout
        self.assertTrue(text.startswith("FAIL  k.json against d: 1 of 2 results is wrong\n"), text)
        self.assertLessEqual(len(text.splitlines()), 24)

    def test_the_tolerances_shown_are_the_smallest_that_pass(self):
        self.plant(self.product[2, 3] * 1.001)
        words = self.msverify("compare", *self.FILES, status=FAIL).stdout.split()
        for flag in ("--rtol", "--atol"):
            tolerance = float(words[words.index(flag) + 1])
            self.case(*self.FILES, flag, tolerance)
            self.case(*self.FILES, flag, tolerance * 0.97, status=FAIL)

    def test_an_infinite_ratio_is_a_number(self):
        self.plant(np.nan)
        case = self.case(*self.FILES, status=FAIL)
        self.assertEqual((case["worst_ratio"], case["results"][1]["worst"]["actual"]), (sys.float_info.max, "nan"))

    def test_a_bad_result_is_an_error_and_does_not_hide_a_wrong_one(self):
        self.plant(1e6)
        path = self.dir / "d" / "out0.npy"
        total = np.load(path)
        for damage, cause in (
            (lambda: np.save(path, total.ravel()), "holds float32[20]"),
            (lambda: np.save(path, total.astype(np.float64)), "holds float64[4,5]"),
            (lambda: path.write_bytes(b""), "too short"),
            (path.unlink, "missing"),
        ):
            with self.subTest(cause):
                damage()
                self.msverify("compare", *self.FILES, "--allow-undecided", status=TROUBLE, says=[cause, "[2,3] is"])
                case = self.case(*self.FILES, status=TROUBLE)
                self.assertEqual((case["verdict"], case["failing_nodes"][0]["name"]), ("error", "product"))

    def test_generated_inputs_are_pointed_out(self):
        self.assertNotIn("GENERATED", self.msverify("compare", *self.FILES).stdout)
        self.msverify("compare", "k.json", "--outputs", "d", says=["2 of 2 inputs GENERATED", "add --inputs d"])
        (self.dir / "d" / "in1.npy").unlink()
        self.msverify("compare", *self.FILES, says=["1 of 2 inputs GENERATED (y)"])
        self.assertEqual([entry["source"] for entry in self.case(*self.FILES)["inputs"]], ["d/in0.npy", None])

    def test_undecided(self):
        arguments = (self.write("u.json", reciprocal_of_rounding_error()), "--runner", "reference", "--data", "normal")
        self.assertEqual(self.case(*arguments, status=UNDECIDED)["verdict"], "undecided")
        self.assertEqual(self.case(*arguments, "--allow-undecided")["verdict"], "undecided")

    def test_a_graph_with_no_result_never_passes(self):
        self.write("none.json", sum_and_product() | {"output_desc": []})
        self.assertEqual(self.case("none.json", "--runner", "reference", status=TROUBLE)["results"], [])


class Emulation(ProgramTest):
    def test_it_is_labelled(self):
        self.write("k.json", elementwise("Add"))
        for command in (("run", "k.json", "-o", "d"), ("compare", "k.json"), ("compare", "k.json", "k.json")):
            self.msverify(*command, "--runner", "emulate", says=["emulate:ascend910b (emulation, not a device)"])

    def test_whose_chip_applies(self):
        self.write("k.json", elementwise("Add"))
        for arguments, expected in {
            "reference": ("reference", None, False),
            "emulate": ("emulate:ascend910b", "ascend910b", True),
            "emulate --target gpu": ("emulate:gpu", "gpu", True),
            "emulate:ascend910c": ("emulate:ascend910_93", "ascend910_93", True),
            "emulate:ascend910 --target gpu": ("emulate:ascend910", "gpu", True),
        }.items():
            case = self.case("k.json", "--runner", *arguments.split())
            self.assertEqual((case["runner"], case["chip"], case["emulated"]), expected)

    def test_one_chip_is_judged_by_another(self):
        self.write("k.json", elementwise("Add", dtype="float16"))
        self.msverify("run", "k.json", "-o", "d", "--range", "x=6e4:6e4", "--range", "y=6e4:6e4")
        self.msverify("run", "k.json", "--inputs", "d", "-o", "d", "--runner", "emulate:ascend910")
        self.assertTrue(np.all(np.load(self.dir / "d" / "out0.npy") == 65504))
        self.case("k.json", "--inputs", "d", "--runner", "emulate:ascend910")
        self.case("k.json", "--inputs", "d", "--runner", "emulate:ascend910", "--target", "gpu", status=FAIL)

    def test_a_chip_without_bfloat16_refuses_it(self):
        self.write("k.json", elementwise("Add", dtype="bfloat16"))
        report = self.compare("k.json", "--runner", "emulate:ascend910", "--runner", "emulate", status=TROUBLE)
        self.assertEqual([case["verdict"] for case in report["cases"]], ["error", "pass"])
        self.assertIn("bfloat16", report["cases"][0]["error"])


class Batches(ProgramTest):
    def test_a_directory_means_its_graph_files_damaged_or_not(self):
        self.write("set/b/deep/add.info", elementwise("Add"))
        self.write("set/no_extension", elementwise("Mul"))
        self.write("set/settings.json", {"threads": 2})
        (self.dir / "set" / "notes.txt").write_text("{ a note")
        (self.dir / "set" / "a_cut.json").write_text('{"compos')
        report = self.compare("set", "--runner", "reference", status=TROUBLE)
        expected = [("set/a_cut.json", "error"), ("set/b/deep/add.info", "pass"), ("set/no_extension", "pass")]
        self.assertEqual([(case["path"], case["verdict"]) for case in report["cases"]], expected)
        text = self.msverify("compare", "set", "--runner", "reference", status=TROUBLE, says=["a_cut.json"]).stdout
        self.assertTrue(text.startswith("ERROR  3 cases: 2 pass, 0 fail, 0 undecided, 1 error; 2 other files"), text)
        self.assertNotIn("add.info", text)

    def test_a_directory_with_no_graph_is_an_error(self):
        self.msverify("compare", ".", "--runner", "reference", status=TROUBLE, says=["no graph file"])

    def test_draws_and_runners(self):
        self.write("k.json", elementwise("Add"))
        report = self.compare("--runner", "reference", "k.json", "--runner", "emulate:cpu", "--repeat", 2, "--seed", 7)
        expected = [("reference", 7), ("reference", 8), ("emulate:cpu", 7), ("emulate:cpu", 8)]
        self.assertEqual([(case["runner"], case["seed"]) for case in report["cases"]], expected)

    def test_fail_fast_and_one_screen(self):
        # Emulation rounds twice, so some element differs from the reference.
        x, y, product, z = (tensor(name, (256,)) for name in ("x", "y", "product", "z"))
        self.write("k.json", kernel([x, y], [node("Mul", [x, y], product), node("Add", [product, x], z)], [z]))
        arguments = ("k.json", "--runner", "emulate", "--rtol", 0, "--repeat", 40)
        totals = self.compare(*arguments, "--fail-fast", status=FAIL)["totals"]
        self.assertEqual((totals["fail"], totals["not_run"]), (1, 39))
        text = self.msverify("compare", *arguments, status=FAIL, says=["40 fail"]).stdout
        self.assertLessEqual(len(text.splitlines()), 24)

    def test_the_repeat_command_repeats_the_case(self):
        flags = "--runner emulate --seed 3 --repeat 2 --data large --range y=-0.1:2 --shape x=7,3 --ms-version 2.1.0"
        for name in ("it's $(a) k.json", "-line\nbreak.json"):
            self.write(name, elementwise("Mul", (-1, 3)))
            done = self.msverify("compare", *flags.split(), "--rtol", "0.001", "--json", "-", "--", name)
            case = json.loads(done.stdout)["cases"][1]
            again = subprocess.run(["bash", "-c", case["repeat"] + " --json -"], cwd=self.dir, capture_output=True)
            self.assertEqual(again.returncode, PASS, again.stderr)
            (repeated,) = json.loads(again.stdout)["cases"]
            for key in ("seed", "ms_version", "inputs", "results", "repeat"):
                self.assertEqual(repeated[key], case[key])
