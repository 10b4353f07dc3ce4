"""Which rows each episode gets. The draws depend on the seed and on the tasks' sizes, and on nothing else."""

import zlib

import numpy as np

from sparsefx.components.config.sections import EpisodeOptions


def draw(
    sizes: np.ndarray, options: EpisodeOptions, split: str, episodes: range
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's tasks, `[episodes, ways]`, and its rows' ranks in them, `[episodes, ways, samples]`.

    `sizes` has the rows of each task that has enough. A row's rank is its place among its task's rows.
    """
    ways, samples = options.ways or 1, options.train_samples + options.val_samples
    tasks = np.empty((len(episodes), ways), np.int64)
    ranks = np.empty((len(episodes), ways, samples), np.int64)
    for i, episode in enumerate(episodes):
        random = np.random.default_rng([options.seed, zlib.crc32(split.encode()), episode])
        tasks[i] = random.choice(len(sizes), ways, replace=False)
        ranks[i] = [random.choice(sizes[task], samples, replace=False) for task in tasks[i]]
    return tasks, ranks


class TaskTable:
    """Where each task's rows are. It holds a number for each task in each shard, and none for a row."""

    def __init__(self, shards: list[dict[str, int]]) -> None:
        self.names = sorted({name for counts in shards for name in counts})
        number = self._numbers = {name: i for i, name in enumerate(self.names)}
        cells = [(number[name], i, rows) for i, counts in enumerate(shards) for name, rows in counts.items()]
        tasks, self._shards, rows = np.array(sorted(cells), np.int64).T
        self.sizes = np.bincount(tasks, rows).astype(np.int64)
        self._cell_starts, self._task_starts = np.cumsum(rows) - rows, np.cumsum(self.sizes) - self.sizes

    def numbers_of(self, names: list[str]) -> np.ndarray:
        return np.array([self._numbers[name] for name in names])

    def locate(self, tasks: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, its shard and its rank among that shard's rows of its task."""
        places = self._task_starts[tasks] + ranks
        cells = np.searchsorted(self._cell_starts, places, side="right") - 1
        return self._shards[cells], places - self._cell_starts[cells]
