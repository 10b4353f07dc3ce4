"""`export_model` saves a trained model with its features, and `features_from_sklearn` takes them over."""

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

from sparsefx.components.io import files
from sparsefx.components.records.locating import Stored
from sparsefx.schemas.containers import is_of
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError

if TYPE_CHECKING:
    from sparsefx.components.datasets.matrix import Matrix

_ESTIMATORS = {"sklearn.base": "BaseEstimator", "xgboost": "Booster", "lightgbm": "Booster"}

if "keras" in sys.modules:
    # A saved model that is loaded from here on remembers its fit, which takes our layers to be registered.
    import sparsefx.components.datasets.encoder  # noqa: F401


def export_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    features: "Stored | Matrix | None" = None,
    sample: Any = None,
    as_features: bool = False,
    fitted_on: Any = None,
) -> None:
    """Writes a SavedModel of stock TensorFlow ops, from raw columns to `scores` and `label`.

    Args:
        model: A trained Keras 3 model; or a fitted estimator, pipeline or booster of scikit-learn, XGBoost or
            LightGBM.
        path: A new or empty folder, or an earlier exported model, which is replaced.
        features: The output folder that it was trained on, an artifact of SparseTransform, or what
            `load_matrix` gave. Another fit is refused. A pipeline that makes its own features needs none.
        sample: Rows on which the exported model must answer as `model` does, or nothing is written. With
            `features` they are a source, as under `input` in a config, and else what `model` takes. They
            also go through `serving_default`, as a client would send them.
        as_features: For a Keras model whose output is no score of the label, such as a tower's vector. It is
            then given as `features`.
        fitted_on: With `features`, the matrix that an estimator was fitted on, if you made `X` dense or
            float64 for it. Only its form and its type are read.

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
    if not is_keras and not any(is_of(library, model, kind) for library, kind in _ESTIMATORS.items()):
        raise SparsefxTypeError(
            f"A {type(model).__name__} cannot be exported.\n"
            "  Pass a model of Keras 3, scikit-learn, XGBoost or LightGBM."
        )
    if is_keras and features is None:
        raise SparsefxValueError(
            'A Keras model needs its features.\n  Name the folder of its training data, as in features="out".'
        )
    if not is_keras and as_features:
        raise SparsefxValueError("`as_features` is for Keras.\n  Export the pipeline's first steps, `[:-1]`.")
    if fitted_on is not None and (is_keras or features is None or not hasattr(fitted_on, "dtype")):
        raise SparsefxValueError(
            "`fitted_on` is for an estimator with `features`.\n  Pass an array or a matrix, or leave it out."
        )

    from sparsefx.components.export.folder import replacing_model

    with replacing_model(files.absolute(path)) as staged:
        if features is None:
            from sparsefx.components.export.scikit_learn.saving import export_pipeline

            export_pipeline(model, staged, sample)
        else:
            _export_on_features(model, staged, features, sample, as_features, fitted_on)


def _export_on_features(
    model: Any, folder: str, features: Any, sample: Any, as_features: bool, fitted_on: Any
) -> None:
    from sparsefx.components.datasets.matrix import Matrix
    from sparsefx.components.export.on_features import export_on_features
    from sparsefx.components.steps.transform.graph import Graph

    matrix = features if isinstance(features, Matrix) else None
    if is_of("keras", model, "Model"):
        from sparsefx.components.export.keras_saving import keras_model

        model_of = functools.partial(keras_model, model, as_features)
    else:
        from sparsefx.components.export.scikit_learn.on_matrix import matrix_model

        model_of = functools.partial(matrix_model, model, matrix, fitted_on)
    export_on_features(model_of, folder, matrix.source if matrix else features, sample, Graph)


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
