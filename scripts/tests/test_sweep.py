"""`msverify sweep`: what it generates, and that it finds planted faults."""

import json
import shlex
from xml.etree import ElementTree

import onnx

from harness import FAIL, PASS, TROUBLE, ProgramTest, validate
from test_reduce import faulty


class SweepTest(ProgramTest):
    def sweep(self, *arguments, status=PASS):
        """The report, with what the sweep adds to each case merged into it."""
        report = json.loads(self.msverify("sweep", *arguments, "--json", "-", status=status).stdout)
        validate(report, "sweep-report.schema.json")
        validate(report | {"cases": report["cases"][:200]}, "compare-report.schema.json")
        report["cases"] = [a | b for a, b in zip(report["cases"], report["sweep"]["cases"], strict=True)]
        return report


class Generation(SweepTest):
    def test_cases_cover_edges_types_families_and_broadcasts(self):
        cases = self.sweep("Add", "--runner", "emulate")["cases"]
        self.assertEqual(len(cases), 100)
        sizes = {size for case in cases for size in case["results"][0]["shape"]}
        self.assertLessEqual({1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 4099}, sizes)
        dtypes = {case["inputs"][0]["dtype"] for case in cases}
        self.assertLessEqual({"float16", "bfloat16", "float32", "float64", "int8", "uint64", "complex64"}, dtypes)
        self.assertEqual(len({case["data"] for case in cases}), 11)
        self.assertTrue(any(case["inputs"][0]["shape"] != case["inputs"][1]["shape"] for case in cases))
        self.assertFalse((self.dir / "msverify-sweep").exists())

    def test_a_seed_and_a_number_fix_a_case(self):
        def calls(*flags):
            return [case["call"] for case in self.sweep("ReduceSum", "--runner", "reference", *flags)["cases"]]

        usual = calls("--count", 8)
        self.assertEqual(calls("--case", 7), usual[6:7])
        self.assertNotEqual(calls("--count", 8, "--seed", 1), usual)

    def test_every_kind_of_operator_is_saved_as_a_legal_file(self):
        ops = ("GeLU", "nn.MaxPool2d", "ge.Pooling", "ge.Transpose", "onnx.Conv", "CSRTensor.mv", "COOTensor.coalesce")
        cases = self.sweep(*ops, "--runner", "emulate", "--count", 3, "--save-all", "-o", "all")["cases"]
        self.assertEqual([case["op"] for case in cases], [op for op in ops for _ in range(3)])
        self.call("msconv", "check", *(case["file"] for case in cases))

    def test_an_onnx_case_has_an_opset_that_holds_it(self):
        ops = ("onnx.Gelu", "onnx.ReduceMax", "onnx.Upsample")
        for case in self.sweep(*ops, "--runner", "reference", "--count", 2, "--save-all")["cases"]:
            onnx.checker.check_model(self.dir / case["file"], full_check=True)
        self.assertNotIn(
            "complex64", self.sweep("onnx.Abs", "--runner", "reference")["sweep"]["operators"][0]["dtypes"]
        )

    def test_refusals_are_plain(self):
        def refused(*arguments, says):
            self.msverify("sweep", *arguments, status=TROUBLE, says=[says])

        refused("relu", "--runner", "emulate", says="write ReLU")
        refused("StandardNormal", "--runner", "emulate", says="no legal case that can run; its result is random")
        refused("LogicalAnd", "--runner", "emulate", "--dtype", "float32", says="LogicalAnd has no legal case")
        refused("Add", "--runner", "exec:./absent", says="cannot start")
        refused("Add", "--runner", "emulate", "--inputs", ".", says="takes no --inputs")


class Faults(SweepTest):
    def test_a_wrong_last_block_is_found_and_repeats(self):
        plants = [("Mul", "result-tail", -1), ("ReduceSum", "input-tail", -1), ("MatMul", "input-tail", -1)]
        for op, fault, axis in [*plants, ("MatMul", "result-tail", 0), ("MatMul", "result-tail", -1)]:
            for block in (16, 1024) if op == "MatMul" else (16, 128, 1024):
                with self.subTest(op=op, fault=fault, axis=axis, block=block):
                    flags = ("--runner", faulty(fault, axis, block), "--dtype", "float32", "--fail-fast")
                    case = self.sweep(op, *flags, status=FAIL)["cases"][-1]
            self.msverify(*shlex.split(case["repeat"])[1:], status=FAIL)

    def test_a_fail_can_be_reduced_and_reported(self):
        flags = ("--runner", faulty("result-tail", -1, 4), "--count", 1, "--seed", 5, "--junit", "j.xml")
        (case,) = self.sweep("Neg", *flags, status=FAIL)["cases"]
        self.assertEqual(len(ElementTree.parse(self.dir / "j.xml").findall(".//failure")), 1)
        self.msverify(*shlex.split(case["reduce"])[1:], says=["5])"])

    def test_a_declined_type_is_counted_and_not_passed(self):
        flags = ("--runner", faulty("float32-only"), "--count", 6)
        report = self.sweep("Neg", *flags)
        self.assertEqual({case["inputs"][0]["dtype"] for case in report["cases"]}, {"float32"})
        self.assertEqual(report["totals"]["pass"] + report["sweep"]["declined"], 6)
        self.assertIn("unsupported type", report["sweep"]["operators"][0]["declined"][0]["reason"])
        self.assertEqual(self.sweep("Neg", *flags, "--dtype", "float16", status=TROUBLE)["totals"]["pass"], 0)

    def test_a_refusal_of_one_size_is_an_error(self):
        report = self.sweep("Neg", "--runner", faulty("refuses-17"), "--count", 3, "--dtype", "float32", status=TROUBLE)
        self.assertEqual((report["totals"]["error"], report["sweep"]["declined"]), (1, 0))
