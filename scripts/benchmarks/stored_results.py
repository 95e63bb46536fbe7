"""Comparing two stored results."""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .cases import Array, sample_of
from .common import Options, best_of, run, timer
from .ratios import Ratios

ALLCLOSE, POLYGRAPHY = "allclose", "Polygraphy"


@dataclass(frozen=True)
class Pair:
    dtype: str
    exponent: int

    @property
    def label(self) -> str:
        return f"2^{self.exponent} elements of {self.dtype}"

    def arrays(self) -> tuple[Array, Array]:
        """They differ by rounding, so that no side has a failure to describe."""
        random = np.random.default_rng(0)
        expected = random.standard_normal(2**self.exponent)
        actual = expected * (1 + float(np.finfo(self.dtype).eps) * random.uniform(-2, 2, expected.size))
        return actual.astype(self.dtype), expected.astype(self.dtype)


PAIRS = (Pair("float32", 22), Pair("float32", 24), Pair("float16", 23), Pair("float64", 23))


def polygraphy_timer(actual: Array, expected: Array) -> Callable[[], float]:
    comparator, logger = (importlib.import_module(f"polygraphy.{name}") for name in ("comparator", "logger"))
    logger.G_LOGGER.module_severity = logger.G_LOGGER.CRITICAL
    sides = [comparator.IterationResult({"y": array}, runner_name="runner") for array in (actual, expected)]
    compare = comparator.SimpleCompareFunc(rtol=1e-2 if actual.dtype == "float16" else None)
    return timer(lambda: compare(*sides))


def diff_timer(folder: Path, actual: Array, expected: Array) -> Callable[[], float]:
    a, b = (folder / f"{name}{actual.size}.npy" for name in "ab")
    np.save(a, actual)
    np.save(b, expected)
    return timer(lambda: run("msverify", "diff", a, b, "--metrics", "msprobe"))


def time_pair(pair: Pair, rounds: int) -> tuple[float, float, float]:
    actual, expected = pair.arrays()
    with tempfile.TemporaryDirectory() as scratch:
        # Ours are short and their difference counts, so they get more rounds.
        ours = [diff_timer(Path(scratch), actual[:count], expected[:count]) for count in (actual.size, 1)]
        whole, start_up = best_of(5 * rounds, ours)
    peers = timer(lambda: np.allclose(actual, expected)), polygraphy_timer(actual, expected)
    allclose, polygraphy = best_of(rounds, peers)
    return whole - start_up, allclose, polygraphy


def bench(options: Options) -> None:
    """`msverify diff` on two .npy files, with all metrics, less the time that it takes on files of one element;
    against allclose alone and Polygraphy's default comparison, whose arrays are in memory.
    """
    sample = sample_of(PAIRS, options)
    ratios = Ratios(options, ALLCLOSE, POLYGRAPHY)
    for pair in sample:
        ratios.add(pair.label, *time_pair(pair, options.rounds), kinds=[pair.dtype])
    for kind in ("", "float32"):
        ratios.summarise(ALLCLOSE, kind, target="5")
        ratios.summarise(POLYGRAPHY, kind, target="100")
