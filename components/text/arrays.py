"""Arrow strings as Python strings, bytes and code points.

Python's strings can hold lone surrogates, and scikit-learn takes them. They pass through here encoded as
any other code point is, which the Arrow kernels in use neither check nor mind.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import offsets_of
from sparsefx.components.io import buffers
from sparsefx.schemas.containers import one_chunk


def from_strings(strings: Sequence[str | None]) -> pa.LargeStringArray:
    try:
        return pa.array(strings, pa.large_string())
    except UnicodeEncodeError:
        encoded = [s.encode(errors="surrogatepass") if isinstance(s, str) else s for s in strings]
        return pa.array(encoded, pa.large_binary()).view(pa.large_string())


def to_strings(strings: pa.Array) -> list[str]:
    try:
        return strings.to_numpy(zero_copy_only=False).tolist()
    except (pa.ArrowException, UnicodeDecodeError):
        return [s.decode(errors="surrogatepass") for s in to_bytes(strings)]


def to_bytes(strings: pa.Array) -> np.ndarray:
    """An object array of each string's UTF-8."""
    return plain(strings).view(pa.large_binary()).to_numpy(zero_copy_only=False)


def plain(strings: pa.Array | pa.ChunkedArray) -> pa.LargeStringArray:
    """Any strings as one large string array, with an empty string for each null."""
    strings = one_chunk(strings.cast(pa.large_string()))
    return strings.fill_null("") if strings.null_count else strings


def decode(data: np.ndarray) -> np.ndarray:
    """The code points of UTF-8 bytes."""
    return code_points(str(data.data, "utf-8", "surrogatepass"))


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def text_of(codes: np.ndarray) -> str:
    return str(np.ascontiguousarray(codes, np.uint32).data, "utf-32-le", "surrogatepass")


def lengths_of(strings: pa.Array) -> np.ndarray:
    """Each string's number of code points."""
    return pc.utf8_length(strings).to_numpy()


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`start, start + 1, …` for each start and length, one after another."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def windows(data: np.ndarray) -> np.ndarray:
    """For each offset in `data`, and for its end, the 8 bytes from there as a little-endian number."""
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    return np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))


FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
"""The masks that keep 0 to 8 bytes of a window."""


def encode(values: pa.Array | np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """The distinct values, and each value's position among them: -1 for a null."""
    encoded = pc.dictionary_encode(values)
    ids = encoded.indices
    return encoded.dictionary, (ids.fill_null(-1) if ids.null_count else ids).to_numpy()


def sort_order(strings: pa.LargeStringArray) -> np.ndarray:
    """The positions of strings in the order of their code points, which is that of their UTF-8."""
    data, offsets = buffers.contents(strings)
    starts, lengths = offsets[:-1], np.diff(offsets)
    # Numbers sort many times faster, so Arrow compares only the strings whose first 8 bytes tie.
    heads = (windows(data)[starts] & FIRST_BYTES[np.minimum(lengths, 8)]).byteswap()
    order = np.argsort(heads)
    heads = heads[order]
    same = np.zeros(len(order) + 1, bool)
    same[1:-1] = heads[1:] == heads[:-1]
    tied = np.flatnonzero(same[1:] | same[:-1])
    order[tied] = order[tied][pc.sort_indices(strings.take(order[tied])).to_numpy()]
    return order
