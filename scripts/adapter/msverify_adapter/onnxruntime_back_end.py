"""Runs an ONNX file on onnxruntime's CPU provider, with its default optimisations.

If the case has the file more/shown.json, the values that it lists are exposed, and saved where it says.
"""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from typing import Any

import numpy as np
import onnxruntime

from .case import Array, Case, Json, Refusal
from .heap import fault_in_ahead
from .onnx_wire import expose

SHOWN = "more/shown.json"
ERRORS_ONLY = 3
HEAP_PER_WEIGHT_BYTE = 2.2  # A session that reorders the weights holds them twice as it opens.


def describe() -> Json:
    return {
        "software": f"onnxruntime {onnxruntime.__version__}",
        "device": "CPU",
        "details": {"Python": f"{platform.python_version()}, {sys.executable}", "NumPy": np.__version__},
    }


def open_session(model: str | bytes, path: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # msverify is at work meanwhile.
    if isinstance(model, bytes):
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.path.dirname(path))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def paired(theirs: list[str], ours: list[Json], kind: str) -> list[str]:
    """The model's name for each of the case's tensors: its own if the model has them all, and else by position."""
    names = [entry["name"] for entry in ours]
    if set(names) <= set(theirs):
        return names
    if len(names) != len(theirs):
        raise Refusal(f"its model has the {kind} {', '.join(theirs)}, and must have {', '.join(names)}")
    return theirs


def feeds_for(session: Any, case: Case) -> dict[str, Array]:
    entries = case.manifest["inputs"]
    names = paired([each.name for each in session.get_inputs()], entries, "inputs")
    return {name: array.reshape(entry["shape"]) for name, array, entry in zip(names, case.inputs, entries)}


def results_among(values: dict[str, Array], outputs: list[str], case: Case) -> list[Array | None]:
    names = paired(outputs, case.results, "outputs")
    return [None if result["fake"] else values[name] for name, result in zip(names, case.results)]


def is_as_declared(array: Array, entry: Json) -> bool:
    is_tensor = isinstance(array, np.ndarray)
    return is_tensor and array.dtype == entry["dtype"] and (list(array.shape) or [1]) == (entry["shape"] or [1])


# Weights that stay in the file are mapped, and not copied three times. onnxruntime refuses that for some links, so both
# kinds of session have a second way.
def open_shown_session(path: str, request: Json) -> tuple[Any, int]:
    """With it comes the number of the model's own outputs."""
    wanted = {entry["name"].encode() for entry in request["values"]}
    rounded = {entry["name"].encode() for entry in request["values"] if entry["dtype"] == "float16"}
    with contextlib.suppress(Exception):
        model, own_outputs = expose(path, wanted, rounded, copies_weights=False)
        return open_session(model, path), own_outputs
    model, own_outputs = expose(path, wanted, rounded, copies_weights=True)
    return open_session(model, path), own_outputs


def open_untouched_session(path: str) -> Any:
    with contextlib.suppress(Exception):
        return open_session(expose(path, (), (), copies_weights=False)[0], path)
    return open_session(path, path)


def run_shown(case: Case, path: str, request: Json) -> list[Array | None]:
    fault_in_ahead(int(os.path.getsize(path) * HEAP_PER_WEIGHT_BYTE))
    session, own_outputs = open_shown_session(path, request)
    outputs = [each.name for each in session.get_outputs()]
    values = dict(zip(outputs, session.run(None, feeds_for(session, case))))
    for entry in request["values"]:
        array = values.get(entry["name"])
        # In another model, the name may stand for something else.
        if array is not None and (not request["other_model"] or is_as_declared(array, entry)):
            np.save(case.path(entry["file"]), array)
    return results_among(values, outputs[:own_outputs], case)


def run(case: Case) -> list[Array | None]:
    path: str = case.manifest["model"]
    if os.path.exists(case.path(SHOWN)):
        return run_shown(case, path, case.read(SHOWN))
    session = open_untouched_session(path)
    outputs = [each.name for each in session.get_outputs()]
    return results_among(dict(zip(outputs, session.run(None, feeds_for(session, case)))), outputs, case)
