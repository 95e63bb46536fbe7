"""What the command-line tests share: the programs, a scratch directory and a builder of small kernels."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import jsonschema

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BIN = Path(os.environ.get("MSVERIFY_BIN", ROOT / "build" / "bin")).resolve()
PASS, FAIL, TROUBLE, UNDECIDED = 0, 1, 2, 3


def execute(program, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 3600} | options
    return subprocess.run([BIN / program, *map(str, arguments)], text=True, errors="replace", check=False, **options)


def validate(report, schema_name):
    jsonschema.Draft7Validator(json.loads((ROOT / "schemas" / schema_name).read_text())).validate(report)


def tensor(name, shape, dtype="float32"):
    return {"tensor_name": name, "shape": list(shape), "data_type": dtype, "format": "DefaultFormat"}


def node(op, operands, result, **attrs):
    kinds = {bool: "bool", int: "int", float: "float", str: "str", list: "listInt"}
    return {
        "name": op,
        "attr": [{"name": key, "data_type": kinds[type(value)], "value": value} for key, value in attrs.items()],
        "input_desc": [[operand | {"name": f"input_{i}"}] for i, operand in enumerate(operands)],
        "output_desc": [result | {"name": "output_0"}],
    }


def kernel(inputs, nodes, outputs):
    described = {"input_desc": [[x] for x in inputs], "op_desc": nodes, "output_desc": outputs}
    return {"composite": True, "op": "test", "platform": "AKG", "process": "cuda"} | described


def elementwise(op, shape=(2, 3), dtype="float32", names=("x", "y")):
    """z = op(x, y)"""
    inputs, z = [tensor(name, shape, dtype) for name in names], tensor("z", shape, dtype)
    return kernel(inputs, [node(op, inputs, z)], [z])


class ProgramTest(unittest.TestCase):
    """Each test runs the programs in a scratch directory of its own."""

    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, description):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(description))
        return name

    def call(self, program, *arguments, status=PASS, says=(), **options):
        done = execute(program, *arguments, cwd=self.dir, **options)
        output = (done.stdout or "") + done.stderr
        self.assertIn(done.returncode, status if isinstance(status, tuple) else (status,), output)
        for text in says:
            self.assertIn(text, output)
        return done

    def msverify(self, *arguments, **expectations):
        return self.call("msverify", *arguments, **expectations)

    def compare(self, *arguments, status=PASS):
        """The report, held against its schema."""
        report = json.loads(self.msverify("compare", *arguments, "--json", "-", status=status).stdout)
        validate(report, "compare-report.schema.json")
        return report

    def case(self, *arguments, status=PASS):
        (case,) = self.compare(*arguments, status=status)["cases"]
        return case
