"""Models around other models: voting, bagging, AdaBoost, stacking, calibration and several outputs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.base import is_classifier

from sparsefx.components.export.signatures import best_of
from sparsefx.components.ops import Interpolate
from sparsefx.components.ops.trees import Trees
from sparsefx.components.runtime import private_apis

from . import functions, trees
from .models import shares, sigmoid, squeezed
from .place import Answers, Place, in_turn, refuse
from .structures import is_estimator
from .table import Table, fitted


def _answers(name: str, member: Any, table: Table, place: Place) -> Answers:
    answers = (inner := place.inner(name, member, is_last=True)).convert(table)
    if not isinstance(answers, Answers) or answers.predict.dtype == tf.bool:
        inner.refuse("it gives several classes a row.", "Put the ensemble inside a MultiOutputClassifier.")
    return answers


def _member_answers(model: Any, table: Table, place: Place) -> list[Answers]:
    members = model.named_estimators_.items()
    return in_turn(
        functools.partial(_answers, name, m, table, place) for name, m in members if is_estimator(m)
    )


def _in_order(values: tf.Tensor) -> tf.Tensor:
    """The sum over the first axis, item after item as scikit-learn takes it, so that the same classes tie."""
    return tf.math.unsorted_segment_sum(values, np.zeros(values.shape[0], np.int32), 1)[0]


def _placed(scores: tf.Tensor, seen: np.ndarray, classes: np.ndarray) -> tf.Tensor:
    """A member's scores with a column for each of `classes`, of which it may have `seen` only some."""
    if len(seen) == len(classes):
        return scores
    return tf.matmul(scores, (np.asarray(seen)[:, None] == classes).astype(np.float64))


def _votes(answers: Any, classes: np.ndarray) -> tf.Tensor:
    return _placed(
        tf.one_hot(answers.predict, len(answers.classes), dtype=tf.float64), answers.classes, classes
    )


def voting(model: Any, table: Table, place: Place) -> Answers:
    members = _member_answers(model, table, place)
    given = [1] * len(model.estimators) if model.weights is None else model.weights
    weights = [
        float(w) for (_, member), w in zip(model.estimators, given, strict=True) if is_estimator(member)
    ]

    def mean(values: Sequence[Any]) -> tf.Tensor:
        return _in_order(tf.stack([w * x for w, x in zip(weights, values, strict=True)])) / sum(weights)

    if not is_classifier(model):
        return Answers(mean([member.predict for member in members]))
    if model.voting == "soft":
        probabilities = mean([member.predict_proba for member in members])
        return Answers(tf.argmax(probabilities, 1), model.classes_, probabilities)
    votes = mean([_votes(member, np.arange(len(model.classes_))) for member in members])
    return Answers(tf.argmax(votes, 1), model.classes_, decision_function=votes)


def _stacked(
    model: Any, table: Table, place: Place, classes: np.ndarray | None, votes: bool = False
) -> tuple[tf.Tensor, list[Answers]]:
    """The members' outputs, `[members, rows, outputs]`, and their `Answers`. Trees are one op, with none."""
    members = model.estimators_
    columns = getattr(model, "estimators_features_", [None] * len(members))
    if place.inner("estimator", members[0]).converter() is trees.forest and hasattr(members[0], "tree_"):
        matrix, takes_gaps = trees.input_of(members[0], table, place)
        pairs = zip(members, columns, strict=True)
        read = [trees.read_tree(m, _leaves(m, classes, votes), takes_gaps, taken) for m, taken in pairs]
        place.notes.row_bytes += (op := Trees(read, np.arange(len(read)))).row_bytes
        return op.graph(matrix), []

    def outputs(answers: Any) -> tf.Tensor:
        if classes is None:
            return _method(answers, "predict")
        if votes or answers.predict_proba is None:
            return _votes(answers, classes)
        return _placed(answers.predict_proba, answers.classes, classes)

    member_answers = [
        _answers("estimator", member, table if taken is None else table.take(taken), place)
        for member, taken in zip(members, columns, strict=True)
    ]
    return tf.stack(list(map(outputs, member_answers))), member_answers


def _leaves(tree: Any, classes: np.ndarray | None, votes: bool) -> np.ndarray:
    if classes is None:
        return tree.tree_.value[:, :, 0]
    values = tree.tree_.value[:, 0]
    values = np.eye(values.shape[1])[values.argmax(1)] if votes else values
    return values @ (tree.classes_[:, None] == classes)


def bagging(model: Any, table: Table, place: Place) -> Answers:
    classes = np.arange(len(model.classes_)) if is_classifier(model) else None
    outputs, members = _stacked(model, table, place, classes)
    means = _in_order(outputs) / len(model.estimators_)
    if classes is None:
        return Answers(squeezed(means))
    margins = [member.decision_function for member in members]
    # scikit-learn cannot add up the margins of members that saw different classes either.
    is_whole = all(len(member.classes_) == len(classes) for member in model.estimators_)
    has_margins = margins and is_whole and all(margin is not None for margin in margins)
    decision = tf.add_n(margins) / len(margins) if has_margins else None
    return Answers(tf.argmax(means, 1), model.classes_, means, decision)


def ada_boost_classifier(model: Any, table: Table, place: Place) -> Answers:
    count, takes_votes = len(model.classes_), getattr(model, "algorithm", None) != "SAMME.R"
    outputs, _ = _stacked(model, table, place, model.classes_, takes_votes)
    if takes_votes:
        weights = model.estimator_weights_[: len(model.estimators_), None, None]
        outputs = tf.where(outputs > 0, fitted(weights), fitted(-1 / max(count - 1, 1) * weights))
    else:
        logs = tf.math.log(tf.maximum(outputs, np.finfo(np.float64).eps))
        outputs = (count - 1) * (logs - tf.reduce_mean(logs, 2, keepdims=True))
    decision = _in_order(outputs) / model.estimator_weights_.sum()
    if count > 2:
        return Answers(
            tf.argmax(decision, 1), model.classes_, tf.nn.softmax(decision / (count - 1)), decision
        )
    decision = decision[:, 1:] - decision[:, :1]
    return Answers(best_of(decision, 0), model.classes_, shares(sigmoid(decision)), decision[:, 0])


def ada_boost_regressor(model: Any, table: Table, place: Place) -> Answers:
    """The weighted median of its members."""
    predicted = tf.transpose(_stacked(model, table, place, None)[0][:, :, 0])
    order = tf.argsort(predicted, 1)
    reached = tf.cumsum(tf.gather(fitted(model.estimator_weights_), order), 1)
    middle = tf.reduce_sum(tf.cast(reached < reached[:, -1:] / 2, tf.int32), 1)
    return Answers(tf.gather(predicted, tf.gather(order, middle, batch_dims=1), batch_dims=1))


def _method(answers: Any, name: str) -> tf.Tensor:
    """What a member's method of that name gives, as a matrix."""
    if (values := getattr(answers, name)) is None:
        refuse(f"the `{name}` of its estimator cannot be repeated.", "Use one that has `predict_proba`.")
    if name == "predict" and answers.classes is not None:
        values = tf.gather(fitted(answers.classes), values)
    return values[:, None] if values.shape.rank == 1 else values


def stacking(model: Any, table: Table, place: Place) -> Answers | Table:
    def predictions(given: Table) -> Table:
        parts = []
        methods = [method for method in model.stack_method_ if method != "drop"]
        for answers, method in zip(_member_answers(model, given, place), methods, strict=True):
            values = _method(answers, method)
            values = values[:, 1:] if method == "predict_proba" and len(model.classes_) == 2 else values
            parts.append(Table([]).computed(values, values.shape[1]))
        return Table.joined(parts + [given] * bool(model.passthrough))

    if not place.is_last:
        return predictions(table)
    final = place.inner("final_estimator", model.final_estimator_, is_last=True)
    answers = final.convert_after(lambda: predictions(table), table)
    if not is_classifier(model):
        return answers
    if isinstance(model.classes_, list):
        refuse("it gives several classes a row.", "Put it inside a MultiOutputClassifier.")
    return dataclasses.replace(answers, classes=model.classes_)


def calibrated(model: Any, table: Table, place: Place) -> Answers:
    folds = [_calibrated(fold, table, place) for fold in model.calibrated_classifiers_]
    probabilities = _in_order(tf.stack(folds)) / len(folds)
    return Answers(tf.argmax(probabilities, 1), model.classes_, probabilities)


def _calibrated(fold: Any, table: Table, place: Place) -> tf.Tensor:
    answers, curves = _answers("estimator", fold.estimator, table, place), fold.calibrators
    has_margins = hasattr(fold.estimator, "decision_function")
    scores = _method(answers, "decision_function" if has_margins else "predict_proba")
    if fold.method == "temperature":
        logits = tf.concat([-scores, scores], 1) if scores.shape[1] == 1 else scores
        return tf.nn.softmax(
            float(curves[0].beta_) * (logits if has_margins else tf.math.log(scores + 1e-12))
        )
    scores = scores[:, -1:] if len(fold.estimator.classes_) == 2 else scores[:, : len(curves)]
    if fold.method == "sigmoid":
        scores = sigmoid(-(fitted([c.a_ for c in curves]) * scores + fitted([c.b_ for c in curves])))
    elif fold.method == "isotonic":
        given, wanted = zip(*((c.X_thresholds_, c.y_thresholds_) for c in curves), strict=True)
        scores = Interpolate(given, wanted).graph(scores)
    else:
        refuse(f"its `method` is {fold.method}.", "Use sigmoid or isotonic, and fit again.")
    if len(fold.classes) > 2:
        scores = _placed(scores, fold.estimator.classes_[: len(curves)], fold.classes)
    return shares(scores)


def multi_output(model: Any, table: Table, place: Place) -> Answers | list[Answers]:
    members = [_answers("estimator", member, table, place) for member in model.estimators_]
    return members if is_classifier(model) else Answers(tf.stack([m.predict for m in members], 1))


def transformed_target(model: Any, table: Table, place: Place) -> Answers:
    def predictions() -> Table:
        values = _method(_answers("regressor_", model.regressor_, table, place), "predict")
        return Table.of(values, values.shape[1])

    inverse = dataclasses.replace(
        place.inner("transformer", model.transformer_), converters=functions.INVERSES
    )
    values = inverse.convert_after(predictions, table).numbers()
    return Answers(squeezed(values) if private_apis.fitted_on_vector(model) else values)
