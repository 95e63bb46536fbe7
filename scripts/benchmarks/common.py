"""What the sections share: where things are, running the programs, and timing."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
import time
from argparse import Namespace as Options
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

__all__ = ["Options"]

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BIN = Path(os.environ.get("MSVERIFY_BIN", ROOT / "build" / "bin"))
KERNEL_FOLDERS = (SHARED / "corpus" / "kernels", SHARED / "corpus" / "kernels-by-release")
CORES = len(os.sched_getaffinity(0))
PASS, FAIL, UNDECIDED = 0, 1, 3
MIB = 2**20


def kernel_files() -> list[Path]:
    return sorted(path for folder in KERNEL_FOLDERS for path in folder.rglob("*") if path.suffix in (".info", ".json"))


def import_from(folder: Path, module: str) -> Any:
    sys.path.append(str(folder))
    return importlib.import_module(module)


def test_helper(module: str) -> Any:
    """A module of scripts/tests."""
    return import_from(ROOT / "scripts" / "tests", module)


def run(program: str, *arguments: str | Path, allowed: tuple[int, ...] = (PASS,)) -> str:
    """The program's output. Any other exit status ends the benchmark."""
    done = subprocess.run([BIN / program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode not in allowed:
        sys.exit(f"{' '.join(map(str, done.args))} exited {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def best_of(rounds: int, timers: Sequence[Callable[[], float]]) -> list[float]:
    """The least that each timer returns. Taking turns spreads any other load over all of them."""
    turns = [[timer() for timer in timers] for _ in range(rounds)]
    return [min(times) for times in zip(*turns, strict=True)]


def timer(action: Callable[[], object]) -> Callable[[], float]:
    return lambda: seconds(action)


def blas_timer(action: Callable[[], object]) -> Callable[[], float]:
    """For an action with a matrix product, after which NumPy's threads spin for a while."""

    def time_and_wait() -> float:
        taken = seconds(action)
        time.sleep(0.2)
        return taken

    return time_and_wait
