"""msconv ops, diff and check --ge-ops, on the headers in testdata/ge."""

import json

from harness import FAIL, PASS, ROOT, SHARED, TROUBLE, ProgramTest, elementwise, validate

OLD, NEW = ROOT / "testdata/ge/old", ROOT / "testdata/ge/new"
WINDOW = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
SKIPPED = {"format": "RESERVED", "type": "UNDEFINED", "shape": []}


def request(op, inputs, outputs="", **attrs):
    def tensors(dtypes):
        return [{"shape": [1, 4, 4, 1], "data_type": dtype} for dtype in dtypes.split()]

    return {"name": f"ge.{op}", "attr": attrs, "input_desc": tensors(inputs), "output_desc": tensors(outputs)}


def atc_tensor(dtype="float", **keys):
    return {"format": "ND", "type": dtype, "shape": [2]} | keys


def atc_call(op, inputs, *attrs):
    listed = [dict(zip(("name", "type", "value"), attr, strict=True)) for attr in attrs]
    return {"op": op, "input_desc": inputs, "output_desc": [atc_tensor()], "attr": listed}


class GeTest(ProgramTest):
    def report(self, command, *arguments, status=PASS):
        report = json.loads(self.call("msconv", command, *arguments, "--json", "-", status=status).stdout)
        validate(report, f"{command}-report.schema.json")
        return report

    def header(self, clauses, op="A"):
        (self.dir / "a.h").write_text(f"REG_OP({op}){clauses}.OP_END_FACTORY_REG({op})")
        return "a.h"

    def expect(self, description, errors="", warnings="", headers=NEW):
        with self.subTest(description):
            flags = ("--ge-ops", headers) if headers else ()
            path = self.write("op.json", description)
            (file,) = self.report("check", path, *flags, status=FAIL if errors else PASS)["files"]
            for severity, expected in (("error", errors), ("warning", warnings)):
                found = [d["rule"] for d in file["diagnostics"] if d["severity"] == severity]
                self.assertEqual(found, expected.split())


class OpsTest(GeTest):
    def test_lists_definitions_and_locates_slips(self):
        report = self.report("ops", NEW)
        self.assertEqual([op["name"] for op in report["ops"]], ["Affine", "Choose", "Join"])
        affine = report["ops"][0]
        self.assertEqual((affine["header"], affine["line"]), ("demo_ops.h", 10))
        self.assertEqual(affine["inputs"][1]["kind"], "optional")
        self.assertEqual(affine["inputs"][1]["dtypes"], ["DT_FLOAT", "DT_FLOAT16"])
        self.assertEqual([attr["default"] for attr in affine["attrs"]], [0.25, [0], "fast"])
        self.call("msconv", "ops", NEW, says=["Join(x..., axis) -> (y)", "demo_ops.h:12:51: warning", "2 warnings"])

    def test_shows_one_operator(self):
        self.call("msconv", "ops", OLD, "--op", "ge.Affine", says=["Float = 0.25", "@li bias: added last"])
        self.call("msconv", "ops", OLD, "--op", "afine", status=TROUBLE, says=["did you mean Affine?"])

    def test_refuses_what_holds_no_definition(self):
        self.call("msconv", "ops", self.dir, status=TROUBLE, says=["no REG_OP definition"])
        self.call("msconv", "ops", "missing.h", status=TROUBLE, says=["missing.h"])

    def test_a_broken_header_is_never_relied_on(self):
        broken, says = self.header(".INPUT(x"), ["a.h:1:11: error", "ge.header.unfinished"]
        self.call("msconv", "ops", broken, status=FAIL, says=says)
        self.call("msconv", "diff", OLD, broken, status=TROUBLE, says=says)
        self.call("msconv", "check", "--op", "ge.A", "--ge-ops", broken, status=TROUBLE, says=says)


class DiffTest(GeTest):
    def test_reports_changes_and_not_respellings(self):
        changes = self.report("diff", OLD, NEW, status=FAIL)["changes"]
        self.assertEqual(
            [(c["op"], c["name"], c["change"], c["breaking"]) for c in changes],
            [
                ("Affine", "x", "types-removed", True),
                ("Affine", "x", "types-added", False),
                ("Affine", "mode", "added", False),
                ("Affine", "axes", "default", True),
                ("Choose", "", "added", False),
                ("Retired", "", "removed", True),
            ],
        )
        self.assertTrue(self.report("diff", NEW, NEW / "demo_ops.h")["equal"])

    def test_each_side_has_its_release(self):
        self.call("msconv", "diff", OLD, OLD, "--old-ge-version", "1.1.0", status=FAIL, says=["x gains DT_BF16"])

    def test_refuses_graphs(self):
        graph = self.write("add.json", elementwise("Add"))
        self.call("msconv", "diff", graph, self.dir, status=TROUBLE, says=["two graphs or two sets of GE headers"])


class CheckTest(GeTest):
    def test_ports(self):
        self.expect(request("Affine", "bfloat16"))
        self.expect(request("Affine", "float16 float16", "float16"))
        self.expect(request("Affine", ""), "ge.input.count")
        self.expect(request("Affine", "float16 float16 float16"), "ge.input.count")
        self.expect(request("Affine", "float16", "float16 float16"), "ge.output.count")
        self.expect(request("Affine", "float64 int8", "bool"), "ge.input.dtype ge.input.dtype ge.output.dtype")
        self.expect(request("Join", "int8 int8 int8 int64", N=3))
        self.expect(request("Join", "int8 int8", N=2), "ge.input.dtype")
        self.expect(request("Choose", "bool int8 int16", "int8"), "ge.dtype.variable")
        self.expect(request("Afine", "float16"), "ge.op.unknown")
        self.expect(request("Affine", "float16"), "ge.op.unknown", headers=None)

    def test_ports_that_a_count_cannot_tell_apart(self):
        headers = self.header(".INPUT(a, DT_BOOL).DYNAMIC_INPUT(b, DT_INT8).DYNAMIC_INPUT(c, DT_INT16)")
        self.expect(request("A", "bool int8 int8 int16"), headers=headers)
        self.expect(request("A", "bool int8 bool"), "ge.input.dtype", headers=headers)

    def test_an_unknown_type_name_makes_a_refusal_uncertain(self):
        headers = self.header(".INPUT(x, TensorType({DT_BOOL, DT_LONG}))")
        self.expect(request("A", "int64"), warnings="ge.input.dtype", headers=headers)

    def test_attributes(self):
        self.expect(request("Affine", "float16", factor=2, axes=[], mode="x", _stream=1))
        self.expect(request("Affine", "float16", factor="2", axes=[0.5], mode=1), "ge.attr.type " * 3)
        self.expect(request("Affine", "float16", scale=2), "ge.attr.unknown")
        self.expect(request("Join", "int32"), "ge.attr.missing")
        for value in (True, 1.5, 2**63):
            self.expect(request("Join", "int32", N=value), "ge.attr.type")
        for value, errors in (("DT_QINT8", ""), ("float16", ""), (3, ""), (5, "ge.attr.type"), ("x", "ge.attr.type")):
            self.expect(request("Choose", "bool int8 int8", dtype=value), errors)

    def test_a_call_may_fit_either_of_two_definitions(self):
        for dtype, errors in (("float64", ""), ("bfloat16", ""), ("int8", "ge.input.dtype")):
            self.expect(request("Affine", dtype), errors, headers=OLD.parent)

    def test_headers_win_over_a_built_in_signature(self):
        self.expect(request("MaxPool", "float16", ksize=[1, 2, 2, 1], padding="SAME"), "ge.attr.missing", headers=None)
        self.expect(request("MaxPool", "float16", **WINDOW), warnings="ge.op.not-in-headers")
        attrs = ".REQUIRED_ATTR(ksize, ListInt).REQUIRED_ATTR(strides, ListInt).REQUIRED_ATTR(padding, String)"
        headers = self.header(".INPUT(x, DT_FLOAT).OUTPUT(y, DT_FLOAT)" + attrs, "MaxPool")
        self.expect(request("MaxPool", "float16", **WINDOW), "ge.input.dtype", headers=headers)

    def test_the_release_decides_named_sets(self):
        path = self.write("op.json", request("Join", "bfloat16 int32", N=1))
        self.call("msconv", "check", path, "--ge-ops", NEW)
        self.call("msconv", "check", path, "--ge-ops", NEW, "--ge-version", "1.1", status=FAIL, says=["DT_BF16"])
        self.call("msconv", "check", path, "--ge-version", "1.1", "--ge-ops", NEW, status=FAIL, says=["DT_BF16"])

    def test_a_node_in_a_kernel_keeps_its_declared_outputs_and_does_not_run(self):
        path = self.write("kernel.json", elementwise("ge.Affine"))
        (file,) = self.report("check", path, "--ge-ops", NEW)["files"]
        self.assertEqual(file["outputs"][0]["shape"], [2, 3])
        self.assertEqual([(d["rule"], d["severity"]) for d in file["diagnostics"]], [("ge.op.signature-only", "note")])
        self.msverify("run", path, "--ge-ops", NEW, "-o", "out", status=TROUBLE, says=["ge.Affine can be checked but"])


class AtcTest(GeTest):
    def test_the_example_gives_the_outputs_of_every_call(self):
        (file,) = self.report("check", OLD.parent / "atc_calls.json", "--ge-ops", NEW)["files"]
        self.assertEqual([output["shape"] for output in file["outputs"]], [[-1, 16], [5]])

    def test_each_call_is_checked(self):
        calls = [{"compile_flag": 1}, atc_call("Affine", [{"shape": [1]}]), atc_call("Affine", [atc_tensor("INT8")])]
        self.expect([*calls, atc_call("Nothing", [])], "atc.structure ge.input.dtype ge.op.unknown")
        self.expect(calls[:1], "atc.structure")

    def test_skipped_and_dynamic_inputs(self):
        x, axis, part = atc_tensor(), atc_tensor("int32"), atc_tensor(dynamic_input="x")
        self.expect([atc_call("Choose", [SKIPPED, x, x])])
        self.expect([atc_call("Choose", [SKIPPED, SKIPPED, x])], "ge.input.unconnected")
        self.expect([atc_call("Choose", [SKIPPED | {"format": "ND"}, x, x])], "atc.tensor.placeholder")
        self.expect([atc_call("Join", [part, part, axis], ("N", "int", 2))])
        self.expect([atc_call("Join", [part, axis, part], ("N", "int", 2))], "ge.input.count")

    def test_attributes(self):
        for attr, errors, warnings in (
            (("factor", "int", 2), "ge.attr.type", ""),
            (("factor", "float", "2"), "ge.attr.type", ""),
            (("factor", "double", 2), "atc.attr.type", ""),
            (("facter", "float", 2), "ge.attr.unknown", ""),
            (("truncate", "bool", False), "", "ge.attr.unknown"),
        ):
            self.expect([atc_call("Affine", [atc_tensor()], attr)], errors, warnings)

    def test_dynamic_shapes(self):
        for keys, errors in (
            ({"shape": [-2]}, ""),
            ({"shape": [-1, 2], "shape_range": [[0, -1]]}, ""),
            ({"shape": [-1, -1], "shape_range": [[1, 8]]}, "atc.tensor.shape-range"),
            ({"shape": [-1], "shape_range": [[8, 1]]}, "atc.tensor.shape-range"),
        ):
            self.expect([atc_call("Affine", [atc_tensor(**keys)])], errors)

    def test_published_samples_lack_only_their_headers(self):
        folder = SHARED / "corpus/graphs/singleop"
        if not folder.is_dir():
            self.skipTest(f"no {folder}")
        files = self.report("check", folder, status=FAIL)["files"]
        self.assertEqual(len(files), 16)
        self.assertEqual({d["rule"] for file in files for d in file["diagnostics"]}, {"ge.op.unknown"})
