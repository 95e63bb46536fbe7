"""Small MindIR files for tests, encoded by hand from the format's field numbers."""

import struct

import numpy as np

CODES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "float64": 11}
STATE = object()


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def message(**fields):
    """message(f7=b"...") has bytes in field 7. A list repeats its field."""
    encoded = []
    for name, values in fields.items():
        tag = int(name[1:]) << 3
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                encoded += [varint(tag), varint(value)]
            elif isinstance(value, float):
                encoded += [varint(tag + 5), struct.pack("<f", value)]
            else:
                data = value.encode() if isinstance(value, str) else value
                encoded += [varint(tag + 2), varint(len(data)), data]
    return b"".join(encoded)


def tensor_type(shape, dtype="float32", **more):
    return message(f1=list(shape), f2=CODES[str(dtype)], **more)


def stored(array, **more):
    return tensor_type(array.shape, array.dtype, f9=array.tobytes(), **more)


def encoded(value, is_element=False):
    if value is None or value is STATE:
        return message(f16=25 if value is None else 23)
    if isinstance(value, tuple):
        return message(f16=20, f17=[encoded(element, True) for element in value])
    if isinstance(value, np.ndarray):
        return message(f16=19, f12=stored(value))
    code, alone, listed = {bool: (9, 3, 10), int: (7, 3, 10), float: (1, 2, 8), str: (8, 5, 11)}[type(value)]
    return message(f16=code, **{f"f{listed if is_element else alone}": value})


class Name(str):
    """Refers to an input, a parameter or a node. Any other argument becomes a constant."""


class Net:
    def __init__(self, name="net"):
        self.name, self.nodes, self.inputs, self.parameters = name, [], [], []

    def input(self, name, shape, dtype="float32"):
        self.inputs.append(message(f1=f"{self.name}:{name}", f2=tensor_type(shape, dtype)))
        return Name(f"{self.name}:{name}")

    def parameter(self, name, tensor):
        self.parameters.append(tensor + message(f7=f"{self.name}:{name}"))
        return Name(f"{self.name}:{name}")

    def __call__(self, op, *arguments, scope=None, **attributes):
        inputs = [x if isinstance(x, Name) else self("Constant", value=x) for x in arguments]
        name = f"{self.name}:{len(self.nodes)}"
        listed = [message(f1=key) + encoded(value) for key, value in attributes.items()]
        self.nodes.append(message(f1=inputs, f2=name, f3=name, f4=op, f5=listed, f7=scope or f"Default/{op}-op0"))
        return Name(name)

    def item(self, results, index=0):
        return self("TupleGetItem", results, index)

    def graph(self, *outputs):
        result = outputs[0] if len(outputs) == 1 else self("MakeTuple", *outputs)
        return message(f1=self.nodes, f2=self.name, f3=self.parameters, f5=self.inputs, f6=message(f1=result))

    def model(self, *outputs, functions=(), release="2.10.0"):
        return message(f1="0.1.1", f2="test", f5=release, f7=self.graph(*outputs), f8=list(functions))
