"""Past each limit of docs/limits.md there is a refusal that names the file and the cause, within 1 GiB of memory."""

import json
import os
import resource
import shutil
import struct
import unittest
import zipfile
import zlib

import h5py
import numpy as np

from dump_files import START, write_msprobe, write_statistic_csv
from harness import BIN, FAIL, ROOT, TROUBLE, ProgramTest, elementwise
from mindir_models import Net, message, tensor_type

HAS_ASAN = b"__asan_init" in (BIN / "msconv").read_bytes()  # It reserves terabytes of addresses.
MOST_VALUES = 8_000_000
HUGE = 2**62
NEGATION = [("Neg", "n", [], [np.float32([1])])]


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


class LimitTest(ProgramTest):
    def put(self, name, data, size=None):
        """With a size, the rest of the file is a hole."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        if size:
            os.truncate(path, size)
        return name

    def refused(self, *command, says, status=TROUBLE):
        with self.subTest(says=says):
            self.call(*command, status=status, says=says, preexec_fn=None if HAS_ASAN else cap_memory)

    def graph_refused(self, name, data, cause, status=TROUBLE, size=None):
        self.refused("msconv", "check", self.put(name, data, size), says=[name, cause], status=status)


class KernelJson(LimitTest):
    def test_text(self):
        self.graph_refused("k.json", "{" + " " * 5000, "over the limit of 256 MiB", size=1 << 40)
        self.graph_refused("k.json", "{", "over the limit of 256 MiB", size=(256 << 20) + 1)
        self.graph_refused("k.json", "[" * 100_000, "nested more than 64 levels", FAIL)
        self.graph_refused("k.json", "[" + '{"":1},' * (MOST_VALUES // 2) + "1]", "more than 8000000 values", FAIL)

    @unittest.skipIf(HAS_ASAN, "needs the cap")
    def test_a_file_within_the_limits_that_the_memory_cannot_hold(self):
        self.graph_refused("k.json", "[" + '{"":1},' * 3_000_000 + "1]", "out of memory")

    def test_commas_in_a_string_are_no_values(self):
        self.call("msconv", "check", self.write("k.json", elementwise("Add") | {"note": '"' + "," * MOST_VALUES}))

    def test_definitions_of_symbols(self):
        def with_definitions(count):
            return elementwise("Add") | {"symbol_calc_expr": {f"s{i}": f"s{i}" for i in range(count)}}

        self.call("msconv", "check", self.write("most.json", with_definitions(20_000)))
        self.graph_refused("k.json", json.dumps(with_definitions(20_001)), "over the limit of 20000", FAIL)

    def test_shapes(self):
        for shape, rule in (([1] * 33, "rank.too-high"), ([HUGE, 4], "size.overflow"), ([0, HUGE], "size.overflow")):
            self.graph_refused("k.json", json.dumps(elementwise("Add", shape)), rule, FAIL)
        self.write("k.json", elementwise("Add", [2**40]))
        self.refused("msverify", "run", "k.json", "-o", "out", says=["a tensor needs 4.0 TiB"])


class GeHeaders(LimitTest):
    def test_limits(self):
        def defined(clauses, name="A"):
            return f"REG_OP({name}){clauses}.OP_END_FACTORY_REG({name})\n"

        for text, cause in (
            (" " * (17 << 20), "may have 16 MiB"),
            (defined(".GRAPH(g)" * 2000), "more than 1024 clauses"),
            (defined(".ATTR(a, Int, " + "(" * 100_000), "more than 4096 tokens"),
            (defined(".X()" * 1000) * 11, "more than 10000 problems"),
            (defined(".X()" * 1000, "A" * 2_000_000), "more than 4096 bytes"),
        ):
            self.refused("msconv", "ops", self.put("ops.h", text), says=["ops.h", cause])
        self.refused("msconv", "ops", self.put("ops.h", "", 1 << 40), says=["ops.h", "over the limit"])

    def test_macros_are_not_expanded(self):
        doubling = "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(100))
        text = f'#include "ops.h"\n{doubling}M100\nREG_OP(Lone).OP_END_FACTORY_REG(Lone)\n'
        self.call("msconv", "ops", self.put("ops.h", text), says=["Lone"])


def mindir_model(graph):
    return message(f1="0.1.1", f2="test", f7=graph)


def onnx_model(graph, **more):
    return message(f1=8, f7=graph, f8=message(f2=17), **more)


def ge_model(graph):
    return message(f2=1, f7=graph)


def onnx_input(shape):
    sizes = message(f1=[message(f1=size) for size in shape])
    return message(f1="x", f2=message(f1=message(f1=1, f2=sizes)))


class Models(LimitTest):
    def test_files_over_2_gib(self):
        for wrap in (mindir_model, onnx_model, ge_model):
            self.graph_refused("model", wrap(b""), "2 GiB", size=1 << 40)
        self.graph_refused("model", b"", "2 GiB", size=1 << 40)

    def test_fields(self):
        cause = "more than 8000000 protobuf fields"
        self.graph_refused("m.mindir", mindir_model(message(f1=b"") * MOST_VALUES), cause)
        self.graph_refused("m.onnx", onnx_model(message(f5=message(f1=b"\1" * MOST_VALUES))), cause)
        self.graph_refused(
            "m.air", ge_model(message(f6=message(f34=message(f3=message(f1=b"\1" * MOST_VALUES))))), cause
        )
        self.graph_refused("m.txt", "graph {\n" + "op{}" * MOST_VALUES + "}", cause)

    def test_a_weight_that_looks_like_fields_is_not_counted(self):
        net = Net()
        weight = net.parameter("w", tensor_type([2 * MOST_VALUES], "int8", f9=b"\x08" * 2 * MOST_VALUES))
        self.call("msconv", "check", self.put("m.mindir", net.model(net("Neg", weight))))

    def test_nesting(self):
        attribute, graph = b"", b""
        for _ in range(200):
            attribute, graph = message(f17=attribute), message(f1=message(f5=message(f6=graph)))
        self.graph_refused("m.mindir", mindir_model(message(f1=message(f5=attribute))), "nest more than 100 deep")
        self.graph_refused("m.onnx", onnx_model(graph), "nest more than 100 deep")
        for opening in ("attr { value { t { desc { ", "unknown { ", "unknown: ["):
            text = "graph { op { " + (opening + opening[-1] * 100_000 if "[" in opening else opening * 100_000)
            self.graph_refused("m.txt", text, "too deep")
        self.graph_refused("m.json", '{"graph": [{"op": ' + "[" * 100_000, "nested more than 64 levels")

    def test_shapes(self):
        for shape in ([1] * 65, [2**59], [0, HUGE, HUGE]):
            net = Net()
            self.graph_refused("m.mindir", net.model(net("Neg", net.input("x", shape))), "mindir.tensor.shape", FAIL)
            is_long = len(shape) > 64
            graph = message(f11=onnx_input(shape), f12=message(f1="x"))
            self.graph_refused("m.onnx", onnx_model(graph), "the limit is 64" if is_long else "2^58", FAIL)
            data = message(f1="x", f2="Data", f34=message(f2=1, f3=message(f1=shape)))
            graph = message(f5="x:0", f6=data)
            self.graph_refused("m.air", ge_model(graph), "may have 64 sizes" if is_long else "2^58", FAIL)

    def test_calls_that_double_at_each_level(self):
        functions = []
        for level in range(40):
            f = Net(f"f{level}")
            callee = f"REF::f{level - 1}" if level else "Neg"
            functions.append(f.graph(f(callee, f(callee, f.input("x", [2])))))
        net = Net()
        model = net.model(net("REF::f39", net.input("x", [2])), functions=functions)
        self.graph_refused("m.mindir", model, "mindir.call.too-many", FAIL)

        def twice(callee):
            return [message(f1=source, f2=result, f4=callee) for source, result in ("xt", "ty")]

        functions = [message(f1=f"f{n}", f4="x", f5="y", f7=twice(f"f{n - 1}" if n else "Neg")) for n in range(40)]
        graph = message(f1=twice("f39"), f11=onnx_input([2]), f12=message(f1="y"))
        self.graph_refused("m.onnx", onnx_model(graph, f25=functions), "onnx.function.size", FAIL)

    def test_results_that_only_an_index_implies(self):
        net = Net()
        x = net.input("x", [2])
        taken = [net.item(net("Neg", x), 65535) for _ in range(1000)]
        self.graph_refused("m.mindir", net.model(*taken), "mindir.tuple.unpacked-too-often", FAIL)
        ops = [message(f1=f"n{i}", f2="Neg") for i in range(20_000)]
        graph = message(f6=ops, f5=[f"n{i}:255" for i in range(20_000)])
        self.graph_refused("m.air", ge_model(graph), "ge.graph.outputs.too-many", FAIL)

    def test_a_long_tuple_used_by_many_nodes(self):
        net = Net()
        long = net("MakeTuple", *[net.input("x", [2])] * 60_000)
        model = net.model(*[net("AddN", long) for _ in range(5000)])
        self.graph_refused("m.mindir", model, "mindir.tuple.unpacked-too-often", FAIL)

    def test_attributes(self):
        names = [message(f1=f"a{i}", f3=1) for i in range(1025)]
        graph = message(f1=message(f1="x", f2="y", f4="Neg", f5=names), f11=onnx_input([2]), f12=message(f1="y"))
        self.graph_refused("m.onnx", onnx_model(graph), "onnx.attribute.too-many", FAIL)


def npy_header(shape, dtype="<f4"):
    text = repr({"descr": dtype, "fortran_order": False, "shape": tuple(shape)}).encode()
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(text)) + text


class DataFiles(LimitTest):
    def input_refused(self, path, cause, shape=(2, 3)):
        self.write("k.json", elementwise("Neg", shape, names=["x"]))
        self.refused("msverify", "run", "k.json", "-o", "out", "--inputs", path, says=[path, cause])

    def test_headers(self):
        for shape, cause in (
            ([2**40], "too short"),
            ([HUGE, HUGE], "2^63 or more"),
            ([0, HUGE, HUGE], "may multiply to 2^58"),
            ([1] * 65, "more than 64 dimensions"),
            ([1] * 30_000, "over the limit of 65535"),
        ):
            self.input_refused(self.put("x.npy", npy_header(shape)), cause)
        self.input_refused(self.put("x.pb", message(f1=[1] * 65, f2=1, f9=bytes(4))), "rank 65")
        self.input_refused(self.put("x.pb", message(f1=[0, HUGE, HUGE], f2=1)), "may multiply to 2^58")

    def test_sparse_files(self):
        self.input_refused(self.put("x.bin", b"", 1 << 40), "too long")
        self.input_refused(self.put("x.npy", npy_header([2, 3]), 1 << 40), "too long")
        self.input_refused(self.put("x.npz", b"PK", 1 << 40), "not a whole .npz")
        header = npy_header([2**38], ">f4")
        self.input_refused(self.put("x.npy", header, len(header) + (1 << 40)), "out of memory", [-1])

    def archive(self, elements, packed_bytes):
        """An .npz whose directory claims the elements. Unpacking would find only noise."""
        header = npy_header([elements])
        with zipfile.ZipFile(self.dir / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("x.npy", header + np.random.default_rng(0).bytes(packed_bytes))
            archive.getinfo("x.npy").file_size = len(header) + 4 * elements
        return "x.npz"

    def test_zip_bombs(self):
        self.input_refused(self.archive(2**29, 100), "more than deflate can give", [-1])
        self.input_refused(self.archive(2**29, 3 << 20), "holds float32[536870912], but input 'x' is float32[2,3]")

    def test_zeros_are_no_bomb(self):
        np.savez_compressed(self.dir / "x.npz", x=np.zeros(1 << 22, "float32"))
        self.call("msconv", "check", self.write("k.json", elementwise("Neg", [-1], names=["x"])), "--inputs", "x.npz")


class Dumps(LimitTest):
    def dump_refused(self, cause, name):
        self.refused("msverify", "scan", "d", says=[name, cause])

    def test_cann(self):
        name = f"Neg.n.1.7.{START}"
        for header, cause in (
            (message(f3=message(f1=1, f3=message(f1=[1] * 65))), "65 axes"),
            (message(f3=message(f1=1, f3=message(f1=[0, HUGE, HUGE]))), "may multiply to 2^58"),
            (message(f3=message(f1=1, f3=message(f1=2**40), f6=2**42)), "too few for float32"),
            (message(f3=b"") * (MOST_VALUES + 1), "more than 8000000 protobuf fields"),
        ):
            self.put(f"d/{name}", struct.pack("<Q", len(header)) + header)
            self.dump_refused(cause, name)
        self.put(f"d/{name}", struct.pack("<Q", 1 << 39), 1 << 40)
        self.dump_refused("over the limit of 256 MiB", name)

    def test_msprobe(self):
        index = write_msprobe(self.dir / "d", NEGATION, ["statistics"])
        text = index.read_text()
        for shape, cause in (([1] * 65, "65 axes"), ([0, HUGE, HUGE], "2^58"), ("[" * 100, "more than 64 levels")):
            index.write_text(text.replace("[1]", str(shape)))
            self.dump_refused(cause, "dump.json")
        self.write(index, {"data": {"call": {"output": {"k" * 1_000_000: [1] * 10_000}}}})
        self.dump_refused("more than 4096 bytes", "dump.json")

    def test_tables(self):
        table = write_statistic_csv(self.dir / "d", NEGATION)
        text = table.read_text()
        for changed, cause in (
            (text.replace("(1)", str((1,) * 65)), "65 axes"),
            (text.replace("(1)", str((HUGE, HUGE))), "2^58"),
            (text + "\n" * 2_000_000, "more than 2000000 lines"),
            (text + "," * 100_000, "more than 65536 bytes"),
        ):
            table.write_text(changed)
            self.dump_refused(cause, "statistic.csv")


class GoldenFiles(LimitTest):
    def edited(self):
        shutil.copy(ROOT / "testdata/golden/version-1.h5", self.dir / "g.h5")
        return h5py.File(self.dir / "g.h5", "r+")

    def golden_refused(self, cause):
        self.refused("msverify", "golden", "check", "g.h5", says=["g.h5", cause])

    def test_shapes(self):
        for shape, cause in (([2**40], "must have 1099511627776"), ([1] * 65, "65 axes"), ([0, HUGE, HUGE], "2^58")):
            with self.edited() as file:
                file["cases/000000/results/out0"].attrs["shape"] = np.bytes_(json.dumps(shape))
            self.golden_refused(cause)

    def test_a_dataset_whose_chunks_were_never_written(self):
        with self.edited() as file:
            result = file["cases/000000/results/out0"]
            result.attrs["shape"] = np.bytes_("[1000000000]")
            del result["midpoint"]
            result.create_dataset("midpoint", [10**9], "float64", chunks=True)
        self.golden_refused("stores 0 bytes, too few for 1000000000 elements")

    def test_a_chunk_far_larger_than_its_dataset(self):
        with self.edited() as file:
            result = file["cases/000000/results/out0"]
            size = result.pop("midpoint").size
            dataset = result.create_dataset("midpoint", [size], "f8", maxshape=[None], chunks=(2**28,), compression=1)
            dataset.id.write_direct_chunk([0], bytes(1000))
        self.golden_refused("its chunks are far larger")

    def test_a_chunk_that_unpacks_to_too_little(self):
        """HDF5 1.10 reads on past the end of its buffer."""
        with self.edited() as file:
            result = file["cases/000000/results/out0"]
            result.attrs["shape"] = np.bytes_("[4000000]")
            del result["midpoint"]
            dataset = result.create_dataset("midpoint", [4_000_000], "f8", chunks=(4_000_000,), compression=1)
            dataset.id.write_direct_chunk([0], zlib.compress(np.random.default_rng(0).bytes(40_000)))
        self.golden_refused("the golden file is damaged")

    def test_one_result_listed_again_and_again(self):
        with self.edited() as file:
            file["cases/000000/results"].attrs["numbers"] = np.bytes_(json.dumps([0] * 10_000))
        self.golden_refused("its numbers do not rise")

    def test_a_sparse_file(self):
        self.put("g.h5", b"\x89HDF\r\n\x1a\n", 1 << 40)
        self.golden_refused("damaged")
