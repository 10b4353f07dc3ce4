"""Files by path or URL. A URL goes to its store, and a local path waits for no library's import."""

import concurrent.futures
import contextlib
import errno
import fnmatch
import glob as local_glob
import hashlib
import io
import json
import mmap
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, TypeVar

from sparsefx.schemas.record import from_json, to_json

from .scratch import in_use, remove_abandoned
from .stores import S3_COPY_BYTES, Info, naming_outage, partial_path, refuse_secrets, store_of

T = TypeVar("T")

_LEAST_READ, _MOST_READ = 1 << 16, 8 << 20
_REQUESTS = 16


def is_url(path: str) -> bool:
    if has_scheme := "://" in path:
        refuse_secrets(path)
    return has_scheme


def for_each(work: Callable[[str], T], paths: Iterable[str]) -> list[T]:
    """`work` of each path. A store's requests mostly wait, so several are under way at once."""
    if not any(map(is_url, paths := list(paths))):
        return list(map(work, paths))
    pool = concurrent.futures.ThreadPoolExecutor(_REQUESTS)
    try:
        return list(pool.map(work, paths))
    finally:
        pool.shutdown(cancel_futures=True)


class _RemoteReader(io.RawIOBase):
    """Each read is a request, so it reads ahead: little for a look at the head, and more as it goes on."""

    def __init__(self, path: str) -> None:
        self._path, self._file = path, store_of(path).open(path)
        with naming_outage(path):
            self._size = self._file.size()
        self._at, self._file_at, self._ahead, self._step = 0, 0, memoryview(b""), _LEAST_READ

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _fetch(self, size: int) -> bytes:
        if (size := min(size, self._size - self._at)) <= 0:
            return b""
        with naming_outage(self._path):
            # On GCS, each seek begins another download of the rest of the file.
            is_there, self._file_at = self._file_at == self._at, -1
            if not is_there:
                self._file.seek(self._at)
            data = self._file.read(size)
        self._file_at = self._at + len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        if not self._ahead:
            self._ahead = memoryview(self._fetch(max(len(buffer), self._step)))
            self._step = min(2 * self._step, _MOST_READ)
        count = min(len(buffer), len(self._ahead))
        buffer[:count], self._ahead, self._at = self._ahead[:count], self._ahead[count:], self._at + count
        return count

    def readall(self) -> bytes:
        data = self._fetch(self._size)
        self.seek(len(data), os.SEEK_CUR)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        if (position := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "it is too short")
        if position != self._at:
            self._at, self._ahead, self._step = position, memoryview(b""), _LEAST_READ
        return position


def open_read(path: str) -> IO[bytes]:
    """A seekable binary file."""
    return io.BufferedReader(_RemoteReader(path)) if is_url(path) else open(path, "rb")


def read_bytes(path: str) -> bytes:
    with open_read(path) as file:
        return file.read()


@contextlib.contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, so that a retried bundle replaces its own earlier attempt."""
    if is_url(path):
        with tempfile.TemporaryFile() as file:
            yield file
            file.flush()
            write_bytes(path, mmap.mmap(file.fileno(), 0) if file.seek(0, os.SEEK_END) else b"")
        return
    make_dirs(os.path.dirname(path))
    partial = partial_path(path)
    try:
        with contextlib.ExitStack() as lock:
            with open(partial, "wb") as file:
                lock.enter_context(in_use(partial))
                with contextlib.suppress(OSError):  # Mostly there is no earlier file.
                    shutil.copymode(path, partial)
                yield file
            os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            remove(partial)
        raise


def remove_partials(path: str) -> None:
    """Removes what killed processes left of their `writing` of a file."""
    if not is_url(path):
        folder, name = os.path.split(path)
        remove_abandoned(local_glob.escape(join(folder, f".{name}.")) + "[0-9a-f]" * 32 + ".partial")


def write_bytes(path: str, data: Any) -> None:
    if is_url(path):
        return store_of(path).write(path, data)
    with writing(path) as file:
        file.write(data)


def read_json(path: str) -> Any:
    return json.loads(read_bytes(path))


def write_json(path: str, value: Any) -> None:
    """Writes plain data or a record as JSON."""
    write_bytes(path, (json.dumps(to_json(value), indent=1, allow_nan=False) + "\n").encode())


def read_record(path: str, kind: type[T]) -> T:
    return from_json(kind, read_json(path))


def join(*parts: str) -> str:
    return os.path.join(*parts)


def absolute(path: str | os.PathLike[str], base: str = "") -> str:
    """An absolute path. A relative one starts at `base`, which may be a URL, or at the working folder."""
    path = os.path.expanduser(path)
    if is_url(path) or not is_url(path := join(base, path)):
        return path.rstrip("/") if is_url(path) else os.path.abspath(path)
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{posixpath.normpath(rest)}"


def info(url: str) -> Info:
    if (entry := store_of(url).info(url)) is None:
        raise FileNotFoundError(errno.ENOENT, "No such file", url)
    return entry


def exists(path: str) -> bool:
    return store_of(path).info(path) is not None if is_url(path) else os.path.exists(path)


def is_dir(path: str) -> bool:
    if is_url(path):
        return (entry := store_of(path).info(path)) is not None and entry.is_dir
    return os.path.isdir(path)


def is_same(path: str, other: str) -> bool:
    """Whether two local paths are links to one file."""
    try:
        return os.path.samefile(path, other)
    except OSError:
        return False


def size(path: str) -> int:
    return info(path).size if is_url(path) else os.path.getsize(path)


def tag(path: str) -> str | None:
    """A store's own checksum of a file, for which it need not be read."""
    return store_of(path).tag(path) if is_url(path) else None


def stamp(path: str) -> str | None:
    """A token that changes whenever the file is written, or None if there is no such file."""
    try:
        if is_url(path):
            # On GCS a checksum costs the start of a download, and the times are fine enough.
            return (not path.startswith("gcs://") and tag(path)) or str(tuple(info(path)))
        return f"{(local := os.stat(path)).st_size} {local.st_mtime_ns}"
    except (FileNotFoundError, NotADirectoryError):
        return None


def stamps(paths: list[str]) -> dict[str, str | None]:
    return dict(zip(paths, for_each(stamp, paths), strict=True))


def changed_since(before: Mapping[str, str | None]) -> list[str]:
    """The paths whose stamps are no longer those that `stamps` gave."""
    return [path for path, now in stamps(list(before)).items() if now != before[path]]


def list_dir(path: str) -> list[str]:
    return sorted(store_of(path).names(path, recursive=False) if is_url(path) else os.listdir(path))


def walk(path: str) -> Iterator[str]:
    """The files under a folder, by their paths from it, in sorted order. On a store, it need not exist."""
    if is_url(path):
        yield from sorted(store_of(path).names(path, recursive=True), key=lambda name: name.split("/"))
        return
    for name in list_dir(path):
        if is_dir(join(path, name)):
            yield from (f"{name}/{inner}" for inner in walk(join(path, name)))
        else:
            yield name


def glob(folder: str, pattern: str) -> list[str]:
    """The paths below a folder that match a pattern. The folder's own name is never read as a pattern."""
    if not is_url(folder):
        return sorted(local_glob.glob(local_glob.escape(join(folder, "")) + pattern, recursive=True))
    parts = pattern.rstrip("/").split("/")
    below = walk(folder) if len(parts) > 1 or parts == ["**"] else list_dir(folder)
    names = {name[:end] for name in below for end, mark in enumerate(f"{name}/") if mark == "/"}
    return sorted(join(folder, name) for name in names if _matches(name.split("/"), parts))


def _matches(names: list[str], parts: list[str]) -> bool:
    """Whether a path's names match a glob's parts. As in Python's glob, no wildcard matches a leading dot."""
    if not names or not parts:
        return not names and not parts
    if parts[0] == "**":
        deeper = not names[0].startswith(".") and (
            _matches(names[1:], parts) or (len(names), len(parts)) == (1, 1)
        )
        return deeper or _matches(names, parts[1:])
    is_seen = parts[0].startswith(".") or not names[0].startswith(".")
    return is_seen and fnmatch.fnmatchcase(names[0], parts[0]) and _matches(names[1:], parts[1:])


def make_dirs(path: str) -> None:
    if is_url(path):
        store_of(path).make_dirs(path)
    elif path:
        os.makedirs(path, exist_ok=True)


def remove(path: str) -> None:
    """Removes a file or a tree, if it is there."""
    if is_url(path):
        if entry := store_of(path).info(path):
            store_of(path).remove(path, entry.is_dir)
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def link(source: str, target: str) -> None:
    """Gives `target` the content of the file `source`: by a hard link or the store's own copy, if it can."""
    is_one_store = is_url(source) and is_url(target) and store_of(source) is store_of(target)
    if is_one_store and not (source.startswith("s3://") and size(source) > S3_COPY_BYTES):
        store_of(source).copy(source, target)
    elif is_url(source) or is_url(target):
        with open_read(source) as original, writing(target) as file:
            shutil.copyfileobj(original, file)
    else:
        make_dirs(os.path.dirname(target))
        try:
            os.link(source, target, follow_symlinks=False)
        except OSError:
            if not is_same(source, target):
                shutil.copy2(source, target, follow_symlinks=False)


def link_tree(source: str, target: str) -> None:
    """`link` for every file under `source`, if there is such a folder."""
    paths = [join(source, name) for name in walk(source)] if exists(source) else []
    for_each(lambda path: link(path, join(target, path.removeprefix(join(source, "")))), paths)


def checksum(path: str) -> str:
    with open_read(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
