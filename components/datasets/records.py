"""Shards of tf.Examples as batches, shuffled and parsed by TensorFlow's own ops."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.io import files
from sparsefx.components.io.stores import is_arrows
from sparsefx.components.records.manifest import MANIFEST
from sparsefx.components.records.output import Output
from sparsefx.components.records.shards import records_in
from sparsefx.schemas.manifest import ShardEntry

from . import reading
from .reading import FETCHED_AHEAD, OPEN_SHARDS, Reading, Share, check_files, replaced

_RecordsOf = Callable[[tf.Tensor], tf.data.Dataset]
"""From the numbers of some shards to their records, in order."""

_PARSED_ROWS, _PARSED_BYTES = 256, 4 << 20
unconverted = tf.autograph.experimental.do_not_convert


def from_records(
    output: Output, shards: list[ShardEntry], options: Reading, parse: Callable[[tf.Tensor], Any]
) -> tf.data.Dataset:
    share, is_fetched = options.share(shards), is_arrows(output.root)
    check_files(output, names := [shard.path for shard in share.shards])
    size = built_rows(options, share)
    window = max(1, min(reading.SHUFFLE_ROWS, reading.SHUFFLE_BYTES // share.row_bytes) // size) * size

    kept = list(map(output.lasting_path, names))
    paths = kept if all(kept) else list(map(output.path_of, names))
    records_of = _fetching(output, share.shards) if is_fetched else _reading(paths)
    records = _records(records_of, share, options.shuffle and share.rows > window, options.seed)
    batches = records.batch(min(window, max(share.rows, 1)) if options.shuffle else size)
    if not all(kept) and not is_fetched:
        opening = -((share.index - share.starts) // share.count) // size
        batches = _guarded(batches, output, None if options.shuffle else opening)
    return built(
        _shuffled(batches, size, options.seed) if options.shuffle else batches, parse, options, share
    )


def built_rows(options: Reading, share: Share) -> int:
    """How many rows are built at once. Single rows are built in batches too."""
    return options.batch_size or max(1, min(_PARSED_ROWS, _PARSED_BYTES // share.row_bytes))


def built(
    sources: tf.data.Dataset, build: Callable[..., Any], options: Reading, share: Share
) -> tf.data.Dataset:
    """The finished dataset, where `build` makes a batch of `built_rows` from each of the `sources`."""
    sources = _counted(sources, -(-share.rows // built_rows(options, share)))
    batches = sources.map(unconverted(build), num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
    if options.batch_size is None:
        return _counted(batches.unbatch(), share.rows)
    return batches.prefetch(tf.data.AUTOTUNE)


def _records(records_of: _RecordsOf, share: Share, interleaved: bool, seed: int | None) -> tf.data.Dataset:
    starts, index, count = share.starts, share.index, share.count
    if not interleaved:
        records = records_of(tf.range(len(starts)))
        return records.shard(count, index) if count > 1 else records

    @unconverted
    def read(number: tf.Tensor, start: tf.Tensor) -> tf.data.Dataset:
        records = records_of(number[None])
        return records.skip((index - start) % count).shard(count, 0) if count > 1 else records

    listed = tf.data.Dataset.from_tensor_slices((tf.range(len(starts)), starts)).shuffle(len(starts), seed)
    return listed.interleave(read, cycle_length=min(len(starts), OPEN_SHARDS), block_length=16)


def _shuffled(windows: tf.data.Dataset, size: int, seed: int | None) -> tf.data.Dataset:
    """Gathers each batch from a window of records, which costs less than a shuffle row by row."""

    @unconverted
    def batches(held: tf.Tensor, draw: tf.Tensor) -> tf.data.Dataset:
        rows = tf.size(held, tf.int64)
        mixed = tf.gather(held, random_order(rows, draw))
        return tf.data.Dataset.range(0, rows, size).map(
            unconverted(lambda start: mixed[start : start + size])
        )

    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    return tf.data.Dataset.zip(windows, draws).flat_map(batches)


def random_order(rows: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
    """The numbers of the rows, in an order that depends on `draw` alone."""
    key, counter = tf.cast([draw], tf.uint64), tf.zeros([2], tf.uint64)
    return tf.raw_ops.StatelessShuffle(value=tf.range(rows), key=key, counter=counter, alg=1)


def _counted(dataset: tf.data.Dataset, count: int) -> tf.data.Dataset:
    """The dataset, checked to have `count` elements. An error counts as one, so it always ends.

    TensorFlow repeats the error of a missing file or of a wrong count for ever, and `ignore_errors` would
    ask for ever. A range beside the dataset advances on an error too.
    """
    checked = dataset.apply(tf.data.experimental.assert_cardinality(count))
    paired = tf.data.Dataset.zip(checked, tf.data.Dataset.range(count))
    # `take` keeps the map from being fused with a user's `batch`, which would start a task for each row. It
    # asks once past the end, so that an element too many is still an error.
    return paired.map(unconverted(lambda element, _: element), synchronous=True).take(count + 1)


def _reading(paths: list[Any]) -> _RecordsOf:
    return lambda numbers: tf.data.TFRecordDataset(tf.gather(tf.constant(paths, tf.string), numbers), "GZIP")


def _fetching(output: Output, shards: Sequence[ShardEntry]) -> _RecordsOf:
    """From a store that TensorFlow cannot open, Python fetches whole shards, a few ahead."""

    def fetch(number: int) -> np.ndarray:
        return np.array(records_in(output.read(shards[number].path), shards[number]), object)

    @unconverted
    def records(number: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.numpy_function(fetch, [number], tf.string), [None])

    return lambda numbers: tf.data.Dataset.from_tensor_slices(numbers).map(records, FETCHED_AHEAD).unbatch()


def _guarded(groups: tf.data.Dataset, output: Output, opening: np.ndarray | None) -> tf.data.Dataset:
    """Fails in place of a group of records that another run's shard may have given.

    `opening` has the numbers of the groups for which a shard is opened, or is None for all. The manifest is
    looked at after they are read, so it vouches for the very files that are open.
    """
    manifest, expected = files.join(output.root, MANIFEST), tf.fingerprint([output.identity])

    def check(number: tf.Tensor) -> tf.Tensor:
        # With a constant path, TensorFlow reads the file only once.
        path = tf.where(number < 0, "", manifest)
        same = tf.reduce_all(tf.fingerprint([tf.io.read_file(path)]) == expected)
        with tf.control_dependencies([tf.debugging.Assert(same, [replaced(output)])]):
            return number + 1

    @unconverted
    def count(number: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # A failure keeps the number, so a reader that goes on after it fails again.
        if opening is None:
            return check(number), records
        return tf.cond(tf.reduce_any(number == opening), lambda: check(number), lambda: number + 1), records

    return groups.scan(np.int64(0), count)
