"""word2vec's binary entries: a word, a space, and little-endian float32 numbers."""

from collections.abc import Callable, Iterator

import numpy as np

from sparsefx.components import limits
from sparsefx.schemas.errors import SparsefxValueError


def read_binary(
    blocks: Iterator[bytes], path: str, dim: int, wanted: Callable[[bytes, int], bool]
) -> Iterator[np.ndarray]:
    """The vectors of the words that are `wanted`, which is told of each word and its entry's number."""
    data, number, size = b"", 0, 4 * dim
    for block in blocks:
        data += block
        rows: dict[int, bytes] = {}
        start = 0
        while 0 <= (space := data.find(b" ", start)) < len(data) - size:
            number += 1
            # The original tool ends each entry with a line break, and gensim does not.
            if wanted(data[start:space].lstrip(b"\n"), number):
                rows[number] = data[space + 1 : space + 1 + size]
            start = space + 1 + size
        data = data[start:]
        if len(data) > limits.CELL_BYTES:
            raise SparsefxValueError(
                f"{path}, entry {number + 1}: is over {limits.CELL_BYTES >> 20} MB, the limit."
            )
        vectors = np.frombuffer(b"".join(rows.values()), "<f4").reshape(-1, dim)
        for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1)):
            raise SparsefxValueError(
                f"{path}, entry {list(rows)[row]}: holds NaN or infinity.\n  Export the vectors again."
            )
        yield vectors
    if data.strip():
        raise SparsefxValueError(
            f"{path}, entry {number + 1}: the file ends before its {dim} numbers do.\n  Copy the file again."
        )
