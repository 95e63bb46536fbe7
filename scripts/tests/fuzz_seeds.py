"""Writes the first inputs of a fuzz target into a folder: fuzz_seeds.py TARGET FOLDER."""

import hashlib
import io
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import onnx

import dump_files
from harness import ROOT, SHARED, execute
from mindir_models import Net, message

Seeds = Iterator[bytes]
CORPUS = SHARED / "corpus"
ONNX_CASES = Path("/usr/share/libonnx-testdata/data/node")
LONGEST = 16384
# In the order of DType. bfloat16 is stored as uint16.
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64"]


def contents(folder: Path, *patterns: str) -> Seeds:
    for pattern in patterns:
        yield from (path.read_bytes() for path in sorted(folder.rglob(pattern)) if path.stat().st_size <= LONGEST)


def one_of_each(seeds: Iterable[bytes], kind: Callable[[bytes], Iterable[Any]]) -> Seeds:
    """Short seeds first, and only those that bring something new."""
    seen: set[Any] = set()
    for seed in sorted(seeds, key=len):
        if not seen.issuperset(found := set(kind(seed))):
            seen |= found
            yield seed


def words(seed: bytes) -> list[bytes]:
    return re.findall(rb"\b[A-Za-z][A-Za-z_]{2,24}(?:[123]D|V\d)?\b", seed)


def kernels() -> Seeds:
    yield from contents(ROOT / "testdata", "*.json")
    found = list(contents(CORPUS / "graphs/singleop", "*.json"))
    for folder in ("kernels", "kernels-by-release"):
        found += contents(CORPUS / folder, "*.json", "*.info")
    for path in CORPUS.glob("expansions/*.jsonl"):
        found += [json.dumps(json.loads(line)["request"]).encode() for line in path.read_text().splitlines()]
    for path in CORPUS.glob("recorded/*.jsonl"):
        found += [json.dumps(json.loads(line).get("op")).encode() for line in path.read_text().splitlines()]
    yield from one_of_each(found, words)


def headers() -> Seeds:
    yield from contents(ROOT / "testdata/ge", "*.h")
    for path in [*ROOT.glob("scripts/tests/test_ge_*.py"), *SHARED.glob("seeds/*")]:
        yield from re.findall(rb"REG_OP\(.*?OP_END_FACTORY_REG\(\w*\)", path.read_bytes(), re.DOTALL)


def arrays() -> Seeds:
    for dtype in ("?", "i1", ">i2", "<u8", "<f2", "<f4", ">f8", ">c8", "<c16"):
        for shape in ((), (0, 3), (2, 3), (2, 1, 2, 2)):
            array = np.ones(shape, dtype, order="F" if len(shape) > 2 else "C")
            writers: tuple[Any, ...] = (np.save, np.savez, np.savez_compressed)
            for save in writers:
                save(stream := io.BytesIO(), array)
                yield stream.getvalue()
    yield from one_of_each(
        contents(ONNX_CASES, "input_0.pb"), lambda seed: [onnx.load_tensor_from_string(seed).data_type]
    )


def onnx_models() -> Seeds:
    return one_of_each(contents(ONNX_CASES, "model.onnx"), onnx_features)


def onnx_features(seed: bytes) -> set[tuple[str, str]]:
    nodes = onnx.load_from_string(seed).graph.node
    return {(node.op_type, name) for node in nodes for name in ["", *(attribute.name for attribute in node.attribute)]}


def converted(sources: Iterable[bytes], *endings: str) -> Seeds:
    """Each source in one of the formats, in turn."""
    with tempfile.TemporaryDirectory() as folder:
        for turn, source in enumerate(sources):
            given, written = Path(folder, "given"), Path(folder, "written" + endings[turn % len(endings)])
            given.write_bytes(source)
            if execute("msconv", "convert", given, "-o", written).returncode == 0:
                yield written.read_bytes()


def mindir_models() -> Seeds:
    yield from contents(CORPUS, "*.mindir")
    yield from converted([*onnx_models(), *contents(ROOT / "testdata/kernels", "*.json")], ".mindir")
    function, net = Net("f"), Net()
    body = function.graph(function("Neg", function.input("x", [2])))
    pair = net("MakeTuple", net("REF::f", net.input("x", [2])), np.float32([1, 2]))
    yield net.model(net("Add", net.item(pair, 0), net.item(pair, 1)), functions=[body])


def ge_graphs() -> Seeds:
    return converted([*onnx_models(), *contents(CORPUS / "models", "*.mindir")], ".air", ".txt", ".air", ".ge.json")


# The fields of dumps and golden files are those of fuzz/targets.cpp.
def described_folder(folder: Path) -> bytes:
    files = []
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        data, header = path.read_bytes(), b""
        if path.suffix[1:].isdigit():
            end = 8 + int.from_bytes(data[:8], "little")
            data, header = data[end:], data[8:end]
        files.append(message(f1=str(path.relative_to(folder)), f2=data, f4=header))
    return bytes(message(f3=files))


def dumps() -> Seeds:
    x = np.arange(6, dtype="float16").reshape(1, 3, 2, 1)
    ops = [("Add", "Default_Add-op0", [x, np.int32(2)], [x])]
    table = 'Input/Output,Index,Data Type,Shape,Max Value,NaN Count\nOutput,0,DT_FLOAT,"[2,3]",1.5,0\n'
    others = {
        "map.txt": "# names\na\tb\nc,d\n",
        "rank_0/Net/0/0/mapping.csv": "1.npy,Neg.n.0.0.1.output.0.NC1HWC0.npy\n",
        "rank_0/Net/0/constants/Parameter.w.0.0.1.output.0.FRACTAL_NZ.Int8.bin": "abcd",
        "rank_0/execution_order/ms_execution_order_graph_0.csv": "NodeExecutionOrder\nDefault/Add-op0\n",
        "rank_0/.dump_metadata/config.json": '{"ms_version": "2.0.0"}',
    }
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        dump_files.write_mindspore(root / "mindspore", ops)
        dump_files.write_statistic_csv(root / "statistics", ops)
        dump_files.write_msprobe(root / "msprobe", ops, ("tensors", "statistics", "checksums"))
        for layout in dump_files.CANN_FORMATS:
            tensor = dump_files.cann_tensor(x[None] if layout == "NDC1HWC0" else x, layout)
            dump_files.write_cann(root / layout, [("Neg", "n", [], [tensor])])
        (root / "ND/Neg.m.1.7.1700000000000001.csv").write_text(table)
        for name, text in others.items():
            (path := root / "mindspore" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        (root / "loose").mkdir()
        np.save(root / "loose/out0.npy", x)
        execute("msverify", "run", ROOT / "testdata/kernels/dynamic_distance.json", "--all-tensors", "-o", root / "own")
        yield from map(described_folder, root.iterdir())
    for path in CORPUS.glob("dumps/**/dump.json"):
        calls = [json.dumps({"data": dict([call])}).encode() for call in json.loads(path.read_text())["data"].items()]
        yield from (message(f3=message(f1="dump.json", f2=text)) for text in one_of_each(calls, words))
    for path in CORPUS.glob("dumps/**/statistic.csv"):
        yield message(f3=message(f1=path.name, f2="\n".join(path.read_text().splitlines()[:4])))


def described_object(name: str, item: Any) -> bytes:
    attributes = [
        message(f1=key, f2=bytes(value)) if isinstance(value, bytes) else message(f1=key, f6=int(value))
        for key, value in item.attrs.items()
    ]
    if isinstance(item, h5py.Group):
        return bytes(message(f1=name, f5=attributes, f3=[described_object(*member) for member in item.items()]))
    data = item[...]
    return bytes(
        message(f1=name, f5=attributes, f2=data.tobytes(), f7=DTYPES.index(data.dtype.name), f8=list(data.shape))
    )


def golden_files() -> Seeds:
    with h5py.File(ROOT / "testdata/golden/version-1.h5") as suite:
        for case in suite["cases"].values():
            with h5py.File(io.BytesIO(), "w") as single:
                single.attrs.update(dict(suite.attrs) | {"case_count": 1})
                suite.copy(case, single.create_group("cases"), "000000")
                yield described_object("", single)


SEEDS = {
    "kernel": kernels,
    "header": headers,
    "npy": arrays,
    "mindir": mindir_models,
    "ge": ge_graphs,
    "onnx": onnx_models,
    "dump": dumps,
    "golden": golden_files,
}

if __name__ == "__main__":
    for seed in SEEDS[sys.argv[1]]():
        if len(seed) <= LONGEST:
            Path(sys.argv[2], hashlib.sha1(seed).hexdigest()).write_bytes(seed)
