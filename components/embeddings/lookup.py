"""Rows of a table for dense, ragged or sparse ids."""

from typing import Any

import tensorflow as tf

from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError


def gather_rows(table: tf.Tensor, ids: Any) -> Any:
    if isinstance(ids, tf.RaggedTensor):
        return ids.with_flat_values(gather_rows(table, ids.flat_values))
    if isinstance(ids, tf.SparseTensor):
        dim = table.shape[1]
        last_axis = tf.tile(tf.range(dim, dtype=tf.int64), tf.shape(ids.values))
        return tf.SparseTensor(
            tf.concat([tf.repeat(ids.indices, dim, axis=0), last_axis[:, None]], axis=1),
            tf.reshape(gather_rows(table, ids.values), [-1]),
            tf.concat([ids.dense_shape, [dim]], axis=0),
        )
    try:
        ids = tf.convert_to_tensor(ids, dtype_hint=tf.int64)
    except ValueError:
        return gather_rows(table, tf.ragged.constant(ids))
    if not ids.dtype.is_integer:
        raise SparsefxTypeError(
            f"lookup needs integer ids, and got {ids.dtype.name}. For words, use `align`."
        )
    ids = tf.cast(ids, tf.int64)
    # On a GPU, tf.gather gives zeros for an id outside the table.
    outside = (ids < 0) | (ids >= table.shape[0])
    problem = f"is outside the table's rows, 0 to {table.shape[0] - 1}"
    if not tf.executing_eagerly():
        tf.debugging.Assert(~tf.reduce_any(outside), [f"lookup: an id {problem}"])
    elif tf.reduce_any(outside):
        raise SparsefxValueError(f"lookup: the id {ids.numpy()[outside.numpy()][0]} {problem}.")
    return tf.gather(table, ids)
