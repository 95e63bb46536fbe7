"""msverify for aarch64, under qemu, against this machine's. scripts/test-aarch64 --programs runs this."""

import json
import os
import random
import re

import numpy as np

from dump_files import write_mindspore
from harness import FAIL, PASS, ROOT, SHARED, TROUBLE, UNDECIDED, ProgramTest, kernel, node, tensor

OTHER = os.environ["MSVERIFY_AARCH64"]
ANY_STATUS = (PASS, FAIL, TROUBLE, UNDECIDED)
FUNCTIONS = ("Exp", "Log", "Tanh", "Erf", "Sqrt", "Rsqrt", "Reciprocal")


def mixed_kernel(dtype):
    """Each vector function, a sum, a maximum and a product. The odd sizes leave a tail in every loop."""
    x, w = tensor("x", (9, 67), dtype), tensor("w", (67, 5), dtype)
    nodes = [node(op, [x], tensor(op, (9, 67), dtype)) for op in FUNCTIONS]
    nodes += [node(op, [x], tensor(op, (9,), dtype), axis=[1], keep_dims=False) for op in ("ReduceSum", "ReduceMax")]
    nodes.append(node("MatMul", [x, w], tensor("product", (9, 5), dtype), transpose_a=False, transpose_b=False))
    return kernel([x, w], nodes, [described["output_desc"][0] for described in nodes])


def small_corpus_kernels(count):
    def is_small(path):
        shapes = re.findall(r'"shape":\s*(\[[-\d,\s]*\])', path.read_text())
        return all(np.prod(json.loads(shape), dtype=float) <= 2**14 for shape in shapes)

    paths = list(filter(is_small, sorted((SHARED / "corpus/kernels").rglob("*.info"))))
    return random.Random(0).sample(paths, min(count, len(paths)))


class AcrossCpus(ProgramTest):
    def reports(self, *arguments, status=ANY_STATUS):
        calls = (self.call(program, *arguments, "--json", "-", status=status) for program in ("msverify", OTHER))
        return [json.loads(done.stdout) for done in calls]

    def same_verdicts(self, *arguments):
        here, there = (
            [(case["path"], [result["verdict"] for result in case["results"]]) for case in report["cases"]]
            for report in self.reports("compare", *arguments)
        )
        self.assertEqual(there, here)
        return {verdict for _, verdicts in here for verdict in verdicts}

    def test_neon_is_used(self):
        report = json.loads(self.call(OTHER, "doctor", "--json", "-").stdout)
        self.assertEqual(report["vector_target"].upper(), "NEON")

    def test_every_family_draws_the_same_bytes_and_gets_the_same_verdicts(self):
        families = re.search(r"--data (\S+)", self.msverify("run", "--help").stdout)[1].split("|")
        for dtype in ("float16", "bfloat16", "float32", "float64"):
            path = self.write(f"{dtype}.json", mixed_kernel(dtype))
            for family in families:
                with self.subTest(dtype=dtype, family=family):
                    for program, folder in (("msverify", "here"), (OTHER, "there")):
                        self.call(program, "run", path, "--data", family, "--runner=emulate:cpu", "--raw", "-o", folder)
                    for name in ("in0.bin", "in1.bin"):
                        self.assertEqual(
                            (self.dir / "there" / name).read_bytes(), (self.dir / "here" / name).read_bytes()
                        )
                    self.assertNotIn("fail", self.same_verdicts(path, "--inputs", "here", "--outputs", "there"))

    def test_both_see_a_fault(self):
        path = self.write("k.json", mixed_kernel("float32"))
        self.msverify("run", path, "-o", "data")
        for result in self.dir.glob("data/out*.npy"):
            np.save(result, np.load(result) * np.float32(1.001))
        self.assertEqual(self.same_verdicts(path, "--inputs", "data", "--outputs", "data"), {"fail"})

    def test_real_kernels_get_the_same_verdicts(self):
        paths = [ROOT / "testdata/kernels", ROOT / "testdata/operators", *small_corpus_kernels(100)]
        self.assertIn("pass", self.same_verdicts(*paths, "--runner", "emulate"))

    def test_a_golden_file_from_x86_is_unchanged(self):
        self.call(OTHER, "golden", "check", ROOT / "testdata/golden/version-1.h5")

    def test_dumps_have_the_same_metrics(self):
        x = np.random.default_rng(0).normal(size=1003)
        for side, scale in (("a", 1.002), ("b", 1)):
            types = ("float16", "float32", "float64")
            write_mindspore(self.dir / side, [("Neg", t, [x.astype(t)], [(-x * scale).astype(t)]) for t in types])
        here, there = (
            self.call(program, "diff", "a", "b", "--metrics", "msprobe", status=FAIL).stdout
            for program in ("msverify", OTHER)
        )
        figures = [[float(x) for x in re.findall(r"-?\d+\.\d+(?:e[-+]\d+)?", table)] for table in (there, here)]
        self.assertGreater(len(figures[0]), 30)
        np.testing.assert_allclose(*figures, rtol=1e-9)
