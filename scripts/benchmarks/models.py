"""Times the reference, with a radius for every node's results, against onnx.reference.ReferenceEvaluator without."""

from __future__ import annotations

import importlib
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from .common import Options, run, test_helper

TOKENS = 128


def minilm_inputs(random: np.random.Generator) -> dict[str, Any]:
    ones = np.ones((1, TOKENS), "int64")
    return {"input_ids": random.integers(1000, 30000, ones.shape), "attention_mask": ones, "token_type_ids": 0 * ones}


def resnet18_inputs(random: np.random.Generator) -> dict[str, Any]:
    return {"input": random.standard_normal((1, 3, 224, 224), "float32")}


def columns(peer: float, ours: float) -> str:
    return f"{peer * 1e3:>14.0f}{ours * 1e3:>13.0f}{peer / ours:>7.1f}"


def time_model(path: Path, inputs: dict[str, Any], rounds: int) -> tuple[float, float]:
    evaluator = importlib.import_module("onnx.reference").ReferenceEvaluator(str(path))
    peer, ours = [], []
    with tempfile.TemporaryDirectory() as scratch:
        given = Path(scratch, "inputs.npz")
        np.savez(given, **inputs)
        # Taking turns spreads any other load over both sides.
        for _ in range(rounds):
            start = time.perf_counter()
            evaluator.run(None, inputs)
            peer.append(time.perf_counter() - start)
            time.sleep(0.3)  # NumPy's threads spin for a while after their last product.
            report = run("msverify", "compare", path, "--inputs", given, "--runner", "reference", "--json", "-")
            (case,) = json.loads(report)["cases"]
            ours.append(case["seconds"])
    nodes, elements = case["node_by_node"]["nodes"], sum(y["sharpness"]["elements"] for y in case["results"])
    print(f"{nodes:>7}{elements:>11}{columns(min(peer), min(ours))}")
    return min(peer), min(ours)


def bench(options: Options) -> None:
    """MiniLM and ResNet-18: the reference with radii and a verdict for every node, against ReferenceEvaluator with
    neither. Loading the model counts on neither side. Downloads both.
    """
    models = test_helper("real_models")
    random = np.random.default_rng(0)
    print(f"{'model':<16}{'nodes':>7}{'elements':>11}{'evaluator ms':>14}{'msverify ms':>13}{'ratio':>7}")
    times = []
    for name, path, inputs in (
        (f"MiniLM, 1x{TOKENS}", models.minilm(), minilm_inputs(random)),
        ("ResNet-18", models.resnet18(), resnet18_inputs(random)),
    ):
        print(f"{name:<16}", end="", flush=True)
        times.append(time_model(path, inputs, options.rounds))
    peer, ours = zip(*times, strict=True)
    print(f"{'both':<34}{columns(sum(peer), sum(ours))}")
