"""Between scipy's matrices and TensorFlow's SparseTensors."""

from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.entries import Entries, entries_of
from sparsefx.schemas.errors import SparsefxTypeError


def to_sparse_tensor(matrix: Any) -> tf.SparseTensor:
    """A SparseTensor of the same shape and dtype, with sorted indices and duplicates summed.

    Args:
        matrix: A scipy matrix or array, a SparseTensor, a DataFrame with sparse columns, a NumPy
            array of numbers, or a list of sparse rows.

    Example:
        >>> import scipy.sparse
        >>> to_sparse_tensor(scipy.sparse.eye(2, 5)).indices.numpy().tolist()
        [[0, 0], [1, 1]]
    """
    return _entries(matrix, "the matrix").to_tensor()


def to_scipy(sparse_tensor: Any) -> Any:
    """A sorted `csr_matrix` for rank 2, and a `coo_array` for any other. 16-bit floats become float32.

    Args:
        sparse_tensor: A SparseTensor of numbers, or anything else that `to_sparse_tensor` takes.

    Example:
        >>> import tensorflow as tf
        >>> to_scipy(tf.SparseTensor([[0, 2]], [7], [2, 3])).toarray().tolist()
        [[0, 0, 7], [0, 0, 0]]
    """
    found = _entries(sparse_tensor, "the tensor")
    if found.values.dtype == object or not found.shape:
        raise SparsefxTypeError(
            "scipy holds neither strings nor scalars.\n  Pass a SparseTensor of numbers, of rank 1 or more."
        )
    if found.values.dtype.name in ("float16", "bfloat16"):
        found = Entries(found.axes, found.values.astype(np.float32), found.shape)
    return found.to_scipy()


def _entries(value: Any, what: str) -> Entries:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return Entries.of_dense(np.asarray(value))
    return entries_of(value, what)
