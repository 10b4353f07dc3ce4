"""Which vocabularies name the final tensors, after a user's function: ours that stand, and its own."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import tensorflow as tf

from sparsefx.components.features.base import AnyFitted, Tensor, Tensors
from sparsefx.components.io import files
from sparsefx.components.records.shards import Shard, read_shard
from sparsefx.components.records.vocabulary import FUNCTION_VOCABULARIES, write_terms
from sparsefx.components.runtime.isolation import keeping_keras

from .application import Application
from .graph import Graph

_NO_TERM = b"49d0cd50-04bb-48c0-bc6f-5b575dce351a"
"""What tf.Transform writes into a vocabulary that would be empty."""


@dataclasses.dataclass(frozen=True)
class VocabularyCheck:
    """Sees every shard, on any worker, and leaves a file for each vocabulary that does not fit it."""

    fields: Sequence[AnyFitted]
    empties: Mapping[str, Any]
    folder: str

    @classmethod
    def of(cls, fields: Sequence[AnyFitted], application: Application, shard: Shard, folder: str) -> Self:
        """For those of `fields` that have a vocabulary."""
        named = [
            f for f in fields if files.exists(files.join(f.context.folder, "vocabulary", f"{f.name}.txt"))
        ]
        row = application.parse(read_shard(application.source, shard, rows=1)) if named else {}
        return cls(named, {f.name: _emptied(application.graph, row, f.name) for f in named}, folder)

    def __call__(self, raw: Tensors, final: Tensors) -> None:
        for i, field in enumerate(self.fields):
            name = field.name
            if final[name].dtype == tf.string or not field.keeps_vocabulary(
                raw[name], final[name], self.empties[name]
            ):
                files.write_bytes(files.join(self.folder, str(i)), b"")

    def outdated(self) -> list[str]:
        return [f.name for i, f in enumerate(self.fields) if files.exists(files.join(self.folder, str(i)))]


def _emptied(graph: Graph, row: Tensors, name: str) -> Tensor | None:
    """What a sparse feature's dense result is for one row, once its values are taken out."""
    if not isinstance(tensor := row[name], tf.SparseTensor):
        return None
    try:
        final = graph({**row, name: tf.SparseTensor(tensor.indices[:0], tensor.values[:0], tensor.shape)})
    except tf.errors.OpError:
        return None
    return final[name].numpy() if isinstance(final[name], tf.Tensor) else None


def write_function_vocabularies(folder: str, with_frequencies: Mapping[str, bool]) -> None:
    """tf.Transform's own in a TransformGraph, in our format. Its files may hold counts, and do not say so."""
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
