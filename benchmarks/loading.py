"""An epoch of each loader, against tf.data that parses the tf.Examples."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components import load_batches, load_dataset, load_matrix, to_scipy
from sparsefx.components.records.output import read_manifest

from . import tables
from .timing import repeats, row, run, seconds_of
from .workload import QUICK_ROWS, WORDNET, Job, Workload

BATCH, TABLE_BATCH = 256, 1024


def measure(quick: bool, workload: Workload = WORDNET) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as folder:
        job = Job.of(workload.table(quick), Path(folder), copies=4)
        run(job.ours(), job.out)
        datasets = load_dataset(job.out, batch_size=BATCH, shuffle=True), _by_hand(job)
        what = f"`load_dataset`, one shuffled epoch of {job.rows:,} texts in batches of {BATCH}"
        yield row(what, "hand-tuned batch-then-parse tf.data", *_epoch_seconds(quick, *datasets), 1)
        tables.job(table := Path(folder, "table"), QUICK_ROWS if quick else 1_000_000, 20)()
        yield from _table_rows(quick, table / "out")


def _table_rows(quick: bool, out: Path) -> Iterator[dict]:
    options: dict[str, Any] = {"batch_size": TABLE_BATCH, "shuffle": True}
    datasets = load_dataset(out, **options), load_dataset(out, serializable=True, **options)
    ours, parsed = _epoch_seconds(quick, *datasets)
    batches, against = load_batches(out, **options), "`load_dataset` of its tf.Examples"
    (unparsed,) = seconds_of(repeats(quick), lambda: sum(len(labels) for _, labels in batches))
    what = f"one shuffled epoch of the table's {len(load_dataset(out)):,} rows in batches of {TABLE_BATCH:,}"
    yield row(f"`load_dataset`, {what}", against, ours, parsed, 6)
    yield row("`load_batches`, the same", against, unparsed, parsed, None)
    assert (_parsed_matrix(out) != load_matrix(out).X).nnz == 0, "the matrices differ"
    times = seconds_of(repeats(quick), lambda: load_matrix(out), lambda: _parsed_matrix(out))
    yield row("`load_matrix` of that table", "its tf.Examples, parsed and stacked", *times, 8)


def _parsed_matrix(out: Path) -> Any:
    def block(tensor: Any) -> Any:
        if isinstance(tensor, tf.SparseTensor):
            return to_scipy(tensor)
        return scipy.sparse.csr_matrix(tensor.numpy().reshape(len(tensor), -1))

    names = read_manifest(str(out)).features
    batches = load_dataset(out, batch_size=16_384, serializable=True)
    return scipy.sparse.vstack([scipy.sparse.hstack([block(f[n]) for n in names], "csr") for f, _ in batches])


def _epoch_seconds(quick: bool, *datasets: tf.data.Dataset) -> list[float]:
    epochs = [_epoch(dataset) for dataset in datasets]
    np.testing.assert_allclose(*(epoch() for epoch in epochs), rtol=1e-5)
    return seconds_of(repeats(quick), *epochs)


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


def _epoch(dataset: tf.data.Dataset) -> Callable[[], tf.Tensor]:
    """Takes every batch in a graph, as a training loop would, and sums one sparse feature and the label."""
    name = max(key for key, spec in dataset.element_spec[0].items() if isinstance(spec, tf.SparseTensorSpec))

    def add(total: tf.Tensor, batch: Any) -> tf.Tensor:
        sparse, label = batch[0][name], batch[1]
        sums = tf.size(label), sparse.indices[:, 1], sparse.values, label
        return total + tf.stack([tf.cast(tf.reduce_sum(values), tf.float64) for values in sums])

    return tf.function(lambda: dataset.reduce(tf.zeros(4, tf.float64), add), autograph=False)
