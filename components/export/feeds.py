"""From a batch of a source's cells to what an exported model's functions take, with statistics of the cells.

A feed is made for one pass over one source. `FeatureFeed` and `ColumnFeed` have the same members:

- `check` raises `BadRow` for a row that `bad_rows: skip` leaves out.
- `tensors` is what the saved function gets, and `request` is what a client would send.
- `sums` is the running total of the batches' statistics, which also add up over workers.
- `report`, after the last batch, warns of what `sums` show, and gives the profiles to compare.
- `types` has the types of the source's `columns`, and `read_as` also those of the columns that `joins` bring.
"""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.alignment import cut
from sparsefx.components.columns.arrays import ABSENT
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.features.context import Rows, types_of
from sparsefx.components.features.encoding import encode_batch, for_new_data, takes_fractions
from sparsefx.components.features.image import Image
from sparsefx.components.features.joins import Joins
from sparsefx.components.features.statistics import (
    ByFeature,
    Statistics,
    load_reference,
    total_of,
    with_added,
)
from sparsefx.components.features.stored import FITTED, StoredFeature
from sparsefx.components.lazy import Tensor, Tensors, tf
from sparsefx.components.records.tensors import to_tensor
from sparsefx.schemas.errors import quote, warn
from sparsefx.schemas.figures import of_rows
from sparsefx.schemas.layouts import ColumnType, Form
from sparsefx.schemas.record import from_json

from .description import Description, FittedFeatures
from .requests import as_form
from .served_features import as_float64

NEW = "the data"
"""What a finding calls the rows that a model was asked about."""

UNKNOWN = "unknown/"
"""The prefix of a pipeline's extra outputs, which flag the rows where a column holds nothing fitted."""

_MEASURED_ROWS = 256
"""So many rows are joined to see how far their features grow."""


class FeatureFeed:
    """Feeds a model on an output folder's features, which encode the cells as they do for `apply`."""

    def __init__(self, description: Description, stored: FittedFeatures, folder: str) -> None:
        self.features, self._train, self._description = stored.fitted(folder), stored.train, description
        self._folder, self.sums = folder, list[ByFeature]()
        self.statistics_types = {field.name: field.statistics_type for field in self.features}
        self.joins = Joins(stored.joins, folder)
        self.read_as = types_of(field.context.inputs for field in self.features)
        self.types = {name: self.read_as.get(name, ColumnType(kind="text")) for name in self.columns()}

    def columns(self) -> list[str]:
        return self.joins.sources_of(
            [name for field in self.features for name in field.context.inputs.columns]
        )

    def row_bytes(self, batch: Batch) -> int:
        """What an average row can take in memory beyond its cells."""
        measured = self.joins.added(cut(batch, 0, _MEASURED_ROWS)) if self.joins.entries else batch
        growths = (field.context.inputs.memory(measured) for field in self.features)
        return int(sum(map(np.mean, [self.joins.memory(batch), *growths])))

    def check(self, batch: Batch) -> None:
        self._scan(self.joins.added(batch))

    def _scan(self, batch: Batch) -> dict[str, list[Any]]:
        return {field.name: [field.feature.scan(Rows(batch, field.context))] for field in self.features}

    def tensors(self, batch: Batch) -> Tensors:
        scans = self._scan(typed := self.joins.added(batch))
        columns, statistics = encode_batch(for_new_data(self.features, scans), typed)
        self.sums = with_added(self.sums, statistics)
        raw = {name: to_tensor(column) for name, column in columns.items()}
        for field in self.features:
            if name := next(iter(field.context.inputs.columns), None):
                field.check(raw[field.name], typed[name].fail)
        widened = [field.name for field in self.features if takes_fractions(field)]
        if self._description.format_version > 1:
            return as_float64(raw, widened)
        # A model of format 1 takes a fraction as the bits of its float32, in a range that no integer has.
        bits = {name: tf.bitcast(raw[name], tf.int32) for name in widened if raw[name].dtype == tf.float32}
        return raw | {name: tf.cast(bits[name], tf.int64) + (ABSENT + 2**32) for name in bits}

    def request(self, batch: Batch) -> Tensors:
        # A client has read its matrices and its images' files, as `encode` has.
        raw = self.tensors(batch)
        read = {
            name: raw[field.name]
            for field in self.features
            for name, form in field.serving().inputs.items()
            if name in self._description.inputs and (form.sparse or isinstance(field.feature, Image))
        }
        return read | {
            name: as_form(batch[name], form, self.types[name])
            for name, form in self._description.inputs.items()
            if name not in read
        }

    def function_of(self, saved: Any) -> Any:
        return saved.from_stored

    def answer(self, function: Any, batch: Batch) -> Tensors:
        return function(self.tensors(batch))

    def report(self, rows: int) -> list[StoredFeature]:
        totals, compared = total_of(self.sums), []
        reference = load_reference(self._folder, self.statistics_types)
        for field in self.features:
            profile = field.profile(
                totals[field.name], reference.get(field.name) or totals[field.name], False
            )
            if train := self._train:
                profiles = {FITTED: from_json(field.profile_type, train.profile[field.name]), NEW: profile}
                details = field.layout, profiles, {FITTED: train.rows, NEW: rows}, FITTED
                compared.append(StoredFeature(field.name, field.feature.kind, False, *details))
        return compared


@dataclasses.dataclass(frozen=True)
class _Unknown(Statistics):
    rows: int
    """How many rows hold only values that the pipeline was not fitted on, in one column."""


class ColumnFeed:
    """Feeds a scikit-learn pipeline, which takes the columns themselves."""

    def __init__(self, description: Description) -> None:
        self._forms, self._gap_words = description.inputs, description.gap_words or {}
        self._sensitive_step, self.joins = description.form_matters_to, Joins()
        self.sums, self.statistics_types = list[ByFeature](), dict.fromkeys(self._forms, _Unknown)
        number, text = ColumnType(kind="number", gaps="words", unit=""), ColumnType(kind="text")
        self.types = {name: text if form.dtype == "string" else number for name, form in self._forms.items()}
        self.read_as = self.types

    def columns(self) -> list[str]:
        return list(self._forms)

    def row_bytes(self, batch: Batch) -> int:
        return sum(
            8 * (form.shape[0] or 0) for form in self._forms.values() if form.shape and not form.sparse
        )

    def tensors(self, batch: Batch) -> Tensors:
        return {name: self._tensor(batch[name], form) for name, form in self._forms.items()}

    check = request = tensors

    def _tensor(self, column: Column, form: Form) -> Tensor:
        if self._sensitive_step and column.is_sparse != form.sparse:
            given, wanted = ("sparse", "dense") if column.is_sparse else ("dense", "sparse")
            problem = (
                f"is {given}, which {self._sensitive_step} reads otherwise than the model's {wanted} matrix."
            )
            column.fail(0, problem, f"If it was fitted on a {given} one, export it with that as `sample`.")
        if (words := self._gap_words.get(column.name)) and column.untyped and column.working_folder is None:
            is_gap = pc.is_in(column.values, pa.array(words, column.values.type))
            column = dataclasses.replace(column, values=pc.if_else(is_gap, None, column.values))
        return as_form(column, form, self.types[column.name])

    def function_of(self, saved: Any) -> Any:
        return getattr(saved, "with_unknown", saved.predict)

    def answer(self, function: Any, batch: Batch) -> Tensors:
        outputs = function(self.tensors(batch))
        unknown = {name: int(np.sum(outputs.pop(UNKNOWN + name, 0))) for name in self._forms}
        self.sums = with_added(self.sums, {name: _Unknown(rows) for name, rows in unknown.items()})
        return outputs

    def report(self, rows: int) -> list[StoredFeature]:
        """A pipeline keeps no profile of its training data, so it warns only of mostly unknown columns."""
        for name, unknown in total_of(self.sums).items():
            if isinstance(unknown, _Unknown) and 2 * (count := int(unknown.rows)) > rows:
                warn(f"column {quote(name)}, in {NEW}: {of_rows(count, rows)} hold nothing that was fitted.")
        return []
