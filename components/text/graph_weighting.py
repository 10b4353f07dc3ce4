"""The twin of `weighting.weigh` in TensorFlow ops. It works in float64, and rounds once."""

from typing import Any

import tensorflow as tf

from sparsefx.components.runtime.graph_functions import traced_once, vector

from .options import WeightOptions


@tf.autograph.experimental.do_not_convert
def weigh(
    counts: tf.SparseTensor,
    idf: tf.Tensor | None,
    mean_length: tf.Tensor | None,
    options: WeightOptions,
    dtype: tf.DType = tf.float32,
) -> tf.SparseTensor:
    """Weights with the entries of `counts`, which is `[batch, width]`."""
    if options.weighting == "count":
        return counts.with_values(tf.cast(counts.values, dtype))
    settings = tuple(
        (key, value) for key, value in options if key in WeightOptions.model_fields and key != "idf"
    )
    weights = _weights(
        (settings, idf is not None, dtype),
        counts.indices,
        tf.cast(counts.values, tf.float64),
        counts.dense_shape,
        _as_float64([] if idf is None else idf),
        _as_float64(0 if mean_length is None else mean_length),
    )
    return counts.with_values(weights)


@traced_once(
    tf.TensorSpec([None, 2], tf.int64),
    vector(tf.float64),
    tf.TensorSpec([2], tf.int64),
    vector(tf.float64),
    tf.TensorSpec([], tf.float64),
)
def _weights(
    settings: Any, indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, idf: tf.Tensor, mean: tf.Tensor
) -> tf.Tensor:
    given, has_idf, dtype = settings
    options = WeightOptions.model_construct(**dict(given))
    rows, columns = tf.unstack(indices, num=2, axis=1)

    def row_sums(entries: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.math.unsorted_segment_sum(entries, rows, shape[0]), rows)

    if options.weighting == "bm25":
        relative = row_sums(values) / tf.where(tf.equal(mean, 0), tf.ones_like(mean), mean)
        damping = options.k1 * (1 - options.b + options.b * relative)
        values = tf.math.divide_no_nan(values * (options.k1 + 1), values + damping)
    elif options.sublinear_tf:
        values = tf.where(tf.equal(values, 0), values, tf.math.log(values) + 1)
    if has_idf:
        values *= tf.gather(idf, columns)
    if options.weighting == "tfidf" and options.norm == "l1":
        values = tf.math.divide_no_nan(values, row_sums(tf.abs(values)))
    elif options.weighting == "tfidf" and options.norm == "l2":
        values = tf.math.divide_no_nan(values, tf.sqrt(row_sums(tf.square(values))))
    return tf.cast(values, dtype)


def _as_float64(value: Any) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float64), tf.float64)
