"""The `embedding` kind: a text as its words' pretrained vectors, pooled or as rows of the table."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from sparsefx.components import limits
from sparsefx.components.embeddings.reading import file_of, read_vectors
from sparsefx.components.embeddings.stored import RESERVED, read_table, write_table
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.ops import Cast, Chain, CountTerms, Lookup
from sparsefx.components.options import FilePath
from sparsefx.components.records.vocabulary import write_terms
from sparsefx.components.runtime.graphs import graph_table
from sparsefx.components.text.counting import analyze
from sparsefx.components.text.options import CountOptions
from sparsefx.components.text.vocabulary import TermStatistics
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import EmbeddingLayout
from sparsefx.schemas.profiles.base import Coverage
from sparsefx.schemas.profiles.matrices import TermsProfile
from sparsefx.schemas.record import Json, from_json

from .base import Fitted, Scope, Serving, VocabularyFit
from .context import Context, Earlier, Inputs, Rows
from .statistics import Frequencies
from .tokenizing import TermsStatistics, Tokenized, Words, WordsScan, count_tokens
from .weighting import measure, weighting

UNKNOWN = 1


class Embedding(Tokenized):
    """The pretrained vectors of a text's words."""

    kind: Literal["embedding"] = "embedding"
    vectors: FilePath
    """A GloVe, word2vec or fastText file."""
    combiner: Literal["mean", "sum", "sqrtn", "none"] = "mean"
    """How a row's vectors are pooled. `none` gives their rows in the table, padded to `max_length`."""
    max_length: Annotated[int, pydantic.Field(ge=1, le=limits.DENSE_ELEMENTS)] | None = None
    """For `combiner: none`: the ids of a row. A longer row keeps its first words."""
    keep: Literal["reachable", "used", "all"] = "reachable"
    """The table's words: those of the file that a row can give, only those of `train`, or the whole file."""

    @pydantic.model_validator(mode="after")
    def _check_combiner(self) -> Self:
        if (self.combiner == "none") != (self.max_length is not None):
            raise ValueError("`combiner: none` and `max_length` go together. Set both, or neither.")
        if self.max_length and self.weights.weighting != "count":
            raise ValueError("`weighting` has no effect with `combiner: none`. Leave it out.")
        if self.max_length and self.index and (self.tokens.stop_words or self.tokens.ngram_range != (1, 1)):
            raise ValueError("ids under `combiner: none` take no `stop_words` or `ngram_range`. Drop them.")
        return self

    def raw(self) -> Self:
        # Every way of pooling starts from the same counts.
        return super().raw() if self.max_length else super().raw().without("combiner")

    def paths(self) -> list[str]:
        return [*super().paths(), file_of(self.vectors)]

    def inputs(self, layout: Any = None) -> Inputs:
        row_bytes = 8 * self.max_length if self.max_length else 2048
        return dataclasses.replace(super().inputs(layout), row_bytes=row_bytes)

    def fit(self, scans: Sequence[WordsScan], context: Context) -> VocabularyFit:
        words = self.words(scans, context)
        return VocabularyFit(
            words.count, {"train": CountOptions()}, functools.partial(self._write_table, words)
        )

    def _kept(self, earlier: Earlier | None) -> str:
        if earlier and "keep" not in self.model_fields_set:
            return self.keep if from_json(EmbeddingLayout, earlier.layout).beyond_train else "used"
        return self.keep

    def _write_table(self, source: Words, fitted: Mapping[Scope, TermStatistics]) -> EmbeddingLayout:
        context, terms = source.context, fitted["train"].terms.to_pylist()
        known = context.earlier.terms[len(RESERVED) :] if context.earlier else []
        used, keep = {*terms, *known}, self._kept(context.earlier)
        wanted = {"used": used.__contains__, "reachable": lambda word: word in used or source.may_give(word)}
        in_file, vectors = read_vectors(self.vectors, wanted.get(keep))
        words = {word: row for row, word in enumerate(in_file)}
        if lost := set(known).difference(words):
            raise SparsefxValueError(
                f"{context.where}: {self.vectors} has no vector for {quote(min(lost))}, whose id `extends` "
                "keeps.\n  Name the earlier vectors, or give the feature a new name."
            )
        # The words of `train` get the same ids whether or not others follow them.
        first = [*known, *([] if keep == "all" else sorted(used.intersection(words)))]
        words = {word: words[word] for word in first} | words
        missing = sorted(set(terms).difference(words))
        if len(missing) == len(terms):
            raise SparsefxValueError(
                f"{context.where}: none of its {len(terms):,} terms, such as {quote(terms[0])}, has a vector "
                f"in {self.vectors}.\n  {self.likely_cause(missing)}"
            )
        write_table(files.join(context.folder, "embeddings"), context.name, words, vectors)
        write_terms(_missing_path(context), missing)
        context.write_vocabulary([*RESERVED, *words])
        rows = len(RESERVED) + len(words)
        return EmbeddingLayout(
            **vars(source.cells),
            shape=[self.max_length or rows],
            dtype="int64" if self.max_length else "float32",
            sparse=not self.max_length,
            table=(rows, vectors.shape[1]),
            terms=len(terms),
            beyond_train=keep != "used",
        )

    def likely_cause(self, missing: list[str]) -> str:
        if sum(term.isdigit() for term in missing) > len(missing) / 2 and not self.index:
            return "The terms are numbers: for a column of ids, set `index` and `offset`."
        if sum(term != term.lower() for term in missing) > len(missing) / 4:
            where = "Lowercase the index's words" if self.index else "Set `lowercase: true`"
            return f"Many have capitals, so letter case is the likely cause. {where}."
        if sum(" " in term for term in missing) > len(missing) / 4:
            return "Many are n-grams, which have no vectors. Leave out `ngram_range`."
        return (
            "Check that the vectors have the data's language and letter case (`lowercase`), and its accents."
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedEmbedding]":
        return FittedEmbedding


def _missing_path(context: Context) -> str:
    """The terms of `train` that have no vector."""
    return context.asset_path("without_vector", "words.txt")


@dataclasses.dataclass(frozen=True)
class EmbeddingStatistics(TermsStatistics):
    without_vector: Frequencies


@dataclasses.dataclass(frozen=True)
class Pool:
    """From a sparse matrix of weights, with a column for each row of the table, to one vector a row."""

    table: np.ndarray
    combiner: str
    are_counts: bool

    def graph(self, weights: Tensor) -> Tensor:
        # Unlike embedding_lookup_sparse, a product keeps empty rows at the end of a batch.
        pooled = tf.sparse.sparse_dense_matmul(weights, graph_table(self.table))
        if self.combiner != "sum":
            # A count of 3 stands for three tokens of weight 1.
            is_squared = self.combiner == "sqrtn" and not self.are_counts
            values, rows = tf.square(weights.values) if is_squared else weights.values, weights.indices[:, 0]
            total = tf.math.unsorted_segment_sum(values, rows, weights.dense_shape[0])[:, None]
            pooled = tf.math.divide_no_nan(pooled, tf.sqrt(total) if self.combiner == "sqrtn" else total)
        return tf.ensure_shape(pooled, [None, self.table.shape[1]])


class FittedEmbedding(Fitted[Embedding, EmbeddingLayout, EmbeddingStatistics]):
    layout_type, statistics_type, profile_type = EmbeddingLayout, EmbeddingStatistics, TermsProfile

    @property
    def ids(self) -> int | None:
        return self.layout.width if self.feature.max_length else None

    @property
    def _words(self) -> Words:
        return Words(self.feature, self.context, self.layout)

    @property
    def _rows(self) -> Lookup:
        """Gives a word its row of the table."""
        first, rows = len(RESERVED), self.layout.width
        return self.context.once(
            "rows", lambda: Lookup(self.context.vocabulary[first:], np.arange(first, rows))
        )

    @property
    def _missing(self) -> pa.Array:
        return self.context.terms_at(_missing_path(self.context))

    def encode(self, rows: Rows) -> tuple[Any, EmbeddingStatistics]:
        counts = self._words.count(rows)
        ids = self._rows.batch(counts.terms)
        matrix = CountTerms(self._rows, self.layout.width).batch(counts, ids)
        missing = self.context.once("missing", lambda: Lookup(self._missing))
        missed = CountTerms(missing, len(self._missing)).batch(counts)
        statistics = EmbeddingStatistics(
            *measure(matrix),
            **count_tokens(counts, ids >= 0),
            without_vector=Frequencies.of(missed.indices, missed.data),
        )
        return self._padded(rows) if self.feature.max_length else matrix.astype(np.float32), statistics

    def _padded(self, rows: Rows) -> np.ndarray:
        (length,), words = self.layout.shape, self._words.batch(rows)
        # An unknown id keeps its place.
        tokens = words if self.feature.index else analyze(words, self._words.tokenize.options)
        tokens = pc.list_slice(tokens, 0, length)
        ids = np.zeros((len(tokens), length), np.int64)
        filled = np.arange(length) < pc.list_value_length(tokens).to_numpy()[:, None]
        ids[filled] = np.maximum(self._rows.batch(tokens.flatten()), UNKNOWN)
        return ids

    def profile(
        self, measured: EmbeddingStatistics, reference: EmbeddingStatistics, is_train: bool
    ) -> TermsProfile:
        if not is_train:
            return measured.terms_profile(reference, self.context.vocabulary)
        fragile = (measured.frequencies.rows == 1) & (not self.layout.beyond_train)
        return measured.terms_profile(reference, self.context.vocabulary, self._coverage(measured), fragile)

    def _coverage(self, train: EmbeddingStatistics) -> Coverage:
        missing, missed = self._missing, train.without_vector
        commonest = missed.columns[np.argsort(-missed.totals, kind="stable")[:10]]
        coverage = Coverage(
            terms=1 - len(missing) / self.layout.terms,
            tokens=float(1 - train.unknown_tokens / max(train.tokens, 1)),
            commonest_missing=missing.take(commonest).to_pylist(),
        )
        if coverage.is_low:
            cause = self.feature.likely_cause(missing.to_pylist())
            warn(f"{self.context.where}: low coverage: {coverage} {cause}")
        return coverage

    def transform(self, train: EmbeddingStatistics) -> Chain:
        if (feature := self.feature).max_length:
            return Chain()
        # The context does not keep the table, since the graph has its own copy.
        table = read_table(files.join(self.context.folder, "embeddings"), self.name)
        weigh = weighting(feature.weights, self.layout.width, train, self.context.where)
        return Chain(weigh, Pool(table, feature.combiner, feature.weights.weighting == "count"))

    def serving(self) -> Serving:
        return self._words.serving(self.layout, self._encode_in_graph)

    def _encode_in_graph(self, words: Any) -> Tensor:
        tokenize = self._words.tokenize
        if not self.feature.max_length:
            return Chain(tokenize, CountTerms(self._rows, self.layout.width), Cast("float32")).graph(words)
        tokens, splits, known = words if self.feature.index else (*tokenize.graph(words), True)
        ids = tf.where(known, tf.maximum(self._rows.graph(tokens), UNKNOWN), np.int64(UNKNOWN))
        rows = tf.RaggedTensor.from_row_splits(ids, splits, validate=False)
        return rows.to_tensor(0, shape=[None, self.feature.max_length])

    def column_names(self) -> list[str] | None:
        return self.context.vocabulary.to_pylist() if self.feature.max_length else None

    def moved_since(self, earlier: EmbeddingLayout) -> str | None:
        return self._words.moved_since(earlier)
