"""The `raw` kind: a column as it is, for the user's function."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import is_text
from sparsefx.components.columns.categories import is_listed, spell
from sparsefx.components.columns.cells import beyond_int64, number_type
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.types import is_gap, numbers_in
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.ops import Chain
from sparsefx.components.ops.numbers import gaps_in_graph
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import ColumnType, RawLayout
from sparsefx.schemas.profiles.numbers import RawNumbersProfile, TextsProfile
from sparsefx.schemas.record import Json, from_json, record

from . import numbers
from .base import Feature, Fitted, S, Scan, Serving
from .context import Context, Inputs, Rows
from .dense import DenseStatistics
from .statistics import Statistics
from .weighting import count_lengths, with_edges

_NO_NUMBER = "Mend the cell, or give {} `dtype: string`."


@record
class RawScan(Scan):
    as_numbers: numbers.NumbersScan | None
    """None if the batch holds text."""
    gaps: bool


class Raw(Feature):
    """A column as it is, for `preprocessing_fn`."""

    kind: Literal["raw"] = "raw"
    dtype: Literal["string", "int64", "float32"] | None = None
    """The type that the function gets. It defaults to what the cells of all splits are."""
    sparse: bool = False
    """Whether it comes as TFX gives a column with gaps: a SparseTensor `[batch, 1]` without those."""

    scan_type: ClassVar = RawScan

    def inputs(self, layout: RawLayout | None = None) -> Inputs:
        column_type = ColumnType(kind="number" if layout and layout.dtype != "string" else "text")
        # Where the fitted data had gaps, the user's function has its own answer to them.
        return Inputs({self.column: column_type}, _NO_NUMBER, no_label=None if layout and layout.gaps else -1)

    def scan(self, rows: Rows) -> RawScan:
        column = rows.column
        if column.is_sparse or (is_listed(column) and not number_type(column)):
            problem = "holds lists, and a `raw` feature has one value a row."
            column.fail(0, problem, "Use `text`, `category` or `sparse`.")
        if self.dtype != "string" if self.dtype else _are_numbers(column):
            rows = rows.read_as(Inputs({self.column: ColumnType(kind="number")}, _NO_NUMBER))
            as_numbers, has_gaps = numbers.scan(rows), bool(is_gap(numbers_in(rows.column)).any())
            return RawScan(as_numbers=as_numbers, gaps=has_gaps, filled=as_numbers.filled)
        gaps = _texts(column).null_count
        return RawScan(as_numbers=None, gaps=gaps > 0, filled=gaps < len(column))

    def fit(self, scans: Sequence[RawScan], context: Context) -> RawLayout:
        gaps, numeric = any(scan.gaps for scan in scans), [s.as_numbers for s in scans if s.as_numbers]
        if len(numeric) < len(scans) or not (self.dtype or any(scan.filled for scan in scans)):
            return RawLayout(shape=[], dtype="string", sparse=False, columns={}, range=(0, 0), gaps=gaps)
        layout = numbers.layout_of(numeric, context)
        if self.sparse and layout.shape:
            raise SparsefxValueError(f"{context.where}: `sparse` is for one value a row.\n  Leave it out.")
        # Integers with gaps become floats with NaN, unless float32 is too small for them.
        stay_integers = numbers.are_integers(numeric) and (self.sparse or not gaps)
        dtype = self.dtype or ("int64" if stay_integers else layout.dtype)
        where = f"{context.where}: column {quote(self.column)}"
        if dtype == "int64" and gaps and not self.sparse:
            raise SparsefxValueError(
                f"{where} has gaps, for which int64 has no value.\n"
                "  Set `sparse: true` to leave them out, `dtype: string`, or `dtype: float32` to get NaN."
            )
        if not self.dtype and dtype == "float32" and numbers.are_blurred(numeric, numbers.COARSE):
            raise SparsefxValueError(
                f"{where} holds numbers that are too close together for float32.\n  Scale it as a `dense` "
                "feature, set `dtype: string` to get all digits, or `dtype: float32` to have it rounded."
            )
        return RawLayout(**vars(numbers.in_type(layout, dtype)), gaps=gaps)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedRaw[Any]]":
        return FittedRawTexts if from_json(RawLayout, layout).dtype == "string" else FittedRawNumbers


def _are_numbers(column: Column) -> bool:
    """Digits after a zero, as in a postcode, are text. So is an id with more of them than int64 holds."""
    if not number_type(column):
        return False
    is_padded = is_text(column.values.type) and matches(column.values, r"^\s*0\d").any()
    return not is_padded and not beyond_int64(column).any()


def _texts(column: Column) -> pa.Array:
    """The cells as text, with null for an empty one. Bytes need not be UTF-8."""
    cells = column.values if is_text(column.values.type) else spell(column)
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)


class WithoutGaps:
    """From a value a row to a SparseTensor `[batch, 1]` that leaves out the gaps."""

    def graph(self, values: Tensor) -> Tensor:
        filled = tf.where(~gaps_in_graph(values)[:, None])
        return tf.SparseTensor(filled, tf.gather(values, filled[:, 0]), [tf.size(values, tf.int64), 1])


class FittedRaw(Fitted[Raw, RawLayout, S]):
    layout_type = RawLayout

    def transform(self, train: Any) -> Chain:
        return Chain(WithoutGaps() if self.feature.sparse else None)

    def _warn_of_unlabelled(self, rows: int) -> None:
        if self.context.no_label and rows:
            warn(f"{rows:,} rows have no {quote(self.feature.column)}, and so no label. They get NaN, or -1.")


@dataclasses.dataclass(frozen=True)
class TextsStatistics(Statistics):
    lengths: np.ndarray
    """The rows in each bin of `NONZERO_EDGES`, by their bytes."""


class FittedRawTexts(FittedRaw[TextsStatistics]):
    statistics_type, profile_type = TextsStatistics, TextsProfile

    def encode(self, rows: Rows) -> tuple[pa.Array, TextsStatistics]:
        texts = _texts(rows.column).fill_null("")
        return texts, TextsStatistics(count_lengths(pc.binary_length(texts).to_numpy()))

    def profile(self, measured: TextsStatistics, reference: TextsStatistics, is_train: bool) -> TextsProfile:
        self._warn_of_unlabelled(measured.lengths[0])
        return TextsProfile(lengths=with_edges(measured.lengths))

    def serving(self) -> Serving:
        return dataclasses.replace(super().serving(), optional=True)


class FittedRawNumbers(FittedRaw[DenseStatistics]):
    statistics_type, profile_type = DenseStatistics, RawNumbersProfile

    def encode(self, rows: Rows) -> tuple[np.ndarray, DenseStatistics]:
        layout, cells = self.layout, numbers.read(rows, self.layout)
        takes_gaps = layout.gaps or self.feature.sparse or layout.dtype == "float32" or self.context.no_label
        if cells.gaps.any() and not takes_gaps:
            problem = f"is empty, and {self.context.where} was fitted on integers without a gap."
            rows.column.fail(
                int(cells.gaps.any(axis=1).argmax()), problem, "Fill it, or fit with `dtype: float32`."
            )
        return cells.stored.reshape(-1, *layout.shape), DenseStatistics.of(cells, layout)

    def profile(
        self, measured: DenseStatistics, reference: DenseStatistics, is_train: bool
    ) -> RawNumbersProfile:
        self._warn_of_unlabelled(measured.missing)
        return RawNumbersProfile(**vars(measured.profile()))

    def serving(self) -> Serving:
        return numbers.serving(self.layout, self.feature.column, self.layout.gaps or self.feature.sparse)
