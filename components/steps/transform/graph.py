"""A saved transform graph, loaded once in a process."""

import threading
import uuid
import weakref
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from sparsefx.components.io import files

_loading = threading.Lock()
_in_use: weakref.WeakValueDictionary[str, "Graph"] = weakref.WeakValueDictionary()


class Graph:
    """A saved transform_fn, which stock TensorFlow loads. Its labels may be left out of a call."""

    def __init__(self, folder: str, identity: str | None = None) -> None:
        # Not the path, since a later run may write another graph there.
        self._folder, self._identity = folder, identity or uuid.uuid4().hex
        self.saved = tf.saved_model.load(files.join(folder, "transform_fn"))
        _in_use[self._identity] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._folder, self._identity)

    def __call__(self, raw: Mapping[str, Any]) -> dict[str, Any]:
        function = self.saved.transform_fn
        first = next(iter(raw.values()))
        rows = first.dense_shape[0] if isinstance(first, tf.SparseTensor) else tf.shape(first, tf.int64)[0]
        (signature,), _ = function.structured_input_signature
        outputs = function(
            {name: raw[name] if name in raw else _blank(s, rows) for name, s in signature.items()}
        )
        return {name: tensor for name, tensor in outputs.items() if name in raw or name not in signature}


def _reopen(folder: str, identity: str) -> Graph:
    """One copy in a process, for as long as anything uses it."""
    with _loading:
        return _in_use.get(identity) or Graph(folder, identity)


def _blank(spec: Any, rows: tf.Tensor) -> Any:
    shape = [rows, *(size or 1 for size in spec.shape[1:])]
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.SparseTensor(tf.zeros([0, len(shape)], tf.int64), tf.zeros([0], spec.dtype), shape)
    return tf.zeros(shape, spec.dtype)
