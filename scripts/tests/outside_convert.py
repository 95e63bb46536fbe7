"""Converts the corpus to ONNX, and holds what onnxruntime makes of it to the recorded outputs and to the reference."""

import random
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from harness import FAIL, PASS, SHARED, execute
from outside_checks import CorpusKernel
from test_convert import run_onnx

CORPUS = SHARED / "corpus"


def arrays(folder, stem):
    return [np.load(folder / f"{stem}{i}.npy") for i in range(len(list(folder.glob(f"{stem}*.npy"))))]


@unittest.skipUnless(CORPUS.is_dir(), "needs ../shared")
class CorpusToOnnx(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_models_give_their_recorded_outputs(self):
        folders = sorted(path.parent for path in CORPUS.glob("models/*/model.mindir"))
        self.assertGreater(len(folders), 40)
        for folder in folders:
            with self.subTest(folder.name):
                done = execute("msconv", "convert", folder / "model.mindir", "-o", self.dir / "m.onnx")
                self.assertEqual(done.returncode, PASS, done.stdout + done.stderr)
                results = run_onnx(self.dir / "m.onnx", arrays(folder, "in"))
                for got, recorded in zip(results, arrays(folder, "out"), strict=True):
                    self.assertEqual((got.dtype, got.shape), (recorded.dtype, recorded.shape))
                    np.testing.assert_allclose(got, recorded, rtol=0, atol=1e-5 * abs(recorded).max())

    def test_kernels_convert_or_name_their_blockers(self):
        paths = sorted(path for path in CORPUS.glob("kernels*/**/*") if path.suffix in (".info", ".json"))
        sample = [path for path in random.Random(0).sample(paths, 500) if CorpusKernel(path).largest <= 2**14]

        def convert(numbered):
            return execute("msconv", "convert", numbered[1], "-o", self.dir / f"{numbered[0]}.onnx")

        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(convert, enumerate(sample)))
        for path, done in zip(sample, results, strict=True):
            is_blocked = done.returncode == FAIL and "BLOCKED" in done.stdout
            self.assertTrue(done.returncode == PASS or is_blocked, f"{path}\n{done.stdout}{done.stderr}")
        self.assertGreater(sum(done.returncode == PASS for done in results), 0.95 * len(sample))
