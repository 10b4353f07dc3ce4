"""NumPy arrays, Python values and any Arrow type, as the few Arrow types that a Column holds."""

import dataclasses
import datetime
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.schemas.errors import SparsefxValueError, quote

from .column import Column

MAX_AXES = 30
"""The most axes that one cell may have. NumPy 1 allows an array 32."""

ABSENT = np.iinfo(np.int64).min
"""A gap among integers, where NaN cannot stand for it."""


def is_list(arrow_type: pa.DataType) -> bool:
    return (
        pa.types.is_large_list(arrow_type)
        or pa.types.is_list(arrow_type)
        or pa.types.is_fixed_size_list(arrow_type)
    )


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.large_string(), pa.large_binary(), pa.string(), pa.binary())


def is_number(arrow_type: pa.DataType) -> bool:
    return (
        pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_boolean(arrow_type)
    )


def is_time(arrow_type: pa.DataType) -> bool:
    return pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type)


def in_seconds(durations: pa.Array) -> pa.Array:
    ticks = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[durations.type.unit]
    return pc.divide(durations.view(pa.int64()).cast(pa.float64(), safe=False), ticks)


def is_missing(value: Any) -> bool:
    """Whether a Python value is None, NaN or pandas' NA."""
    is_nan = isinstance(value, float | np.floating) and bool(np.isnan(value))
    return value is None or is_nan or type(value).__name__ == "NAType"


def to_numpy(array: pa.Array, null: Any = None) -> np.ndarray:
    return (array.fill_null(null) if array.null_count and null is not None else array).to_numpy(
        zero_copy_only=False
    )


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


def row_of(indptr: np.ndarray, entry: Any) -> int:
    """The row that an entry of a CSR matrix or of a list array lies in."""
    return int(np.searchsorted(indptr, entry, side="right")) - 1


def entry_rows(indptr: np.ndarray) -> np.ndarray:
    """`row_of` for every entry."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def unnest(lists: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The offsets, from 0, and the items of a list array. A null list is empty."""
    return offsets_of(to_numpy(lists.value_lengths(), 0)), lists.flatten()


def nest(indptr: np.ndarray, items: pa.Array, nulls: pa.Array | None = None) -> pa.Array:
    return pa.LargeListArray.from_arrays(pa.array(indptr, pa.int64()), items, mask=nulls)


def without_empty_strings(lists: pa.Array) -> pa.Array:
    indptr, items = unnest(lists)
    filled = to_numpy(pc.binary_length(items)) > 0
    return nest(offsets_of(filled)[indptr], items.filter(filled))


def single(lists: pa.Array) -> pa.Array:
    """A list array as each list's only item, or null. If any list has several items, it stays as it is."""
    indptr, items = unnest(lists)
    lengths = np.diff(indptr)
    return lists if lengths.max(initial=0) > 1 else items.take(pa.array(indptr[:-1], mask=lengths == 0))


def sparse_rows(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, nulls: pa.Array | None = None
) -> pa.Array:
    lists = [nest(indptr, pa.array(indices.astype(np.int64, copy=False))), nest(indptr, from_numpy(values))]
    return pa.StructArray.from_arrays(lists, ["indices", "values"], mask=nulls)


def from_numpy(array: np.ndarray, nulls: np.ndarray | None = None) -> pa.Array:
    """Rows of numbers or strings. Each further axis becomes a fixed-size list."""
    flat = array.astype(array.dtype.newbyteorder("="), copy=False).reshape(-1)
    if flat.dtype.kind == "f" and flat.dtype.itemsize not in (4, 8):
        flat = flat.astype(np.float64)
    if flat.dtype.kind in "SU":
        # Arrow would cut NumPy's fixed-width strings at their first zero byte.
        values = pa.array(flat.tolist(), pa.large_string() if flat.dtype.kind == "U" else pa.large_binary())
    else:
        values = pa.array(flat, mask=nulls.reshape(-1) if nulls is not None and nulls.any() else None)
    for axis in range(array.ndim - 1, 0, -1):
        rows = int(np.prod(array.shape[:axis]))
        size = array.shape[axis]
        if size:
            values = pa.FixedSizeListArray.from_arrays(values, size)
        else:
            values = nest(np.zeros(rows + 1, np.int64), values)
    return values


def from_python(values: Sequence[Any]) -> tuple[pa.Array, bool]:
    """An array, and whether it is untyped: values of mixed types are spelled out, as in a CSV."""
    try:
        array = pa.array(values, from_pandas=True)
        # Arrow would show all times on the clock of the first.
        if pa.types.is_timestamp(array.type) and len(set(map(_zone_of, values)) - {""}) > 1:
            raise TypeError
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array, False
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([_spell(value) for value in values], pa.large_string(), from_pandas=True), True


def _zone_of(value: Any) -> str:
    return str(value.tzinfo) if isinstance(value, datetime.datetime) and value == value else ""


def _spell(value: Any) -> str | None:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if is_missing(value) or value != value:
        return None
    return (
        str(value) if isinstance(value, str | bool | datetime.date) else json.dumps(value, ensure_ascii=False)
    )


def make_column(name: str, values: Any, path: str, positions: np.ndarray, **details: Any) -> Column:
    """Makes a Column of Arrow values of any type, or refuses the type."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    values.validate(full=True)
    column = Column(name, values, path, positions, **details)
    if pa.types.is_struct(values.type) and "values" in _fields(values):
        rows, width = _vectors(column)
        return dataclasses.replace(column, values=rows, width=width)
    stays = is_time(values.type) or pa.types.is_duration(values.type)
    if (simple := values if stays else plain(values)) is None:
        raise SparsefxValueError(
            f"{column.source}: column {quote(name)} has the type {quote(values.type)}.\n"
            "  Save it as text, numbers, lists of them, or a struct of `indices` and `values`."
        )
    untyped = column.untyped or ("decimal" in str(values.type) and "string" in str(simple.type))
    return dataclasses.replace(column, values=simple, untyped=untyped)


def plain(values: pa.Array, depth: int = 0) -> pa.Array | None:
    """The values as text, numbers or lists of them, with times in ISO 8601. None for any other type."""
    dtype = values.type
    if depth > MAX_AXES:
        return None
    if isinstance(values, pa.ExtensionArray):
        return plain(values.storage)
    if pa.types.is_dictionary(dtype):
        return plain(values.dictionary_decode())
    if pa.types.is_fixed_size_list(dtype) and dtype.list_size and not values.null_count:
        items = plain(values.flatten(), depth + 1)
        return None if items is None else pa.FixedSizeListArray.from_arrays(items, dtype.list_size)
    if is_list(dtype):
        indptr, items = unnest(values)
        items = plain(items, depth + 1)
        return None if items is None else nest(indptr, items, values.is_null() if values.null_count else None)
    if pa.types.is_decimal(dtype):
        # Arrow's own cast to floats is off in the last digit. A float holds 15 digits; longer ids stay text.
        text = pc.replace_substring_regex(
            values.cast(pa.large_string()), r"^(0)E.*|(\.\d*[1-9])0+$|\.0+$", r"\1\2"
        )
        is_long = pc.any(pc.match_substring_regex(text, r"[1-9](\.?\d){15}")).as_py()
        return text if is_long else text.cast(pa.float64())
    if pa.types.is_float16(dtype):
        return values.cast(pa.float64())
    if is_number(dtype):
        return values
    if dtype in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(dtype):
        return values.cast(pa.large_binary())
    if pa.types.is_timestamp(dtype):
        # One spelling for a moment, whatever the column's unit and zone.
        text = values.cast(pa.timestamp(dtype.unit)).cast(pa.large_string())
        return pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?|\.0+)$", "")
    if pa.types.is_duration(dtype):
        return in_seconds(values)
    if is_text(dtype) or dtype in (pa.null(), pa.string_view()) or pa.types.is_temporal(dtype):
        return values.cast(pa.large_string())
    return None


def period_starts(ordinals: pa.Array, stored: bytes) -> pa.Array:
    """When each pandas Period starts. Arrow holds its ordinal, and `stored` names its frequency."""
    import pandas as pd

    dtype = pd.PeriodDtype(json.loads(stored)["freq"])
    return pa.array(pd.arrays.PeriodArray(to_numpy(ordinals, ABSENT), dtype=dtype).to_timestamp())


def _fields(struct: pa.Array) -> dict[str, pa.Array]:
    return dict(zip((field.name for field in struct.type), struct.flatten(), strict=True))


def _vectors(column: Column) -> tuple[pa.Array, int | None]:
    """Sparse rows and their width, from structs of `indices`, `values` and perhaps `size`.

    Spark leaves `indices` null in a dense vector.
    """
    fields = _fields(column.values)
    absent = pa.nulls(len(column))
    fix = "Save each row as a list of integer `indices` and a list of as many numeric `values`."
    try:
        listed = fields.get("indices", absent).cast(pa.large_list(pa.int64()))
        lists = fields["values"]
        lists = lists if is_list(lists.type) else lists.cast(pa.large_list(pa.int64()))
        sizes = to_numpy(fields.get("size", absent).cast(pa.int64()), -1)
        indptr, values = unnest(lists)
        values = values if is_number(values.type) else values.cast(pa.large_string()).cast(pa.float64())
    except pa.ArrowException:
        column.fail(0, f"has the type {quote(column.values.type)}, which is not a vector.", fix)
    (index_ptr, given_indices), lengths = unnest(listed), np.diff(indptr)
    dense = to_numpy(pc.and_(listed.is_null(), lists.is_valid()))
    if (uneven := ~dense & (np.diff(index_ptr) != lengths)).any():
        column.reject(int(uneven.argmax()), "has more or fewer indices than values.", fix)
    for pointer, items in ((index_ptr, given_indices), (indptr, values)):
        if items.null_count:
            column.reject(
                row_of(pointer, to_numpy(items.is_null()).argmax()), "has a null or NaN entry.", fix
            )
    indices = np.arange(indptr[-1]) - np.repeat(indptr[:-1], lengths)
    indices[~np.repeat(dense, lengths)] = to_numpy(given_indices)
    sizes = np.where(dense, lengths, sizes)
    width = int(sizes[sizes >= 0][0]) if (sizes >= 0).any() else None
    if (other := (sizes >= 0) & (sizes != width)).any():
        row = int(other.argmax())
        column.fail(row, f"has size {sizes[row]:,}, and an earlier row {width:,}.", "Give all rows one size.")
    nulls = column.values.is_null() if column.values.null_count else None
    return sparse_rows(indptr, indices, to_numpy(values), nulls), width


def numbered(start: int, count: int) -> np.ndarray:
    """The positions of `count` rows that follow `start` others."""
    return np.arange(start + 1, start + count + 1)
