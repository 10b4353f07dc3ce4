"""What an encoder is, and the two that round nothing."""

import abc
import dataclasses
import numbers
from typing import Any

import numpy as np

from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote

Payload = dict[str, np.ndarray]
"""All that is sent for a vector. Its size is the sum of its arrays' bytes."""


class Encoder(abc.ABC):
    """Compresses a vector into a payload, and back. Subclass it with `encode` and `decode` to write your own.

    The vector is a dense tensor's elements, or a sparse tensor's stored values.

    Examples:
        >>> import numpy as np
        >>> class Halves(Encoder):
        ...     def encode(self, values, random):
        ...         return {"halves": values.astype(np.float16)}
        ...
        ...     def decode(self, payload, size):
        ...         return payload["halves"]
        >>> process = build_encoded_mean_process(np.ones(4), Halves())
        >>> process.next(process.initialize(), [np.ones(4)], [1]).measurements["bytes_after"]
        8
    """

    seed: int = 0
    """Determines the random numbers of `encode`, together with the round, the client and the tensor."""

    @abc.abstractmethod
    def encode(self, values: np.ndarray, random: np.random.Generator) -> Payload:
        """Turns a vector into its payload, a dict of NumPy arrays.

        Args:
            values: A read-only, non-empty float vector.
            random: The generator to draw all random numbers from.
        """

    @abc.abstractmethod
    def decode(self, payload: Payload, size: int) -> np.ndarray:
        """Turns a payload back into a vector of `size` floats.

        Args:
            payload: What `encode` gave.
            size: The number of values that `encode` was given.
        """

    def select(self, values: np.ndarray) -> np.ndarray | None:
        """Chooses the values that are sent. Override it to send only some.

        Args:
            values: The whole vector. `encode` then gets only the selected values.

        Returns:
            Their positions in ascending order, or `None` for all.
        """
        return None


def identity(*, seed: int = 0) -> Encoder:
    """An encoder that sends the values as they are.

    Args:
        seed: Unused, since there is no noise. Every encoder takes one.

    Examples:
        >>> import numpy as np
        >>> values = np.array([1.0, -5.0, 2.0])
        >>> process = build_encoded_mean_process(values, identity())
        >>> output = process.next(process.initialize(), [values], [1])
        >>> output.result.numpy().tolist()
        [1.0, -5.0, 2.0]
    """
    return Identity(check_whole("seed", seed, 0))


def top_k(k: int, *, seed: int = 0) -> Encoder:
    """An encoder that sends the `k` values of largest magnitude, with their positions.

    The others count as zero, so the mean is biased towards zero.

    Args:
        k: How many values to send, from 1.
        seed: Unused, since there is no noise. Every encoder takes one.

    Examples:
        >>> import numpy as np
        >>> values = np.array([1.0, -5.0, 2.0])
        >>> process = build_encoded_mean_process(values, top_k(1))
        >>> output = process.next(process.initialize(), [values], [1])
        >>> output.result.numpy().tolist()
        [0.0, -5.0, 0.0]
    """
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


def is_tfmot(encoder: Any) -> bool:
    """Whether an encoder is one of tensorflow-model-optimization, as its methods show.

    Importing that library would change the process's `tf.keras`.
    """
    methods = ("input_tensorspec", "get_params", "decode_before_sum", "decode_after_sum", "update_state")
    return not isinstance(encoder, type) and all(hasattr(encoder, name) for name in methods)
