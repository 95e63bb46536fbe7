"""Runs that this process does not make: those recorded in the corpus, and AKG's."""

from __future__ import annotations

import csv
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import SHARED

from .arithmetic import Array, Desc, tools
from .population import Subject
from .trials import Case, Trial, compare, observe

AKG_RUNS = SHARED / "corpus" / "akg-runs"
AKG_PROFILE = ("--accuracy", "akg-cpu")


def with_reports(trials: list[Trial], paths: Sequence[Path], *flags: str) -> list[Trial]:
    for trial, report in zip(trials, compare(*paths, *flags) if trials else [], strict=True):
        trial.report = report
    return trials


def recorded_akg_runs() -> list[Trial]:
    """Those that the corpus marks wrong are a source of their own, since they must fail."""
    trials, paths = [], []
    for row in csv.DictReader((AKG_RUNS / "INDEX.tsv").read_text().splitlines(), delimiter="\t"):
        folder = AKG_RUNS / row["name"]
        paths.append(folder / "kernel.json")
        source = "known fault" if row["verdict"] == "wrong" else "recorded"
        trials.append(Trial(Subject(source, row["name"], json.loads(paths[-1].read_text()))))
        kernel = tools.Kernel.load(paths[-1])
        inputs = [np.load(folder / f"in{i}.npy") for i in range(len(kernel.inputs))]
        results = [np.load(folder / f"out{i}.npy") for i in range(len(kernel.results()))]
        observe(trials[-1], Case(folder, inputs, kernel), results)
    return with_reports(trials, paths, "--inputs", "{dir}", "--outputs", "{dir}", *AKG_PROFILE)


def live_akg_runs(subjects: Sequence[Subject], python: str) -> list[Trial]:
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, f"{number}.json") for number in range(len(subjects))]
        for path, subject in zip(paths, subjects, strict=True):
            path.write_text(json.dumps(subject.description))
        return with_reports(list(map(Trial, subjects)), paths, "--runner", f"akg:{python}", *AKG_PROFILE)


def array_of(tensor: Desc) -> Array:
    numbers = [float(x) if isinstance(x, str) else x for x in tensor["data"]]
    return np.array(numbers, tensor["data_type"]).reshape(tensor["shape"])


def recorded_torch_calls() -> list[Trial]:
    """Layers, pools, embeddings and sparse operations, where the recorded result is PyTorch's own."""
    trials: list[Trial] = []
    paths: list[Path] = []
    with tempfile.TemporaryDirectory() as name:
        for file in sorted((SHARED / "corpus" / "recorded").glob("*.jsonl")):
            for call in map(json.loads, file.read_text().splitlines()):
                seen = call["observed"].get("torch", {})
                expected = [
                    each for each in call["expect"] if each["ms_version"] == "2.10.0" and "torch" in each["basis"]
                ]
                if (
                    "result" not in seen
                    or not expected
                    or not expected[0]["valid"]
                    or {"partial", "any_index_type"} & set(call)
                ):
                    continue
                paths.append(Path(name, f"{len(paths)}.json"))
                paths[-1].write_text(json.dumps(call["op"]))
                arrays = {f"in{i}": array_of(x) for i, x in enumerate(call["inputs"])}
                arrays |= {f"out{i}": array_of(y) for i, y in enumerate(call["results"][seen["result"]])}
                np.savez(paths[-1].with_suffix(".npz"), allow_pickle=False, **arrays)
                trials.append(Trial(Subject("recorded", call["id"], call["op"])))
        return with_reports(trials, paths, "--inputs", "{dir}/{name}.npz", "--outputs", "{dir}/{name}.npz")
