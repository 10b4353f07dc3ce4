"""A vocabulary that is made searchable once. Arrow's `index_in` would hash all of it for every batch."""

import dataclasses
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.hashing import splitmix64
from sparsefx.components.io import buffers

from . import arrays

_HEAD_BYTES = 32


@dataclasses.dataclass(frozen=True)
class TermIndex:
    terms: pa.LargeStringArray
    hashes: np.ndarray
    """The terms' distinct hashes, ascending."""
    positions: np.ndarray
    """For each hash, the position of the first term that has it."""
    others: np.ndarray
    """The positions of the terms whose hash an earlier term has."""

    @classmethod
    def of(cls, terms: pa.Array) -> Self:
        terms = arrays.plain(terms)
        hashes, positions = np.unique(_hashes(terms), return_index=True)
        is_other = np.ones(len(terms), bool)
        is_other[positions] = False
        return cls(terms, hashes, positions, np.flatnonzero(is_other))

    def find(self, given: pa.Array) -> np.ndarray:
        """Each string's first position among the terms, or -1, as for a null."""
        if not len(self.terms):
            return np.full(len(given), -1)
        if given.null_count:
            return np.where(given.is_valid(), self.find(arrays.plain(given)), -1)
        given = arrays.plain(given)
        # A search for values in order stays in the processor's cache.
        order, slots = np.argsort(hashes := _hashes(given)), np.empty(len(given), np.intp)
        slots[order] = np.searchsorted(self.hashes[:-1], hashes[order])
        ids = np.where(pc.equal(self.terms.take(self.positions[slots]), given), self.positions[slots], -1)
        if len(unsure := np.flatnonzero((ids < 0) & (self.hashes[slots] == hashes))):
            among = pc.index_in(given.take(unsure), self.terms.take(self.others)).fill_null(-1).to_numpy()
            ids[unsure] = np.append(self.others, -1)[among]
        return ids


def _hashes(strings: pa.LargeStringArray) -> np.ndarray:
    """A hash of each string's length, its last 8 bytes and its first `_HEAD_BYTES`."""
    data, offsets = buffers.contents(strings)
    windows, starts, lengths = arrays.windows(data), offsets[:-1], np.diff(offsets)
    mask = arrays.FIRST_BYTES[np.minimum(lengths, 8)]
    hashes = splitmix64(
        splitmix64(windows[np.maximum(offsets[1:] - 8, starts)] & mask) + lengths.astype(np.uint64)
    )
    longer = np.arange(len(strings))
    for start in range(0, _HEAD_BYTES, 8):
        longer = longer[lengths[longer] > start + 8]
        hashes[longer] = splitmix64(hashes[longer] ^ windows[starts[longer] + start])
    return hashes
