"""Times both programs against their peers on the corpus in ../shared, in one run on one machine.

verdict  `msverify compare --inputs --outputs` against NumPy's op-by-op evaluation in the declared types plus allclose.
         NumPy starts with its arrays in memory; msverify's time includes reading them from the page cache.
         Neither side's start-up counts in the first figure; the others add starting threads, then the whole process.
check    `msconv check` on both folders of kernels, as a whole process, against json.loads in a running Python.
dumps    `msverify diff --metrics msprobe` on two dumps of --dump-mib each, as a whole process, against the same
         metrics in a running NumPy. Both read from the page cache. Runs only when asked for.
memory   Peak resident memory beyond the inputs and outputs, on three large kernels. Runs only when asked for.
models   MiniLM and ResNet-18: the reference with radii and a verdict for every node, against ReferenceEvaluator
         with neither. Loading the model counts on neither side. Downloads both; runs only when asked for.
fault    Finding a 0.1% fault in one convolution of ResNet-18 on onnxruntime, against Polygraphy's comparison of all
         tensors, as whole processes. Downloads the model; runs only when asked for.
ops      `msconv ops` on the GE headers in --ge-ops, against cpp, which here only cuts them into tokens.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import bench_dumps
import bench_models
import bench_polygraphy

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
BIN = Path(os.environ.get("MSVERIFY_BIN", ROOT / "build" / "bin"))
FOLDERS = (SHARED / "corpus" / "kernels", SHARED / "corpus" / "kernels-by-release")
LARGE_KERNELS = (
    "cuda/RealDiv_fusion_a882bca2.info",
    "aicore/MatMul_split_a3f2f54b.info",
    "aicore/Mul_Add_Cast_ReduceMax_c5c7ef7f.info",
)
PASS, FAIL, UNDECIDED = 0, 1, 3
MIB = 2**20


@dataclass
class Timing:
    numpy: float
    running: float
    first: float
    process: float


def kernel_files() -> list[Path]:
    return sorted(path for folder in FOLDERS for path in folder.rglob("*") if path.suffix in (".info", ".json"))


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def child_cpu_seconds(action: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(program: str, *arguments: str | Path, allowed: tuple[int, ...] = (PASS,)) -> str:
    done = subprocess.run([BIN / program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode not in allowed:
        sys.exit(f"{' '.join(map(str, done.args))} exited {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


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


def bench_verdict(options: argparse.Namespace) -> None:
    sys.path.insert(0, str(SHARED / "tools"))
    peer = importlib.import_module("numpy_kernel")
    kernels = {path: peer.Kernel.load(path) for path in kernel_files()}
    eligible = [
        path
        for path, kernel in kernels.items()
        if kernel.is_supported() and options.min_elements <= kernel.largest() <= options.max_elements
    ]
    if not eligible:
        sys.exit("no kernel is within these sizes")
    sample = random.Random(options.seed).sample(eligible, min(options.sample, len(eligible)))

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


def bench_check(options: argparse.Namespace) -> None:
    paths = kernel_files()

    def with_python() -> None:
        for path in paths:
            json.loads(path.read_bytes())

    def with_msconv() -> None:
        run("msconv", "check", *FOLDERS, allowed=(PASS, FAIL))  # One file of the corpus is invalid.

    pairs = [(seconds(with_python), seconds(with_msconv)) for _ in range(options.rounds)]
    python, msconv = min(pair[0] for pair in pairs), min(pair[1] for pair in pairs)
    print(f"{len(paths)} files: Python's json {python:.3f} s, msconv check {msconv:.3f} s")
    print(f"check takes {msconv / python:.2f} times as long as loading")


def bench_ops(options: argparse.Namespace) -> None:
    headers = sorted(options.ge_ops.resolve().rglob("*.h"))
    with tempfile.TemporaryDirectory() as scratch:
        # cpp gets the headers joined and without their includes, so it starts once and reads what msconv reads.
        joined = Path(scratch, "joined.h")
        text = b"\n".join(header.read_bytes() for header in headers)
        joined.write_bytes(re.sub(rb"(?m)^[ \t]*#[ \t]*(include|ifndef|define|endif).*$", b"", text))

        def with_cpp() -> None:
            subprocess.run(["cpp", "-x", "c++", "-P", "-w", joined], stdout=subprocess.DEVNULL, check=True)

        def with_cpp_on_each() -> None:
            for copy in copies:
                subprocess.run(["cpp", "-x", "c++", "-P", "-w", copy], stdout=subprocess.DEVNULL, check=True)

        copies = [Path(scratch, f"{i}.h") for i in range(len(headers))]
        for header, copy in zip(headers, copies, strict=True):
            copy.write_bytes(re.sub(rb"(?m)^[ \t]*#[ \t]*include.*$", b"", header.read_bytes()))

        def with_msconv(*flags: str) -> Callable[[], object]:
            command: list[str | Path] = [BIN / "msconv", "ops", options.ge_ops, *flags]
            return lambda: subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)

        sides = {
            "msconv ops": with_msconv(),
            "msconv ops --json -": with_msconv("--json", "-"),
            "cpp, once on all joined": with_cpp,
            "cpp, on each header": with_cpp_on_each,
        }
        rounds = [[child_cpu_seconds(side) for side in sides.values()] for _ in range(options.rounds)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    print(f"{len(headers)} headers, {len(text) / MIB:.1f} MiB; CPU time of whole processes")
    for label, taken in zip(sides, best, strict=True):
        print(f"{label:<26}{taken * 1e3:>8.1f} ms{taken / best[0]:>7.1f} times as long as msconv ops")


def peak_bytes(*arguments: str | Path) -> int:
    with subprocess.Popen([BIN / "msverify", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (PASS, UNDECIDED):
        sys.exit(f"msverify {' '.join(map(str, arguments))} exited {process.returncode}")
    return usage.ru_maxrss * 1024


def bench_memory(_: argparse.Namespace) -> None:
    print(f"{'MiB beyond inputs and outputs':<36}{'data':>8}{'run':>8}{'--outputs':>11}{'--runner emulate':>18}")
    for path in (FOLDERS[0] / name for name in LARGE_KERNELS):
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


def main() -> None:
    parts = {"memory": bench_memory, "check": bench_check, "verdict": bench_verdict, "ops": bench_ops}
    parts["models"] = lambda options: bench_models.bench(options.rounds, run)
    parts["fault"] = lambda options: bench_polygraphy.bench(options.rounds, run)
    parts["dumps"] = lambda options: bench_dumps.bench(BIN / "msverify", options.dump_mib, options.rounds)
    parser = argparse.ArgumentParser("scripts/bench", None, __doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", action="append", choices=parts, help="default: check and verdict")
    parser.add_argument("--sample", type=int, default=100, help="kernels to time (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the sample (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="the best of these counts (default: %(default)s)")
    parser.add_argument("--min-elements", type=int, default=2**20, help="in the largest tensor (default: 2^20)")
    parser.add_argument("--max-elements", type=int, default=2**25, help="in the largest tensor (default: 2^25)")
    parser.add_argument("--dump-mib", type=int, default=2048, help="the size of each dump (default: %(default)s)")
    parser.add_argument("--ge-ops", type=Path, metavar="DIR", help="a folder of GE headers, for the part ops")
    options = parser.parse_args()
    chosen = options.only or ["check", "verdict", *(["ops"] if options.ge_ops else [])]
    if "ops" in chosen and not (options.ge_ops and options.ge_ops.is_dir()):
        parser.error("the part ops needs a folder of headers in --ge-ops")
    if options.sample < 1 or options.rounds < 1:
        parser.error("--sample and --rounds must be at least 1")
    if set(chosen) - {"dumps", "ops", "models", "fault"} and not SHARED.is_dir():
        sys.exit(f"the corpus is missing: there is no {SHARED}")

    print(f"{len(os.sched_getaffinity(0))} cores, NumPy {np.__version__}, best of {options.rounds}")
    # Memory comes first, since a child's peak counts from this process's size.
    for name, part in parts.items():
        if name in chosen:
            print()
            part(options)


if __name__ == "__main__":
    main()
