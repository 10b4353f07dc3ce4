"""`export_model` saves a trained model with its features, and `features_from_sklearn` takes them over."""

import os
import sys
from typing import Any

from sparsefx.components.io import files
from sparsefx.components.records.locating import Stored
from sparsefx.schemas.containers import is_of
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError

if "keras" in sys.modules:
    # A saved model that is loaded from here on remembers its fit, which takes our layers to be registered.
    import sparsefx.components.datasets.encoder  # noqa: F401


def export_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    features: Stored | None = None,
    sample: Any = None,
    as_features: bool = False,
) -> None:
    """Writes a SavedModel of stock TensorFlow ops, from raw columns to `scores` and `label`.

    Args:
        model: A trained Keras 3 model, or a fitted scikit-learn estimator or pipeline.
        path: A new or empty folder, or an earlier exported model, which is replaced.
        features: For a Keras model, the output folder that it was trained on, or an artifact of
            SparseTransform. Another fit is refused.
        sample: Rows on which the exported model must answer as `model` does, or nothing is written. For
            scikit-learn they are what `model` takes, and for Keras a source, as under `input` in a config.
            They also go through `serving_default`, as a client would send them.
        as_features: For a Keras model whose output is no score of the label, such as a tower's vector. It is
            then given as `features`.

    Example:
        >>> from sklearn.feature_extraction.text import TfidfVectorizer
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.svm import LinearSVC
        >>> texts = ["lost my card", "send money"]
        >>> pipeline = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(texts, ["card", "transfer"])
        >>> export_model(pipeline, "model", sample=texts)
        >>> import tensorflow as tf
        >>> loaded = tf.saved_model.load("model")
        >>> loaded.signatures["serving_default"](text=tf.constant(["new card"]))["label"].numpy().tolist()
        [b'card']
    """
    is_keras = is_of("keras", model, "Model")
    if not is_keras and not is_of("sklearn.base", model, "BaseEstimator"):
        raise SparsefxTypeError(
            f"A {type(model).__name__} cannot be exported.\n  Pass a model of Keras 3 or scikit-learn."
        )
    if is_keras and features is None:
        raise SparsefxValueError(
            'A Keras model needs its features.\n  Name the folder of its training data, as in features="out".'
        )
    if not is_keras and features is not None:
        raise SparsefxValueError("A scikit-learn pipeline makes its own features.\n  Leave out `features`.")
    if not is_keras and as_features:
        raise SparsefxValueError("`as_features` is for Keras.\n  Export the pipeline's first steps, `[:-1]`.")

    from sparsefx.components.export.folder import replacing_model

    with replacing_model(files.absolute(path)) as staged:
        if features is None:
            from sparsefx.components.export.scikit_learn.saving import export_pipeline

            export_pipeline(model, staged, sample)
        else:
            from sparsefx.components.export.keras_saving import export_keras
            from sparsefx.components.steps.transform.graph import Graph

            export_keras(model, staged, sample, features, as_features, Graph)


def features_from_sklearn(transformer: Any) -> dict[str, dict[str, Any]]:
    """A config's `features` that give a transformer's columns in its order, with its fitted numbers.

    Args:
        transformer: A ColumnTransformer that was fitted on a DataFrame, or a Pipeline that starts with one.

    Example:
        >>> import pandas as pd
        >>> from sklearn.compose import make_column_transformer
        >>> from sklearn.preprocessing import StandardScaler
        >>> fitted = make_column_transformer((StandardScaler(), ["age"])).fit(pd.DataFrame({"age": [20, 40]}))
        >>> features_from_sklearn(fitted)
        {'age': {'kind': 'dense', 'center': 30.0, 'spread': 10.0}}
    """
    from sparsefx.components.export.scikit_learn.recipes import features_of

    return features_of(transformer)
