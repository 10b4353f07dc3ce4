"""Float64 columns from tf.Examples, which hold each as floats, as integers, or with all digits as strings.

`tf.io.parse_example` must be told which, and a fit does not know what its clients will send.
"""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from sparsefx.components.ops import Cast
from sparsefx.components.runtime.graphs import refusing
from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import Form


def parse_numbers(examples: tf.Tensor, forms: Mapping[str, Form]) -> dict[str, tf.Tensor]:
    """The columns `forms` of serialized tf.Examples, as float64. An absent column is NaN."""
    if not forms:
        return {}
    # The op refuses an empty batch, so it gets one more row.
    (features,) = _fields(tf.concat([examples, [""]], 0), "Example", "features")
    (entries,) = _fields(features[:, 0], "Features", "feature")
    keys, values = _fields(entries, "Features.FeatureEntry", "key", "value")
    by_column = {name: tf.strings.reduce_join(tf.where(keys == name, values, ""), [1, 2]) for name in forms}
    return {name: _numbers(by_column[name], name, form.shape)[:-1] for name, form in forms.items()}


def _fields(messages: tf.Tensor, message_type: str, *names: str) -> list[tf.Tensor]:
    return tf.io.decode_proto(messages, f"tensorflow.{message_type}", names, [tf.string] * len(names)).values


def _numbers(features: tf.Tensor, name: str, shape: list[Any]) -> tf.Tensor:
    texts, floats, integers = (
        lists[:, 0] for lists in _fields(features, "Feature", "bytes_list", "float_list", "int64_list")
    )
    float_counts, (floats,) = tf.io.decode_proto(floats, "tensorflow.FloatList", ["value"], [tf.float32])
    counts, (integers,) = tf.io.decode_proto(integers, "tensorflow.Int64List", ["value"], [tf.int64])
    text_counts, (texts,) = tf.io.decode_proto(texts, "tensorflow.BytesList", ["value"], [tf.string])
    size, all_counts = math.prod(shape), float_counts + counts + text_counts
    is_wrong = (all_counts != 0) & (all_counts != size)
    integers = refusing(integers, is_wrong, f"{quote(name)} must hold {size:,} float or int64")
    numbers = tf.where(counts > 0, tf.cast(integers, tf.float64), Cast("float64").graph(texts))
    numbers = tf.where(float_counts > 0, _as_written(floats), numbers)
    return tf.reshape(tf.broadcast_to(numbers, [tf.size(features), size]), [-1, *shape])


def _as_written(floats: tf.Tensor) -> tf.Tensor:
    """Each float32 as the decimal of 6 digits that rounds to it, if any, so that 0.1 is the fitted 0.1."""
    decimals = tf.strings.to_number(tf.strings.as_string(floats, 5, scientific=True), tf.float64)
    return tf.where(tf.cast(decimals, tf.float32) == floats, decimals, tf.cast(floats, tf.float64))
