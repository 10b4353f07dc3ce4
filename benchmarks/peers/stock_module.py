"""The preprocessing_fn of the stock pipeline. Its tokens are CountVectorizer's."""

from typing import Any

import tensorflow as tf
import tensorflow_transform as tft


def preprocessing_fn(inputs: dict[str, Any], custom_config: dict[str, Any]) -> dict[str, Any]:
    columns = {name: _cells(tensor) for name, tensor in inputs.items()}
    text, label = tf.strings.lower(columns.pop("text"), "utf-8"), columns.pop("label")
    words = tf.strings.split(tf.strings.regex_replace(text, r"[^\pL\pN_]+", " "))
    words = tf.ragged.boolean_mask(words, tf.strings.length(words, "UTF8_CHAR") > 1)
    if vocabulary := custom_config["vocabulary"]:
        ids = tft.apply_vocabulary(words, tf.constant(vocabulary))
    else:
        ids = tft.compute_and_apply_vocabulary(words, top_k=custom_config["terms"], vocab_filename="words")
    ids = tf.ragged.boolean_mask(ids, ids >= 0).to_sparse()

    outputs = {name: tft.scale_to_z_score(values) for name, values in columns.items()}
    outputs["label"] = tft.compute_and_apply_vocabulary(label) if label.dtype == tf.string else label
    if vocabulary:
        # tft.tfidf has another formula than scikit-learn, so the check of agreement is on the tokens.
        return outputs | {"tokens": ids}
    indices, weights = tft.tfidf(ids, custom_config["terms"])
    return outputs | {"words_indices": indices, "words_weights": weights}


def _cells(tensor: Any) -> tf.Tensor:
    """SchemaGen makes a column sparse if one of its cells is empty."""
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.sparse.to_dense(
            tf.SparseTensor(tensor.indices, tensor.values, [tensor.dense_shape[0], 1])
        )
    return tensor[:, 0]
