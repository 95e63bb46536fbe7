"""A case's directory, as docs/runners.md describes it."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Array = Any  # A NumPy array. The releases of NumPy that the frameworks need disagree on how to spell its type.
Json = dict[str, Any]


class Refusal(Exception):
    """The back end cannot run the case."""


class Port(NamedTuple):
    """A tensor where a graph kernel mentions it."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    layout: str
    value: Any  # None unless it is a constant.

    @staticmethod
    def parse(desc: Json) -> Port:
        return Port(desc["tensor_name"], desc["data_type"], tuple(desc["shape"]), desc["format"], desc.get("value"))

    @property
    def is_tiled(self) -> bool:
        return self.layout == "FRACTAL_NZ"

    def constant(self) -> Array:
        values = self.value if isinstance(self.value, list) else [self.value]
        numbers = np.array([float(value) if isinstance(value, str) else value for value in values])
        with np.errstate(over="ignore"):
            flat = numbers.astype("float32" if self.dtype == "bfloat16" else self.dtype)
        return np.resize(flat, self.shape)


def ports(groups: Sequence[Sequence[Json]] | None) -> list[Port]:
    return [Port.parse(desc) for group in groups or [] for desc in group]


class Node(NamedTuple):
    op: str  # Never an alias.
    family: str
    is_primitive: bool
    settings: dict[str, int]  # The attributes that MindSpore may take as operands, and their positions.
    attrs: Json
    inputs: list[Port]
    outputs: list[Port]

    @property
    def result(self) -> Port:
        return self.outputs[0]


class Case:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.manifest = self.read("more/case.json")
        self.inputs: list[Array] = [np.load(self.path(entry["file"])) for entry in self.manifest["inputs"]]
        self.results: list[Json] = self.manifest["results"]

    def path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def read(self, name: str) -> Json:
        with open(self.path(name), "rb") as file:
            described: Json = json.load(file)
        return described

    @property
    def model(self) -> str | None:
        """The path of the model, or None for a kernel or a single operator."""
        path: str | None = self.manifest["model"]
        return path

    def kernel(self, *, expanded: bool = False) -> Json:
        return self.read("more/expanded.json" if expanded else "graph.json")

    def node(self, desc: Json) -> Node:
        known = self.manifest["operators"][desc["name"]]
        return Node(
            op=known["name"],
            family=known["family"],
            is_primitive=known["primitive"],
            settings=known["settings"],
            attrs={attr["name"]: attr["value"] for attr in desc["attr"] or []},
            inputs=ports(desc["input_desc"]),
            outputs=ports([desc["output_desc"]]),
        )

    def gather(self, outputs: Sequence[Any], inputs_after: Sequence[Any]) -> list[Any]:
        """The results in their order, from the graph's outputs and from its inputs after the run."""
        return [
            None if result["fake"] else outputs[i] if result["input"] is None else inputs_after[result["input"]]
            for i, result in enumerate(self.results)
        ]

    def save(self, arrays: Sequence[Array | None]) -> None:
        for result, array in zip(self.results, arrays):
            if array is not None:
                np.save(self.path(result["file"]), array)
