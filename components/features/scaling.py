"""The transform of the `dense` kind: gaps are filled, and then the numbers are scaled."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefx.components.records.values import Refuse
from sparsefx.schemas.errors import warn
from sparsefx.schemas.layouts import DenseLayout
from sparsefx.schemas.profiles import NumbersProfile

from .base import Tensor, Tensors, Transform
from .context import Context
from .statistics import Moments

if TYPE_CHECKING:
    from .dense import Dense, DenseStatistics

ABSENT = np.iinfo(np.int64).min
"""An empty cell among raw integers, where NaN cannot stand for it."""

_PACKED = ABSENT + (1 << 32)
"""A graph that takes int64 gets a fraction as this plus the fraction's float32 bits."""


@dataclasses.dataclass(frozen=True)
class Scaling:
    feature: "Dense"
    layout: DenseLayout
    context: Context

    @property
    def may_be_unlabelled(self) -> bool:
        return self.context.new_label and self.feature.missing == "error"

    @property
    def unlabelled(self) -> float:
        """What stands for no label: -1 as among classes, unless that is a label."""
        return math.nan if self.feature.dtype != "int64" else -1 if self.layout.range[0] >= 0 else ABSENT

    def transform(self) -> Transform["DenseStatistics"]:
        fitted = self.feature.scale in ("z_score", "min_max") or self.feature.missing == "mean"
        shapes = dict.fromkeys(("fill", "shift", "spread"), self.layout.shape) if fitted else {}
        return Transform(
            self._scale,
            shapes,
            self._constants,
            validate=self._validate,
            check=self._check,
            feed=self._feed,
            finish=self._finish,
        )

    def _feed(self, raw: Tensor) -> Tensor:
        packed = self.layout.takes_fractions and self.layout.dtype == "float32"
        if not (packed or self.may_be_unlabelled):
            return raw
        import tensorflow as tf

        values = np.where(_is_absent(raw), 0, raw) if self.may_be_unlabelled else np.asarray(raw)
        return tf.constant(values.view(np.int32).astype(np.int64) + _PACKED if packed else values)

    def _finish(self, raw: Tensor, final: Any) -> Any:
        if not self.may_be_unlabelled:
            return final
        return np.where(_is_absent(raw), np.array(self.unlabelled, final.dtype), final)

    def _validate(self, profiles: Sequence[NumbersProfile]) -> None:
        as_given = self.feature.scale == "none" and self.feature.dtype == "float32"
        if as_given and any(profile.inexact for profile in profiles):
            warn(
                f"{self.context.where}: integers above 2^24 lose digits in float32. "
                "Set `dtype: int64` to keep them, or a `scale`."
            )

    def _constants(self, train: "DenseStatistics") -> dict[str, np.ndarray]:
        """Missing cells count as their fill, as when an imputer stands before a scaler."""
        moments, missing = train.moments, self.feature.missing
        fill = moments.mean if isinstance(missing, str) else np.full_like(moments.mean, missing)
        absent = train.rows - moments.count
        ends = (np.where(absent > 0, fill, end) for end in (np.inf, -np.inf))
        moments += Moments(absent, fill, np.zeros_like(fill), *ends)
        if self.feature.scale == "min_max":
            shift, spread = moments.low, moments.high - moments.low
            constant = spread < 10 * np.finfo(np.float64).eps
        else:
            shift, spread = moments.mean, np.sqrt(moments.squares / train.rows)
            constant = moments.high == moments.low
        return {"fill": fill, "shift": shift, "spread": np.where(constant, 1.0, spread)}

    def _check(self, raw: Tensor, refuse: Refuse) -> None:
        if self.feature.scale != "log1p":
            return
        values = np.asarray(raw).reshape(len(raw), -1)
        if (outside := (values <= -1) & (values != ABSENT)).any():
            row, at = np.argwhere(outside)[0]
            problem = f"holds {values[row, at]:g}, and log1p is defined above -1."
            refuse(row, problem, "Choose another `scale`, or shift the values.")

    def _scale(self, raw: Tensor, constants: Tensors) -> Tensor:
        import tensorflow as tf

        missing, scale = self.feature.missing, self.feature.scale
        if self.feature.dtype == "int64":
            return raw if isinstance(missing, str) else tf.where(raw == ABSENT, np.int64(missing), raw)
        values = tf.cast(raw, tf.float64)
        if self.layout.takes_fractions:
            fractions = tf.cast(tf.bitcast(tf.cast(raw, tf.int32), tf.float32), tf.float64)
            values = tf.where((raw > ABSENT) & (raw < _PACKED + (1 << 31)), fractions, values)
        if missing != "error":
            absent = tf.equal(raw, ABSENT) if raw.dtype.is_integer else tf.math.is_nan(raw)
            fill = constants["fill"] if missing == "mean" else tf.constant(missing, tf.float64)
            values = tf.where(absent, fill, values)
        if scale == "log1p":
            values = tf.math.log1p(values)
        elif scale != "none":
            values = (values - constants["shift"]) / constants["spread"]
        return tf.cast(values, tf.float32)


def _is_absent(raw: Tensor) -> np.ndarray:
    values = np.asarray(raw)
    return np.isnan(values) if values.dtype.kind == "f" else values == ABSENT
