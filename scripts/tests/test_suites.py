"""Large suites: cases side by side, shards, `report merge`, and golden cases as CTest tests."""

import json
import re
import shutil
import subprocess
import unittest

from harness import BIN, FAIL, PASS, ROOT, TROUBLE, UNDECIDED, ProgramTest, elementwise, kernel, node, tensor, validate

COMPARE_SCHEMA, GOLDEN_SCHEMA = "compare-report.schema.json", "golden-change-report.schema.json"
# This chip saturates float16, so on large inputs a product is wrong for a GPU and a maximum is right.
SATURATING = ("--runner", "emulate:ascend910", "--target", "gpu", "--range", "x=300:400", "--range", "y=300:400")


def product(rows, depth, columns):
    a, b, c = tensor("a", (rows, depth)), tensor("b", (depth, columns)), tensor("c", (rows, columns))
    return kernel([a, b], [node("MatMul", [a, b], c, transpose_a=False, transpose_b=False)], [c])


def timeless(report):
    return report | {"cases": [case | {"seconds": 0} for case in report["cases"]]}


class SuiteTest(ProgramTest):
    def write_suite(self, wrong=(), count=12):
        for i in range(count):
            self.write(f"k/{i:02}.json", elementwise("Mul" if i in wrong else "Maximum", (i + 1, 64), "float16"))

    def report(self, *arguments, status=PASS):
        return timeless(json.loads(self.msverify(*arguments, "--json", "-", status=status).stdout))

    def shards(self, count, *arguments, stem="part"):
        names = [f"{stem}{i + 1}.json" for i in range(count)]
        for i, name in enumerate(names):
            self.msverify(*arguments, "--shard", f"{i + 1}/{count}", "--json", name, status=(0, 1, 2, 3))
        return names

    def read(self, name):
        return json.loads((self.dir / name).read_text())

    def merged_as_one_run(self, count, *arguments, status=PASS):
        parts = self.shards(count, *arguments)
        schema = COMPARE_SCHEMA if arguments[0] == "compare" else GOLDEN_SCHEMA
        for part in parts:
            validate(self.read(part), schema)
        merged = self.report("report", "merge", *reversed(parts), status=status)
        self.assertEqual(merged, self.report(*arguments, status=status))
        return merged


class SideBySideTest(SuiteTest):
    def same_as_serial(self, *arguments, status=PASS):
        serial = self.report(*arguments, "--threads", 1, status=status)
        self.assertEqual(self.report(*arguments, status=status), serial)
        return serial

    def test_the_report_lists_files_then_runners_then_draws(self):
        self.write_suite(wrong=(3,), count=5)
        (self.dir / "k/02.json").write_text('{"input_desc": [')
        report = self.same_as_serial(
            "compare", "k", "--runner", "reference", *SATURATING, "--repeat", 2, status=TROUBLE
        )
        self.assertEqual(
            [(case["path"], case["runner"], case["seed"]) for case in report["cases"]],
            [
                (f"k/{i:02}.json", r, seed)
                for i in range(5)
                for r in ("reference", "emulate:ascend910")
                for seed in (0, 1)
            ],
        )

    def test_fail_fast_stops_at_the_first_fail_though_a_later_one_ends_sooner(self):
        self.write_suite(wrong=(5,))
        self.write("k/04.json", elementwise("Mul", (512, 512), "float16"))
        report = self.same_as_serial("compare", "k", *SATURATING, "--fail-fast", status=FAIL)
        self.assertEqual([case["verdict"] for case in report["cases"]], ["pass"] * 4 + ["fail"])
        self.assertEqual(report["totals"]["not_run"], 7)

    def test_cases_that_fit_only_alone_pass_and_one_that_never_fits_is_an_error(self):
        for i in range(6):  # Each has three tensors of 256 KiB, and the fourth has three of 1 MiB.
            self.write(f"k/{i}.json", elementwise("Add", (1024 if i == 3 else 256, 256)))
        report = self.same_as_serial("compare", "k", "--runner", "emulate", "--max-memory", "1M", status=TROUBLE)
        self.assertEqual([case["verdict"] for case in report["cases"]], ["pass"] * 3 + ["error"] + ["pass"] * 2)
        self.assertIn("out of memory", report["cases"][3]["error"])

    def test_a_golden_file_serves_several_threads(self):
        self.write_suite(wrong=(4, 7))
        self.msverify("golden", "record", "k", "-o", "g.h5", *SATURATING[2:])
        self.assertEqual(self.same_as_serial("golden", "check", "g.h5")["totals"]["identical"], 12)
        report = self.same_as_serial("golden", "check", "g.h5", *SATURATING[:2], "--fail-fast", status=FAIL)
        self.assertEqual((len(report["cases"]), report["totals"]["not_run"]), (5, 7))
        files = ("--inputs", "g.h5", "--outputs", "g.h5", "--allow-undecided")
        self.assertEqual(self.same_as_serial("compare", "k", *files)["totals"]["error"], 0)

    def test_a_pipe_goes_to_the_first_case(self):
        arguments = ("compare", "/dev/stdin", "--runner", "emulate", "--repeat", 4)
        done = self.msverify(*arguments, "--json", "-", input=json.dumps(elementwise("Add")), status=TROUBLE)
        self.assertEqual([case["verdict"] for case in json.loads(done.stdout)["cases"]], ["pass"] + ["error"] * 3)
        self.msverify(*arguments, "--shard", "1/2", input="{}", status=TROUBLE, says=["needs a regular file"])


class ShardTest(SuiteTest):
    def paths_by_shard(self, count, *files):
        parts = self.shards(count, "compare", *files, "--runner", "reference")
        return [sorted(case["path"] for case in self.read(part)["cases"]) for part in parts]

    def test_the_split_goes_by_cost_and_not_by_order(self):
        small = [self.write(f"k/small{i}.json", elementwise("Add", (128, 256))) for i in range(4)]
        large = self.write("k/a.json", elementwise("Add", (1024, 256)))
        self.assertEqual(self.paths_by_shard(2, "k"), [[large], small])
        self.assertEqual(self.paths_by_shard(2, small[2], small[0], large, small[3], small[1]), [[large], small])

    def test_a_product_costs_more_than_its_tensors(self):
        others = [self.write(f"k/a{i}.json", elementwise("Add", (320, 256))) for i in range(2)]
        self.assertEqual(self.paths_by_shard(2, *others, self.write("k/z.json", product(256, 256, 256)))[1], others)

    def test_an_empty_shard_passes_and_says_that_it_is_empty(self):
        self.write_suite(count=2)
        self.msverify("compare", "k", *SATURATING, "--shard", "3/3", says=["shard 3/3 is empty"])
        self.msverify("compare", "k", *SATURATING, "--shard", "2/3", says=["2/3 ran 1 of the suite's 2 cases"])
        self.assertEqual(self.merged_as_one_run(4, "compare", "k", *SATURATING)["totals"]["pass"], 2)

    def test_a_bad_shard_is_refused(self):
        self.write_suite(count=1)
        for text in ("0/2", "3/2", "1", "1/0", "/2", "1/2/3", "-1/2", "a/b", "1/100001"):
            self.msverify("compare", "k", *SATURATING, f"--shard={text}", status=TROUBLE, says=[f"'{text}'", "I/N"])

    def test_the_merge_is_the_report_of_one_run(self):
        self.write_suite(wrong=(2,), count=4)
        (self.dir / "k/notes.txt").write_text("no graph")
        arguments = ("compare", "k", "k/01.json", "--runner", "reference", *SATURATING, "--repeat", 3)
        totals = self.merged_as_one_run(3, *arguments, status=FAIL)["totals"]
        self.assertEqual((totals["fail"], totals["skipped_files"]), (3, 1))
        says = ["FAIL  30 cases", "k/02.json, seed 2 against emulate:ascend910 (emulation, not a device)"]
        self.msverify("report", "merge", "part1.json", "part2.json", "part3.json", status=FAIL, says=says)
        self.merged_as_one_run(3, *arguments, "--fail-fast", status=FAIL)

    def test_every_format_is_that_of_one_run(self):
        self.write_suite(wrong=(0, 1, 2), count=3)
        parts = self.shards(2, "compare", "k", *SATURATING)
        for stem, command in {"one": ("compare", "k", *SATURATING), "merged": ("report", "merge", *parts)}.items():
            flags = [f"--{kind}={stem}.{kind}" for kind in ("junit", "csv", "markdown", "html")]
            self.msverify(*command, *flags, status=FAIL)
        for kind in ("junit", "csv", "markdown", "html"):
            one, merged = ((self.dir / f"{stem}.{kind}").read_text() for stem in ("one", "merged"))
            self.assertEqual(re.sub(r' time="[^"]*"', "", merged), re.sub(r' time="[^"]*"', "", one))

    def test_the_merge_has_the_status_of_one_run(self):
        self.write_suite(wrong=(3, 8))
        self.assertEqual(
            len(self.merged_as_one_run(3, "compare", "k", *SATURATING, "--fail-fast", status=FAIL)["cases"]), 4
        )
        self.merged_as_one_run(2, "compare", "k", "absent.json", *SATURATING, status=TROUBLE)

        x, y, z = tensor("x", [8]), tensor("y", [8]), tensor("z", [8])
        steps = [node("Exp", [x], y), node("Sub", [y, y], tensor("d", [8])), node("RealDiv", [x, tensor("d", [8])], z)]
        self.write("blind.json", kernel([x], steps, [z]))
        self.merged_as_one_run(2, "compare", "blind.json", "k/00.json", "--runner", "emulate", status=UNDECIDED)
        self.merged_as_one_run(2, "compare", "blind.json", "k/00.json", "--runner", "emulate", "--allow-undecided")

    def test_shards_may_differ_in_the_order_of_arguments_and_in_resources(self):
        self.write_suite(count=3)
        flags = ("--runner", "emulate", "--repeat", 2)
        files = ["k/00.json", "k/01.json", "k/02.json"]
        self.msverify(
            "compare", *files[::-1], *flags, "--seed", 5, "--shard", "1/2", "--json", "a.json", "--threads", 1
        )
        self.msverify("compare", "--seed", 5, "k", *flags, "--shard", "2/2", "--json", "b.json", "--max-memory", "1G")
        cases = self.report("report", "merge", "a.json", "b.json")["cases"]
        self.assertEqual([(case["path"], case["seed"]) for case in cases], [(f, s) for f in files for s in (5, 6)])

    def test_golden_checks_merge_too(self):
        self.write_suite(wrong=(4, 7))
        self.msverify("golden", "record", "k", "-o", "g.h5", *SATURATING[2:])
        check = ("golden", "check", "g.h5", *SATURATING[:2])
        self.assertEqual(self.merged_as_one_run(3, *check, status=FAIL)["totals"]["changed"], 2)
        self.msverify("report", "merge", "part1.json", "part2.json", "part3.json", status=FAIL, says=["FAIL  07.json"])
        self.assertEqual(self.merged_as_one_run(3, *check, "--fail-fast", status=FAIL)["totals"]["not_run"], 7)
        self.merged_as_one_run(3, *check, "--only", "01", "--only", "09")


class WrongPartTest(SuiteTest):
    COMMAND = ("compare", "k", "--runner", "emulate")

    def setUp(self):
        super().setUp()
        self.write_suite(count=6)
        self.parts = self.shards(3, *self.COMMAND)

    def refused(self, *parts, says):
        self.msverify("report", "merge", *parts, "--json", "merged.json", status=TROUBLE, says=says)
        self.assertFalse((self.dir / "merged.json").exists())

    def foreign(self, *arguments, shard="2/3", says):
        self.msverify(*arguments, "--shard", shard, "--json", "odd.json")
        self.refused("odd.json", "part1.json", "part3.json", says=["odd.json: the part is foreign", says])

    def test_missing_and_repeated(self):
        self.refused("part1.json", says=["shard 2/3 is missing", "shard 3/3 is missing"])
        self.refused("part1.json", "gone.json", "part3.json", says=["gone.json: cannot read", "shard 2/3 is missing"])
        shutil.copy(self.dir / "part2.json", self.dir / "copy.json")
        self.refused(*self.parts, "copy.json", says=["copy.json: shard 2/3 is repeated: part2.json"])

    def test_a_part_is_not_replaced(self):
        self.msverify(
            "report", "merge", *self.parts, "--csv", "./part2.json", status=TROUBLE, says=["must not replace"]
        )
        self.msverify("report", "merge", *self.parts, says=["6 cases: 6 pass"])

    def test_truncated_or_edited(self):
        text, part = (self.dir / "part2.json").read_text(), self.read("part2.json")
        for length in (0, 1, len(text) // 2, len(text) - 2):
            (self.dir / "part2.json").write_text(text[:length])
            self.refused(*self.parts, says=["part2.json:", "damaged"])
        shard = part["shard"]
        shorter = shard | {"positions": shard["positions"][:1], "turns": shard["turns"][:1]}
        edits = {
            "incomplete": {"cases": part["cases"][:1]},
            "account for 5 cases": {
                "cases": part["cases"][:1],
                "shard": shorter,
                "totals": part["totals"] | {"pass": 1},
            },
            "the total 'pass' is 2": {"cases": [case | {"verdict": "fail"} for case in part["cases"]]},
            "4 is not from 1 to 3": {"shard": shard | {"index": 4}},
            "part2.json:1": {"cases": [{"verdict": "pass"}] * 2},
        }
        for says, edit in edits.items():
            self.write("part2.json", part | edit)
            self.refused(*self.parts, says=[says])

    def test_foreign(self):
        self.foreign(*self.COMMAND, shard="2/4", says="a split into 4")
        self.foreign(*self.COMMAND, "--seed", 1, says="other options: --seed 1")
        self.foreign(*self.COMMAND[:3], "reference", says="--runner reference, where part1.json had --runner emulate")
        self.foreign(*self.COMMAND, "k/00.json", says="another suite")
        self.msverify("golden", "record", "k", "-o", "g.h5")
        self.foreign("golden", "check", "g.h5", says="`golden check`")
        self.write("k/05.json", elementwise("Minimum", (6, 64), "float16"))
        self.foreign(*self.COMMAND, says="another suite")
        self.msverify(*self.COMMAND, "--json", "whole.json")
        self.refused(*self.parts, "whole.json", "k/00.json", says=["whole.json: not a part", "k/00.json: not a part"])


CONSUMER = """
cmake_minimum_required(VERSION 3.21)
project(consumer NONE)
enable_testing()
add_executable(msverify::msverify IMPORTED)
set_target_properties(msverify::msverify PROPERTIES IMPORTED_LOCATION [[{program}]])
include([[{module}]])
msverify_add_golden_tests("my suite.h5")
msverify_add_golden_tests("my suite.h5" PREFIX "chip;$<x> " RUNNER emulate:ascend910 ARGS --threads 1
                          PROPERTIES LABELS "slow;device")
"""


@unittest.skipUnless(shutil.which("cmake") and shutil.which("ninja"), "needs CMake and Ninja")
class CTestTest(ProgramTest):
    NAMES = ("-dash.json", "a b.json", "semi;colon.json", 'q"uo\\te ${x} é.json', "sub/[open.json", "sub/wrong]].json")

    def ctest(self, *arguments):
        command = ["ctest", "--test-dir", "the build", "-C", "Release", *arguments]
        return subprocess.run(command, cwd=self.dir, capture_output=True, text=True, check=False)

    def listed(self, *arguments):
        return sorted(
            test["name"] for test in json.loads(self.ctest("--show-only=json-v1", *arguments).stdout)["tests"]
        )

    def configure(self, generator):
        (self.dir / "the source").mkdir()
        text = CONSUMER.format(program=BIN / "msverify", module=ROOT / "cmake" / "MsverifyGolden.cmake")
        (self.dir / "the source/CMakeLists.txt").write_text(text)
        command = ["cmake", "-Werror=dev", "-G", generator, "-S", "the source", "-B", "the build"]
        subprocess.run(command, cwd=self.dir, check=True, stdout=subprocess.DEVNULL)

    def record(self):
        for name in self.NAMES:
            self.write(f"k/{name}", elementwise("Mul" if "wrong" in name else "Maximum", (4, 64), "float16"))
        self.msverify("golden", "record", "k", "-o", "the source/my suite.h5", *SATURATING[2:])

    def test_each_case_is_a_test(self):
        self.configure("Ninja")
        absent = self.ctest("--output-on-failure")
        self.assertNotEqual(absent.returncode, 0)
        self.assertIn("my suite.h5: cannot read", absent.stdout)

        self.record()
        on_chip = sorted(f"chip;$<x> {name}" for name in self.NAMES)
        self.assertEqual(self.listed(), on_chip + sorted(f"my suite/{name}" for name in self.NAMES))
        self.assertEqual(self.listed("-L", "^device$"), on_chip)
        done = self.ctest()
        self.assertIn("1 tests failed out of 12", done.stdout)
        self.assertIn("chip;$<x> sub/wrong]].json (Failed)", done.stdout)

    def test_a_generator_with_several_configurations(self):
        self.configure("Ninja Multi-Config")
        self.record()
        self.assertEqual(len(self.listed()), 12)
