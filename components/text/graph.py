"""The twin of `counting` in stock TensorFlow ops. Any SavedModel can take it in."""

from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.runtime.graph_functions import traced_once, vector
from sparsefx.schemas.errors import SparsefxValueError

from . import characters, graph_tokens, patterns, wordlists
from .graph_lookup import Vocabulary, hash_columns, lookup, signed_hashes
from .graph_tokens import Spans, count_below, offsets_of, rows_of, where
from .options import CountOptions, TokenOptions
from .support import why_not_in_graph

__all__ = ["analyze", "analyze_tokens", "count_signed", "count_terms", "count_tokens", "lookup"]

# AutoGraph would spend seconds on rewriting functions that have no control flow on tensors.
_as_written = tf.autograph.experimental.do_not_convert
lookup = _as_written(lookup)


@_as_written
def analyze(texts: tf.Tensor, options: TokenOptions) -> tf.RaggedTensor:
    """The terms of each of a vector of texts, in the order of scikit-learn's analyzer."""
    return tf.RaggedTensor.from_row_splits(*_terms(texts, options), validate=False)


@_as_written
def analyze_tokens(tokens: tf.RaggedTensor, options: TokenOptions) -> tf.RaggedTensor:
    """The same for rows of words."""
    terms = _word_ngrams(tokens.values, tf.cast(tokens.row_splits, tf.int64), None, options)
    return tf.RaggedTensor.from_row_splits(*terms, validate=False)


@_as_written
def count_terms(texts: tf.Tensor, vocabulary: Vocabulary | None, options: CountOptions) -> tf.SparseTensor:
    """Ordered int64 counts `[batch, width]` over `vocabulary`, or, for None, over `hash_buckets`."""
    return _count(*_terms(texts, options), vocabulary, options)


@_as_written
def count_signed(texts: tf.Tensor, buckets: int, options: TokenOptions) -> tf.SparseTensor:
    """The same over `buckets`, where a term counts as 1 or -1, as with `alternate_sign`."""
    terms, splits = _terms(texts, options)
    hashes = signed_hashes(terms)
    rows = rows_of(splits, tf.range(tf.size(hashes, tf.int64)))
    cells, cell_of = tf.unique(rows * buckets + tf.abs(hashes) % buckets)
    sums = tf.math.unsorted_segment_sum(1 - 2 * tf.cast(hashes < 0, tf.int64), cell_of, tf.size(cells))
    return _matrix(cells, sums, splits, buckets)


@_as_written
def count_tokens(
    tokens: tf.RaggedTensor,
    known: tf.RaggedTensor | None,
    vocabulary: Vocabulary | None,
    options: CountOptions,
) -> tf.SparseTensor:
    """The same for rows of words. One that is not `known` is not counted, and no n-gram spans it."""
    splits = tf.cast(tokens.row_splits, tf.int64)
    return _count(
        *_word_ngrams(tokens.values, splits, None if known is None else known.values, options),
        vocabulary,
        options,
    )


def _terms(texts: tf.Tensor, options: TokenOptions) -> tuple[tf.Tensor, tf.Tensor]:
    if reason := why_not_in_graph(options):
        raise SparsefxValueError(f"A graph cannot repeat this setting: {reason}.")
    settings = {key: getattr(options, key) for key in TokenOptions.model_fields}
    settings["stop_words"] = tuple(wordlists.stop_words(options)) if options.analyzer == "word" else None
    return _split(tuple(settings.items()), tf.ensure_shape(tf.convert_to_tensor(texts, tf.string), [None]))


@traced_once(vector(tf.string))
def _split(settings: tuple[tuple[str, Any], ...], texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    options = TokenOptions.model_construct(**dict(settings))
    texts = graph_tokens.preprocess(texts, options)
    if options.analyzer == "word":
        return _word_ngrams(*graph_tokens.split_words(texts, str(options.token_pattern)), None, options)
    if options.analyzer == "char":
        text, _ = graph_tokens.split_characters(graph_tokens.collapse_spaces(texts))
        firsts, stops, splits = _windows(text.splits, options.ngram_range)
        return text.cut(firsts, stops), splits
    words, rows = graph_tokens.split_runs(texts, patterns.Runs(characters.members_of(r"\S")))
    padded, _ = graph_tokens.split_characters(tf.strings.join([" ", words, " "]))
    firsts, stops, splits = _windows(padded.splits, options.ngram_range, keep_short=True)
    return padded.cut(firsts, stops), tf.gather(splits, rows)


def _word_ngrams(
    words: tf.Tensor, splits: tf.Tensor, known: tf.Tensor | None, options: TokenOptions
) -> tuple[tf.Tensor, tf.Tensor]:
    if stop_words := wordlists.stop_words(options):
        wanted = lookup(words, stop_words) < 0
        kept = where(wanted if known is None else wanted | ~known)
        words, splits = tf.gather(words, kept), count_below(kept, splits)
        known = None if known is None else tf.gather(known, kept)
    if options.ngram_range == (1, 1) and known is None:
        return words, splits
    firsts, stops, term_splits = _windows(splits, options.ngram_range)
    if known is not None:
        unknowns = offsets_of(~known)
        whole = where(tf.equal(tf.gather(unknowns, firsts), tf.gather(unknowns, stops)))
        firsts, stops = tf.gather(firsts, whole), tf.gather(stops, whole)
        term_splits = count_below(whole, term_splits)
    text = Spans(
        tf.strings.reduce_join(words, separator=" "), offsets_of(tf.strings.length(words) + 1), splits
    )
    return text.cut(firsts, stops, less=1), term_splits


def _windows(
    splits: tf.Tensor, ngram_range: tuple[int, int], keep_short: bool = False
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Where each row's n-grams start and stop, the shorter first, and their row splits.

    With `keep_short`, a row that is shorter than every n-gram counts as one.
    """
    sizes = np.arange(ngram_range[0], ngram_range[1] + 1)
    starts, ends = splits[:-1, None], splits[1:, None]
    fewest = (sizes == sizes[0]).astype(np.int64) * keep_short
    counts = tf.maximum(ends - starts - (sizes - 1), fewest)
    cell_splits = offsets_of(tf.reshape(counts, [-1]))
    positions = tf.range(cell_splits[-1])
    cells = rows_of(cell_splits, positions)
    rows = cells // len(sizes)
    firsts = tf.gather(splits, rows) + positions - tf.gather(cell_splits, cells)
    stops = tf.minimum(firsts + tf.gather(sizes, cells % len(sizes)), tf.gather(splits, rows + 1))
    return firsts, stops, cell_splits[:: len(sizes)]


def _count(
    terms: tf.Tensor, splits: tf.Tensor, vocabulary: Vocabulary | None, options: CountOptions
) -> tf.SparseTensor:
    if vocabulary is None:
        assert options.hash_buckets is not None
        width, columns = options.hash_buckets, hash_columns(terms, options.hash_buckets)
    else:
        width = vocabulary.shape[0] if tf.is_tensor(vocabulary) else len(vocabulary)  # type: ignore[union-attr]
        width, columns = tf.size(vocabulary, tf.int64) if width is None else width, lookup(terms, vocabulary)
    indices, counts, rows = _count_columns(options.binary, columns, splits, width)
    return tf.SparseTensor(indices, counts, tf.stack([rows, width]))


@traced_once(vector(tf.int64), vector(tf.int64), tf.TensorSpec([], tf.int64))
def _count_columns(
    binary: bool, columns: tf.Tensor, splits: tf.Tensor, width: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    found = where(columns >= 0)
    cells, _, counts = tf.unique_with_counts(
        rows_of(splits, found) * width + tf.gather(columns, found), tf.int64
    )
    matrix = _matrix(cells, tf.ones_like(counts) if binary else counts, splits, width)
    return matrix.indices, matrix.values, matrix.dense_shape[0]


def _matrix(
    cells: tf.Tensor, values: tf.Tensor, splits: tf.Tensor, width: tf.Tensor | int
) -> tf.SparseTensor:
    """From distinct cells, numbered row by row, in any order."""
    negated, order = tf.math.top_k(-cells, tf.size(cells))
    cells = -negated
    return tf.SparseTensor(
        tf.stack([cells // width, cells % width], axis=1),
        tf.gather(values, order),
        tf.stack([tf.size(splits, tf.int64) - 1, width]),
    )
