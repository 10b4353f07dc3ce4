"""Between a batch of tensors and the columns that `encode_examples` takes."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparsefx.components.columns.arrays import entry_rows
from sparsefx.components.columns.entries import Entries
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.spec import ExtendedTensorSpec

from .examples import Encodable
from .values import Refuse, storable


def to_tensor(column: Any) -> Any:
    """A tensor from an array, Arrow's strings or canonical CSR."""
    if isinstance(column, pa.DictionaryArray):
        return tf.gather(to_tensor(column.dictionary), column.indices.to_numpy())
    if isinstance(column, pa.Array):
        return tf.constant(column.cast(pa.large_binary()).to_numpy(zero_copy_only=False), tf.string)
    if isinstance(column, np.ndarray):
        return tf.constant(column)
    rows = entry_rows(column.indptr)
    return tf.SparseTensor(np.stack([rows, column.indices], 1), tf.constant(column.data), column.shape)


def to_columns(
    tensors: Mapping[str, Any],
    specs: Mapping[str, ExtendedTensorSpec],
    rows: int,
    where: Callable[[int], str],
) -> dict[str, Encodable]:
    """Checks tensors and makes columns of them. Keys are wire names, and `where` names a row in an error."""
    columns: dict[str, Encodable] = {}
    for name, spec in specs.items():

        def refuse(row: int, problem: str, fix: str, name: str = name) -> NoReturn:
            raise SparsefxValueError(f"{where(row)}: feature {quote(name)} {problem}\n  {fix}")

        tensor = tensors[name]
        shape = tensor.dense_shape.numpy().tolist() if spec.is_sparse else tensor.shape.as_list()
        if shape != (wanted := [rows, *spec.shape]):
            problem = f"has the shape {shape} in the batch that starts here, where {wanted} was expected."
            refuse(0, problem, "Give it one row for each input row, and the same shape in every batch.")
        columns[name] = _sparse(tensor, shape, refuse) if spec.is_sparse else _checked(tensor, refuse)
    return columns


def _checked(tensor: tf.Tensor, refuse: Refuse) -> np.ndarray:
    values = np.asarray(tensor)
    return storable(values, refuse) if values.dtype.kind == "f" else values


def _sparse(tensor: tf.SparseTensor, shape: list[int], refuse: Refuse) -> Entries:
    axes = np.ascontiguousarray(np.asarray(tensor.indices).T)
    for indices, size in zip(axes, shape, strict=True):
        if len(indices) and (indices.min() < 0 or indices.max() >= size):
            entry = np.argmax((indices < 0) | (indices >= size))
            problem = f"has the index {indices[entry]} on an axis of size {size}."
            refuse(min(max(axes[0, entry], 0), shape[0] - 1), problem, "Keep indices inside the dense shape.")
    if not _ascending(axes).all():
        tensor = tf.sparse.reorder(tensor)
        axes = np.asarray(tensor.indices).T
        if not (ascending := _ascending(axes)).all():
            refuse(axes[0, np.argmin(ascending)], "has two values at one index.", "Sum them, or keep one.")
    values = _checked(tensor.values, lambda entry, problem, fix: refuse(axes[0, entry], problem, fix))
    return Entries(axes, values, tuple(shape))


def _ascending(axes: np.ndarray) -> np.ndarray:
    """Whether each entry comes after the one before it, in row-major order."""
    after = axes[-1, 1:] > axes[-1, :-1]
    for axis in axes[-2::-1]:
        after = (axis[1:] > axis[:-1]) | ((axis[1:] == axis[:-1]) & after)
    return after
