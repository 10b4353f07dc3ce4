"""Cutting batches, and joining streams of them whose rows match by position."""

import dataclasses
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sparsefx.schemas.errors import SparsefxValueError

from .column import Batch


def count_rows(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def cut(batch: Batch, start: int, stop: int) -> Batch:
    """Some of the rows, copied, so that their buffers begin at their first row and hold no others."""
    if start == 0 and stop >= count_rows(batch):
        return batch
    return {
        name: dataclasses.replace(
            column,
            values=pa.concat_arrays([column.values[start:stop]]),
            positions=column.positions[start:stop],
        )
        for name, column in batch.items()
    }


def align(streams: Sequence[tuple[str, Iterator[Batch]]]) -> Iterator[Batch]:
    """Batches with the columns of all streams. Each stream comes with its name for an error."""
    held: list[Batch] = [{} for _ in streams]
    used, done, widths = [0] * len(streams), 0, set[int | None]()
    while True:
        for index, (_, stream) in enumerate(streams):
            if not held[index] or used[index] == count_rows(held[index]):
                held[index], used[index] = next((batch for batch in stream if count_rows(batch)), {}), 0
                widths |= {c.width or getattr(c.values.type, "list_size", None) for c in held[index].values()}
        left = [count_rows(batch) - start if batch else 0 for batch, start in zip(held, used, strict=True)]
        if not any(left):
            return
        if not (step := min(left)):
            longer = left.index(max(left))
            total = done + left[longer] + sum(map(count_rows, streams[longer][1]))
            fix = "A table's first line is its header, unless `read.columns` names its columns."
            if widths & {done, total}:
                fix = "One has as many columns as the other has rows: set `read.transpose`, or take it out."
            raise SparsefxValueError(
                f"{streams[longer][0]} has {total:,} rows, but {streams[left.index(0)][0]} has {done:,}.\n"
                f"  Rows match by position, so their numbers must be equal. {fix}"
            )
        pieces = [cut(batch, start, start + step) for batch, start in zip(held, used, strict=True)]
        yield {name: column for piece in pieces for name, column in piece.items()}
        used, done = [start + step for start in used], done + step
