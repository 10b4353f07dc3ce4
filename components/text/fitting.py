"""Fitting vocabularies on Beam. Any number of them share the same stages.

Terms are shuffled in buckets by a hash, and each bucket is added up and pruned by itself. Every part
carries its number of rows to every bucket, so shares of rows need no pass of their own.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from sparsefx.components import limits
from sparsefx.components.columns.arrays import offsets_of
from sparsefx.components.io import buffers
from sparsefx.components.runtime.mistakes import noted

from . import arrays
from .options import CountOptions
from .vocabulary import TermStatistics, merge, prune, refuse_empty, term_statistics

BUCKETS = 64
HELD_TERMS = 1 << 20
"""How many terms a worker gathers before it adds them up, and how many distinct ones before it sends them."""

Survivors = tuple[int, TermStatistics]
"""How many terms a bucket had, and those that its pruning left."""


class Pruning(NamedTuple):
    """What decides one vocabulary. `where` starts an error."""

    options: CountOptions
    where: str
    may_be_empty: bool

    @classmethod
    def of(cls, options: CountOptions, where: str, may_be_empty: bool = False) -> "Pruning":
        # Only these matter here, and the rest can hold functions that do not pickle.
        names = ("min_df", "max_df", "max_features", "binary")
        return cls(CountOptions(**{name: getattr(options, name) for name in names}), where, may_be_empty)


class FitVocabularies(beam.PTransform):
    """From `(i, TermCounts)` to `(i, TermStatistics)`: the sorted terms that `prunings[i]` leaves."""

    def __init__(self, prunings: Sequence[Pruning], buckets: int = BUCKETS) -> None:
        super().__init__()
        self._prunings, self._buckets = list(prunings), buckets

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        scatter = beam.ParDo(_Scatter(self._prunings, self._buckets))
        return (
            counts
            | "Scatter" >> scatter.with_output_types(tuple[tuple[int, int], Any])
            | "ByBucket" >> beam.GroupByKey()
            | "Prune" >> beam.Map(noted(_prune_bucket), self._prunings).with_output_types(tuple[int, Any])
            | "ByVocabulary" >> beam.GroupByKey()
            | "Gather" >> beam.Map(noted(_gather), self._prunings)
        )


@dataclasses.dataclass
class _Sum:
    """Adds up parts: seldom enough that the cost follows their terms, often enough that few terms repeat."""

    parts: list[TermStatistics] = dataclasses.field(default_factory=list)
    added: int = 0

    def add(self, part: TermStatistics) -> None:
        self.parts.append(part)
        # A part costs memory even if it has no terms.
        self.added += len(part.terms) + 100
        if self.added >= max(HELD_TERMS, len(self.parts[0].terms)):
            self.parts, self.added = [self.total()], 0

    def total(self) -> TermStatistics:
        return merge(self.parts)[0]


class _Scatter(beam.DoFn):
    def __init__(self, prunings: list[Pruning], buckets: int) -> None:
        self._prunings, self._buckets = prunings, buckets

    def start_bundle(self) -> None:
        self._sums: dict[int, _Sum] = {}

    def process(self, keyed: Any) -> Iterator[Any]:
        i, counts = keyed
        self._sums.setdefault(i, _Sum()).add(term_statistics(counts, self._prunings[i].options))
        if sum(len(held.parts[0].terms) + held.added for held in self._sums.values()) >= 2 * HELD_TERMS:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        while self._sums:
            i, held = self._sums.popitem()
            statistics = held.total()
            buckets = bucket_of(statistics.terms) % np.uint8(self._buckets)
            edges = np.cumsum(np.bincount(buckets, minlength=self._buckets))[:-1]
            for bucket, positions in enumerate(np.split(np.argsort(buckets, kind="stable"), edges)):
                yield GlobalWindows.windowed_value(((i, bucket), statistics.take(positions)))


def bucket_of(terms: pa.LargeStringArray) -> np.ndarray:
    """A hash of each term's first 8 bytes and of the sum of them all, the same on every worker."""
    data, offsets = buffers.contents(terms)
    heads = arrays.windows(data)[offsets[:-1]] & arrays.FIRST_BYTES[np.minimum(np.diff(offsets), 8)]
    sums = np.diff(offsets_of(data)[offsets]).astype(np.uint64)
    mixed = (heads + sums) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(56)) % np.uint64(BUCKETS)).astype(np.uint8)


def _prune_bucket(bucket: Any, prunings: Any) -> tuple[int, Survivors]:
    ((i, _), parts), held = bucket, _Sum()
    for part in parts:
        held.add(part)
    statistics, (options, where, _) = held.total(), prunings[i]
    return i, (len(statistics.terms), statistics.take(prune(statistics, options, where)))


def _gather(vocabulary: Any, prunings: Any) -> tuple[int, TermStatistics]:
    i, buckets = vocabulary
    options, where, may_be_empty = prunings[i]
    before_pruning, parts = 0, list[TermStatistics]()
    for count, survivors in buckets:
        before_pruning, parts = before_pruning + count, [*parts, survivors]
        if sum(len(part.terms) for part in parts) > min(
            options.max_features or np.inf, limits.VOCABULARY_TERMS
        ):
            joined = _joined(parts)
            parts = [joined.take(prune(joined, options, where))]
    kept = _joined(parts)
    if not len(kept.terms) and not may_be_empty:
        raise refuse_empty(before_pruning, kept.rows, options, where)
    return i, kept.take(arrays.sort_order(kept.terms))


def _joined(parts: Iterable[TermStatistics]) -> TermStatistics:
    """The statistics of parts that were counted on the same rows and have no term in common."""
    terms, df, tf, rows = zip(*(vars(part).values() for part in parts), strict=True)
    return TermStatistics(pa.concat_arrays(terms), np.concatenate(df), np.concatenate(tf), max(rows))
