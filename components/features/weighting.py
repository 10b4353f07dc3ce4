"""What the kinds whose raw form is a matrix of counts share: its tally, its profile and its weighting."""

from typing import Any, ClassVar

import numpy as np

from sparsefx.components.text.options import WeightOptions

from .base import Feature, Fitted, Tensors
from .statistics import Frequencies, Tally

NONZERO_EDGES = np.unique(np.concatenate([[0], np.floor(1.3 ** np.arange(64))])).astype(np.int64)
"""The least number of non-zeros in each bin of the profile's histogram."""


def tally_matrix(matrix: Any) -> Tally:
    bins = np.searchsorted(NONZERO_EDGES, np.diff(matrix.indptr), side="right") - 1
    return {
        "frequencies": Frequencies.of(matrix.indices, matrix.data),
        "lengths": np.bincount(bins, minlength=len(NONZERO_EDGES)),
    }


def describe_matrix(tally: Tally, train: Tally, terms: Any = None) -> dict[str, Any]:
    """`commonest` has this split's number of rows for each of the commonest columns of `train`."""
    frequencies, lengths = tally["frequencies"], np.trim_zeros(tally["lengths"], "b")
    top = train["frequencies"].commonest(20)
    names = top.tolist() if terms is None else terms.take(top).to_pylist()
    return {
        "nonzeros": int(frequencies.rows.sum()),
        "empty_rows": int(tally["lengths"][0]),
        "nonzeros_histogram": [[int(edge), int(n)] for edge, n in zip(NONZERO_EDGES, lengths, strict=False)],
        "commonest": [[name, int(n)] for name, n in zip(names, frequencies.rows_of(top), strict=True)],
    }


class Weighted(Feature, WeightOptions):
    transform_keys: ClassVar[frozenset[str]] = frozenset({*WeightOptions.model_fields, "serve_from"})

    def statistic_shapes(self, fitted: Fitted) -> dict[str, list[int]]:
        from sparsefx.components.text.weighting import check_idf_width, needs_idf

        if not needs_idf(self):
            return {}
        check_idf_width(width := fitted.layout["shape"][0], fitted.where)
        return {"idf": [width], "mean_length": []}

    def review(self, profiles: list[dict[str, Any]], fitted: Fitted) -> None:
        from sparsefx.components.text.weighting import given_idf

        if self.statistic_shapes(fitted):
            given_idf(self, fitted.layout["shape"][0])

    def statistics(self, train: Tally, fitted: Fitted) -> dict[str, np.ndarray]:
        from sparsefx.components.text.weighting import given_idf, inverse_frequencies

        frequencies, width = train["frequencies"], fitted.layout["shape"][0]
        idf = given_idf(self, width)
        if idf is None:
            rows = np.zeros(width, np.int64)
            rows[frequencies.columns] = frequencies.rows
            idf = inverse_frequencies(rows, train["rows"], self)
        return {"idf": idf, "mean_length": np.array(frequencies.totals.sum() / train["rows"])}

    def transform(self, raw: Any, statistics: Tensors, fitted: Fitted) -> Any:
        from sparsefx.components.text.graph_weighting import weigh

        return weigh(raw, statistics.get("idf"), statistics.get("mean_length"), self)
