"""The vocabularies and ids of the final tensors, after a user's function: ours that stand, and its own."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.label import NUMBERED_CLASSES
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.records.shards import Shard, read_shard
from sparsefx.components.records.vocabulary import FUNCTION_VOCABULARIES, write_terms
from sparsefx.components.runtime.isolation import keeping_keras

from .application import Application, Seen, Specs

_NO_TERM = b"49d0cd50-04bb-48c0-bc6f-5b575dce351a"
"""What tf.Transform writes into a vocabulary that would be empty."""


@dataclasses.dataclass(frozen=True)
class IdCheck:
    """Sees every shard, on any worker, to tell which of a function's outputs have the ids that it got."""

    origins: Mapping[str, AnyFitted]
    """For an output, the feature with ids or a vocabulary that has its name, or is its only source."""
    empties: Mapping[str, Any]
    labels: Sequence[str]
    """The computed labels that are one integer a row."""

    @classmethod
    def of(
        cls, origins: Mapping[str, AnyFitted], labels: Sequence[str], application: Application, shard: Shard
    ) -> Self:
        named = {n: f for n, f in origins.items() if f.ids or (n == f.name and _has_vocabulary(f))}
        row = application.parse(read_shard(application.source, shard, rows=1)) if named else {}
        return cls(
            named, {name: _emptied(application, row, f.name, name) for name, f in named.items()}, labels
        )

    def __call__(self, raw: Tensors, final: Tensors) -> Seen:
        changed = (
            name
            for name, field in self.origins.items()
            if final[name].dtype == tf.string
            or not _keeps_vocabulary(field, raw[field.name], final[name], self.empties[name])
        )
        labels = {name: np.asarray(final[name]) for name in self.labels}
        highest = {name: int(ids.max()) if ids.min() >= 0 else None for name, ids in labels.items()}
        return Seen(changed=tuple(changed), highest=highest)

    def outdated(self, seen: Sequence[Seen]) -> list[str]:
        """The features whose vocabularies do not name the output of their name."""
        changed = {name for shard in seen for name in shard.changed}
        return [
            n
            for n, field in self.origins.items()
            if n in changed and n == field.name and _has_vocabulary(field)
        ]

    def ids(self, seen: Sequence[Seen], specs: Specs) -> dict[str, int]:
        changed, counts = {name for shard in seen for name in shard.changed}, {}
        for name in self.labels:
            highest = [(shard.highest or {})[name] for shard in seen]
            if None not in highest and (most := max(id or 0 for id in highest)) < NUMBERED_CLASSES:
                counts[name] = most + 1
        for name, field in self.origins.items():
            spec = specs[name]
            fits_row = not field.layout.sparse and spec.shape.num_elements() <= field.layout.size
            as_ids = spec.dtype == tf.int64 and fits_row
            has_ids = spec.shape == [field.ids] if spec.is_sparse else as_ids
            if field.ids and name not in changed and has_ids:
                counts[name] = field.ids
        return counts


def _has_vocabulary(field: AnyFitted) -> bool:
    return files.exists(field.context.vocabulary_path)


def _keeps_vocabulary(field: Any, raw: Tensor, final: Tensor, empty: Tensor | None) -> bool:
    """Whether the function left a sparse row's columns as they were, or else the ids of the transform.

    `empty` is what the function makes of an empty sparse row.
    """
    if field.feature.kind == "target" or getattr(field.feature, "output", None) == "frequency":
        return True  # Its vocabulary names no id of the final feature.
    if field.layout.sparse:
        # An embedding's vocabulary names the rows of its table, and a pooled vector has none of them.
        return field.feature.kind == "embedding" or _same_columns(raw, final, empty)
    spec = tf.TensorSpec([None, *field.layout.shape], raw.dtype)
    ids = field.context.once(
        "traced",
        lambda: tf.function(field.transform(None).graph, autograph=False).get_concrete_function(spec),
    )
    return _same_ids(ids(raw), final)


def _emptied(application: Application, row: Tensors, name: str, output: str) -> Tensor | None:
    """What a sparse feature's dense result is for one row, once its values are taken out."""
    if not isinstance(tensor := row[name], tf.SparseTensor):
        return None
    try:
        final = application.graph(
            {**row, name: tf.SparseTensor(tensor.indices[:0], tensor.values[:0], tensor.shape)}
        )
    except tf.errors.OpError:
        return None
    return final[output].numpy() if isinstance(final[output], tf.Tensor) else None


def write_function_vocabularies(folder: str, with_frequencies: Mapping[str, bool]) -> None:
    """Copies the vocabularies that tf.Transform fitted into our format. Its files may also hold counts."""
    with keeping_keras():
        from tensorflow_transform import TFTransformOutput

    output = TFTransformOutput(folder)
    for name, counted in with_frequencies.items():
        if output.vocabulary_file_by_name(name):
            terms = (line.partition(b" ")[2] if counted else line for line in output.vocabulary_by_name(name))
            write_terms(
                files.join(folder, FUNCTION_VOCABULARIES, f"{name}.txt"),
                (term.decode(errors="backslashreplace") for term in terms if term != _NO_TERM),
            )


def _as_rows(tensor: Any) -> scipy.sparse.csr_array:
    """A dense or sparse batch of numbers, with each row flattened and without zeros."""
    if not hasattr(tensor, "dense_shape"):
        return scipy.sparse.csr_array(np.asarray(tensor).reshape(tensor.shape[0], -1))
    (rows, *axes), (count, *shape) = np.asarray(tensor.indices).T, np.asarray(tensor.dense_shape).tolist()
    entries = np.asarray(tensor.values), (rows, np.ravel_multi_index(axes, shape))
    matrix = scipy.sparse.csr_array(entries, shape=(count, math.prod(shape)))
    matrix.eliminate_zeros()
    return matrix


def _same_columns(raw: Any, final: Any, empty: Any) -> bool:
    """Whether `final` has a value of its own only in the columns where `raw` has one.

    `empty` is what a row without values becomes, as when a scaler shifts the zeros. It may be None.
    """
    before, after = _as_rows(raw).astype(bool), _as_rows(final)
    if before.shape != after.shape:
        return False
    if after.multiply(before).count_nonzero() == after.nnz:
        return True
    if empty is None or not _as_rows(empty).nnz or hasattr(final, "dense_shape"):
        return False
    return bool((before.toarray() | np.isclose(after.toarray(), _as_rows(empty).toarray())).all())


def _same_ids(ids: Any, final: Any) -> bool:
    """Whether `final` is those ids, perhaps cut or padded with zeros; or else their one-hot rows."""
    before, after = _as_rows(ids), _as_rows(final)
    (count, length), width = before.shape, after.shape[1]
    if width > length and not width % length:
        (rows, places), depth = after.nonzero(), width // length
        flat = np.asarray(ids).reshape(count, length)
        if len(rows) == (flat < depth).sum() and (flat[rows, places // depth] == places % depth).all():
            return True
    before.resize(count, width)
    return not (before != after).nnz
