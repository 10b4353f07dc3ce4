"""Models that compare a row with rows of their training data: nearest neighbours and kernel SVMs."""

import itertools
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf
from sklearn.base import is_classifier

from sparsefx.components.lazy import Tensor
from sparsefx.components.ops import Pick
from sparsefx.components.runtime import private_apis
from sparsefx.components.runtime.graphs import graph_table

from .models import by_output, sigmoid
from .place import Answers, Place
from .table import Table, dense, fitted, is_sparse, product

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}


def _products(matrix: Tensor, rows: Any, place: Place) -> tf.Tensor:
    """The dot product of each of the matrix's rows with each of the stored `rows`."""
    place.notes.row_bytes += 40 * rows.shape[0]
    if not scipy.sparse.issparse(rows):
        return product(matrix, rows.T)
    entries = rows.tocoo()
    used, columns = np.unique(entries.col, return_inverse=True)
    place.notes.row_bytes += 16 * len(used)
    indices = graph_table(np.stack([entries.row, columns], 1), np.int64)
    stored = tf.SparseTensor(indices, fitted(entries.data), [rows.shape[0], len(used)])
    given = tf.transpose(dense(Pick(used).graph(matrix), len(used)))
    return tf.ensure_shape(tf.transpose(tf.sparse.sparse_dense_matmul(stored, given)), [None, rows.shape[0]])


def _squares(matrix: Tensor, rows: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The squared lengths of the matrix's rows, as a column, and those of the stored `rows`."""
    stored = rows.multiply(rows) if scipy.sparse.issparse(rows) else rows**2
    if is_sparse(matrix):
        given = tf.math.unsorted_segment_sum(matrix.values**2, matrix.indices[:, 0], matrix.dense_shape[0])
    else:
        given = tf.reduce_sum(matrix**2, 1)
    return given[:, None], fitted(np.ravel(stored.sum(axis=1)))


def _squared_distances(matrix: Tensor, rows: Any, place: Place) -> tf.Tensor:
    if not scipy.sparse.issparse(rows):
        # Squares of large numbers, such as times, would lose their differences. Whole numbers stay whole.
        center = np.round(rows.mean(axis=0))
        matrix, rows = dense(matrix, len(center)) - fitted(center), rows - center
        place.notes.row_bytes += 16 * len(center)
    given, stored = _squares(matrix, rows)
    return tf.maximum(given - 2 * _products(matrix, rows, place) + stored, 0)


def _distances(metric: str, power: float, matrix: Tensor, rows: Any, place: Place) -> tf.Tensor:
    if metric == "cosine":
        lengths = [tf.sqrt(tf.where(x == 0, np.float64(1), x)) for x in _squares(matrix, rows)]
        return tf.clip_by_value(1 - _products(matrix, rows, place) / lengths[0] / lengths[1], 0, 2)
    if power == 2:
        return tf.sqrt(_squared_distances(matrix, rows, place))
    place.notes.row_bytes += 16 * sum(rows.shape)
    stored = fitted(rows)
    return tf.map_fn(
        lambda row: tf.norm(stored - row, power, 1),
        dense(matrix, rows.shape[1]),
        parallel_iterations=1,
        fn_output_signature=tf.TensorSpec([len(rows)], tf.float64),
    )


def neighbours(model: Any, table: Table, place: Place) -> Answers | list[Answers]:
    metric, options = model.effective_metric_, dict(model.effective_metric_params_)
    rows, targets = private_apis.neighbours_rows(model)
    power = options.pop("p", None) if metric == "minkowski" else _POWERS.get(metric)
    is_repeated = metric == "cosine" or power == 2 or (power and not scipy.sparse.issparse(rows))
    place.require(
        (is_repeated, f"its `metric` is {getattr(metric, '__name__', metric)}.", "Use euclidean or cosine."),
        (all(value is None for value in options.values()), "it has `metric_params`.", "Leave them out."),
        (not callable(model.weights), "its `weights` are a Python function.", "Use uniform or distance."),
    )
    distances = _distances(metric, power or 2, table.finite(str(place)), rows.astype(np.float64), place)
    negated, nearest = tf.math.top_k(-distances, model.n_neighbors)
    weights = tf.ones_like(negated)
    if model.weights == "distance":
        is_same = negated == 0
        weights = tf.where(tf.reduce_any(is_same, 1, True), tf.cast(is_same, tf.float64), -1 / negated)

    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(values * weights[:, :, None], 1) / tf.reduce_sum(weights, 1, keepdims=True)

    their_targets = tf.gather(graph_table(targets.reshape(len(targets), -1)), nearest)
    if not is_classifier(model):
        means = mean(tf.cast(their_targets, tf.float64))
        return Answers(means[:, 0] if targets.ndim == 1 else means)
    most = max(map(len, model.classes_)) if model.outputs_2d_ else len(model.classes_)
    return by_output(
        model, [mean(tf.one_hot(ids, most, dtype=tf.float64)) for ids in tf.unstack(their_targets, axis=2)]
    )


def support_vectors(model: Any, table: Table, place: Place) -> Answers:
    rows, gamma, kernel = model.support_vectors_, private_apis.svm_gamma(model), model.kernel
    name = getattr(kernel, "__name__", kernel)
    is_known = kernel in ("linear", "poly", "rbf", "sigmoid")
    place.require((is_known, f"its `kernel` is {name}.", "Use linear, poly, rbf or sigmoid, and fit again."))
    matrix = table.finite(str(place))
    if not rows.shape[0]:  # Every row of a regression lay within `epsilon`.
        return Answers(tf.fill(tf.shape(matrix)[:1], np.float64(model.intercept_[0])))
    if kernel == "rbf":
        values = tf.exp(-gamma * _squared_distances(matrix, rows, place))
    else:
        values = _products(matrix, rows, place)
        if kernel != "linear":
            values = gamma * values + float(model.coef0)
            values = values ** float(model.degree) if kernel == "poly" else tf.tanh(values)
    duals = model.dual_coef_.toarray() if scipy.sparse.issparse(model.dual_coef_) else model.dual_coef_
    if not is_classifier(model):
        return Answers(product(values, duals.T)[:, 0] + float(model.intercept_[0]))
    return _one_against_one(model, values, duals, place)


def _one_against_one(model: Any, kernels: tf.Tensor, duals: np.ndarray, place: Place) -> Answers:
    """A vector has a coefficient for each class but its own. A pair's margin is positive for its first."""
    count, edges = len(model.classes_), np.cumsum(model.n_support_)[:-1]
    first, second = np.array(list(itertools.combinations(range(count), 2))).T
    place.notes.row_bytes += 64 * count**2
    parts = zip(tf.split(kernels, model.n_support_, 1), np.split(duals, edges, 1), strict=True)
    sums = tf.concat([product(some, weights.T) for some, weights in parts], 1)
    margins = tf.add_n(
        [tf.gather(sums, a * (count - 1) + b, axis=1) for a, b in ((first, second - 1), (second, first))]
    )
    decision = margins = margins + fitted(model.intercept_)
    if count == 2:  # For two, scikit-learn turns the signs around.
        decision, margins = margins[:, 0], -margins

    def by_class(of_first: tf.Tensor, of_second: tf.Tensor) -> tf.Tensor:
        both = tf.transpose(tf.concat([of_first, of_second], 1))
        return tf.transpose(tf.math.unsorted_segment_sum(both, np.append(first, second), count))

    def votes(first_wins: tf.Tensor) -> tf.Tensor:
        return by_class(tf.cast(first_wins, tf.float64), tf.cast(~first_wins, tf.float64))

    chosen, of_pairs = tf.argmax(votes(margins > 0), 1), count > 2 and model.decision_function_shape == "ovo"
    if count > 2 and not of_pairs:
        confidence = by_class(margins, -margins)
        decision = votes(margins >= 0) + confidence / (3 * (tf.abs(confidence) + 1))
        chosen = tf.argmax(decision, 1) if model.break_ties else chosen
    if not hasattr(model, "predict_proba"):
        return Answers(chosen, model.classes_, None, decision, of_pairs)
    slopes, offsets = map(fitted, private_apis.svm_calibration(model))
    beats = tf.clip_by_value(sigmoid(-(margins * slopes + offsets)), 1e-7, 1 - 1e-7)
    places = np.full((count, count), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    table = tf.gather(tf.concat([beats, 1 - beats, tf.zeros_like(beats[:, :1])], 1), places, axis=1)
    return Answers(chosen, model.classes_, _coupled(table, count), decision)


def _coupled(beats: tf.Tensor, count: int) -> tf.Tensor:
    """Each class's probability, from `[rows, i, j]`: that i beats j. It is Wu, Lin and Weng's second method.

    libsvm stops far from the exact solution, so its steps and its rule for stopping are repeated.
    """
    diagonal = tf.reduce_sum(beats**2, 1)
    form = tf.linalg.diag(diagonal) - beats * tf.linalg.matrix_transpose(beats)

    def errors(estimate: tf.Tensor) -> tf.Tensor:
        slopes = tf.linalg.matvec(form, estimate)
        return slopes - tf.reduce_sum(estimate * slopes, 1, keepdims=True)

    def is_open(estimate: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(tf.abs(errors(estimate)), 1, keepdims=True) >= 0.005 / count

    def improve(class_id: tf.Tensor, estimate: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        step = -errors(estimate) / diagonal * tf.one_hot(class_id, count, dtype=tf.float64)
        return class_id + 1, (estimate + step) / (1 + tf.reduce_sum(step, 1, keepdims=True))

    def sweep(estimate: tf.Tensor) -> list[tf.Tensor]:
        _, improved = tf.while_loop(lambda class_id, _: class_id < count, improve, (0, estimate))
        return [tf.where(is_open(estimate), improved, estimate)]

    even = tf.ones_like(diagonal) / count
    return tf.while_loop(
        lambda estimate: tf.reduce_any(is_open(estimate)), sweep, [even], maximum_iterations=max(100, count)
    )[0]
