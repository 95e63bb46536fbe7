"""Times the search for a wrong layer in ResNet-18 on onnxruntime, against Polygraphy's comparison of all tensors.

Polygraphy needs two processes: one saves every tensor of the sound model, run without optimisations, and one compares
the suspect model with those. msverify needs one. Both get the same input.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .common import Options, best_of, run, test_helper, timer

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


def bench(options: Options) -> None:
    """Finding a 0.1% fault in one convolution of ResNet-18 on onnxruntime, against Polygraphy's comparison of all
    tensors, as whole processes. Downloads the model.
    """
    # Our scripts set this. For a user, Python keeps the adapter's bytecode, as pip has kept Polygraphy's.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    models = test_helper("real_models")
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

        steps = timer(save), timer(partial(compare, faulty)), timer(partial(verify, faulty))
        saving, comparing, verifying = best_of(options.rounds, steps)
        print(f"ResNet-18, with the weights of {layer.name} 0.1% too large")
        print(f"{'':<12}{'seconds':>8}{'flagged, faulty':>18}{'flagged, clean':>17}")
        for name, seconds, flagged in (
            ("Polygraphy", saving + comparing, [flagged_by_polygraphy(compare(each)) for each in (faulty, sound)]),
            ("msverify", verifying, [flagged_by_msverify(verify(each)) for each in (faulty, sound)]),
        ):
            print(f"{name:<12}{seconds:>8.2f}{flagged[0]:>18}{flagged[1]:>17}")
    both, second = (saving + comparing) / verifying, comparing / verifying
    print(f"ratio {both:.1f}, or {second:.1f} to Polygraphy's second process alone")
