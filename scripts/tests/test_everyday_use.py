"""Hand-written files, slips on the command line, and paths that lead to something other than a plain file."""

import json
import os
import resource

import numpy as np

from harness import FAIL, PASS, TROUBLE, ProgramTest, elementwise, kernel, node, tensor, validate


def operator(name: str, *shapes: list[int], **attrs: object) -> dict:
    """The second input of a gather holds indices."""
    types = ["int32" if i == 1 and name.startswith("Gather") else "float32" for i in range(len(shapes))]
    inputs = [{"shape": shape, "data_type": dtype} for shape, dtype in zip(shapes, types, strict=True)]
    return {"name": name, "attr": attrs, "input_desc": inputs}


def one_op(op: str, x: dict, z: dict, **attrs: object) -> dict:
    return kernel([x], [node(op, [x], z, **attrs)], [z])


class CheckingTest(ProgramTest):
    def check(self, *arguments: str, status: int = PASS) -> dict:
        report = json.loads(self.call("msconv", "check", *arguments, "--json", "-", status=status).stdout)
        validate(report, "check-report.schema.json")
        return report["files"][0]

    def rules(self, *arguments: str, status: int = PASS) -> list[str]:
        return [diagnostic["rule"] for diagnostic in self.check(*arguments, status=status)["diagnostics"]]


class Scalars(CheckingTest):
    def test_an_operator_file_gives_numpys_shapes(self) -> None:
        x, one, s = np.array([1, 4, 2], "float32"), np.array([3], "float32"), np.float32(0.5)
        first = {"begin": [0], "end": [1], "strides": [1], "shrink_axis_mask": 1}
        cases = [
            ("ReduceSum", [x], {}, x.sum()),
            ("ReduceMax", [x], {"axis": 0, "keep_dims": True}, x.max(keepdims=True)),
            ("Argmax", [x], {"axis": 0}, x.argmax()),
            ("Reshape", [one], {"shape": []}, one.reshape(())),
            ("BroadcastTo", [s], {"shape": []}, s),
            ("StridedSlice", [x], first, x[0]),
            ("Gather", [x, np.int32(2)], {"axis": 0}, x[2]),
            ("Gather", [x, np.array([2], "int32")], {"axis": 0}, x[[2]]),
            ("GatherNd", [x, np.array([1], "int32")], {}, x[1]),
            ("Squeeze", [one], {}, one.squeeze()),
            ("FillV2", [s], {"shape": []}, s),
            ("ReduceMean", [x], {"axis": 0, "keep_dims": False}, x.mean()),
            ("SquareSumV1", [x], {"axis": [0]}, np.square(x).sum()),
            ("Sigmoid", [s], {}, 1 / (1 + np.exp(-s))),
            ("Sigmoid", [one], {}, 1 / (1 + np.exp(-one))),
            ("EqualCount", [x, x], {}, np.array([3])),
        ]
        for name, inputs, attrs, expected in cases:
            with self.subTest(name=name, shape=expected.shape):
                path = self.write("op.json", operator(name, *(list(array.shape) for array in inputs), **attrs))
                self.assertEqual(self.check(path)["outputs"][0]["shape"], list(expected.shape))
                np.savez(self.dir / "in.npz", **{f"in{i}": array for i, array in enumerate(inputs)})
                self.call("msconv", "expand", path, "-o", "expanded.json")
                for graph in (path, "expanded.json"):
                    self.msverify("run", graph, "--inputs", "in.npz", "-o", "data")
                    result = np.load(self.dir / "data/out0.npy")
                    self.assertEqual(result.shape, expected.shape)
                    np.testing.assert_allclose(result, expected, rtol=1e-6)

    def test_a_declared_scalar_keeps_its_spelling(self) -> None:
        for shape in ([], [1]):
            z = tensor("z", shape)
            for graph in (one_op("ReduceSum", tensor("x", [3]), z), operator("ReduceSum", [3]) | {"output_desc": [z]}):
                self.assertEqual(self.check(self.write("k.json", graph))["outputs"][0]["shape"], shape)


class HandWritten(CheckingTest):
    def test_an_axis_named_twice_is_invalid(self) -> None:
        for name in ("ReduceSum", "ReduceMax", "ReduceMean", "Softmax", "Squeeze"):
            with self.subTest(name):
                path = self.write("op.json", operator(name, [2, 1], axis=[1, -1], keep_dims=False))
                self.assertEqual(self.rules(path, status=FAIL), ["axis.repeated"])

    def test_layer_norm_says_which_axis_is_out_of_range(self) -> None:
        graph = operator("LayerNorm", [2, 3], [3], [3], begin_norm_axis=2, begin_params_axis=1, epsilon=1e-5)
        self.call("msconv", "check", self.write("op.json", graph), status=FAIL, says=["begin_norm_axis, the axis is 2"])

    def test_an_operator_in_another_letter_case_gets_its_spelling(self) -> None:
        self.call("msconv", "check", self.write("k.json", elementwise("realdiv")), status=FAIL, says=['"RealDiv"'])

    def test_elem_any_without_dst_type_has_the_declared_one(self) -> None:
        path = self.write("k.json", one_op("ElemAny", tensor("x", [2], "bool"), tensor("z", [1])))
        np.save(self.dir / "x.npy", [False, True])
        self.msverify("run", path, "--inputs", "x.npy", "-o", "data")
        np.testing.assert_array_equal(np.load(self.dir / "data/out0.npy"), np.ones(1, "float32"), strict=True)

    def test_a_value_on_a_kernel_input_is_not_ignored_in_silence(self) -> None:
        graph = elementwise("Add", [1])
        graph["input_desc"][1] = [tensor("y", [1]) | {"value": 2}]
        self.assertEqual(self.rules(self.write("k.json", graph)), ["kernel.input.value"])

    def test_utf16_is_named(self) -> None:
        (self.dir / "k.json").write_text(json.dumps(elementwise("Add")), encoding="utf-16")
        self.call("msconv", "check", "k.json", status=FAIL, says=["k.json:1:1", "UTF-16"])

    def test_an_intermediate_that_would_take_days_is_refused(self) -> None:
        x, wide, z = tensor("x", [1]), tensor("wide", [2**25, 2**25]), tensor("z", [1])
        steps = [node("BroadcastTo", [x], wide, shape=wide["shape"]), node("ReduceSum", [wide], z)]
        path = self.write("k.json", kernel([x], steps, [z]))
        self.assertTrue(self.check(path)["valid"])
        self.msverify("run", path, "-o", "data", status=TROUBLE, says=["k.json:1:", "wide: BroadcastTo", "2^36"])


class GivenData(CheckingTest):
    def test_data_that_does_not_fit_breaks_a_rule(self) -> None:
        path = self.write("k.json", elementwise("Add"))
        np.savez(self.dir / "in.npz", x=np.zeros((2, 3)), y=np.zeros((3, 2), "float32"))
        wrong_type, wrong_shape = self.check(path, "--inputs", "in.npz", status=FAIL)["diagnostics"]
        self.assertEqual((wrong_type["rule"], wrong_shape["rule"]), ("data.misfit", "data.misfit"))
        self.assertIn("in.npz:x: holds float64[2,3]", wrong_type["message"])
        self.assertIn("in.npz:y: holds float32[3,2]", wrong_shape["message"])
        self.msverify("run", path, "--inputs", "in.npz", "-o", "data", status=TROUBLE, says=["float64[2,3]"])

    def test_data_that_cannot_be_read_is_trouble(self) -> None:
        (self.dir / "x.npy").write_bytes(b"\x93NUMPY")
        self.call("msconv", "check", self.write("k.json", elementwise("Add")), "--inputs", ".", status=TROUBLE)

    def test_inputs_fix_sizes_for_expand_and_inspect(self) -> None:
        path = self.write("op.json", operator("ReduceMean", [-1, 3], axis=[0], keep_dims=False))
        np.save(self.dir / "in0.npy", np.zeros((7, 3), "float32"))
        flags = ("--inputs", ".", "--threads", "1", "--max-memory", "1G")
        expanded = json.loads(self.call("msconv", "expand", path, *flags).stdout)
        self.assertEqual(expanded["input_desc"][0][0]["shape"], [7, 3])
        self.call("msconv", "inspect", path, *flags, says=["float32[7,3]"])

    def test_a_name_with_a_control_character_is_found_in_an_archive(self) -> None:
        path = self.write("k.json", elementwise("Add", [1], names=("a\x1bb", "y")))
        np.savez(self.dir / "in.npz", **{"a\x1bb": np.float32([2]), "y": np.float32([3])})
        self.msverify("run", path, "--inputs", "in.npz", "-o", "data")
        self.assertEqual(np.load(self.dir / "data/out0.npy").tolist(), [5])


class Paths(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("k.json", elementwise("Add"))

    def test_a_report_never_replaces_a_graph(self) -> None:
        self.write("other.json", elementwise("Mul"))
        for line in (
            "msconv check --json other.json k.json",
            "msconv inspect k.json -o other.json",
            "msverify compare --runner emulate --json other.json k.json",
        ):
            self.call(*line.split(), status=TROUBLE, says=["other.json holds a graph"])
        self.assertEqual(json.loads((self.dir / "other.json").read_text()), elementwise("Mul"))

    def test_a_report_replaces_an_empty_file_and_a_report_that_quotes_a_graph(self) -> None:
        (self.dir / "report.json").touch()
        for _ in range(2):
            self.call("msconv", "expand", "k.json", "--json", "report.json")
        self.assertTrue(json.loads((self.dir / "report.json").read_text())["expanded"])

    def test_inspect_takes_its_format_from_the_extension(self) -> None:
        for name, start in {"k.svg": "<svg", "k.dot": "digraph", "k.txt": "kernel test"}.items():
            self.call("msconv", "inspect", "k.json", "-o", name)
            self.assertIn(start, (self.dir / name).read_text())

    def test_a_pipe_without_a_writer_does_not_hang(self) -> None:
        os.mkfifo(self.dir / "in0.npy")
        self.call("msconv", "check", "in0.npy", status=TROUBLE, says=["in0.npy: the pipe has no writer"])
        for inputs in (".", "in0.npy"):
            self.msverify("run", "k.json", "--inputs", inputs, "-o", "d", status=TROUBLE, says=["in0.npy: is a pipe"])

    def test_a_graph_is_read_from_a_pipe(self) -> None:
        self.call("msconv", "check", "/dev/stdin", input=json.dumps(elementwise("Add")), says=["float32[2,3]"])

    def test_a_limit_on_file_size_is_a_failed_write(self) -> None:
        def limit() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))

        self.msverify("run", "k.json", "-o", "data", preexec_fn=limit, status=TROUBLE, says=["in0.npy: cannot write"])
        self.assertEqual(list((self.dir / "data").iterdir()), [])

    def test_misplaced_flags_are_named_as_typed(self) -> None:
        self.msverify("run", "k.json", "-o", "d", "--repeat", "2", status=TROUBLE, says=["here: --repeat 2"])
        self.call("msconv", "--target", "cpu", "check", "k.json", status=TROUBLE, says=["flags go after the command"])
