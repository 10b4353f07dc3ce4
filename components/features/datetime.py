"""The `datetime` kind: a time as the numbers of its parts."""

import dataclasses
import datetime
import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic

from sparsefx.components.columns.arrays import ABSENT
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.times import UNITS, check_format, why_not_in_graph
from sparsefx.components.columns.types import clock_reader, numbers_in
from sparsefx.components.columns.zones import zone_named
from sparsefx.components.lazy import Tensor, Tensors, tf
from sparsefx.components.ops import Cast, Chain, TimeParts
from sparsefx.components.records.values import Refuse
from sparsefx.components.runtime.graphs import refusing
from sparsefx.schemas.errors import warn
from sparsefx.schemas.layouts import ColumnType, Form, Layout, TimeLayout
from sparsefx.schemas.profiles.numbers import TimesProfile
from sparsefx.schemas.record import Json, record

from .base import Fitted, Scan, Serving
from .context import Context, Inputs, Rows, refuse_empty_column
from .order import OrderFit
from .recognition import DURATION_NAME, ColumnSummary, Proposal, Times
from .scaling import Scaled, Scaling, ScalingStatistics, warn_of_unlabelled
from .statistics import Moments, histogram

Part = Literal["year", "month", "day", "day_of_year", "weekday", "hour", "minute", "seconds"]


def _check_formats(formats: tuple[str, ...]) -> tuple[str, ...]:
    if UNITS.keys() & formats:
        raise ValueError("a Unix format cannot stand in a list. Give it alone.")
    return formats


_Format = Annotated[str, pydantic.AfterValidator(check_format)]
_Formats = Annotated[tuple[_Format, ...], pydantic.Strict(False), pydantic.Field(min_length=1)]
TimeFormat = _Format | Annotated[_Formats, pydantic.AfterValidator(_check_formats)]


def _parts_of(column: ColumnSummary, times: Times) -> list[Part] | None:
    """For `init`: the parts that every cell has, or None if those are the default ones."""

    def all_have(directives: str) -> bool:
        return all(re.search(f"%[{directives}]|^iso|^unix", format) for format in times.formats)

    if not all_have("mbB"):
        return (
            ["seconds"] if column.is_named(DURATION_NAME) or "%M:%S" in times.formats else ["hour", "minute"]
        )
    if not all_have("Yy"):
        return ["month", "day", "hour"]
    if not all_have("d"):
        return ["year", "month"]
    return ["year", "month", "day", "weekday"] if times.all_midnight else None


def _last_year(column: ColumnSummary) -> int:
    """For `init`: births lie behind us and expiries ahead. Other dates seldom lie far ahead."""
    if column.is_named("(^|_)(expir|exp(_|$)|due|matur|valid|until)"):
        return Datetime.model_fields["last_year"].default
    return datetime.date.today().year + (0 if column.is_named("birth|(^|_)(dob|born|bday)(_|$)") else 10)


@record
class TimeScan(Scan):
    range: list[int]
    """The earliest and the latest time, or nothing if the batch has none."""
    whole: bool
    """Whether the times are whole numbers of a Unix format's unit."""


class Datetime(Scaled):
    """A time's year, month, weekday and other parts, as numbers."""

    kind: Literal["datetime"] = "datetime"
    format: TimeFormat | None = None
    """strptime's, `iso` (the default), or a list of them to try in order; or `unix` or `unix_ms`."""
    timezone: str | None = None
    """The zone, such as America/Chicago, that Unix times and times with an offset are converted to."""
    last_year: Annotated[int, pydantic.Field(ge=100, le=9999)] = 2068
    """The latest year that the two digits of `%y` can mean."""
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

    @pydantic.field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str | None) -> str | None:
        return name if name is None or zone_named(name) else None

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        if not (times := column.times):
            return None
        if times.rivals:
            rivals = (
                [rival if way == times.rivals[0] else way for way in times.formats] for rival in times.rivals
            )
            ways = (
                f"{{kind: datetime, format: {json.dumps(way[0] if len(way) == 1 else way)}}}"
                for way in rivals
            )
            other = "year" if times.rivals[-1].startswith("%y") else "month"
            return Proposal(
                f"it holds dates in which day and {other} could be swapped. Add it as {' or '.join(ways)}."
            )
        formats = times.formats[0] if len(times.formats) == 1 else times.formats
        options: dict[str, Any] = {"kind": "datetime"} | ({} if formats == "iso" else {"format": formats})
        options["scale"] = "z_score"
        reason, note = "Times, which become the numbers of their parts. Also try `cyclic: true`.", ""
        if parts := _parts_of(column, times):
            options["parts"] = parts
            reason = "Durations, each of which becomes one number." if parts == ["seconds"] else reason
        if times.short_years:
            last = _last_year(column)
            years = {last - (last - year) % 100 for year in times.short_years}
            options |= {} if years == times.short_years else {"last_year": last}
            note = (
                f"Its years of two digits are taken for {min(years)} to {max(years)}. "
                "For another century, set `last_year` to the latest year that they can mean."
            )
        # A request may have a gap where the data had none. The mean needs no pass of its own.
        options["missing"] = "median" if times.rows < column.rows else "mean"
        reason += " Gaps get the medians." * (times.rows < column.rows)
        return Proposal(reason, options, note=note)

    @property
    def to_parts(self) -> TimeParts:
        return TimeParts(tuple(self.parts), self.cyclic)

    def inputs(self, layout: Any = None) -> Inputs:
        column_type = ColumnType(
            kind="time", format=self.format, last_year=self.last_year, timezone=self.timezone
        )
        if self.missing != "error":
            return Inputs({self.column: column_type}, fills_gaps=True)
        column_type, fix = (
            dataclasses.replace(column_type, gaps="none"),
            "Set `missing: median` on {} to fill such cells.",
        )
        return Inputs({self.column: column_type}, fix, no_label=-1)

    def scan(self, rows: Rows) -> TimeScan:
        known = (times := numbers_in(rows.column))[times[:, 0] != ABSENT]
        return TimeScan(
            filled=known.size > 0,
            range=[int(known[:, 0].min()), int(known[:, 0].max())] if known.size else [],
            whole=self.format in UNITS and not (known[:, 1] % UNITS[str(self.format)]).any(),
        )

    def fit(self, scans: Sequence[TimeScan], context: Context) -> Layout | OrderFit:
        if not (ends := [end for scan in scans for end in scan.range]):
            refuse_empty_column(context)
        if reason := why_not_in_graph(self.format):
            warn(f"{context.where} takes the slower exact path, since {reason}.")
        integers = all(scan.whole for scan in scans)
        # `seconds` count in UTC, and the other parts are those of the clock.
        shape = [2] if "seconds" in self.parts and len(self.parts) > 1 and self.timezone != "UTC" else []
        layout = TimeLayout(
            shape=shape, dtype="int64", sparse=False, range=(min(ends), max(ends)), integers=integers
        )
        scaling = Scaling(self, [len(self.to_parts.names)], context)
        return scaling.with_order(layout, lambda rows: self.to_parts.batch(numbers_in(rows.column)))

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
        return Scaling(self.feature, [len(self.column_names())], self.context)

    def _raw(self, both: Any) -> Any:
        """What the parts need of the times on their clocks and in UTC."""
        return both if self.layout.shape else both[:, int(self.feature.parts == ["seconds"])]

    def encode(self, rows: Rows) -> tuple[np.ndarray, TimeStatistics]:
        times = (both := numbers_in(rows.column))[:, 0]
        return np.ascontiguousarray(self._raw(both)), TimeStatistics(
            **vars(ScalingStatistics.measure(self.feature.to_parts.batch(both), self.feature.clip)),
            times=Moments.of(Cast("float64").batch(times)),
            histogram=histogram(times[times != ABSENT], *self.layout.range),
        )

    def profile(self, measured: TimeStatistics, reference: TimeStatistics, is_train: bool) -> TimesProfile:
        if is_train:
            self._scaling.check_train(measured)
        missing = int(measured.rows - measured.times.count[0])
        if self.context.no_label and missing:
            warn_of_unlabelled(self.name, missing, "NaN")
        span = None if missing == measured.rows else (int(measured.times.low[0]), int(measured.times.high[0]))
        return TimesProfile(missing=missing, span=span, histogram=measured.histogram.tolist())

    def check(self, raw: Tensor, refuse: Refuse) -> None:
        self._scaling.check(lambda: self.feature.to_parts.batch(np.asarray(raw)), refuse)

    def transform(self, train: TimeStatistics) -> Chain:
        return Chain(self.feature.to_parts, self._scaling.ops(train))

    def serving(self) -> Serving:
        column, format, optional = self.feature.column, self.feature.format, self.feature.missing != "error"

        read = clock_reader(self.context.inputs.columns[column])

        def encode(inputs: Tensors) -> Tensor:
            if (cells := inputs[column]).dtype == tf.string:
                gaps = tf.strings.regex_full_match(cells, GAP)
                times = read.graph(tf.where(gaps, "nan", cells))
            else:
                gaps = tf.math.is_nan(numbers := Cast("float64").graph(cells))
                times = read.graph(numbers)
            is_wrong = (times[:, 0] == ABSENT) & ~gaps if optional else times[:, 0] == ABSENT
            problem = f"{self.context.where} holds what is no time of its format:"
            return refusing(self._raw(times), is_wrong, problem, tf.boolean_mask(cells, is_wrong))

        form = Form(shape=[], dtype="int64" if self.layout.integers else "string", sparse=False)
        remedy = "Write the dates in ISO 8601, or with the usual directives."
        return Serving({column: form}, encode, optional, why_not_in_graph(format), remedy)

    def column_names(self) -> list[str]:
        return self.feature.to_parts.names
