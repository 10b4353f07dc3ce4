"""A label's cells, as the classes or the numbers that a model answers with."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.columns.arrays import is_number
from sparsefx.components.columns.categories import as_lists, distinct_values, flattened, is_listed
from sparsefx.components.columns.cells import as_entries, is_filled
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.gaps import NO_LABEL
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.types import numbers_in, parse
from sparsefx.components.export.description import Target
from sparsefx.components.features.spellings import Spellings
from sparsefx.components.ops import Cast
from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import ColumnType

NUMBER = ColumnType(kind="number", gaps="words")
_OTHER_CLASSES = 1000
"""With more values that are none of the model's classes, a column is not its label."""


def numbers_of(batch: Batch, columns: Mapping[str, ColumnType]) -> np.ndarray:
    """Float64 `[rows, numbers]`, with NaN for a gap."""
    parts = []
    for name, column_type in columns.items():
        column_type = dataclasses.replace(
            column_type if column_type.kind == "number" else NUMBER, gaps="words"
        )
        numbers = Cast("float64").batch(
            numbers_in(parse(batch[name], column_type, "Mend the cell, or empty it."))
        )
        parts.append(numbers.reshape(len(numbers), -1))
        if (is_infinite := np.isinf(parts[-1]).any(axis=1)).any():
            batch[name].reject(int(is_infinite.argmax()), "is infinite.", "Mend the cell, or empty it.")
    return np.hstack(parts)


class Truth:
    def __init__(self, target: Target, columns: Mapping[str, ColumnType | None]) -> None:
        """`columns` hold the label. Their type is None where the model did not record it."""
        self.target, self._first = target, next(iter(columns))
        classes = target.classes or []
        # scikit-learn takes several labels a row only as zeros and ones, and numbers its classes.
        is_numbered = target.multi_label and classes == list(map(str, range(len(classes))))
        usual = NUMBER if is_numbered or not classes or len(columns) > 1 else ColumnType(kind="text")
        self.columns = {name: column_type or usual for name, column_type in columns.items()}
        self.ids = {name: id for id, name in enumerate(classes)}
        """The id of each of the model's classes, and then of the other classes that the rows have shown."""
        self._spellings = Spellings.of_values(pa.array(classes, pa.large_string()))

    def is_given(self, batch: Batch) -> np.ndarray:
        """Which rows have a label. It raises `BadRow` for a cell that cannot be one."""
        column = batch[self._first]
        if self.target.multi_label and (column.is_sparse or not self._is_vector(batch)):
            return np.ones(len(column), bool)
        if not self.target.classes or self._is_vector(batch):
            return ~np.isnan(numbers_of(batch, self.columns)).any(axis=1)
        if is_listed(column):
            column.fail(0, "holds lists, and the model gives one class a row.", "Name another `label`.")
        texts, places = distinct_values(column)
        ids, _ = self._spellings.look_up(texts, is_number(column.values.type))
        is_gap = matches(texts, NO_LABEL) & (ids == len(self.target.classes))
        return is_filled(column) & ~np.append(is_gap, True)[places]

    def _is_vector(self, batch: Batch) -> bool:
        """Whether a row has a number for each class."""
        column = batch[self._first]
        if column.is_sparse or len(self.columns) > 1:
            return True
        is_numbers = self.columns[self._first].kind == "number"
        return is_numbers and (self.target.multi_label or is_listed(as_lists(column)))

    def numbers(self, batch: Batch, width: int) -> np.ndarray:
        self._check_width(batch, (numbers := numbers_of(batch, self.columns)).shape[1], width)
        return numbers

    def _check_width(self, batch: Batch, width: int, wanted: int) -> None:
        if width != wanted:
            problem = f"gives {width:,} number(s) a row, and the model {wanted:,}."
            batch[self._first].fail(0, problem, "Name the columns of all of its outputs as `label`.")

    def classes(self, batch: Batch) -> tuple[np.ndarray, ...]:
        """The rows' true classes, as two arrays: a row's number, and the id of a class that it has."""
        column, column_type = batch[self._first], self.columns[self._first]
        count = len(self.target.classes or ())
        if column.is_sparse and self.target.multi_label:
            indptr, ids, values, width = as_entries(column)
            if column.base_unknown:
                problem = "has indices that may count from 0 or from 1."
                column.fail(0, problem, "Say which with `read.zero_based`.", "zero_based")
            self._check_width(batch, width or max(count, ids.max(initial=0) + 1), count)
            return scipy.sparse.csr_array((values, ids, indptr), (len(column), count)).nonzero()
        if self._is_vector(batch):
            numbers = self.numbers(batch, count)
            return (
                (numbers > 0.5).nonzero()
                if self.target.multi_label
                else (np.arange(len(column)), numbers.argmax(1))
            )
        if column_type.kind == "number":
            column = parse(
                column, dataclasses.replace(column_type, gaps="words"), "Mend the cell, or empty it."
            )
        elif self.target.multi_label:
            column = parse(column, dataclasses.replace(column_type, kind="list"), "")
        items, rows = flattened(column)
        texts, places = distinct_values(items, self.target.class_type != "string")
        ids, _ = self._spellings.look_up(texts, is_number(items.values.type))
        for place in np.flatnonzero(ids == count):
            ids[place] = self._other_class(
                texts[place].as_py().strip(), items, int(np.argmax(places == place))
            )
        return rows[places >= 0], ids[places[places >= 0]]

    def _other_class(self, name: str, items: Column, position: int) -> int:
        if len(self.ids) > len(classes := self.target.classes or [""]) + _OTHER_CLASSES:
            problem = f"has over {_OTHER_CLASSES:,} values that are none of the model's classes."
            items.fail(position, problem, f"Name a `label` with such values as {quote(classes[0])}.")
        return self.ids.setdefault(name, len(self.ids))
