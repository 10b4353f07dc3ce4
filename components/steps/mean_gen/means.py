"""From transformed rows to their means by group.

Each shard is reduced to one mean and one weight a group by a matrix product, and `EncodedMean` joins those.
"""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components import aggregation
from sparsefx.components.aggregation.binding import Traffic
from sparsefx.components.beam.encoded_mean import EncodedMean, Partial
from sparsefx.components.columns.cells import as_numbers
from sparsefx.components.columns.entries import Entries
from sparsefx.components.config.sections import MeanOptions
from sparsefx.components.io import files
from sparsefx.components.records.means import GROUPS, sort_groups, write_matrix
from sparsefx.components.records.shards import CONTENTS, SCHEMA, Shard, read_shard
from sparsefx.components.records.specs import read_schema
from sparsefx.components.runtime import mistakes, progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.steps.groups import group_column, group_rows
from sparsefx.components.steps.transform.contents import transformed_contents
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest
from sparsefx.schemas.manifest import MeansEntry
from sparsefx.schemas.parsing import parse_examples
from sparsefx.schemas.spec import ExtendedTensorSpec


def write_means(options: MeanOptions, source: str, folder: str, runner: Runner) -> None:
    train = transformed_contents(source).splits["train"]
    averaging = Averaging(options, _specs(options, source), source, folder)
    flat = {
        name: ExtendedTensorSpec([math.prod(spec.shape)], tf.float64, is_sparse=spec.is_sparse)
        for name, spec in averaging.specs.items()
    }
    progress.listener().phase_started("averaging", train.rows)
    with runner.pipeline() as pipeline:
        _ = (
            runner.each(pipeline, "ReduceShards", train.shards, averaging.reduce)
            | "ByGroup" >> beam.FlatMap(lambda groups: groups).with_output_types(tuple[str, Any])
            | beam.CombinePerKey(_GroupMean(flat, dict.fromkeys(flat, _encoder(options))))
            | beam.Map(lambda group: (0, group)).with_output_types(tuple[int, Any])
            | "Gather" >> beam.GroupByKey()
            | beam.MapTuple(mistakes.noted(lambda _, groups: averaging.write(groups)))
        )


def _specs(options: MeanOptions, source: str) -> dict[str, ExtendedTensorSpec]:
    stored = dict(read_schema(files.join(source, SCHEMA)).items())
    known = [key.removeprefix("features/") for key in stored if key.startswith("features/")]
    for name in options.features:
        if name not in known:
            raise SparsefxValueError(
                f"means.features: there is no feature {quote(name)}. {suggest(name, known)}"
            )
        spec = stored[f"features/{name}"]
        if spec.dtype == tf.string or not spec.shape.is_fully_defined():
            raise SparsefxValueError(
                f"means.features: {quote(name)} is {spec.dtype.name} {spec.shape}, which has no mean.\n"
                "  Name features that hold numbers in a fixed shape."
            )
    return {name: stored[f"features/{name}"] for name in options.features}


def _encoder(options: MeanOptions) -> Any:
    if isinstance(options.encoder, str):
        return aggregation.identity()
    ((name, size),) = options.encoder.model_dump(exclude_none=True).items()
    return getattr(aggregation, name)(size)


class _GroupMean(EncodedMean):
    def __init__(self, specs: Any, encoders: Any) -> None:
        super().__init__(specs, encoders, measured=True)
        self._notes = mistakes.FOLDER.get()

    def add_input(self, partial: Partial, element: Any) -> Partial:
        with mistakes.noting(self._notes):
            return super().add_input(partial, element)

    def compact(self, partial: Partial) -> Partial:
        with mistakes.noting(self._notes):
            return super().compact(partial)

    def extract_output(self, partial: Partial) -> Any:
        """None for a group without weight, which is refused where its name is known."""
        with mistakes.noting(self._notes):
            return super().extract_output(partial) if partial.weight else None


@dataclasses.dataclass(frozen=True)
class Averaging:
    options: MeanOptions
    specs: dict[str, ExtendedTensorSpec]
    source: str
    folder: str

    def reduce(self, shard: Shard) -> list[tuple[str, Any]]:
        """For each group in a shard, its mean of each flattened feature there, and its weight."""
        if not shard.rows:
            return []
        (names, ids), weights = group_rows(self.source, shard, self.options.by), self._weights(shard)
        totals = np.bincount(ids, weights)
        shares = weights / np.where(totals > 0, totals, 1)[ids]
        averager = scipy.sparse.csr_array((shares, (ids, np.arange(len(ids)))), (len(names), len(ids)))
        parsed = parse_examples(read_shard(self.source, shard), self.specs)
        means = {name: _group_means(averager, parsed[name]) for name in self.specs}
        progress.listener().advanced(shard.rows)
        return [
            (group, ({name: rows[i] for name, rows in means.items()}, totals[i]))
            for i, group in enumerate(names)
        ]

    def _weights(self, shard: Shard) -> np.ndarray:
        if self.options.weight is None:
            return np.ones(shard.rows)
        column = group_column(self.source, shard, self.options.weight)
        fix = "Give each row one weight, of 0 or more."
        weights = as_numbers(column, lenient=False, fix=fix).astype(np.float64).reshape(len(column), -1)
        if weights.shape[1] != 1:
            column.fail(0, "holds several numbers a row, and is the weight of `means`.", fix)
        if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
            row = int(wrong.argmax())
            column.fail(row, f"holds {weights[row, 0]:g}, and is the weight of `means`.", fix)
        return weights[:, 0]

    def write(self, results: Iterable[tuple[str, Any]]) -> None:
        by_name = dict(results)
        groups = sort_groups(by_name)
        if weightless := [group for group in groups if by_name[str(group)] is None]:
            raise SparsefxValueError(
                f"means: the weights of the group {quote(weightless[0])} sum to 0, so it has no mean.\n"
                f"  Give one of its rows a positive {quote(self.options.weight)}, or remove them."
            )
        means, measurements = zip(*(by_name[str(group)] for group in groups), strict=True)
        for name, spec in self.specs.items():
            rows = [mean[name] for mean in means]
            matrix = _stack_sparse(rows) if spec.is_sparse else np.stack(rows).reshape(-1, *spec.shape)
            write_matrix(self.folder, name, matrix)
        traffic = {key: sum(measured[key] for measured in measurements) for key in vars(Traffic())}
        files.write_json(files.join(self.folder, GROUPS), groups)
        files.write_json(
            files.join(self.folder, CONTENTS),
            MeansEntry(features=list(self.specs), groups=len(groups), **traffic),
        )


def _group_means(averager: scipy.sparse.csr_array, tensor: Any) -> Any:
    if not isinstance(tensor, tf.SparseTensor):
        return averager @ np.asarray(tensor, np.float64).reshape(averager.shape[1], -1)
    (rows, *axes), shape = np.asarray(tensor.indices).T, tensor.dense_shape.numpy()[1:].tolist()
    # scipy's product allocates by the width, so it gets only the columns that are in use.
    used, columns = np.unique(np.ravel_multi_index(axes, shape), return_inverse=True)
    values = np.asarray(tensor.values, np.float64)
    means = averager @ scipy.sparse.csr_array((values, (rows, columns)), (averager.shape[1], len(used)))
    means.sort_indices()
    parts = (np.split(array, means.indptr[1:-1]) for array in (used[means.indices], means.data))
    return [Entries(places[None], data, (math.prod(shape),)) for places, data in zip(*parts, strict=True)]


def _stack_sparse(rows: list[Any]) -> scipy.sparse.csr_matrix:
    data = np.concatenate([row.data for row in rows])
    indices = np.concatenate([row.coords[0] for row in rows])
    indptr = np.cumsum([0, *(row.nnz for row in rows)])
    return scipy.sparse.csr_matrix((data, indices, indptr), (len(rows), rows[0].shape[0]))
