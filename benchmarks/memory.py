"""Sparse data in memory as tf.data: against what one would write by hand, and at ten times the size."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components import from_generator, from_tensor_slices, to_scipy

from .timing import growth, repeats, row, seconds_of

WIDTH, ROW_ENTRIES, BATCH = 30_000, 16, 1024
SIGNATURE = tf.SparseTensorSpec([WIDTH]), tf.TensorSpec([], tf.int64)
WORKAROUND = "`Dataset.from_generator` of SparseTensors"


def measure(quick: bool) -> Iterator[dict]:
    yield from _shuffled_batches(quick)
    yield _generated_rows(quick)
    yield _long_list(quick)


def _matrix(rows: int) -> scipy.sparse.csr_matrix:
    random, count = np.random.default_rng(0), rows * ROW_ENTRIES
    parts = random.random(count, np.float32), random.integers(WIDTH, size=count)
    matrix = scipy.sparse.csr_matrix((*parts, np.arange(0, count + 1, ROW_ENTRIES)), (rows, WIDTH))
    matrix.sum_duplicates()
    return matrix


def _row(matrix: scipy.sparse.csr_matrix, row: int) -> tf.SparseTensor:
    part = slice(*matrix.indptr[row : row + 2])
    return tf.SparseTensor(matrix.indices[part, None].astype(np.int64), matrix.data[part], [WIDTH])


def _epochs(matrix: scipy.sparse.csr_matrix, quick: bool, *datasets: tf.data.Dataset) -> list[float]:
    """Each gives batches of the matrix's rows, with their numbers."""
    for dataset in datasets:
        for batch, ids in dataset.take(1):
            assert (to_scipy(batch) != matrix[ids.numpy()]).nnz == 0
    return seconds_of(
        repeats(quick), *(functools.partial(lambda d: sum(1 for _ in d), own) for own in datasets)
    )


def _gathered(matrix: scipy.sparse.csr_matrix) -> tf.data.Dataset:
    """What one would write who knows tf.data well: the CSR arrays as tensors, and a gather a batch."""
    rows, values = matrix.shape[0], tf.constant(matrix.data)
    splits, columns = (tf.constant(own, tf.int64) for own in (matrix.indptr, matrix.indices))

    def gather(ids: tf.Tensor) -> tuple[tf.SparseTensor, tf.Tensor]:
        at = tf.ragged.range(tf.gather(splits, ids), tf.gather(splits, ids + 1))
        # `value_rowids` is several times slower than this count of the rows that have ended.
        ended = tf.scatter_nd(at.row_splits[1:, None], tf.ones_like(ids), at.row_splits[-1:] + 1)
        indices = tf.stack([tf.cumsum(ended)[:-1], tf.gather(columns, at.values)], axis=1)
        return tf.SparseTensor(indices, tf.gather(values, at.values), [at.nrows(), WIDTH]), ids

    def epoch(_: tf.Tensor) -> tf.data.Dataset:
        order = tf.random.shuffle(tf.range(rows, dtype=tf.int64))
        return tf.data.Dataset.range(0, rows, BATCH).map(lambda start: order[start : start + BATCH])

    return tf.data.Dataset.range(1).flat_map(epoch).map(gather, tf.data.AUTOTUNE)


def _shuffled_batches(quick: bool) -> Iterator[dict]:
    rows, sampled = (50_000, BATCH) if quick else (1_000_000, 8 * BATCH)
    matrix = _matrix(rows)

    def generate():
        for number in np.random.default_rng(0).permutation(rows)[:sampled]:
            yield _row(matrix, number), number

    ours, generated, gathered = _epochs(
        matrix,
        quick,
        from_tensor_slices((matrix, np.arange(rows)), batch_size=BATCH, shuffle=True),
        tf.data.Dataset.from_generator(generate, output_signature=SIGNATURE).batch(BATCH),
        _gathered(matrix),
    )
    what = f"`from_tensor_slices`, {rows:,} rows of CSR in shuffled batches of {BATCH:,}"
    yield row(what, "a hand-written CSR gather", ours, gathered, None)
    yield row(
        what, f"{WORKAROUND}, extrapolated from {sampled:,} rows", ours, generated * rows / sampled, 300
    )


def _generated_rows(quick: bool) -> dict:
    """Both get their rows from `for row in matrix`, whose cost is in both times."""
    matrix = _matrix(BATCH if quick else 8 * BATCH)

    def rows():
        return ((own, number) for number, own in enumerate(matrix))

    def converted():
        return ((_row(own, 0), number) for own, number in rows())

    times = _epochs(
        matrix,
        quick,
        from_generator(rows, output_signature=SIGNATURE, batch_size=BATCH),
        tf.data.Dataset.from_generator(converted, output_signature=SIGNATURE).batch(BATCH),
    )
    return row(
        f"`from_generator` of {matrix.shape[0]:,} scipy rows, with `batch_size`", WORKAROUND, *times, 10
    )


def _long_list(quick: bool) -> dict:
    rows = 10_000 if quick else 100_000
    matrix = _matrix(rows)
    tensors = [_row(matrix, number) for number in range(rows)]
    assert (to_scipy(from_tensor_slices(tensors, batch_size=rows).get_single_element()) != matrix).nnz == 0
    calls = (functools.partial(from_tensor_slices, own) for own in (tensors, tensors[: rows // 10]))
    what = f"a list of {rows:,} SparseTensors to a dataset"
    return growth(what, f"{rows // 10:,}", *seconds_of(repeats(quick), *calls), 14)
