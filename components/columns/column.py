"""The one form in which data leaves a reader: Arrow values that remember where they came from."""

import bisect
import dataclasses
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import pyarrow as pa

from sparsefx.schemas.errors import SparsefxValueError, quote


class BadRow(SparsefxValueError):
    """A fault of one row, which `read: {bad_rows: skip}` passes over."""

    place: str
    cause: str
    position: int
    column: str

    @classmethod
    def at(cls, place: str, cause: str, fix: str, position: int, column: str = "") -> "BadRow":
        # A runner rebuilds an error from its message alone, so the constructor can take nothing else.
        error = cls(f"{place}: {cause}\n  {fix}")
        error.place, error.cause, error.position, error.column = place, cause, int(position), column
        return error

    @classmethod
    def of_line(cls, place: str, line: str, cause: str, fix: str, position: int) -> "BadRow":
        """For a whole line, which fills the `{}` in `cause`.

        Only the message shows the line. The stored cause does not, since a line may hold unused columns.
        """
        # The line is shown in backticks, since it may well hold quotes.
        error = cls.at(place, cause.format(f"`{quote(line)[1:-1]}`"), fix, position)
        error.cause = cause.format("the row")
        return error


@dataclasses.dataclass(frozen=True)
class Column:
    """Consecutive rows of one column of one file, or of several that are alike.

    `values` holds large strings, large binaries, numbers, booleans or times; large lists; nested
    fixed-size lists, for rows of an array; or, for rows of a sparse matrix, a struct of the two
    large lists `indices` (int64) and `values`.
    """

    name: str
    values: pa.Array
    path: str
    positions: np.ndarray
    """Each row's number in the file, from 1, counted in `unit`s."""
    unit: str = "row"
    untyped: bool = False
    """Whether the strings are cells of a format without types, such as CSV, and so may spell numbers."""
    decimal: str = "."
    thousands: str | None = None
    """The decimal mark and the thousands separator of numbers that are written as strings."""
    measure: tuple[str, str] | None = None
    """For parsed numbers, their `Unit`. For parsed times, a `Unit` named after the zone of their type."""
    width: int | None = None
    """A sparse matrix's width, where the file states one."""
    base_unknown: bool = False
    """Whether sparse indices are as the file wrote them, and so may count from 0 or from 1."""
    working_folder: str | None = None
    """For a column that came from memory: where a relative path in a cell starts."""
    later_files: Sequence[tuple[int, str]] = dataclasses.field(default_factory=list)
    """The files that follow `path`, each with what was added to its rows' `positions` to keep them rising."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_sparse(self) -> bool:
        return pa.types.is_struct(self.values.type)

    def take(self, rows: np.ndarray) -> "Column":
        return dataclasses.replace(self, values=self.values.take(rows), positions=self.positions[rows])

    def slice(self, start: int, stop: int) -> "Column":
        return dataclasses.replace(self, values=self.values[start:stop], positions=self.positions[start:stop])

    @property
    def source(self) -> str:
        """What a message calls the file. The one that holds data from memory means nothing to the user."""
        return self.path if self.working_folder is None else "data in memory"

    def where(self, row: int) -> str:
        added, path = self.file_of(row)
        return f"{path if added else self.source}, {self.unit} {self.positions[row] - added}"

    def file_of(self, row: int) -> tuple[int, str]:
        """What was added to a row's position, and the path of its file, as in `later_files`."""
        before = bisect.bisect_left(self.later_files, self.positions[row], key=lambda file: file[0])
        return self.later_files[before - 1] if before else (0, self.path)

    def holding(self, row: int) -> str:
        """The start of a message about a cell."""
        return f"{self.where(row)}: column {quote(self.name)} holds {quote(str(self.values[row].as_py()))}"

    def fail(self, row: int, problem: str, fix: str, read_key: str | None = None) -> NoReturn:
        """Refuses the column at a row. `problem` follows its name, as in `holds "n/a", which is…`."""
        message = f"{self.where(row)}: column {quote(self.name)} {problem}\n  {fix}"
        raise SparsefxValueError(message).with_read_key(read_key)

    def reject(self, row: int, problem: str, fix: str) -> NoReturn:
        """As `fail`, for a cell that is wrong whatever other rows hold, so that its row may be skipped."""
        cause = f"column {quote(self.name)} {problem}"
        raise BadRow.at(self.where(row), cause, fix, self.positions[row], self.name)


Batch = dict[str, Column]
"""The same rows of several columns, by the names that the config uses."""
