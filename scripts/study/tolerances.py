"""The checks that people run today. Each says whether it accepts a result, given the fp64 one rounded to its type."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from .arithmetic import Array


def within(rtol: float, atol: float) -> Callable[[Array, Array], bool]:
    return lambda error, golden: bool(np.all(np.abs(error) <= atol + rtol * np.abs(golden)))


def polygraphy(error: Array, golden: Array) -> bool:
    """An element is wrong only if it is over both limits."""
    return bool(np.all(np.abs(error) <= 1e-5 * np.maximum(1, np.abs(golden))))


def msprobe(error: Array, golden: Array) -> bool:
    """Its verdict on a graph's dump. A single element has no cosine."""
    largest = np.abs(error).max(initial=0)
    norms = np.linalg.norm(golden) * np.linalg.norm(golden + error)
    cosine = np.vdot(golden, golden + error).real / norms if golden.size > 1 and norms > 0 else 1
    return not ((cosine < 0.99 and largest > 0.001) or cosine < 0.9 or largest > 1)


TOLERANCES = {
    "allclose": within(1e-5, 1e-8),
    "AKG 1e-4": within(1e-4, 1e-4),
    "AKG 1e-3": within(1e-3, 1e-3),
    "Polygraphy": polygraphy,
    "msprobe": msprobe,
}


def wide(x: Array) -> Array:
    return x.ravel().astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def split_off_specials(actual: Array, expected: Array) -> tuple[Array, Array] | None:
    """The errors and the expected values where those are finite, or None if a NaN or an infinity is misplaced."""
    a, b = wide(actual), wide(expected)
    finite = np.isfinite(a) & np.isfinite(b)
    if finite.all():
        return a - b, b
    return (a[finite] - b[finite], b[finite]) if np.array_equal(a[~finite], b[~finite], equal_nan=True) else None


def alarms_of(pairs: Iterable[tuple[Array, Array]]) -> set[str]:
    alarms: set[str] = set()
    with np.errstate(all="ignore"):
        for actual, golden in pairs:
            parts = split_off_specials(actual, golden)
            alarms |= {name for name, accepts in TOLERANCES.items() if parts is None or not accepts(*parts)}
    return alarms


def ulps_between(faulty: Array, correct: Array) -> tuple[float, float]:
    """The largest change in ULP: of each element, and of each element or the root mean square, whichever is larger."""
    parts = split_off_specials(faulty, correct)
    if parts is None or not parts[0].any():
        return (np.inf, np.inf) if parts is None else (0, 0)
    change, size = map(np.abs, parts)
    limits = np.finfo(correct.dtype)

    def in_ulps(at: Array) -> float:
        exponents = np.frexp(np.maximum(at, float(limits.smallest_normal)))[1]
        return float(np.max(change / np.ldexp(float(limits.eps), exponents - 1)))

    return in_ulps(size), in_ulps(np.maximum(size, np.sqrt(np.mean(size**2))))
