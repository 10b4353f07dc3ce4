"""For the kinds that read words, from text or from ids under an index: their options and their tokenizer."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from sparsefx.components.columns.arrays import is_text, nest, offsets_of, to_numpy
from sparsefx.components.columns.categories import as_lists, is_listed
from sparsefx.components.columns.cells import as_text, is_filled, items_of
from sparsefx.components.lazy import Tensor, Tensors, tf
from sparsefx.components.ops import Tokenize
from sparsefx.components.options import FilePath
from sparsefx.components.text.characters import normalize
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.options import (
    DEFAULT_PATTERN,
    WHOLE_WORDS,
    TokenOptions,
    WeightOptions,
    as_terms,
)
from sparsefx.components.text.patterns import python_function, why_not_in_graph, why_slow
from sparsefx.components.text.vocabulary import check_stop_words
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import ColumnType, Form, IdColumn, WordsLayout
from sparsefx.schemas.profiles.base import Coverage
from sparsefx.schemas.profiles.matrices import TermsProfile
from sparsefx.schemas.record import from_json, record

from .base import Feature, Scan, Serving
from .context import Context, Inputs, Rows
from .weighting import MatrixStatistics, count_lengths
from .word_index import WordIndex, make_index, read_index

_TERM_BYTES = 32
"""What a term costs while its batch is counted, beside its text."""


@record
class WordsScan(Scan):
    cells: IdColumn


@dataclasses.dataclass(frozen=True)
class TermsStatistics(MatrixStatistics):
    tokens: int
    unknown_tokens: int
    terms_a_row: np.ndarray
    """A histogram like `lengths`, which counts the unknown terms too."""

    def terms_profile(
        self,
        reference: MatrixStatistics,
        terms: pa.Array | None,
        coverage: Coverage | None = None,
        fragile: np.ndarray | None = None,
    ) -> TermsProfile:
        return TermsProfile(
            **vars(self.profile(reference, terms)),
            tokens=int(self.tokens),
            unknown_tokens=int(self.unknown_tokens),
            terms_histogram=np.trim_zeros(self.terms_a_row, "b").tolist(),
            coverage=coverage,
            fragile_tokens=None if fragile is None else int(self.frequencies.totals[fragile].sum()),
        )


def count_tokens(counts: TermCounts, known: np.ndarray) -> dict[str, Any]:
    """The fields that `TermsStatistics` adds. `known` says which of the batch's terms have a column."""
    matrix = counts.matrix
    unknown = 0 if known.all() else matrix.data[~known[matrix.indices]].sum()
    return {
        "tokens": matrix.data.sum(),
        "unknown_tokens": unknown,
        "terms_a_row": count_lengths(np.diff(matrix.indptr)),
    }


class Tokenized(Feature):
    column: str | Annotated[list[str], pydantic.Field(min_length=1)] = ""  # type: ignore[assignment]
    """The input column, or several whose texts are joined by a space. It defaults to the feature's name."""
    tokens: TokenOptions = pydantic.Field(default_factory=TokenOptions)
    weights: WeightOptions = pydantic.Field(default_factory=WeightOptions)
    index: Annotated[FilePath | dict[str, int] | None, pydantic.BeforeValidator(as_terms)] = None
    """For a column of ids: a mapping of word → id, JSON of that, or a file of one word a line from id 0."""
    offset: Annotated[int, pydantic.Field(ge=0, lt=2**32)] = 0
    """What was added to each id of the index. It is 3 for Keras' IMDB."""
    serve_from: Literal["text", "counts"] = "text"
    """With `counts`, `serving/` takes this feature's raw form, under its name, in place of the column."""

    scan_type: ClassVar = WordsScan

    @pydantic.model_validator(mode="after")
    def _check_index(self) -> Self:
        if self.index is None and self.offset:
            raise ValueError("`offset` has no effect without `index`. Add one, or leave it out.")
        if self.index is not None and (key := self._tokenizing_option):
            raise ValueError(f"`{key}` has no effect with `index`, whose words are not tokenized. Drop it.")
        if self.index is not None and len(self.columns) > 1:
            raise ValueError("`index` takes one column of ids. Make a feature of each column.")
        return self

    @property
    def _tokenizing_option(self) -> str | None:
        splitting = set(TokenOptions.model_fields) - {"ngram_range", "stop_words"}
        if self.tokens.token_pattern == DEFAULT_PATTERN:  # A fitted vectorizer always brings its pattern.
            splitting.remove("token_pattern")
        return min(splitting & self.tokens.model_fields_set, default=None)

    @property
    def columns(self) -> list[str]:
        return [self.column] if isinstance(self.column, str) else self.column

    def raw(self) -> Self:
        return self.without("weights", "serve_from")

    def id_options(self) -> dict[str, Any]:
        options = {
            key: getattr(self.tokens, key, None) for key in (*TokenOptions.model_fields, "hash_buckets")
        }
        # A term with a column of its own means the same beside other terms. An n-gram spans stop words.
        if not options["hash_buckets"]:
            del options["ngram_range"]
            if self.tokens.ngram_range[1] == 1:
                del options["stop_words"]
        return options

    def paths(self) -> list[str]:
        return super().paths() + ([self.index] if isinstance(self.index, str) else [])

    def inputs(self, layout: WordsLayout | None = None) -> Inputs:
        cells: Any = "ids" if layout and self.index else "list" if layout and layout.listed else "text"
        named = {"index": self.index, "stop_words": self.tokens.stop_words_file}
        # Each character, or each word of about six bytes, starts an n-gram of every size.
        low, high = self.tokens.ngram_range
        growth = sum(_TERM_BYTES + length for length in range(low, high + 1))
        return Inputs(
            dict.fromkeys(self.columns, ColumnType(kind=cells)),
            files={key: path for key, path in named.items() if isinstance(path, str)},
            growth=growth if self.tokens.analyzer in ("char", "char_wb") else growth / 6,
        )

    def scan(self, rows: Rows) -> WordsScan:
        column = rows.column
        if index := Words(self, rows.context, IdColumn()).index:
            (words,) = index.batch(column.take(np.arange(1))).to_pylist()
            return WordsScan(cells=IdColumn(listed=is_listed(column), first_row=words[:40]))
        are_tokens = len(self.columns) == 1 and is_listed(column) and is_text(column.values.type.value_type)
        filled = column.values.null_count < len(column)
        return WordsScan(cells=IdColumn(listed=are_tokens or None), filled=filled)

    def words(self, scans: Sequence[WordsScan], context: Context) -> "Words":
        """How its columns give words, by the first scan that has any cells."""
        cells, options = next((scan for scan in scans if scan.filled), scans[0]).cells, self.tokens
        is_cut = options.analyzer == "word" and not (options.tokenizer or self.index or cells.listed)
        if is_cut and "token_pattern" not in options.model_fields_set:
            whole = context.earlier is None or from_json(IdColumn, context.earlier.layout).whole_words
            cells = dataclasses.replace(cells, whole_words=whole)
        words = Words(self, context, cells)
        if words.cells.listed and (key := self._tokenizing_option):
            raise SparsefxValueError(
                f"{context.where}: column {quote(self.column)} holds lists of tokens, on which `{key}` has "
                "no effect.\n  Leave it out."
            )
        for message in self.tokens.ignored():
            warn(message)
        if self.index is None and not words.cells.listed:
            check_stop_words(words.tokenize.options, context.where)
        if reason := why_slow(self.tokens):
            warn(f"{context.where} takes the slower exact path, since {reason}.")
        return words


@dataclasses.dataclass(frozen=True)
class Words:
    """From a feature's columns to what `Tokenize` takes. It reads the fit's copies of files."""

    feature: Tokenized
    context: Context
    cells: IdColumn

    @property
    def tokenize(self) -> Tokenize:
        options = self.feature.tokens
        if path := options.stop_words_file:
            options = options.model_copy(update={"stop_words": self.context.asset_path("stop_words", path)})
        if self.cells.whole_words:
            options = options.model_copy(update={"token_pattern": WHOLE_WORDS})
        return Tokenize(options)

    def moved_since(self, earlier: IdColumn) -> str | None:
        is_cut_anew = earlier.whole_words and "token_pattern" in self.feature.tokens.model_fields_set
        return "it had no `token_pattern`, and this one cuts words at their marks" if is_cut_anew else None

    @property
    def index(self) -> WordIndex | None:
        given, offset, context = self.feature.index, self.feature.offset, self.context
        if isinstance(given, str):
            return context.once("index", lambda: read_index(context.asset_path("index", given), offset))
        where = f"{context.where}, index"
        if given is None:
            return None
        return context.once("index", lambda: make_index(given.items(), offset, where))

    def may_give(self, word: str) -> bool:
        """False for a word that no row can give, such as one with capitals where texts are lowercased."""
        options, index = self.feature.tokens, self.index
        if index:
            indexed = self.context.once("words", lambda: set(index.words.to_pylist()))
            return word in indexed or indexed.issuperset(word.split(" "))
        if self.cells.listed or python_function(options):
            return True
        return normalize(word, options.lowercase, options.strip_accents) == word

    def batch(self, rows: Rows) -> pa.Array:
        """Texts; or each row's words where it has them already, with null for an unknown id."""
        if self.index:
            return self.index.batch(rows.column)
        if not self.cells.listed:
            texts = [as_text(rows.columns[name]) for name in self.feature.columns]
            if len(texts) == 1:
                return texts[0]
            return pc.binary_join_element_wise(*texts, pa.scalar(" ", texts[0].type), null_handling="replace")
        if not is_listed(column := as_lists(rows.column)) and (filled := is_filled(column)).any():
            problem = f"holds plain text, and {self.context.where} has lists of tokens."
            column.fail(int(filled.argmax()), problem, "Give each row a list of its tokens.")
        indptr, items = items_of(column)
        kept = to_numpy(pc.binary_length(words := as_text(items)), 0) > 0
        return nest(offsets_of(kept)[indptr], words.filter(kept))

    def graph(self, inputs: Tensors) -> Any:
        cells = [inputs[name] for name in self.feature.columns]
        if self.index:
            return self.index.graph(cells[0])
        if not self.cells.listed:
            return cells[0] if len(cells) == 1 else tf.strings.join(cells, " ")
        words = tf.ragged.boolean_mask(cells[0], tf.not_equal(cells[0], ""))
        return words.values, words.row_splits, None

    def count(self, rows: Rows) -> TermCounts:
        return rows.counts or self.tokenize.batch(self.batch(rows))

    def serving(self, layout: WordsLayout, encode: Callable[[Any], Tensor]) -> Serving:
        """`encode` gets what `graph` gives."""
        if self.feature.serve_from == "counts":
            return Serving({self.context.name: layout.form}, lambda inputs: inputs[self.context.name])
        dtype = "int64" if layout.listed and self.feature.index else "string"
        form = Form(shape=[None] if layout.listed else [], dtype=dtype, sparse=False)
        forms, obstacle = dict.fromkeys(self.feature.columns, form), why_not_in_graph(self.feature.tokens)
        return Serving(forms, lambda inputs: encode(self.graph(inputs)), optional=True, obstacle=obstacle)
