"""What the kinds that read words share. The words come from text, or from ids under an index."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import pydantic

from sparsefx.components.columns.column import Batch
from sparsefx.components.options import FilePath
from sparsefx.components.text.options import CountOptions, TokenOptions
from sparsefx.schemas.errors import warn

from .base import Fitted, Layout, Tensors, form
from .category import is_listed
from .statistics import Tally
from .weighting import Weighted
from .word_index import WordIndex, read_index

if TYPE_CHECKING:
    from sparsefx.components.text.counting import TermCounts


class Worded(Weighted, TokenOptions):
    index: FilePath | None = None
    """For a column of ids: JSON of word → id, or a file of one word a line, counted from 0."""
    offset: Annotated[int, pydantic.Field(ge=0, lt=2**32)] = 0
    """What was added to each id of the index. It is 3 for Keras' IMDB."""
    serve_from: Literal["text", "counts"] = "text"
    """With `counts`, `serving/` takes this feature's raw form, under its name, in place of the column."""

    @pydantic.model_validator(mode="after")
    def _check_index(self) -> Self:
        if self.index is None and self.offset:
            raise ValueError("`offset` has no effect without `index`. Add one, or leave it out.")
        unused = set(TokenOptions.model_fields) - {"ngram_range", "stop_words"} if self.index else set()
        for key in sorted(unused & self.model_fields_set):
            raise ValueError(f"`{key}` has no effect with `index`, whose words are not tokenized. Drop it.")
        return self

    def paths(self) -> list[str]:
        return super().paths() + ([self.index] if self.index else [])

    def assets(self) -> dict[str, str]:
        listed = isinstance(self.stop_words, str) and self.stop_words != "english"
        named = {"index": self.index, "stop_words": self.stop_words if listed else None}
        return {key: str(path) for key, path in named.items() if path}

    def word_index(self, fitted: Fitted) -> WordIndex:
        return fitted.once("index", lambda: read_index(str(self.index), self.offset))

    def survey(self, batch: Batch, fitted: Fitted) -> dict[str, Any]:
        if self.index is None:
            return {}
        column = batch[self.column]
        (words,) = self.word_index(fitted).decode(column.take(np.arange(1))).to_pylist()
        return {"listed": is_listed(column), "first_row": words[:40]}

    def settle(self, facts: list[dict[str, Any]], fitted: Fitted) -> Layout:
        from sparsefx.components.text.support import why_slow
        from sparsefx.components.text.vocabulary import check_stop_words

        if self.index is None:
            check_stop_words(self, fitted.where)
        if reason := why_slow(self):
            message = f"{fitted.where} takes the slower exact path, since {reason}."
            warn(message)
        return facts[0]

    def count(self, batch: Batch, fitted: Fitted) -> "TermCounts":
        from sparsefx.components.columns.cells import as_text
        from sparsefx.components.text.counting import count_terms, count_tokens

        if self.index is None:
            return count_terms(as_text(batch[self.column]), self)
        return count_tokens(self.word_index(fitted).decode(batch[self.column]), self)

    def why_not_served(self) -> str | None:
        from sparsefx.components.text.support import why_not_in_graph

        return None if self.serve_from == "counts" else why_not_in_graph(self)

    def may_be_absent(self) -> bool:
        return self.serve_from == "text"

    def serving_inputs(self, fitted: Fitted) -> dict[str, Layout]:
        if self.serve_from == "counts":
            return {fitted.name: fitted.raw_form}
        return {self.column: form([None], "int64") if fitted.layout.get("listed") else form([], "string")}

    def count_in_graph(
        self, inputs: Tensors, terms: list[str] | None, options: CountOptions, fitted: Fitted
    ) -> Any:
        import tensorflow as tf

        from sparsefx.components.text import graph

        if self.index is None:
            counts = graph.count_terms(inputs[self.column], terms, options)
        else:
            words, known = self.word_index(fitted).decode_in_graph(inputs[self.column])
            counts = graph.count_tokens(words, known, terms, options)
        return tf.cast(counts, tf.float32)


def tally_tokens(counts: "TermCounts", known: Any) -> Tally:
    """`known` says which of the batch's terms have a column."""
    unknown = counts.matrix.data[~known[counts.matrix.indices]] if not known.all() else counts.matrix.data[:0]
    return {"tokens": counts.matrix.data.sum(), "unknown_tokens": unknown.sum()}
