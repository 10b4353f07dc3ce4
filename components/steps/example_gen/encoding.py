"""The pass that turns each piece into a shard of raw tf.Examples, and profiles the splits on the way."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np

from sparsefx.components.columns.alignment import count_rows
from sparsefx.components.columns.kept import kept_table
from sparsefx.components.columns.staging import save_batch
from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.encoding import encode_batch
from sparsefx.components.features.joins import matched
from sparsefx.components.features.statistics import (
    REFERENCE,
    ByFeature,
    Statistics,
    load_statistics,
    save_statistics,
)
from sparsefx.components.io import files
from sparsefx.components.records.arrow_rows import write_rows
from sparsefx.components.records.columns import write_columns
from sparsefx.components.records.examples import encode_examples
from sparsefx.components.records.shards import Shard, list_splits, shard_path, sidecar_path, write_shard
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.steps.artifacts import ARROW, FITTED, GROUPS, TRAIN_STATISTICS
from sparsefx.schemas.errors import quote, warn
from sparsefx.schemas.manifest import WEIGHT, JoinEntry
from sparsefx.schemas.record import Json, to_json

from .contents import EncodedContents
from .fitting import AddStatistics, kept_counts
from .overlap import CountOverlap, hash_rows
from .pieces import Piece, refuse_empty_splits
from .sampling import find_giveaways

_JOINS = "$joins"


@dataclasses.dataclass(frozen=True)
class _Unmatched(Statistics):
    rows: np.ndarray
    """For each join, how many rows have no match."""


@dataclasses.dataclass(frozen=True)
class Encoding:
    features: Sequence[AnyFitted]
    labels: Sequence[str]
    group_columns: Sequence[str]
    kept: Mapping[str, str]
    """The columns under `keep`, with their types."""
    folder: str
    new_data: bool = False
    """Whether the features were fitted on other data, so that no split is their `train`."""
    reference: ByFeature = dataclasses.field(default_factory=dict)
    """For new data, the statistics of the fitted `train` that a profile needs."""
    joins: Sequence[JoinEntry] = ()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"reference": {}}

    def run(self, pieces: list[Piece], runner: Runner) -> EncodedContents:
        numbers: dict[str, int] = collections.Counter()
        jobs = []
        for piece in pieces:
            jobs.append((piece, shard_path(piece.split, numbers[piece.split])))
            numbers[piece.split] += 1
        compared = len(numbers) > 1
        rows, results = sum(piece.rows for piece in pieces), files.join(runner.scratch, "encoded")
        progress.listener().phase_started("encoding", rows)
        with runner.pipeline() as pipeline:
            encoded = runner.each(pipeline, "Encode", jobs, lambda job: self._encode(compared, *job))
            encoded |= beam.Filter(lambda result: result is not None)
            _ = (
                encoded
                | beam.MapTuple(lambda split, statistics, _: (split, statistics))
                | beam.CombinePerKey(AddStatistics())
                | beam.MapTuple(lambda split, total: save_statistics(files.join(results, split), total))
            )
            if compared:
                hashes = encoded | beam.MapTuple(lambda split, _, hashes: (split, hashes))
                _ = hashes | CountOverlap(rows, f"{results}.json")
        written = [piece for piece in pieces if not piece.rows_before or files.exists(_receipt(piece))]
        splits = list_splits((piece.split, files.read_record(_receipt(piece), Shard)) for piece in written)
        refuse_empty_splits(pieces[0].splitter, ((name, split.rows) for name, split in splits.items()))
        for split, count in files.read_json(f"{results}.json").items() if compared else ():
            splits[split] = dataclasses.replace(splits[split], rows_also_in_train=count)
        types = {feature.name: feature.statistics_type for feature in self.features} | {_JOINS: _Unmatched}
        totals = {split: load_statistics(files.join(results, split), types) for split in splits}
        if not self.new_data:
            giveaways = find_giveaways(self.features, self.labels, self.folder, splits["train"].shards)
            splits["train"] = dataclasses.replace(splits["train"], giveaways=giveaways)
            files.link(files.join(results, "train"), files.join(self.folder, TRAIN_STATISTICS))
            counted = {name: found for name, found in totals["train"].items() if found.counts_columns}
            save_statistics(files.join(self.folder, FITTED, REFERENCE), counted)
        return EncodedContents(
            splits=splits,
            profile={f.name: self._profiles(f, totals) for f in self.features},
            kept=dict(self.kept) or None,
            unmatched={name: self._unmatched(name, splits[name].rows, totals[name]) for name in splits},
        )

    def _unmatched(self, split: str, rows: int, totals: Any) -> tuple[int, ...]:
        for join, count in zip(self.joins, counts := totals[_JOINS].rows.tolist(), strict=True):
            if 2 * count > rows:
                warn(
                    f"join: most rows of {quote(split)} have a {quote(join.on)} that {join.table} lacks, and "
                    "get gaps. Check how the keys are spelled."
                )
        return tuple(counts)

    def _encode(
        self, compared: bool, piece: Piece, path: str
    ) -> tuple[str, ByFeature, np.ndarray | None] | None:
        if not count_rows(batch := piece.load()):
            return None
        columns, statistics = encode_batch(self.features, batch, functools.partial(kept_counts, piece))
        unmatched = [batch[matched(join)].values.false_count for join in self.joins]
        statistics[_JOINS] = _Unmatched(np.array(unmatched, np.int64))
        write_rows(sidecar_path(self.folder, ARROW, path), columns)
        if self.group_columns:
            groups = {name: batch[name] for name in self.group_columns}
            save_batch(sidecar_path(self.folder, GROUPS, path), groups, "lz4")
        beside = write_columns(self.folder, path, kept_table(batch, self.kept)) if self.kept else None
        shard = write_shard(self.folder, path, encode_examples(columns))
        files.write_json(_receipt(piece), dataclasses.replace(shard, beside=beside))
        progress.listener().advanced(piece.rows)
        features = (f.content(columns[f.name]) for f in self.features if f.name not in (*self.labels, WEIGHT))
        return piece.split, statistics, hash_rows(features) if compared else None

    def _profiles(self, feature: AnyFitted, totals: Mapping[str, ByFeature]) -> dict[str, Json]:
        by_split = {split: total[feature.name] for split, total in totals.items()}
        train = self.reference.get(feature.name) if self.new_data else by_split["train"]
        return {
            split: to_json(
                feature.profile(
                    by_split[split], train or by_split[split], split == "train" and not self.new_data
                )
            )
            for split in by_split
        }


def _receipt(piece: Piece) -> str:
    return f"{piece.path}-{piece.split}.json"
