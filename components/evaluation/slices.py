"""The rows by their values in a column, or by ranges of those."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import from_numpy, to_numpy
from sparsefx.components.columns.categories import flattened, spell
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.numerals import matches, parse_numbers
from sparsefx.components.columns.types import numbers_in, parse
from sparsefx.components.features.spellings import TIME
from sparsefx.schemas.layouts import ColumnType

from .metrics import Groups

EMPTY = "(empty)"
RANGES, _FEW_AMOUNTS, _FEW_INTEGERS = 10, 20, 1000
"""A column with more distinct amounts or integers than these is cut into ranges. Integers may be codes."""


class Slices:
    def __init__(self, column_type: ColumnType | None) -> None:
        """`column_type` is the type in which the model reads the column, if it does."""
        self._type = column_type or ColumnType(kind="text")
        self._cells, self._rows, self._count, self._decimal = list[pa.Array](), list[np.ndarray](), 0, "."

    def add(self, column: Column) -> None:
        if self._type.kind == "time":
            clocks = numbers_in(parse(column, self._type, ""))[:, 0]
            column = dataclasses.replace(column, values=from_numpy(clocks.view("M8[us]")))
        items, rows = flattened(parse(column, dataclasses.replace(self._type, kind="list"), ""))
        self._cells.append(spell(items, integers=False))
        self._rows.append(rows + self._count)
        self._count, self._decimal = self._count + len(column), column.decimal

    def groups(self) -> tuple[list[str], Groups]:
        """The groups' names, and their rows. A row with a list is in the group of each of its items."""
        coded = pa.concat_arrays(self._cells).dictionary_encode()
        names, ids = self._named(coded.dictionary)
        ids, rows = np.append(ids, -1)[to_numpy(coded.indices, -1)], np.concatenate(self._rows)
        rows, ids = np.divmod(np.unique(rows[ids >= 0] * len(names) + ids[ids >= 0]), len(names) or 1)
        if len(empty := np.flatnonzero(np.bincount(rows, minlength=self._count) == 0)):
            rows, ids, names = (
                np.append(rows, empty),
                np.append(ids, [len(names)] * len(empty)),
                [*names, EMPTY],
            )
        return names, Groups(rows, ids, len(names))

    def _named(self, values: pa.Array) -> tuple[list[str], np.ndarray]:
        """The groups' names in order, and each value's group or -1."""
        numbers, filled = parse_numbers(values, self._decimal), ~matches(values, GAP)
        are_numbers = filled.any() and not np.isnan(numbers[filled]).any()
        are_times = filled.any() and matches(values, TIME)[filled].all()
        order = np.argsort(numbers, kind="stable") if are_numbers else pc.sort_indices(values).to_numpy()
        order = order[filled[order]] if are_numbers or are_times else order
        are_whole = are_numbers and (numbers[order] % 1 == 0).all()
        is_many = (are_numbers or are_times) and len(order) > (_FEW_INTEGERS if are_whole else _FEW_AMOUNTS)
        names, ids = values.take(order).to_pylist() if not is_many else [], np.full(len(values), -1)
        ids[order] = np.arange(len(order))
        for part in np.array_split(order, RANGES) if is_many else ():
            ids[part] = len(names)
            names.append(f"{values[part[0]].as_py()} to {values[part[-1]].as_py()}")
        return names, ids
