"""The study of the verdicts, which is in scripts/study."""

from __future__ import annotations

import sys

from .common import Options


def bench(options: Options) -> None:
    """False alarms on correct back ends, and planted faults caught, beside five tolerances. --share takes a part of the
    graphs, and -v lists the misses. AKG runs live if MSVERIFY_MINDSPORE_2_10_0 names a Python that has it.
    """
    if not 0 < options.share <= 1:
        sys.exit(f"--share is {options.share}; it must be over 0 and at most 1")
    from study.study import run_study  # Importing it needs the corpus.

    run_study(options.share, options.seed, options.verbose)
