"""The ONNX reader, shape arithmetic, and the operators that reshape, slice and index."""

import itertools
import json
import random
import xml.etree.ElementTree as xml

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harness import FAIL, PASS, TROUBLE, UNDECIDED, validate
from onnx_models import OnnxTest, model, op, value

X = value("x", [2, 3])
END = 2**63 - 1
SVG = "{http://www.w3.org/2000/svg}"


class Checking(OnnxTest):
    def check(self, proto, *flags, status=PASS, name="m.onnx"):
        report = json.loads(
            self.call("msconv", "check", self.save(proto, name), *flags, "--json", "-", status=status).stdout
        )
        validate(report, "check-report.schema.json")
        return report["files"][0]

    def errors(self, proto, **where):
        found = self.check(proto, status=FAIL, **where)["diagnostics"]
        return [(entry.get("node"), entry["rule"]) for entry in found if entry["severity"] == "error"]


class Reader(Checking):
    def test_typed_fields_hold_what_raw_bytes_do(self):
        names = [
            "bool",
            "int8",
            "uint8",
            "int16",
            "uint16",
            "int32",
            "uint32",
            "int64",
            "uint64",
            "float16",
            "float32",
            "float64",
            "complex64",
        ]
        arrays = {name: np.array([[0, 1], [-3, 100]]).astype(name) for name in names}
        typed = {
            name: helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), [2, 2], array.flatten())
            for name, array in arrays.items()
        }
        for weights in (arrays, typed):
            for actual, array in zip(self.results(model([], [], names, weights)), arrays.values(), strict=True):
                np.testing.assert_array_equal(actual, array, strict=True)

    def test_unsorted_nodes_constants_and_weights_listed_as_inputs(self):
        nodes = [
            op("Reshape", "joined,shape"),
            op("Concat", "x,w", "joined", axis=0),
            op("Constant", "", "shape", value_ints=[-1]),
        ]
        proto = model(nodes, [value("w", [1, 3]), X], ["y", "x"], {"w": np.float32([[7, 8, 9]])})
        x = np.arange(6, dtype="float32").reshape(2, 3)
        y, same = self.results(proto, {"in0": x})
        self.assertEqual((y.tolist(), same.tolist()), ([0, 1, 2, 3, 4, 5, 7, 8, 9], x.tolist()))

    def test_functions_are_inlined_with_their_arguments_and_defaults(self):
        join = op("Concat", "a,a", "t")
        join.attribute.append(onnx.AttributeProto(name="axis", ref_attr_name="along", type=onnx.AttributeProto.INT))
        calls = [op("Twice", "x", "t", domain="local", along=1), op("Twice", "t", domain="local")]
        proto = model(calls, [X])
        default = [helper.make_attribute("along", 0)]
        body = [join, op("Identity", "t", "b")]
        proto.functions.append(
            helper.make_function("local", "Twice", ["a"], ["b"], body, proto.opset_import, [], default)
        )
        proto.opset_import.append(helper.make_opsetid("local", 1))
        self.assert_as_onnxruntime(proto)
        proto.functions[0].node[1].CopyFrom(op("Twice", "t", "b", domain="local"))
        self.assertEqual(self.errors(proto), [(None, "onnx.function.size")])

    def test_broken_graphs(self):
        short = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2**40], raw_data=b"1234")
        huge = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2**40, 2**40])
        for rule, nodes, weights in [
            ("onnx.value.undefined", [op("Identity", "z", "t"), op("Identity", "t")], {}),
            ("onnx.value.redefined", [op("Identity", "x"), op("Identity", "x")], {}),
            ("graph.cycle", [op("Identity", "y", "t"), op("Identity", "t")], {}),
            ("op.arity", [op("Gather", ",x")], {}),
            ("onnx.tensor.size", [op("Identity", "w")], {"w": short}),
            ("shape.overflow", [op("Identity", "w")], {"w": huge}),
        ]:
            with self.subTest(rule):
                self.assertEqual([found for _, found in self.errors(model(nodes, [X], weights=weights))], [rule])

    def test_one_pass_names_all_that_is_unsupported_and_checks_on(self):
        nodes = [
            op("QuantizeLinear", "x,x", "q"),
            op("Attention", "q", "a", domain="com.microsoft"),
            op("Loop", "a", "looped"),
            op("Transpose", "looped", "t", perm=[0, 0]),
            op("Cast", "x", to=TensorProto.FLOAT8E4M3FN),
        ]
        proto = model(nodes, [value("x", ["N", 3])], value_info=[value("looped", ["N", 3])])
        refused = [(name, "onnx.op.unsupported") for name in ("q", "a", "looped")]
        self.assertEqual(self.errors(proto), [*refused, ("t", "transpose.perm"), ("y", "onnx.setting.unsupported")])
        said = self.call("msconv", "check", "m.onnx", status=FAIL, says=["control flow", "quantised", "com.microsoft"])
        self.assertNotRegex(said.stdout, r":0:0|onnx\.[A-Z]")

    def test_later_opsets(self):
        blocks = [op("SpaceToDepth", "x", blocksize=1)], [value("x", [1, 1, 2, 2])]
        self.check(model(*blocks, opset=27))
        self.assertEqual(self.errors(model(*blocks, opset=28)), [("y", "onnx.opset.unsupported")])
        self.assertEqual(self.errors(model(*blocks, opset=99)), [(None, "onnx.opset.unsupported")])

    def test_reports_name_the_opset_and_no_release(self):
        path = self.save(model([op("Relu", "x")], [value("x", [2])], opset=14), "m.onnx")
        self.call("msconv", "check", path, "-v", says=["valid for ONNX opset 14"])
        report = self.msverify("compare", path, "--runner", "emulate", "-v", says=["ONNX opset 14, ascend910b"])
        self.assertNotIn("MindSpore", report.stdout)

    def test_stale_declarations_bind_only_outputs(self):
        nodes = [op("Transpose", "x", "t"), op("Identity", "t")]
        report = self.check(
            model(nodes, [X], [value("y", ["rows", 2])], value_info=[value("t", [9]), value("gone", [1])])
        )
        self.assertEqual(report["outputs"][0]["shape"], [3, 2])
        self.assertEqual([entry["rule"] for entry in report["diagnostics"]], ["onnx.value-info.stale"])
        self.assertEqual(self.errors(model(nodes, [X], [value("y", [2, 3])])), [("y", "result.shape")])

    def external(self, **entries):
        weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
        for key, text in entries.items():
            weights.external_data.add(key=key, value=str(text))
        return model([op("Identity", "w")], [], weights={"w": weights})

    def test_external_data_at_any_offset(self):
        for offset in (0, 3, 8):
            (self.dir / "w.data").write_bytes(bytes(offset) + np.float32([1.5, -2]).tobytes())
            self.assertEqual(
                self.results(self.external(location="w.data", offset=offset, length=8))[0].tolist(), [1.5, -2]
            )

    def test_external_data_stays_in_the_folder_and_the_file(self):
        (self.dir / "model").mkdir()
        for path in ("outside.data", "model/w.data"):
            (self.dir / path).write_bytes(bytes(8))
        (self.dir / "model/link.data").symlink_to("../outside.data")
        (self.dir / "model/up").symlink_to("..")
        for rule, entries in [
            *[
                ("outside", {"location": path})
                for path in ("../outside.data", self.dir / "outside.data", "link.data", "up/outside.data")
            ],
            *[("data", {"location": path}) for path in ("missing.data", "", ".")],
            *[("data", {"location": "w.data", "offset": offset}) for offset in (1, -1, 2**64 - 4, "x")],
        ]:
            with self.subTest(entries):
                self.assertEqual(
                    self.errors(self.external(**entries), name="model/m.onnx"), [(None, f"onnx.external.{rule}")]
                )

    def test_damaged_bytes_get_a_message(self):
        nodes = [op("Shape", "x", "s"), op("Reshape", "x,s", "r"), op("Pad", "r,w", mode="reflect")]
        whole = model(nodes, [X], weights={"w": [0, 1, 0, 1]}).SerializeToString()
        rng = random.Random(1)
        for i in range(200):
            damaged = bytearray(whole)
            damaged[rng.randrange(len(whole))] = rng.randrange(256)
            (self.dir / f"{i}.onnx").write_bytes(damaged)
        done = self.call("msconv", "check", ".", "--json", "-", status=(FAIL, TROUBLE))
        files = json.loads(done.stdout)["files"]
        self.assertEqual(len(files), 200)
        self.assertTrue(all(file["valid"] or file["diagnostics"] or file["error"] for file in files))


def integers(**lists):
    return {name: np.array(values, "int64") for name, values in lists.items()}


class ShapeArithmetic(Checking):
    def heads(self):
        """What PyTorch writes for x.view(b, s, 2, -1), for positions[:, :s].expand(b, -1), and for arange(s)."""
        nodes = [
            op("Shape", "x", "sizes"),
            op("Gather", "sizes,one", "s"),
            op("Unsqueeze", "s,zeros", "s1"),
            op("Slice", "sizes,zeros,ones", "b1"),
            op("Concat", "b1,s1,tail", "target", axis=0),
            op("Reshape", "x,target"),
            op("Slice", "table,zeros,s1,ones", "positions"),
            op("Concat", "b1,ones", "stretch", axis=0),
            op("Expand", "positions,stretch", "z"),
            op("Range", "zero,s,one", "counted"),
        ]
        weights = integers(zero=0, one=1, zeros=[0], ones=[1], tail=[2, -1], table=[range(300)])
        return model(nodes, [value("x", ["batch size", "seq", 8])], ["y", "z", "counted"], weights)

    def test_symbolic_sizes_reach_the_results(self):
        shapes = [output["symbolic_shape"] for output in self.check(self.heads())["outputs"]]
        self.assertEqual(shapes, [["batch_size", "seq", "2", "4"], ["batch_size", "min(300,seq)"], ["seq"]])

    def test_runs_with_sizes_chosen_named_or_given(self):
        self.assert_as_onnxruntime(self.heads())
        self.assertEqual(self.assert_as_onnxruntime(self.heads(), None, "--dim", "seq=7")["x"].shape[1], 7)
        self.assert_as_onnxruntime(self.heads(), {"x": np.ones((1, 2, 8), "float32")})

    def test_sizes_that_pass_through_floats(self):
        nodes = [
            op("Shape", "x", "s"),
            op("Cast", "s", "f", to=TensorProto.FLOAT),
            op("Cast", "f", "i", to=TensorProto.INT64),
            op("ConstantOfShape", "i", value=numpy_helper.from_array(np.int32([7]))),
        ]
        self.assert_as_onnxruntime(model(nodes, [value("x", ["N", 2])]))

    def test_a_setting_that_waits_for_the_sizes(self):
        nodes = [op("Shape", "x", "s"), op("Cast", "s", "f", to=TensorProto.FLOAT), op("Resize", "x,,f")]
        proto = model(nodes, [value("x", [1, 1, "H", "W"])])
        self.assertEqual(self.errors(proto), [("y", "onnx.computed-setting.unsupported")])
        self.assertEqual(self.check(proto, "--shape", "x=1,1,2,3")["outputs"][0]["shape"], [1, 1, 4, 9])
        self.assert_as_onnxruntime(proto)

    def test_a_shape_that_is_an_input(self):
        parts = [op("Reshape", "x,shape")], [X, value("shape", [2], "int64")]
        self.assertEqual(self.check(model(*parts))["outputs"][0]["shape"], [-1, -1])
        self.msverify("run", "m.onnx", "-o", "out", status=FAIL, says=["'shape'", "--inputs"])
        self.assert_as_onnxruntime(model(*parts), integers(shape=[6, -1]))
        self.assert_as_onnxruntime(model(*parts, [value("y", [3, 2])]))


class Operators(Checking):
    def test_slices_with_every_kind_of_bound(self):
        bounds = (-END - 1, -6, -5, -1, 0, 2, 5, END - 1)
        nodes, weights = [], integers(axes=[-1])
        for i, (start, end, step) in enumerate(itertools.product(bounds, bounds, (1, 2, -1, -3))):
            weights |= integers(**{f"a{i}": [start], f"b{i}": [end], f"c{i}": [step]})
            nodes.append(op("Slice", f"x,a{i},b{i},axes,c{i}", f"y{i}"))
        self.assert_as_onnxruntime(model(nodes, [value("x", [2, 5])], [node.output[0] for node in nodes], weights))

    def test_forms_that_the_conformance_cases_lack(self):
        image, cube = value("x", [1, 2, 4, 5]), value("x", [2, 3, 4], "int32")
        pads = integers(p=[0, 0, 2, -1, 0, 0, 1, 2])
        for node, x, weights, opset in [
            *[(op("Pad", "x,p", mode=mode), image, pads, 19) for mode in ("constant", "reflect", "edge")],
            (op("Pad", "x,p,,a", mode="wrap"), cube, integers(p=[1, 2, 2, 1], a=[-1, 1]), 19),
            (op("Pad", "x,p,v"), cube, integers(p=[1, 0, 0, 0, -1, 2]) | {"v": np.int32(-7)}, 13),
            (op("Pad", "x", pads=[0, 1, 1, 0], value=2.5), X, {}, 10),
            (op("Split", "x", "y,z", axis=-1, num_outputs=2), image, {}, 18),
            (op("Split", "x", "y,z", axis=1, split=[1, 2]), cube, {}, 11),
            (op("Slice", "x", starts=[1], ends=[END], axes=[2]), cube, {}, 9),
            (op("Squeeze", "x"), image, {}, 13),
            (op("Unsqueeze", "x", axes=[-1, 0]), cube, {}, 11),
            (op("Reshape", "x,s"), value("x", [1, 1]), integers(s=[]), 13),
            (op("Gather", "x,i", axis=1), cube, integers(i=-1), 13),
            (op("GatherND", "x,i", batch_dims=1), cube, integers(i=[[[-1, 2]], [[0, -4]]]), 13),
            (op("TopK", "x,k", "y,z", axis=1, largest=0), cube, integers(k=[2]), 11),
            (op("TopK", "x", "y,z", k=3), image, {}, 9),
            (op("NonZero", "x"), cube, {}, 13),
            *[
                (
                    op("ScatterElements", "x,i,u", axis=1, reduction=kind),
                    X,
                    integers(i=[[-1, 2]]) | {"u": np.float32([[4, -5]])},
                    18,
                )
                for kind in ("add", "mul", "max", "min")
            ],
        ]:
            with self.subTest(helper.printable_node(node)):
                self.assert_as_onnxruntime(model([node], [x], node.output, weights, opset))

    def test_broken_rules(self):
        for rule, node, weights in [
            ("onnx.reshape.count", op("Reshape", "x,s"), integers(s=[4, -1])),
            ("onnx.reshape.shape", op("Reshape", "x,s"), integers(s=[-1, -1])),
            ("onnx.squeeze.size", op("Squeeze", "x,a"), integers(a=[0])),
            ("onnx.axes.repeated", op("Unsqueeze", "x,a"), integers(a=[0, -4])),
            ("onnx.step.zero", op("Slice", "x,a,a,a,a"), integers(a=[0])),
            ("onnx.index.out-of-range", op("Gather", "x,i"), integers(i=[2])),
            ("onnx.pad.width", op("Pad", "x,p"), integers(p=[-3, 0, 0, 0])),
            ("onnx.size.negative", op("Tile", "x,r"), integers(r=[1, -1])),
            ("shape.overflow", op("Tile", "x,r"), integers(r=[END, 1])),
            ("top-k.count", op("TopK", "x,k", "y,z"), integers(k=[4])),
        ]:
            with self.subTest(rule):
                self.assertEqual(self.errors(model([node], [X], weights=weights)), [("y", rule)])

    def verdict(self, proto, feeds, results, status):
        np.savez(self.dir / "data.npz", **feeds, **results)
        self.msverify("compare", self.save(proto), "--inputs", "data.npz", "--outputs", "data.npz", status=status)

    def test_top_k_allows_either_order_only_where_rounding_may_decide(self):
        nodes = [op("Cast", "x", "rounded", to=TensorProto.FLOAT16), op("TopK", "rounded,k", "y,z")]
        proto = model(nodes, [value("x", [3])], ["z"], integers(k=[2]))
        self.verdict(proto, {"x": np.float32([1.1, 1.2, 0.3])}, integers(z=[1, 0]), PASS)
        self.verdict(proto, {"x": np.float32([1.1, 1.2, 0.3])}, integers(z=[0, 1]), FAIL)
        self.verdict(proto, {"x": np.float32([1.1, 1.10001, 0.3])}, integers(z=[0, 1]), (PASS, UNDECIDED))

    def test_any_of_several_updates_may_stay(self):
        proto = model(
            [op("ScatterElements", "x,i,u")], [value("x", [2])], weights=integers(i=[0, 0]) | {"u": np.float32([5, 6])}
        )
        self.verdict(proto, {"x": np.float32([1, 2])}, {"y": np.float32([5, 2])}, UNDECIDED)
        self.verdict(proto, {"x": np.float32([1, 2])}, {"y": np.float32([6, 3])}, FAIL)


class Inputs(OnnxTest):
    def test_generated_ids_and_masks_are_legal(self):
        inputs = [value("ids", [8, 16], "int64"), value("attention_mask", [8, 16], "int64")]
        nodes = [op("Gather", "table,ids"), op("GatherElements", "attention_mask,ids", "z", axis=1)]
        used = self.assert_as_onnxruntime(model(nodes, inputs, ["y", "z"], {"table": np.arange(40.0).reshape(20, 2)}))
        self.assertEqual((used["ids"].min(), used["ids"].max()), (0, 15))
        mask = used["attention_mask"]
        self.assertEqual(set(mask.flat), {0, 1})
        self.assertTrue(mask[:, 0].all() and (np.diff(mask) <= 0).all())

    def test_names_with_slashes_and_colons_match_files(self):
        proto = model(
            [op("Concat", "net/a:0,net/b:0", "/out/y", axis=0)], [value(f"net/{x}:0", [1]) for x in "ab"], ["/out/y"]
        )
        (self.dir / "data").mkdir()
        for name, values in {"net_a_0": [1], "net_b:0": [2], "_out_y": [1, 2]}.items():
            np.save(self.dir / f"data/{name}.npy", np.float32(values))
        self.msverify("compare", self.save(proto), "--inputs", "data", "--outputs", "data")
        proto = model([op("Concat", "net/a_0,net_a/0", axis=0)], [value("net/a_0", [1]), value("net_a/0", [1])])
        self.msverify("run", self.save(proto), "--inputs", "data", "-o", "out", status=TROUBLE, says=["ambiguous"])


class Inspect(OnnxTest):
    def test_listing_and_report(self):
        self.save(model([op("Concat", "x,w", axis=0)], [X], weights={"w": np.zeros((100, 3), "float32")}))
        self.call(
            "msconv",
            "inspect",
            "m.onnx",
            says=["ONNX model test, opset 17", "300 elements", "y = Concat(x, w, axis=0)"],
        )
        report = json.loads(self.call("msconv", "inspect", "m.onnx", "--json", "-").stdout)
        validate(report, "inspect-report.schema.json")
        self.assertEqual((report["operators"], report["weights"]["bytes"]), ({"Concat": 1}, 1200))

    def test_a_long_model_is_drawn_in_columns_without_its_shape_arithmetic(self):
        nodes = [op("Identity", "x", "t0", name="<first & ?>")]
        for i in range(250):
            nodes += [
                op("Shape", f"t{i}", f"s{i}"),
                op("Reshape", f"t{i},s{i}", f"r{i}"),
                op("Where", f"c,r{i},t{i}", f"t{i + 1}"),
            ]
        proto = model(nodes, [X], ["t250"], {"c": np.ones((2, 3), bool)})
        (self.dir / "m.onnx").write_bytes(proto.SerializeToString().replace(b"& ?", b"& \xff"))
        svg = xml.fromstring(self.call("msconv", "inspect", "m.onnx", "--format", "svg").stdout)
        self.assertIn("not drawn: 250 of 751", svg.find(SVG + "title").text)
        width, height = float(svg.get("width")), float(svg.get("height"))
        self.assertLess(max(width, height), 8000)
        boxes = np.array(
            [[float(box.get(key)) for key in ("x", "y", "width", "height")] for box in svg.findall(SVG + "rect")[1:]]
        )
        self.assertEqual(len(boxes), 503)
        low, high = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
        self.assertTrue((low >= 0).all() and (high <= [width, height]).all())
        overlaps = ((low[:, None] < high) & (low < high[:, None])).all(axis=2)
        self.assertEqual(overlaps.sum(), len(boxes))
