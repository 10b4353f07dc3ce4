"""CSV and TSV.

Arrow parses the cells. The rows are found here first, since Arrow neither counts lines nor minds a
quote that is never closed, which would swallow the rows after it.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sparsefx.components import limits
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.io.streams import copy_for_arrow, refuse_long, text_blocks
from sparsefx.components.sources.dialect import Dialect, sniff
from sparsefx.components.sources.options import ReadOptions
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

_TOTAL = re.compile(rb"(?i)(grand )?totals?:?")
_QUOTE, _LF, _CR = b'"\n\r'


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    return [name for name in sniff(path, options).header if name]


@dataclasses.dataclass(frozen=True)
class _Records:
    """Whole records of a file. Each lies from its start up to its stop, which is before its line end."""

    data: bytes
    quotes: np.ndarray
    """The positions of the quotes that open and close cells, in pairs."""
    starts: np.ndarray
    stops: np.ndarray
    lines: np.ndarray

    def text(self, row: int | np.integer) -> bytes:
        return self.data[self.starts[row] : self.stops[row]]


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    dialect = sniff(path, options)
    decimal: str | None = options.decimal or ("." if dialect.delimiter == "," else None)
    blank_lines: list[int] = []
    headers: list[int] = []
    last_row, last_text = 0, b""
    for records in _records(path, options, dialect):
        blank, repeated = _not_rows(records, dialect)
        # An empty line can be a row only where there is a single column.
        suspect = blank if len(dialect.header) == 1 else blank & (records.stops > records.starts)
        blank_lines += records.lines[suspect][: 1000 - len(blank_lines)].tolist()
        headers += records.lines[repeated][:1].tolist()
        if not (keep := ~blank & ~repeated).any():
            continue
        table, lines = _parse(path, records, keep, dialect, names), records.lines[keep]
        decimal = decimal or _decimal_mark(table, dialect.delimiter)
        last_row, last_text = lines[-1], records.text(np.flatnonzero(keep)[-1])
        columns = [values.combine_chunks() for values in table.columns]
        if dialect.spaced:
            columns = [pc.utf8_ltrim(values, " ") for values in columns]
        yield {
            name: Column(name, values, path, lines, "line", untyped=True, decimal=decimal or ".")
            for name, values in zip(names, columns, strict=True)
        }
    if inner := [line for line in blank_lines if line < last_row or len(dialect.header) > 1]:
        count = f"{len(inner):,}{' or more' if len(inner) == 1000 else ''}"
        warn(
            f"{path}: skipped {count} blank row(s), the first on line {inner[0]}. To keep one, write a cell "
            'as "".'
        )
    if _TOTAL.fullmatch(last_text.split(dialect.delimiter.encode())[0].strip(b' "')):
        warn(
            f"{path}, line {last_row}: the last row looks like a total. It was read as data; delete it if "
            "it is not."
        )
    if headers:
        warn(f"{path}: skipped the header where it is repeated, first on line {headers[0]}.")


def _records(path: str, options: ReadOptions, dialect: Dialect) -> Iterator[_Records]:
    line, rest, skip = dialect.data_line, b"", dialect.data_offset
    in_quotes = False
    for block in itertools.chain(text_blocks(path, options.encoding), [None]):
        if block is None and not rest:
            return
        data = rest + (block or b"")[skip:]
        skip = max(skip - len(block or b""), 0)
        if in_quotes and block is not None and b'"' not in block:
            rest = data
            if len(data) <= limits.CELL_BYTES:
                continue
            if dialect.delimiter != "\t":
                _refuse_long_row(path, line)
        # A last CR may be half of a CRLF.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        final = block is None or (len(data) > limits.CELL_BYTES and dialect.delimiter == "\t")
        whole, quotes, used = _find_quotes(data[:end], dialect.delimiter, final, path, line)
        codes = np.frombuffer(whole, np.uint8)
        breaks = np.flatnonzero(codes == _LF)
        if b"\r" in whole:
            returns = np.flatnonzero(codes == _CR)
            breaks = np.union1d(breaks, returns[codes[np.minimum(returns + 1, len(codes) - 1)] != _LF])
        outside = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0)
        rest, in_quotes = data[used:], (len(quotes) % 2 == 1 or used < end) and b'"' not in data[end:]
        if len(outside):
            ends = breaks[outside]
            starts = np.concatenate([[0], ends[:-1] + 1])
            stops = ends - ((ends > starts) & (codes[ends - 1] == _CR))
            lines = line + np.concatenate([[0], outside[:-1] + 1])
            if (long := stops - starts > limits.CELL_BYTES).any():
                refuse_long(f"{path}, line {lines[long.argmax()]}", "the row")
            yield _Records(whole[: ends[-1] + 1], quotes, starts, stops, lines)
            line += int(outside[-1]) + 1
            rest = whole[ends[-1] + 1 :] + rest
        else:
            rest = whole + rest
        if len(rest) > limits.CELL_BYTES:
            _refuse_long_row(path, line)


def _refuse_long_row(path: str, line: int) -> NoReturn:
    refuse_long(f"{path}, line {line}", "the row", "Shorten it, or close a quote that it leaves open.")


def _find_quotes(
    data: bytes, delimiter: str, final: bool, path: str, line: int
) -> tuple[bytes, np.ndarray, int]:
    """The text in strict CSV quoting, where its quotes are, and how much of `data` that covers."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE) if b'"' in data else np.zeros(0, np.int64)
    edges = [ord(delimiter), _QUOTE, _LF, _CR]
    # `data` ends with a line end, so the byte before the first is one too.
    strict = np.isin(codes[quotes[::2] - 1], edges).all() and np.isin(codes[quotes[1::2] + 1], edges).all()
    if strict and not (final and len(quotes) % 2):
        return data, quotes, len(data)
    mended, used = _requote(data, delimiter, final, path, line)
    return mended, np.flatnonzero(np.frombuffer(mended, np.uint8) == _QUOTE), used


def _requote(data: bytes, delimiter: str, final: bool, path: str, line: int) -> tuple[bytes, int]:
    """Quotes the cells that hold a quote as a plain character, as `5" nail` and `"Hi" he said` do."""
    mark = re.escape(delimiter.encode())
    pad = b"" if delimiter == " " else b" *+"
    with_quote = re.compile(rb'(?<![^%b\r\n])[^%b\r\n"]*+"[^%b\r\n]*+' % (mark, mark, mark))
    quoted = re.compile(rb'%b("(?:[^"]++|"")*+")(?:%b(?=[%b\r\n])())?' % (pad, pad, mark))
    pieces, done = [], 0
    while cell := with_quote.search(data, done):
        pieces.append(data[done : cell.start()])
        closed = quoted.match(data, cell.start())
        if closed and closed[2] is not None:
            pieces.append(closed[1])
            done = closed.end()
            continue
        opens = cell[0].lstrip(b" ").startswith(b'"')
        if opens and not closed and not final:
            return b"".join(pieces), cell.start()
        # Most TSV is written without quoting, so there a cell may well begin with a lone quote.
        if opens and delimiter != "\t" and (not closed or closed.end() > cell.end()):
            line += len(re.findall(rb"\r\n|\r|\n", data[: cell.start()]))
            raise SparsefxValueError(
                f"{path}, line {line}: the quote that opens {quote(cell[0].decode()[1:], 30)} is not closed "
                "at the "
                'end of a cell.\n  Close it, and write a quote inside a cell as "".'
            )
        pieces.append(b'"' + cell[0].replace(b'"', b'""') + b'"')
        done = cell.end()
    return b"".join([*pieces, data[done:]]), len(data)


def _not_rows(records: _Records, dialect: Dialect) -> tuple[np.ndarray, np.ndarray]:
    """Which records are blank, and which repeat the header, as where files were joined."""
    codes, filler = np.frombuffer(records.data, np.uint8), (dialect.delimiter + " \t").encode()
    lengths = records.stops - records.starts
    blank, repeated = lengths == 0, np.zeros(len(lengths), bool)
    for row in np.flatnonzero(np.isin(codes[records.starts], list(filler))):
        blank[row] = not records.text(row).strip(filler)
    if len(dialect.header) > 1 and any(name and not name.isdigit() for name in dialect.header):
        for header in (dialect.header_bytes, "\ufeff".encode() + dialect.header_bytes):
            for row in np.flatnonzero((lengths == len(header)) & (codes[records.starts] == header[0])):
                repeated[row] = records.text(row) == header
    return blank, repeated


def _parse(
    path: str, records: _Records, keep: np.ndarray, dialect: Dialect, names: Sequence[str]
) -> pa.Table:
    if keep.all():
        try:
            table = _read_cells(records.data, dialect, names)
            if len(table) == len(keep):
                return table
        except pa.ArrowInvalid:
            pass
    return _read_cells(_trimmed(path, records, keep, dialect), dialect, names)


def _read_cells(data: bytes, dialect: Dialect, names: Sequence[str]) -> pa.Table:
    wanted = [str(dialect.header.index(name)) for name in names]
    return pyarrow.csv.read_csv(
        # Arrow would take a first character U+FEFF for a byte order mark.
        copy_for_arrow(b"\n" + data if data.startswith(b"\xef") else data),
        pyarrow.csv.ReadOptions(
            column_names=[str(n) for n in range(len(dialect.header))],
            use_threads=False,
            block_size=len(data) + 2,
        ),
        pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=wanted, column_types=dict.fromkeys(wanted, pa.large_string()), check_utf8=False
        ),
    )


def _trimmed(path: str, records: _Records, keep: np.ndarray, dialect: Dialect) -> bytes:
    """The records to keep, without trailing delimiters. Any other number of cells is an error."""
    marks = np.flatnonzero(np.frombuffer(records.data, np.uint8) == ord(dialect.delimiter))
    marks = marks[np.searchsorted(records.quotes, marks) % 2 == 0]
    first, width = np.searchsorted(marks, records.starts), len(dialect.header)
    counts = np.searchsorted(marks, records.stops) - first + 1
    stops, filler = records.stops.copy(), (dialect.delimiter + ' "').encode()
    for row in np.flatnonzero(keep & (counts != width)):
        if counts[row] > width:
            stops[row] = marks[first[row] + width - 1]
        if counts[row] < width or records.data[stops[row] : records.stops[row]].strip(filler):
            raise SparsefxValueError(
                f"{path}, line {records.lines[row]}: {quote(records.text(row).decode())} has {counts[row]} "
                f"cell(s), and the header {width}.\n"
                f"  Put a cell that holds {quote(dialect.delimiter)} or a line "
                "break in quotes, or set `read: {delimiter: …}` or `read: {header_row: …}`."
            )
    spans = zip(records.starts[keep].tolist(), stops[keep].tolist(), strict=True)
    return b"\n".join(records.data[start:stop] or b'""' for start, stop in spans) + b"\n"


def _decimal_mark(table: pa.Table, delimiter: str) -> str | None:
    """The mark that these rows use, if they show one. Where they mix both, the commas are refused later."""

    def shows(number: str) -> bool:
        cell = rf"^\s*[+-]?{number}([eE][+-]?\d+)?\s*$"
        return any(pc.any(pc.match_substring_regex(cells, cell)).as_py() for cells in table.columns)

    if shows(r"\d*\.\d+"):
        return "."
    # Beside tabs, 1,234 is as likely a thousand; beside semicolons it is not.
    return "," if shows(r"\d+,\d+" if delimiter == ";" else r"(\d+,(\d\d?|\d{4,})|0,\d+)") else None
