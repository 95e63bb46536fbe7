"""The study's figures, as Markdown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from .faults import KINDS
from .tolerances import TOLERANCES
from .trials import Trial

VISIBLE_ULPS = 16
Runs = Mapping[str, Sequence[Trial]]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row) + " |")


def rate(trials: Sequence[Trial], holds: Callable[[Trial], bool]) -> str:
    return f"{100 * sum(map(holds, trials)) / len(trials):.1f}%" if trials else "-"


def count_of(trials: Sequence[Trial], holds: Callable[[Trial], bool]) -> str:
    return f"{sum(map(holds, trials)):,} of {len(trials):,}" if trials else "-"


def fails(trial: Trial) -> bool:
    return trial.verdict == "fail"


def is_undecided(trial: Trial) -> bool:
    return trial.verdict == "undecided"


def was_run(trial: Trial) -> bool:
    return trial.verdict != "error"


def fails_at_once(trial: Trial) -> bool:
    return fails(trial) and not trial.report["extra_draws"] and "node_by_node" not in trial.report


def tolerance_rates(trials: Sequence[Trial]) -> list[str]:
    seen = [trial for trial in trials if trial.primitives]
    return [rate(seen, lambda trial: name in trial.alarms) for name in TOLERANCES]  # noqa: B023


def has_float16(trial: Trial) -> bool:
    return any(tensor["data_type"] == "float16" for tensor in trial.primitives.tensors())


def changes(trial: Trial, dtype: str, measure: int = 0) -> bool:
    return trial.changes.get(dtype, (0, 0))[measure] > VISIBLE_ULPS


def visible(trials: Sequence[Trial], measure: int = 0) -> list[Trial]:
    """The faults that change a result of a kernel with no float16."""
    return [trial for trial in trials if changes(trial, "float32", measure) and not has_float16(trial)]


def visible_with_float16(trials: Sequence[Trial], dtype: str) -> list[Trial]:
    return [trial for trial in trials if changes(trial, dtype) and has_float16(trial)]


def print_false_alarms(runs: Runs) -> None:
    def row(name: str, trials: Sequence[Trial]) -> list[object]:
        ran = list(filter(was_run, trials))
        ours = [sum(map(fails, ran)), rate(ran, is_undecided)]
        return [name, len(ran), *ours, *tolerance_rates(ran), len(trials) - len(ran)]

    rows = [row(*item) for item in runs.items()] + [row("All", [trial for each in runs.values() for trial in each])]
    table(["Correct back end", "Runs", "Our alarms", "Undecided", *TOLERANCES, "Refused"], rows)


def print_undecided(trials: Sequence[Trial]) -> None:
    ran = list(filter(was_run, trials))
    sources = Counter(trial.subject.source for trial in ran)
    parts = [(source, [trial for trial in ran if trial.subject.source == source]) for source in sources]
    table(
        ["Graphs, on NumPy", "Undecided", "With an extra draw"],
        [
            [name, count_of(part, is_undecided), rate(part, lambda t: bool(t.report["extra_draws"]))]
            for name, part in parts
        ],
    )


def by_kind(trials: Sequence[Trial]) -> list[tuple[str, Sequence[Trial]]]:
    kinds = [(kind, [trial for trial in trials if trial.fault and trial.fault.kind == kind]) for kind in KINDS]
    return [*kinds, ("All", trials)]


def print_detection(trials: Sequence[Trial]) -> None:
    def row(name: str, seen: Sequence[Trial]) -> list[object]:
        ours = [sum(not fails(trial) for trial in seen), rate(seen, fails), rate(seen, fails_at_once)]
        ours.append(rate(seen, lambda trial: fails(trial) or trial.is_caught_by_nodes))
        return [name, len(seen), *ours, *tolerance_rates(seen)]

    rows = [row(kind, visible(part)) for kind, part in by_kind(trials)]
    real = [trial for trial in visible(trials) if trial.subject.source in ("corpus", "composite")]
    rows.append(row("Those in corpus kernels and composites", real))
    rows.append(row("All, in ULP of the result's root mean square or more", visible(trials, 1)))
    table(
        [
            f"Over {VISIBLE_ULPS} ULP in float32",
            "Faults",
            "Missed",
            "Caught",
            "On the first draw",
            "`--each-node`",
            *TOLERANCES,
        ],
        rows,
    )
    table(
        ["Caught in kernels with float16 steps", "float32 results", "float16 results"],
        [
            [kind, *(count_of(visible_with_float16(part, dtype), fails) for dtype in ("float32", "float16"))]
            for kind, part in by_kind(trials)
        ],
    )


def names_it(trial: Trial, nodes: Iterable[Mapping[str, str]]) -> bool:
    return trial.fault is not None and [trial.fault.node] == list(dict.fromkeys(node["name"] for node in nodes))


def is_named_by_runner(trial: Trial) -> bool:
    return names_it(trial, trial.report["failing_nodes"])


def is_named_by_results(trial: Trial) -> bool:
    """As `--outputs` would, which has only the producers of the wrong results to name."""
    return names_it(trial, (result["producer"] for result in trial.report["results"] if result["verdict"] == "fail"))


def with_choice_of_nodes(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if fails(trial) and len(trial.subject.description.get("op_desc", [])) > 1]


def print_naming(trials: Sequence[Trial]) -> None:
    caught = with_choice_of_nodes(trials)
    table(
        ["Caught in kernels of several nodes", "The right node, and no other"],
        [
            ["From final results", f"{count_of(caught, is_named_by_results)}, {rate(caught, is_named_by_results)}"],
            [
                "With inner values from the runner",
                f"{count_of(caught, is_named_by_runner)}, {rate(caught, is_named_by_runner)}",
            ],
        ],
    )


def print_cases(title: str, trials: Iterable[Trial]) -> None:
    for trial in trials:
        fault = f", {trial.fault.kind} at {trial.fault.node}: {trial.fault.detail}" if trial.fault else ""
        ulps = "".join(f", {change[0]:.3g} ULP of {dtype}" for dtype, change in trial.changes.items())
        nodes = "".join(f", {node['op']} {node['name']}" for node in trial.report["failing_nodes"])
        problems = (result.get("problem") for result in trial.report["results"])
        cause = trial.refusal or trial.report["error"] or next(filter(None, problems), "")
        outcome = cause or f"{trial.verdict}, {trial.report['worst_ratio']:.3g} radii{nodes}"
        outcome += "; caught by --each-node" if trial.is_caught_by_nodes else ""
        print(f"{title}: {trial.subject.name}, seed {trial.report['seed']}{fault}{ulps}: {outcome}")
