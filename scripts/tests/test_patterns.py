"""Each pattern is planted and must be named; errors without one must get none."""

import shlex

import numpy as np

from graphs import Graph, save_results
from harness import FAIL, PASS, ProgramTest, elementwise
from onnx_models import OnnxTest, model, op, value
from planted import OWN_DATA, flat, outside_of, plant, wrong_at

S = np.s_
NCHW = (2, 6, 10, 12)


def filled(place, number):
    def fault(right):
        result = right.copy()
        result[place] = number
        return result

    return fault


def scattered(seed, share, size=1.0):
    def fault(right):
        random = np.random.default_rng([seed, 1])
        noise = np.zeros(right.size)
        places = random.choice(right.size, max(1, round(share * right.size)), replace=False)
        noise[places] = size * random.uniform(1, 2, len(places)) * random.choice([-1, 1], len(places))
        return right + noise.reshape(right.shape)

    return fault


def pattern_of(result):
    return result.get("pattern", {"kind": None, "text": ""})


class Planted(ProgramTest):
    def judged(self, cases, *flags):
        """The result of each of (shape, fault[, dtype]), all of which must fail."""
        for i, case in enumerate(cases):
            plant(self.dir / f"cases/{i:04}.json", *case, seed=i)
        report = self.compare("cases", *OWN_DATA, *flags, status=FAIL)
        self.assertEqual(report["totals"]["fail"], len(cases))
        return [case["results"][0] for case in report["cases"]]

    def assert_named(self, kind, cases, *flags):
        """Each case begins with a part of the text."""
        results = self.judged([case[1:] for case in cases], *flags)
        for (text, shape, *_), result in zip(cases, results, strict=True):
            with self.subTest(text=text, shape=shape):
                self.assertEqual(pattern_of(result)["kind"], kind, pattern_of(result))
                self.assertIn(text, result["pattern"]["text"])
        return results

    def test_tail(self):
        self.assert_named(
            "tail",
            [
                ("[992:], the last 8 of 1000, past a multiple of 32", (1000,), wrong_at(S[992:])),
                ("[1024:], the last 1 of 1025", (1025,), wrong_at(S[-1])),
                ("[:,32:], the last 5 of 37", (9, 37), wrong_at(S[:, 32:]), "float16"),
                ("[:,16:], the last 1 of 17", (6, 17), wrong_at(S[:, 16])),
                ("[16:,:]", (19, 8), wrong_at(S[16:]), "int32"),
                ("the last 3 of 35 elements", (5, 7), flat(wrong_at(S[32:]))),
                ("[256:], the last 44", (300,), wrong_at(S[257::2])),
                ("[240:], the last 16 of 256", (256,), wrong_at(S[240:])),
                ("[95:], the last 5 of 100", (100,), wrong_at(S[95:])),
                ("[32:,:] and [:,32:]", (35, 37), wrong_at(S[32:], S[:, 32:])),
                ("it holds zeros", (4, 20), filled(S[:, 16:], 0)),
                ("it holds NaN or infinity", (4, 20), filled(S[:, 16:], np.nan)),
                ("[:,256:]", (300, 260), wrong_at(S[:, 256:])),
            ],
        )

    def test_channel(self):
        results = self.assert_named(
            "channel",
            [
                ("[:,3,:,:]", NCHW, wrong_at(S[:, 3])),
                ("[:,7,:,:]", (1, 8, 16, 16), wrong_at(S[:, 7])),
                ("[:,0,:,:]", (1, 3, 8, 8), filled(S[:, 0], 0), "bfloat16"),
                ("[1,4,:,:]", NCHW, wrong_at(S[1, 4])),
                ("[:,:,:,2]", (2, 8, 8, 3), wrong_at(S[..., 2])),
                ("[:,5]", (32, 10), wrong_at(S[:, 5])),
                ("[:,2,:,:]", NCHW, wrong_at(S[:, 2, ::3, ::2])),
            ],
        )
        self.assertEqual([result["pattern"]["axes"] for result in results[2:5]], [[1], [0, 1], [3]])

    def test_border(self):
        self.assert_named(
            "border",
            [
                ("1 wide: [:,:,1:-1,1:-1]", NCHW, outside_of(S[..., 1:-1, 1:-1])),
                ("2 wide: [:,:,2:-2,2:-2]", (1, 3, 17, 17), outside_of(S[..., 2:-2, 2:-2])),
                ("[:,1:-1,1:-1,:]", (2, 9, 9, 4), outside_of(S[:, 1:-1, 1:-1])),
                ("[1:-1,1:-1]", (12, 12), outside_of(S[1:-1, 1:-1])),
                ("[:,:,1:-1]", (2, 4, 30), outside_of(S[..., 1:-1])),
                ("[:,:,1:-1,1:-1]", (1, 2, 14, 14), outside_of(S[..., :-1, :-1])),
                ("one side of the border is wrong: [:,:,0,:]", (1, 2, 14, 14), wrong_at(S[:, :, 0])),
            ],
        )

    def test_factor(self):
        factors = [1.001, 1.00001, -1, 0.5, 1.01, 2, 3, 0]
        dtypes = ["float32"] * 4 + ["float16", "int32", "float32", "float32"]
        shapes = [NCHW] * 3 + [(5,), NCHW, NCHW, (300, 260), NCHW]
        texts = [f"is {factor} times" for factor in factors[:-1]] + ["is zero"]
        faults = [lambda right, factor=factor: right.astype("float64") * factor for factor in factors]
        results = self.assert_named("factor", list(zip(texts, shapes, faults, dtypes, strict=True)))
        np.testing.assert_allclose([result["pattern"]["factor"] for result in results], factors, rtol=1e-4)

    def test_layout(self):
        self.assert_named(
            "layout",
            [
                ("order [0,2,3,1], as NHWC", NCHW, lambda z: z.transpose(0, 2, 3, 1)),
                ("order [0,2,3,1]", (1, 3, 4, 5), lambda z: z.transpose(0, 2, 3, 1), "float16"),
                ("order [1,0]", (6, 6), np.transpose, "int32"),
                ("order [1,0]", (300, 260), np.transpose),
                ("read as [2,10,12,6]", NCHW, lambda z: z.reshape(2, 10, 12, 6).transpose(0, 3, 1, 2)),
                ("NC1HWC0", (2, 32, 3, 5), lambda z: z.reshape(2, 2, 16, 3, 5).transpose(0, 1, 3, 4, 2)),
                ("FRACTAL_NZ", (32, 48), lambda z: z.reshape(2, 16, 3, 16).transpose(2, 0, 1, 3)),
                ("axis 1 is reversed", (1, 3, 8, 8), lambda z: z[:, ::-1]),
                ("in another order", (20, 30), lambda z: np.roll(z, 7)),
            ],
        )

    def test_under_a_tolerance(self):
        self.assert_named("factor", [("is 1.1 times", NCHW, lambda z: z * 1.1)], "--rtol", 0.01, "--atol", 0.01)

    def test_random_errors_have_none(self):
        shapes = [(37,), (1000,), (9, 37), (16, 16), NCHW, (1, 3, 17, 17)]
        draws = [(shape, share) for shape in shapes for share in (0, 0.005, 0.02, 0.2, 0.9, 1)]
        cases = [(shape, scattered(i, share)) for i, (shape, share) in enumerate(draws)]
        cases += [(shape, scattered(i, share, 0.002), "float16") for i, (shape, share) in enumerate(draws)]
        self.assertEqual([result["pattern"] for result in self.judged(cases) if "pattern" in result], [])

    def test_one_exception_refutes_a_pattern(self):
        def but_one(fault):
            # Element 1 of a large tensor is not in the sample that a guess is first tried on.
            return lambda right: flat(wrong_at(1))(np.array(fault(right)).reshape(right.shape))

        cases = [
            ((300, 260), but_one(lambda z: z * 2)),
            ((300, 260), but_one(np.transpose)),
            ((9, 37), wrong_at(S[:, 32:], S[4, 9])),
            (NCHW, wrong_at(S[:, 3], S[0, 1, 4, 4])),
            (NCHW, lambda z: wrong_at(S[0, 0, 5, 5])(outside_of(S[..., 1:-1, 1:-1])(z))),
            (NCHW, lambda z: z + 0.5),
            ((1000,), wrong_at(S[600:616])),
            (NCHW, wrong_at(S[1, 2, 4, 3:6])),
        ]
        self.assertEqual([result["pattern"] for result in self.judged(cases) if "pattern" in result], [])

    def test_the_histogram_and_the_maps_count_every_element(self):
        shape = (3, 1, 70, 130)
        wrong = np.random.default_rng(0).random(shape) < 0.1
        sizes = np.random.default_rng(1).choice([3.0, 24.0], shape)
        (result,) = self.judged([(shape, lambda z: z + wrong * sizes + ~wrong * 0.75)], "--atol", 1)
        levels = {6: np.sum(~wrong), 8: np.sum(wrong & (sizes == 3)), 11: np.sum(wrong & (sizes == 24))}
        self.assertEqual(result["errors"]["histogram"], [levels.get(level, 0) for level in range(32)])
        plane, strip = result["errors"]["maps"]
        self.assertEqual((plane["axes"], plane["cell"], strip["axes"]), ([2, 3], [4, 8], [0]))
        padded = np.pad(wrong.sum((0, 1)), [(0, 2), (0, 6)])
        self.assertEqual(plane["outside"], padded.reshape(18, 4, 17, 8).sum((1, 3)).ravel().tolist())
        self.assertEqual(strip["outside"], wrong.sum((1, 2, 3)).tolist())

    def test_scalars_booleans_and_complex_numbers(self):
        g = Graph()
        scalar, flags, z = g.drawn((1,)), g.drawn((8, 20), "bool"), g.drawn((4, 6), "complex64")
        g.op("Neg", [scalar], -scalar.wide)
        g.op("LogicalNot", [flags], ~flags.array)
        g.op("Neg", [z], -z.wide)
        g.save(self.dir)
        save_results(self.dir, [scalar.array, flags.array ^ (np.arange(20) < 16), -2 * z.array])
        results = self.case("k.json", "--inputs", "in.npz", "--outputs", "out.npz", status=FAIL)["results"]
        self.assertEqual([pattern_of(result)["kind"] for result in results], [None, "tail", "factor"])
        self.assertEqual([result["errors"]["shape"] for result in results], [[1], [8, 20], [4, 6, 2]])

    def test_a_pass_has_no_figures(self):
        self.write("k.json", elementwise("Add"))
        case = self.case("k.json", "--runner", "emulate", status=PASS)
        self.assertEqual({"picture", "text", "errors", "pattern"} & {*case, *case["results"][0]}, set())


class Modes(OnnxTest):
    """A model of three nodes, whose second one is 1.5 times too large."""

    PATTERN = "the whole result is 1.5 times the expected one"

    def net(self, factor):
        nodes = [op("Neg", "x", "a", name="first"), op("Mul", "a,w", "b", name="scale"), op("Abs", "b", name="last")]
        weights = {"w": np.float32(factor) * np.arange(1, 9, dtype="float32")}
        return model(nodes, [value("x", [4, 8])], weights=weights)

    def setUp(self):
        super().setUp()
        self.save(self.net(1))
        self.save(self.net(1.5), "other.onnx")

    def assert_reported(self, arguments, marks):
        self.msverify("compare", *arguments, "--html", "r.html", status=FAIL, says=[self.PATTERN])
        self.assertIn(self.PATTERN, (self.dir / "r.html").read_text())
        case = self.case(*arguments, status=FAIL)
        self.assertEqual([box["mark"] for box in case["picture"]["boxes"] if box["kind"] == "operator"], marks)
        again = self.case(*shlex.split(case["repeat"])[2:], status=FAIL)
        self.assertEqual(again["failing_nodes"], case["failing_nodes"])

    def test_outputs(self):
        self.msverify("run", "other.onnx", "-o", "data")
        self.assert_reported(["m.onnx", "--inputs", "data", "--outputs", "data"], ["suspect", "suspect", "fail"])

    def test_dump(self):
        self.msverify("run", "other.onnx", "-o", "data", "--all-tensors")
        self.assert_reported(["m.onnx", "--dump", "data"], ["pass", "fail", "inherits"])

    def test_against(self):
        self.assert_reported(["other.onnx", "--against", "m.onnx"], ["unjudged", "fail", "unjudged"])

    def test_csv_of_a_dump_is_msprobes_unless_ours_is_asked_for(self):
        self.msverify("run", "m.onnx", "-o", "data", "--all-tensors")
        dump = ("compare", "m.onnx", "--dump", "data", "--csv", "-")
        self.assertRegex(self.msverify(*dump).stdout, "^NPU Name,Bench Name,")
        self.assertRegex(self.msverify(*dump, "--metrics", "msverify").stdout, "^path,runner,")
