"""Tables of predictions as one Parquet, JSON Lines or CSV file, written as they come."""

import base64
import contextlib
import json
import math
import os
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sparsefx.components.columns.arrays import is_number, is_text
from sparsefx.components.io import files
from sparsefx.components.records.folder import check_ours, writing_to
from sparsefx.schemas.errors import SparsefxValueError


class Writer(NamedTuple):
    write: Callable[[Iterator[pa.Table], IO[bytes]], None]
    score_bytes: int
    """The most bytes of scores a table. Text is ten times as large, and Parquet pays for each table."""


_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r\n]"
_NUMBER = r"^[+\-][0-9.,]+([eE][+\-]?[0-9]+)?$"


def _parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for table in tables:
            if writer is None:
                # Scores hardly repeat, and Parquet holds every column's statistics in memory to the end.
                others = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
                writer = pyarrow.parquet.ParquetWriter(
                    file, table.schema, use_dictionary=others, write_statistics=others
                )
                stack.enter_context(writer)
            writer.write_table(table)
            del table  # Frees it before the next one is made.


def _jsonl(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    for rows in tables:
        parts: list[Any] = []
        for name, values in zip(rows.column_names, rows.columns, strict=True):
            parts += [f"{',' if parts else '{'}{_json(name)}:", _as_json(values.combine_chunks())]
        lines = pc.binary_join_element_wise(
            *parts, "}\n", "", null_handling="replace", null_replacement="null"
        )
        file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _as_json(values: pa.Array) -> pa.Array:
    """Each cell as JSON, with every digit that it has. JSON has no NaN and no infinity, so those are null."""
    if pa.types.is_floating(values.type):
        text = pc.if_else(pc.is_finite(values), values, None).cast(pa.string())
        return pc.if_else(
            pc.utf8_is_digit(pc.ascii_ltrim(text, "-")), pc.binary_join_element_wise(text, ".0", ""), text
        )
    if is_number(values.type) or pa.types.is_decimal(values.type):
        return values.cast(pa.string())
    return pa.array([None if cell is None else _json(cell) for cell in values.to_pylist()], pa.string())


def _json(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


def _plain(value: Any) -> Any:
    """A cell as a value that JSON can hold. Bytes that are no text are written as TF Serving writes them."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(value).decode()}
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _csv(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    for number, rows in enumerate(tables):
        names = _as_cells(pa.array(rows.column_names)).to_pylist()
        cells = pa.table([_as_cells(column) for column in rows.columns], names)
        pyarrow.csv.write_csv(cells, file, pyarrow.csv.WriteOptions(include_header=not number))


def _as_cells(values: pa.Array) -> pa.Array:
    """Lists as JSON, and an apostrophe before text that a spreadsheet would run."""
    if pa.types.is_nested(values.type):
        return _as_json(values)
    if not is_text(values.type):
        return values
    text = values.cast(pa.string())
    is_formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


PARQUET = Writer(_parquet, 256 << 20)
_WRITERS = {".parquet": PARQUET, ".jsonl": Writer(_jsonl, 16 << 20), ".csv": Writer(_csv, 16 << 20)}


def writer_of(path: str) -> Writer:
    if (writer := _WRITERS.get(os.path.splitext(path)[1].lower())) is None or files.is_dir(path):
        raise SparsefxValueError(f"{path} cannot hold predictions.\n  Name a .parquet, .jsonl or .csv file.")
    return writer


def check_folder(path: str | None) -> None:
    """Refuses what cannot take the parts that Beam's workers write. Spark's habit of `x.parquet/` is fine."""
    if path is None or _WRITERS.get(os.path.splitext(path)[1].lower(), PARQUET) is not PARQUET:
        raise SparsefxValueError(
            "With Beam's arguments, `predict` writes a folder of Parquet parts.\n"
            '  Name one, as in `out="predictions"` or `--out predictions`.'
        )
    check_ours(path, "predict")


def write_predictions(tables: Iterator[pa.Table], path: str) -> None:
    """Writes the whole file or none. Through a link, it writes the file that the link names."""
    write, path = writer_of(path).write, path if files.is_url(path) else os.path.realpath(path)
    files.remove_partials(path)
    with writing_to(path), files.writing(path) as file:
        write(tables, file)
