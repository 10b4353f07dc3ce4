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
    # With our layers registered, a Keras model that is loaded from here on remembers its fit.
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
    """Saves a trained model with its preprocessing, as one SavedModel of stock TensorFlow ops.

    The SavedModel takes raw columns, and gives `scores` and, for a classifier, `label`. Use it with
    `predict`, `evaluate`, `sparsefx serve` or TF Serving.

    Args:
        model: A trained Keras 3 model; or a fitted estimator, pipeline or booster of scikit-learn, XGBoost or
            LightGBM.
        path: A new or empty folder, or an earlier exported model, which is replaced.
        features: What the model was trained on: an output folder, an artifact of `SparseTransform`, or the
            result of `load_matrix`. Another fit is refused. Leave it out for a pipeline on raw columns.
        sample: Rows to check the export on. If it answers otherwise than `model`, nothing is written. With
            `features` they are given as under `input` in a config, and else as `model` takes them. They
            also go through `serving_default`, as a client would send them.
        as_features: Whether a Keras model's output is a vector, such as an embedding, and no score of the
            label. The SavedModel then gives it as `features`.
        fitted_on: The matrix that an estimator was fitted on, if you made `load_matrix`'s `X` dense or
            float64 for it. Only its dtype and whether it is sparse are read.

    Examples:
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
    if not is_keras and not any(
        is_of(library, model, class_name) for library, class_name in _ESTIMATORS.items()
    ):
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
    """Turns a fitted scikit-learn transformer into a config's `features`, with its fitted numbers.

    Args:
        transformer: A `ColumnTransformer` fitted on a DataFrame, or a `Pipeline` that starts with one.

    Returns:
        Each feature's options by its name. Together they give the transformer's columns, in its order.

    Examples:
        >>> import pandas as pd
        >>> from sklearn.compose import make_column_transformer
        >>> from sklearn.preprocessing import StandardScaler
        >>> fitted = make_column_transformer((StandardScaler(), ["age"])).fit(pd.DataFrame({"age": [20, 40]}))
        >>> features_from_sklearn(fitted)
        {'age': {'kind': 'dense', 'center': 30.0, 'spread': 10.0}}
    """
    from sparsefx.components.export.scikit_learn.recipes import features_of

    return features_of(transformer)
