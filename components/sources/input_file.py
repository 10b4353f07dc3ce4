"""What a format's reader is, and one file as that reader sees it."""

import collections
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import to_numpy
from sparsefx.components.columns.column import BadRow, Batch, Column
from sparsefx.components.io.decoding import Text
from sparsefx.components.io.spans import Span
from sparsefx.schemas.errors import quote, suggest, warn

from .options import NewReadOptions, ReadOptions


def _loosely(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


@functools.lru_cache(8)
def matcher(*names: str) -> Callable[[str], list[str]]:
    """A function from a wanted name to the `names` that equal it, or else do but for case and spacing."""
    alike = collections.defaultdict(list)
    for name in names:
        alike[_loosely(name)].append(name)

    def match(wanted: str) -> list[str]:
        candidates = alike.get(_loosely(wanted), [])
        return [name for name in candidates if name == wanted] or list(candidates)

    return match


def matching(wanted: str, names: Iterable[str]) -> list[str]:
    return matcher(*names)(wanted)


def gap_marks(options: ReadOptions, column: str) -> tuple[str, ...]:
    """The cells that `na_values` names for a column."""
    if not isinstance(given := options.na_values, dict):
        return tuple(given or ())
    return tuple(mark for name in matching(column, given) for mark in given[name])


def absent_keys(source: str, wanted: Sequence[str], keys: Sequence[str]) -> list[str]:
    """The wanted keys that no row has. They are gaps, but may as well be misspelt, so each gets a warning."""
    absent = [name for name in wanted if not matching(name, keys)]
    for name in absent:
        hint = f" {suggest(name, keys)}" * bool(keys)
        warn(f"{source}: no row has the key {quote(name)}, so it is empty in all.{hint}")
    return absent


def sift(batch: Batch, check: Callable[[Batch], object], reject: Callable[[BadRow, int], None]) -> np.ndarray:
    """The rows that `check` passes. It raises at one bad row, so the others are tried again in halves."""
    passed, waiting = [np.zeros(0, np.int64)], [np.arange(len(next(iter(batch.values()))))]
    while waiting:
        rows = waiting.pop()
        some = {name: cells if len(cells) == len(rows) else cells.take(rows) for name, cells in batch.items()}
        try:
            if len(rows):
                check(some)
            passed.append(rows)
        except BadRow as error:
            column = some.get(error.column, next(iter(some.values())))
            bad = int(np.searchsorted(column.positions, error.position))
            reject(error, int(rows[bad]))
            waiting += np.array_split(np.delete(rows, bad), 2)[::-1]
    return np.concatenate(passed)


class InputFile:
    def __init__(
        self, path: str, options: ReadOptions, wanted: Sequence[str] = (), span: Span | None = None
    ) -> None:
        self.path, self.options, self.wanted, self.span = path, options, wanted, span
        self.skips = options.bad_rows == "skip"
        self.fitted = options.fitted if isinstance(options, NewReadOptions) else None
        """What the fitted files were like, if this is new data that goes through a fit."""
        usual = self.fitted.encoding if self.fitted else None
        self.text = Text(path, "utf-8" if span else options.encoding, self.skips, usual=usual, span=span)
        self.working_folder: str | None = None
        """Set by the reader of a file that holds data from memory."""
        self.found: dict[str, Any] = {}
        """What the reader found out: fields of its `FileReading`, and `spaced`."""
        self.rejected: dict[int, BadRow] = {}
        """By position, the rows that the reader has left out since its last batch, which may be empty."""

    def has_wanted(self, names: Sequence[str]) -> bool:
        return all(map(matcher(*names), self.wanted))

    def reject(self, error: BadRow) -> None:
        if not self.skips:
            raise error from None
        self.rejected[error.position] = error.with_traceback(None)

    def lines(self, first: int, block: bytes, comment: str = "", empty_row: str | None = None) -> Column:
        """The lines that hold something or are `empty_row`, without comments and the spaces around them."""
        given = lines = pc.split_pattern(pa.array([block], pa.large_string()), "\n").flatten()
        if comment and comment.encode() in block:
            lines = pc.replace_substring_regex(lines, comment + ".*", "")
        lines = pc.utf8_trim_whitespace(lines)
        filled = to_numpy(pc.binary_length(lines)) > 0
        if empty_row:
            filled |= to_numpy(pc.equal(given, empty_row))
        lines = lines if filled.all() else lines.filter(filled)
        return Column("", lines, self.path, first + np.flatnonzero(filled), "line")

    def parsed(self, rows: Column, parse: Callable[[Column], Batch]) -> Batch:
        """`parse` of the rows, less those that it rejects."""
        try:
            return parse(rows)
        except BadRow as error:
            self.reject(error)
        return parse(rows.take(sift({"": rows}, lambda some: parse(some[""]), lambda e, _: self.reject(e))))


class Reader(Protocol):
    """What a format's module provides."""

    def names(self, file: InputFile) -> list[str]:
        """The file's columns. Where rows differ in theirs, it reads on until it has those that are wanted."""

    def batches(self, file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
        """The named columns, in row order. A row that cannot be read goes to `file.reject`."""
