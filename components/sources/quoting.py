"""Where a table's rows end, and whether its quotes are quoting or text.

Arrow parses the cells, but it counts no lines, lets an unclosed quote swallow the rows after it, and with
an escape character drops every backslash. So it is given whole rows in RFC 4180's quoting.
"""

import dataclasses
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefx.components.io.buffers import binary, contents
from sparsefx.schemas.errors import SparsefxValueError

from .dialect import Dialect, quote_of
from .input_file import InputFile


class Rows(NamedTuple):
    """The whole rows at the start of a text."""

    given: pa.Array
    """Each row as the file has it, with its line end."""
    codes: np.ndarray
    """The rows in RFC 4180's quoting, as bytes. `starts` and `quotes` are places in these bytes."""
    starts: np.ndarray
    quotes: np.ndarray
    lines: np.ndarray
    """The number of lines before each row, and before the end of the last."""
    used: int
    """How many bytes of the text the rows take."""
    strays: int
    """The number of cells that hold a quote and are not quoted."""
    unclosed: np.ndarray
    """The rows in which such a stray quote opens its cell."""


@dataclasses.dataclass(frozen=True)
class Quoting:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None

    def cells(self) -> re.Pattern[bytes]:
        """Finds the cells that hold a quote or an escape: `quoted` ones, and `plain` ones."""
        d, q, e = (re.escape(mark or "") for mark in (self.delimiter, self.quote, self.escape))
        escaped, pad = f"|{e}." if e else "", "" if self.delimiter == " " else " *+"
        opens = pad + (q or "(?!)")
        inside = f"(?:[^{q}{e}]++|{q}{q}{escaped})*+" if q else ""
        return re.compile(
            rf'(?s)(?<![^{d}\r\n])(?=[^{d}\r\n"{q}{e}]*+["{q}{e}])'
            rf"(?:{opens}(?P<quoted>{inside}){q}{pad}(?=[{d}\r\n])"
            rf"|(?:(?=(?P<opened>{opens}{inside})))?(?P<plain>(?:[^{d}\r\n{e}]++{escaped})*+))".encode()
        )

    def split(self, text: bytes, final: bool) -> Rows:
        """The whole rows of a text that ends with a line end. Unless it is `final`, a cell may go on."""
        quotes = places_of(text if self.quote else b"", b'"')
        codes, edge = np.frombuffer(text, np.uint8), np.zeros(256, bool)
        edge[list(b'"\r\n' + self.delimiter.encode())] = True
        sound = edge[codes[quotes[::2] - 1]].all() and edge[codes[quotes[1::2] + 1]].all()
        data, ends, strays, unclosed = text, [(0, 0)], 0, list[int]()
        if not sound or (final and len(quotes) % 2) or self.escape or self.quote not in (None, '"'):
            data, ends, strays, unclosed = self._respell(text, final)
            codes, quotes = np.frombuffer(data, np.uint8), places_of(data, b'"')
        breaks, returns = places_of(data, b"\n"), places_of(data, b"\r")
        if len(lone := returns[codes[np.minimum(returns + 1, len(codes) - 1)] != ord("\n")]):
            breaks = np.union1d(breaks, lone)
        outside = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0)
        starts, (new, old) = np.append(0, breaks[outside] + 1), np.array(ends).T
        given = starts + (old - new)[np.searchsorted(new, starts, "right") - 1]
        lines, rows = np.append(0, outside + 1), np.searchsorted(starts, unclosed, "right") - 1
        rows, quotes = rows[rows < len(outside)], quotes[quotes < starts[-1]]
        codes = codes[: starts[-1]]
        return Rows(binary(given, text), codes, starts, quotes, lines, int(given[-1]), strays, rows)

    def _respell(self, text: bytes, final: bool) -> tuple[bytes, list[tuple[int, int]], int, list[int]]:
        """Rewrites a text in RFC 4180's quoting.

        It also gives where each changed cell ends, in the new text and in the old; the number of cells with
        stray quotes; and where in the new text the cells with an unclosed quote start.
        """
        mark = (self.quote or "").encode()
        kept, quote_mark = re.escape(self.delimiter.encode() + mark), re.escape(mark)
        in_plain = re.compile(rb'\\([\\"\r\n%b])' % kept if self.escape else b"(?!)()")
        in_quotes = re.compile(b"%b|%b(%b)" % (in_plain.pattern, quote_mark, quote_mark))
        data, ends, strays, unclosed = bytearray(), [(0, 0)], 0, list[int]()
        for cell in self.cells().finditer(text):
            data += text[ends[-1][1] : cell.start()]
            if cell["plain"] is None:
                value = in_quotes.sub(lambda match: match[1] or match[2], cell["quoted"])
            elif not final and len(text) in (cell.end("opened"), cell.end()):
                return bytes(data), ends, strays, unclosed
            else:
                value = in_plain.sub(lambda match: match[1], cell[0])
                strays += bool(mark) and mark in in_plain.sub(b"", cell[0])
                # Most TSV is written without quoting, so there a cell may well begin with a lone quote.
                unclosed += [len(data)] * (cell.end("opened") >= cell.end() and self.delimiter != "\t")
            data += b'"%b"' % value.replace(b'"', b'""') + b"\n" * (cell.end() == len(text))
            ends.append((len(data), cell.end()))
        return bytes(data + text[ends[-1][1] :]), ends, strays, unclosed


def places_of(text: bytes, mark: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(text if mark in text else b"", np.uint8) == ord(mark))


class Splitter:
    """Cuts one file into rows. What `read` leaves open is settled by the first quotes that show it."""

    def __init__(self, file: InputFile, dialect: Dialect, misfits: Callable[[Rows], int]) -> None:
        self._file, self._width, self._misfits, options = file, dialect.width, misfits, file.options
        self.quoting = Quoting(dialect.delimiter, quote_of(options, dialect.delimiter), options.escape)
        self._finds_escape = not options.quote and not options.escape
        self._finds_quote = self._finds_escape and not dialect.quoted and not (file.span and file.span.quoted)
        self._expects_quoting = dialect.spaced or bool(file.fitted)
        """Whether quotes in doubt count as quoting: in a table typed by hand, and in data for a fit."""
        self._doubt: int | None = None
        """The line of the first quotes that fit as quoting and as text, until later ones tell."""
        self._joined: int | None = None
        """A line that was joined to the next only because the quotes so far looked like a writer's."""
        self._escape_unsure = False
        self._escapable = set(b'\\"\r\n' + dialect.delimiter.encode())
        self._escaped = set[int]()
        """The bytes that follow a backslash, up to the first that no writer would escape."""

    @property
    def is_quoted(self) -> bool:
        """Whether quotes are known to be quoting."""
        return bool(self.quoting.quote) and not self._finds_quote

    def split(self, text: bytes, final: bool, line: int) -> Rows:
        rows = self.quoting.split(text, final)
        if self._finds_escape and rows.strays and b'\\"' in text:
            other = (quoting := dataclasses.replace(self.quoting, escape="\\")).split(text, final)
            if (self._misfits(other), other.strays) < (self._misfits(rows), rows.strays):
                self.quoting, self._finds_escape, rows = quoting, False, other
                inside = any(b'"' in (cell["quoted"] or b"") for cell in quoting.cells().finditer(text))
                self._escape_unsure |= bool(rows.strays) or not inside
        # Writers differ in where they double a backslash.
        if b"\\" in text:
            self._escape_unsure |= b"\\\\" in text
            if self._escaped <= self._escapable:
                self._escaped.update(b"".join(re.findall(rb"(?s)\\(.)", text)))
        self._doubt = self._doubt or (self._joined if rows.strays else None)
        if self._finds_quote and len(rows.quotes):
            first = int(np.searchsorted(rows.starts, rows.quotes[0], "right")) - 1
            given, line = rows.given[first:], line + int(rows.lines[first])
            # A few rows are enough for most files.
            self._weigh(given[:200], line, len(given) <= 200)
            if self._finds_quote and len(given) > 200:
                self._weigh(given, line, True)
            return rows if self.quoting.quote else self.quoting.split(text, final)
        return rows

    def _weigh(self, given: pa.Array, line: int, must: bool) -> None:
        """Compares the rows as quoted and as unquoted. Unless it `must`, it settles only on firm evidence."""
        text, unquoted = contents(given)[0].tobytes(), Quoting(self.quoting.delimiter, None)
        rows, tabs = self.quoting.split(text, True), self.quoting.delimiter == "\t"
        gain = self._misfits(unquoted.split(text, True)) - self._misfits(rows)
        matches = self.quoting.cells().finditer(text) if gain <= 0 else ()
        cells = [cell[0] for cell in matches if cell["plain"] is None]
        # Only a writer that quotes would double a quote, write a lone cell as "", or quote in every row.
        doubled = any(re.fullmatch(rb'(?s)".*".*"' + b'|""' * (self._width == 1), cell) for cell in cells)
        enough = max(len(given) * tabs, 20, 10 * rows.strays)
        # Between tabs, Excel quotes just the cells that hold a comma.
        commas = [cell.count(b",") for cell in cells]
        by_excel = tabs and bool(cells) and all(commas) and sum(commas) == text.count(b",")
        spanned = np.diff(rows.lines)
        joins = spanned.max() > 1
        # As text such quotes fit only because an empty last cell passes for a trailing delimiter.
        shields = not tabs and not joins and any(self.quoting.delimiter.encode() in cell for cell in cells)
        regular = ((doubled or by_excel or shields) and not rows.strays) or len(cells) >= enough
        line += int(rows.lines[spanned.argmax()])
        if gain > 0 or (gain == 0 and regular):
            self._finds_quote, self._doubt = False, line if tabs and joins and rows.strays else None
            self._joined = line if joins and gain == 0 else None
        elif must and tabs and (gain < 0 or rows.strays or not cells):
            self.quoting, self._finds_quote, self._finds_escape = unquoted, False, False
            self._doubt = self._doubt or (line if gain == 0 and (doubled or not rows.strays) else None)
        elif must and cells:
            # A person who types a CSV quotes a whole column, or a cell whose spaces count.
            is_typed = len(cells) >= len(given) > 1 or any(b'" ' in cell or b' "' in cell for cell in cells)
            if tabs or joins or rows.strays or not (is_typed or self._expects_quoting):
                self._doubt = self._doubt or line

    def finish(self) -> None:
        path, quoting = self._file.path, self.quoting
        self._file.found |= {"quote": quoting.quote or "none", "escape": quoting.escape}
        # A writer that does not quote may escape, and then leaves no backslash on its own.
        may_escape = self._escaped and self._escaped <= self._escapable
        may_escape = may_escape and not self.is_quoted and not self._expects_quoting
        is_open = not self._file.options.escape and not self._file.options.quote
        if is_open and (self._escape_unsure if quoting.escape else may_escape):
            raise SparsefxValueError(
                f"{path}: its backslashes may be escapes, or text.\n"
                """  Set `read.escape` to '\\' if they are escapes, or else `read.quote` to '"' or none."""
            ).with_read_key("escape")
        if self._doubt:
            raise SparsefxValueError(
                f"{path}, line {self._doubt}: its quotes may be quoting, or text.\n"
                """  Set `read.quote` to '"' if they are quoting, or to none if they are text."""
            ).with_read_key("quote")
