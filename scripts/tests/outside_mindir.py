"""Holds the MindIR reader to the outputs that MindSpore recorded, and the writer to real MindSpore releases."""

import os
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnx

import real_models
from harness import SHARED, ProgramTest
from onnx_models import onnxruntime_results
from outside_convert import arrays
from test_mindir import conventions_model, normal

MODELS = SHARED / "corpus/models"


@unittest.skipUnless(MODELS.is_dir(), "needs ../shared")
class MindIr(ProgramTest):
    def assert_close(self, results, expected):
        for got, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5 * abs(wanted).max(), strict=True)

    def test_models_give_their_recorded_outputs(self):
        folders = sorted(path.parent for path in MODELS.glob("*/model.mindir"))
        self.assertGreater(len(folders), 40)
        for folder in folders:
            with self.subTest(folder.name):
                self.msverify("run", folder / "model.mindir", "--inputs", folder, "-o", folder.name)
                self.assert_close(arrays(self.dir / folder.name, "out"), arrays(folder, "out"))

    def onnx_cases(self):
        """Each as its name, file, inputs, outputs and flags."""
        proto, feeds = conventions_model()
        onnx.save(proto, self.dir / "conventions.onnx")
        tokens = np.random.default_rng(0).integers(1000, 20000, (2, 12))
        text = {
            "input_ids": tokens,
            "attention_mask": 1 - np.tri(2, 12, 3, dtype=int)[:, ::-1],
            "token_type_ids": 0 * tokens,
        }
        for name, path, inputs in (
            ("conventions", self.dir / "conventions.onnx", feeds),
            ("resnet18", real_models.resnet18(), {"input": normal(1, 3, 224, 224)}),
            ("minilm", real_models.minilm(), text),
        ):
            flags = [f"--shape={key}={','.join(map(str, x.shape))}" for key, x in inputs.items()]
            yield name, path, inputs.values(), onnxruntime_results(onnx.load(path), inputs), flags

    def assert_runs_in(self, release, source_release):
        python = os.environ.get("MSVERIFY_MINDSPORE_" + release.replace(".", "_"))
        if not python:
            self.skipTest(f"needs MindSpore {release}")
        cases = [
            (folder.name, folder / "model.mindir", arrays(folder, "in"), arrays(folder, "out"), [])
            for folder in sorted(MODELS.glob(f"*-{source_release}"))
        ] + list(self.onnx_cases())
        for name, path, inputs, _, flags in cases:
            (self.dir / name).mkdir()
            self.call("msconv", "convert", path, "-o", f"{name}/model.mindir", "--ms-version", release, *flags)
            for i, x in enumerate(inputs):
                np.save(self.dir / name / f"in{i}.npy", x)
        command = [python, Path(__file__).with_name("mindspore_batch.py"), *(case[0] for case in cases)]
        done = subprocess.run(command, cwd=self.dir, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        for name, _, _, expected, _ in cases:
            with self.subTest(name):
                refusal = self.dir / name / "refusal.txt"
                self.assertFalse(refusal.exists() and refusal.read_text())
                self.assert_close(arrays(self.dir / name, "got"), expected)

    def test_converted_models_run_in_2_0_0(self):
        self.assert_runs_in("2.0.0", "2.10.0")

    def test_converted_models_run_in_2_10_0(self):
        self.assert_runs_in("2.10.0", "2.0.0")
