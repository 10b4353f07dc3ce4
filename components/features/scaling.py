"""For the kinds that give numbers: gaps are filled, the numbers are clipped, and then they are scaled."""

import dataclasses
import io
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.io import files
from sparsefx.components.ops import Affine, ByQuantiles, Cast, Chain, Clip, Fill, Log1p, Op
from sparsefx.components.records.values import Refuse
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import Layout

from .base import Feature
from .context import Context, Rows
from .order import Between, Ordered, OrderFit
from .statistics import Moments, Statistics

Number = int | Annotated[float, pydantic.Field(gt=-3e38, lt=3e38)]
_MEDIAN, _QUARTILES = np.array([0.5]), np.array([0.25, 0.5, 0.75])
_QUANTILES = 1000
"""As in QuantileTransformer, there are fewer for fewer rows."""


class Scaled(Feature):
    scale: Literal["none", "z_score", "min_max", "robust", "quantile", "log1p"] = "none"
    """StandardScaler's, MinMaxScaler's, RobustScaler's or QuantileTransformer's numbers, or log(1 + x)."""
    missing: Literal["error", "mean", "median"] | Number = "error"
    """What fills an empty cell, before clipping and scaling."""
    clip: Annotated[tuple[Number | None, Number | None], pydantic.Strict(False)] | None = None
    """The lowest and the highest value, before scaling. Null leaves that side open."""
    center: Number = 0
    """In place of a fitted `scale`: what is subtracted."""
    spread: Annotated[int | float, pydantic.Field(gt=0)] = 1
    """In place of a fitted `scale`: what the result is divided by."""

    @pydantic.model_validator(mode="after")
    def _check_scaling(self) -> Self:
        if self.bounds[0] > self.bounds[1]:
            raise ValueError(f"clip: has its higher end first. Write {list(self.bounds[::-1])}.")
        if self.scale != "none" and self.has_given_scale:
            raise ValueError("`center` and `spread` take the place of `scale`. Drop them, or that.")
        return self

    @property
    def has_given_scale(self) -> bool:
        return (self.center, self.spread) != (0, 1)

    @property
    def is_scaled(self) -> bool:
        return self.scale != "none" or self.has_given_scale

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.clip or (None, None)
        return -np.inf if low is None else low, np.inf if high is None else high

    def raw(self) -> Self:
        return self if self.is_by_rank else self.without("scale", "center", "spread")

    @property
    def is_by_rank(self) -> bool:
        """Whether ExampleGen has quantiles to find for its scale."""
        return self.scale in ("robust", "quantile")


@dataclasses.dataclass(frozen=True)
class ScalingStatistics(Statistics):
    rows: int
    moments: Moments
    clipped: Moments
    """The moments after `clip`. Without one they are empty, since those of a long row take gigabytes."""

    @staticmethod
    def measure(values: np.ndarray, clip: tuple[float | None, float | None] | None) -> "ScalingStatistics":
        clipped = Clip(*clip).batch(values) if clip else np.zeros((1, 0))
        return ScalingStatistics(len(values), Moments.of(values), Moments.of(clipped))


@dataclasses.dataclass(frozen=True)
class Scaling:
    feature: Scaled
    shape: list[int]
    context: Context
    is_float32: bool = False
    """Whether the raw rows are stored as float32."""

    def with_order(
        self,
        layout: Layout,
        values: Callable[[Rows], np.ndarray],
        for_quartiles: Callable[[np.ndarray], Layout] | None = None,
    ) -> Layout | OrderFit:
        """The layout, or the passes that a median or quantiles need first. `for_quartiles` may change it."""
        feature = self.feature
        if feature.missing != "median" and not feature.is_by_rank:
            return layout
        what, most = (
            ("quantiles", limits.QUANTILE_ELEMENTS)
            if feature.scale == "quantile"
            else ("medians", limits.RANKED_ELEMENTS)
        )
        if np.prod(self.shape) > most:
            raise SparsefxValueError(
                f"{self.context.where}: {what} are limited to {most:,} numbers a row.\n"
                "  Use `missing: mean` and `scale: z_score`."
            )

        def finish(ordered: Ordered) -> Layout:
            values, final = ordered.values, layout
            if for_quartiles and feature.is_by_rank:
                shares = self._shares(len(values[2:]) // 4)
                middle = values[2:].reshape(2, 2, len(shares), -1)[0][:, abs(shares - 0.5) <= 0.25]
                final = for_quartiles(middle.reshape(-1, values.shape[1])) if middle.size else layout
            # A value that many rows have must meet its own quantile, so both are rounded alike.
            if feature.scale == "quantile" and final.dtype == "float32":
                values = values.astype(np.float32).astype(np.float64)
            np.save(file := io.BytesIO(), values)
            files.write_bytes(self._order_path, file.getbuffer())
            return final

        return OrderFit(values, self._ranks, finish)

    def _shares(self, rows: int) -> np.ndarray:
        return _QUARTILES if self.feature.scale == "robust" else np.linspace(0, 1, min(rows, _QUANTILES))

    def _ranks(self, known: np.ndarray, rows: int) -> np.ndarray:
        """The ranks to find: two for the median, then the quantiles' with the gaps above, and below."""
        ranks = [Between.of(_MEDIAN, known).ranks]
        if self.feature.is_by_rank:
            quantiles = Between.of(self._shares(rows), np.full_like(known, rows)).ranks
            ranks += [quantiles, quantiles - (rows - known)]
        return np.concatenate([part.reshape(-1, len(known)) for part in ranks])

    @property
    def _order_path(self) -> str:
        return self.context.asset_path("ranked", "values.npy")

    def check_train(self, train: ScalingStatistics) -> None:
        if self.feature.missing in ("mean", "median") and not train.moments.count.all():
            raise SparsefxValueError(
                f"{self.context.where}: `train` has no number to take the {self.feature.missing} of.\n"
                "  Set `missing` to a number."
            )

    def ops(self, train: ScalingStatistics) -> Chain:
        """The ops that fill, clip and scale float64, and end in float32."""
        feature, fill = self.feature, self._fill(train)
        scale: Op | None = None
        if feature.scale == "log1p":
            scale = Log1p()
        elif feature.scale == "quantile":
            quantiles = np.maximum.accumulate(self._quantiles(train.moments.count, train.rows, fill))
            scale = ByQuantiles(quantiles.T, self._shares(train.rows), is_normal=True)
        elif feature.has_given_scale:
            scale = Affine(feature.center, feature.spread)
        elif feature.scale != "none":
            scale = Affine(*(numbers.reshape(self.shape) for numbers in self._center_and_spread(train, fill)))
        filling = Fill(fill.reshape(self.shape) if isinstance(feature.missing, str) else self._given_fill)
        clipping = Clip(*feature.clip) if feature.clip else None
        return Chain(None if feature.missing == "error" else filling, clipping, scale, Cast("float32"))

    @property
    def _given_fill(self) -> Any:
        """The number under `missing`. For quantiles it is rounded as in a raw row, so that requests agree."""
        fill = self.feature.missing
        is_rounded = self.is_float32 and self.feature.scale == "quantile" and not isinstance(fill, str)
        return float(np.float32(fill)) if is_rounded else fill

    def _fill(self, train: ScalingStatistics) -> np.ndarray:
        known, missing = train.moments.count, self.feature.missing
        if missing == "median":
            return Between.of(_MEDIAN, known).quantiles(self._ranked()[:2])[0]
        return train.moments.mean if isinstance(missing, str) else np.full(len(known), float(missing))

    def _center_and_spread(self, train: ScalingStatistics, fill: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Missing cells count as their fill, as when an imputer stands before a scaler."""
        known, scale = train.moments.count, self.feature.scale
        absent, filled = train.rows - known, np.clip(fill, *self.feature.bounds)
        ends = (np.where(absent > 0, filled, end) for end in (np.inf, -np.inf))
        given = train.clipped if self.feature.clip else train.moments
        moments = given + Moments(absent, filled, np.zeros_like(fill), *ends)
        if scale == "z_score":
            deviation = np.sqrt(moments.squares / train.rows)
            return moments.mean, np.where(moments.high == moments.low, 1.0, deviation)
        low, center, high = moments.low, moments.low, moments.high
        if scale == "robust":
            low, center, high = self._quantiles(known, train.rows, fill)
        return center, np.where(high - low < 10 * np.finfo(np.float64).eps, 1.0, high - low)

    def _ranked(self) -> np.ndarray:
        return np.load(io.BytesIO(files.read_bytes(self._order_path)), allow_pickle=False)

    def _quantiles(self, known: np.ndarray, rows: int, fill: np.ndarray) -> np.ndarray:
        """Once gaps are filled, a rank holds the fill, unless that is beyond what it would hold otherwise."""
        ranks, values = self._ranks(known, rows)[2:], self._ranked()[2:]
        most, least = np.split(np.where(ranks < 0, -np.inf, np.where(ranks < known, values, np.inf)), 2)
        filled = np.clip(np.clip(fill, least, most), *self.feature.bounds)
        return Between.of(self._shares(rows), np.full_like(known, rows)).quantiles(filled)

    def check(self, values: Callable[[], np.ndarray], refuse: Refuse) -> None:
        if self.feature.scale != "log1p" or self.feature.bounds[0] > -1:
            return
        if (outside := (numbers := values()) <= -1).any():
            problem = f"holds {numbers[outside][0]:g}, and log1p is defined above -1."
            fix = "Mend the cell, or fit with another `scale` or with `clip: [0, null]`."
            refuse(np.argwhere(outside)[0][0], problem, fix)


def warn_of_unlabelled(name: str, rows: int, value: object) -> None:
    warn(f"label {quote(name)}: {rows:,} rows have none. They get {value}.")
