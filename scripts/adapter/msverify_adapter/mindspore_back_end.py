"""Runs a kernel or a single operator in MindSpore's eager mode, and a MindIR model in its graph mode."""

from __future__ import annotations

import functools
import os
import platform
import sys
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .case import Array, Case, Json, Node, Port, Refusal, ports
from .mindspore_calls import Tensor, array_of, call_operator, reshape, tensor_of, type_name
from .mindspore_primitives import ASSIGNMENTS, RULES, align_with_tiles, cast

DEVICE_VARIABLE = "MSVERIFY_MINDSPORE_DEVICE"


@functools.cache
def select_device() -> str:
    """MindSpore's own default is Ascend where it finds CANN. A GPU is used only on request."""
    device = os.environ.get(DEVICE_VARIABLE) or ("Ascend" if ms.get_context("device_target") == "Ascend" else "CPU")
    try:
        ms.set_context(mode=ms.PYNATIVE_MODE, device_target=device)
        ops.Neg()(ms.Tensor(np.ones(1, "float32"))).asnumpy()
    except Exception as error:
        raise Refusal(f"MindSpore cannot compute on '{device}'; {DEVICE_VARIABLE} chooses the device") from error
    return device


def ascend_chip() -> str:
    context = ms._c_expression.MSContext.get_instance()
    return str(context.get_ascend_soc_version()) if hasattr(context, "get_ascend_soc_version") else "ascend910"


def describe() -> Json:
    device = select_device()
    return {
        "software": f"MindSpore {ms.__version__}",
        "device": device,
        "release": ms.__version__,
        "chip": ascend_chip() if device == "Ascend" else device.lower(),
        "details": {"Python": f"{platform.python_version()}, {sys.executable}", "NumPy": np.__version__},
    }


def as_declared(tensor: Tensor, port: Port, node: Node) -> Tensor:
    dtype, shape = type_name(tensor), tuple(tensor.shape)
    # Releases differ on the type of an index, and some kernels keep a norm's statistics in float32.
    is_index = node.family in ("pooling", "statistics") and {dtype, port.dtype} == {"int32", "int64"}
    is_statistic = node.family == "normalisation" and port != node.result and dtype == "float32"
    if is_index or is_statistic:
        tensor, dtype = cast(tensor, port.dtype), port.dtype
    if dtype != port.dtype or (shape or (1,)) != (port.shape or (1,)):
        raise Refusal(f"it gives {dtype}{list(shape)}, and must give {port.dtype}{list(port.shape)}")
    return reshape(tensor, port.shape)


class Interpreter:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.kernel = case.kernel()
        self.inputs = ports(self.kernel["input_desc"])
        self.nodes = [case.node(desc) for desc in self.kernel["op_desc"]]
        self.values = {port.name: tensor_of(array, port.dtype) for port, array in zip(self.inputs, case.inputs)}
        self.overwritten = {self.inputs[each["input"]].name for each in case.results if each["input"] is not None}
        self.outputs = ports([self.kernel["output_desc"]])
        self.needed = {port.name for port, result in zip(self.outputs, case.results) if not result["fake"]}
        self.needed |= {port.name for node in self.nodes for port in node.inputs}

    def operand(self, port: Port) -> Tensor:
        return self.values[port.name] if port.value is None else tensor_of(port.constant(), port.dtype)

    def call_in_place(self, node: Node, operands: list[Tensor]) -> list[Tensor]:
        """An operator can overwrite only a Parameter. Each is a copy, since other tensors may share the memory."""
        parameters = {
            port.name: ms.Parameter(tensor_of(array_of(operand).copy(), port.dtype), name=f"operand{i}")
            for i, (port, operand) in enumerate(zip(node.inputs, operands))
            if port.name in self.overwritten and port.value is None
        }
        results = call_operator(node, [parameters.get(port.name, x) for port, x in zip(node.inputs, operands)])
        for result in results:
            array_of(result)  # Waits for the operator.
        for port in node.inputs:
            if port.name in parameters:
                self.values[port.name] = tensor_of(array_of(parameters[port.name]).copy(), port.dtype)
        return results

    def results_of(self, node: Node) -> list[Tensor]:
        operands = [self.operand(port) for port in node.inputs]
        if node.op in ASSIGNMENTS:
            self.values[node.inputs[0].name], result = ASSIGNMENTS[node.op](node, operands)
            return [result]
        if node.family == "elementwise":
            operands = align_with_tiles(node, operands)
        if node.op in RULES:
            results = RULES[node.op](node, operands)
            return results if isinstance(results, list) else [results]
        if node.is_primitive:
            return call_operator(node, operands)
        if len({port.is_tiled for port in node.inputs}) > 1 or (node.inputs[0].is_tiled and node.settings):
            raise Refusal("MindSpore takes no FRACTAL_NZ operands here; `msconv expand` gives a kernel that runs")
        return self.call_in_place(node, operands)

    def run(self) -> list[Array | None]:
        for node in self.nodes:
            try:
                results = self.results_of(node)
                for position, port in enumerate(node.outputs):
                    if port.name not in self.needed:
                        continue
                    if position >= len(results):
                        raise Refusal(f"it gives {len(results)} results, and must give {len(node.outputs)}")
                    self.values[port.name] = as_declared(results[position], port, node)
                    array_of(self.values[port.name])  # Operators run in the background, and would blame a later one.
            except Exception as error:
                raise Refusal(f"{node.result.name} ({node.op})") from error
        outputs = [self.operand(port) if port.name in self.needed else None for port in self.outputs]
        tensors = self.case.gather(outputs, [self.values[port.name] for port in self.inputs])
        return [None if tensor is None else array_of(tensor) for tensor in tensors]


def flatten(outputs: Any) -> list[Tensor]:
    return [leaf for each in outputs for leaf in flatten(each)] if isinstance(outputs, (tuple, list)) else [outputs]


def run_model(case: Case) -> list[Array | None]:
    ms.set_context(mode=ms.GRAPH_MODE)
    model = nn.GraphCell(ms.load(case.model))
    inputs = [tensor_of(array, entry["dtype"]) for array, entry in zip(case.inputs, case.manifest["inputs"])]
    return [array_of(output) for output in flatten(model(*inputs))]


def run(case: Case) -> list[Array | None]:
    select_device()
    return Interpreter(case).run() if case.model is None else run_model(case)
