"""Profiles of sparse rows, and of the terms that they count."""

from collections.abc import Iterator
from typing import ClassVar, Self

from sparsefx.schemas import drift
from sparsefx.schemas.errors import quote
from sparsefx.schemas.figures import percent
from sparsefx.schemas.layouts import Layout
from sparsefx.schemas.record import record

from .base import (
    Counts,
    Coverage,
    Finding,
    Histogram,
    Profile,
    Reference,
    Sample,
    counted,
    of_empty_rows,
    widening_bins,
)

UNKNOWN_TOKENS = 0.5
"""The share of a split's tokens from which unknown tokens are reported."""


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
            "empty rows": counted(self.empty_rows, sample.rows),
        }

    def items(self) -> Counts:
        return self.commonest

    def plot(self, layout: Layout) -> Histogram:
        return widening_bins("non-zeros", self.nonzeros_histogram)

    def anomalies(self, sample: Sample[Layout], train: Reference[Self] | None) -> Iterator[Finding]:
        return of_empty_rows(self.empty_rows, sample.rows, self.why_empty)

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
    """Only an embedding has this, in the split that it was fitted on."""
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
        """Compares terms, not non-zeros: held-out rows have as many terms, but fewer in the vocabulary."""
        fitted = train.profile
        if self.terms_histogram is None or fitted.terms_histogram is None:  # An earlier release stored none.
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
