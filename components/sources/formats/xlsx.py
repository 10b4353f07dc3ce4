"""Excel workbooks. A sheet is a table as people save it, so it is spelled out and read as a CSV is."""

import csv
import dataclasses
import datetime
import functools
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
from openpyxl.worksheet.formula import ArrayFormula, DataTableFormula

from sparsefx.components import limits
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.io import files
from sparsefx.components.io.decoding import Text
from sparsefx.components.io.streams import naming_damage, open_seekable
from sparsefx.components.sources.dialect import Dialect, sniff
from sparsefx.components.sources.input_file import InputFile
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

from . import delimited

# A sheet holds no control characters. These stand for a line feed and a carriage return, so that lines are
# rows; for a formula with no result; for a number's decimal mark; and for the end of a cell.
_LF, _CR, _NO_RESULT, _POINT, _END = "\x1e\x1d\x1a\x1b\x1f"
_BREAKS, _AS_TYPED = str.maketrans("\n\r", _LF + _CR), str.maketrans(_LF + _CR, "\n\r")
_ESCAPED = re.compile(r"_x00(0[1-9A-Fa-f]|1[0-9])_")


def dialect(file: InputFile) -> Dialect:
    return sniff(_as_csv(file, whole=False))


def names(file: InputFile) -> list[str]:
    return [name.translate(_AS_TYPED) for name in dialect(file).names if name]


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    table = _as_csv(file, whole=True)
    for batch in delimited.Table(table, [name.translate(_BREAKS) for name in names], "row").batches():
        yield {name: _as_typed(name, column) for name, column in zip(names, batch.values(), strict=True)}
    file.found |= {key: table.found[key] for key in ("header", "spaced")}


def _as_typed(name: str, column: Column) -> Column:
    values = pc.replace_substring(pc.replace_substring(column.values, _LF, "\n"), _CR, "\r")
    column = dataclasses.replace(column, name=name, values=values)
    if (row := pc.index(values, pa.scalar(_NO_RESULT, values.type)).as_py()) >= 0:
        fix = "Open the workbook in a spreadsheet program, recalculate it, and save it."
        column.fail(row, "holds a formula whose result the workbook does not store.", fix)
    return column


def _rows(sheet: Any, values_only: bool = True) -> Iterator[tuple[Any, ...]]:
    # Many programs state a wrong size, at which openpyxl would stop. Excel's own has 2^20 rows.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(values_only=values_only)):
        if number > 1 << 20:
            raise ValueError("a sheet has more rows than Excel allows")
        yield row


def _settings(path: str, opened: IO[bytes]) -> bytes:
    """The XML that describes a workbook as a whole. One that cannot be read is refused here."""
    archive = zipfile.ZipFile(opened)
    if not (member := next((name for name in archive.namelist() if name.endswith("workbook.xml")), None)):
        raise SparsefxValueError(f"{path} is a zip, but no .xlsx.\n  Unpack it, or save the sheet as CSV.")
    if sum(info.file_size for info in archive.infolist()) > limits.WHOLE_FILE_BYTES:
        limit = f"the limit of {limits.WHOLE_FILE_BYTES >> 20} MB for a workbook"
        raise SparsefxValueError(f"{path} unpacks to more than {limit}.\n  Save the sheet as CSV or Parquet.")
    if b"purl.oclc.org/ooxml/spreadsheetml" in (settings := archive.read(member)):
        raise SparsefxValueError(f"{path} is Strict Open XML.\n  Save it as an ordinary workbook, or as CSV.")
    return settings


def _choose(path: str, book: Any, name: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name and name not in sheets:
        problem = f"{path} has no sheet {quote(name)}.\n  {suggest(name, sheets)}"
        raise SparsefxValueError(problem).with_read_key("sheet")
    visible = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
    filled = [name] if name else [n for n in visible if any(set(row) - {None} for row in _rows(sheets[n]))]
    if len(filled) > 1:
        fix = f"Set `read.sheet`. {suggest('', filled)}"
        raise SparsefxValueError(f"{path} has several sheets.\n  {fix}").with_read_key("sheet")
    return sheets[(filled or visible)[0]]


def _spell(value: Any) -> str:
    if isinstance(value, float):
        return str(value).replace(".", _POINT)
    if isinstance(value, ArrayFormula | DataTableFormula):
        return "="
    if not isinstance(value, str):
        text = "" if value is None else str(value)
        return text.removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else text
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    text = _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "_x00" in text else text
    return text.replace("\n", _LF).replace("\r", _CR)


def _result(spelled: str, cell: Any, is_stale: bool) -> str:
    # An empty text is stored as no value with the type of a text. XlsxWriter stores 0 for every formula.
    is_absent = cell.data_type != "str" if cell.value is None else is_stale and cell.value == 0
    return _NO_RESULT if spelled.startswith("=") and is_absent else _spell(cell.value)


@functools.lru_cache(3)
def _sheet(path: str, stamp: Any, name: str | None) -> tuple[str, list[str]]:
    """A sheet's title and rows. They are cached by the file's `stamp`, since parsing is slow and repeated."""
    # openpyxl raises errors of every type for a damaged file.
    with naming_damage(path, Exception), open_seekable(path, for_arrow=False) as opened:
        is_stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', _settings(path, opened)))
        load = functools.partial(openpyxl.load_workbook, opened, read_only=True, keep_links=False)
        sheet = _choose(path, load(), name)
        rows = [_END.join(map(_spell, row)) for row in _rows(sheet)]
        # openpyxl gives the formulas or their results, but not both.
        if any(row.startswith("=") or _END + "=" in row for row in rows):
            for number, cells in enumerate(_rows(load(data_only=True)[sheet.title], values_only=False)):
                pairs = zip(rows[number].split(_END), cells, strict=False)
                rows[number] = _END.join(_result(spelled, cell, is_stale) for spelled, cell in pairs)
    return sheet.title, rows


def _as_csv(file: InputFile, whole: bool) -> InputFile:
    file.found["sheet"], rows = _sheet(file.path, files.stamp(file.path), file.options.sheet)
    head, writer = rows[: (file.options.header_row or 0) + 200], csv.writer(text := io.StringIO())
    width = max([*(row.count(_END) + 1 for row in head), len(file.options.columns or ())])
    for row in rows if whole else head:
        given = row.replace(_POINT, file.options.decimal_mark or ".").split(_END)
        # Whatever lies to the right of the first rows becomes one cell under no name.
        cells = [*given[:width], *[""] * (width - len(given)), "".join(given[width:])]
        writer.writerow(cells[: width + whole] if any(cells) else [])
    stated = {"delimiter": ",", "quote": '"', "escape": None}
    options = file.options.model_copy(update=stated | {"columns": (c := file.options.columns) and [*c, ""]})
    table, data = InputFile(file.path, options, file.wanted), text.getvalue().encode()
    table.text = Text(file.path, "utf-8", open=lambda _: io.BufferedReader(io.BytesIO(data)))
    table.rejected = file.rejected
    return table
