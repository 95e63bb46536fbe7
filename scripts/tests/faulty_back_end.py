"""A back end for `exec:` with one planted fault: faulty_back_end.py MSVERIFY FAULT [ARGUMENT...] DIRECTORY.

It spoils the case or the results of `msverify run`. It starts hundreds of times, so it does without NumPy.
"""

import json
import math
import os
import signal
import struct
import sys

program, fault, *arguments, directory = sys.argv[1:]
os.chdir(directory)
(graph,) = (name for name in os.listdir() if name.startswith("graph."))


def read(name):
    with open(name, "rb") as file:
        return file.read()


def write(name, data):
    with open(name, "wb") as file:
        file.write(data)


case = json.loads(read("more/case.json"))
kernel = json.loads(read(graph)) if case["model"] is None else {"op_desc": []}
ops = [node["name"] for node in kernel["op_desc"]]
first, result = case["inputs"][0], case["results"][0]


def compute():
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    command = [program, "run", graph, "--inputs", ".", "-o", ".", "--threads", "1"]
    if os.waitpid(os.posix_spawn(program, command, os.environ, file_actions=quiet), 0)[1]:
        sys.exit("the reference refused it")


def change(tensor, function):
    """function(position, value) gives each new element."""
    data, count = read(tensor["file"]), math.prod(tensor["shape"])
    layout = f"<{count}{ {'float32': 'f', 'float16': 'e', 'int32': 'i'}[tensor['dtype']] }"
    start = len(data) - struct.calcsize(layout)
    write(
        tensor["file"],
        data[:start] + struct.pack(layout, *map(function, range(count), struct.unpack(layout, data[start:]))),
    )


def drop_tail(tensor, axis, block):
    """Zeroes the partial block that follows whole ones along the axis."""
    shape = tensor["shape"] or [1]
    size, stride = shape[axis], math.prod(shape[axis:][1:])
    whole = size // block * block or size
    change(tensor, lambda at, x: x if at // stride % size < whole else 0)


def values(tensor):
    found = []
    change(tensor, lambda _, x: found.append(x) or x)
    return found


if fault == "float32-only" and any(x["dtype"] != "float32" for x in case["inputs"]):
    sys.exit("unsupported type")
if fault == "refuses-17" and 17 in first["shape"]:
    sys.exit("IndexError")
if fault == "crash" and arguments[0] in ops and first["shape"][-1] > 8:
    os.kill(os.getpid(), signal.SIGKILL)
if fault == "crash" and len(ops) == 1 and first["shape"][-1] < 5:
    sys.exit("another error")
if fault == "skips":
    change(first, lambda at, x: 0 if at == int(arguments[0]) else x)
if fault == "input-tail":
    drop_tail(first, int(arguments[0]), int(arguments[1]))
# The last of these operators subtracts where it should add, if the others come before it.
if fault == "subtracts" and set(arguments) <= set(ops):
    if first["shape"][-1] < 3:
        os.kill(os.getpid(), signal.SIGKILL)
    write(graph, read(graph).replace(b'"Add"', b'"Sub"'))
compute()
if fault == "result-tail":
    drop_tail(result, int(arguments[0]), int(arguments[1]))
if fault == "above":
    given = values(first)
    change(result, lambda at, y: y + 1 if given[at] > float(arguments[0]) else y)
if fault == "with" and arguments[0].encode() in read(graph) and math.prod(result["shape"]) > int(arguments[1]):
    change(result, lambda at, y: y + 100 if at == 0 else y)
