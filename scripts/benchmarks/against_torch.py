"""The reference with its radius, plus the verdict, against a reference in PyTorch."""

from __future__ import annotations

from functools import partial

from .cases import corpus_sample, stored
from .common import SHARED, Options, best_of
from .ratios import Ratios
from .torch_process import torch_process

PEER = "PyTorch in fp64"


def bench(options: Options) -> None:
    """The same kernels against PyTorch op by op in fp64, plus assert_close. MSVERIFY_TORCH may name a Python that has
    PyTorch; otherwise one is installed in the user's cache.
    """
    with torch_process() as torch:
        known = set(torch.ask("operators"))
        sample = corpus_sample(options, 50, lambda kernel: kernel.operators <= known)
        ratios = Ratios(options, PEER)
        for kernel in sample:
            with stored(kernel.path) as case:
                torch.ask("load_kernel", str(SHARED / "tools"), str(case.path), str(case.folder))
                times = best_of(options.rounds, [case.verdict_seconds, partial(torch.seconds, "check_kernel")])
            ratios.add(kernel.label, *times)
    ratios.summarise(PEER, target="4")
