"""The identity of a fit: a digest of all that decides what a row's cells become.

The files of a graph differ each time that it is saved, in the names of functions and tables and in the order
of nodes and variables. So a node counts by what it computes from which inputs, and a variable by its value.
"""

import functools
import graphlib
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from sparsefx.components.config.stored import portable
from sparsefx.components.features.base import AnyFitted
from sparsefx.components.io import files
from sparsefx.schemas.record import to_json

_DESCRIPTIVE = ("range", "first_row", "rare", "terms")
"""The keys of a layout that only describe the data. Other rows in `eval` change some of them."""
_NAMING = ("shared_name", "debug_name", "config_proto")


def fit_identity(fields: Mapping[str, AnyFitted], labels: Iterable[str], fitted: str, graph: str) -> str:
    """`fitted` is ExampleGen's folder of vocabularies and assets, and `graph` the saved transform_fn."""
    features = {
        name: [
            portable(field.feature.raw()),
            {key: value for key, value in to_json(field.layout).items() if key not in _DESCRIPTIVE},
        ]
        for name, field in fields.items()
    }
    contents = {
        name: files.checksum(files.join(folder, name))
        for folder in (fitted, graph)
        for name in files.walk(folder)
        if name.startswith(("vocabulary/", "assets/"))
    }
    return _digest(features, list(labels), contents, _graph_digests(graph), _variable_digests(graph))[:32]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _variable_digests(folder: str) -> list[list[str]]:
    """Each variable's digest with the name of its owner, within which variables are numbered in any order."""
    # `load_checkpoint` takes the prefix for a folder on some stores.
    checkpoint = tf.compat.v1.train.NewCheckpointReader(files.join(folder, "variables", "variables"))

    def of_value(key: str) -> str:
        value = np.ascontiguousarray(checkpoint.get_tensor(key))
        return hashlib.sha256(b"\0".join(value.flat) if value.dtype == object else value.data).hexdigest()

    keys = (key for key in checkpoint.get_variable_to_shape_map() if not key.startswith("_CHECKPOINTABLE"))
    return sorted([key.partition("/")[0], of_value(key)] for key in keys)


def _graph_digests(folder: str) -> dict[str, list[str]]:
    """The digests of each output, and of what fills the graph's tables."""
    saved = saved_model_pb2.SavedModel.FromString(files.read_bytes(files.join(folder, "saved_model.pb")))
    (model,) = saved.meta_graphs
    functions = {function.signature.name: function for function in model.graph_def.library.function}

    @functools.cache
    def of_function(name: str) -> str:
        function = functions[name]
        arguments = {
            argument.name: str(position) for position, argument in enumerate(function.signature.input_arg)
        }
        of_tensor = _tensor_digests(function.node_def, arguments, of_function)
        results = [of_tensor(function.ret[result.name]) for result in function.signature.output_arg]
        return _digest(results, sorted(map(of_tensor, function.control_ret.values())))

    of_tensor = _tensor_digests(model.graph_def.node, {}, of_function)
    return {
        name: [of_tensor(tensor) for tensor in _tensors_of(output)]
        for signature in model.signature_def.values()
        for name, output in signature.outputs.items()
    }


def _tensors_of(output: Any) -> list[str]:
    return [output.name] if output.name else [name for _, name in output.coo_sparse.ListFields()]


def _tensor_digests(
    nodes: Iterable[Any], arguments: Mapping[str, str], of_function: Callable[[str], str]
) -> Callable[[str], str]:
    """Gives the digest of a tensor such as `node:0`, or of a dependency such as `^node`."""
    by_name, digests = {node.name: node for node in nodes}, dict(arguments)

    def node_of(tensor: str) -> str:
        return tensor.removeprefix("^").partition(":")[0]

    def of_tensor(tensor: str) -> str:
        return digests[node_of(tensor)] + tensor.partition(":")[2]

    def of_attribute(value: Any) -> Any:
        called = [value.func] if value.HasField("func") else value.list.func
        content = hashlib.sha256(value.SerializeToString(deterministic=True)).hexdigest()
        return [of_function(function.name) for function in called] or content

    order = graphlib.TopologicalSorter({name: map(node_of, node.input) for name, node in by_name.items()})
    for node in (by_name[name] for name in order.static_order() if name in by_name):
        keys = (key for key in node.attr if key not in _NAMING and not key.startswith("_"))
        digests[node.name] = _digest(
            node.name if node.op == "Placeholder" else node.op,
            {key: of_attribute(node.attr[key]) for key in keys},
            [of_tensor(tensor) for tensor in node.input if not tensor.startswith("^")],
            sorted({of_tensor(tensor) for tensor in node.input if tensor.startswith("^")}),
        )
    return of_tensor
