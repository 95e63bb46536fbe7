"""Compares two real MindSpore releases, and their AKG, with each other and with the reference.

Every case that does not pass must have a cause that is the framework's own. Any other turns the test red.
"""

import csv
import json
import os
import random
import re
import unittest
from collections import Counter
from pathlib import Path

import numpy as np

from harness import FAIL, PASS, ROOT, SHARED, TROUBLE, UNDECIDED, ProgramTest
from outside_checks import FOLDERS, WRONG_FILE, CorpusKernel

CORPUS = SHARED / "corpus"
PYTHONS = {
    release: os.environ.get("MSVERIFY_MINDSPORE_" + release.replace(".", "_")) for release in ("2.0.0", "2.10.0")
}

# The largest float32 errors that were measured against float64, function by function, rounded up.
COARSE_FUNCTIONS = {
    "mindspore": {"Exp": 400, "Log": {"floor": 4e-6}, "Tanh": {"floor": 1.1e-4}},
    "akg": {"Exp": 2600, "Tanh": {"floor": 1.3e-4}},
}
NO_KERNEL = ("Unsupported data type", "unsupported data type", "Unsupported op")

# MindSpore compiles a kernel for each of these calls, which takes 5 s. MSVERIFY_COMPILED_CALLS=all runs them all.
COMPILED = re.compile(r"COOTensor.to_csr|CSRTensor.(to_coo|sum|mv|mm|mul|div)|CSR[A-Z2]\w+(?<!Tensor)|COO2CSR")
COMPILED_BY_DEFAULT = {"CSRTensor.mv", "CSRTensor.mul", "COO2CSR"}

# By operator: the results in which MindSpore's own kernel may depart from the reference, and why.
WHOLE_OPERATORS = {
    "BatchNorm": ({1, 2, 3, 4, 6}, "statistics unlike its expander's"),
    "BatchNormGrad": ({0, 1}, "takes the variance for its inverse root"),
    "GeLUGrad": ({0}, "the expander of 2.0.0 has a wrong constant"),
    "LogSoftmax": ({0}, "coarse Exp or Log"),
    "MinimumGrad": ({0, 1}, "gives ties to y"),
}


def save_tensors(path, tensors):
    def decode(tensor):
        values = [float(value) if isinstance(value, str) else value for value in tensor["data"]]
        return np.array(values, tensor["data_type"]).reshape(tensor["shape"])

    np.savez(path, **{f"in{i}": decode(tensor) for i, tensor in enumerate(tensors)})


def release_of(case):
    return case["software"].split()[-1]


def wrong_results(case):
    return {result["index"] for result in case["results"] if result["verdict"] != "pass"}


def runnable_calls():
    compiled = set(COMPILED_BY_DEFAULT)
    for path in sorted((CORPUS / "recorded").glob("*.jsonl")):
        for call in map(json.loads, path.read_text().splitlines()):
            name = call["op"]["name"]
            if all(call["observed"].get(release, {}).get("status") != "ok" for release in PYTHONS):
                continue
            if name in compiled or not COMPILED.fullmatch(name) or os.environ.get("MSVERIFY_COMPILED_CALLS") == "all":
                compiled.discard(name)
                yield call


def recorded_cause(case, recorded):
    """Why a recorded call does not pass, or None."""
    release = release_of(case)
    observed = recorded["observed"].get(release, {}).get("status")
    if observed != "ok":
        return f"recorded as {observed}" if case["verdict"] == "error" else None
    if case["fresh_process"] and case["fresh_process"]["verdict"] == "pass":
        return "keeps state between calls"
    wrong = wrong_results(case)
    if recorded["op"]["name"] == "BatchNorm" and wrong and 0 not in wrong:
        return "writes no statistics in inference" if not recorded["op"]["attr"].get("is_training") else None
    return next((each["kind"] for each in recorded.get("disputed", []) if release in each["versions"]), None)


@unittest.skipUnless(CORPUS.is_dir() and all(PYTHONS.values()), "needs ../shared and two MindSpore environments")
class Frameworks(ProgramTest):
    maxDiff = None

    def side_by_side(self, back_end, *arguments):
        runners = [word for python in PYTHONS.values() for word in ("--runner", f"{back_end}:{python}")]
        cases = self.compare(*arguments, *runners, status=(PASS, FAIL, TROUBLE, UNDECIDED))["cases"]
        self.assertEqual([case["error"] for case in cases if not case["software"]], [])
        self.assertEqual([release_of(case) for case in cases], list(PYTHONS) * (len(cases) // 2))
        return cases

    def require_causes(self, cases, cause_of, least_passing):
        causes = [("pass" if case["verdict"] == "pass" else cause_of(case), case) for case in cases]
        counts = Counter((release_of(case), case["verdict"], str(cause)) for cause, case in causes)
        print("", *(f"{count:5}  {', '.join(kind)}" for kind, count in sorted(counts.items())), sep="\n", flush=True)
        self.assertEqual([(case["repeat"], case["error"]) for cause, case in causes if cause is None], [])
        self.assertGreaterEqual(sum(cause == "pass" for cause, _ in causes), least_passing * len(cases))

    def excused_by_coarse_functions(self, back_end, cases):
        """The failing cases, by path and release, that do not fail once the measured errors are allowed."""
        paths = sorted({case["path"] for case in cases if case["verdict"] == "fail"})
        profile = {"functions": {name: {"float32": limit} for name, limit in COARSE_FUNCTIONS[back_end].items()}}
        again = self.side_by_side(back_end, *paths, "--accuracy", self.write("coarse.json", profile))
        return {(case["path"], release_of(case)) for case in again if case["verdict"] in ("pass", "undecided")}

    def test_recorded_calls(self):
        recorded = {}
        for call in runnable_calls():
            recorded[self.write(f"calls/{call['id']}.json", call["op"])] = call
            save_tensors(self.dir / f"calls/{call['id']}.npz", call["inputs"])
        cases = self.side_by_side("mindspore", *recorded, "--inputs", "{dir}/{name}.npz")
        self.require_causes(cases, lambda case: recorded_cause(case, recorded[case["path"]]), least_passing=0.85)

        # ConstantPad's fill is a change of definition, and the biased moving variance a fault of the older release.
        sides = {
            (recorded[case["path"]]["op"]["name"], difference["reference_sides_with"])
            for case in cases
            if case["beside"]
            for difference in case["beside"]["differences"]
        }
        self.assertLessEqual({("nn.ConstantPad2d", "each"), ("nn.BatchNorm2d", "second")}, sides)

    def test_corpus_kernels(self):
        """A seeded sample, and the smallest kernel of each operator."""
        paths = sorted(path for folder in FOLDERS for path in folder.rglob("*.info") if path != WRONG_FILE)
        kernels = sorted(map(CorpusKernel, paths), key=lambda kernel: -kernel.largest)
        smallest = {
            node["name"]: kernel.path
            for kernel in kernels
            if kernel.largest <= 2**20
            for node in json.loads(kernel.path.read_text()).get("op_desc", [])
        }
        sample = random.Random(0).sample([kernel.path for kernel in kernels if kernel.largest <= 2**14], 100)
        cases = self.side_by_side("mindspore", *sorted({*sample, *smallest.values()}))
        excused = self.excused_by_coarse_functions("mindspore", cases)

        def cause_of(case):
            if case["error"]:
                return "no CPU kernel" if any(words in case["error"] for words in NO_KERNEL) else None
            return "coarse Exp, Log or Tanh" if (case["path"], release_of(case)) in excused else None

        self.require_causes(cases, cause_of, least_passing=0.85)

    def test_composites_run_whole(self):
        names = {"DropoutGrad-01", "DropoutGrad-02", "SigmoidGrad-06", "ExpandDims-01", "LayerNorm-03"}
        names |= {"BatchNorm-06", "BatchNormGrad-06", "GeLUGrad-02", "LogSoftmax-02", "MinimumGrad-01"}
        ops = {}
        for pair in map(json.loads, (CORPUS / "expansions" / "2.0.0.jsonl").read_text().splitlines()):
            if pair["id"] in names:
                ops[self.write(pair["id"] + ".json", pair["request"] | {"process": "cpu"})] = pair["request"]["name"]
        self.assertEqual(len(ops), len(names))

        def cause_of(case):
            excused, cause = WHOLE_OPERATORS.get(ops[case["path"]], (set(), None))
            return cause if case["verdict"] == "fail" and wrong_results(case) <= excused else None

        self.require_causes(self.side_by_side("mindspore", *ops), cause_of, least_passing=0.5)

    def test_akg_gets_the_verdicts_of_its_recorded_runs(self):
        with (CORPUS / "akg-runs" / "INDEX.tsv").open() as index:
            verdicts = {row["name"]: row["verdict"] for row in csv.DictReader(index, delimiter="\t")}
        names = ["Adam_nesterov_70fd62e5", "BatchNorm-04", "BiasAdd_Tanh_fusion_8f630564", "Erfc-03"]
        paths = [CORPUS / "akg-runs" / name / "kernel.json" for name in names]
        cases = self.side_by_side("akg", *paths, ROOT / "testdata/operators/gelu_grad.json")
        excused = self.excused_by_coarse_functions("akg", cases)

        def cause_of(case):
            if (case["path"], release_of(case)) in excused:
                return "coarse Exp or Tanh"
            # Its result is that of a first moment which is updated twice.
            if case["path"] == str(paths[0]) and release_of(case) == "2.0.0" and wrong_results(case) == {3}:
                return "reads an input after overwriting it"
            is_known = case["verdict"] == "fail" and verdicts.get(Path(case["path"]).parent.name) == "wrong"
            return "writes a repeated output once" if is_known else None

        self.require_causes(cases, cause_of, least_passing=0.3)
        self.assertEqual(cases[3]["verdict"], "fail")

    def test_models_give_their_recorded_outputs(self):
        for release, python in PYTHONS.items():
            model = CORPUS / "models" / f"two_in_two_out-{release}"
            runner = f"mindspore:{python}"
            self.msverify("run", model / "model.mindir", "--inputs", model, "--runner", runner, "-o", release)
            for name in ("out0.npy", "out1.npy"):
                np.testing.assert_allclose(np.load(self.dir / release / name), np.load(model / name), atol=1e-5)
