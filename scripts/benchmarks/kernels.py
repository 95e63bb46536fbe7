"""The reference with its radius, plus the verdict, on a sample of the corpus."""

from __future__ import annotations

import json
import random
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .common import PASS, SHARED, UNDECIDED, Options, import_from, kernel_files, run, seconds


@dataclass
class Timing:
    numpy: float
    running: float
    first: float
    process: float


def time_kernel(peer: Any, path: Path, rounds: int) -> Timing:
    kernel = peer.Kernel.load(path)
    with tempfile.TemporaryDirectory() as data:
        run("msverify", "run", path, "-o", data, "--runner", "emulate:cpu")
        inputs = [np.load(f"{data}/in{i}.npy") for i in range(len(kernel.inputs))]
        actual = {i: np.load(f"{data}/out{i}.npy") for i in kernel.judged()}
        first: list[float] = []

        def with_numpy() -> list[bool]:
            expected = peer.evaluate(kernel, inputs)
            with np.errstate(all="ignore"):
                return [bool(np.allclose(result, expected[i])) for i, result in actual.items()]

        def last_of(cases: int) -> float:
            arguments = ("--inputs", data, "--outputs", data, "--json", "-")
            report = run("msverify", "compare", *[path] * cases, *arguments, allowed=(PASS, UNDECIDED))
            return float(json.loads(report)["cases"][cases - 1]["seconds"])

        # Taking turns spreads any other load over both sides.
        turns = [(seconds(with_numpy), last_of(2), seconds(lambda: first.append(last_of(1)))) for _ in range(rounds)]
    numpy, running, process = (min(times) for times in zip(*turns, strict=True))
    return Timing(numpy, running, min(first), process)


def bench(options: Options) -> None:
    """`msverify compare --inputs --outputs` against NumPy op by op in the declared types, plus allclose."""
    peer = import_from(SHARED / "tools", "numpy_kernel")
    kernels = {path: peer.Kernel.load(path) for path in kernel_files()}
    eligible = [
        path
        for path, kernel in kernels.items()
        if kernel.is_supported() and options.min_elements <= kernel.largest() <= options.max_elements
    ]
    if not eligible:
        sys.exit("no kernel is within these sizes")
    sample = random.Random(options.seed).sample(eligible, min(options.sample or 100, len(eligible)))

    print(f"{len(sample)} of {len(eligible)} kernels of {options.min_elements} to {options.max_elements} elements")
    print(f"{'kernel':<50}{'elements':>11}{'NumPy ms':>10}{'verdict ms':>12}{'ratio':>7}{'process ms':>12}{'ratio':>7}")
    timings = []
    for path in sample:
        t = time_kernel(peer, path, options.rounds)
        timings.append(t)
        print(
            f"{path.stem[-49:]:<50}{kernels[path].largest():>11}{t.numpy * 1e3:>10.1f}{t.running * 1e3:>12.1f}"
            f"{t.numpy / t.running:>7.1f}{t.process * 1e3:>12.1f}{t.numpy / t.process:>7.1f}",
            flush=True,
        )
    # NumPy computes float16 in software, so the two kinds differ tenfold.
    has_float16 = [any(t["data_type"] == "float16" for t in kernels[path].tensors()) for path in sample]
    by_type = list(zip(timings, has_float16, strict=True))
    for label, ratios in (
        ("reference plus verdict, in a running process", [t.numpy / t.running for t in timings]),
        ("the same, as a process's first case", [t.numpy / t.first for t in timings]),
        ("the whole process", [t.numpy / t.process for t in timings]),
        ("running, kernels with float16", [t.numpy / t.running for t, half in by_type if half]),
        ("running, the others", [t.numpy / t.running for t, half in by_type if not half]),
    ):
        if not ratios:
            continue
        mean = statistics.geometric_mean(ratios)
        print(f"{label}: {mean:.2f} times as fast as NumPy (geometric mean), {min(ratios):.2f} at least")
