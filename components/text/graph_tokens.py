"""Texts as words or characters, in stock TensorFlow ops.

Rows are flat tensors with row splits, since ragged ops are slow to trace and to run. One row costs by the
number of ops, so RE2 does what it can, with classes that are spelled out from Python's tables. Strings are
only ever cut and joined: TensorFlow's encoder of code points replaces the noncharacters.
"""

from typing import NamedTuple

import numpy as np

from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import count_below, where

from . import characters, patterns
from .graph_lookup import lookup
from .options import TokenOptions
from .pattern_forms import CLOSE

_CUT = b"\xff"
"""No UTF-8 holds this byte, so it can mark where to cut a text."""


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


def split_characters(texts: Tensor) -> tuple[Spans, Tensor]:
    """The characters of texts, and their code points."""
    splits, codes = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8", errors="strict")
    sizes = count_below(np.array([0, 0x80, 0x800, 0x10000], np.int32) - 1, codes)
    return Spans(tf.strings.reduce_join(texts), offsets_of(sizes), splits), codes


def preprocess(texts: Tensor, options: TokenOptions) -> Tensor:
    """Lowercases texts and strips their accents, as the options ask. Anything but UTF-8 is an error."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", "strict")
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
    """Cuts some characters out, and joins their replacements with the stretches between them."""
    changing = np.zeros(characters.CODE_POINTS, bool)
    changing[list(replacements)] = True
    places, pieces, shape = tf.raw_ops.StringSplitV2(input=_marked(texts, _regex_class(changing)), sep=_CUT)
    ids = lookup(pieces, np.array(list(map(chr, replacements)), object))
    pieces = tf.where(ids < 0, pieces, tf.gather(np.array(["", *replacements.values()], object), ids + 1))
    return tf.strings.unsorted_segment_join(pieces, places[:, 0], shape[0])


def _marked(texts: Tensor, pattern: str) -> Tensor:
    return tf.strings.regex_replace(texts, pattern, _CUT + rb"\0" + _CUT)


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
    first = later = _regex_class(runs.members)
    if runs.takes_marks:
        later = f"(?:{first}|{_regex_class(characters.marks())}[{''.join(map(chr, characters.JOINERS))}]?)"
    marked = _marked(texts, first + later + ("*" if runs.shortest == 1 else "+"))
    whole = tf.strings.reduce_join(marked, 0, keepdims=True)
    words = tf.raw_ops.StringSplitV2(input=whole, sep=_CUT).values[1::2]
    splits = offsets_of((tf.strings.length(marked) - tf.strings.length(texts)) // 2)
    if runs.shortest <= 2:
        return words, splits
    # RE2 would compile the class once for each repeat.
    long = where(tf.strings.length(words, "UTF8_CHAR") >= runs.shortest)
    return tf.gather(words, long), count_below(long, splits)
