"""Applies a transform graph shard by shard, which keeps the order of the rows and needs no shuffle."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.ids import IdFeature
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.ops import Fill
from sparsefx.components.ops.numbers import gaps_in_graph
from sparsefx.components.records.arrow_rows import read_rows
from sparsefx.components.records.examples import encode_examples
from sparsefx.components.records.parquet import write_final_rows
from sparsefx.components.records.shards import (
    Shard,
    Split,
    list_splits,
    read_shard,
    sidecar_path,
    write_shard,
)
from sparsefx.components.records.tensors import to_columns, to_tensor
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.steps.artifacts import ARROW
from sparsefx.schemas.errors import SparsefxValueError, printable, quote
from sparsefx.schemas.parsing import parse_examples
from sparsefx.schemas.record import record
from sparsefx.schemas.spec import ExtendedTensorSpec

from .graph import Graph, PartialGraph

Specs = Mapping[str, ExtendedTensorSpec]


@record
class Seen:
    """What a shard showed of the outputs of a user's function."""

    changed: tuple[str, ...] = ()
    """The outputs that do not have the ids or columns of the feature that they were made from."""
    highest: dict[str, int | None] | None = None
    """For each label of integers, its highest value; or None if one is negative."""


@dataclasses.dataclass(frozen=True)
class Application:
    graph: Graph | PartialGraph
    features: Sequence[AnyFitted]
    source: str
    has_function: bool
    inspect: Callable[[Tensors, Tensors], Seen] = lambda raw, final: Seen()
    """Gets each shard's raw and final tensors."""
    label_reads: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    """For new data: the raw features of each label, whose empty cells may leave a row without it."""

    def parse(self, records: list[bytes]) -> Tensors:
        # TensorFlow would look at each item of a list in Python.
        raw = parse_examples(
            np.array(records, object), {f.name: f.layout.form.spec(f.name) for f in self.features}
        )
        return {feature.name: raw[feature.name] for feature in self.features}

    def read(self, shard: Shard) -> Tensors:
        if not files.exists(path := sidecar_path(self.source, ARROW, shard.path)):
            return self.parse(read_shard(self.source, shard))
        columns = read_rows(path, {feature.name: feature.layout for feature in self.features})
        return {name: to_tensor(column) for name, column in columns.items()}

    def transform(self, raw: Tensors, split: str, start: int) -> Tensors:
        def refuse(where: str, row: int, problem: str, fix: str) -> NoReturn:
            raise SparsefxValueError(f"{_where(split, start + row)}: {where} {problem}\n  {fix}")

        fed = dict(raw)
        for feature in self.features:
            feature.check(values := raw[feature.name], functools.partial(refuse, feature.context.where))
            if feature.context.no_label:
                # A gap is fed as 0, which a user's function is likeliest to take, even if it parses text.
                fed[feature.name] = Fill("0" if values.dtype == tf.string else 0).graph(values)
        try:
            return self.graph(fed)
        except tf.errors.InvalidArgumentError as error:
            cause = printable(error.message.partition("[[")[0].strip().split("\n")[-1][:300])
            raise SparsefxValueError(
                f"{_where(split, start)} or after: the transform failed: {cause}\n  Check `preprocessing_fn`."
            ) from error

    def output_specs(self, shard: Shard) -> dict[str, ExtendedTensorSpec]:
        """By name, from a run on a few rows: a sparse op often leaves its result without a static width."""
        records = read_shard(self.source, shard, rows=16)
        batches = [
            self.transform(self.parse(part), "train", 0) for part in (records, records[:1], records[-1:])
        ]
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
        self, splits: Mapping[str, Split], specs: Specs, folder: str, runner: Runner
    ) -> tuple[dict[str, Split], list[Seen]]:
        """Writes each shard's twin into `folder`."""
        jobs = []
        for name, split in splits.items():
            starts = itertools.accumulate((shard.rows for shard in split.shards), initial=0)
            jobs += [(name, start, shard) for start, shard in zip(starts, split.shards, strict=False)]
        progress.listener().phase_started("transforming", sum(split.rows for split in splits.values()))
        done = runner.map("Apply", jobs, lambda job: self._apply(specs, folder, *job), tuple[Shard, Seen])
        shards, seen = zip(*done, strict=True)
        return list_splits(zip((job[0] for job in jobs), shards, strict=True)), list(seen)

    def _apply(self, specs: Specs, folder: str, split: str, start: int, shard: Shard) -> tuple[Shard, Seen]:
        raw = self.read(shard)
        tensors, gaps = dict(self.transform(raw, split, start)), []
        for label in self.label_reads:
            for empty, value in self._unlabelled(label, raw, tensors[label]):
                gaps.append((label, empty, value))
                tensors[label] = tf.where(empty, tf.zeros_like(tensors[label]), tensors[label])
        columns = to_columns(tensors, specs, shard.rows, lambda row: _where(split, start + row))
        for label, empty, value in gaps:
            columns[label] = np.where(empty, value, np.asarray(columns[label]))
        progress.listener().advanced(shard.rows)
        written = write_shard(folder, shard.path, encode_examples(columns))
        beside = write_final_rows(folder, shard.path, columns, self._one_hot())
        return dataclasses.replace(written, beside=beside), self.inspect(raw, tensors)

    def _one_hot(self) -> set[str]:
        """The outputs that are certain to be one id a row. A user's function may make anything of them."""
        return {
            field.name
            for field in (() if self.has_function else self.features)
            if isinstance(field.feature, IdFeature)
            and field.feature.output == "one_hot"
            and not field.layout.shape
        }

    def _unlabelled(self, label: str, raw: Tensors, final: Tensor) -> Iterator[tuple[np.ndarray, Any]]:
        """Where a dense label has no value, and what stands there. A sparse one has an empty row for that."""
        for feature in self.features if isinstance(final, tf.Tensor) else ():
            if feature.name in self.label_reads[label] and feature.context.no_label:
                empty, is_label = np.asarray(gaps_in_graph(raw[feature.name])), feature.name == label
                if not is_label or empty.shape != final.shape:
                    by_row = empty.reshape(len(empty), -1).any(axis=1)
                    empty = by_row.reshape(-1, *[1] * (final.shape.rank - 1))
                integer = feature.context.no_label if is_label else -1
                yield empty, {tf.float32: np.float32("nan"), tf.string: b"", tf.int64: integer}[final.dtype]


def _where(split: str, row: int) -> str:
    return f"split {quote(split)}, row {row + 1}"
