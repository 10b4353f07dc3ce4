"""Profiles: the figures of one raw feature in one split, with what the report shows and finds in them.

A kind uses one of those beside this file, or extends `Profile`.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from sparsefx.schemas import drift
from sparsefx.schemas.errors import quote
from sparsefx.schemas.figures import of_rows, percent
from sparsefx.schemas.layouts import Layout
from sparsefx.schemas.record import record

EMPTY_ROWS = 0.01
"""The share of a split's rows from which empty rows are reported."""

LOW_TOKEN_COVERAGE, LOW_TERM_COVERAGE = 0.9, 0.5

BARS = 12
"""How many terms or values the report shows before a list is unfolded."""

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
    """Whether the rows came through `apply`, so that only what has changed since the fit is reported."""


class Reference(NamedTuple, Generic[P]):
    """What a split is compared with: the profile of `train`, and its rows."""

    profile: P
    rows: int


class Finding(NamedTuple):
    topic: str
    text: str
    share: float | None = None
    """The share of rows or cells affected, given for a fault that is likely to show in every split."""
    least: float = 0
    """The share from which the finding is reported. In new data, the share must have risen by as much."""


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
    """The base of all profiles. By itself, it is the profile of a kind that has no figures."""

    items_are: ClassVar[str] = "columns"

    def facts(self, sample: Sample[L]) -> dict[str, str]:
        """The lines of the feature's table."""
        return {}

    def items(self) -> Counts:
        """The commonest items of `train`, counted in this split."""
        return []

    def count_of(self, item: str | int, counts: Mapping[str | int, int]) -> int | None:
        """How many rows have an item, or None if unknown. An earlier release listed other items."""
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
        for item, share, usual in shares_of(self, sample.rows, train):
            if drift.shares_differ(share, sample.rows, usual, train.rows):
                yield compared(item, share, usual)


def span_of(counts: Sequence[int]) -> str:
    return " to ".join(f"{n:,}" for n in sorted({min(counts), max(counts)}))


def widening_bins(unit: str, bins: Sequence[tuple[int, int]]) -> Histogram:
    edges = [f"{edge:,}" for edge, _ in bins]
    return Histogram(f"Rows by their {unit}, in bins that widen", [count for _, count in bins], [*edges, ""])


def counted(count: int, rows: int) -> str:
    return f"{count:,} ({percent(count, rows)})" if count else "0"


def of_empty_rows(count: int, rows: int, cause: str = "") -> Iterator[Finding]:
    yield Finding("empty rows", f"{of_rows(count, rows)} are empty.{cause}", count / rows, EMPTY_ROWS)


def shares_of(
    profile: Profile[Any], rows: int, train: Reference[Any]
) -> list[tuple[str | int, float, float]]:
    """Each of the commonest items of `train`, with its share of this split's rows and of `train`'s."""
    counts = dict(profile.items())
    both = ((item, profile.count_of(item, counts), theirs) for item, theirs in train.profile.items())
    return [(item, ours / rows, theirs / train.rows) for item, ours, theirs in both if ours is not None]


def compared(item: str | int, share: float, usual: float) -> str:
    shown = quote(item) if isinstance(item, str) else f"Column {item}"
    return f"{shown} is in {percent(share)} of rows, against {percent(usual)} in train."
