"""Verifying a small kernel, against only importing NumPy."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .common import BIN, ROOT, Options, best_of, timer

KERNELS = ROOT / "testdata" / "kernels"
RUNS_IN_A_ROUND = 7
# A product also has to load OpenBLAS.
PRODUCT = {
    "name": "MatMul",
    "attr": {"transpose_a": False, "transpose_b": False},
    "input_desc": [{"shape": [32, 64], "data_type": "float32"}, {"shape": [64, 48], "data_type": "float32"}],
}


def process_timer(*command: str | Path) -> Callable[[], float]:
    return timer(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))


def bench(options: Options) -> None:
    """`msverify compare --runner emulate` on three small kernels, as a whole process, against `import numpy`, with and
    without the start of Python itself."""
    with tempfile.TemporaryDirectory() as scratch:
        product = Path(scratch, "matmul.json")
        product.write_text(json.dumps(PRODUCT))
        kernels = [KERNELS / "momentum.json", KERNELS / "softmax.json", product]
        timers = [process_timer(sys.executable, "-c", code) for code in ("import numpy", "pass")]
        timers += [process_timer(BIN / "msverify", "compare", kernel, "--runner", "emulate") for kernel in kernels]
        whole, bare, *ours = best_of(options.rounds * RUNS_IN_A_ROUND, timers)

    print(f"Python imports NumPy in {whole * 1e3:.1f} ms, of which {bare * 1e3:.1f} are its own start")
    print(f"{'kernel':<12}{'ms':>6}{'of the process':>16}{'of the import alone':>21}")
    for kernel, taken in zip(kernels, ours, strict=True):
        print(f"{kernel.stem:<12}{taken * 1e3:>6.1f}{taken / whole:>16.3f}{taken / (whole - bare):>21.3f}")
