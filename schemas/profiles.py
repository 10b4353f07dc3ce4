"""Profiles: the figures of one raw feature in one split, with what the report shows and finds in them.

A kind uses one of these, or extends `Profile`.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from . import drift
from .errors import quote
from .figures import moment, number, of_rows, percent
from .layouts import BucketLayout, CategoryLayout, DenseLayout, Layout, TimeLayout
from .record import record

EMPTY_ROWS = 0.01
MISSING_CELLS = 0.05
UNSEEN_CATEGORIES = 0.01
UNKNOWN_TOKENS = 0.5
"""Shares of a split from which each is reported. Unseen labels always are."""

LOW_TOKEN_COVERAGE, LOW_TERM_COVERAGE = 0.9, 0.5

BARS = 12
"""The terms or values that the report shows before a list is unfolded."""

L = TypeVar("L", bound=Layout)
P = TypeVar("P")
Counts = Sequence[tuple[str | int, int]]
"""Terms, values or columns, each with the rows that have it."""


@dataclasses.dataclass(frozen=True)
class Sample(Generic[L]):
    """The rows that a profile was taken from."""

    rows: int
    layout: L
    is_label: bool = False
    is_train: bool = False
    is_new: bool = False
    """Whether they came through `apply`, so that only what has changed since the fit is news."""


class Reference(NamedTuple, Generic[P]):
    """What a split is compared with: the profile of `train`, and its rows."""

    profile: P
    rows: int


class Finding(NamedTuple):
    topic: str
    text: str
    share: float | None = None
    """That of the rows or cells, where a fault of the column is likely to show in every split."""
    least: float = 0
    """The share from which it is reported. In new data, it must have risen by as much."""


class Histogram(NamedTuple):
    caption: str
    counts: list[int]
    edges: list[str]
    """Where each bin starts, and where the last one ends."""


@record
class Coverage:
    """The shares of an embedding's terms and tokens that have a vector."""

    terms: float
    tokens: float
    commonest_missing: list[str]

    @property
    def is_low(self) -> bool:
        return self.tokens < LOW_TOKEN_COVERAGE or self.terms < LOW_TERM_COVERAGE

    def __str__(self) -> str:
        return f"only {self.tokens:.0%} of tokens and {self.terms:.0%} of terms have a vector."


@record
class Profile(Generic[L]):
    """By itself, the profile of a kind that has no figures."""

    items_are: ClassVar[str] = "columns"

    def facts(self, sample: Sample[L]) -> dict[str, str]:
        """The lines of the feature's table."""
        return {}

    def items(self) -> Counts:
        """The commonest items of `train`, counted in this split."""
        return []

    def count_of(self, item: str | int, counts: Mapping[str | int, int]) -> int | None:
        """An item's rows, if its `items` tell. For the fit of an earlier release, they are not `train`'s."""
        return counts.get(item)

    def plot(self, layout: L) -> Histogram | None:
        return None

    def vector_coverage(self) -> Coverage | None:
        return None

    def anomalies(self, sample: Sample[L], train: Reference[Self] | None) -> Iterator[Finding]:
        """What is worth worrying about, drift aside."""
        return iter(())

    def drifts(self, sample: Sample[L], train: Reference[Self]) -> Iterator[str]:
        """The ways in which the split differs from `train`, the most telling first."""
        for item, share, usual in _shares(self, sample.rows, train):
            if drift.shares_differ(share, sample.rows, usual, train.rows):
                yield _compared(item, share, usual)


@record
class MatrixProfile(Profile[Layout]):
    nonzeros: int
    empty_rows: int
    nonzeros_histogram: list[tuple[int, int]]
    """For each bin, its least number of non-zeros and its rows."""
    commonest: list[tuple[str | int, int]]

    why_empty: ClassVar[str] = ""

    def facts(self, sample: Sample[Layout]) -> dict[str, str]:
        return {
            "non-zeros": f"{self.nonzeros:,}",
            "non-zeros a row": f"{self.nonzeros / sample.rows:,.1f}",
            "density": f"{100 * self.nonzeros / sample.rows / sample.layout.width:.3g}%",
            "empty rows": _counted(self.empty_rows, sample.rows),
        }

    def items(self) -> Counts:
        return self.commonest

    def plot(self, layout: Layout) -> Histogram:
        return _widening("non-zeros", self.nonzeros_histogram)

    def anomalies(self, sample: Sample[Layout], train: Reference[Self] | None) -> Iterator[Finding]:
        return _empty_rows(self.empty_rows, sample.rows, self.why_empty)

    def drifts(self, sample: Sample[Layout], train: Reference[Self]) -> Iterator[str]:
        yield from super().drifts(sample, train)
        yield from self.length_drifts(sample, train)

    def length_drifts(self, sample: Sample[Layout], train: Reference[Self]) -> Iterator[str]:
        ours, theirs = (profile.plot(sample.layout).counts for profile in (self, train.profile))
        if gap := drift.distance(ours, sample.rows, theirs, train.rows):
            yield (
                f"its non-zeros a row are {percent(gap)} apart from train's, with a mean of "
                f"{self.nonzeros / sample.rows:.1f} against {train.profile.nonzeros / train.rows:.1f}."
            )


@record
class TermsProfile(MatrixProfile):
    tokens: int
    unknown_tokens: int
    coverage: Coverage | None = None
    """For an embedding, in the split that it was fitted on."""
    fragile_tokens: int | None = None
    """In `train`: the tokens that would be unknown if their own row had been held out."""
    terms_histogram: list[int] | None = None
    """The rows by their distinct terms, known or not, in the bins of `nonzeros_histogram`."""

    items_are: ClassVar[str] = "terms"
    why_empty: ClassVar[str] = " Their text is blank, or has no term of the vocabulary."

    @property
    def unknown_share(self) -> float:
        return self.unknown_tokens / (self.tokens or 1)

    def facts(self, sample: Sample[Layout]) -> dict[str, str]:
        facts = super().facts(sample) | {"unknown tokens": percent(self.unknown_share)}
        return facts | ({"terms with a vector": percent(self.coverage.terms)} if self.coverage else {})

    def vector_coverage(self) -> Coverage | None:
        return self.coverage

    def length_drifts(self, sample: Sample[Layout], train: Reference[Self]) -> Iterator[str]:
        """Held-out rows have fewer non-zeros than those that the vocabulary came from, but as many terms."""
        fitted = train.profile
        if self.terms_histogram is None or fitted.terms_histogram is None:  # An earlier release's.
            if abs(self.unknown_share - fitted.unknown_share) < 0.01:
                yield from super().length_drifts(sample, train)
        elif gap := drift.distance(self.terms_histogram, sample.rows, fitted.terms_histogram, train.rows):
            yield (
                f"its terms a row are {percent(gap)} apart from train's, with a mean of "
                f"{self.tokens / sample.rows:.1f} tokens against {fitted.tokens / train.rows:.1f}."
            )

    def anomalies(self, sample: Sample[Layout], train: Reference[Self] | None) -> Iterator[Finding]:
        yield from super().anomalies(sample, train)
        share, beside = self.unknown_share, ""
        is_high = share >= UNKNOWN_TOKENS or (
            not sample.is_train and drift.has_risen(share, sample.rows, 0, sample.rows)
        )
        if train:
            fitted = train.profile
            usual = fitted.unknown_share + (fitted.fragile_tokens or 0) / (fitted.tokens or 1)
            # The tokens of one row are not independent, so the rows are the sample.
            is_high = drift.has_risen(share, sample.rows, usual, train.rows)
            beside = f", where rows that are held out of train have about {percent(usual)}"
            if fitted.fragile_tokens is None:  # An earlier release fitted it.
                is_high, beside = is_high and share >= UNKNOWN_TOKENS, f", against {percent(usual)} in train"
        if is_high:
            yield Finding("unknown terms", f"{percent(share)} of tokens are not in the vocabulary{beside}.")
        if self.coverage and self.coverage.is_low:
            words = ", ".join(map(quote, self.coverage.commonest_missing))
            yield Finding("low coverage", f"{self.coverage} Commonest without a vector: {words}.")


@record
class NumbersProfile(Profile[DenseLayout]):
    """In a split without any number, all but the first two fields are None."""

    missing: int
    inexact: int
    """The integers that float32 cannot hold."""
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    histogram: list[int] | None = None
    """In even bins over the layout's range."""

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
        return {"empty rows": _counted(self.lengths[0][1], sample.rows)}

    def plot(self, layout: Layout) -> Histogram:
        return _widening("bytes", self.lengths)

    def anomalies(self, sample: Sample[Layout], train: Reference[Self] | None) -> Iterator[Finding]:
        return _empty_rows(self.lengths[0][1], sample.rows)


@record
class TimesProfile(Profile[TimeLayout]):
    """Later rows have later times, so nothing here counts as drift."""

    missing: int
    span: tuple[int, int] | None
    histogram: list[int]
    """In even bins over the layout's range."""

    def facts(self, sample: Sample[TimeLayout]) -> dict[str, str]:
        span = dict(zip(("earliest", "latest"), map(moment, self.span or ()), strict=False))
        return span | {"missing cells": f"{self.missing:,}"}

    def plot(self, layout: TimeLayout) -> Histogram:
        (low, high), bins = layout.range, len(self.histogram)
        edges = [moment(low + (high - low) * i // bins) for i in range(bins + 1)]
        days = [edge[:10] for edge in edges]
        return Histogram(
            "Rows by their time, in UTC", self.histogram, days if len(set(days)) > bins // 2 else edges
        )

    def anomalies(self, sample: Sample[TimeLayout], train: Reference[Self] | None) -> Iterator[Finding]:
        return _missing(self.missing, sample.rows, "were filled in")


@record
class BucketsProfile(Profile[BucketLayout]):
    rows: list[int]
    missing: int

    def facts(self, sample: Sample[BucketLayout]) -> dict[str, str]:
        return {"rows a bucket": _span(self.rows), "missing cells": f"{self.missing:,}"}

    def plot(self, layout: BucketLayout) -> Histogram:
        return Histogram(
            "Rows by their bucket, between its boundaries",
            self.rows,
            ["", *map(number, layout.boundaries), ""],
        )

    def anomalies(self, sample: Sample[BucketLayout], train: Reference[Self] | None) -> Iterator[Finding]:
        return _missing(self.missing, sample.rows, "are missing")

    def drifts(self, sample: Sample[BucketLayout], train: Reference[Self]) -> Iterator[str]:
        ours, theirs = ([*own.rows, own.missing] for own in (self, train.profile))
        if gap := drift.distance(ours, sample.rows, theirs, train.rows):
            yield f"its buckets are {percent(gap)} apart from train's."


@record
class ValuesProfile(Profile[Any]):
    values: list[tuple[str, int]]
    distinct: int
    unseen: int
    """The rows with a value that `train` does not have."""
    singles: int | None = None
    """The values of one row. About as many rows of a sample like this one have a value that it lacks."""

    items_are: ClassVar[str] = "values"
    of_unseen: ClassVar[str] = "All of those share one id."

    def facts(self, sample: Sample[Any]) -> dict[str, str]:
        unseen = "a rare or unseen" if _pools_rare(sample) else "an unseen"
        facts = {
            f"distinct {self.items_are}": f"{self.distinct:,}",
            f"rows with {unseen} one": _counted(self.unseen, sample.rows),
        }
        counts = [count for _, count in self.values if count]
        if counts and len(counts) == self.distinct:
            facts["rows an id" if self.items_are == "ids" else "rows a value"] = _span(counts)
        return facts

    def items(self) -> Counts:
        return self.values

    def plot(self, layout: Any) -> Histogram | None:
        if (size := len(self.values)) <= BARS:
            return None
        caption = f"Balance of the {size} commonest {self.items_are}, by rank"
        return Histogram(caption, [count for _, count in self.values], [*map(str, range(1, size + 1)), ""])

    def anomalies(self, sample: Sample[Any], train: Reference[Self] | None) -> Iterator[Finding]:
        rows = of_rows(self.unseen, sample.rows)
        if self.unseen and sample.is_label:
            yield Finding("unseen labels", f"{rows} have a label that train does not have.")
        elif self._has_many_unseen(sample, train):
            text = f"{rows} have a value that train does not have. {self.of_unseen}"
            yield Finding("unseen categories", text)

    def _has_many_unseen(self, sample: Sample[Any], train: Reference[Self] | None) -> bool:
        if not (sample.is_new and train):
            return self.unseen >= UNSEEN_CATEGORIES * sample.rows and not _pools_rare(sample)
        usual = (train.profile.unseen + (train.profile.singles or 0)) / train.rows
        # Which values are rare varies from fit to fit, and an earlier release did not count the singles.
        is_known = train.profile.singles is not None and not _pools_rare(sample)
        gap = UNSEEN_CATEGORIES if is_known else drift.SHARE_GAP
        return drift.has_risen(self.unseen / sample.rows, sample.rows, usual, train.rows, gap)

    def count_of(self, item: str | int, counts: Mapping[str | int, int]) -> int | None:
        return counts.get(
            item, 0 if sum(map(bool, counts.values())) + bool(self.unseen) >= self.distinct else None
        )

    def drifts(self, sample: Sample[Any], train: Reference[Self]) -> Iterator[str]:
        if sample.layout.sparse:  # A row has several values, so their shares make no distribution.
            yield from super().drifts(sample, train)
            return
        shares = _shares(self, sample.rows, train)
        ours, theirs = [own[1] for own in shares], [own[2] for own in shares]
        ours, theirs = ([*own, max(1 - sum(own), 0)] for own in (ours, theirs))
        if gap := drift.distance(ours, sample.rows, theirs, train.rows):
            furthest = max(shares, key=lambda found: abs(found[1] - found[2]))
            yield f"its values are {percent(gap)} apart from train's. {_compared(*furthest)}"


@record
class CategoryProfile(ValuesProfile):
    empty_rows: int

    def facts(self, sample: Sample[Any]) -> dict[str, str]:
        return {"empty rows": _counted(self.empty_rows, sample.rows)} | super().facts(sample)

    def anomalies(self, sample: Sample[Any], train: Reference[Self] | None) -> Iterator[Finding]:
        yield from _empty_rows(self.empty_rows, sample.rows)
        yield from super().anomalies(sample, train)


@record
class HashedProfile(ValuesProfile):
    items_are: ClassVar[str] = "ids"
    of_unseen: ClassVar[str] = "Their ids are not trained; fewer `hash_buckets` leave fewer of those."


@record
class HashedCategoryProfile(CategoryProfile, HashedProfile):
    pass


@record
class NumberedClassesProfile(ValuesProfile, NumbersProfile):
    """A label of small integers, which has the figures of numbers and is shown as classes."""

    def anomalies(self, sample: Sample[Any], train: Reference[Self] | None) -> Iterator[Finding]:
        yield from super().anomalies(sample, train)
        low, high = sample.layout.range
        if sample.is_train and are_misnumbered(low, high, self.distinct):
            text = (
                f"its values are {low:g} to {high:g}, and Keras' losses count classes from 0. If they are "
                "classes, add a `category` feature of its name."
            )
            yield Finding("class numbers", text)


def are_misnumbered(low: float, high: float, distinct: int) -> bool:
    """Whether whole numbers look like classes that do not count from 0: -1 and +1, or all of 1 to K."""
    return (low, high) == (-1, 1) or (low == 1 and 1 < high == distinct)


def _pools_rare(sample: Sample[Any]) -> bool:
    """Whether rare values train the id of unseen ones, so that those are no worry."""
    return isinstance(sample.layout, CategoryLayout) and sample.layout.rare > 0


def _span(counts: Sequence[int]) -> str:
    return " to ".join(f"{n:,}" for n in sorted({min(counts), max(counts)}))


def _widening(unit: str, bins: Sequence[tuple[int, int]]) -> Histogram:
    edges = [f"{edge:,}" for edge, _ in bins]
    return Histogram(f"Rows by their {unit}, in bins that widen", [count for _, count in bins], [*edges, ""])


def _missing(count: int, cells: int, result: str) -> Iterator[Finding]:
    text = f"{count:,} of {cells:,} cells ({percent(count, cells)}) {result}."
    yield Finding("missing values", text, count / cells, MISSING_CELLS)


def _counted(count: int, rows: int) -> str:
    return f"{count:,} ({percent(count, rows)})" if count else "0"


def _empty_rows(count: int, rows: int, cause: str = "") -> Iterator[Finding]:
    yield Finding("empty rows", f"{of_rows(count, rows)} are empty.{cause}", count / rows, EMPTY_ROWS)


def _shares(profile: Profile[Any], rows: int, train: Reference[Any]) -> list[tuple[str | int, float, float]]:
    counts = dict(profile.items())
    found = ((item, profile.count_of(item, counts), theirs) for item, theirs in train.profile.items())
    return [(item, ours / rows, theirs / train.rows) for item, ours, theirs in found if ours is not None]


def _compared(item: str | int, share: float, usual: float) -> str:
    shown = quote(item) if isinstance(item, str) else f"Column {item}"
    return f"{shown} is in {percent(share)} of rows, against {percent(usual)} in train."
