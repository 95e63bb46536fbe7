"""The reference with its radius, plus the verdict, against the check that people run today."""

from __future__ import annotations

import numpy as np

from .cases import CorpusKernel, corpus_sample, numpy_kernel, stored
from .common import Options, best_of, blas_timer, timer
from .ratios import Ratios

PEER = "NumPy"


def time_kernel(kernel: CorpusKernel, rounds: int) -> list[float]:
    with stored(kernel.path) as case:
        inputs, results = list(case.arrays("in").values()), case.arrays("out")

        def with_numpy() -> list[bool]:
            expected = numpy_kernel().evaluate(kernel.parsed, inputs)
            with np.errstate(all="ignore"):
                return [bool(np.allclose(results[i], expected[i])) for i in kernel.parsed.judged()]

        return best_of(rounds, [case.verdict_seconds, (blas_timer if kernel.has_products else timer)(with_numpy)])


def bench(options: Options) -> None:
    """`msverify compare --inputs --outputs` on 50 kernels of the corpus, against NumPy op by op in the declared types,
    plus allclose. NumPy starts with its arrays in memory; msverify maps them from the page cache.
    """
    sample = corpus_sample(options, 50)
    ratios = Ratios(options, PEER)
    for kernel in sample:
        # NumPy computes float16 in software, so the two kinds differ tenfold.
        kinds = ["with float16" if kernel.has_float16 else "without float16"]
        kinds += [] if kernel.has_products else ["without matrix products"]
        ratios.add(kernel.label, *time_kernel(kernel, options.rounds), kinds=kinds)
    ratios.summarise(PEER, target="8")
    ratios.summarise(PEER, "without matrix products", target="none below 1.5")
    ratios.summarise(PEER, "with float16")
    ratios.summarise(PEER, "without float16")
