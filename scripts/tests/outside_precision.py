"""The precision forecast flags nothing in models that float16 serves well."""

import json
import unittest

from harness import SHARED, ProgramTest
from real_models import resnet18

MODELS = SHARED / "corpus" / "models"


@unittest.skipUnless(MODELS.is_dir(), "needs the corpus")
class Corpus(ProgramTest):
    def test_no_model_is_flagged(self):
        paths = sorted(MODELS.glob("*/model.mindir"))
        self.assertTrue(paths)
        for path in paths:
            for target in ((), ("--target", "ascend310p")):
                with self.subTest(path.parent.name, target=target):
                    done = self.msverify("precision", path, "--inputs", path.parent, "--json", "-", *target)
                    self.assertTrue(json.loads(done.stdout)["ranking"])


class Published(ProgramTest):
    def test_resnet18_is_not_flagged(self):
        self.msverify("precision", resnet18(), says=["0 of 49 narrowed nodes"])
