"""The `text` kind: CountVectorizer's counts, and their weighting."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.column import Batch
from sparsefx.components.text.options import CountOptions

from .base import Fitted, Layout, Tensors, form
from .statistics import Tally
from .tokenizing import Worded, tally_tokens
from .weighting import describe_matrix, tally_matrix

if TYPE_CHECKING:
    from sparsefx.components.text.counting import TermCounts


class Text(Worded, CountOptions):
    """A bag of words, of n-grams or of characters."""

    kind: Literal["text"] = "text"

    def vocabularies(self) -> dict[str, CountOptions]:
        return {} if self.vocabulary or self.hash_buckets else {"train": self}

    def fit(self, vocabularies: dict[str, pa.Array], fitted: Fitted) -> Layout:
        from sparsefx.components.text.vocabulary import given_vocabulary

        if self.hash_buckets:
            return form([self.hash_buckets], "float32", sparse=True)
        terms: Any = vocabularies["train"] if vocabularies else given_vocabulary(self)
        fitted.write_vocabulary(terms.to_numpy(zero_copy_only=False))
        return form([len(terms)], "float32", sparse=True)

    def _terms(self, fitted: Fitted) -> pa.Array | None:
        return None if self.hash_buckets else fitted.vocabulary

    def encode(self, batch: Batch, counts: "TermCounts | None", fitted: Fitted) -> tuple[Any, Tally]:
        from sparsefx.components.text.counting import project

        counts, terms = counts or self.count(batch, fitted), self._terms(fitted)
        matrix = project(counts, terms, self)
        known = np.ones(0, bool) if terms is None else np.asarray(pc.is_in(counts.terms, terms))
        tally = tally_matrix(matrix) | tally_tokens(counts, known)
        matrix.data = matrix.data.astype(np.float32)
        return matrix, tally

    def describe(self, tally: Tally, train: Tally, fitted: Fitted) -> dict[str, Any]:
        tokens = {key: int(tally[key]) for key in ("tokens", "unknown_tokens")}
        return describe_matrix(tally, train, self._terms(fitted)) | tokens

    def serve(self, inputs: Tensors, fitted: Fitted) -> Any:
        if self.serve_from == "counts":
            return inputs[fitted.name]
        terms = self._terms(fitted)
        return self.count_in_graph(inputs, None if terms is None else terms.to_pylist(), self, fitted)
