"""The memory that judging a dump needs, as the dump grows."""

from __future__ import annotations

import importlib
import math
import tempfile
from pathlib import Path

from .common import MIB, Options, run
from .memory import peak_bytes

SHAPE = (8, 16, 256, 256)
TENSOR_MIB = math.prod(SHAPE) * 4 // MIB
BLOCK = """
    a{i} = Conv(x{i}, weights)
    b{i} = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a{i})
    c{i} = Tanh(b{i})
    x{next} = Sub(c{i}, x{i})
"""
BLOCK_NODES = 4


def write_model(path: Path, blocks: int) -> None:
    weights = ", ".join(f"{math.sin(i) / 4:.3f}" for i in range(SHAPE[1] ** 2))
    body = "".join(BLOCK.format(i=i, next=i + 1) for i in range(blocks))
    tensor = f"float{list(SHAPE)}"
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        chain ({tensor} x0) => ({tensor} x{blocks}) <float[{SHAPE[1]}, {SHAPE[1]}, 1, 1] weights = {{{weights}}}>
        {{{body}}}"""
    path.write_bytes(importlib.import_module("onnx.parser").parse_model(text).SerializeToString())


def bench(options: Options) -> None:
    """Peak resident memory of `msverify compare --dump`, mapped files included, on a dump of --dump-mib and on one an
    eighth as large.
    """
    print(f"the largest operator has three tensors of {TENSOR_MIB} MiB")
    for mib in (options.dump_mib // 8, options.dump_mib):
        blocks = max(1, mib // (BLOCK_NODES * TENSOR_MIB))
        with tempfile.TemporaryDirectory() as scratch:
            model, dump = Path(scratch, "chain.onnx"), Path(scratch, "dump")
            write_model(model, blocks)
            run("msverify", "run", model, "-o", dump, "--all-tensors")
            peak = peak_bytes("compare", model, "--dump", dump)
        nodes = blocks * BLOCK_NODES
        print(f"a dump of {nodes * TENSOR_MIB} MiB, {nodes} operators: {peak / MIB:.0f} MiB", flush=True)
