"""PyTorch and onnxruntime as back ends. As a program, it runs PyTorch's trials in the interpreter that has it."""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.common import FAIL, PASS, ROOT, run

from .arithmetic import AVERAGE_POOLS, MORE_FUNCTIONS, Array, Evaluator, Op, Rule
from .trials import BackEnd, Case, Trial, judge


def onnxruntime_back_end(case: Case) -> list[Array]:
    """Runs what `msconv convert` makes of the graph, as the runner of that name does."""
    import onnxruntime

    model = case.directory / "more" / "graph.onnx"
    run("msconv", "convert", case.directory / "graph.json", "-o", model, "--no-verify", allowed=(PASS, FAIL))
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {port.name: x.reshape(port.shape) for port, x in zip(session.get_inputs(), case.inputs, strict=True)}
    results = zip(session.run(None, feeds), case.primitives.results(), strict=True)
    return [np.resize(y, declared["shape"]) for y, declared in results]


def torch_back_end() -> BackEnd:
    """Op by op, but a single composite that PyTorch has is one call."""
    import torch
    from torch.nn import functional

    from benchmarks import torch_worker

    def on_arrays(rule: Callable[[Op, Sequence[Any]], Any]) -> Rule:
        return lambda op, xs: rule(op, [torch.from_numpy(np.array(x)) for x in xs]).numpy()

    def average_pool(op: Op, xs: Sequence[Any]) -> Any:
        attrs = {key: value for key, value in op.attrs.items() if key != "pad_mode"}
        return getattr(functional, f"avg_pool{xs[0].dim() - 2}d")(xs[0], **attrs)

    def product(op: Op, xs: Sequence[Any]) -> Any:
        """PyTorch has no float32 result for float16 operands."""
        return torch_worker.matmul(op, [x.float() for x in xs] if op.outputs[0]["data_type"] == "float32" else xs)

    def only_axis(op: Op) -> int:
        (axis,) = np.ravel(op.attrs.get("axis", -1))
        return int(axis)

    torch.set_num_threads(1)
    whole: dict[str, Callable[[Op, Sequence[Any]], Any]] = {
        "GeLU": lambda op, xs: functional.gelu(xs[0], approximate="tanh"),
        "LogSoftmax": lambda op, xs: functional.log_softmax(xs[0], only_axis(op)),
        "Sigmoid": lambda op, xs: torch.sigmoid(xs[0]),
        "SiLU": lambda op, xs: functional.silu(xs[0]),
        "Softmax": lambda op, xs: functional.softmax(xs[0], only_axis(op)),
        "Softplus": lambda op, xs: functional.softplus(xs[0]),
    }
    rules = torch_worker.RULES | whole | dict.fromkeys(AVERAGE_POOLS, average_pool)
    rules |= dict.fromkeys(("MatMul", "BatchMatMul"), product)
    rules |= {name: torch_worker.elementwise(getattr(torch, function)) for name, function in MORE_FUNCTIONS.items()}
    evaluator = Evaluator({name: on_arrays(rule) for name, rule in rules.items()})

    def back_end(case: Case) -> list[Array]:
        kernel = case.whole()
        is_plain = not any(map(torch_worker.is_tiled, kernel.inputs))
        return evaluator(kernel if is_plain and kernel.ops[0].name in whole else case.primitives, case.inputs)

    return back_end


def judge_torch(trials: list[Trial], seed: int, python: str) -> list[Trial]:
    request = pickle.dumps((trials, seed))
    done = subprocess.run(
        [python, "-m", __name__], cwd=ROOT / "scripts", input=request, stdout=subprocess.PIPE, check=True
    )
    return list(pickle.loads(done.stdout))


if __name__ == "__main__":
    asked, first_seed = pickle.load(sys.stdin.buffer)
    pickle.dump(judge(asked, torch_back_end(), first_seed), sys.stdout.buffer)
