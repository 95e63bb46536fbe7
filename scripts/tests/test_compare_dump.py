"""compare --dump, on dumps that NumPy computes here, and on those that MindSpore and msprobe wrote."""

import csv
import io
import json
import struct
import unittest

import numpy as np

from graphs import Graph
from harness import FAIL, PASS, SHARED, TROUBLE, UNDECIDED, ProgramTest
from onnx_models import OnnxTest, model, op, value

DUMPS = SHARED / "corpus" / "dumps"


def names(nodes):
    return [node["name"] for node in nodes]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    return varint(number << 3 | 2) + varint(len(content)) + content


def cann_file(name, inputs, outputs, source=""):
    """As documented: the length of a DumpData message, the message, then the inputs and the outputs, in format ND."""

    def tensor(array, size_field):
        shape = b"".join(field(1, size) for size in array.shape)
        dtype = {"float32": 1, "float16": 2}[array.dtype.name]
        return field(1, dtype) + field(2, 2) + field(3, shape) + field(size_field, array.nbytes)

    origin = field(4, field(1, source.encode())) if source else b""
    header = field(1, b"2.0") + field(6, name.encode())
    header += b"".join(field(3, tensor(y, 6) + origin) for y in outputs)
    header += b"".join(field(4, tensor(x, 5)) for x in inputs)
    return struct.pack("<Q", len(header)) + header + b"".join(array.tobytes() for array in [*inputs, *outputs])


class Recording:
    """Operators in execution order. `faults` has a function of the right result for each that is to be wrong."""

    def __init__(self, **faults):
        self.faults, self.operators = faults, []

    def run(self, kind, name, function, *inputs, dtype=None, source=""):
        exact = function(*(x.astype("float64") for x in inputs))
        result = self.faults.get(name, lambda y: y)(exact).astype(dtype or inputs[0].dtype)
        self.operators.append({"kind": kind, "name": name, "inputs": list(inputs), "output": result, "source": source})
        return result

    def write_mindspore(self, root, device="CPU"):
        folder = root / "rank_0/Net/0/0"
        folder.mkdir(parents=True)
        (root / "rank_0/.dump_metadata").mkdir()
        (root / "rank_0/.dump_metadata/config.json").write_text(json.dumps({"device_target": device}))
        for time, each in enumerate(self.operators, 10**15):
            for side, arrays in {"input": each["inputs"], "output": [each["output"]]}.items():
                for slot, array in enumerate(arrays):
                    np.save(folder / f"{each['kind']}.{each['name']}.0.0.{time}.{side}.{slot}.DefaultFormat.npy", array)

    def write_cann(self, root, with_inputs=True):
        folder = root / "20260101000000/0/m/1/0"
        folder.mkdir(parents=True)
        for task, each in enumerate(self.operators):
            content = cann_file(each["name"], each["inputs"] if with_inputs else [], [each["output"]], each["source"])
            (folder / f"{each['kind']}.{each['name']}.{task}.1.{10**15 + task}").write_bytes(content)


def relu(x):
    return np.maximum(x, 0)


def scaled(factor):
    return lambda y: y * factor


class TwoBranches(OnnxTest):
    """y = softmax(flatten(relu(x a + bias) - relu(x b)) c)"""

    def setUp(self):
        super().setUp()
        random = np.random.default_rng(1)
        shapes = {"x": (4, 8), "a": (8, 8), "b": (8, 8), "bias": (8,), "c": (32, 6)}
        self.w = {name: (random.normal(size=shape) / 2).astype("float32") for name, shape in shapes.items()}
        nodes = [
            op("MatMul", "x,a", "xa", name="left/MatMul"),
            op("Add", "xa,bias", "biased", name="left/Add"),
            op("Relu", "biased", "left", name="left/Relu"),
            op("MatMul", "x,b", "xb", name="right/MatMul"),
            op("Relu", "xb", "right", name="right/Relu"),
            op("Sub", "left,right", "both", name="join"),
            op("Flatten", "both", "flat", name="flatten", axis=0),
            op("MatMul", "flat,c", "logits", name="head/MatMul"),
            op("Softmax", "logits", name="head/Softmax"),
        ]
        self.save(model(nodes, [value("x", (4, 8))], weights={k: w for k, w in self.w.items() if k != "x"}))

    def head(self, r, left, right, w):
        both = r.run("Sub", "sub0", np.subtract, left, right)
        logits = r.run("MatMul", "product2", lambda x, c: x.reshape(1, -1) @ c, both, w["c"])
        return r.run("Softmax", "softmax0", lambda x: np.exp(x) / np.exp(x).sum(), logits)

    def unfused(self, weights=None, **faults):
        """The right branch runs first, the names are new, and Flatten is left out."""
        r, w = Recording(**faults), self.w | (weights or {})
        right = r.run("ReLU", "relu0", relu, r.run("MatMul", "product0", np.matmul, w["x"], w["b"]))
        biased = r.run("Add", "add0", np.add, r.run("MatMul", "product1", np.matmul, w["x"], w["a"]), w["bias"])
        self.head(r, r.run("ReLU", "relu1", relu, biased), right, w)
        return r

    def fused(self, dtype="float32", named=True, **faults):
        """Each branch is one operator, which keeps the type of its first node."""
        r, w = Recording(**faults), {name: array.astype(dtype) for name, array in self.w.items()}
        x = w["x"] if dtype == "float32" else r.run("Cast", "trans_Cast_0", lambda x: x, self.w["x"], dtype=dtype)
        x = r.run("TransData", "trans_TransData_1", lambda x: x, x)
        sources = ("left/Relu", "right/Relu") if named else ("", "")
        left = r.run("MatMulV2", "f0", lambda x, a, b: relu(x @ a + b), x, w["a"], w["bias"], source=sources[0])
        right = r.run("MatMulV2", "f1", lambda x, b: relu(x @ b), x, w["b"], source=sources[1])
        y = self.head(r, left, right, w)
        if dtype != "float32":
            r.run("Cast", "trans_Cast_2", lambda x: x, y, dtype="float32")
        return r

    def judged(self, write, *flags, status=PASS, wrong=(), **options):
        self.dumps = getattr(self, "dumps", 0) + 1
        write(self.dir / f"d{self.dumps}", **options)
        case = self.case("m.onnx", "--dump", f"d{self.dumps}", *flags, status=status)
        self.assertEqual(names(case["failing_nodes"]), list(wrong))
        return case["dump"]

    def test_a_clean_dump_passes_with_new_names_and_another_order(self):
        for device in ("CPU", "Ascend"):
            dump = self.judged(self.unfused().write_mindspore, device=device)
            self.assertEqual(names(dump["nodes"])[:3], ["right/MatMul", "right/Relu", "left/MatMul"])
            self.assertEqual((len(dump["nodes"]), dump["elided_nodes"]), (8, 1))

    def test_two_faults_are_named_in_execution_order_and_nothing_after_them(self):
        for fault in (scaled(1.001), scaled(-3), lambda y: y + 1):
            for device in ("CPU", "Ascend"):
                recording = self.unfused(product0=fault, add0=fault)
                dump = self.judged(
                    recording.write_mindspore, status=FAIL, wrong=["right/MatMul", "left/Add"], device=device
                )
                heirs = [node["name"] for node in dump["nodes"] if node["inherits_error"]]
                self.assertEqual(heirs, ["right/Relu", "left/Relu", "join", "head/MatMul", "head/Softmax"])

    def test_the_text_names_the_node_and_a_command_for_it_alone(self):
        self.unfused(add0=scaled(1.001)).write_mindspore(self.dir / "d")
        says = ["1 of 8 judged nodes is wrong", "left/Add (Add)", "4 of them inherit", "end to end", "--node left/Add"]
        self.msverify("compare", "m.onnx", "--dump", "d", status=FAIL, says=says)
        alone = self.case("m.onnx", "--dump", "d", "--node", "left/Add", status=FAIL)
        self.assertEqual(names(alone["dump"]["nodes"]), ["left/Add"])
        self.case("m.onnx", "--dump", "d", "--node", "join")
        self.msverify("compare", "m.onnx", "--dump", "d", "--node", "no", status=TROUBLE, says=["no node is named"])

    def test_changed_weights_are_no_wrong_operators(self):
        changed = {name: self.w[name] * np.float32(1.01) for name in "ab"}
        dump = self.judged(self.unfused(changed).write_mindspore, status=FAIL)
        self.assertEqual([(x["name"], x["kind"]) for x in dump["changed_inputs"]], [("b", "weight"), ("a", "weight")])

    def test_an_input_other_than_the_given_one_is_reported(self):
        np.savez(self.dir / "in.npz", x=self.w["x"] + 1)
        dump = self.judged(self.unfused().write_mindspore, "--inputs", "in.npz", status=FAIL)
        self.assertEqual([(x["name"], x["kind"]) for x in dump["changed_inputs"]], [("x", "input")])

    def test_a_tensor_that_changes_between_two_operators_is_reported(self):
        recording = self.unfused()
        recording.operators[1]["inputs"][0] = np.where((x := recording.operators[1]["inputs"][0]) < 0, 2 * x, x)
        dump = self.judged(recording.write_mindspore, status=FAIL)
        self.assertEqual([(x["name"], x["kind"]) for x in dump["changed_inputs"]], [("xb", "inner")])

    def test_a_node_that_ran_as_several_operators_is_judged_from_end_to_end(self):
        for fault, wrong in ((scaled(1), []), (scaled(1.001), ["head/Softmax"]), (scaled(2), ["head/Softmax"])):
            r = self.unfused(div0=fault)
            powers = r.run("Exp", "exp0", np.exp, r.operators.pop()["inputs"][0])
            r.run("RealDiv", "div0", np.divide, powers, r.run("ReduceSum", "sum0", lambda x: x.sum(1), powers))
            dump = self.judged(r.write_mindspore, status=FAIL if wrong else PASS, wrong=wrong)
            self.assertEqual(dump["nodes"][-1]["operators"], ["exp0", "sum0", "div0"])

    def test_a_fused_operator_is_judged_as_its_subgraph(self):
        for named in (True, False):
            dump = self.judged(self.fused(named=named).write_cann)
            self.assertEqual(dump["nodes"][0]["fused"], ["left/MatMul", "left/Add"])
            for fault in (scaled(1.001), scaled(2)):
                self.judged(self.fused(named=named, f0=fault).write_cann, status=FAIL, wrong=["left/Relu"])

    def test_a_float16_dump_is_judged_in_float16(self):
        dump = self.judged(self.fused("float16").write_cann)
        self.assertEqual({node["judged_in"] for node in dump["nodes"]}, {"float16"})
        self.assertEqual(dump["inserted_operators"], 3)
        self.judged(self.fused("float16", f1=scaled(1.015)).write_cann, status=FAIL, wrong=["right/Relu"])

    def test_a_dump_of_outputs_alone_needs_the_inputs(self):
        np.savez(self.dir / "in.npz", x=self.w["x"])
        write = self.fused(named=False, f1=scaled(1.001)).write_cann
        self.judged(write, "--inputs", "in.npz", status=FAIL, wrong=["right/Relu"], with_inputs=False)
        self.judged(self.fused().write_cann, status=UNDECIDED, with_inputs=False)

    def test_what_is_missing_or_foreign_is_listed_and_never_passed(self):
        recording = self.unfused()
        del recording.operators[2]
        recording.run("Tile", "stranger", lambda x: np.tile(x, 3), np.arange(5, dtype="float32"))
        dump = self.judged(recording.write_mindspore, status=UNDECIDED)
        self.assertEqual((names(dump["unmatched_nodes"]), dump["unmatched_operators"]), (["left/MatMul"], ["stranger"]))

    def test_a_truncated_file_is_listed_and_never_passed(self):
        self.unfused().write_mindspore(self.dir / "d")
        (file,) = (self.dir / "d").rglob("*add0*output*")
        file.write_bytes(file.read_bytes()[:-8])
        case = self.case("m.onnx", "--dump", "d", status=UNDECIDED)
        self.assertEqual((case["failing_nodes"], len(case["dump"]["unread_tensors"])), ([], 1))

    def test_a_map_places_what_nothing_else_does(self):
        recording = self.fused(named=False, f1=scaled(-1))
        recording.operators = recording.operators[:3]
        recording.operators[2]["kind"] = "Custom"
        self.judged(recording.write_cann, status=UNDECIDED)
        self.write("map.json", {"f1": "right/Relu"})
        self.judged(recording.write_cann, "--map", "map.json", status=FAIL, wrong=["right/Relu"])
        self.write("map.json", {"f1": "nowhere"})
        self.msverify("compare", "m.onnx", "--dump", "d1", "--map", "map.json", status=TROUBLE, says=["nowhere"])

    def test_all_tensors_of_a_run_are_a_dump(self):
        self.msverify("run", "m.onnx", "-o", "d", "--all-tensors")
        self.assertEqual(len(self.case("m.onnx", "--dump", "d")["dump"]["nodes"]), 9)

    def test_raw_outputs_are_judged_on_the_given_inputs(self):
        np.savez(self.dir / "in.npz", x=self.w["x"])
        (self.dir / "d").mkdir()
        for recording, status in ((self.unfused(), PASS), (self.unfused(add0=scaled(1.1)), FAIL)):
            recording.operators[-1]["output"].tofile(self.dir / "d/m_output_0.bin")
            self.case("m.onnx", "--dump", "d", "--inputs", "in.npz", status=status)
        self.msverify("compare", "m.onnx", "--dump", "d", status=TROUBLE, says=["--inputs"])

    def test_flags_that_need_or_exclude_a_dump(self):
        self.msverify("compare", "m.onnx", "--runner", "emulate", "--node", "x", status=TROUBLE, says=["need --dump"])
        self.msverify("compare", "m.onnx", "--runner", "emulate", "--dump", "d", status=TROUBLE, says=["takes none"])


class GraphKernel(ProgramTest):
    def test_a_kernel_is_one_fused_operator(self):
        graph = Graph()
        x, y = graph.drawn((4, 5)), graph.drawn((4, 5))
        graph.save(self.dir, [graph.step("Mul", graph.step("Add", x, y), y)])
        for name, factor, status in (("clean", 1, PASS), ("wrong", 5, FAIL)):
            r = Recording(k=scaled(factor))
            r.run("Fused_Add_Mul_fusion", "k", lambda x, y: (x + y) * y, x.array, y.array)
            r.write_mindspore(self.dir / name)
            self.case("k.json", "--dump", name, status=status)


@unittest.skipUnless(DUMPS.is_dir(), "needs the recorded dumps")
class Recorded(ProgramTest):
    def judged(self, folder, *flags, status=PASS):
        path = DUMPS / folder
        case = self.case(path.parent / "model.mindir", "--dump", path, *flags, status=status)
        self.assertEqual(case["dump"]["unmatched_operators"] + case["dump"]["unmatched_nodes"], [])
        return case

    def test_clean_dumps_name_no_operator(self):
        for folder in ("cnn-2.0.0/clean", "cnn-2.10.0/clean", "cnn-2.10.0/loaded", "msprobe-cnn-2.10.0/golden"):
            with self.subTest(folder):
                self.assertGreaterEqual(len(self.judged(folder)["dump"]["nodes"]), 10)

    def test_the_planted_fault_is_named_alone(self):
        expected = json.loads((DUMPS / "cnn-2.10.0/expected.json").read_text())
        self.assertEqual(names(self.judged("cnn-2.10.0/faulty", status=FAIL)["failing_nodes"]), [expected["scope"]])

    def test_expanded_and_reordered_operators_match(self):
        case = self.judged("bert_layer-2.10.0/clean", status=(PASS, FAIL))
        self.assertLessEqual({node["op"] for node in case["failing_nodes"]}, {"Softmax"})
        self.assertEqual(case["dump"]["changed_inputs"], [])

    def test_the_rounded_weight_is_a_changed_input(self):
        case = self.judged("msprobe-cnn-2.10.0/target", status=FAIL)
        (changed,) = case["dump"]["changed_inputs"]
        self.assertEqual((case["failing_nodes"], changed["name"]), ([], "b.weight"))
        self.assertIn("rounded to float16", changed["change"])

    def test_statistics_alone_judge_nothing(self):
        folder = DUMPS / "msprobe-cnn-2.10.0"
        arguments = ("compare", folder / "model.mindir", "--dump", folder / "statistics")
        self.msverify(*arguments, status=TROUBLE, says=["nothing was judged", "statistics alone"])

    def test_the_row_of_the_changed_weight_is_as_msprobe_has_it(self):
        folder = DUMPS / "msprobe-cnn-2.10.0"
        arguments = ("compare", folder / "model.mindir", "--dump", folder / "target", "--metrics", "msprobe")
        tables = self.msverify(*arguments, status=FAIL).stdout, (folder / "compare_result.csv").read_text("utf-8-sig")
        ours, theirs = ({row["NPU Name"]: row for row in csv.DictReader(io.StringIO(table))} for table in tables)
        name = "Primitive.conv2d.Conv2D.1.forward.input.1"
        for column in ("Cosine", "MaxAbsErr", "MaxRelativeErr"):
            np.testing.assert_allclose(float(ours[name][column]), float(theirs[name][column]), rtol=1e-5)
