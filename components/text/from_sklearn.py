"""What a scikit-learn vectorizer was fitted with, as our parameters."""

import inspect
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from sparsefx.components.runtime import private_apis
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError

from .options import TokenOptions, terms_in_order


class UnfittedError(SparsefxValueError, NotFittedError):
    """A vectorizer was used before `fit`."""


def overrides(vectorizer: Any, stock: type, *names: str) -> bool:
    return any(
        inspect.getattr_static(vectorizer, name) is not inspect.getattr_static(stock, name) for name in names
    )


def token_parameters(vectorizer: Any) -> dict[str, Any]:
    """The parameters of a scikit-learn vectorizer that decide a text's terms."""
    if callable(vectorizer.analyzer):
        return {"analyzer": vectorizer.analyzer}
    unused = [] if vectorizer.analyzer == "word" else ["stop_words", "token_pattern", "tokenizer"]
    return {name: getattr(vectorizer, name) for name in TokenOptions.model_fields if name not in unused}


def sklearn_parameters(fitted: Any) -> dict[str, Any]:
    name = type(fitted).__name__
    if not isinstance(fitted, CountVectorizer):
        raise SparsefxTypeError(f"Expected a fitted CountVectorizer or TfidfVectorizer, and got a {name}.")
    is_tfidf = isinstance(fitted, TfidfVectorizer)
    stock = TfidfVectorizer if is_tfidf else CountVectorizer
    if not hasattr(fitted, "vocabulary_") or (is_tfidf and fitted.use_idf and not hasattr(fitted, "idf_")):
        raise UnfittedError(f"This {name} is not fitted yet. Call its `fit` first.")
    if fitted.input != "content":
        raise SparsefxValueError(f"This {name} reads files. Call `set_params(input='content')` on it first.")
    if overrides(fitted, stock, "transform", *private_apis.SKLEARN_COUNTING):
        raise SparsefxTypeError(f"{name} has a `transform` of its own, which cannot be repeated.")
    steps = ["build_analyzer", "build_preprocessor", "build_tokenizer", "get_stop_words", "decode"]
    if overrides(fitted, stock, *steps, *private_apis.SKLEARN_NGRAMS):
        parameters = {"analyzer": fitted.build_analyzer()}
    else:
        parameters = token_parameters(fitted)
    parameters |= {"vocabulary": terms_in_order(fitted.vocabulary_), "binary": fitted.binary}
    parameters |= {"encoding": fitted.encoding, "decode_error": fitted.decode_error}
    if is_tfidf:
        parameters |= {
            name: getattr(fitted, name) for name in ("norm", "use_idf", "smooth_idf", "sublinear_tf")
        }
        parameters |= {
            "weighting": "tfidf",
            "idf": np.nan_to_num(fitted.idf_, posinf=0) if fitted.use_idf else None,
        }
    return parameters
