"""The transformers. Those that can also become features only pick numbers for ops, for a table to apply.

An encoder is asked what it makes of each of its categories and of an unknown one. So `drop`, infrequent
categories and missing values need no rules here.
"""

import copy
import dataclasses
import functools
import itertools
import numbers
import warnings
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.preprocessing import StandardScaler

from sparsefx.components.columns.arrays import is_missing
from sparsefx.components.ops import Affine, Bucketize, Clip, Weigh
from sparsefx.components.ops.numbers import by_element
from sparsefx.components.runtime.graphs import graph_table
from sparsefx.components.text.from_sklearn import token_parameters
from sparsefx.components.text.options import WeightOptions
from sparsefx.components.text.vectorizer import Vectorizer
from sparsefx.schemas.errors import collecting_warnings, quote

from .place import Answers, Codes, Hot, Place, refuse
from .table import Table, dense, fitted, is_sparse, product

_MOST_PRODUCTS = 1 << 22


def standard_scaler(scaler: Any, table: Any, place: Place) -> Any:
    constants = [scaler.mean_ if scaler.with_mean else None, scaler.scale_ if scaler.with_std else None]
    if table.is_float32 and (scaler.with_mean or not table.is_sparse) and _rounds_its_constants():
        constants = [None if given is None else given.astype(np.float32) for given in constants]
    return table.scaled(Affine(*constants))


@functools.cache
def _rounds_its_constants() -> bool:
    """Whether this release's StandardScaler rounds its constants to float32, for dense float32 data."""
    return StandardScaler(with_std=False).fit([[0.1]]).transform(np.array([[0.1]], np.float32))[0, 0] == 0


def robust_scaler(scaler: Any, table: Any, place: Place) -> Any:
    center = scaler.center_ if scaler.with_centering else None
    return table.scaled(Affine(center, scaler.scale_ if scaler.with_scaling else None))


def max_abs_scaler(scaler: Any, table: Any, place: Place) -> Any:
    return table.scaled(Affine(spread=scaler.scale_), Clip(-1, 1) if getattr(scaler, "clip", False) else None)


def min_max_scaler(scaler: Any, table: Any, place: Place) -> Any:
    clip = Clip(*scaler.feature_range) if scaler.clip else None
    return table.scaled(Affine(factor=scaler.scale_, offset=scaler.min_), clip)


def simple_imputer(imputer: Any, table: Any, place: Place) -> Any:
    fills, missing = imputer.statistics_, imputer.missing_values
    # It drops the columns that were empty when it was fitted.
    names = getattr(imputer, "feature_names_in_", np.arange(imputer.n_features_in_).astype(str))
    kept = np.flatnonzero(np.isin(names, imputer.get_feature_names_out(names)))
    filled = table.filled(fills, missing, place).take(kept)
    if not imputer.add_indicator or not len(flagged := imputer.indicator_.features_):
        return filled
    return table.joined([filled, table.take(flagged).flags(fills[flagged], missing, place)])


def bins_discretizer(discretizer: Any, table: Any, place: Place) -> Any:
    precision = "float32" if discretizer.dtype == np.float32 else "float64"
    inner_edges = [np.asarray(edges[1:-1], np.float64) for edges in discretizer.bin_edges_]
    ops, encode = [Bucketize(edges, precision=precision) for edges in inner_edges], discretizer.encode
    hot = None if encode == "ordinal" else Hot(discretizer.n_bins_, is_sparse=encode == "onehot")
    return table.bucketized(ops, hot, place)


def one_hot_encoder(encoder: Any, table: Any, place: Place) -> Any:
    infrequent = getattr(encoder, "infrequent_categories_", None) or [None] * len(encoder.categories_)
    dropped = [None] * len(infrequent) if encoder.drop_idx_ is None else encoder.drop_idx_
    widths = [
        len(known) - (0 if rare is None else len(rare) - 1) - (drop is not None)
        for known, rare, drop in zip(encoder.categories_, infrequent, dropped, strict=True)
    ]
    ones, starts = _ask(encoder, sparse_output=True).tocoo(), np.cumsum([0, *widths])
    ids, inputs = np.full((ones.shape[0], len(widths)), -1), np.searchsorted(starts, ones.col, "right") - 1
    ids[ones.row, inputs] = ones.col - starts[inputs]
    return table.encoded(_codes(encoder, ids), Hot(widths, encoder.sparse_output), place)


def ordinal_encoder(encoder: Any, table: Any, place: Place) -> Any:
    return table.encoded(_codes(encoder, _ask(encoder).astype(np.float64)), None, place)


def target_encoder(encoder: Any, table: Table, place: Place) -> Table:
    """With more than two classes, a column becomes one for each."""
    means = np.atleast_1d(encoder.target_mean_)
    columns = np.repeat(np.arange(table.width), len(means))
    codes = [
        Codes(values := encoder.categories_[column], outputs, means[position % len(means)], are_text(values))
        for position, (column, outputs) in enumerate(zip(columns, encoder.encodings_, strict=True))
    ]
    return table.take(columns).encoded(codes, None, place)


def _codes(encoder: Any, outputs: np.ndarray) -> list[Codes]:
    """Each column's codes, from the `outputs` that `_ask` got."""
    refuses = encoder.handle_unknown == "error"
    return [
        Codes(values, of_column[: len(values)], None if refuses else of_column[-1], are_text(values))
        for values, of_column in zip(encoder.categories_, outputs.T, strict=True)
    ]


def are_text(categories: np.ndarray) -> bool:
    known = [value for value in categories if not is_missing(value)]
    if categories.dtype.kind in "OU" and all(isinstance(value, str) for value in known):
        return True
    for value in known:
        if categories.dtype.kind == "m" or not isinstance(value, numbers.Real | np.bool_):
            problem = f"its category {quote(value)} is of type {type(value).__name__}."
            refuse(problem, "Make the column strings or numbers, and fit again.")
        if isinstance(value, numbers.Integral) and abs(int(value)) >= 2**53:
            refuse(f"float64 does not hold its category {value}.", "Make the column strings, and fit again.")
    return False


def _ask(encoder: Any, **parameters: Any) -> Any:
    """The encoder's output for a probe, whose row i has each column's category i. The last row is unknown."""
    rows, columns = max(map(len, encoder.categories_)), []
    for categories in encoder.categories_:
        known = [value for value in categories if not is_missing(value)]
        is_text = are_text(categories)
        unknown = max(known, default="") + "?" if is_text else min(set(range(len(known) + 1)) - set(known))
        last = categories[0] if encoder.handle_unknown == "error" else unknown
        values = [*np.resize(categories, rows), last]
        columns.append(pd.Series(values, dtype=object if categories.dtype.kind in "OU" else np.float64))
    probe = pd.concat(columns, axis=1, keys=getattr(encoder, "feature_names_in_", None))
    twin = copy.deepcopy(encoder).set_params(**parameters).set_output(transform="default")
    with warnings.catch_warnings(action="ignore"):
        return twin.transform(probe)


def our_vectorizer(vectorizer: Vectorizer, table: Any, place: Place) -> Any:
    _check_dtype(vectorizer)
    return table.vectorized(vectorizer, place)


def count_vectorizer(vectorizer: Any, table: Any, place: Place) -> Any:
    _check_dtype(vectorizer)
    with collecting_warnings():
        twin = Vectorizer.from_sklearn(vectorizer)
    # TfidfVectorizer goes on weighing as it was fitted, whatever its parameters say since.
    terms = twin.get_feature_names_out()[:20]
    probe = [" ".join([*terms, *terms[::2]])]
    if hasattr(vectorizer, "norm") and abs(twin.transform(probe) - vectorizer.transform(probe)).max() > 1e-5:
        refuse("its parameters are not those that it was fitted with.", "Fit it again.")
    return table.vectorized(twin, place)


def hashing_vectorizer(vectorizer: Any, table: Any, place: Place) -> Any:
    _check_dtype(vectorizer)
    if vectorizer.input != "content":
        refuse("it reads files.", "Call `set_params(input='content')` on it first.")
    options: dict[str, Any] = {"hash_buckets": vectorizer.n_features, "binary": bool(vectorizer.binary)}
    options |= {"weighting": "tfidf", "use_idf": False, "norm": vectorizer.norm} if vectorizer.norm else {}
    with collecting_warnings():
        twin = Vectorizer(**token_parameters(vectorizer), **options).fit([])
    return table.vectorized(twin, place, signed=vectorizer.alternate_sign and not vectorizer.binary)


def _check_dtype(vectorizer: Any) -> None:
    if (dtype := np.dtype(vectorizer.dtype)).kind not in "if" or dtype.itemsize < 4:
        refuse(f"its `dtype` {dtype} does not hold every count.", "Leave `dtype` at its default.")


def tfidf_transformer(transformer: Any, table: Any, place: Place) -> Any:
    options = WeightOptions(
        weighting="tfidf", norm=transformer.norm, sublinear_tf=bool(transformer.sublinear_tf)
    )
    idf = transformer.idf_ if transformer.use_idf else getattr(transformer, "idf_", None)
    return table.weighed(Weigh(options, idf), place)


def normalizer(estimator: Any, table: Table, place: Place) -> Table:
    matrix, norm = table.finite(str(place)), estimator.norm
    values = matrix.values if is_sparse(matrix) else matrix
    sizes = tf.square(values) if norm == "l2" else tf.abs(values)
    if is_sparse(matrix):
        rows = matrix.indices[:, 0]
        by_row = tf.math.unsorted_segment_max if norm == "max" else tf.math.unsorted_segment_sum
        norms, least = tf.gather(by_row(sizes, rows, matrix.dense_shape[0]), rows), np.finfo(np.float64).tiny
    else:
        norms = (tf.reduce_max if norm == "max" else tf.reduce_sum)(sizes, 1, keepdims=True)
        least = 10 * np.finfo(np.float64).eps
    norms = tf.sqrt(norms) if norm == "l2" else norms
    norms = tf.where(norms < least, np.float64(1), norms)
    return table.bent(by_element(matrix, lambda x: x / norms))


def selector(estimator: Any, table: Table, place: Place) -> Table:
    return table.take(estimator.get_support(indices=True))


def eliminator(estimator: Any, table: Table, place: Place) -> Table | Answers:
    """RFE, which as the last step predicts with the estimator that it selected for."""
    selected = selector(estimator, table, place)
    if not place.is_last:
        return selected
    return place.inner("estimator_", estimator.estimator_, is_last=True).convert(selected)


def truncated_svd(svd: Any, table: Table, place: Place) -> Table:
    return table.computed(product(table.finite(str(place)), svd.components_.T), len(svd.components_))


def projected(table: Table, center: np.ndarray, axes: np.ndarray, place: Place) -> Table:
    """It centers after the product, so that a sparse matrix stays so."""
    shift = center.astype(np.float64) @ axes
    return table.computed(product(table.finite(str(place)), axes) - fitted(shift), axes.shape[1])


def principal_components(pca: Any, table: Table, place: Place) -> Table:
    spread = np.sqrt(variance := pca.explained_variance_).clip(np.finfo(variance.dtype).eps)
    return projected(
        table, pca.mean_, pca.components_.T.astype(np.float64) / (spread if pca.whiten else 1), place
    )


def polynomial_features(transformer: Any, table: Table, place: Place) -> Table:
    if (width := transformer.n_output_features_) > _MOST_PRODUCTS:
        refuse(f"it makes {width:,} columns, and the limit is {_MOST_PRODUCTS:,}.", "Give it fewer.")
    least, most = transformer.degree if np.ndim(transformer.degree) else (1, transformer.degree)
    choose = (
        itertools.combinations if transformer.interaction_only else itertools.combinations_with_replacement
    )
    degrees = [*[0] * transformer.include_bias, *range(max(least, 1), most + 1)]
    # Products of fewer columns are filled up with a column of ones.
    factors = [
        (*columns, *[table.width] * (most - n)) for n in degrees for columns in choose(range(table.width), n)
    ]
    values = tf.pad(dense(table.finite(str(place)), table.width), [[0, 0], [0, 1]], constant_values=1)
    place.notes.row_bytes += 8 * width * (most + 2)
    products = tf.reduce_prod(tf.gather(values, graph_table(factors, np.int32), axis=1), 2)
    return dataclasses.replace(table.computed(products, width), is_sparse=table.is_sparse)
