"""ONNX's own conformance cases, from Debian's libonnx-testdata.

Each case either gives its expected values or is refused as unsupported. MSVERIFY_ONNX_CASES, a regular expression,
picks cases by name and lists what became of each.
"""

import os
import re
import sys
import tempfile
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from harness import FAIL, PASS, TROUBLE, UNDECIDED, execute

DATA = Path("/usr/share/libonnx-testdata/data")
SUITES = ("node", "pytorch-converted", "pytorch-operator")
PATTERN = os.environ.get("MSVERIFY_ONNX_CASES", "")
CASE_COUNT, LEAST_PASSES = 1049, 750

# Cases whose expected values contradict the standard. They count as neither passed nor wrong.
EXEMPT = {
    r"cast_FLOAT_to_BFLOAT16": "the expected values are truncated, and the standard rounds to nearest",
    r"castlike_(FLOAT_to_BFLOAT16|BFLOAT16_to_FLOAT)(_expanded)?": "input 1 has another shape than the model declares",
    r"maxunpool_export_with_output_shape": "the expected values read the indices in the shape before output_shape",
    r"resize_downsample_scales_(linear|cubic)_align_corners": "the expected values use a length that is not whole",
}

# Cases that pass by ONNX's tolerance, but whose expected values no correct run gives, so that compare fails them.
BEYOND_THE_RADIUS = {r"(blackman|hamming|hann)window.*": "the expected values take 3.1415 for pi"}


def reason_in(table, case):
    return next((reason for pattern, reason in table.items() if re.fullmatch("test_" + pattern, case.name)), None)


def expected_values(path, actual):
    values = numpy_helper.to_array(onnx.load_tensor(path))
    if values.dtype == np.uint16 and actual.dtype == np.float32:  # The bits of bfloat16.
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values


def difference(actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if actual.dtype.kind in "fc":
        same = np.isclose(actual, expected, rtol=1e-3, atol=1e-7, equal_nan=True)  # ONNX's own tolerances.
    else:
        same = actual == expected
    return "" if same.all() else f"holds {actual[~same].flat[0]}, not {expected[~same].flat[0]}"


def outcome(case):
    """A word for what became of the case, and the details."""
    data = case / "test_data_set_0"
    given = [case / "model.onnx", "--inputs", data, "--threads", 1]
    with tempfile.TemporaryDirectory() as out:
        done = execute("msverify", "run", *given, "-o", out)
        said = (done.stdout + done.stderr).replace(str(case), "").strip()
        if done.returncode in (FAIL, TROUBLE) and "unsupported" in said and "internal error" not in said:
            return "refused", said
        if done.returncode == TROUBLE and reason_in(EXEMPT, case):
            return "exempt", said
        if done.returncode != PASS:
            return "broken", f"exit {done.returncode}: {said}"
        for i in range(len(list(data.glob("output_*.pb")))):
            actual = np.load(Path(out) / f"out{i}.npy")
            if fault := difference(actual, expected_values(data / f"output_{i}.pb", actual)):
                return "exempt" if reason_in(EXEMPT, case) else "wrong", f"output {i} {fault}"
    judged = execute("msverify", "compare", *given, "--outputs", data)
    if judged.returncode == PASS or (judged.returncode == FAIL and reason_in(BEYOND_THE_RADIUS, case)):
        return "passed", ""
    return "undecided" if judged.returncode == UNDECIDED else "misjudged", judged.stdout + judged.stderr


@unittest.skipUnless(DATA.is_dir(), "libonnx-testdata is not installed")
class Conformance(unittest.TestCase):
    def test_each_case_passes_or_is_refused(self):
        cases = [case for suite in SUITES for case in sorted((DATA / suite).iterdir()) if re.search(PATTERN, case.name)]
        with ThreadPoolExecutor(1 if PATTERN else os.cpu_count()) as pool:
            outcomes = dict(zip(cases, pool.map(outcome, cases), strict=True))
        counts = Counter(word for word, _ in outcomes.values())
        for case, (word, details) in outcomes.items():
            if PATTERN and word != "passed":
                print(
                    f"{word} {case.name}: {details.splitlines()[0] if word == 'refused' else details}", file=sys.stderr
                )
        print(f"\n{len(cases)} cases: {dict(counts.most_common())}", file=sys.stderr)
        faults = [case.name for case, (word, _) in outcomes.items() if word in ("broken", "wrong", "misjudged")]
        self.assertFalse(faults, "set MSVERIFY_ONNX_CASES to a name for the details")
        if not PATTERN:
            self.assertEqual(len(cases), CASE_COUNT)
            # An undecided case gave the expected values too; its radius is only too wide to vouch for them.
            self.assertGreaterEqual(counts["passed"] + counts["undecided"], LEAST_PASSES)
