"""Turns the containers of pandas, Arrow and NumPy into plain columns, without importing pandas."""

import functools
import operator
import sys
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import SparsefxValueError


def is_of(library: str, value: Any, *classes: str) -> bool:
    """`isinstance` by the names of classes. It is false if their library has not been imported."""
    if (module := sys.modules.get(library)) is None:
        return False
    try:
        return isinstance(value, operator.attrgetter(*classes)(module))
    except AttributeError:  # Another thread is still importing it.
        return False


is_pandas = functools.partial(is_of, "pandas")
is_tensorflow = functools.partial(is_of, "tensorflow")


def table_columns(table: Any) -> list[tuple[Any, Any]] | None:
    """The names and columns of a DataFrame or an Arrow table, or None for anything else."""
    if isinstance(table, pa.Table | pa.RecordBatch):
        return list(zip(table.column_names, table.columns, strict=True))
    return list(table.items()) if is_pandas(table, "DataFrame") else None


def is_row_list(value: Any) -> bool:
    """Whether it is a list, or an array or Series that holds a Python object for each row."""
    column = isinstance(value, np.ndarray) or is_pandas(value, "Series")
    return isinstance(value, list) or (column and value.dtype == object and value.ndim == 1)


def one_chunk(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def to_arrow(rows: list[Any]) -> pa.Array:
    """The rows as one Arrow array. NaN stays a number among numbers, and is a null among strings."""
    return one_chunk(pa.array(rows, from_pandas=bool(rows) and isinstance(rows[0], str | bytes)))


def plain(value: Any) -> Any:
    """A pandas or Arrow container as a NumPy array, or as a list if it holds objects. Refuses masks."""
    if isinstance(value, pa.Array | pa.ChunkedArray):
        value = value.to_numpy(zero_copy_only=False)
    elif isinstance(value, np.matrix) or is_pandas(value, "Series", "Index", "DataFrame", "Categorical"):
        value = np.asarray(value)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise SparsefxValueError("a masked array hides some values.\n  Pass `array.filled(value)`.")
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value


def plain_with_nulls(value: Any) -> Any:
    """A pandas container as an array or a sparse matrix, or as a list with None for each missing value."""
    if is_pandas(value, "DataFrame"):
        sparse = all(map(omits_zeros, value.dtypes))
        value = value.sparse.to_coo() if sparse else value.to_numpy()
    elif is_pandas(value, "Series", "Index", "api.extensions.ExtensionArray"):
        if is_pandas(value.dtype, "PeriodDtype"):
            value = np.asarray(sys.modules["pandas"].PeriodIndex(value).to_timestamp())
        elif isinstance(value.dtype, np.dtype) or is_pandas(value.dtype, "SparseDtype"):
            value = np.asarray(value)
        else:
            value = sys.modules["pandas"].Series(value).astype(object).to_numpy(na_value=None)
    objects = isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "OT"
    return value.tolist() if objects or isinstance(value, np.ma.MaskedArray) else value


def omits_zeros(dtype: Any) -> bool:
    """Whether a pandas dtype is sparse and leaves out zeros, as a matrix does. By default it omits NaN."""
    return is_pandas(dtype, "SparseDtype") and dtype.fill_value == 0
