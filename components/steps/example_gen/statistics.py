"""Adding up the tallies of shards, on Beam."""

from collections.abc import Iterable

import apache_beam as beam

from sparsefx.components.features.statistics import Tally, add_up

Tallies = dict[str, Tally]


class AddTallies(beam.CombineFn):
    """Takes and gives tallies by feature."""

    def create_accumulator(self) -> Tallies:
        return {}

    def add_input(self, accumulator: Tallies, tallies: Tallies) -> Tallies:
        return {
            name: add_up([accumulator.get(name, {}), tally]) for name, tally in tallies.items()
        } or accumulator

    def merge_accumulators(self, accumulators: Iterable[Tallies]) -> Tallies:
        merged: Tallies = {}
        for accumulator in accumulators:
            merged = self.add_input(merged, accumulator)
        return merged

    def extract_output(self, accumulator: Tallies) -> Tallies:
        return accumulator
