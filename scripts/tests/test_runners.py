"""The runner exec, several runners side by side, and the adapter, with a stand-in for MindSpore."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import unittest
from pathlib import Path
from unittest import mock

import numpy as np

from harness import BIN, FAIL, PASS, ROOT, TROUBLE, ProgramTest, elementwise, execute

# Adds, unless the first operand's name asks for a fault.
PROGRAM = """
import json, os, subprocess, sys, time
from pathlib import Path
import numpy as np
directory = Path(sys.argv[-1])
fault = json.loads((directory / "graph.json").read_text())["input_desc"][0][0]["tensor_name"]
z, out = np.load(directory / "in0.npy") + np.load(directory / "in1.npy"), directory / "out0.npy"
Path("words.json").write_text(json.dumps(sys.argv[1:]))
if fault == "hang":
    subprocess.Popen(["sleep", "600"])
    Path("group.tmp").write_text(str(os.getpgrp()))
    os.rename("group.tmp", "group")
    time.sleep(600)
if fault != "missing":
    np.save(out, {"type": z.astype("float64"), "shape": z.T, "wrong": z + 1}.get(fault, z))
if fault == "short":
    out.write_bytes(out.read_bytes()[:-3])
if fault == "pipe":
    out.unlink()
    os.mkfifo(out)
if fault in ("crash", "status"):
    print("x" * 300000, "last words", sep="\\n", flush=True)
    os.kill(os.getpid(), 11) if fault == "crash" else sys.exit(7)
"""

# As much of MindSpore as the adapter needs for elementwise operators. Each but Add misbehaves in its own way.
STAND_IN = """
import os, sys, time, types
import numpy as np
print("noise at import")
open("litter", "w").close()
with open(os.environ["IMPORT_LOG"], "a") as log:
    log.write("import\\n")
__version__, PYNATIVE_MODE = os.environ.get("RELEASE", "2.0.0"), 1
get_context = set_context = lambda *arguments, **settings: "CPU"
class Tensor:
    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
    def asnumpy(self):
        return self.array
class COOTensor: pass
class CSRTensor: pass
calls = []
def remembers(x, y):
    calls.append(x)
    return x * y * len(calls)
def refuses(x, y):
    raise TypeError("no such kernel")
def primitive(function):
    return type("Primitive", (), {"__call__": lambda self, *xs: Tensor(function(*(x.array for x in xs)))})
nn, ops = types.ModuleType("nn"), types.ModuleType("ops")
sys.modules["mindspore.ops"] = sys.modules["mindspore.ops.operations"] = ops
ops.Neg = primitive(np.negative)
ops.Add = primitive(lambda x, y: print("noise", flush=True) or x + y)
ops.Sub = primitive(np.add)
ops.Mul = primitive(remembers)
ops.Maximum = primitive(lambda x, y: os.kill(os.getpid(), 11))
ops.Minimum = primitive(lambda x, y: time.sleep(600))
ops.Div = primitive(lambda x, y: calls.append(x) or (x / y)[len(calls) - 1 :])
ops.Atan2 = primitive(refuses)
"""


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds()


def is_group_alive(group):
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, its_group = path.read_text().rpartition(")")[2].split()[:3]
        except (OSError, ValueError):
            continue
        if its_group == group and state != "Z":
            return True
    return False


class RunnerTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.temporary = self.dir / "temporary $(files)"
        self.temporary.mkdir()
        self.enterContext(mock.patch.dict(os.environ, TMPDIR=str(self.temporary)))

    def tearDown(self):
        self.assertEqual(list(self.temporary.iterdir()), [])


class Exec(RunnerTest):
    def setUp(self):
        super().setUp()
        (self.dir / "add.py").write_text(PROGRAM)
        self.runner = f"exec:{shlex.quote(sys.executable)} add.py"

    def kernel(self, fault):
        return self.write(f"{fault}.json", elementwise("Add", names=(fault, "y")))

    def test_the_example_of_the_manual_passes(self):
        runner = "exec:" + shlex.join([sys.executable, str(ROOT / "testdata/runners/softmax.py")])
        self.assertEqual(self.case(ROOT / "testdata/kernels/softmax.json", "--runner", runner)["verdict"], "pass")

    def test_each_fault_is_one_cases_error_and_the_batch_goes_on(self):
        causes = {
            "missing": "holds none of the graph's results",  # The case before it left an out0.npy that would pass.
            "crash": "was ended by signal 11",
            "status": "exited with status 7",
            "short": "out0.npy",
            "pipe": "no usable result",
            "type": "holds float64[2,3], but result 'z' is float32[2,3]",
            "shape": "holds float32[3,2], but result 'z' is float32[2,3]",
        }
        files = [self.kernel(fault) for fault in ("x", *causes, "wrong", "last")]
        cases = self.compare(*files, "--runner", self.runner, status=TROUBLE)["cases"]
        self.assertEqual([case["verdict"] for case in cases], ["pass", *["error"] * len(causes), "fail", "pass"])
        for case, cause in zip(cases[1:], causes.values(), strict=False):
            self.assertIn(cause, case["error"])
        self.assertTrue(cases[2]["error"].endswith("last words"))

    def test_a_hang_is_ended_with_all_its_processes(self):
        (self.dir / "hang.sh").write_text('grep -q hang "$1/graph.json" || exit 5; sleep 600 & echo $$ >group; wait')
        files = self.kernel("hang"), self.kernel("x")
        hang, after = self.compare(*files, "--runner", "exec:sh hang.sh", "--timeout", 1, status=TROUBLE)["cases"]
        self.assertIn("timed out after 1 s", hang["error"])
        self.assertIn("--timeout 1", hang["repeat"])
        self.assertIn("exited with status 5", after["error"])
        self.assertTrue(wait_until(lambda: not is_group_alive((self.dir / "group").read_text().strip())))

    def test_nothing_outlives_a_kill(self):
        words = [BIN / "msverify", "compare", self.kernel("hang"), "--runner", self.runner]
        with subprocess.Popen(words, cwd=self.dir) as process:
            has_started = wait_until((self.dir / "group").exists)
            process.kill()
        self.assertTrue(has_started)
        self.assertTrue(wait_until(lambda: not is_group_alive((self.dir / "group").read_text())))
        self.assertTrue(wait_until(lambda: not any(self.temporary.iterdir())))

    def test_words_are_split_as_a_shell_would_and_never_expanded(self):
        words = r"""  'a  b' "c \"d\" \e \$f" g\ h '' $HOME * ~ `id` ; >i j"k"'l' """
        self.case(self.kernel("x"), "--runner", self.runner + words)
        *given, directory = json.loads((self.dir / "words.json").read_text())
        self.assertEqual(given, ["a  b", r'c "d" \e $f', "g h", "", "$HOME", "*", "~", "`id`", ";", ">i", "jkl"])
        self.assertTrue(Path(directory).is_relative_to(self.temporary))

    def test_a_bad_command_is_named(self):
        causes = {"exec": "needs a command", "exec:a 'b": "does not close", "exec:./none": "cannot start './none'"}
        for runner, cause in causes.items():
            self.msverify("compare", self.kernel("x"), "--runner", runner, status=TROUBLE, says=[cause])

    def test_both_graphs_of_the_directory_can_be_run(self):
        for graph in ("graph.json", "more/expanded.json"):
            script = f'"$0" run "$1/{graph}" --inputs "$1" -o "$1"'
            runner = "exec:" + shlex.join(["sh", "-c", script, str(BIN / "msverify")])
            self.compare(ROOT / "testdata/kernels", ROOT / "testdata/operators", "--runner", runner)

    def test_two_runners_are_held_against_each_other(self):
        arguments = self.kernel("wrong"), self.kernel("x"), "--runner", "reference", "--runner", self.runner
        first, wrong, _, right = self.compare(*arguments, status=FAIL)["cases"]
        self.assertIsNone(first["beside"])
        self.assertEqual(right["beside"], {"first_runner": "reference", "differences": []})
        (difference,) = wrong["beside"]["differences"]
        self.assertEqual((difference["differing"], difference["reference_sides_with"]), (6, "first"))
        self.assertAlmostEqual(float(difference["second"]) - float(difference["first"]), 1, places=5)
        says = ["1 equal, 0 apart by rounding, 1 otherwise different", "the reference sides with reference"]
        self.msverify("compare", *arguments, status=FAIL, says=says)

    def test_rounding_is_told_from_a_fault(self):
        runners = "--runner", "reference", "--runner", "emulate"
        _, second = self.compare(ROOT / "testdata/operators/gelu_grad.json", *runners)["cases"]
        self.assertEqual([each["reference_sides_with"] for each in second["beside"]["differences"]], ["both"])

    def test_each_file_of_a_batch_can_have_its_own_inputs(self):
        for name, value in (("a", 1), ("b", 2)):
            self.write(f"cases/{name}.json", elementwise("Add"))
            x = np.full((2, 3), value, "float32")
            np.savez(self.dir / f"cases/{name}.npz", in0=x, in1=x, out0=np.full((2, 3), 2, "float32"))
        data = "{dir}/{name}.npz"
        cases = self.compare("cases", "--inputs", data, "--outputs", data, status=FAIL)["cases"]
        self.assertEqual([case["verdict"] for case in cases], ["pass", "fail"])


class Adapter(RunnerTest):
    def setUp(self):
        super().setUp()
        (self.dir / "site").mkdir()
        (self.dir / "site/mindspore.py").write_text(STAND_IN)
        os.environ.update(PYTHONPATH="site", IMPORT_LOG=str(self.dir / "site/imports"))
        self.runner = f"mindspore:{sys.executable}"

    def kernels(self, *ops):
        return [self.write(f"{i}.json", elementwise(op)) for i, op in enumerate(ops)]

    def test_one_import_serves_a_batch_whatever_its_cases_do(self):
        files = self.kernels("Add", "Maximum", "Atan2", "Sub", "Mul", "Mul", "Add")
        cases = self.compare(*files, "--runner", self.runner, status=TROUBLE)["cases"]
        add, crash, refusal, wrong, _, stateful, _ = cases
        self.assertEqual(
            [each["verdict"] for each in cases], ["pass", "error", "error", "fail", "pass", "fail", "pass"]
        )
        self.assertEqual((add["software"], add["device"], add["ms_version"]), ("MindSpore 2.0.0", "CPU", "2.0.0"))
        self.assertIn("signal 11", crash["error"])
        self.assertIn("z (Atan2): TypeError: no such kernel", refusal["error"])
        self.assertEqual(wrong["fresh_process"], {"verdict": "fail", "same": True, "error": None})
        self.assertEqual(stateful["fresh_process"], {"verdict": "pass", "same": False, "error": None})
        self.assertEqual((self.dir / "site/imports").read_text(), "import\n")
        self.assertFalse((self.dir / "litter").exists())

    def test_the_text_says_when_a_fresh_process_differs(self):
        says = ["a fresh process gives OTHER results, whose verdict is pass", "MindSpore 2.0.0, CPU"]
        self.msverify("compare", *self.kernels("Mul", "Mul"), "--runner", self.runner, status=FAIL, says=says)

    def test_an_error_that_a_fresh_process_does_not_give_is_marked(self):
        _, second = self.compare(*self.kernels("Div", "Div"), "--runner", self.runner, status=TROUBLE)["cases"]
        self.assertIn("it gives float32[1, 3], and must give float32[2, 3]", second["error"])
        self.assertEqual(second["fresh_process"]["verdict"], "pass")

    def test_the_batch_goes_on_after_a_hang(self):
        arguments = *self.kernels("Minimum", "Add"), "--runner", self.runner, "--timeout", 2, "--ms-version", "2.4.0"
        hang, after = self.compare(*arguments, status=TROUBLE)["cases"]
        self.assertIn("timed out", hang["error"])
        self.assertEqual((after["verdict"], after["ms_version"]), ("pass", "2.4.0"))

    def test_a_missing_framework_is_named(self):
        del os.environ["PYTHONPATH"]
        causes = {
            self.runner: "No module named 'mindspore'",
            f"akg:{sys.executable}": "has no package 'mindspore'",
            "mindspore:./none": "cannot start './none'",
            "mindspore:false": "exited with status 1",
        }
        for runner, cause in causes.items():
            self.msverify("compare", *self.kernels("Add"), "--runner", runner, status=TROUBLE, says=[cause])

    @unittest.skipUnless(shutil.which("cmake") and (BIN.parent / "cmake_install.cmake").exists(), "no build tree")
    def test_an_installed_program_finds_the_adapter(self):
        prefix = self.dir / "prefix"
        subprocess.run(["cmake", "--install", BIN.parent, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
        (self.dir / "link").symlink_to(prefix / "bin/msverify")
        arguments = self.dir / "link", "compare", *self.kernels("Add"), "--runner", self.runner
        self.assertEqual(execute(*arguments, cwd=self.dir).returncode, PASS)
        shutil.rmtree(prefix / "share")
        self.assertIn("cmake --install", execute(*arguments, cwd=self.dir).stdout)
