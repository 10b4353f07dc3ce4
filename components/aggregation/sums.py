"""Weights, and running weighted sums in float64. A sparse one takes memory for its entries alone."""

import math
from typing import Any

import numpy as np

from sparsefx.components.columns.entries import Entries
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote

Value = np.ndarray | Entries

_CACHED_VALUES = 1 << 15


def read_weight(given: Any, what: str) -> float:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf" or array.ndim:
        raise SparsefxTypeError(f"{what} is {quote(given)}.\n  Give each value one number as its weight.")
    if not 0 <= (weight := float(array)) < np.inf:
        raise SparsefxValueError(f"{what} is {weight}.\n  Give a finite weight of 0 or more.")
    return weight


def check_total(clients: int, weight: float) -> None:
    if not clients:
        raise SparsefxValueError("there are no clients, and so no mean.\n  Pass at least one value.")
    if not 0 < weight < np.inf:
        raise SparsefxValueError(f"the weights sum to {weight:g}.\n  Make their sum positive and finite.")


class DenseSum:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape, self._total = shape, np.zeros(math.prod(shape))

    def add(self, value: np.ndarray, weight: float) -> None:
        flat = value.reshape(-1)
        for start in range(0, len(flat), _CACHED_VALUES):
            part = slice(start, start + _CACHED_VALUES)
            self._total[part] += np.multiply(flat[part], weight, dtype=np.float64)

    def divided(self, divisor: float) -> np.ndarray:
        return (self._total / divisor).reshape(self._shape)


class SparseSum:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._parts = [Entries(np.zeros((len(shape), 0), np.int64), np.zeros(0), shape)]
        self._waiting = 0

    def add(self, value: Entries, weight: float) -> None:
        if len(value.values):
            weighted = np.multiply(value.values, weight, dtype=np.float64)
            self._parts.append(Entries(value.axes.copy(), weighted, value.shape))
            self._waiting += len(weighted)
        # Merging only once the parts have doubled keeps the whole cost near that of one sort.
        if self._waiting > max(len(self._parts[0].values), _CACHED_VALUES):
            self._parts, self._waiting = [self._merged()], 0

    def divided(self, divisor: float) -> Entries:
        total = self._merged()
        return Entries(total.axes, total.values / divisor, total.shape)

    def _merged(self) -> Entries:
        axes = np.concatenate([part.axes for part in self._parts], axis=1)
        values = np.concatenate([part.values for part in self._parts])
        return Entries(axes, values, self._parts[0].shape).canonical("the sum")
