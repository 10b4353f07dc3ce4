"""TFRecord files of tf.Examples, read without TensorFlow."""

import io
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sparsefx.components.columns.arrays import make_column, numbered, single
from sparsefx.components.columns.column import Batch
from sparsefx.components.io.framing import checked_records, starts_with_record
from sparsefx.components.io.streams import BATCH_BYTES, BATCH_ROWS, open_unpacked
from sparsefx.components.sources.input_file import InputFile
from sparsefx.schemas.errors import SparsefxValueError, printable
from sparsefx.schemas.list_names import feature_of_values, sparse_list_names


def _records(path: str) -> Iterator[list[bytes]]:
    records: list[bytes] = []
    size = 0
    with open_unpacked(path) as file:
        head = file.peek(12)  # type: ignore[attr-defined]
        # TensorFlow's ZLIB option writes a bare zlib stream, which Arrow's gzip codec reads too.
        zlib = head.startswith(b"x") and not starts_with_record(head)
        stream = io.BufferedReader(pa.CompressedInputStream(file, "gzip")) if zlib else file
        for record in checked_records(stream, path):
            records.append(record)
            size += len(record)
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


def names(file: InputFile) -> list[str]:
    seen: set[str] = set()
    for _, lists in _decoded(file.path):
        seen.update(lists)
        if seen and file.has_wanted([*seen, *map(feature_of_values, seen)]):
            break
    for name in {feature_of_values(name) for name in seen}:
        parts = set(sparse_list_names(name))
        if parts <= seen and not set(sparse_list_names(name, 2)) <= seen:
            seen = seen - parts | {name}
    return sorted(seen)


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    done = 0
    for rows, lists in _decoded(file.path):
        positions = numbered(done, rows)
        yield {
            name: make_column(name, _values(name, lists, rows), file.path, positions, unit="record")
            for name in names
        }
        done += rows


def _values(name: str, lists: dict[str, pa.Array], rows: int) -> pa.Array:
    index_list, value_list = sparse_list_names(name)
    if value_list in lists or index_list in lists:
        empty = pa.scalar([], pa.large_list(pa.int64()))
        indices = lists.get(index_list, pa.nulls(rows))
        # A null would mark a dense vector.
        indices = pa.repeat(empty, rows) if indices.type == pa.null() else indices.fill_null([])
        return pa.StructArray.from_arrays(
            [indices, lists.get(value_list, pa.nulls(rows))], ["indices", "values"]
        )
    values = lists.get(name, pa.nulls(rows))
    return values if values.type == pa.null() else single(values)
