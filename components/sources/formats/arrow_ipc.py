"""Arrow's IPC files (Feather) and streams. Columns in memory are written down as such files too."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import is_text, make_column, period_starts, to_numpy
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.staging import UNTYPED, WORKING_FOLDER
from sparsefx.components.io.streams import BATCH_BYTES, batch_bytes, open_seekable
from sparsefx.components.sources.input_file import InputFile
from sparsefx.schemas.errors import SparsefxValueError

LARGEST_BATCH = 16 * BATCH_BYTES
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def _open(file: InputFile, opened: Any) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    options, is_stream = pa.ipc.IpcReadOptions(use_threads=False), opened.read(6) != b"ARROW1"
    opened.seek(-8, os.SEEK_END)
    if is_stream and opened.read(8) != _END_OF_STREAM:
        raise SparsefxValueError(
            f"{file.path} lacks the mark that ends an Arrow stream, so it may be cut short.\n"
            "  Copy it again, or write it again and close its writer."
        )
    opened.seek(0)
    reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(opened, options=options)
    if (folder := (reader.schema.metadata or {}).get(WORKING_FOLDER)) is not None:
        file.working_folder = os.fsdecode(folder)
    return reader.schema, reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))


def names(file: InputFile) -> list[str]:
    with open_seekable(file.path) as opened:
        return _open(file, opened)[0].names


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    with open_seekable(file.path) as opened:
        yield from batches_of(file, (rows.select(names) for rows in _open(file, opened)[1]))


def batches_of(file: InputFile, stream: Iterator[pa.RecordBatch]) -> Iterator[Batch]:
    """Arrow's batches as ours. A batch that would swell when its dictionaries are decoded is cut first."""

    def convert(whole: pa.RecordBatch, some: Column) -> Batch:
        rows = whole if len(some) == len(whole) else whole.take(some.values)
        make = functools.partial(
            make_column, path=file.path, positions=some.positions, working_folder=file.working_folder
        )
        return {
            f.name: make(f.name, _values(f, rows[f.name]), untyped=f.metadata == UNTYPED) for f in rows.schema
        }

    done = file.span.before if file.span else 0
    for whole in filter(len, stream):
        whole.validate()
        sizes = np.zeros(len(whole), np.int64)
        for values in whole.columns:
            if pa.types.is_dictionary(values.type) and is_text(values.type.value_type):
                values.validate(full=True)
                sizes += to_numpy(pc.binary_length(values.dictionary).take(values.indices), 0)
        pieces = (
            sizes.cumsum() // batch_bytes(whole.num_columns) if sizes.sum() > LARGEST_BATCH else sizes[:0]
        )
        for rows in np.split(np.arange(len(whole)), np.flatnonzero(np.diff(pieces)) + 1):
            places = Column("", pa.array(rows), file.path, done + rows + 1)
            yield file.parsed(places, functools.partial(convert, whole))
        done += len(whole)


def _values(field: pa.Field, values: pa.Array) -> pa.Array:
    """A field's values, with Periods as times. Until pandas registers that type, only metadata names it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return period_starts(values.storage, field.type.__arrow_ext_serialize__())
    is_period = (stored := field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period"
    return period_starts(values, stored[b"ARROW:extension:metadata"]) if is_period else values
