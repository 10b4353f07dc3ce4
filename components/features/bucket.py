"""The `bucket` kind: a number as the id of the range that it falls in."""

import bisect
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.types import numbers_in
from sparsefx.components.lazy import tf
from sparsefx.components.ops import Bucketize, Cast, Chain, Guard
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.figures import number
from sparsefx.schemas.layouts import BucketLayout, ColumnType
from sparsefx.schemas.profiles.numbers import BucketsProfile
from sparsefx.schemas.record import Json, from_json

from . import numbers
from .base import Serving
from .context import Context, Inputs, Rows
from .ids import FittedIds, IdFeature
from .numbers import NumbersScan
from .order import Between, Ordered, OrderFit
from .scaling import Number
from .statistics import Statistics

_NARROWEST = 1e-8
"""KBinsDiscretizer drops a bin that is no wider."""


class Bucket(IdFeature):
    """The id of the range that a number falls in."""

    kind: Literal["bucket"] = "bucket"
    boundaries: list[Number] | None = None
    """Ascending numbers. A value's id is how many of them are at or below it."""
    bins: Annotated[int, pydantic.Field(ge=2, le=limits.RANKED_ELEMENTS)] | None = None
    """In place of `boundaries`: this many ranges, with equal shares of `train`."""
    missing: Literal["own", "error"] | Number = "own"
    """Whether a missing value gets the id after the last, is an error, or gets the id of this number."""

    scan_type: ClassVar = NumbersScan

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        if (self.boundaries is None) == (self.bins is None):
            raise ValueError("a `bucket` takes `bins` or `boundaries`. Set one of them, as in `bins: 10`.")
        if any(low >= high for low, high in itertools.pairwise(self.boundaries or ())):
            raise ValueError("boundaries: do not ascend. Sort them, and list each once.")
        return self

    def id_options(self) -> dict[str, Any]:
        return {"boundaries": self.boundaries, "bins": self.bins, "missing": self.missing}

    def inputs(self, layout: Any = None) -> Inputs:
        fills, fix = self.missing != "error", "Set `missing: own` on {} to give such cells an id."
        return Inputs(
            {self.column: ColumnType(kind="number", gaps="any" if fills else "none")}, fix, fills_gaps=fills
        )

    def scan(self, rows: Rows) -> NumbersScan:
        scan, values = numbers.scan(rows), numbers_in(rows.column).reshape(-1)
        if not self.boundaries or values.dtype.kind != "f":
            return scan
        return dataclasses.replace(scan, crosses_edge=bool(_drift(values, self.boundaries).any()))

    def fit(self, scans: Sequence[NumbersScan], context: Context) -> BucketLayout | OrderFit:
        raw = numbers.layout_of(scans, context)
        if raw.shape or not any(scan.filled for scan in scans):
            problem = "several numbers a row" if raw.shape else "no number"
            raise SparsefxValueError(
                f"{context.where}: column {quote(self.column)} holds {problem}.\n"
                "  Name a column with one number in each row."
            )

        def layout(boundaries: Sequence[float], is_wrong: bool, is_exact: bool = True) -> BucketLayout:
            is_wrong |= len(set(np.array(boundaries, np.float32))) < len(boundaries)
            stored = numbers.widened(raw, context, is_exact and is_wrong)
            return BucketLayout(**vars(stored), boundaries=list(map(float, boundaries)), is_exact=is_exact)

        crosses_edge = any(scan.crosses_edge for scan in scans)
        if context.earlier:
            earlier = from_json(BucketLayout, context.earlier.layout)
            return layout(earlier.boundaries, crosses_edge, earlier.is_exact)
        if self.bins is None:
            return layout(self.boundaries or (), crosses_edge)
        shares = np.linspace(0, 100, self.bins + 1) / 100

        def finish(ordered: Ordered) -> BucketLayout:
            if not ordered.known.all():
                raise SparsefxValueError(f"{context.where}: `train` has no number.\n  Set `boundaries`.")
            between = Between.of(shares, ordered.known[0])
            edges = _edges(between, ordered.values, in_float32=raw.dtype == "float32")
            if is_wrong := bool(_drift(ordered.values.reshape(-1), edges).any()):
                edges = _edges(between, ordered.values, in_float32=False)
            if len(edges) < len(shares) - 2:
                warn(
                    f"{context.where}: so many values of `train` are equal that it has {len(edges) + 1:,} "
                    f"bins, not {self.bins:,}. Lower `bins`, or set `boundaries`."
                )
            return layout(edges.tolist(), is_wrong)

        return OrderFit(
            lambda rows: numbers.read(rows, raw).exact,
            lambda known, rows: Between.of(shares, known).ranks.reshape(-1, 1),
            finish,
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedBucket]":
        return FittedBucket


def _drift(values: np.ndarray, boundaries: Any) -> np.ndarray:
    """By how many buckets float32 moves each value."""
    rounded = np.searchsorted(np.array(boundaries, np.float32), Cast("float32").batch(values), "right")
    return rounded - np.searchsorted(boundaries, values, "right")


def _edges(between: Between, values: np.ndarray, in_float32: bool) -> np.ndarray:
    """KBinsDiscretizer's inner edges."""
    edges, (below, above) = between.quantiles(values), values.reshape(2, -1)
    kept = np.ediff1d(edges, to_begin=np.inf) > _NARROWEST
    if in_float32:
        # An edge that is a hair above a value must stay above it once both are rounded.
        rounded = below.astype(np.float32)
        is_rounded_down = (below < edges) & (edges.astype(np.float32) == rounded)
        merged = is_rounded_down & (above.astype(np.float32) > rounded)
        edges = np.where(merged, np.nextafter(rounded, np.float32(np.inf)), edges)
    return edges[kept][1:-1]


@dataclasses.dataclass(frozen=True)
class BucketStatistics(Statistics):
    rows: np.ndarray
    """How many rows fall in each range, and then how many have no value."""


class FittedBucket(FittedIds[Bucket, BucketLayout, BucketStatistics]):
    layout_type, statistics_type, profile_type = BucketLayout, BucketStatistics, BucketsProfile

    @property
    def id_count(self) -> int:
        return len(self.layout.boundaries) + 1 + (self.feature.missing == "own")

    def _bucketize(self, gap_id: int) -> Chain:
        # The boundaries are rounded as the values were, so that 0.7 is not below the boundary 0.7.
        precision = "float32" if self.layout.dtype == "float32" else "float64"
        boundaries = np.array(self.layout.boundaries, precision).astype(np.float64)
        takes_gaps, problem = self.feature.missing != "error", f"{self.context.where} is not finite"
        guard = Guard(lambda x: tf.math.is_inf(x) if takes_gaps else ~tf.math.is_finite(x), problem)
        return Chain(Cast("float64"), guard, Bucketize(boundaries, gap_id))

    def to_ids(self) -> Chain:
        fill, boundaries = self.feature.missing, self.layout.boundaries
        gap_id = len(boundaries) + 1 if isinstance(fill, str) else bisect.bisect_right(boundaries, fill)
        return self._bucketize(gap_id)

    def encode(self, rows: Rows) -> tuple[np.ndarray, BucketStatistics]:
        layout, cells = self.layout, numbers.read(rows, self.layout)
        raw, gap_id = cells.stored[:, 0], len(layout.boundaries) + 1
        if layout.is_exact and layout.dtype == "float32":
            # What is rounded up onto a boundary gets the float below that.
            raw = np.where(_drift(cells.exact[:, 0], layout.boundaries) > 0, np.nextafter(raw, -np.inf), raw)
        rows_by_id = np.bincount(self._bucketize(gap_id).batch(raw), minlength=gap_id + 1)
        return numbers.as_stored(raw, layout), BucketStatistics(rows_by_id)

    def profile(
        self, measured: BucketStatistics, reference: BucketStatistics, is_train: bool
    ) -> BucketsProfile:
        return BucketsProfile(rows=measured.rows[:-1].tolist(), missing=int(measured.rows[-1]))

    def serving(self) -> Serving:
        return numbers.serving(self.layout, self.feature.column, self.feature.missing != "error")

    def moved_since(self, earlier: BucketLayout) -> str | None:
        return "its boundaries moved" if earlier.boundaries != self.layout.boundaries else None

    def column_names(self) -> list[str] | None:
        edges = ["-inf", *map(number, self.layout.boundaries), "inf"]
        ranges = [f"{low} to {high}" for low, high in itertools.pairwise(edges)]
        return None if self.ids is None else [*ranges, "(empty)"][: self.ids]
