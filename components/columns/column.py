"""The one form in which data leaves a reader: Arrow values that remember where they came from."""

import dataclasses
from typing import NoReturn

import numpy as np
import pyarrow as pa

from sparsefx.schemas.errors import SparsefxValueError, quote


@dataclasses.dataclass(frozen=True)
class Column:
    """Consecutive rows of one column of one file.

    `values` holds large strings, large binaries, numbers or booleans; large lists of them; nested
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
    """The strings are cells of a format without types, such as CSV, and may spell numbers."""
    decimal: str = "."
    """The decimal mark of untyped cells."""
    width: int | None = None
    """A sparse matrix's width, where the file states one."""
    base_unknown: bool = False
    """Sparse indices are as the file wrote them, and may count from 0 or from 1."""
    working_folder: str | None = None
    """For a column that came from memory: where a relative path in a cell starts."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_sparse(self) -> bool:
        return pa.types.is_struct(self.values.type)

    def take(self, rows: np.ndarray) -> "Column":
        return dataclasses.replace(self, values=self.values.take(rows), positions=self.positions[rows])

    def where(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.positions[row]}"

    def fail(self, row: int, problem: str, fix: str) -> NoReturn:
        """Refuses a cell. `problem` follows the column's name, as in `holds "n/a", which is…`."""
        raise SparsefxValueError(f"{self.where(row)}: column {quote(self.name)} {problem}\n  {fix}")


Batch = dict[str, Column]
"""The same rows of several columns, by the names that the config uses."""
