"""Builds a kernel together with the values that NumPy gives for it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import kernel, node, tensor

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def stored(values, dtype: str) -> np.ndarray:
    """As a .npy file holds them: bfloat16 is a float32 whose low half is zero."""
    with np.errstate(all="ignore"):
        array = np.array(values).astype("float32" if dtype == "bfloat16" else dtype)
    if dtype != "bfloat16":
        return array
    bits = array.view("uint32")
    return np.array((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("float32")


@dataclass
class Value:
    desc: dict
    array: np.ndarray

    @property
    def dtype(self) -> str:
        return self.desc["data_type"]

    @property
    def wide(self) -> np.ndarray:
        """Floats in double precision, and other types as they are."""
        return self.array.astype({"f": "float64", "c": "complex128"}.get(self.array.dtype.kind, self.array.dtype))


class Graph:
    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.inputs: list[Value] = []
        self.nodes: list[dict] = []
        self.results: list[Value] = []

    def given(self, values, dtype: str = "float32", layout: str = "DefaultFormat") -> Value:
        array = stored(values, dtype)
        self.inputs.append(Value(tensor(f"x{len(self.inputs)}", array.shape, dtype) | {"format": layout}, array))
        return self.inputs[-1]

    def drawn(self, shape, dtype: str = "float32", low: float = -2, high: float = 2) -> Value:
        """Floats from the range; integers from the whole of their type."""
        if dtype in INTEGERS:
            return self.given(self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True), dtype)
        real, imaginary = self.random.uniform(low, high, (2, *shape))
        return self.given({"bool": real > 0, "complex64": real + 1j * imaginary}.get(dtype, real), dtype)

    @staticmethod
    def constant(value: float, dtype: str = "float32") -> Value:
        return Value(tensor("constant", [1], dtype) | {"value": value}, stored(value, dtype))

    def op(self, name: str, operands, expected, dtype: str = "", layout: str = "DefaultFormat", **attrs) -> Value:
        """The result has the first operand's type unless `dtype` names another."""
        dtype = dtype or operands[0].dtype
        array = stored(expected, dtype)
        result = Value(tensor(f"{name}_{len(self.results)}", array.shape, dtype) | {"format": layout}, array)
        self.nodes.append(node(name, [operand.desc for operand in operands], result.desc, **attrs))
        self.results.append(result)
        return result

    def step(self, name: str, *operands: Value, shape=None, dtype: str = "", **attrs) -> Value:
        """An operator whose values are left to the reference. By default it has its first operand's shape."""
        return self.op(name, operands, np.zeros(operands[0].array.shape if shape is None else shape), dtype, **attrs)

    def split(self, operand: Value, parts, **attrs) -> None:
        for part in parts:
            self.op("Split", [operand], part, **attrs)
        described = [self.nodes.pop() for _ in parts][::-1]
        results = [each["output_desc"][0] | {"name": f"output_{i}"} for i, each in enumerate(described)]
        self.nodes.append(described[0] | {"output_desc": results})

    def save(self, folder: Path, outputs=None) -> None:
        """Writes k.json, whose outputs are by default all results, and in.npz."""
        described = kernel([x.desc for x in self.inputs], self.nodes, [y.desc for y in outputs or self.results])
        (folder / "k.json").write_text(json.dumps(described))
        np.savez(folder / "in.npz", **{f"in{i}": x.array for i, x in enumerate(self.inputs)})


def save_results(folder: Path, arrays) -> None:
    np.savez(folder / "out.npz", **{f"out{i}": array for i, array in enumerate(arrays)})
