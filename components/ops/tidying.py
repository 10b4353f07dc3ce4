"""The op that gives a word one spelling: without spaces around it, and in Unicode's composed form.

TensorFlow cannot normalize, so both methods join neighbours by a table. That undoes the decomposed form.
"""

import dataclasses
import functools
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.gaps import SPACE
from sparsefx.components.columns.numerals import matches
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import count_below, traced_once, vector, where

_AROUND = f"^{SPACE}+|{SPACE}+$"
_ROUNDS = 3
"""The most combining marks that are joined to one character."""
_KOREAN_SYLLABLES = range(0xAC00, 0xD7A4)


@functools.cache
def _pairs() -> dict[str, str]:
    """The pairs of neighbouring characters that compose, each with the character that they make."""
    pairs = {}
    for letter in map(chr, [*range(0xC0, 0x3100), *range(0x11000, 0x12000)]):
        if len(parts := unicodedata.decomposition(letter).split()) == 2 and "<" not in parts[0]:
            pairs["".join(chr(int(part, 16)) for part in parts)] = letter
    for letter in map(chr, _KOREAN_SYLLABLES):
        sounds = unicodedata.normalize("NFD", letter)
        pairs[unicodedata.normalize("NFC", sounds[:-1]) + sounds[-1]] = letter
    return {pair: letter for pair, letter in pairs.items() if unicodedata.is_normalized("NFC", letter)}


@functools.cache
def _decomposed() -> str:
    """Matches a whole string that may hold such neighbours, and no noncharacter, which TensorFlow loses."""
    ends = "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
    others = f"[^\ufdd0-\ufdef{ends}]*"
    return f"^{others}[{''.join(sorted({pair[1] for pair in _pairs()}))}]{others}$"


@dataclasses.dataclass(frozen=True)
class Tidy:
    """Trims the spaces around each string, and composes its characters."""

    trims: bool = True
    composes: bool = True

    def batch(self, texts: pa.Array) -> pa.Array:
        texts = pc.replace_substring_regex(texts, _AROUND, "") if self.trims else texts
        if not self.composes or pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
            return texts
        has_marks = matches(texts, _decomposed())
        composed = pa.array(map(_compose, texts.filter(has_marks).to_pylist()), texts.type)
        return pc.replace_with_mask(texts, has_marks, composed)

    def graph(self, texts: Tensor) -> Tensor:
        texts = tf.strings.regex_replace(texts, _AROUND, "") if self.trims else texts
        return tf.ensure_shape(_composed_in_graph(None, texts), texts.shape) if self.composes else texts


def _compose(text: str) -> str:
    letters = [""]
    for letter in text:
        letters[-1:] = _pairs().get(letters[-1] + letter) or [letters[-1], letter]
    return "".join(letters)


@traced_once(vector("string"))
def _composed_in_graph(_: None, texts: Tensor) -> Tensor:
    places = tf.where(tf.strings.regex_full_match(texts, _decomposed()))
    table = sorted((ord(pair[0]) << 21 | ord(pair[1]), ord(letter)) for pair, letter in _pairs().items())
    keys, joined = map(tf.constant, np.array([*table, (1 << 62, 0)]).T)

    def join_once(rows: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        pairs = tf.where(rows[:-1] == rows[1:], codes[:-1] * (1 << 21) + codes[1:], np.int64(0))
        entries = count_below(keys, pairs)
        joins = tf.gather(keys, entries) == pairs
        codes = tf.concat([tf.where(joins, tf.gather(joined, entries), codes[:-1]), codes[-1:]], 0)
        kept = where(~tf.pad(joins, [[1, 0]]))
        return tf.gather(rows, kept), tf.gather(codes, kept)

    def composed() -> Tensor:
        splits, codes = tf.raw_ops.UnicodeDecode(input=tf.gather_nd(texts, places), input_encoding="UTF-8")
        start = count_below(splits, tf.range(1, splits[-1] + 1)), tf.cast(codes, tf.int64)
        shapes = (tf.TensorShape([None]),) * 2
        rows, codes = tf.while_loop(lambda *_: True, join_once, start, shapes, maximum_iterations=_ROUNDS)
        splits = count_below(rows, tf.range(1, rows[-1] + 2))
        words = tf.raw_ops.UnicodeEncode(
            input_values=tf.cast(codes, tf.int32), input_splits=splits, output_encoding="UTF-8"
        )
        return tf.tensor_scatter_nd_update(texts, places, words)

    return tf.cond(tf.size(places) > 0, composed, lambda: texts)
