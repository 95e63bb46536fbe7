"""Tensor files, with NumPy as the writer and the reader on the other side."""

import io
import zipfile

import numpy as np

from harness import FAIL, TROUBLE, ProgramTest, elementwise, kernel, node, tensor

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 7
Y = X[::-1, ::-1] * 3 + 1


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


def npy_with_header(header, data):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


class DataTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.write("add.json", elementwise("Add", X.shape))

    def put(self, directory, **arrays):
        (self.dir / directory).mkdir(exist_ok=True)
        for name, array in arrays.items():
            (self.dir / directory / f"{name}.npy").write_bytes(array if isinstance(array, bytes) else npy_bytes(array))
        return directory

    def result_of(self, graph, inputs, *arguments):
        self.msverify("run", graph, "--inputs", inputs, "-o", "result", *arguments)
        return np.load(self.dir / "result" / "out0.npy")

    def assert_same(self, actual, expected):
        np.testing.assert_array_equal(actual, expected, strict=True)

    def assert_refused(self, graph, inputs, *says):
        self.msverify("run", graph, "--inputs", inputs, "-o", "refused", status=TROUBLE, says=says)
        self.assertFalse((self.dir / "refused").exists())


class Npy(DataTest):
    def test_every_way_of_writing_an_array_reads_the_same(self):
        old_header = '{"shape": (2L, 3L, 4L,), "fortran_order": False, "descr": "<f4"}\n'
        variants = {
            "version 1": npy_bytes(X, (1, 0)),
            "version 2": npy_bytes(X, (2, 0)),
            "version 3": npy_bytes(X, (3, 0)),
            "Fortran order": npy_bytes(np.asfortranarray(X)),
            "big-endian": npy_bytes(X.astype(">f4")),
            "both": npy_bytes(np.asfortranarray(X.astype(">f4"))),
            "another writer's header": npy_with_header(old_header, X.tobytes()),
        }
        for name, content in variants.items():
            with self.subTest(name):
                self.assert_same(self.result_of("add.json", self.put("in", in0=content, in1=Y)), X + Y)

    def test_every_type_in_both_byte_orders(self):
        for dtype in ("int8", "uint8", "int16", "int32", "int64", "uint64", "float16", "float64", "complex64"):
            with self.subTest(dtype):
                x = ((X + 7) * (1 + 2j) if dtype == "complex64" else X + 7).astype(dtype)
                graph = self.write("typed.json", elementwise("Add", X.shape, dtype))
                self.put("in", in0=x, in1=x.astype(x.dtype.newbyteorder(">")))
                self.assert_same(self.result_of(graph, "in"), x + x)

    def test_large_files_mapped_or_not(self):
        x = np.arange(300 * 301, dtype=np.float32).reshape(300, 301)
        graph = self.write("large.json", elementwise("Add", x.shape))
        unaligned = npy_with_header("{'descr':'<f4','fortran_order':False,'shape':(300,301)} \n", x.tobytes())
        self.assertNotEqual((len(unaligned) - x.nbytes) % 4, 0)
        for other in (np.asfortranarray(x), x.astype(">f4"), unaligned):
            self.assert_same(self.result_of(graph, self.put("in", in0=x, in1=other)), x + x)

    def test_written_files_are_the_same_as_numpys(self):
        for shape in ((), (5,), X.shape):
            x = np.full(shape, 1.5, np.float32)
            self.result_of(self.write("k.json", elementwise("Add", shape)), self.put("in", in0=x, in1=x))
            written = (self.dir / "result" / "out0.npy").read_bytes()
            self.assertEqual(written.split(), npy_bytes(np.asarray(x + x)).split())

    def test_bad_files_are_refused_by_name(self):
        whole = npy_bytes(X)
        huge = "{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}"
        cases = [
            (b"", "too short"),
            (whole[:40], "inside the .npy header"),
            (whole[:-1], "holds 95 bytes of data, and float32[2,3,4] needs 96"),
            (whole + b"\0", "too long"),
            (X.tobytes(), "not a .npy file"),
            (whole[:6] + b"\4" + whole[7:], "version 4"),
            (npy_with_header(huge, b""), "2^63 or more"),
            (whole.replace(b"(2, 3, 4)", b"(-2,3, 4)"), "expected a size"),
            (whole.replace(b"'shape'", b"'shapo'"), "'shapo' is unknown"),
            (npy_bytes(np.array(["text"])), "'<U4'"),
            (npy_bytes(np.zeros(2, [("a", "f4")])), "records"),
            (npy_bytes(X.astype(np.float64)), "holds float64[2,3,4], but input 'x' is float32[2,3,4]"),
            (npy_bytes(X.reshape(4, 3, 2)), "holds float32[4,3,2]"),
        ]
        for content, cause in cases:
            with self.subTest(cause):
                self.assert_refused("add.json", self.put("in", in0=content), "in/in0.npy", cause)

    def test_a_scalar_and_a_list_of_one_are_the_same(self):
        for shape in ((), (1,)):
            graph = self.write("one.json", elementwise("Add", shape))
            self.put("in", in0=np.array(2, np.float32), in1=np.array([3], np.float32), out0=np.array([5], np.float32))
            self.assert_same(self.result_of(graph, "in"), np.full(shape, 5, np.float32))
            self.case(graph, "--inputs", "in", "--outputs", "in")

    def test_bfloat16_is_written_as_float32_and_read_from_raw_bits_too(self):
        graph = self.write("bf16.json", elementwise("Add", X.shape, "bfloat16"))
        bits = (X.view(np.uint32) >> 16).astype(np.uint16)
        for x in (X, bits, bits.view(np.int16), bits.view("V2")):
            self.assert_same(self.result_of(graph, self.put("in", in0=x, in1=Y)), X + Y)
        self.assert_refused(graph, self.put("in", in0=X.astype(np.float16)), "holds float16")


class Npz(DataTest):
    def test_stored_and_deflated(self):
        for save in (np.savez, np.savez_compressed):
            save(self.dir / "data.npz", x=np.asfortranarray(X), in1=Y, z=X + Y)
            self.assert_same(self.result_of("add.json", "data.npz"), X + Y)
            self.case("add.json", "--inputs", "data.npz", "--outputs", "data.npz")

    def test_damage_is_refused(self):
        path = self.dir / "data.npz"
        np.savez(path, x=X, y=Y)
        whole = path.read_bytes()
        path.write_bytes(whole[:-30])
        self.assert_refused("add.json", "data.npz", "data.npz: not a whole .npz")
        path.write_bytes(whole.replace(X.tobytes(), Y.tobytes()))
        self.assert_refused("add.json", "data.npz", "data.npz:x", "CRC")
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("x.npy", npy_bytes(X)[:-4])
        self.assert_refused("add.json", "data.npz", "data.npz:x", "too short")


class Raw(DataTest):
    def test_run_writes_what_compare_reads(self):
        self.msverify("run", "add.json", "-o", "d", "--raw")
        x, y, z = (np.fromfile(self.dir / "d" / f"{name}.bin", np.float32) for name in ("in0", "in1", "out0"))
        self.assert_same(z, x + y)
        self.case("add.json", "--inputs", "d", "--outputs", "d")
        (x - y).tofile(self.dir / "d" / "out0.bin")
        self.case("add.json", "--inputs", "d", "--outputs", "d", status=FAIL)

    def test_the_size_must_match(self):
        X.astype(np.float16).tofile(self.dir / "in0.bin")
        self.assert_refused("add.json", ".", "in0.bin", "holds 48 bytes", "needs 96")

    def test_the_size_fixes_one_dynamic_dimension(self):
        X.tofile(self.dir / "in0.bin")
        one = self.write("one.json", elementwise("Neg", (-1, 3, 4), names="x"))
        self.assert_same(self.result_of(one, "."), -X)
        self.assert_refused(self.write("odd.json", elementwise("Neg", (-1, 5), names="x")), ".", "a multiple of 20")
        two = self.write("two.json", elementwise("Neg", (-1, -1, 4), names="x"))
        self.assert_refused(two, ".", "give --shape")
        self.assert_same(self.result_of(two, ".", "--shape", "x=2,3,4"), -X)

    def test_both_formats_must_agree(self):
        self.put("in", in0=X, in1=Y)
        Y.tofile(self.dir / "in" / "in0.bin")
        self.assert_refused("add.json", "in", "in0.bin", "in0.npy", "ambiguous")


class Matching(DataTest):
    def test_a_name_comes_before_a_position(self):
        self.assert_same(self.result_of("add.json", self.put("in", x=X, in0=X * 0, in1=Y)), X + Y)

    def test_a_graph_prefix_is_optional(self):
        graph = self.write("prefixed.json", elementwise("Sub", X.shape, names=("net:x", "net:y")))
        self.assert_same(self.result_of(graph, self.put("in", **{"net:x": X, "y": Y})), X - Y)

    def test_names_that_look_like_positions(self):
        graph = self.write("sub.json", elementwise("Sub", X.shape, names=("in1", "in2")))
        self.assert_same(self.result_of(graph, self.put("named", in1=X, in2=Y)), X - Y)
        self.assert_same(self.result_of(graph, self.put("placed", in0=X, in1=Y)), X - Y)
        self.assert_refused(graph, self.put("partial", in1=X), "ambiguous")

    def test_one_file_gives_the_only_tensor(self):
        self.put("d", data=X, got=-X)
        graph = self.write("neg.json", elementwise("Neg", X.shape, names="x"))
        self.case(graph, "--inputs", "d/data.npy", "--outputs", "d/got.npy")

    def test_a_path_in_which_nothing_matches_is_an_error(self):
        self.assert_refused("add.json", self.put("in", a=X), "none of the graph's inputs", "x or in0", "it holds a")
        self.assert_refused("add.json", "absent", "absent: cannot read")
        self.assertIn("none of the graph's results", self.case("add.json", "--outputs", "in", status=TROUBLE)["error"])

    def test_an_input_is_never_taken_for_the_result_that_overwrites_it(self):
        x, y, total, fake = (tensor(name, X.shape) for name in ("x", "y", "total", "fake"))
        nodes = [node("Add", [x, y], total), node("Assign", [x, total], fake)]
        graph = self.write("assign.json", kernel([x, y], nodes, [fake]))
        # With y zero the input equals the result, so taking it would pass.
        self.put("in", x=X, y=X * 0)
        self.put("copy", x=X, y=X * 0)
        for arguments in (("--inputs", "in", "--outputs", "./in/"), ("--inputs", "in", "--outputs", "copy")):
            self.case(graph, *arguments, status=TROUBLE)
        self.put("in", y=Y, out1=X + Y)
        self.assertEqual(self.case(graph, "--inputs", "in", "--outputs", "in")["fake_outputs"], 1)
        self.case(graph, "--inputs", "in", "--outputs", self.put("after", x=X + Y))


class Writing(DataTest):
    def files(self):
        return {path.name: path.read_bytes() for path in (self.dir / "d").iterdir()}

    def test_a_run_removes_its_files_of_the_other_format(self):
        self.msverify("run", "add.json", "-o", "d")
        self.msverify("run", "add.json", "-o", "d", "--raw", "--seed", "5")
        self.assertEqual(sorted(self.files()), ["in0.bin", "in1.bin", "out0.bin"])

    def test_inputs_survive_a_run_into_their_own_directory(self):
        x = np.arange(1 << 17, dtype=np.float32)
        graph = self.write("large.json", elementwise("Add", x.shape))
        self.put("d", in0=x, in1=x.astype(">f4"))
        before = self.files()
        for arguments in ((), ("--raw",)):
            self.msverify("run", graph, "--inputs", "d", "-o", "d", *arguments)
            self.assertLessEqual(before.items(), self.files().items())
            self.case(graph, "--inputs", "d", "--outputs", "d")
        self.assert_same(np.fromfile(self.dir / "d" / "out0.bin", np.float32), x + x)

    def test_a_result_does_not_replace_the_file_that_gave_an_input(self):
        graph = self.write("neg.json", elementwise("Neg", X.shape, names="x"))
        self.put("d", out0=X)
        self.msverify("run", graph, "--inputs", "d/out0.npy", "-o", "d", status=TROUBLE, says=["holds an input"])
        self.assertEqual(self.files(), {"out0.npy": npy_bytes(X)})

    def test_a_file_that_would_hide_a_result_is_pointed_out(self):
        self.msverify("run", "add.json", "-o", self.put("d", z=X), says=["d/z.npy is matched by name"])
