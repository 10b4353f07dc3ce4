"""One shuffled epoch of `load_dataset` against tf.data that batches first and parses after."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components import load_dataset
from sparsefx.components.records.manifest import read_manifest

from .timing import repeats, row, run, seconds_of
from .workload import WORDNET, Job, Workload

BATCH = 256


def measure(quick: bool, workload: Workload = WORDNET) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        job = Job.of(workload.table(quick), Path(folder), copies=4)
        run(job.ours(), job.out)
        datasets = load_dataset(job.out, batch_size=BATCH, shuffle=True), _by_hand(job)
        epochs = [_epoch(dataset) for dataset in datasets]
        np.testing.assert_allclose(*(epoch() for epoch in epochs), rtol=1e-6)
        times = seconds_of(repeats(quick), *epochs)
    what = f"`load_dataset`, one shuffled epoch of {job.rows:,} rows in batches of {BATCH}"
    return [row(what, "hand-tuned batch-then-parse tf.data", *times, 1)]


def _by_hand(job: Job) -> tf.data.Dataset:
    (width,) = read_manifest(str(job.out)).features["words"].shape
    spec = {
        "words": tf.io.SparseFeature(
            "words$sparse_indices_0", "words$sparse_values", tf.float32, width, True
        ),
        "label": tf.io.FixedLenFeature([], tf.int64),
        **{name: tf.io.FixedLenFeature([], tf.float32) for name in job.numbers},
    }

    def parse(records: tf.Tensor) -> tuple[dict[str, Any], tf.Tensor]:
        features = tf.io.parse_example(records, spec)
        return features, features.pop("label")

    paths = sorted(map(str, job.out.glob("transformed_examples/Split-train/*.gz")))
    # Files are often sorted by label, so both sides mix the whole split.
    records = tf.data.TFRecordDataset(paths, "GZIP", num_parallel_reads=tf.data.AUTOTUNE).shuffle(job.rows)
    return records.batch(BATCH).map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def _epoch(dataset: tf.data.Dataset) -> Any:
    """Sums over all batches, taken in a graph as a training loop would take them."""

    def add(total: tf.Tensor, batch: Any) -> tf.Tensor:
        words, label = batch[0]["words"], batch[1]
        sums = tf.size(label), tf.size(words.values), tf.reduce_sum(words.values), tf.reduce_sum(label)
        return total + tf.stack([tf.cast(value, tf.float64) for value in sums])

    return tf.function(lambda: dataset.reduce(tf.zeros(4, tf.float64), add), autograph=False)
