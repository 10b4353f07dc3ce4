"""Tables of predictions as one Parquet, JSON Lines or CSV file, written as they come."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sparsefx.components.columns.arrays import is_text
from sparsefx.components.io import files
from sparsefx.components.records.folder import writing_to
from sparsefx.schemas.errors import SparsefxValueError, quote

Writer = Callable[[Iterator[pa.Table], IO[bytes]], None]

_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r\n]"
_NUMBER = r"^[+\-][0-9.,]+([eE][+\-]?[0-9]+)?$"


def _parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            try:
                writer.write_table(table.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                name = next(a.name for a, b in zip(first.schema, table.schema, strict=True) if a != b)
                raise SparsefxValueError(
                    f"column {quote(name)} changes its type in later rows.\n  Write .jsonl or .csv."
                ) from None


def _jsonl(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    for table in tables:
        frame = table.to_pandas(integer_object_nulls=True)
        file.write(
            frame.to_json(orient="records", lines=True, double_precision=15, force_ascii=False).encode()
        )


def _csv(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    for number, table in enumerate(tables):
        names = _as_cells(pa.array(table.column_names)).to_pylist()
        cells = pa.table([_as_cells(column) for column in table.columns], names)
        pyarrow.csv.write_csv(cells, file, pyarrow.csv.WriteOptions(include_header=not number))


def _as_cells(values: pa.Array) -> pa.Array:
    """Lists as JSON, and an apostrophe before text that a spreadsheet would run."""
    if pa.types.is_nested(values.type):
        rows = values.to_pylist()
        return pa.array(
            [None if row is None else json.dumps(row, ensure_ascii=False) for row in rows], pa.string()
        )
    if not is_text(values.type):
        return values
    text = values.cast(pa.string())
    is_formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


_WRITERS: dict[str, Writer] = {".parquet": _parquet, ".jsonl": _jsonl, ".csv": _csv}


def writer_of(path: str) -> Writer:
    if (writer := _WRITERS.get(os.path.splitext(path)[1].lower())) is None or files.is_dir(path):
        raise SparsefxValueError(f"{path} cannot hold predictions.\n  Name a .parquet, .jsonl or .csv file.")
    return writer


def write_predictions(tables: Iterator[pa.Table], path: str) -> int:
    """Writes the whole file or none, and returns its number of rows."""
    rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for table in tables:
            rows += len(table)
            yield table

    with writing_to(path), files.writing(path) as file:
        writer_of(path)(counted(), file)
    return rows
