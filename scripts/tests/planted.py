"""Suites of one-node kernels whose results are wrong in a chosen way."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from graphs import stored
from harness import elementwise

Fault = Callable[[np.ndarray], np.ndarray]

# For `compare`, after the files.
OWN_DATA = ("--inputs", "{dir}/{name}.npz", "--outputs", "{dir}/{name}.npz")


def wrong_at(*places, by: float = 1.0) -> Fault:
    """Each place is an index, as np.s_ gives it."""

    def fault(right: np.ndarray) -> np.ndarray:
        result = right.copy()
        for place in places:
            result[place] = right[place] + by
        return result

    return fault


def flat(fault: Fault) -> Fault:
    return lambda right: fault(right.reshape(-1)).reshape(right.shape)


def outside_of(inside) -> Fault:
    def fault(right: np.ndarray) -> np.ndarray:
        result = right + 1
        result[inside] = right[inside]
        return result

    return fault


def plant(path: Path, shape, fault: Fault | None = None, dtype: str = "float32", seed: int = 0) -> None:
    """Writes z = x + y as `path`, and beside it the inputs with what `fault` makes of the right result."""
    random = np.random.default_rng(seed)
    x, y = (stored(random.uniform(-1, 1, shape) * (100 if "int" in dtype else 1), dtype) for _ in range(2))
    right = stored(x + y, dtype)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(elementwise("Add", shape, dtype)))
    result = right if fault is None else stored(np.reshape(fault(right), shape), dtype)
    np.savez(path.with_suffix(".npz"), in0=x, in1=y, out0=np.ascontiguousarray(result))


def plant_suite(folder: Path, cases: int) -> None:
    """Two of three cases fail, in several ways and by different amounts."""
    for i in range(cases):
        by = 0.001 * (1 + i * 37 % 1009)
        faults = [None, wrong_at(np.s_[..., 16:], by=by), wrong_at(np.s_[:, 2], by=by)]
        faults += [None, outside_of(np.s_[..., 1:-1, 1:-1]), lambda right, by=by: right * (1 + by)]
        plant(folder / f"fused_add_{i}.json", (1, 4, 12, 19), faults[i % len(faults)], seed=i)
