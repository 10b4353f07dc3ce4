"""Files by path or URL. URLs go through `tf.io.gfile`; local paths do not wait for TensorFlow's import."""

import contextlib
import glob as local_glob
import hashlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from typing import IO, Any, TypeVar, cast

from sparsefx.schemas.record import from_json, to_json

T = TypeVar("T")


def is_url(path: str) -> bool:
    return "://" in path


def _gfile() -> Any:
    import tensorflow as tf

    return tf.io.gfile


class _RemoteReader(io.RawIOBase):
    """A GFile with the raw-file methods that gzip, zipfile and Arrow rely on."""

    def __init__(self, path: str) -> None:
        if not exists(path):
            raise FileNotFoundError(2, "No such file", path)
        self._file = _gfile().GFile(path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()


class _RemoteWriter(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self._file = _gfile().GFile(path, "wb")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(data := bytes(data))
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()


def open_read(path: str) -> IO[bytes]:
    """A seekable binary file."""
    return io.BufferedReader(_RemoteReader(path), 1 << 20) if is_url(path) else open(path, "rb")


def read_bytes(path: str) -> bytes:
    with open_read(path) as file:
        return file.read()


@contextlib.contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, so that a retried bundle replaces its own earlier attempt."""
    folder, name = os.path.split(path)
    make_dirs(folder)
    partial = join(folder, f".{name}.{uuid.uuid4().hex}.partial")
    try:
        with _RemoteWriter(partial) if is_url(path) else open(partial, "wb") as file:
            yield cast(IO[bytes], file)
        if is_url(path):
            _gfile().rename(partial, path, overwrite=True)
        else:
            os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            remove(partial)
        raise


def write_bytes(path: str, data: Any) -> None:
    with writing(path) as file:
        file.write(data)


def read_json(path: str) -> Any:
    return json.loads(read_bytes(path))


def write_json(path: str, value: Any) -> None:
    """Plain data, or records."""
    write_bytes(path, (json.dumps(to_json(value), indent=1, allow_nan=False) + "\n").encode())


def read_record(path: str, kind: type[T]) -> T:
    return from_json(kind, read_json(path))


def join(*parts: str) -> str:
    return os.path.join(*parts)


def absolute(path: str | os.PathLike[str]) -> str:
    path = os.fspath(path)
    return path.rstrip("/") if is_url(path) else os.path.abspath(os.path.expanduser(path))


def exists(path: str) -> bool:
    return _gfile().exists(path) if is_url(path) else os.path.exists(path)


def is_dir(path: str) -> bool:
    return _gfile().isdir(path) if is_url(path) else os.path.isdir(path)


def is_same(one: str, other: str) -> bool:
    """Whether two local paths are links to one file."""
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def size(path: str) -> int:
    return _gfile().stat(path).length if is_url(path) else os.path.getsize(path)


def stamp(path: str) -> tuple[int, int]:
    """A file's size and time, which change when it is written."""
    if is_url(path):
        remote = _gfile().stat(path)
        return remote.length, remote.mtime_nsec
    local = os.stat(path)
    return local.st_size, local.st_mtime_ns


def list_dir(path: str) -> list[str]:
    names = _gfile().listdir(path) if is_url(path) else os.listdir(path)
    return sorted(name.rstrip("/") for name in names)


def walk(path: str) -> Iterator[str]:
    """The files under a folder, by their paths from it, in sorted order."""
    for name in list_dir(path):
        if is_dir(join(path, name)):
            yield from (f"{name}/{inner}" for inner in walk(join(path, name)))
        else:
            yield name


def glob(pattern: str) -> list[str]:
    return sorted(_gfile().glob(pattern) if is_url(pattern) else local_glob.glob(pattern, recursive=True))


def make_dirs(path: str) -> None:
    if is_url(path):
        _gfile().makedirs(path)
    elif path:
        os.makedirs(path, exist_ok=True)


def remove(path: str) -> None:
    """Removes a file or a tree, if it is there."""
    if is_url(path):
        if exists(path):
            (_gfile().rmtree if is_dir(path) else _gfile().remove)(path)
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def link(source: str, target: str) -> None:
    """Gives `target` the content of the file `source`: by a hard link where one can be made."""
    make_dirs(os.path.dirname(target))
    if is_url(source) or is_url(target):
        _gfile().copy(source, target, overwrite=True)
        return
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def link_tree(source: str, target: str) -> None:
    """`link` for every file under `source`, if there is such a folder."""
    for path in walk(source) if exists(source) else ():
        link(join(source, path), join(target, path))


def checksum(path: str) -> str:
    with open_read(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
