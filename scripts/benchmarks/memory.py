"""The memory that large kernels need."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .common import BIN, KERNEL_FOLDERS, MIB, PASS, UNDECIDED, Options

LARGE_KERNELS = (
    "cuda/RealDiv_fusion_a882bca2.info",
    "aicore/MatMul_split_a3f2f54b.info",
    "aicore/Mul_Add_Cast_ReduceMax_c5c7ef7f.info",
)


def peak_bytes(*arguments: str | Path) -> int:
    with subprocess.Popen([BIN / "msverify", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (PASS, UNDECIDED):
        sys.exit(f"msverify {' '.join(map(str, arguments))} exited {process.returncode}")
    return usage.ru_maxrss * 1024


def bench(_: Options) -> None:
    """Peak resident memory beyond the inputs and outputs, on three large kernels."""
    print(f"{'MiB beyond inputs and outputs':<36}{'data':>8}{'run':>8}{'--outputs':>11}{'--runner emulate':>18}")
    for path in (KERNEL_FOLDERS[0] / name for name in LARGE_KERNELS):
        with tempfile.TemporaryDirectory() as data:
            writing = peak_bytes("run", path, "-o", data)
            size = sum(file.stat().st_size for file in Path(data).iterdir())
            from_files = peak_bytes("compare", path, "--inputs", data, "--outputs", data)
        emulating = peak_bytes("compare", path, "--runner", "emulate")
        print(
            f"{path.stem:<36}{size / MIB:>8.0f}{(writing - size) / MIB:>8.0f}{(from_files - size) / MIB:>11.0f}"
            f"{(emulating - size) / MIB:>18.0f}",
            flush=True,
        )
