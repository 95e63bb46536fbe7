"""Runs the programs beside the stand-in for AscendCL, which stand_in/state.h describes."""

import json
import os
import unittest
from unittest import mock

from harness import BIN, ProgramTest

STAND_IN = BIN.parent / "tests" / "stand_in"


@unittest.skipUnless(STAND_IN.is_dir(), "the stand-in is built only with MSVERIFY_TESTS")
class StandInTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.log = self.dir / "calls.log"
        self.enterContext(mock.patch.dict(os.environ))
        for variable in ("LD_LIBRARY_PATH", "ASCEND_HOME_PATH"):
            os.environ.pop(variable, None)
        os.environ.update(ASCEND_TOOLKIT_HOME=str(STAND_IN / "cann8"), STAND_IN_LOG=str(self.log))

    def take_log(self):
        """What was logged since the last call, by kind. No rule may have been broken."""
        entries = [json.loads(line) for line in self.log.read_text().splitlines()]
        self.log.unlink()
        kinds = ("call", "op", "copy", "device", "precision_mode", "leaks", "broken")
        log = {kind: [entry for entry in entries if kind in entry] for kind in kinds}
        self.assertEqual(log["broken"], [])
        return log

    def clean_log(self):
        """The same, where every process must also have ended in order with nothing leaked."""
        log = self.take_log()
        processes = {entry["pid"] for entry in log["call"]}
        self.assertEqual({entry["pid"]: entry["leaks"] for entry in log["leaks"]}, dict.fromkeys(processes, []))
        return log


def single(name, *inputs, **attrs):
    """An operator file. An input is a shape, or a type and a shape."""
    typed = [each if each and isinstance(each[0], str) else ("float32", each) for each in inputs]
    return {"name": name, "attr": attrs, "input_desc": [{"data_type": t, "shape": list(shape)} for t, shape in typed]}


IMAGE = (2, 3, 7, 8)
HALF_NHWC = ("float16", (1, 7, 8, 3))
WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
STEPS = {"kernel_size": 3, "stride": 2}
# Operator files, each with a GE operator that it must come to.
LAYERS = [
    (single("ge.MaxPool", HALF_NHWC, **WINDOW), "MaxPool"),
    (single("ge.AvgPool", HALF_NHWC, **WINDOW), "AvgPool"),
    (single("ge.Upsample", IMAGE, scale=1.5, stride_h=3), "Upsample"),
    (single("nn.MaxPool2dExt", IMAGE, **STEPS, padding=1, ceil_mode=True), "MaxPoolV3"),
    (single("nn.MaxPool2dExt", IMAGE, **STEPS, dilation=2), "MaxPool3D"),
    (single("nn.MaxPool2d", IMAGE, **STEPS, pad_mode="same"), "MaxPoolV3"),
    (single("nn.MaxPool1d", (2, 3, 9), **STEPS), "MaxPoolV3"),
    (single("nn.MaxPool3d", (1, 2, 5, 6, 7), **STEPS), "MaxPool3D"),
    (single("nn.AvgPool2dExt", IMAGE, **STEPS, ceil_mode=True), "AvgPoolV2"),
    (single("nn.AvgPool2dExt", IMAGE, **STEPS, padding=1), "AvgPoolV2"),
    (single("nn.AvgPool2dExt", IMAGE, **STEPS, padding=1, ceil_mode=True, count_include_pad=False), "AvgPoolV2"),
    (single("nn.AvgPool2dExt", IMAGE, **STEPS, divisor_override=5), "AvgPoolV2"),
    (single("nn.AvgPool3d", (1, 2, 5, 6, 7), **STEPS, pad_mode="pad", padding=1), "AvgPool3D"),
    (single("nn.AdaptiveAvgPool2d", IMAGE, output_size=[1, 4]), "AvgPoolV2"),
    (single("nn.AdaptiveAvgPool2d", IMAGE, output_size=[3, 5]), "AdaptiveAvgPool2d"),
    (single("nn.ZeroPad2d", IMAGE, padding=[1, 2, 0, 1]), "Pad"),
    (single("nn.ConstantPad2d", IMAGE, padding=[-1, 2, 0, 1], value=0.5), "StridedSlice"),
    (single("PadAkg", IMAGE, head=[0, 1, 0, 2], tail=[1, 0, 0, 3], pad_val=0.5), "PadV2"),
    (single("nn.ReflectionPad2d", IMAGE, padding=[1, 2, 3, 1]), "ConcatD"),
    (single("nn.ReplicationPad2d", IMAGE, padding=[1, 2, 3, 1]), "Tile"),
    (single("Conv", (2, 4, 7, 8), (6, 2, 3, 2), (6,), strides=[2, 1], pads=[1, 0, 2, 1], groups=2), "Conv2D"),
    (single("Conv", (2, 3, 9), (4, 3, 2), dilations=[3], pads=[1, 2]), "Conv2D"),
    (single("Gather", (5, 4), ("int32", (2, 3)), axis=1), "GatherV2"),
    (single("Gather", (5, 4), ("uint8", (3,)), axis=0), "Cast"),
    (single("GatherNd", (5, 4, 2), ("int64", (3, 2))), "GatherNd"),
    (single("TensorScatterAdd", (5, 4), ("int32", (3,)), (3, 4)), "TensorScatterAdd"),
    (single("UnsortedSegmentSum", (5, 4), ("int32", (5,)), num_segments=3), "UnsortedSegmentSum"),
    (single("OneHot", ("int32", (2, 3)), (1,), (1,), depth=4, axis=1), "OneHot"),
    *((single(name, (9,)), name) for name in ("Tan", "Atanh", "Log1p")),
    *((single(name, ("int32", (9,)), ("int32", (9,))), name) for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    (single("Invert", ("int16", (9,))), "Invert"),
]
