"""TFRecord files of tf.Examples, read without TensorFlow."""

import struct
from collections.abc import Iterator, Sequence

import google_crc32c
import numpy as np
import pyarrow as pa

from sparsefx.components import limits
from sparsefx.schemas.errors import SparsefxValueError, printable

from .arrays import make_column, numbered, to_numpy, unnest
from .column import Batch
from .options import ReadOptions
from .streams import BATCH_BYTES, BATCH_ROWS, open_unpacked, refuse_long

_INDICES, _VALUES = "$sparse_indices_0", "$sparse_values"


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def starts_with_record(head: bytes) -> bool:
    return head[8:12] == _checksum(head[:8])


def _records(path: str) -> Iterator[list[bytes]]:
    records: list[bytes] = []
    size = count = 0
    with open_unpacked(path) as file:
        while head := file.read(12):
            count += 1
            length = int.from_bytes(head[:8], "little") if starts_with_record(head) else None
            if length is not None and length > limits.CELL_BYTES:
                refuse_long(f"{path}, record {count}", "the record")
            record = file.read(length or 0)
            if length is None or file.read(4) != _checksum(record):
                raise SparsefxValueError(
                    f"{path}, record {count}: the record is damaged or cut short.\n"
                    "  Copy or write the file again."
                )
            records.append(record)
            size += length
            if size >= BATCH_BYTES or len(records) == BATCH_ROWS:
                yield records
                records, size = [], 0
    if records:
        yield records


def _decoded(path: str) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """Each batch's number of rows, and its lists by name."""
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    for records in _records(path):
        try:
            lists = ExamplesToRecordBatchDecoder().DecodeBatch(records)
        except (RuntimeError, ValueError) as error:
            raise SparsefxValueError(
                f"{path} does not hold tf.Examples of one schema: {printable(str(error)[:160])}\n"
                "  Write each feature with the same type in every record."
            ) from None
        if not lists.num_columns and any(len(record) > 2 for record in records):
            raise SparsefxValueError(
                f"{path} holds records that are not tf.Examples.\n  Write it as tf.Examples."
            )
        yield len(records), dict(zip(lists.column_names, lists.columns, strict=True))


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    found: set[str] = set()
    for _, lists in _decoded(path):
        found.update(lists)
        if found and not thorough:
            break
    for name in [name.removesuffix(_VALUES) for name in found if name.endswith(_VALUES)]:
        if name + _INDICES in found and name + "$sparse_indices_1" not in found:
            found = found - {name + _INDICES, name + _VALUES} | {name}
    return sorted(found)


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    done = 0
    for rows, lists in _decoded(path):
        positions = numbered(done, rows)
        yield {
            name: make_column(name, _values(name, lists, rows), path, positions, unit="record")
            for name in names
        }
        done += rows


def _values(name: str, lists: dict[str, pa.Array], rows: int) -> pa.Array:
    if name + _VALUES in lists or name + _INDICES in lists:
        empty = pa.scalar([], pa.large_list(pa.int64()))
        indices = lists.get(name + _INDICES, pa.nulls(rows))
        # A null would mark a dense vector.
        indices = pa.repeat(empty, rows) if indices.type == pa.null() else indices.fill_null([])
        return pa.StructArray.from_arrays(
            [indices, lists.get(name + _VALUES, pa.nulls(rows))], ["indices", "values"]
        )
    values = lists.get(name, pa.nulls(rows))
    if values.type == pa.null() or to_numpy(values.value_lengths(), 0).max() > 1:
        return values
    indptr, items = unnest(values)
    return items.take(pa.array(indptr[:-1], mask=np.diff(indptr) == 0))
