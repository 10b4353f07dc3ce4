"""The batch kernels as a scikit-learn estimator."""

import codecs
import contextlib
import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer

from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings, quote, warn

from . import arrays, wordlists
from .analyzers import AnalyzerMixin
from .counting import TermCounts, move_columns, project
from .from_sklearn import UnfittedError, overrides, sklearn_parameters
from .index import TermIndex
from .options import DEFAULT_PATTERN, TextOptions, changed
from .patterns import why_slow
from .vocabulary import check_stop_words, given_vocabulary, merge, prune, refuse_empty, term_statistics
from .weighting import Weigh, check_idf, check_idf_width, given_idf, inverse_frequencies, needs_idf

_OWN_PARAMETERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "dtype": (lambda x: np.dtype(x).kind in "biufc", "a type of numbers, such as `np.float32`"),
    "input": (lambda x: x in ("content", "file", "filename"), "one of content, file, filename"),
    "encoding": (codecs.lookup, "the name of an encoding, such as utf-8 or cp1252"),
    "decode_error": (lambda x: x in ("strict", "ignore", "replace"), "one of strict, ignore, replace"),
}
"""The parameters that a `text` feature lacks, each with its test and what to give instead."""


class _Given(NamedTuple):
    """What was read from a `vocabulary` before any fit."""

    vocabulary: Any
    columns: dict[str, int]


class Vectorizer(AnalyzerMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns texts into a CSR matrix of int64 counts, or of float64 TF-IDF or BM25 weights.

    It takes the options of a `text` feature, which are mostly CountVectorizer's and TfidfTransformer's.

    Args:
        analyzer: "word", "char" or "char_wb", or a function from a text to its terms.
        ngram_range: The shortest and the longest n-gram.
        lowercase: Whether to lowercase first.
        strip_accents: "unicode" drops combining marks, and "ascii" all but ASCII. It can be a function.
        token_pattern: The regular expression of a word.
        stop_words: "english", a list of words, or a file of them.
        tokenizer: A function from a text to its words, in place of `token_pattern`.
        preprocessor: A function from a text to a text, in place of `lowercase` and `strip_accents`.
        min_df: Drops the terms that are in fewer rows than this. An integer is a count, and a float a share.
        max_df: Drops the terms that are in more rows than this. An integer is a count, and a float a share.
        max_features: Keeps this many of the commonest terms.
        vocabulary: The columns, in place of fitted ones: a list, a mapping of term to column, or a file.
        binary: Whether a term counts only once in a row.
        hash_buckets: Hashes terms to this many columns, as HashingVectorizer does, and keeps no vocabulary.
        weighting: "count", "tfidf" or "bm25".
        norm: For "tfidf", the norm that each row is scaled to: "l2", "l1" or None.
        use_idf: For "tfidf", whether to multiply by the idf.
        smooth_idf: For "tfidf", whether the idf counts one more row that holds every term.
        sublinear_tf: For "tfidf", whether a count `tf` becomes `1 + ln(tf)`.
        k1: For "bm25", how slowly the weight of a repeated term levels off.
        b: For "bm25", how much a row's length counts, from 0 to 1.
        idf: For "tfidf" with a `vocabulary` or `hash_buckets`, each column's idf: an array or a `.npy` file.
        dtype: The matrix's type, in place of int64 or float64.
        input: "content" for texts, "filename" for paths of files, or "file" for open files.
        encoding: The encoding of bytes and files.
        decode_error: What to do with bytes that are not valid in `encoding`: "strict", "ignore" or "replace".

    Examples:
        >>> vectorizer = Vectorizer()
        >>> vectorizer.fit_transform(["fig fig kiwi", "kiwi"]).toarray().tolist()
        [[2, 1], [0, 1]]
        >>> vectorizer.vocabulary_
        {'fig': 0, 'kiwi': 1}
    """

    _columns: dict[str, int] | None
    idf: Any
    vocabulary: Any
    # A vectorizer that an earlier release pickled lacks these two attributes.
    dtype: Any = None
    _given: _Given | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        # scikit-learn would wrap a subclass's `transform` to give a DataFrame, which cannot be sparse.
        super().__init_subclass__(**{"auto_wrap_output_keys": None} | options)

    def __init__(
        self,
        *,
        analyzer: str | Callable[[str], Any] = "word",
        ngram_range: Sequence[int] = (1, 1),
        lowercase: bool = True,
        strip_accents: str | Callable[[str], str] | None = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        stop_words: Any = None,
        tokenizer: Callable[[str], Any] | None = None,
        preprocessor: Callable[[str], str] | None = None,
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        hash_buckets: int | None = None,
        weighting: str = "count",
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        k1: float = 1.2,
        b: float = 0.75,
        idf: Any = None,
        dtype: Any = None,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
    ) -> None:
        # scikit-learn reads the parameters from the signature, and wants each stored as it was given.
        given = locals()
        for name in (*TextOptions.model_fields, *_OWN_PARAMETERS):
            setattr(self, name, given[name])

    @classmethod
    def from_sklearn(cls, fitted: CountVectorizer) -> Self:
        """Makes a fitted twin of a scikit-learn vectorizer. It keeps the columns and idf, even if refitted.

        Args:
            fitted: A fitted CountVectorizer or TfidfVectorizer.
        """
        vectorizer = cls(**sklearn_parameters(fitted))
        vectorizer.fit([])
        return vectorizer

    def fit(self, raw_documents: Iterable[Any], y: Any = None) -> Self:
        """Learns the vocabulary and the statistics of the weighting.

        Args:
            raw_documents: An iterable, a Series or an Arrow array of texts. None and NaN are empty rows.
            y: Ignored. A scikit-learn Pipeline passes it.
        """
        self._fit(raw_documents)
        return self

    def fit_transform(self, raw_documents: Iterable[Any], y: Any = None) -> scipy.sparse.csr_matrix:
        """Fits the texts and returns their matrix, in one pass over them.

        Args:
            raw_documents: An iterable, a Series or an Arrow array of texts. None and NaN are empty rows.
            y: Ignored. A scikit-learn Pipeline passes it.
        """
        return self._weigh(self._fit(raw_documents))

    def transform(self, raw_documents: Iterable[Any]) -> scipy.sparse.csr_matrix:
        """Returns a matrix with a row for each text. Terms outside the vocabulary are left out.

        Args:
            raw_documents: An iterable, a Series or an Arrow array of texts. None and NaN are empty rows.
        """
        if not self.__sklearn_is_fitted__():
            options = self._parse()
            has_columns = options.vocabulary is not None or options.hash_buckets is not None
            if not has_columns or (needs_idf(options) and self.idf is None):
                self._check_fitted()
            return Vectorizer.fit_transform(copy.copy(self), raw_documents)
        counted = self._count(raw_documents, self._with_overrides(self._options))
        return self._weigh(_stack([self._project(part) for part in counted]))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Returns the term of each column. With a given `vocabulary`, it needs no fit.

        Args:
            input_features: Ignored. A scikit-learn Pipeline passes it.
        """
        if not self.__sklearn_is_fitted__():
            return np.array(list(self.vocabulary_), object)
        if self._terms is None:
            raise SparsefxValueError("Vectorizer: the columns of `hash_buckets` have no terms.")
        return np.array(arrays.to_strings(self._terms), object)

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """Returns, for each row, the terms whose columns are not zero.

        Args:
            X: A sparse or dense matrix, as `transform` gives it.
        """
        terms = self.get_feature_names_out()
        matrix = scipy.sparse.csr_array(X if scipy.sparse.issparse(X) else np.asarray(X), copy=True)
        if matrix.ndim != 2 or matrix.shape[1] > len(terms):
            raise SparsefxValueError(
                f"Vectorizer: the matrix has the shape {matrix.shape}, and there are {len(terms):,} terms.\n"
                "  Pass rows that its `transform` gave."
            )
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return np.split(terms[matrix.indices].astype(str), matrix.indptr[1:])[:-1]

    def set_output(self, *, transform: str | None = None) -> Self:
        """Refuses any output but the default, since a DataFrame cannot hold the sparse matrix.

        Args:
            transform: None or "default".
        """
        if transform not in (None, "default"):
            raise SparsefxValueError(
                f"Vectorizer: a {transform} table cannot hold its sparse matrix.\n"
                "  Call `set_output` on the other steps alone."
            )
        return self

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each term."""
        if not self.__sklearn_is_fitted__() and self.vocabulary is not None:
            return self._given_columns()
        self._check_fitted()
        if self._terms is None:
            raise AttributeError("A Vectorizer with `hash_buckets` has no vocabulary_.")
        if self._columns is None:
            self._columns = {term: column for column, term in enumerate(arrays.to_strings(self._terms))}
        return self._columns

    @property
    def fixed_vocabulary_(self) -> bool:
        """Whether the terms were given, and not fitted."""
        return (self._options if self.__sklearn_is_fitted__() else self).vocabulary is not None

    @property
    def idf_(self) -> np.ndarray | None:
        """Each column's idf, or None if the weighting has none. Once the columns are known, it can be set."""
        self._check_fitted()
        return self.__dict__["idf_"]

    @idf_.setter
    def idf_(self, idf: Any) -> None:
        options = self._options if self.__sklearn_is_fitted__() else self._parse()
        if not needs_idf(options):
            raise SparsefxValueError(
                "Vectorizer: its weighting has no idf.\n  Use `weighting='tfidf'` with `use_idf`."
            )
        if not self.__sklearn_is_fitted__() and (
            options.weighting == "bm25" or not (options.vocabulary or options.hash_buckets)
        ):
            raise UnfittedError(
                "Vectorizer: an idf belongs to columns.\n  Fit it, or give TF-IDF a `vocabulary`."
            )
        idf = check_idf(np.asarray(idf), options.hash_buckets or len(self.vocabulary_), "Vectorizer: `idf_`")
        if not self.__sklearn_is_fitted__():
            self._fit([])
        self.__dict__["idf_"] = idf

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_options")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError("This Vectorizer is not fitted yet. Call `fit` first.")

    def _given_columns(self) -> dict[str, int]:
        if self._given is None or self._given.vocabulary is not self.vocabulary:
            with collecting_warnings():
                terms = given_vocabulary(TextOptions.parse(self._options_given(), "Vectorizer"))
            self._given = _Given(
                self.vocabulary, {term: i for i, term in enumerate(arrays.to_strings(terms))}
            )
        return self._given.columns

    def _options_given(self) -> dict[str, Any]:
        """The parameters that were changed. An array as `idf` becomes a path, as the options need."""
        given = changed(self, TextOptions.model_fields)
        return given if isinstance(given.get("idf", ""), str | os.PathLike) else given | {"idf": "."}

    def _parse(self) -> TextOptions:
        for name, (is_valid, wanted) in _OWN_PARAMETERS.items():
            given = getattr(self, name)
            with contextlib.suppress(LookupError, TypeError, ValueError):
                if is_valid(given):
                    continue
            raise SparsefxValueError(f"Vectorizer: `{name}` is {quote(given)}.\n  Give {wanted}.")
        # An iterator can be read only once.
        once = {"vocabulary": self._given_columns()} if isinstance(self.vocabulary, Iterator) else {}
        options = TextOptions.parse(self._options_given() | once, "Vectorizer")
        is_file = isinstance(self.idf, str | os.PathLike)
        return options if is_file else options.model_copy(update={"idf": None})

    def _fit(self, texts: Any) -> scipy.sparse.csr_array:
        options = self._parse()
        if options.stop_words_file:
            options = options.model_copy(update={"stop_words": tuple(wordlists.stop_words(options))})
        stored, options = options, self._with_overrides(options)
        if reason := why_slow(options):
            warn(f"Vectorizer: {reason}, so texts take the slower exact path.", stacklevel=3)
        check_stop_words(options, "Vectorizer")
        if self.dtype is not None and self._dtype(options).kind != np.dtype(self.dtype).kind:
            warn(
                f"Vectorizer: weights are float64, not {np.dtype(self.dtype)}. Give `dtype` a float type.",
                stacklevel=3,
            )
        terms = given_vocabulary(options)
        if terms is None and options.hash_buckets is None:
            terms, counts = _fit_columns(list(self._count(texts, options)), options)
        else:
            index = None if terms is None else TermIndex.of(terms)
            counts = _stack([project(part, index, options) for part in self._count(texts, options)])
        self.__dict__["idf_"] = self._fit_idf(counts, options)
        self.mean_length_ = counts.data.sum() / max(counts.shape[0], 1)
        self._terms, self._options = terms, stored
        self._columns = None
        return counts

    def _fit_idf(self, counts: scipy.sparse.csr_array, options: TextOptions) -> np.ndarray | None:
        rows, width = counts.shape
        if options.idf is not None:
            return given_idf(options, width)
        if self.idf is not None:
            return check_idf(np.asarray(self.idf), width, "Vectorizer: `idf`")
        if not needs_idf(options):
            return None
        check_idf_width(width, "Vectorizer")
        return inverse_frequencies(np.bincount(counts.indices, minlength=width), rows, options)

    def _project(self, counts: TermCounts) -> scipy.sparse.csr_array:
        if self._terms is None:
            return project(counts, None, self._options)
        if len(counts.terms) > len(self._terms) // 20:
            return project(counts, TermIndex.of(self._terms), self._options)
        # For a few terms, an index of the whole vocabulary would cost far more than it saves.
        find = self.vocabulary_.get
        columns = np.array([find(term, -1) for term in arrays.to_strings(counts.terms)], np.int32)
        return move_columns(counts.matrix, columns, len(self._terms), self._options.binary)

    def _weigh(self, counts: scipy.sparse.csr_array) -> scipy.sparse.csr_matrix:
        weights = Weigh(self._options, self.idf_, self.mean_length_).batch(counts)
        return scipy.sparse.csr_matrix(weights, dtype=self._dtype(self._options))

    def _dtype(self, options: TextOptions) -> np.dtype:
        if options.weighting == "count":
            return np.dtype(np.int64 if self.dtype is None else self.dtype)
        return np.dtype(np.float32 if np.dtype(self.dtype) in (np.float32, np.float16) else np.float64)


def _stack(parts: list[scipy.sparse.csr_array]) -> scipy.sparse.csr_array:
    return parts[0] if len(parts) == 1 else scipy.sparse.vstack(parts, "csr")


def _fit_columns(parts: list[TermCounts], options: TextOptions) -> tuple[pa.Array, scipy.sparse.csr_array]:
    """The vocabulary of batches that are all in memory, and their counts over it."""
    statistics, positions = merge([term_statistics(part, options) for part in parts])
    kept = prune(statistics, options, "Vectorizer")
    if not len(kept):
        raise refuse_empty(len(statistics.terms), statistics.rows, options, "Vectorizer")
    kept = kept[arrays.sort_order(statistics.terms.take(kept))]
    columns = np.full(len(statistics.terms), -1, np.int32)
    columns[kept] = np.arange(len(kept))
    by_part = np.split(columns[positions], np.cumsum([len(part.terms) for part in parts])[:-1])
    moved = [
        move_columns(part.matrix, places, len(kept), options.binary)
        for part, places in zip(parts, by_part, strict=True)
    ]
    return statistics.terms.take(kept), _stack(moved)


def fitted_options(vectorizer: Vectorizer) -> TextOptions:
    """The options that a vectorizer was fitted with, not any set since, and what its subclass overrides."""
    vectorizer._check_fitted()
    if vectorizer.input != "content":
        raise SparsefxValueError(
            "This Vectorizer reads files. Call `set_params(input='content')` on it first."
        )
    if overrides(vectorizer, AnalyzerMixin, "decode"):
        raise SparsefxValueError(
            f"{type(vectorizer).__name__} has a `decode` of its own, which cannot be repeated.\n"
            "  Override `build_preprocessor` instead."
        )
    return vectorizer._with_overrides(vectorizer._options)
