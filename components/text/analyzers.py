"""The methods by which a Vectorizer reads a document, which a subclass may override as in scikit-learn."""

from collections.abc import Callable, Iterator
from typing import Any

from sklearn.feature_extraction.text import CountVectorizer

from . import wordlists
from .counting import TermCounts
from .documents import count_documents
from .from_sklearn import overrides
from .options import TextOptions, TokenOptions


class AnalyzerMixin:
    stop_words: Any
    # A vectorizer that an earlier release pickled has none of its own.
    input, encoding, decode_error = "content", "utf-8", "strict"

    def decode(self, doc: Any) -> Any:
        """A document as text, by `input`, `encoding` and `decode_error`. A subclass may override it.

        Args:
            doc: A text, bytes, a file or its path.
        """
        return self._twin("input", "encoding", "decode_error").decode(doc)

    def build_preprocessor(self) -> Callable[[str], str]:
        """The function from a text to the text that is split. A subclass may override it."""
        return self._twin("preprocessor", "lowercase", "strip_accents").build_preprocessor()

    def build_tokenizer(self) -> Callable[[str], list[str]]:
        """The function from a text to its words. A subclass may override it."""
        return self._twin("tokenizer", "token_pattern").build_tokenizer()

    def get_stop_words(self) -> frozenset[str] | None:
        """The words that are dropped, if any. A subclass may override it."""
        options = TokenOptions.parse({"stop_words": self.stop_words}, "Vectorizer")
        return None if options.stop_words is None else frozenset(wordlists.stop_words(options))

    def build_analyzer(self) -> Callable[[str], list[str]]:
        """The function from a text to its terms, made of the three above. A subclass may override it."""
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
        """What a subclass's methods give, as options. They are not kept, since a lambda does not pickle."""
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
        is_plain = (self.input, self.encoding, self.decode_error) == ("content", "utf-8", "strict")
        if overrides(self, AnalyzerMixin, "build_analyzer") or (
            is_plain and not overrides(self, AnalyzerMixin, "decode")
        ):
            return count_documents(documents, options, None)
        return count_documents(documents, options, self.decode)
