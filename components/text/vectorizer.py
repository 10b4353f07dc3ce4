"""The batch kernels as a scikit-learn estimator, and fitted vectorizers as config."""

import copy
import hashlib
import inspect
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from sparsefx.components.io import files
from sparsefx.components.runtime import private_apis
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, collecting_warnings, warn

from . import arrays, wordlists
from .batches import text_batches
from .counting import TermCounts, count_terms, move_columns, project
from .index import TermIndex
from .options import DEFAULT_PATTERN, TextOptions, TokenOptions, terms_in_order
from .support import why_slow
from .vocabulary import check_stop_words, given_vocabulary, merge, prune, refuse_empty, term_statistics
from .weighting import check_idf, check_idf_width, given_idf, inverse_frequencies, needs_idf, weigh


class UnfittedError(SparsefxValueError, NotFittedError):
    """A vectorizer was used before `fit`."""


class Vectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Texts to a sorted CSR matrix: int64 counts, or float64 weights.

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
        min_df: Drops the terms of fewer rows. An integer is a count, and a float a share.
        max_df: Drops the terms of more rows, likewise.
        max_features: Keeps this many of the commonest terms.
        vocabulary: The columns, in place of fitted ones: a list, a mapping of term to column, or a file.
        binary: Whether a term counts only once in a row.
        hash_buckets: This many hashed columns, in place of a vocabulary.
        weighting: "count", "tfidf" or "bm25".
        norm: For "tfidf", the norm that each row is scaled to: "l2", "l1" or None.
        use_idf: For "tfidf", whether to multiply by the idf.
        smooth_idf: For "tfidf", whether the idf counts one more row that holds every term.
        sublinear_tf: For "tfidf", whether a count `tf` becomes `1 + ln(tf)`.
        k1: For "bm25", how slowly the weight of a repeated term levels off.
        b: For "bm25", how much a row's length counts, from 0 to 1.
        idf: For "tfidf" on given columns, each one's idf: an array or a `.npy` file.

    Example:
        >>> vectorizer = Vectorizer()
        >>> vectorizer.fit_transform(["fig fig kiwi", "kiwi"]).toarray().tolist()
        [[2, 1], [0, 1]]
        >>> vectorizer.vocabulary_
        {'fig': 0, 'kiwi': 1}
    """

    _columns: dict[str, int] | None
    idf: Any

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
    ) -> None:
        # scikit-learn reads the parameters from the signature, and wants each stored as it was given.
        given = locals()
        for name in TextOptions.model_fields:
            setattr(self, name, given[name])

    @classmethod
    def from_sklearn(cls, fitted: CountVectorizer) -> Self:
        """A fitted twin of a Count- or TfidfVectorizer. It keeps the columns and idf, even if refitted.

        Args:
            fitted: A fitted CountVectorizer or TfidfVectorizer.
        """
        vectorizer = cls(**_sklearn_parameters(fitted))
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
        """`fit` and `transform`, in one pass over the texts.

        Args:
            raw_documents: An iterable, a Series or an Arrow array of texts. None and NaN are empty rows.
            y: Ignored. A scikit-learn Pipeline passes it.
        """
        return self._weigh(self._fit(raw_documents))

    def transform(self, raw_documents: Iterable[Any]) -> scipy.sparse.csr_matrix:
        """A row for each text. Terms outside the vocabulary are left out.

        Args:
            raw_documents: An iterable, a Series or an Arrow array of texts. None and NaN are empty rows.
        """
        if not self.__sklearn_is_fitted__():
            options = self._parse()
            has_columns = options.vocabulary is not None or options.hash_buckets is not None
            if not has_columns or (needs_idf(options) and self.idf is None):
                self._check_fitted()
            return Vectorizer.fit_transform(copy.copy(self), raw_documents)
        counted = _count(raw_documents, self._with_overrides(self._options))
        return self._weigh(_stack([self._project(part) for part in counted]))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The term of each column.

        Args:
            input_features: Ignored. A scikit-learn Pipeline passes it.
        """
        self._check_fitted()
        if self._terms is None:
            raise SparsefxValueError("Vectorizer: the columns of `hash_buckets` have no terms.")
        return np.array(arrays.to_strings(self._terms), object)

    def build_preprocessor(self) -> Callable[[str], str]:
        """The function from a text to the text that is split. A subclass may override it."""
        return self._twin("preprocessor", "lowercase", "strip_accents").build_preprocessor()

    def build_tokenizer(self) -> Callable[[str], list[str]]:
        """The function from a text to its words. A subclass may override it."""
        return self._twin("tokenizer", "token_pattern").build_tokenizer()

    def get_stop_words(self) -> frozenset[str] | None:
        """The words that are dropped, if any. A subclass may override it."""
        with collecting_warnings():
            options = self._parse()
        return None if options.stop_words is None else frozenset(wordlists.stop_words(options))

    def build_analyzer(self) -> Callable[[str], list[str]]:
        """The function from a text to its terms, made of the three above. A subclass may override it."""
        twin = self._twin("analyzer", "ngram_range")
        twin.preprocessor = self.build_preprocessor()
        if twin.analyzer == "word":
            twin.tokenizer, twin.stop_words = self.build_tokenizer(), self.get_stop_words()
        return twin.build_analyzer()

    def set_output(self, *, transform: str | None = None) -> Self:
        """Refuses a DataFrame, as TfidfVectorizer does.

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
        self._check_fitted()
        if self._terms is None:
            raise AttributeError("A Vectorizer with `hash_buckets` has no vocabulary_.")
        if self._columns is None:
            self._columns = {term: column for column, term in enumerate(arrays.to_strings(self._terms))}
        return self._columns

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_options")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError("This Vectorizer is not fitted yet. Call `fit` first.")

    def _twin(self, *names: str) -> CountVectorizer:
        return CountVectorizer(**{name: getattr(self, name) for name in names})

    def _with_overrides(self, options: TextOptions) -> TextOptions:
        """What a subclass's methods give, as options. They are not kept, since a lambda does not pickle."""
        changes: dict[str, Any] = {}
        if _overrides(self, Vectorizer, "build_analyzer"):
            changes = {name: field.default for name, field in TokenOptions.model_fields.items()}
            return options.model_copy(update=changes | {"analyzer": self.build_analyzer()})
        if _overrides(self, Vectorizer, "build_preprocessor") and not callable(options.analyzer):
            changes["preprocessor"] = self.build_preprocessor()
        if _overrides(self, Vectorizer, "build_tokenizer") and options.analyzer == "word":
            changes["tokenizer"] = self.build_tokenizer()
        if _overrides(self, Vectorizer, "get_stop_words") and options.analyzer == "word":
            changes["stop_words"] = tuple(sorted(self.get_stop_words() or ())) or None
        return options.model_copy(update=changes) if changes else options

    def _parse(self) -> TextOptions:
        given = _changed({name: getattr(self, name) for name in TextOptions.model_fields})
        if not isinstance(given.get("idf", ""), str | os.PathLike):
            # The options take only a file, but their checks of what goes with it apply to an array too.
            return TextOptions.parse(given | {"idf": "."}, "Vectorizer").model_copy(update={"idf": None})
        return TextOptions.parse(given, "Vectorizer")

    def _fit(self, texts: Any) -> scipy.sparse.csr_array:
        options = self._parse()
        if isinstance(options.stop_words, str) and options.stop_words != "english":
            options = options.model_copy(update={"stop_words": tuple(wordlists.stop_words(options))})
        stored, options = options, self._with_overrides(options)
        if reason := why_slow(options):
            warn(f"Vectorizer: {reason}, so texts take the slower exact path.", stacklevel=3)
        check_stop_words(options, "Vectorizer")
        terms = given_vocabulary(options)
        if terms is None and options.hash_buckets is None:
            terms, counts = _fit_columns(list(_count(texts, options)), options)
        else:
            index = None if terms is None else TermIndex.of(terms)
            counts = _stack([project(part, index, options) for part in _count(texts, options)])
        self.idf_ = self._fit_idf(counts, options)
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
        return scipy.sparse.csr_matrix(weigh(counts, self.idf_, self.mean_length_, self._options))


def _count(texts: Any, options: TextOptions) -> Iterator[TermCounts]:
    return (count_terms(batch, options) for batch in text_batches(texts, "Vectorizer"))


def _stack(parts: list[scipy.sparse.csr_array]) -> scipy.sparse.csr_array:
    return parts[0] if len(parts) == 1 else scipy.sparse.vstack(parts, "csr")


def _fit_columns(parts: list[TermCounts], options: TextOptions) -> tuple[pa.Array, scipy.sparse.csr_array]:
    statistics, positions = merge([term_statistics(part, options) for part in parts])
    kept = prune(statistics, options, "Vectorizer")
    if not len(kept):
        raise refuse_empty(len(statistics.terms), statistics.rows, options, "Vectorizer")
    kept = kept[arrays.sort_order(statistics.terms.take(kept))]
    columns = np.full(len(statistics.terms), -1, np.int32)
    columns[kept] = np.arange(len(kept))
    by_part = np.split(columns[positions], np.cumsum([len(part.terms) for part in parts])[:-1])
    moved = [
        move_columns(part.matrix, own, len(kept), options.binary)
        for part, own in zip(parts, by_part, strict=True)
    ]
    return statistics.terms.take(kept), _stack(moved)


def _changed(parameters: dict[str, Any]) -> dict[str, Any]:
    """Those that are not at their defaults. `1` is not `1.0`."""
    usual = {name: field.default for name, field in TextOptions.model_fields.items()}
    return {
        name: value
        for name, value in parameters.items()
        if type(value) is not type(usual[name]) or value != usual[name]
    }


def _overrides(own: Any, stock: type, *names: str) -> bool:
    return any(inspect.getattr_static(own, name) is not inspect.getattr_static(stock, name) for name in names)


def token_parameters(vectorizer: Any) -> dict[str, Any]:
    """Those of a scikit-learn vectorizer that decide a text's terms."""
    if callable(vectorizer.analyzer):
        return {"analyzer": vectorizer.analyzer}
    unused = [] if vectorizer.analyzer == "word" else ["stop_words", "token_pattern", "tokenizer"]
    return {name: getattr(vectorizer, name) for name in TokenOptions.model_fields if name not in unused}


def fitted_options(vectorizer: Vectorizer) -> TextOptions:
    """Those that it was fitted with, whatever was set on it since."""
    return vectorizer._options


def _sklearn_parameters(fitted: Any) -> dict[str, Any]:
    kind = type(fitted).__name__
    if not isinstance(fitted, CountVectorizer):
        raise SparsefxTypeError(f"Expected a fitted CountVectorizer or TfidfVectorizer, and got a {kind}.")
    is_tfidf = isinstance(fitted, TfidfVectorizer)
    stock = TfidfVectorizer if is_tfidf else CountVectorizer
    if not hasattr(fitted, "vocabulary_") or (is_tfidf and fitted.use_idf and not hasattr(fitted, "idf_")):
        raise UnfittedError(f"This {kind} is not fitted yet. Call its `fit` first.")
    if fitted.input != "content":
        raise SparsefxValueError(f"This {kind} reads files. Call `set_params(input='content')` on it first.")
    if _overrides(fitted, stock, "transform", *private_apis.SKLEARN_COUNTING):
        raise SparsefxTypeError(f"{kind} has a `transform` of its own, which cannot be repeated.")
    steps = ["build_analyzer", "build_preprocessor", "build_tokenizer", "get_stop_words", "decode"]
    if _overrides(fitted, stock, *steps, *private_apis.SKLEARN_NGRAMS):
        parameters = {"analyzer": fitted.build_analyzer()}
    else:
        parameters = token_parameters(fitted)
    parameters |= {"vocabulary": terms_in_order(fitted.vocabulary_), "binary": fitted.binary}
    if is_tfidf:
        parameters |= {
            name: getattr(fitted, name) for name in ("norm", "use_idf", "smooth_idf", "sublinear_tf")
        }
        parameters |= {
            "weighting": "tfidf",
            "idf": np.nan_to_num(fitted.idf_, posinf=0) if fitted.use_idf else None,
        }
    return parameters


def options_of(fitted: Any, folder: str) -> dict[str, Any]:
    """The keys of a `text` feature that repeat a fitted vectorizer, with its terms and idf in `folder`."""
    if not isinstance(fitted, Vectorizer):
        with collecting_warnings():  # The run itself says if it takes the slower path.
            fitted = Vectorizer.from_sklearn(fitted)
    fitted._check_fitted()
    if _overrides(fitted, Vectorizer, "transform"):
        raise SparsefxTypeError(
            f"{type(fitted).__name__} has a `transform` of its own, which cannot be repeated.\n"
            "  Override `build_analyzer` instead, or give its matrix to a `sparse` feature."
        )
    options = fitted._with_overrides(fitted._options)
    if options.weighting == "bm25":
        raise SparsefxValueError(
            "A config cannot hold the statistics of a Vectorizer with `weighting: bm25`.\n"
            "  Give the feature that weighting and `vocabulary`, and it fits them on `train`."
        )
    fitted_away = ("min_df", "max_df", "max_features", "vocabulary", "idf")
    keys = _changed({name: value for name, value in options if name not in fitted_away})
    keys = {name: list(value) if isinstance(value, tuple) else value for name, value in keys.items()}
    if fitted._terms is not None:
        keys["vocabulary"] = _store(folder, json.dumps(arrays.to_strings(fitted._terms)).encode(), "json")
    if fitted.idf_ is not None:
        file = io.BytesIO()
        np.save(file, fitted.idf_, allow_pickle=False)
        keys["idf"] = _store(folder, file.getvalue(), "npy")
    return keys


def _store(folder: str, data: bytes, extension: str) -> str:
    path = files.join(folder, f"{hashlib.sha256(data).hexdigest()[:32]}.{extension}")
    files.write_bytes(path, data)
    return path if files.is_url(path) else os.path.abspath(path)
