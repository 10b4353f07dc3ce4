"""What an encoder is, and the two that round nothing."""

import abc
import dataclasses
import numbers
from typing import Any

import numpy as np

from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote

Payload = dict[str, np.ndarray]
"""All that travels. Its size is the sum of its arrays' bytes."""


class Encoder(abc.ABC):
    """Turns a vector into a payload and back. Subclass it, with `encode` and `decode`, to write your own.

    The vector is a dense tensor's elements, or a sparse one's stored values.
    """

    seed: int = 0
    """With the round, the client and the tensor, it determines the noise."""

    @abc.abstractmethod
    def encode(self, values: np.ndarray, random: np.random.Generator) -> Payload:
        """The payload of a read-only, non-empty float vector. All noise must come from `random`."""

    @abc.abstractmethod
    def decode(self, payload: Payload, size: int) -> np.ndarray:
        """A vector of `size` floats, from the payload alone."""

    def select(self, values: np.ndarray) -> np.ndarray | None:
        """The ascending positions of the only values that are sent, or None for all."""
        return None


def identity(*, seed: int = 0) -> Encoder:
    """Sends the values as they are."""
    return Identity(check_whole("seed", seed, 0))


def top_k(k: int, *, seed: int = 0) -> Encoder:
    """Sends the `k` values of largest magnitude, with their positions. The mean is biased towards zero."""
    return TopK(check_whole("seed", seed, 0), check_whole("k", k, 1))


@dataclasses.dataclass(frozen=True)
class Identity(Encoder):
    seed: int = 0

    def encode(self, values: np.ndarray, random: np.random.Generator) -> Payload:
        return {"values": values}

    def decode(self, payload: Payload, size: int) -> np.ndarray:
        return payload["values"]


@dataclasses.dataclass(frozen=True)
class TopK(Identity):
    k: int = 1

    def select(self, values: np.ndarray) -> np.ndarray | None:
        sizes = np.abs(values)
        check_finite(sizes.max())
        if len(values) <= self.k:
            return None
        least = np.partition(sizes, -self.k)[-self.k]
        # Ties go to the first positions, as `argpartition` breaks them differently on different CPUs.
        kept = sizes > least
        kept[np.flatnonzero(sizes == least)[: self.k - np.count_nonzero(kept)]] = True
        return np.flatnonzero(kept)


def check_whole(name: str, value: Any, least: int, most: int | None = None) -> int:
    fix = f"Give a whole number from {least}" + (f" to {most}." if most else " up.")
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise SparsefxTypeError(f"{name} is {quote(value)}.\n  {fix}")
    if int(value) < least or (most is not None and int(value) > most):
        raise SparsefxValueError(f"{name} is {value}.\n  {fix}")
    return int(value)


def check_finite(extent: float) -> None:
    if not np.isfinite(extent):
        raise SparsefxValueError("NaN and infinity cannot be encoded.\n  Replace them, or use `identity`.")
