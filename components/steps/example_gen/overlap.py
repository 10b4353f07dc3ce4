"""Counts the rows of other splits whose features equal those of a row of `train`."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import mmh3
import numpy as np
import pyarrow as pa

from sparsefx.components.columns.hashing import splitmix64
from sparsefx.components.io import files
from sparsefx.components.ops import Cast

BUCKET_ROWS = 4_000_000


def hash_rows(columns: Iterable[Any]) -> np.ndarray:
    """64 bits for each row of encoded columns."""
    mixed: Any = np.zeros(1, np.uint64)
    for column in columns:
        mixed = splitmix64(
            mixed + (_hash_strings(column) if isinstance(column, pa.Array) else _hash_numbers(column))
        )
    return mixed


def _hash_strings(column: pa.Array) -> np.ndarray:
    coded = column.dictionary_encode()
    digests = b"".join(map(mmh3.hash_bytes, coded.dictionary.cast(pa.large_binary()).to_numpy(False)))
    return np.frombuffer(digests, np.uint64)[::2][coded.indices.to_numpy()]


def _hash_numbers(column: Any) -> np.ndarray:
    dense = isinstance(column, np.ndarray)
    values = np.ascontiguousarray(column.reshape(len(column), -1) if dense else column.data)
    values = Cast("float64").batch(values) if values.dtype == object else values
    places = np.arange(values.shape[1]) if dense else column.indices
    bits = values.view(f"u{values.itemsize}").astype(np.uint64)
    entries = splitmix64(bits + places.astype(np.uint64) * np.uint64(0xD6E8FEB86659FD93))
    if dense:
        return entries.sum(axis=1)
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(entries)])[column.indptr])


class CountOverlap(beam.PTransform):
    """From (split, row hashes) to a JSON file at `path` with the number of shared rows of each split."""

    def __init__(self, rows: int, path: str) -> None:
        super().__init__()
        self._buckets, self._path = rows // BUCKET_ROWS + 1, path

    def expand(self, hashes: beam.PCollection) -> beam.PCollection:
        return (
            hashes
            | beam.FlatMapTuple(_scatter, buckets=self._buckets).with_output_types(tuple[int, Any])
            | beam.GroupByKey()
            | beam.MapTuple(_count_shared)
            | beam.CombineGlobally(_add)
            | beam.Map(_save, self._path)
        )


def _scatter(
    split: str, hashes: np.ndarray, buckets: int = 1
) -> Iterator[tuple[int, tuple[str, np.ndarray]]]:
    hashes = np.sort(hashes)
    edges = np.searchsorted(
        hashes, np.arange(1, buckets, dtype=np.uint64) * np.uint64((2**64 - 1) // buckets)
    )
    for bucket, part in enumerate(np.split(hashes, edges)):
        yield bucket, (split, part)


def _count_shared(_: int, parts: Iterable[tuple[str, np.ndarray]]) -> dict[str, int]:
    by_split = collections.defaultdict(list)
    for split, hashes in parts:
        by_split[split].append(hashes)
    train = np.sort(np.concatenate(by_split.pop("train")))
    others = {split: np.concatenate(hashes) for split, hashes in by_split.items()}
    return {
        split: int((np.searchsorted(train, hashes, "right") > np.searchsorted(train, hashes)).sum())
        for split, hashes in others.items()
    }


def _add(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(collections.Counter, counts), collections.Counter()))


def _save(counts: dict[str, int], path: str) -> None:
    files.write_json(path, counts)
