"""`evaluate`: how good an exported model is on labelled rows, alone and beside another."""

import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sparsefx.components.io import files
from sparsefx.components.records.folder import writing_to
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, collecting_warnings, warn

if TYPE_CHECKING:
    import pandas as pd

    from sparsefx.components.evaluation.measuring import Measured
    from sparsefx.components.evaluation.metrics import Outcome

Path = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """What `evaluate` found. Print it for a summary."""

    rows: int
    """How many labelled rows were scored."""
    metrics: dict[str, float]
    """`accuracy`, `macro_f1`, `log_loss` and `roc_auc`; or `r2`, `mae` and `rmse`. NaN is undefined."""
    baseline: dict[str, float]
    """The metrics of always answering the rows' commonest class, or their mean."""
    by_class: "pd.DataFrame"
    """`class`, `rows`, `precision`, `recall` and `f1`. It is empty for a regression."""
    slices: "pd.DataFrame"
    """`column`, `value`, `rows` and the metrics, for each value of the columns `by`."""
    comparison: "pd.DataFrame | None"
    """With `against`: `metric`, `model`, `against`, `difference`, `low`, `high` and `verdict`."""
    weight: str | None
    """The column that weighed the rows."""

    @property
    def is_worse(self) -> bool:
        """Whether the model is clearly worse than `against` by more metrics than it is clearly better by."""
        verdicts = [] if self.comparison is None else self.comparison["verdict"].tolist()
        return verdicts.count("worse") > verdicts.count("better")

    def to_dict(self) -> dict[str, Any]:
        """The evaluation as plain data for JSON: tables are lists of rows, and NaN is None."""
        plain = {k: x.to_dict("records") if hasattr(x, "columns") else x for k, x in vars(self).items()}
        return json.loads(json.dumps(plain), parse_constant=lambda _: None) | {"is_worse": self.is_worse}

    def __repr__(self) -> str:
        from .report.evaluation import summary

        return summary(self)


def evaluate(
    path: Path,
    data: Any,
    *,
    label: str | Sequence[str] | None = None,
    by: str | Sequence[str] = (),
    against: Path | None = None,
    split: str | None = None,
    weight: str | None = None,
    read: Mapping[str, Any] | None = None,
    out: Path | None = None,
) -> Evaluation:
    """Scores an exported model on labelled rows, with the metrics that scikit-learn would give.

    The rows go through the model as they do in `predict`, with the same warnings of drift. It also warns if
    the model is not clearly better than always answering the commonest class, or the mean.

    Args:
        path: The folder that `export_model` wrote.
        data: Labelled rows, as `predict` takes them. Or an output folder or a config, to use a split of it.
        label: The column of the true answers, or a list for several outputs. The default is the config's.
        by: Columns to slice the rows by. The metrics are also given for each of their values.
        against: Another exported model, to compare with on the same rows.
        split: Which split of an output folder or a config. The default is `eval`, or else the first after
            `train`. It must be given for a config that is a dict.
        weight: The column of sample weights. The default is the config's.
        read: Options for reading files, as under `read` in a config. They override the fitted ones.
        out: An `.html` file to write, with the confusion matrix or the residuals, and the worst slices.

    Returns:
        An evaluation, which prints as a summary. `metrics` and `baseline` are dicts by metric. `by_class`,
            `slices` and, with `against`, `comparison` are DataFrames. `is_worse` says whether the model is
            clearly worse than `against`.

    Examples:
        >>> from sklearn.feature_extraction.text import CountVectorizer
        >>> from sklearn.naive_bayes import MultinomialNB
        >>> from sklearn.pipeline import make_pipeline
        >>> pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
        >>> export_model(pipeline.fit(["lost my card", "send money"], ["card", "transfer"]), "model")
        >>> result = evaluate("model", {"text": ["money", "card"], "y": ["transfer", "card"]}, label="y")
        >>> result.metrics["accuracy"], result.baseline["accuracy"]
        (1.0, 0.5)
    """
    from sparsefx.components.evaluation.measuring import Measuring, label_columns, target_of
    from sparsefx.components.evaluation.rows import data_of
    from sparsefx.components.evaluation.truth import Truth
    from sparsefx.components.export.exported import ExportedModel
    from sparsefx.components.export.folder import model_copy

    from .predicting import drift_of
    from .report import evaluation as report

    label, by = _names("label", label), _names("by", by)
    page = None if out is None else files.absolute(out)
    if page and not page.lower().endswith((".html", ".htm")):
        raise SparsefxValueError(f"{page} cannot hold a page.\n  Name an .html file.")
    with collecting_warnings() as warned, contextlib.ExitStack() as stack:
        paths = [files.absolute(folder) for folder in (path, against) if folder is not None]
        models = [ExportedModel(stack.enter_context(model_copy(folder)), folder) for folder in paths]
        model, targets = models[0], [target_of(each, label) for each in models]
        if len({(bool(target.classes), target.multi_label) for target in targets}) > 1:
            raise SparsefxValueError(
                f"{paths[0]} and {paths[1]} give different kinds of answers.\n  Compare models of one label."
            )
        columns = [*(c for each in models for c in each.feed.columns()), *label, *by, *filter(None, [weight])]
        rows = stack.enter_context(data_of(data, split, read, columns))
        labels = label_columns(model, label, rows)
        measuring = Measuring(
            rows, models, weight or model.description.weight or rows.weight, bool(weight), stack
        )
        measured, *theirs = measuring.run([Truth(target, labels) for target in targets], by)
        evaluation = _evaluation(measured, *theirs)
        _warn_if_poor(evaluation.metrics, measured.outcome, report.baseline_name(evaluation))
        warned += drift_of(model)
        if page:
            text = report.page(evaluation, measured.outcome, os.path.basename(paths[0]), warned)
            with writing_to(page):
                files.write_bytes(page, text.encode())
    for message in warned:
        warn(message, stacklevel=2)
    return evaluation


def _names(option: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else () if given is None else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise SparsefxTypeError(
            f"`{option}` names columns.\n  Put its values into the data, and pass their name."
        )
    return list(dict.fromkeys(names))


def _evaluation(measured: "Measured", theirs: "Measured | None" = None) -> Evaluation:
    import numpy as np
    import pandas as pd

    from sparsefx.components.evaluation.metrics import Classification, overall

    outcome, metrics = measured.outcome, overall(measured.outcome)
    by_class = pd.DataFrame(columns=["class", "rows", "precision", "recall", "f1"])
    if isinstance(outcome, Classification):
        by_class = pd.DataFrame({"class": outcome.names} | outcome.by_class())
    slices = [
        pd.DataFrame(
            {"column": name, "value": values, "rows": np.bincount(groups.ids)} | outcome.metrics(groups)
        )
        for name, (values, groups) in measured.slices.items()
    ] or [pd.DataFrame(columns=["column", "value", "rows", *metrics])]
    if theirs and not np.array_equal(measured.positions, theirs.positions):
        raise SparsefxValueError(
            "the two models read different rows.\n  Give both the same keys with `read`."
        )
    return Evaluation(
        rows=len(outcome.weights),
        metrics=metrics,
        baseline=overall(outcome.baseline()),
        by_class=by_class,
        slices=pd.concat(slices, ignore_index=True),
        comparison=_comparison(metrics, outcome, theirs.outcome) if theirs else None,
        weight=measured.weight,
    )


def _warn_if_poor(metrics: Mapping[str, float], outcome: "Outcome", baseline: str) -> None:
    """Warns unless the model beats the baseline."""
    # Guessing at random beats the baseline's `macro_f1`, and the median its `mae`, so those do not count.
    verdicts = _comparison(metrics, outcome, outcome.baseline()).set_index("metric")["verdict"]
    if "better" not in (verdicts := verdicts.drop(["macro_f1", "mae"], errors="ignore")).tolist():
        warn(f"the model is not clearly better than {baseline}.")
    elif worse := " and ".join(verdicts.index[verdicts == "worse"]):
        warn(f"by {worse}, the model is clearly worse than {baseline}.")


def _comparison(metrics: Mapping[str, float], outcome: "Outcome", other: "Outcome") -> "pd.DataFrame":
    import pandas as pd

    from sparsefx.components.evaluation.metrics import LOSSES, margins, overall

    rows, theirs = [], overall(other)
    for name, margin in margins(outcome, other).items():
        difference = metrics[name] - theirs[name]
        # Two exports of one model may differ in their last digits, and then do so in every row alike.
        is_clear = abs(difference) > margin and not math.isclose(metrics[name], theirs[name], rel_tol=1e-6)
        verdict = "unclear" if not is_clear else "better" if (difference < 0) == (name in LOSSES) else "worse"
        rows.append(
            (name, metrics[name], theirs[name], difference, difference - margin, difference + margin, verdict)
        )
    return pd.DataFrame(rows, columns=["metric", "model", "against", "difference", "low", "high", "verdict"])
