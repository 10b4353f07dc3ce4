"""The methods by which a Vectorizer reads a document, which a subclass may override as in scikit-learn."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from sklearn.feature_extraction.text import CountVectorizer

from sparsefx.components.columns.arrays import is_missing

from . import wordlists
from .batches import BATCH_ROWS, check_column, text_batches
from .counting import TermCounts, count_terms, count_with
from .from_sklearn import overrides, token_parameters
from .options import TextOptions, TokenOptions


class AnalyzerMixin:
    stop_words: Any
    # A vectorizer that an earlier release pickled lacks these attributes.
    input, encoding, decode_error = "content", "utf-8", "strict"

    def decode(self, doc: Any) -> Any:
        """Decodes a document to text, by `input`, `encoding` and `decode_error`. A subclass may override it.

        Args:
            doc: A text, bytes, a file or its path.
        """
        return self._twin("input", "encoding", "decode_error").decode(doc)

    def build_preprocessor(self) -> Callable[[str], str]:
        """Returns the function that prepares a text before it is split. A subclass may override it."""
        return self._twin("preprocessor", "lowercase", "strip_accents").build_preprocessor()

    def build_tokenizer(self) -> Callable[[str], list[str]]:
        """Returns the function from a text to its words. A subclass may override it."""
        return self._twin("tokenizer", "token_pattern").build_tokenizer()

    def get_stop_words(self) -> frozenset[str] | None:
        """Returns the words that are dropped, if any. A subclass may override it."""
        options = TokenOptions.parse({"stop_words": self.stop_words}, "Vectorizer")
        return None if options.stop_words is None else frozenset(wordlists.stop_words(options))

    def build_analyzer(self) -> Callable[[str], list[str]]:
        """Returns the function from a text to its terms, n-grams included. A subclass may override it."""
        twin = self._twin("analyzer", "ngram_range")
        twin.preprocessor = self.build_preprocessor()
        twin.input, twin.encoding, twin.decode_error = self.input, self.encoding, self.decode_error
        if overrides(self, AnalyzerMixin, "decode"):
            twin.decode = self.decode
        if twin.analyzer == "word":
            twin.tokenizer, twin.stop_words = self.build_tokenizer(), self.get_stop_words()
        return twin.build_analyzer()

    def _twin(self, *names: str) -> CountVectorizer:
        return CountVectorizer(**{name: getattr(self, name) for name in names})

    def _with_overrides(self, options: TextOptions) -> TextOptions:
        """The options with what a subclass overrides. They are not stored, since lambdas do not pickle."""
        changes: dict[str, Any] = {}
        if overrides(self, AnalyzerMixin, "build_analyzer"):
            changes = {name: field.default for name, field in TokenOptions.model_fields.items()}
            return options.model_copy(update=changes | {"analyzer": self.build_analyzer()})
        if overrides(self, AnalyzerMixin, "build_preprocessor") and not callable(options.analyzer):
            changes["preprocessor"] = self.build_preprocessor()
        if overrides(self, AnalyzerMixin, "build_tokenizer") and options.analyzer == "word":
            changes["tokenizer"] = self.build_tokenizer()
        if overrides(self, AnalyzerMixin, "get_stop_words") and options.analyzer == "word":
            changes["stop_words"] = tuple(sorted(self.get_stop_words() or ())) or None
        return options.model_copy(update=changes) if changes else options

    def _count(self, documents: Any, options: TextOptions) -> Iterator[TermCounts]:
        """Counts texts, bytes, files, or whatever the user's functions take, in at least one batch."""
        check_column(documents, "Vectorizer")
        is_plain = (self.input, self.encoding, self.decode_error) == ("content", "utf-8", "strict")
        decodes = not is_plain or overrides(self, AnalyzerMixin, "decode")
        if decodes and not overrides(self, AnalyzerMixin, "build_analyzer"):
            documents = (None if is_missing(item) else self.decode(item) for item in _items(documents))
        if _takes_anything(options):
            documents = list(_items(documents))
            if not all(isinstance(item, str | bytes) or is_missing(item) for item in documents):
                return _count_objects(documents, options)
        return (count_terms(batch, options) for batch in text_batches(documents, "Vectorizer"))


def _items(documents: Any) -> Any:
    return documents.to_pylist() if isinstance(documents, pa.Array | pa.ChunkedArray) else documents


def _takes_anything(options: TokenOptions) -> bool:
    """Whether a user's function is the first to see a document."""
    is_untouched = not options.lowercase and options.strip_accents is None
    tokenizes = options.analyzer == "word" and options.tokenizer is not None
    return callable(options.analyzer) or options.preprocessor is not None or (tokenizes and is_untouched)


def _count_objects(documents: list[Any], options: TokenOptions) -> Iterator[TermCounts]:
    parameters = token_parameters(options)
    if parameters.get("stop_words") is not None:
        parameters["stop_words"] = wordlists.stop_words(options)
    analyze = CountVectorizer(**parameters).build_analyzer()
    for start in range(0, len(documents), BATCH_ROWS):
        some = documents[start : start + BATCH_ROWS]
        yield count_with(lambda item: () if is_missing(item) else analyze(item), some)
