"""A program for the runner exec: the softmax along the last axis, which testdata/kernels/softmax.json describes."""

import json
import sys
from pathlib import Path

import numpy as np

directory = Path(sys.argv[1])
(result,) = json.loads((directory / "more" / "case.json").read_text())["results"]

x = np.load(directory / "in0.npy").astype("float32")
powers = np.exp(x - x.max(axis=-1, keepdims=True))
np.save(directory / result["file"], (powers / powers.sum(axis=-1, keepdims=True)).astype(result["dtype"]))
