"""How time and memory grow with ten times the nodes, the elements or the cases."""

from __future__ import annotations

import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .common import BIN, FAIL, MIB, PASS, UNDECIDED, Options, run
from .scaling_graphs import SHAPES, WRITERS, Outline, chain, composites, ladder

FACTOR = 10
LIMIT = 11
ELEMENTS = 2**21
CASES = 300
FORMATS = ("json", "junit", "csv", "markdown", "html")
CORRECT = (PASS, UNDECIDED)

# A child's peak memory counts from its parent's, so a small process starts the program.
LAUNCHER = """
import os, sys
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, 1, 0)])
_, status, usage = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""


@dataclass(frozen=True)
class Command:
    stage: str
    line: str  # It runs in the workload's folder, where data/ has inputs and results of another seed.
    statuses: tuple[int, ...] = (PASS,)


@dataclass(frozen=True)
class Workload:
    axis: str
    name: str
    size: int
    prepare: Callable[[Path, int], None]
    commands: list[Command]


@dataclass(frozen=True)
class Growth:
    label: str
    time: float
    memory: float


def measure(command: Command, folder: Path) -> tuple[float, int]:
    """CPU seconds and peak bytes. One thread works, since others that wait for it would spin."""
    program, *arguments = shlex.split(command.line)
    if program == "msverify" and arguments[0] != "report":
        arguments += ["--threads", "1"]
    launch = [sys.executable, "-I", "-S", "-c", LAUNCHER, str((BIN / program).resolve()), *arguments]
    done = subprocess.run(launch, cwd=folder, capture_output=True, text=True, check=True)
    status, seconds, peak = done.stdout.split()
    if int(status) not in command.statuses:
        sys.exit(f"{command.line} exited {status}\n{done.stderr[:2000]}")
    return float(seconds), int(peak)


def reporting(failing_run: str) -> list[Command]:
    flags = ["-v", *(f"--{name} report.{name}" for name in FORMATS)]
    return [Command("reporting", f"{failing_run} {flag}", (FAIL, UNDECIDED)) for flag in flags]


def running(graph: str) -> list[Command]:
    return [
        Command("running", f"msverify run {graph} -o written"),
        Command("running", f"msverify compare {graph} --runner emulate", CORRECT),
        Command("running", f"msverify compare {graph} --inputs data --outputs data", CORRECT),
    ]


def graph_commands(extension: str) -> list[Command]:
    graph = f"graph.{extension}"
    return [
        Command("reading", f"msconv inspect {graph}"),
        Command("checking", f"msconv check {graph} --json checked.json"),
        Command("expanding", f"msconv expand {graph} -o expanded.{extension}"),
        *(
            Command("converting", f"msconv convert {graph} -o converted.{other}", CORRECT)
            for other in WRITERS
            if other != extension
        ),
        *(Command("drawing", f"msconv inspect {graph} --format {picture}") for picture in ("dot", "svg")),
        *running(graph),
        *reporting(f"msverify compare {graph} --outputs data"),
    ]


def prepare_graph(shape: Callable[[int], Outline], extension: str, folder: Path, size: int) -> None:
    graph = folder / f"graph.{extension}"
    WRITERS[extension](shape(size), graph)
    run("msverify", "run", graph, "-o", folder / "data", "--seed", "1")


def of_elements(outline: Outline) -> Callable[[int], Outline]:
    return lambda elements: Outline(outline.inputs, outline.steps, outline.outputs, (elements // 256, 256))


def suite_commands() -> list[Command]:
    return [
        Command("checking", "msconv check suite --threads 1 --json checked.json"),
        Command("running", "msverify compare suite --runner emulate"),
        Command("running", "msverify compare suite --runner emulate --shard 1/2"),
        Command("running", "msverify golden record suite -o again.h5"),
        Command("running", "msverify golden check suite.h5"),
        Command("running", "msverify compare suite --inputs suite.h5 --outputs suite.h5"),
        *reporting("msverify compare suite --outputs data"),
        *reporting("msverify report merge part1.json part2.json"),
    ]


def prepare_suite(folder: Path, cases: int) -> None:
    prepare_graph(ladder, "json", folder, 4)
    (folder / "suite").mkdir()
    for i in range(cases):
        WRITERS["json"](ladder(4), folder / f"suite/{i}.json")
    run("msverify", "golden", "record", folder / "suite", "-o", folder / "suite.h5")
    for i in (1, 2):
        shard = ("--shard", f"{i}/2", "--json", folder / f"part{i}.json")
        run("msverify", "compare", folder / "suite", "--outputs", folder / "data", *shard, allowed=(FAIL,))


def workloads(nodes: int) -> Iterator[Workload]:
    for name, shape in SHAPES.items():
        for extension in WRITERS:
            prepare = partial(prepare_graph, shape, extension)
            yield Workload("nodes", f"{name}.{extension}", nodes, prepare, graph_commands(extension))
    commands = [*running("graph.json"), *reporting("msverify compare graph.json --outputs data")]
    for name, outline in {"chain": chain(4), "softmax": composites(5)}.items():
        yield Workload("elements", name, ELEMENTS, partial(prepare_graph, of_elements(outline), "json"), commands)
    yield Workload("cases", "suite", CASES, prepare_suite, suite_commands())


def grow(workload: Workload, options: Options) -> Iterator[tuple[str, Growth]]:
    """The stage and the growth of each command that --match leaves."""
    labels = {command: f"{workload.axis}, {workload.name}: {command.line}" for command in workload.commands}
    chosen = [command for command, label in labels.items() if options.match in label]
    if not chosen:
        return
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        workload.prepare(Path(small), workload.size)
        workload.prepare(Path(large), workload.size * FACTOR)
        for command in chosen:
            turns = [measure(command, Path(small)) + measure(command, Path(large)) for _ in range(options.rounds)]
            time, peak, large_time, large_peak = map(min, zip(*turns, strict=True))
            growth = Growth(labels[command], large_time / time, large_peak / peak)
            if options.verbose:
                print(
                    f"{large_time:>7.2f} s{growth.time:>6.1f}x{large_peak / MIB:>7.0f} MiB{growth.memory:>6.1f}x"
                    f"  {growth.label}",
                    flush=True,
                )
            yield command.stage, growth


def bench(options: Options) -> None:
    """How many times the CPU time and the peak memory of a whole process grow at ten times the nodes (from --nodes),
    the elements and the cases. The graphs have eight shapes and three formats. --match picks among the lines of -v."""
    by_stage: dict[tuple[str, str], list[Growth]] = {}
    for workload in workloads(options.nodes):
        for stage, growth in grow(workload, options):
            by_stage.setdefault((workload.axis, stage), []).append(growth)
    if not by_stage:
        sys.exit(f"no line has '{options.match}'")

    print(f"{'':<22}{'commands':>9}{'time, median':>14}{'worst':>7}{'memory, median':>16}{'worst':>7}")
    for (axis, stage), growths in by_stage.items():
        times, memories = [growth.time for growth in growths], [growth.memory for growth in growths]
        print(
            f"{axis:<10}{stage:<12}{len(growths):>9}{statistics.median(times):>14.1f}{max(times):>7.1f}"
            f"{statistics.median(memories):>16.1f}{max(memories):>7.1f}"
        )
    every = [growth for growths in by_stage.values() for growth in growths]
    misses = [growth for growth in every if max(growth.time, growth.memory) > LIMIT]
    print(f"{len(misses)} of {len(every)} grow more than {LIMIT} times [target: none]")
    for growth in misses:
        print(f"  time {growth.time:.1f}, memory {growth.memory:.1f}: {growth.label}")
