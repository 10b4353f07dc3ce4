"""Runs SavedModels through libtensorflow's C API, in a process without Python's TensorFlow.

It reads a JSON list of jobs, each with a folder, a vector for each input tensor and the names of its output
tensors, and prints those outputs as flat lists.
"""

import ctypes
import json
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p

NUMBERS = {1: ctypes.c_float, 2: ctypes.c_double, 9: c_int64}
STRING, STRING_BYTES = 7, 24
library = ctypes.CDLL(sys.argv[1])


class Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def call(name, *arguments, returns=c_void_p):
    (function := getattr(library, f"TF_{name}")).restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def checked(name, *arguments):
    result = call(name, *arguments, status := call("NewStatus"))
    if call("GetCode", status, returns=c_int):
        sys.exit(call("Message", status, returns=c_char_p).decode())
    return result


def array(kind, items):
    return (kind * len(items))(*items)


def to_tensor(dtype, values):
    size = len(values) * (STRING_BYTES if dtype == STRING else ctypes.sizeof(NUMBERS[dtype]))
    tensor = call("AllocateTensor", dtype, array(c_int64, [len(values)]), 1, c_size_t(size))
    data = call("TensorData", tensor)
    if dtype != STRING:
        ctypes.memmove(data, array(NUMBERS[dtype], values), size)
    for at, text in enumerate(values if dtype == STRING else ()):
        call("StringInit", place := c_void_p(data.value + at * STRING_BYTES))
        call("StringCopy", place, text.encode(), c_size_t(len(text.encode())))
    return tensor


def from_tensor(tensor):
    dtype, count = (
        call("TensorType", tensor, returns=c_int),
        call("TensorElementCount", tensor, returns=c_int64),
    )
    data = call("TensorData", tensor).value
    if dtype != STRING:
        return list((NUMBERS[dtype] * count).from_address(data))
    places = (c_void_p(data + at * STRING_BYTES) for at in range(count))
    return [
        ctypes.string_at(
            call("StringGetDataPointer", at), call("StringGetSize", at, returns=c_size_t)
        ).decode()
        for at in places
    ]


def answer(folder, inputs, outputs):
    graph, tags = call("NewGraph"), array(c_char_p, [b"serve"])
    options = call("NewSessionOptions")
    session = checked("LoadSessionFromSavedModel", options, None, folder.encode(), tags, 1, graph, None)

    def ports(names):
        parts = (name.split(":") for name in names)
        return array(
            Port, [Port(call("GraphOperationByName", graph, op.encode()), int(at)) for op, at in parts]
        )

    given = array(c_void_p, [to_tensor(*vector) for vector in inputs.values()])
    found = (c_void_p * len(outputs))()
    wanted = ports(outputs.values()), found, len(outputs)
    checked("SessionRun", session, None, ports(inputs), given, len(inputs), *wanted, None, 0, None)
    return {name: from_tensor(c_void_p(tensor)) for name, tensor in zip(outputs, found, strict=True)}


print(json.dumps([answer(**job) for job in json.load(sys.stdin)]))
