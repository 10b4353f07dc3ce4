"""The pass that turns each piece into a shard of raw tf.Examples, and profiles the splits on the way."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from sparsefx.components.columns.staging import load_batch, save_batch
from sparsefx.components.features import Fitted
from sparsefx.components.features.statistics import load_tallies, save_tallies
from sparsefx.components.io import files
from sparsefx.components.records.examples import encode_examples
from sparsefx.components.records.shards import list_splits, shard_path, sidecar_path, write_shard
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner

from .overlap import CountOverlap, hash_rows
from .pieces import Piece, row_count
from .statistics import AddTallies, Tallies
from .vocabularies import kept_counts


@dataclasses.dataclass(frozen=True)
class Encoding:
    fields: Sequence[Fitted]
    labels: Sequence[str]
    kept_columns: Sequence[str]
    """Input columns that are stored beside the shards, for episodes and means."""
    folder: str
    new_data: bool = False
    """Whether the features were fitted on other data, so that no split is their `train`."""

    def run(self, pieces: list[Piece], runner: Runner) -> dict[str, Any]:
        """Writes the shards, and returns the `splits` and the `profile` of the folder's contents."""
        numbers: dict[str, int] = collections.Counter()
        jobs = []
        for piece in pieces:
            jobs.append((piece["path"], piece["split"], shard_path(piece["split"], numbers[piece["split"]])))
            numbers[piece["split"]] += 1
        compared = len(numbers) > 1
        rows, results = sum(piece["rows"] for piece in pieces), files.join(runner.scratch, "encoded")
        progress.listener().phase_started("encoding", rows)
        with runner.pipeline() as pipeline:
            encoded = runner.each(pipeline, "Encode", jobs, lambda job: self._encode(compared, *job))
            _ = (
                encoded
                | beam.MapTuple(lambda split, tallies, _: (split, tallies))
                | beam.CombinePerKey(AddTallies())
                | beam.MapTuple(lambda split, tallies: save_tallies(files.join(results, split), tallies))
            )
            if compared:
                hashes = encoded | beam.MapTuple(lambda split, _, hashes: (split, hashes))
                _ = hashes | CountOverlap(rows, f"{results}.json")
        shared = files.read_json(f"{results}.json") if compared else {}
        splits = list_splits((split, files.read_json(f"{path}.json")) for path, split, _ in jobs)
        for split, count in shared.items():
            splits[split]["rows_also_in_train"] = count
        return {
            "splits": splits,
            "profile": self._profile({s: load_tallies(files.join(results, s)) for s in splits}),
        }

    def _encode(self, compared: bool, piece: str, split: str, path: str) -> tuple[str, Tallies, Any]:
        batch = load_batch(piece)
        columns, tallies = {}, {}
        for i, field in enumerate(self.fields):
            columns[field.name], tally = field.feature.encode(batch, kept_counts(piece, i), field)
            tallies[field.name] = tally | {"rows": row_count(batch)}
        if split == "train":
            save_tallies(sidecar_path(self.folder, "tallies", path), tallies)
        if self.kept_columns:
            save_batch(sidecar_path(self.folder, "columns", path), {c: batch[c] for c in self.kept_columns})
        files.write_json(f"{piece}.json", write_shard(self.folder, path, encode_examples(columns)))
        progress.listener().advanced(row_count(batch))
        features = (column for name, column in columns.items() if name not in self.labels)
        return split, tallies, hash_rows(features) if compared else None

    def _profile(self, tallies: dict[str, Tallies]) -> dict[str, dict[str, Any]]:
        first = next(iter(tallies.values()))
        first = {name: dict(tally) for name, tally in first.items()} if self.new_data else first
        return {
            field.name: {
                split: field.feature.describe(found[field.name], first[field.name], field)
                for split, found in tallies.items()
            }
            for field in self.fields
        }
