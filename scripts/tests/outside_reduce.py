"""Sweeps every operator, and runs the scripts of reduced cases in real MindSpore."""

import os
import subprocess
import unittest

from harness import FAIL, PASS, UNDECIDED
from test_reduce import ReduceTest, single
from test_sweep import SweepTest

NEWEST = os.environ.get("MSVERIFY_MINDSPORE_2_10_0")
OLDEST = os.environ.get("MSVERIFY_MINDSPORE_2_0_0")


class EveryOperator(SweepTest):
    def test_each_has_legal_cases_that_the_emulation_passes(self):
        report = self.sweep("*", "--runner", "emulate", "--count", 6, status=(PASS, UNDECIDED))
        self.assertGreater(len(report["sweep"]["operators"]), 750)
        self.assertLess(report["totals"]["undecided"], report["totals"]["pass"] / 100)


@unittest.skipUnless(NEWEST and OLDEST, "needs both MindSpore releases")
class Script(ReduceTest):
    def test_a_coarse_tanh_shows_in_the_release_that_has_it(self):
        reduced = self.reduce(self.write("k.json", single("Tanh", [20, 50])), f"mindspore:{NEWEST}", "--data", "large")
        self.assertLessEqual(reduced["after"]["elements"], 32)
        for python, status in ((NEWEST, FAIL), (OLDEST, PASS)):
            done = subprocess.run([python, "r/reproduce.py"], cwd=self.dir, capture_output=True, text=True, check=False)
            self.assertEqual(done.returncode, status, done.stderr)
            self.assertIn(("FAIL" if status else "PASS") + "  MindSpore", done.stdout)
