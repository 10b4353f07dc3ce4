"""Shards as batches: checked, shared out, shuffled and parsed."""

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.io import files
from sparsefx.components.io.stores import is_arrows
from sparsefx.components.records.manifest import MANIFEST
from sparsefx.components.records.output import Output
from sparsefx.components.records.shards import records_in
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.manifest import ShardEntry

SHUFFLE_ROWS, SHUFFLE_BYTES = 2_000_000, 512 << 20
"""The most that is mixed at once, in rows and in unpacked bytes."""

CHECKSUM_BYTES = 256 << 20
"""A larger split is checked by its sizes on opening, and by each record's CRC as it is read."""

_RecordsOf = Callable[[tf.Tensor], tf.data.Dataset]
"""From the numbers of some shards to their records, in order."""

_OPEN_SHARDS, _FETCHED_AHEAD = 64, 4
_PARSED_ROWS, _PARSED_BYTES = 256, 4 << 20
_unconverted = tf.autograph.experimental.do_not_convert


def is_whole(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least


@dataclasses.dataclass(frozen=True)
class Reading:
    batch_size: int | None = None
    shuffle: bool = False
    seed: int | None = None
    shard: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.batch_size is not None and not is_whole(self.batch_size, 1):
            raise SparsefxValueError(f"batch_size is {quote(self.batch_size)}.\n  Give 1 or more, or None.")
        if self.seed is not None and not is_whole(self.seed, -(2**63)):
            raise SparsefxValueError(f"seed is {quote(self.seed)}.\n  Give a whole number, or None.")
        pair = self.shard if isinstance(self.shard, tuple | list) and len(self.shard) == 2 else (-1, -1)
        if self.shard is not None and not (is_whole(pair[0], 0) and is_whole(pair[1], pair[0] + 1)):
            raise SparsefxValueError(
                f"shard is {quote(self.shard)}.\n  Give (index, count), with index from 0."
            )

    def dataset(
        self, output: Output, shards: list[ShardEntry], parse: Callable[[tf.Tensor], Any]
    ) -> tf.data.Dataset:
        index, count = self.shard or (0, 1)
        if len(shards) >= 8 * count:
            shards, index, count = shards[index::count], 0, 1
        stored = sum(entry.bytes for shard in shards if (entry := output.manifest.checksums.get(shard.path)))
        # What is fetched is checked then, and would otherwise be downloaded twice.
        is_fetched = is_arrows(output.root)
        names = {output.path_of(shard.path): shard.path for shard in shards}
        content = stored <= CHECKSUM_BYTES and not is_fetched
        files.for_each(lambda path: output.checked_path(names[path], content=content), names)

        all_rows = sum(shard.rows for shard in shards)
        rows = len(range(index, all_rows, count))
        row_bytes = sum(shard.unpacked_bytes for shard in shards) // max(all_rows, 1) + 1
        size = self.batch_size or max(1, min(_PARSED_ROWS, _PARSED_BYTES // row_bytes))
        window = max(1, min(SHUFFLE_ROWS, SHUFFLE_BYTES // row_bytes) // size) * size

        kept = [output.lasting_path(shard.path) for shard in shards]
        paths = kept if all(kept) else [output.path_of(shard.path) for shard in shards]
        starts = np.cumsum([0, *(shard.rows for shard in shards)], dtype=np.int64)[:-1]
        records_of = _fetching(output, shards) if is_fetched else _reading(paths)
        records = self._records(records_of, starts, index, count, self.shuffle and rows > window)
        batches = records.batch(min(window, max(rows, 1)) if self.shuffle else size)
        if not all(kept) and not is_fetched:
            batches = _guarded(
                batches, output, None if self.shuffle else -((index - starts) // count) // size
            )
        if self.shuffle:
            batches = self._shuffled(batches, size)
        batches = _counted(batches, -(-rows // size))
        parsed = batches.map(_unconverted(parse), num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
        if self.batch_size is None:
            return _counted(parsed.unbatch(), rows)
        return parsed.prefetch(tf.data.AUTOTUNE)

    def _records(
        self, records_of: _RecordsOf, starts: np.ndarray, index: int, count: int, interleaved: bool
    ) -> tf.data.Dataset:
        if not interleaved:
            records = records_of(tf.range(len(starts)))
            return records.shard(count, index) if count > 1 else records

        @_unconverted
        def read(number: tf.Tensor, start: tf.Tensor) -> tf.data.Dataset:
            records = records_of(number[None])
            return records.skip((index - start) % count).shard(count, 0) if count > 1 else records

        listed = tf.data.Dataset.from_tensor_slices((tf.range(len(starts)), starts)).shuffle(
            len(starts), self.seed
        )
        return listed.interleave(read, cycle_length=min(len(starts), _OPEN_SHARDS), block_length=16)

    def _shuffled(self, windows: tf.data.Dataset, size: int) -> tf.data.Dataset:
        """Gathers each batch from a window of records, which costs less than a shuffle row by row."""

        @_unconverted
        def batches(held: tf.Tensor, draw: tf.Tensor) -> tf.data.Dataset:
            rows = tf.size(held, tf.int64)
            mixed = tf.gather(held, random_order(rows, draw))
            return tf.data.Dataset.range(0, rows, size).map(_unconverted(lambda at: mixed[at : at + size]))

        draws = tf.data.Dataset.random(self.seed, rerandomize_each_iteration=True)
        return tf.data.Dataset.zip(windows, draws).flat_map(batches)


def random_order(rows: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
    """The numbers of the rows, in an order that depends on `draw` alone."""
    key, counter = tf.cast([draw], tf.uint64), tf.zeros([2], tf.uint64)
    return tf.raw_ops.StatelessShuffle(value=tf.range(rows), key=key, counter=counter, alg=1)


def _counted(dataset: tf.data.Dataset, count: int) -> tf.data.Dataset:
    """The dataset, which must have `count` elements, and which ends after as many elements and errors.

    TensorFlow repeats the error of a missing file or of a wrong count for ever, and `ignore_errors` would
    ask for ever. A range beside the dataset advances on an error too.
    """
    checked = dataset.apply(tf.data.experimental.assert_cardinality(count))
    paired = tf.data.Dataset.zip(checked, tf.data.Dataset.range(count))
    # `take` keeps the map from being fused with a user's `batch`, which would start a task for each row. It
    # asks once past the end, so that an element too many is still an error.
    return paired.map(_unconverted(lambda element, _: element), synchronous=True).take(count + 1)


def _reading(paths: list[Any]) -> _RecordsOf:
    return lambda numbers: tf.data.TFRecordDataset(tf.gather(tf.constant(paths, tf.string), numbers), "GZIP")


def _fetching(output: Output, shards: list[ShardEntry]) -> _RecordsOf:
    """From a store that TensorFlow cannot open, Python fetches whole shards, a few ahead."""

    def fetch(number: int) -> np.ndarray:
        return np.array(records_in(output.read(shards[number].path), shards[number]), object)

    @_unconverted
    def records(number: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.numpy_function(fetch, [number], tf.string), [None])

    return lambda numbers: tf.data.Dataset.from_tensor_slices(numbers).map(records, _FETCHED_AHEAD).unbatch()


def _guarded(groups: tf.data.Dataset, output: Output, opening: np.ndarray | None) -> tf.data.Dataset:
    """Fails in place of a group of records that another run's shard may have given.

    `opening` has the numbers of the groups for which a shard is opened, or is None for all. The manifest is
    looked at after they are read, so it vouches for the very files that are open.
    """
    manifest, expected = files.join(output.root, MANIFEST), tf.fingerprint([output.identity])
    problem = f"{output.name} was replaced by another run while a dataset read it. Load the dataset again."

    def check(number: tf.Tensor) -> tf.Tensor:
        # With a constant path, TensorFlow reads the file only once.
        path = tf.where(number < 0, "", manifest)
        same = tf.reduce_all(tf.fingerprint([tf.io.read_file(path)]) == expected)
        with tf.control_dependencies([tf.debugging.Assert(same, [problem])]):
            return number + 1

    @_unconverted
    def count(number: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # A failure keeps the number, so a reader that goes on after it fails again.
        if opening is None:
            return check(number), records
        return tf.cond(tf.reduce_any(number == opening), lambda: check(number), lambda: number + 1), records

    return groups.scan(np.int64(0), count)
