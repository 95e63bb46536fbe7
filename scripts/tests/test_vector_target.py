"""msverify finds out by itself which vector instructions an x86 CPU has. The kernel's list is the check on that."""

import json
import platform
import re
import unittest
from pathlib import Path

from harness import ProgramTest

AVX2 = {"avx2", "fma", "f16c", "bmi1", "bmi2", "abm", "movbe", "aes", "pclmulqdq"}
AVX3 = AVX2 | {"avx512f", "avx512vl", "avx512dq", "avx512bw", "avx512cd"}


@unittest.skipUnless(platform.machine() == "x86_64", "other CPUs are left to Highway")
class VectorTarget(ProgramTest):
    def test_the_widest_vectors_of_this_cpu_are_used(self):
        flags = set(re.search(r"(?m)^flags\s*:(.*)", Path("/proc/cpuinfo").read_text())[1].split())
        expected = "avx3" if flags >= AVX3 else "avx2" if flags >= AVX2 else "scalar"
        # With no Python on the PATH, no framework is imported.
        report = json.loads(self.msverify("doctor", "--json", "-", env={"PATH": str(self.dir)}).stdout)
        self.assertEqual(report["vector_target"].lower(), expected)
