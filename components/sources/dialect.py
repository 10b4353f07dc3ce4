"""How a table is laid out: its delimiter, and which line is its header."""

import contextlib
import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sparsefx.components.columns.gaps import GAP
from sparsefx.schemas.errors import SparsefxValueError, quote

from .formats import extension
from .input_file import InputFile, matcher
from .options import ReadOptions

_NUMBER = re.compile(r"[+-]?[\d.,]+")
_FIGURE = re.compile(r"(?i)[\W_]*(\d[\W\d_]*(e[+-]?\d+|t[\W\d]+z?)?|inf|infinity)")
"""Matches a number, an amount, a date or a time."""
_GAP = re.compile(GAP)
_SAMPLE_ROWS = 200
COLONS = "\x1f"
"""Stands for the delimiter `::`, since the parsers take only one character."""


class Row(NamedTuple):
    cells: list[str]
    start: int
    end: int
    """The row lies on the lines from `start` up to `end`, counted from 0."""
    width: int
    """The number of cells up to the last that holds something."""


class Dialect(NamedTuple):
    delimiter: str
    names: list[str]
    """An unnamed column, such as the index that pandas writes, is ""."""
    above: list[str]
    """The lines before the data."""
    header_line: int
    """The header's line, counted from 1, or 0 if there is none."""
    sample: list[Row]
    """The first rows of data."""
    spaced: bool
    """Whether the spaces that begin a cell are dropped, as where one was typed after every delimiter."""
    quoted: bool
    """Whether every cell of the first row is in quotes."""

    @property
    def width(self) -> int:
        """The number of columns up to the last that has a name."""
        return next((n for n in range(len(self.names), 0, -1) if self.names[n - 1]), 1)


def _rows(lines: list[str], start: int, delimiter: str, quote: str | None, escape: str | None) -> list[Row]:
    spaces, rows, end = delimiter != " ", [], start
    reader = csv.reader(
        lines[start:], delimiter=delimiter, quotechar=quote, escapechar=escape, skipinitialspace=spaces
    )
    # A cell that is too long for the csv module ends the sample.
    with contextlib.suppress(csv.Error):
        for given in itertools.islice(reader, _SAMPLE_ROWS):
            width = len(cells := list(map(str.strip, given)))
            while width and not cells[width - 1]:
                width -= 1
            rows += [Row(cells, end, start + reader.line_num, width)] * bool(width)
            end = start + reader.line_num
    return rows


def _is_even(rows: list[Row]) -> bool:
    """Whether all rows have as many cells as the first, but for trailing delimiters."""
    return bool(rows) and all(row.width <= len(rows[0].cells) <= len(row.cells) for row in rows)


def quote_of(options: ReadOptions, delimiter: str) -> str | None:
    """The quote character to start with, if any. A file whose delimiter is `::` has no quoting."""
    return None if options.quote == "none" else options.quote or (None if delimiter == COLONS else '"')


def _sample(lines: list[str], start: int, delimiter: str, options: ReadOptions) -> list[Row]:
    """The first rows that hold something. Unless `read` states the quoting, one is tried that evens them."""
    quote = quote_of(options, delimiter)
    if delimiter == COLONS:
        lines = [line.replace("::", COLONS) for line in lines]
    rows = _rows(lines, start, delimiter, quote, options.escape)
    if options.quote or options.escape or (_is_even(rows) and rows[0].end == rows[0].start + 1):
        return rows
    ways = [('"', "\\"), (None, None)] if delimiter == "\t" else [('"', "\\")]
    others = (_rows(lines, start, delimiter, *way) for way in ways)
    return next((other for other in others if _is_even(other) and other[0].end == other[0].start + 1), rows)


def _find_delimiter(text: str, usual: str, sample: Callable[[str], list[Row]]) -> str:
    marks = [mark for mark in dict.fromkeys([usual, *"\t;,|"]) if mark in text]
    even = (mark for mark in marks if _is_even(rows := sample(mark)) and len(rows[0].cells) > 1)
    first = next(even, None)
    # A cell such as `std::sort` is not enough where another mark fits too.
    if "::" in text and _is_even(rows := sample(COLONS)) and rows[0].width > (2 if first else 1):
        return COLONS
    if first or marks in ([], [usual]):
        return first or usual
    # The library takes a third of a second to import, which an even table need not wait for.
    import clevercsv

    text = text[: max(text.rfind("\n", 0, 1 << 13), 1 << 12)].replace("\0", "")
    detected = clevercsv.Detector().detect(text, marks)
    rows = sample(mark := (detected and detected.delimiter) or usual)
    table = list(itertools.dropwhile(lambda row: row.width < 2, rows))
    # One column of prose has a mark here and there. A table has it first, or in most rows under a title.
    titled = len(table) > 1 and sum(len(row.cells) > 1 for row in table) >= 0.8 * len(table)
    return mark if len(table) == len(rows) or titled else usual


def _find_header(rows: list[Row]) -> Row:
    """The first row as wide as the table. Narrower ones above it are titles."""
    widths = Counter(row.width for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    # A last column that is mostly empty must not make a title look like the header.
    if usual == 1 and max(widths) > 1 and 2 * sum(len(row.cells) > 1 for row in rows) >= len(rows):
        usual = 2
    header = next(row for row in rows if row.width >= usual)
    # Rows that are wider than their header are a fault to report, not a table under a title.
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in header.cells if cell]
    return rows[0] if any(numbers) and (rows[0].width > 1 or all(numbers)) else header


def _is_data(cell: str, below: Iterable[str]) -> bool:
    return not _GAP.fullmatch(cell) and (bool(_FIGURE.fullmatch(cell)) or cell in below)


def _as_a_name(cell: str, below: list[str]) -> float:
    """How strongly a cell differs from those below it: 1 above numbers, and half above values that recur."""
    counts = Counter(value for value in below if not _GAP.fullmatch(value))
    if _GAP.fullmatch(cell) or not counts:
        return 0
    numbers = sum(count for value, count in counts.items() if _FIGURE.fullmatch(value))
    return 1 if numbers >= 0.95 * counts.total() else 0.5 * (min(counts.values()) >= 5)


def refuse_second_header(file: InputFile, table: Dialect, unit: str) -> None:
    """Refuses a second header, such as a survey's questions below their codes, or a row of units."""
    if file.options.header_row is not None or not table.header_line:
        return
    rows = [row for row in table.sample if row.cells != table.names and len(row.cells) >= table.width]
    for count in (2, 1) if len(rows) > 3 else ():
        above, below = rows[:count], rows[count:]
        cells = [(n, cell) for row in above for n, cell in enumerate(row.cells[: table.width])]
        if any(_is_data(cell, (row.cells[n] for row in below)) for n, cell in cells):
            continue
        columns = [[row.cells[n] for row in below] for n in range(table.width)]
        # The fewer the rows, the likelier an odd first one is chance.
        if min(sum(map(_as_a_name, row.cells, columns)) for row in above) >= (1 if len(rows) > 20 else 2):
            line = rows[count - 1].start + 1
            raise SparsefxValueError(
                f"{file.path}, {unit} {line}: {quote(', '.join(rows[count - 1].cells))} looks like a second "
                f"header.\n  Set `read.header_row` to {line} if it is, with `read.columns` for other names, "
                f"or to {table.header_line} if it is data."
            ).with_read_key("header_row")


def _delimiter_and_header(
    file: InputFile, text: str, stated: str, sample: Callable[[str], list[Row]]
) -> tuple[str, Row | None]:
    options = file.options
    usual = "\t" if options.format == "tsv" or extension(file.path) in (".tsv", ".tab") else ","
    rows = sample(delimiter := stated or _find_delimiter(text, usual, sample))
    if not rows or options.header_row is not None:
        return delimiter, rows[0] if rows and options.header_row else None
    if options.columns:
        # New data for `apply` may come with the header that the fitted data lacked.
        named = list(map(bool, map(matcher(*options.columns), filter(None, rows[0].cells))))
        if named.count(True) == 1 < len(named):
            raise SparsefxValueError(
                f"{file.path}, line {rows[0].start + 1}: one cell is a name of `read.columns`.\n"
                f"  Set `read.header_row` to {rows[0].start + 1} if this is a header, or to 0 if it is data."
            ).with_read_key("header_row")
        return delimiter, rows[0] if all(named) or named.count(True) > 1 else None
    if not file.has_wanted((header := _find_header(rows)).cells):
        # The wanted names show a header that the shape does not. After a blank line, it is no row of data.
        for mark in [stated] if stated else dict.fromkeys([delimiter, usual, *"\t;,|"]):
            rows = sample(mark)[:20]
            for before, row in zip([None, *rows], rows, strict=False):
                if (not before or before.end < row.start) and file.has_wanted(row.cells):
                    return mark, row
    return delimiter, header


def sniff(file: InputFile) -> Dialect:
    path, options, (text, whole) = file.path, file.options, file.text.head()
    stated = re.match(r'(?i)"?sep=([\t -!#-~])"?[,;\t]*[\r\n]', text)
    start = options.header_row - 1 if options.header_row else int(bool(stated))
    lines = list(itertools.islice(io.StringIO(text, newline=""), start + 10 * _SAMPLE_ROWS))
    lines = lines if whole else lines[:-1]
    sample = functools.cache(lambda mark: _sample(lines, start, mark, options))
    mark = (options.delimiter or "").replace("::", COLONS) or (stated[1] if stated else "")
    first = "".join(lines[start : start + _SAMPLE_ROWS])
    mark, header = _delimiter_and_header(file, first, mark, sample)
    if options.header_row and (not header or header.start != start):
        raise SparsefxValueError(f"{path}: line {start + 1} holds no names.\n  `header_row` counts from 1.")
    if not header and not options.columns:
        problem = (
            "has no header that ends within the limit of 1 MB" if text.strip(' \t\r\n,;"') else "is empty"
        )
        fix = "A table needs a line of column names, or `read.columns`. Save a very wide one as Parquet."
        raise SparsefxValueError(f"{path} {problem}.\n  {fix}").with_read_key("columns")
    names = header.cells if header and not (options.columns and options.header_row) else options.columns or []
    above, d = lines[: header.end if header else start], re.escape(mark)
    below = [row for row in sample(mark) if row.start >= len(above)]
    rows = [header, *below[:20]] if header else below[:20]
    cell = "(?!)" if options.quote == "none" else rf'(?<![^{d} ])"(?:[^"]|"")*+"'
    texts = [re.sub(cell, "\0", "".join(lines[row.start : row.end])) for row in rows]
    # A typed table may have spaces after the commas of its rows alone.
    typed = "".join(texts[bool(header and below and mark in ",;") :])
    # Below a header with such spaces, a cell in quotes may lack its own.
    has_spaced_header = bool(header and f"{mark} " in texts[0])
    lacks = rf"{d}[^ {d}\r\n]" + "(?<!\0)" * has_spaced_header
    spaced = mark != " " and bool(re.search(rf"{d} +\S", typed)) and not re.search(lacks, typed)
    if file.fitted and file.fitted.spaced is not None:
        # Only the header can overrule the fit, since a row must not depend on the others.
        spaced = file.fitted.spaced or has_spaced_header
    spaced = spaced if options.keep_spaces is None else not options.keep_spaces
    quoted = bool(texts and re.fullmatch(rf"\0+({d}\0+){'*' if header else '+'}\s*", texts[0]))
    return Dialect(mark, names, above, header.start + 1 if header else 0, below, spaced, quoted)
