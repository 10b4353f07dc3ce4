"""A batch as a file, so that a source is parsed once however many passes follow."""

import dataclasses
import json
from collections.abc import Sequence

import pyarrow as pa

from sparsefx.components.io import files

from .column import Batch, Column

UNTYPED = {b"sparsefx.untyped": b"true"}
"""In a file of columns from memory: the metadata of a field whose strings spell values of mixed types."""

WORKING_FOLDER = b"sparsefx.working_folder"
"""In such a file's metadata: the key of the folder in which it was written down."""

_DETAILS = [field.name for field in dataclasses.fields(Column) if field.name not in ("values", "positions")]


def save_batch(path: str, batch: Batch) -> None:
    """Writes one Arrow IPC file, with two fields for each column: its values and its positions."""
    arrays = [array for column in batch.values() for array in (column.values, pa.array(column.positions))]
    details = {key: {name: getattr(column, name) for name in _DETAILS} for key, column in batch.items()}
    rows = pa.record_batch(
        arrays, [str(n) for n in range(len(arrays))], metadata={"columns": json.dumps(details, default=int)}
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, rows.schema) as writer:
        writer.write_batch(rows)
    files.write_bytes(path, sink.getvalue())


def load_batch(path: str, columns: Sequence[str] | None = None) -> Batch:
    """Those of `columns` that the batch has, or all. The others are not read from a local file."""
    with pa.BufferReader(files.read_bytes(path)) if files.is_url(path) else pa.memory_map(path) as source:
        rows = pa.ipc.open_file(source).get_batch(0)
    details = json.loads(rows.schema.metadata[b"columns"])
    return {
        key: Column(values=rows.column(2 * n), positions=rows.column(2 * n + 1).to_numpy(), **details[key])
        for n, key in enumerate(details)
        if columns is None or key in columns
    }
