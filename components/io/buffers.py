"""Arrow arrays of byte strings, built and measured through their buffers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def headers(sizes: np.ndarray, make: Callable[[int], bytes]) -> pa.LargeBinaryArray:
    """`make(size)` for each row, called once for each distinct size."""
    if len(sizes) and np.ptp(sizes) < 64:
        distinct, places = range(sizes.min(), sizes.max() + 1), sizes - sizes.min()
    else:
        coded = pa.array(sizes).dictionary_encode()
        distinct, places = coded.dictionary.to_pylist(), coded.indices
    return pa.array(list(map(make, distinct)), pa.large_binary()).take(places)


def concatenate(parts: list[pa.LargeBinaryArray]) -> pa.LargeBinaryArray:
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))


def binary(offsets: np.ndarray, data: Any) -> pa.LargeBinaryArray:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def strings(offsets: np.ndarray, data: Any) -> pa.LargeStringArray:
    return binary(offsets, data).view(pa.large_string())


def contents(array: pa.LargeBinaryArray | pa.LargeStringArray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of all strings, and the offsets in them of each one's start and of the end."""
    offsets = boundaries(array)
    return np.frombuffer(array.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def boundaries(array: pa.LargeBinaryArray) -> np.ndarray:
    if not len(array):
        return np.zeros(1, np.int64)
    return np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)


def lengths(array: pa.LargeBinaryArray) -> np.ndarray:
    return np.diff(boundaries(array))
