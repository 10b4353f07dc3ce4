"""A batch as a file, so that a source is parsed once however many passes follow."""

import dataclasses
import functools
import json
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefx.components.io import files

from .column import Batch, Column

UNTYPED = {b"sparsefx.untyped": b"true"}
"""In a file of columns from memory: the metadata of a field whose strings spell values of mixed types."""

WORKING_FOLDER = b"sparsefx.working_folder"
"""In the metadata of such a file: the key of the working folder at the time that it was written."""

_DETAILS = [field.name for field in dataclasses.fields(Column) if field.name not in ("values", "positions")]


def write_arrow(path: str, rows: pa.RecordBatch, compression: str | None = None) -> None:
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(sink := pa.BufferOutputStream(), rows.schema, options=options) as writer:
        writer.write_batch(rows)
    files.write_bytes(path, sink.getvalue())


def read_arrow(path: str) -> pa.RecordBatch:
    with pa.BufferReader(files.read_bytes(path)) if files.is_url(path) else pa.memory_map(path) as source:
        return pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(0)


def save_batch(path: str, batch: Batch, compression: str | None = None) -> None:
    """Writes one Arrow IPC file. It has a field for each column's values, and then for their positions."""
    arrays, details, last = [column.values for column in batch.values()], dict[str, Any](), np.zeros(0)
    for key, column in batch.items():
        # The columns of one file have the same positions.
        if not details or not np.array_equal(last, column.positions):
            arrays.append(pa.array(last := column.positions))
        details[key] = {name: getattr(column, name) for name in _DETAILS} | {"positions": len(arrays) - 1}
    metadata = {"columns": json.dumps(details, default=int)}
    rows = pa.record_batch(arrays, [str(n) for n in range(len(arrays))], metadata=metadata)
    write_arrow(path, rows, compression)


def as_batch(rows: pa.RecordBatch) -> Batch:
    """The batch that `save_batch` wrote, from what `read_arrow` gives for it or from some of those rows."""
    positions, batch = functools.cache(lambda n: rows.column(n).to_numpy()), {}
    for n, (key, details) in enumerate(json.loads(rows.schema.metadata[b"columns"]).items()):
        batch[key] = Column(values=rows.column(n), positions=positions(details.pop("positions")), **details)
    return batch
