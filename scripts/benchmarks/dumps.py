"""Times `msverify diff --metrics msprobe` against the same metrics in NumPy, and checks that both agree."""

from __future__ import annotations

import csv
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from .common import BIN, MIB, Options

TENSOR_MIB = 32
HEAP_LIMIT_MIB = 256
COLUMNS = (
    "Cosine",
    "EucDist",
    "MaxAbsErr",
    "MaxRelativeErr",
    "One Thousandth Err Ratio",
    "Five Thousandths Err Ratio",
    *(f"{side} {figure}" for side in ("NPU", "Bench") for figure in ("max", "min", "mean", "l2norm")),
)


def write_dumps(folders: tuple[Path, Path], count: int) -> list[str]:
    """Each operator has an input and an output. No two tensors are equal, so that no comparison can stop early."""
    random = np.random.default_rng(0)
    base = random.standard_normal(TENSOR_MIB * MIB // 4, "float32")
    noisy = base + np.float32(1e-6) * random.standard_normal(base.size, "float32")
    names = []
    for i in range(count):
        side = "output" if i % 2 else "input"
        names.append(f"Mul.Default_Mul-op{i // 2}.0.0.{10**15 + i}.{side}.0.DefaultFormat.Float32.npy")
        for folder, values in zip(folders, (noisy, base), strict=True):
            folder.mkdir(exist_ok=True)
            np.save(folder / names[-1], values * np.float32(1 + i / count))
    return names


def numpy_metrics(actual_path: Path, expected_path: Path) -> list[float]:
    """In msprobe's types: relative errors in float32, and the rest of the comparison in float64."""
    actual, expected = np.load(actual_path, mmap_mode="r"), np.load(expected_path, mmap_mode="r")
    if not (np.isfinite(actual).all() and np.isfinite(expected).all()):
        sys.exit(f"{actual_path} or its partner is not finite")
    guard = (expected == 0) * np.finfo("float32").eps
    divisor = expected + guard
    relative = np.abs((actual + guard - divisor) / divisor)
    a, b = actual.astype("float64"), expected.astype("float64")
    error = a - b
    norms = np.linalg.norm(a), np.linalg.norm(b)
    figures = [a.dot(b) / (norms[0] * norms[1]), np.linalg.norm(error), np.abs(error).max(), relative.max()]
    figures += [np.count_nonzero(relative < limit) / relative.size for limit in (0.001, 0.005)]
    for narrow, wide, norm in zip((actual, expected), (a, b), norms, strict=True):
        figures += [narrow.max(), narrow.min(), wide.mean(), norm]
    return [float(figure) for figure in figures]


def limit_heap() -> None:
    """The limit covers all private, writable memory, and no mapped file."""
    resource.setrlimit(resource.RLIMIT_DATA, (HEAP_LIMIT_MIB * MIB,) * 2)


def bench(options: Options) -> None:
    """`msverify diff --metrics msprobe` on two dumps of --dump-mib each, as a whole process, against the same metrics
    in a running NumPy. Both read from the page cache.
    """
    count = max(2, options.dump_mib // TENSOR_MIB)
    peer, ours = [], []
    with tempfile.TemporaryDirectory() as scratch:
        a, b = Path(scratch, "a"), Path(scratch, "b")
        names = write_dumps((a, b), count)
        command = [str(word) for word in (BIN / "msverify", "diff", a, b, "--metrics", "msprobe")]
        # Taking turns spreads any other load over both sides.
        for _ in range(options.rounds):
            start = time.perf_counter()
            wanted = [numpy_metrics(a / name, b / name) for name in names]
            peer.append(time.perf_counter() - start)
            time.sleep(0.3)  # NumPy's threads spin for a while after their last product.
            start = time.perf_counter()
            table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            ours.append(time.perf_counter() - start)
        limited = subprocess.run(command, capture_output=True, text=True, check=False, preexec_fn=limit_heap)
    got = [[float(row[column]) for column in COLUMNS] for row in csv.DictReader(table.splitlines())]
    np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-11)
    if limited.stdout != table:
        sys.exit(f"msverify diff failed with {HEAP_LIMIT_MIB} MiB of heap: {limited.stderr}")
    print(f"two dumps of {count * TENSOR_MIB} MiB, {count} float32 tensors each; the figures agree")
    print(f"NumPy {min(peer):.2f} s, msverify diff {min(ours):.3f} s, ratio {min(peer) / min(ours):.1f}")
    print(f"msverify diff gives the same table with its heap limited to {HEAP_LIMIT_MIB} MiB")
