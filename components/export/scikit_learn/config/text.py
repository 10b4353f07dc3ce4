"""The vectorizers and TfidfTransformer, as `text` features."""

import copy
from typing import Any

from sparsefx.components.export.scikit_learn.place import Place
from sparsefx.components.export.scikit_learn.text import check_dtype, twin_of
from sparsefx.components.text.from_sklearn import token_parameters
from sparsefx.components.text.vectorizer import Vectorizer, fitted_options
from sparsefx.schemas.errors import collecting_warnings

from .recipes import Closed, Recipes


def our_vectorizer(vectorizer: Vectorizer, given: Recipes, place: Place) -> Recipes:
    (column,) = given.open(place)
    if column.fill is not None:
        place.refuse("it follows an imputer.", "Leave that out: an empty cell is an empty text.")
    return Recipes([Closed(column.column, {"kind": "text", "vectorizer": copy.copy(vectorizer)}, str(place))])


def count_vectorizer(vectorizer: Any, given: Recipes, place: Place) -> Recipes:
    check_dtype(vectorizer, place)
    return our_vectorizer(twin_of(vectorizer, place), given, place)


def hashing_vectorizer(vectorizer: Any, given: Recipes, place: Place) -> Recipes:
    check_dtype(vectorizer, place)
    if vectorizer.input != "content":
        place.refuse("it reads files.", "Call `set_params(input='content')` on it first.")
    if vectorizer.alternate_sign and not vectorizer.binary:
        place.refuse("a feature's counts have no signs.", "Set `alternate_sign=False`.")
    options = token_parameters(vectorizer) | {
        "hash_buckets": vectorizer.n_features,
        "binary": vectorizer.binary,
    }
    if vectorizer.norm:
        options |= {"weighting": "tfidf", "use_idf": False, "norm": vectorizer.norm}
    return our_vectorizer(_fitted(options), given, place)


def tfidf_transformer(transformer: Any, given: Recipes, place: Place) -> Recipes:
    text = given.items[0]
    counts = text.options.get("vectorizer") if given.width == 1 else None
    if counts is None or fitted_options(counts).weighting != "count":
        place.refuse("it does not get the plain counts of one vectorizer.", "Use a TfidfVectorizer.")
    options = counts.get_params() | {"min_df": 1, "max_df": 1.0, "max_features": None}
    options["vocabulary"] = None if counts.hash_buckets else counts.get_feature_names_out()
    options |= {"weighting": "tfidf", "norm": transformer.norm, "sublinear_tf": transformer.sublinear_tf}
    idf = transformer.idf_ if transformer.use_idf else getattr(transformer, "idf_", None)
    weighted = _fitted(options | {"use_idf": idf is not None, "idf": idf})
    return Recipes([Closed(text.column, text.options | {"vectorizer": weighted}, str(place))])


def _fitted(options: dict[str, Any]) -> Vectorizer:
    with collecting_warnings():  # The run itself says if it takes the slower path.
        return Vectorizer(**options).fit([])
