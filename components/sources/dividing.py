"""Divides one big file among workers, where that gives the rows that one reader would.

A Parquet file lists its row groups. A text is first surveyed, in ranges of bytes that workers take at once:
only all the quotes before a line break tell whether it ends a row, and only all the lines its number.
"""

import codecs
import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.numerals import matches
from sparsefx.components.io import files, spans
from sparsefx.components.io.decoding import is_utf8
from sparsefx.components.io.spans import Span
from sparsefx.components.io.streams import is_packed, naming_damage
from sparsefx.schemas.errors import collecting_warnings
from sparsefx.schemas.reading import Reading
from sparsefx.schemas.record import record

from .formats import delimited, parquet
from .input_file import InputFile
from .plan import Part, PlannedFile
from .quoting import places_of

_TABLES, _TEXTS = ("csv", "tsv"), ("csv", "tsv", "jsonl")
_MARGIN = 4
"""The bytes that are read on both sides of a range, for its first and last character."""
_CONTINUING = re.compile(rb"[\x80-\xbf]*")
"""The bytes of UTF-8 that start no character."""

Range = tuple[Part, int]
"""A part of one file, and the byte at which the range starts."""

ColumnMarks = tuple[str, str, str, str | None]
"""A file and a column, with a decimal mark and a separator of thousands."""


@record
class Survey:
    """What a range holds. Each pair is for an even and for an odd number of quotes before it."""

    lines: int
    quotes: int
    is_plain: bool
    """Whether it is UTF-8 whose lines all end in LF."""
    is_sound: tuple[bool, bool]
    """Whether each quote opens or closes a cell, or is doubled."""
    cuts: tuple[tuple[int, int] | None, tuple[int, int] | None]
    """The byte after the first line break outside quotes, and the range's lines before that byte."""
    quoted: bool = False


def divided(parts: Sequence[Part], survey_all: Callable[[list[Range]], list[Survey]]) -> list[list[Part]]:
    """For each part, smaller parts that give its rows in order. `survey_all` maps `survey` over ranges."""
    alone = {i: file for i, part in enumerate(parts) if (file := _divisible(part))}
    sizes = dict(zip(alone, files.for_each(files.size, (file.path for file in alone.values())), strict=True))
    spans_of, ranges = {}, {}
    for i, file in alone.items():
        with naming_damage(file.path):
            if file.format == "parquet" and sizes[i] > spans.SPAN_BYTES // 8 and not is_packed(file.path):
                spans_of[i] = parquet.spans(InputFile(file.path, parts[i].options))
            elif sizes[i] > 2 * spans.SPAN_BYTES and _may_be_cut(parts[i], file):
                ranges[i] = [(parts[i], start) for start in range(0, sizes[i], spans.SPAN_BYTES)]
    surveys = iter(survey_all([job for group in ranges.values() for job in group]) if ranges else ())
    spans_of |= {
        i: _cut(list(itertools.islice(surveys, len(group))), sizes[i]) for i, group in ranges.items()
    }
    return [
        [Part(((dataclasses.replace(alone[i], span=span),),), part.options) for span in spans_of[i]]
        if len(spans_of.get(i, ())) > 1
        else [part]
        for i, part in enumerate(parts)
    ]


def joined(readings: Sequence[Reading]) -> Reading:
    """How a file was read, from the readings of its byte ranges."""
    whole = Reading.of(readings)
    if len(readings) == 1:
        return whole
    file = dataclasses.replace(whole.files[0], rows=sum(part.rows for part in whole.files))
    return dataclasses.replace(whole, files=(file,))


def marks_of(batch: Batch) -> Iterator[ColumnMarks]:
    """The marks that a range's batch was read with, and those that earlier rows may have settled on."""
    for column in batch.values():
        if column.values.type == pa.large_string():
            yield column.path, column.name, column.decimal, column.thousands
            other = "," if column.decimal == "." else "."
            if matches(column.values, rf"^\D*[1-9]\d{{0,2}}[{other}]\d{{3}}\D*$").any():
                yield column.path, column.name, column.decimal, other


def unsure_files(marks: Iterable[ColumnMarks]) -> set[str]:
    """The files whose ranges disagree on a column's marks. One reader would keep the first that it met."""
    ways = collections.Counter((path, column) for path, column, _, _ in set(marks))
    return {path for (path, _), count in ways.items() if count > 1}


def _divisible(part: Part) -> PlannedFile | None:
    file = part.only_file
    return file if file and file.columns and file.format in (*_TEXTS, "parquet") else None


def _may_be_cut(part: Part, file: PlannedFile) -> bool:
    read = part.options
    is_usual = not read.escape and not read.footer_rows and read.quote in (None, '"', "none")
    in_utf8 = codecs.lookup(read.encoding or "utf-8").name == "utf-8"
    return file.format in _TEXTS and is_usual and in_utf8 and not is_packed(file.path)


def survey(job: Range) -> Survey:
    part, start = job
    planned, options = part.runs[0][0], part.options
    with naming_damage(planned.path), collecting_warnings():
        table = (
            delimited.Table(InputFile(planned.path, options), planned.names, "line")
            if planned.format in _TABLES
            else None
        )
        if table and not start:
            next(table.batches(), None)
        with files.open_read(planned.path) as file:
            file.seek(max(start - _MARGIN, 0))
            lead = b"" if start else b"\n" * _MARGIN
            text = lead + file.read(spans.SPAN_BYTES + 2 * _MARGIN - len(lead))
    stop = min(_MARGIN + spans.SPAN_BYTES, len(text))
    text += b"\n" * (stop == len(text))
    codes, marks = np.frombuffer(text, np.uint8), (places_of(text, mark) for mark in (b"\n", b"\r", b'"'))
    breaks, returns, quotes = (places[slice(*np.searchsorted(places, [_MARGIN, stop]))] for places in marks)
    edge = np.zeros(256, bool)
    edge[list(b'"\r\n' + (table.delimiter.encode() if table else b""))] = True
    if not table or options.quote == "none":
        quotes = quotes[:0]
    elif not start:
        # The rows start below the header, and a byte order mark stands before its first quote.
        above = len("".join(table.dialect.above).encode()) + 3 * text.startswith(codecs.BOM_UTF8, _MARGIN)
        quotes = quotes[quotes >= above + _MARGIN]
    # Where tabs divide the cells, a quote is as likely text, and only one reader can weigh that.
    is_weighed = bool(table and table.delimiter == "\t" and not options.quote and not table.dialect.quoted)

    def is_sound(odd: int) -> bool:
        fit = edge[codes[quotes[odd::2] - 1]].all() and edge[codes[quotes[1 - odd :: 2] + 1]].all()
        return bool(fit) and not (is_weighed and len(quotes))

    quotes_before = np.searchsorted(quotes, breaks)

    def cut(odd: int) -> tuple[int, int] | None:
        outside = np.flatnonzero(quotes_before % 2 == odd)
        return (start + int(breaks[outside[0]]) - _MARGIN + 1, int(outside[0]) + 1) if len(outside) else None

    first, end = (offset + len(_CONTINUING.match(text, offset)[0]) for offset in (_MARGIN, stop))  # type: ignore[index]
    is_text = is_utf8(memoryview(text)[first if start else _MARGIN : end]) and text.find(0, _MARGIN, stop) < 0
    return Survey(
        lines=len(breaks),
        quotes=len(quotes),
        is_plain=is_text and bool((codes[returns + 1] == ord("\n")).all()),
        is_sound=(is_sound(0), is_sound(1)),
        cuts=(cut(0), cut(1)),
        quoted=bool(table and table.splitter.is_quoted),
    )


def _cut(surveys: list[Survey], size: int) -> list[Span]:
    starts, quotes, lines = [(0, 0)], 0, 0
    for number, seen in enumerate(surveys):
        if not seen.is_plain or not seen.is_sound[quotes % 2]:
            return []
        if number and (cut := seen.cuts[quotes % 2]) and cut[0] < size:
            starts.append((cut[0], lines + cut[1]))
        quotes, lines = quotes + seen.quotes, lines + seen.lines
    ends = itertools.pairwise([*starts, (size, 0)] if quotes % 2 == 0 else [])
    quoted = surveys[0].quoted
    return [Span(start, stop, before, stop == size, quoted) for (start, before), (stop, _) in ends]
