"""Adding up the statistics of shards, on Beam."""

import functools
import itertools
from collections.abc import Iterable, Sequence

import apache_beam as beam

from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.statistics import Statistics, load_statistics

ByFeature = dict[str, Statistics]


def statistics_at(path: str, features: Sequence[AnyFitted]) -> ByFeature:
    return load_statistics(path, {feature.name: feature.statistics_type for feature in features})


class AddStatistics(beam.CombineFn):
    """Its accumulator is a list of sums, each over twice as large as the next.

    The frequencies of ever new columns grow with every shard, so one sum for all would cost their square.
    """

    def create_accumulator(self) -> list[ByFeature]:
        return []

    def add_input(self, sums: list[ByFeature], more: ByFeature) -> list[ByFeature]:
        while sums and _size(sums[-1]) <= 2 * _size(more):
            more = _added(sums.pop(), more)
        return [*sums, more]

    def merge_accumulators(self, accumulators: Iterable[list[ByFeature]]) -> list[ByFeature]:
        return functools.reduce(self.add_input, itertools.chain.from_iterable(accumulators), [])

    def extract_output(self, sums: list[ByFeature]) -> ByFeature:
        return functools.reduce(_added, sums) if sums else {}


def _added(one: ByFeature, other: ByFeature) -> ByFeature:
    return {name: one[name] + other[name] for name in other}


def _size(by_feature: ByFeature) -> int:
    return sum(own.size for own in by_feature.values())
