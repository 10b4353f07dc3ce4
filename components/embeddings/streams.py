"""The bytes of a vectors file in blocks, however it is packed."""

import bz2
import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from isal import igzip, isal_zlib

from sparsefx.components import limits
from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, printable, quote, suggest

from .paths import file_of

BLOCK_BYTES = 4 << 20

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": igzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ\0": lzma.open}
# zipfile raises RuntimeError for a password or an unknown method, and ValueError for a bad offset or name.
_DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    isal_zlib.error,
)


def read_blocks(path: str) -> Iterator[bytes]:
    real = file_of(path)
    if not files.exists(real) or files.is_dir(real):
        raise SparsefxValueError(
            f"{real} is not a file.\n  Name a file of GloVe, word2vec or fastText vectors."
        )
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(files.open_read(real))
            if real != path or _start(file).startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(_member(archive, real, path[len(real) + 1 :])))
            start = _start(file)
            for magic, unpack in _UNPACKERS.items():
                if start.startswith(magic):
                    file = stack.enter_context(unpack(file))
            while block := file.read(BLOCK_BYTES):
                yield block
    except SparsefxValueError:
        raise
    except _DAMAGE as error:
        raise SparsefxValueError(
            f"{path} cannot be read: {printable(str(error))}.\n  If it is damaged, copy it again."
        ) from None


def _start(file: IO[bytes]) -> bytes:
    start = file.read(8)
    file.seek(0)
    return start


def _member(archive: zipfile.ZipFile, path: str, name: str) -> str:
    names = [one for one in archive.namelist() if not one.endswith("/") and not one.startswith("__MACOSX/")]
    if not name and len(names) == 1:
        name = names[0]
    if name not in names:
        problem = f"has no member {quote(name)}" if name else f"holds {len(names)} files"
        raise SparsefxValueError(f"{path} {problem}.\n  Name one as {path}/MEMBER. {suggest(name, names)}")
    if archive.getinfo(name).file_size > limits.ARCHIVE_BYTES:
        raise SparsefxValueError(f"{path}: {quote(name)} is over {limits.ARCHIVE_BYTES >> 30} GB, the limit.")
    return name
