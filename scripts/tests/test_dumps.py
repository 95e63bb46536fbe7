"""msverify diff, scan and dump-config."""

import csv
import json
import unittest

import numpy as np

from dump_files import START, cann_tensor, write_cann, write_mindspore, write_msprobe, write_statistic_csv
from harness import FAIL, PASS, ROOT, SHARED, TROUBLE, UNDECIDED, ProgramTest, validate

CORPUS = SHARED / "corpus/dumps"


def normal(*shape, seed=0, dtype="float32"):
    return (np.random.default_rng(seed).standard_normal(shape) * 4).astype(dtype)


def network(fault=1.0, weight=1.0, names=("mm", "act", "sum")):
    x, w = normal(4, 8), normal(8, 8, seed=1) * np.float32(weight)
    y = x @ w
    z = np.maximum(y, 0) * np.float32(fault)
    return [("MatMul", names[0], [x, w], [y]), ("ReLU", names[1], [y], [z]), ("Add", names[2], [z, x], [z + x])]


def names(nodes):
    return [node["name"] for node in nodes]


def states(report):
    return [op["state"] for op in report["operators"]]


class DumpTest(ProgramTest):
    def report(self, command, *arguments, status=PASS):
        report = json.loads(self.msverify(command, *arguments, "--json", "-", status=status).stdout)
        validate(report, f"dump-{command}-report.schema.json")
        return report

    def diff(self, *arguments, status=PASS):
        return self.report("diff", *arguments, status=status)

    def two(self, a, b):
        return write_mindspore(self.dir / "a", a), write_mindspore(self.dir / "b", b)

    def table(self, *arguments, status=PASS):
        text = self.msverify("diff", *arguments, "--metrics", "msprobe", status=status).stdout
        return list(csv.DictReader(text.splitlines()))


class Blame(DumpTest):
    def test_only_the_faulty_operator_is_wrong(self):
        report = self.diff(*self.two(network(fault=1.001), network()), status=FAIL)
        self.assertEqual(states(report), ["agrees", "wrong", "inherited"])
        self.assertEqual([(node["name"], node["op"]) for node in report["failing_nodes"]], [("act", "ReLU")])
        self.msverify("diff", "a", "b", status=FAIL, says=["FAIL", "1 wrong operator", "act: output.0 differs"])

    def test_a_changed_weight_is_no_wrong_operator(self):
        report = self.diff(*self.two(network(weight=1.001), network()), status=FAIL)
        self.assertEqual(states(report), ["changed-input", "inherited", "inherited"])
        self.assertEqual(names(report["changed_inputs"]), ["input.1 of mm"])

    def test_rounding_passes_unless_a_tolerance_is_given(self):
        self.two(network(fault=1 + 2**-21), network())
        self.diff("a", "b")
        self.assertEqual(names(self.diff("a", "b", "--rtol", 0, status=FAIL)["failing_nodes"]), ["act"])
        self.diff("a", "b", "--rtol", 1e-6, "--atol", 1e-4)
        self.diff("a", "b", "--rtol", 1e-8, status=FAIL)

    def test_rounding_that_cancellation_magnifies_is_not_wrong(self):
        x = normal(64) + 1000
        self.two(*([("Sub", "sub", [y, x - 0.01], [y - (x - 0.01)])] for y in (np.nextafter(x, np.float32(0)), x)))
        self.assertEqual(states(self.diff("a", "b", status=UNDECIDED)), ["inherited"])
        self.diff("a", "b", "--allow-undecided")

    def test_a_mask_does_not_hide_a_fault(self):
        x = normal(64)
        self.two(*([("Add", "add", [x], [np.append(x * scale, np.float32(-1e9))])] for scale in (1.01, 1)))
        self.assertEqual(states(self.diff("a", "b", status=FAIL)), ["wrong"])

    def test_large_integers_shapes_and_infinities_are_exact(self):
        pairs = [([2**60], [2**60 + 1]), (np.ones(2), np.ones(3)), ([np.inf], [-np.inf]), ([np.nan], [1.0])]
        pairs += [([np.nan, np.inf, 1], [np.nan, np.inf, 1]), ([1 + 2j], [1 + 3j])]
        self.two(*([("Op", f"op{i}", [[i]], [pair[side]]) for i, pair in enumerate(pairs)] for side in (0, 1)))
        self.assertEqual(states(self.diff("a", "b", status=FAIL)), ["wrong"] * 4 + ["agrees", "wrong"])

    def test_without_inputs_nothing_is_blamed(self):
        self.two(*([(op, name, [], y) for op, name, _, y in network(fault)] for fault in (2, 1)))
        self.assertEqual(states(self.diff("a", "b", status=FAIL)), ["agrees", "differs", "differs"])

    def test_statistics_and_checksums_go_with_tensors_and_each_other(self):
        for kind in ("tensors", "statistics", "checksums"):
            write_msprobe(self.dir / kind, network(), [kind])
            write_msprobe(self.dir / f"bad-{kind}", network(fault=1.001), [kind])
        for a, b in [(kind, other) for kind in ("statistics", "checksums") for other in (kind, "tensors")]:
            with self.subTest(a=a, b=b):
                self.diff(a, b)
                self.assertEqual(states(self.diff(f"bad-{a}", b, status=FAIL)), ["agrees", "wrong", "inherited"])
        self.assertEqual(self.diff("statistics", "checksums", status=UNDECIDED)["compared"], 0)


class Pairing(DumpTest):
    def test_renumbered_and_reordered_branches_pair_by_place(self):
        def branches(order, fault):
            x, ops = normal(4, 8), []
            for number, seed in enumerate(order):
                w = normal(8, 8, seed=seed)
                y = x @ w * np.float32(fault if seed == 2 else 1)
                ops += [("MatMul", f"MatMul-op{number}", [x, w], [y]), ("Neg", f"Neg{fault}-op{number}", [y], [-y])]
            return ops

        report = self.diff(*self.two(branches((1, 2, 3), 2), branches((2, 3, 1), 1)), status=FAIL)
        self.assertEqual(states(report), ["agrees", "agrees", "wrong", "inherited", "agrees", "agrees"])

    def test_a_map_pairs_what_remains(self):
        other = network(names=("p", "q", "r"))
        other[1] = ("Clip", *other[1][1:])
        self.two(network(), other)
        self.assertEqual(states(self.diff("a", "b", status=UNDECIDED)), ["agrees", "unpaired", "agrees", "unpaired"])
        for text in ("act q\n", "\ufeff# names\r\n\r\nact\tq\r\n", "act, q", '"act","q"\n,\n', '{"act": "q"}'):
            (self.dir / "map").write_text(text)
            self.diff("a", "b", "--map", "map")
        for text, cause in (
            ("act z", "no operator 'z'"),
            ("act", "map:1: the line has 1 name"),
            ("act q\nmm q", "twice"),
        ):
            (self.dir / "map").write_text(text)
            self.msverify("diff", "a", "b", "--map", "map", status=TROUBLE, says=[cause])


class Readers(DumpTest):
    def test_ranks_and_steps_must_be_chosen(self):
        for rank, step in ((0, 0), (0, 5), (1, 5)):
            write_mindspore(self.dir / "a", network(fault=1 + rank), rank, step)
        self.msverify("scan", "a", status=TROUBLE, says=["ranks 0", "1; choose one with --rank"])
        self.msverify("scan", "a", "--rank", 0, status=TROUBLE, says=["--step"])
        self.msverify("scan", "a", "--rank", 2, status=TROUBLE, says=["no rank 2"])
        self.diff("a/rank_1", "a/rank_0/Net", "--step", 5, status=FAIL)
        self.diff("a/rank_0/Net/0/0", "a/rank_0/Net/0/5")
        (self.dir / "empty").mkdir()
        self.msverify("scan", "empty", status=TROUBLE, says=["holds no dump"])

    def test_a_damaged_or_lost_tensor_is_listed_and_the_rest_goes_on(self):
        a, _ = self.two(network(fault=2), network())
        (path,) = a.glob("Add*output*")
        path.write_bytes(path.read_bytes()[:-4])
        report = self.diff("a", "b", status=TROUBLE)
        self.assertEqual(states(report), ["agrees", "wrong", "not-compared"])
        self.assertIn("too short", report["unreadable"][0])
        self.assertEqual(len(self.report("scan", "a", status=TROUBLE)["not_scanned"]), 1)
        next(write_mindspore(self.dir / "c", network()).glob("Add*output*")).unlink()
        self.assertEqual(len(self.diff("c", "b", status=UNDECIDED)["not_compared"]), 1)

    def test_shortened_names_and_raw_bfloat16_of_the_ge_backend(self):
        x = np.float32([1.5, -2, 3])
        write_mindspore(self.dir / "a", [("Neg", "neg", [x], [-x])])
        folder = self.dir / "b/rank_0/20250101/step_3"
        folder.mkdir(parents=True)
        np.save(folder / "123.npy", x)
        (folder / "mapping.csv").write_text(f"123.npy,Neg.neg.1.2.{START}.input.0.ND.FLOAT.npy\r\n")
        ((-x).view("uint32") >> 16).astype("uint16").tofile(folder / f"Neg.neg.1.2.{START}.output.0.ND.BF16")
        self.assertEqual(self.diff("a", "b")["compared"], 2)

    def test_statistic_csv(self):
        write_mindspore(self.dir / "tensors", network())
        write_statistic_csv(self.dir / "bad", network(fault=1.01))
        self.assertEqual(names(self.diff("bad", "tensors", status=FAIL)["failing_nodes"]), ["act"])
        path = write_statistic_csv(self.dir / "good", network())
        text = path.read_text()
        path.write_text("\ufeff" + text.replace("\n", "\r\n\r\n"))
        self.assertEqual(self.diff("good", "tensors")["by_statistics"], 8)
        path.write_text(text[:-20])
        self.msverify("diff", "good", "tensors", status=TROUBLE, says=["statistic.csv:9"])

    def test_a_table_that_a_spreadsheet_saved(self):
        table = write_statistic_csv(self.dir / "a", network())
        text = table.read_text()
        table.write_text(text.replace("\n", "\n,,,,\n"))
        self.msverify("scan", "a")
        for changed in ("Statistics\n" + text, text.replace(",", ";")):
            table.write_text(changed)
            self.msverify("scan", "a", status=TROUBLE, says=["statistic.csv:1", "must be the headings", "commas"])

    def test_endings_in_upper_case(self):
        write_msprobe(self.dir / "a", network()).rename(self.dir / "a/step0/rank0/DUMP.JSON")
        self.msverify("scan", "a/step0/rank0/DUMP.JSON")
        np.save(self.dir / "x.npy", np.float32([1, np.nan]))
        self.msverify("scan", (self.dir / "x.npy").rename(self.dir / "X.NPY"), status=FAIL)

    def test_msprobe_files_that_cannot_or_must_not_be_read(self):
        write_msprobe(self.dir / "b", network())
        path = write_msprobe(self.dir / "a", network(fault=2))
        text = path.read_text()
        path.write_text(text.replace(".npy", ".pt"))
        report = self.diff("a", "b", status=FAIL)
        self.assertEqual((len(report["unreadable"]), report["by_statistics"]), (8, 8))
        self.diff("a", "a", status=UNDECIDED)
        path.write_text(text.replace('"data_name": "', '"data_name": "../../../../b/step0/rank0/dump_tensor_data/'))
        self.msverify("diff", "a", "b", status=TROUBLE, says=["leads out of this folder"])
        path.write_text(text[:100])
        self.msverify("scan", "a", status=TROUBLE, says=["dump.json:1:"])

    def test_raw_files_take_their_partners_type(self):
        x = normal(3, 5)
        for folder in "abc":
            (self.dir / folder).mkdir()
        np.save(self.dir / "a/out0.npy", np.asfortranarray(x))
        x.tofile(self.dir / "b/model_output_0.bin")
        np.nextafter(x, np.float32(0)).tofile(self.dir / "c/model_output_0.bin")
        self.diff("a", "b")
        self.diff("c", "a")
        self.msverify("diff", "b", "c", status=FAIL, says=["--dtype"])
        self.diff("b", "c", "--dtype", "float32")
        self.report("scan", "b", status=UNDECIDED)
        self.report("scan", "b", "--dtype", "float32")

    def test_the_dump_of_run(self):
        for seed, folder in ((1, "a"), (1, "b"), (2, "c")):
            self.msverify("run", ROOT / "testdata/kernels/softmax.json", "--all-tensors", "--seed", seed, "-o", folder)
        self.assertEqual(set(states(self.diff("a", "b"))), {"agrees"})
        report = self.diff("a", "c", status=FAIL)
        self.assertEqual((report["failing_nodes"], len(report["changed_inputs"])), ([], 1))


class Cann(DumpTest):
    FOLDER = "a/20250101000000/0/model/1/0"

    def test_device_layouts_are_undone_and_cropped(self):
        cases = [
            ("NC1HWC0", normal(2, 19, 3, 5, dtype="float16")),
            ("NC1HWC0", normal(1, 40, 2, 3, dtype="int8")),
            ("NDC1HWC0", normal(2, 17, 3, 2, 4)),
            ("FRACTAL_NZ", normal(2, 3, 18, 35, dtype="float16")),
            ("FRACTAL_NZ", normal(20, 40, dtype="int8")),
            ("FRACTAL_NZ", normal(21)),
            ("FRACTAL_Z", normal(20, 18, 3, 2, dtype="float16")),
            ("ND", normal(3, 2, dtype="int64")),
        ]
        pairs = [(cann_tensor(x, layout), x) for layout, x in cases]
        nhwc, scale = normal(1, 3, 5, 19), normal(19)
        pairs.append((cann_tensor(nhwc.transpose(0, 3, 1, 2), "NC1HWC0", nhwc.shape), nhwc))
        pairs.append((cann_tensor(scale.reshape(1, 19, 1, 1), "NC1HWC0", scale.shape), scale))
        write_cann(self.dir / self.FOLDER, [("Op", f"net/op{i}", [x], [x]) for i, (x, _) in enumerate(pairs)])
        write_mindspore(self.dir / "b", [("Op", f"net_op{i}", [x], [x]) for i, (_, x) in enumerate(pairs)])
        report = self.diff("a", "b", "--rtol", 0, "--rank", 0, "--step", 0)
        self.assertEqual((report["compared"], report["operators"][0]["name"]), (2 * len(pairs), "net/op0"))

    def test_bad_files_are_listed(self):
        x = normal(20, 20)
        good = cann_tensor(x)
        tensors = [good, good, good, cann_tensor(x, "FRACTAL_NZ", (20, 2**62)), cann_tensor(x, 33)]
        paths = write_cann(self.dir / self.FOLDER, [("Op", f"op{i}", [good], [y]) for i, y in enumerate(tensors)])
        paths[1].write_bytes(paths[1].read_bytes()[:-100])
        paths[2].write_bytes(b"\xff" * 64)
        report = self.report("scan", "a", status=TROUBLE)
        self.assertEqual((report["scanned"], len(report["unreadable"])), (5, 4))
        for cause in ("too few for float32[20,20]", "the header claims", "FRACTAL_Z_3D"):
            self.assertIn(cause, "".join(report["unreadable"]))


class Metrics(DumpTest):
    def test_they_equal_numpys_across_tiles_and_tasks(self):
        for dtype in ("float16", "float32", "float64"):
            b = normal(2**19 + 2051, dtype=dtype)
            b[::1000] = 0
            a = (b + normal(b.size, seed=1) / 1000).astype(dtype)
            np.save(self.dir / "a.npy", a)
            np.save(self.dir / "b.npy", b)
            (row,) = self.table("a.npy", "b.npy", "--atol", 1)
            self.assertEqual([row], self.table("a.npy", "b.npy", "--atol", 1, "--threads", 1))
            working = np.result_type(dtype, "float32")
            n, g = (x.astype(working) + (b == 0) * np.finfo(working).eps for x in (a, b))
            relative, error = np.abs((n - g) / g), a.astype(float) - b
            wanted = {"EucDist": np.linalg.norm(error), "MaxAbsErr": np.abs(error).max(), "NPU min": a.min()}
            wanted |= {"MaxRelativeErr": relative.max(), "One Thousandth Err Ratio": np.mean(relative < 0.001)}
            wanted["Bench mean"] = b.astype(float).mean()
            for column, value in wanted.items():
                np.testing.assert_allclose(float(row[column]), float(value), rtol=1e-9, err_msg=f"{dtype} {column}")

    def test_every_narrow_type_is_widened_exactly_on_any_number_of_threads(self):
        bits = np.resize(np.arange(2**16, dtype="uint16"), 2**20 + 5)
        pairs = {"float16": bits.view("float16"), "bfloat16": (bits.astype("uint32") << 16).view("float32")}
        for dtype in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"):
            pairs[dtype] = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 5003, dtype)
        for dtype, values in pairs.items():
            with np.errstate(invalid="ignore"):
                np.save(self.dir / "wide.npy", values.astype("float32" if "float" in dtype else "float64"))
            (bits if "float" in dtype else values).tofile(self.dir / "narrow.bin")
            for threads in (1, 2) if "float" in dtype else (1,):
                self.diff("narrow.bin", "wide.npy", "--dtype", dtype, "--atol", 0, "--threads", threads)

    def test_a_name_is_no_formula(self):
        np.save(self.dir / "=1+1,x.npy", np.float32([-1, -2]))
        (row,) = self.table("=1+1,x.npy", "=1+1,x.npy")
        self.assertEqual((row["NPU Name"], row["NPU max"]), ("'=1+1,x.output.0", "-1.0"))


class Scan(DumpTest):
    def test_the_maker_is_named_in_tensors_and_in_statistics(self):
        with np.errstate(invalid="ignore"):
            ops = network(fault=np.inf)
            for write in (write_mindspore, write_statistic_csv, write_msprobe):
                write(self.dir / write.__name__, ops)
            write_msprobe(self.dir / "statistics", ops, ["statistics"])
        for folder in self.dir.iterdir():
            report = self.report("scan", folder, status=FAIL)
            self.assertEqual([node["op"] for node in report["failing_nodes"]], ["ReLU"])
            self.assertEqual((report["non_finite_inputs"], report["inheriting"]), ([], 1))

    def test_a_weight_that_was_so_already(self):
        ops = network(weight=np.nan)
        write_mindspore(self.dir / "a", [*ops, ("Parameter", "fc.weight", [], [ops[0][2][1]])])
        report = self.report("scan", "a", status=FAIL)
        self.assertEqual((report["failing_nodes"], names(report["non_finite_inputs"])), ([], ["fc.weight"]))
        self.msverify("scan", "a", status=FAIL, says=["fc.weight was NaN or infinite already"])


class Config(DumpTest):
    def test_settings(self):
        common = json.loads(
            self.msverify("dump-config", "--step", "0,5-8", "--op", "Add", "--path", "/data/x/../dump").stdout
        )["common_dump_settings"]
        self.assertEqual((common["iteration"], common["dump_mode"], common["kernels"]), ("0|5-8", 1, ["Add"]))
        self.assertEqual(common["path"], "/data/dump")
        self.msverify("dump-config", "--path", "/data/v1.0", status=TROUBLE, says=["in a dump's path"])
        self.msverify("dump-config", "--for", "acl", "--model", "net", "-o", "acl.json", says=["aclInit"])
        self.assertEqual(json.loads((self.dir / "acl.json").read_text())["dump"]["dump_list"], [{"model_name": "net"}])
        self.msverify("dump-config", "--step", "8-5", status=TROUBLE, says=["rising"])


@unittest.skipUnless(CORPUS.is_dir(), "needs the corpus")
class Recorded(DumpTest):
    MSPROBE = CORPUS / "msprobe-cnn-2.10.0"

    def test_clean_dumps_pair_unaided_and_the_fault_is_placed(self):
        expected = json.loads((CORPUS / "cnn-2.10.0/expected.json").read_text())
        for other in ("cnn-2.10.0/clean", "cnn-2.10.0/loaded", "cnn-2.0.0/clean"):
            with self.subTest(other):
                self.assertLessEqual(
                    set(states(self.diff(CORPUS / "cnn-2.10.0/clean", CORPUS / other))), {"agrees", "view"}
                )
                report = self.diff(CORPUS / "cnn-2.10.0/faulty", CORPUS / other, status=FAIL)
                self.assertEqual((names(report["failing_nodes"]), report["changed_inputs"]), ([expected["scope"]], []))

    def test_the_rounded_weight_is_a_changed_input(self):
        for other in ("golden", "statistics"):
            report = self.diff(self.MSPROBE / "target", self.MSPROBE / other, status=FAIL)
            self.assertEqual((report["failing_nodes"], names(report["changed_inputs"])), ([], ["b.weight"]))
        self.assertEqual(self.diff(self.MSPROBE / "golden", self.MSPROBE / "statistics")["by_statistics"], 0)

    def test_the_columns_equal_msprobes(self):
        with (self.MSPROBE / "compare_result.csv").open() as file:
            wanted = list(csv.DictReader(file))
        got = self.table(self.MSPROBE / "target", self.MSPROBE / "golden", status=FAIL)
        self.assertEqual((list(got[0]), len(got)), (list(wanted[0]), len(wanted)))
        for ours, theirs in zip(got, wanted, strict=True):
            if theirs["EucDist"] != "unsupported":  # Its last digit follows the order of the sum.
                np.testing.assert_allclose(float(ours.pop("EucDist")), float(theirs.pop("EucDist")), rtol=1e-14)
            self.assertEqual(ours, theirs)

    def test_every_sample_is_read_whole(self):
        for name in ("msprobe-mindspore", "msprobe-pytorch-gpu", "msprobe-pytorch-npu", "bert_layer-2.10.0"):
            with self.subTest(name):
                self.assertEqual(set(states(self.diff(CORPUS / name, CORPUS / name))), {"agrees"})
                self.assertEqual(self.report("scan", CORPUS / name)["not_scanned"], [])
