"""Small ONNX models for tests, and onnxruntime's answers to them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from harness import ProgramTest


def value(name, shape, dtype="float32"):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def op(kind, inputs, outputs="y", **attrs):
    """Names are separated by commas."""
    return helper.make_node(kind, inputs.split(",") if inputs else [], outputs.split(","), **attrs)


def model(nodes, inputs, outputs=("y",), weights=None, opset=17, **parts):
    """An output that is only named declares no type."""
    outputs = [helper.make_empty_tensor_value_info(y) if isinstance(y, str) else y for y in outputs]
    stored = [
        array if isinstance(array, onnx.TensorProto) else numpy_helper.from_array(np.asarray(array), name)
        for name, array in (weights or {}).items()
    ]
    graph = helper.make_graph(nodes, "test", inputs, outputs, stored, **parts)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])


def onnxruntime_results(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


class OnnxTest(ProgramTest):
    def save(self, proto, name="m.onnx"):
        (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / name).write_bytes(proto.SerializeToString())
        return name

    def results(self, proto, feeds=None, *flags):
        if feeds:
            np.savez(self.dir / "feeds.npz", **feeds)
            flags = (*flags, "--inputs", "feeds.npz")
        self.msverify("run", self.save(proto), "-o", "out", *flags)
        return [np.load(self.dir / f"out/out{i}.npy") for i in range(len(proto.graph.output))]

    def assert_as_onnxruntime(self, proto, feeds=None, *flags):
        """On the given inputs, and the others as they are generated."""
        actual = self.results(proto, feeds, *flags)
        used = {x.name: np.load(self.dir / f"out/in{i}.npy") for i, x in enumerate(proto.graph.input)}
        for output, ours, theirs in zip(proto.graph.output, actual, onnxruntime_results(proto, used), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True, err_msg=output.name)
        return used
