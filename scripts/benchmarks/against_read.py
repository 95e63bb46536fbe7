"""Elementwise kernels, against the least that any check must do."""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from .cases import Array, CorpusKernel, corpus_sample, numpy_kernel, stored
from .common import CORES, Options, best_of, timer
from .ratios import Ratios

FILES, MEMORY = "reading the files", "reading memory"
MOVES = {"Assign", "BroadcastTo", "Cast", "InplaceAssign", "Reshape"}
BUFFER_BYTES = 2**18  # It stays in the cache.


def is_elementwise(kernel: CorpusKernel) -> bool:
    return kernel.operators <= MOVES | set(numpy_kernel().ELEMENTWISE)


def share_of(size: int, core: int) -> tuple[int, int]:
    return size * core // CORES, size * (core + 1) // CORES


def scan(arrays: Sequence[Array], core: int) -> None:
    for array in arrays:
        array[slice(*share_of(array.size, core))].max(initial=0)


def copy_out(paths: Sequence[Path], core: int) -> None:
    buffer = bytearray(BUFFER_BYTES)
    for path in paths:
        with path.open("rb") as file:
            for at in range(*share_of(path.stat().st_size, core), BUFFER_BYTES):
                os.preadv(file.fileno(), [buffer], at)


def mapped(path: Path) -> Array:
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def time_kernel(kernel: CorpusKernel, pool: ThreadPoolExecutor, rounds: int) -> tuple[float, float, float]:
    def on_each_core(work: Callable[[int], None]) -> None:
        list(pool.map(work, range(CORES)))

    with stored(kernel.path) as case:
        paths = [*case.folder.glob("in*.npy"), *(case.folder / f"out{i}.npy" for i in kernel.parsed.judged())]
        arrays = [np.fromfile(path, np.uint8) for path in paths]
        ways = (
            lambda: on_each_core(partial(copy_out, paths)),
            lambda: on_each_core(partial(scan, list(map(mapped, paths)))),
            lambda: on_each_core(partial(scan, arrays)),
        )
        ours, copying, mapping, in_memory = best_of(rounds, [case.verdict_seconds, *map(timer, ways)])
    return ours, min(copying, mapping), in_memory


def bench(options: Options) -> None:
    """The same on 40 elementwise kernels, against a plain read of their inputs and results by all cores: of the same
    files, with read or mmap, whichever is faster; and of arrays that are in memory already.
    """
    sample = corpus_sample(options, 40, is_elementwise)
    ratios = Ratios(options, FILES, MEMORY, as_cost=True)
    with ThreadPoolExecutor(CORES) as pool:
        for kernel in sample:
            ratios.add(kernel.label, *time_kernel(kernel, pool, options.rounds))
    ratios.summarise(FILES, target="within 3")
    ratios.summarise(MEMORY)
