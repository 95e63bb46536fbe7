"""Holds the programs against the corpus and the tools in ../shared.

Only kernels whose tensors have at most MSVERIFY_MAX_ELEMENTS elements are run: 2^18 by default, or `all`.
"""

import csv
import json
import math
import os
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BIN, FAIL, PASS, SHARED, TROUBLE, UNDECIDED, execute

CORPUS = SHARED / "corpus"
FOLDERS = (CORPUS / "kernels", CORPUS / "kernels-by-release")
LIMIT = os.environ.get("MSVERIFY_MAX_ELEMENTS", str(2**18))
MAX_ELEMENTS = math.inf if LIMIT == "all" else int(LIMIT)
WRONG_FILE = CORPUS / "kernels" / "cpu" / "Split_fusion_cae7dca5.info"


class CorpusKernel:
    def __init__(self, path):
        root = json.loads(path.read_text())
        nodes = root.get("op_desc") or [root]
        tensors = [tensor for group in root["input_desc"] or [] for tensor in group]
        tensors += [tensor for node in nodes for tensor in node["output_desc"]]
        self.path = path
        self.largest = max(abs(math.prod(tensor["shape"])) for tensor in tensors)


def problems_with_commands(kernel):
    problems = []

    def expect(statuses, program, *arguments):
        done = execute(program, *arguments)
        if done.returncode not in statuses:
            problems.append(f"{kernel.path.name}: {arguments[0]} exited {done.returncode}: {done.stdout}{done.stderr}")

    with tempfile.TemporaryDirectory() as work:
        expanded = Path(work) / "expanded.json"
        expect([PASS], "msconv", "inspect", kernel.path)
        expect([PASS], "msconv", "expand", kernel.path, "-o", expanded)
        expect([PASS], "msconv", "check", expanded)
        if kernel.largest <= MAX_ELEMENTS:
            expect([PASS], "msverify", "run", kernel.path, "-o", work)
            expect([PASS, UNDECIDED], "msverify", "compare", kernel.path, "--inputs", work, "--outputs", work)
    return problems


@unittest.skipUnless(CORPUS.is_dir(), "there is no ../shared")
class OutsideChecks(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        paths = sorted(path for folder in FOLDERS for path in folder.rglob("*") if path.suffix in (".info", ".json"))
        cls.kernels = [CorpusKernel(path) for path in paths if path != WRONG_FILE]

    def run_tool(self, name, *arguments):
        print(flush=True)
        done = subprocess.run([sys.executable, SHARED / "tools" / name, "--bin", BIN, *arguments], check=False)
        self.assertEqual(done.returncode, 0)

    def test_check_accepts_all_but_the_wrong_file(self):
        done = execute("msconv", "check", *FOLDERS, "--json", "-")
        self.assertEqual(done.returncode, FAIL, done.stderr)
        files = json.loads(done.stdout)["files"]
        self.assertEqual(len(files), len(self.kernels) + 1)
        self.assertEqual([file["path"] for file in files if not file["valid"]], [str(WRONG_FILE)])

    def test_expansions_match_the_recorded_replies(self):
        self.run_tool("expansions_vs_recorded.py")

    def test_recorded_operator_calls_are_reproduced(self):
        self.run_tool("recorded_cases.py")

    def test_kernels_agree_with_numpy(self):
        self.run_tool("kernels_vs_numpy.py", FOLDERS[0])

    def test_kernels_by_release_agree_with_numpy(self):
        self.run_tool("kernels_vs_numpy.py", FOLDERS[1])

    def test_emulation_never_fails_and_is_rarely_undecided(self):
        paths = [kernel.path for kernel in self.kernels if kernel.largest <= MAX_ELEMENTS]
        done = execute("msverify", "compare", *paths, "--runner", "emulate:ascend910b", "--json", "-", timeout=None)
        self.assertIn(done.returncode, (PASS, FAIL, TROUBLE, UNDECIDED), done.stderr)
        report = json.loads(done.stdout)
        print(f"\n{len(paths)} kernels: {report['totals']}", flush=True)
        self.assertEqual(len(report["cases"]), len(paths))
        self.assertEqual([case["repeat"] for case in report["cases"] if case["verdict"] in ("fail", "error")], [])
        undecided = [case["path"] for case in report["cases"] if case["verdict"] == "undecided"]
        self.assertLessEqual(len(undecided), 0.01 * len(paths), undecided)

    def test_every_command_works_on_every_kernel(self):
        with ThreadPoolExecutor(2) as pool:
            problems = [problem for found in pool.map(problems_with_commands, self.kernels) for problem in found]
        self.assertEqual(problems, [])

    def test_akg_runs_get_the_verdicts_of_their_index(self):
        with (CORPUS / "akg-runs" / "INDEX.tsv").open() as index:
            rows = list(csv.DictReader(index, delimiter="\t"))
        self.assertEqual({row["verdict"] for row in rows}, {"agrees", "inexact", "wrong"})
        for row in rows:
            with self.subTest(row["name"]):
                run = CORPUS / "akg-runs" / row["name"]
                done = execute("msverify", "compare", run / "kernel.json", "--inputs", run, "--outputs", run)
                allowed = (PASS, UNDECIDED) if row["verdict"] == "agrees" else (FAIL,)
                self.assertIn(done.returncode, allowed, done.stdout + done.stderr)
