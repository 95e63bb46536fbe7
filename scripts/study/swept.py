"""A generated call of every composite, of every dialect, on onnxruntime."""

from __future__ import annotations

import random
import sys
import tempfile
from pathlib import Path

from benchmarks.common import run

from .population import Subject
from .recorded import with_reports
from .trials import Trial

ANY_STATUS = (0, 1, 2, 3)
SHORT_FLOAT32_CASE = "2"


def composite_names() -> list[str]:
    rows = (line.split("|") for line in run("msconv", "list", "operators").splitlines())
    return [row[1].split(",")[0].strip(" `") for row in rows if len(row) > 2 and row[2].strip().lower() == "composite"]


def swept_composites(share: float, seed: int) -> list[Trial]:
    names = composite_names()
    names = random.Random(seed).sample(names, round(share * len(names)))
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--runner", "reference", "--case", SHORT_FLOAT32_CASE, "--seed", str(seed), "--save-all", "-o", folder]
        if names:
            run("msverify", "sweep", *names, *flags, allowed=ANY_STATUS)
        paths = sorted(Path(folder).iterdir())
        trials = [Trial(Subject("swept", path.name, {})) for path in paths]
        return with_reports(trials, paths, "--runner", f"onnxruntime:{sys.executable}", "--seed", str(seed))
