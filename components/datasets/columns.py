"""Columns in memory as the lists of tf.Examples, checked against their specs."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparsefx.components.columns.arrays import offsets_of, row_of
from sparsefx.components.columns.entries import Entries, check_bounds, entries_of, holds_sparse, name_row
from sparsefx.components.records.examples import Lists
from sparsefx.components.records.values import storable
from sparsefx.schemas.containers import plain, to_arrow
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, printable, quote, suggest, warn
from sparsefx.schemas.spec import ExtendedTensorSpec
from sparsefx.schemas.wire import has_indices, list_names, wire_dtype, wire_name, wire_shape

from .nests import DATA, cast, common_length, named_columns, warn_if_inexact


@dataclasses.dataclass(frozen=True)
class Nested:
    """Dense or ragged rows: the lengths of the lists on each axis of a row, and the flat values."""

    rows: int
    lengths: list[np.ndarray]
    values: np.ndarray

    @classmethod
    def of_array(cls, array: np.ndarray) -> "Nested":
        sizes = array.shape
        lengths = [np.broadcast_to(sizes[axis], math.prod(sizes[:axis])) for axis in range(1, array.ndim)]
        return cls(len(array), lengths, array.reshape(-1))

    @property
    def shape(self) -> tuple[int | None, ...]:
        sizes = [int(n[0]) if len(n) and n.min() == n.max() else None for n in self.lengths]
        return (self.rows, *sizes)


Columns = dict[str, Entries | Nested]


def read_columns(given: Any) -> tuple[Columns, int]:
    """The columns of a dict or a table under flat keys, and their number of rows."""
    given = named_columns(given) or given
    if not isinstance(given, Mapping):
        raise SparsefxTypeError(
            f"the columns are a {type(given).__name__}.\n  Pass a dict of names and columns, or a table."
        )
    columns = {}
    for path, value in DATA.leaves(given):
        if not all(isinstance(key, str) and key and "$" not in key for key in path):
            raise SparsefxValueError(
                f"{quote('/'.join(map(str, path)))} cannot name a column.\n"
                "  Use strings without $ as names, and lists, not tuples, as columns."
            )
        if (name := "/".join(path)) in columns:
            raise SparsefxValueError(f"two columns are named {quote(name)}.\n  Rename one of them.")
        columns[name] = _read(value, _feature(name))
    return columns, common_length({_feature(name): int(c.shape[0] or 0) for name, c in columns.items()})


def _feature(name: str) -> str:
    return f"feature {quote(name)}"


def _read(value: Any, what: str) -> Entries | Nested:
    if holds_sparse(value):
        entries = entries_of(value, what)
        if len(entries.shape) > 1:
            return entries
        # A tf.Example has no sparse form for one number a row.
        value = entries.to_scipy().toarray()
    if isinstance(value, tf.RaggedTensor):
        inner = Nested.of_array(np.asarray(value.flat_values))
        outer = [np.asarray(lengths) for lengths in value.nested_row_lengths()]
        return Nested(int(value.nrows()), outer + inner.lengths, inner.values)
    value = plain(value)
    if isinstance(value, list):
        return _read_list(value, what)
    if (array := np.asarray(value)).ndim == 0:
        raise SparsefxTypeError(
            f"{what} is a {type(value).__name__}, which has no rows.\n  Pass a matrix, an array or a list."
        )
    return Nested.of_array(array)


def _read_list(rows: list[Any], what: str) -> Nested:
    if rows and isinstance(rows[0], tf.Tensor | np.ndarray):
        rows = [np.asarray(row) for row in rows]
        if len({row.shape for row in rows}) == 1 and rows[0].dtype.kind in "biuf":
            return Nested.of_array(np.stack(rows))
        rows = [row.tolist() for row in rows]
    try:
        array = to_arrow(rows)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise SparsefxTypeError(
            f"{what} has no one type: {printable(str(error)[:200])}\n"
            "  Make its values all numbers or all strings, with none missing."
        ) from None
    lengths, offsets = [], np.arange(len(rows) + 1)
    while not array.null_count and pa.types.is_list(array.type):
        lengths.append(array.value_lengths().to_numpy())
        offsets, array = offsets_of(lengths[-1])[offsets], array.flatten()
    if array.null_count:
        row = row_of(offsets, int(np.argmax(array.is_null().to_numpy(zero_copy_only=False))))
        raise SparsefxValueError(f"{what}, {name_row(row)}: a value is missing.\n  Fill it, or drop the row.")
    if pa.types.is_nested(array.type) or pa.types.is_temporal(array.type) or pa.types.is_decimal(array.type):
        raise SparsefxTypeError(
            f"{what} has the type {quote(array.type)}.\n  Convert it to numbers or strings."
        )
    return Nested(len(rows), lengths, array.to_numpy(zero_copy_only=False) if len(array) else np.zeros(0))


def stored_spec(name: str, column: Entries | Nested) -> ExtendedTensorSpec:
    """The spec under which a column is stored when none is given: what ExampleGen would choose."""
    dtype_kind, sparse, shape = column.values.dtype.kind, isinstance(column, Entries), column.shape[1:]
    if dtype_kind not in "biufOSUT":
        raise SparsefxTypeError(
            f"{_feature(name)} holds {column.values.dtype}.\n  Convert it to integers, floats or strings."
        )
    dtype = tf.string if dtype_kind in "OSUT" else tf.float32 if sparse or dtype_kind == "f" else tf.int64
    if 0 in shape:
        raise SparsefxValueError(f"{_feature(name)} has rows of the shape {list(shape)}.\n  Leave it out.")
    ragged = None in shape
    return ExtendedTensorSpec(
        [None, *shape[1:]] if ragged else shape, dtype, name, is_sparse=sparse, is_ragged=ragged
    )


def to_lists(columns: Columns, specs: Mapping[str, ExtendedTensorSpec]) -> dict[str, Lists]:
    """The columns as `encode_examples` takes them. A column is found by its spec's key, or else its name."""
    lists: dict[str, Lists] = {}
    unused = set(columns)
    for key, spec in specs.items():
        name = key if key in columns else wire_name(key, spec)
        if name in columns:
            unused.discard(name)
            convert = _sparse_lists if has_indices(spec) else _dense_lists
            lists |= dict(zip(list_names(key, spec), convert(columns[name], key, spec, name), strict=True))
        elif not spec.is_optional:
            raise SparsefxValueError(f"there is no column for {_feature(key)}. {suggest(key, columns)}")
    if unused:
        name = min(unused)
        raise SparsefxValueError(f"there is no spec for the column {quote(name)}. {suggest(name, specs)}")
    return lists


def _sparse_lists(column: Entries | Nested, key: str, spec: ExtendedTensorSpec, name: str) -> list[Lists]:
    what, wanted = _feature(name), wire_shape(key, spec)
    if isinstance(column, Nested) and None not in column.shape and column.values.dtype.kind in "biuf":
        column = Entries.of_dense(column.values.reshape(column.shape))  # type: ignore[arg-type]
    if isinstance(column, Nested) or len(column.shape) != len(wanted) + 1:
        _refuse_shape(what, column, wanted)
    sizes = [column.shape[0], *(size or given for size, given in zip(wanted, column.shape[1:], strict=True))]
    check_bounds(column.axes, np.array(sizes)[:, None], what)
    if tuple(sizes) != column.shape:
        _refuse_shape(what, column, wanted)
    indptr = column.indptr()
    values = _values(column.values, indptr, wire_dtype(key, spec), spec, what)
    return [Lists(indptr, part) for part in (*column.axes[1:], values)]


def _dense_lists(column: Entries | Nested, key: str, spec: ExtendedTensorSpec, name: str) -> list[Lists]:
    what, wanted = _feature(name), wire_shape(key, spec)
    if isinstance(column, Entries):
        raise SparsefxTypeError(
            f"{what} is sparse, and its spec has no indices.\n  Set is_sparse on the spec."
        )
    if len(column.lengths) != len(wanted) and (column.values.size or len(column.lengths) > len(wanted)):
        _refuse_shape(what, column, wanted)
    lists, offsets = [], np.arange(column.rows + 1)
    for axis, size in enumerate(wanted):
        lengths = column.lengths[axis] if axis < len(column.lengths) else np.zeros(0, np.int64)
        padded = axis == 0 and spec.varlen_default_value is not None
        if size is None and axis > 0:
            lists.append(Lists(offsets, np.asarray(lengths, np.int64)))
        elif size is not None and not padded and (wrong := lengths != size).any():
            first = int(np.argmax(wrong))
            raise SparsefxValueError(
                f"{what}, {name_row(row_of(offsets, first))}: an axis has {lengths[first]:,} values, and the "
                f"spec's shape is {wanted}.\n  Give every row that shape, or change the spec."
            )
        offsets = offsets_of(lengths)[offsets]
    values = _values(column.values, offsets, wire_dtype(key, spec), spec, what)
    rounded = spec.dtype.is_floating and column.values.dtype == np.float64
    if rounded and len(values) and None not in column.shape:
        _check_spread(column.values.reshape(column.rows, -1), values.reshape(column.rows, -1), what)
    return [*lists, Lists(offsets, values)]


def _refuse_shape(what: str, column: Entries | Nested, wanted: list[int | None]) -> NoReturn:
    raise SparsefxValueError(
        f"{what} has rows of the shape {list(column.shape[1:])}, and its spec says {wanted}.\n"
        "  Pass a batch, whose first axis is the rows, or change the spec."
    )


def _values(values: np.ndarray, offsets: np.ndarray, wire: tf.DType, spec: Any, what: str) -> Any:
    def refuse(row: int, problem: str, fix: str) -> NoReturn:
        raise SparsefxValueError(f"{what}, {name_row(row)}: it {problem}\n  {fix}")

    def refuse_value(position: int) -> NoReturn:
        problem = f"holds {values[position]}, which does not fit its spec's {spec.dtype.name}."
        refuse(row_of(offsets, position), problem, "Convert the values, or change the spec.")

    if wire == tf.float32 and values.dtype.kind in "biuf":
        warn_if_inexact(values, what)
        return storable(values, refuse, offsets)
    fitted = cast(values, tf.string if wire == tf.string else spec.dtype, what, refuse_value)
    if wire == tf.string:
        try:
            return pa.array(fitted, pa.large_binary())
        except (pa.ArrowException, UnicodeError):
            raise SparsefxTypeError(f"{what} holds values that are not text.\n  Pass str or bytes.") from None
    return storable(fitted, refuse, offsets) if wire == tf.float32 else cast(fitted, wire, what, refuse_value)


def _check_spread(given: np.ndarray, stored: np.ndarray, what: str) -> None:
    rounding = np.square(given - stored).mean(axis=0)
    if np.any((np.ptp(given, axis=0) > 0) & (rounding > 1e-6 * given.var(axis=0))):
        warn(
            f"{what}: rounding to float32 loses some of its spread, as its values are large and close "
            "together. Subtract a constant first, or write them as integers."
        )
