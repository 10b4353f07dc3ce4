"""Seeded random matrices in every scipy format, with empty rows, and duplicates where a format has them."""

import numpy as np
import scipy.sparse
import tensorflow as tf

FORMATS = ["coo", "csr", "csc", "lil", "dok", "dia", "bsr"]
DTYPES = ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


def random_matrix(random, form, dtype):
    rows, width, count = random.integers(2, 9), random.integers(1, 300), random.integers(0, 30)
    row = np.sort(random.integers(0, rows - 1, count))
    column = random.integers(0, width, 5)[random.integers(0, 5, count)]
    data = random.integers(1, 4, count).astype(dtype)
    kind = random.choice(["matrix", "array"])
    if form == "csr":
        parts = data, column, np.searchsorted(row, np.arange(rows + 1))
        return getattr(scipy.sparse, f"csr_{kind}")(parts, shape=(rows, width))
    order = random.permutation(count)
    parts = data[order], (row[order], column[order])
    return getattr(scipy.sparse, f"coo_{kind}")(parts, shape=(rows, width)).asformat(form)


def dense(tensor):
    """Fails on indices that are out of order or repeated."""
    indices = list(map(tuple, tensor.indices.numpy()))
    assert indices == sorted(set(indices))
    array = np.zeros(tensor.dense_shape.numpy(), tensor.dtype.as_numpy_dtype)
    for index, value in zip(indices, tensor.values.numpy(), strict=True):
        array[index] = value
    return array


def listed(element):
    """An element of a dataset as plain lists."""

    def convert(x):
        if isinstance(x, tf.RaggedTensor):
            return x.to_list()
        return (dense(x) if isinstance(x, tf.SparseTensor) else np.asarray(x)).tolist()

    return tf.nest.map_structure(convert, element)
