"""For the kinds whose raw form is a matrix of counts: its statistics, its profile and its weighting."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefx.components.lazy import Tensor
from sparsefx.components.ops import Cast, Chain, Guard, Weigh
from sparsefx.components.records.values import Refuse
from sparsefx.components.text.options import WeightOptions
from sparsefx.components.text.weighting import check_idf_width, given_idf, inverse_frequencies, needs_idf
from sparsefx.schemas.profiles.matrices import MatrixProfile

from .statistics import Frequencies, Statistics

NONZERO_EDGES = np.unique(np.concatenate([[0], np.floor(1.3 ** np.arange(64))])).astype(np.int64)
"""The least number of non-zeros in each bin of the profile's histogram."""


@dataclasses.dataclass(frozen=True)
class MatrixStatistics(Statistics):
    frequencies: Frequencies
    lengths: np.ndarray
    """The rows in each bin of `NONZERO_EDGES`."""

    def profile(self, reference: "MatrixStatistics", terms: pa.Array | None = None) -> MatrixProfile:
        top = reference.frequencies.commonest(20)
        names = top.tolist() if terms is None else terms.take(top).to_pylist()
        return MatrixProfile(
            nonzeros=int(self.frequencies.rows.sum()),
            empty_rows=int(self.lengths[0]),
            nonzeros_histogram=with_edges(self.lengths),
            commonest=list(zip(names, self.frequencies.rows_of(top).tolist(), strict=True)),
        )


def measure(matrix: Any) -> tuple[Frequencies, np.ndarray]:
    """The fields of `MatrixStatistics`, for a CSR matrix."""
    return Frequencies.of(matrix.indices, matrix.data), count_lengths(np.diff(matrix.indptr))


def count_lengths(lengths: np.ndarray) -> np.ndarray:
    bins = np.searchsorted(NONZERO_EDGES, lengths, side="right") - 1
    return np.bincount(bins, minlength=len(NONZERO_EDGES))


def with_edges(counts: np.ndarray) -> list[tuple[int, int]]:
    return list(zip(NONZERO_EDGES.tolist(), np.trim_zeros(counts, "b").tolist(), strict=False))


def weighting(options: WeightOptions, width: int, train: MatrixStatistics, where: str) -> Chain:
    rows, idf = train.lengths.sum(), None
    if needs_idf(options):
        check_idf_width(width, where)
        if (idf := given_idf(options, width)) is None:
            df = np.zeros(width, np.int64)
            df[train.frequencies.columns] = train.frequencies.rows
            idf = inverse_frequencies(df, rows, options)
    guard = Guard(lambda x: x < 0, f"{where} holds a negative value, and its weighting is for counts")
    mean_length = train.frequencies.totals.sum() / rows if options.weighting == "bm25" else None
    return Chain(
        guard if _is_for_counts(options) else None, Weigh(options, idf, mean_length), Cast("float32")
    )


def check_counts(options: WeightOptions, raw: Tensor, refuse: Refuse) -> None:
    if _is_for_counts(options) and (negative := np.asarray(raw.values) < 0).any():
        problem = f"holds {raw.values[(first := negative.argmax())]:g}, and its weighting is for counts."
        refuse(int(raw.indices[first, 0]), problem, "Remove negative values, or choose another weighting.")


def _is_for_counts(options: WeightOptions) -> bool:
    return options.sublinear_tf or options.weighting == "bm25"
