"""For the kinds that read words, from text or from ids under an index: their options and their tokenizer."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from sparsefx.components.columns.arrays import is_text, nest, offsets_of, to_numpy
from sparsefx.components.columns.categories import as_lists, flattened, is_listed
from sparsefx.components.columns.cells import as_text, is_filled
from sparsefx.components.columns.column import Batch
from sparsefx.components.options import FilePath
from sparsefx.components.text import counting
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.options import CountOptions, TokenOptions, WeightOptions, as_terms
from sparsefx.components.text.support import why_not_in_graph, why_slow
from sparsefx.components.text.vocabulary import check_stop_words
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import Form, IdColumn, WordsLayout
from sparsefx.schemas.profiles.base import Coverage
from sparsefx.schemas.profiles.matrices import TermsProfile
from sparsefx.schemas.record import record

from .base import Feature, Scan, Serving, Tensor, Tensors
from .context import Context
from .weighting import MatrixStatistics, count_lengths
from .word_index import WordIndex, make_index, read_index

_TERM_BYTES = 32
"""What a term costs while its batch is counted, beside its text."""


@record
class WordsScan(Scan):
    cells: IdColumn
    filled: bool


@dataclasses.dataclass(frozen=True)
class TermsStatistics(MatrixStatistics):
    tokens: int
    unknown_tokens: int
    terms_a_row: np.ndarray
    """As `lengths`, with the unknown terms."""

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
        if self.index is not None and len(self.columns()) > 1:
            raise ValueError("`index` takes one column of ids. Make a feature of each column.")
        return self

    @property
    def _tokenizing_option(self) -> str | None:
        splitting = set(TokenOptions.model_fields) - {"ngram_range", "stop_words"}
        return min(splitting & self.tokens.model_fields_set, default=None)

    def columns(self) -> list[str]:
        return [self.column] if isinstance(self.column, str) else self.column

    def transform_keys(self) -> set[str]:
        return {"weights", "serve_from"}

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

    def assets(self) -> dict[str, str]:
        named = {"index": self.index, "stop_words": self.tokens.stop_words_file}
        return {key: path for key, path in named.items() if isinstance(path, str)}

    def row_bytes(self, batch: Batch) -> int | np.ndarray:
        """Each character, or each word of about six bytes, starts an n-gram of every size."""
        low, high = self.tokens.ngram_range
        cells = (batch[name].values for name in self.columns() if is_text(batch[name].values.type))
        size = sum(to_numpy(pc.binary_length(own), 0).astype(np.int64) for own in cells)
        tokens = size if self.tokens.analyzer in ("char", "char_wb") else size // 6
        return tokens * sum(_TERM_BYTES + length for length in range(low, high + 1))

    def scan(self, batch: Batch, context: Context) -> WordsScan:
        column = batch[self.columns()[0]]
        if (index := Tokenizer(self, context, IdColumn()).index) is not None:
            (words,) = index.decode(column.take(np.arange(1))).to_pylist()
            return WordsScan(cells=IdColumn(listed=is_listed(column), first_row=words[:40]), filled=True)
        tokens = len(self.columns()) == 1 and is_listed(column) and is_text(column.values.type.value_type)
        return WordsScan(cells=IdColumn(listed=tokens or None), filled=column.values.null_count < len(column))

    def words_in(self, scans: Sequence[WordsScan], context: Context) -> IdColumn:
        """What the column holds. A batch of nulls does not show it."""
        cells = next((scan for scan in scans if scan.filled), scans[0]).cells
        if cells.listed and (key := self._tokenizing_option):
            raise SparsefxValueError(
                f"{context.where}: column {quote(self.column)} holds lists of tokens, on which `{key}` has "
                "no effect.\n  Leave it out."
            )
        return cells


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """A feature's words, on batches and in a graph. It reads the context's copies of the options' files."""

    feature: Tokenized
    context: Context
    cells: IdColumn

    @property
    def options(self) -> TokenOptions:
        given = self.feature.tokens
        if given.stop_words_file is None:
            return given
        return given.model_copy(
            update={"stop_words": self.context.asset_path("stop_words", given.stop_words_file)}
        )

    @property
    def index(self) -> WordIndex | None:
        if self.feature.index is None:
            return None
        given, offset = self.feature.index, self.feature.offset
        if isinstance(given, dict):
            return self.context.once(
                "index", lambda: make_index(given.items(), offset, f"{self.context.where}, index")
            )
        return self.context.once("index", lambda: read_index(self.context.asset_path("index", given), offset))

    def warn_of_options(self) -> None:
        for message in self.options.ignored():
            warn(message)
        if self._tokenizes:
            check_stop_words(self.options, self.context.where)
        if reason := why_slow(self.options):
            warn(f"{self.context.where} takes the slower exact path, since {reason}.")

    @property
    def _tokenizes(self) -> bool:
        return self.feature.index is None and not self.cells.listed

    def _texts(self, batch: Batch) -> pa.Array:
        texts = [as_text(batch[name]) for name in self.feature.columns()]
        space = pa.scalar(" ", pa.large_string())
        return (
            texts[0]
            if len(texts) == 1
            else pc.binary_join_element_wise(*texts, space, null_handling="replace")
        )

    def _words(self, batch: Batch) -> pa.LargeListArray:
        """Each row's words where it has them already, with null for an unknown id."""
        column = batch[self.feature.columns()[0]]
        if self.index:
            return self.index.decode(column)
        if not is_listed(column := as_lists(column)) and (filled := is_filled(column)).any():
            problem = f"holds plain text, and {self.context.where} has lists of tokens."
            column.fail(int(filled.argmax()), problem, "Give each row a list of its tokens.")
        items, rows = flattened(column)
        kept = to_numpy(pc.binary_length(words := as_text(items)), 0) > 0
        return nest(offsets_of(np.bincount(rows[kept], minlength=len(column))), words.filter(kept))

    def terms(self, batch: Batch) -> pa.LargeListArray:
        """Each row's terms in order."""
        if self._tokenizes:
            return counting.analyze(self._texts(batch), self.options)
        return self._words(batch) if self.index else counting.analyze_tokens(self._words(batch), self.options)

    def count(self, batch: Batch) -> TermCounts:
        if self._tokenizes:
            return counting.count_terms(self._texts(batch), self.options)
        return counting.count_tokens(self._words(batch), self.options)

    def _words_in_graph(self, cells: Tensor) -> tuple[Tensor, Tensor | None]:
        import tensorflow as tf

        if self.index:
            return self.index.decode_in_graph(cells)
        return tf.ragged.boolean_mask(cells, tf.not_equal(cells, "")), None

    def terms_in_graph(self, cells: Tensor) -> tuple[Tensor, Tensor | None]:
        """Ragged terms, and for ids whether each is known."""
        from sparsefx.components.text import graph

        if self._tokenizes:
            return graph.analyze(cells, self.options), None
        words, known = self._words_in_graph(cells)
        return words if self.index else graph.analyze_tokens(words, self.options), known

    def count_in_graph(self, cells: Tensor, vocabulary: Sequence[str] | None) -> Tensor:
        import tensorflow as tf

        from sparsefx.components.text import graph

        options = CountOptions.model_construct(**dict(self.options))
        if self._tokenizes:
            counts = graph.count_terms(cells, vocabulary, options)
        else:
            counts = graph.count_tokens(*self._words_in_graph(cells), vocabulary, options)
        return tf.cast(counts, tf.float32)

    def serving(self, layout: WordsLayout, encode: Callable[[Tensor], Tensor]) -> Serving:
        """`encode` gets the cells of the feature's column, or those of its columns joined."""
        name, columns = self.context.name, self.feature.columns()
        if self.feature.serve_from == "counts":
            return Serving({name: layout.form}, lambda inputs: inputs[name])

        def joined(inputs: Tensors) -> Tensor:
            import tensorflow as tf

            cells = [inputs[column] for column in columns]
            return encode(cells[0] if len(cells) == 1 else tf.strings.join(cells, " "))

        dtype = "int64" if layout.listed and self.index else "string"
        form = Form(shape=[None] if layout.listed else [], dtype=dtype, sparse=False)
        return Serving(
            dict.fromkeys(columns, form), joined, optional=True, obstacle=why_not_in_graph(self.options)
        )
