"""What a shard says about a feature, in a form that adds up over shards.

Transform's constants and the report both come from these, so neither makes a pass over the rows.
"""

import dataclasses
import functools
import io
import math
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from sparsefx.components.io import files

BINS = 24

REFERENCE = "profile/train.npz"
"""Among a fit's files: how often `train` has each id, which new data is compared with."""

S = TypeVar("S", bound="Statistics")


@dataclasses.dataclass(frozen=True)
class Statistics:
    """Its fields are numbers, arrays or other statistics. Unless a subclass says how, each adds by itself."""

    def __add__(self, other: Self) -> Self:
        return type(self)(**{key: value + getattr(other, key) for key, value in vars(self).items()})

    @property
    def counts_columns(self) -> bool:
        """Whether a profile that is compared with these needs more of them than their own profile holds."""
        return any(isinstance(part, Frequencies) for part in (self, *vars(self).values()))

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return sum(getattr(value, "size", 1) for value in vars(self).values())


@dataclasses.dataclass(frozen=True)
class Frequencies(Statistics):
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
        places = np.searchsorted(self.columns, columns)
        return np.where(np.append(self.columns, -1)[places] == columns, np.append(self.rows, 0)[places], 0)

    def without(self, column: int) -> "Frequencies":
        kept = self.columns != column
        return Frequencies(self.columns[kept], self.rows[kept], self.totals[kept])

    def commonest(self, count: int) -> np.ndarray:
        return self.columns[np.argsort(-self.rows, kind="stable")[:count]]


@dataclasses.dataclass(frozen=True)
class Moments(Statistics):
    """For each element of a row, over the values that are not NaN. `squares` is about the mean."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        values = values.reshape(len(values), math.prod(values.shape[1:]))
        # NumPy reduces a few long columns twice as fast as many short rows.
        values = values.astype(np.float64, "F" if values.shape[1] < 16 else "C", copy=False)
        known: Any = ~np.isnan(values)
        # A sum with a mask takes several times as long.
        count, known = (np.full(values.shape[1], len(values)), True) if known.all() else (known.sum(0), known)
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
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


ByFeature = dict[str, Statistics]


def with_added(sums: list[ByFeature], more: ByFeature) -> list[ByFeature]:
    """A running total, as a list of sums that are each over twice as large as the next.

    The frequencies of ever new columns grow with every batch, so one sum for all would cost their square.
    """
    while sums and _size(sums[-1]) <= 2 * _size(more):
        more = _added(sums.pop(), more)
    return [*sums, more]


def total_of(sums: list[ByFeature]) -> ByFeature:
    return functools.reduce(_added, sums) if sums else {}


def _added(first: ByFeature, second: ByFeature) -> ByFeature:
    return {name: first[name] + second[name] for name in second}


def _size(by_feature: ByFeature) -> int:
    return sum(statistics.size for statistics in by_feature.values())


def histogram(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Counts in even bins from `low` to `high`. What is outside falls in the bin at that end."""
    bins = np.clip((values - low) / (high - low or 1) * BINS, 0, BINS - 1)
    return np.bincount(bins.astype(np.intp), minlength=BINS)


def save_statistics(path: str, by_feature: Mapping[str, Statistics]) -> None:
    arrays: dict[str, Any] = {key: x for name in by_feature for key, x in _arrays(name, by_feature[name])}
    np.savez(file := io.BytesIO(), **arrays)
    files.write_bytes(path, file.getbuffer())


def load_statistics(path: str, types: Mapping[str, type[S]], *, only_stored: bool = False) -> dict[str, S]:
    with np.load(io.BytesIO(files.read_bytes(path)), allow_pickle=False) as arrays:
        stored = {key.partition("/")[0] for key in arrays}
        wanted = (name for name in types if name in stored or not only_stored)
        return {name: _restore(name, types[name], arrays) for name in wanted}


def load_reference(folder: str, types: Mapping[str, type[S]]) -> dict[str, S]:
    """The statistics of the fitted `train`, for the features that have them. The oldest fits have none."""
    path = files.join(folder, REFERENCE)
    return load_statistics(path, types, only_stored=True) if files.exists(path) else {}


def _arrays(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Statistics):
        for name, inner in vars(value).items():
            yield from _arrays(f"{key}/{name}", inner)
    else:
        yield key, value


def _restore(key: str, field_type: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if not dataclasses.is_dataclass(field_type) or not isinstance(field_type, type):
        return arrays[key][()]
    return field_type(
        **{f.name: _restore(f"{key}/{f.name}", f.type, arrays) for f in dataclasses.fields(field_type)}
    )
