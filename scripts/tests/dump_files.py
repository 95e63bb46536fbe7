"""Writes dumps from their documented layouts."""

import json
import struct
import zlib

import numpy as np

START = 1_700_000_000_000_000
CANN_TYPES = {"float32": 1, "float16": 2, "int8": 3, "int32": 7, "int64": 8}
CANN_FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "FRACTAL_NZ": 29, "NDC1HWC0": 32}


def slots(ops):
    """`ops` is a list of (type, name, inputs, outputs)."""
    for op, name, inputs, outputs in ops:
        for side, tensors in (("input", inputs), ("output", outputs)):
            for slot, tensor in enumerate(tensors):
                yield op, name, side, slot, np.asarray(tensor)


def write_mindspore(root, ops, rank=0, step=0):
    folder = root / f"rank_{rank}/Net/0/{step}"
    folder.mkdir(parents=True)
    for time, (op, name, side, slot, x) in enumerate(slots(ops), START):
        np.save(folder / f"{op}.{name}.0.0.{time}.{side}.{slot}.DefaultFormat.{x.dtype.name.title()}.npy", x)
    return folder


def write_statistic_csv(root, ops):
    folder = root / "rank_0/Net/0/0"
    folder.mkdir(parents=True)
    lines = [
        "Op Type,Op Name,Task ID,Stream ID,Timestamp,IO,Slot,Data Size,Data Type,Shape,Max Value,Min Value,L2Norm Value"
    ]
    for time, (op, name, side, slot, x) in enumerate(slots(ops), START):
        shape = ",".join(map(str, x.shape))
        figures = f"{x.max():g},{x.min():g},{np.linalg.norm(x):g},"
        lines.append(f'{op},{name},0,0,{time},{side},{slot},{x.nbytes},{x.dtype},"({shape})",{figures}')
    (folder / "statistic.csv").write_text("\n".join(lines) + "\n")
    return folder / "statistic.csv"


def write_msprobe(root, ops, holds=("tensors", "statistics")):
    folder = root / "step0/rank0"
    (folder / "dump_tensor_data").mkdir(parents=True)
    calls = {}
    for op, name, side, slot, x in slots(ops):
        call = f"Primitive.{name}.{op}.0.forward"
        entry = {"type": "mindspore.Tensor", "dtype": x.dtype.name.title(), "shape": list(x.shape)}
        if "statistics" in holds:
            entry |= {
                "Max": float(x.max()),
                "Min": float(x.min()),
                "Mean": float(x.mean()),
                "Norm": float(np.linalg.norm(x)),
            }
        if "checksums" in holds:
            entry["md5"] = f"{zlib.crc32(x.tobytes()):08x}"
        if "tensors" in holds:
            entry["data_name"] = f"{call}.{side}.{slot}.npy"
            np.save(folder / "dump_tensor_data" / entry["data_name"], x)
        calls.setdefault(call, {"input_args": [], "output": []})["input_args" if side == "input" else side].append(
            entry
        )
    (folder / "dump.json").write_text(json.dumps({"task": "tensor", "level": "L1", "data": calls}))
    return folder / "dump.json"


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def in_blocks(x, axis, block):
    """Splits an axis in two. The padding is not zero, so that a reader must crop it."""
    pads = [(0, -size % block if i == axis else 0) for i, size in enumerate(x.shape)]
    x = np.pad(x, pads, constant_values=99)
    return x.reshape(*x.shape[:axis], -1, block, *x.shape[axis + 1 :])


def tiled(x, layout):
    c0 = 32 if x.itemsize == 1 else 16
    if layout == "NC1HWC0":
        return in_blocks(x, 1, c0).transpose(0, 1, 3, 4, 2)
    if layout == "NDC1HWC0":
        return in_blocks(x, 1, c0).transpose(0, 3, 1, 4, 5, 2)
    if layout == "FRACTAL_Z":
        y = in_blocks(in_blocks(x, 1, c0), 0, 16).transpose(2, 4, 5, 0, 1, 3)
        return y.reshape(-1, *y.shape[3:])
    if layout == "FRACTAL_NZ":
        x = np.atleast_2d(x)
        return np.moveaxis(in_blocks(in_blocks(x, x.ndim - 1, c0), x.ndim - 2, 16), -2, -4)
    return x


def cann_tensor(x, layout="ND", original=None):
    return tiled(x, layout), CANN_FORMATS.get(layout, layout), x.shape if original is None else original


def write_cann(folder, ops):
    """The tensors come from cann_tensor(). Each is followed by spare bytes, as on a device."""
    folder.mkdir(parents=True)
    paths = []
    for time, (op, name, inputs, outputs) in enumerate(ops, START):
        header, data = field(1, b"2.0") + field(6, name.encode()), b""
        for number, size_field, tensors in ((4, 5, inputs), (3, 6, outputs)):
            for stored, layout, original in tensors:
                payload = stored.tobytes() + bytes(32)
                message = field(1, CANN_TYPES[stored.dtype.name]) + field(2, layout) + field(size_field, len(payload))
                message += field(3, field(1, b"".join(map(varint, stored.shape))))
                message += field(size_field + 1, b"".join(field(1, size) for size in original))
                header, data = header + field(number, message), data + payload
        paths.append(folder / f"{op}.{name.replace('/', '_')}.{len(paths)}.7.{time}")
        paths[-1].write_bytes(struct.pack("<Q", len(header)) + header + data)
    return paths
