"""word2vec's binary entries: a word, a space, and little-endian float32 numbers."""

import codecs
import re
from collections.abc import Callable, Iterator

import numpy as np

from sparsefx.components import limits
from sparsefx.schemas.errors import SparsefxValueError, quote

_WORD = re.compile(rb"(?:[!-~]|[\xc2-\xf4][\x80-\xbf]++)++ ")
_NOT_TEXT = re.compile("[\0-\x1f\ufffd]")


def read_binary(
    blocks: Iterator[bytes], path: str, dim: int, wanted: Callable[[bytes, int], bool]
) -> Iterator[np.ndarray]:
    """Yields the vectors of the entries for which `wanted(word, number of the entry)` is true."""
    data, number, size = b"", 0, 4 * dim
    for block in blocks:
        data += block
        rows: dict[int, bytes] = {}
        start, spaces = 0, list[int]()
        while 0 <= (space := data.find(b" ", start)) < len(data) - size:
            number += 1
            spaces.append(space)
            # The original tool ends each entry with a line break, and gensim does not.
            if wanted(data[start:space].lstrip(b"\n"), number):
                rows[number] = data[space + 1 : space + 1 + size]
            start = space + 1 + size
        for entry, space in _before_a_space(data, spaces):
            if (more := _WORD.match(data, space + 1)) and _word_goes_on(data, more, size):
                word = data[spaces[entry - 1] + 1 + size if entry else 0 : more.end()].strip()
                raise SparsefxValueError(
                    f"{path}, entry {number - len(spaces) + entry + 1}: the word "
                    f"{quote(word.decode(errors='replace'))} holds a space, which ends a word here.\n"
                    "  Save the vectors as text."
                )
        data = data[start:]
        if len(data) > limits.CELL_BYTES:
            raise SparsefxValueError(
                f"{path}, entry {number + 1}: is over {limits.CELL_BYTES >> 20} MB, the limit."
            )
        vectors = np.frombuffer(b"".join(rows.values()), "<f4").reshape(-1, dim)
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            where = f"{path}, entry {list(rows)[finite.argmin()]}"
            raise SparsefxValueError(f"{where}: holds NaN or infinity.\n  Export the vectors again.")
        yield vectors
    if data.strip():
        raise SparsefxValueError(
            f"{path}, entry {number + 1}: the file ends before its {dim} numbers do.\n  Copy the file again."
        )


def _before_a_space(data: bytes, spaces: list[int]) -> Iterator[tuple[int, int]]:
    """The entries whose numbers may begin with more of the word, each with the space after its word."""
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data + bytes(32), np.uint8), 32)
    following = windows[np.array(spaces, np.int64) + 1]
    first = following[np.arange(len(spaces)), (following <= ord(" ")).argmax(axis=1)]
    return ((entry, spaces[entry]) for entry in np.flatnonzero(first == ord(" ")).tolist())


def _word_goes_on(data: bytes, more: re.Match[bytes], size: int) -> bool:
    """Whether a word goes on past its space. If it does, its numbers or the next word are nonsense."""
    numbers, end = np.abs(np.frombuffer(data, "<f4", size // 4, more.start())), more.start() + size
    following = data[end : end + 200].lstrip(b"\n").partition(b" ")[0]
    absurd = not (numbers < 1e15).all() or 0 < numbers[0] < 1e-18
    return absurd or bool(_NOT_TEXT.search(codecs.utf_8_decode(following, "replace", False)[0]))
