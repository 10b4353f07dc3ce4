"""Data in memory as tf.data sees it: tuples and dicts are structure, and a list is the row axis."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, printable, quote
from sparsefx.schemas.struct import is_namedtuple

from .entries import is_pandas, is_sparse

Path = tuple[Any, ...]


def is_structure(node: Any) -> bool:
    return isinstance(node, Mapping | tuple) and not is_sparse(node)


def map_nest(function: Callable[[Path, Any], Any], node: Any, path: Path = ()) -> Any:
    """The same structure, with plain dicts, and with `function(path, leaf)` for each leaf."""
    if not is_structure(node):
        return function(path, node)
    if isinstance(node, Mapping):
        return {key: map_nest(function, child, (*path, key)) for key, child in node.items()}
    children = [map_nest(function, child, (*path, index)) for index, child in enumerate(node)]
    return type(node)(*children) if is_namedtuple(node) else tuple(children)


def flatten(node: Any) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    map_nest(found.__setitem__, node)
    return found


def name_path(path: Path, root: str) -> str:
    """As Python would reach the leaf, as in `tensors[0]["words"]`."""
    return root + "".join(f"[{quote(key) if isinstance(key, str) else key}]" for key in path)


def common_length(lengths: Mapping[str, int]) -> int:
    """The number of rows, in which all the named leaves must agree."""
    if not lengths:
        raise SparsefxValueError("there is no data.\n  Pass at least one array, matrix or list.")
    first, rows = next(iter(lengths.items()))
    for other in (name for name in lengths if lengths[name] != rows):
        raise SparsefxValueError(
            f"{first} has {rows:,} rows, and {other} has {lengths[other]:,}.\n  Give them as many rows each."
        )
    return rows


def table_columns(table: Any) -> dict[Any, Any] | None:
    """The columns of a DataFrame or an Arrow table, or None for anything else."""
    if isinstance(table, pa.Table | pa.RecordBatch):
        pairs = list(zip(table.column_names, table.columns, strict=True))
    elif is_pandas(table, "DataFrame"):
        pairs = list(table.items())
    else:
        return None
    if len(dict(pairs)) < len(pairs):
        raise SparsefxValueError("the table has two columns of one name.\n  Rename one of them.")
    return dict(pairs)


def plain(value: Any) -> Any:
    """What pandas and Arrow hold as a NumPy array, and a column of objects as a list."""
    if isinstance(value, pa.Array | pa.ChunkedArray):
        value = value.to_numpy(zero_copy_only=False)
    elif is_pandas(value, "Series", "Index", "DataFrame", "Categorical") or isinstance(value, np.matrix):
        value = np.asarray(value)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise SparsefxValueError("a masked array hides some values.\n  Pass `array.filled(value)`.")
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value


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
    """TensorFlow would visit each number by itself."""
    lengths = [len(row) for row in rows]
    if min(lengths) == max(lengths):
        return tf.constant(np.stack(rows))
    return tf.RaggedTensor.from_row_lengths(np.concatenate(rows), np.array(lengths, np.int64))
