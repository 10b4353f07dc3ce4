"""Applies a transform graph shard by shard, which keeps the order of the rows and needs no shuffle."""

import dataclasses
import itertools
import threading
import uuid
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import tensorflow as tf

from sparsefx.components.features import Fitted
from sparsefx.components.io import files
from sparsefx.components.records.examples import encode_examples
from sparsefx.components.records.shards import Shard, list_splits, read_shard, write_shard
from sparsefx.components.records.tensors import to_columns
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.steps.spec_gen import spec_of
from sparsefx.schemas.errors import SparsefxValueError, printable, quote
from sparsefx.schemas.parsing import parse_examples
from sparsefx.schemas.spec import ExtendedTensorSpec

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


@dataclasses.dataclass(frozen=True)
class Application:
    graph: Graph
    fields: Sequence[Fitted]
    source: str

    def transform(self, records: list[bytes], split: str, start: int) -> dict[str, Any]:
        raw = parse_examples(
            records, {field.name: spec_of(field.name, field.layout) for field in self.fields}
        )
        for field in self.fields:

            def refuse(row: int, problem: str, fix: str, field: Fitted = field) -> NoReturn:
                raise SparsefxValueError(f"{_where(split, start + row)}: {field.where} {problem}\n  {fix}")

            field.feature.check(raw[field.name], refuse)
        try:
            return self.graph({field.name: raw[field.name] for field in self.fields})
        except tf.errors.InvalidArgumentError as error:
            cause = printable(error.message.partition("[[")[0].strip().split("\n")[-1][:300])
            raise SparsefxValueError(
                f"{_where(split, start)} or after: the transform failed: {cause}\n  Check `preprocessing_fn`."
            ) from error

    def output_specs(self, shard: Shard) -> dict[str, ExtendedTensorSpec]:
        """By name, from a run on a few rows: a sparse op often leaves its result without a static width."""
        records = read_shard(self.source, {**shard, "rows": min(shard["rows"], 16)})
        batches = [self.transform(part, "train", 0) for part in (records, records[:1], records[-1:])]
        specs = {}
        for name, tensor in batches[0].items():
            if len({tuple(batch[name].shape[1:]) for batch in batches}) > 1:
                raise SparsefxValueError(
                    f"preprocessing_fn: the width of its output {quote(name)} changes from batch to batch.\n"
                    "  Give it one width, as tf.sparse.reset_shape does."
                )
            sparse = isinstance(tensor, tf.SparseTensor)
            specs[name] = ExtendedTensorSpec(tensor.shape[1:], tensor.dtype, name, is_sparse=sparse)
        return specs

    def run(
        self, splits: Mapping[str, Any], specs: Mapping[str, ExtendedTensorSpec], folder: str, runner: Runner
    ) -> dict[str, Any]:
        """Writes each shard's twin into `folder`, and returns its `splits`."""
        jobs = [
            (split, start, shard)
            for split, entry in splits.items()
            for start, shard in zip(
                itertools.accumulate((s["rows"] for s in entry["shards"]), initial=0),
                entry["shards"],
                strict=False,
            )
        ]
        progress.listener().phase_started("transforming", sum(entry["rows"] for entry in splits.values()))
        shards = runner.map("Apply", jobs, lambda job: self._apply(specs, folder, *job), Shard)
        return list_splits((job[0], shard) for job, shard in zip(jobs, shards, strict=True))

    def _apply(self, specs: Mapping[str, Any], folder: str, split: str, start: int, shard: Shard) -> Shard:
        tensors = self.transform(read_shard(self.source, shard), split, start)
        columns = to_columns(tensors, specs, shard["rows"], lambda row: _where(split, start + row))
        progress.listener().advanced(shard["rows"])
        return write_shard(folder, shard["path"], encode_examples(columns))


def _where(split: str, row: int) -> str:
    return f"split {quote(split)}, row {row + 1}"
