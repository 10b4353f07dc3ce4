"""The `raw` kind: a column as it is, for the user's function."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import is_text, to_numpy
from sparsefx.components.columns.categories import is_listed, spell
from sparsefx.components.columns.cells import is_filled, number_type
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.numerals import matches
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import RawLayout
from sparsefx.schemas.profiles.numbers import RawNumbersProfile, TextsProfile
from sparsefx.schemas.record import Json, from_json, record

from .base import Feature, Fitted, S, Scan, Serving, Tensor, Tensors, Transform
from .context import Context
from .dense import Dense, DenseScan, DenseStatistics, FittedDense
from .scaling import ABSENT, is_absent
from .statistics import Statistics
from .weighting import count_lengths, with_edges


@record
class RawScan(Scan):
    numbers: DenseScan | None
    """None if the batch holds text."""
    gaps: bool
    filled: bool


class Raw(Feature):
    """A column as it is, for `preprocessing_fn`."""

    kind: Literal["raw"] = "raw"
    dtype: Literal["string", "int64", "float32"] | None = None
    """It defaults to what the cells of all splits are."""
    sparse: bool = False
    """Whether it comes as TFX gives a column with gaps: a SparseTensor `[batch, 1]` without those."""

    scan_type: ClassVar = RawScan

    @property
    def numbers(self) -> Dense:
        return _Numbers(column=self.column, missing="mean")

    def scan(self, batch: Batch, context: Context) -> RawScan:
        column = batch[self.column]
        if column.is_sparse or (is_listed(column) and not number_type(column)):
            column.fail(
                0,
                "holds lists, and a `raw` feature has one value a row.",
                "Use `text`, `category` or `sparse`.",
            )
        numeric = self.dtype != "string" if self.dtype else _are_numbers(column)
        filled = is_filled(column) if numeric else to_numpy(_texts(column).is_valid())
        numbers = self.numbers.scan(batch, context) if numeric else None
        return RawScan(numbers=numbers, gaps=not filled.all(), filled=bool(filled.any()))

    def infer(self, scans: Sequence[RawScan], context: Context) -> RawLayout:
        gaps, numbers = any(scan.gaps for scan in scans), [scan.numbers for scan in scans if scan.numbers]
        if len(numbers) < len(scans) or not (self.dtype or any(scan.filled for scan in scans)):
            return RawLayout(shape=[], dtype="string", sparse=False, columns={}, range=(0, 0), gaps=gaps)
        found = self.numbers.layout(numbers, context)
        if self.sparse and found.shape:
            raise SparsefxValueError(f"{context.where}: `sparse` is for one value a row.\n  Leave it out.")
        whole = all(scan.columns[self.column].integers for scan in numbers)
        # Integers with gaps become floats with NaN, unless float32 is too small for them.
        dtype = self.dtype or ("int64" if whole and (self.sparse or not gaps) else found.dtype)
        if dtype == "int64" and gaps and not self.sparse:
            warn(
                f"{context.where}: column {quote(self.column)} has gaps, which become the lowest int64. "
                "Set `sparse: true` to leave them out, or `dtype: string`."
            )
        columns = {self.column: dataclasses.replace(found.columns[self.column], dtype=dtype)}
        return RawLayout(
            shape=found.shape, dtype=dtype, sparse=False, columns=columns, range=found.range, gaps=gaps
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedRaw[Any]]":
        return FittedRawTexts if from_json(RawLayout, layout).dtype == "string" else FittedRawNumbers


class _Numbers(Dense):
    """Only an empty cell is a missing number."""

    def fix(self, context: Context) -> str:
        return f"Mend the cell, or give {context.where} `dtype: string`."

    def allows(self, context: Context) -> Literal["nothing", "gaps", "anything"]:
        return "gaps"


def _are_numbers(column: Column) -> bool:
    """Digits after a zero, as in a postcode, are text."""
    return bool(number_type(column)) and not (
        is_text(column.values.type) and matches(column.values, r"^\s*0\d").any()
    )


def _texts(column: Column) -> pa.Array:
    """With null for an empty cell. Bytes need not be UTF-8."""
    cells = column.values if is_text(column.values.type) else spell(column)
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)


class FittedRaw(Fitted[Raw, RawLayout, S]):
    layout_type = RawLayout

    @property
    def _may_be_unlabelled(self) -> bool:
        """Where the fitted data had gaps, the user's function has its own answer to them."""
        return self.context.new_label and not self.layout.gaps

    def for_new_data(self, scans: Sequence[RawScan]) -> Self | None:
        return None if self.context.new_label and not any(scan.filled for scan in scans) else self

    def transform(self) -> Transform[S]:
        plain = Transform[S](self._as_sparse) if self.feature.sparse else Transform[S]()
        if not self._may_be_unlabelled:
            return plain
        if self.layout.dtype == "string":
            # Of all texts, a function is likeliest to get through this one: it may parse numbers.
            return plain.with_unlabelled(lambda raw: np.asarray(raw) == b"", "0")
        return plain.with_unlabelled(is_absent, 0)

    def _as_sparse(self, raw: Tensor, constants: Tensors) -> Tensor:
        import tensorflow as tf

        empty = (
            tf.math.is_nan(raw)
            if raw.dtype.is_floating
            else raw == ("" if raw.dtype == tf.string else ABSENT)
        )
        at = tf.where(~empty[:, None])
        return tf.SparseTensor(at, tf.gather(raw, at[:, 0]), [tf.size(raw, tf.int64), 1])

    def _warn_of_unlabelled(self, rows: int) -> None:
        if self._may_be_unlabelled and rows:
            warn(f"{rows:,} rows have no {quote(self.feature.column)}, and so no label. They get NaN, or -1.")


@dataclasses.dataclass(frozen=True)
class TextsStatistics(Statistics):
    lengths: np.ndarray
    """The rows in each bin of `NONZERO_EDGES`, by their bytes."""


class FittedRawTexts(FittedRaw[TextsStatistics]):
    statistics_type, profile_type = TextsStatistics, TextsProfile

    def encode(self, batch: Batch, counts: object) -> tuple[pa.Array, TextsStatistics]:
        texts = _texts(batch[self.feature.column]).fill_null("")
        return texts, TextsStatistics(count_lengths(pc.binary_length(texts).to_numpy()))

    def profile(self, found: TextsStatistics, reference: TextsStatistics, is_train: bool) -> TextsProfile:
        self._warn_of_unlabelled(found.lengths[0])
        return TextsProfile(lengths=with_edges(found.lengths))

    def serving(self) -> Serving:
        return dataclasses.replace(super().serving(), optional=True)


class FittedRawNumbers(FittedRaw[DenseStatistics]):
    statistics_type, profile_type = DenseStatistics, RawNumbersProfile

    @property
    def _numbers(self) -> FittedDense:
        return FittedDense(self.feature.numbers, self.layout, self.context)

    @property
    def _takes_gaps(self) -> bool:
        return self.layout.gaps or self.feature.sparse or self.layout.dtype == "float32"

    def encode(self, batch: Batch, counts: object) -> tuple[np.ndarray, DenseStatistics]:
        values, statistics = self._numbers.encode(batch, None)
        if statistics.missing and not (self._takes_gaps or self._may_be_unlabelled):
            row = int(is_absent(values).reshape(len(values), -1).any(axis=1).argmax())
            problem = f"is empty, and {self.context.where} was fitted on integers without a gap."
            batch[self.feature.column].fail(row, problem, "Fill it, or fit with `dtype: float32`.")
        return values, statistics

    def profile(
        self, found: DenseStatistics, reference: DenseStatistics, is_train: bool
    ) -> RawNumbersProfile:
        self._warn_of_unlabelled(found.missing)
        return RawNumbersProfile(**vars(found.profile()))

    def serving(self) -> Serving:
        return dataclasses.replace(self._numbers.serving(), optional=self.layout.gaps or self.feature.sparse)
