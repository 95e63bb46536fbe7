"""The table of sections, and the command line."""

from __future__ import annotations

import argparse
import inspect
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import (
    against_numpy,
    against_read,
    against_torch,
    check,
    dump_memory,
    dumps,
    fault,
    ge_ops,
    layers,
    memory,
    models,
    products,
    scaling,
    startup,
    stored_results,
    threads,
    verdicts,
)
from .common import CORES, SHARED, Options


@dataclass(frozen=True)
class Section:
    """The docstring of `bench` is the section's help. `--only` takes its name, or that of its group."""

    name: str
    bench: Callable[[Options], None]
    group: str | None = None
    needs_corpus: bool = False


DEFAULT_GROUP = "speed"

# They run in this order. Memory comes first, since a child's peak counts from this process's size.
SECTIONS = (
    Section("memory", memory.bench, needs_corpus=True),
    Section("dump-memory", dump_memory.bench),
    Section("numpy", against_numpy.bench, "speed", needs_corpus=True),
    Section("torch", against_torch.bench, "speed", needs_corpus=True),
    Section("read", against_read.bench, "speed", needs_corpus=True),
    Section("products", products.bench, "speed"),
    Section("layers", layers.bench, "speed"),
    Section("stored", stored_results.bench, "speed"),
    Section("threads", threads.bench, "speed"),
    Section("startup", startup.bench, "speed"),
    Section("check", check.bench, needs_corpus=True),
    Section("ops", ge_ops.bench),
    Section("models", models.bench),
    Section("fault", fault.bench),
    Section("dumps", dumps.bench),
    Section("verdicts", verdicts.bench, needs_corpus=True),
    Section("scaling", scaling.bench),
)


def describe(section: Section) -> str:
    text = " ".join((inspect.getdoc(section.bench) or "").split())
    text += f" In the group {section.group}." if section.group else ""
    return textwrap.fill(text, 110, initial_indent=f"  {section.name:<13}", subsequent_indent=" " * 15)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> Options:
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=sys.modules[__package__].__doc__,
        epilog="sections:\n" + "\n".join(map(describe, SECTIONS)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    names = [section.name for section in SECTIONS] + sorted({section.group for section in SECTIONS if section.group})
    flag = parser.add_argument
    flag("--only", action="append", choices=names, metavar="NAME", help=f"section or group (default: {DEFAULT_GROUP})")
    flag("-v", "--verbose", action="store_true", help="print a line for each kernel")
    flag("--sample", type=positive, help="how many kernels to take (default: each section has its own)")
    flag("--match", default="", metavar="TEXT", help="take only kernels whose names have this text")
    flag("--seed", type=int, default=0, help="of the sample (default: %(default)s)")
    flag("--rounds", type=positive, default=3, help="the best of these counts (default: %(default)s)")
    flag("--min-elements", type=positive, default=2**20, help="in a kernel's largest tensor (default: 2^20)")
    flag("--max-elements", type=positive, default=2**25, help="in a kernel's largest tensor (default: 2^25)")
    flag("--share", type=float, default=1, help="of the graphs, for the section verdicts (default: %(default)s)")
    flag("--nodes", type=positive, default=2000, help="in the smaller graphs of scaling (default: %(default)s)")
    flag("--dump-mib", type=positive, default=2048, help="the size of each dump (default: %(default)s)")
    flag("--ge-ops", type=Path, metavar="DIR", help="a folder of GE headers, for the section ops")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    wanted = set(options.only or [DEFAULT_GROUP, *(["ops"] if options.ge_ops else [])])
    chosen = [section for section in SECTIONS if wanted & {section.name, section.group}]
    if any(section.needs_corpus for section in chosen) and not SHARED.is_dir():
        sys.exit(f"the corpus is missing: there is no {SHARED}")

    print(f"{CORES} cores, NumPy {np.__version__}, best of {options.rounds}")
    for section in chosen:
        print(f"\n== {section.name}", flush=True)
        section.bench(options)


if __name__ == "__main__":
    main()
