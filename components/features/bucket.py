"""The `bucket` kind: a number as the id of the range that it falls in."""

import bisect
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.column import Batch
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.figures import number
from sparsefx.schemas.layouts import BucketLayout
from sparsefx.schemas.profiles.numbers import BucketsProfile
from sparsefx.schemas.record import Json, from_json

from .base import Serving, Tensor
from .context import Context
from .dense import Dense, DenseScan, FittedDense
from .ids import FittedIds, IdFeature
from .order import Between, Ordered, OrderFit
from .scaling import Number, as_floats, floats_in_graph
from .statistics import Statistics

_NARROWEST = 1e-8
"""KBinsDiscretizer drops a bin that is no wider."""


class _WithoutGaps(Dense):
    def fix(self, context: Context) -> str:
        return f"Set `missing: own` on {context.where} to give such cells an id."

    def allows(self, context: Context) -> Literal["nothing"]:
        return "nothing"


class Bucket(IdFeature):
    """The id of the range that a number falls in."""

    kind: Literal["bucket"] = "bucket"
    boundaries: list[Number] | None = None
    """Ascending numbers. A value's id is how many of them are at or below it."""
    bins: Annotated[int, pydantic.Field(ge=2, le=limits.RANKED_ELEMENTS)] | None = None
    """In place of `boundaries`: this many ranges, with equal shares of `train`."""
    missing: Literal["own", "error"] | Number = "own"
    """Whether a missing value gets the id after the last, is an error, or gets the id of this number."""

    scan_type: ClassVar = DenseScan

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        if (self.boundaries is None) == (self.bins is None):
            raise ValueError("a `bucket` takes `bins` or `boundaries`. Set one of them, as in `bins: 10`.")
        if any(low >= high for low, high in itertools.pairwise(self.boundaries or ())):
            raise ValueError("boundaries: do not ascend. Sort them, and list each once.")
        return self

    @property
    def numbers(self) -> Dense:
        """What reads the column, and leaves its gaps open."""
        if self.missing == "error":
            return _WithoutGaps(column=self.column, dtype="float32")
        return Dense(column=self.column, missing="mean", dtype="float32")

    def id_options(self) -> dict[str, Any]:
        return {"boundaries": self.boundaries, "bins": self.bins, "missing": self.missing}

    def scan(self, batch: Batch, context: Context) -> DenseScan:
        return self.numbers.scan(batch, context)

    def infer(self, scans: Sequence[DenseScan], context: Context) -> BucketLayout | OrderFit:
        raw = self.numbers.layout(scans, context)
        if raw.shape or all(scan.columns[self.column].shape is None for scan in scans):
            problem = "several numbers a row" if raw.shape else "no number"
            raise SparsefxValueError(
                f"{context.where}: column {quote(self.column)} holds {problem}.\n"
                "  Name a column with one number in each row."
            )
        if context.earlier:
            return BucketLayout(
                **vars(raw), boundaries=from_json(BucketLayout, context.earlier.layout).boundaries
            )
        if self.bins is None:
            return BucketLayout(**vars(raw), boundaries=list(map(float, self.boundaries or ())))
        shares, numbers = np.linspace(0, 100, self.bins + 1) / 100, FittedDense(self.numbers, raw, context)

        def finish(found: Ordered) -> BucketLayout:
            if not found.known.all():
                raise SparsefxValueError(f"{context.where}: `train` has no number.\n  Set `boundaries`.")
            edges = _edges(Between.of(shares, found.known[0]), found.values, raw.dtype == "float32")
            if len(edges) < len(shares) - 2:
                warn(
                    f"{context.where}: so many values of `train` are equal that it has {len(edges) + 1:,} "
                    f"bins, not {self.bins:,}. Lower `bins`, or set `boundaries`."
                )
            return BucketLayout(**vars(raw), boundaries=edges.tolist())

        return OrderFit(
            lambda batch: as_floats(numbers.read(batch)[1]),
            lambda known, rows: Between.of(shares, known).ranks.reshape(-1, 1),
            finish,
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedBucket]":
        return FittedBucket


def _edges(between: Between, values: np.ndarray, in_float32: bool) -> np.ndarray:
    """KBinsDiscretizer's inner edges."""
    edges, (below, above) = between.quantiles(values), values.reshape(2, -1)
    kept = np.ediff1d(edges, to_begin=np.inf) > _NARROWEST
    if in_float32:
        # An edge that is a hair above a value must stay above it once both are rounded.
        rounded = below.astype(np.float32)
        merged = (
            (below < edges) & (edges.astype(np.float32) == rounded) & (above.astype(np.float32) > rounded)
        )
        edges = np.where(merged, np.nextafter(rounded, np.float32(np.inf)), edges)
    return edges[kept][1:-1]


@dataclasses.dataclass(frozen=True)
class BucketStatistics(Statistics):
    rows: np.ndarray
    """By range, and then those without a value."""


class FittedBucket(FittedIds[Bucket, BucketLayout, BucketStatistics]):
    layout_type, statistics_type, profile_type = BucketLayout, BucketStatistics, BucketsProfile

    @property
    def id_count(self) -> int:
        return len(self.layout.boundaries) + 1 + (self.feature.missing == "own")

    @property
    def _missing_id(self) -> int:
        fill, boundaries = self.feature.missing, self.layout.boundaries
        return len(boundaries) + 1 if isinstance(fill, str) else bisect.bisect_right(boundaries, fill)

    def moved_since(self, earlier: BucketLayout) -> str | None:
        return "its boundaries moved" if earlier.boundaries != self.layout.boundaries else None

    def column_names(self) -> list[str] | None:
        edges = ["-inf", *map(number, self.layout.boundaries), "inf"]
        ranges = [f"{low} to {high}" for low, high in itertools.pairwise(edges)]
        return None if self.ids is None else [*ranges, "(empty)"][: self.ids]

    @property
    def _numbers(self) -> FittedDense:
        return FittedDense(self.feature.numbers, self.layout, self.context)

    @property
    def _boundaries(self) -> np.ndarray:
        """Rounded as the values are, so that 0.7 is not below the boundary 0.7. The last is beyond all."""
        rounding = np.float32 if self.layout.dtype == "float32" else np.float64
        return np.array([*self.layout.boundaries, np.inf], rounding).astype(np.float64)

    def _ids(self, raw: np.ndarray) -> np.ndarray:
        # NaN sorts after infinity, which gives it the id after the last.
        return np.searchsorted(self._boundaries, as_floats(raw)[:, 0], side="right")

    def ids_of(self, batch: Batch) -> np.ndarray:
        ids = self._ids(self._numbers.read(batch)[0])
        return np.where(ids > len(self.layout.boundaries), self._missing_id, ids)

    def encode(self, batch: Batch, counts: object) -> tuple[np.ndarray, BucketStatistics]:
        raw = self._numbers.read(batch)[0][:, 0]
        return raw, BucketStatistics(np.bincount(self._ids(raw), minlength=len(self.layout.boundaries) + 2))

    def profile(self, found: BucketStatistics, reference: BucketStatistics, is_train: bool) -> BucketsProfile:
        return BucketsProfile(rows=found.rows[:-1].tolist(), missing=int(found.rows[-1]))

    def ids_in_graph(self, raw: Tensor) -> Tensor:
        import tensorflow as tf

        values, problem = floats_in_graph(raw), f"{self.context.where} is not finite"
        wrong = ~tf.math.is_finite(values) if self.feature.missing == "error" else tf.math.is_inf(values)
        with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(wrong), [problem])]):
            ids = tf.searchsorted(self._boundaries, values, "right", tf.int64)
        return tf.where(tf.math.is_nan(values), np.int64(self._missing_id), ids)

    def serving(self) -> Serving:
        return self._numbers.serving()
