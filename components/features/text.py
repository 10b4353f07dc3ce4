"""The `text` kind: CountVectorizer's counts, and their weighting."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic

from sparsefx.components.ops import Cast, Chain, CountTerms, Hash, Lookup
from sparsefx.components.text.options import CountOptions, check_given_idf
from sparsefx.components.text.vocabulary import TermStatistics, extended, given_vocabulary
from sparsefx.schemas.layouts import WordsLayout
from sparsefx.schemas.profiles.matrices import TermsProfile
from sparsefx.schemas.record import Json

from .base import Fitted, Scope, Serving, VocabularyFit
from .context import Context, Rows
from .recognition import ColumnSummary, Proposal
from .tokenizing import TermsStatistics, Tokenized, Words, WordsScan, count_tokens
from .weighting import measure, weighting


class Text(Tokenized):
    """A bag of words, of n-grams or of characters."""

    kind: Literal["text"] = "text"
    tokens: CountOptions = pydantic.Field(default_factory=CountOptions)

    @pydantic.model_validator(mode="after")
    def _check_idf(self) -> Self:
        check_given_idf(self.weights, self.tokens)
        return self

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        if not column.is_words or not column.has_terms or column.separator:
            return None
        if not any(letter.isalpha() for cell in column.sample for letter in cell):  # Such as phone numbers.
            return None
        length, words = column.length, column.words_a_row
        varied = column.distinct_share > 0.5 or len(column.counts) > (50 if length >= 4 else 1000)
        is_prose = length >= 8 or (length >= 3 and column.is_named("text"))
        text = {"kind": "text", "weighting": "tfidf"}
        repeats = column.distinct_share <= (0.2 if varied else 0.5)
        if not is_prose and words >= 1.5 and repeats and column.shares_words:
            reason = (
                f"{len(column.counts):,} values that share words. By their characters, a rare or a new one "
                "is known from those like it."
            )
            return Proposal(reason, text | {"analyzer": "char_wb", "ngram_range": [3, 4]})
        if not (is_prose or (length >= 1.5 and varied)):
            return None
        if column.unspaced_a_row > words:
            reason = "Text without spaces between words, so its terms are characters and pairs of them."
            return Proposal(reason, text | {"analyzer": "char", "ngram_range": [1, 2]})
        reason = f"Text, of about {words:,.0f} words a row. Also try `ngram_range: [1, 2]` with `min_df: 2`."
        return Proposal(reason, text)

    def fit(self, scans: Sequence[WordsScan], context: Context) -> WordsLayout | VocabularyFit:
        words = self.words(scans, context)

        def layout(width: int) -> WordsLayout:
            return WordsLayout(**vars(words.cells), shape=[width], dtype="float32", sparse=True)

        def finish(fitted: Mapping[Scope, TermStatistics]) -> WordsLayout:
            terms: Any = fitted["train"].terms if fitted else given_vocabulary(self.tokens)
            if fitted and context.earlier:
                terms = extended(context.earlier.terms, fitted["train"], self.tokens.max_features)
            context.write_vocabulary(terms.to_numpy(zero_copy_only=False))
            return layout(len(terms))

        if self.tokens.hash_buckets:
            return layout(self.tokens.hash_buckets)
        wanted: dict[Scope, CountOptions] = {} if self.tokens.vocabulary else {"train": self.tokens}
        return VocabularyFit(words.count, wanted, finish, may_be_empty=context.earlier is not None)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedText]":
        return FittedText


class FittedText(Fitted[Text, WordsLayout, TermsStatistics]):
    layout_type, statistics_type, profile_type = WordsLayout, TermsStatistics, TermsProfile

    @property
    def _words(self) -> Words:
        return Words(self.feature, self.context, self.layout)

    @property
    def _terms(self) -> pa.Array | None:
        return None if self.feature.tokens.hash_buckets else self.context.vocabulary

    @property
    def _count_terms(self) -> CountTerms:
        terms, width = self._terms, self.layout.width
        columns = Hash(width) if terms is None else self.context.once("lookup", lambda: Lookup(terms))
        return CountTerms(columns, width, self.feature.tokens.binary)

    def encode(self, rows: Rows) -> tuple[Any, TermsStatistics]:
        counts, count_terms = self._words.count(rows), self._count_terms
        matrix = count_terms.batch(counts, columns := count_terms.columns.batch(counts.terms))
        statistics = TermsStatistics(*measure(matrix), **count_tokens(counts, columns >= 0))
        matrix.data = matrix.data.astype(np.float32)
        return matrix, statistics

    def profile(self, measured: TermsStatistics, reference: TermsStatistics, is_train: bool) -> TermsProfile:
        return measured.terms_profile(
            reference, self._terms, fragile=self._fragile(measured) if is_train else None
        )

    def _fragile(self, train: TermsStatistics) -> np.ndarray:
        """Which of the terms that `train` has would lose their columns with one row fewer."""
        options, frequencies = self.feature.tokens, train.frequencies
        if options.vocabulary or options.hash_buckets:
            return np.zeros(len(frequencies.rows), bool)
        least = options.min_df * (1 if isinstance(options.min_df, int) else train.lengths.sum())
        is_full = options.max_features == self.layout.width and len(frequencies.rows) > 0
        return (frequencies.rows == max(math.ceil(least), 1)) | (
            is_full and frequencies.totals == frequencies.totals.min()
        )

    def transform(self, train: TermsStatistics) -> Chain:
        return weighting(self.feature.weights, self.layout.width, train, self.context.where)

    def serving(self) -> Serving:
        def encode(words: Any) -> Any:
            return Chain(self._words.tokenize, self._count_terms, Cast("float32")).graph(words)

        return self._words.serving(self.layout, encode)

    def column_names(self) -> list[str] | None:
        return None if self._terms is None else self._terms.to_pylist()

    def moved_since(self, earlier: WordsLayout) -> str | None:
        return self._words.moved_since(earlier)
