"""msverify.assert_matches, from the checkout. outside_packages.py runs it from a wheel."""

import os
import shlex
import subprocess
import sys
import tempfile
from unittest import mock

import numpy as np

from harness import BIN, FAIL, ROOT, ProgramTest, elementwise

sys.path.insert(0, str(ROOT / "python"))
import msverify  # noqa: E402
from msverify import assert_matches  # noqa: E402

X, Y = np.random.default_rng(0).normal(size=(2, 2, 3)).astype(np.float32)


class FrameworkTensor:
    def __init__(self, array, dtype="Float32"):
        self.asnumpy, self.dtype = lambda: array, dtype


class AssertMatches(ProgramTest):
    def setUp(self):
        super().setUp()
        self.scratch = self.dir / "scratch"
        self.scratch.mkdir()
        self.enterContext(mock.patch.dict(os.environ, MSVERIFY_BIN=str(BIN)))
        self.enterContext(mock.patch.object(tempfile, "tempdir", str(self.scratch)))

    def test_every_form_of_operator(self):
        path = self.dir / self.write("sub.json", elementwise("Sub"))
        for op in ("Sub", {"name": "Sub"}, elementwise("Sub"), path, str(path)):
            with self.subTest(op=op):
                self.assertEqual(assert_matches(op, [X, Y], [X - Y])["verdict"], "pass")
                self.assertRaises(AssertionError, assert_matches, op, [X, Y], [Y - X])

    def test_every_form_of_tensors(self):
        assert_matches("Neg", X, -X)
        assert_matches("Neg", (FrameworkTensor(X.T),), FrameworkTensor(-X.T))
        assert_matches("Mul", [X, np.float32(3)], X * 3)
        assert_matches("Sub", {"b": X, "a": Y}, X - Y)
        assert_matches(elementwise("Sub", names=("a/b:0", "c")), {"c": Y, "a/b:0": X}, {"z": X - Y})
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_bfloat16_is_judged_as_such(self):
        one, small = (FrameworkTensor(np.float32([value]), "BFloat16") for value in (1, 2**-10))
        assert_matches("Add", [one, small], one)
        self.assertRaises(AssertionError, assert_matches, "Add", [one.asnumpy(), small.asnumpy()], one.asnumpy())

    def test_attributes(self):
        assert_matches("ReduceSum", X, X.sum(1), axis=(np.int64(1),), keep_dims=False)
        assert_matches("Cast", X, X.astype(np.float16), dst_type=np.float16)
        padded = np.pad(X, [(0, 0), (1, 0)], constant_values=-np.inf)
        assert_matches("nn.ConstantPad1d", X, padded, padding=np.array([1, 0]), value=-np.inf)
        self.assertRaises(TypeError, assert_matches, {"name": "Neg"}, X, -X, axis=1)

    def test_a_mismatch_has_the_report_and_a_command_that_repeats_it(self):
        with self.assertRaisesRegex(AssertionError, r"(?s)^FAIL.*worst") as caught:
            assert_matches("Add", [X, Y], (X + Y) * np.float32(1.0001))
        command = caught.exception.case["repeat"]
        self.assertIn(command, str(caught.exception))
        self.assertEqual(subprocess.run(shlex.split(command), capture_output=True, check=False).returncode, FAIL)
        assert_matches("Add", [X, Y], (X + Y) * np.float32(1.0001), rtol=0.001)

    def test_a_result_of_another_shape_or_type_or_none_is_a_mismatch(self):
        for wrong in (-X.T, -X.astype(np.float64)):
            self.assertRaises(msverify.Mismatch, assert_matches, "Neg", X, wrong)
        self.assertRaises(msverify.Mismatch, assert_matches, "Split", X, [X[:1]], axis=0, output_num=2)

    def test_undecided_is_never_silent(self):
        terms = np.random.default_rng(0).normal(size=(2, 200_000)).astype(np.float32)
        call = ("ReduceSum", terms, terms.sum(1))
        with self.assertRaisesRegex(AssertionError, "^UNDECIDED"):
            assert_matches(*call, axis=[1], keep_dims=False)
        with self.assertWarnsRegex(msverify.UndecidedWarning, "^UNDECIDED"):
            assert_matches(*call, axis=[1], keep_dims=False, allow_undecided=True)

    def test_overwritten_inputs_follow_the_fake_outputs(self):
        kernel = ROOT / "testdata/kernels/momentum.json"
        self.msverify("run", kernel, "-o", "data")
        inputs = [np.load(self.dir / f"data/in{i}.npy") for i in range(4)]
        assert_matches(kernel, inputs, [None, None, *(np.load(self.dir / f"data/out{i}.npy") for i in (2, 3))])

    def test_a_slip_in_the_call_is_no_mismatch(self):
        add = elementwise("Add")
        for cause, call, flags in (
            ("Nonsense", ("Nonsense", X, X), {}),
            ("not given: y", (add, [X], X + Y), {}),
            ("3 inputs were given", (add, [X, Y, Y], X + Y), {}),
            ("2 outputs were given", (add, [X, Y], [X + Y, X]), {}),
            ("outputs", (add, [X, Y], []), {}),
            ("no tensor of numbers", ("Neg", "x", X), {}),
            ("unknown chip", ("Neg", X, -X), {"target": "abacus"}),
            ("absent.json", (self.dir / "absent.json", X, X), {}),
            ("is a directory", (self.dir, X, X), {}),
        ):
            with self.subTest(cause), self.assertRaisesRegex(msverify.Error, cause):
                assert_matches(*call, **flags)
        self.assertEqual(list(self.scratch.iterdir()), [])
