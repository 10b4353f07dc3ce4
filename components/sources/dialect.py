"""How a delimited file is laid out: its delimiter, and which line is its header."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from sparsefx.components.io.streams import HEAD_BYTES, text_head
from sparsefx.schemas.errors import SparsefxValueError

from .formats import extension
from .options import ReadOptions

_SAMPLE_ROWS = 200
_TITLE_ROWS = 20
_LINE_END = re.compile(r"\r\n|\r|\n")
_NUMBER = re.compile(r"[+-]?[\d.,]+")


@dataclasses.dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str]
    """An unnamed column, such as the index that pandas writes, is ""."""
    header_bytes: bytes
    data_offset: int
    """Where the rows begin, in bytes of UTF-8."""
    data_line: int
    spaced: bool
    """A space follows every delimiter, as where a table was typed, and is no part of the cell."""


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int

    @property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


def _rows(text: str, start: int, delimiter: str) -> list[_Row]:
    mark = re.escape(delimiter)
    pad = "" if delimiter == " " else " *+"
    cell = re.compile(rf'(?:{pad}"((?:[^"]++|"")*+)"{pad}|([^{mark}\r\n]*+))({mark}|\r\n|\r|\n|\Z)')
    rows: list[_Row] = []
    cells = []
    for match in cell.finditer(text, start):
        cells.append((match[2] if match[1] is None else match[1].replace('""', '"')).strip())
        if match[3] != delimiter:
            rows.append(_Row(cells, start, match.end()))
            cells, start = [], match.end()
            if len(rows) == _SAMPLE_ROWS or start == len(text):
                break
    return rows


def _agreement(rows: list[_Row]) -> float:
    """The share of rows that a delimiter cuts into the usual number of cells, if that is more than one."""
    counts = Counter(len(row.cells) for row in rows if row.width)
    usual = max((n for n in counts if n > 1), key=counts.__getitem__, default=0)
    agreeing = sum(1 for row in rows if row.width and row.width <= usual <= len(row.cells))
    return agreeing / max(counts.total(), 1)


def _choose_delimiter(text: str, start: int, usual: str) -> str:
    tried = {
        mark: _rows(text, start, mark) for mark in dict.fromkeys([usual, "\t", ";", ",", "|"]) if mark in text
    }
    # A table's header holds its delimiter. Only title rows, or a single column, make it otherwise.
    first = {mark: next((row.width for row in rows if row.width), 0) > 1 for mark, rows in tried.items()}
    scores = {mark: _agreement(rows) for mark, rows in tried.items()}
    likely = [mark for mark in tried if first[mark] or _is_titled_table(tried[mark])]
    return max(likely, key=lambda mark: scores[mark] + 0.1 * first[mark], default=usual)


def _is_titled_table(rows: list[_Row]) -> bool:
    """Whether a table lies under the first rows, and not one column of prose with a mark here and there."""
    table = list(itertools.dropwhile(lambda row: row.width < 2, rows))
    return len(table) > 1 and _is_names(table[0]) and _agreement(table) >= 0.8


def _is_names(row: _Row) -> bool:
    return not all(_NUMBER.fullmatch(cell) for cell in row.cells if cell)


def _find_header(rows: list[_Row]) -> _Row:
    """The first row as wide as the table. Narrower ones above it are titles."""
    filled = [row for row in rows if row.width]
    widths = Counter(row.width for row in filled)
    usual = max(widths, key=lambda width: (widths[width], width))
    # A last column that is mostly empty must not make a title look like the header.
    if usual == 1 and _agreement(rows) >= 0.5 and max(widths) > 1:
        usual = 2
    header = next(row for row in filled if row.width >= usual)
    # Rows that are wider than their header are a fault to report, not a table under a title.
    has_numbers = any(_NUMBER.fullmatch(cell) for cell in header.cells)
    return filled[0] if has_numbers and (filled[0].width > 1 or not _is_names(header)) else header


def sniff(path: str, options: ReadOptions) -> Dialect:
    head = text_head(path, options.encoding)
    text = head.decode()
    stated = re.match(r'"?sep=([\t -!#-~])"?[,;\t]*(\r\n|\r|\n)', text, re.IGNORECASE)
    start = stated.end() if stated else 0
    if options.header_row:
        starts = [0, *(match.end() for match in _LINE_END.finditer(text))]
        start = starts[options.header_row - 1] if options.header_row <= len(starts) else len(text)
    usual = "\t" if options.format == "tsv" or extension(path) in (".tsv", ".tab") else ","
    delimiter = options.delimiter or (stated[1] if stated else _choose_delimiter(text, start, usual))
    rows = _rows(text, start, delimiter)
    if options.header_row and not rows[0].width:
        raise SparsefxValueError(
            f"{path}: line {options.header_row} holds no column names.\n  `header_row` counts lines from 1."
        )
    if not any(row.width for row in rows):
        raise SparsefxValueError(
            f"{path} is empty.\n  A table needs a line of column names, and then its rows."
        )
    header = rows[0] if options.header_row else _find_header(rows)
    if header.end == len(text) and len(head) > HEAD_BYTES - 4:
        raise SparsefxValueError(
            f"{path}: the header does not end within the first {HEAD_BYTES >> 20} MB.\n"
            "  Save so wide a table as Parquet or .npz."
        )
    below = [row for row in rows if row.start > header.start]
    width = max([header.width, *(row.width for row in below if row.width <= len(header.cells))])
    # Cells under a trailing delimiter are a column only if most rows have one; else they are strays.
    if width > header.width and 2 * sum(row.width > header.width for row in below) <= len(below):
        width = header.width
    before = text[: header.end]
    return Dialect(
        delimiter,
        header.cells[:width],
        text[header.start : header.end].rstrip("\r\n").encode(),
        len(before.encode()),
        len(_LINE_END.findall(before)) + 1,
        width > 1
        and all(
            text.count(delimiter + " ", row.start, row.end) >= row.width - 1 for row in [header, *below[:20]]
        ),
    )


def find_named_header(path: str, options: ReadOptions, has_names: Callable[[list[str]], bool]) -> ReadOptions:
    """Options that point at a header which the table's shape did not show, if the wanted names are in one.

    It must be the first row or follow a blank one, so that a row of data is not taken for it.
    """
    text, delimiter = text_head(path, options.encoding).decode(), sniff(path, options).delimiter
    rows = [] if options.header_row else _rows(text, 0, delimiter)[:_TITLE_ROWS]
    for index, row in enumerate(rows):
        if (index == 0 or not rows[index - 1].width) and has_names(row.cells):
            line = len(_LINE_END.findall(text, 0, row.start)) + 1
            return options.model_copy(update={"header_row": line, "delimiter": delimiter})
    return options
