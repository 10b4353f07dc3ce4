"""Rows of a matrix whose entries come in any order, sorted through a temporary file."""

import bisect
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from sparsefx.components import limits
from sparsefx.components.columns.arrays import numbered, offsets_of, sparse_rows
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.io.streams import BATCH_BYTES, BATCH_ROWS
from sparsefx.schemas.errors import SparsefxValueError

from .formats.npy import MATRIX

BATCH_ENTRIES = BATCH_BYTES // 16

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rows, columns and values."""


def check_shape(path: str, rows: int, width: int) -> None:
    if not (0 <= rows <= limits.MATRIX_ROWS and 0 <= width < 1 << 63):
        raise SparsefxValueError(
            f"{path} declares {rows:,} rows and {width:,} columns; the limit is {limits.MATRIX_ROWS:,} "
            "rows.\n"
            "  Save it again, as several files if it is that large."
        )


def matrix_batch(
    path: str, start: int, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int
) -> Batch:
    rows = sparse_rows(indptr, indices, values)
    return {MATRIX: Column(MATRIX, rows, path, numbered(start, len(rows)), width=width)}


def rows_of_entries(
    path: str, chunks: Iterable[Entries], shape: tuple[int, int], dtype: np.dtype
) -> Iterator[Batch]:
    record = np.dtype([("row", np.int64), ("column", np.int64), ("value", dtype)], align=True)
    with tempfile.TemporaryFile() as file:
        ends = [0]
        for rows, columns, values in chunks:
            if len(rows) and not (rows.min() >= 0 and rows.max() < shape[0]):
                raise SparsefxValueError(
                    f"{path} has an entry outside its {shape[0]:,} rows.\n  Save it again."
                )
            order, run = np.argsort(rows, kind="stable"), np.zeros(len(rows), record)
            run["row"], run["column"], run["value"] = rows[order], columns[order], values[order]
            file.write(run.tobytes())
            ends.append(ends[-1] + len(run))
        file.flush()
        stored = np.memmap(file, record, "r") if ends[-1] else np.zeros(0, record)
        runs = np.split(stored, ends[1:-1])
        step = int(np.clip(BATCH_ENTRIES * shape[0] // max(ends[-1], 1), 1, BATCH_ROWS))
        for start in range(0, shape[0], step):
            stop = min(start + step, shape[0])
            cuts = [bisect.bisect_left(run["row"], stop) for run in runs]
            found = np.concatenate([run[:cut] for run, cut in zip(runs, cuts, strict=True)])
            runs = [run[cut:] for run, cut in zip(runs, cuts, strict=True)]
            found = found[np.argsort(found["row"], kind="stable")]
            indptr = offsets_of(np.bincount(found["row"] - start, minlength=stop - start))
            yield matrix_batch(path, start, indptr, found["column"], found["value"], shape[1])
