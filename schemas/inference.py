"""The specs of one row, from data that holds many."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from .containers import is_pandas, is_row_list, one_chunk, table_columns, to_arrow
from .errors import SparsefxTypeError, SparsefxValueError, quote
from .spec import ExtendedTensorSpec, as_dtype, is_scipy, is_tensor
from .struct import TensorSpecStruct
from .walker import Path, Walker, as_tuple, flat_key, parts_of


def infer_specs(data: Any) -> Any:
    """Infers the specs of one row of `data`, whose first axis is the rows.

    Args:
        data: Matrices, arrays, tensors, lists or tables, alone or in dicts and tuples.

    Returns:
        For a dict, DataFrame or Arrow table, a `TensorSpecStruct` whose leaves are named by their keys.
        For a tuple, a tuple. For a bare matrix, array, tensor or list, one spec.

    Examples:
        >>> import scipy.sparse
        >>> specs = infer_specs({"bow": scipy.sparse.eye(3, 50), "age": [31, 45, 27]})
        >>> specs.bow
        ExtendedTensorSpec(shape=(50,), dtype=tf.float64, name='bow', is_sparse=True)
    """
    return Walker(_children, _rebuild).map(_named_spec, data)


def _children(data: Any) -> Mapping[Any, Any] | None:
    if isinstance(data, Mapping):
        # Inside a struct, a tuple's items go by their positions.
        return {key: parts_of(part) if type(part) is tuple else part for key, part in data.items()}
    if isinstance(data, tuple):
        return parts_of(data)
    columns = table_columns(data)
    return None if columns is None else dict(columns)


def _rebuild(data: Any, specs: dict[Any, Any]) -> Any:
    if isinstance(data, tuple):
        return as_tuple(data, specs)
    return TensorSpecStruct((str(key), spec) for key, spec in specs.items())


def _named_spec(path: Path, data: Any) -> ExtendedTensorSpec:
    key = flat_key(path)
    return ExtendedTensorSpec.from_spec(_row_spec(data, quote(key) if key else "the data"), name=key or None)


def _row_spec(data: Any, what: str) -> ExtendedTensorSpec:
    if is_pandas(data, "Series", "Index"):
        data = np.asarray(data) if np.asarray(data).dtype != object else list(data.dropna())
    if is_row_list(data):
        return _list_spec(list(data), what)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _arrow_spec(one_chunk(data), what)
    if not is_tensor(data):
        raise SparsefxTypeError(
            f"{what} is a {type(data).__name__}.\n  Pass an array, a matrix, a list or a table."
        )
    whole = ExtendedTensorSpec.from_tensor(data)
    if whole.shape.rank == 0:
        raise SparsefxValueError(f"{what} is a scalar, so it has no rows.\n  Give it a leading axis.")
    return ExtendedTensorSpec.from_spec(whole, shape=whole.shape[1:], is_extracted=False)


def _list_spec(rows: list[Any], what: str) -> ExtendedTensorSpec:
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
        return ExtendedTensorSpec(shape, specs[0].dtype, is_sparse=sparse, is_ragged=ragged)
    try:
        array = to_arrow(rows)
    except (pa.ArrowException, OverflowError):
        raise SparsefxTypeError(
            f"the rows of {what} have no one type.\n  Make them all numbers or strings."
        ) from None
    spec = _arrow_spec(array, what)
    # Python's floats are float32 to TensorFlow.
    narrow = spec.dtype == tf.float64 and not is_tensor(rows[0])
    return ExtendedTensorSpec.from_spec(spec, dtype=tf.float32) if narrow else spec


def _arrow_spec(array: pa.Array, what: str) -> ExtendedTensorSpec:
    shape = []
    while isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lengths = array.drop_null().value_lengths().unique().to_pylist()
        shape.append(lengths[0] if len(lengths) == 1 else getattr(array.type, "list_size", None))
        array = array.flatten()
    cell_type = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if cell_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        dtype = tf.string
    elif pa.types.is_integer(cell_type) or pa.types.is_floating(cell_type) or pa.types.is_boolean(cell_type):
        dtype = as_dtype(cell_type.to_pandas_dtype())
    else:
        raise SparsefxTypeError(
            f"{what} has the type {quote(cell_type)}.\n  Convert it to numbers or strings."
        )
    return ExtendedTensorSpec(shape, dtype, is_ragged=None in shape)
