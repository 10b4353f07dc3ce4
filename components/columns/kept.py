"""Columns that are stored unchanged beside the rows, in one type for all of their batches.

A type goes by Arrow's name for it. Cells of a format without types are numbers only where each would be
written the same way again, so `007` and `3.10` stay text.
"""

import functools
import re
from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.schemas.errors import SparsefxValueError, quote

from .arrays import is_number, is_text
from .categories import INTEGER
from .cells import as_text
from .column import Batch, Column

EMPTY, TEXT, NESTED = "null", "large_string", "nested"
_PLAIN = {"int64": INTEGER, "double": r"^-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?$"}


def type_of(column: Column) -> str:
    values = column.values
    if pa.types.is_nested(values.type):
        return NESTED
    cells = _without_blanks(values) if column.untyped else values
    if cells.null_count == len(cells):
        return EMPTY
    if column.untyped:
        fits = {"int64": True, "double": pc.max(pc.binary_length(cells)).as_py() <= 16}
        for name, pattern in _PLAIN.items():
            if fits[name] and all(_all_match(some, pattern) for some in (cells[:16], cells)):
                return name
    return str(values.type)


def common_type(column: str, types: Iterable[str]) -> str:
    """The type that holds the values of all these types. Where no other does, it is text."""

    def of_two(first: str, second: str) -> str:
        if first == second or EMPTY in (first, second):
            return second if first == EMPTY else first
        if NESTED in (first, second):
            raise SparsefxValueError(
                f"keep: column {quote(column)} has lists in only some files.\n  Save them one way."
            )
        return _wider(_arrow_type(first), _arrow_type(second))

    return functools.reduce(of_two, types, EMPTY)


def _wider(first: pa.DataType, second: pa.DataType) -> str:
    if pa.large_binary() in (first, second):
        return "large_binary"
    if is_number(first) and is_number(second) and not {pa.bool_(), pa.uint64()} & {first, second}:
        return "int64" if pa.types.is_integer(first) and pa.types.is_integer(second) else "double"
    return TEXT


def kept_table(batch: Batch, types: Mapping[str, str]) -> pa.Table:
    """The kept columns of a batch. `types` has the `common_type` of each column's batches."""
    return pa.table({name: _in_type(batch[name], type_name) for name, type_name in types.items()})


def _in_type(column: Column, name: str) -> pa.Array:
    if type_of(column) == EMPTY and name not in (TEXT, "large_binary"):
        return pa.nulls(len(column), pa.null() if name == NESTED else _arrow_type(name))
    if name == NESTED:
        return column.values
    arrow_type = _arrow_type(name)
    if is_text(arrow_type):
        return (column.values if is_text(column.values.type) else as_text(column)).cast(arrow_type)
    cells = _without_blanks(column.values) if is_text(column.values.type) else column.values
    try:
        return cells.cast(arrow_type)
    except pa.ArrowInvalid:
        column.fail(0, f"cannot be kept as {name}, which its other rows need.", "Save it in one type.")


def _arrow_type(name: str) -> pa.DataType:
    zoned = re.fullmatch(r"timestamp\[(\w+), tz=(.*)\]", name)
    return pa.timestamp(*zoned.groups()) if zoned else pa.type_for_alias(name)


def _without_blanks(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()
