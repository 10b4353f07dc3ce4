"""Data in memory as tf.data sees it: tuples and dicts are structure, and a list is the row axis."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.entries import is_sparse
from sparsefx.components.records.values import count_inexact
from sparsefx.schemas.containers import plain, table_columns
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, printable, quote, warn
from sparsefx.schemas.walker import Path, Walker, as_tuple, parts_of


def is_structure(node: Any) -> bool:
    """scipy's DOK matrix is a dict, and a SparseTensorValue is a tuple."""
    return isinstance(node, Mapping | tuple) and not is_sparse(node)


DATA = Walker(
    lambda node: parts_of(node, by_name=False) if is_structure(node) else None,
    lambda node, parts: parts if isinstance(node, Mapping) else as_tuple(node, parts),
)


def name_path(path: Path, root: str) -> str:
    """Names a leaf as Python would reach it, as in `tensors[0]["words"]`."""
    return root + "".join(f"[{quote(key) if isinstance(key, str) else key}]" for key in path)


def common_length(lengths: Mapping[str, int]) -> int:
    """The number of rows, in which all the named leaves must agree."""
    if not lengths:
        raise SparsefxValueError("there is no data.\n  Pass at least one array, matrix or list.")
    first, rows = next(iter(lengths.items()))
    if other := next((name for name in lengths if lengths[name] != rows), None):
        raise SparsefxValueError(
            f"{first} has {rows:,} rows, and {other} has {lengths[other]:,}.\n  Give them as many rows each."
        )
    return rows


def named_columns(table: Any) -> dict[Any, Any] | None:
    """A table's columns by name, or None for anything else."""
    if (pairs := table_columns(table)) is None:
        return None
    if len(dict(pairs)) < len(pairs):
        raise SparsefxValueError("the table has two columns of one name.\n  Rename one of them.")
    return dict(pairs)


def as_tensor(value: Any, what: str) -> Any:
    """The tensor that TensorFlow would make, or a ragged one where lists differ in length."""
    value = plain(value)
    if isinstance(value, tf.RaggedTensor):
        return value
    try:
        if _are_like_arrays(value):
            return _join_arrays(value)
        return tf.convert_to_tensor(value)
    except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
        reason = str(error)
    try:
        if isinstance(value, list) and value and isinstance(value[0], tf.Tensor | tf.RaggedTensor):
            return tf.ragged.stack(value)
        return tf.ragged.constant(value)
    except (ValueError, TypeError, tf.errors.InvalidArgumentError):
        raise SparsefxTypeError(
            f"{what} cannot become a tensor: {printable(reason[:200])}\n"
            "  Make its values all numbers or all strings, with none missing."
        ) from None


def _are_like_arrays(rows: Any) -> bool:
    if not isinstance(rows, list) or not rows or not all(isinstance(row, np.ndarray) for row in rows):
        return False
    return rows[0].ndim > 0 and rows[0].dtype != object and len({(r.dtype, r.shape[1:]) for r in rows}) == 1


def _join_arrays(rows: list[np.ndarray]) -> Any:
    """Like arrays as one tensor. Left to itself, TensorFlow would visit each number."""
    lengths = [len(row) for row in rows]
    if min(lengths) == max(lengths):
        return tf.constant(np.stack(rows))
    return tf.RaggedTensor.from_row_lengths(np.concatenate(rows), np.array(lengths, np.int64))


def cast(values: np.ndarray, dtype: tf.DType, what: str, refuse: Callable[[int], NoReturn]) -> np.ndarray:
    """`values` in `dtype`, with no change but the rounding of a float.

    `refuse` gets the flat position of the first value that does not fit.
    """
    if not values.size:
        return np.zeros(values.shape, dtype.as_numpy_dtype)
    strings = values.dtype.kind in "OSUT"
    if strings != (dtype == tf.string) or values.dtype.kind in "Mm":
        raise SparsefxTypeError(
            f"{what} holds {'strings or objects' if strings else values.dtype}, and its spec is of "
            f"{dtype.name}.\n  Convert the values, or change the spec."
        )
    if strings or values.dtype == dtype.as_numpy_dtype:
        return values.astype(object, copy=False) if strings else values
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        changed = values.astype(dtype.as_numpy_dtype)
    if dtype.is_floating or dtype.is_complex:
        wrong = np.isinf(changed) & np.isfinite(values)
        if values.dtype.kind == "c" and not dtype.is_complex:
            wrong |= values.imag != 0
    else:
        wrong = (changed != values) | ((changed < 0) != (values < 0))
    if wrong.any():
        refuse(int(np.argmax(wrong)))
    if dtype == tf.float32:
        warn_if_inexact(values, what)
    return changed


def warn_if_inexact(values: np.ndarray, what: str) -> None:
    if count_inexact(values):
        advice = "Scale them down first, or keep them as dense int64."
        warn(f"{what}: integers above 2^24 lose digits in float32. {advice}")
