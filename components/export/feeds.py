"""From a batch of a source's cells to what an exported model's functions take."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.arrays import is_text, row_of, to_numpy
from sparsefx.components.columns.cells import as_entries, as_numbers, as_text
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.numerals import matches
from sparsefx.components.features.base import AnyFitted, Tensor, Tensors
from sparsefx.components.records.examples import encode_examples
from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import Form
from sparsefx.schemas.parsing import parse_examples

_GAP = r"^\s*(?i:|na|n/a|nan|null|none|<na>)\s*$"


class Feed(Protocol):
    function: ClassVar[str]
    """The model's function that takes its tensors."""

    def columns(self) -> list[str]: ...

    def row_bytes(self, batch: Batch) -> int:
        """What its average row can take in memory beyond its cells."""

    def check(self, batch: Batch) -> object:
        """Raises `BadRow` for a row that `bad_rows: skip` leaves out."""

    def tensors(self, batch: Batch) -> Tensors: ...


@dataclasses.dataclass(frozen=True)
class FeatureFeed:
    """For a model on an output folder's features. They encode the cells, as they do for `apply`."""

    features: Sequence[AnyFitted]
    function: ClassVar[str] = "from_stored"

    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for own in self.features for column in own.feature.columns()))

    def row_bytes(self, batch: Batch) -> int:
        return int(sum(np.mean(own.feature.row_bytes(batch)) for own in self.features))

    def check(self, batch: Batch) -> None:
        for own in self.features:
            own.feature.check_rows(batch, own.context)

    def tensors(self, batch: Batch) -> Tensors:
        features = [own.for_new_data([own.feature.scan(batch, own.context)]) or own for own in self.features]
        records = encode_examples({own.name: own.encode(batch, None)[0] for own in features})
        raw = parse_examples(
            records.to_pylist(), {own.name: own.layout.form.spec(own.name) for own in features}
        )
        for own in features:
            if columns := own.feature.columns():
                own.transform().check(raw[own.name], batch[columns[0]].fail)
        return {own.name: own.transform().feed(raw[own.name]) for own in features}


@dataclasses.dataclass(frozen=True)
class ColumnFeed:
    """For a scikit-learn pipeline, which takes the columns themselves."""

    forms: Mapping[str, Form]
    function: ClassVar[str] = "predict"

    def columns(self) -> list[str]:
        return list(self.forms)

    def row_bytes(self, batch: Batch) -> int:
        return sum(8 * (form.shape[0] or 0) for form in self.forms.values() if form.shape and not form.sparse)

    def check(self, batch: Batch) -> object:
        return self.tensors(batch)

    def tensors(self, batch: Batch) -> Tensors:
        return {name: _as_form(batch[name], form) for name, form in self.forms.items()}


def _as_form(column: Column, form: Form) -> Tensor:
    if form.dtype == "string":
        return tf.constant(to_numpy(as_text(column), ""), tf.string)
    if form.sparse:
        return _sparse(column, form.shape[0] or 0)
    numbers = as_numbers(column, lenient=True, fix="").astype(np.float64)
    if is_text(column.values.type) and numbers.ndim == 1:
        words = np.isnan(numbers) & ~matches(as_text(column).fill_null(""), _GAP)
        if words.any():
            row = int(words.argmax())
            column.reject(
                row,
                f"holds {quote(column.values[row])}, which is not a number.",
                "Mend the cell, or empty it.",
            )
    size: Any = form.shape[0] if form.shape else 1
    if numbers[0].size != size:
        _refuse_width(column, numbers[0].size, size)
    return tf.constant(numbers.reshape(-1, *form.shape))


def _sparse(column: Column, width: int) -> tf.SparseTensor:
    indptr, indices, values, stated = as_entries(column)
    if stated not in (None, width):
        _refuse_width(column, stated or 0, width)
    if column.base_unknown:
        problem = "has indices that may count from 0 or from 1."
        column.fail(0, problem, "Load it with scikit-learn's `load_svmlight_file`, and pass the matrix.")
    if (outside := indices >= width).any():
        entry = outside.argmax()
        problem = f"has the index {indices[entry]}, and the model was fitted on {width:,} columns."
        column.reject(row_of(indptr, entry), problem, "Make it as the training data was made.")
    rows = np.repeat(np.arange(len(column)), np.diff(indptr))
    return tf.SparseTensor(np.stack([rows, indices], 1), values.astype(np.float64), [len(column), width])


def _refuse_width(column: Column, found: int, wanted: int) -> None:
    problem = f"has {found:,} numbers a row, and the model was fitted on {wanted:,}."
    column.fail(0, problem, "Make it as the training data was made.")
