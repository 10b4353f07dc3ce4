"""Parquet, with list columns and Spark ML's vectors."""

from collections.abc import Iterator, Sequence

import pyarrow.parquet as pq

from sparsefx.components.columns.arrays import make_column, numbered
from sparsefx.components.columns.column import Batch
from sparsefx.components.io.streams import BATCH_BYTES, BATCH_ROWS, check_unpacked_size, open_for_arrow
from sparsefx.components.sources.options import ReadOptions

# A dictionary-encoded column's stored size says little about its size in memory, so that is measured.
_TRIAL_ROWS = 16


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    with open_for_arrow(path) as file:
        return [name for name in pq.read_schema(file).names if not name.startswith("__index_level_")]


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    with open_for_arrow(path) as file:
        table = pq.ParquetFile(file, buffer_size=1 << 20, page_checksum_verification=True)
        done = 0
        for rows in table.iter_batches(_batch_rows(path, table, names), columns=names, use_threads=False):
            yield {name: make_column(name, rows[name], path, numbered(done, len(rows))) for name in names}
            done += len(rows)
        if done != table.metadata.num_rows:
            raise EOFError(f"it has {done:,} of its {table.metadata.num_rows:,} rows")


def _batch_rows(path: str, table: pq.ParquetFile, names: Sequence[str]) -> int:
    groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    check_unpacked_size(path, max((group.total_byte_size for group in groups), default=0))
    stored = sum(group.total_byte_size for group in groups) // max(table.metadata.num_rows, 1)
    trial = next(table.iter_batches(_TRIAL_ROWS, columns=names, use_threads=False), None)
    row_bytes = max(stored, trial.nbytes // len(trial) if trial else 1, 1)
    return min(max(BATCH_BYTES // row_bytes, 1), BATCH_ROWS)
