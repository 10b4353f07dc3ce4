"""A file's text as UTF-8. Tables, word lists, vectors and configs are all decoded here."""

import codecs
import dataclasses
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO

import numpy as np
import pyarrow as pa

from sparsefx.components import limits
from sparsefx.schemas.errors import SparsefxValueError, quote

from . import buffers, streams
from .spans import Span

UNDECODED = "\ufffd\uffff"
"""What stands for bytes that are not valid in their encoding."""
codecs.register_error("sparsefx.mark", lambda error: (UNDECODED, getattr(error, "end", 0)))

_MARKS = {
    "utf-8-sig": (codecs.BOM_UTF8,),
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_WIDE = ["utf-8", "utf-16-le", "utf-16-be"]
# An encoding that is left off this list would be taken for one that is on it.
_LATIN = {
    **dict.fromkeys(["cp1252", "cp1250", "cp1254", "cp1257", "iso8859-2"], b""),
    **dict.fromkeys(["cp850", "mac-roman"], rb"[\x80-\xa4]"),
}
"""The encodings of Latin script, each with a pattern of bytes that any text in it has."""
_OTHER_SCRIPTS = [
    *("cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5", "cp932", "euc-jp", "cp949"),
]
_SURE = 0.2
"""chardet's confidence in a sentence or more. A few words get less, and often the wrong encoding."""
_SAMPLE_BYTES = 200_000
_SIGNS = re.compile(
    rb"(?<![A-Za-z\x80-\xff])[\x80\x85\x91-\x97\xa0-\xbf](?![A-Za-z\x80-\xff])|\x92(?=([stdm]|ll|re|ve)\b)"
)
"""In Windows-1252, a sign on its own such as `£`, or the apostrophe of `it’s`. No letter stands there."""
_LF = b"\n"
_FIX = "Save it as UTF-8, or for an input set `read.encoding`"


def is_utf8(block: bytes | memoryview) -> bool:
    """Whether a block is valid UTF-8 and so needs no decoding. Arrow checks ten times as fast as Python."""
    try:
        return bool(buffers.binary(np.array([0, len(block)]), block).cast(pa.large_string()))
    except pa.ArrowInvalid:
        return False


def _is_mostly_utf8(block: bytes) -> bool:
    """Whether a block is UTF-8, perhaps damaged: its first non-ASCII line is valid, or most of it is."""
    text, used = codecs.utf_8_decode(block, "ignore", False)
    first, kept = re.search(rb"[\x80-\xff][^\r\n]*", block), len(text.encode())
    return bool(first and is_utf8(first[0])) or kept - len(text) >= used - kept


@dataclasses.dataclass
class Text:
    """A text file, which is read as UTF-8 whatever its encoding and compression."""

    path: str
    encoding: str | None = None
    """A byte order mark wins over this. Without either, it is detected."""
    lenient: bool = False
    """Whether invalid bytes become `UNDECODED`, and are no error."""
    open: Callable[[str], AbstractContextManager[IO[bytes]]] = streams.open_unpacked
    usual: str | None = None
    """The encoding of the fitted files, for a text that is not UTF-8 and too short to show another."""
    found: str | None = None
    """The encoding that it was read in, once it has been."""
    span: Span | None = None
    """The range of whole lines that `blocks` and `lines` give. The file must be UTF-8 and not compressed."""

    def _detect(self, block: bytes, ahead: bytes, is_first: bool) -> str | None:
        """The encoding, or None if the block is ASCII. Its last character may go on in the bytes `ahead`."""
        marked = (name for name, marks in _MARKS.items() if is_first and block.startswith(marks))
        is_wide = is_first and b"\0" in block[:64]
        if (known := next(marked, self.encoding)) or (block.isascii() and not is_wide):
            return known
        if not is_wide and _is_mostly_utf8(block + ahead):
            return "utf-8"
        import chardet

        sample = block if is_wide else self._beyond_ascii()
        guess = chardet.detect(sample, include_encodings=_WIDE if is_wide else [*_LATIN, *_OTHER_SCRIPTS])
        best = codecs.lookup(guess["encoding"] or "utf-8").name
        if is_wide or guess["confidence"] >= _SURE:
            return best
        # Other scripts have runs of non-ASCII bytes. If the sample lacks what the guess needs, take cp1250.
        best = best if re.search(_LATIN.get(best, rb"[\x80-\xff]{2}"), sample) else "cp1250"
        usual, words = self.usual or "cp1252", re.findall(rb"[\w\x80-\xff]+", _SIGNS.sub(b"", sample))
        odd = [w for w in dict.fromkeys(words) if w.decode(best, "replace") != w.decode(usual, "replace")]
        # A few words are no clear sign against the fitted files' encoding.
        if len(odd) <= (3 if self.usual else 0):
            return usual
        ways = [f"{name} reads {quote(odd[0].decode(name, 'replace'))}" for name in (usual, best)]
        raise SparsefxValueError(
            f"{self.path} is not UTF-8, and its encoding is in doubt: {', and '.join(ways)}.\n  {_FIX}."
        ).with_read_key("encoding")

    def _beyond_ascii(self) -> bytes:
        """A sample of the non-ASCII lines, wherever they are. Among English ones chardet would miss them."""
        sample, size = b"", streams.BATCH_BYTES
        with self.open(self.path) as file:
            while len(sample) < _SAMPLE_BYTES and (block := file.read(size) + file.readline(size)):
                lines = () if block.isascii() else block.splitlines(keepends=True)
                beyond = b"".join(line for line in lines if not line.isascii())
                sample += re.sub(rb"([\0-\x7f]{100})[\0-\x7f]+", rb"\1", beyond)
        return sample

    def _decoded(self, size: int, span: Span | None = None) -> Iterator[tuple[bytes, bool]]:
        """Each block as UTF-8, and whether it is the last."""
        decoder, line, first, last = None, 1, True, False
        with self.open(self.path) as file:
            if span:
                file.seek(span.start)
            while not last:
                block = file.read(min(size, span.stop - file.tell()) if span else size)
                last = len(block) < size
                if first or not self.encoding:
                    ahead = b"" if last else file.peek(4)[:4]  # type: ignore[attr-defined]
                    self.encoding = self._detect(block, ahead, first)
                if self.encoding:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)("sparsefx.mark")
                    if self.encoding != "utf-8" or decoder.getstate()[0] or not is_utf8(block):
                        block = decoder.decode(block, last).encode(errors="replace")
                        if not self.lenient and (invalid_at := block.find(UNDECODED.encode())) >= 0:
                            where = f"{self.path}, line {line + block.count(_LF, 0, invalid_at)}"
                            raise SparsefxValueError(
                                f"{where}: not valid {self.encoding}.\n  Mend the line. {_FIX}."
                            ).with_read_key("encoding")
                yield block, last
                line, first = line + int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(_LF))), False
        self.found = self.encoding or "utf-8"

    def head(self, size: int = 1 << 20) -> tuple[str, bool]:
        """The start of the text, and whether that is all of it."""
        block, last = next(self._decoded(size))
        return block.decode(), last

    def whole(self, limit: int, fix: str) -> bytes:
        text = bytearray()
        for block, _ in self._decoded(1 << 16):
            text += block
            if len(text) > limit:
                raise SparsefxValueError(f"{self.path} is over the limit of {limit >> 20} MB.\n  {fix}")
        return bytes(text)

    def blocks(self, columns: int = 1) -> Iterator[bytes]:
        """The text in blocks, which may be cut between any two characters. The last one ends with LF."""
        end = b"\n"
        for block, last in self._decoded(streams.batch_bytes(columns), self.span):
            end = block[-1:] or end
            yield block + b"\n" if last and end != b"\n" else block

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines, joined by LF whatever ended them, each with the number of its first line."""
        line, rest, after_cr = 1 + (self.span.before if self.span else 0), b"", False
        for block in self.blocks():
            block, after_cr = block.removeprefix(b"\n") if after_cr else block, block.endswith(b"\r")
            if b"\r" in block:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if len(rest) + (block.find(b"\n") if b"\n" in block else len(block)) > limits.CELL_BYTES:
                streams.refuse_long(f"{self.path}, line {line}", "the line")
            lines, ended, rest = (rest + block).rpartition(b"\n")
            if ended:
                yield line, lines
                line += lines.count(b"\n") + 1
