"""The tables under `join`, as a fit stores them, and how rows get their columns."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import is_list, is_number, is_text, to_numpy
from sparsefx.components.columns.categories import INTEGER, distinct_values
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.staging import as_batch, read_arrow, save_batch
from sparsefx.components.io import files
from sparsefx.schemas.manifest import JoinEntry

from .context import Context, Inputs
from .spellings import Spellings

TABLES = "assets/$join/"
"""The folder of the joined tables among a fit's files. No feature can have this name."""

KEY = "$key"
"""A stored table's column of keys, in their one spelling."""


def matched(join: JoinEntry) -> str:
    """The name of the column that says which rows had a match."""
    return f"$matched {join.file}"


class Table:
    def __init__(self, path: str) -> None:
        self.columns = as_batch(read_arrow(path))
        keys = self.columns[KEY].values
        self.rows, self.has_integers = len(keys), bool(matches(keys, INTEGER).all())
        self.keys = Spellings.of_values(keys)
        """Gives a key the number of its row, and any other value the number after the last."""
        self.sizes = np.append(sum(map(_sizes, self.columns.values())), 0)

    def rows_of(self, keys: Column) -> pa.Array:
        """The table's row for each key, or null where there is no match."""
        texts, places = distinct_values(keys)
        rows = np.append(self.keys.look_up(texts, is_number(keys.values.type))[0], self.rows)[places]
        return pa.array(rows, mask=rows == self.rows)


def _sizes(column: Column) -> np.ndarray:
    """About how many bytes each cell has."""
    cells = column.values.field("values") if column.is_sparse else column.values
    if not (is_text(cells.type) or is_list(cells.type)):
        return np.full(len(cells), 8)
    lengths = to_numpy((pc.binary_length if is_text(cells.type) else pc.list_value_length)(cells), 0)
    return 8 + lengths.astype(np.int64) * (column.values.nbytes // (lengths.sum() + 1))


class Joins:
    """A fit's joined tables, in order. A later table's key may be a column of an earlier one."""

    def __init__(self, entries: Sequence[JoinEntry] = (), folder: str = "") -> None:
        self.entries, self._context = tuple(entries), Context("", folder, Inputs({}))
        self.columns = {name: join for join in entries for name in join.columns}

    def table(self, join: JoinEntry) -> Table:
        return self._context.once(join.file, lambda: Table(files.join(self._context.folder, join.file)))

    def source_of(self, column: str) -> str:
        """The column that rows must bring in order to have this one."""
        return self.source_of(self.columns[column].on) if column in self.columns else column

    def sources_of(self, columns: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(self.source_of, columns)))

    def sources_and_keys(self, columns: Sequence[str]) -> list[str]:
        """What `added` needs to give some columns, since it looks up the key of every join."""
        return self.sources_of([*columns, *(join.on for join in self.entries)])

    def _matches(self, batch: Batch) -> Iterator[tuple[JoinEntry, Table, pa.Array]]:
        """Each table with the rows that match. It adds to `batch` the keys that a later one needs."""
        for join in self.entries:
            table = self.table(join)
            yield join, table, (rows := table.rows_of(batch[join.on]))
            for name in {later.on for later in self.entries}.intersection(join.columns):
                batch[name] = _taken(table.columns[name], rows, batch[join.on])

    def memory(self, batch: Batch) -> np.ndarray | int:
        """The bytes that each row gains."""
        return sum(table.sizes[to_numpy(rows, table.rows)] for _, table, rows in self._matches(dict(batch)))

    def added(self, cells: Batch) -> Batch:
        """A new batch that also has the tables' columns, with gaps in the rows that have no match."""
        for join, table, rows in self._matches(batch := dict(cells)):
            keys = batch[join.on]
            batch |= {name: _taken(table.columns[name], rows, keys) for name in join.columns}
            batch[matched(join)] = Column(matched(join), rows.is_valid(), keys.path, keys.positions)
        return batch

    def copy_of(self, columns: Sequence[str], folder: str) -> "Joins":
        """A copy in another folder, with only the tables and columns that it takes to give `columns`."""
        wanted, entries = set(columns), list[JoinEntry]()
        for join in reversed(self.entries):
            if names := [name for name in join.columns if name in wanted]:
                stored = self.table(join).columns
                save_batch(files.join(folder, join.file), {name: stored[name] for name in (KEY, *names)})
                entries.insert(0, dataclasses.replace(join, columns=names))
                wanted.add(join.on)
        return Joins(entries, folder)


def _taken(column: Column, rows: pa.Array, keys: Column) -> Column:
    """A table's column for some rows. A message about one of its cells names the row with the key."""
    place = {
        name: getattr(keys, name) for name in ("path", "positions", "unit", "later_files", "working_folder")
    }
    return dataclasses.replace(column, values=column.values.take(rows), **place)
