"""Between scipy's matrices and TensorFlow's SparseTensors."""

from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.entries import Entries, entries_of
from sparsefx.schemas.errors import SparsefxTypeError


def to_sparse_tensor(matrix: Any) -> tf.SparseTensor:
    """Converts a scipy matrix, or other sparse data, to a `tf.SparseTensor`.

    Args:
        matrix: A scipy matrix or array, a `SparseTensor`, a DataFrame with sparse columns, a NumPy
            array of numbers, or a list of sparse rows.

    Returns:
        A `SparseTensor` of the same shape and dtype, with its indices sorted and duplicates summed.

    Examples:
        >>> import scipy.sparse
        >>> to_sparse_tensor(scipy.sparse.eye(2, 5)).indices.numpy().tolist()
        [[0, 0], [1, 1]]
    """
    return _entries(matrix, "the matrix").to_tensor()


def to_scipy(sparse_tensor: Any) -> Any:
    """Converts a `tf.SparseTensor` to a scipy matrix.

    Args:
        sparse_tensor: A `SparseTensor` of numbers, or anything else that `to_sparse_tensor` takes.

    Returns:
        A sorted `csr_matrix` for rank 2, and a `coo_array` for any other. 16-bit floats become float32.

    Examples:
        >>> import tensorflow as tf
        >>> to_scipy(tf.SparseTensor([[0, 2]], [7], [2, 3])).toarray().tolist()
        [[0, 0, 7], [0, 0, 0]]
    """
    entries = _entries(sparse_tensor, "the tensor")
    if entries.values.dtype == object or not entries.shape:
        raise SparsefxTypeError(
            "scipy holds neither strings nor scalars.\n  Pass a SparseTensor of numbers, of rank 1 or more."
        )
    if entries.values.dtype.name in ("float16", "bfloat16"):
        entries = Entries(entries.axes, entries.values.astype(np.float32), entries.shape)
    return entries.to_scipy()


def _entries(value: Any, what: str) -> Entries:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return Entries.of_dense(np.asarray(value))
    return entries_of(value, what)
