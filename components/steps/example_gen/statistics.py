"""Adding up the statistics of shards, on Beam."""

import functools
from collections.abc import Iterable, Sequence

import apache_beam as beam

from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.statistics import Statistics, load_statistics

ByFeature = dict[str, Statistics]


def statistics_at(path: str, features: Sequence[AnyFitted]) -> ByFeature:
    return load_statistics(path, {feature.name: feature.statistics_type for feature in features})


class AddStatistics(beam.CombineFn):
    """The empty dict stands for no rows."""

    def create_accumulator(self) -> ByFeature:
        return {}

    def add_input(self, total: ByFeature, more: ByFeature) -> ByFeature:
        return {name: total[name] + more[name] for name in more} if total and more else total or more

    def merge_accumulators(self, totals: Iterable[ByFeature]) -> ByFeature:
        return functools.reduce(self.add_input, totals, self.create_accumulator())

    def extract_output(self, total: ByFeature) -> ByFeature:
        return total
