"""Golden files: what they hold, what a check reports, and what damage does to them."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
import unittest

import h5py
import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness import FAIL, PASS, ROOT, TROUBLE, UNDECIDED, ProgramTest, elementwise, kernel, node, tensor, validate

EXAMPLES = [ROOT / "testdata" / "kernels" / name for name in ("softmax.json", "momentum.json", "dynamic_distance.json")]
VERSION_1 = ROOT / "testdata" / "golden" / "version-1.h5"
X = np.linspace(0.5, 2, 64, dtype="float32")


class GoldenTest(ProgramTest):
    def golden(self, command, *arguments, status=PASS):
        """The report, held against its schema."""
        report = json.loads(self.msverify("golden", command, *arguments, "--json", "-", status=status).stdout)
        validate(report, f"golden-{'list' if command in ('record', 'list') else 'change'}-report.schema.json")
        return report

    def record(self, *arguments, to="g.h5", status=PASS):
        return self.golden("record", *arguments, "-o", to, status=status)

    def names(self, path="g.h5"):
        return [case["name"] for case in self.golden("list", path)["cases"]]

    def changes(self, *arguments, status=PASS):
        return {case["name"]: case["change"] for case in self.golden(*arguments, status=status)["cases"]}

    def bytes_of(self, name="g.h5"):
        return (self.dir / name).read_bytes()

    def edited(self, name="g.h5"):
        return h5py.File(self.dir / name, "r+")

    def giving(self, folder, result):
        """A runner whose result is fixed."""
        (self.dir / folder).mkdir()
        np.save(self.dir / folder / "out0.npy", result)
        return f"exec:cp {folder}/out0.npy"

    def unary(self, op="Sqrt"):
        np.savez(self.dir / "in.npz", x=X)
        return [self.write("k.json", elementwise(op, X.shape, names=["x"])), "--inputs", "in.npz"]


class Recording(GoldenTest):
    def test_a_check_needs_nothing_but_the_file(self):
        (self.dir / "p.json").write_text('{"functions": {"Sqrt": {"float32": 1000}}}')
        self.record(*self.unary(), "--accuracy", "p.json", "--target", "gpu", "--ms-version", "2.0.0")
        for name in ("k.json", "in.npz", "p.json"):
            (self.dir / name).unlink()
        (case,) = self.golden("check", "g.h5")["cases"]
        self.assertEqual((case["change"], case["settings"]), ("identical", []))
        self.golden("check", "g.h5", "--runner", self.giving("coarse", np.sqrt(X) * np.float32(1.00002)))
        self.golden("check", "g.h5", "--runner", self.giving("wrong", np.sqrt(X) * np.float32(1.001)), status=FAIL)

    def test_h5py_and_h5dump_read_it(self):
        self.record(*self.unary(), "--runner", "emulate")
        with h5py.File(self.dir / "g.h5") as file:
            case = file["cases/000000"]
            self.assertEqual((file.attrs["format_version"], case.attrs["name"]), (1, b"k.json"))
            self.assertEqual(case["files/0"][:].tobytes(), self.bytes_of("k.json"))
            np.testing.assert_array_equal(case["inputs/in0/data"], X)
            result = case["results/out0"]
            np.testing.assert_allclose(result["midpoint"], np.sqrt(X.astype("float64")), 1e-15)
            np.testing.assert_allclose(result["radius"], 3 * np.spacing(np.sqrt(X)), 2e-3)
            np.testing.assert_array_equal(result["runner"], np.sqrt(X))
            for dataset in result.values():
                self.assertEqual((dataset.chunks, dataset.compression, dataset.fletcher32), ((64,), "gzip", True))
        dump = subprocess.run(["h5dump", self.dir / "g.h5"], capture_output=True, text=True, check=True)
        self.assertIn("0.707107", dump.stdout)

    def test_generated_inputs_are_not_stored_unless_asked(self):
        x, y = tensor("x", [512, 512]), tensor("y", [1, 1])
        self.write("k.json", kernel([x], [node("ReduceMax", [x], y, axis=[0, 1], keep_dims=True)], [y]))
        self.record("k.json", "--range", "x=1:2")
        self.assertLess(len(self.bytes_of()), 20_000)
        self.record("k.json", "--range", "x=1:2", "--store-inputs", to="whole.h5")
        self.assertGreater(len(self.bytes_of("whole.h5")), 500_000)
        self.assertEqual(self.changes("check", "whole.h5"), {"k.json": "identical"})
        self.assertEqual(self.changes("diff", "g.h5", "whole.h5"), {"k.json": "identical"})

    def test_the_bytes_do_not_depend_on_time_place_or_threads(self):
        self.record(*EXAMPLES, "--threads", 1)
        for path in EXAMPLES:
            shutil.copy(path, self.dir)
        time.sleep(1)  # HDF5's time stamps count seconds.
        self.record(*(path.name for path in EXAMPLES), "--threads", 4, to="again.h5")
        self.assertEqual(self.bytes_of(), self.bytes_of("again.h5"))

    def test_names_are_distinct_and_may_be_odd(self):
        odd = 'é "q" \n:.json'
        for name in ("a/k.json", "b/k.json", "all/sub/k.json", f"all/{odd}"):
            self.write(name, elementwise("Add"))
        self.record("a/k.json", "b/k.json", "./a/k.json", "all/")
        self.assertEqual(self.names(), ["a/k.json", "b/k.json", "a/k.json#2", "sub/k.json", odd])
        for spelling, name in ((odd, odd), ("all/sub/k.json", "sub/k.json"), ("b/k", "b/k.json")):
            self.assertEqual(list(self.changes("check", "g.h5", "--only", spelling)), [name])
        self.msverify("golden", "check", "g.h5", "--only", "k.json", status=TROUBLE, says=["may mean any of"])
        self.msverify("golden", "check", "g.h5", "--only", "c", status=TROUBLE, says=["no case is named 'c'"])
        self.record("a/k.json", "--repeat", 2, "--seed", 7)
        self.assertEqual(self.names(), ["k.json@7", "k.json@8"])

    def test_a_model_takes_its_weight_file_along(self):
        weights = numpy_helper.from_array(np.arange(600, dtype="float32"), "w")
        x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [600]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "g", [x], [y], [weights])
        (self.dir / "model").mkdir()
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, self.dir / "model" / "m.onnx", save_as_external_data=True, location="w.bin")
        (case,) = self.record("model/m.onnx")["cases"]
        self.assertEqual([part["path"] for part in case["files"]], ["m.onnx", "w.bin"])
        shutil.rmtree(self.dir / "model")
        self.assertEqual(self.changes("check", "g.h5"), {"m.onnx": "identical"})

    def test_a_bad_case_leaves_the_old_file(self):
        self.record(EXAMPLES[1])
        before = self.bytes_of()
        (self.dir / "bad.json").write_text('{"op_desc": [')
        report = self.record("bad.json", EXAMPLES[2], status=TROUBLE)
        self.assertEqual(([each["name"] for each in report["errors"]], report["written"]), (["bad.json"], False))
        self.record(EXAMPLES[2], "--runner", "exec:false", "--keep-going", status=TROUBLE)
        self.msverify("golden", "check", "g.h5", "--json", "./g.h5", status=TROUBLE, says=["must not replace"])
        self.assertEqual(self.bytes_of(), before)
        self.record("bad.json", EXAMPLES[2], "--keep-going", status=TROUBLE)
        self.assertEqual(self.names(), [EXAMPLES[2].name])
        graph = self.write("k.json", elementwise("Add"))
        self.msverify("golden", "record", graph, "-o", graph, status=TROUBLE, says=["holds a graph"])

    def test_a_full_disk_leaves_the_old_file(self):
        self.record(*EXAMPLES, to="size.h5")
        size = len(self.bytes_of("size.h5"))
        self.record(EXAMPLES[1])
        before = self.bytes_of()
        for limit in (0, 3000, size // 2, size - 100, size - 1):

            def fill_disk(limit=limit):
                resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

            says = ["g.h5: cannot write: File too large"]
            self.msverify("golden", "record", *EXAMPLES, "-o", "g.h5", status=TROUBLE, says=says, preexec_fn=fill_disk)
            self.assertEqual(self.bytes_of(), before)
            self.assertEqual(sorted(os.listdir(self.dir)), ["g.h5", "size.h5"])

    def test_a_kill_leaves_the_old_file(self):
        self.record(*self.unary())
        before = self.bytes_of()
        # The runner gives the first case's result, and at the second kills the program.
        script = "if [ -e once ]; then kill -9 $PPID; fi; : > once; cp fixed/out0.npy $0"
        self.giving("fixed", np.sqrt(X))
        words = ["golden", "record", "k.json", *self.unary(), "-o", "g.h5", "--runner", f"exec:sh -c '{script}'"]
        self.msverify(*words, status=-signal.SIGKILL)
        self.assertEqual(self.bytes_of(), before)

    def test_the_group_of_commands_explains_itself(self):
        self.msverify("golden", status=TROUBLE, says=["golden check, golden diff", "'msverify golden --help'"])
        self.msverify("golden", "--help", says=["record", "update"])
        self.msverify("golden", "update", "--help", says=["--dry-run"])
        self.msverify("golden", "list", status=TROUBLE, says=["'msverify golden list --help'"])


class Checking(GoldenTest):
    def test_a_change_of_rounding_stays_green(self):
        self.record(*EXAMPLES)
        self.assertIn("rounding", self.changes("check", "g.h5", "--runner", "emulate").values())

    def test_the_reference_takes_a_side(self):
        exact = np.sqrt(X)
        results = {"right": exact, "also right": np.nextafter(exact, 9), "high": exact * np.float32(1.01)}
        results |= {"also high": np.nextafter(results["high"], 9), "low": exact / 2, "nan": exact * np.nan}
        runners = {name: self.giving(name.replace(" ", "_"), values) for name, values in results.items()}
        for old in ("right", "high"):
            warnings = self.record(*self.unary(), "--runner", runners[old], to=f"{old}.h5")["warnings"]
            self.assertEqual(len(warnings), old == "high")
        for old, new, change, side in (
            ("right", "right", "identical", "both"),
            ("right", "also right", "rounding", "both"),
            ("right", "high", "changed", "old"),
            ("right", "nan", "changed", "old"),
            ("high", "right", "changed", "new"),
            ("high", "high", "identical", "neither"),
            ("high", "also high", "rounding", "neither"),
            ("high", "low", "changed", "neither"),
            ("high", "nan", "changed", "neither"),
        ):
            with self.subTest(old=old, new=new):
                status = FAIL if change == "changed" else PASS
                (case,) = self.golden("check", f"{old}.h5", "--runner", runners[new], status=status)["cases"]
                self.assertEqual((case["change"], case["results"][0]["reference_admits"]), (change, side))
        self.msverify("golden", "check", "high.h5", "--runner", runners["high"], says=["but both are wrong"])
        self.msverify("golden", "diff", "high.h5", "right.h5", status=FAIL, says=["sides with the new result"])

    def test_a_blind_radius_passes_only_a_repeat(self):
        x, square, z = (tensor(name, X.shape) for name in ("x", "square", "z"))
        np.savez(self.dir / "in.npz", x=X)
        self.write("k.json", kernel([x], [node("Exp", [x], square), node("Sub", [square, square], z)], [z]))
        self.assertEqual(len(self.record("k.json", "--inputs", "in.npz")["warnings"]), 1)
        self.golden("check", "g.h5")
        runner = self.giving("zeros", X * 0)
        self.golden("check", "g.h5", "--runner", runner, status=UNDECIDED)
        self.golden("check", "g.h5", "--runner", runner, "--allow-undecided")

    def test_a_runner_that_breaks_spoils_one_case(self):
        self.record(
            self.write("add.json", elementwise("Add")), self.write("sqrt.json", elementwise("Sqrt", [64], names="x"))
        )
        changes = self.changes("check", "g.h5", "--runner", self.giving("fixed", X), status=TROUBLE)
        self.assertEqual(changes, {"add.json": "error", "sqrt.json": "changed"})

    def test_another_generator_is_an_error_and_no_fail(self):
        self.record(*EXAMPLES[1:])
        with self.edited() as file:
            file["cases/000000/inputs/in0"].attrs.modify("checksum", np.bytes_("0123456789abcdef"))
        done = self.msverify("golden", "check", "g.h5", status=TROUBLE, says=["cannot be generated again", "generator"])
        self.assertIn("1 identical, 1 error", done.stdout)
        self.golden("update", "g.h5", "--only", "momentum")
        self.golden("check", "g.h5")

    def test_diff_names_each_kind_of_difference(self):
        for name, op in (("same", "Add"), ("other", "Add"), ("gone", "Add"), ("reshaped", "Add")):
            self.write(f"old/{name}.json", elementwise(op))
        for name, op in (("same", "Add"), ("other", "Sub"), ("fresh", "Add")):
            self.write(f"new/{name}.json", elementwise(op))
        self.write("new/reshaped.json", elementwise("Add", (3, 2)))
        self.record("old", to="old.h5")
        self.record("new", to="new.h5")
        expected = {"same": "identical", "other": "changed", "gone": "removed", "fresh": "added", "reshaped": "changed"}
        self.assertEqual(
            self.changes("diff", "old.h5", "new.h5", status=FAIL), {f"{k}.json": v for k, v in expected.items()}
        )
        self.record("old", "--seed", 1, to="new.h5")
        self.msverify("golden", "diff", "old.h5", "new.h5", status=FAIL, says=["seed: 0 -> 1", "has other values"])

    def test_update_touches_only_the_named_case(self):
        self.record(self.write("a.json", elementwise("Add")), *EXAMPLES[1:], "--seed", 3)
        before = self.bytes_of()
        self.golden("update", "g.h5", "--all")
        self.assertEqual(self.bytes_of(), before)
        update = ["update", "g.h5", "--only", "a", "--graph", self.write("a.json", elementwise("Sub"))]
        self.msverify("golden", *update, "--dry-run", says=["a.json: changed", "left as it was"])
        self.assertEqual(self.bytes_of(), before)
        self.assertEqual(self.changes(*update), {"a.json": "changed"})
        self.record("a.json", *EXAMPLES[1:], "--seed", 3, to="anew.h5")
        self.assertEqual(self.bytes_of(), self.bytes_of("anew.h5"))
        self.msverify("golden", "update", "g.h5", status=TROUBLE, says=["--only CASE or --all"])

    def test_a_stored_command_is_never_run(self):
        self.record(*self.unary(), "--runner", self.giving("fixed", np.sqrt(X)))
        shutil.rmtree(self.dir / "fixed")
        self.golden("check", "g.h5")
        self.msverify("golden", "update", "g.h5", "--all", status=TROUBLE, says=["name a runner", "left as it was"])
        self.golden("update", "g.h5", "--all", "--runner", "reference")
        self.assertEqual(self.golden("list", "g.h5")["cases"][0]["runner"], "reference")

    def test_it_serves_as_inputs_and_outputs(self):
        self.record(*EXAMPLES, "--seed", 5, "--runner", "emulate")
        cases = self.compare(*EXAMPLES, "--inputs", "g.h5", "--outputs", "g.h5")["cases"]
        self.assertFalse(any(each["generated"] for case in cases for each in case["inputs"]))
        self.msverify("run", EXAMPLES[0], "--seed", 5, "-o", "drawn")
        self.msverify("run", EXAMPLES[0], "--inputs", "g.h5:softmax.json", "-o", "read")
        self.assertEqual(self.bytes_of("read/in0.npy"), self.bytes_of("drawn/in0.npy"))
        self.compare(EXAMPLES[0], "--outputs", "g.h5", status=FAIL)
        graph = self.write("k.json", elementwise("Add"))
        self.msverify("run", graph, "--inputs", "g.h5", "-o", "x", status=TROUBLE, says=["g.h5:CASE"])


class Damage(GoldenTest):
    def flipped(self, original, position):
        (self.dir / "bad.h5").write_bytes(
            original[:position] + bytes([original[position] ^ 0x55]) + original[position + 1 :]
        )
        return "bad.h5"

    def test_a_flipped_byte_is_refused(self):
        self.record(*self.unary())
        original = self.bytes_of()
        for position in [*range(0, len(original) - 30, 397), len(original) - 1]:
            with self.subTest(position):
                path = self.flipped(original, position)
                self.msverify("golden", "check", path, status=TROUBLE, says=["bad.h5", "damaged"])

    def test_the_data_has_checksums_of_its_own(self):
        self.record(*self.unary())
        shutil.copy(self.dir / "g.h5", self.dir / "changed.h5")
        with self.edited("changed.h5") as file:
            file["cases/000000/results/out0/radius"][3] = 1e9
            chunk = file["cases/000000/results/out0/midpoint"].id.get_chunk_info(0)
        self.msverify("golden", "check", "changed.h5", status=TROUBLE, says=["changed.h5", "damaged"])
        unsealed = self.bytes_of()[:-30]
        path = self.flipped(unsealed, chunk.byte_offset + 9)
        self.msverify("golden", "check", path, status=TROUBLE, says=["damaged at /cases/000000/results/out0/midpoint"])

    def test_other_files_are_refused_by_name(self):
        self.record(*self.unary())
        (self.dir / "short.h5").write_bytes(self.bytes_of()[:2000])
        (self.dir / "empty.h5").touch()
        h5py.File(self.dir / "foreign.h5", "w").close()
        with self.edited() as file:
            file.attrs["format_version"] = 2
        causes = {"g.h5": "format version 2, which is newer", "short.h5": "damaged", "absent.h5": "No such file"}
        causes |= dict.fromkeys(["empty.h5", "foreign.h5", "k.json", "."], "not a golden file")
        for name, cause in causes.items():
            self.msverify("golden", "list", name, status=TROUBLE, says=[f"{name}: ", cause])

    def test_a_stored_file_cannot_leave_its_directory(self):
        self.record(*self.unary())
        with self.edited() as file:
            file["cases/000000/files/0"].attrs["path"] = np.bytes_("../k.json")
        self.msverify("golden", "check", "g.h5", status=TROUBLE, says=["leads out of"])


class Version1(GoldenTest):
    """The file stands for those that users keep. If these fail, mend the program, and never record it anew."""

    def test_every_case_repeats(self):
        self.assertLessEqual(set(self.changes("check", VERSION_1).values()), {"identical", "rounding"})
        changes = self.changes("check", VERSION_1, "--runner", "emulate:ascend910b", "--allow-undecided", status=PASS)
        self.assertEqual(changes["types-runner.json"], "identical")

    def test_it_covers_every_type_and_kind(self):
        cases = self.golden("list", VERSION_1)["cases"]
        inputs = [each for case in cases for each in case["inputs"]]
        for is_generated in (True, False):
            self.assertEqual(len({each["dtype"] for each in inputs if each["generated"] == is_generated}), 15)
        for runner in ("reference", "emulate:ascend910b"):
            results = [each for case in cases if case["runner"] == runner for each in case["results"]]
            self.assertEqual(len({each["dtype"] for each in results}), 15)
        with h5py.File(VERSION_1) as file:
            (case,) = (case for case in file["cases"].values() if case.attrs["name"] == b"types-runner.json")
            for number, given in enumerate(case["inputs"].values()):
                result = case[f"results/out{given.name.rpartition('in')[2]}/runner"]
                np.testing.assert_array_equal(np.ravel(result), np.ravel(given["data"]), number)


if __name__ == "__main__":
    unittest.main()
