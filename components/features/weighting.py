"""For the kinds whose raw form is a matrix of counts: its statistics, its profile and its weighting."""

import dataclasses
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sparsefx.components.records.values import Refuse
from sparsefx.components.text.options import WeightOptions
from sparsefx.components.text.weighting import check_idf_width, given_idf, inverse_frequencies, needs_idf
from sparsefx.schemas.profiles.matrices import MatrixProfile

from .base import Tensor, Tensors, Transform
from .statistics import Frequencies, Statistics

NONZERO_EDGES = np.unique(np.concatenate([[0], np.floor(1.3 ** np.arange(64))])).astype(np.int64)
"""The least number of non-zeros in each bin of the profile's histogram."""

M = TypeVar("M", bound="MatrixStatistics")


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
    return np.bincount(
        np.searchsorted(NONZERO_EDGES, lengths, side="right") - 1, minlength=len(NONZERO_EDGES)
    )


def with_edges(counts: np.ndarray) -> list[tuple[int, int]]:
    return list(zip(NONZERO_EDGES.tolist(), np.trim_zeros(counts, "b").tolist(), strict=False))


def weighting(options: WeightOptions, width: int, where: str) -> Transform[M]:
    for_counts = options.sublinear_tf or options.weighting == "bm25"

    def apply(raw: Tensor, constants: Tensors) -> Tensor:
        import tensorflow as tf

        from sparsefx.components.text.graph_weighting import weigh

        if for_counts:
            problem = f"{where} holds a negative value, and its weighting is for counts"
            with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(raw.values < 0), [problem])]):
                raw = raw.with_values(tf.identity(raw.values))
        return weigh(raw, constants.get("idf"), constants.get("mean_length"), options)

    def constants(train: MatrixStatistics) -> dict[str, np.ndarray]:
        rows, idf = train.lengths.sum(), given_idf(options, width)
        if idf is None:
            df = np.zeros(width, np.int64)
            df[train.frequencies.columns] = train.frequencies.rows
            idf = inverse_frequencies(df, rows, options)
        return {"idf": idf, "mean_length": np.array(train.frequencies.totals.sum() / rows)}

    plain = Transform[M](apply, check=_refuse_negative) if for_counts else Transform[M](apply)
    if not needs_idf(options):
        return plain
    check_idf_width(width, where)
    shapes = {"idf": [width], "mean_length": []}
    return dataclasses.replace(
        plain, shapes=shapes, constants=constants, validate=lambda _: given_idf(options, width)
    )


def _refuse_negative(raw: Tensor, refuse: Refuse) -> None:
    values = np.asarray(raw.values)
    if (negative := values < 0).any():
        at = negative.argmax()
        problem = f"holds {values[at]:g}, and its weighting is for counts."
        refuse(int(raw.indices[at, 0]), problem, "Remove negative values, or choose another weighting.")
