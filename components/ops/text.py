"""The ops from texts to terms, and from terms to counts. The kernels of both lie in `text/`."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.lazy import Tensor
from sparsefx.components.text import counting, graph
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.graph import Terms
from sparsefx.components.text.options import TokenOptions


@dataclasses.dataclass(frozen=True)
class Tokenize:
    """From texts, or from rows that are words already, to each row's terms. `batch` also counts them.

    `batch` takes rows of words as lists. `graph` takes the words, their row splits, and a mask of the known
    ones or None.
    """

    options: TokenOptions

    def batch(self, cells: pa.Array) -> TermCounts:
        return counting.count_terms(cells, self.options)

    def graph(self, cells: Tensor) -> Terms:
        if not isinstance(cells, tuple):
            return graph.analyze(cells, self.options)
        words, splits, known = cells
        return graph.word_ngrams(words, splits, known, self.options)


@dataclasses.dataclass(frozen=True)
class CountTerms:
    """From each row's terms to a sorted sparse matrix of int64 counts. A term with the id -1 is left out."""

    columns: Any
    """The op that gives a term its column."""
    width: int
    binary: bool = False

    def batch(self, counts: TermCounts, columns: np.ndarray | None = None) -> scipy.sparse.csr_array:
        """`columns` are those of the batch's terms, where the caller has them already."""
        columns = self.columns.batch(counts.terms) if columns is None else columns
        return counting.move_columns(counts.matrix, columns, self.width, self.binary)

    def graph(self, terms: Terms) -> Tensor:
        return graph.count_columns(self.columns.graph(terms.values), terms.splits, self.width, self.binary)
