"""Fitting a vocabulary on batches of counts that are all in memory. `fitting` does that on Beam."""

import numpy as np
import pyarrow as pa
import scipy.sparse

from . import arrays
from .counting import TermCounts, move_columns
from .options import TextOptions
from .vocabulary import merge, prune, refuse_empty, term_statistics


def stack(parts: list[scipy.sparse.csr_array]) -> scipy.sparse.csr_array:
    return parts[0] if len(parts) == 1 else scipy.sparse.vstack(parts, "csr")


def fit_columns(parts: list[TermCounts], options: TextOptions) -> tuple[pa.Array, scipy.sparse.csr_array]:
    statistics, positions = merge([term_statistics(part, options) for part in parts])
    kept = prune(statistics, options, "Vectorizer")
    if not len(kept):
        raise refuse_empty(len(statistics.terms), statistics.rows, options, "Vectorizer")
    kept = kept[arrays.sort_order(statistics.terms.take(kept))]
    columns = np.full(len(statistics.terms), -1, np.int32)
    columns[kept] = np.arange(len(kept))
    by_part = np.split(columns[positions], np.cumsum([len(part.terms) for part in parts])[:-1])
    moved = [
        move_columns(part.matrix, own, len(kept), options.binary)
        for part, own in zip(parts, by_part, strict=True)
    ]
    return statistics.terms.take(kept), stack(moved)
