"""For the kinds that read words, from text or from ids under an index: their options and their tokenizer."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic

from sparsefx.components.columns.arrays import is_list
from sparsefx.components.columns.cells import as_text
from sparsefx.components.columns.column import Batch
from sparsefx.components.options import FilePath
from sparsefx.components.text import counting
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.options import CountOptions, TokenOptions, WeightOptions
from sparsefx.components.text.support import why_not_in_graph, why_slow
from sparsefx.components.text.vocabulary import check_stop_words
from sparsefx.schemas.errors import warn
from sparsefx.schemas.layouts import Form, IdColumn, WordsLayout
from sparsefx.schemas.profiles import Coverage, TermsProfile
from sparsefx.schemas.record import record

from .base import Feature, Scan, Serving, Tensor
from .context import Context
from .weighting import MatrixStatistics
from .word_index import WordIndex, read_index


@record
class WordsScan(Scan, IdColumn):
    pass


@dataclasses.dataclass(frozen=True)
class TermsStatistics(MatrixStatistics):
    tokens: int
    unknown_tokens: int

    def terms_profile(
        self, reference: MatrixStatistics, terms: pa.Array | None, coverage: Coverage | None = None
    ) -> TermsProfile:
        return TermsProfile(
            **vars(self.profile(reference, terms)),
            tokens=int(self.tokens),
            unknown_tokens=int(self.unknown_tokens),
            coverage=coverage,
        )


def count_tokens(counts: TermCounts, known: np.ndarray) -> tuple[int, int]:
    """All tokens, and the unknown ones. `known` says which of the batch's terms have a column."""
    matrix = counts.matrix
    return matrix.data.sum(), 0 if known.all() else matrix.data[~known[matrix.indices]].sum()


class Tokenized(Feature):
    tokens: TokenOptions = pydantic.Field(default_factory=TokenOptions)
    weights: WeightOptions = pydantic.Field(default_factory=WeightOptions)
    index: FilePath | None = None
    """For a column of ids: JSON of word → id, or a file of one word a line, counted from 0."""
    offset: Annotated[int, pydantic.Field(ge=0, lt=2**32)] = 0
    """What was added to each id of the index. It is 3 for Keras' IMDB."""
    serve_from: Literal["text", "counts"] = "text"
    """With `counts`, `serving/` takes this feature's raw form, under its name, in place of the column."""

    scan_type: ClassVar = WordsScan

    @pydantic.model_validator(mode="after")
    def _check_index(self) -> Self:
        if self.index is None and self.offset:
            raise ValueError("`offset` has no effect without `index`. Add one, or leave it out.")
        splitting = set(TokenOptions.model_fields) - {"ngram_range", "stop_words"}
        if self.index and (unused := splitting & self.tokens.model_fields_set):
            key = min(unused)
            raise ValueError(f"`{key}` has no effect with `index`, whose words are not tokenized. Drop it.")
        return self

    def transform_keys(self) -> set[str]:
        return {"weights", "serve_from"}

    def paths(self) -> list[str]:
        return super().paths() + ([self.index] if self.index else [])

    def assets(self) -> dict[str, str]:
        named = {"index": self.index, "stop_words": self.tokens.stop_words_file}
        return {key: path for key, path in named.items() if path}

    def scan(self, batch: Batch, context: Context) -> WordsScan:
        if (index := Tokenizer(self, context).index) is None:
            return WordsScan()
        column = batch[self.column]
        (words,) = index.decode(column.take(np.arange(1))).to_pylist()
        return WordsScan(listed=is_list(column.values.type), first_row=words[:40])


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """A feature's words, on batches and in a graph. It reads the context's copies of the options' files."""

    feature: Tokenized
    context: Context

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
        path = self.context.asset_path("index", self.feature.index)
        return self.context.once("index", lambda: read_index(path, self.feature.offset))

    def warn_of_options(self) -> None:
        for message in self.options.ignored():
            warn(message)
        if self.feature.index is None:
            check_stop_words(self.options, self.context.where)
        if reason := why_slow(self.options):
            warn(f"{self.context.where} takes the slower exact path, since {reason}.")

    def terms(self, batch: Batch) -> pa.LargeListArray:
        """Each row's terms in order, with null for an unknown id."""
        column = batch[self.feature.column]
        return self.index.decode(column) if self.index else counting.analyze(as_text(column), self.options)

    def count(self, batch: Batch) -> TermCounts:
        if self.index:
            return counting.count_tokens(self.terms(batch), self.options)
        return counting.count_terms(as_text(batch[self.feature.column]), self.options)

    def terms_in_graph(self, cells: Tensor) -> tuple[Tensor, Tensor | None]:
        """Ragged terms, and for ids whether each is known."""
        from sparsefx.components.text import graph

        return self.index.decode_in_graph(cells) if self.index else (graph.analyze(cells, self.options), None)

    def count_in_graph(self, cells: Tensor, vocabulary: Sequence[str] | None) -> Tensor:
        import tensorflow as tf

        from sparsefx.components.text import graph

        options = CountOptions.model_construct(**dict(self.options))
        if self.index:
            counts = graph.count_tokens(*self.index.decode_in_graph(cells), vocabulary, options)
        else:
            counts = graph.count_terms(cells, vocabulary, options)
        return tf.cast(counts, tf.float32)

    def serving(self, layout: WordsLayout, encode: Callable[[Tensor], Tensor]) -> Serving:
        """`encode` gets the cells of the feature's column."""
        name, column = self.context.name, self.feature.column
        if self.feature.serve_from == "counts":
            return Serving({name: layout.form}, lambda inputs: inputs[name])
        ids, text = (
            Form(shape=[None], dtype="int64", sparse=False),
            Form(shape=[], dtype="string", sparse=False),
        )
        return Serving(
            {column: ids if layout.listed else text},
            lambda inputs: encode(inputs[column]),
            optional=True,
            obstacle=why_not_in_graph(self.options),
        )
