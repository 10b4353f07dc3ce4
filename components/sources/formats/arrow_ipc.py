"""Arrow IPC (Feather) files, which is also how columns in memory are written down."""

import os
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sparsefx.components.columns.arrays import make_column, numbered
from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.staging import UNTYPED, WORKING_FOLDER
from sparsefx.components.io.streams import open_for_arrow
from sparsefx.components.sources.options import ReadOptions


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    with open_for_arrow(path) as file:
        return pa.ipc.open_file(file).schema.names


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    with open_for_arrow(path) as file:
        reader, done = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)), 0
        untyped = {field.name for field in reader.schema if field.metadata == UNTYPED}
        folder = (reader.schema.metadata or {}).get(WORKING_FOLDER)
        working_folder = None if folder is None else os.fsdecode(folder)
        for index in range(reader.num_record_batches):
            rows = reader.get_batch(index)
            rows.validate()
            positions = numbered(done, len(rows))
            if len(rows):
                yield {
                    name: make_column(
                        name,
                        rows[name],
                        path,
                        positions,
                        untyped=name in untyped,
                        working_folder=working_folder,
                    )
                    for name in names
                }
            done += len(rows)
