"""A data set's own numbering of its words, and columns of such ids as words."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefx.components import limits
from sparsefx.components.columns.arrays import row_of
from sparsefx.components.columns.cells import as_ids
from sparsefx.components.columns.column import Column
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import count_below, refusing, where
from sparsefx.components.text.wordlists import read_text
from sparsefx.schemas.errors import SparsefxValueError, quote

_FIX = 'Write it as {"word": id, …}, with ids from 0.'


@dataclasses.dataclass(frozen=True)
class WordIndex:
    """`words[i]` has the id `ids[i]` in the data, where the offset is included. The ids ascend."""

    words: pa.LargeStringArray
    ids: np.ndarray
    offset: int

    def batch(self, column: Column) -> pa.LargeListArray:
        """Each row's words, without padding, and with null for the other reserved ids."""
        indptr, ids = as_ids(column)
        places = np.minimum(np.searchsorted(self.ids, ids), len(self.ids) - 1)
        known = self.ids[places] == ids
        if (outside := ~known & ((ids < 0) | (ids > self.offset))).any():
            entry = outside.argmax()
            column.fail(
                row_of(indptr, entry),
                f"holds the id {ids[entry]}, and the index has no entry {ids[entry] - self.offset} "
                f"(the id less the offset {self.offset}).",
                "Check `index` and `offset`. Keras' data sets need `offset: 3`.",
            )
        kept = np.flatnonzero(known | (ids != 0))
        words = self.words.take(pa.array(places[kept], mask=~known[kept]))
        return pa.LargeListArray.from_arrays(np.searchsorted(kept, indptr), words)

    def graph(self, given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The words, their row splits and which are known, from cells of ids or from rows padded with -1."""
        if given.dtype == tf.string:
            cells = tf.strings.split(tf.strings.regex_replace(given, r"[\[\](),;]", " "))
            rows = tf.strings.to_number(cells, tf.int64)
        else:
            rows = tf.ragged.boolean_mask(given, tf.not_equal(given, -1))
        ids, listed = rows.flat_values, tf.constant(self.ids)
        known = tf.equal(tf.gather(listed, places := count_below(listed[:-1], ids)), ids)
        places = refusing(
            places, ~known & ((ids < 0) | (ids > self.offset)), "an id is outside the word index"
        )
        kept = where(known | tf.not_equal(ids, 0))
        words = tf.gather(tf.constant(self.words.to_pylist()), tf.gather(places, kept))
        return words, count_below(kept, rows.row_splits), tf.gather(known, kept)


def read_index(path: str, offset: int) -> WordIndex:
    """Reads an index from JSON of word → id, or from one word a line, counted from 0."""
    text = read_text(path, "index", limits.VOCABULARY_BYTES)
    lines = text.rstrip("\n \t").split("\n")
    is_json = path.lower().endswith(".json") or (text.lstrip()[:1] == "{" and text.rstrip()[-1:] == "}")
    pairs = _parse_json(text, path) if is_json else [(line.strip(" \t"), i) for i, line in enumerate(lines)]
    return make_index(pairs, offset, path)


def make_index(given: Iterable[tuple[str, Any]], offset: int, path: str) -> WordIndex:
    """Makes an index of pairs of a word and its id. `path` names their source in an error."""
    pairs = list(given)
    for word, number in pairs:
        if type(number) is not int or not 0 <= number < 2**62:
            raise SparsefxValueError(f"{path}: {quote(word)} has {quote(number)} as its id.\n  {_FIX}")
    if not any(word for word, _ in pairs):
        raise SparsefxValueError(f"{path}: holds no words.\n  Name the data set's word index.")
    pairs.sort(key=lambda pair: pair[1])
    ids = np.array([number for _, number in pairs], np.int64)
    if (repeated := np.diff(ids) == 0).any():
        i = int(repeated.argmax())
        raise SparsefxValueError(
            f"{path}: {quote(pairs[i][0])} and {quote(pairs[i + 1][0])} both have the id {ids[i]}.\n"
            "  Give each word its own."
        )
    words = pa.array([word.encode(errors="replace") for word, _ in pairs], pa.large_binary())
    return WordIndex(words.cast(pa.large_string()), ids + offset, offset)


def _parse_json(text: str, path: str) -> list[tuple[str, int]]:
    try:
        given = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise SparsefxValueError(f"{path}: is not JSON: {error}.\n  {_FIX}") from None
    if not isinstance(given, tuple):
        raise SparsefxValueError(f"{path}: is not a mapping of words to ids.\n  {_FIX}")
    return list(given)
