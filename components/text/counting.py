"""A batch of texts as counts: first over the batch's own terms, then over a feature's columns."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from sparsefx.components.columns.arrays import is_list, offsets_of, unnest

from . import arrays, characters, patterns, tokens, wordlists
from .index import TermIndex
from .ngrams import ngrams, padded_ngrams
from .options import CountOptions, TokenOptions
from .tokens import Tokens


@dataclasses.dataclass(frozen=True)
class TermCounts:
    """One batch's distinct terms, and how often each row holds each. A row's entries are in any order."""

    terms: pa.LargeStringArray
    matrix: scipy.sparse.csr_array


def count_terms(texts: pa.Array, options: TokenOptions) -> TermCounts:
    """The counts of each text's terms. A null is an empty row.

    A row may also be a list of words. A null word is not counted, and no n-gram spans it.
    """
    if options.analyzer != "char_wb" or is_list(texts.type):
        return count(_terms(texts, options))
    words, grams = _words_and_grams(texts, options)
    return TermCounts(grams.terms, count(words).matrix @ count(grams).matrix)


def count_with(analyzer: Callable[[Any], Iterable[str]], documents: Iterable[Any]) -> TermCounts:
    """The counts of documents that only Python can read."""
    return count(tokens.split_by(analyzer, documents, "analyzer"))


def analyze(texts: pa.Array, options: TokenOptions) -> pa.LargeListArray:
    """The terms of each text or list of words, in the order of scikit-learn's analyzer."""
    rows = _terms(texts, options)
    return pa.LargeListArray.from_arrays(rows.offsets, rows.terms.take(rows.ids))


def project(
    counts: TermCounts, vocabulary: TermIndex | None, options: CountOptions
) -> scipy.sparse.csr_array:
    """Sorted int64 counts over the columns of `vocabulary`, or, for None, of `hash_buckets`."""
    if vocabulary is None:
        columns = hash_columns(counts.terms, width := options.hash_buckets or 0)
    else:
        columns, width = vocabulary.find(counts.terms), len(vocabulary.terms)
    return move_columns(counts.matrix, columns, width, options.binary)


def hash_columns(terms: pa.LargeStringArray, buckets: int) -> np.ndarray:
    """HashingVectorizer's column for each term."""
    return abs(np.fromiter(map(mmh3.hash, arrays.to_bytes(terms)), np.int64, len(terms))) % buckets


def move_columns(
    matrix: scipy.sparse.csr_array, columns: np.ndarray, width: int, binary: bool
) -> scipy.sparse.csr_array:
    """A sorted matrix in which column i is added to `columns[i]`, or dropped if that is -1."""
    indices, counts, offsets = columns.astype(np.int32).take(matrix.indices), matrix.data, matrix.indptr
    if columns.min(initial=0) < 0:
        kept = np.flatnonzero(indices >= 0)
        indices, counts, offsets = indices.take(kept), counts.take(kept), np.searchsorted(kept, offsets)
    moved = _matrix(counts.astype(np.int64), indices, offsets, width)
    if binary:
        moved.data.fill(1)
    return moved


def _terms(texts: pa.Array, options: TokenOptions) -> Tokens:
    if is_list(texts.type):
        offsets, words = unnest(texts)
        return _word_ngrams(Tokens(*arrays.encode(words.cast(pa.large_string())), offsets), options)
    if callable(options.analyzer):
        return _empty_nulls(
            tokens.split_by(options.analyzer, arrays.to_strings(_present(texts)), "analyzer"), texts
        )
    if options.analyzer == "char_wb":
        words, grams = _words_and_grams(texts, options)
        lengths = np.diff(grams.offsets)[words.ids]
        ids = grams.ids[arrays.ranges(grams.offsets[words.ids], lengths)]
        return Tokens(grams.terms, ids, offsets_of(lengths)[words.offsets])
    prepared = tokens.preprocess(_present(texts), options)
    if options.analyzer == "char":
        letters = tokens.split_characters(tokens.collapse_spaces(prepared))
        return ngrams(_empty_nulls(letters, texts), options.ngram_range, "")
    return _word_ngrams(_empty_nulls(tokens.split_words(prepared, options), texts), options)


def _words_and_grams(texts: pa.Array, options: TokenOptions) -> tuple[Tokens, Tokens]:
    prepared = tokens.preprocess(_present(texts), options)
    words = _empty_nulls(tokens.split_runs(prepared, patterns.Runs(characters.members_of(r"\S"))), texts)
    return words, padded_ngrams(words.terms, options.ngram_range)


def _word_ngrams(words: Tokens, options: TokenOptions) -> Tokens:
    if stop_words := wordlists.stop_words(options):
        stopped = pc.is_in(words.terms, arrays.from_strings(stop_words))
        words = words.keep(~stopped.to_numpy(zero_copy_only=False))
    return ngrams(words, options.ngram_range, " ")


def _present(texts: pa.Array) -> pa.LargeStringArray:
    """The texts that are not null. An empty text would not do for a null, since it can have terms."""
    return arrays.plain(texts.drop_null() if texts.null_count else texts)


def _empty_nulls(present: Tokens, texts: pa.Array) -> Tokens:
    if not texts.null_count:
        return present
    rows = offsets_of(texts.is_valid().to_numpy(zero_copy_only=False))
    return Tokens(present.terms, present.ids, present.offsets[rows])


def count(found: Tokens) -> TermCounts:
    ones = np.ones(len(found.ids), np.int64)
    return TermCounts(found.terms, _matrix(ones, found.ids.copy(), found.offsets, len(found.terms)))


def _matrix(
    counts: np.ndarray, indices: np.ndarray, offsets: np.ndarray, width: int
) -> scipy.sparse.csr_array:
    """Sorts each row and adds up its duplicates, in the arrays that it is given."""
    offsets = offsets.astype(np.int32 if len(indices) < 2**31 else np.int64)
    matrix = scipy.sparse.csr_array((counts, indices, offsets), shape=(len(offsets) - 1, width))
    matrix.sum_duplicates()
    return matrix
