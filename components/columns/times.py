"""A column's cells as times: microseconds since 1970, in UTC."""

import contextlib
import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.schemas.errors import quote

from . import calendar
from .arrays import is_number, is_text, to_numpy
from .categories import spell
from .column import Column
from .numerals import matches, parse_numbers
from .time_formats import NAMES, NO_TIME, UNITS, pattern_of, why_not_in_graph

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_PLAIN_ISO = r"^([1-9]\d{3}-\d\d-\d\d([T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d)?)?$"
_DATE = (
    r"^\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    r"|.{0,15}(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+\d\d?.{0,20}\d)(\D.{0,30})?$"
)


class Times(NamedTuple):
    values: np.ndarray
    known: np.ndarray
    """Where a cell holds a time. The values of the others mean nothing."""


def are_dates(cells: pa.Array) -> bool:
    """Whether the first cells look like dates, in whatever format."""
    if not is_text(cells.type):
        return False
    cells = cells[:64].drop_null()
    cells = cells.filter(~matches(cells, NO_TIME))
    return len(cells) > 0 and bool(matches(cells, _DATE).all())


def as_times(column: Column, format: str | None, fix: str) -> Times:
    """Refuses a cell that is neither empty nor a time. `fix` follows where the format may be the cause."""
    format = None if column.time_type else format
    if format in UNITS and is_number(column.values.type):
        numbers = to_numpy(column.values.cast(pa.float64(), safe=False))
        times, empty = _from_numbers(numbers, format), np.isnan(numbers)
    else:
        coded = spell(column, integers=False).fill_null("").dictionary_encode()
        distinct, at = parse_times(coded.dictionary, format, column.decimal), coded.indices.to_numpy()
        times = Times(distinct.values[at], distinct.known[at])
        empty = ~times.known if times.known.all() else matches(coded.dictionary, NO_TIME)[at]
    if (wrong := ~times.known & ~empty).any():
        row = int(wrong.argmax())
        shown = "in ISO 8601" if format is None else f"of the format {quote(format)}"
        column.reject(row, f"holds {quote(column.values[row])}, which is no time {shown}.", fix)
    return times


def parse_times(texts: pa.Array, format: str | None, decimal: str = ".") -> Times:
    if format in UNITS:
        return _from_numbers(parse_numbers(texts, decimal).astype(np.float64), format)
    if format is not None and why_not_in_graph(format):
        return _by_strptime(texts, format)
    if format is None and matches(texts, _PLAIN_ISO).all():
        # Arrow parses these far faster. Where a day does not exist, the long way finds which.
        with contextlib.suppress(pa.ArrowInvalid):
            times = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.timestamp("us"))
            return Times(to_numpy(times.cast(pa.int64()), 0), to_numpy(times.is_valid()))
    found = pc.extract_regex(texts, pattern_of(format))
    fields = {
        own.name: _field(own.name, cells) for own, cells in zip(found.type, found.flatten(), strict=True)
    }
    values, exists = calendar.time_of(fields, np.zeros(len(texts), np.int64))
    return Times(values, exists & to_numpy(found.is_valid()))


def _field(name: str, cells: pa.Array) -> np.ndarray:
    cells = cells.fill_null("")
    if name in NAMES:
        words = pc.utf8_slice_codeunits(pc.ascii_lower(cells), 0, 3)
        return to_numpy(pc.index_in(words, pa.array(NAMES[name], cells.type)), 0).astype(np.int64)
    padded = pc.ascii_rpad(cells, 6, "0") if name == "fraction" else pc.ascii_lpad(cells, 1, "0")
    return to_numpy(padded.cast(pa.int64()))


def _from_numbers(numbers: np.ndarray, format: str) -> Times:
    with np.errstate(over="ignore"):
        rough = numbers * UNITS[format]
    known = (rough >= calendar.FIRST) & (rough < calendar.END)
    whole, fraction = np.divmod(np.where(known, numbers, 0), 1)
    return Times(
        whole.astype(np.int64) * UNITS[format] + np.rint(fraction * UNITS[format]).astype(np.int64), known
    )


def _by_strptime(texts: pa.Array, format: str) -> Times:
    values, known = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    for i, text in enumerate(texts.to_pylist()):
        with contextlib.suppress(ValueError):
            time = datetime.datetime.strptime(text.strip(), format)
            since = time.replace(tzinfo=time.tzinfo or datetime.UTC) - _EPOCH
            values[i], known[i] = since // datetime.timedelta(microseconds=1), True
    return Times(values, known)
