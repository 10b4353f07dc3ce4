"""Fitting a vocabulary on Beam.

Terms are shuffled in buckets by a hash, and each bucket is added up and pruned by itself. Every part
carries its number of rows to every bucket, so shares of rows need no pass of their own.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from sparsefx.components import limits
from sparsefx.components.columns.arrays import offsets_of
from sparsefx.components.io import buffers

from . import arrays
from .counting import TermCounts
from .options import CountOptions
from .vocabulary import TermStatistics, merge, prune, refuse_empty, term_statistics

BUCKETS = 64
HELD_TERMS = 1 << 20
"""How many terms a worker gathers before it adds them up."""

Survivors = tuple[int, TermStatistics]
"""How many terms some buckets had, and those that their pruning left."""


class FitVocabulary(beam.PTransform):
    """From `TermCounts` to the sorted `TermStatistics` that pruning leaves. `where` starts an error."""

    def __init__(self, options: CountOptions, where: str, may_be_empty: bool = False) -> None:
        super().__init__()
        # Only these matter here, and the rest can hold functions that do not pickle.
        names = ("min_df", "max_df", "max_features", "binary")
        self._options = CountOptions(**{name: getattr(options, name) for name in names})
        self._where, self._may_be_empty = where, may_be_empty

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        return (
            counts
            | "Scatter" >> beam.ParDo(_Scatter(self._options)).with_output_types(tuple[int, Any])
            | "Group" >> beam.GroupByKey()
            | "Prune" >> beam.Map(_prune_bucket, self._options, self._where)
            | "Gather" >> beam.CombineGlobally(_Gather(self._options, self._where))
            | "Sort" >> beam.Map(_sort, self._options, self._where, self._may_be_empty)
        )


class _Scatter(beam.DoFn):
    def __init__(self, options: CountOptions) -> None:
        self._options = options

    def start_bundle(self) -> None:
        self._parts: list[TermStatistics] = []
        self._held = 0

    def process(self, counts: TermCounts) -> Iterator[Any]:
        self._parts.append(term_statistics(counts, self._options))
        # A part costs memory even if it has no terms.
        self._held += len(counts.terms) + 100
        if self._held >= HELD_TERMS:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        if not self._parts:
            return
        statistics, _ = merge(self._parts)
        self.start_bundle()
        buckets = bucket_of(statistics.terms)
        edges = np.cumsum(np.bincount(buckets, minlength=BUCKETS))[:-1]
        for bucket, positions in enumerate(np.split(np.argsort(buckets, kind="stable"), edges)):
            yield GlobalWindows.windowed_value((bucket, statistics.take(positions)))


def bucket_of(terms: pa.LargeStringArray) -> np.ndarray:
    """A hash of each term's first 8 bytes and of the sum of them all, the same on every worker."""
    data, offsets = buffers.contents(terms)
    heads = arrays.windows(data)[offsets[:-1]] & arrays.FIRST_BYTES[np.minimum(np.diff(offsets), 8)]
    sums = np.diff(offsets_of(data)[offsets]).astype(np.uint64)
    mixed = (heads + sums) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(56)) % np.uint64(BUCKETS)).astype(np.uint8)


def _prune_bucket(bucket: tuple[int, Iterable[Any]], options: CountOptions, where: str) -> Survivors:
    held: list[TermStatistics] = []
    added = 0
    for part in bucket[1]:
        held.append(part)
        added += len(part.terms) + 100
        if added >= max(HELD_TERMS, len(held[0].terms)):
            held, added = [merge(held)[0]], 0
    statistics, _ = merge(held)
    return len(statistics.terms), statistics.take(prune(statistics, options, where))


class _Gather(beam.CombineFn):
    def __init__(self, options: CountOptions, where: str) -> None:
        self._options, self._where = options, where

    def create_accumulator(self) -> Survivors:
        return 0, TermStatistics(arrays.from_strings([]), np.zeros(0, np.int64), np.zeros(0, np.int64), 0)

    def add_input(self, accumulator: Survivors, element: Survivors) -> Survivors:
        return self.merge_accumulators([accumulator, element])

    def merge_accumulators(self, accumulators: Iterable[Survivors]) -> Survivors:
        found, parts = zip(*accumulators, strict=True)
        joined = TermStatistics(
            pa.concat_arrays([part.terms for part in parts]),
            np.concatenate([part.df for part in parts]),
            np.concatenate([part.tf for part in parts]),
            max(part.rows for part in parts),
        )
        if len(joined.terms) > min(self._options.max_features or np.inf, limits.VOCABULARY_TERMS):
            joined = joined.take(prune(joined, self._options, self._where))
        return sum(found), joined

    def extract_output(self, accumulator: Survivors) -> Survivors:
        return accumulator


def _sort(survivors: Survivors, options: CountOptions, where: str, may_be_empty: bool) -> TermStatistics:
    found, statistics = survivors
    if not len(statistics.terms) and not may_be_empty:
        raise refuse_empty(found, statistics.rows, options, where)
    return statistics.take(arrays.sort_order(statistics.terms))


def prunes(options: CountOptions) -> bool:
    keeps_all = type(options.min_df) is int and options.min_df == 1 and repr(options.max_df) == "1.0"
    return not keeps_all or options.max_features is not None


class DistinctTerms(beam.CombineFn):
    """The union of `TermStatistics`, of which `sorted_terms` makes a vocabulary that nothing prunes.

    All terms end on one worker in any case. One keyed combine then serves any number of features, where
    each `FitVocabulary` adds stages.
    """

    def create_accumulator(self) -> list[TermStatistics]:
        return []

    def add_input(self, parts: list[TermStatistics], part: TermStatistics) -> list[TermStatistics]:
        parts.append(part)
        if sum(len(later.terms) + 1000 for later in parts[1:]) < max(HELD_TERMS, len(parts[0].terms)):
            return parts
        merged = merge(parts)[0]
        # Past the limit the fit fails, and holding more would only cost memory.
        return [merged.take(np.arange(min(len(merged.terms), limits.VOCABULARY_TERMS + 1)))]

    def merge_accumulators(self, accumulators: Iterable[list[TermStatistics]]) -> list[TermStatistics]:
        return functools.reduce(self.add_input, itertools.chain.from_iterable(accumulators), [])

    def extract_output(self, parts: list[TermStatistics]) -> TermStatistics:
        return merge(parts)[0]


def sorted_terms(
    statistics: TermStatistics, options: CountOptions, where: str, may_be_empty: bool
) -> TermStatistics:
    kept = statistics.take(prune(statistics, options, where))
    return _sort((len(statistics.terms), kept), options, where, may_be_empty)
