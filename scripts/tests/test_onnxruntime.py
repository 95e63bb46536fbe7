"""The runner onnxruntime, on small models. A wrapper around the real package plants the faults of a runtime."""

import importlib
import json
import os
import platform
import shlex
import subprocess
import sys
import unittest
from unittest import mock

import numpy as np
import onnx

from harness import FAIL, PASS, ROOT, TROUBLE, UNDECIDED, elementwise, kernel, node, tensor, validate
from onnx_models import OnnxTest, model, onnxruntime_results, op, value

RUNNER = "--runner", f"onnxruntime:{sys.executable}"

# Starts the adapter without the package onnx, and with FAULT in the runs that have a single output.
WRAPPER = """
import os, runpy, sys, time
sys.modules["onnx"] = None
import onnxruntime
real = onnxruntime.InferenceSession.run
def run(session, *arguments):
    results = real(session, *arguments)
    fault = os.environ["FAULT"] if len(results) == 1 and results[0].shape[0] == 4 else "1"
    if fault == "crash":
        os.kill(os.getpid(), 11)
    if fault == "hang":
        time.sleep(600)
    return [result * result.dtype.type(fault) for result in results]
onnxruntime.InferenceSession.run = run
sys.argv = sys.argv[1:]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""

# Prints the page faults that writing 48 MiB takes, once the other thread has ended.
FRESH_HEAP = """
import os, resource, sys, time
from msverify_adapter.heap import fault_in_ahead
fault_in_ahead(int(sys.argv[1]))
while len(os.listdir("/proc/self/task")) > 1:
    time.sleep(0.01)
before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
blocks = [b"x" * 2**20 for _ in range(48)]
print(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
"""


def layers(depth=3, faulty=None, dtype="float32", names="mt", rows=4):
    """A chain of MatMul and Tanh, whose nodes are named as their results: m0, t0, m1, ..."""
    random, nodes, weights, last = np.random.default_rng(0), [], {}, "x"
    for i in range(depth):
        weights[f"w{i}"] = (random.normal(0, 0.125, (64, 64)) * (1.01 if i == faulty else 1)).astype(dtype)
        nodes += [op("MatMul", f"{last},w{i}", f"{names[0]}{i}"), op("Tanh", f"{names[0]}{i}", f"{names[1]}{i}")]
        last = f"{names[1]}{i}"
    return model(nodes, [value("x", [rows, 64], dtype)], [value(last, [rows, 64], dtype)], weights)


def failing(case):
    return [each["name"] for each in case["failing_nodes"]]


class Models(OnnxTest):
    def test_each_node_is_judged(self):
        case = self.case(self.save(layers(12)), *RUNNER)
        self.assertEqual([y["name"] for y in case["results"]], [f"{kind}{i}" for i in range(12) for kind in "mt"])
        self.assertRegex(case["software"], r"^onnxruntime \d")
        self.assertLess(case["node_by_node"]["end_to_end"][0]["metrics"]["max_abs_error"], 1e-5)

    def test_float16_nodes_read_what_is_shown(self):
        nodes = [op("Exp", "x", "a"), op("Sub", "a,one", "b"), op("Mul", "b,b", "y")]
        proto = model(nodes, [value("x", [1000], "float16")], weights={"one": np.float16(1)})
        self.compare(self.save(proto), self.save(layers(dtype="float16"), "layers.onnx"), *RUNNER)

    def test_external_data(self):
        (self.dir / "deep").mkdir()
        onnx.save(layers(), self.dir / "deep/m.onnx", save_as_external_data=True, location="weights")
        self.assertEqual(len(self.case("deep/m.onnx", *RUNNER)["results"]), 6)

    def save_wide_layers(self, name, second_scale=1):
        random = np.random.default_rng(0)
        weights = {"v": random.normal(0, 0.1, (64, 300)), "w": random.normal(0, 0.1, (300, 64)) * second_scale}
        nodes = [op("MatMul", "x,v", "a"), op("MatMul", "a,w", "b"), op("Tanh", "b", "y")]
        weights = {key: weight.astype("float32") for key, weight in weights.items()}
        return self.save(model(nodes, [value("x", [4, 64])], [value("y", [4, 64])], weights), name)

    def test_large_weights_stay_in_their_file(self):
        self.enterContext(mock.patch.object(sys, "path", [*sys.path, str(ROOT / "scripts/adapter")]))
        expose = importlib.import_module("msverify_adapter.onnx_wire").expose
        path = self.dir / self.save_wide_layers("m.onnx")
        encoded, _ = expose(str(path), {b"a"}, set(), copies_weights=False)
        self.assertLess(len(encoded), 1000)
        exposed = onnx.load_from_string(encoded)
        onnx.load_external_data_for_model(exposed, str(self.dir))
        weights = [[each.raw_data for each in proto.graph.initializer] for proto in (exposed, onnx.load(path))]
        self.assertEqual(*weights)

    def test_large_weights_behind_links(self):
        (self.dir / "links").mkdir()
        faulty = self.dir / self.save_wide_layers("faulty.onnx", 1.01)
        (self.dir / "links/soft.onnx").symlink_to(faulty)
        (self.dir / "links/hard.onnx").hardlink_to(self.dir / self.save_wide_layers("twin.onnx", 1.01))
        source = self.save_wide_layers("m.onnx")
        for other in (faulty, "links/soft.onnx", "links/hard.onnx"):
            self.assertEqual(failing(self.case(source, "--runner-model", other, *RUNNER, status=FAIL)), ["b"])

    def test_outputs_that_no_node_gives(self):
        nodes = [op("Neg", "x", "a"), op("Abs", "a", "y")]
        outputs = [value("x", [3]), value("w", [3]), value("y", [3])]
        for name, weight in (("m.onnx", 1), ("other.onnx", 2)):
            self.save(model(nodes, [value("x", [3])], outputs, {"w": np.full(3, weight, "float32")}), name)
        self.assertCountEqual([y["name"] for y in self.case("m.onnx", *RUNNER)["results"]], "xway")
        self.assertEqual(failing(self.case("other.onnx", "--against", "m.onnx", *RUNNER, status=FAIL)), ["w"])

    def test_another_format_keeps_its_nodes(self):
        self.call("msconv", "convert", self.save(layers()), "-o", "m.mindir")
        expected = [y["producer"] for y in self.case("m.mindir", "--runner", "reference")["results"]]
        self.assertEqual([y["producer"] for y in self.case("m.mindir", *RUNNER)["results"]], expected)
        self.case("m.mindir", "--against", "m.onnx", *RUNNER)

    def test_kernels(self):
        x, y, total, fake = (tensor(name, [2, 3]) for name in ("x", "y", "total", "fake"))
        update = kernel([x, y], [node("Add", [x, y], total), node("Assign", [x, total], fake)], [total, fake])
        paths = self.write("add.json", elementwise("Add")), self.write("update.json", update)
        self.compare(*paths, ROOT / "testdata/kernels/softmax.json", *RUNNER)

    def test_functions_that_onnx_lacks_keep_their_accuracy(self):
        for name in ("Expm1", "Log1p"):
            path = self.write(f"{name}.json", elementwise(name, [2**16], names=("x",)) | {"process": "aicore"})
            self.assertLess(self.case(path, *RUNNER, "--range", "x=-0.6:0.6")["worst_ratio"], 0.3)

    def test_the_padding_row_of_an_embedding_gets_no_gradient(self):
        operands = [{"shape": [6, 2], "data_type": "float32"}, {"shape": [6], "data_type": "int64"}]
        call = {"name": "EmbeddingDenseBackward", "attr": {"num_weights": 3, "padding_idx": 1}, "input_desc": operands}
        np.savez(self.dir / "in.npz", in0=np.ones((6, 2), "float32"), in1=np.array([0, 1, 1, 2, 2, 2]))
        self.msverify("run", self.write("call.json", call), "--inputs", "in.npz", *RUNNER, "-o", "out")
        self.assertEqual(np.load(self.dir / "out" / "out0.npy").tolist(), [[1, 1], [0, 0], [3, 3]])

    def test_all_tensors(self):
        proto = layers()
        self.msverify("run", self.save(proto), *RUNNER, "--all-tensors", "-o", "out")
        index = json.loads((self.dir / "out/tensors.json").read_text())
        validate(index, "tensors.schema.json")
        feeds = {"x": np.load(self.dir / "out/in0.npy")}
        np.testing.assert_array_equal(np.load(self.dir / "out/out0.npy"), onnxruntime_results(proto, feeds)[0])
        del proto.graph.output[:]
        proto.graph.output.extend(value(each.output[0], [4, 64]) for each in proto.graph.node)
        for saved, expected in zip(index["nodes"], onnxruntime_results(proto, feeds), strict=True):
            np.testing.assert_array_equal(np.load(self.dir / "out" / saved["outputs"][0]["file"]), expected)


class OneFileAsAnother(OnnxTest):
    def setUp(self):
        super().setUp()
        self.save(layers())
        self.save(layers(faulty=1), "other.onnx")

    def test_a_changed_weight_fails_its_node_alone(self):
        for words in (("m.onnx", "--runner-model", "other.onnx"), ("other.onnx", "--against", "m.onnx")):
            case = self.case(*words, *RUNNER, status=FAIL)
            self.assertEqual([y["name"] for y in case["results"] if y["verdict"] != "pass"], ["m1"])
            self.assertEqual(case["runner_model"], {"path": "other.onnx", "judged_as": "m.onnx"})
            self.assertEqual(failing(self.case(*shlex.split(case["repeat"])[2:], status=FAIL)), ["m1"])

    def test_values_of_other_names_are_judged_with_their_reader(self):
        self.save(layers(faulty=1, names="nt"), "other.onnx")
        case = self.case("other.onnx", "--against", "m.onnx", *RUNNER, status=FAIL)
        self.assertEqual(failing(case), ["t1"])
        self.assertIn("one of 2 nodes, from m1 on", case["findings"][0]["message"])
        self.assertIn("no result of 3 nodes", case["findings"][1]["message"])
        self.msverify("compare", "other.onnx", "--against", "m.onnx", *RUNNER, status=FAIL, says=["radii"])

    def test_what_cannot_stand_in_is_an_error(self):
        self.save(model([op("Add", "a,b")], [value("a", [1]), value("b", [1])]), "sum.onnx")
        (self.dir / "short.onnx").write_bytes((self.dir / "m.onnx").read_bytes()[:5000])
        for other, cause in (("sum.onnx", "has the inputs a, b"), ("short.onnx", "short.onnx"), ("no.onnx", "no.onnx")):
            self.msverify("compare", "m.onnx", *RUNNER, "--runner-model", other, status=TROUBLE, says=[cause])
        words = "compare", "m.onnx", "--runner", "reference", "--runner-model", "other.onnx"
        self.msverify(*words, status=TROUBLE, says=["cannot run one file in place of another"])


class Heap(unittest.TestCase):
    @unittest.skipIf([int(n) for n in platform.release().split(".")[:2]] < [5, 14], "needs Linux 5.14")
    def test_its_faults_are_taken_ahead(self):
        settings = "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=268435456"
        environment = os.environ | {"GLIBC_TUNABLES": settings, "PYTHONPATH": str(ROOT / "scripts/adapter")}
        cold, warm = (
            int(subprocess.check_output([sys.executable, "-c", FRESH_HEAP, str(size)], env=environment, timeout=60))
            for size in (0, 64 << 20)
        )
        self.assertLess(warm, cold / 2)


class FaultyRuntime(OnnxTest):
    def cases(self, fault, *words, status):
        (self.dir / "wrapper.py").write_text(WRAPPER)
        python = self.dir / "python"
        python.write_text(f'#!/bin/sh\nFAULT={fault} exec {shlex.quote(sys.executable)} wrapper.py "$@"\n')
        python.chmod(0o755)
        return self.compare(*words, "--runner", f"onnxruntime:{python}", status=status)["cases"]

    def test_a_small_change_by_exposing_is_told(self):
        same = self.save(layers(rows=2), "same.onnx")
        changed, unchanged = self.cases("1.000001", self.save(layers()), same, status=PASS)
        self.assertTrue(changed["node_by_node"]["changed_by_exposing"])
        self.assertIn("exposing inner values changed", changed["findings"][0]["message"])
        self.assertEqual((unchanged["node_by_node"]["changed_by_exposing"], unchanged["findings"]), (False, []))

    def test_a_wrong_untouched_result_never_passes(self):
        paths = self.save(layers(1), "shallow.onnx"), self.save(layers(12), "deep.onnx")
        shallow, deep, middling = self.cases("1.002", *paths, self.save(layers(4)), status=FAIL)
        self.assertEqual((shallow["verdict"], deep["verdict"]), ("fail", "undecided"))
        self.assertIn(middling["verdict"], ("fail", "undecided"))
        self.assertIn("PROBABLY WRONG", deep["findings"][0]["message"])
        self.cases("nan", "deep.onnx", status=(FAIL, UNDECIDED))

    def test_a_crash_or_a_hang_is_an_error_and_the_batch_goes_on(self):
        paths = self.save(layers()), self.save(layers(rows=2), "next.onnx")
        for fault, cause in (("crash", "signal 11"), ("hang", "timed out")):
            broken, following = self.cases(fault, *paths, "--timeout", "3", status=TROUBLE)
            self.assertIn(cause, broken["error"])
            self.assertEqual(following["verdict"], "pass")

    def test_a_missing_package_is_an_error(self):
        (self.dir / "onnxruntime.py").write_text("raise ModuleNotFoundError('no onnxruntime')")
        environment = os.environ | {"PYTHONPATH": str(self.dir)}
        self.msverify("compare", self.save(layers()), *RUNNER, env=environment, status=TROUBLE, says=["is not usable"])
