"""The kernels and operators that the speed sections time, and msverify's side of each timing."""

from __future__ import annotations

import json
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from .common import PASS, SHARED, UNDECIDED, Options, import_from, kernel_files, run

Array = NDArray[Any]
Shape = Sequence[int]
PRODUCTS = {"MatMul", "Conv2D"}


@cache
def numpy_kernel() -> Any:
    """The corpus's own reader and NumPy evaluator of graph kernels."""
    return import_from(SHARED / "tools", "numpy_kernel")


@dataclass(frozen=True)
class StoredCase:
    """A graph, and a folder with its inputs and a CPU's results."""

    path: Path
    folder: Path

    def arrays(self, prefix: str) -> dict[int, Array]:
        """The inputs ("in") or the results ("out"), by position."""
        return dict(sorted((int(x.stem[len(prefix) :]), np.load(x)) for x in self.folder.glob(f"{prefix}*.npy")))

    def verdict_seconds(self, *flags: str) -> float:
        """Mapping the files, the reference with its radius, the verdict and the metrics. The case runs twice and the
        second run counts, so that start-up is left out, as it is for the peers.
        """
        files = ("--inputs", self.folder, "--outputs", self.folder, "--jobs", "1", "--json", "-")
        report = run("msverify", "compare", self.path, self.path, *files, *flags, allowed=(PASS, UNDECIDED))
        return float(json.loads(report)["cases"][1]["seconds"])


@contextmanager
def stored(graph: Path | dict[str, Any]) -> Iterator[StoredCase]:
    with tempfile.TemporaryDirectory() as scratch:
        path = graph if isinstance(graph, Path) else Path(scratch, "graph.json")
        if not isinstance(graph, Path):
            path.write_text(json.dumps(graph))
        run("msverify", "run", path, "-o", Path(scratch, "data"), "--runner", "emulate:cpu")
        yield StoredCase(path, Path(scratch, "data"))


@dataclass(frozen=True)
class Operator:
    """One operator on float32 tensors."""

    label: str
    name: str
    shapes: Sequence[Shape]
    attrs: dict[str, Any] = field(default_factory=dict)

    def graph(self) -> dict[str, Any]:
        inputs = [{"shape": shape, "data_type": "float32"} for shape in self.shapes]
        return {"name": self.name, "attr": self.attrs, "input_desc": inputs}


@dataclass(frozen=True)
class CorpusKernel:
    path: Path
    parsed: Any

    @property
    def label(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def operators(self) -> set[str]:
        return {op.name for op in self.parsed.ops}

    @property
    def has_products(self) -> bool:
        return bool(self.operators & PRODUCTS)

    @property
    def has_float16(self) -> bool:
        return any(tensor["data_type"] == "float16" for tensor in self.parsed.tensors())


class Labelled(Protocol):
    @property
    def label(self) -> str: ...


Item = TypeVar("Item", bound=Labelled)


def sample_of(items: Sequence[Item], options: Options, default_size: int | None = None) -> list[Item]:
    """With one seed, a larger sample begins with the smaller one. With no size at all, the items keep their order."""
    matching = [item for item in items if options.match in item.label]
    if not matching:
        sys.exit("no kernel has such a size and such a name")
    size = options.sample or default_size
    if size:
        random.Random(options.seed).shuffle(matching)
    print(f"{len(matching[:size])} of {len(matching)} kernels")
    return matching[:size]


@cache
def corpus() -> list[CorpusKernel]:
    kernels = [CorpusKernel(path, numpy_kernel().Kernel.load(path)) for path in kernel_files()]
    return [kernel for kernel in kernels if kernel.parsed.is_supported()]


def corpus_sample(
    options: Options, default_size: int, is_wanted: Callable[[CorpusKernel], bool] = lambda _: True
) -> list[CorpusKernel]:
    sized = [kernel for kernel in corpus() if options.min_elements <= kernel.parsed.largest() <= options.max_elements]
    return sample_of(list(filter(is_wanted, sized)), options, default_size)
