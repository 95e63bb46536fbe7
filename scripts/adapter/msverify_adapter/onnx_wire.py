"""Exposes the inner values of an ONNX file by editing its protobuf encoding, so that the package onnx is not needed."""

from __future__ import annotations

import itertools
import mmap
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .case import Refusal

# Field numbers of onnx.proto.
MODEL_GRAPH = 7
GRAPH_NODE, GRAPH_INITIALIZER, GRAPH_OUTPUT = 1, 5, 12
NODE_INPUT, NODE_OUTPUT, NODE_OP_TYPE = 1, 2, 4
VALUE_NAME = 1
TENSOR_RAW_DATA, TENSOR_EXTERNAL_DATA, TENSOR_DATA_LOCATION = 9, 13, 14
ENTRY_KEY, ENTRY_VALUE = 1, 2
EXTERNAL = 1

# Smaller tensors may be shapes or settings, whose elements shape inference must see.
LARGE_TENSOR_BYTES = 2**16
MOST_TENSOR_FIELDS = 64  # With more, it lists its elements one by one.

VARINT, LENGTH_DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


class Field(NamedTuple):
    number: int
    payload: memoryview
    encoded: memoryview
    offset: int  # Of the payload, in the file.


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for i, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << (7 * i)
        if byte < 0x80:
            return value, at + i + 1
    raise Refusal("the model is not valid protobuf")


def fields(message: memoryview, offset: int = 0) -> Iterator[Field]:
    end = 0
    while end < len(message):
        begin = end
        key, start = read_varint(message, begin)
        if key & 7 == VARINT:
            end = read_varint(message, start)[1]
        elif key & 7 == LENGTH_DELIMITED:
            length, start = read_varint(message, start)
            end = start + length
        else:
            end = start + FIXED_SIZES.get(key & 7, len(message))
        if end > len(message):
            raise Refusal("the model is not valid protobuf")
        yield Field(key >> 3, message[start:end], message[begin:end], offset + start)


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def header(number: int, length: int) -> bytes:
    return varint(number << 3 | LENGTH_DELIMITED) + varint(length)


def encode(number: int, payload: bytes) -> bytes:
    return header(number, len(payload)) + payload


def names(message: memoryview, number: int) -> list[bytes]:
    return [bytes(field.payload) for field in fields(message) if field.number == number]


def with_identities(node: Field, results: Collection[bytes]) -> bytes:
    """The node, with these results passed through Identity nodes."""
    kept: list[bytes] = []
    added: list[bytes] = []
    for field in fields(node.payload):
        name = bytes(field.payload) if field.number == NODE_OUTPUT else b""
        if name in results:
            inner = name + b"#unrounded"
            kept.append(encode(NODE_OUTPUT, inner))
            added.append(encode(NODE_INPUT, inner) + encode(NODE_OUTPUT, name) + encode(NODE_OP_TYPE, b"Identity"))
        else:
            kept.append(bytes(field.encoded))
    return b"".join(encode(GRAPH_NODE, each) for each in [b"".join(kept), *added])


def left_in_file(tensor: Field, path: str) -> bytes | memoryview:
    """The initializer, with its elements as external data that lies where they already do."""
    parts = list(itertools.islice(fields(tensor.payload, tensor.offset), MOST_TENSOR_FIELDS))
    raw = [part for part in parts if part.number == TENSOR_RAW_DATA]
    is_external = any(part.number == TENSOR_EXTERNAL_DATA for part in parts)
    if len(parts) == MOST_TENSOR_FIELDS or is_external or len(raw) != 1:
        return tensor.encoded
    place = {"location": os.path.basename(path), "offset": str(raw[0].offset), "length": str(len(raw[0].payload))}
    pieces = [bytes(part.encoded) for part in parts if part.number not in (TENSOR_RAW_DATA, TENSOR_DATA_LOCATION)]
    for key, value in place.items():
        entry = encode(ENTRY_KEY, key.encode()) + encode(ENTRY_VALUE, os.fsencode(value))
        pieces.append(encode(TENSOR_EXTERNAL_DATA, entry))
    pieces.append(varint(TENSOR_DATA_LOCATION << 3 | VARINT) + varint(EXTERNAL))
    return encode(GRAPH_INITIALIZER, b"".join(pieces))


def expose(path: str, wanted: Collection[bytes], rounded: Collection[bytes], copies_weights: bool) -> tuple[bytes, int]:
    """The model with each wanted result of a node as a further output, and how many outputs it had before.

    On the CPU, onnxruntime computes float16 nodes in float32 and hands the wide value on, even if it is an output too.
    An Identity after each of `rounded` makes the next node read what we are shown.
    """
    with open(path, "rb") as file:
        model = list(fields(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))))
    graph = [field for part in model if part.number == MODEL_GRAPH for field in fields(part.payload, part.offset)]
    outputs = [name for field in graph if field.number == GRAPH_OUTPUT for name in names(field.payload, VALUE_NAME)]

    pieces: list[bytes | memoryview] = []
    found: list[bytes] = []
    for field in graph:
        if field.number == GRAPH_INITIALIZER and not copies_weights and len(field.payload) > LARGE_TENSOR_BYTES:
            pieces.append(left_in_file(field, path))
            continue
        results = names(field.payload, NODE_OUTPUT) if field.number == GRAPH_NODE else []
        found += [name for name in results if name in wanted]
        narrow = [name for name in results if name in rounded]
        pieces.append(with_identities(field, narrow) if narrow else field.encoded)
    pieces += [encode(GRAPH_OUTPUT, encode(VALUE_NAME, name)) for name in sorted(set(found) - set(outputs))]
    rest = [part.encoded for part in model if part.number != MODEL_GRAPH]
    return b"".join([*rest, header(MODEL_GRAPH, sum(map(len, pieces))), *pieces]), len(outputs)
