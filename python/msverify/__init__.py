"""Judge an operator's results in a test, with no tolerance to tune.

def test_softmax():
    msverify.assert_matches("Softmax", [x], [my_softmax(x)], axis=[-1])
"""

from __future__ import annotations

import json
import math
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

__all__ = ["Error", "Mismatch", "UndecidedWarning", "assert_matches", "program"]


class Error(RuntimeError):
    """The results could not be judged. This is no AssertionError, so a test that expects a mismatch still fails."""


class Mismatch(AssertionError):
    """The results did not pass. The message is msverify's report, and `case` is the same as JSON."""

    case: dict[str, Any]


class UndecidedWarning(UserWarning):
    """The error bound was too wide to tell, and `allow_undecided` let that through."""


def program(name: str = "msverify") -> Path:
    """The path of `msverify` or `msconv`: in $MSVERIFY_BIN, else installed with this package, else on the PATH."""
    # The package lies in PREFIX/lib/pythonX.Y/site-packages, or directly in the folder of `pip install --target`.
    prefixes = [Path(__file__).parent / up for up in ("..", "../../../..")]
    folders = os.environ.get("MSVERIFY_BIN") or os.pathsep.join(
        [*(str(prefix / "bin") for prefix in prefixes), *os.get_exec_path()]
    )
    found = shutil.which(name, path=folders)
    if found is None:
        raise Error(f"there is no program {name} in {folders}")
    return Path(found).resolve()


def assert_matches(
    op: str | os.PathLike[str] | Mapping[str, Any],
    inputs: object,
    outputs: object,
    *,
    target: str | None = None,
    ms_version: str | None = None,
    accuracy: str | os.PathLike[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    allow_undecided: bool = False,
    **attributes: object,
) -> dict[str, Any]:
    """Asserts that `outputs` are what `op` gives for `inputs`, and returns the case of the JSON report.

    `op` is an operator's name with its attributes by keyword, a kernel or operator as a dict, or a graph file.
    `inputs` and `outputs` are each one tensor, a list or tuple in the graph's order, or a dict by name. A tensor is
    anything that has `asnumpy()` or that NumPy can convert. The other keywords are the flags of `msverify compare`.

    Raises Mismatch for a wrong or undecided result, and keeps its files so that the report's command can repeat it.
    Raises Error if nothing could be judged.
    """
    __tracebackhide__ = True  # For pytest.
    options = {"target": target, "ms-version": ms_version, "accuracy": accuracy, "rtol": rtol, "atol": atol}
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    folder = Path(tempfile.mkdtemp(prefix="msverify-"))
    try:
        case, text = _compare(folder, op, attributes, inputs, outputs, flags)
    except BaseException:
        shutil.rmtree(folder)
        raise
    if case["verdict"] == "undecided" and allow_undecided:
        shutil.rmtree(folder)
        warnings.warn(text, UndecidedWarning, stacklevel=2)
    elif case["verdict"] == "pass":
        shutil.rmtree(folder)
    else:
        mismatch = Mismatch(text)
        mismatch.case = case
        raise mismatch
    return case


def _compare(
    folder: Path, op: object, attributes: dict[str, object], inputs: object, outputs: object, flags: list[str]
) -> tuple[dict[str, Any], str]:
    given = _save(inputs, folder / "inputs", "in")
    results = _save(outputs, folder / "outputs", "out")
    graph = _graph_file(op, attributes, given, folder)
    report = folder / "report.json"
    command = [str(program()), "compare", str(graph), f"--outputs={folder / 'outputs'}", f"--json={report}", *flags]
    if given:
        command.append(f"--inputs={folder / 'inputs'}")
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    text = (done.stdout + done.stderr).strip()
    if not report.exists():
        raise Error(text or f"msverify ended with status {done.returncode}")
    case: dict[str, Any] = json.loads(report.read_bytes())["cases"][0]
    if case["error"] is not None:
        raise Error(text)

    # The program generates absent inputs and ignores further files. In a test, either is a slip.
    absent = [tensor["name"] for tensor in case["inputs"] if tensor["generated"]]
    if absent:
        raise Error(f"these inputs were not given: {', '.join(absent)}")
    if len(given) > len(case["inputs"]):
        raise Error(f"{len(given)} inputs were given, but the graph has {len(case['inputs'])}")
    places = len(case["results"]) + (0 if isinstance(outputs, Mapping) else case["fake_outputs"])
    if len(results) > places:
        raise Error(f"{len(results)} outputs were given, but the graph has {places}")
    return case, text


def _save(tensors: object, folder: Path, prefix: str) -> list[dict[str, Any]]:
    """Writes .npy files, and describes each tensor as an operator file does. None holds a place, and has no file."""
    if isinstance(tensors, Mapping):
        named = {str(name): tensor for name, tensor in tensors.items()}
    else:
        listed = tensors if isinstance(tensors, (list, tuple)) else [tensors]
        named = {f"{prefix}{position}": tensor for position, tensor in enumerate(listed)}
    folder.mkdir()
    descriptions: list[dict[str, Any]] = []
    for name, tensor in named.items():
        if tensor is None:
            descriptions.append({})
            continue
        array = np.asarray(tensor.asnumpy() if hasattr(tensor, "asnumpy") else tensor)
        # NumPy has no bfloat16 of its own. float32 holds every value of it.
        is_bfloat16 = "bfloat16" in str(getattr(tensor, "dtype", "")).lower() + array.dtype.name
        if not is_bfloat16 and array.dtype.kind not in "biufc":
            raise Error(f"{name} is no tensor of numbers, but {type(tensor).__name__} of {array.dtype}")
        file = folder / f"{name.replace('/', '_')}.npy"
        np.save(file, array.astype(np.float32) if is_bfloat16 else array)
        description = {"shape": array.shape, "data_type": "bfloat16" if is_bfloat16 else array.dtype.name}
        descriptions.append({**description, "tensor_name": name} if isinstance(tensors, Mapping) else description)
    return descriptions


def _graph_file(op: object, attributes: dict[str, object], inputs: list[dict[str, Any]], folder: Path) -> Path:
    if isinstance(op, str) and os.sep not in op and not os.path.isfile(op):
        op = {"name": op, "attr": attributes}
    elif attributes:
        raise TypeError(f"attributes go with an operator's name, not with a dict or a file: {', '.join(attributes)}")
    if isinstance(op, (str, os.PathLike)):
        if os.path.isdir(op):
            raise Error(f"{op} is a directory, not a graph file")
        return Path(op).absolute()
    if not isinstance(op, Mapping):
        raise TypeError(f"op is a name, a dict or a path, not {type(op).__name__}")
    file = folder / "op.json"
    file.write_text(json.dumps(_as_json({"input_desc": inputs, **op})), encoding="utf-8")
    return file


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_as_json(item) for item in value]
    if isinstance(value, (np.ndarray, np.generic)):
        return _as_json(value.tolist())
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if hasattr(value, "asnumpy"):
        return _as_json(value.asnumpy())
    if value is None or isinstance(value, (int, str)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)  # "inf" and "nan" are spelled so, and a type of MindSpore prints its name.
