"""Times the search for a wrong layer in ResNet-18 on onnxruntime, against Polygraphy's comparison of all tensors.

Polygraphy needs two processes: one saves every tensor of the sound model, run without optimisations, and one compares
the suspect model with those. msverify needs one. Both get the same input.
"""

from __future__ import annotations

import importlib
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

FAULTY_LAYER = 10


def polygraphy(model: Path, *arguments: str | Path) -> str:
    program = Path(sys.executable).with_name("polygraphy")
    command = [program, "run", model, "--onnxrt", "--onnx-outputs", "mark", "all", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0 and "Accuracy Summary" not in done.stdout:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def flagged_by_polygraphy(log: str) -> str:
    verdicts = re.findall(r"(PASSED|FAILED) \| Output: ", log)
    return f"{verdicts.count('FAILED')} of {len(verdicts)}"


def flagged_by_msverify(report: str) -> str:
    (case,) = json.loads(report)["cases"]
    return f"{sum(result['verdict'] != 'pass' for result in case['results'])} of {len(case['results'])}"


def best_times(steps: list[Callable[[], str]], rounds: int) -> list[float]:
    """Taking turns spreads any other load over all steps."""
    seconds: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds):
        for step, times in zip(steps, seconds, strict=True):
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
    return [min(times) for times in seconds]


def bench(rounds: int, run: Callable[..., str]) -> None:
    sys.path.insert(0, str(Path(__file__).parent / "tests"))
    models = importlib.import_module("real_models")
    sound: Path = models.resnet18()
    model: Any = importlib.import_module("onnx").load(sound)
    layer = models.weighted_products(model)[FAULTY_LAYER]
    feed = {"input": np.random.default_rng(0).standard_normal((1, 3, 224, 224), "float32")}
    with tempfile.TemporaryDirectory() as scratch:
        faulty, ours, theirs, saved = (Path(scratch, name) for name in ("m.onnx", "in0.npy", "in.json", "out.json"))
        faulty.write_bytes(models.with_faults(model, [layer]))
        np.save(ours, feed["input"])
        importlib.import_module("polygraphy.json").save_json([feed], str(theirs))

        def save() -> str:
            plain = "--graph-optimization-level", "ORT_DISABLE_ALL"
            return polygraphy(sound, "--load-inputs", theirs, *plain, "--save-outputs", saved)

        def compare(suspect: Path) -> str:
            return polygraphy(suspect, "--load-inputs", theirs, "--load-outputs", saved)

        def verify(suspect: Path) -> str:
            runner = "--runner", f"onnxruntime:{sys.executable}", "--runner-model", suspect
            return run("msverify", "compare", sound, *runner, "--inputs", scratch, "--json", "-", allowed=(0, 1))

        saving, comparing, verifying = best_times([save, partial(compare, faulty), partial(verify, faulty)], rounds)
        print(f"ResNet-18, with the weights of {layer.name} 0.1% too large")
        print(f"{'':<12}{'seconds':>8}{'flagged, faulty':>18}{'flagged, clean':>17}")
        for name, seconds, flagged in (
            ("Polygraphy", saving + comparing, [flagged_by_polygraphy(compare(each)) for each in (faulty, sound)]),
            ("msverify", verifying, [flagged_by_msverify(verify(each)) for each in (faulty, sound)]),
        ):
            print(f"{name:<12}{seconds:>8.2f}{flagged[0]:>18}{flagged[1]:>17}")
    both, second = (saving + comparing) / verifying, comparing / verifying
    print(f"ratio {both:.1f}, or {second:.1f} to Polygraphy's second process alone")
