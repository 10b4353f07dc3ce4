"""Parquet, with list columns and Spark ML's vectors."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparsefx.components.columns.arrays import plain, to_numpy
from sparsefx.components.columns.column import Batch
from sparsefx.components.io import spans as io_spans
from sparsefx.components.io.spans import Span
from sparsefx.components.io.streams import BATCH_ROWS, batch_bytes, check_unpacked_size, open_seekable
from sparsefx.components.sources.input_file import InputFile

from .arrow_ipc import LARGEST_BATCH, batches_of


def names(file: InputFile) -> list[str]:
    with open_seekable(file.path) as opened:
        return [name for name in pq.read_schema(opened).names if not name.startswith("__index_level_")]


def spans(file: InputFile) -> list[Span]:
    """Divides a file into runs of whole row groups."""
    with open_seekable(file.path) as opened:
        metadata = pq.read_metadata(opened)
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    sizes, rows = (
        np.cumsum([0, *(getattr(g, key) for g in groups)]) for key in ("total_byte_size", "num_rows")
    )
    starts = np.unique(sizes[:-1] // io_spans.SPAN_BYTES, return_index=True)[1].tolist()
    ends = itertools.pairwise([*starts, len(groups)])
    return [Span(start, stop, int(rows[start]), stop == len(groups)) for start, stop in ends]


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    with open_seekable(file.path) as opened:
        reader = functools.partial(
            pq.ParquetFile, opened, buffer_size=1 << 20, page_checksum_verification=True
        )
        table = reader(coerce_int96_timestamp_unit="us")
        groups = range(file.span.start, file.span.stop) if file.span else range(table.num_row_groups)
        stored = [table.metadata.row_group(n).total_byte_size for n in groups]
        rows = (
            sum(table.metadata.row_group(n).num_rows for n in groups)
            if file.span
            else table.metadata.num_rows
        )
        check_unpacked_size(file.path, max(stored, default=0))
        step = max(LARGEST_BATCH // _longest_row(opened, table, names, groups), 1)
        trial = next(table.iter_batches(min(step, 16), list(groups), columns=names, use_threads=False), None)
        row_bytes = max(sum(stored) // max(rows, 1), trial.nbytes // len(trial) if trial else 1, 1)
        size = min(max(batch_bytes(len(names)) // row_bytes, 1), BATCH_ROWS)
        stream = table.iter_batches(min(step, size), list(groups), columns=names, use_threads=False)
        if old := list(_leaves(table, names, "INT96")):
            fine = reader().iter_batches(min(step, size), list(groups), columns=old, use_threads=False)
            stream = map(_exact_times, stream, fine)
        yield from batches_of(file, _joined(stream, size, rows))


def _leaves(table: pq.ParquetFile, names: Sequence[str], physical_type: str) -> dict[str, int]:
    """The named columns that are stored as that type, each with its place in the file."""
    wanted, leaves = set(names), enumerate(table.schema)
    return {leaf.path: n for n, leaf in leaves if leaf.path in wanted and leaf.physical_type == physical_type}


def _longest_row(opened: Any, table: pq.ParquetFile, names: Sequence[str], groups: range) -> int:
    """The most bytes that a row can take once dictionaries are decoded, which the stored size hides."""
    texts = _leaves(table, names, "BYTE_ARRAY")
    coded = pq.ParquetFile(opened, metadata=table.metadata, read_dictionary=list(texts), buffer_size=1 << 20)
    longest = 1
    for index in groups:
        chunks = {name: table.metadata.row_group(index).column(n) for name, n in texts.items()}
        some = [
            n
            for n, c in chunks.items()
            if c.has_dictionary_page and c.num_values * c.total_uncompressed_size > 16 * LARGEST_BATCH
        ]
        first = next(coded.iter_batches(1, [index], some, use_threads=False), ()) if some else ()
        dictionaries = [values.dictionary for values in first if pa.types.is_dictionary(values.type)]
        longest = max(longest, sum(pc.max(pc.binary_length(words)).as_py() or 0 for words in dictionaries))
    return longest


def _joined(stream: Iterator[pa.RecordBatch], size: int, total: int) -> Iterator[pa.RecordBatch]:
    """Batches of `size` rows, or fewer where they grow large."""
    held, done = None, 0
    for rows in stream:
        held, done = pa.concat_tables([held, pa.table(rows)]) if held else pa.table(rows), done + len(rows)
        while held and (len(held) >= size or held.nbytes > LARGEST_BATCH or done == total):
            yield from held[:size].combine_chunks().to_batches()
            held = held[size:]
    if done != total:
        raise EOFError(f"it has {done:,} of its {total:,} rows")


def _exact_times(rows: pa.RecordBatch, fine: pa.RecordBatch) -> pa.RecordBatch:
    """INT96 times as text. Nanoseconds reach only from 1677 to 2262, and microseconds lose digits."""
    for name, nanos in zip(fine.column_names, fine.columns, strict=True):
        micros, turn = to_numpy(rows[name].cast(pa.int64()), 0), (1 << 64) // 1000
        # Arrow writes a time before 1970 so that, in microseconds, it is read 2^64 nanoseconds late.
        rest = to_numpy(nanos.cast(pa.int64()), 0) - micros * 1000
        micros = micros - turn * (abs(micros) > turn // 2) * (
            (rest == 616) | (rest > 0) & (micros > 0) & (micros <= turn)
        )
        far = plain(pa.array(micros, pa.timestamp("us")))
        text = pc.if_else(abs(micros) < turn // 2, plain(nanos), far)
        rows = rows.set_column(rows.column_names.index(name), name, text)
    return rows
