"""The `dense` kind: a number, or an array of them, from one column or several."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.arrays import ABSENT
from sparsefx.components.columns.units import SECONDS
from sparsefx.components.lazy import Tensor
from sparsefx.components.ops import Cast, Chain, Clip, Fill
from sparsefx.components.records.values import Refuse, count_inexact
from sparsefx.schemas.errors import SparsefxValueError, warn
from sparsefx.schemas.layouts import ColumnType, DenseLayout, Layout
from sparsefx.schemas.profiles.numbers import NumbersProfile
from sparsefx.schemas.record import Json

from . import numbers
from .base import Fitted, Serving
from .codes import why_codes
from .context import Context, Inputs, Rows
from .numbers import NumbersScan
from .order import OrderFit
from .recognition import ColumnSummary, Proposal
from .scaling import Scaled, Scaling, ScalingStatistics, warn_of_unlabelled
from .statistics import histogram


class Dense(Scaled):
    """A number, or an array of them."""

    kind: Literal["dense"] = "dense"
    column: str | Annotated[list[str], pydantic.Field(min_length=1)] = ""  # type: ignore[assignment]
    """The input column, or several that make one vector. It defaults to the feature's name."""
    shape: list[Annotated[int, pydantic.Field(ge=1)]] | None = None
    """The shape of one row. It defaults to the data's."""
    dtype: Literal["float32", "int64"] = "float32"
    """`int64` keeps whole numbers exact. It takes no scaling."""

    scan_type: ClassVar = NumbersScan
    fix: ClassVar = "Set `missing: mean` or `missing: 0` on {} to fill such cells."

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
    def fill(self) -> float | None:
        """What the raw rows have in place of a gap. A fitted fill is not known by then."""
        return None if isinstance(self.missing, str) else self.missing

    @property
    def fills_whole(self) -> bool:
        return self.missing == "error" if self.fill is None else bool(numbers.is_whole(np.float64(self.fill)))

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        if not column.is_numbers or why_codes(column):
            return None
        if column.not_dense:
            lists = column.listed or any(cell.lstrip().startswith("[") for cell in column.sample)
            return Proposal(column.not_dense + " Lists of word ids take `kind: text` with `index`." * lists)
        span = f"from {column.low:,.6g} to {column.high:,.6g}"
        options: dict[str, str | int] = {"kind": "dense", "scale": "z_score"}
        if column.whole and column.low >= 0 and column.high <= 1:
            reason, options = "Zeros and ones, which need no scaling.", {"kind": "dense"}
        elif column.is_scalars:
            what = {"": "Numbers", SECONDS: "Durations in seconds,"}.get(
                column.unit, f"Numbers in {column.unit},"
            )
            reason = f"{what} {span}, scaled to mean 0 and deviation 1."
        else:
            reason = f"Arrays of shape {list(min(column.shapes))}, {span}. Each element is scaled."
        # A request may have a gap where the data had none.
        options["missing"] = "mean" if column.numbers_in_train else 0
        if column.gaps:
            reason += (
                f" Gaps get {'the mean' if column.numbers_in_train else 0}; the first is at {column.gaps}."
            )
        return Proposal(reason, options)

    def inputs(self, layout: DenseLayout | None = None) -> Inputs:
        names = [self.column] if isinstance(self.column, str) else self.column
        if self.missing != "error":
            return Inputs(dict.fromkeys(names, ColumnType(kind="number", gaps="any")), fills_gaps=True)
        # A row without a label gets -1, as among classes, unless -1 may be a label itself.
        no_label = ABSENT if layout and layout.range[0] < 0 else -1
        return Inputs(dict.fromkeys(names, ColumnType(kind="number", gaps="none")), self.fix, no_label)

    def scan(self, rows: Rows) -> NumbersScan:
        return numbers.scan(rows, Clip(*self.clip) if self.clip else None)

    def layout(self, scans: Sequence[NumbersScan], context: Context) -> DenseLayout:
        # Integers stay integers, unless float32 holds them too and the options call for fractions.
        may_stay = self.fills_whole and "dtype" not in self.model_fields_set
        dtype = "int64" if self.dtype == "int64" or (may_stay and numbers.are_integers(scans)) else None
        layout = numbers.layout_of(scans, context, dtype, self.shape)
        if self.shape is None and isinstance(self.column, list):
            layout = dataclasses.replace(layout, shape=[sum(part.size for part in layout.columns.values())])
        are_small = max(map(abs, layout.range)) <= numbers.EXACT_IN_FLOAT32
        return dataclasses.replace(layout, takes_fractions=layout.dtype != self.dtype and are_small)

    def fit(self, scans: Sequence[NumbersScan], context: Context) -> Layout | OrderFit:
        layout = numbers.widened(self.layout(scans, context), context, numbers.are_blurred(scans))
        return Scaling(self, layout.shape, context).with_order(
            layout,
            lambda rows: numbers.read(rows, layout, self.fill).exact,
            lambda quartiles: numbers.widened(layout, context, numbers.is_blurred(quartiles)),
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedDense]":
        return FittedDense


@dataclasses.dataclass(frozen=True)
class DenseStatistics(ScalingStatistics):
    missing: int
    histogram: np.ndarray
    inexact: int

    @classmethod
    def of(cls, cells: numbers.Numbers, layout: DenseLayout, clip: Any = None) -> "DenseStatistics":
        stored, _, gaps = cells
        measured = cls.measure(values := Cast("float64").batch(stored), clip)
        return cls(
            **vars(measured),
            missing=gaps.sum(),
            histogram=histogram(values[~np.isnan(values)], *layout.range),
            inexact=count_inexact(stored),
        )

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

    @property
    def _scaling(self) -> Scaling:
        return Scaling(self.feature, self.layout.shape, self.context, self.layout.dtype == "float32")

    def encode(self, rows: Rows) -> tuple[np.ndarray, DenseStatistics]:
        cells = numbers.read(rows, self.layout, self.feature.fill)
        statistics = DenseStatistics.of(cells, self.layout, self.feature.clip)
        return numbers.as_stored(cells.stored, self.layout).reshape(-1, *self.layout.shape), statistics

    def profile(
        self, measured: DenseStatistics, reference: DenseStatistics, is_train: bool
    ) -> NumbersProfile:
        moments, where = measured.moments, self.context.where
        if is_train:
            self._scaling.check_train(measured)
        if self.context.no_label is not None and measured.missing:
            self._warn_of_gaps(-(-measured.missing // moments.count.size))
        elif 2 * measured.missing > max(measured.rows, 2) * moments.count.size:
            warn(f"{where}: most cells of a split are gaps or words, and `missing` fills them.")
        return measured.profile()

    def _warn_of_gaps(self, rows: int) -> None:
        warn_of_unlabelled(self.name, rows, self.context.no_label if self.feature.dtype == "int64" else "NaN")

    def check(self, raw: Tensor, refuse: Refuse) -> None:
        self._scaling.check(lambda: Cast("float64").batch(np.asarray(raw)), refuse)

    def transform(self, train: DenseStatistics) -> Chain:
        feature = self.feature
        if feature.dtype == "int64":
            fill = None if feature.fill is None else Fill(feature.fill)
            return Chain(fill, Clip(*feature.clip) if feature.clip else None)
        if (train.inexact or self.layout.dtype == "string") and not feature.is_scaled:
            self._check_rounding(train)
        return Chain(Cast("float64"), self._scaling.ops(train))

    def _check_rounding(self, train: DenseStatistics) -> None:
        """Warns of unscaled numbers that float32 rounds, or refuses them unless `dtype` was written out."""
        moments, where = train.clipped if self.feature.clip else train.moments, self.context.where
        fix = "Set `dtype: int64` to keep them, or a `scale`" if train.inexact else "Give it a `scale`"
        if "dtype" not in self.feature.model_fields_set and numbers.lose_spread(moments):
            raise SparsefxValueError(
                f"{where}: its numbers are too close together for float32.\n"
                f"  {fix}. To have them rounded, set `dtype: float32`."
            )
        lost = "integers above 2^24 lose digits" if train.inexact else "its values lose some of their spread"
        warn(f"{where}: {lost} in float32. {fix}.")

    def serving(self) -> Serving:
        feature = self.feature
        is_shifted = feature.is_scaled and feature.scale != "log1p"
        return numbers.serving(self.layout, feature.column, feature.missing != "error", is_shifted)

    def column_names(self) -> list[str] | None:
        columns = list(self.context.inputs.columns)
        return columns if len(columns) == self.layout.size > 1 else None
