"""Arrow IPC (Feather) files, which is also how columns in memory are written down."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from .arrays import make_column, numbered
from .column import Batch
from .options import ReadOptions
from .streams import open_for_arrow

UNTYPED = {b"sparsefx.untyped": b"true"}
"""The metadata of a field whose strings spell values of mixed types."""


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    with open_for_arrow(path) as file:
        return pa.ipc.open_file(file).schema.names


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    with open_for_arrow(path) as file:
        reader, done = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)), 0
        untyped = {field.name for field in reader.schema if field.metadata == UNTYPED}
        for index in range(reader.num_record_batches):
            rows = reader.get_batch(index)
            rows.validate()
            positions = numbered(done, len(rows))
            if len(rows):
                yield {
                    name: make_column(name, rows[name], path, positions, untyped=name in untyped)
                    for name in names
                }
            done += len(rows)
