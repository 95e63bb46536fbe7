"""Calibration against runners with known errors, and the profile that a report offers for a fail."""

import json
import sys
import unittest

import numpy as np

from harness import FAIL, PASS, ROOT, TROUBLE, ProgramTest, elementwise, kernel, node, tensor, validate

PROFILES = ROOT / "schemas" / "profiles" / "accuracy"


class Calibration(ProgramTest):
    def runner(self, formula):
        """It computes the formula of x in float64, and rounds once."""
        (self.dir / "runner.py").write_text(
            "import sys, numpy as np\nnp.seterr(all='ignore')\n"
            "given = np.load(sys.argv[1] + '/in0.npy')\nx = given.astype('float64')\n"
            f"np.save(sys.argv[1] + '/out0.npy', ({formula}).astype(given.dtype))\n"
        )
        return f"exec:{sys.executable} runner.py"

    def calibrate(self, runner, *arguments, status=PASS):
        words = ["calibrate", "--runner", runner, "--samples", 8192, "-o", "p.json", "--json", "-", *arguments]
        report = json.loads(self.msverify(*words, status=status).stdout)
        validate(report, "calibrate-report.schema.json")
        return report["measurements"]

    def measure(self, function, formula, dtype="float32", status=PASS):
        (measurement,) = self.calibrate(self.runner(formula), "--function", function, "--dtype", dtype, status=status)
        return measurement

    def test_correct_rounding_measures_half_an_ulp_in_every_function(self):
        measurements = self.calibrate("reference", "--dtype", "float32")
        default = json.loads((PROFILES / "default.json").read_text())["functions"]
        self.assertEqual({each["function"] for each in measurements}, {"Add", "Sub", "Mul", *default})
        measurements += self.calibrate("reference", "--function", "Cast", "--function", "Log")
        for each in measurements:
            with self.subTest(function=each["function"], dtype=each["dtype"]):
                self.assertTrue(0.49 < each["measured"]["ulps"] <= 0.5, each)
                self.assertEqual(each["wrong_answers"], [])
                self.assertEqual(each["exhaustive"], each["function"] == "Log" and each["dtype"] != "float32")

    def test_a_relative_error_becomes_a_limit_that_accepts_it(self):
        # A relative error of 2^-14 is from 512 to 1024 ULP. Above 88 the runner is plain wrong.
        formula = "np.exp(np.minimum(x, 88)) * (1 + 2.0**-14)"
        measurement = self.measure("Exp", formula)
        self.assertAlmostEqual(measurement["measured"]["ulps"], 1024, delta=5)
        self.assertEqual(measurement["limit"], {"ulps": 1300, "floor": 0})
        where = {each["where"] for each in measurement["wrong_answers"]}
        self.assertEqual(where, {"NaN or infinite arguments", "results near or past overflow"})
        case = [self.write("k.json", elementwise("Exp", [500], names="x")), "--runner", self.runner(formula)]
        self.compare(*case, status=FAIL)
        self.compare(*case, "--accuracy", "p.json")

    def test_an_absolute_error_near_a_zero_becomes_a_floor(self):
        measurement = self.measure("Log", "np.log(x) + 1e-6")
        self.assertAlmostEqual(measurement["measured"]["floor"], 1e-6, delta=1e-8)
        self.assertAlmostEqual(measurement["measured"]["ulps"], 1e-6 / np.spacing(np.float32(0.1)), delta=1)
        self.assertEqual(measurement["wrong_answers"], [])

    def test_float16_is_swept_whole(self):
        measurement = self.measure("Sqrt", "np.where(x == 1234, 7, np.sqrt(x))", "float16")
        (wrong,) = measurement["wrong_answers"]
        self.assertEqual((wrong["where"], wrong["count"], wrong["arguments"]), ("ordinary arguments", 1, [1234]))
        self.assertEqual(measurement["limit"]["ulps"], 1.5)

    def test_what_is_wrong_or_refused_gets_no_limit(self):
        self.assertIsNone(self.measure("Sin", "np.cos(x)", status=FAIL)["limit"])
        self.calibrate("exec:false", "--function", "Exp", status=TROUBLE)
        self.assertFalse((self.dir / "p.json").exists())
        measurements = self.calibrate("emulate:ascend910", "--function", "Add")
        self.assertEqual([each["dtype"] for each in measurements if each["refusal"]], ["bfloat16"])
        self.assertEqual(
            json.loads((self.dir / "p.json").read_text())["functions"], {"Add": {"float16": 0.5, "float32": 0.5}}
        )


class Excuses(ProgramTest):
    def judged(self, exp_factor, tanh_factor=1.0, product_factor=1.0, *arguments, status=FAIL):
        x = np.linspace(1, 2, 256, dtype="float32")
        given, *results = (tensor(name, x.shape) for name in ("x", "e", "t", "p"))
        nodes = [
            node("Exp", [given], results[0]),
            node("Tanh", [given], results[1]),
            node("Mul", [given] * 2, results[2]),
        ]
        values = (
            np.exp(x.astype("float64")) * exp_factor,
            np.tanh(x.astype("float64")) * tanh_factor,
            x * x * product_factor,
        )
        np.savez(
            self.dir / "data.npz",
            x=x,
            **{name: each.astype("float32") for name, each in zip("etp", values, strict=True)},
        )
        self.words = [
            self.write("k.json", kernel([given], nodes, results)),
            "--inputs",
            "data.npz",
            "--outputs",
            "data.npz",
        ]
        return self.case(*self.words, *arguments, status=status)["accuracy_excuse"]

    def test_it_names_only_the_function_that_is_coarse_and_profiles_that_accept(self):
        excuse = self.judged(1 + 1e-5)
        self.assertEqual([(each["name"], each["dtype"]) for each in excuse["functions"]], [("Exp", "float32")])
        self.assertEqual(excuse["profiles"], ["mindspore-2.10.0-cpu", "akg-cpu"])
        self.msverify("compare", *self.words, status=FAIL, says=["float32 Exp", "--accuracy mindspore-2.10.0-cpu"])
        self.msverify("compare", *self.words, "--accuracy", "mindspore-2.0.0-cpu", status=FAIL)
        for profile in excuse["profiles"]:
            self.assertIsNone(self.judged(1 + 1e-5, 1, 1, "--accuracy", profile, status=PASS))
        excuse = self.judged(1 + 1e-4, 1 + 1e-4)
        self.assertEqual(
            ([each["name"] for each in excuse["functions"]], excuse["profiles"]), (["Exp", "Tanh"], ["akg-cpu"])
        )

    def test_a_real_fault_gets_none(self):
        self.assertIsNone(self.judged(1.002))
        self.assertIsNone(self.judged(1 + 1e-5, 1, 1 + 1e-5))
        self.assertIsNone(self.judged(1 + 1e-5, 1, 1, "--rtol", "1e-7"))


if __name__ == "__main__":
    unittest.main()
