"""The formats of times that fit a column. Every row counts: one 13th of a month settles the order."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparsefx.components.columns import calendar
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.times import ParseTimes, pattern_of
from sparsefx.components.columns.types import is_gap
from sparsefx.components.features.recognition import ColumnSummary

_TIME_NAME = r"(^|_)(time|timestamp|ts|date|datetime|epoch|unix|created|updated|modified)(_|$)|_(at|on)$"
_USUAL = calendar.day_number(1980, 1, 1) * calendar.DAY, calendar.day_number(2100, 1, 1) * calendar.DAY
"""A number outside these years is more likely a duration or a count."""

_CLOCK = re.compile(r"(?i)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d+)?)?(?P<half>\s*[ap]m\b)?")
_TOKEN = re.compile(r"(?P<zone>(?<=[\0 ])[+-]\d\d:?\d\d\b)|(?P<number>\d+)|(?P<word>[A-Za-z]+)|[%{}]")


def narrow_formats(column: ColumnSummary, texts: pa.Array) -> None:
    """Keeps those of the column's formats that fit these cells too. Its first cell says which may."""
    texts = texts.filter(~matches(texts, GAP))
    if not len(texts) or (column.times and not column.time_formats):
        return
    formats = column.time_formats if column.times else _formats_of(texts[0].as_py()[:100], column)
    column.times, column.time_formats, distinct = column.times + len(texts), [], None
    for format in formats:
        if is_gap(ParseTimes(format).batch(texts[:16])).any():
            continue
        values = ParseTimes(format).batch(distinct := distinct or texts.unique())
        if not is_gap(values).any() and (
            "%" in (format or "%") or (_USUAL[0] <= values.min() and values.max() < _USUAL[1])
        ):
            column.time_formats.append(format)
            column.all_midnight &= not np.any(values % calendar.DAY)


def _formats_of(cell: str, column: ColumnSummary) -> Sequence[str | None]:
    if re.fullmatch(r"\s*[0-9.]+\s*", cell) and cell.count(".") < 2:
        return [None, "unix", "unix_ms"] if column.is_named(_TIME_NAME) else []
    if not is_gap(ParseTimes(None).batch(pa.array([cell])))[0]:
        return [None]
    clock = _CLOCK.search(cell)
    rest = (cell[: clock.start()] + "\0" + cell[clock.end() :] if clock else cell).strip()
    shape = _TOKEN.sub(_directive, rest).replace("\0", _clock_format(clock) if clock else "")
    if len(re.findall(r"[A-Za-z]{2,}", re.sub("%.", " ", shape))) > 1 or "\2" in shape:
        return []
    numbers, named = shape.count("\1"), bool(re.search("%[bB]", shape))
    if "%Y" not in shape:
        # Three short numbers between points are more likely a version.
        orders = ["dy"] if named else ["dmy", "mdy"] if clock or "." not in shape else []
    else:
        orders = (
            ["d"] if named else ["md"] if shape.startswith("%Y") else ["dm"] + ["md"] * ("\1." not in shape)
        )
    formats = [shape.replace("\1", "%{}").format(*order) for order in orders if len(order) == numbers]
    # May is a month's whole name, and its short one.
    return formats + [format.replace("%b", "%B") for format in formats if re.search(r"(?i)\bmay\b", cell)]


def _directive(token: re.Match[str]) -> str:
    """\\1 stands for a number of one or two digits, and \\2 for what no date has."""
    if token["number"]:
        return {1: "\1", 2: "\1", 4: "%Y"}.get(len(token[0]), "\2")
    if not token["word"]:
        return "%z" if token["zone"] else "\2"
    for directive in ("%b", "%B", "%a", "%A", "%Z"):
        if matches(pa.array([token[0]]), pattern_of(directive))[0]:
            return directive
    # Another zone's name stays in the format, and its times are taken as they are written.
    return token[0] if token[0] == "at" or (token[0].isupper() and token[0].endswith("T")) else "\2"


def _clock_format(clock: re.Match[str]) -> str:
    seconds = ":%S" + (f"{clock['fraction'][0]}%f" if clock["fraction"] else "") if clock["seconds"] else ""
    return f"%I:%M{seconds}{clock['half'][:-2]}%p" if clock["half"] else f"%H:%M{seconds}"
