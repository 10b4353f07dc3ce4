"""A file's bytes without their compression."""

import contextlib
import io
import lzma
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, NoReturn

import pyarrow as pa
from backports import zstd
from isal import isal_zlib
from xopen import xopen

from sparsefx.components import limits
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, printable

from . import files, stores

BATCH_BYTES = 4 << 20
BATCH_ROWS = 1 << 16

_DAMAGE: tuple[Any, ...] = (OSError, EOFError, UnicodeError, NotImplementedError, pa.ArrowException)
_PACKING: tuple[Any, ...] = (zlib.error, isal_zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


def batch_bytes(columns: int) -> int:
    """The size of a batch. A wider table gets larger ones, since each column has a fixed cost in each."""
    return BATCH_BYTES * (1 if columns < 16 else 2 if columns < 1000 else 4)


@contextlib.contextmanager
def naming_damage(path: str, *others: type[Exception]) -> Iterator[None]:
    """Turns what libraries raise for a damaged file, and `others`, into an error that names it."""
    try:
        yield
    except SparsefxError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        cause = error.strerror or "cannot be opened"
        raise SparsefxValueError(f"{error.filename or path}: {cause}.\n  Check the path.") from None
    except (*_DAMAGE, *_PACKING, *others) as error:
        cause = printable(str(error).strip()[:160]) or type(error).__name__
        raise SparsefxValueError(
            f"{path} cannot be read: {cause}\n  It may be damaged or cut short. Copy or save it again."
        ) from None


def unpacked(file: IO[bytes]) -> IO[bytes]:
    """The content of a file that may be gzip, bz2, zstd or xz. If it is none, that is the file itself."""
    # xopen does not know the skippable frame with which pzstd begins.
    is_zstd = re.match(rb"[\x50-\x5f]\x2a\x4d\x18", file.peek(4))  # type: ignore[attr-defined]
    return xopen(file, "rb", threads=0, format="zst" if is_zstd else None)  # type: ignore[call-overload]


@contextlib.contextmanager
def open_unpacked(path: str) -> Iterator[IO[bytes]]:
    with files.open_read(path) as file:
        if isinstance(raw := getattr(file, "raw", None), io.FileIO):
            # xopen would trust a name over the content, and browsers unpack a .gz without renaming it.
            raw.name = raw.fileno()
        with unpacked(file) as stream:
            yield stream


@contextlib.contextmanager
def open_seekable(path: str, *, for_arrow: bool = True) -> Iterator[Any]:
    """For formats with an index at the end: a compressed file is unpacked into a temporary one.

    Where it can be, a file is opened by Arrow, whose threads can outlive a read: one that lets go of a Python
    object while the interpreter exits aborts the process. `zipfile` seeks to the very end, which Arrow's
    files on GCS cannot do, so it needs `for_arrow=False`.
    """
    with contextlib.ExitStack() as stack:
        if is_packed(path):
            stream = stack.enter_context(open_unpacked(path))
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            while block := stream.read(BATCH_BYTES):
                check_unpacked_size(path, copy.tell() + len(block))
                copy.write(block)
            copy.flush()
            path = copy.name
        if for_arrow and stores.is_arrows(path):
            stack.enter_context(stores.naming_outage(path, any_error=False))
            yield stack.enter_context(stores.store_of(path).open(path))
        else:
            yield stack.enter_context(
                files.open_read(path) if files.is_url(path) else pa.OSFile(os.fsencode(path))
            )


def is_packed(path: str) -> bool:
    with files.open_read(path) as file, open_unpacked(path) as stream:
        return file.read(16) != stream.read(16)


def copy_for_arrow(*parts: Any) -> pa.NativeFile:
    """The bytes in memory that Arrow owns, for the reason given at `open_seekable`."""
    sink = pa.BufferOutputStream()
    sink.writelines(parts)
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
