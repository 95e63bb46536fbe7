"""Two published models as ONNX files, fetched from Hugging Face and kept in the user's cache."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "msverify" / "models"


def minilm():
    """Xenova/all-MiniLM-L6-v2. Its inputs are int64 [batch_size, sequence_length]."""
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", local_dir=CACHE / "minilm"))


def resnet18():
    """timm/resnet18.a1_in1k, as the 49 nodes that PyTorch's exporter writes: batch norms are folded, and the input is
    float32 [1, 3, 224, 224]. MSVERIFY_RESNET18 may name a file from the exporter itself, which needs 2 GB of packages.
    """
    if "MSVERIFY_RESNET18" in os.environ:
        return Path(os.environ["MSVERIFY_RESNET18"])
    path = CACHE / "resnet18.onnx"
    if not path.exists():
        weights = read_safetensors(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(ResNet18(weights).model().SerializeToString())
        partial.replace(path)
    return path


def weighted_products(model):
    """The nodes that multiply by a matrix or a kernel of weights, which is their second input."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [
        node for node in model.graph.node if node.op_type in ("Conv", "MatMul", "Gemm") and node.input[1] in weights
    ]


def with_faults(model, nodes):
    """The encoded model, with the weights of these nodes 0.1% too large."""
    faulty = onnx.ModelProto()
    faulty.CopyFrom(model)
    names = {node.input[1] for node in nodes}
    for tensor in faulty.graph.initializer:
        if tensor.name in names:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(1.001), tensor.name))
    return faulty.SerializeToString()


def read_safetensors(path):
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]], "<f4").reshape(
            entry["shape"]
        )
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


class ResNet18:
    def __init__(self, weights):
        self.weights, self.nodes, self.initializers = weights, [], []

    def node(self, scope, op, *inputs, result=None, **attrs):
        name = f"{scope}/{op}"
        self.nodes.append(helper.make_node(op, inputs, [result or f"{name}_output_0"], name, **attrs))
        return self.nodes[-1].output[0]

    def weight(self, name, array):
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def conv(self, x, conv, norm, stride):
        w = self.weights
        scale = w[f"{norm}.weight"] / np.sqrt(w[f"{norm}.running_var"] + np.float32(1e-5))
        kernel = w[f"{conv}.weight"] * scale[:, None, None, None]
        bias = w[f"{norm}.bias"] - w[f"{norm}.running_mean"] * scale
        operands = x, self.weight(f"{conv}.weight", kernel), self.weight(f"{conv}.bias", bias)
        size = kernel.shape[-1]
        geometry = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        return self.node("/" + conv.replace(".", "/"), "Conv", *operands, **geometry)

    def block(self, x, name, stride):
        scope = "/" + name.replace(".", "/")
        y = self.node(f"{scope}/act1", "Relu", self.conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node(f"{scope}/act2", "Relu", self.node(scope, "Add", y, x))

    def model(self):
        x = self.node("/act1", "Relu", self.conv("input", "conv1", "bn1", 2))
        x = self.node("/maxpool", "MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
        for layer in range(1, 5):
            x = self.block(self.block(x, f"layer{layer}.0", 1 if layer == 1 else 2), f"layer{layer}.1", 1)
        x = self.node("/global_pool", "Flatten", self.node("/global_pool", "GlobalAveragePool", x))
        dense = (self.weight(name, self.weights[name]) for name in ("fc.weight", "fc.bias"))
        self.node("/fc", "Gemm", x, *dense, result="logits", transB=1)
        inputs = [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, [1, 3, 224, 224])]
        outputs = [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 1000])]
        graph = helper.make_graph(self.nodes, "resnet18", inputs, outputs, self.initializers)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
