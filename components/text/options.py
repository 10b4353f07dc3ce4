"""The options of a text feature. They have scikit-learn's names, defaults and meanings."""

import re
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic.json_schema import SkipJsonSchema

from sparsefx.components import limits
from sparsefx.components.options import FilePath, Options, resolve_path
from sparsefx.schemas.errors import quote, warn

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"
WHOLE_WORDS = r"\w[\w\p{M}]+"
"""Stands for a feature's default: `DEFAULT_PATTERN`, with marks continuing a word, which `re` cannot say."""
_PRUNING = ("min_df", "max_df", "max_features")


def as_tuple(value: Any) -> Any:
    """Any collection as a tuple: sorted if it has no order, and with Python's own strings and numbers."""
    if isinstance(value, str | bytes | PathLike | Mapping) or not isinstance(value, Iterable):
        return value
    items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    return tuple(item.item() if hasattr(item, "item") else item for item in items)


def as_terms(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(zip(as_tuple(value.keys()), as_tuple(value.values()), strict=True))
    return as_tuple(value)


Function = SkipJsonSchema[Callable[[str], Any]]
Positive = Annotated[int, pydantic.Field(ge=1)]
NgramSize = Annotated[int, pydantic.Field(ge=1, le=limits.NGRAM_SIZE)]


class TokenOptions(Options):
    """How a text becomes terms."""

    analyzer: Literal["word", "char", "char_wb"] | Function = "word"
    """Whether n-grams are made of words, of characters, or of the characters inside a word."""
    ngram_range: Annotated[tuple[NgramSize, NgramSize], pydantic.BeforeValidator(as_tuple)] = (1, 1)
    """The shortest and the longest n-gram."""
    lowercase: bool = True
    """Whether the text is lowercased first."""
    strip_accents: Literal["ascii", "unicode"] | Function | None = None
    """`unicode` drops combining marks after NFKD normalization; `ascii` drops all but ASCII."""
    token_pattern: str | None = DEFAULT_PATTERN
    """The Python regular expression that a word matches. If it has a group, the group is the word.

    A feature without one also keeps accents and vowel signs in their words, which this pattern cuts at.
    """
    stop_words: Annotated[str | tuple[str, ...] | None, pydantic.BeforeValidator(as_tuple)] = None
    """Words to drop before n-grams are made: `english`, a list, or a file of one word a line."""
    tokenizer: Function | None = None
    """In Python, a function from a text to its words, in place of `token_pattern`."""
    preprocessor: Function | None = None
    """In Python, a function from a text to a text, in place of `lowercase` and `strip_accents`."""

    @pydantic.field_validator("stop_words", mode="before")
    @classmethod
    def _resolve_stop_words(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        is_path = isinstance(value, PathLike) or (isinstance(value, str) and value != "english")
        return resolve_path(str(value), info) if is_path else value

    @pydantic.field_validator("ngram_range")
    @classmethod
    def _check_ngram_range(cls, value: tuple[int, int]) -> tuple[int, int]:
        if value[0] > value[1]:
            raise ValueError(f"{list(value)} has its longest n-gram first. Write {sorted(value)}.")
        return value

    @pydantic.model_validator(mode="after")
    def _check_token_pattern(self) -> Self:
        if self.analyzer != "word" or self.tokenizer is not None:
            return self
        if self.token_pattern is None:
            raise ValueError("token_pattern can be null only with a `tokenizer`. Leave it out.")
        shown = quote(self.token_pattern)
        try:
            groups = re.compile(self.token_pattern).groups
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"token_pattern {shown} is not a regular expression: {error}.") from None
        if groups > 1:
            raise ValueError(f"token_pattern {shown} has {groups} groups. Write all but one as (?:…).")
        if "\b" in self.token_pattern:
            raise ValueError(
                f"token_pattern {shown} holds a backspace where \\b was meant. "
                "Put it in single quotes in YAML, or make it a raw string in Python."
            )
        return self

    @pydantic.model_validator(mode="after")
    def _warn_of_ignored(self) -> Self:
        for message in self.ignored():
            warn(message)
        return self

    def ignored(self) -> list[str]:
        """A warning for each option that has no effect beside the others."""
        unused: list[str] = []
        if self.analyzer != "word":
            unused += ["stop_words", "token_pattern", "tokenizer"]
        if callable(self.analyzer):
            unused += ["ngram_range", "preprocessor", "strip_accents"]
        cause = "this `analyzer`"
        if not unused and self.tokenizer is not None:
            unused, cause = ["token_pattern"], "a `tokenizer`"
        return [
            f"`{name}` has no effect with {cause}, as in scikit-learn. Leave it out."
            for name in changed(self, unused)
            if getattr(self, name) is not None
        ]

    @property
    def stop_words_file(self) -> str | None:
        return self.stop_words if isinstance(self.stop_words, str) and self.stop_words != "english" else None

    def paths(self) -> list[str]:
        return super().paths() + ([self.stop_words_file] if self.stop_words_file else [])


class CountOptions(TokenOptions):
    """Which terms become columns."""

    min_df: int | float = 1
    """Drops the terms of fewer rows than this: a count if an integer, else a share."""
    max_df: int | float = 1.0
    """Drops the terms of more rows than this: a count if an integer, else a share."""
    max_features: Positive | None = None
    """Keeps this many of the commonest terms. Of terms that tie, those first in sorted order stay."""
    vocabulary: Annotated[
        FilePath | tuple[str, ...] | dict[str, int] | None, pydantic.BeforeValidator(as_terms)
    ] = None
    """The columns, in place of fitted ones: a list, a mapping of term to column, or a file."""
    binary: bool = False
    """Whether a term counts once in a row, however often it occurs."""
    hash_buckets: Annotated[int, pydantic.Field(ge=1, lt=2**31 - 1)] | None = None
    """Hashes terms to this many columns, as HashingVectorizer does, and keeps no vocabulary."""

    @pydantic.field_validator("min_df", "max_df")
    @classmethod
    def _check_frequency(cls, value: int | float) -> int | float:
        if not (value >= 1 if isinstance(value, int) else 0 <= value <= 1):
            raise ValueError(f"{value} is neither a count of rows, from 1, nor a share, from 0.0 to 1.0.")
        return value

    @pydantic.field_validator("vocabulary")
    @classmethod
    def _check_vocabulary(cls, value: Any) -> Any:
        if isinstance(value, tuple | dict):
            terms_in_order(value)
        return value

    @pydantic.model_validator(mode="after")
    def _check_pruning(self) -> Self:
        if self.hash_buckets is not None and (names := list(changed(self, [*_PRUNING, "vocabulary"]))):
            raise ValueError(f"`{names[0]}` needs a vocabulary, and `hash_buckets` keeps none. Drop one.")
        if self.vocabulary is None and type(self.min_df) is type(self.max_df) and self.min_df > self.max_df:
            raise ValueError(f"min_df {self.min_df} is above max_df {self.max_df}, so no term can stay.")
        return self

    def ignored(self) -> list[str]:
        return super().ignored() + [
            f"`{name}` has no effect on a given `vocabulary`, as in scikit-learn. Leave it out."
            for name in changed(self, [] if self.vocabulary is None else _PRUNING)
        ]

    def paths(self) -> list[str]:
        return super().paths() + ([self.vocabulary] if isinstance(self.vocabulary, str) else [])


class WeightOptions(Options):
    """How counts become weights."""

    weighting: Literal["count", "tfidf", "bm25"] = "count"
    """`count` leaves the values as they are, `tfidf` is TfidfTransformer, and `bm25` has Lucene's idf."""
    norm: Literal["l1", "l2"] | None = "l2"
    """For `tfidf`: the norm in which each row has length 1."""
    use_idf: bool = True
    """For `tfidf`: whether counts are multiplied by the inverse document frequency."""
    smooth_idf: bool = True
    """For `tfidf`: whether the idf counts one more row, which holds every term."""
    sublinear_tf: bool = False
    """For `tfidf`: whether a count becomes 1 + log(count)."""
    k1: Annotated[float, pydantic.Field(ge=0)] = 1.2
    """For `bm25`: how slowly repeats of a term stop adding weight."""
    b: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.75
    """For `bm25`: how much a row's length counts against it."""
    idf: FilePath | None = None
    """For `tfidf`: a .npy file with the idf of each column, in place of a fitted one."""

    @pydantic.model_validator(mode="after")
    def _check_weighting(self) -> Self:
        owners = dict.fromkeys(["norm", "use_idf", "smooth_idf", "sublinear_tf", "idf"], "tfidf")
        for name, owner in (owners | {"k1": "bm25", "b": "bm25"}).items():
            if self.weighting != owner and name in self.model_fields_set and getattr(self, name) is not None:
                raise ValueError(
                    f"`{name}` has no effect with `weighting: {self.weighting}`. "
                    f"Set `weighting: {owner}`, or leave it out."
                )
        if self.idf is not None and not self.use_idf:
            raise ValueError("`idf` has no effect with `use_idf: false`. Drop one.")
        return self

    def paths(self) -> list[str]:
        return super().paths() + ([self.idf] if self.idf else [])


class TextOptions(CountOptions, WeightOptions):
    """All that `Vectorizer` and `Vectorize` take."""

    @pydantic.model_validator(mode="after")
    def _check_idf(self) -> Self:
        check_given_idf(self, self)
        return self


def check_given_idf(weights: WeightOptions, counts: CountOptions) -> None:
    if weights.idf is not None and not (counts.vocabulary or counts.hash_buckets):
        raise ValueError("`idf` belongs to given columns. Add the `vocabulary` that it was fitted on.")


def terms_in_order(vocabulary: Iterable[str] | Mapping[str, int]) -> list[str]:
    """A given vocabulary's terms by column, or a ValueError that says why it has no such order."""
    terms = list(vocabulary)
    if not terms:
        raise ValueError("is empty. List at least one term.")
    if isinstance(vocabulary, Mapping):
        if missing := set(range(len(terms))).difference(vocabulary.values()):
            raise ValueError(f"has no term for column {min(missing)}. Number the terms from 0, with no gap.")
        return sorted(terms, key=vocabulary.__getitem__)
    seen: set[str] = set()
    for term in terms:
        if term in seen:
            raise ValueError(f"holds {quote(term)} twice. List each term once.")
        seen.add(term)
    return terms


def changed(settings: object, names: Iterable[str]) -> dict[str, Any]:
    """The named attributes of options or of a Vectorizer that are not at their defaults. `1` is not `1.0`."""
    pairs = ((name, getattr(settings, name), TextOptions.model_fields[name].default) for name in names)
    return {name: value for name, value, usual in pairs if type(value) is not type(usual) or value != usual}
