"""The specs of one row, from data that holds many."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from .errors import SparsefxTypeError, SparsefxValueError, quote
from .spec import ExtendedTensorSpec, as_dtype, is_scipy, is_tensor
from .struct import TensorSpecStruct, is_namedtuple


def infer_specs(data: Any) -> Any:
    """The specs of one row of `data`, whose first axis is the rows.

    A dict, DataFrame or Arrow table gives a TensorSpecStruct whose leaves are named by their keys,
    a tuple gives a tuple, and a bare matrix, array, tensor or list gives one spec.
    """
    return _infer(data, "")


def _infer(data: Any, path: str) -> Any:
    pandas = sys.modules.get("pandas")
    if isinstance(data, pa.Table | pa.RecordBatch):
        data = dict(zip(data.column_names, data.columns, strict=True))
    elif pandas and isinstance(data, pandas.DataFrame):
        data = dict(data.items())
    inner = f"{path}/" if path else ""
    if isinstance(data, Mapping):
        return TensorSpecStruct((str(key), _keyed(value, f"{inner}{key}")) for key, value in data.items())
    if is_namedtuple(data):
        return type(data)(*(_infer(value, inner + key) for key, value in data._asdict().items()))
    if isinstance(data, tuple):
        return tuple(_infer(value, f"{inner}{index}") for index, value in enumerate(data))
    if pandas and isinstance(data, pandas.Series | pandas.Index):
        data = np.asarray(data) if np.asarray(data).dtype != object else list(data.dropna())
    return ExtendedTensorSpec(name=path or None, **_row_form(data, quote(path) if path else "the data"))


def _keyed(data: Any, path: str) -> Any:
    """Inside a struct, a tuple's items go by their positions."""
    return _infer(dict(enumerate(data)) if type(data) is tuple else data, path)


def _row_form(data: Any, what: str) -> dict[str, Any]:
    if isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1:
        data = list(data)
    if isinstance(data, list):
        return _list_form(data, what)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _arrow_form(data.combine_chunks() if isinstance(data, pa.ChunkedArray) else data, what)
    if not is_tensor(data):
        raise SparsefxTypeError(
            f"{what} is a {type(data).__name__}.\n  Pass an array, a matrix, a list or a table."
        )
    whole = ExtendedTensorSpec.from_tensor(data)
    if whole.shape.rank == 0:
        raise SparsefxValueError(f"{what} is a scalar, so it has no rows.\n  Give it a leading axis.")
    return {
        "shape": whole.shape[1:],
        "dtype": whole.dtype,
        "is_sparse": whole.is_sparse,
        "is_ragged": whole.is_ragged,
    }


def _list_form(rows: list[Any], what: str) -> dict[str, Any]:
    if not rows:
        raise SparsefxValueError(f"{what} has no rows to take a type from.\n  Pass an array with a dtype.")
    if is_tensor(rows[0]) and not isinstance(rows[0], np.generic):
        specs = [ExtendedTensorSpec.from_tensor(row) for row in rows]
        if len({(spec.dtype, spec.is_sparse, spec.shape.rank) for spec in specs}) > 1:
            raise SparsefxValueError(
                f"the rows of {what} differ in dtype, rank or sparseness.\n  Make them alike."
            )
        shape, sparse = specs[0].shape, specs[0].is_sparse
        for spec in specs:
            shape = shape.most_specific_compatible_shape(spec.shape)
        if is_scipy(rows[0]) and shape.rank == 2 and shape[0] == 1:
            shape = shape[1:]
        ragged = not sparse and not shape.is_fully_defined()
        return {"shape": shape, "dtype": specs[0].dtype, "is_sparse": sparse, "is_ragged": ragged}
    try:
        array = pa.array(rows, from_pandas=isinstance(rows[0], str | bytes))
    except (pa.ArrowException, OverflowError):
        raise SparsefxTypeError(
            f"the rows of {what} have no one type.\n  Make them all numbers or strings."
        ) from None
    form = _arrow_form(array, what)
    # Python's floats are float32 to TensorFlow.
    return {**form, "dtype": tf.float32} if form["dtype"] == tf.float64 and not is_tensor(rows[0]) else form


def _arrow_form(array: pa.Array, what: str) -> dict[str, Any]:
    shape = []
    while isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lengths = array.drop_null().value_lengths().unique().to_pylist()
        shape.append(lengths[0] if len(lengths) == 1 else getattr(array.type, "list_size", None))
        array = array.flatten()
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        dtype = tf.string
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        dtype = as_dtype(kind.to_pandas_dtype())
    else:
        raise SparsefxTypeError(f"{what} has the type {quote(kind)}.\n  Convert it to numbers or strings.")
    return {"shape": shape, "dtype": dtype, "is_ragged": None in shape}
