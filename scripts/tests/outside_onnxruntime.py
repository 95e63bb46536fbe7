"""Published models and the corpus models, held to onnxruntime node by node. Prints how far out the faults lie."""

import sys
import unittest

import numpy as np
import onnx
import onnxruntime

import real_models
from harness import FAIL, SHARED
from onnx_models import OnnxTest, onnxruntime_results

RUNNER = "--runner", f"onnxruntime:{sys.executable}"
TOKENS = "--dim", "batch_size=1", "--dim", "sequence_length=32"
MODELS = SHARED / "corpus" / "models"


class RealModels(OnnxTest):
    def assert_same_answers(self, path, *flags):
        self.msverify("run", path, "-o", "out", *flags)
        model = onnx.load(path)
        feeds = {x.name: np.load(self.dir / f"out/in{i}.npy") for i, x in enumerate(model.graph.input)}
        for i, theirs in enumerate(onnxruntime_results(model, feeds)):
            ours = np.load(self.dir / f"out/out{i}.npy")
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * abs(theirs).max(), strict=True)

        # The runner maps the weights, which must change no bit of what onnxruntime gives for the file itself.
        self.msverify("run", path, *RUNNER, "-o", "theirs", *flags)
        feeds = {x.name: np.load(self.dir / f"theirs/in{i}.npy") for i, x in enumerate(model.graph.input)}
        for i, direct in enumerate(onnxruntime.InferenceSession(path).run(None, feeds)):
            np.testing.assert_array_equal(np.load(self.dir / f"theirs/out{i}.npy"), direct, strict=True)

    def assert_passes(self, path, *flags):
        case = self.case(path, *RUNNER, *flags)
        nodes = [node.name for node in onnx.load(path).graph.node if node.op_type != "Constant"]
        self.assertCountEqual([result["producer"]["name"] for result in case["results"]], nodes)

    def placed(self, path, model, nodes, *flags):
        """The ratio of each of the nodes with faults in them all. No other node may be in doubt."""
        (self.dir / "faulty.onnx").write_bytes(real_models.with_faults(model, nodes))
        results = self.case(path, *RUNNER, "--runner-model", "faulty.onnx", *flags, status=FAIL)["results"]
        names = {node.name for node in nodes}
        self.assertEqual(
            [y["name"] for y in results if y["verdict"] != "pass" and y["producer"]["name"] not in names], []
        )
        return [y["worst_ratio"] for y in results if y["producer"]["name"] in names]

    def ratios_of_faults(self, path, kind, *flags):
        """Each node is judged on its own inputs, so one run can take many faults. Each is sound in the other run."""
        model = onnx.load(path)
        nodes = [node for node in real_models.weighted_products(model) if node.op_type == kind]
        ratios = self.placed(path, model, nodes[::2], *flags) + self.placed(path, model, nodes[1::2], *flags)
        print(f"\n{len(ratios)} faults in {kind}: {min(ratios):.2f} to {max(ratios):.0f} radii", file=sys.stderr)
        return np.array(ratios)

    def test_resnet18(self):
        path = real_models.resnet18()
        self.assert_same_answers(path)
        self.assert_passes(path)
        ratios = self.ratios_of_faults(path, "Conv")
        self.assertEqual((len(ratios), (ratios > 1).sum()), (20, 20))

    def test_minilm(self):
        path = real_models.minilm()
        self.assert_same_answers(path, *TOKENS)
        for flags in (TOKENS, ()):
            self.assert_passes(path, *flags)
            ratios = self.ratios_of_faults(path, "MatMul", *flags)
            self.assertEqual(len(ratios), 36)
            self.assertGreaterEqual((ratios > 1).mean(), 0.95)


@unittest.skipUnless(MODELS.is_dir(), "needs ../shared")
class CorpusModels(OnnxTest):
    def assert_all_pass(self, paths, *flags):
        self.assertGreater(len(paths), 40)
        cases = self.compare(*paths, *RUNNER, *flags, status=(0, 1, 2, 3))["cases"]
        doubts = [
            (
                case["path"],
                case["error"],
                [(y["producer"], y["verdict"]) for y in case["results"] if y["verdict"] != "pass"],
            )
            for case in cases
            if case["verdict"] != "pass" or "node_by_node" not in case
        ]
        self.assertEqual(doubts, [])

    def test_sources_pass_on_generated_inputs(self):
        self.assert_all_pass(sorted(MODELS.glob("*/model.mindir")))

    def test_conversions_pass_on_generated_and_recorded_inputs(self):
        paths = []
        for source in sorted(MODELS.glob("*/model.mindir")):
            paths.append(self.dir / f"{source.parent.name}.onnx")
            self.call("msconv", "convert", source, "-o", paths[-1])
        self.assertIn(
            "BatchNormalization", [n.op_type for n in onnx.load(self.dir / "resnet_stage-2.10.0.onnx").graph.node]
        )
        self.assert_all_pass(paths)
        self.assert_all_pass(paths, "--inputs", MODELS / "{name}")
