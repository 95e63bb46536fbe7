"""Holds our declarations against Huawei's headers, and sends the small corpus kernels to the stand-in."""

import json
import os
import subprocess
import unittest
from pathlib import Path

from ascend import StandInTest
from harness import FAIL, PASS, ROOT, TROUBLE, UNDECIDED, ProgramTest
from outside_checks import CORPUS, FOLDERS, WRONG_FILE, CorpusKernel

HEADERS = os.environ.get("MSVERIFY_ACL_INCLUDE", "")
CHECK = Path(__file__).with_name("acl_header_check.cpp.in").read_text()
ACL_H = Path("libverify/runners/ascend/acl.h")
MOST_ELEMENTS = 2**13


@unittest.skipUnless(HEADERS, "MSVERIFY_ACL_INCLUDE does not name AscendCL's headers")
class Headers(ProgramTest):
    def compile(self, source, root=ROOT):
        command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-I", root, "-isystem", HEADERS]
        # For a source on stdin, the working directory is searched first.
        return subprocess.run(
            [*command, "-x", "c++", "-"], input=source, cwd=root, text=True, capture_output=True, check=False
        )

    def test_signatures_and_numbers(self):
        done = self.compile(CHECK)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_the_check_notices_slips(self):
        slipped = (ROOT / ACL_H).read_text().replace("DeviceToHost = 2", "DeviceToHost = 3")
        (self.dir / ACL_H).parent.mkdir(parents=True)
        (self.dir / ACL_H).write_text(slipped.replace("const char*, uint8_t)", "const char*, bool)"))
        errors = self.compile(CHECK, self.dir).stderr
        self.assertIn("ACL_MEMCPY_DEVICE_TO_HOST", errors)
        self.assertIn("aclopSetAttrBool", errors)


@unittest.skipUnless(HEADERS, "MSVERIFY_ACL_INCLUDE does not name AscendCL's headers")
class ElementTypes(StandInTest):
    compile = Headers.compile

    def test_each_has_the_number_of_the_header(self):
        spelled = {"float32": "FLOAT", "float64": "DOUBLE", "bfloat16": "BF16"}
        integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
        dtypes = [*spelled, *integers, "float16", "bool", "complex64", "complex128"]
        inputs = [[{"shape": [2], "data_type": dtype}] * 2 for dtype in dtypes]
        files = [self.write(f"{i:02}.json", {"name": "Equal", "input_desc": each}) for i, each in enumerate(inputs)]
        self.compare(*files, "--runner", "ascend")
        numbers = [call["types"][0] for call in self.clean_log()["op"]]
        pairs = zip(dtypes, numbers, strict=True)
        done = self.compile(CHECK + "".join(f"SAME_NUMBER({n}, ACL_{spelled.get(t, t.upper())});\n" for t, n in pairs))
        self.assertEqual(done.returncode, 0, done.stderr)


@unittest.skipUnless(CORPUS.is_dir(), "there is no ../shared")
class Corpus(StandInTest):
    def test_small_kernels_pass(self):
        paths = sorted(path for folder in FOLDERS for path in folder.rglob("*") if path.suffix in (".json", ".info"))
        small = [path for path in paths if path != WRONG_FILE and CorpusKernel(path).largest <= MOST_ELEMENTS]
        del os.environ["STAND_IN_LOG"]
        statuses = (PASS, FAIL, TROUBLE, UNDECIDED)
        report = json.loads(
            self.msverify("compare", *small, "--runner", "ascend", "--json", "-", status=statuses).stdout
        )
        self.assertGreater(len(report["cases"]), 1500)
        self.assertEqual([(case["path"], case["error"]) for case in report["cases"] if case["verdict"] != "pass"], [])
