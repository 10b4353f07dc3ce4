"""The twin of `counting` in stock TensorFlow ops. Any SavedModel can take it in."""

from typing import Any, NamedTuple

import numpy as np

from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import count_below, traced_once, vector, where
from sparsefx.schemas.errors import SparsefxValueError

from . import characters, graph_tokens, patterns, wordlists
from .graph_lookup import lookup, signed_hashes
from .graph_tokens import Spans, offsets_of
from .options import TokenOptions


class Terms(NamedTuple):
    """Row i is `values[splits[i] : splits[i + 1]]`."""

    values: Tensor
    splits: Tensor


def analyze(texts: Tensor, options: TokenOptions) -> Terms:
    """The terms of each of a vector of texts, in the order of scikit-learn's analyzer."""
    if reason := patterns.why_not_in_graph(options):
        raise SparsefxValueError(f"A graph cannot repeat this setting: {reason}.")
    settings = {key: getattr(options, key) for key in TokenOptions.model_fields}
    settings["stop_words"] = tuple(wordlists.stop_words(options)) if options.analyzer == "word" else None
    texts = tf.ensure_shape(tf.convert_to_tensor(texts, tf.string), [None])
    return Terms(*_split(tuple(settings.items()), texts))


@traced_once(vector("string"))
def _split(settings: tuple[tuple[str, Any], ...], texts: Tensor) -> tuple[Tensor, Tensor]:
    options = TokenOptions.model_construct(**dict(settings))
    texts = graph_tokens.preprocess(texts, options)
    if options.analyzer == "word":
        return word_ngrams(*graph_tokens.split_words(texts, str(options.token_pattern)), None, options)
    if options.analyzer == "char":
        text, _ = graph_tokens.split_characters(graph_tokens.collapse_spaces(texts))
        firsts, stops, splits = _windows(text.splits, options.ngram_range)
        return text.cut(firsts, stops), splits
    words, rows = graph_tokens.split_runs(texts, patterns.Runs(characters.members_of(r"\S")))
    padded, _ = graph_tokens.split_characters(tf.strings.join([" ", words, " "]))
    firsts, stops, splits = _windows(padded.splits, options.ngram_range, keep_short=True)
    return padded.cut(firsts, stops), tf.gather(splits, rows)


def word_ngrams(words: Tensor, splits: Tensor, known: Tensor | None, options: TokenOptions) -> Terms:
    """The n-grams of rows of words. A word that is not `known` is left out, and no n-gram spans it."""
    if stop_words := wordlists.stop_words(options):
        wanted = lookup(words, np.array(stop_words, object)) < 0
        kept = where(wanted if known is None else wanted | ~known)
        words, splits = tf.gather(words, kept), count_below(kept, splits)
        known = None if known is None else tf.gather(known, kept)
    if options.ngram_range == (1, 1) and known is None:
        return Terms(words, splits)
    firsts, stops, term_splits = _windows(splits, options.ngram_range)
    if known is not None:
        unknowns = offsets_of(~known)
        whole = where(tf.equal(tf.gather(unknowns, firsts), tf.gather(unknowns, stops)))
        firsts, stops = tf.gather(firsts, whole), tf.gather(stops, whole)
        term_splits = count_below(whole, term_splits)
    text = Spans(
        tf.strings.reduce_join(words, separator=" "), offsets_of(tf.strings.length(words) + 1), splits
    )
    return Terms(text.cut(firsts, stops, less=1), term_splits)


def _windows(
    splits: Tensor, ngram_range: tuple[int, int], keep_short: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """Where each row's n-grams start and stop, the shorter first, and their row splits.

    With `keep_short`, a row that is shorter than every n-gram counts as one.
    """
    sizes = np.arange(ngram_range[0], ngram_range[1] + 1)
    starts, ends = splits[:-1, None], splits[1:, None]
    fewest = (sizes == sizes[0]).astype(np.int64) * keep_short
    counts = tf.maximum(ends - starts - (sizes - 1), fewest)
    cell_splits = offsets_of(tf.reshape(counts, [-1]))
    positions = tf.range(cell_splits[-1])
    cells = count_below(cell_splits, positions + 1) - 1
    rows = cells // len(sizes)
    firsts = tf.gather(splits, rows) + positions - tf.gather(cell_splits, cells)
    stops = tf.minimum(firsts + tf.gather(sizes, cells % len(sizes)), tf.gather(splits, rows + 1))
    return firsts, stops, cell_splits[:: len(sizes)]


def count_columns(columns: Tensor, splits: Tensor, width: int, binary: bool, weights: Tensor = ()) -> Tensor:
    """Ordered int64 counts `[batch, width]`, from rows of columns in which -1 is none."""
    # The op passes over the column `width`, and refuses an empty batch, so it gets one more row.
    indices, counts, _ = tf.raw_ops.RaggedCountSparseOutput(
        splits=tf.pad(splits, [[0, 1]], "SYMMETRIC"),
        values=columns % (width + 1),
        weights=tf.convert_to_tensor(weights, tf.int64),
        binary_output=binary,
        maxlength=width,
    )
    return tf.SparseTensor(indices, counts, tf.stack([tf.size(splits, tf.int64) - 1, width]))


def count_signed(terms: Terms, buckets: int) -> Tensor:
    """Hashed counts in which a term counts as 1 or -1, as with HashingVectorizer's `alternate_sign`."""
    hashes = signed_hashes(terms.values)
    signs = 1 - 2 * tf.cast(hashes < 0, tf.int64)
    return count_columns(tf.abs(hashes) % buckets, terms.splits, buckets, False, signs)
