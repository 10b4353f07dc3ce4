"""Excel workbooks. A sheet is a table as people save it, so it is spelled out and read as a CSV is."""

import csv
import dataclasses
import datetime
import io
import itertools
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import openpyxl
import pyarrow.compute as pc

from sparsefx.components import limits
from sparsefx.components.columns.column import Batch
from sparsefx.components.io.decoding import Text
from sparsefx.components.io.streams import naming_damage, open_seekable
from sparsefx.components.sources.dialect import Dialect, sniff
from sparsefx.components.sources.input_file import InputFile
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

from . import delimited

_BREAK = "\x1e"
"""Stands for a line break in a cell, so that lines are rows. No sheet can hold this character."""


def dialect(file: InputFile) -> Dialect:
    return sniff(_as_csv(file, whole=False))


def names(file: InputFile) -> list[str]:
    return [name.replace(_BREAK, "\n") for name in dialect(file).names if name]


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    table = _as_csv(file, whole=True)
    for batch in delimited.Table(table, [name.replace("\n", _BREAK) for name in names], "row").batches():
        yield {
            name: dataclasses.replace(column, values=pc.replace_substring(column.values, _BREAK, "\n"))
            for name, column in zip(names, batch.values(), strict=True)
        }
    file.found |= {key: table.found[key] for key in ("header", "spaced")}


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # Many programs state a wrong size, at which openpyxl would stop. Excel's own has 2^20 rows.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        if number > 1 << 20:
            raise ValueError("a sheet has more rows than Excel allows")
        yield row


def _sheet(file: InputFile, opened: IO[bytes]) -> Any:
    path, name, members = file.path, file.options.sheet, zipfile.ZipFile(opened).infolist()
    if not any(member.filename.endswith("workbook.xml") for member in members):
        raise SparsefxValueError(f"{path} is a zip, but no .xlsx.\n  Unpack it, or save the sheet as CSV.")
    if sum(member.file_size for member in members) > limits.WHOLE_FILE_BYTES:
        limit = f"the limit of {limits.WHOLE_FILE_BYTES >> 20} MB for a workbook"
        raise SparsefxValueError(f"{path} unpacks to more than {limit}.\n  Save the sheet as CSV or Parquet.")
    book = openpyxl.load_workbook(opened, read_only=True, data_only=True, keep_links=False)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name and name not in sheets:
        raise SparsefxValueError(f"{path} has no sheet {quote(name)}.\n  {suggest(name, sheets)}")
    filled = [name] if name else [n for n in sheets if any(set(row) - {None} for row in _rows(sheets[n]))]
    if len(filled) > 1:
        fix = f"Set `read.sheet`. {suggest('', filled)}"
        raise SparsefxValueError(f"{path} has several sheets.\n  {fix}").with_read_key("sheet")
    return sheets[(filled or list(sheets))[0]]


def _as_csv(file: InputFile, whole: bool) -> InputFile:
    def spell(value: Any) -> str:
        if isinstance(value, float):
            return str(value).replace(".", file.options.decimal_mark or ".")
        text = "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")
        if isinstance(value, datetime.datetime):
            return text.removesuffix(" 00:00:00")
        return text.replace("\n", _BREAK)

    # openpyxl raises errors of every type for a damaged file.
    with naming_damage(file.path, Exception), open_seekable(file.path) as opened:
        sheet = _sheet(file, opened)
        file.found["sheet"], rows, writer = sheet.title, _rows(sheet), csv.writer(text := io.StringIO())
        head = list(itertools.islice(rows, (file.options.header_row or 0) + 200))
        width = max([*map(len, head), len(file.options.columns or ())])
        for row in itertools.chain(head, rows if whole else ()):
            # Whatever lies to the right of the first rows becomes one cell under no name.
            cells = [*map(spell, row[:width]), *[""] * (width - len(row)), "".join(map(spell, row[width:]))]
            writer.writerow(cells[: width + whole] if any(cells) else [])
    given = {"delimiter": ",", "quote": '"', "escape": None}
    options = file.options.model_copy(update=given | {"columns": (c := file.options.columns) and [*c, ""]})
    table, data = InputFile(file.path, options, file.wanted), text.getvalue().encode()
    table.text = Text(file.path, "utf-8", open=lambda _: io.BufferedReader(io.BytesIO(data)))
    table.rejected = file.rejected
    return table
