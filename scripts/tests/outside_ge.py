"""Takes the corpus through GE graphs, and holds what onnxruntime then computes to MindSpore's recorded outputs."""

import unittest

import numpy as np

from harness import PASS, TROUBLE
from outside_convert import CORPUS, arrays
from test_convert import run_onnx
from test_ge_graphs import GeTest


@unittest.skipUnless(CORPUS.is_dir(), "needs ../shared")
class Corpus(GeTest):
    def test_models_give_their_recorded_outputs(self):
        folders = sorted(path.parent for path in CORPUS.glob("models/*/model.mindir"))
        self.assertGreater(len(folders), 40)
        for number, folder in enumerate(folders):
            with self.subTest(folder.name):
                name = ("m.air", "m.txt", "m.ge.json")[number % 3]
                self.call("msconv", "convert", folder / "model.mindir", "-o", name, says=["PASS"])
                self.call("msconv", "convert", name, "-o", "m.onnx", "--no-verify")
                results = run_onnx(self.dir / "m.onnx", arrays(folder, "in"))
                for got, recorded in zip(results, arrays(folder, "out"), strict=True):
                    np.testing.assert_allclose(got, recorded, rtol=0, atol=1e-5 * abs(recorded).max(), strict=True)

    def test_a_compiled_model_is_checked_as_far_as_it_says(self):
        path = CORPUS / "graphs/om-json/resnet50_om_model.json"
        rules = [rule for _, rule in self.found(path, status=PASS, severity="warning")]
        self.assertEqual(rules.count("ge.compiled.unsupported"), 53 + 2 + 1)  # Conv2D, Pooling and FullyConnection.
        self.call("msconv", "inspect", path, says=["Conv2D", "float32[1,1000,1,1]"])
        self.msverify("run", path, "-o", "out", status=TROUBLE, says=["can be checked but not run"])
