"""One value, one id: a number or a truth value is the same value however a file spells it.

A vocabulary keeps the spellings that it was fitted on. A term that is not in it stands for the one that
spells the same value, so that `2.0` finds `2`, and `True` finds `true`. `007` is no number.
"""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.numerals import matches
from sparsefx.components.text.index import TermIndex
from sparsefx.schemas.errors import quote, warn

from .base import Tensor

# Up to 15 digits, which float64 holds. `1,234` may be a thousand, and `12e3` a code.
_VALUE = r"^(-?(0|[1-9][0-9]{0,14})(\.[0-9]+|,[0-9]{1,2}|,[0-9]{4,})?([eE][+-][0-9]{1,2})?|(?i:true|false))$"
_LONGEST = 30
"""TensorFlow parses no longer number."""
_AS_FLOAT = ((",", "."), ("(?i)true", "inf"), ("(?i)false", "-inf"))


ONE_SPELLING = (
    (r"^(-?[0-9]+)[.,]0+$", r"\1"),
    (r"^(-?[0-9]+)[.,]([0-9]*[1-9])0*$", r"\1.\2"),
    ("(?i)^true$", "True"),
    ("(?i)^false$", "False"),
)
"""The replacements that spell a number or a truth value as Python does, where no vocabulary can decide."""


def are_numerals(terms: pa.Array) -> bool:
    return all(matches(some, _VALUE).all() for some in (terms[:16], terms))


def _values(terms: pa.Array) -> np.ndarray:
    """A float64 for each term that spells a value, and NaN for any other."""
    values = np.full(len(terms), np.nan)
    known = matches(terms, _VALUE) & (pc.binary_length(terms).to_numpy() <= _LONGEST)
    text = terms.filter(known)
    for pattern, replacement in _AS_FLOAT:
        text = pc.replace_substring_regex(text, pattern, replacement)
    values[known] = text.cast(pa.float64()).to_numpy()
    return values


def one_spelling_each(terms: Sequence[str], where: str) -> list[str]:
    """The terms without any that repeats an earlier one, as `2.0` does `2`. Among words, all stay."""
    array = pa.array(terms, pa.large_string())
    if np.isnan(values := _values(array)).any():
        return list(terms)
    plain = pc.replace_substring_regex(pc.ascii_lower(array), r"[.,]0+$", "").dictionary_encode()
    kept = np.unique(plain.indices.to_numpy(), return_index=True)[1]
    order = kept[np.argsort(values[kept], kind="stable")]
    if (twins := np.flatnonzero(values[order[1:]] == values[order[:-1]])).size:
        one, other = (quote(terms[i]) for i in order[twins[0] : twins[0] + 2])
        warn(
            f"{where}: {one} and {other} get two ids, as versions or codes would. "
            "If they are one number, spell it one way."
        )
    return [terms[i] for i in kept]


@dataclasses.dataclass(frozen=True)
class Spellings:
    """A vocabulary, with the values that it spells, ascending, and the first id of each."""

    index: TermIndex
    values: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, vocabulary: pa.Array) -> Self:
        values = _values(vocabulary)
        ids = np.flatnonzero(~np.isnan(values))
        distinct, first = np.unique(values[ids], return_index=True)
        return cls(TermIndex.of(vocabulary), distinct, ids[first])

    def ids_of(self, terms: pa.Array) -> np.ndarray:
        """The id of each term, or else of its value, or else -1."""
        ids = self.index.find(terms)
        return np.where(ids < 0, self._find(terms), ids) if (ids < 0).any() else ids

    def _find(self, terms: pa.Array) -> np.ndarray:
        if not len(self.ids):
            return np.full(len(terms), -1)
        values = _values(terms)
        at = np.searchsorted(self.values[:-1], values)
        return np.where(self.values[at] == values, self.ids[at], -1)

    def find_in_graph(self, terms: Tensor) -> Tensor:
        """The id of each term's value, or -1, in TensorFlow ops."""
        import tensorflow as tf

        from sparsefx.components.runtime.graph_tables import graph_table

        known = tf.strings.regex_full_match(terms, _VALUE) & (tf.strings.length(terms) <= _LONGEST)
        text = tf.where(known, terms, "0")
        for pattern, replacement in _AS_FLOAT:
            text = tf.strings.regex_replace(text, pattern, replacement)
        values, table = tf.strings.to_number(text, tf.float64), graph_table(self.values)
        at = tf.raw_ops.LowerBound(sorted_inputs=table[None, :-1], values=values[None])[0]
        return tf.where(
            known & (tf.gather(table, at) == values), tf.gather(graph_table(self.ids), at), np.int64(-1)
        )
