"""The linear models, naive Bayes, the multi-layer perceptrons, and one-vs-rest."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from sparsefx.components.export.signatures import best_of
from sparsefx.components.ops.numbers import by_element

from .place import Answers, Place
from .structures import varying_members
from .table import Table, dense, fitted, is_sparse, product
from .transformers import projected


def sigmoid(values: tf.Tensor) -> tf.Tensor:
    return tf.math.reciprocal(1 + tf.exp(-values))


_ACTIVATIONS = {
    "identity": tf.identity,
    "relu": tf.nn.relu,
    "tanh": tf.tanh,
    "logistic": sigmoid,
    "softmax": tf.nn.softmax,
    "exp": tf.exp,
}


def _linear(model: Any, table: Table, place: Place) -> tf.Tensor:
    weights = model.coef_.toarray() if scipy.sparse.issparse(model.coef_) else model.coef_
    return product(table.finite(str(place)), weights.reshape(-1, table.width).T) + fitted(model.intercept_)


def squeezed(scores: tf.Tensor) -> tf.Tensor:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def shares(scores: tf.Tensor) -> tf.Tensor:
    """Scales the classes' probabilities to add up to 1 in each row. A single one is the second class's."""
    if scores.shape[1] == 1:
        return tf.concat([1 - scores, scores], 1)
    scores = tf.where(tf.reduce_all(scores == 0, 1, keepdims=True), np.float64(1), scores)
    return scores / tf.reduce_sum(scores, 1, keepdims=True)


def of_logits(model: Any, logits: tf.Tensor, slope: float = 1) -> Answers:
    """A classifier's answers from its logits. A single logit is that of the second class."""
    probabilities = shares(sigmoid(slope * logits)) if logits.shape[1] == 1 else tf.nn.softmax(logits)
    return Answers(best_of(logits, 0), model.classes_, probabilities, squeezed(logits))


def by_output(model: Any, probabilities: Sequence[tf.Tensor]) -> Answers | list[Answers]:
    """A classifier's answers from each output's probabilities, which may have more columns than classes."""
    listed = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
    answers = [
        Answers(tf.argmax(unpadded := padded[:, : len(classes)], 1), classes, unpadded)
        for classes, padded in zip(listed, probabilities, strict=True)
    ]
    return answers if len(answers) > 1 else answers[0]


def _twin(model: Any, **attributes: Any) -> Any:
    """A copy that takes one unnamed column, to probe what differs between releases and has no attribute."""
    twin = copy.copy(model)
    vars(twin).pop("feature_names_in_", None)
    vars(twin).update(attributes, n_features_in_=1)
    return twin


def _with_scores(model: Any, scores: np.ndarray) -> Any:
    return _twin(model, coef_=np.zeros((len(scores), 1)), intercept_=scores)


def linear_regressor(model: Any, table: Table, place: Place) -> Answers:
    predicted = _linear(model, table, place)
    # `sparsify` makes a matrix of a single target's coefficients.
    is_single = model.coef_.ndim == 1 or (scipy.sparse.issparse(model.coef_) and predicted.shape[1] == 1)
    return Answers(predicted[:, 0] if is_single else predicted)


def generalized_regressor(model: Any, table: Table, place: Place) -> Answers:
    predicted = _linear(model, table, place)[:, 0]
    link = getattr(model, "link", "log")
    return Answers(tf.exp(predicted) if link == "log" or (link == "auto" and model.power > 0) else predicted)


def ransac_regressor(model: Any, table: Table, place: Place) -> Answers:
    return place.inner("estimator_", model.estimator_, is_last=True).convert(table)


def linear_classifier(model: Any, table: Table, place: Place) -> Answers:
    decision = _linear(model, table, place)
    answers = Answers(best_of(decision, 0), model.classes_, decision_function=squeezed(decision))
    if not hasattr(model, "predict_proba"):
        multi_label = _with_scores(model, np.zeros(decision.shape[1])).predict([[0.0]]).ndim == 2
        return dataclasses.replace(answers, predict=decision > 0) if multi_label else answers
    if getattr(model, "loss", None) == "modified_huber":
        return dataclasses.replace(answers, predict_proba=shares((tf.clip_by_value(decision, -1, 1) + 1) / 2))
    # Between softmax and one-vs-rest, LogisticRegression chooses by its solver, its options and its release.
    probe = np.linspace(1.0, 2.0, decision.shape[1])
    theirs = _with_scores(model, probe).predict_proba([[0.0]])[0]
    logits = np.exp([-probe[0], probe[0]] if len(probe) == 1 else probe)
    if not np.allclose(theirs, logits / logits.sum()):
        return dataclasses.replace(answers, predict_proba=shares(sigmoid(decision)))
    both = tf.concat([-decision, decision], 1) if len(probe) == 1 else decision
    return dataclasses.replace(answers, predict_proba=tf.nn.softmax(both))


def linear_discriminant(model: Any, table: Table, place: Place) -> Answers | Table:
    if not place.is_last:
        center = model.xbar_ if model.solver == "svd" else np.zeros(table.width)
        return projected(table, center, model.scalings_[:, : len(model.explained_variance_ratio_)], place)
    return of_logits(model, _linear(model, table, place))


def _most_likely(model: Any, likelihoods: tf.Tensor) -> Answers:
    return Answers(tf.argmax(likelihoods, 1), model.classes_, tf.nn.softmax(likelihoods))


def gaussian_bayes(model: Any, table: Table, place: Place) -> Answers:
    values, variances = dense(table.finite(str(place)), table.width), model.var_.astype(np.float64)
    place.notes.row_bytes += 2 * variances.nbytes
    distances = tf.reduce_sum((values[:, None] - fitted(model.theta_)) ** 2 / fitted(variances), 2)
    heights = np.log(model.class_prior_) - np.log(2 * np.pi * variances).sum(axis=1) / 2
    return _most_likely(model, fitted(heights) - distances / 2)


def multinomial_bayes(model: Any, table: Table, place: Place) -> Answers:
    likelihoods = product(table.finite(str(place)), model.feature_log_prob_.T)
    return _most_likely(model, likelihoods + fitted(model.class_log_prior_))


def complement_bayes(model: Any, table: Table, place: Place) -> Answers:
    return _most_likely(model, product(table.finite(str(place)), model.feature_log_prob_.T))


def bernoulli_bayes(model: Any, table: Table, place: Place) -> Answers:
    matrix, present = table.finite(str(place)), model.feature_log_prob_
    if model.binarize is not None:
        matrix = by_element(matrix, lambda values: tf.cast(values > np.float64(model.binarize), tf.float64))
    absent = np.log(1 - np.exp(present))
    likelihoods = product(matrix, (present - absent).T)
    return _most_likely(model, likelihoods + fitted(model.class_log_prior_ + absent.sum(axis=1)))


def perceptron(model: Any, table: Table, place: Place) -> Answers:
    values = table.finite(str(place))
    activations = [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_]
    for weights, bias, activation in zip(model.coefs_, model.intercepts_, activations, strict=True):
        values = _ACTIVATIONS[activation](product(values, weights) + fitted(bias))
    if not is_classifier(model):
        return Answers(squeezed(values))
    if model.n_outputs_ == 1:
        return Answers(best_of(values, 0.5), model.classes_, shares(values))
    return Answers(
        values > 0.5 if activations[-1] == "logistic" else best_of(values, 0), model.classes_, values
    )


def constant(model: Any, table: Table, place: Place) -> Answers:
    """One-vs-rest's stand-in for a label that does not vary."""
    matrix = table.numbers()
    rows = matrix.dense_shape[0] if is_sparse(matrix) else tf.shape(matrix, tf.int64)[0]
    scores = tf.fill([rows, 1], np.float64(model.y_[0]))
    return Answers(best_of(scores, 0), np.arange(2), shares(scores), scores[:, 0])


def one_vs_rest(model: Any, table: Table, place: Place) -> Answers:
    def convert(member: Any, given: Table) -> Any:
        answers = place.inner("estimator", member, is_last=True).convert(given)
        if getattr(answers, "classes", None) is None:
            place.refuse("its estimator is no classifier.", "Give it one.")
        return answers

    varying = {id(member): convert(member, table) for member in varying_members(model)}
    # A stand-in needs only the number of rows, and the table may be texts.
    rows = next((Table.of(answers.predict[:, None], 1) for answers in varying.values()), table)
    members = [varying.get(id(member)) or convert(member, rows) for member in model.estimators_]
    margins = tf.stack(
        [m.predict_proba[:, 1] if m.decision_function is None else m.decision_function for m in members], 1
    )
    threshold = 0 if members[0].decision_function is not None and is_classifier(model.estimators_[0]) else 0.5
    if model.multilabel_:
        chosen = margins > threshold
    elif len(members) > 1 and _last_wins_ties(model):
        chosen = len(members) - 1 - tf.argmax(margins[:, ::-1], 1)
    else:
        chosen = best_of(margins, threshold)
    if any(member.predict_proba is None for member in members):
        return Answers(chosen, model.classes_, decision_function=squeezed(margins))
    by_class = tf.stack([member.predict_proba[:, 1] for member in members], 1)
    return Answers(
        chosen, model.classes_, by_class if model.multilabel_ else shares(by_class), squeezed(margins)
    )


def _last_wins_ties(model: Any) -> bool:
    tied = DummyClassifier().fit([[0.0]] * 2, [0, 1])
    return _twin(model, estimators_=[tied] * len(model.estimators_)).predict([[0.0]])[0] != model.classes_[0]
