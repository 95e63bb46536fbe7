"""Has `msverify compare --runner exec:...` judge many cases at once, with this process as the back end."""

from __future__ import annotations

import json
import os
import re
import select
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import BIN

from .arithmetic import AVERAGE_POOLS, Array, Desc, Evaluator, Kernel, Wide, tools
from .faults import Fault
from .population import Subject
from .tolerances import alarms_of, ulps_between

CASES_IN_ONE_PROCESS = 250
# Hands us the case's directory, and exits as we say.
RELAY = 'echo "$1" > "$0/requests" && read -r status < "$0/replies" && exit "$status"'


@dataclass
class Case:
    """What a runner is given."""

    directory: Path
    inputs: list[Array]
    primitives: Kernel

    def whole(self) -> Kernel:
        return tools.Kernel.load(self.directory / "graph.json")


BackEnd = Callable[[Case], list[Array]]


def on_primitives(evaluator: Evaluator) -> BackEnd:
    return lambda case: evaluator(case.primitives, case.inputs)


@dataclass
class Trial:
    subject: Subject
    fault: Fault | None = None

    # What the back end saw, over all draws of the inputs.
    primitives: Kernel = None
    refusal: str = ""
    alarms: set[str] = field(default_factory=set)
    changes: dict[str, tuple[float, float]] = field(default_factory=dict)  # By type; see ulps_between().

    report: dict[str, Any] = field(default_factory=dict)  # The case in msverify's.
    is_caught_by_nodes = False  # A fault that was missed, and then failed under --each-node.

    @property
    def verdict(self) -> str:
        return str(self.report["verdict"])


def numbered(description: Desc, number: int) -> Desc:
    """With a mark that reaches the runner."""
    if "op_desc" in description:
        return description | {"op": f"trial_{number}"}
    first, *others = [x[0] if isinstance(x, list) else x for x in description["input_desc"]]
    return description | {"input_desc": [first | {"tensor_name": f"trial_{number}"}, *others]}


def observe(trial: Trial, case: Case, results: list[Array]) -> None:
    kernel, judged = case.primitives, case.primitives.judged()
    try:
        golden = Wide()(kernel, case.inputs)
    except KeyError:  # NumPy has no rule for some primitive.
        return
    trial.primitives = kernel
    trial.alarms |= alarms_of((results[i], golden[i]) for i in judged)
    correct = Evaluator()(kernel, case.inputs) if trial.fault else []
    for i in judged if trial.fault else []:
        if correct[i].dtype.kind == "f":
            new, old = ulps_between(results[i], correct[i]), trial.changes.get(correct[i].dtype.name, (0, 0))
            trial.changes[correct[i].dtype.name] = max(new[0], old[0]), max(new[1], old[1])


def answer(directory: Path, trials: Sequence[Trial], back_end: BackEnd) -> bool:
    text = (directory / "more" / "expanded.json").read_text()
    trial = trials[int(re.findall(r'"trial_(\d+)"', text)[0])]
    kernel = tools.Kernel.parse(json.loads(text))
    case = Case(directory, [np.load(directory / f"in{i}.npy") for i in range(len(kernel.inputs))], kernel)
    if trial.subject.description.get("name") in AVERAGE_POOLS and trial.subject.source == "random":
        case.primitives = case.whole()
    if trial.fault:
        back_end = on_primitives(Evaluator(by_node={trial.fault.node: trial.fault.rule}))
    try:
        results = back_end(case)
    except Exception as error:
        trial.refusal = f"{type(error).__name__}: {error}"
        return False
    for i in case.primitives.judged():
        np.save(directory / f"out{i}.npy", results[i])
    # msverify may go on to ask for inner values, or for one node. The tolerances get no say on those.
    first = trial.primitives or case.primitives
    if (len(first.ops), len(first.outputs)) == (len(case.primitives.ops), len(case.primitives.outputs)):
        observe(trial, case, results)
    return True


def compare(*arguments: str | Path, serve: Callable[[int], None] = lambda finished: None) -> list[dict[str, Any]]:
    """The report's cases. `serve` gets a descriptor that can be read once the report is being written."""
    command = [BIN / "msverify", "compare", *arguments, "--json", "-", "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            serve(process.stdout.fileno())
            return list(json.loads(process.stdout.read() or sys.exit("msverify gave no report"))["cases"])
        finally:
            process.kill()


def judge_together(trials: Sequence[Trial], back_end: BackEnd, flags: Sequence[str]) -> None:
    def serve(finished: int) -> None:
        while finished not in select.select([finished, requests.fileno()], [], [])[0]:
            is_done = answer(Path(os.fsdecode(requests.read(4096)).rstrip("\n")), trials, back_end)
            replies.write(b"0\n" if is_done else b"1\n")

    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, f"{number}.json") for number in range(len(trials))]
        for number, (path, trial) in enumerate(zip(paths, trials, strict=True)):
            path.write_text(json.dumps(numbered(trial.subject.description, number)))
        os.mkfifo(f"{name}/requests")
        os.mkfifo(f"{name}/replies")
        with open(f"{name}/requests", "r+b", 0) as requests, open(f"{name}/replies", "r+b", 0) as replies:
            runner = "exec:" + shlex.join(["sh", "-c", RELAY, name])
            for trial, case in zip(trials, compare(*paths, "--runner", runner, *flags, serve=serve), strict=True):
                trial.report = case


def judge(trials: list[Trial], back_end: BackEnd, seed: int, *flags: str) -> list[Trial]:
    """Each process has a seed of its own, from `seed` on."""
    for number, first in enumerate(range(0, len(trials), CASES_IN_ONE_PROCESS)):
        judge_together(trials[first : first + CASES_IN_ONE_PROCESS], back_end, ["--seed", str(seed + number), *flags])
    return trials
