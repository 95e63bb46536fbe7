"""Reading GE headers, against the C preprocessor."""

from __future__ import annotations

import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .common import BIN, MIB, Options, best_of


def child_cpu_seconds(action: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def bench(options: Options) -> None:
    """`msconv ops` on the GE headers in --ge-ops, against cpp, which here only cuts them into tokens."""
    if not (options.ge_ops and options.ge_ops.is_dir()):
        sys.exit("the section ops needs a folder of headers in --ge-ops")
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
        best = best_of(options.rounds, [partial(child_cpu_seconds, side) for side in sides.values()])
    print(f"{len(headers)} headers, {len(text) / MIB:.1f} MiB; CPU time of whole processes")
    for label, taken in zip(sides, best, strict=True):
        print(f"{label:<26}{taken * 1e3:>8.1f} ms{taken / best[0]:>7.1f} times as long as msconv ops")
