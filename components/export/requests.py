"""A column's cells as a client sends them to an exported model."""

from typing import NoReturn

import numpy as np
import pyarrow.compute as pc
import scipy.sparse
import tensorflow as tf

from sparsefx.components.columns.arrays import ABSENT, offsets_of, row_of, to_numpy
from sparsefx.components.columns.categories import as_lists, flattened
from sparsefx.components.columns.cells import as_entries, as_ids, as_text
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.types import is_gap, numbers_in, parse
from sparsefx.components.lazy import Tensor
from sparsefx.components.ops import Cast
from sparsefx.components.records.tensors import to_tensor
from sparsefx.schemas.layouts import ColumnType, Form

from .signatures import padding_of


def as_form(column: Column, form: Form, column_type: ColumnType) -> Tensor:
    if form.sparse:
        return _sparse(column, form.shape[0] or 0)
    if form.shape == [None]:
        return _padded_lists(column, form)
    if form.dtype == "string":
        has_zone = column_type.kind == "time" and getattr(column.values.type, "tz", None)
        texts = pc.strftime(column.values, "%Y-%m-%dT%H:%M:%S%z") if has_zone else as_text(column)
        return tf.constant(to_numpy(texts, ""), tf.string)
    column_type = column_type if column_type.kind == "number" else ColumnType(kind="number", gaps="any")
    numbers = numbers_in(parse(column, column_type, "Mend the cell, or empty it."))
    size = int(np.prod(form.shape))  # type: ignore[arg-type]
    if numbers.ndim == 1 and is_gap(numbers).all():
        numbers = np.full((len(column), size), ABSENT)
    if (numbers := numbers.reshape(len(column), -1)).shape[1] != size:
        _refuse_width(column, numbers.shape[1], size)
    numbers = _whole(column, numbers) if form.dtype == "int64" else Cast(form.dtype).batch(numbers)
    return tf.constant(numbers.reshape(-1, *form.shape))


def _whole(column: Column, numbers: np.ndarray) -> np.ndarray:
    gaps = is_gap(numbers)
    if (fractions := ~gaps & (numbers != np.floor(numbers))).any():
        row, element = np.argwhere(fractions)[0]
        column.fail(
            row,
            f"holds {numbers[row, element]:g}, and `serving_default` takes int64, as the fit saw integers.",
            "Round it, or fit again with `dtype: float32` or with fractions in that column.",
        )
    return np.where(gaps, ABSENT, np.where(gaps, 0, numbers).astype(np.int64))


def list_items(column: Column, form: Form) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's list starts, and the ids or words of all rows."""
    if form.dtype == "int64":
        return as_ids(column)
    items, rows = flattened(as_lists(column))
    return offsets_of(np.bincount(rows, minlength=len(column))), to_numpy(as_text(items), "")


def padded(lists: tf.RaggedTensor) -> tf.Tensor:
    return lists.to_tensor(padding_of(lists.dtype))


def _padded_lists(column: Column, form: Form) -> tf.Tensor:
    offsets, items = list_items(column, form)
    values = tf.constant(items, None if form.dtype == "int64" else tf.string)
    return padded(tf.RaggedTensor.from_row_splits(values, offsets))


def _sparse(column: Column, width: int) -> tf.SparseTensor:
    indptr, indices, values, stated = as_entries(column)
    if stated not in (None, width):
        _refuse_width(column, stated or 0, width)
    if column.base_unknown:
        problem = "has indices that may count from 0 or from 1."
        column.fail(0, problem, "Load it with scikit-learn's `load_svmlight_file`, and pass the matrix.")
    if (outside := indices >= width).any():
        entry = outside.argmax()
        problem = f"has the index {indices[entry]}, and the model was fitted on {width:,} columns."
        column.reject(row_of(indptr, entry), problem, "Make it as the training data was made.")
    return to_tensor(
        scipy.sparse.csr_array((values.astype(np.float64), indices, indptr), (len(column), width))
    )


def _refuse_width(column: Column, width: int, wanted: int) -> NoReturn:
    problem = f"has {width:,} numbers a row, and the model was fitted on {wanted:,}."
    column.fail(0, problem, "Make it as the training data was made.")
