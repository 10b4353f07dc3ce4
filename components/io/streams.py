"""A file's bytes without their compression, and its text as UTF-8, in blocks."""

import bz2
import codecs
import contextlib
import io
import lzma
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any, NoReturn

import pyarrow as pa
from isal import igzip

from sparsefx.components import limits
from sparsefx.schemas.errors import SparsefxValueError, warn

from . import files

BATCH_BYTES = 4 << 20
BATCH_ROWS = 1 << 16
HEAD_BYTES = 1 << 20

_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b\x08": lambda file: igzip.IGzipFile(fileobj=file, mode="rb"),
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.BZ2File,
    rb"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
    rb"\xfd7zXZ\x00": lzma.LZMAFile,
}
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def _unpacker(file: IO[bytes]) -> Any:
    head = file.read(10)
    file.seek(0)
    return next((unpack for magic, unpack in _UNPACKERS.items() if re.match(magic, head)), None)


@contextlib.contextmanager
def open_unpacked(path: str) -> Iterator[IO[bytes]]:
    """A stream of a file's content. gzip, bz2, zstd and xz are known by their first bytes."""
    with files.open_read(path) as file:
        unpack = _unpacker(file)
        with unpack(file) if unpack else file as stream:
            yield stream


@contextlib.contextmanager
def open_seekable(path: str) -> Iterator[IO[bytes]]:
    """As `open_unpacked`, for formats with an index at the end: a compressed one goes to a temporary file."""
    with files.open_read(path) as file:
        if not (unpack := _unpacker(file)):
            yield file
            return
        with unpack(file) as stream, tempfile.NamedTemporaryFile() as copy:
            while block := stream.read(BATCH_BYTES):
                check_unpacked_size(path, copy.tell() + len(block))
                copy.write(block)
            copy.seek(0)
            yield copy


@contextlib.contextmanager
def open_for_arrow(path: str) -> Iterator[Any]:
    """As `open_seekable`, as Arrow's own file where it can be.

    Arrow's threads can outlive a read, and one that lets go of a Python object while the
    interpreter exits aborts the process.
    """
    with open_seekable(path) as file:
        name = getattr(file, "name", None)
        with pa.OSFile(name) if isinstance(name, str) else contextlib.nullcontext(file) as native:
            yield native


def copy_for_arrow(data: bytes) -> pa.NativeFile:
    """The bytes in memory that Arrow owns, for the reason given at `open_for_arrow`."""
    sink = pa.BufferOutputStream()
    sink.write(data)
    return pa.BufferReader(sink.getvalue())


def check_unpacked_size(path: str, size: int) -> None:
    if size > limits.ARCHIVE_BYTES:
        raise SparsefxValueError(
            f"{path} unpacks to more than the limit of {limits.ARCHIVE_BYTES >> 30} GB.\n"
            "  Save it as several smaller files."
        )


def refuse_long(where: str, what: str, fix: str = "Shorten it, or divide it into several rows.") -> NoReturn:
    raise SparsefxValueError(
        f"{where}: {what} is longer than the limit of {limits.CELL_BYTES >> 20} MB.\n  {fix}"
    )


def _evident_encoding(path: str, head: bytes) -> str | None:
    """The encoding that a byte order mark gives away, or the zero bytes of UTF-16."""
    for bom, encoding in _BOMS.items():
        if head.startswith(bom):
            return encoding
    even, odd = head[0:1024:2].count(0), head[1:1024:2].count(0)
    if max(even, odd) > min(len(head), 1024) // 8 + 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    if sum(byte < 9 for byte in head[:64]) > 3:
        raise SparsefxValueError(
            f"{path} is not text, nor a binary format that sparsefx knows.\n"
            "  Save it as CSV or Parquet, or set `read: {encoding: …}` if it is text."
        )
    return None


class Decoder:
    """Turns one file's bytes into UTF-8, block by block.

    With nothing to go by, text is UTF-8 unless its first bytes beyond ASCII are not, wherever in the
    file they come. Then it is Windows-1252.
    """

    def __init__(self, path: str, encoding: str | None, head: bytes) -> None:
        marked = next((name for bom, name in _BOMS.items() if head.startswith(bom)), None)
        encoding = marked or encoding or _evident_encoding(path, head)
        self._path = path
        self._settled = encoding is not None
        self._lines = 0
        self.guessed = False
        self._use(encoding or "utf-8")

    def _use(self, encoding: str) -> None:
        self._encoding = codecs.lookup(encoding).name
        self._decoder = codecs.getincrementaldecoder(encoding)()

    def decode(self, block: bytes, final: bool) -> bytes:
        pending = self._decoder.getstate()[0]
        if self._encoding != "utf-8" or pending or not block.isascii():
            try:
                text = self._decoder.decode(block, final)
                held = len(self._decoder.getstate()[0])
                self._settled |= not text.isascii()
                block = block if self._encoding == "utf-8" and not pending and not held else text.encode()
            except UnicodeError as error:
                if self._settled or _mostly_utf8(pending + block):
                    self._refuse(error)
                self._use("cp1252")
                self._settled = self.guessed = True
                return self.decode(pending + block, final)
        self._lines += block.count(b"\n")
        return block

    def _refuse(self, error: UnicodeError) -> NoReturn:
        before = error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        raise SparsefxValueError(
            f"{self._path}, line {self._lines + before + 1}: the text is not valid {self._encoding}.\n"
            "  Save the file as UTF-8, or name its encoding with `read: {encoding: …}`."
        ) from None


def _mostly_utf8(block: bytes) -> bool:
    text = block.decode(errors="replace")
    bad = text.count("\ufffd")
    began = not text.partition("\ufffd")[0].isascii()
    return began or 2 * (len(text) - len(text.encode("ascii", "ignore")) - bad) >= bad


def warn_of_guess(path: str) -> None:
    warn(
        f"{path} is not UTF-8, and was read as Windows-1252. Set `read: {{encoding: …}}` to confirm or "
        "change that."
    )


def text_blocks(path: str, encoding: str | None, *, head: bool = False) -> Iterator[bytes]:
    """The text as UTF-8 without a byte order mark, cut between any characters, and ending with LF."""
    with open_unpacked(path) as file:
        size = HEAD_BYTES if head else BATCH_BYTES
        block, last = file.read(size), b""
        decoder = Decoder(path, encoding, block)
        text = decoder.decode(block, len(block) < size).removeprefix(codecs.BOM_UTF8)
        while len(block) == size:
            yield text
            block, last = file.read(size), text
            text = decoder.decode(block, len(block) < size)
        yield text if not (text or last) or (text or last).endswith(b"\n") else text + b"\n"
    if decoder.guessed:
        warn_of_guess(path)


def text_head(path: str, encoding: str | None) -> bytes:
    with contextlib.closing(text_blocks(path, encoding, head=True)) as blocks:  # type: ignore[type-var]
        return next(blocks)


def line_blocks(path: str, encoding: str | None) -> Iterator[tuple[int, bytes]]:
    """Blocks of whole lines, joined by LF whatever ended them, each with the number of its first line."""
    line, rest, after_cr = 1, b"", False
    for block in text_blocks(path, encoding):
        block, after_cr = block.removeprefix(b"\n") if after_cr else block, block.endswith(b"\r")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if len(rest) + (block.find(b"\n") if b"\n" in block else len(block)) > limits.CELL_BYTES:
            refuse_long(f"{path}, line {line}", "the line")
        lines, ended, rest = (rest + block).rpartition(b"\n")
        if ended:
            yield line, lines
            line += lines.count(b"\n") + 1


def spool(stream: IO[bytes]) -> IO[bytes]:
    """The rest of a stream in a temporary file, which the caller closes."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy
