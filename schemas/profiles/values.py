"""Profiles of categories, hashed ids and classes."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from sparsefx.schemas import drift
from sparsefx.schemas.figures import of_rows, percent
from sparsefx.schemas.layouts import CategoryLayout
from sparsefx.schemas.record import record

from .base import (
    BARS,
    Counts,
    Finding,
    Histogram,
    Profile,
    Reference,
    Sample,
    compared,
    counted,
    of_empty_rows,
    shares_of,
    span_of,
)
from .numbers import NumbersProfile

UNSEEN_CATEGORIES = 0.01
"""The share of a split's rows from which unseen values are reported."""


@record
class ValuesProfile(Profile[Any]):
    values: list[tuple[str, int]]
    distinct: int
    unseen: int
    """The rows with a value that `train` does not have."""
    singles: int | None = None
    """How many values are in only one row. About as many rows of a like sample have an unseen value."""

    items_are: ClassVar[str] = "values"
    of_unseen: ClassVar[str] = "All of those share one id."

    def facts(self, sample: Sample[Any]) -> dict[str, str]:
        unseen = "a rare or unseen" if _pools_rare(sample) else "an unseen"
        facts = {
            f"distinct {self.items_are}": f"{self.distinct:,}",
            f"rows with {unseen} one": counted(self.unseen, sample.rows),
        }
        counts = [count for _, count in self.values if count]
        if counts and len(counts) == self.distinct:
            facts["rows an id" if self.items_are == "ids" else "rows a value"] = span_of(counts)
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
        if getattr(sample.layout, "listed", False) or isinstance(self, SequenceProfile):
            # A row has several values, so their shares make no distribution.
            yield from super().drifts(sample, train)
            return
        shares = shares_of(self, sample.rows, train)
        ours, theirs = [share for _, share, _ in shares], [usual for _, _, usual in shares]
        ours, theirs = ([*side, max(1 - sum(side), 0)] for side in (ours, theirs))
        if gap := drift.distance(ours, sample.rows, theirs, train.rows):
            furthest = max(shares, key=lambda entry: abs(entry[1] - entry[2]))
            yield f"its values are {percent(gap)} apart from train's. {compared(*furthest)}"


@record
class CategoryProfile(ValuesProfile):
    empty_rows: int

    def facts(self, sample: Sample[Any]) -> dict[str, str]:
        return {"empty rows": counted(self.empty_rows, sample.rows)} | super().facts(sample)

    def anomalies(self, sample: Sample[Any], train: Reference[Self] | None) -> Iterator[Finding]:
        yield from of_empty_rows(self.empty_rows, sample.rows)
        yield from super().anomalies(sample, train)


@record
class TargetProfile(CategoryProfile):
    of_unseen: ClassVar[str] = "They get the label's overall mean."


@record
class SequenceProfile(CategoryProfile):
    lengths: list[int]
    """How many rows have each length, up to `max_length`."""
    cut_rows: int

    def facts(self, sample: Sample[Any]) -> dict[str, str]:
        return super().facts(sample) | {"rows that were cut": counted(self.cut_rows, sample.rows)}

    def plot(self, layout: Any) -> Histogram:
        return Histogram("Items a row", self.lengths, [*map(str, range(len(self.lengths) + 1))])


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
