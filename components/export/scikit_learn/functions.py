"""Transformers that bend each number on its own, forwards and, for a transformed target, backwards."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special
import tensorflow as tf
from sklearn import pipeline, preprocessing

from sparsefx.components.ops import Affine, ByQuantiles, Clip, Interpolate
from sparsefx.components.ops.numbers import EDGE, by_element
from sparsefx.components.runtime import private_apis

from . import structures, transformers
from .models import sigmoid
from .place import Converter, Place
from .table import Table, dense, fitted, is_sparse

_ALSO_IN_TENSORFLOW = """
    abs negative sign floor ceil rint square sqrt exp expm1 log log1p
    sin cos tan sinh cosh tanh arctan arcsinh"""
_FUNCTIONS: dict[Any, Callable[[tf.Tensor], tf.Tensor]] = {
    getattr(np, name): getattr(tf.math, name.replace("arc", "a")) for name in _ALSO_IN_TENSORFLOW.split()
} | {
    np.log2: lambda x: tf.math.log(x) / np.log(2),
    np.log10: lambda x: tf.math.log(x) / np.log(10),
    np.exp2: lambda x: np.float64(2) ** x,
    np.cbrt: lambda x: tf.sign(x) * tf.abs(x) ** (1 / 3),
    np.fabs: tf.abs,
    scipy.special.expit: sigmoid,
    scipy.special.logit: lambda x: tf.math.log(x / (1 - x)),
}
_TO_DENSE = (np.asarray, np.array, scipy.sparse.csr_matrix.toarray, scipy.sparse.csr_array.toarray)


def function_transformer(transformer: Any, table: Table, place: Place, inverse: bool = False) -> Table:
    key, options = ("inverse_func", "inv_kw_args") if inverse else ("func", "kw_args")
    if (function := getattr(transformer, key)) is None:
        return table
    name = getattr(function, "__name__", type(function).__name__)
    is_known = any(function is known for known in (*_FUNCTIONS, *_TO_DENSE))
    fix = "Use one of NumPy's that docs/scikit-learn.md lists, or apply it before the pipeline."
    place.require(
        (is_known, f"it calls a Python function, `{name}`.", fix),
        (not getattr(transformer, options), f"it has `{options}`.", "Leave them out."),
    )
    if function in _TO_DENSE:
        return dataclasses.replace(table, is_sparse=False)
    with np.errstate(all="ignore"):
        table = table if function(0.0) == 0 else table.densified()
    return table.bent(by_element(table.numbers(), _FUNCTIONS[function]))


def _box_cox(logs: tf.Tensor, powers: np.ndarray, inverse: bool) -> tf.Tensor:
    """The Box-Cox transform of numbers that are given as logarithms, or with `inverse` the way back."""
    is_log = abs(powers) < np.spacing(1.0)
    factors = fitted(np.where(is_log, 1, powers))
    return tf.where(is_log, logs, (tf.math.log1p if inverse else tf.math.expm1)(factors * logs) / factors)


def power_transformer(transformer: Any, table: Table, place: Place, inverse: bool = False) -> Table:
    powers, table = transformer.lambdas_.astype(np.float64), table.densified()
    scaler = private_apis.power_scaler(transformer) if transformer.standardize else None
    values = (
        _unscaled(transformers.standard_scaler, scaler, table, place) if scaler and inverse else table
    ).numbers()
    if transformer.method == "box-cox":
        logs = _box_cox(values if inverse else tf.math.log(values), powers, inverse)
        # scikit-learn refuses 0 too, whose power may be finite.
        values = tf.exp(logs) if inverse else tf.where(values > 0, logs, np.float64("nan"))
    else:
        sizes = tf.abs(values) if inverse else tf.math.log1p(tf.abs(values))
        sizes = tf.where(values >= 0, _box_cox(sizes, powers, inverse), _box_cox(sizes, 2 - powers, inverse))
        values = tf.sign(values) * (tf.math.expm1(sizes) if inverse else sizes)
    table = table.bent(values)
    return transformers.standard_scaler(scaler, table, place) if scaler and not inverse else table


def quantile_transformer(transformer: Any, table: Table, place: Place, inverse: bool = False) -> Table:
    quantiles, is_normal = transformer.quantiles_.T, transformer.output_distribution == "normal"
    matrix = table.numbers()
    values = dense(matrix, table.width)
    place.notes.row_bytes += 100 * table.width
    if inverse:
        values = tf.math.erfc(-values / np.sqrt(2)) / 2 if is_normal else values
        mapped = Interpolate(np.broadcast_to(transformer.references_, quantiles.shape), quantiles).graph(
            values
        )
        mapped = tf.where(values + EDGE > 1 if is_normal else values == 1, fitted(quantiles[:, -1]), mapped)
        mapped = tf.where(values < EDGE if is_normal else values == 0, fitted(quantiles[:, 0]), mapped)
    else:
        mapped = ByQuantiles(quantiles, transformer.references_, is_normal).graph(values)
    # Of a sparse matrix, it changes only what is stored.
    if (quantiles[:, 0] < 0).any() and not transformer.ignore_implicit_zeros:
        place.notes.needs_dense |= table.is_sparse
    if not inverse and (is_normal or (quantiles[:, 0] < 0).any()):
        place.notes.forms.append((str(place), table.is_sparse))
    if table.is_sparse and is_sparse(matrix):
        mapped = matrix.with_values(tf.gather_nd(mapped, matrix.indices))
    return table.bent(mapped)


@dataclasses.dataclass(frozen=True)
class _Backwards:
    """Stands in for a table, so that a scaler's converter applies the inverse of its scaling."""

    table: Table
    is_float32 = False

    def scaled(self, affine: Affine, clip: Clip | None = None) -> Table:
        return self.table.scaled(Affine(affine.offset, affine.factor, affine.spread, affine.center))


def _unscaled(convert: Converter, scaler: Any, table: Table, place: Place) -> Table:
    return convert(scaler, _Backwards(table), place)


def _backwards(steps: Any, table: Table, place: Place) -> Table:
    return structures.in_series(steps.steps[::-1], table, place)


INVERSES: dict[type, Converter] = {
    pipeline.Pipeline: _backwards,
    preprocessing.FunctionTransformer: functools.partial(function_transformer, inverse=True),
    preprocessing.PowerTransformer: functools.partial(power_transformer, inverse=True),
    preprocessing.QuantileTransformer: functools.partial(quantile_transformer, inverse=True),
    preprocessing.StandardScaler: functools.partial(_unscaled, transformers.standard_scaler),
    preprocessing.MinMaxScaler: functools.partial(_unscaled, transformers.min_max_scaler),
    preprocessing.MaxAbsScaler: functools.partial(_unscaled, transformers.max_abs_scaler),
    preprocessing.RobustScaler: functools.partial(_unscaled, transformers.robust_scaler),
}
"""The converters of `inverse_transform`."""
