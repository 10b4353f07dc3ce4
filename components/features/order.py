"""The values at given ranks, for medians and quantiles: exact, in bounded memory, and at any sharding.

A value is a 64-bit key that sorts as it does. A pass counts the keys by their leading bits, as many as fit in
`CELLS` cells. The next pass looks only inside the cells that hold a wanted rank, until no bit is left over.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sparsefx.schemas.layouts import Layout

from .context import Rows
from .statistics import Statistics

CELLS = 1 << 16
_SIGN = np.uint64(1 << 63)


class Ordered(NamedTuple):
    values: np.ndarray
    """The values at the wanted ranks, `[ranks, elements]`. NaN for an element without any value."""
    known: np.ndarray
    """How many values each element has."""


@dataclasses.dataclass(frozen=True)
class OrderFit:
    """Asks for passes over `train` that find values by their rank, since the layout depends on them."""

    values: Callable[[Rows], np.ndarray]
    """Gives a batch's values, `[rows, elements]`, with NaN for a gap."""
    ranks: Callable[[np.ndarray, int], np.ndarray]
    """From the number of each element's values, and of rows, to `[ranks, elements]`, counted from 0."""
    finish: Callable[[Ordered], Layout]


@dataclasses.dataclass(frozen=True)
class Cells(Statistics):
    """Keys counted by their window, and then by their next `bits` bits."""

    codes: np.ndarray
    counts: np.ndarray
    bits: int
    windows: int
    exact: bool
    """Whether all later bits are 0."""
    rows: int

    def __add__(self, other: "Cells") -> "Cells":
        bits = min(self.bits, other.bits)
        parts = self._cut_to(bits), other._cut_to(bits)
        codes, counts = np.concatenate([p.codes for p in parts]), np.concatenate([p.counts for p in parts])
        order = np.argsort(codes, kind="stable")
        exact, rows = all(part.exact for part in parts), self.rows + other.rows
        return Cells(codes[order], counts[order], bits, self.windows, exact, rows).bounded()

    def _cut_to(self, bits: int) -> Self:
        drop = np.uint64(self.bits - bits)
        codes = self.codes >> drop
        exact = self.exact and bool((codes << drop == self.codes).all())
        return dataclasses.replace(self, codes=codes, bits=bits, exact=exact)

    def bounded(self) -> Self:
        """Merges equal codes, and drops low bits until the cells fit in memory. The codes must ascend."""
        most, cut = max(CELLS, 16 * int(self.windows)), self
        # Two neighbours fall in one cell once the highest bit in which they differ is gone.
        if np.count_nonzero(gaps := self.codes[1:] ^ self.codes[:-1]) >= most:
            cut = self._cut_to(self.bits - int(np.partition(gaps, -most)[-most]).bit_length())
        first = np.flatnonzero(np.diff(cut.codes, prepend=~cut.codes[:1]))
        return dataclasses.replace(cut, codes=cut.codes[first], counts=np.add.reduceat(cut.counts, first))


@dataclasses.dataclass(frozen=True)
class Windows:
    """Where the next pass looks: for each earlier one, its bits and the cells that it chose."""

    rounds: tuple[tuple[int, np.ndarray], ...] = ()

    def count(self, values: np.ndarray) -> Cells:
        known, windows = ~np.isnan(values), values.shape[1]
        window, rest = np.nonzero(known)[1].astype(np.uint64), _keys(values[known])
        for bits, chosen in self.rounds:
            codes = _codes(window, rest, bits)
            cell = np.searchsorted(chosen[:-1], codes)
            inside, windows = chosen[cell] == codes, len(chosen)
            window, rest = cell[inside].astype(np.uint64), rest[inside] << np.uint64(bits)
        bits = 64 - max(self.bits, (windows - 1).bit_length())
        codes, exact = np.sort(_codes(window, rest, bits)), not (rest << np.uint64(bits)).any()
        return Cells(codes, np.ones(len(codes), np.int64), bits, windows, exact, len(values)).bounded()

    @property
    def bits(self) -> int:
        return sum(bits for bits, _ in self.rounds)


class Search:
    """One feature's way from pass to pass. `found` is set once it has ended."""

    def __init__(self, fit: OrderFit) -> None:
        self.fit = fit
        self.windows = Windows()
        self.found: Ordered | None = None
        self._known: np.ndarray
        self._wanted: np.ndarray
        self._window: np.ndarray
        self._rank: np.ndarray
        self._keys: np.ndarray
        """For each wanted rank: its window, its rank within that, and the bits of its key that are known."""

    def narrow(self, cells: Cells) -> None:
        bits = np.uint64(cells.bits)
        windows = (cells.codes >> bits).astype(np.intp)
        sizes = np.bincount(windows, cells.counts, cells.windows).astype(np.int64)
        if not self.windows.rounds:
            self._start(sizes, cells.rows)
        ends = np.cumsum(cells.counts)
        places = (np.cumsum(sizes) - sizes)[self._window] + self._rank
        cell = np.searchsorted(ends, places, side="right")
        self._rank, codes = places - (ends - cells.counts)[cell], cells.codes[cell]
        self._keys |= codes << (np.uint64(64) - bits) >> np.uint64(self.windows.bits)
        chosen, self._window = np.unique(codes, return_inverse=True)
        self.windows = Windows((*self.windows.rounds, (int(bits), chosen)))
        if cells.exact:
            values = np.full(self._wanted.shape, np.nan)
            values[self._wanted] = _values(self._keys)
            self.found = Ordered(values, self._known)

    def _start(self, known: np.ndarray, rows: int) -> None:
        ranks = np.clip(self.fit.ranks(known, rows), 0, known - 1)
        self._known, self._wanted = known, ranks >= 0
        self._window, self._rank = np.nonzero(self._wanted)[1], ranks[self._wanted]
        self._keys = np.zeros(len(self._rank), np.uint64)


def _codes(window: np.ndarray, rest: np.ndarray, bits: int) -> np.ndarray:
    return window << np.uint64(bits) | rest >> np.uint64(64 - bits)


def _keys(values: np.ndarray) -> np.ndarray:
    """A round number's key ends in zeros whatever its sign, so that few passes are needed for it."""
    size = np.abs(values.astype(np.float64)).view(np.uint64)
    return np.where(values < 0, _SIGN - size, _SIGN + size)


def _values(keys: np.ndarray) -> np.ndarray:
    return np.where(keys < _SIGN, -(_SIGN - keys).view(np.float64), (keys - _SIGN).view(np.float64))


class Between(NamedTuple):
    """Where quantiles lie among sorted values, as `numpy.quantile` has it by default."""

    ranks: np.ndarray
    """`[2, shares, …]`: the ranks of the value below each quantile, and of the one above."""
    weights: np.ndarray

    @classmethod
    def of(cls, shares: np.ndarray, count: np.ndarray) -> Self:
        places = np.multiply.outer(shares, count - 1)
        below = np.floor(places)
        return cls(np.stack([below, np.ceil(places)]).astype(np.int64), places - below)

    def quantiles(self, values: np.ndarray) -> np.ndarray:
        """The quantiles, from the values at `ranks`. It rounds as NumPy does, which matters on an edge."""
        (below, above), weights = values.reshape(self.ranks.shape), self.weights
        gap = above - below
        return np.where(weights < 0.5, below + gap * weights, above - gap * (1 - weights))
