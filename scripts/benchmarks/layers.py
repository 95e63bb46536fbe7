"""Pooling, padding and layer norm with a radius, against PyTorch without one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .cases import Operator, Shape, sample_of, stored
from .common import Options, best_of
from .ratios import Ratios
from .torch_process import torch_process

PEER, READY = "PyTorch in fp64", "PyTorch on fp64 inputs"
POOLING, PADDING, NORM = "pooling", "padding", "layer norm"


@dataclass(frozen=True)
class Layer:
    operator: Operator
    kind: str
    function: str  # Of torch.nn.functional, which takes the input, `arguments`, and then any weights.
    arguments: Sequence[Any]

    @property
    def label(self) -> str:
        return self.operator.label


def operator(name: str, detail: str, shapes: Sequence[Shape], attrs: dict[str, Any]) -> Operator:
    return Operator(f"{name} {detail}, {'x'.join(map(str, shapes[0]))}", f"nn.{name}", shapes, attrs)


def pool(name: str, function: str, shape: Shape, size: int, stride: int, padding: int) -> Layer:
    attrs = {"kernel_size": size, "stride": stride, "pad_mode": "pad", "padding": padding}
    return Layer(operator(name, f"{size}/{stride}", [shape], attrs), POOLING, function, [size, stride, padding])


def adaptive_mean(shape: Shape, size: int) -> Layer:
    mean = operator("AdaptiveAvgPool2d", f"to {size}", [shape], {"output_size": size})
    return Layer(mean, POOLING, "adaptive_avg_pool2d", [size])


def pad(name: str, mode: str, shape: Shape, width: int) -> Layer:
    return Layer(operator(name, f"by {width}", [shape], {"padding": width}), PADDING, "pad", [[width] * 4, mode])


def layer_norm(*shape: int) -> Layer:
    last = list(shape[-1:])
    norm = operator("LayerNormExt", "of rows", [shape, last, last], {"normalized_shape": last})
    return Layer(norm, NORM, "layer_norm", [last])


# Layers of ResNet, VGG, DenseNet, Inception, C3D and BERT. PyTorch gets fresh pages for each tensor over 32 MiB, which
# slows it, so some batches are below that and some above.
LAYERS = (
    pool("MaxPool2d", "max_pool2d", (8, 64, 112, 112), 3, 2, 1),
    pool("MaxPool2d", "max_pool2d", (2, 128, 112, 112), 2, 2, 0),
    pool("MaxPool2d", "max_pool2d", (16, 512, 14, 14), 3, 1, 1),
    pool("MaxPool3d", "max_pool3d", (1, 64, 16, 56, 56), 2, 2, 0),
    pool("AvgPool2d", "avg_pool2d", (16, 128, 56, 56), 2, 2, 0),
    pool("AvgPool2d", "avg_pool2d", (8, 192, 35, 35), 3, 1, 1),
    adaptive_mean((32, 2048, 7, 7), 1),
    adaptive_mean((16, 512, 28, 28), 6),
    pad("ZeroPad2d", "constant", (8, 64, 112, 112), 1),
    pad("ZeroPad2d", "constant", (32, 512, 14, 14), 1),
    pad("ReflectionPad2d", "reflect", (2, 64, 128, 128), 3),
    pad("ReplicationPad2d", "replicate", (16, 128, 56, 56), 2),
    layer_norm(32, 128, 768),
    layer_norm(4, 512, 4096),
)


def bench(options: Options) -> None:
    """Pooling, padding and layer norm in float32, with radius and verdict, against PyTorch's operator in fp64 with
    neither: from the same float32 inputs, and from inputs that are fp64 already.
    """
    sample = sample_of(LAYERS, options)
    with torch_process() as torch:
        ratios = Ratios(options, PEER, READY)
        for layer in sample:
            with stored(layer.operator.graph()) as case:
                torch.ask("load_layer", layer.function, layer.arguments, str(case.folder))
                peers = partial(torch.seconds, "widen_and_run_layer"), partial(torch.seconds, "run_layer")
                ratios.add(layer.label, *best_of(options.rounds, [case.verdict_seconds, *peers]), kinds=[layer.kind])
    for kind in (POOLING, PADDING, NORM):
        ratios.summarise(PEER, kind, target="1")
    ratios.summarise(READY)
