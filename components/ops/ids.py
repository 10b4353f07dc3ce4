"""The ops that give ids for values, and the ops on ids. Each takes a vector, and -1 is no id."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from sparsefx.components.columns.arrays import ABSENT, offsets_of, to_numpy
from sparsefx.components.columns.hashing import SPLITMIX_ROUNDS, SPLITMIX_STEP, splitmix64
from sparsefx.components.columns.numerals import matches
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import count_below, graph_table, where
from sparsefx.components.text import arrays, graph_lookup
from sparsefx.components.text.counting import hash_columns
from sparsefx.components.text.index import TermIndex

from .numbers import Cast

# Up to 15 digits, which float64 holds. `1,234` may be a thousand, and `12e3` a code.
NUMERAL = r"^(-?(0|[1-9][0-9]{0,14})(\.[0-9]+|,[0-9]{1,2}|,[0-9]{4,})?([eE][+-][0-9]{1,2})?|(?i:true|false))$"
"""Matches a number or a truth value, which is one value however a file spells it. `007` is no number."""
_LONGEST = 30
"""The most characters of a number that TensorFlow parses."""


@dataclasses.dataclass(frozen=True)
class Spell:
    """From integers or strings to strings, in which each pattern is then replaced. A gap is empty."""

    replacements: Sequence[tuple[str, str]] = ()

    def batch(self, values: np.ndarray | pa.Array) -> pa.Array:
        cells = pa.array(values, mask=values == ABSENT) if isinstance(values, np.ndarray) else values
        texts = arrays.plain(cells)
        for pattern, replacement in self.replacements:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        return texts

    def graph(self, values: Tensor) -> Tensor:
        if values.dtype.is_integer:
            return tf.where(values == ABSENT, "", tf.strings.as_string(values))
        for pattern, replacement in self.replacements:
            values = tf.strings.regex_replace(values, pattern, replacement)
        return values


class ParseNumerals:
    """From strings to a float64 for each `NUMERAL`, and NaN for any other. True and false are infinite."""

    _as_float = Spell(((",", "."), ("(?i)true", "inf"), ("(?i)false", "-inf")))

    def batch(self, texts: pa.Array) -> np.ndarray:
        numbers = np.full(len(texts), np.nan)
        known = matches(texts, NUMERAL) & (to_numpy(pc.binary_length(texts), 0) <= _LONGEST)
        numbers[known] = to_numpy(self._as_float.batch(texts.filter(known)).cast(pa.float64()))
        return numbers

    def graph(self, texts: Tensor) -> Tensor:
        known = tf.strings.regex_full_match(texts, NUMERAL) & (tf.strings.length(texts) <= _LONGEST)
        return tf.strings.to_number(self._as_float.graph(tf.where(known, texts, "nan")), tf.float64)


@dataclasses.dataclass(frozen=True)
class LookupNumbers:
    """Each number's first position among `numbers`, or -1. NaN is never found."""

    numbers: np.ndarray
    precision: str = "float64"
    """The dtype that a number is rounded to first, so that a file's 0.1 finds what float32 made of it."""

    @functools.cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct numbers and their positions. A NaN follows them, for a search that goes past all."""
        known = np.flatnonzero(~np.isnan(self.numbers))
        distinct, first = np.unique(self.numbers[known], return_index=True)
        return np.append(distinct, np.nan), np.append(known[first], -1)

    def batch(self, values: np.ndarray) -> np.ndarray:
        (distinct, positions), rounded = self._sorted, Cast(self.precision).batch(values).astype(np.float64)
        place = np.searchsorted(distinct[:-1], rounded)
        return np.where(distinct[place] == rounded, positions[place], -1)

    def graph(self, values: Tensor) -> Tensor:
        distinct, positions = map(graph_table, self._sorted)
        place = count_below(distinct[:-1], rounded := tf.cast(tf.cast(values, self.precision), tf.float64))
        return tf.where(tf.gather(distinct, place) == rounded, tf.gather(positions, place), np.int64(-1))


@dataclasses.dataclass(frozen=True)
class Take:
    """Looks rows up in a table: by one id a row, or by one id for each of the table's first axes."""

    table: np.ndarray

    def batch(self, ids: np.ndarray) -> np.ndarray:
        return self.table[tuple(ids.reshape(len(ids), -1).T)]

    def graph(self, ids: Tensor) -> Tensor:
        return tf.gather_nd(graph_table(self.table), ids[:, None] if ids.shape.rank == 1 else ids)


@dataclasses.dataclass(frozen=True)
class Pick:
    """Picks some columns of a matrix, in ascending order. The matrix stays dense or sparse."""

    columns: np.ndarray

    def batch(self, matrix: Any) -> Any:
        return matrix[:, self.columns]

    def graph(self, matrix: Tensor) -> Tensor:
        if not isinstance(matrix, tf.SparseTensor):
            return tf.gather(matrix, graph_table(self.columns, np.int64), axis=1)
        rows, columns = tf.unstack(matrix.indices, 2, axis=1)
        kept = where((new_columns := LookupNumbers(self.columns).graph(columns)) >= 0)
        indices, shape = (
            tf.gather(tf.stack([rows, new_columns], 1), kept),
            [matrix.dense_shape[0], len(self.columns)],
        )
        return tf.SparseTensor(indices, tf.gather(matrix.values, kept), shape)


@dataclasses.dataclass(frozen=True)
class Lookup:
    """From strings to the ids of their `terms`."""

    terms: pa.Array
    ids: np.ndarray | None = None
    """The id of each term. By default it is the term's position."""
    unknown: int = -1
    by_value: Any = None
    """An op to float64. With it, a string that is no term finds one of equal value, as `2.0` finds `2`."""

    @functools.cached_property
    def _index(self) -> TermIndex:
        return TermIndex.of(self.terms)

    @functools.cached_property
    def _values(self) -> LookupNumbers | None:
        numbers = self.by_value.batch(self.terms) if self.by_value else np.zeros(0)
        return None if np.isnan(numbers).all() else LookupNumbers(numbers)

    def positions(self, texts: pa.Array) -> np.ndarray:
        places = self._index.find(texts)
        if (places < 0).any() and self._values:
            return np.where(places < 0, self._values.batch(self.by_value.batch(texts)), places)
        return places

    def ids_at(self, at: np.ndarray) -> np.ndarray:
        if self.ids is None:
            return np.where(at < 0, self.unknown, at)
        return np.append(self.ids, self.unknown)[at]

    def batch(self, texts: pa.Array) -> np.ndarray:
        return self.ids_at(self.positions(texts))

    def graph(self, texts: Tensor) -> Tensor:
        places = graph_lookup.lookup(texts, arrays.to_bytes(self.terms))
        if self._values:
            values = self.by_value.graph(tf.gather_nd(texts, missed := tf.where(places < 0)))
            places = tf.tensor_scatter_nd_update(places, missed, self._values.graph(values))
        if self.ids is not None:
            return tf.gather(graph_table(np.append(self.unknown, self.ids), np.int64), places + 1)
        return places if self.unknown == -1 else tf.where(places < 0, np.int64(self.unknown), places)


@dataclasses.dataclass(frozen=True)
class Hash:
    """From strings to HashingVectorizer's columns for them."""

    buckets: int
    empty: int = 0
    """The id of the empty string, whose hash is 0."""

    def batch(self, texts: pa.Array) -> np.ndarray:
        ids = hash_columns(texts, self.buckets)
        return np.where(pc.equal(texts, ""), self.empty, ids) if self.empty else ids

    def graph(self, texts: Tensor) -> Tensor:
        ids = tf.abs(graph_lookup.signed_hashes(texts)) % self.buckets
        return tf.where(texts == "", np.int64(self.empty), ids) if self.empty else ids


@dataclasses.dataclass(frozen=True)
class Combine:
    """From a list of vectors of ids to one hashed id for each row's combination."""

    buckets: int

    def batch(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        mixed = np.zeros(1, np.uint64)
        for ids in parts:
            mixed = splitmix64(mixed + ids.astype(np.uint64))
        return (mixed % np.uint64(self.buckets)).astype(np.int64)

    def graph(self, parts: Sequence[Tensor]) -> Tensor:
        mixed = tf.constant(0, tf.uint64)
        for ids in parts:
            mixed += tf.cast(ids, tf.uint64) + np.uint64(SPLITMIX_STEP)
            for shift, factor in np.array(SPLITMIX_ROUNDS, np.uint64):
                mixed = tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, shift)) * factor
        return tf.cast(mixed % np.uint64(self.buckets), tf.int64)


@dataclasses.dataclass(frozen=True)
class OneHot:
    """From an id a row, or several that ascend, to a sparse matrix with a 1 in the column of each."""

    width: int
    dtype: str = "float32"

    def batch(self, ids: np.ndarray) -> Any:
        has_id = ids.reshape(len(ids), -1) >= 0
        entries = np.ones(has_id.sum(), self.dtype), ids[ids >= 0], offsets_of(has_id.sum(axis=1))
        return scipy.sparse.csr_array(entries, shape=(len(ids), self.width))

    def graph(self, ids: Tensor) -> Tensor:
        places = tf.where(ids >= 0)
        # A slice would take four ops where `unstack` takes one.
        (rows, *_), (count, *_) = tf.unstack(places, axis=1), tf.unstack(tf.shape(ids, tf.int64))
        indices = tf.stack([rows, tf.gather_nd(ids, places)], 1)
        return tf.SparseTensor(indices, tf.ones_like(rows, self.dtype), [count, self.width])
