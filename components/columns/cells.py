"""A column's cells as text, numbers, ids or matrix entries, whatever format they came from."""

import dataclasses
import json
import math
from typing import Literal, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components import limits
from sparsefx.components.io import buffers
from sparsefx.schemas.errors import quote

from . import arrays
from .arrays import is_list, is_number, is_text, is_time, offsets_of, row_of, to_numpy, unnest
from .column import Column
from .gaps import GAP
from .numerals import matches, parse_numbers, ungrouped
from .units import SECONDS, Unit, check_unit, common_unit, parse_durations, split_amounts

_GROUPED = r"^\s*[+\-−]?[0-9]*([.,'’ \x{a0}\x{202f}][0-9]+)+([eE][+-]?[0-9]+)?\s*$"


class SparseRows(NamedTuple):
    """CSR's arrays. scipy's own type would need a width, which not every file states."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    """int64 or float64."""
    width: int | None


def as_text(column: Column) -> pa.LargeStringArray:
    """Nulls and NaN stay null, numbers are spelled as Python spells them, and bytes are read as UTF-8."""
    values = arrays.in_seconds(column.values) if pa.types.is_duration(column.values.type) else column.values
    if is_time(values.type):
        return arrays.plain(values)
    if is_text(values.type) or pa.types.is_integer(values.type) or values.null_count == len(values):
        try:
            return values.cast(pa.large_string()) if values.null_count < len(values) else _nulls(len(values))
        except pa.ArrowInvalid:
            cells = values.to_pylist()
            row = next(
                n for n, cell in enumerate(cells) if cell and cell.decode(errors="ignore").encode() != cell
            )
            column.reject(row, "holds bytes that are not UTF-8.", "Save its text as UTF-8.")
    if column.is_sparse or is_list(values.type):
        column.fail(0, "holds lists or vectors, not text.", "Name a column with one value in each row.")
    encoded = values.dictionary_encode()
    words = [None if value != value else str(value) for value in to_numpy(encoded.dictionary)]
    return pa.array(words, pa.large_string()).take(encoded.indices)


def _nulls(count: int) -> pa.Array:
    return pa.nulls(count, pa.large_string())


def _has_bytes(text: pa.Array) -> np.ndarray:
    return to_numpy(pc.binary_length(text), 0) > 0


def _is_blank(text: pa.Array) -> np.ndarray:
    return to_numpy(pc.binary_length(pc.utf8_trim_whitespace(text)), 0) == 0


def is_filled(column: Column) -> np.ndarray:
    """Whether each cell holds anything: it is not null, NaN, blank or an empty list."""
    values = column.values
    if is_text(values.type):
        return ~_is_blank(as_text(column))
    if is_list(values.type):
        return to_numpy(pc.list_value_length(values), 0) > 0
    return ~to_numpy(values.is_null(nan_is_null=True))


def items_of(column: Column) -> tuple[np.ndarray, Column]:
    """A list column's offsets, and its items as a column in which each remembers its row.

    A column that holds no lists is treated as lists of one item.
    """
    if not is_list(column.values.type):
        return np.arange(len(column) + 1), column
    indptr, items = unnest(column.values)
    positions = np.repeat(column.positions, np.diff(indptr))
    return indptr, dataclasses.replace(column, values=items, positions=positions)


def number_type(column: Column, amounts: bool = False) -> Literal["int", "float"] | None:
    """The type of a column's numbers, or None if a cell that is not empty holds none.

    Strings count as numbers only in a format without types, and those like `$5` only with `amounts`.
    A column of empty cells is "int".
    """
    values = column.values.field("values") if column.is_sparse else column.values
    while is_list(values.type):
        values = values.flatten()
    if is_time(values.type):
        return None if values.null_count < len(values) else "int"
    if not is_text(values.type):
        return "float" if pa.types.is_floating(values.type) or pa.types.is_duration(values.type) else "int"
    if not column.untyped:
        return None if pc.any(pc.greater(pc.binary_length(values), 0)).as_py() else "int"
    # Most columns of words show it at once.
    for sample in (values[:16], values):
        filled = sample.filter(~_is_blank(sample))
        if np.isnan(numbers := parse_numbers(filled, column.decimal)).any():
            filled = split_amounts(pc.unique(filled))[0] if amounts else filled
            numbers = parse_numbers(ungrouped(filled, column.decimal, column.thousands), column.decimal)
            if not matches(filled.filter(np.isnan(numbers)), _GROUPED).all():
                return None
    return None if np.isnan(numbers).any() else "int" if numbers.dtype == np.int64 else "float"


def beyond_int64(column: Column) -> np.ndarray:
    """Which cells are integers too large for int64. As floats, they could not be told from neighbours."""
    is_beyond = np.zeros(len(column), bool)
    if column.untyped or column.values.type == pa.uint64():
        text = as_text(column)
        rows = np.flatnonzero(to_numpy(pc.binary_length(text), 0) >= 19)
        rows = rows[matches(text.take(rows), r"^\s*[+-]?[0-9]{19,400}\s*$")]
        is_beyond[rows] = [not -(2**63) <= int(cell) < 2**63 for cell in text.take(rows).to_pylist()]
    return is_beyond


def as_numbers(column: Column, *, lenient: bool, fix: str) -> np.ndarray:
    """The cells as an array [rows, *shape]: int64 if every cell is an integer, else float64.

    With `lenient`, a cell without a digit is NaN; without, it is an error that ends with `fix`.
    If all rows are missing, nothing shows their shape, and the result is [rows].
    """
    numbers, units = with_units(column, lenient, fix)
    if unit := common_unit(units):
        check_unit(unit, None)
    return numbers


def with_units(column: Column, lenient: bool, fix: str) -> tuple[np.ndarray, list[Unit]]:
    """What `as_numbers` gives, and the units that its cells have, unchecked."""
    if column.is_sparse:
        return _densified(column, lenient, fix), []
    if is_text(column.values.type):
        column = _with_lists(dataclasses.replace(column, values=as_text(column)))
    return _array(column, lenient, fix)


def _array(column: Column, lenient: bool, fix: str) -> tuple[np.ndarray, list[Unit]]:
    if not is_list(column.values.type):
        return _scalars(column, lenient, fix)
    indptr, items = items_of(column)
    lengths = np.diff(indptr)
    present = lengths > 0
    if not present.all() and not lenient:
        column.reject(int(present.argmin()), "is empty.", fix)
    if not present.any():
        return np.full(len(column), np.nan), []
    size = int(lengths[present][0])
    if (uneven := present & (lengths != size)).any():
        row = int(uneven.argmax())
        column.fail(
            row, f"has {lengths[row]:,} values, and an earlier row {size:,}.", "Give all rows one length."
        )
    numbers, units = _array(items, lenient, fix)
    numbers = numbers.reshape(-1, size, *numbers.shape[1:])
    if present.all():
        return numbers, units
    filled = np.full((len(column), *numbers.shape[1:]), np.nan)
    filled[present] = numbers
    return filled, units


def _scalars(column: Column, lenient: bool, fix: str) -> tuple[np.ndarray, list[Unit]]:
    values, arrow_type = column.values, column.values.type
    if pa.types.is_duration(arrow_type):
        numbers, units = to_numpy(arrays.in_seconds(values)), np.full(len(values), SECONDS)
    elif is_number(arrow_type):
        exact = not pa.types.is_floating(arrow_type) and not values.null_count
        exact = exact and not (arrow_type == pa.uint64() and (pc.max(values).as_py() or 0) >= 1 << 63)
        numbers, units = to_numpy(values.cast(pa.int64() if exact else pa.float64(), safe=False)), None
    else:
        numbers, units = _written_numbers(dataclasses.replace(column, values=(values := as_text(column))))
    if not lenient and numbers.dtype != np.int64 and (missing := np.isnan(numbers)).any():
        row = int(missing.argmax())
        cell = values[row].as_py()
        empty = not isinstance(cell, str) or not cell.strip()
        column.reject(row, "is empty." if empty else f"holds {quote(cell)}, which is not a number.", fix)
    # A plain 0 is the same in any unit.
    telling = ~np.isnan(numbers) & ((numbers != 0) if units is None else (numbers != 0) | (units != ""))
    if units is None:
        firsts = {"": int(telling.argmax())} if telling.any() else {}
    else:
        rows = np.flatnonzero(telling)
        coded = pa.array(units[rows], pa.string()).dictionary_encode()
        first_rows = rows[np.unique(coded.indices.to_numpy(), return_index=True)[1]]
        firsts = dict(zip(coded.dictionary.to_pylist(), first_rows.tolist(), strict=True))
    return numbers, [Unit(name, column.holding(row)) for name, row in firsts.items()]


def _written_numbers(column: Column) -> tuple[np.ndarray, np.ndarray | None]:
    """Text as numbers, with NaN for a cell without a digit; and each cell's unit, if any has one."""
    numbers = parse_numbers(column.values, column.decimal)
    if not (np.isnan(numbers) & _has_bytes(column.values)).any():
        return numbers, None
    coded = column.values.fill_null("").dictionary_encode()
    texts, places = coded.dictionary, coded.indices.to_numpy()
    # A table's true and false are the booleans of a format with types.
    for word, digit in (("true", "1"), ("false", "0")):
        texts = pc.replace_substring_regex(texts, rf"^\s*(?i:{word})\s*$", digit)
    numbers, units = parse_numbers(texts, column.decimal), np.full(len(texts), "", object)
    if (unread := np.isnan(numbers) & matches(texts, r"\pN|\p{Sc}")).any():
        amounts, units[unread] = split_amounts(texts.filter(unread))
        texts = pc.replace_with_mask(texts, unread, ungrouped(amounts, column.decimal, column.thousands))
        numbers = parse_numbers(texts, column.decimal)
    if (unread := np.isnan(numbers) & matches(texts, r"\pN") & ~matches(texts, GAP)).any():
        numbers[unread], units[unread] = parse_durations(texts.filter(unread))
        if (is_wrong := (unread & np.isnan(numbers))[places]).any():
            row = int(is_wrong.argmax())
            _refuse_number(column, row, is_grouped=matches(texts, _GROUPED)[places[row]])
    return numbers[places], units[places] if units.any() else None


def _refuse_number(column: Column, row: int, is_grouped: bool) -> NoReturn:
    """Refuses a cell that has a digit but is no number. Filling it as a gap would lose what it says."""
    problem = f"holds {quote(column.values[row])}, which is not a number"
    if is_grouped:
        fix = "Set `read.decimal` to its mark, or `read.thousands` to its separator."
        column.fail(row, f'{problem} with the mark "{column.decimal}".', fix, "decimal")
    column.reject(row, f"{problem}.", "Mend the cell. If it stands for a gap, list it in `read.na_values`.")


def _with_lists(column: Column) -> Column:
    """Text as lists, if its cells are such as `[1, 2]`."""
    has_bracket = ord("[") in buffers.contents(column.values)[0]
    if not (has_bracket and matches(column.values, r"^\s*\[[\s\[\]]*([+\-.0-9]|(?i:nan|null|none))").any()):
        return column
    if (elided := matches(column.values, r"\.\.\.")).any():
        column.reject(
            int(elided.argmax()), 'holds an array that was shortened with "...".', "Save it as Parquet."
        )
    if not matches(column.values, r"^\s*\[\s*\[").any():
        return _split(column)
    rows = []
    for row, cell in enumerate(column.values.to_pylist()):
        try:
            rows.append(np.array(json.loads(cell), np.float64) if cell and cell.strip() else None)
            if rows[-1] is not None and rows[-1].ndim != min(
                arrays.MAX_AXES, next(r.ndim for r in rows if r is not None)
            ):
                raise ValueError
        except (ValueError, TypeError, RecursionError, OverflowError):
            column.fail(
                row, f"holds {quote(cell)}, which is not an array like the others.", "Write it as JSON."
            )
    return dataclasses.replace(
        column, values=pa.array([None if row is None else row.tolist() for row in rows])
    )


def _split(column: Column) -> Column:
    """Cells such as `[1, 14, 22]` and `1 14 22` as lists of strings."""
    text = pc.replace_substring_regex(
        pc.utf8_trim_whitespace(column.values), r"(?s)^\[(.*)\]$|^\((.*)\)$", r"\1\2"
    )
    if (gap := matches(text, r"(^|,)\s*,")).any():
        row = int(gap.argmax())
        column.reject(
            row, f"holds {quote(column.values[row])}, which has a gap.", "Put a value between its commas."
        )
    lists = arrays.without_empty_strings(pc.utf8_split_whitespace(pc.replace_substring(text, ",", " ")))
    return dataclasses.replace(column, values=lists, decimal=".", thousands=None)


def _densified(column: Column, lenient: bool, fix: str) -> np.ndarray:
    missing = to_numpy(column.values.is_null())
    if missing.any() and not lenient:
        column.reject(int(missing.argmax()), "is empty.", fix)
    if missing.all():
        return np.full(len(column), np.nan)
    indptr, indices, values, width = as_entries(column)
    if width is None:
        column.fail(0, "is sparse, and its file states no width.", "Use `kind: sparse` for it.")
    if width > limits.DENSE_ELEMENTS or len(column) * width > 16 * limits.DENSE_ELEMENTS:
        column.fail(0, f"is {width:,} wide, which is too much to make dense.", "Use `kind: sparse` for it.")
    dense = np.zeros((len(column), width), values.dtype)
    dense[arrays.entry_rows(indptr), indices] = values
    if not lenient and (unknown := np.isnan(values)).any():
        column.reject(row_of(indptr, unknown.argmax()), "holds NaN.", fix)
    return np.where(missing[:, None], np.nan, dense) if missing.any() else dense


def as_ids(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and int64 ids of lists, or of cells such as `[1, 14, 22]`. A null is an empty row."""
    fix = "Give each row a list of whole numbers from 0 up, such as [1, 14, 22]."
    if is_text(column.values.type):
        column = _split(dataclasses.replace(column, values=as_text(column)))
    if is_list(column.values.type):
        indptr, items = items_of(column)
    else:
        present = ~to_numpy(column.values.is_null(nan_is_null=True))
        indptr, items = offsets_of(present), column.take(np.flatnonzero(present))
    if items.is_sparse or is_list(items.values.type):
        column.fail(0, "holds vectors or nested lists, not ids.", fix)
    ids, _ = _scalars(items, False, fix)
    wrong = ids < 0 if ids.dtype == np.int64 else (ids < 0) | (ids != np.floor(ids)) | (ids > 2.0**53)
    if wrong.any():
        items.reject(
            int(wrong.argmax()), f"holds {quote(items.values[int(wrong.argmax())])}, which is no id.", fix
        )
    return indptr, ids.astype(np.int64, copy=False)


def entries_in(column: Column) -> SparseRows:
    """A sparse column's arrays as they stand."""
    index_lists, value_lists = column.values.flatten()
    indptr, indices = unnest(index_lists)
    return SparseRows(indptr, to_numpy(indices), to_numpy(value_lists.flatten()), column.width)


def as_entries(column: Column) -> SparseRows:
    """The column as CSR's arrays, with indices ascending in each row and duplicates summed."""
    if not column.is_sparse:
        return _dense_entries(column)
    indptr, indices, values, _ = entries_in(column)
    exact = values.dtype.kind in "bi" or (values.dtype.kind == "u" and values.max(initial=0) < 1 << 63)
    values = values.astype(np.int64 if exact else np.float64, copy=False)
    outside = indices < 0 if column.width is None else (indices < 0) | (indices >= column.width)
    if outside.any():
        entry = outside.argmax()
        bounds = "negative" if indices[entry] < 0 else f"outside its width of {column.width:,}"
        column.reject(
            row_of(indptr, entry), f"has the index {indices[entry]}, which is {bounds}.", "Mend the matrix."
        )
    follows = np.ones(len(indices) + 1, bool)
    follows[indptr] = False
    follows = follows[:-1]
    if (follows[1:] & (indices[1:] <= indices[:-1])).any():
        rows, span = arrays.entry_rows(indptr), int(indices.max()) + 1
        fits = span * len(column) < 1 << 63
        order = np.argsort(rows * span + indices, kind="stable") if fits else np.lexsort((indices, rows))
        indices, values = indices[order], values[order]
        first = ~follows | (indices != np.roll(indices, 1))
        indptr, indices = offsets_of(first)[indptr], indices[first]
        values = np.add.reduceat(values, np.flatnonzero(first))
    return SparseRows(indptr, indices, values, column.width)


def _dense_entries(column: Column) -> SparseRows:
    present = to_numpy(column.values.is_valid())
    if not present.any():
        return SparseRows(np.zeros(len(column) + 1, np.int64), np.zeros(0, int), np.zeros(0, int), None)
    if not is_list(column.values.type):
        present[:] = True
    rows = column if present.all() else column.take(np.flatnonzero(present))
    dense = as_numbers(rows, lenient=False, fix="A matrix needs a number in every place.")
    if dense.ndim > 2:
        column.fail(
            0, f"has rows of shape {dense.shape[1:]}, not vectors.", "Flatten them, or use `kind: dense`."
        )
    dense = dense.reshape(len(rows), math.prod(dense.shape[1:]))
    lengths = np.zeros(len(column), np.int64)
    lengths[present] = np.count_nonzero(dense, axis=1)
    places = np.nonzero(dense)
    return SparseRows(offsets_of(lengths), places[1], dense[places], dense.shape[1])
