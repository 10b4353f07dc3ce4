"""Counts to TF-IDF or BM25 weights: the op, and the idf that it takes."""

import dataclasses
import io
from typing import Any

import numpy as np
import scipy.sparse

from sparsefx.components import limits
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import graph_table, traced_once, vector
from sparsefx.schemas.errors import SparsefxValueError

from .options import WeightOptions


def needs_idf(options: WeightOptions) -> bool:
    return options.weighting == "bm25" or (options.weighting == "tfidf" and options.use_idf)


def inverse_frequencies(df: np.ndarray, rows: int, options: WeightOptions) -> np.ndarray:
    """Each column's idf, from the number of rows that hold it.

    Without `smooth_idf`, scikit-learn gives infinity to a column that no row holds. Here it gets 0.
    """
    df = np.asarray(df, np.float64)
    if options.weighting == "bm25":
        return np.log1p((rows - df + 0.5) / (df + 0.5))
    if options.smooth_idf:
        return np.log((rows + 1) / (df + 1)) + 1
    return np.where(df > 0, np.log(max(rows, 1) / np.maximum(df, 1)) + 1, 0.0)


def given_idf(options: WeightOptions, width: int) -> np.ndarray | None:
    """The numbers in the `idf` option's file."""
    if options.idf is None:
        return None
    try:
        idf = np.lib.format.read_array(io.BytesIO(files.read_bytes(options.idf)), allow_pickle=False)
    except (OSError, ValueError, MemoryError) as error:
        raise SparsefxValueError(f"idf: cannot read {options.idf}: {error}.\n  Use numpy.save.") from None
    return check_idf(idf, width, options.idf)


def check_idf(idf: np.ndarray, width: int, where: str) -> np.ndarray:
    if idf.shape != (width,) or idf.dtype.kind not in "fiu" or not np.isfinite(idf).all():
        raise SparsefxValueError(
            f"{where} does not hold {width:,} finite numbers, one for each column.\n"
            "  Give the idf that was fitted on these columns."
        )
    return idf.astype(np.float64)


def check_idf_width(width: int, where: str) -> None:
    if width > limits.DENSE_STATISTIC_WIDTH:
        raise SparsefxValueError(
            f"{where}: an idf for {width:,} columns is past the limit of {limits.DENSE_STATISTIC_WIDTH:,}.\n"
            "  Use fewer columns (`hash_buckets` or `width`), or `weighting: count`."
        )


@dataclasses.dataclass(frozen=True)
class Weigh:
    """The op from a sparse matrix of counts to weights with the same entries. It works in float64."""

    options: WeightOptions
    idf: np.ndarray | None = None
    mean_length: float | None = None
    """For BM25: the mean of the fitted rows' sums of counts."""

    def batch(self, counts: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
        """The weights. For `weighting: count`, they are `counts` itself."""
        if (options := self.options).weighting == "count":
            return counts
        values = counts.data.astype(np.float64)
        if options.weighting == "bm25":
            relative = _row_sums(values, counts.indptr) / (self.mean_length or 1.0)
            damping = options.k1 * (1 - options.b + options.b * relative)
            values = _divide(values * (options.k1 + 1), values + damping)
        elif options.sublinear_tf:
            values = np.log(values, out=np.full_like(values, -1), where=values != 0) + 1
        if self.idf is not None:
            values *= self.idf.take(counts.indices)
        if options.weighting == "tfidf" and options.norm == "l1":
            values = _divide(values, _row_sums(abs(values), counts.indptr))
        elif options.weighting == "tfidf" and options.norm == "l2":
            values = _divide(values, np.sqrt(_row_sums(values * values, counts.indptr)))
        return scipy.sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)

    def graph(self, counts: Tensor) -> Tensor:
        if self.options.weighting == "count":
            return counts
        settings = tuple(
            (key, getattr(self.options, key)) for key in WeightOptions.model_fields if key != "idf"
        )
        idf = graph_table([] if self.idf is None else self.idf, np.float64)
        entries = counts.indices, tf.cast(counts.values, tf.float64), counts.dense_shape
        mean = np.float64(self.mean_length or 1)
        return counts.with_values(_weights((settings, self.idf is not None), *entries, idf, mean))


@traced_once(([None, 2], "int64"), vector("float64"), ([2], "int64"), vector("float64"), ([], "float64"))
def _weights(
    settings: Any, indices: Tensor, values: Tensor, shape: Tensor, idf: Tensor, mean: Tensor
) -> Tensor:
    given, has_idf = settings
    options = WeightOptions.model_construct(**dict(given))
    rows, columns = tf.unstack(indices, num=2, axis=1)

    def row_sums(entries: Tensor) -> Tensor:
        return tf.gather(tf.math.unsorted_segment_sum(entries, rows, shape[0]), rows)

    if options.weighting == "bm25":
        damping = options.k1 * (1 - options.b + options.b * (row_sums(values) / mean))
        values = tf.math.divide_no_nan(values * (options.k1 + 1), values + damping)
    elif options.sublinear_tf:
        values = tf.where(tf.equal(values, 0), values, tf.math.log(values) + 1)
    if has_idf:
        values *= tf.gather(idf, columns)
    if options.weighting == "tfidf" and options.norm == "l1":
        values = tf.math.divide_no_nan(values, row_sums(tf.abs(values)))
    elif options.weighting == "tfidf" and options.norm == "l2":
        values = tf.math.divide_no_nan(values, tf.sqrt(row_sums(tf.square(values))))
    return values


def _row_sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each entry, the sum of its row."""
    lengths = np.diff(offsets)
    filled = lengths > 0
    return np.repeat(np.add.reduceat(values, offsets[:-1][filled]), lengths[filled])


def _divide(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    return np.divide(values, by, out=np.zeros_like(values), where=by != 0)
