"""Whether tables have a header, from how their first row differs from the rows below it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sparsefx.components.columns.gaps import GAP
from sparsefx.components.io.paths import TABLE, Source
from sparsefx.components.sources.dialect import Dialect
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import first_table
from sparsefx.schemas.errors import quote

_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?|\d{4}-\d\d-\d\d.*")
_MISSING = re.compile(GAP)
_USUAL_NAME = re.compile(r"(?i)text|labels?|id|category|class|target|title|name|sentence\d?|review|date")


class Header(NamedTuple):
    columns: list[str] | None = None
    """The names for `read.columns`, where there is no header."""
    remark: str = ""
    """What the user is told about the header. Empty where there plainly is one."""


def _firm_signs(name: str, cells: list[str]) -> Iterator[bool]:
    numbers = cells and sum(map(bool, map(_NUMBER.fullmatch, cells))) >= 0.9 * len(cells)
    if name in cells or (numbers and _NUMBER.fullmatch(name)):
        yield False
    elif numbers or _USUAL_NAME.fullmatch(name):
        yield True


def _weak_signs(name: str, cells: list[str]) -> Iterator[bool]:
    sentences = cells and sum(len(cell.split()) > 3 for cell in cells) >= 0.8 * len(cells)
    if sentences:
        yield len(name.split()) <= 2 and not name.endswith((".", "!", "?"))
    elif len(cells) >= 10 and min(Counter(cells).values()) > 1:
        yield True


def has_header(table: Dialect) -> bool | None:
    """Whether a table has a header, or None where its rows give no sign, or signs of both."""
    rows = [row.cells for row in table.sample if row.cells != table.names]
    below = itertools.chain(itertools.zip_longest(*rows, fillvalue=""), itertools.repeat(()))
    columns = [
        (name, list(itertools.filterfalse(_MISSING.fullmatch, cells)))
        for name, cells in zip(table.names, below, strict=False)
        if not _MISSING.fullmatch(name)
    ]
    # Years, or the numbers that pandas gives to columns, may well be names.
    whole = [int(name) for name in table.names if name.isdecimal() and len(name) < 10]
    if len(whole) > 1 and whole == list(range(whole[0], whole[0] + len(whole))):
        columns = [(name, cells) for name, cells in columns if not name.isdecimal()]
    for signs in (_firm_signs, _weak_signs):
        if verdicts := {sign for column in columns for sign in signs(*column)}:
            return verdicts.pop() if len(verdicts) == 1 else None
    return None


def find_header(
    sources: Mapping[str, Source], read: ReadOptions, stated: bool | None, label: str | None
) -> Header:
    """Decides on a header for all splits at once. `stated` is what `--header` or `--no-header` says."""
    paths = [source.get(TABLE, []) if isinstance(source, dict) else source for source in sources.values()]
    tables = [table for of_split in paths if (table := first_table(of_split, read))]
    if not tables or stated:
        return Header()
    names = [{name.casefold() for name in table.names} for table in tables]
    answers = {has_header(table) for table in tables} - {None}
    if not answers and len(tables) > 1:
        answers = {2 * len(set.intersection(*names)) >= min(map(len, names))}
    if stated is None and (
        answers == {True} or (answers != {False} and (label or "\0").casefold() in names[0])
    ):
        return Header()
    first = f"line {tables[0].header_line}, {quote(', '.join(tables[0].names))},"
    if stated is None and answers != {False}:
        advice = "If it is data, use `init --no-header`."
        return Header(None, f"Cannot tell whether {first} is a header, and took it for one. {advice}")
    width = Counter(len(row.cells) for table in tables for row in table.sample).most_common(1)
    columns = [f"column_{n + 1}" for n in range(width[0][0] if width else len(tables[0].names))]
    doubt = " If it is a header, use `init --header`." if stated is None else ""
    return Header(columns, f"No header: {first} is data, so `read.columns` names the columns.{doubt}")
