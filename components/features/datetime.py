"""The `datetime` kind: a time as the numbers of its parts."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from sparsefx.components.columns import calendar
from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.time_formats import UNITS, check_format, why_not_in_graph
from sparsefx.components.columns.times import as_times
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import Form, Layout, TimeLayout
from sparsefx.schemas.profiles.numbers import TimesProfile
from sparsefx.schemas.record import Json, record

from .base import Fitted, Scan, Serving, Tensor, Tensors, Transform
from .context import Context
from .dense import warn_of_unlabelled
from .order import OrderFit
from .recognition import ColumnSummary, Proposal
from .scaling import ABSENT, Scaled, Scaling, ScalingStatistics, as_floats, is_absent
from .statistics import Moments, histogram

Part = Literal["year", "month", "day", "day_of_year", "weekday", "hour", "minute", "seconds"]
TimeFormat = Annotated[str, pydantic.AfterValidator(check_format)]

_GRID = 2.0**40
"""Sines are rounded to its steps. Else a scaler would blow up the 1e-16 that stands for the sine of π."""


@record
class TimeScan(Scan):
    range: list[int]
    """Empty if the batch has no time."""
    whole: bool
    """Whether the times are whole numbers of a Unix format's unit."""


class Datetime(Scaled):
    """A time's year, month, weekday and other parts, as numbers."""

    kind: Literal["datetime"] = "datetime"
    format: TimeFormat | None = None
    """strptime's, `unix` for seconds since 1970, or `unix_ms`. By default, ISO 8601 and typed times."""
    parts: Annotated[list[Part], pydantic.Field(min_length=1)] = ["year", "month", "day", "weekday", "hour"]  # noqa: RUF012
    """The numbers that a time becomes, in this order. Monday is weekday 0, and `seconds` count from 1970."""
    cyclic: bool = False
    """Whether a part that repeats becomes a sine and a cosine."""

    scan_type: ClassVar = TimeScan

    @pydantic.field_validator("parts")
    @classmethod
    def _check_parts(cls, parts: list[Part]) -> list[Part]:
        if len(set(parts)) < len(parts):
            raise ValueError("lists a part twice. List each once.")
        return parts

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        if not (formats := column.time_formats):
            return None
        # Of dates that are all in May, any month's name fits.
        if len({(own or "").replace("%B", "%b") for own in formats}) > 1:
            both = " or ".join(f'{{kind: datetime, format: "{format}"}}' for format in formats[:2])
            return Proposal(f"it holds dates in which day and month could be swapped. Add it as {both}.")
        options: dict[str, Any] = {"kind": "datetime"} | ({"format": formats[0]} if formats[0] else {})
        options |= {"scale": "z_score"} | (
            {"parts": ["year", "month", "day", "weekday"]} if column.all_midnight else {}
        )
        reason = "Times, which become the numbers of their parts. Also try `cyclic: true`."
        if column.times < column.rows:
            options["missing"] = "median"
            reason += " Empty cells get the medians."
        return Proposal(reason, options)

    def times(self, batch: Batch, context: Context) -> np.ndarray:
        """Microseconds, with `ABSENT` for an empty cell."""
        column = batch[self.column]
        fix = f'Mend the cell, or set the `format` of {context.where}, as in `unix` or "%d/%m/%Y %H:%M".'
        values, known = as_times(column, self.format, fix)
        if self.missing == "error" and not context.new_label and not known.all():
            column.reject(
                int(known.argmin()),
                "is empty.",
                f"Set `missing: median` on {context.where} to fill such cells.",
            )
        return np.where(known, values, ABSENT)

    def scan(self, batch: Batch, context: Context) -> TimeScan:
        known = (times := self.times(batch, context))[times != ABSENT]
        return TimeScan(
            range=[int(known.min()), int(known.max())] if known.size else [],
            whole=self.format in UNITS and not (known % UNITS[self.format]).any(),
        )

    def infer(self, scans: Sequence[TimeScan], context: Context) -> Layout | OrderFit:
        if not (ends := [end for scan in scans for end in scan.range]):
            raise SparsefxValueError(
                f"{context.where}: column {quote(self.column)} is empty in every row.\n  Leave it out."
            )
        if reason := why_not_in_graph(self.format):
            warn(f"{context.where} takes the slower exact path, since {reason}.")
        integers = all(scan.whole for scan in scans)
        layout = TimeLayout(
            shape=[], dtype="int64", sparse=False, range=(min(ends), max(ends)), integers=integers
        )
        scaling = Scaling(self, [self.size], context)
        return scaling.with_order(layout, lambda batch: self.numbers(self.times(batch, context)))

    @property
    def size(self) -> int:
        return self.numbers(np.zeros(0, np.int64)).shape[1]

    def numbers(self, times: np.ndarray) -> np.ndarray:
        """`[rows, size]` of float64, with NaN for an empty cell."""
        absent = times == ABSENT
        numbers = self.numbers_by(np.where(absent, 0, times), np, lambda own: np.asarray(own, np.float64))
        return np.where(absent[:, None], np.nan, numbers)

    def numbers_by(self, times: Tensor, library: Any, as_float: Callable[[Any], Tensor]) -> Tensor:
        """`library` is NumPy or TensorFlow."""
        found, numbers = calendar.parts_of(times), []
        for part in self.parts:
            if part == "seconds":
                numbers.append(as_float(times) / calendar.SECOND)
                continue
            value, period, first = found[part]()
            if period is None or not self.cyclic:
                numbers.append(as_float(value))
                continue
            angle = as_float(value - first) / as_float(period) * (2 * np.pi)
            numbers += [library.round(wave(angle) * _GRID) / _GRID for wave in (library.sin, library.cos)]
        return library.stack(numbers, 1)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedDatetime]":
        return FittedDatetime


@dataclasses.dataclass(frozen=True)
class TimeStatistics(ScalingStatistics):
    times: Moments
    histogram: np.ndarray


class FittedDatetime(Fitted[Datetime, TimeLayout, TimeStatistics]):
    layout_type, statistics_type, profile_type = TimeLayout, TimeStatistics, TimesProfile

    @property
    def _scaling(self) -> Scaling:
        return Scaling(self.feature, [self.feature.size], self.context)

    @property
    def _may_be_unlabelled(self) -> bool:
        return self.context.new_label and self.feature.missing == "error"

    def column_names(self) -> list[str]:
        waves = {part: self.feature.cyclic and part not in ("year", "seconds") for part in self.feature.parts}
        return [part + end for part, both in waves.items() for end in (("_sin", "_cos") if both else ("",))]

    def for_new_data(self, scans: Sequence[TimeScan]) -> Self | None:
        return None if self._may_be_unlabelled and not any(scan.range for scan in scans) else self

    def encode(self, batch: Batch, counts: object) -> tuple[np.ndarray, TimeStatistics]:
        times = self.feature.times(batch, self.context)
        known = times[times != ABSENT]
        return times, TimeStatistics(
            **vars(self._scaling.measure(self.feature.numbers(times))),
            times=Moments.of(as_floats(times)),
            histogram=histogram(known, *self.layout.range),
        )

    def profile(self, found: TimeStatistics, reference: TimeStatistics, is_train: bool) -> TimesProfile:
        if is_train:
            self._scaling.check_train(found)
        missing = int(found.rows - found.times.count[0])
        if self._may_be_unlabelled and missing:
            warn_of_unlabelled(self.name, missing, "NaN")
        span = None if missing == found.rows else (int(found.times.low[0]), int(found.times.high[0]))
        return TimesProfile(missing=missing, span=span, histogram=found.histogram.tolist())

    def transform(self) -> Transform[TimeStatistics]:
        scaling = self._scaling
        plain = Transform[TimeStatistics](
            self._apply,
            scaling.shapes,
            scaling.constants,
            check=lambda raw, refuse: scaling.check(lambda: self.feature.numbers(np.asarray(raw)), refuse),
        )
        return plain.with_unlabelled(is_absent, 0) if self._may_be_unlabelled else plain

    def _apply(self, raw: Tensor, constants: Tensors) -> Tensor:
        import tensorflow as tf

        absent = tf.equal(raw, ABSENT)
        numbers = self.feature.numbers_by(
            tf.where(absent, np.int64(0), raw), tf, lambda own: tf.cast(own, tf.float64)
        )
        return self._scaling.apply(tf.where(absent[:, None], np.float64("nan"), numbers), constants)

    def serving(self) -> Serving:
        column, format, optional = self.feature.column, self.feature.format, self.feature.missing != "error"

        def encode(inputs: Tensors) -> Tensor:
            from . import time_graph

            return time_graph.as_times(inputs[column], format, optional, self.context.where)

        form = Form(shape=[], dtype="int64" if self.layout.integers else "string", sparse=False)
        remedy = "Write the dates in ISO 8601, or with the usual directives."
        return Serving({column: form}, encode, optional, why_not_in_graph(format), remedy)
