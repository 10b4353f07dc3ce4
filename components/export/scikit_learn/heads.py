"""From what a pipeline's last step gives to the outputs of its SavedModel."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components.export.description import Target
from sparsefx.components.export.label_units import Unscale
from sparsefx.components.export.signatures import names_of
from sparsefx.components.lazy import Tensors

from .boosters import booster_scores, is_booster
from .place import Answers, Place
from .table import Table

_SCORES = ("predict_proba", "decision_function", "predict")


@dataclasses.dataclass(frozen=True)
class Head:
    """One thing that a model predicts."""

    target: Target
    classes: np.ndarray | None = None
    """The estimator's `classes_`, for which the target may have other names."""
    unscale: Unscale | None = None

    @classmethod
    def of(cls, answers: Answers, prefix: str = "") -> Self:
        if answers.classes is None:
            return cls(Target(prefix=prefix))
        # Classes in an array of objects show their type once NumPy looks at them again.
        dtype_kind = np.array(answers.classes.tolist()).dtype.kind
        target = Target(
            prefix=prefix,
            classes=[str(name) for name in answers.classes],
            multi_label=answers.predict.dtype == tf.bool,
            class_type={"i": "int64", "u": "uint64", "f": "double", "b": "bool"}.get(dtype_kind, "string"),
            of_pairs=answers.of_pairs,
            scores="margins" if answers.predict_proba is None else None,
        )
        return cls(target, answers.classes)

    def outputs(self, answers: Answers) -> Tensors:
        scores = next(values for name in _SCORES if (values := getattr(answers, name)) is not None)
        scores = tf.debugging.check_numerics(scores, "the scores are not finite")
        outputs = {"scores": self.unscale(scores) if self.unscale else scores}
        if self.target.classes is not None:
            outputs["label"] = names_of(answers.predict, self.target.classes)
        return {self.target.prefix + name: tensor for name, tensor in outputs.items()}

    def original(self, scores: np.ndarray | None, predicted: np.ndarray | None) -> dict[str, Any]:
        """The outputs from what the estimator's own methods gave. None stands for a method that it lacks."""
        outputs = {} if scores is None else {"scores": self.unscale(scores) if self.unscale else scores}
        if self.classes is not None and predicted is not None:
            ids = predicted > 0 if self.target.multi_label else (predicted[:, None] == self.classes).argmax(1)
            outputs["label"] = names_of(tf.constant(ids), self.target.classes or ())
        return {self.target.prefix + name: values for name, values in outputs.items()}


@dataclasses.dataclass(frozen=True)
class Heads:
    """All that a model predicts. A pipeline that gives features has no heads."""

    heads: Sequence[Head]

    @classmethod
    def of(cls, result: Table | Answers | list[Answers], root: Place, labels: Sequence[str] = ()) -> Self:
        """With `labels`, the estimator has an output for each of those."""
        if isinstance(result, Table):
            root.require((result.width, "it gives no columns.", "Keep at least one."))
            return cls([])
        # Outputs of 0 and 1 are the classes of one multi-label target.
        outputs: list[Any] = result if isinstance(result, list) else []
        names = labels or range(
            1 if all(set(output.classes) <= {0, 1} for output in outputs) else len(outputs)
        )
        parts = zip(_parts(result, len(names)), names, strict=True)
        heads = [Head.of(answers, f"{name}/" if len(names) > 1 else "") for answers, name in parts]
        has_classes = len(heads) > 1 or heads[0].classes is None or len(heads[0].classes) > 1
        root.require((has_classes, "it was fitted on one class.", "Fit it on two or more."))
        return cls(heads)

    @property
    def targets(self) -> list[Target]:
        return [head.target for head in self.heads]

    def outputs(self, result: Any) -> Tensors:
        if not self.heads:
            return {"features": result.numbers()}
        pairs = zip(self.heads, _parts(result, len(self.heads)), strict=True)
        return {name: tensor for head, answers in pairs for name, tensor in head.outputs(answers).items()}

    def original(self, estimator: Any, rows: Any) -> dict[str, Any]:
        """What the exported model must give for some rows."""
        if not self.heads:
            return {"features": estimator.transform(rows)}
        first, count = self.heads[0], len(self.heads)
        if is_booster(estimator):
            scores, predicted = booster_scores(estimator, rows), None
            if scores.ndim == 1 and first.classes is not None and len(first.classes) > 2:
                scores, predicted = None, scores
        else:
            predicted = estimator.predict(rows)
            predicted = predicted.toarray() if scipy.sparse.issparse(predicted) else predicted
            method = next(
                (getattr(estimator, name) for name in _SCORES[:2] if hasattr(estimator, name)), None
            )
            scores = predicted if first.classes is None else method and method(rows)
        if count == 1 and isinstance(scores, list):
            scores = np.stack(
                [of_output @ c for of_output, c in zip(scores, estimator.classes_, strict=True)], 1
            )
        if count == 1:
            return first.original(scores, predicted)
        parts = (
            [None] * count if x is None else x if isinstance(x, list) else x.T for x in (scores, predicted)
        )
        return {
            name: values
            for head, *of_head in zip(self.heads, *parts, strict=True)
            for name, values in head.original(*of_head).items()
        }


def _parts(result: Any, count: int) -> list[Answers]:
    """The answers for each of `count` heads."""
    if isinstance(result, Answers) and count == 1:
        return [result]
    if isinstance(result, Answers):
        return [Answers(column) for column in tf.unstack(result.predict, count, 1)]
    if count > 1:
        return result
    chosen = tf.stack([tf.gather(output.classes == 1, output.predict) for output in result], 1)
    if result[0].predict_proba is None:
        return [Answers(chosen, np.arange(len(result)), None, tf.cast(chosen, tf.float64))]
    of_one = [tf.linalg.matvec(output.predict_proba, output.classes.astype(np.float64)) for output in result]
    return [Answers(chosen, np.arange(len(result)), tf.stack(of_one, 1))]
