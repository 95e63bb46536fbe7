"""What a second thread gains."""

from __future__ import annotations

import sys
from functools import partial

from .cases import Operator, sample_of, stored
from .common import CORES, Options, best_of
from .products import convolution, matrix_product
from .ratios import Ratios

PEER = "one thread"
ACTIVATIONS = (4096, 1024)
COMPUTE_BOUND = (
    matrix_product(1024, 1024, 1024).operator,
    convolution(8, 64, 56, 64, 3).operator,
    Operator("GeLU", "GeLU", [ACTIVATIONS]),
    Operator("GeLUGrad", "GeLUGrad", [ACTIVATIONS] * 3),
    Operator("Erf", "Erf", [ACTIVATIONS]),
    Operator("Softmax", "Softmax", [ACTIVATIONS], {"axis": [-1]}),
)


def bench(options: Options) -> None:
    """Compute-bound operators, with radius and verdict, on two threads against one."""
    if CORES < 2:
        sys.exit("the section threads needs two cores")
    sample = sample_of(COMPUTE_BOUND, options)
    ratios = Ratios(options, PEER)
    for operator in sample:
        with stored(operator.graph()) as case:
            timers = [partial(case.verdict_seconds, "--threads", count) for count in ("2", "1")]
            ratios.add(operator.label, *best_of(options.rounds, timers))
    ratios.summarise(PEER, target="1.7")
