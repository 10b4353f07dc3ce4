"""Profiles of numbers, times, buckets and raw texts."""

from collections.abc import Iterator
from typing import ClassVar, Self

from sparsefx.schemas import drift
from sparsefx.schemas.figures import moment, number, percent
from sparsefx.schemas.layouts import BucketLayout, DenseLayout, Layout, TimeLayout
from sparsefx.schemas.record import record

from .base import (
    Finding,
    Histogram,
    Profile,
    Reference,
    Sample,
    counted,
    of_empty_rows,
    span_of,
    widening_bins,
)

MISSING_CELLS = 0.05
"""The share of a split's cells from which missing cells are reported."""


@record
class NumbersProfile(Profile[DenseLayout]):
    """In a split without any number, all but the first two fields are None."""

    missing: int
    inexact: int
    """How many values are integers that float32 cannot hold."""
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    histogram: list[int] | None = None
    """The counts of values, in even bins over the layout's range."""

    of_missing: ClassVar[str] = "were filled in"

    def facts(self, sample: Sample[DenseLayout]) -> dict[str, str]:
        figures = {"mean": self.mean, "std": self.std, "min": self.min, "max": self.max}
        known = {name: number(value) for name, value in figures.items() if value is not None}
        return known | {"missing cells": f"{self.missing:,}"}

    def plot(self, layout: DenseLayout) -> Histogram | None:
        if not self.histogram:
            return None
        (low, high), bins = layout.range, len(self.histogram)
        edges = [number(low + (high - low or 1) * i / bins) for i in range(bins + 1)]
        return Histogram("Values before scaling", self.histogram, edges)

    def anomalies(self, sample: Sample[DenseLayout], train: Reference[Self] | None) -> Iterator[Finding]:
        return _missing(self.missing, sample.rows * sample.layout.size, self.of_missing)

    def drifts(self, sample: Sample[DenseLayout], train: Reference[Self]) -> Iterator[str]:
        usual = train.profile
        if self.mean is None or usual.mean is None:
            return
        n = max(sample.rows - self.missing // sample.layout.size, 1)
        m = max(train.rows - usual.missing // sample.layout.size, 1)
        if drift.means_differ(self.mean, self.std or 0, n, usual.mean, usual.std or 0, m):
            yield f"its mean is {self.mean:,.6g}, against {usual.mean:,.6g} in train."
        if gap := drift.distance(self.histogram or [], n, usual.histogram or [], m):
            yield f"its values are {percent(gap)} apart from train's."


@record
class RawNumbersProfile(NumbersProfile):
    of_missing: ClassVar[str] = "are empty"


@record
class TextsProfile(Profile[Layout]):
    lengths: list[tuple[int, int]]
    """For each bin, its least number of bytes and its rows."""

    def facts(self, sample: Sample[Layout]) -> dict[str, str]:
        return {"empty rows": counted(self.lengths[0][1], sample.rows)}

    def plot(self, layout: Layout) -> Histogram:
        return widening_bins("bytes", self.lengths)

    def anomalies(self, sample: Sample[Layout], train: Reference[Self] | None) -> Iterator[Finding]:
        return of_empty_rows(self.lengths[0][1], sample.rows)


@record
class TimesProfile(Profile[TimeLayout]):
    """Later rows have later times, so nothing here counts as drift."""

    missing: int
    span: tuple[int, int] | None
    histogram: list[int]
    """The counts of rows, in even bins over the layout's range."""

    def facts(self, sample: Sample[TimeLayout]) -> dict[str, str]:
        span = dict(zip(("earliest", "latest"), map(moment, self.span or ()), strict=False))
        return span | {"missing cells": f"{self.missing:,}"}

    def plot(self, layout: TimeLayout) -> Histogram:
        (low, high), bins = layout.range, len(self.histogram)
        edges = [moment(low + (high - low) * i // bins) for i in range(bins + 1)]
        days = [edge[:10] for edge in edges]
        return Histogram("Rows by their time", self.histogram, days if len(set(days)) > bins // 2 else edges)

    def anomalies(self, sample: Sample[TimeLayout], train: Reference[Self] | None) -> Iterator[Finding]:
        return _missing(self.missing, sample.rows, "were filled in")


@record
class BucketsProfile(Profile[BucketLayout]):
    rows: list[int]
    missing: int

    def facts(self, sample: Sample[BucketLayout]) -> dict[str, str]:
        return {"rows a bucket": span_of(self.rows), "missing cells": f"{self.missing:,}"}

    def plot(self, layout: BucketLayout) -> Histogram:
        return Histogram(
            "Rows by their bucket, between its boundaries",
            self.rows,
            ["", *map(number, layout.boundaries), ""],
        )

    def anomalies(self, sample: Sample[BucketLayout], train: Reference[Self] | None) -> Iterator[Finding]:
        return _missing(self.missing, sample.rows, "are missing")

    def drifts(self, sample: Sample[BucketLayout], train: Reference[Self]) -> Iterator[str]:
        ours, theirs = ([*profile.rows, profile.missing] for profile in (self, train.profile))
        if gap := drift.distance(ours, sample.rows, theirs, train.rows):
            yield f"its buckets are {percent(gap)} apart from train's."


def _missing(count: int, cells: int, result: str) -> Iterator[Finding]:
    text = f"{count:,} of {cells:,} cells ({percent(count, cells)}) {result}."
    yield Finding("missing values", text, count / cells, MISSING_CELLS)
