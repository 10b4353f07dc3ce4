"""scikit-learn's metrics, for many groups of rows at once, and how much each row moves them.

A row's *influence* on a metric is its term where the metric is written as a mean, to first order. Two models'
influences on the same rows give the variance of the difference, with no resampling. For `roc_auc` that is
DeLong's test.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
import scipy.stats

Metrics = dict[str, np.ndarray]
"""By name, a number for each group or for each row. NaN is a metric that is not defined there."""

LOSSES = ("log_loss", "mae", "rmse")
"""The metrics for which less is better."""


class Groups(NamedTuple):
    """Row `rows[i]` is in the group `ids[i]`. A row may be in several."""

    rows: np.ndarray
    ids: np.ndarray
    size: int
    """How many groups there are."""

    @classmethod
    def whole(cls, rows: int) -> Self:
        return cls(np.arange(rows), np.zeros(rows, np.int64), 1)

    def adding(self, weights: np.ndarray) -> scipy.sparse.csr_array:
        """The matrix that gives each group's weighted sum of its rows."""
        return scipy.sparse.csr_array((weights[self.rows], (self.ids, self.rows)), (self.size, len(weights)))

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each group's weighted mean of `values`, which has a number for each entry of `rows`."""
        weights = weights[self.rows]
        return _ratio(
            np.bincount(self.ids, weights * values, self.size), np.bincount(self.ids, weights, self.size)
        )


def _ratio(part: Any, whole: Any, otherwise: Any = np.nan) -> np.ndarray:
    return np.where(whole != 0, part / np.where(whole != 0, whole, 1), otherwise)


@dataclasses.dataclass(frozen=True)
class Regression:
    truth: np.ndarray
    answers: np.ndarray
    """`truth` and `answers` are `[rows, outputs]`. A metric is the mean of the outputs' metrics."""
    weights: np.ndarray

    def metrics(self, groups: Groups) -> Metrics:
        by_output, sizes = [], np.bincount(groups.ids, minlength=groups.size)
        for truth, answers in zip(self.truth.T, self.answers.T, strict=True):
            truth, errors = truth[groups.rows], (answers - truth)[groups.rows]
            # Counted from one of its own values, a constant group has a variance of exactly 0.
            (origins := np.zeros(groups.size))[groups.ids] = truth
            truth = truth - origins[groups.ids]
            variance = groups.mean((truth - groups.mean(truth, self.weights)[groups.ids]) ** 2, self.weights)
            squared = groups.mean(errors**2, self.weights)
            r2 = np.where(sizes > 1, 1 - _ratio(squared, variance, squared > 0), np.nan).round(12) + 0
            by_output.append([r2, groups.mean(abs(errors), self.weights), np.sqrt(squared)])
        return dict(zip(("r2", "mae", "rmse"), np.mean(by_output, axis=0), strict=True))

    def influences(self) -> Metrics:
        errors, spread = (self.answers - self.truth) ** 2, (self.truth - self.baseline().answers) ** 2
        squared, variance = (np.average(values, 0, self.weights) for values in (errors, spread))
        return {
            "r2": _ratio(spread * _ratio(squared, variance, 0) - errors, variance, 0).mean(axis=1),
            "mae": np.sqrt(errors).mean(axis=1),
            "rmse": _ratio(errors, 2 * np.sqrt(squared), 0).mean(axis=1),
        }

    def baseline(self) -> "Regression":
        mean = np.average(self.truth, 0, self.weights)
        return dataclasses.replace(self, answers=np.broadcast_to(mean, self.truth.shape))


@dataclasses.dataclass(frozen=True)
class Classification:
    names: list[str]
    """The model's classes, and then those that only the rows have."""
    truth: scipy.sparse.csr_array
    answers: scipy.sparse.csr_array
    """`truth` and `answers` are `[rows, classes]`, with a 1 for each class of a row."""
    weights: np.ndarray
    multi_label: bool
    losses: np.ndarray
    """Each row's log loss. All are NaN where the scores are no probabilities."""
    scores: Callable[[], Iterator[tuple[int, np.ndarray]]]
    """Gives each class that counts for `roc_auc`, with its score in every row."""
    confidence: np.ndarray | None = None
    """`[rows, 2]`: a probability that the model gave, and whether that came true."""

    def metrics(self, groups: Groups) -> Metrics:
        adding, counting = groups.adding(self.weights), groups.adding(np.ones(len(self.weights)))
        hits, sizes = adding @ (self.truth * self.answers), adding @ (self.truth + self.answers)
        sizes.data = _ratio(2, sizes.data, 0)
        # As in scikit-learn, a single label's classes are those that the rows have or get.
        classes = (
            len(self.names) if self.multi_label else np.diff((counting @ (self.truth + self.answers)).indptr)
        )
        areas, ranked = np.zeros(groups.size), np.zeros(groups.size)
        for is_positive, scores in self._rankings():
            area = _Ranking(is_positive, scores, self.weights, groups).area
            areas, ranked = areas + np.nan_to_num(area), ranked + ~np.isnan(area)
        return {
            "accuracy": groups.mean(self._is_right[groups.rows], self.weights),
            "macro_f1": _ratio((hits * sizes).sum(axis=1), classes),
            "log_loss": groups.mean(self.losses[groups.rows], self.weights),
            "roc_auc": _ratio(areas, ranked),
        }

    @property
    def _is_right(self) -> np.ndarray:
        return np.diff((self.truth != self.answers).indptr) == 0

    def _rankings(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        by_class = self.truth.tocsc()
        for class_id, scores in self.scores():
            if len(rows := by_class.indices[by_class.indptr[class_id] : by_class.indptr[class_id + 1]]):
                (is_positive := np.zeros(len(scores), bool))[rows] = True
                yield is_positive, scores

    def by_class(self) -> Metrics:
        hits, true, answered = (
            self.weights @ x for x in (self.truth * self.answers, self.truth, self.answers)
        )
        return {
            "rows": np.bincount(self.truth.indices, minlength=len(self.names)),
            "precision": _ratio(hits, answered, 0),
            "recall": _ratio(hits, true, 0),
            "f1": _ratio(2 * hits, true + answered, 0),
        }

    def influences(self) -> Metrics:
        either, whole = self.truth + self.answers, Groups.whole(len(self.weights))
        per_share = _ratio(self.weights.sum(), self.weights @ either, 0)
        f1 = (self.truth * self.answers) @ (2 * per_share) - either @ (self.by_class()["f1"] * per_share)
        areas, ranked = np.zeros(len(self.weights)), 0
        for is_positive, scores in self._rankings():
            if not np.isnan((ranking := _Ranking(is_positive, scores, self.weights, whole)).area[0]):
                areas, ranked = areas + ranking.influences(), ranked + 1
        return {
            "accuracy": self._is_right.astype(np.float64),
            "macro_f1": f1 / (len(self.names) if self.multi_label else len(np.unique(either.indices))),
            "log_loss": self.losses,
            "roc_auc": _ratio(areas, ranked),
        }

    def baseline(self) -> "Classification":
        """The outcome of always giving the commonest class, or those of most rows, scored by their shares."""
        shares = np.minimum(self.weights @ self.truth / self.weights.sum(), 1)
        chosen = np.flatnonzero(shares > 0.5) if self.multi_label else shares.argmax(keepdims=True)
        rows, shares = len(self.weights), shares.clip(tiny := np.finfo(float).eps, 1 - tiny)
        entries = np.ones(rows * len(chosen)), np.tile(chosen, rows), np.arange(rows + 1) * len(chosen)
        losses = -(self.truth @ np.log(shares))
        if self.multi_label:
            losses = (losses + self.truth @ np.log1p(-shares) - np.log1p(-shares).sum()) / len(shares)
        return dataclasses.replace(
            self,
            answers=scipy.sparse.csr_array(entries, self.truth.shape),
            losses=losses,
            scores=lambda: iter([(int(abs(shares - 0.5).argmin()), np.zeros(rows))]),
        )


class _Ranking:
    """How one class's scores order the rows of each group. Rows of one group and one score are a cell."""

    def __init__(
        self, is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: Groups
    ) -> None:
        distinct, self._cells = np.unique(scores, return_inverse=True)
        owners, self._is_positive = np.zeros(len(distinct), np.int64), is_positive[groups.rows]
        if groups.size > 1 or len(groups.rows) < len(scores):
            cells, self._cells = np.unique(
                groups.ids * len(distinct) + self._cells[groups.rows], return_inverse=True
            )
            owners = cells // len(distinct)
        self._positive, self._negative = (
            np.bincount(self._cells, weights[groups.rows] * side)
            for side in (self._is_positive, ~self._is_positive)
        )
        positive, negative = (
            np.bincount(owners, side, groups.size) for side in (self._positive, self._negative)
        )
        # A tie counts half.
        self._below = self._negative.cumsum() - self._negative / 2 - (negative.cumsum() - negative)[owners]
        self.area = _ratio(
            np.bincount(owners, self._positive * self._below, groups.size), positive * negative
        )

    def influences(self) -> np.ndarray:
        """Each row's influence on the area. It holds only where all rows are one group."""
        positive, negative = self._positive.sum(), self._negative.sum()
        above = positive - self._positive.cumsum() + self._positive / 2
        of_positive, of_negative = self._below / negative - self.area, above / positive - self.area
        return (positive + negative) * np.where(
            self._is_positive, of_positive[self._cells] / positive, of_negative[self._cells] / negative
        )


Outcome = Regression | Classification


def overall(outcome: Outcome) -> dict[str, float]:
    return {name: float(x[0]) for name, x in outcome.metrics(Groups.whole(len(outcome.weights))).items()}


def margins(outcome: Outcome, other: Outcome) -> dict[str, float]:
    """For each metric, half the width of the 95% interval of the two models' difference on the same rows."""
    shares, rows = outcome.weights / outcome.weights.sum(), np.count_nonzero(outcome.weights)
    theirs = other.influences()
    factor = scipy.stats.t.ppf(0.975, rows - 1) * np.sqrt(_ratio(rows, rows - 1))
    differences = {name: ours - theirs[name] for name, ours in outcome.influences().items()}
    return {
        name: float(factor * np.linalg.norm(shares * (x - shares @ x))) for name, x in differences.items()
    }
