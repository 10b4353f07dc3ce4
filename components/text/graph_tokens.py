"""Texts as words or characters, in stock TensorFlow ops.

Rows are flat tensors with row splits, since ragged ops are slow to trace and to run. Strings are only
ever cut and joined: TensorFlow's encoder of code points replaces the noncharacters.
"""

from typing import NamedTuple

import numpy as np

from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import count_below, where

from . import characters, patterns
from .options import TokenOptions
from .pattern_forms import CLOSE


class Spans(NamedTuple):
    """Item i is the bytes of `data` from `starts[i]` up to `starts[i + 1]`. `splits` makes rows of items."""

    data: Tensor
    starts: Tensor
    splits: Tensor

    def cut(self, firsts: Tensor, stops: Tensor, less: int = 0) -> Tensor:
        """The strings of the items from each first up to its stop, less some bytes at the end."""
        begins = tf.gather(self.starts, firsts)
        lengths = tf.gather(self.starts, stops) - begins
        return tf.strings.substr(self.data, begins, lengths - less if less else lengths)


def offsets_of(lengths: Tensor) -> Tensor:
    return tf.pad(tf.cumsum(tf.cast(lengths, tf.int64)), [[1, 0]])


def rows_of(splits: Tensor, positions: Tensor) -> Tensor:
    return count_below(splits, positions + 1) - 1


def split_characters(texts: Tensor) -> tuple[Spans, Tensor]:
    """The characters of texts, and their code points. Anything but UTF-8 is an error."""
    splits, codes = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8", errors="strict")
    sizes = count_below(np.array([0, 0x80, 0x800, 0x10000], np.int32) - 1, codes)
    return Spans(tf.strings.reduce_join(texts), offsets_of(sizes), splits), codes


def preprocess(texts: Tensor, options: TokenOptions) -> Tensor:
    if options.lowercase:
        cased, ignorable = characters.sigma_context()
        skip = f"{_regex_class(ignorable)}*"
        final = f"({_regex_class(cased)}{skip})Σ({skip}(?:{_regex_class(~(cased | ignorable))}|\\z))"
        texts = tf.strings.lower(tf.strings.regex_replace(texts, final, r"\1ς\2"))
    if options.lowercase or options.strip_accents:
        texts = _replace(texts, characters.replacements(options.lowercase, options.strip_accents))
    if options.strip_accents == "ascii":
        texts = tf.strings.regex_replace(texts, r"[^\x00-\x7f]+", "")
    return texts


def _replace(texts: Tensor, replacements: dict[int, str]) -> Tensor:
    """Joins the replacements of some characters with the stretches between those."""
    text, codes = split_characters(texts)
    keys = tf.constant(np.array([*replacements, characters.CODE_POINTS], np.int32))
    entries = count_below(keys, codes)
    hits = where(tf.equal(tf.gather(keys, entries), codes))
    new = tf.gather(np.array(list(replacements.values()), object), tf.gather(entries, hits))
    between = text.cut(tf.pad(hits + 1, [[1, 0]]), tf.concat([hits, text.splits[-1:]], 0))
    data = tf.strings.reduce_join(tf.strings.join([between, tf.concat([new, [""]], 0)]))
    old_sizes = tf.gather(text.starts, hits + 1) - tf.gather(text.starts, hits)
    growth = offsets_of(tf.cast(tf.strings.length(new), tf.int64) - old_sizes)
    edges = tf.gather(text.starts, text.splits) + tf.gather(growth, count_below(hits, text.splits))
    return tf.strings.substr(data, edges[:-1], edges[1:] - edges[:-1])


def collapse_spaces(texts: Tensor) -> Tensor:
    return tf.strings.regex_replace(texts, _regex_class(characters.members_of(r"\s")) + "{2,}", " ")


def _regex_class(members: np.ndarray) -> str:
    pairs = characters.edges_of(members).reshape(-1, 2)
    return "[" + "".join(f"\\x{{{start:x}}}-\\x{{{stop - 1:x}}}" for start, stop in pairs) + "]"


def split_words(texts: Tensor, pattern: str) -> tuple[Tensor, Tensor]:
    """What `re.findall` finds in the texts, and its row splits."""
    runs = patterns.as_runs(pattern)
    if runs is not None and runs.check is None:
        return split_runs(texts, runs)
    translation = patterns.translate(pattern)
    text, codes = split_characters(texts)
    letters = tf.gather(translation.letters, count_below(translation.starts.astype(np.int32), codes + 1) - 1)
    firsts = text.splits[:-1]
    stand_ins = tf.strings.substr(tf.strings.reduce_join(letters), firsts, text.splits[1:] - firsts)
    marked = tf.strings.regex_replace(stand_ins, translation.pattern, translation.rewrite)
    marked_bytes = tf.io.decode_raw(tf.strings.reduce_join(marked), tf.uint8)
    marks = where(tf.cast(marked_bytes, tf.int32) <= CLOSE)
    edges = marks - tf.range(tf.size(marks, tf.int64))
    splits = count_below(marks[::2], offsets_of(tf.strings.length(marked)))
    return text.cut(edges[::2], edges[1::2]), splits


def split_runs(texts: Tensor, runs: patterns.Runs) -> tuple[Tensor, Tensor]:
    text, codes = split_characters(texts)
    rows = count_below(text.splits - 1, tf.range(tf.size(codes, tf.int64)))
    inside = _among(runs.members, codes)
    if runs.takes_marks:
        marks = _among(characters.marks(), codes)
        joiners = tf.cast((codes == characters.JOINERS[0]) | (codes == characters.JOINERS[1]), tf.int64)
        is_base = 1 - marks - joiners * tf.pad(marks, [[1, 0]])[:-1]
        # A mark is inside if the last character that is no mark is, and in the same row.
        base_rows = tf.pad(tf.gather(inside * rows, where(is_base)), [[1, 0]])
        inside = tf.cast(tf.gather(base_rows, tf.cumsum(is_base)) == rows, tf.int64)
    # Characters are in one run if they are neighbours with one tag: their row's number, or 0 if outside.
    tags = inside * rows
    changes = where(tf.not_equal(tf.pad(tags, [[1, 0]]), tf.pad(tags, [[0, 1]])))
    firsts, stops = changes[:-1], changes[1:]
    words = where(tf.gather(inside, firsts) * (stops - firsts) >= runs.shortest)
    firsts = tf.gather(firsts, words)
    return text.cut(firsts, tf.gather(stops, words)), count_below(firsts, text.splits)


def _among(members: np.ndarray, codes: Tensor) -> Tensor:
    """1 for each code point that is a member, and else 0."""
    return count_below(characters.edges_of(members).astype(np.int32) - 1, codes) % 2
