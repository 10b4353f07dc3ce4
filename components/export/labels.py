"""The output `label`: the names of the classes that a model chose."""

from collections.abc import Sequence

import tensorflow as tf


def names_of(chosen: tf.Tensor, classes: Sequence[str]) -> tf.Tensor:
    """From each row's class id; or from `[batch, classes]` truth values, with "" for each that is false."""
    names = tf.constant(classes, tf.string)
    return tf.where(chosen, names, "") if chosen.dtype == tf.bool else tf.gather(names, chosen)


def best_of(scores: tf.Tensor, threshold: float) -> tf.Tensor:
    """Each row's class id. A single score is that of the second of two classes."""
    return tf.cast(scores[:, 0] > threshold, tf.int64) if scores.shape[1] == 1 else tf.argmax(scores, 1)
