"""CSV and TSV."""

import collections
import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sparsefx.components import limits
from sparsefx.components.columns.column import BadRow, Batch, Column
from sparsefx.components.columns.marks import usual_mark
from sparsefx.components.columns.numerals import matches
from sparsefx.components.io import buffers
from sparsefx.components.io.streams import copy_for_arrow, refuse_long
from sparsefx.components.sources.dialect import COLONS, refuse_second_header
from sparsefx.components.sources.dialect import sniff as dialect
from sparsefx.components.sources.input_file import InputFile
from sparsefx.components.sources.quoting import Rows, Splitter
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

_BLANK = ': skipped {count:,} blank row(s), the first on {place}. To keep one, write a cell as "".'
_REPEATED = ": skipped the header where it is repeated, first on {place}."
_UNNAMED = ": left out cells under no name in {count:,} row(s), from {place}. Name their column to read them."
_KEYS = "Or set `read.delimiter`, `read.quote`, `read.escape`, `read.header_row` or `read.bad_rows`."
_TOTAL = re.compile(
    r"(?i)((grand|sub)[ -]?)?(totals?|totale|totaal|total g[eé]n[eé]ral|sum|summe|suma|somme|gesamt\w*|razem"
    r"|итого|всего|合计|总计|合計|総計|합계)( ?\(.*\))? ?:?"
)
_NOTES = 5
"""How many rows of notes may follow a total."""


def names(file: InputFile) -> list[str]:
    return [name for name in dialect(file).names if name]


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    return Table(file, names, "line").batches()


class _Block(NamedTuple):
    rows: Rows
    lines: np.ndarray
    blank: np.ndarray
    repeated: np.ndarray
    is_data: np.ndarray


class Table:
    """One pass over a table."""

    def __init__(self, file: InputFile, names: Sequence[str], unit: str) -> None:
        self.file, self.names, self.unit, self.dialect = file, names, unit, dialect(file)
        self.delimiter, self.width = self.dialect.delimiter, self.dialect.width
        self.is_list = len(self.dialect.names) == 1 and not file.options.delimiter
        """Whether it has one column and so shows no delimiter. A comma may then be the end of a text."""
        self.splitter = Splitter(file, self.dialect, self._misfits)
        self.notes: dict[str, tuple[int, int]] = {}

    def batches(self) -> Iterator[Batch]:
        refuse_second_header(self.file, self.dialect, self.unit)
        first_cells = [
            cell for row in self.dialect.sample for cell in row.cells if "," in cell or "." in cell
        ]
        path, mark = self.file.path, usual_mark(first_cells, self.delimiter)
        last, gaps = 0, np.zeros(0, np.int64)
        for rows, lines, blank, repeated, is_data in self._without_footer():
            columns, kept = self._cells(rows, lines, is_data)
            last = lines[kept[-1]] if len(kept) else last
            self._note(_REPEATED, lines[repeated])
            # An empty line can be a row only where there is a single column, and not after the last.
            is_line = np.isin(rows.codes[rows.starts[:-1]], list(b"\r\n")) if self.width > 1 else np.False_
            gaps = np.append(gaps, lines[blank & ~is_line])
            self._pass_over(gaps[gaps < last])
            gaps = gaps[gaps > last][: 1 << 16]
            if self.delimiter == COLONS:
                columns = [pc.replace_substring(values, COLONS, "::") for values in columns]
            if self.dialect.spaced:
                columns = [pc.utf8_ltrim(values, " ") for values in columns]
            details = path, lines[kept], self.unit, True, mark
            yield {n: Column(n, values, *details) for n, values in zip(self.names, columns, strict=True)}
        self.splitter.finish()
        self._note(_BLANK, gaps if self.width > 1 else gaps[:0])
        for note, (count, first) in self.notes.items():
            warn(path + note.format(count=count, place=f"{self.unit} {first}"))
        self.file.found |= {
            "header": self.dialect.header_line,
            "delimiter": self._as_written(self.delimiter),
            "spaced": self.dialect.spaced,
        }

    def _pass_over(self, blank: np.ndarray) -> None:
        """Notes blank rows between others. In new data they are bad rows, which would shift answers."""
        if not self.file.fitted:
            return self._note(_BLANK, blank)
        for line in blank:
            place, cause = f"{self.file.path}, {self.unit} {line}", "the row is blank."
            fix = 'To keep it, write a cell as "". To leave it out, set `read.bad_rows` to skip.'
            self.file.reject(BadRow.at(place, cause, fix, line).with_read_key("bad_rows"))

    def _as_written(self, text: str) -> str:
        return text.replace(COLONS, "::") if self.delimiter == COLONS else text

    def _without_footer(self) -> Iterator[_Block]:
        """The blocks of rows, less the footer. Each waits until enough rows follow to rule one out."""
        stated, held = self.file.options.footer_rows or 0, collections.deque[_Block]()
        for rows, lines in self._rows():
            blank, repeated = self._not_data(rows)
            held.append(_Block(rows, lines, blank, repeated, ~blank & ~repeated))
            while sum(block.is_data.sum() for block in held) - held[0].is_data.sum() > stated + _NOTES:
                yield held.popleft()
        ends = [(b, row) for b in held for row in np.flatnonzero(b.is_data)[-stated - _NOTES - 1 :]]
        is_open = self.file.options.footer_rows != 0 and (not self.file.span or self.file.span.is_last)
        count = stated + (self._total_rows(ends[: max(len(ends) - stated, 0)], stated) if is_open else 0)
        for block, row in ends[::-1][:count]:
            block.is_data[row] = False
        yield from held

    def _total_rows(self, ends: list[tuple[_Block, int]], stated: int) -> int:
        """How many of the last rows are a total and its notes. Refuses them unless the fit had a footer."""
        is_expected = bool(self.file.fitted and self.file.fitted.footer and not stated)

        def refuse(count: int, what: str) -> NoReturn:
            block, row = ends[-count]
            raise SparsefxValueError(
                f"{self.file.path}, {self.unit} {block.lines[row]}: the row looks like {what}.\n"
                f"  Set `read.footer_rows` to {stated + count} to leave it out, or to 0 if it is data."
            ).with_read_key("footer_rows")

        for notes, (block, row) in enumerate(ends[::-1][: _NOTES + 1]):
            text = block.rows.given[row].as_py()[:10_000].decode(errors="ignore")
            cells = [cell for given in text.split(self.delimiter) if (cell := given.strip('" \t\r\n'))]
            if len(cells) > 1 and self.width > 1:
                # A file's first row is the total of nothing.
                if _TOTAL.fullmatch(cells[0]) and re.search(r"\d", text) and notes + 1 < len(ends):
                    return notes + 1 if is_expected else refuse(notes + 1, "a total")
                return refuse(notes, "a note below the table") if notes and is_expected else 0
        return 0

    def _note(self, note: str, lines: np.ndarray) -> None:
        if len(lines):
            count, first = self.notes.get(note, (0, lines[0]))
            self.notes[note] = count + len(lines), first

    def _rows(self) -> Iterator[tuple[Rows, np.ndarray]]:
        """Whole rows, with the line on which each begins."""
        line, rest, skip = len(self.dialect.above) + 1, b"", len("".join(self.dialect.above).encode())
        if (span := self.file.span) and span.start:
            line, skip = span.before + 1, 0
        for block in itertools.chain(self.file.text.blocks(len(self.names)), [None]):
            text, skip = rest + (block or b"")[skip:], max(skip - len(block or b""), 0)
            text = text.replace(b"::", COLONS.encode()) if self.delimiter == COLONS else text
            # A last CR may be half of a CRLF.
            end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
            # In TSV, and where rows are skipped, a quote that stays open past the limit is given up on.
            patient = self.delimiter == "\t" or self.file.skips
            rows = self.splitter.split(text[:end], block is None or len(rest) > limits.CELL_BYTES, line)
            lines, rest = line + rows.lines, text[rows.used :]
            sizes = np.append(np.diff(rows.starts) - 2, len(text) - end if patient else len(rest))
            if (long := sizes > limits.CELL_BYTES).any():
                fix = "Shorten it, or close a quote that it leaves open."
                refuse_long(f"{self.file.path}, {self.unit} {lines[long.argmax()]}", "the row", fix)
            if len(rows.given):
                yield rows, lines[:-1]
            line = int(lines[-1])

    def _not_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are blank, and which repeat the header, as where files were joined."""
        header = "".join(self.dialect.above[self.dialect.header_line - 1 :]).rstrip("\r\n")
        header = header.replace("::", COLONS) if self.delimiter == COLONS else header
        filler, masks = self.delimiter * (not self.is_list) + " \t\r\n", np.zeros((2, len(rows.given)), bool)
        longer, may_open = np.diff(rows.starts) - len(header.encode()), np.zeros(256, bool)
        may_open[list(filler.encode())] = True
        some = np.flatnonzero(((longer >= 1) & (longer <= 5)) | may_open[rows.codes[rows.starts[:-1]]])
        if not len(some):
            return masks[0], masks[1]
        text = rows.given.take(some).view(pa.large_string())
        masks[0, some] = pc.equal(pc.ascii_trim(text, filler), "")
        if self.dialect.header_line and self.width > 1 and not "".join(self.dialect.names).isdigit():
            masks[1, some] = pc.is_in(pc.ascii_rtrim(text, "\r\n"), pa.array([header, "\ufeff" + header]))
        return masks[0], masks[1]

    def _fit(self, rows: Rows) -> tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray]:
        """Fits the rows to the header.

        For each row it gives the text up to the last named cell, the number of cells, whether that number is
        wrong, and whether the row holds anything under no name.
        """
        marks = np.flatnonzero(rows.codes == ord(self.delimiter))
        marks = marks[np.searchsorted(rows.quotes, marks) % 2 == 0]
        first = np.searchsorted(marks, rows.starts)
        counts, edges = np.diff(first) + 1, np.repeat(rows.starts, 2)[1:]
        wide = counts > self.width
        edges[1::2][wide] = marks[first[:-1][wide] + self.width - 1]
        halves, even = buffers.binary(edges, rows.codes), np.arange(0, len(edges) - 1, 2)
        beyond, nothing = wide.copy(), rf'^[\x{ord(self.delimiter):02x} "\r\n]*$'
        if wide.any():
            beyond[wide] = ~matches(halves.take(even[wide] + 1), nothing)
        wrong = (counts < self.width) | (beyond & (counts > len(self.dialect.names)))
        wrong |= wide & self.is_list
        wrong[rows.unclosed] = True
        return halves.take(even), counts, wrong, beyond

    def _misfits(self, rows: Rows) -> int:
        wrong = self._fit(rows)[2]
        return int((wrong & ~self._not_data(rows)[0]).sum()) if wrong.any() else 0

    def _cells(self, rows: Rows, lines: np.ndarray, keep: np.ndarray) -> tuple[list[pa.Array], np.ndarray]:
        """The cells of those rows to `keep` that fit the header, and which rows they are."""
        if keep.all() and not len(rows.unclosed):
            with contextlib.suppress(pa.ArrowInvalid):
                return self._parse(rows, rows.codes), np.arange(len(keep))
        heads, counts, wrong, unnamed = self._fit(rows)
        for row in np.flatnonzero(wrong & keep):
            given = self._as_written(rows.given[row].as_py()[:400].decode(errors="ignore")).rstrip("\r\n")
            header = "`read.columns`" if self.file.options.columns else "the header"
            cause = f"{{}} has {counts[row]} cell(s), and {header} {len(self.dialect.names)}."
            mark = quote(self._as_written(self.delimiter))
            fix = f"Put a cell that holds {mark} or a line break in quotes. {_KEYS}"
            fix += " For notes below the table, set `read.footer_rows`." * int(counts[row] == 1)
            fix += " A file with other columns can name them in a header." * bool(self.file.options.columns)
            key = "columns" if self.file.options.columns and row not in rows.unclosed else "delimiter"
            if row in rows.unclosed:
                cause = "the quote that opens a cell in {} is not closed at the end of a cell."
                fix = f'Close it, and write a quote inside a cell as "". {_KEYS}'
            place = f"{self.file.path}, {self.unit} {lines[row]}"
            self.file.reject(BadRow.of_line(place, given, cause, fix, lines[row]).with_read_key(key))
        keep &= ~wrong
        self._note(_UNNAMED, lines[unnamed & keep])
        # Arrow would pass over a row that is left with nothing.
        heads = pc.if_else(buffers.lengths(heads) == 0, pa.scalar(b'""', heads.type), heads).filter(keep)
        ended = buffers.concatenate([heads, pa.scalar(b"\n", heads.type)])
        return self._parse(rows, buffers.contents(ended)[0]), np.flatnonzero(keep)

    def _parse(self, rows: Rows, data: Any) -> list[pa.Array]:
        places = list(map(str, range(self.width)))
        place_of = {name: str(n) for n, name in reversed(list(enumerate(self.dialect.names)))}
        wanted = [place_of[name] for name in self.names]
        mark = '"' if len(rows.quotes) or self.splitter.quoting.quote else False
        types = dict.fromkeys(wanted, pa.large_string())
        table = pyarrow.csv.read_csv(
            # Without the empty line, Arrow would take a first character U+FEFF for a byte order mark.
            copy_for_arrow(b"\n", data),
            pyarrow.csv.ReadOptions(column_names=places, use_threads=False, block_size=len(data) + 2),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, quote_char=mark, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(include_columns=wanted, column_types=types, check_utf8=False),
        )
        return [
            values.chunk(0) if values.num_chunks == 1 else values.combine_chunks() for values in table.columns
        ]
