"""Unbiased quantizers: each value is rounded up or down at random, so that it is right on average."""

import dataclasses
import functools
from typing import Any

import numpy as np
import scipy.linalg

from .encoders import Encoder, Payload, check_finite, check_whole

_CACHED_VALUES = 1 << 15
_LARGEST_BLOCK, _LARGEST_FACTOR = 1 << 12, 32


def uniform_quantization(bits: int, *, seed: int = 0) -> Encoder:
    """An encoder that rounds each value to one of `2**bits` even steps from the smallest to the largest.

    It rounds up or down at random, so that the mean is unbiased.

    Args:
        bits: The number of bits that are sent for each value, from 1 to 16.
        seed: Determines the rounding, together with the round, the client and the tensor.

    Examples:
        >>> import numpy as np
        >>> values = np.linspace(0, 1, 1024)
        >>> process = build_encoded_mean_process(values, uniform_quantization(8))
        >>> output = process.next(process.initialize(), [values], [1])
        >>> output.measurements["bytes_before"], output.measurements["bytes_after"]
        (8192, 1040)
    """
    return Uniform(check_whole("bits", bits, 1, 16), check_whole("seed", seed, 0))


def hadamard_quantization(bits: int, *, seed: int = 0) -> Encoder:
    """An encoder that rotates the values at random, and then rounds them as `uniform_quantization` does.

    The rotation spreads outliers over many values, and so narrows the steps.

    Args:
        bits: The number of bits that are sent for each value, from 1 to 16.
        seed: Determines the rotation and the rounding, together with the round, the client and the tensor.

    Examples:
        >>> import numpy as np
        >>> values = np.linspace(0, 1, 1024)
        >>> process = build_encoded_mean_process(values, hadamard_quantization(8))
        >>> output = process.next(process.initialize(), [values], [1])
        >>> output.measurements["bytes_before"], output.measurements["bytes_after"]
        (8192, 1044)
    """
    return Hadamard(check_whole("bits", bits, 1, 16), check_whole("seed", seed, 0))


@dataclasses.dataclass(frozen=True)
class Uniform(Encoder):
    bits: int
    seed: int = 0

    def encode(self, values: np.ndarray, random: np.random.Generator) -> Payload:
        ends, top = np.array([values.min(), values.max()]), 2**self.bits - 1
        low, step = self._grid(ends)
        check_finite(step)
        codes: Any = np.zeros(len(values), np.uint8 if self.bits <= 8 else np.uint16)
        for start in range(0, len(values) if step else 0, _CACHED_VALUES):
            scaled = np.subtract(values[start : start + _CACHED_VALUES], low, dtype=np.float64)
            scaled /= step
            scaled += random.random(len(scaled))
            codes[start : start + _CACHED_VALUES] = np.minimum(scaled, top, out=scaled)
        if self.bits not in (8, 16):
            codes = np.stack([np.packbits(codes & (1 << bit) != 0) for bit in range(self.bits)])
        return {"codes": codes, "ends": ends}

    def decode(self, payload: Payload, size: int) -> np.ndarray:
        codes, (low, step) = payload["codes"], self._grid(payload["ends"])
        if self.bits not in (8, 16):
            planes, codes = codes, np.zeros(size, np.uint16)
            for plane in planes[::-1]:
                codes <<= 1
                codes |= np.unpackbits(plane, count=size)
        values = np.multiply(codes, step, dtype=np.float64)
        values += low
        return values

    def _grid(self, ends: np.ndarray) -> tuple[float, float]:
        low, high = ends.tolist()
        return low, (high - low) / (2**self.bits - 1)


@dataclasses.dataclass(frozen=True)
class Hadamard(Uniform):
    def encode(self, values: np.ndarray, random: np.random.Generator) -> Payload:
        check_finite(np.abs(values).max())
        block, padded = _blocks(len(values))
        key = random.integers(2**32, size=1, dtype=np.uint32)
        signed = np.zeros(padded, values.dtype)
        np.multiply(values, _signs(key, len(values)), out=signed[: len(values)])
        return super().encode(_rotate(signed, block), random) | {"key": key}

    def decode(self, payload: Payload, size: int) -> np.ndarray:
        block, padded = _blocks(size)
        rotated = super().decode(payload, padded).astype(payload["ends"].dtype, copy=False)
        return _rotate(rotated, block)[:size] * _signs(payload["key"], size)


def _blocks(size: int) -> tuple[int, int]:
    """The largest block that needs little padding, since padding is sent too; and the padded size."""
    block = _LARGEST_BLOCK
    while -size % block > max(size // 32, 3):
        block //= 2
    return block, size + -size % block


def _signs(key: np.ndarray, size: int) -> np.ndarray:
    bits = np.frombuffer(np.random.default_rng(key).bytes(-(-size // 8)), np.uint8)
    return np.unpackbits(bits, count=size).view(np.int8) * np.int8(2) - np.int8(1)


def _rotate(values: np.ndarray, block: int) -> np.ndarray:
    """Each block times the orthonormal Hadamard matrix, which is its own inverse.

    That matrix is a Kronecker product of small ones, and BLAS applies those faster than NumPy's butterflies.
    Each product is too small for BLAS to start threads, which stall when the cores are busy.
    """
    inner = 1
    while inner < block:
        factor = min(block // inner, _LARGEST_FACTOR)
        matrix = _matrix(factor, values.dtype)
        values = (
            values.reshape(-1, block // factor, factor) @ matrix
            if inner == 1
            else matrix @ values.reshape(-1, factor, inner)
        )
        inner *= factor
    return values.reshape(-1)


@functools.cache
def _matrix(size: int, dtype: np.dtype) -> np.ndarray:
    return (scipy.linalg.hadamard(size) / size**0.5).astype(dtype)
