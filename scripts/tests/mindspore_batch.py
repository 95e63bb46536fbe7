"""Runs MindIR files in the MindSpore of this interpreter, which is imported once for all of them.

Each argument is a folder with model.mindir and in0.npy, ... The results go there as got0.npy, ..., or the reason why
there are none as refusal.txt. A folder that has either is skipped, so a caller can go on after a crash.
"""

import sys
from pathlib import Path

import mindspore
import numpy as np

mindspore.set_context(mode=mindspore.GRAPH_MODE, device_target="CPU")
for folder in map(Path, sys.argv[1:]):
    refusal = folder / "refusal.txt"
    if refusal.exists() or (folder / "got0.npy").exists():
        continue
    refusal.write_text("MindSpore crashed")
    try:
        inputs = [mindspore.Tensor(np.load(folder / f"in{i}.npy")) for i in range(len(list(folder.glob("in*.npy"))))]
        results = mindspore.nn.GraphCell(mindspore.load(str(folder / "model.mindir")))(*inputs)
        for i, result in enumerate(results if isinstance(results, (tuple, list)) else [results]):
            np.save(folder / f"got{i}.npy", result.asnumpy())
        refusal.unlink()
    except Exception as error:
        refusal.write_text(str(error))
