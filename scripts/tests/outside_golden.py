"""Golden files and accuracy profiles against real MindSpore releases and recorded AKG runs."""

import csv
import json
import os
import unittest

import numpy as np

from harness import FAIL, PASS, SHARED, UNDECIDED, ProgramTest, elementwise, validate

OLD, NEW = (os.environ.get(f"MSVERIFY_MINDSPORE_{release}") for release in ("2_0_0", "2_10_0"))
AKG_RUNS = SHARED / "corpus" / "akg-runs"


@unittest.skipUnless(OLD and NEW, "needs MindSpore 2.0.0 and 2.10.0")
class Releases(ProgramTest):
    def test_a_suite_from_one_release_shows_what_the_other_changed(self):
        def operator(name, *shapes, **attributes):
            inputs = [{"shape": shape, "data_type": "float32"} for shape in shapes]
            self.write(f"cases/{name}.json", {"name": name, "attr": attributes, "input_desc": inputs})

        for name in ("Add", "Mul", "RealDiv"):
            operator(name, [4096], [4096])
        for name in ("Sqrt", "Erf", "Tanh"):
            operator(name, [4096])
        operator("MatMul", [64, 300], [300, 64], transpose_a=False, transpose_b=False)
        operator("ReduceSum", [16, 3000], axis=[1], keep_dims=False)
        operator("Pow", [4096], [4096])
        self.msverify("golden", "record", "cases", "-o", "old.h5", "--runner", f"mindspore:{OLD}")
        done = self.msverify("golden", "check", "old.h5", "--runner", f"mindspore:{NEW}", "--json", "-", status=FAIL)
        report = json.loads(done.stdout)
        validate(report, "golden-change-report.schema.json")

        # Tanh went from 1.2 ULP to over a thousand. Pow went from 0.5 to 1.3, which is rounding.
        cases = {case["name"].removesuffix(".json"): case for case in report["cases"]}
        tanh = cases.pop("Tanh")
        self.assertEqual((tanh["change"], tanh["results"][0]["reference_admits"]), ("changed", "old"))
        self.assertEqual(tanh["accuracy_excuse"]["profiles"], ["mindspore-2.10.0-cpu"])
        self.assertEqual({case["change"] for case in cases.values()}, {"identical", "rounding"})

    def test_each_shipped_profile_accepts_its_runner_on_other_arguments(self):
        random = np.random.default_rng(1)
        for op, low, high in (("Exp", -80, 80), ("Log", 0.01, 4), ("Tanh", -10, 10)):
            self.write(f"cases/{op}.json", elementwise(op, [1 << 16], names="x"))
            np.savez(self.dir / f"{op}.npz", x=random.uniform(low, high, 1 << 16).astype("float32"))
        for runner, profile in (
            (f"mindspore:{OLD}", "mindspore-2.0.0-cpu"),
            (f"mindspore:{NEW}", "mindspore-2.10.0-cpu"),
            (f"akg:{NEW}", "akg-cpu"),
        ):
            with self.subTest(profile):
                cases = self.compare("cases", "--inputs", "{name}.npz", "--runner", runner, status=FAIL)["cases"]
                for case in cases:
                    if case["verdict"] != "pass":
                        excuse = case["accuracy_excuse"]
                        self.assertEqual((excuse["profiles"], excuse["verdict"]), ([profile], "pass"))
                        self.assertEqual(
                            [each["name"] for each in excuse["functions"]], [case["failing_nodes"][0]["op"]]
                        )


@unittest.skipUnless(AKG_RUNS.is_dir(), "needs the corpus")
class RecordedRuns(ProgramTest):
    def test_only_the_inexact_runs_are_excused(self):
        with (AKG_RUNS / "INDEX.tsv").open() as index:
            rows = [row for row in csv.DictReader(index, delimiter="\t") if row["verdict"] != "agrees"]
        self.assertEqual(len(rows), 9)
        for row in rows:
            with self.subTest(row["name"]):
                run = AKG_RUNS / row["name"]
                words = [run / "kernel.json", "--inputs", run, "--outputs", run]
                excuse = self.case(*words, status=FAIL)["accuracy_excuse"]
                if row["verdict"] == "wrong":
                    self.assertIsNone(excuse)
                    self.case(*words, "--accuracy", "akg-cpu", status=FAIL)
                else:
                    self.assertLessEqual({each["name"] for each in excuse["functions"]}, {"Exp", "Tanh"})
                    self.case(*words, "--accuracy", excuse["profiles"][0], status=(PASS, UNDECIDED))
                    self.case(*words, "--accuracy", "akg-cpu", status=(PASS, UNDECIDED))


if __name__ == "__main__":
    unittest.main()
