"""The formats of times that fit a column. Every row counts: one 13th of a month settles the order."""

import collections
import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns import calendar
from sparsefx.components.columns.arrays import ABSENT, to_numpy
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.times import UNITS, ParseTimes, pattern_of
from sparsefx.components.columns.types import is_gap
from sparsefx.components.features.recognition import ID_NAME, ColumnSummary, Times

_STRAYS, _FORMS = 20, 4
"""The most distinct cells that may be no time, and the most ways in which the others may be written."""

_TIME_NAME = r"(^|_)(time|timestamp|ts|date|datetime|epoch|unix|created|updated|modified)(_|$)|_(at|on)$"
_MONTH_NAME = r"(^|_)(date|month|period|yyyymm|yearmonth)$"
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR = 365 * calendar.DAY

_GAP = re.compile(GAP, re.ASCII)
_NO_TIME = re.compile(r"[^1-9]*|\W*9[\W9]*|\s*-1\s*")
"""A cell such as `0000-00-00` or `never`, which any share of a column may be."""
_PLACEHOLDERS = [
    calendar.day_number(*day)
    for day in ((1, 1, 1), (1753, 1, 1), (1899, 12, 30), (1900, 1, 1), (1970, 1, 1), (9999, 12, 31))
]
"""The days that databases and spreadsheets write where they have none."""

_CLOCK = re.compile(r"(?i)(?<!\d)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d+)?)?(?P<half>\s*[ap]m\b)?")
_TOKEN = re.compile(r"(?P<zone>(?<=[\0 ])[+-]\d\d:?\d\d\b)|(?P<number>\d+)|(?P<word>[A-Za-z]+)|[%{}]")


@dataclasses.dataclass
class _Reading:
    """What one format makes of the cells of one form."""

    format: str
    rows: int = 0
    cells: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """The cells that the format reads, counted only until there are too many to be strays."""
    failed: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    placeholders: dict[str, int] = dataclasses.field(default_factory=dict)
    low: int = calendar.END
    high: int = calendar.FIRST
    all_midnight: bool = True
    short_years: set[int] = dataclasses.field(default_factory=set)

    def add(self, cells: pa.Array, rows: np.ndarray, times: np.ndarray) -> None:
        for counted, wanted in ((self.cells, ~is_gap(times)), (self.failed, is_gap(times))):
            positions = np.flatnonzero(wanted)[: _STRAYS + 1 if len(counted) <= _STRAYS else 0]
            counted.update({cells[n].as_py(): int(rows[n]) for n in positions})
        self.rows += int(rows[~is_gap(times)].sum())
        is_odd = np.isin(times // calendar.DAY, _PLACEHOLDERS) & bool(re.search("%Y|iso", self.format))
        self.placeholders |= {cells[n].as_py(): int(times[n]) for n in np.flatnonzero(is_odd)[:_STRAYS]}
        times = times[~is_gap(times) & ~is_odd]
        self.low, self.high = int(times.min(initial=self.low)), int(times.max(initial=self.high))
        self.all_midnight &= not np.any(times % calendar.DAY)
        if "%y" in self.format:
            self.short_years.update(
                (np.unique(times.astype("M8[us]").astype("M8[Y]").astype(int)) + 1970).tolist()
            )


class TimeScanner:
    """A form is one way to write a time, such as three numbers between slashes. It has several readings."""

    def __init__(self, column: ColumnSummary) -> None:
        self._column, self._forms = column, list[list[_Reading]]()
        self._strays = collections.Counter[str]()

    def add(self, texts: pa.Array) -> None:
        if len(self._strays) > _STRAYS:
            return
        # Most columns show in their first cells that they hold no times.
        for part in (texts,) if self._forms else (texts[:200], texts[200:]):
            if len(self._strays) <= _STRAYS:
                cells, rows = pc.value_counts(part).flatten()
                self._add_distinct(cells, rows.to_numpy(), self._forms)

    def _add_distinct(self, cells: pa.Array, rows: np.ndarray, forms: Sequence[list[_Reading]]) -> None:
        for form in forms:
            cells, rows = self._without_form(form, cells, rows)
        for position, cell in enumerate(to_numpy(cells)):
            if len(self._strays) > _STRAYS:
                return
            if _GAP.match(cell):
                continue
            if cell not in self._strays and len(self._forms) < _FORMS:
                formats = _formats_of(cell, self._column)
                if formats and any(
                    not is_gap(_parse(format, cells[position : position + 1]))[0] for format in formats
                ):
                    self._forms.append(list(map(_Reading, formats)))
                    # The new form may fit cells that came before it.
                    earlier, self._strays = self._strays, collections.Counter()
                    cells = pa.concat_arrays([pa.array(list(earlier), cells.type), cells[position:]])
                    rows = np.append(np.array([*earlier.values()], int), rows[position:])
                    return self._add_distinct(cells, rows, self._forms[-1:])
            self._strays[cell] += int(rows[position])

    def _without_form(
        self, form: list[_Reading], cells: pa.Array, rows: np.ndarray
    ) -> tuple[pa.Array, np.ndarray]:
        parsed = [_parse(reading.format, cells) for reading in form]
        fits = np.any(~is_gap(np.array(parsed)), axis=0)
        fitting, others = (cells, cells[:0]) if fits.all() else (cells.filter(fits), cells.filter(~fits))
        for reading, times in zip(form, parsed, strict=True):
            reading.add(fitting, rows[fits], times[fits])
        form[:] = [reading for reading in form if len(reading.failed) <= _STRAYS] or form[:1]
        return others, rows[~fits]

    @property
    def first_stray(self) -> str | None:
        failed = (cell for form in self._forms for cell in _likeliest(form)[0].failed)
        return next((cell for cell in (*self._strays, *failed) if not _NO_TIME.fullmatch(cell)), None)

    def times(self) -> Times | None:
        """The column's formats of times, or None if it holds no times, or too many other cells."""
        forms = sorted(map(_likeliest, self._forms), key=lambda form: -form[0].rows)
        if not forms:
            return None
        strays, order = self._strays.copy(), _order(forms[0][0].format)
        # A second form most likely has day and month in the order of the first.
        forms[1:] = [[r for r in form if _order(r.format) == order] or form for form in forms[1:]]
        # A few cells that could be either are not worth the whole column.
        for form in forms[1:]:
            if (
                len(form) > 1
                and len(strays + form[0].cells) <= _STRAYS
                and 20 * form[0].rows <= forms[0][0].rows
            ):
                strays += form[0].cells + form[0].failed
                forms.remove(form)
        chosen = [form[0] for form in forms]
        for reading in chosen:
            strays += reading.failed
        rows, low, high = sum(r.rows for r in chosen), min(r.low for r in chosen), max(r.high for r in chosen)
        wrong = sum(count for cell, count in strays.items() if not _NO_TIME.fullmatch(cell))
        # Where plain numbers are not all times, those that fit do so by chance.
        are_numbers = any(r.format in (*UNITS, *_COMPACT.values()) for r in chosen)
        allowed = 0 if are_numbers and not self._column.is_named(_MONTH_NAME) else max(rows // 10, rows > 1)
        if len(chosen) > 1 and any(reading.format in UNITS for reading in chosen):
            return None
        if len(strays) > _STRAYS or wrong > allowed or len(self._column.counts) < 2 * len(strays):
            return None
        far = [
            cell
            for reading in chosen
            for cell, time in reading.placeholders.items()
            if low <= high and not low - 10 * _YEAR < time < high + 10 * _YEAR
        ]
        return Times(
            formats=[reading.format for reading in chosen],
            rivals=next(([r.format for r in form] for form in forms if len(form) > 1), []),
            rows=rows,
            strays=[*strays, *far],
            all_midnight=all(reading.all_midnight for reading in chosen),
            short_years={year for reading in chosen for year in reading.short_years},
        )


def _likeliest(form: Sequence[_Reading]) -> list[_Reading]:
    """The readings that fail on the fewest cells. There are several only if the user has to choose."""
    sound = [r for r in form if r.failed.total() <= max(r.rows // 10, 1)] or list(form)
    # A first number that runs from 1 to 28 or more is a day, and no year.
    sound = [r for r in sound if not (_order(r.format) == "ymd" and r.high - r.low > 26 * _YEAR)] or sound
    best = [reading for reading in sound if reading.failed.total() == min(r.failed.total() for r in sound)]
    # Others differ only in a month's name, as May does not show, or read a clock as minutes and seconds.
    return best if len({_order(reading.format) for reading in best}) > 1 else best[:1]


def _order(format: str) -> str:
    return "".join(re.findall("%([dmy])", format.replace("%Y", "%y")))


def _parse(format: str, cells: pa.Array) -> np.ndarray:
    times = ParseTimes(None if format == "iso" else format).batch(cells)
    if format not in (*UNITS, *_COMPACT.values()):
        return times
    # A number outside these years is more likely a duration, a count or a code.
    first, last = (
        calendar.day_number(year, 1, 1) * calendar.DAY for year in (1980 if format in UNITS else 1900, 2100)
    )
    is_usual = (times >= first) & (times < last)
    if format not in UNITS:
        is_usual &= matches(cells, rf"^\s*\d{{{len(format) + 2}}}\s*$")
    return np.where(is_usual, times, ABSENT)


def _formats_of(cell: str, column: ColumnSummary) -> Sequence[str]:
    if len(cell := cell.strip()) > 100 or not re.match(r"[^\W_]", cell) or not re.search(r"\d", cell):
        return []
    if re.fullmatch(r"[0-9.]+", cell) and cell.count(".") < 2:
        return _formats_of_number(cell, column)
    if re.match(r"\d{4}", cell) and not is_gap(ParseTimes(None).batch(pa.array([cell])))[0]:
        return ["iso"]
    clock = _CLOCK.search(cell)
    if clock and clock[0] == cell:
        return [_clock_format(clock)] + ["%M:%S"] * (not clock["seconds"] and not clock["half"])
    rest = cell[: clock.start()] + "\0" + cell[clock.end() :] if clock else cell
    shape = _TOKEN.sub(_directive, rest).replace("\0", _clock_format(clock) if clock else "")
    if "\2" in shape or len(re.findall(r"[A-Za-z]{2,}", re.sub("%.", " ", shape))) > 1:
        return []
    if re.search(r"(%.).*\1", shape):
        return []
    numbers, named = shape.count("\1"), bool(re.search("%[bB]", shape))
    if named:
        orders = ["d", ""] if "%Y" in shape else ["dy", "d"] if clock else ["dy"]
    elif "%Y" in shape:
        orders = (
            ["md"]
            if shape.startswith("%Y")
            else ["dm"] + ["md"] * ("\1." not in shape) + ["m"] * (shape == "\1/%Y")
        )
    else:
        # Between points, a month never comes first, and numbers of one digit are more likely a version.
        is_version = "\1." in shape and not clock and not re.fullmatch(r"\d\d\.\d\d\.\d\d", cell)
        orders = [] if is_version else ["dmy", *["mdy"] * ("\1." not in shape), "ymd"]
    formats = [shape.replace("\1", "%{}").format(*order) for order in orders if len(order) == numbers]
    # May is a month's whole name, and its short one.
    return formats + [format.replace("%b", "%B") for format in formats if re.search(r"(?i)\bmay\b", cell)]


def _formats_of_number(cell: str, column: ColumnSummary) -> list[str]:
    if column.is_named(ID_NAME):
        return []
    compact = (
        _COMPACT.get(len(cell))
        if cell.isdigit() and (len(cell) > 6 or column.is_named(_MONTH_NAME))
        else None
    )
    may_be_unix = column.is_named(_TIME_NAME) or (column.is_nameless and not column.is_leading)
    formats = [*filter(None, [compact]), *(UNITS if may_be_unix else ())]
    return [format for format in formats if not is_gap(_parse(format, pa.array([cell])))[0]][:1]


def _directive(token: re.Match[str]) -> str:
    """A token's part of a format. \\1 is a number of one or two digits, and \\2 is what no date has."""
    if token["number"]:
        return {1: "\1", 2: "\1", 4: "%Y"}.get(len(token[0]), "\2")
    if not token["word"]:
        return "%z" if token["zone"] else "\2"
    return _directive_of_word(token[0])


@functools.lru_cache(1000)
def _directive_of_word(word: str) -> str:
    for directive in ("%b", "%B", "%a", "%A", "%Z"):
        if re.match(pattern_of(directive), word):
            return directive
    # Another zone's name stays in the format, and its times are taken as they are written.
    return word if word == "at" or (word.isupper() and word.endswith("T")) else "\2"


def _clock_format(clock: re.Match[str]) -> str:
    seconds = ":%S" + (f"{clock['fraction'][0]}%f" if clock["fraction"] else "") if clock["seconds"] else ""
    return f"%I:%M{seconds}{clock['half'][:-2]}%p" if clock["half"] else f"%H:%M{seconds}"
