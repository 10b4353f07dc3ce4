"""Cutting and merging batches, and joining streams of them whose rows match by position."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from sparsefx.schemas.errors import SparsefxValueError

from .column import Batch, Column


class Stack:
    """The text cells of several columns, end to end, since each call of Arrow has a high fixed cost."""

    def __init__(self, columns: Mapping[str, pa.Array]) -> None:
        self._names, arrays = list(columns), list(columns.values()) or [pa.array([], pa.large_string())]
        self.cells = pa.concat_arrays(arrays) if len(arrays) > 1 else arrays[0]
        self._owners = np.repeat(np.arange(len(arrays)), list(map(len, arrays)))

    def having(self, cells: np.ndarray) -> set[str]:
        """The columns that have any of some cells, which are given as a mask or by their places."""
        return {self._names[n] for n in np.flatnonzero(np.bincount(self._owners[cells]))}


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


def merged(batches: Iterable[Batch], most_rows: int, most_bytes: int) -> Iterator[Batch]:
    """The same rows, with neighbours from different files in one batch where they are small and alike."""
    held: list[Batch] = []
    rows = size = 0
    for batch in batches:
        more_rows, more_size = count_rows(batch), sum(column.values.nbytes for column in batch.values())
        fits = rows + more_rows <= most_rows and size + more_size <= most_bytes
        if held and not (fits and all(_can_follow(held[-1][name], batch[name]) for name in batch)):
            yield _joined(held)
            held, rows, size = [], 0, 0
        held.append(batch)
        rows, size = rows + more_rows, size + more_size
    if held:
        yield _joined(held)


def _can_follow(column: Column, following: Column) -> bool:
    """Whether two files' rows can share a column. A matrix without a stated width is judged by itself."""
    differing = dict.fromkeys(("values", "path", "positions"))
    is_alike = column.values.type == following.values.type and not (column.is_sparse and column.width is None)
    is_next_file = column.path != following.path and not column.working_folder
    return is_alike and is_next_file and vars(column) | differing == vars(following) | differing


def _joined(batches: list[Batch]) -> Batch:
    def join(columns: list[Column]) -> Column:
        added = np.cumsum([0, *(column.positions[-1] for column in columns[:-1])]).tolist()
        return dataclasses.replace(
            columns[0],
            values=pa.concat_arrays([column.values for column in columns]),
            positions=np.concatenate([part.positions + n for part, n in zip(columns, added, strict=True)]),
            later_files=[(n, part.path) for part, n in zip(columns[1:], added[1:], strict=True)],
        )

    return batches[0] if len(batches) == 1 else {n: join([batch[n] for batch in batches]) for n in batches[0]}


def align(streams: Sequence[tuple[str, Iterator[Batch]]]) -> Iterator[Batch]:
    """Joins streams row by row, into batches with the columns of all. Each has a name for errors."""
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
            ).with_read_key("transpose" if widths & {done, total} else "columns")
        pieces = [cut(batch, start, start + step) for batch, start in zip(held, used, strict=True)]
        yield {name: column for piece in pieces for name, column in piece.items()}
        used, done = [start + step for start in used], done + step
