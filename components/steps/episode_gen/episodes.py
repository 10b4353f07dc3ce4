"""From transformed rows to shards of episodes.

It counts each task's rows in each shard, draws ranks from those counts, and fetches only the drawn rows.
So no worker holds a task, however large it is. The rows travel in files, since Beam's local runner would
hold all that is shuffled.
"""

import dataclasses
import functools
import uuid
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import tensorflow as tf

from sparsefx.components.config.sections import EpisodeOptions
from sparsefx.components.io import files
from sparsefx.components.io.buffers import binary
from sparsefx.components.records.examples import encode_examples
from sparsefx.components.records.shards import (
    SCHEMA,
    Shard,
    Split,
    list_splits,
    read_shard,
    shard_path,
    write_shard,
)
from sparsefx.components.records.specs import read_schema, write_schema
from sparsefx.components.records.tensors import to_columns
from sparsefx.components.runtime import mistakes, progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.steps.groups import group_rows
from sparsefx.components.steps.transform.contents import transformed_contents
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest, warn
from sparsefx.schemas.manifest import LeftOutTasks
from sparsefx.schemas.parsing import parse_examples

from .specs import Episode

SHARD_ROWS, SHARD_BYTES = 65_536, 32 << 20


def write_episodes(
    options: EpisodeOptions, source: str, folder: str, runner: Runner
) -> tuple[dict[str, Split], dict[str, int], dict[str, LeftOutTasks]]:
    """Returns, by split, the shards, the number of tasks that have enough rows, and the other tasks."""
    contents = transformed_contents(source)
    counts = (
        options.count if isinstance(options.count, dict) else dict.fromkeys(contents.splits, options.count)
    )
    if unknown := counts.keys() - contents.splits.keys():
        split = min(unknown)
        raise SparsefxValueError(
            f"episodes.count: there is no split {quote(split)}. {suggest(split, contents.splits)}"
        )
    stored = dict(read_schema(files.join(source, SCHEMA)).items())
    episode = Episode(options, stored, contents.label_columns)
    assembly = Assembly(episode, folder, runner.scratch)

    shards = [(split, shard) for split in counts for shard in contents.splits[split].shards]
    sizes = runner.map(
        "CountTasks",
        [shard for _, shard in shards],
        functools.partial(_sizes, source, options.task),
        dict[str, int],
    )
    plans, left_out = {}, {}
    for split, count in counts.items():
        table = TaskTable(
            [of_shard for (name, _), of_shard in zip(shards, sizes, strict=True) if name == split]
        )
        usable, left_out[split] = _usable_tasks(table, options, split)
        plans[split] = Plan(
            options, split, count, table, usable, contents.splits[split].shards, source, runner.scratch
        )

    blocks = [(split, block) for split, plan in plans.items() for block in range(plan.blocks)]
    progress.listener().phase_started("drawing episodes", sum(counts.values()))
    with runner.pipeline() as pipeline:
        _ = (
            pipeline
            | beam.Create(blocks)
            | beam.FlatMapTuple(lambda split, block: plans[split].requests(block)).with_output_types(_Keyed)
            | "ByShard" >> beam.GroupByKey()
            | beam.FlatMapTuple(lambda key, asked: plans[key[0]].fetch(key[1], asked)).with_output_types(
                _Keyed
            )
            | "ByBlock" >> beam.GroupByKey()
            | beam.MapTuple(mistakes.noted(assembly.write))
        )
    splits = list_splits((key[0], files.read_record(assembly.receipt(key), Shard)) for key in blocks)
    tasks = {split: len(plan.usable) for split, plan in plans.items()}
    write_schema(files.join(folder, SCHEMA), episode.specs)
    return splits, tasks, left_out


_Keyed = tuple[tuple[str, int], Any]


class _Fetched(NamedTuple):
    """The rows that one shard has for some slots of a block. They lie between `edges` in a file."""

    slots: np.ndarray
    path: str
    edges: np.ndarray

    def records(self) -> list[bytes]:
        with files.open_read(self.path) as file:
            file.seek(int(self.edges[0]))
            data = file.read(int(self.edges[-1] - self.edges[0]))
        return binary(self.edges - self.edges[0], data).to_pylist()


def _sizes(source: str, task: str, shard: Shard) -> dict[str, int]:
    names, ids = group_rows(source, shard, task)
    return dict(zip(names, np.bincount(ids).tolist(), strict=True))


def _usable_tasks(table: "TaskTable", options: EpisodeOptions, split: str) -> tuple[np.ndarray, LeftOutTasks]:
    needed = options.train_samples + options.val_samples
    usable, small = np.flatnonzero(table.sizes >= needed), np.flatnonzero(table.sizes < needed)
    if len(usable) < (options.ways or 1):
        raise SparsefxValueError(
            f"episodes: in split {quote(split)}, {len(usable):,} of the {len(table.sizes):,} values of "
            f"{quote(options.task)} have the {needed} rows that an episode takes, and it needs "
            f"{options.ways or 1}. The largest has {table.sizes.max():,}.\n"
            "  Lower `ways`, `train_samples` or `val_samples`."
        )
    names = [table.names[task] for task in small[:100]]
    if names:
        warn(
            f"episodes: split {quote(split)} leaves out {len(small):,} of {len(table.sizes):,} tasks, with "
            f"fewer than {needed} rows: {', '.join(map(quote, names[:10]))}{', …' * (len(small) > 10)}."
        )
    return usable, LeftOutTasks(count=len(small), names=names)


def draw(
    sizes: np.ndarray, options: EpisodeOptions, split: str, episodes: range
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's tasks, `[episodes, ways]`, and its rows' ranks in them, `[episodes, ways, samples]`.

    The draws depend on the seed and on the tasks' sizes, and on nothing else.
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


@dataclasses.dataclass(frozen=True)
class Plan:
    """One split's episodes, in blocks that become one shard each."""

    options: EpisodeOptions
    split: str
    count: int
    table: TaskTable
    usable: np.ndarray
    shards: list[Shard]
    source: str
    scratch: str

    @property
    def block_size(self) -> int:
        row_bytes = sum(s.unpacked_bytes for s in self.shards) // sum(s.rows for s in self.shards)
        rows = (self.options.ways or 1) * (self.options.train_samples + self.options.val_samples)
        return max(1, min(SHARD_ROWS, SHARD_BYTES // row_bytes) // rows)

    @property
    def blocks(self) -> int:
        return -(-self.count // self.block_size)

    def requests(self, block: int) -> Iterator[_Keyed]:
        """By shard, the rows that a block wants: their slots in it, their tasks and their ranks."""
        episodes = range(self.count)[block * self.block_size :][: self.block_size]
        drawn, ranks = draw(self.table.sizes[self.usable], self.options, self.split, episodes)
        tasks = np.repeat(self.usable[drawn], ranks.shape[2])
        shards, ranks = self.table.locate(tasks, ranks.reshape(-1))
        order = np.argsort(shards, kind="stable")
        for slots in np.split(order, np.flatnonzero(np.diff(shards[order])) + 1):
            yield (self.split, int(shards[slots[0]])), (block, slots, tasks[slots], ranks[slots])

    def fetch(self, index: int, requests: Iterable[Any]) -> Iterator[_Keyed]:
        names, ids = group_rows(self.source, self.shards[index], self.options.task)
        tasks = self.table.numbers_of(names)[ids]
        order = np.argsort(tasks, kind="stable")
        ordered, records = tasks[order], read_shard(self.source, self.shards[index])
        path, held, waiting = self._new_path(), bytearray(), list[_Keyed]()
        for block, slots, wanted, ranks in requests:
            chosen = [records[row] for row in order[np.searchsorted(ordered, wanted) + ranks]]
            edges = np.cumsum([len(held), *map(len, chosen)])
            waiting.append(((self.split, block), _Fetched(slots, path, edges)))
            held += b"".join(chosen)
            if len(held) >= SHARD_BYTES:
                files.write_bytes(path, held)
                path, held = self._new_path(), bytearray()
        files.write_bytes(path, held)
        yield from waiting

    def _new_path(self) -> str:
        """A retry may get its requests in another order, so it shares no file with the first try."""
        return files.join(self.scratch, "rows", uuid.uuid4().hex)


@dataclasses.dataclass(frozen=True)
class Assembly:
    """Joins the rows that were fetched for a block into its shard of episodes."""

    episode: Episode
    folder: str
    scratch: str

    def receipt(self, key: tuple[str, int]) -> str:
        return files.join(self.scratch, "episodes", key[0], f"{key[1]}.json")

    def write(self, key: tuple[str, int], parts: Iterable[Any]) -> None:
        parts = list(parts)
        records = np.array([record for part in parts for record in part.records()], object)
        records = records[np.argsort(np.concatenate([part.slots for part in parts]))]
        options, row = self.episode.options, self.episode.row
        ways, cut = options.ways or 1, options.train_samples
        records = records.reshape(-1, ways, cut + options.val_samples)
        count, meta = len(records), {spec.name: spec for spec in self.episode.specs.values()}
        tensors = {name: tf.zeros([count, 1], tf.int64) for name in meta if name.startswith("val_mode/")}
        for half, rows in (("train", records[:, :, :cut]), ("val", records[:, :, cut:])):
            parsed = {row[key].name: tensor for key, tensor in parse_examples(rows.reshape(-1), row).items()}
            parsed |= dict.fromkeys(
                self.episode.way_labels, tf.constant(np.indices(rows.shape)[1].reshape(-1), tf.int64)
            )
            tensors |= {f"{half}/{name}": _by_episode(tensor, count) for name, tensor in parsed.items()}
        columns = to_columns(tensors, meta, count, lambda row: f"split {quote(key[0])}, episodes")
        files.write_json(
            self.receipt(key), write_shard(self.folder, shard_path(*key), encode_examples(columns))
        )
        progress.listener().advanced(count)


def _by_episode(tensor: Any, count: int) -> Any:
    """`[count * samples, …]` as `[count, samples, …]`."""
    shape = [count, tensor.shape[0] // count, *tensor.shape[1:]]
    if not isinstance(tensor, tf.SparseTensor):
        return tf.reshape(tensor, shape)
    rows = tensor.indices[:, :1]
    return tf.SparseTensor(
        tf.concat([rows // shape[1], rows % shape[1], tensor.indices[:, 1:]], 1), tensor.values, shape
    )
