"""Compiles a kernel with the AKG inside a MindSpore wheel, and runs it on the CPU. MindSpore itself is not imported."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import platform
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .case import Array, Case, Json, Port, Refusal, ports

SCHEDULING_HINTS = ("parallel_fusion", "buffer_stitch", "compute_capability", "target_info")
# Huge and finite in every float type, so an element that the kernel leaves out passes neither for 0 nor for NaN.
UNWRITTEN_BYTE = 0x7B


def find_wheel() -> Path:
    spec = importlib.util.find_spec("mindspore")
    if spec is None or spec.origin is None:
        raise Refusal(f"{sys.executable} has no package 'mindspore', which holds AKG")
    return Path(spec.origin).parent


def import_akg() -> Any:
    os.environ["TVM_LIBRARY_PATH"] = str(WHEEL / "lib" / "plugin" / "cpu")
    sys.path.insert(0, str(WHEEL / "_akg"))
    importlib.import_module("akg.composite")
    return sys.modules["akg"]


def host_target() -> Json:
    target = {"arch": platform.machine(), "system": "linux"}
    if target["arch"] != "x86_64":
        return target | {"feature": "neon"}
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    return target | ({"cpu": "core-avx2", "feature": "avx"} if has_avx2 else {"feature": "sse"})


WHEEL = find_wheel()
TARGET = host_target()
akg = import_akg()


def describe() -> Json:
    release = runpy.run_path(str(WHEEL / "version.py"))["__version__"]
    details = {"Python": f"{platform.python_version()}, {sys.executable}", "Vector code": TARGET["feature"]}
    return {"software": f"AKG of MindSpore {release}", "device": "CPU", "release": release, "details": details}


def spell_out(op: Json) -> None:
    """Adds the attributes that AKG needs and a file may leave to the declared result."""
    result = op["output_desc"][0]
    implied: Json = {}
    if op["name"] == "Cast":
        implied["dst_type"] = ("str", result["data_type"])
    if op["name"] in ("Reshape", "BroadcastTo"):
        implied["shape"] = ("listInt", result["shape"])
    # With pack_b the compiled code would expect its second operand in blocks.
    attrs = [attr for attr in op["attr"] or [] if attr["name"] not in (*implied, "pack_b")]
    op["attr"] = attrs + [{"name": name, "data_type": kind, "value": value} for name, (kind, value) in implied.items()]


def for_this_cpu(kernel: Json) -> Json:
    ops = kernel["op_desc"]
    operands = [desc for op in ops for group in op["input_desc"] for desc in group]
    inputs = [desc for (desc,) in kernel["input_desc"] or []]
    for desc in [*inputs, *operands, *kernel["output_desc"], *(desc for op in ops for desc in op["output_desc"])]:
        desc["shape"] = desc["shape"] or [1]
        desc.pop("symbolic_shape", None)
    for op in ops:
        spell_out(op)
    read = {desc["tensor_name"] for desc in operands if "value" not in desc}
    return {key: value for key, value in kernel.items() if key not in SCHEDULING_HINTS} | {
        "op": "kernel",  # The name becomes a symbol and a file's name.
        "process": "cpu",
        "platform": "AKG",
        "target_info": TARGET,
        "input_desc": [[desc] for desc in inputs if desc["tensor_name"] in read],  # An unread one stops the build.
    }


def unwritten(port: Port) -> Array:
    buffer = np.empty(port.shape, port.dtype)
    buffer.view("uint8").fill(UNWRITTEN_BYTE)
    return buffer


def run(case: Case) -> list[Array | None]:
    if case.model is not None:
        raise Refusal("AKG compiles graph kernels, and this is a model")
    given = case.kernel(expanded=True)
    kernel = for_this_cpu(given)
    inputs, outputs = ports(given["input_desc"]), ports([kernel["output_desc"]])
    if any(port.dtype == "bfloat16" for port in inputs + outputs):
        raise Refusal("AKG takes no bfloat16 tensors on the CPU")

    os.chdir(case.path("more"))  # The build leaves files behind, and would find them again for the next kernel.
    try:
        compiled = akg.composite.build(json.dumps(kernel), {})
    except Exception as error:
        raise Refusal("AKG cannot compile it") from error

    def on_cpu(array: Array) -> Any:
        return akg.tvm.nd.array(array, akg.tvm.cpu(0))

    buffers = {port.name: on_cpu(array.reshape(port.shape)) for port, array in zip(inputs, case.inputs)}
    written = [on_cpu(unwritten(port)) for port in outputs]
    compiled(*(buffers[port.name] for port in ports(kernel["input_desc"])), *written)
    return [None if buffer is None else buffer.asnumpy() for buffer in case.gather(written, list(buffers.values()))]
