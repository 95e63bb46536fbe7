"""Checking kernels, against only loading them."""

from __future__ import annotations

import json

from .common import FAIL, KERNEL_FOLDERS, PASS, Options, best_of, kernel_files, run, timer


def bench(options: Options) -> None:
    """`msconv check` on all kernels of the corpus, as a whole process, against json.loads in a running Python."""
    paths = kernel_files()

    def with_python() -> None:
        for path in paths:
            json.loads(path.read_bytes())

    def with_msconv() -> None:
        run("msconv", "check", *KERNEL_FOLDERS, allowed=(PASS, FAIL))  # One file of the corpus is invalid.

    python, msconv = best_of(options.rounds, [timer(with_python), timer(with_msconv)])
    print(f"{len(paths)} files: Python's json {python:.3f} s, msconv check {msconv:.3f} s")
    print(f"check takes {msconv / python:.2f} times as long as loading")
