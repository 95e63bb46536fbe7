"""COOTensor, CSRTensor and the CSR primitives: their rules, their numbers, and the inputs that are made for them."""

import json
import unittest

import numpy as np

from harness import FAIL, PASS, SHARED, TROUBLE, ProgramTest, kernel, node, tensor, validate

RECORDED = SHARED / "corpus" / "recorded" / "sparse.jsonl"
HUGE = [10**9, 10**9]


def i16(values):
    return np.array(values, np.int16)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def f32(values):
    return np.array(values, np.float32)


# [[0, 1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 0]] and [[1, 0, 0, 0], [0, 2, 0, 0]]
COO = [i32([[0, 1], [1, 2]]), f32([1, 2])]
CSR = [i32([0, 1, 2]), i32([0, 1]), f32([1, 2])]
IN_3X4, IN_2X4 = {"shape": [3, 4]}, {"shape": [2, 4]}
SWAPS = i32([[0, 1], [1, 0], [2, 2]])

# The examples of MindSpore's documentation: operator, attributes, inputs, results.
EXAMPLES = [
    ("COOTensor.to_csr", IN_3X4, [COO[0], i32([1, 2])], [i32([0, 1, 2, 2]), i32([1, 2]), i32([1, 2])]),
    ("COOTensor.to_dense", {"shape": [3, 3]}, [SWAPS, f32([1, 5, 4])], [f32([[0, 1, 0], [5, 0, 0], [0, 0, 4]])]),
    ("COOTensor.to_tuple", IN_3X4, COO, COO),
    ("COOTensor.abs", {"shape": [3, 3]}, [SWAPS, f32([1, -5, -4])], [SWAPS, f32([1, 5, 4])]),
    ("COOTensor.astype", IN_3X4 | {"dtype": "float64"}, COO, [COO[0], np.array([1.0, 2.0])]),
    ("COOTensor.coalesce", {"shape": [3, 3]}, [i64([[0, 1], [0, 1], [1, 2]]), f32([1, 5, 4])],
     [i64([[0, 1], [1, 2]]), f32([6, 4])]),
    ("COOTensor.add", IN_3X4, [i64(COO[0]), i32([1, 2]), i64([[0, 0], [1, 1]]), i32([3, 4]), i32(0)],
     [i64([[0, 0], [0, 1], [1, 1], [1, 2]]), i32([3, 1, 4, 2])]),
    ("CSRTensor.to_tuple", IN_2X4, CSR, CSR),
    ("CSRTensor.to_coo", IN_2X4, [*CSR[:2], i32([1, 2])], [i32([[0, 0], [1, 1]]), i32([1, 2])]),
    ("CSRTensor.to_dense", IN_2X4, CSR, [f32([[1, 0, 0, 0], [0, 2, 0, 0]])]),
    ("CSRTensor.abs", IN_2X4, [*CSR[:2], f32([-1, -2])], CSR),
    ("CSRTensor.mv", IN_2X4, [*CSR[:2], f32([2, 1]), f32([[1]] * 4)], [f32([[2], [1]])]),
    ("CSRTensor.mm", IN_2X4, [*CSR[:2], f32([2, 1]), f32([[1, 2]] * 4)], [f32([[2, 4], [1, 2]])]),
    ("CSRTensor.sum", IN_2X4 | {"axis": 1}, [*CSR[:2], f32([2, 1])], [f32([[2], [1]])]),
    ("CSRTensor.add", IN_2X4, [*CSR[:2], f32([2, 1]), *CSR, f32(1), f32(1)], [*CSR[:2], f32([3, 3])]),
]  # fmt: skip

NO_COO, NO_CSR = [i32([]), f32([])], [i32([]), i32([]), f32([])]
DEEP = [i32([0, 2, 3]), i32([0, 2, 2]), f32([[1, 2], [3, 4], [5, 6]])]
IN_2X3X2 = {"shape": [2, 3, 2]}
PAIR = i64([[0, 0], [0, 1]])

CORNERS = [
    ("COOTensor.to_dense", IN_2X4, NO_COO, [np.zeros((2, 4), np.float32)]),
    ("COOTensor.to_csr", IN_2X4, NO_COO, [i32([0, 0, 0]), i32([]), f32([])]),
    ("COOTensor.add", IN_2X4, [*NO_COO, np.ones((2, 4), np.float32)], [np.ones((2, 4), np.float32)]),
    ("COOTensor.mul", IN_2X4, [*NO_COO, np.ones((2, 4), np.float32)], NO_COO),
    ("CSRTensor.to_coo", IN_2X4, NO_CSR, [i32([]).reshape(0, 2), f32([])]),
    ("CSRTensor.mv", IN_2X4, [*NO_CSR, f32([[1]] * 4)], [f32([[0], [0]])]),
    ("CSRTensor.sub", IN_2X4, [*CSR, *NO_CSR], CSR),
    ("CSRTensor.mm", IN_2X4 | {"other_shape": [4, 2]}, [*CSR, i32([0, 0, 0, 0, 1]), i32([1]), f32([3])],
     [i32([0, 0, 0]), i32([]), f32([])]),
    ("COOTensor.to_dense", {"shape": [1, 2]}, [i32([[0, 1], [0, 1]]), np.array([True, True])],
     [np.array([[False, True]])]),
    ("COOTensor.div", {"shape": [1, 2]}, [PAIR, i32([1, 6]), i32([[2, 4]])], [PAIR, f32([0.5, 1.5])]),
    ("COOTensor.add", IN_2X4, [PAIR, f32([np.nan, 1]), PAIR, f32([1, -1]), f32(0.5)], [PAIR[:1], f32([np.nan])]),
    ("COOTensor.add", IN_2X4, [PAIR, i64([2**62, 2**62]), PAIR, i64([0, 1]), i64(2**62 + 1)],
     [PAIR[1:], i64([2**62 + 1])]),
    ("COOTensor.add", IN_2X4, [PAIR, np.complex64([3j, 1j]), PAIR, f32([4, 4]), f32(5)],
     [PAIR[:1], np.complex64([4 + 3j])]),
    ("CSRTensor.add", IN_2X4, [*CSR[:2], np.complex64([1j, 2]), *CSR, np.complex64(1j), f32(3)],
     [*CSR[:2], np.complex64([2, 6 + 2j])]),
    ("CSRTensor.mv", IN_2X4, [*CSR[:2], i32([1, 2]), f32([[0.5], [1], [np.inf], [np.nan]])], [f32([[0.5], [2]])]),
    ("CSRTensor.sum", IN_2X3X2 | {"axis": 0}, DEEP, [f32([[[1, 2], [0, 0], [8, 10]]])]),
    ("CSRTensor.sum", IN_2X3X2 | {"axis": -2}, DEEP, [f32([[[4, 6]], [[5, 6]]])]),
    ("CSRTensor.sum", IN_2X3X2 | {"axis": 2}, DEEP, [f32([[[3], [0], [7]], [[0], [0], [11]]])]),
    ("CSRTensor.mul", IN_2X3X2, [*DEEP, f32([[[1, 2]], [[3, 4]]])], [*DEEP[:2], f32([[1, 4], [3, 8], [15, 24]])]),
]  # fmt: skip

ONES = f32([[1] * 4] * 2)

# Each call breaks just this rule.
ILLEGAL = [
    ("sparse.shape.rank", "COOTensor.abs", {"shape": [3, 4, 1]}, COO),
    ("sparse.shape.not-positive", "CSRTensor.abs", {"shape": [2, 0]}, CSR),
    ("sparse.index.dtype", "COOTensor.abs", IN_3X4, [COO[0].astype(np.uint8), COO[1]]),
    ("sparse.index.too-narrow", "CSR2COO", {"nnz": 40000}, [i16([0, 1])]),
    ("sparse.indices.rank", "COOTensor.abs", IN_3X4, [i32([0, 1]), COO[1]]),
    ("sparse.indices.width", "COOTensor.abs", IN_3X4, [i32([[0], [1]]), COO[1]]),
    ("sparse.values.shape", "CSRTensor.abs", {"shape": [2, 3, 5]}, DEEP),
    ("sparse.values.count", "COOTensor.abs", IN_3X4, [COO[0], f32([1])]),
    ("sparse.values.too-many", "COOTensor.abs", {"shape": [1, 1]}, [COO[0] * 0, COO[1]]),
    ("sparse.values.none", "CSRTensor.abs", IN_2X4, [i32([0, 0, 0]), i32([]), f32([])]),
    ("sparse.indptr.length", "CSRTensor.abs", IN_3X4, CSR),
    ("sparse.indptr.start", "CSRTensor.abs", IN_2X4, [i32([1, 1, 2]), *CSR[1:]]),
    ("sparse.indptr.end", "CSRTensor.abs", IN_2X4, [i64([0, 1, 2**62]), *CSR[1:]]),
    ("sparse.indptr.order", "CSRMV", {"dense_shape": [2, 4]}, [i32([0, -5, 2]), *CSR[1:], f32([[1]] * 4)]),
    ("sparse.row.out-of-range", "COOTensor.to_dense", {"shape": [1, 4]}, COO),
    ("sparse.row.order", "COO2CSR", {"height": 2}, [i32([1, 0])]),
    ("sparse.column.out-of-range", "CSRGather", {"dense_shape": [2, 4]}, [CSR[0], i32([0, -1]), ONES]),
    ("sparse.column.repeated", "CSRTensor.abs", IN_2X4, [i32([0, 3, 3]), i32([1, 0, 1]), f32([1, 2, 3])]),
    ("sparse.attr.unknown", "CSRTensor.abs", IN_2X4 | {"axis": 1}, CSR),
    ("sparse.inputs.count", "CSRTensor.add", IN_2X4, [*CSR, *CSR, f32(1)]),
    ("sparse.scalar.shape", "COOTensor.add", IN_3X4, [*COO, *COO, f32([1, 2])]),
    ("sparse.operand.shape", "COOTensor.mul", IN_3X4, [*COO, f32([[1] * 4])]),
    ("sparse.operand.shape", "CSRTensor.mul", IN_2X4, [*CSR, f32([ONES])]),
    ("sparse.operand.shape", "CSRTensor.mv", IN_2X4, [*CSR, ONES.T]),
    ("sparse.csr.not-a-matrix", "CSRTensor.to_dense", IN_2X3X2, DEEP),
    ("sparse.product.inner-size", "CSRTensor.mm", IN_2X4, [*CSR, ONES]),
    ("sparse.conversion.size", "COO2CSR", {"height": 0}, [i32([0])]),
    ("shape.overflow", "COOTensor.to_dense", {"shape": [2**62, 2**62]}, COO),
    ("attr.missing", "CSRTensor.mm", IN_2X4, [*CSR, *CSR]),
]

# Each call is legal, gives these results, and draws this warning.
DISPUTED = [
    ("sparse.release.differs", "COOTensor.add", IN_2X4, [PAIR, f32([0.25, 1]), PAIR[1:], f32([2]), f32(1)],
     [PAIR[1:], f32([3])]),
    ("sparse.release.differs", "CSRTensor.mul", IN_2X4, [*CSR, f32(2)], [*CSR[:2], f32([2, 4])]),
    ("sparse.release.refuses", "CSRTensor.sum", IN_2X4 | {"axis": 0}, CSR, [f32([[1, 2, 0, 0]])]),
    ("sparse.release.refuses", "CSRTensor.to_dense", {"shape": [1, 2]}, [i16([0, 1]), i16([1]), f32([7])],
     [f32([[0, 7]])]),
    ("sparse.column.order", "CSRTensor.to_dense", {"shape": [1, 2]}, [i32([0, 2]), i32([1, 0]), f32([7, 8])],
     [f32([[8, 7]])]),
    ("sparse.coo.not-coalesced", "COOTensor.to_csr", IN_2X4, [i32([[1, 3], [0, 2], [1, 0]]), f32([1, 2, 3])],
     [i32([0, 1, 3]), i32([2, 3, 0]), f32([2, 1, 3])]),
    ("sparse.coo.not-coalesced", "COOTensor.sub", IN_2X4, [PAIR[::-1], f32([1, 2]), PAIR, f32([4, 8])],
     [PAIR, f32([-2, -7])]),
]  # fmt: skip


def described(shape, dtype="float32"):
    return {"shape": list(shape), "data_type": dtype}


def coo(count, dtype="float32"):
    return [described([count, 2], "int64"), described([count], dtype)]


def csr(rows, count, dtype="float32"):
    return [described([rows + 1], "int32"), described([count], "int32"), described([count], dtype)]


def dense_of(parts, shape):
    """The float64 matrix that COO or CSR components stand for."""
    *indices, values = parts
    rows, columns = indices[0].T if len(indices) == 1 else (np.repeat(range(shape[0]), np.diff(indices[0])), indices[1])
    matrix = np.zeros(shape)
    np.add.at(matrix, (rows, columns), values)
    return matrix


SHAPE = [30, 40]
A, B, DENSE, SCALAR = csr(30, 600), csr(30, 70), described(SHAPE), described([])

# Operator, further attributes, operands, and the dense result from the dense operands.
GENERATED = [
    ("COOTensor.to_dense", {}, [coo(600)], lambda a: a),
    ("COOTensor.to_csr", {}, [coo(1200)], lambda a: a),
    ("COOTensor.coalesce", {}, [coo(600)], lambda a: a),
    ("COOTensor.abs", {}, [coo(9, "int8")], np.abs),
    ("COOTensor.add", {}, [coo(600), coo(70)], np.add),
    ("COOTensor.add", {}, [coo(60), coo(70), SCALAR], lambda a, b, t: np.where(abs(a + b) < t, 0, a + b)),
    ("COOTensor.sub", {}, [coo(60, "float16"), coo(70)], np.subtract),
    ("COOTensor.sub", {}, [coo(600), DENSE], np.subtract),
    ("COOTensor.mul", {}, [coo(600), DENSE], np.multiply),
    ("COOTensor.div", {}, [coo(600), DENSE], np.divide),
    ("CSRTensor.to_dense", {}, [A], lambda a: a),
    ("CSRTensor.to_coo", {}, [A], lambda a: a),
    ("CSRTensor.neg", {}, [csr(30, 1200)], np.negative),
    ("CSRTensor.astype", {"dtype": "float64"}, [B], lambda a: a),
    ("CSRTensor.add", {}, [A, B, SCALAR, SCALAR], lambda a, b, alpha, beta: alpha * a + beta * b),
    ("CSRTensor.sub", {}, [A, B], np.subtract),
    ("CSRTensor.mul", {}, [A, described([40])], np.multiply),
    ("CSRTensor.div", {}, [A, described([30, 1])], np.divide),
    ("CSRTensor.sum", {"axis": 1}, [A], lambda a: a.sum(1, keepdims=True)),
    ("CSRTensor.mv", {}, [A, described([40, 1])], np.matmul),
    ("CSRTensor.mm", {}, [A, described([40, 600])], np.matmul),
    ("CSRTensor.mm", {"other_shape": [40, 7]}, [A, csr(40, 50)], np.matmul),
]


class SparseTest(ProgramTest):
    def request(self, op, attrs, descriptions):
        return self.write("op.json", {"name": op, "attr": attrs, "input_desc": descriptions})

    def save(self, stem, arrays):
        """Writes a fresh directory of tensors."""
        folder = self.dir / f"{stem}-{len(list(self.dir.iterdir()))}"
        folder.mkdir()
        for i, array in enumerate(arrays):
            if array is not None:
                np.save(folder / f"{stem}{i}.npy", np.array(array, order="C"))
        return folder

    def given(self, op, attrs, inputs):
        """The arguments for a call on these inputs."""
        path = self.request(op, attrs, [described(x.shape, x.dtype.name) for x in inputs])
        return path, "--inputs", self.save("in", inputs)

    def check(self, *arguments, status=PASS):
        (report,) = json.loads(self.call("msconv", "check", *arguments, "--json", "-", status=status).stdout)["files"]
        return report

    def rules(self, report, severity):
        return [found["rule"] for found in report["diagnostics"] if found["severity"] == severity]

    def run_into_folder(self, *arguments):
        folder = self.save("run", [])
        self.msverify("run", *arguments, "-o", folder)
        return folder, *([np.load(path) for path in sorted(folder.glob(f"{stem}?.npy"))] for stem in ("in", "out"))

    def expect_results(self, arguments, expected):
        report = self.check(*arguments)
        types = [(list(x.shape), x.dtype.name) for x in expected]
        self.assertEqual([(output["shape"], output["dtype"]) for output in report["outputs"]], types)
        for got, want in zip(self.run_into_folder(*arguments)[2], expected, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
        return report


class GivenInputs(SparseTest):
    def test_examples_and_corners(self):
        for op, attrs, inputs, results in EXAMPLES + CORNERS:
            with self.subTest(op=op, inputs=inputs):
                self.expect_results(self.given(op, attrs, inputs), results)

    def test_each_rule(self):
        for rule, *call in ILLEGAL:
            with self.subTest(rule):
                self.assertEqual(self.rules(self.check(*self.given(*call), status=FAIL), "error"), [rule])

    def test_disputed_calls_warn_and_give_the_documented_result(self):
        for rule, op, attrs, inputs, results in DISPUTED:
            with self.subTest(rule=rule, op=op):
                report = self.expect_results(self.given(op, attrs, inputs), results)
                self.assertEqual(self.rules(report, "warning"), [rule])

    def test_a_chip_without_the_method_draws_a_warning(self):
        report = self.check(*self.given("CSRTensor.to_dense", IN_2X4, CSR), "--target", "ascend910b")
        self.assertEqual(self.rules(report, "warning"), ["sparse.chip.undocumented"])

    def test_all_faults_are_reported_with_their_first_positions(self):
        inputs = [i32([1, 4, 3, 5]), i32([9, 0, -1, 4, 7, 8]), f32(range(6))]
        arguments = self.given("CSRTensor.to_dense", IN_3X4, inputs)
        says = ["indptr[0] is 1", "indptr[2] is 3 after 4", "indptr[3] is 5"]
        says += ["indices[0] is 9, indices[2] is -1, indices[3] is 4, and 2 more"]
        self.call("msconv", "check", *arguments, status=FAIL, says=says)
        self.msverify("run", *arguments, "-o", "out", status=FAIL, says=says)

    def test_the_largest_shape_costs_nothing(self):
        last = 2**63 - 2
        inputs = [i64([[last, last], [0, last], [last, last]]), f32([1, 2, 4])]
        arguments = self.given("COOTensor.coalesce", {"shape": [last + 1] * 2}, inputs)
        self.expect_results(arguments, [i64([[0, last], [last, last]]), f32([2, 5])])

    def test_wrong_results_fail(self):
        arguments = self.given("COOTensor.coalesce", IN_2X4, [i64([[0, 1], [0, 0], [0, 1]]), f32([0.1, 2, 0.2])])
        for results, status in (
            ([PAIR, f32([2, 0.3])], PASS),
            ([PAIR, f32([2, 0.30001])], FAIL),
            ([PAIR[::-1], f32([0.3, 2])], FAIL),
            ([i64([[0, 0], [0, 1], [0, 1]]), f32([2, 0.1, 0.2])], TROUBLE),
        ):
            with self.subTest(results=results):
                self.case(*arguments, "--outputs", self.save("out", results), status=status)

    def test_inspect_shows_the_properties(self):
        for op, attrs, inputs, properties in (
            ("COOTensor", IN_3X4, [COO[0], np.array([1.0, 2.0])], (2, 8, 2, "float64")),
            ("COOTensor.abs", {"shape": [3, 3]}, [SWAPS, f32([1, 5, 4])], (3, 4, 2, "float32")),
            ("CSRTensor", IN_2X4, CSR, (2, 4, 2, "float32")),
            ("CSRTensor.to_dense", IN_2X4, [*CSR[:2], np.array([1.0, 2.0])], (2, 8, 2, "float64")),
            ("CSRTensor.neg", IN_2X3X2, DEEP, (6, 4, 3, "float32")),
        ):
            with self.subTest(op):
                path = self.given(op, attrs, inputs)[0]
                self.call(
                    "msconv", "inspect", path, says=["size {}  itemsize {}  ndim {}  dtype {}".format(*properties)]
                )
                report = json.loads(self.call("msconv", "inspect", path, "--json", "-").stdout)
                validate(report, "inspect-report.schema.json")
                (found,) = report["sparse"]
                self.assertEqual(tuple(found[key] for key in ("size", "itemsize", "ndim", "dtype")), properties)

    @unittest.skipUnless(RECORDED.is_file(), "there is no ../shared")
    def test_recorded_results_pass(self):
        def arrays(tensors):
            return [np.array(x["data"], x["data_type"]).reshape(x["shape"]) for x in tensors]

        for case in map(json.loads, RECORDED.read_text().splitlines()):
            for result in {expect["result"] for expect in case["expect"] if expect["valid"]}:
                with self.subTest(case["id"]):
                    inputs, outputs = arrays(case["inputs"]), arrays(case["results"][result])
                    arguments = self.given(case["op"]["name"], case["op"]["attr"], inputs)
                    self.msverify("compare", *arguments, "--outputs", self.save("out", outputs))


class GeneratedInputs(SparseTest):
    def test_each_method_agrees_with_numpy_and_with_its_expansion(self):
        for op, attrs, operands, formula in GENERATED:
            with self.subTest(op=op, operands=operands):
                groups = [operand if isinstance(operand, list) else [operand] for operand in operands]
                path = self.request(op, {"shape": SHAPE} | attrs, [part for group in groups for part in group])
                folder, inputs, results = self.run_into_folder(path)
                self.assertNotIn("sparse.column.order", self.rules(self.check(path, "--inputs", folder), "warning"))

                dense = []
                for group, shape in zip(groups, [SHAPE] + [attrs.get("other_shape", SHAPE)] * 3, strict=False):
                    parts, inputs = inputs[: len(group)], inputs[len(group) :]
                    dense.append(dense_of(parts, shape) if len(parts) > 1 else parts[0].astype(np.float64))
                want = formula(*dense)
                got = dense_of(results, want.shape) if len(results) > 1 else results[0]
                self.assertTrue(want.any())
                np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)

                self.call("msconv", "expand", path, "-o", "expanded.json")
                self.msverify("compare", "expanded.json", "--inputs", folder, "--outputs", folder)
                self.msverify("compare", path, "expanded.json", "--runner", "emulate:ascend910b")

    def test_a_size_that_the_data_decides_is_left_open(self):
        report = self.check(self.request("COOTensor.coalesce", IN_3X4, coo(5)))
        self.assertEqual([output["shape"] for output in report["outputs"]], [[-1, 2], [-1]])
        self.assertEqual([found["rule"] for found in report["diagnostics"]], ["dynamic.from-data"])

    def test_operands_meet_in_a_huge_shape(self):
        _, inputs, results = self.run_into_folder(self.request("COOTensor.add", {"shape": HUGE}, coo(50) + coo(50)))
        places = np.unique(np.concatenate([inputs[0], inputs[2]]), axis=0)
        np.testing.assert_array_equal(results[0], places)
        self.assertLess(len(places), 100)
        self.assertEqual(places.max(), HUGE[0] - 1)

    def test_a_dense_result_too_large_for_memory_is_refused(self):
        for shape in (HUGE, [10**7, 10**7]):
            path = self.request("COOTensor.to_dense", {"shape": shape}, coo(5))
            self.assertEqual(self.check(path)["outputs"][0]["shape"], shape)
            self.msverify("run", path, "-o", "out", status=TROUBLE, says=["out of memory: a tensor needs"])

    def test_a_symbolic_count_is_checked_and_chosen(self):
        path = self.request("COOTensor.coalesce", IN_3X4, coo({"name": "N", "unique": True}))
        self.call("msconv", "check", path, says=["fails for N = 13"])
        self.msverify("compare", path, "--runner", "emulate")

    def test_one_given_index_vector_is_completed_legally(self):
        path = self.request("CSRTensor.to_dense", {"shape": [3, 3]}, csr(3, 6))
        for inputs in ([i32([0, 3, 3, 6])], [None, i32([0, 0, 1, 2, 0, 1])]):
            with self.subTest(inputs=inputs):
                self.check(path, "--inputs", self.run_into_folder(path, "--inputs", self.save("in", inputs))[0])


class InKernels(SparseTest):
    def test_primitives_chain_on_computed_indices(self):
        rows, columns, pointers = tensor("r", [20], "int32"), tensor("c", [20], "int32"), tensor("p", [7], "int32")
        x, v, w, y = tensor("x", [6, 5]), tensor("v", [20]), tensor("w", [20]), tensor("y", [6, 1])
        again = tensor("again", [20], "int32")
        nodes = [
            node("COO2CSR", [rows], pointers, height=6),
            node("CSRGather", [pointers, columns, x], v, dense_shape=[6, 5], is_csr=True),
            node("CSRMul", [pointers, columns, v, x], w, dense_shape=[6, 5]),
            node("CSRReduceSum", [pointers, columns, w], y, dense_shape=[6, 5], axis=1),
            node("CSR2COO", [pointers], again, nnz=20),
        ]
        path = self.write("kernel.json", kernel([rows, columns, x], nodes, [y, again]))
        _, (r, c, dense), (sums, r_again) = self.run_into_folder(path)
        self.assertEqual(len(set(zip(r, c, strict=True))), 20)
        np.testing.assert_allclose(sums[:, 0], np.bincount(r, dense[r, c] ** 2, 6), rtol=1e-6)
        np.testing.assert_array_equal(r_again, r)
        self.msverify("compare", path, "--runner", "emulate")

    def test_illegal_computed_indices_stop_the_run(self):
        pointers, given, columns = tensor("p", [3], "int32"), tensor("g", [2], "int32"), tensor("c", [2], "int32")
        x, y = tensor("x", [2, 4]), tensor("y", [2])
        nodes = [node("Neg", [given], columns), node("CSRGather", [pointers, columns, x], y, dense_shape=[2, 4])]
        path = self.write("kernel.json", kernel([pointers, given, x], nodes, [y]))
        says = ["kernel.json", "indices[1] is -1", "sparse.column.out-of-range"]
        self.msverify("run", path, "--inputs", self.save("in", [*CSR[:2], ONES]), "-o", "out", status=FAIL, says=says)
