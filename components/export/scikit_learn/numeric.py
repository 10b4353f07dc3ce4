"""The scalers, Normalizer, the feature selectors and TruncatedSVD.

The scalers do scikit-learn's operations in its order, so that a value on a bin's edge stays on it.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from .place import Answers, Place
from .table import Table, is_sparse, mapped


def standard_scaler(scaler: Any, table: Table, place: Place) -> Table:
    scale = scaler.scale_
    return _scaled(
        table, scaler.mean_ if scaler.with_mean else None, scale if scaler.with_std else None, place
    )


def robust_scaler(scaler: Any, table: Table, place: Place) -> Table:
    center, scale = scaler.center_, scaler.scale_
    return _scaled(
        table, center if scaler.with_centering else None, scale if scaler.with_scaling else None, place
    )


def max_abs_scaler(scaler: Any, table: Table, place: Place) -> Table:
    scaled = _scaled(table, None, scaler.scale_, place)
    return _clipped(scaled, -1, 1) if getattr(scaler, "clip", False) else scaled


def min_max_scaler(scaler: Any, table: Table, place: Place) -> Table:
    values = table.densified().numbers() * place.variable(scaler.scale_) + place.variable(scaler.min_)
    scaled = table.with_numbers(values)
    return _clipped(scaled, *scaler.feature_range) if scaler.clip else scaled


def _scaled(table: Table, center: np.ndarray | None, scale: np.ndarray | None, place: Place) -> Table:
    values = table.numbers() if center is None else table.densified().numbers() - place.variable(center)
    if scale is not None and is_sparse(values):
        values = mapped(values, tf.multiply, place.variable(1 / scale))
    elif scale is not None:
        values /= place.variable(scale)
    return table.with_numbers(values)


def _clipped(table: Table, low: float, high: float) -> Table:
    def clip(values: tf.Tensor) -> tf.Tensor:
        return tf.where(values < low, np.float64(low), tf.where(values > high, np.float64(high), values))

    return table.with_numbers(mapped(table.numbers(), clip))


def normalizer(estimator: Any, table: Table, place: Place) -> Table:
    matrix, norm = table.finite(str(place)), estimator.norm
    values = matrix.values if is_sparse(matrix) else matrix
    sizes = tf.square(values) if norm == "l2" else tf.abs(values)
    if is_sparse(matrix):
        rows = matrix.indices[:, 0]
        by_row = tf.math.unsorted_segment_max if norm == "max" else tf.math.unsorted_segment_sum
        norms, least = tf.gather(by_row(sizes, rows, matrix.dense_shape[0]), rows), np.finfo(np.float64).tiny
    else:
        norms = (tf.reduce_max if norm == "max" else tf.reduce_sum)(sizes, 1, keepdims=True)
        least = 10 * np.finfo(np.float64).eps
    norms = tf.sqrt(norms) if norm == "l2" else norms
    return Table.of(
        mapped(matrix, lambda own: own / tf.where(norms < least, np.float64(1), norms)), table.width
    )


def selector(estimator: Any, table: Table, place: Place) -> Table:
    return table.take(estimator.get_support(indices=True))


def eliminator(estimator: Any, table: Table, place: Place) -> Table | Answers:
    """RFE, which as the last step predicts with the estimator that it selected for."""
    selected = selector(estimator, table, place)
    if not place.is_last:
        return selected
    return place.inner("estimator_", estimator.estimator_, is_last=True).convert(selected)


def truncated_svd(svd: Any, table: Table, place: Place) -> Table:
    return Table.of(place.product(table.finite(str(place)), svd.components_.T), len(svd.components_))
