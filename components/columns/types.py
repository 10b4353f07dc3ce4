"""The one way from a column's cells to values of its type."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import ColumnType

from . import calendar
from .arrays import ABSENT, from_numpy, is_list, is_number, is_text, is_time, nest, sparse_rows, to_numpy
from .categories import as_lists, spell, split_cells
from .cells import as_entries, as_ids, as_numbers, as_text, is_filled, with_units
from .column import Column
from .gaps import GAP
from .numerals import matches, parse_numbers
from .times import UNITS, ParseTimes, ReadClocks
from .units import TICKS, Unit, check_unit, common_unit

_DATE = (
    r"^\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    r"|.{0,15}(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+\d\d?.{0,20}\d)(\D.{0,30})?$"
)
_NUMBER = re.compile(rb"-?[0-9]+\.?[0-9]*")


def is_gap(values: np.ndarray) -> np.ndarray:
    """Which of some parsed or raw values are gaps: NaN, `ABSENT` or the empty string."""
    values = np.asarray(values)
    if values.dtype.kind == "f":
        return np.isnan(values)
    return values == (b"" if values.dtype == object else ABSENT)


def are_dates(cells: pa.Array) -> bool:
    """Whether the first cells look like dates, in whatever format."""
    if not is_text(cells.type):
        return is_time(cells.type) and cells.null_count < len(cells)
    cells = cells[:64].drop_null()
    # The patterns are slow to compile, and one number shows that the cells are no dates.
    if any(map(_NUMBER.fullmatch, cells[:8].cast(pa.large_binary()).to_pylist())):
        return False
    cells = cells.filter(~matches(cells, GAP))
    return len(cells) > 0 and bool(matches(cells, _DATE).all())


def parse(column: Column, wanted: ColumnType, fix: str, reader: str | None = None) -> Column:
    """The column in that type, with null for a gap. Text stays as it came.

    `fix` says how to mend a cell that is refused, and `reader` is what the message calls a feature.
    """
    if wanted.unit == TICKS and pa.types.is_duration(column.values.type):
        column = dataclasses.replace(column, values=column.values.view(pa.int64()))
    match wanted.kind:
        case "text":
            return column
        case "list":
            return as_lists(split_cells(column, wanted.separator) if wanted.separator else column)
        case "ids":
            indptr, ids = as_ids(column)
            return dataclasses.replace(column, values=nest(indptr, pa.array(ids)))
        case "sparse":
            *entries, width = as_entries(column)
            return dataclasses.replace(column, values=sparse_rows(*entries), width=width)
        case "time":
            times = _times(column, wanted, fix, reader)
            zone = Unit(getattr(column.values.type, "tz", None) or "", "")
            return dataclasses.replace(column, values=from_numpy(times, is_gap(times)), measure=zone)
    if reader and are_dates(column.values):
        row = int(is_filled(column).argmax())
        problem = f"holds {quote(as_text(column)[row])}, which is a date and no number."
        column.fail(row, problem, f"Give {reader} `kind: datetime`.")
    numbers, units = with_units(column, wanted.gaps != "none", fix)
    for unit in units if wanted.unit is not None else ():
        check_unit(unit, wanted.unit)
    # Once the fit has said that they are seconds, plain numbers may stand among durations.
    measure = common_unit([unit for unit in units if unit.name or not wanted.unit])
    numbers = _with_gaps(numbers, column, wanted, fix)
    return dataclasses.replace(column, values=from_numpy(numbers, is_gap(numbers)), measure=measure)


def parse_plain(columns: Sequence[Column]) -> Iterator[tuple[int, Column]]:
    """A fast `parse` of the columns that hold only plain numbers and usual gaps. Each comes with its index.

    The columns have one type of cells and one decimal mark. Each step works on all of them at once, since a
    call costs as much as a thousand cells.
    """
    cells, decimal = pa.concat_arrays([column.values for column in columns]), columns[0].decimal
    is_written = cells.type == pa.large_string()
    flat = parse_numbers(cells, decimal) if is_written else to_numpy(cells.cast(pa.float64(), safe=False))
    numbers = flat.astype(np.float64, copy=False).reshape(len(columns), -1)
    gaps, is_odd = np.isnan(numbers), np.abs(numbers) >= 2**53
    have_gaps, are_integers = gaps.any(axis=1), np.asarray(~(numbers > np.floor(numbers)).any(axis=1))
    if is_written:
        is_odd[gaps] = ~matches(cells.filter(gaps.reshape(-1)).fill_null(""), GAP)
    # Without a gap among them, whole numbers that are written or typed as floats stay floats.
    if is_written and flat.dtype != np.int64:
        whole = cells.filter(np.repeat(unsure := are_integers & ~have_gaps, numbers.shape[1]))
        are_integers[unsure] = ~matches(whole, "[.,eE]").reshape(-1, numbers.shape[1]).any(axis=1)
    elif pa.types.is_floating(cells.type):
        are_integers &= have_gaps
    is_telling = ~gaps & (numbers != 0)
    for index in np.flatnonzero(~is_odd.any(axis=1)).tolist():
        values, first = numbers[index], int(is_telling[index].argmax())
        values = np.where(gaps[index], 0, values).astype(np.int64) if are_integers[index] else values
        unit = Unit("", columns[index].holding(first)) if is_telling[index, first] else None
        yield index, dataclasses.replace(columns[index], values=from_numpy(values, gaps[index]), measure=unit)


def numbers_in(column: Column) -> np.ndarray:
    """A parsed column's numbers `[rows, *shape]`, as int64 or float64; or its times, as in `ReadClocks`."""
    values, shape = column.values, [len(column)]
    while is_list(values.type):
        values, shape = values.flatten(), [*shape, getattr(values.type, "list_size", 0)]
    is_float = pa.types.is_floating(values.type)
    return (to_numpy(values) if is_float else to_numpy(values.view(pa.int64()), ABSENT)).reshape(shape)


def _with_gaps(numbers: np.ndarray, column: Column, wanted: ColumnType, fix: str) -> np.ndarray:
    """Refuses the gaps that the type does not take, and makes integers of the numbers where they are."""
    if numbers.dtype == np.int64 or not (gaps := np.isnan(numbers)).any():
        return numbers
    by_row = gaps.reshape(len(column), -1)
    is_wrong = by_row.any(axis=1) & is_filled(column) if wanted.gaps == "empty" else np.zeros(0, bool)
    if wanted.gaps == "words" and is_text(column.values.type):
        is_wrong = by_row.all(axis=1) & ~matches(as_text(column).fill_null(""), rf"{GAP}|^\s*\[.*\]\s*$")
    if is_wrong.any():
        as_numbers(column.take(np.flatnonzero(is_wrong)), lenient=False, fix=fix)
    # Integers with a gap among them have come as floats, which hold only 53 bits of each.
    known = numbers[~gaps]
    if np.abs(known).max(initial=0) >= 2**53:
        known, _ = with_units(column.take(np.flatnonzero(~by_row.all(axis=1))), True, fix)
        if known.dtype != np.int64:
            return numbers
    elif (known != np.floor(known)).any():
        return numbers
    integers = np.full(numbers.shape, ABSENT)
    integers[~gaps] = known.reshape(-1)
    return integers


def clock_reader(column_type: ColumnType, decimal: str = ".") -> ReadClocks:
    return ReadClocks(
        ParseTimes(column_type.format, decimal, column_type.last_year),
        column_type.timezone or column_type.fitted_zone,
    )


def _times(column: Column, wanted: ColumnType, fix: str, reader: str | None) -> np.ndarray:
    values, read = column.values, clock_reader(wanted, column.decimal)
    gaps = to_numpy(values.is_null(nan_is_null=True))
    if is_time(values.type):
        # NumPy rounds nanoseconds down, also before 1970.
        times, zone = to_numpy(values).astype("M8[us]").view(np.int64), getattr(values.type, "tz", None)
        times = np.where((times >= calendar.FIRST) & (times < calendar.END), times, ABSENT)
        read = dataclasses.replace(read, zone=read.zone or zone)
        times = read.of_written(times, np.full(len(times), 0 if zone else ABSENT))
    elif wanted.format in UNITS and is_number(values.type):
        times = read.batch(to_numpy(values.cast(pa.float64(), safe=False)))
    else:
        times = read.batch(texts := as_text(column) if is_text(values.type) else spell(column))
        gaps = is_gap(times[:, 0])
        gaps[gaps] = matches(texts.filter(gaps).fill_null(""), GAP)
    if (is_wrong := is_gap(times[:, 0]) & ~gaps).any():
        row, formats = int(is_wrong.argmax()), np.atleast_1d(np.array(wanted.format))
        shown = f"of the format {' or '.join(map(quote, formats))}" if wanted.format else "in ISO 8601"
        advice = (
            f'Mend the cell, or set the `format` of {reader}, as in `unix` or "%d/%m/%Y %H:%M". '
            "If it stands for a gap, list it in `read.na_values`."
        )
        column.reject(row, f"holds {quote(as_text(column)[row])}, which is no time {shown}.", advice)
    if wanted.gaps == "none" and gaps.any():
        column.reject(int(gaps.argmax()), "is empty.", fix)
    return times
