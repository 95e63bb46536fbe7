"""The table of `msverify versions --all`, and `msconv diff` on kernels that four real releases wrote."""

import json
import unittest

import test_versions
from harness import FAIL, PASS, SHARED


class TableTest(test_versions.VersionsCase):
    def test_it_finds_the_known_changes_and_no_others(self):
        rows = self.report("--all", old="1.x", new="2.10.0")["operators"]

        def ops_with(kind):
            return {row["op"] for row in rows if any(kind in test_versions.kinds(f) for f in row["findings"])}

        pads = {f"nn.ConstantPad{n}d" for n in (1, 2, 3)}
        changed = {"GeLUGrad", "LambApplyWeightAssign", "LayerNormGrad", "BiasAddGrad", "SoftmaxGradExt"}
        changed |= {"SigmoidCrossEntropyWithLogits", "ReLU", "ReluGrad"} | pads
        self.assertEqual(ops_with("function"), changed)
        self.assertLessEqual({"Adam", "BatchNorm", "LayerNorm", "Sigmoid", "SiLU"}, ops_with("rounding"))
        self.assertIn("LayerNormGrad", ops_with("default"))
        self.assertIn("nn.GroupNorm", ops_with("accepted"))
        self.assertIn("nn.LayerNormExt", ops_with("added"))
        self.assertLessEqual({"BiasAddGrad", "SquareSumV1"}, ops_with("expanded"))
        self.assertEqual([row["op"] for row in rows if row["verdict"] in ("undecided", "error")], [])
        for row in rows:
            for finding in row["findings"]:
                if "witness" in finding:
                    self.replay(finding["witness"])

    def test_rounding_alone_passes(self):
        rows = self.report("--all", old="2.5.0", new="2.7.0")["operators"]
        self.assertEqual({r["op"]: r["verdict"] for r in rows if r["verdict"] != "same"}, {"Adam": "rounding"})


@unittest.skipUnless(SHARED.is_dir(), "needs the corpus")
class CorpusTest(test_versions.VersionsCase):
    def test_real_kernels_equal_themselves_and_not_a_mutant(self):
        paths = sorted(
            p for p in (SHARED / "corpus" / "kernels-by-release").rglob("*") if p.suffix in (".json", ".info")
        )
        graphs = [graph for path in paths[::5] if "op_desc" in (graph := json.loads(path.read_text()))]
        self.assertGreater(len(graphs), 20)
        for graph in graphs:
            self.write("old.json", graph)
            renamed = json.loads(json.dumps(graph).replace('"tensor_name": "', '"tensor_name": "other_'))
            self.call("msconv", "diff", "old.json", self.write("new.json", renamed), status=PASS)
            renamed["op_desc"][0]["name"] = "Custom"
            self.call("msconv", "diff", "old.json", self.write("new.json", renamed), status=FAIL, says=["Custom"])


if __name__ == "__main__":
    unittest.main()
