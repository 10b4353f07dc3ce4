"""The `dense` kind: a number, or an array of them, from one column or several."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.cells import as_numbers, is_filled
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.times import are_dates
from sparsefx.components.records.values import count_inexact, storable
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import DenseLayout, Layout
from sparsefx.schemas.profiles.numbers import NumbersProfile
from sparsefx.schemas.record import Json, record

from .base import Fitted, Scan, Serving, Tensor, Tensors, Transform
from .context import Context
from .dense_transform import DenseTransform
from .order import OrderFit
from .recognition import ColumnSummary, Proposal
from .scaling import ABSENT, Scaled, Scaling, ScalingStatistics, as_floats, floats_in_graph
from .statistics import Moments, histogram


@record
class _ColumnScan:
    where: str
    shape: list[int] | None
    """None if the batch has no number."""
    integers: bool
    fractions: bool
    range: list[float]


@record
class DenseScan(Scan):
    columns: dict[str, _ColumnScan]


class Dense(Scaled):
    """A number, or an array of them."""

    kind: Literal["dense"] = "dense"
    column: str | Annotated[list[str], pydantic.Field(min_length=1)] = ""  # type: ignore[assignment]
    """The input column, or several that make one vector. It defaults to the feature's name."""
    shape: list[Annotated[int, pydantic.Field(ge=1)]] | None = None
    """The shape of one row. It defaults to the data's."""
    dtype: Literal["float32", "int64"] = "float32"
    """`int64` keeps whole numbers exact. It takes no scaling."""

    scan_type: ClassVar = DenseScan

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.dtype == "int64" and (self.is_scaled or not self.fills_whole):
            raise ValueError(
                "`dtype: int64` takes no `scale`, and no `missing` but a whole number. Drop one."
            )
        if self.dtype == "int64" and any(
            end and (end != int(end) or abs(end) >= 2**63) for end in self.clip or ()
        ):
            raise ValueError("`dtype: int64` takes only whole numbers under `clip`. Round them.")
        if math.prod(self.shape or []) > limits.DENSE_ELEMENTS:
            raise ValueError(f"shape is over the limit of {limits.DENSE_ELEMENTS:,} elements. Use `sparse`.")
        return self

    @property
    def fills_whole(self) -> bool:
        if isinstance(self.missing, str):
            return self.missing == "error"
        return abs(self.missing) < 2**53 and self.missing == int(self.missing)

    def columns(self) -> list[str]:
        return [self.column] if isinstance(self.column, str) else self.column

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        if not column.is_numbers or column.why_codes():
            return None
        if column.not_dense:
            lists = column.listed or any(cell.lstrip().startswith("[") for cell in column.sample)
            return Proposal(column.not_dense + " Lists of word ids take `kind: text` with `index`." * lists)
        span = f"from {column.low:,.6g} to {column.high:,.6g}"
        options: dict[str, str | int] = {"kind": "dense", "scale": "z_score"}
        if column.whole and column.low >= 0 and column.high <= 1:
            reason, options = "Zeros and ones, which need no scaling.", {"kind": "dense"}
        elif column.is_scalars:
            reason = f"Numbers {span}, scaled to mean 0 and deviation 1."
        else:
            reason = f"Arrays of shape {list(min(column.shapes))}, {span}. Each element is scaled."
        if column.gaps:
            options["missing"] = "mean" if column.numbers_in_train else 0
            fill = "the mean" if column.numbers_in_train else "0"
            reason += f" Cells that are empty or no number get {fill}; the first is at {column.gaps}."
        return Proposal(reason, options)

    def fix(self, context: Context) -> str:
        return f"Set `missing: mean` or `missing: 0` on {context.where} to fill such cells."

    def allows(self, context: Context) -> Literal["nothing", "gaps", "anything"]:
        """Which cells may stand for a missing number."""
        return "anything" if self.missing != "error" else "gaps" if context.new_label else "nothing"

    def numbers(self, column: Column, context: Context) -> np.ndarray:
        if are_dates(column.values):
            row = int(is_filled(column).argmax())
            problem = f"holds {quote(column.values[row])}, which is a date and no number."
            column.fail(row, problem, f"Give {context.where} `kind: datetime`.")
        lenient, fix = (allowed := self.allows(context)) == "anything", self.fix(context)
        if allowed == "gaps" and not (filled := is_filled(column)).all():
            if filled.any():
                as_numbers(column.take(np.flatnonzero(filled)), lenient=False, fix=fix)
            lenient = True
        values = as_numbers(column, lenient=lenient, fix=fix)
        if values.dtype.kind == "f":
            storable(np.where(np.isnan(values), 0, values), column.reject)
        return values

    def scan(self, batch: Batch, context: Context) -> DenseScan:
        columns = {}
        for name in self.columns():
            values = self.numbers(batch[name], context)
            known = values[~np.isnan(values)]
            columns[name] = _ColumnScan(
                where=batch[name].where(0),
                shape=list(values.shape[1:]) if known.size else None,
                # Integers with an empty cell among them arrive as floats.
                integers=bool(values.dtype.kind == "i" or (known.size < values.size and _whole(known).all())),
                fractions=bool((known != np.floor(known)).any()) if known.dtype.kind == "f" else False,
                range=[float(known.min()), float(known.max())] if known.size else [],
            )
        return DenseScan(columns=columns)

    def infer(self, scans: Sequence[DenseScan], context: Context) -> Layout | OrderFit:
        fitted = FittedDense(self, layout := self.layout(scans, context), context)
        scaling = Scaling(self, layout.shape, context)
        return scaling.with_order(layout, lambda batch: as_floats(fitted.read(batch)[0]))

    def layout(self, scans: Sequence[DenseScan], context: Context) -> DenseLayout:
        seen = [column for scan in scans for column in scan.columns.values()]
        ends = [end for column in seen for end in column.range] or [0.0]
        # Integers stay integers, unless float32 holds them too and the options call for fractions.
        large = max(map(abs, ends)) > 1 << 24
        exact = large or (self.fills_whole and "dtype" not in self.model_fields_set)
        integers = self.dtype == "int64" or (exact and all(column.integers for column in seen))
        dtype = "int64" if integers else "float32"
        columns = {
            name: Layout(shape=_shape_of(name, scans), dtype=dtype, sparse=False) for name in self.columns()
        }
        size = sum(column.size for column in columns.values())
        shape = columns[self.column].shape if isinstance(self.column, str) else [size]
        wanted = shape if self.shape is None else self.shape
        if not 0 < size <= limits.DENSE_ELEMENTS or size != math.prod(wanted):
            bound = (
                f"the limit of 1 to {limits.DENSE_ELEMENTS:,}" if self.shape is None else f"`shape: {wanted}`"
            )
            raise SparsefxValueError(
                f"{context.where}: a row has {size:,} numbers, which does not fit {bound}.\n"
                "  Check the column and `shape`."
            )
        return DenseLayout(
            shape=wanted,
            dtype=dtype,
            sparse=False,
            columns=columns,
            range=(min(ends), max(ends)),
            takes_fractions=integers and self.dtype == "float32" and not large,
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedDense]":
        return FittedDense


def _shape_of(name: str, scans: Sequence[DenseScan]) -> list[int]:
    columns = (scan.columns[name] for scan in scans[::-1])
    shapes = {tuple(column.shape): column.where for column in columns if column.shape is not None}
    if len(shapes) > 1:
        (one, one_place), (other, other_place), *_ = shapes.items()
        raise SparsefxValueError(
            f"{other_place}: column {quote(name)} has the shape {list(other)}, but {list(one)} at "
            f"{one_place}.\n  Give every row as many numbers."
        )
    return list(next(iter(shapes), ()))


@dataclasses.dataclass(frozen=True)
class DenseStatistics(ScalingStatistics):
    missing: int
    histogram: np.ndarray
    inexact: int
    given: Moments
    """Before the values were rounded to float32."""
    rounding: np.ndarray
    """For each element, the sum of that rounding's squares."""

    def profile(self) -> NumbersProfile:
        moments = self.moments
        profile = NumbersProfile(missing=int(self.missing), inexact=int(self.inexact))
        if not (count := moments.count.sum()):
            return profile
        mean = (moments.mean * moments.count).sum() / count
        squares = (moments.squares + moments.count * (moments.mean - mean) ** 2).sum()
        return dataclasses.replace(
            profile,
            mean=float(mean),
            std=math.sqrt(squares / count),
            min=float(moments.low.min()),
            max=float(moments.high.max()),
            histogram=self.histogram.tolist(),
        )


class FittedDense(Fitted[Dense, DenseLayout, DenseStatistics]):
    layout_type = DenseLayout
    statistics_type: ClassVar[type[DenseStatistics]] = DenseStatistics
    profile_type: ClassVar[type[NumbersProfile]] = NumbersProfile

    def for_new_data(self, scans: Sequence[DenseScan]) -> Self | None:
        seen = [column for scan in scans for column in scan.columns.values()]
        if self._transform.may_be_unlabelled and all(column.shape is None for column in seen):
            return None
        if not (self.layout.takes_fractions and any(column.fractions for column in seen)):
            return self
        floats = {
            name: dataclasses.replace(own, dtype="float32") for name, own in self.layout.columns.items()
        }
        layout = dataclasses.replace(self.layout, dtype="float32", columns=floats)
        return type(self)(self.feature, layout, self.context)

    def read(self, batch: Batch) -> tuple[np.ndarray, ...]:
        """The values as stored and as given, and where they are missing, each `[rows, size]`."""
        parts = [self._column(batch[name], self.layout.columns[name]) for name in self.feature.columns()]
        return tuple(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))

    def encode(self, batch: Batch, counts: object) -> tuple[np.ndarray, DenseStatistics]:
        stored, given, absent = self.read(batch)
        rounded, numbers = stored.dtype.kind == "f", as_floats(stored)
        measured = self._transform.scaling.measure(numbers)
        return stored.reshape(-1, *self.layout.shape), DenseStatistics(
            **vars(measured),
            missing=absent.sum(),
            histogram=histogram(numbers[~np.isnan(numbers)], *self.layout.range),
            inexact=count_inexact(stored),
            given=Moments.of(given) if rounded else measured.moments,
            rounding=np.nansum(np.square(given - stored), axis=0) if rounded else np.zeros(stored.shape[1]),
        )

    def _column(self, column: Column, wanted: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        feature, where = self.feature, self.context.where
        values = feature.numbers(column, self.context).reshape(len(column), -1)
        if values.shape[1] != wanted.size and np.isnan(values).all():
            values = np.full((len(column), wanted.size), np.nan)
        if values.shape[1] != wanted.size:
            problem = f"has {values.shape[1]:,} numbers, and {where} was fitted on {wanted.size:,}."
            column.fail(0, problem, "Give every row as many numbers.")
        absent, can_hold_fill = np.isnan(values), wanted.dtype != "int64" or feature.fills_whole
        if not isinstance(feature.missing, str) and can_hold_fill and absent.any():
            values = np.where(absent, feature.missing, values)
        if wanted.dtype == "float32":
            return values.astype(np.float32), values.astype(np.float64), absent
        if values.dtype.kind == "i":
            return values, values, absent
        unfilled = np.isnan(values)
        if (fractions := ~(_whole(values) | unfilled)).any():
            row, at = np.argwhere(fractions)[0]
            problem = f"holds {values[row, at]:g}, and {where} is stored as int64."
            fix = "Round it, or fit with `dtype: float32`. Above 2^53, leave no cell of the column empty."
            column.fail(row, problem, fix)
        stored = np.where(unfilled, 0, values).astype(np.int64)
        stored[unfilled] = ABSENT
        return stored, values, absent

    def profile(self, found: DenseStatistics, reference: DenseStatistics, is_train: bool) -> NumbersProfile:
        moments, given, where = found.moments, found.given, self.context.where
        if is_train:
            self._transform.scaling.check_train(found)
        if self._transform.may_be_unlabelled and found.missing:
            rows = -(-found.missing // moments.count.size)
            self.warn_of_gaps(rows)
        elif 2 * found.missing > max(found.rows, 2) * moments.count.size:
            warn(
                f"{where}: most cells of a split are empty or no number, and `missing` fills them. "
                "Check the column for units or signs, as in `$5`."
            )
        if np.any((given.high > given.low) & (found.rounding > 1e-6 * given.squares)):
            warn(
                f"{where}: rounding to float32 loses some of its spread, as its values are large "
                "and close together. Subtract a constant first, or write them as integers."
            )
        return found.profile()

    def warn_of_gaps(self, rows: int) -> None:
        warn_of_unlabelled(
            self.name, rows, str(self._transform.no_label) if self.feature.dtype == "int64" else "NaN"
        )

    @property
    def _transform(self) -> DenseTransform:
        return DenseTransform(self.feature, self.layout, self.context)

    def transform(self) -> Transform[DenseStatistics]:
        return self._transform.transform()

    def column_names(self) -> list[str] | None:
        columns = self.feature.columns()
        return columns if len(columns) == self.layout.size > 1 else None

    def serving(self) -> Serving:
        column = self.feature.column
        layouts = {column: self.layout} if isinstance(column, str) else self.layout.columns
        inputs = {name: layout.form for name, layout in layouts.items()}
        return Serving(inputs, self._encode_in_graph, optional=self.feature.missing != "error")

    def _encode_in_graph(self, inputs: Tensors) -> Tensor:
        import tensorflow as tf

        # Another feature may have a column served as integers.
        given = {name: inputs[name] for name in self.feature.columns()}
        given |= {n: floats_in_graph(x, "float32") for n, x in given.items() if x.dtype != self.layout.dtype}
        if isinstance(self.feature.column, str):  # It is served in the feature's shape.
            return given[self.feature.column]
        parts = [
            tf.reshape(given[name], [-1, self.layout.columns[name].size]) for name in self.feature.columns()
        ]
        return tf.reshape(tf.concat(parts, axis=1), [-1, *self.layout.shape])


def warn_of_unlabelled(name: str, rows: int, value: str) -> None:
    warn(f"label {quote(name)}: {rows:,} rows have none. They get {value}.")


def _whole(values: np.ndarray) -> np.ndarray:
    return (values == np.floor(values)) & (np.abs(values) < 2**53)
