"""Sparse data in memory as tf.data: against the `from_generator` workaround, and at ten times the size."""

import statistics
import time

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components import from_tensor_slices, to_scipy

WIDTH, ROW_ENTRIES, BATCH = 30_000, 16, 1024


def measure(quick: bool) -> list[dict]:
    return [_shuffled_batches(quick), _long_list(quick)]


def _matrix(rows: int) -> scipy.sparse.csr_matrix:
    random, count = np.random.default_rng(0), rows * ROW_ENTRIES
    parts = random.random(count, np.float32), random.integers(WIDTH, size=count)
    matrix = scipy.sparse.csr_matrix((*parts, np.arange(0, count + 1, ROW_ENTRIES)), (rows, WIDTH))
    matrix.sum_duplicates()
    return matrix


def _row(matrix: scipy.sparse.csr_matrix, row: int) -> tf.SparseTensor:
    part = slice(*matrix.indptr[row : row + 2])
    return tf.SparseTensor(matrix.indices[part, None].astype(np.int64), matrix.data[part], [WIDTH])


def _seconds(work) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _shuffled_batches(quick: bool) -> dict:
    """The workaround is timed on the first batches of its epoch, and both costs are for a million rows."""
    rows, sampled = (50_000, 1) if quick else (500_000, 8)
    matrix = _matrix(rows)

    def generate():
        for row in np.random.default_rng(0).permutation(rows):
            yield _row(matrix, row), row

    signature = tf.SparseTensorSpec([WIDTH]), tf.TensorSpec([], tf.int64)
    theirs = tf.data.Dataset.from_generator(generate, output_signature=signature).batch(BATCH).take(sampled)
    ours = from_tensor_slices((matrix, np.arange(rows)), batch_size=BATCH, shuffle=True)
    for batch, ids in (*ours.take(2), *theirs.take(1)):
        assert (to_scipy(batch) != matrix[ids.numpy()]).nnz == 0
    return {
        "what": f"a million rows of CSR in shuffled batches of {BATCH:,}",
        "against": "from_generator of SparseTensors",
        "ours": _seconds(lambda: sum(1 for _ in ours)) * 1e6 / rows,
        "theirs": _seconds(lambda: sum(1 for _ in theirs)) * 1e6 / (sampled * BATCH),
        "unit": "s",
        "target": 300,
    }


def _long_list(quick: bool) -> dict:
    """The cost is linear if the ratio is near 1, and would be quadratic at 0.1."""
    rows = 10_000 if quick else 100_000
    matrix = _matrix(rows)
    tensors = [_row(matrix, row) for row in range(rows)]
    assert (to_scipy(from_tensor_slices(tensors, batch_size=rows).get_single_element()) != matrix).nnz == 0
    return {
        "what": f"a list of {rows:,} SparseTensors to a dataset",
        "against": f"10 times the cost of {rows // 10:,}",
        "ours": _seconds(lambda: from_tensor_slices(tensors)),
        "theirs": 10 * _seconds(lambda: from_tensor_slices(tensors[: rows // 10])),
        "unit": "s",
        "target": 0.7,
    }
