import dataclasses

import numpy as np

from sparsefx.components.features.statistics import Frequencies, Statistics
from sparsefx.components.steps.example_gen.fitting import AddStatistics


@dataclasses.dataclass(frozen=True)
class Seen(Statistics):
    """A kind's own statistics, which grow with each new id and know what adding them has cost."""

    ids: np.ndarray
    cost: int = 0

    def __add__(self, other):
        cost = self.cost + other.cost + self.ids.size + other.ids.size
        return Seen(np.union1d(self.ids, other.ids), cost)


def total_of(statistics):
    """512 shards on two workers. Each shard has the column 0 and a hundred of its own."""
    combine, halves = AddStatistics(), [[], []]
    for shard in range(512):
        columns = np.array([0, *range(100 * shard + 1, 100 * shard + 101)])
        halves[shard % 2] = combine.add_input(halves[shard % 2], {"f": statistics(columns)})
    return combine.extract_output(combine.merge_accumulators(halves))["f"]


def test_frequencies_add_up_over_shards_and_workers():
    total = total_of(Frequencies.of)
    assert total.columns.tolist() == list(range(51_201)) and total.rows.tolist() == [512] + [1] * 51_200


def test_ever_new_columns_cost_far_less_than_their_square():
    total = total_of(Seen)
    assert total.ids.size == 51_201 and total.cost < 20 * total.ids.size
