"""What a shard says about a feature, in a form that adds up over shards.

Transform's analyzers and the report both read these, so neither makes a pass over the rows.
"""

import dataclasses
import functools
import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sparsefx.components.io import files


@dataclasses.dataclass(frozen=True)
class Frequencies:
    """The columns that have entries, ascending, with each one's number of rows and sum of values."""

    columns: np.ndarray
    rows: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, totals: Any = None, rows: Any = None) -> "Frequencies":
        """Adds up entries by column, at a cost that follows the entries and not the width."""
        distinct = None
        if len(columns) and columns.max() > 8 * len(columns):
            distinct, columns = np.unique(columns, return_inverse=True)
        columns = columns.astype(np.intp, copy=False)
        counted = np.bincount(columns, rows).astype(np.int64)
        summed = counted if totals is None else np.bincount(columns, totals)
        used = np.flatnonzero(counted)
        return cls(used if distinct is None else distinct[used], counted[used], summed[used].astype(float))

    def __add__(self, other: "Frequencies") -> "Frequencies":
        return self.of(
            np.concatenate([self.columns, other.columns]),
            np.concatenate([self.totals, other.totals]),
            np.concatenate([self.rows, other.rows]),
        )

    def rows_of(self, columns: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self.columns, columns)
        return np.where(np.append(self.columns, -1)[at] == columns, np.append(self.rows, 0)[at], 0)

    def commonest(self, count: int) -> np.ndarray:
        return self.columns[np.argsort(-self.rows, kind="stable")[:count]]


@dataclasses.dataclass(frozen=True)
class Moments:
    """For each element of a row, over the values that are not NaN. `squares` is about the mean."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        values = values.reshape(len(values), -1).astype(np.float64)
        known = ~np.isnan(values)
        count = known.sum(0)
        low, high = values.min(0, where=known, initial=np.inf), values.max(0, where=known, initial=-np.inf)
        # Sums of what is above the lowest keep their digits, and give a constant's mean exactly.
        base = np.where(count > 0, low, 0)
        mean = base + (values - base).sum(0, where=known) / np.maximum(count, 1)
        return cls(count, mean, np.square(values - mean).sum(0, where=known), low, high)

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        gap, share = other.mean - self.mean, other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + gap**2 * self.count * share
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(count, self.mean + gap * share, squares, low, high)


Tally = dict[str, Any]
"""Numbers, arrays, `Frequencies` and `Moments`: whatever `+` merges. `rows` is always among them."""

_COMPOUNDS = {kind.__name__: kind for kind in (Frequencies, Moments)}


def add_up(tallies: Iterable[Tally]) -> Tally:
    """The sum of tallies. The empty dict is that of no rows."""

    def add(one: Tally, other: Tally) -> Tally:
        return {key: one[key] + other[key] for key in one} if one and other else one or other

    return functools.reduce(add, tallies, {})


def save_tallies(path: str, tallies: Mapping[str, Tally]) -> None:
    """One file for all features: a line of JSON that lists the arrays, then each in .npy format."""
    listed = []
    arrays: list[Any] = []
    for name, tally in tallies.items():
        for key, value in tally.items():
            compound = isinstance(value, Frequencies | Moments)
            listed.append([name, key, type(value).__name__ if compound else None])
            arrays += vars(value).values() if compound else [value]
    file = io.BytesIO()
    file.write(json.dumps(listed).encode() + b"\n")
    for array in arrays:
        np.save(file, array, allow_pickle=False)
    files.write_bytes(path, file.getbuffer())


def load_tallies(path: str) -> dict[str, Tally]:
    file = io.BytesIO(files.read_bytes(path))
    tallies: dict[str, Tally] = {}
    for name, key, kind in json.loads(file.readline()):
        compound = _COMPOUNDS.get(kind)
        arrays = [np.load(file) for _ in (dataclasses.fields(compound) if compound else [key])]
        tallies.setdefault(name, {})[key] = compound(*arrays) if compound else arrays[0][()]
    return tallies
