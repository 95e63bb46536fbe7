"""Calls a MindSpore primitive, layer or sparse method by its name, with arguments that its signature asks for."""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .case import Array, Json, Node, Refusal

Tensor = Any

# Gradients and newer primitives are not exported by mindspore.ops.
PRIMITIVE_MODULES = (
    "operations",
    *(f"operations.{name}_ops" for name in ("nn", "array", "math", "_grad", "_inner", "_csr")),
    "auto_generate.gen_ops_prim",
)
TYPE_ATTRIBUTES = ("dtype", "argmax_type", "output_type")
# A layer's parameters follow its data in this order.
PARAMETERS = ("gamma", "beta", "moving_mean", "moving_variance", "embedding_table", "weight", "bias")
SPARSE_CLASSES = {"COOTensor": ("indices", "values"), "CSRTensor": ("indptr", "indices", "values")}
SPARSE_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
}


def type_of(name: str) -> Any:
    found = getattr(ms, "bool_" if name == "bool" else name, None)
    if found is None:
        raise Refusal(f"MindSpore {ms.__version__} has no type {name}")
    return found


def type_name(tensor: Tensor) -> str:
    return str(tensor.dtype).lower()


def tensor_of(array: Array, dtype: str) -> Tensor:
    """NumPy has no bfloat16, so that comes and goes as float32."""
    return ops.Cast()(ms.Tensor(array), type_of(dtype)) if dtype == "bfloat16" else ms.Tensor(array)


def array_of(tensor: Tensor) -> Array:
    if not hasattr(tensor, "asnumpy"):
        return np.asarray(tensor)
    return (ops.Cast()(tensor, ms.float32) if type_name(tensor) == "bfloat16" else tensor).asnumpy()


def reshape(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    return tensor if tuple(tensor.shape) == tuple(shape) else ops.Reshape()(tensor, tuple(shape))


def missing(name: str) -> Refusal:
    return Refusal(f"MindSpore {ms.__version__} has no {name} to call; `msconv expand` gives a kernel of primitives")


@functools.cache
def find_primitive(name: str) -> Any:
    for module_name in PRIMITIVE_MODULES:
        try:
            module = importlib.import_module(f"mindspore.ops.{module_name}")
        except ImportError:
            continue
        if inspect.isclass(getattr(module, name, None)):
            return getattr(module, name)
    raise missing(name)


def argument(name: str, value: Any, default: Any = None) -> Any:
    if isinstance(value, list):
        return tuple(argument("", each) for each in value)
    if name in TYPE_ATTRIBUTES and isinstance(value, str):
        return type_of(value)
    if value in ("nan", "inf", "-inf") or (type(value) is int and (isinstance(default, float) or name == "max_norm")):
        return float(value)
    return value


def take_arguments(function: Callable[..., Any], attrs: Json) -> Json:
    """Removes from `attrs` those that the function has a parameter for. Files carry others, which mean nothing."""
    parameters = inspect.signature(function).parameters
    return {name: argument(name, attrs.pop(name), parameters[name].default) for name in parameters if name in attrs}


def call_primitive(node: Node, operands: list[Tensor]) -> Any:
    primitive = find_primitive(node.op.removeprefix("ms."))
    attrs = dict(node.attrs)
    if "format" in attrs or (node.family == "normalisation" and node.inputs and node.inputs[0].layout == "NHWC"):
        attrs.setdefault("data_format", "NHWC" if node.inputs[0].layout == "NHWC" else attrs["format"])
    instance = primitive(**take_arguments(primitive.__init__, attrs))
    arguments = list(operands)
    for name, position in node.settings.items():
        if name in attrs:
            arguments.insert(position, argument(name, attrs.pop(name)))
    return instance(*arguments, **take_arguments(primitive.__call__, attrs))


def load_parameters(layer: Any, tensors: list[Tensor]) -> None:
    """Replaces the parameters, so that they keep the types of `tensors`."""
    owner = next((cell for _, cell in layer.cells_and_names() if cell._params), layer)
    names = [name for name in PARAMETERS if owner._params.get(name) is not None]
    if len(names) < len(tensors):
        raise Refusal(f"the layer has {len(names)} parameters, and {len(tensors)} are given")
    for name, tensor in zip(names, tensors):
        setattr(owner, name, tensor if isinstance(tensor, ms.Parameter) else ms.Parameter(tensor, name=name))


def call_layer(node: Node, operands: list[Tensor]) -> Any:
    name = node.op.removeprefix("nn.")
    layer_class = getattr(nn, name, None) or getattr(getattr(getattr(ms, "mint", None), "nn", None), name, None)
    if layer_class is None:
        raise missing(node.op)
    attrs = dict(node.attrs)
    data, *others = operands
    takes_samples = "_random_samples" in inspect.signature(layer_class.__init__).parameters
    samples = {"_random_samples": others.pop()} if takes_samples and others else {}
    layer = layer_class(**take_arguments(layer_class.__init__, attrs), **samples)
    if node.family == "pooling":
        return layer(data, *others, **take_arguments(layer.construct, attrs))
    load_parameters(layer, others)
    return layer(data)


def call_sparse_method(node: Node, operands: list[Tensor]) -> Any:
    class_name, _, method = node.op.partition(".")
    count = len(SPARSE_CLASSES[class_name])

    def sparse(components: list[Tensor], shape: Any) -> Any:
        return getattr(ms, class_name)(*components, tuple(shape))

    tensor, rest = sparse(operands[:count], node.attrs["shape"]), operands[count:]
    if len(rest) >= count:
        rest = [sparse(rest[:count], node.attrs.get("other_shape", node.attrs["shape"])), *rest[count:]]
    if method in SPARSE_OPERATORS and len(rest) <= 1:
        return SPARSE_OPERATORS[method](tensor, *rest)
    settings = [argument(name, node.attrs[name]) for name in ("axis", "dtype") if name in node.attrs]
    return getattr(tensor, method)(*rest, *settings)


def components(result: Any) -> list[Tensor]:
    if isinstance(result, (tuple, list)):
        return [tensor for each in result for tensor in components(each)]
    for class_name, fields in SPARSE_CLASSES.items():
        if isinstance(result, getattr(ms, class_name)):
            return [getattr(result, field) for field in fields]
    return [result]


def call_operator(node: Node, operands: list[Tensor]) -> list[Tensor]:
    if node.op.startswith("nn."):
        return components(call_layer(node, operands))
    if node.op.partition(".")[0] in SPARSE_CLASSES:
        return components(call_sparse_method(node, operands))
    return components(call_primitive(node, operands))
