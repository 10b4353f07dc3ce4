"""Times as they are written, to microseconds since 1970: those of their own clock, and those of UTC.

A format becomes a regular expression with a group for each field, which Arrow and TensorFlow both run.
"""

import contextlib
import dataclasses
import datetime
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import traced_once, vector

from . import calendar
from .arrays import ABSENT, to_numpy
from .gaps import SPACE
from .numerals import parse_numbers
from .zones import changes_of

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_PLAIN_SIZES = 0, len("2024-01-31"), len("2024-01-31 23:59:59")

UNITS = {"unix": 10**6, "unix_ms": 10**3}
"""The formats of numbers, and the microseconds that each counts in."""

Formats = str | tuple[str, ...] | None
"""One format, or several that are tried in order. None and `iso` are ISO 8601."""

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905

_NAMES = {"month_name": ["", *(month[:3] for month in _MONTHS)], "half": ["am", "pm"], "sign": ["+", "-"]}
"""The fields that are words. A word counts by its first three letters, and stands for its position."""

_OFFSET = r"(?P<sign>[+-])(?P<zone_hour>[01]\d|2[0-3])(?::?(?P<zone_minute>[0-5]\d))?"
_ISO = (
    r"(?P<year>\d{4})-?(?P<month>0[1-9]|1[0-2])-?(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?P<hour>[01]\d|2[0-4])(?::?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d|60)"
    rf"(?:[.,](?P<fraction>\d{{1,6}})\d*)?)?)? ?(?P<zoned>Z|UTC|{_OFFSET})?)?"
)
_ISO_MONTH = r"^(\s*\d{4}-\d\d)\s*$", r"\1-01"
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>1[0-2]|0?[1-9])",
    "b": f"(?P<month_name>{'|'.join(month[:3] for month in _MONTHS)})",
    "B": f"(?P<month_name>{'|'.join(_MONTHS)})",
    "d": r" ?(?P<day>3[01]|[12]\d|0?[1-9])",
    "j": r"(?P<day_of_year>3[0-6]\d|[12]\d\d|0?[1-9]\d|0?0?[1-9])",
    "a": f"(?:{'|'.join(day[:3] for day in _DAYS)})",
    "A": f"(?:{'|'.join(_DAYS)})",
    "H": r"(?P<hour>2[0-4]|[01]?\d)",
    "I": r"(?P<short_hour>1[0-2]|0?[1-9])",
    "p": r"(?P<half>am|pm)",
    "M": r"(?P<minute>[0-5]?\d)",
    "S": r"(?P<second>60|[0-5]?\d)",
    "f": r"(?P<fraction>\d{1,6})\d*",
    "z": f"(?P<zoned>Z|{_OFFSET})",
    "Z": "(?:UTC|GMT)",
    "%": "%",
}
_RIVALS = ("Yy", "mbBj", "dj", "HI")
"""Directives that set the same field."""


def check_format(format: str) -> str:
    """The format, or a ValueError if strptime could not read what it describes."""
    if format in (*UNITS, "iso"):
        return format
    if not set(re.findall("%(.)", format)) - {"%"}:
        raise ValueError('has no directive. Write it as strptime does, as in "%d/%m/%Y %H:%M", or as `unix`.')
    try:
        datetime.datetime.strptime(
            datetime.datetime(2001, 2, 3, tzinfo=datetime.UTC).strftime(format), format
        )
    except (ValueError, re.error) as error:
        cause = "a directive stands twice" if isinstance(error, re.error) else str(error)[:100]
        raise ValueError(f"is not one of strptime: {cause}. Mend it, or use `unix`.") from None
    return format


def why_not_in_graph(format: Formats) -> str | None:
    if isinstance(format, tuple):
        return next(filter(None, map(why_not_in_graph, format)), None)
    used = re.findall("%(.)", format or "")
    if others := [directive for directive in used if directive not in _DIRECTIVES]:
        return f"its `format` has %{others[0]}"
    for rivals in _RIVALS:
        if len(both := [f"%{directive}" for directive in used if directive in rivals]) > 1:
            return f"its `format` has both {both[0]} and {both[1]}"
    return None


@functools.cache
def pattern_of(format: str | None) -> str:
    """For ISO 8601, or a format of strptime's that a graph can repeat."""

    def translate(match: re.Match[str]) -> str:
        directive, space, literal = match.groups()
        return _DIRECTIVES[directive] if directive else f"{SPACE}+" if space else rf"\x{{{ord(literal):x}}}"

    inner = _ISO if format in (None, "iso") else re.sub(r"%(.)|(\s+)|(.)", translate, (format or "").strip())
    return f"(?i)^{SPACE}*{inner}{SPACE}*$"


@dataclasses.dataclass(frozen=True)
class ParseTimes:
    """The op from strings, or from the float64 of a Unix format, to times in UTC or else `ABSENT`.

    `written_in_batch` and `written_in_graph` give the clock as it is written, and its offset or `ABSENT`.
    """

    format: Formats
    decimal: str = "."
    last_year: int = 2068

    def batch(self, cells: pa.Array | np.ndarray) -> np.ndarray:
        return _in_utc(*self.written_in_batch(cells), np)

    def graph(self, cells: Tensor) -> Tensor:
        return _in_utc(*self.written_in_graph(cells), tf)

    def _first_of_formats(self, read: Callable[["ParseTimes"], Any], library: Any) -> Any:
        (clock, offset), *others = (read(dataclasses.replace(self, format=f)) for f in self.format or ())
        for other in others:
            clock, offset = (
                library.where(clock == ABSENT, *both) for both in zip(other, (clock, offset), strict=True)
            )
        return clock, offset

    def written_in_batch(self, cells: pa.Array | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.format, tuple):
            return self._first_of_formats(lambda parser: parser.written_in_batch(cells), np)
        if self.format in UNITS:
            numbers = cells if isinstance(cells, np.ndarray) else parse_numbers(cells, self.decimal)
            with np.errstate(over="ignore"):
                times = self._count_from_1970(numbers.astype(np.float64), np, lambda x: x.astype(np.int64))
            return times, np.zeros_like(times)
        sizes = to_numpy(pc.binary_length(cells), 0)
        if self.format in (None, "iso") and np.isin(sizes, _PLAIN_SIZES).all():
            # Arrow parses these far faster. If a cell is no time, or has a zone, the regex below takes over.
            with contextlib.suppress(pa.ArrowInvalid):
                times = to_numpy(
                    pc.if_else(sizes > 0, cells, None).cast("timestamp[us]").view(pa.int64()), ABSENT
                )
                return np.where(times < calendar.FIRST, ABSENT, times), np.full(len(times), ABSENT)
        coded = pc.dictionary_encode(pc.fill_null(cells, ""))
        (clock, offset), places = self._by_fields(coded.dictionary, self.format), coded.indices.to_numpy()
        return clock[places], offset[places]

    def _by_fields(self, texts: pa.Array, format: str | None) -> Any:
        if format and why_not_in_graph(format):
            read = [_by_strptime(text, format, self.last_year) for text in texts.to_pylist()]
            return np.array(read, np.int64).reshape(-1, 2).T
        texts = pc.replace_substring_regex(texts, *_ISO_MONTH) if format in (None, "iso") else texts
        extracted = pc.extract_regex(texts, pattern_of(format))
        groups = zip(extracted.type, extracted.flatten(), strict=True)
        fields = {group.name: _field_in_batch(group.name, cells.fill_null("")) for group, cells in groups}
        return self._of_fields(fields, to_numpy(extracted.is_valid()), np)

    def written_in_graph(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.format, tuple):
            return self._first_of_formats(lambda parser: parser.written_in_graph(cells), tf)
        if self.format in UNITS:
            numbers = tf.strings.to_number(cells, tf.float64) if cells.dtype == tf.string else cells
            times = self._count_from_1970(numbers, tf, lambda x: tf.cast(x, tf.int64))
            return times, tf.zeros_like(times)
        return self._by_fields_in_graph(cells)

    @traced_once(vector("string"))
    def _by_fields_in_graph(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        cells = tf.strings.regex_replace(cells, *_ISO_MONTH) if self.format in (None, "iso") else cells
        matched = tf.strings.regex_full_match(cells, pattern := pattern_of(self.format))
        cells, fields = tf.where(matched, cells, ""), {}
        for name in re.findall(r"\(\?P<(\w+)>", pattern):
            only_group = re.sub(r"\(\?P<\w+>", "(?:", pattern.replace(f"(?P<{name}>", "("))
            fields[name] = _field_in_graph(name, tf.strings.regex_replace(cells, only_group, r"\1"))
        return self._of_fields(fields, matched, tf)

    def _of_fields(self, fields: dict[str, Any], matched: Any, library: Any) -> tuple[Any, Any]:
        zeros = library.zeros_like(matched, "int64")
        clock, offset, exists = calendar.time_of(fields, zeros, self.last_year)
        if not re.search("%Z|Z$|UTC|GMT", str(self.format)):
            offset = library.where(fields.get("zoned", zeros) > 0, offset, ABSENT)
        return library.where(exists & matched, clock, ABSENT), offset

    def _count_from_1970(self, numbers: Any, library: Any, as_integers: Any) -> Any:
        """Unix times as microseconds, or `ABSENT` if out of range. `library` is NumPy or TensorFlow."""
        unit = UNITS[str(self.format)]
        known = (numbers * unit >= np.float64(calendar.FIRST)) & (numbers * unit < np.float64(calendar.END))
        whole = library.floor(numbers := library.where(known, numbers, np.float64(0)))
        times = as_integers(whole) * unit + as_integers(library.round((numbers - whole) * unit))
        return library.where(known, times, ABSENT)


def _in_utc(clock: Any, offset: Any, library: Any) -> Any:
    """The clock's time less its offset. A time without an offset is taken as it stands."""
    return library.where((clock == ABSENT) | (offset == ABSENT), clock, clock - offset)


@dataclasses.dataclass(frozen=True)
class ReadClocks:
    """The op from what `parser` takes to `[rows, 2]`: each time on its clock, and in UTC."""

    parser: ParseTimes
    zone: str | None = None
    """The zone to whose clock a time with an offset is turned. A time without one is taken to be in it."""

    def batch(self, cells: pa.Array | np.ndarray) -> np.ndarray:
        return self.of_written(*self.parser.written_in_batch(cells))

    def of_written(self, clock: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return self._both(clock, offset, np, np.take)

    def graph(self, cells: Tensor) -> Tensor:
        return self._both(*self.parser.written_in_graph(cells), tf, tf.gather)

    def _both(self, clock: Any, offset: Any, library: Any, take: Any) -> Any:
        in_utc = _in_utc(clock, offset, library)
        if not self.zone:
            return library.stack([clock, in_utc], 1)
        changes, offsets = changes_of(self.zone)
        at_that_time = take(offsets, library.searchsorted(changes, in_utc, "right"))
        on_that_clock = take(offsets, library.searchsorted(changes + offsets[:-1], clock, "right"))
        turned = library.stack([in_utc + at_that_time, in_utc], 1)
        both = library.where(
            (offset == ABSENT)[:, None], library.stack([clock, clock - on_that_clock], 1), turned
        )
        return library.where((clock == ABSENT)[:, None], ABSENT, both)


def _field_in_batch(name: str, texts: pa.Array) -> np.ndarray:
    if name == "zoned":
        return to_numpy(pc.binary_length(texts))
    if name in _NAMES:
        words = pc.utf8_slice_codeunits(pc.ascii_lower(texts), 0, 3)
        return to_numpy(pc.index_in(words, pa.array(_NAMES[name], texts.type)), 0).astype(np.int64)
    padded = pc.ascii_rpad(texts, 6, "0") if name == "fraction" else pc.ascii_lpad(texts, 1, "0")
    return to_numpy(padded.cast(pa.int64()))


def _field_in_graph(name: str, texts: Tensor) -> Tensor:
    if name == "zoned":
        return tf.strings.length(texts)
    if name in _NAMES:
        words = tf.strings.substr(tf.strings.lower(texts), 0, 3)
        return tf.argmax(words[:, None] == _NAMES[name], axis=1)
    padded = tf.strings.substr(texts + "000000", 0, 6) if name == "fraction" else "0" + texts
    return tf.strings.to_number(padded, tf.int64)


def _by_strptime(text: str, format: str, last_year: int) -> tuple[int, int]:
    try:
        time = datetime.datetime.strptime(text.strip(), format)
        time = time.replace(year=last_year - (last_year - time.year) % 100) if "%y" in format else time
    except ValueError:
        return ABSENT, ABSENT
    tick, offset = datetime.timedelta(microseconds=1), time.utcoffset()
    return (time.replace(tzinfo=datetime.UTC) - _EPOCH) // tick, ABSENT if offset is None else offset // tick
