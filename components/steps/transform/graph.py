"""A saved transform graph, loaded once in a process."""

import contextlib
import functools
import threading
import uuid
import weakref
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from sparsefx.components.export.served_features import as_float64
from sparsefx.components.export.signatures import blank
from sparsefx.components.io import files
from sparsefx.components.runtime.isolation import loadable

_loading = threading.Lock()
_in_use: weakref.WeakValueDictionary[str, "Graph"] = weakref.WeakValueDictionary()


class Graph:
    """A saved transform_fn, which stock TensorFlow loads. Its stored labels may be left out of a call."""

    def __init__(self, folder: str, identity: str | None = None) -> None:
        # Not the path, since a later run may write another graph there.
        self._folder, self._identity = folder, identity or uuid.uuid4().hex
        # Its assets are read again when it is saved as a part of another model.
        weakref.finalize(self, (stack := contextlib.ExitStack()).close)
        self.saved = tf.saved_model.load(stack.enter_context(loadable(files.join(folder, "transform_fn"))))
        (self.signature,), _ = self.saved.transform_fn.structured_input_signature
        _in_use[self._identity] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._folder, self._identity)

    def __call__(self, raw: Mapping[str, Any]) -> dict[str, Any]:
        first = next(iter(raw.values()))
        rows = first.dense_shape[0] if isinstance(first, tf.SparseTensor) else tf.shape(first, tf.int64)[0]
        outputs = self.saved.transform_fn(
            {name: raw[name] if name in raw else blank(s, rows) for name, s in self.signature.items()}
        )
        return {name: tensor for name, tensor in outputs.items() if name in raw or name not in self.signature}

    def only(self, outputs: Collection[str], widened: Collection[str] = ()) -> "PartialGraph":
        return PartialGraph(self, list(outputs), list(widened))

    def casts_of(self, name: str) -> list[tf.Tensor]:
        """The tensors in which an input of integers has just become float64."""
        waiting, casts = list(self.input_tensors[name]), []
        while waiting:
            users = waiting.pop().consumers()
            waiting += [op.outputs[0] for op in users if op.type == "Identity"]
            casts += [
                op.outputs[0] for op in users if op.type == "Cast" and op.outputs[0].dtype == tf.float64
            ]
        return casts

    @functools.cached_property
    def reads(self) -> dict[str, list[str]]:
        """For each output, the raw features whose values reach it."""
        sources = {
            name: frozenset().union(*(self.sources[tensor.op.name] for tensor in tensors))
            for name, tensors in self.output_tensors.items()
        }
        return {name: [raw for raw in self.signature if raw in reached] for name, reached in sources.items()}

    @functools.cached_property
    def sources(self) -> dict[str, frozenset[str]]:
        """For each operation, by its name, the raw features whose values reach it."""
        by_op = {
            tensor.op.name: frozenset([name])
            for name, parts in self.input_tensors.items()
            for tensor in parts
        }
        # A graph lists an operation after its inputs.
        for op in self.saved.transform_fn.graph.get_operations():
            by_op.setdefault(op.name, frozenset().union(*(by_op[tensor.op.name] for tensor in op.inputs)))
        return by_op

    @property
    def input_tensors(self) -> dict[str, list[tf.Tensor]]:
        return _by_name(self.signature, self.saved.transform_fn.inputs)

    @property
    def output_tensors(self) -> dict[str, list[tf.Tensor]]:
        return _by_name(self.saved.transform_fn.structured_outputs, self.saved.transform_fn.outputs)


class PartialGraph:
    """Some outputs of a graph, from the `inputs` that they need.

    The other inputs' operations are left out: a user's function may well fail on stand-ins for them.
    The `widened` inputs of integers take any numbers, which enter the graph after its cast to float64.
    """

    def __init__(self, whole: Graph, outputs: list[str], widened: list[str]) -> None:
        self._whole, self._outputs, self._widened, self.saved = whole, outputs, widened, whole.saved
        needed = {name for output in outputs for name in whole.reads[output]}
        self.inputs = [name for name in whole.signature if name in needed]
        signature = {
            name: tf.TensorSpec(spec.shape, tf.float64) if name in widened else spec
            for name, spec in whole.signature.items()
            if name in needed
        }
        self._function = tf.function(self._trace, input_signature=[signature], autograph=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return PartialGraph, (self._whole, self._outputs, self._widened)

    def __call__(self, raw: Mapping[str, Any]) -> dict[str, Any]:
        return self._function(as_float64({name: raw[name] for name in self.inputs}, self._widened))

    def _trace(self, raw: Mapping[str, Any]) -> dict[str, Any]:
        whole, function = self._whole, self.saved.transform_fn
        definition = function.graph.as_graph_def()
        left_out = {op for op, sources in whole.sources.items() if not sources <= raw.keys()}
        nodes = [node for node in definition.node if node.name not in left_out]
        for node in nodes:
            node.input[:] = [name for name in node.input if name.removeprefix("^") not in left_out]
        floats = {name: raw[name] for name in self._widened if name in raw}
        raw = {**raw, **{name: tf.zeros_like(values, tf.int64) for name, values in floats.items()}}
        placeholders = [tensor for name in raw for tensor in whole.input_tensors[name]]
        placeholders += function.inputs[len(function.inputs) - len(function.captured_inputs) :]
        given = [*_flat(list(raw.values())), *function.captured_inputs]
        fed = {inner.name: tf.identity(tensor) for inner, tensor in zip(placeholders, given, strict=True)}
        fed |= {inner.name: values for name, values in floats.items() for inner in whole.casts_of(name)}
        wanted = [tensor.name for name in sorted(self._outputs) for tensor in whole.output_tensors[name]]
        tensors = tf.graph_util.import_graph_def(
            type(definition)(node=nodes, library=definition.library, versions=definition.versions),
            fed,
            wanted,
        )
        structure = {name: function.structured_outputs[name] for name in self._outputs}
        return tf.nest.pack_sequence_as(structure, tensors, expand_composites=True)


def _flat(structure: Any) -> list[Any]:
    return tf.nest.flatten(structure, expand_composites=True)


def _by_name(structure: Mapping[str, Any], flat: list[tf.Tensor]) -> dict[str, list[tf.Tensor]]:
    tensors = iter(flat)
    return {name: [next(tensors) for _ in _flat(structure[name])] for name in sorted(structure)}


def _reopen(folder: str, identity: str) -> Graph:
    """One copy in a process, for as long as anything uses it."""
    with _loading:
        return _in_use.get(identity) or Graph(folder, identity)
