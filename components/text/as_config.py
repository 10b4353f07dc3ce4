"""A fitted vectorizer as the keys of a `text` feature."""

import hashlib
import io
import json
import os
from typing import Any

import numpy as np

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, collecting_warnings

from .from_sklearn import overrides
from .options import TextOptions, changed
from .vectorizer import Vectorizer, fitted_options


def options_of(fitted: Any, folder: str) -> dict[str, Any]:
    """The keys of a `text` feature that repeat a fitted vectorizer, with its terms and idf in `folder`."""
    if not isinstance(fitted, Vectorizer):
        with collecting_warnings():  # The run itself says if it takes the slower path.
            fitted = Vectorizer.from_sklearn(fitted)
    options = fitted_options(fitted)
    if overrides(fitted, Vectorizer, "transform"):
        raise SparsefxTypeError(
            f"{type(fitted).__name__} has a `transform` of its own, which cannot be repeated.\n"
            "  Override `build_analyzer` instead, or give its matrix to a `sparse` feature."
        )
    if options.weighting == "bm25":
        raise SparsefxValueError(
            "A config cannot hold the statistics of a Vectorizer with `weighting: bm25`.\n"
            "  Give the feature that weighting and `vocabulary`, and it fits them on `train`."
        )
    fitted_away = ("min_df", "max_df", "max_features", "vocabulary", "idf")
    keys = changed(options, [name for name in TextOptions.model_fields if name not in fitted_away])
    keys = {name: list(value) if isinstance(value, tuple) else value for name, value in keys.items()}
    if options.analyzer == "word" and options.tokenizer is None:
        keys["token_pattern"] = options.token_pattern  # A feature's own default keeps marks in words.
    if not options.hash_buckets:
        keys["vocabulary"] = _store(folder, json.dumps(list(fitted.get_feature_names_out())).encode(), "json")
    if fitted.idf_ is not None:
        file = io.BytesIO()
        np.save(file, fitted.idf_, allow_pickle=False)
        keys["idf"] = _store(folder, file.getvalue(), "npy")
    return keys


def _store(folder: str, data: bytes, extension: str) -> str:
    path = files.join(folder, f"{hashlib.sha256(data).hexdigest()[:32]}.{extension}")
    files.write_bytes(path, data)
    return path if files.is_url(path) else os.path.abspath(path)
