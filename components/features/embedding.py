"""The `embedding` kind: a text as its words' pretrained vectors, pooled or as rows of the table."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.column import Batch
from sparsefx.components.embeddings.paths import file_of
from sparsefx.components.embeddings.stored import RESERVED, read_table, write_table
from sparsefx.components.io import files
from sparsefx.components.options import FilePath
from sparsefx.components.records.vocabulary import read_terms, write_terms
from sparsefx.components.text.options import CountOptions
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from .base import Fitted, Layout, Tensors, form
from .statistics import Frequencies, Tally
from .tokenizing import Worded, tally_tokens
from .weighting import describe_matrix, tally_matrix

if TYPE_CHECKING:
    from sparsefx.components.text.counting import TermCounts

UNKNOWN = 1
LOW_TOKEN_COVERAGE, LOW_TERM_COVERAGE = 0.9, 0.5


class Embedding(Worded):
    """The pretrained vectors of a text's words."""

    kind: Literal["embedding"] = "embedding"
    vectors: FilePath
    """A GloVe, word2vec or fastText file."""
    combiner: Literal["mean", "sum", "sqrtn", "none"] = "mean"
    """How a row's vectors are pooled. `none` gives their rows in the table, padded to `max_length`."""
    max_length: Annotated[int, pydantic.Field(ge=1, le=limits.DENSE_ELEMENTS)] | None = None
    """For `combiner: none`: the ids of a row. A longer row keeps its first words."""
    keep: Literal["used", "all"] = "used"
    """Whether the table holds the words of `train`, or all of the file's."""

    @pydantic.model_validator(mode="after")
    def _check_combiner(self) -> Self:
        if (self.combiner == "none") != (self.max_length is not None):
            raise ValueError("`combiner: none` and `max_length` go together. Set both, or neither.")
        if self.max_length and self.weighting != "count":
            raise ValueError("`weighting` has no effect with `combiner: none`. Leave it out.")
        if self.max_length and self.index and (self.stop_words or self.ngram_range != (1, 1)):
            raise ValueError("ids under `combiner: none` take no `stop_words` or `ngram_range`. Drop them.")
        return self

    def raw_options(self) -> dict[str, Any]:
        # Every way of pooling starts from the same counts.
        return {
            key: value for key, value in super().raw_options().items() if key != "combiner" or self.max_length
        }

    def paths(self) -> list[str]:
        return [*super().paths(), file_of(self.vectors)]

    def row_bytes(self) -> int:
        return 8 * self.max_length if self.max_length else 2048

    def vocabularies(self) -> dict[str, CountOptions]:
        return {"train": CountOptions()}

    def fit(self, vocabularies: dict[str, pa.Array], fitted: Fitted) -> Layout:
        from sparsefx.components.embeddings.reading import read_vectors

        terms = vocabularies["train"].to_pylist()
        words, vectors = read_vectors(self.vectors, None if self.keep == "all" else set(terms))
        if self.keep == "used":
            order = sorted(range(len(words)), key=words.__getitem__)
            words, vectors = [words[i] for i in order], vectors[order]
        missing = sorted(set(terms).difference(words))
        if len(missing) == len(terms):
            raise SparsefxValueError(
                f"{fitted.where}: none of its {len(terms):,} terms, such as {quote(terms[0])}, has a vector "
                f"in {self.vectors}.\n  {self._likely_cause(missing)}"
            )
        write_table(files.join(fitted.folder, "embeddings"), fitted.name, words, vectors)
        write_terms(fitted.asset_path("without_vector", "words.txt"), missing)
        fitted.write_vocabulary([*RESERVED, *words])
        rows = len(RESERVED) + len(words)
        layout = form([self.max_length], "int64") if self.max_length else form([rows], "float32", sparse=True)
        return layout | {"table": [rows, vectors.shape[1]], "terms": len(terms)}

    def _likely_cause(self, missing: list[str]) -> str:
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

    def _words(self, fitted: Fitted) -> pa.Array:
        return fitted.vocabulary[len(RESERVED) :]

    def _missing(self, fitted: Fitted) -> pa.Array:
        path = fitted.asset_path("without_vector", "words.txt")
        return fitted.once("missing", lambda: pa.array(read_terms(path), pa.large_string()))

    def encode(self, batch: Batch, counts: "TermCounts | None", fitted: Fitted) -> tuple[Any, Tally]:
        from sparsefx.components.text.counting import move_columns, project

        counts = counts or self.count(batch, fitted)
        rows = self._rows_of(counts.terms, fitted, -1)
        matrix = move_columns(counts.matrix, rows, fitted.layout["table"][0], binary=False)
        missed = project(counts, self._missing(fitted), CountOptions())
        tally = tally_matrix(matrix) | tally_tokens(counts, rows >= 0)
        tally["without_vector"] = Frequencies.of(missed.indices, missed.data)
        return self._padded(batch, fitted) if self.max_length else matrix.astype(np.float32), tally

    def _rows_of(self, terms: pa.Array, fitted: Fitted, otherwise: int) -> np.ndarray:
        found = pc.index_in(terms, self._words(fitted), skip_nulls=True)
        return pc.add(found, len(RESERVED)).fill_null(otherwise).to_numpy()

    def _padded(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        from sparsefx.components.columns.cells import as_text
        from sparsefx.components.text.counting import analyze

        column, length = batch[self.column], fitted.layout["shape"][0]
        tokens = self.word_index(fitted).decode(column) if self.index else analyze(as_text(column), self)
        tokens = pc.list_slice(tokens, 0, length)
        ids = np.zeros((len(column), length), np.int64)
        filled = np.arange(length) < pc.list_value_length(tokens).to_numpy()[:, None]
        ids[filled] = self._rows_of(tokens.flatten(), fitted, UNKNOWN)
        return ids

    def describe(self, tally: Tally, train: Tally, fitted: Fitted) -> dict[str, Any]:
        missing, missed = self._missing(fitted), tally["without_vector"]
        coverage = {
            "terms": 1 - len(missing) / fitted.layout["terms"],
            "tokens": float(1 - tally["unknown_tokens"] / max(tally["tokens"], 1)),
            "commonest_missing": missing.take(
                missed.columns[np.argsort(-missed.totals, kind="stable")[:10]]
            ).to_pylist(),
        }
        low = coverage["tokens"] < LOW_TOKEN_COVERAGE or coverage["terms"] < LOW_TERM_COVERAGE
        if low and tally is train:
            warn(
                f"{fitted.where}: low coverage: only {coverage['tokens']:.0%} of tokens and "
                f"{coverage['terms']:.0%} of terms have a vector. {self._likely_cause(missing.to_pylist())}"
            )
        tokens = {key: int(tally[key]) for key in ("tokens", "unknown_tokens")}
        profile = describe_matrix(tally, train, fitted.vocabulary) | tokens
        return profile | ({"coverage": coverage} if tally is train else {})

    def transform(self, raw: Any, statistics: Tensors, fitted: Fitted) -> Any:
        import tensorflow as tf
        import tensorflow_transform as tft

        if self.max_length:
            return raw

        def load() -> tf.Module:
            holder = tf.Module()
            _, vectors = read_table(files.join(fitted.folder, "embeddings"), fitted.name)
            holder.table = tf.Variable(vectors, trainable=False)
            return holder

        table = tft.make_and_track_object(load, name=f"table_{fitted.name.encode().hex()}").table
        weights = super().transform(raw, statistics, fitted)
        # Unlike embedding_lookup_sparse, a product keeps empty rows at the end of a batch.
        pooled = tf.sparse.sparse_dense_matmul(weights, table)
        if self.combiner != "sum":
            # A count of 3 stands for three tokens of weight 1.
            squared = self.combiner == "sqrtn" and self.weighting != "count"
            values = tf.square(weights.values) if squared else weights.values
            total = tf.math.unsorted_segment_sum(values, weights.indices[:, 0], weights.dense_shape[0])[
                :, None
            ]
            pooled = tf.math.divide_no_nan(pooled, tf.sqrt(total) if self.combiner == "sqrtn" else total)
        return tf.ensure_shape(pooled, [None, fitted.layout["table"][1]])

    def serve(self, inputs: Tensors, fitted: Fitted) -> Any:
        import tensorflow as tf

        from sparsefx.components.text import graph

        if self.serve_from == "counts":
            return inputs[fitted.name]
        words, first = self._words(fitted).to_pylist(), len(RESERVED)
        if not self.max_length:
            tokenizing = {
                key: getattr(self, key) for key in self.model_fields_set & set(CountOptions.model_fields)
            }
            counts = self.count_in_graph(inputs, words, CountOptions.model_construct(**tokenizing), fitted)
            shift = tf.constant([0, first], tf.int64)
            return tf.SparseTensor(counts.indices + shift, counts.values, counts.dense_shape + shift)
        if self.index:
            tokens, known = self.word_index(fitted).decode_in_graph(inputs[self.column])
        else:
            tokens, known = graph.analyze(inputs[self.column], self), None
        found = graph.lookup(tokens.flat_values, words)
        has_row = found >= 0 if known is None else (found >= 0) & known.flat_values
        ids = tokens.with_flat_values(tf.where(has_row, found + first, tf.constant(UNKNOWN, tf.int64)))
        return ids.to_tensor(0, shape=[None, self.max_length])
