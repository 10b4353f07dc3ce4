"""Reading a file of word vectors. Its content tells its format; its name need not."""

import contextlib
import functools
import itertools
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from sparsefx.components import limits
from sparsefx.components.io import files, streams
from sparsefx.components.io.decoding import UNDECODED, Text
from sparsefx.components.io.paths import ordinary
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest, warn

from .binary_format import read_binary
from .text_format import guess_dim, is_number, read_text

Keep = Callable[[str], bool]

_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r*\n|\r|\Z)")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_OTHER_FORMATS = {
    b"\xba\x16\x4f\x2f": "is a fastText model.\n  Give the .vec file that comes with it.",
    b"\x80": "is a pickle, which is never loaded.\n  Write it again with gensim's `save_word2vec_format`.",
    b"\x93NUMPY": "is a NumPy array, which has no words.\n  Write each word and its numbers on a line.",
}


def read_vectors(path: str, keep: Keep | None = None) -> tuple[list[str], np.ndarray]:
    """The words of a file and their float32 vectors, in its order: all, or those that `keep` is true of.

    Every entry's length is checked, but only the numbers that are kept are parsed.
    """
    # zipfile raises RuntimeError for a password or an unknown method, and ValueError for a bad offset.
    with streams.naming_damage(path, RuntimeError, ValueError), _open(path) as file:
        return _read(path, file, keep)


@contextlib.contextmanager
def _open(path: str) -> Iterator[IO[bytes]]:
    real = ordinary(file_of(path))
    if not files.exists(real) or files.is_dir(real):
        raise SparsefxValueError(
            f"{real} is not a file.\n  Name a file of GloVe, word2vec or fastText vectors."
        )
    with streams.open_unpacked(real) as file:
        if real == path and not file.peek(4).startswith(b"PK\x03\x04"):  # type: ignore[attr-defined]
            yield file
            return
        archive, name = zipfile.ZipFile(file), path[len(real) + 1 :]
        names = [
            entry
            for entry in archive.namelist()
            if not entry.endswith("/") and not entry.startswith("__MACOSX/")
        ]
        if (name := name or (names[0] if len(names) == 1 else "")) not in names:
            problem = f"has no member {quote(name)}" if name else f"holds {len(names)} files"
            raise SparsefxValueError(
                f"{real} {problem}.\n  Name one as {real}/MEMBER. {suggest(name, names)}"
            )
        streams.check_unpacked_size(path, archive.getinfo(name).file_size)
        with archive.open(name) as member:
            yield streams.unpacked(member)


def _read(path: str, file: IO[bytes], keep: Keep | None) -> tuple[list[str], np.ndarray]:
    start, text = file.read(streams.BATCH_BYTES), Text(path, "utf-8", lenient=True, open=_open)
    if not start:
        raise SparsefxValueError(f"{path} is empty.\n  Copy or export the vectors again.")
    for magic, problem in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise SparsefxValueError(f"{path} {problem}")
    header = _find_header(start)
    binary = header is not None and _is_binary(start[header.end() :], int(header[2]))
    if not binary:
        header = _find_header(start := text.head(streams.BATCH_BYTES)[0].encode())
    dim = int(header[2]) if header else guess_dim(start)
    if not 0 < dim <= limits.DENSE_ELEMENTS:
        raise SparsefxValueError(
            f"{path} holds no word vectors: it starts with {quote(start[:80].decode(errors='replace'))}.\n"
            "  Each line needs a word and its numbers, with spaces between them and decimal points."
        )
    words = _Words(keep, "entry" if binary else "line")
    if header and binary:
        blocks = iter(functools.partial(file.read, streams.BATCH_BYTES), b"")
        parts = read_binary(itertools.chain([start[header.end() :]], blocks), path, dim, words.add)
    else:
        parts = read_text(text, dim, len(header[0].splitlines()) if header else 0, words.add)
    vectors = _stack(parts, dim)
    if header and words.count != int(header[1]):
        raise SparsefxValueError(
            f"{path}: its first line promises {int(header[1]):,} vectors, and it holds {words.count:,}.\n"
            "  Copy the file again, or mend that line."
        )
    if not words.count:
        raise SparsefxValueError(f"{path} holds no word vectors.\n  Export them again.")
    words.warn(path)
    return list(words.kept), vectors


def _find_header(start: bytes) -> re.Match[bytes] | None:
    """The header `count dim`, if any. In a file of one dimension, it may be a numeral and its vector."""
    header = _HEADER.match(start)
    if header is None or int(header[2]) == 1:
        return header
    lines = [line.split() for line in start[header.end() :].splitlines()[:20] if line.strip()]
    one_each = all(len(line) == 2 and is_number(line[1]) for line in lines)
    return None if one_each and len(lines) not in (0, int(header[1])) else header


def _is_binary(body: bytes, dim: int) -> bool:
    fields = body.lstrip(b"\r\n").partition(b"\n")[0].split()
    if len(fields) > dim and all(map(is_number, fields[-dim:])):
        return False
    # A faulty line of text is still text, so that its error has a line number.
    sample = body[: 1 << 16]
    return _CONTROL.search(sample) is not None or "\ufffd" in sample.decode(errors="replace")[: (1 << 14)]


def _stack(parts: Iterator[np.ndarray], dim: int) -> np.ndarray:
    """Joins the parts in one growing buffer, where concatenating would hold them all twice."""
    table = bytearray()
    for part in parts:
        table += part.tobytes()
    return np.frombuffer(table, np.float32).reshape(-1, dim)


class _Words:
    """Decides which entries are kept, and remembers what was wrong with others."""

    def __init__(self, keep: Keep | None, unit: str) -> None:
        self.kept: dict[str, None] = {}
        self.count = 0
        self._keep = keep
        self._unit = unit
        self._skipped: dict[str, tuple[int, str, int]] = {}

    def add(self, encoded: bytes, number: int) -> bool:
        self.count += 1
        word = encoded.decode("utf-8", "sparsefx.mark")
        if not word.isascii() and UNDECODED in word:
            return self._skip(
                "is not whole UTF-8, and is left out", word.replace(UNDECODED, "\ufffd"), number
            )
        if word in self.kept:
            return self._skip("is there a second time, and keeps its first vector", word, number)
        if self._keep is not None and not self._keep(word):
            return False
        self.kept[word] = None
        return True

    def _skip(self, problem: str, word: str, number: int) -> bool:
        number, word, count = self._skipped.get(problem, (number, word, 0))
        self._skipped[problem] = number, word, count + 1
        return False

    def warn(self, path: str) -> None:
        for problem, (number, word, count) in self._skipped.items():
            others = f" The same goes for {count - 1:,} more." if count > 1 else ""
            message = f"{path}, {self._unit} {number}: the word {quote(word)} {problem}.{others}"
            warn(message, stacklevel=4)


def file_of(path: str) -> str:
    """The real file behind a path: the archive, for a member such as `glove.6B.zip/glove.6B.50d.txt`."""
    for match in re.finditer(r"\.zip(?=/)", path, re.IGNORECASE):
        archive = path[: match.end()]
        if files.exists(archive) and not files.is_dir(archive):
            return archive
    return path
