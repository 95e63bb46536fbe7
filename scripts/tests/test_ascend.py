"""The runner `ascend`, --om and `doctor`, against the stand-in. No test here has seen a card."""

import json
import os
import shutil
import unittest
from pathlib import Path

import numpy as np

import test_primitives
from ascend import HALF_NHWC, IMAGE, LAYERS, STAND_IN, StandInTest, single
from graphs import Graph
from harness import FAIL, PASS, ROOT, SHARED, TROUBLE, UNDECIDED, elementwise, kernel, node, tensor, validate

ASCEND = ("--runner", "ascend")
SOFTMAX = single("Softmax", (3, 5), axis=[-1])
SIGNATURES = SHARED / "corpus" / "ge-signatures" / "v2.4.0.tsv"
NHWC = 1


def names(log, kind):
    return [entry[kind] for entry in log[kind]]


class MappingTest(StandInTest):
    def hold_against_signatures(self, log):
        """Every operator, number of inputs and attribute must be in GE's own headers."""
        if not SIGNATURES.exists():
            return
        rows = (line.split("\t") for line in SIGNATURES.read_text().splitlines())
        signatures = {name: (inputs, attrs) for _, name, inputs, _, attrs in rows}
        for call in log["op"]:
            inputs, listed = signatures[call["op"]]
            if "dynamic" not in inputs:
                self.assertIn(len(call["formats"]), range(inputs.count(":required"), inputs.count(":") + 1), call)
            attrs = [attr.split(":") for attr in listed.split(",") if attr != "-"]
            given = {name: kind.replace("DataType", "Type") for name, kind in call["attrs"].items()}
            self.assertEqual(given, {name: kind for name, kind, need in attrs if name in given or need == "required"})


class OnTheDevice(MappingTest):
    """Put before a class of test_primitives, it sends that class's graphs to the runner."""

    def check(self):
        self.g.save(self.dir)
        judged = self.case("k.json", "--inputs", "in.npz", *ASCEND, status=(PASS, FAIL, UNDECIDED))["results"]
        self.assertEqual(len(judged), len(self.g.results))
        self.assertEqual([result for result in judged if result["verdict"] != "pass"], [])
        self.hold_against_signatures(self.clean_log())


class Elementwise(OnTheDevice, test_primitives.Elementwise):
    def test_a_comparison_declared_as_a_float_is_cast(self):
        x, y = self.g.drawn((9,)), self.g.drawn((9,))
        self.g.op("Greater", [x, y], x.array > y.array)
        self.check()

    def test_shifts(self):
        x, by = self.g.drawn((9,), "int32"), self.g.given(range(9), "int32")
        self.g.op("LeftShift", [x, by], x.array << by.array)
        self.g.op("RightShift", [x, by], x.array >> by.array)
        self.check()


class Reductions(OnTheDevice, test_primitives.Reductions):
    pass


class Movement(OnTheDevice, test_primitives.Movement):
    pass


class Products(OnTheDevice, test_primitives.Products):
    test_products_of_several_blocks = None  # It is about the reference, and slow in the stand-in.


class Operators(MappingTest):
    def test_layers_and_ge_operators(self):
        for i, (description, _) in enumerate(LAYERS):
            self.write(f"ops/{i:02}.json", description)
        cases = self.compare("ops", *ASCEND, status=(PASS, FAIL, TROUBLE, UNDECIDED))["cases"]
        self.assertEqual([(case["path"], case["error"]) for case in cases if case["verdict"] != "pass"], [])
        log = self.clean_log()
        called = iter(names(log, "op"))
        for description, wanted in LAYERS:
            self.assertIn(wanted, called, description)  # Consumes the calls up to it.
        self.hold_against_signatures(log)
        self.assertEqual(len(log["leaks"]), 1, "one process serves the batch")

    def test_a_ge_operator_goes_as_itself_with_host_constants(self):
        self.write("k.json", single("ge.MaxPoolV2", HALF_NHWC, ("int32", (4,)), ("int32", (4,)), padding="VALID"))
        np.savez(self.dir / "in.npz", in1=np.int32([1, 2, 3, 1]), in2=np.int32([1, 2, 1, 1]))
        self.case("k.json", "--inputs", "in.npz", *ASCEND)
        (call,) = self.clean_log()["op"]
        self.assertEqual((call["op"], call["formats"][0]), ("MaxPoolV2", NHWC))
        self.assertEqual(call["attrs"], {"padding": "String", "data_format": "String"})

    def test_the_rest_is_refused_by_name(self):
        self.write("k.json", single("nn.MaxPool2dExt", IMAGE, kernel_size=2, return_indices=True))
        error = self.case("k.json", *ASCEND, status=TROUBLE)["error"]
        self.assertIn("PoolArgmax, a step of nn.MaxPool2dExt, cannot go to Ascend", error)
        self.assertEqual(self.clean_log()["op"], [])

    def test_a_chain_stays_on_the_device(self):
        self.case(self.write("k.json", SOFTMAX), *ASCEND)
        log = self.clean_log()
        self.assertEqual(names(log, "op"), ["ReduceMax", "Sub", "Exp", "ReduceSum", "RealDiv"])
        self.assertEqual(names(log, "copy"), [1, 2], "one upload and one download")

    def test_overwritten_inputs_are_judged(self):
        case = self.case(ROOT / "testdata" / "kernels" / "momentum.json", *ASCEND)
        self.assertGreater(len(case["results"]), 1)
        self.clean_log()


class Finding(StandInTest):
    def setUp(self):
        super().setUp()
        g = Graph()
        x = g.drawn((2, 3))
        g.step("ReduceSum", g.step("Concat", x, x, shape=(4, 3), axis=0), shape=(4,), axis=[1], keep_dims=False)
        g.save(self.dir)

    def test_each_place_and_each_split_of_the_libraries(self):
        del os.environ["ASCEND_TOOLKIT_HOME"]
        for variable, value in (
            ("LD_LIBRARY_PATH", STAND_IN / "cann8" / "lib64"),
            ("ASCEND_HOME_PATH", STAND_IN / "cann9"),
            ("ASCEND_TOOLKIT_HOME", os.path.relpath(STAND_IN / "cann9", self.dir)),
        ):
            self.msverify("compare", "k.json", *ASCEND, env=os.environ | {variable: str(value)})
            self.assertEqual(names(self.clean_log(), "op"), ["ConcatD", "ReduceSum"])

    def test_optional_functions_may_be_missing_or_unsupported(self):
        for function in ("aclrtSetDeviceSatMode", "aclrtMemset", "aclSetTensorPlaceMent"):
            self.msverify("compare", "k.json", *ASCEND, env=os.environ | {"STAND_IN_FAULT": f"unsupported:{function}"})
            self.clean_log()
        os.environ["ASCEND_TOOLKIT_HOME"] = str(STAND_IN / "least")
        self.msverify("compare", "k.json", *ASCEND, says=["an unnamed SoC"])
        log = self.take_log()
        self.assertLessEqual({"aclSetTensorConst", "aclSetTensorDescName"}, set(names(log, "call")))
        self.assertEqual(names(log, "leaks"), [["initialisation"]], "there is no aclFinalize")

    @unittest.skipIf(Path("/usr/local/Ascend").exists(), "CANN is installed")
    def test_without_cann(self):
        os.environ["ASCEND_TOOLKIT_HOME"] = "nowhere"
        places = [
            "loader's path",
            "nowhere/lib64",
            "$ASCEND_HOME_PATH",
            "/usr/local/Ascend/ascend-toolkit/latest/lib64",
        ]
        self.msverify("compare", "k.json", "k.json", *ASCEND, status=TROUBLE, says=places)
        self.msverify("run", "k.json", *ASCEND, "-o", "out", status=TROUBLE, says=places)
        self.msverify("doctor", says=[*places, "not found"])
        self.msverify("doctor", "--device", "0", status=TROUBLE)

    def test_a_library_that_is_damaged_or_missing_is_named(self):
        folder = self.dir / "cann" / "lib64"
        folder.mkdir(parents=True)
        os.environ["ASCEND_TOOLKIT_HOME"] = "cann"
        (folder / "libascendcl.so").write_text("not a library")
        self.msverify("compare", "k.json", *ASCEND, status=TROUBLE, says=["libascendcl.so does not load"])
        shutil.copy(STAND_IN / "cann8" / "lib64" / "libascendcl.so", folder)
        self.msverify("compare", "k.json", *ASCEND, status=TROUBLE, says=["have no aclSetCompileopt"])
        self.clean_log()

    def test_the_device_is_chosen_by_number(self):
        self.assertEqual(self.case("k.json", "--runner", "ascend:1")["runner"], "ascend:1")
        self.assertEqual(names(self.clean_log(), "device"), [1])
        self.msverify("compare", "k.json", "--runner", "ascend:2", status=TROUBLE, says=["CANN sees 2 devices"])
        self.clean_log()
        for wrong in ("-1", "npu", "1x", "99999999999"):
            self.msverify(
                "compare", "k.json", "--runner", f"ascend:{wrong}", status=TROUBLE, says=["number of a device"]
            )


class Numerics(StandInTest):
    def test_the_precision_mode_is_always_set_and_shown(self):
        self.write("k.json", elementwise("Mul", (64,)))
        self.msverify("compare", "k.json", *ASCEND, says=["Ascend910B2, precision mode must_keep_origin_dtype"])
        self.assertEqual(names(self.clean_log(), "precision_mode"), ["must_keep_origin_dtype"])
        case = self.case("k.json", *ASCEND, "--precision-mode", "force_fp16", status=FAIL)
        self.assertEqual(case["device"], "Ascend910B2, precision mode force_fp16")
        self.assertIn("--precision-mode force_fp16", case["repeat"])
        self.msverify("compare", "k.json", *ASCEND, "--precision-mode", "best", status=TROUBLE, says=["force_fp16"])
        self.msverify("run", "k.json", "-o", "x", "--precision-mode", "force_fp16", status=TROUBLE, says=["ascend"])

    def test_the_soc_decides_the_profile_and_the_overflow_mode(self):
        self.write("k.json", elementwise("Mul", (2,), "float16"))
        np.savez(self.dir / "in.npz", x=np.float16([300, 2]), y=np.float16([300, 3]))
        for soc, chip, overflow in (
            ("Ascend910B", "ascend910", 65504),
            ("Ascend310P3", "ascend310p", 65504),
            ("Ascend910B4-1", "ascend910b", np.inf),
            ("Ascend910_9381", "ascend910_93", np.inf),
        ):
            os.environ["STAND_IN_SOC"] = soc
            self.assertEqual(self.case("k.json", "--inputs", "in.npz", *ASCEND, status=(PASS, UNDECIDED))["chip"], chip)
            self.msverify("run", "k.json", "--inputs", "in.npz", *ASCEND, "-o", soc)
            self.assertEqual(np.load(self.dir / soc / "out0.npy").tolist(), [overflow, 6])
            self.clean_log()

    def test_other_socs(self):
        self.write("k.json", elementwise("Add"))
        os.environ["STAND_IN_SOC"] = "Ascend999"
        self.msverify("compare", "k.json", *ASCEND, says=["Ascend999 (which has no profile)"])
        os.environ["STAND_IN_SOC"] = "Ascend950PR_9599"
        self.msverify("compare", "k.json", *ASCEND, status=TROUBLE, says=["has no aclopCompileAndExecute", "--om"])


class FaultTest(StandInTest):
    def walk_a_failure_through(self, *arguments):
        self.case(*arguments)
        calls = [entry for entry in self.clean_log()["call"] if "number" in entry]
        self.assertGreater(len(calls), 25)
        for entry in calls:
            with self.subTest(entry):
                os.environ["STAND_IN_FAULT"] = f"fail:{entry['number']}"
                only_warns = entry["call"] in ("aclrtDestroyStream", "aclrtResetDevice", "aclFinalize")
                says = [f"EZ9999: {entry['call']}: an injected failure"]
                self.msverify("compare", *arguments, status=PASS if only_warns else TROUBLE, says=says)
                self.clean_log()


class Faults(FaultTest):
    def test_a_failure_at_any_call_is_told_and_leaks_nothing(self):
        g = Graph()
        x = g.drawn((2, 3))
        total = g.step("ReduceSum", g.step("AddN", x, x), shape=(2,), axis=[1], keep_dims=False)
        g.save(self.dir, [total])
        self.walk_a_failure_through("k.json", *ASCEND)

    def batch(self, fault, *flags, status=TROUBLE):
        """The case in the middle of three, which alone meets the fault."""
        files = [self.write(f"{op}.json", elementwise(op)) for op in ("Add", "Mul", "Sub")]
        os.environ["STAND_IN_FAULT"] = f"{fault}:Mul"
        before, case, after = self.compare(*files, *ASCEND, *flags, status=status)["cases"]
        self.assertEqual((before["verdict"], after["verdict"]), ("pass", "pass"))
        return case

    def test_a_refused_operator_keeps_the_process(self):
        error = self.batch("fail")["error"]
        self.assertIn("z: Mul(float32[2,3], float32[2,3]): aclopCompileAndExecute failed with 500000", error)
        self.assertEqual(len(self.clean_log()["leaks"]), 1)

    def test_a_trapped_kernel_is_laid_at_its_node_and_the_device_is_opened_anew(self):
        self.assertRegex(self.batch("trap")["error"], r"z: Mul.*507015 \(AI Core exception\).*out of bounds")
        self.assertEqual(len(self.clean_log()["leaks"]), 2)

    def test_a_stalled_kernel(self):
        self.assertIn("507046 (timed out", self.batch("stall")["error"])
        self.clean_log()

    def test_a_crash(self):
        self.assertIn("signal 11", self.batch("crash")["error"])

    def test_a_hang(self):
        self.assertIn("timed out after 3 s", self.batch("hang", "--timeout", "3")["error"])
        for pid in {entry["pid"] for entry in self.take_log()["call"]}:
            self.assertRaises(ProcessLookupError, os.kill, pid, 0)

    def test_a_wrong_or_unwritten_result_fails(self):
        for fault in ("wrong", "idle"):
            self.assertEqual(self.batch(fault, status=FAIL)["failing_nodes"], [{"name": "z", "op": "Mul"}])
        np.savez(self.dir / "in.npz", x=np.zeros((2, 3), "float32"))
        self.case("Mul.json", "--inputs", "in.npz", *ASCEND, status=FAIL)  # Fresh memory would be right.


class CompiledModels(FaultTest):
    def setUp(self):
        super().setUp()
        x, y, difference, product = (tensor(name, (2, 3)) for name in ("x", "y", "difference", "product"))
        nodes = [node("Sub", [x, y], difference), node("Mul", [x, y], product)]
        self.write("k.json", kernel([x, y], nodes, [difference, product]))

    def om(self, *lines):
        plain = ["input a 0 6", "input b 0 6", "output c Sub 0 1", "output d Mul 0 1"]
        (self.dir / "m.om").write_text("\n".join(["IMOD", *(lines or plain)]))
        return "k.json", "--om", "m.om"

    def test_compare_and_run(self):
        case = self.case(*self.om())
        self.assertEqual((case["runner"], case["device"]), ("ascend", "Ascend910B2, running m.om"))
        self.assertIn("--om m.om", case["repeat"])
        self.msverify("run", *self.om(), "--runner", "ascend:1", "-o", ".")
        x, y, difference = (np.load(self.dir / f"{name}.npy") for name in ("in0", "in1", "out0"))
        np.testing.assert_array_equal(difference, x - y)
        log = self.clean_log()
        self.assertEqual((names(log, "call").count("aclmdlExecute"), log["op"], log["precision_mode"]), (2, [], []))
        self.msverify("compare", *self.om(), env=os.environ | {"ASCEND_TOOLKIT_HOME": str(STAND_IN / "least")})

    def test_tensors_pair_off_by_name(self):
        self.case(*self.om("input y 0 6", "input x 0 6", "output m:0:product Mul 1 0", "output s:0:difference Sub 1 0"))

    def test_a_wrong_model_fails(self):
        case = self.case(*self.om("input a 0 6", "input b 0 6", "output c Sub 0 1", "output d Add 0 1"), status=FAIL)
        self.assertEqual([result["verdict"] for result in case["results"]], ["pass", "fail"])

    def test_a_model_that_does_not_fit(self):
        for lines, cause in (
            (["input a 0 6"], "m.om: it has 1 input, but the graph has 2"),
            (["input a 0 6", "input b 0 6", "output c Sub 0 1"], "it has 1 output"),
            (["input a 0 6", "input b 0 7"], "its input 1 has 28 bytes, but the graph's 'y' is float32[2,3]"),
            (["input a 3 6", "input b 0 6"], "its input 0 is DT_INT32"),
        ):
            self.msverify("compare", *self.om(*lines), status=TROUBLE, says=[cause])
            self.clean_log()
        self.msverify("compare", "k.json", "--om", "k.json", status=TROUBLE, says=["aclmdlLoadFromFile", "no model"])
        self.msverify("compare", "k.json", "--om", "none.om", status=TROUBLE, says=["none.om", "No such file"])
        self.msverify("compare", *self.om(), "--runner", "emulate", status=TROUBLE, says=["needs --runner ascend"])
        self.msverify("compare", *self.om(), "--precision-mode", "force_fp16", status=TROUBLE, says=["not both"])

    def test_a_failure_at_any_call_is_told_and_leaks_nothing(self):
        self.walk_a_failure_through(*self.om())


class Doctor(StandInTest):
    def doctor(self, *flags, status=PASS):
        report = json.loads(self.msverify("doctor", *flags, "--json", "-", status=status).stdout)
        validate(report, "doctor-report.schema.json")
        return report

    def test_a_sound_device(self):
        report = self.doctor("--device", "1")
        self.assertEqual(
            [Path(path).name for path in report["cann"]["libraries"]], ["libascendcl.so", "libacl_op_compiler.so"]
        )
        self.assertEqual(report["cann"]["device_count"], 2)
        self.assertEqual((report["device"]["soc"], report["device"]["profile"]), ("Ascend910B2", "ascend910b"))
        self.assertEqual({test["verdict"] for test in report["self_test"]}, {"pass"})
        self.assertIn("OpenBLAS", report["blas"]["software"])
        self.assertEqual(names(self.clean_log(), "device"), [1])

    def test_a_faulty_device(self):
        os.environ["STAND_IN_FAULT"] = "wrong:MatMul"
        self.msverify("doctor", status=FAIL, says=["MatMul float16: fail", "Add float32: pass"])
        os.environ["STAND_IN_FAULT"] = "crash:Cast"
        tests = self.doctor(status=FAIL)["self_test"]
        self.assertEqual([test["name"] for test in tests if test["verdict"] != "pass"], ["Cast float16"])

    def test_cann_without_a_card(self):
        os.environ["STAND_IN_DEVICES"] = "0"
        report = self.doctor()
        self.assertEqual((report["cann"]["found"], report["device"], report["self_test"]), (True, None, []))
        self.assertIn("CANN sees 0 devices", report["cann"]["error"])

    def test_a_named_python_must_have_a_framework(self):
        frameworks = self.doctor("--python", "no-such-python", status=TROUBLE)["frameworks"]
        self.assertIn("mindspore:no-such-python", [entry["runner"] for entry in frameworks if not entry["found"]])
