"""Exposes the inner values of an ONNX file by editing its protobuf encoding, so that the package onnx is not needed."""

from __future__ import annotations

import mmap
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .case import Refusal

# Field numbers of onnx.proto.
MODEL_GRAPH = 7
GRAPH_NODE, GRAPH_OUTPUT = 1, 12
NODE_INPUT, NODE_OUTPUT, NODE_OP_TYPE = 1, 2, 4
VALUE_NAME = 1

VARINT, LENGTH_DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


class Field(NamedTuple):
    number: int
    payload: memoryview
    encoded: memoryview


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for i, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << (7 * i)
        if byte < 0x80:
            return value, at + i + 1
    raise Refusal("the model is not valid protobuf")


def fields(message: memoryview) -> Iterator[Field]:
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
        yield Field(key >> 3, message[start:end], message[begin:end])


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


def expose(path: str, wanted: Collection[bytes], rounded: Collection[bytes]) -> tuple[bytes, int]:
    """The model with each wanted result of a node as a further output, and how many outputs it had before.

    On the CPU, onnxruntime computes float16 nodes in float32 and hands the wide value on, even if it is an output too.
    An Identity after each of `rounded` makes the next node read what we are shown.
    """
    with open(path, "rb") as file:
        model = list(fields(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))))
    graph = [field for part in model if part.number == MODEL_GRAPH for field in fields(part.payload)]
    outputs = [name for field in graph if field.number == GRAPH_OUTPUT for name in names(field.payload, VALUE_NAME)]

    pieces: list[bytes | memoryview] = []
    found: list[bytes] = []
    for field in graph:
        results = names(field.payload, NODE_OUTPUT) if field.number == GRAPH_NODE else []
        found += [name for name in results if name in wanted]
        narrow = [name for name in results if name in rounded]
        pieces.append(with_identities(field, narrow) if narrow else field.encoded)
    pieces += [encode(GRAPH_OUTPUT, encode(VALUE_NAME, name)) for name in sorted(set(found) - set(outputs))]
    rest = [part.encoded for part in model if part.number != MODEL_GRAPH]
    return b"".join([*rest, header(MODEL_GRAPH, sum(map(len, pieces))), *pieces]), len(outputs)
