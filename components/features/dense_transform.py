"""The transform of the `dense` kind: its scaling, and what integers and labels need around that."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefx.schemas.errors import warn
from sparsefx.schemas.layouts import DenseLayout
from sparsefx.schemas.profiles.numbers import NumbersProfile

from .base import Tensor, Tensors, Transform
from .context import Context
from .scaling import ABSENT, Scaling, as_floats, floats_in_graph, is_absent

if TYPE_CHECKING:
    from .dense import Dense

_PACKED = ABSENT + (1 << 32)
"""A graph that takes int64 gets a fraction as this plus the fraction's float32 bits."""


@dataclasses.dataclass(frozen=True)
class DenseTransform:
    feature: "Dense"
    layout: DenseLayout
    context: Context

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.feature, self.layout.shape, self.context)

    @property
    def may_be_unlabelled(self) -> bool:
        return self.context.new_label and self.feature.missing == "error"

    @property
    def no_label(self) -> int:
        """Among integers: -1 as among classes, unless that is a label."""
        return -1 if self.layout.range[0] >= 0 else ABSENT

    def transform(self) -> Transform[Any]:
        plain = Transform(
            self._apply,
            self.scaling.shapes,
            self.scaling.constants,
            validate=self._validate,
            check=lambda raw, refuse: self.scaling.check(lambda: as_floats(raw), refuse),
            feed=self._feed,
            no_label=self.no_label,
        )
        return plain.with_unlabelled(is_absent, 0) if self.may_be_unlabelled else plain

    def _feed(self, raw: Tensor) -> Tensor:
        if not (self.layout.takes_fractions and self.layout.dtype == "float32"):
            return raw
        import tensorflow as tf

        return tf.constant(np.asarray(raw).view(np.int32).astype(np.int64) + _PACKED)

    def _validate(self, profiles: Sequence[NumbersProfile]) -> None:
        as_given = not self.feature.is_scaled and self.feature.dtype == "float32"
        if as_given and any(profile.inexact for profile in profiles):
            warn(
                f"{self.context.where}: integers above 2^24 lose digits in float32. "
                "Set `dtype: int64` to keep them, or a `scale`."
            )

    def _apply(self, raw: Tensor, constants: Tensors) -> Tensor:
        import tensorflow as tf

        if self.feature.dtype == "int64":
            if not isinstance(self.feature.missing, str):
                raw = tf.where(raw == ABSENT, np.int64(self.feature.missing), raw)
            for bound, keep_within in zip(self.feature.clip or (), (tf.maximum, tf.minimum), strict=False):
                raw = raw if bound is None else keep_within(raw, np.int64(bound))
            return raw
        values = floats_in_graph(raw)
        if self.layout.takes_fractions:
            fractions = tf.cast(tf.bitcast(tf.cast(raw, tf.int32), tf.float32), tf.float64)
            values = tf.where((raw > ABSENT) & (raw < _PACKED + (1 << 31)), fractions, values)
        return self.scaling.apply(values, constants)
