"""Runs the whole study."""

from __future__ import annotations

import os
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.torch_process import torch_python

from . import recorded, tables
from .arithmetic import EMULATIONS, Evaluator
from .faults import LOST_NAN, plant_faults
from .frameworks import judge_torch, onnxruntime_back_end
from .population import Subject, draw_population
from .swept import swept_composites
from .trials import Trial, judge, on_primitives

LIVE_AKG_KERNELS = 16
NUMPY = on_primitives(Evaluator())
WITH_NAN = ("--data", "nan")
EACH_NODE = "--each-node"
EACH_NODE_CONTROLS = 4  # One graph in so many.
# An emulation that has nothing to change would only repeat NumPy's run.
CHANGED_BY = {"sums": {"ReduceSum", "MatMul", "BatchMatMul", "AddN"}, "fused": {"Mul"}}


def retry_by_nodes(trials: Sequence[Trial], flags: Sequence[str]) -> None:
    """Gives the faults that were missed to --each-node, on the same inputs."""
    missed = [trial for trial in tables.visible(trials) if not tables.fails(trial)]
    for seed in {trial.report["seed"] for trial in missed}:
        group = [trial for trial in missed if trial.report["seed"] == seed]
        again = judge([Trial(trial.subject, trial.fault) for trial in group], NUMPY, seed, EACH_NODE, *flags)
        for trial, retry in zip(group, again, strict=True):
            trial.is_caught_by_nodes = tables.fails(retry)


@dataclass
class Study:
    subjects: list[Subject]
    seed: int
    correct: dict[str, list[Trial]] = field(default_factory=dict)  # By back end.
    faulty: list[Trial] = field(default_factory=list)

    def next_seed(self) -> int:
        self.seed += 100
        return self.seed

    def trials(self) -> list[Trial]:
        return list(map(Trial, self.subjects))

    def run_numpy(self) -> None:
        """It comes first, and shows the others which primitives each graph has."""
        self.correct["NumPy"] = judge(self.trials(), NUMPY, self.next_seed())

    def evaluated(self) -> list[Trial]:
        return [trial for trial in self.correct["NumPy"] if trial.primitives]

    def run_emulations(self) -> None:
        for name, evaluator in EMULATIONS.items():
            ops = CHANGED_BY[name.split()[0]]
            trials = [Trial(t.subject) for t in self.evaluated() if any(op.name in ops for op in t.primitives.ops)]
            self.correct[f"Emulation: {name}"] = judge(trials, on_primitives(evaluator), self.next_seed())

    def run_onnxruntime(self) -> None:
        self.correct["onnxruntime"] = judge(self.trials(), onnxruntime_back_end, self.next_seed())

    def run_sweep(self, share: float, seed: int) -> None:
        self.correct["onnxruntime, every composite"] = swept_composites(share, seed)

    def run_faults(self) -> None:
        """A NaN can be lost only on inputs that have one."""
        ordinary: list[Trial] = []
        with_nan: list[Trial] = []
        for trial in self.evaluated():
            for fault in plant_faults(trial.primitives, random.Random(f"{self.seed} {trial.subject.name}")):
                (with_nan if fault.kind == LOST_NAN else ordinary).append(Trial(trial.subject, fault))
        for trials, flags in ((ordinary, ()), (with_nan, WITH_NAN)):
            self.faulty += judge(trials, NUMPY, self.next_seed(), *flags)
            retry_by_nodes(trials, flags)
        controls = [Trial(trial.subject) for trial in with_nan]
        self.correct["NumPy, `--data nan`"] = judge(controls, NUMPY, self.seed, *WITH_NAN)

    def run_each_node(self) -> None:
        """The back ends that fuse are the ones whose inner values could mislead."""
        kernels = [subject for subject in self.subjects if "op_desc" in subject.description]
        for turn, name in enumerate(("fused multiply-add", "fused in fp64")):
            trials = list(map(Trial, kernels[turn::EACH_NODE_CONTROLS]))
            back_end = on_primitives(EMULATIONS[name])
            self.correct[f"Emulation: {name}, `{EACH_NODE}`"] = judge(trials, back_end, self.next_seed(), EACH_NODE)

    def run_torch(self) -> None:
        self.correct["PyTorch"] = judge_torch(self.trials(), self.next_seed(), torch_python())
        self.correct["PyTorch, recorded calls"] = recorded.recorded_torch_calls()

    def run_akg(self, live_kernels: int) -> list[Trial]:
        """Returns the recorded runs that are known to be wrong."""
        runs = recorded.recorded_akg_runs()
        self.correct["AKG, recorded"] = [trial for trial in runs if trial.subject.source == "recorded"]
        if python := os.environ.get("MSVERIFY_MINDSPORE_2_10_0"):
            kernels = [subject for subject in self.subjects if subject.source == "corpus"][:live_kernels]
            self.correct["AKG, live"] = recorded.live_akg_runs(kernels, python)
        return [trial for trial in runs if trial.subject.source != "recorded"]


def print_study(study: Study, known_faults: Sequence[Trial], verbose: bool) -> None:
    tables.print_false_alarms(study.correct)
    tables.print_undecided(study.correct["NumPy"])
    tables.print_detection(study.faulty)
    tables.print_naming(study.faulty)
    print(f"\n{len(study.faulty):,} faults were planted.")
    tables.print_cases("known fault of AKG", known_faults)
    for name, trials in study.correct.items():
        tables.print_cases(f"ALARM on {name}", filter(tables.fails, trials))
        tables.print_cases(f"refused by {name}", (t for t in trials if verbose and not tables.was_run(t)))
    if verbose:
        tables.print_cases("undecided", filter(tables.is_undecided, study.correct["NumPy"]))
        tables.print_cases("missed", (trial for trial in tables.visible(study.faulty) if not tables.fails(trial)))
        caught = tables.with_choice_of_nodes(study.faulty)
        tables.print_cases("misnamed", (trial for trial in caught if not tables.is_named_by_runner(trial)))


def run_study(share: float, seed: int, verbose: bool) -> None:
    subjects, too_large = draw_population(share, seed)
    sources = ", ".join(f"{count:,} {name}" for name, count in Counter(each.source for each in subjects).items())
    print(f"Graphs: {sources}. {too_large} more corpus kernels stay too large.", flush=True)
    study = Study(subjects, 10_000 * seed)
    study.run_numpy()
    study.run_faults()
    study.run_emulations()
    study.run_each_node()
    study.run_torch()
    study.run_onnxruntime()
    study.run_sweep(share, seed)
    known_faults = study.run_akg(round(share * LIVE_AKG_KERNELS))
    print_study(study, known_faults, verbose)
