"""The table of converters to features, and the features' names."""

from typing import Any

from sklearn import compose, impute, pipeline, preprocessing
from sklearn.feature_extraction import text as sklearn_text

from sparsefx.components.config.names import check_name, free_name, plain_name
from sparsefx.components.export.scikit_learn import structures
from sparsefx.components.export.scikit_learn.place import Converter, Place
from sparsefx.components.text.vectorizer import Vectorizer
from sparsefx.schemas.errors import SparsefxValueError, quote

from . import categories, numbers, text
from .recipes import Open, Recipes


def _side_by_side(estimator: Any, given: Recipes, place: Place) -> Recipes:
    results = []
    for recipes, weight in structures.branches(Recipes(given.open(place)), place):
        if weight is None or weight == 1:
            results += recipes.items
        elif weight > 0 and all(isinstance(item, Open) for item in recipes.items):
            results += [column.scaled(0, 1 / weight) for column in recipes.items]
        else:
            place.refuse(
                "only a `dense` feature takes a weight, above 0.", "Leave out `transformer_weights`."
            )
    return Recipes(results)


_CONVERTERS: dict[type, Converter] = {
    pipeline.Pipeline: structures.pipeline,
    pipeline.FeatureUnion: _side_by_side,
    compose.ColumnTransformer: _side_by_side,
    preprocessing.FunctionTransformer: structures.identity,
    impute.SimpleImputer: numbers.simple_imputer,
    preprocessing.StandardScaler: numbers.standard_scaler,
    preprocessing.MinMaxScaler: numbers.min_max_scaler,
    preprocessing.MaxAbsScaler: numbers.max_abs_scaler,
    preprocessing.RobustScaler: numbers.robust_scaler,
    preprocessing.KBinsDiscretizer: numbers.bins_discretizer,
    preprocessing.OneHotEncoder: categories.one_hot_encoder,
    preprocessing.OrdinalEncoder: categories.ordinal_encoder,
    sklearn_text.CountVectorizer: text.count_vectorizer,
    sklearn_text.TfidfVectorizer: text.count_vectorizer,
    sklearn_text.HashingVectorizer: text.hashing_vectorizer,
    sklearn_text.TfidfTransformer: text.tfidf_transformer,
    Vectorizer: text.our_vectorizer,
}


def features_of(transformer: Any) -> dict[str, dict[str, Any]]:
    root = Place(_CONVERTERS, transformer, goal="become features")
    if hasattr(transformer, "predict"):
        root.refuse("it ends in a model.", "Pass the steps before that, as in `pipeline[:-1]`.")
    first = next(structures.steps_in(root), root)
    if not hasattr(first.estimator, "feature_names_in_"):
        first.refuse(
            "it knows no names of columns.", "Fit a ColumnTransformer on a DataFrame, and pass that."
        )
    features: dict[str, dict[str, Any]] = {}
    taken: set[str] = set()
    for item in root.convert(Recipes([Open(name) for name in first.estimator.feature_names_in_])).items:
        if isinstance(item, Open) and isinstance(item.fill, str):
            raise SparsefxValueError(
                f"column {quote(item.column)} is filled with text, and not encoded.\n  Add a OneHotEncoder."
            )
        name = _name(item.column, taken)
        features[name] = item.options | ({} if name == item.column else {"column": item.column})
    return features


def _name(column: str, taken: set[str]) -> str:
    """The column's own, where a feature can have it. It is added to `taken`."""
    try:
        return free_name(check_name(column), taken)
    except ValueError:
        return free_name(plain_name(column), taken)
