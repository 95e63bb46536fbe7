"""The verdicts, figures and findings of docs/verdicts.md, on results that NumPy computes."""

import json
import sys

import numpy as np

from graphs import FLOATS, Graph, save_results, stored
from harness import FAIL, PASS, TROUBLE, UNDECIDED, ProgramTest, tensor

INFINITE = sys.float_info.max
PRECISIONS = {"float16": (10, -14), "bfloat16": (7, -126), "float32": (23, -126), "float64": (52, -1022)}
ONE_PERCENT = {"float16": {"ulps": 30}, "bfloat16": {"ulps": 4}, "float32": {"ulps": 200000}}
LENIENT = ("--accuracy", json.dumps({"functions": {"Mul": ONE_PERCENT}}))
GIVEN = ("k.json", "--inputs", "in.npz")


class JudgeTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.g = Graph()
        self.enterContext(np.errstate(all="ignore"))

    def judge(self, outputs, arrays, *arguments, status=PASS):
        self.g.save(self.dir, outputs)
        save_results(self.dir, [stored(array, y.dtype) for y, array in zip(outputs, arrays, strict=True)])
        return self.case(*GIVEN, "--outputs", "out.npz", *arguments, status=status)

    def result(self, output, array, *arguments, status=PASS):
        return self.judge([output], [array], *arguments, status=status)["results"][0]

    def emulated(self, output, *arguments, status=PASS):
        self.g.save(self.dir, [output])
        return self.case(*GIVEN, "--runner", "emulate", *arguments, status=status)


class Figures(JudgeTest):
    def noisy_product(self, dtype):
        """More elements than one task takes, with a zero and a NaN among them."""
        x = self.g.random.normal(size=(7, 5003))
        x[0, 0], x[3, 9] = 0, np.nan
        x = self.g.given(x, dtype)
        y = self.g.op("Mul", [x, self.g.constant(3, dtype)], 3 * x.wide)
        return y, stored(y.wide * (1 + self.g.random.normal(0, 0.003, y.array.shape)), dtype)

    def assert_definitions(self, y, actual, status, precision):
        bits, lowest = PRECISIONS[y.dtype]
        a, g = actual[np.isfinite(actual)].astype(float), y.wide[np.isfinite(actual)]
        error = abs(a - g)
        relative, guarded = error / np.where(g == 0, 1, abs(g)), error / (abs(g) + 1e-7)
        ulps = np.ldexp(error, bits - np.maximum(np.frexp(g)[1] - 1, lowest))
        expected = {
            "cosine": a @ g / np.linalg.norm(a) / np.linalg.norm(g),
            "max_abs_error": error.max(),
            "max_rel_error": relative.max(),
            "max_ulps": ulps.max(),
            "mean_ulps": ulps.mean(),
            "one_thousandth_ratio": np.mean(relative < 0.001),
            "five_thousandths_ratio": np.mean(relative < 0.005),
            "mere": guarded.mean(),
            "mare": guarded.max(),
            "smallest_rtol": relative.max(),
            "smallest_atol": error.max(),
        }
        metrics = self.result(y, actual, *(LENIENT if status == PASS else ()), status=status)["metrics"]
        self.assertEqual(metrics.keys(), expected.keys())
        for name, value in expected.items():
            np.testing.assert_allclose(metrics[name], value, precision, err_msg=f"{name} in {y.dtype}")
        np.testing.assert_allclose(1 - metrics["cosine"], 1 - expected["cosine"], 1e-4, 1e-14)
        self.assertGreaterEqual(metrics["smallest_rtol"], expected["smallest_rtol"])

    def test_they_follow_their_definitions(self):
        for dtype in PRECISIONS:
            self.assert_definitions(*self.noisy_product(dtype), FAIL, 1e-10)

    def test_they_are_good_to_six_digits_in_a_pass(self):
        for dtype in ("float16", "bfloat16", "float32"):
            x = self.g.random.normal(size=(14, 5003))
            x[0, 0] = 0
            x = self.g.given(x, dtype)
            y = self.g.op("Mul", [x, self.g.constant(3, dtype)], 3 * x.wide)
            noise = self.g.random.uniform(-0.007, 0.007, y.array.shape)
            noise[2:5] = 0
            self.assert_definitions(y, stored(y.wide * (1 + noise), dtype), PASS, 2e-6)

    def test_one_wrong_element_shows_in_any_place(self):
        for dtype in ("float16", "bfloat16", "float32"):
            x = self.g.given(self.g.random.normal(size=2000), dtype)
            y = self.g.op("Neg", [x], -x.wide)
            for place, wrong in ((0, 9), (511, np.nan), (700, np.inf), (1535, 0), (1999, -9)):
                actual = y.wide.copy()
                actual[place] = wrong
                result = self.result(y, actual, status=FAIL)
                self.assertEqual((result["outside"], result["worst"]["position"]), (1, [place]))

    def test_the_smallest_tolerance_passes_and_less_fails(self):
        y, actual = self.noisy_product("float32")
        for sought, other in (("rtol", ()), ("atol", ()), ("rtol", ("--atol", 0.01)), ("atol", ("--rtol", 0.001))):
            least = self.result(y, actual, *other, status=FAIL)["metrics"][f"smallest_{sought}"]
            self.result(y, actual, *other, f"--{sought}", least)
            self.assertEqual(self.result(y, actual, *other, f"--{sought}", least * 0.999999, status=FAIL)["outside"], 1)

    def test_extreme_values_leave_them_meaningful(self):
        g = self.g
        for size in (1e-200, 1e200):
            y = g.step("Neg", g.given([-size, 0], "float64"))
            self.assertAlmostEqual(self.result(y, [size, size], status=FAIL)["metrics"]["cosine"], 0.5**0.5)
        y = g.step("Neg", g.given([-1, -2]))
        self.assertEqual(self.result(y, [0, 0], status=FAIL)["metrics"]["cosine"], 0)
        metrics = self.result(y, [1, np.nan], status=FAIL)["metrics"]
        self.assertEqual((metrics["smallest_rtol"], metrics["smallest_atol"]), (INFINITE, INFINITE))

    def test_integers_differ_beyond_float64(self):
        y = self.g.step("Neg", self.g.given([-(2**60)], "int64"))
        result = self.result(y, [2**60 + 1], status=FAIL)
        self.assertEqual(
            (result["worst"]["actual_text"], result["worst"]["expected_text"]), (f"{2**60 + 1}", f"{2**60}")
        )
        self.assertEqual(result["metrics"]["max_abs_error"], 1)
        for sought in ("rtol", "atol"):
            self.result(y, [2**60 + 1], f"--{sought}", result["metrics"][f"smallest_{sought}"])

    def test_the_worst_element_and_the_count_outside(self):
        x = self.g.drawn((3, 200, 170), "float32", 0.1, 0.6)
        y = self.g.op("Exp", [x], np.exp(x.wide))
        actual = y.array.copy()
        actual[::2, 7, :10] += 6 * 2**-23
        actual[1, 199, 3] -= 30 * 2**-23
        result = self.result(y, actual, status=FAIL)
        self.assertEqual((result["outside"], result["worst"]["position"]), (21, [1, 199, 3]))
        self.assertAlmostEqual(result["worst_ratio"], 30 / 3, delta=0.2)
        self.assertAlmostEqual(result["sharpness"]["median_radius"] * 2**23, 3, delta=0.01)

        z = self.g.step("Neg", self.g.given([[0, 1j], [2j, 0]], "complex64"))
        self.assertEqual(self.result(z, [[0, -1j], [2j, 0]], status=FAIL)["worst"]["position"], [1, 0, 1])

    def test_over_one_in_a_hundred_blind_is_undecided(self):
        for blind, status in ((10, PASS), (11, UNDECIDED)):
            # The floor of a root that may fall either side of 1.
            x = self.g.given(np.where(np.arange(1000) < blind, 1, 2))
            y = self.g.step("Floor", self.g.step("Sqrt", x))
            self.assertEqual(self.result(y, np.ones(1000), status=status)["sharpness"]["blind"], blind)
        self.result(y, np.arange(1000) > 5, status=UNDECIDED)
        self.result(y, np.arange(1000) > 11, status=FAIL)


class NanAndOverflow(JudgeTest):
    def test_they_must_match_in_place_and_sign(self):
        g = self.g
        right = [np.inf, -np.inf, np.nan, 0.5]
        wrong = [(0, -np.inf), (0, np.nan), (0, 65504), (1, np.inf), (2, 0), (2, np.inf), (3, np.nan), (3, np.inf)]
        for dtype in FLOATS:
            operands = g.given([1, -1, 0, 1], dtype), g.given([0, 0, 0, 2], dtype)
            outputs = [g.step("RealDiv", *operands) for _ in range(1 + len(wrong))]
            arrays = [right] + [[*right[:place], value, *right[place + 1 :]] for place, value in wrong]
            for classic in ((), ("--rtol", 1e9, "--atol", 1e9)):
                first, *others = self.judge(outputs, arrays, *classic, status=FAIL)["results"]
                self.assertEqual(first["verdict"], "pass")
                found = [(each["outside"], each["worst"]["position"], each["worst_ratio"]) for each in others]
                self.assertEqual(found, [(1, [place], INFINITE) for place, _ in wrong])

    def test_a_saturating_chip_and_an_ieee_chip_differ(self):
        g = self.g
        y = g.step("RealDiv", g.given([1, 0, -60000, 1], "float16"), g.given([0, 0, 0.5, 2], "float16"))
        ieee, saturated = [np.inf, np.nan, -np.inf, 0.5], [65504, 0, -65504, 0.5]
        for chip, right, wrong in (("ascend910b", ieee, saturated), ("ascend910", saturated, ieee)):
            findings = self.judge([y], [right], "--target", chip)["findings"]
            self.assertEqual(any("saturation" in each["message"] for each in findings), chip == "ascend910")
            self.assertEqual(self.result(y, wrong, "--target", chip, status=FAIL)["outside"], 3)
            for runner in ("reference", "emulate"):
                self.msverify("run", *GIVEN, "--target", chip, "--runner", runner, "-o", "run")
                np.testing.assert_array_equal(np.load(self.dir / "run" / "out0.npy"), right)

    def test_an_atomic_target_that_is_not_zero_is_a_finding(self):
        for op, attrs in (("ElemAny", {}), ("ReduceSum", {"axis": [0], "enable_atomic_add": True})):
            for start in (0, 5):
                self.g = g = Graph()
                total = g.step(op, g.given([0, 1, 0]), shape=(1,), **attrs)
                g.step("Assign", g.given([start]), total)
                findings = self.emulated(total)["findings"]
                self.assertEqual(any("atomic target" in each["message"] for each in findings), start != 0, op)

    def test_at_the_edge_of_the_range_either_result_passes(self):
        y = self.g.step("Add", self.g.given([65504] * 3, "float16"), self.g.given([8, 16, 64], "float16"))
        self.result(y, [65504, 65504, np.inf])
        self.result(y, [65504, np.inf, np.inf])
        self.assertEqual(self.result(y, [np.inf, -np.inf, 65504], status=FAIL)["outside"], 3)


class Undecided(JudgeTest):
    def assert_named(self, case, culprit, cause):
        (result,) = case["results"]
        self.assertEqual(result["undecided_by"]["name"], culprit.desc["tensor_name"])
        self.assertIn(cause, result["undecided_cause"])

    def test_the_overflow_inside_a_float16_layer_norm_is_named(self):
        g = self.g
        x = g.given(g.random.normal(0, 100, (8, 768)), "float16")

        def mean(terms):
            scaled = g.step("Mul", terms, g.constant(1 / 768, "float16"))
            return g.step("ReduceSum", scaled, shape=(8, 1), axis=[1], keep_dims=True)

        centred = g.step("Sub", x, mean(x))
        squares = g.step("Mul", centred, centred)
        y = g.step("Mul", centred, g.step("Rsqrt", mean(squares)))
        # A device that overflows gives zeros, and one that fuses gives the right numbers.
        exact = (x.wide - x.wide.mean(1, keepdims=True)) / x.wide.std(1, keepdims=True)
        for case in (self.emulated(y, status=UNDECIDED), self.judge([y], [exact], status=UNDECIDED)):
            self.assert_named(case, squares, "may overflow float16")
            self.assertEqual([each["node"]["name"] for each in case["findings"]], [squares.desc["tensor_name"]])

    def test_a_long_sum_is_named(self):
        total = self.g.step("ReduceSum", self.g.drawn((2, 200000)), shape=(2,), axis=[1])
        y = self.g.step("Neg", self.g.step("Add", total, total))
        self.assert_named(self.emulated(y, status=UNDECIDED), total, "rounding allowed")

    def test_a_comparison_that_rounding_may_tip_is_named(self):
        g = self.g
        x = g.drawn((50,), "float32", 1, 2)
        test = g.step("Greater", g.step("Log", g.step("Exp", x)), x, dtype="bool")
        y = g.step("Select", test, x, g.step("Neg", x), dtype="float32")
        for answer in (x.array, -x.array):
            self.assert_named(self.judge([y], [answer], status=UNDECIDED), test, "either way")
        self.judge([y], [4 * x.array], status=FAIL)

    def test_a_pole_is_named_and_not_an_overflow_elsewhere(self):
        g = self.g
        x = g.drawn((50,), "float32", 1, 2)
        pole = g.step("Reciprocal", g.step("Sub", g.step("Log", g.step("Exp", x)), x))
        y = g.step("Mul", pole, g.constant(0))
        (result,) = self.emulated(y, status=UNDECIDED)["results"]
        self.assertIn(result["undecided_by"]["op"], ("Sub", "Reciprocal"))
        self.assertNotIn("overflow", result["undecided_cause"])


class Faults(JudgeTest):
    def test_the_sixth_digit_of_gelu_grads_constant(self):
        shape = (4096,)
        operands = [[tensor(name, shape)] for name in ("dy", "x", "y")]
        self.write("k.json", {"name": "GeLUGrad", "input_desc": operands, "output_desc": [tensor("dx", shape)]})
        dy, x = self.g.random.normal(size=(2, *shape)).astype("float32")
        np.savez(self.dir / "in.npz", dy=dy, x=x, y=x)
        root = np.float32(np.sqrt(2 / np.pi))
        t = np.tanh(root * (x + 0.044715 * x**3))
        for cubic, release, status in (
            (0.134145, "2.10.0", PASS),
            (0.134141, "2.10.0", FAIL),
            (0.134141, "2.1.0", PASS),
            (0.134145, "2.1.0", FAIL),
        ):
            save_results(self.dir, [dy * (0.5 * (1 + t) + 0.5 * x * (1 - t * t) * root * (1 + cubic * x * x))])
            self.case(*GIVEN, "--outputs", "out.npz", "--ms-version", release, status=status)

    def test_a_term_dropped_from_a_long_sum_shows_on_the_default_inputs(self):
        y = self.g.step("ReduceSum", self.g.given(np.zeros((4, 100003))), shape=(4,), axis=[1])
        self.g.save(self.dir, [y])
        self.msverify("run", "k.json", "-o", "run")
        x = np.load(self.dir / "run" / "in0.npy")
        for terms, status in ((x, PASS), (x[:, :-1], FAIL), (x[:, 1:], FAIL)):
            save_results(self.dir, [terms.cumsum(1)[:, -1]])
            self.case("k.json", "--inputs", "run", "--outputs", "out.npz", status=status)


class AccuracyProfiles(JudgeTest):
    def profile(self, **keys):
        return "--accuracy", self.write("profile.json", keys)

    def test_a_file_widens_only_what_it_names(self):
        x = self.g.drawn((99,), "float32", 0.1, 0.6)
        outputs = [self.g.step("Exp", x), self.g.step("Sqrt", x)]
        arrays = [np.exp(x.wide) + 100 * 2**-23, np.sqrt(x.wide) + 100 * 2**-23]
        for limit, verdict in ((101, "pass"), (99, "fail"), ({"floor": 1.3e-5}, "pass"), ({"floor": 1.1e-5}, "fail")):
            profile = self.profile(functions={"Exp": {"float32": limit}, "Sqrt": {"float16": 999}})
            results = self.judge(outputs, arrays, *profile, status=FAIL)["results"]
            self.assertEqual([each["verdict"] for each in results], [verdict, "fail"])

    def test_a_floor_alone_keeps_the_default_ulps(self):
        x = self.g.drawn((99,), "float32", 0.1, 0.6)
        profile = self.profile(functions={"Exp": {"float32": {"floor": 1e-9}}})
        self.result(self.g.step("Exp", x), np.exp(x.wide) + 2 * 2**-23, *profile)

    def test_a_narrow_accumulator_must_be_declared(self):
        x = self.g.drawn((64, 100), "float16", 0, 1)
        y, in_order = self.g.step("ReduceSum", x, shape=(64,), axis=[1]), x.array.cumsum(1)[:, -1]
        self.result(y, in_order, status=FAIL)
        self.result(y, in_order, *self.profile(accumulators={"float16": "float16"}))

    def test_flushing_subnormals_must_be_declared(self):
        g = self.g
        flushes = self.profile(flushes_subnormals=True)
        a, b = g.given([1e-40, 1e-20, 1, 3]), g.given([1e10, 1e-20, 1, 3])
        product, rest = g.step("Mul", a, b), g.step("Mod", g.given([2.5e-38, 3]), g.given([2e-38, 2]))
        for y, kept, flushed in (
            (product, a.array * b.array, [0, 0, 1, 9]),
            (rest, [np.float32(2.5e-38) % 2e-38, 1], [0, 1]),
        ):
            self.result(y, kept)
            self.result(y, flushed, status=FAIL)
            self.result(y, kept, *flushes)
            self.result(y, flushed, *flushes)
            self.msverify("run", *GIVEN, "--runner", "emulate", *flushes, "-o", "run")
            np.testing.assert_array_equal(np.load(self.dir / "run" / "out0.npy"), flushed)

    def test_mistakes_are_named_with_their_place(self):
        self.g.save(self.dir, [self.g.step("Exp", self.g.given([1]))])
        for text, cause in {
            '{"functions": {"Expo": {}}}': "unknown function 'Expo'",
            '{"functions": {"Exp": {"int32": 3}}}': "'int32' is none of",
            '{"functions": {"Exp": {"float32": 0.4}}}': "at least 0.5",
            '{"functions": {"Exp": {"float32": {"floor": -1}}}}': "at least 0",
            '{"functions": {"Exp": {"float32": {"ulp": 4}}}}': "unknown key 'ulp'",
            '{"functions": {"Exp": 3}}': "object",
            '{"accumulators": {"float32": "float16"}}': "cannot hold",
            '{"flushes_subnormals": "yes"}': "true",
            '{"function": {}}': "unknown key 'function'",
            '{"functions": ': "",
            "[]": "object",
        }.items():
            (self.dir / "profile.json").write_text(text)
            arguments = ("compare", *GIVEN, "--runner", "emulate", "--accuracy", "profile.json")
            self.msverify(*arguments, status=TROUBLE, says=["profile.json:1:", cause])


class NoFalseAlarms(JudgeTest):
    def grow(self, dtype):
        """Stacks random operators on square matrices."""
        g = self.g
        values = [g.given(np.zeros((6, 6)), dtype) for _ in range(3)]
        unary = [
            "Neg",
            "Abs",
            "Sqrt",
            "Rsqrt",
            "Exp",
            "Log",
            "Tanh",
            "Erf",
            "Sin",
            "Atan",
            "Floor",
            "Sign",
            "Reciprocal",
        ]
        binary = ["Add", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Pow", "Mod", "FloorMod", "FloorDiv", "MatMul"]
        for _ in range(12):
            a, b, c = (values[i] for i in g.random.integers(len(values), size=3))
            kind, axis = g.random.integers(11), int(g.random.integers(2))
            if kind < 3:
                y = g.step(str(g.random.choice(unary)), a)
            elif kind < 6:
                y = g.step(str(g.random.choice(binary)), a, b)
            elif kind == 6:
                name = str(g.random.choice(["ReduceSum", "ReduceProd", "ReduceMax"]))
                y = g.step("Sub", b, g.step(name, a, shape=(6,), axis=[axis]))
            elif kind == 7:
                y = g.step(str(g.random.choice(["CumSum", "CumProd"])), a, axis=axis)
            elif kind == 8:
                y = g.step("AddN", a, b, c) if axis else g.step("SelectGE", a, b, c, a)
            elif kind == 9:
                other = str(g.random.choice(["float16", "float32", "int32", "bool"]))
                y = g.step("Cast", g.step("Cast", a, dtype=other, dst_type=other), dtype=dtype, dst_type=dtype)
            else:
                y = g.step("Gather", b, g.step("Argmax", a, shape=(6,), dtype="int32", axis=axis), axis=axis)
            values.append(y)

    def test_emulation_never_fails_on_any_family_of_inputs(self):
        for dtype in ("float16", "float32", "float64") * 6:
            self.grow(dtype)
        self.g.save(self.dir)
        families = "normal small large large-mean positive uniform constant sparse integers special"
        flushes = ("--accuracy", self.write("flushes.json", {"flushes_subnormals": True}))
        for family, profile in [(family, ()) for family in families.split()] + [
            ("special", flushes),
            ("small", flushes),
        ]:
            runners = ("--runner", "emulate:ascend910", "--runner", "emulate:ascend910b", "--runner", "reference")
            arguments = ("compare", "k.json", *runners, "--data", family, *profile, "--json", "-")
            for case in json.loads(self.msverify(*arguments, status=(PASS, FAIL, UNDECIDED)).stdout)["cases"]:
                failed = [(each["name"], each["worst"]) for each in case["results"] if each["verdict"] == "fail"]
                self.assertEqual(failed, [], case["repeat"])
                self.assertGreater(sum(each["verdict"] == "pass" for each in case["results"]), 50)
