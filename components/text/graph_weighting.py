"""The twin of `weighting.weigh` in TensorFlow ops. It works in float64, and rounds once."""

import tensorflow as tf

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
    values = tf.cast(counts.values, tf.float64)
    rows, columns = tf.unstack(counts.indices, num=2, axis=1)

    def row_sums(entries: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.math.unsorted_segment_sum(entries, rows, counts.dense_shape[0]), rows)

    if options.weighting == "bm25":
        mean = _as_float64(mean_length)
        relative = row_sums(values) / tf.where(tf.equal(mean, 0), tf.ones_like(mean), mean)
        damping = options.k1 * (1 - options.b + options.b * relative)
        values = tf.math.divide_no_nan(values * (options.k1 + 1), values + damping)
    elif options.sublinear_tf:
        values = tf.where(tf.equal(values, 0), values, tf.math.log(values) + 1)
    if idf is not None:
        values *= tf.cast(tf.gather(tf.convert_to_tensor(idf, dtype_hint=tf.float64), columns), tf.float64)
    if options.weighting == "tfidf" and options.norm == "l1":
        values = tf.math.divide_no_nan(values, row_sums(tf.abs(values)))
    elif options.weighting == "tfidf" and options.norm == "l2":
        values = tf.math.divide_no_nan(values, tf.sqrt(row_sums(tf.square(values))))
    return counts.with_values(tf.cast(values, dtype))


def _as_float64(value: tf.Tensor | None) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float64), tf.float64)
