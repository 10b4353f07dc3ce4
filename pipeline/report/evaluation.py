"""What `evaluate` found, as text and as a page."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import sparsefx
from sparsefx.components.evaluation.metrics import Classification, Outcome, Regression
from sparsefx.components.features.statistics import BINS, histogram
from sparsefx.schemas.errors import quote
from sparsefx.schemas.figures import number

from . import plots
from .anomalies import Anomaly
from .page import render
from .tables import Table
from .text import as_text

if TYPE_CHECKING:
    from sparsefx.pipeline.evaluating import Evaluation

SHOWN, PAGE_SHOWN, CONFUSED = 10, 200, 15
"""The most classes or slices in the text and in the page, and the most classes in the confusion matrix."""
FEW_ROWS = 20
"""A slice with fewer rows may well be the worst by chance, so it is shown after the others."""


def baseline_name(evaluation: "Evaluation") -> str:
    return f"always answering the {'mean' if evaluation.by_class.empty else 'commonest class'}"


def _figure(value: float) -> str:
    if math.isnan(value):
        return "–"
    return f"{value:.3f}" if 0.01 <= abs(value) < 10 or not value else number(value)


def _table(frame: pd.DataFrame, most: int) -> Table:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return _figure(value)
        return f"{value:,}" if isinstance(value, int) else quote(value)[1:-1]

    rows = frame.head(most).astype(object).itertuples(index=False)
    return Table(list(frame.columns), [list(map(cell, row)) for row in rows])


def _tables(evaluation: "Evaluation", most: int) -> list[tuple[str, Table]]:
    """The evaluation's tables, each with its heading and at most `most` rows."""
    figures = pd.DataFrame({"metric": list(evaluation.metrics), "model": evaluation.metrics.values()})
    figures["baseline"] = list(evaluation.baseline.values())
    weighed = f", weighed by {quote(evaluation.weight)}" if evaluation.weight else ""
    tables = [
        (
            f"{evaluation.rows:,} rows{weighed}. The baseline is {baseline_name(evaluation)}.",
            _table(figures, most),
        )
    ]
    if evaluation.comparison is not None:
        verdict = "clearly worse than" if evaluation.is_worse else "not clearly worse than"
        heading = f"The model is {verdict} the other. Low and high are the 95% interval of the difference."
        tables.append((heading, _table(evaluation.comparison, most)))

    def add_worst(what: str, frame: pd.DataFrame, remark: str = "") -> None:
        heading = (
            f"The {most} worst of {len(frame):,} {what}."
            if len(frame) > most
            else f"The {what}, worst first."
        )
        tables.append((heading + remark, _table(frame, most)))

    if len(classes := evaluation.by_class[evaluation.by_class["rows"] > 0]):
        add_worst("classes", classes.sort_values("f1", kind="stable"))
    for column, slices in evaluation.slices.groupby("column", sort=False):
        badness = slices["mae"] if "mae" in slices else -slices["accuracy"]
        order = np.lexsort((-badness.to_numpy(), are_few := slices["rows"].to_numpy() < FEW_ROWS))
        remark = f" Those of under {FEW_ROWS} rows come last." * bool(are_few.any())
        add_worst(f"slices of {quote(column)}", slices.iloc[order].drop(columns="column"), remark)
    return tables


def summary(evaluation: "Evaluation") -> str:
    return as_text(part for titled in _tables(evaluation, SHOWN) for part in titled)


def page(evaluation: "Evaluation", outcome: Outcome, model: str, warned: list[str]) -> str:
    tables, first = _tables(evaluation, PAGE_SHOWN), 1 + (evaluation.comparison is not None)
    anomalies = [Anomaly("warning", text) for text in warned]
    worse = [Anomaly("comparison", "The model is clearly worse than the other.")] * evaluation.is_worse
    is_single = isinstance(outcome, Classification) and not outcome.multi_label
    return render(
        "evaluation.html",
        title="sparsefx evaluation",
        subject=model,
        version=sparsefx.__version__,
        anomalies=worse + anomalies,
        figures=tables[:first],
        classes=tables[first : (last := first + bool(evaluation.by_class["rows"].any()))],
        slices=tables[last:],
        shown=SHOWN,
        confusion=_confusion(outcome) if isinstance(outcome, Classification) and is_single else None,
        residuals=_residuals(outcome) if isinstance(outcome, Regression) else None,
        calibration=_calibration(outcome),
    )


def _confusion(outcome: Classification) -> dict[str, Any]:
    """The confusion matrix. Of many classes it shows those of the commonest mistakes, and the rest as one."""
    counts = (outcome.truth.T.astype(np.int64) @ outcome.answers.astype(np.int64)).tocoo()
    true, answered = counts.coords
    order = np.lexsort((-counts.data, true == answered))
    shown = np.sort(pd.unique(np.stack([true[order], answered[order]], 1).reshape(-1))[:CONFUSED])
    (places := np.full(len(outcome.names), len(shown)))[shown] = range(len(shown))
    np.add.at(
        matrix := np.zeros((len(shown) + 1,) * 2, np.int64), (places[true], places[answered]), counts.data
    )
    has_others = bool(matrix[-1].any() or matrix[:, -1].any())
    names = [outcome.names[class_id] for class_id in shown] + ["(all others)"] * has_others
    rows = matrix[: len(names), : len(names)]
    return {
        "names": names,
        "rows": rows.tolist(),
        "shares": (rows / rows.sum(1, keepdims=True).clip(1)).round(2),
    }


def _residuals(outcome: Regression) -> plots.Plot:
    errors = (outcome.answers - outcome.truth).reshape(-1)
    end = float(np.quantile(abs(errors), 0.99)) or 1
    counts = histogram(errors, -end, end).tolist()
    caption = "The answer less the truth. The outer bins also hold the 1% beyond them"
    return plots.histogram(caption, [counts], lambda edge: number(end * (2 * edge / BINS - 1)))


def _calibration(outcome: Outcome) -> plots.Plot | None:
    """The rows in ten parts by what the model said, with what it said and what was true in each."""
    if isinstance(outcome, Regression):
        pairs, caption = np.stack([outcome.answers[:, 0], outcome.truth[:, 0]], 1), "Across: the answer"
    elif (confidence := outcome.confidence) is None:
        return None
    else:
        is_binary = outcome.answers[:, 2:].nnz == 0 and len(outcome.names) == 2 and not outcome.multi_label
        which = quote(outcome.names[1]) if is_binary else "the likeliest class"
        pairs, caption = confidence, f"Across: the probability of {which}"
    parts = np.searchsorted(np.quantile(pairs[:, 0], np.arange(1, 10) / 10), pairs[:, 0])
    weights, *sums = (np.bincount(parts, outcome.weights * values) for values in (1, *pairs.T))
    points = (np.stack(sums, 1)[weights > 0] / weights[weights > 0, None]).tolist()
    low, high = (np.min(points), np.max(points)) if isinstance(outcome, Regression) else (0, 1)
    caption += ". Up: what was true, on average. A dot is a tenth of the rows, and belongs on the grey line"
    return plots.against_diagonal(caption, points, float(low), float(high))
