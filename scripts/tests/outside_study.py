"""A slice of the study of the verdicts, which `scripts/bench --only verdicts` runs whole."""

import sys
import unittest

from harness import ROOT, SHARED

if SHARED.is_dir():
    sys.path.append(str(ROOT / "scripts"))
    from study import recorded, tables
    from study.faults import KINDS
    from study.population import draw_population
    from study.study import Study


@unittest.skipUnless(SHARED.is_dir(), "needs ../shared")
class Slice(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.study = Study(draw_population(share=0.04, seed=0)[0], seed=0)
        cls.study.run_numpy()
        cls.study.run_faults()
        cls.study.run_emulations()
        cls.study.run_each_node()
        cls.study.run_onnxruntime()

    def test_no_correct_back_end_fails(self):
        for name, trials in (self.study.correct | {"PyTorch": recorded.recorded_torch_calls()}).items():
            with self.subTest(name):
                self.assertEqual([trial.subject.name for trial in trials if tables.fails(trial)], [])
                self.assertGreater(sum(map(tables.was_run, trials)), 0.9 * len(trials))

    def test_few_cases_are_undecided(self):
        self.assertLessEqual(sum(map(tables.is_undecided, self.study.correct["NumPy"])), 2)

    def test_faults_of_every_kind_are_caught(self):
        visible = tables.visible(self.study.faulty)
        self.assertGreaterEqual(sum(map(tables.fails, visible)), 0.97 * len(visible))
        self.assertEqual({trial.fault.kind for trial in visible if tables.fails(trial)}, set(KINDS))

    def test_the_right_node_is_named(self):
        caught = tables.with_choice_of_nodes(self.study.faulty)
        self.assertGreater(sum(map(tables.is_named_by_runner, caught)), 0.98 * len(caught))
