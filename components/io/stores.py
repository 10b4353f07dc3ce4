"""The stores behind URLs: Arrow's file systems for S3, GCS and HDFS, and `tf.io.gfile` for any other."""

import concurrent.futures
import contextlib
import errno
import functools
import os
import re
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from sparsefx.schemas.errors import SparsefxError, printable

S3_COPY_BYTES = 5 * 10**9
"""The largest file that S3 copies in one request, which is the only way that Arrow asks it to."""

_BLOCK_BYTES = 32 << 20
_ARROW = ("s3://", "gcs://", "hdfs://")
_WITH_SECRET = re.compile(r"(s3|gcs)://[^/]*:|(s3|gcs|hdfs)://.*\?\w+=")
_TAGS = ("ETag", "md5Hash", "crc32c")
_SETTINGS = ("AWS_", "GOOGLE_", "CLOUD_STORAGE_")
# Arrow's classes of error do not tell a store's failures apart, so their text must. TensorFlow's names do.
_CODE = re.compile(r"AWS Error \w+( \(HTTP status \d+\))?|(?<=google::cloud::Status\()\w+")
_REFUSED = (
    "ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE|(Expired|Invalid)Token"
    "|PERMISSION_DENIED|UNAUTHENTICATED|OAuth2 access token|PermissionDeniedError|UnauthenticatedError"
)
_UNANSWERED = (
    "NETWORK_CONNECTION|REQUEST_TIMEOUT|UNAVAILABLE|DEADLINE_EXCEEDED|curlCode"
    "|UnavailableError|DeadlineExceededError"
)
_NO_BUCKET = "its bucket does not exist.\n  Check its name, or create it."


class StoreError(SparsefxError):
    """It is no ValueError and no OSError, so that nothing takes an outage for an absent file or column."""


class KeysRefused(StoreError):
    """The store answers, but does not let these keys do what was asked."""


class Info(NamedTuple):
    is_dir: bool
    size: int
    changed: float
    """When it was last written, in seconds, by the store's clock."""


class Store(Protocol):
    def info(self, url: str) -> Info | None: ...

    def tag(self, url: str) -> str | None:
        """The store's own checksum of a file, if it keeps one."""

    def names(self, url: str, recursive: bool) -> list[str]:
        """The names in a folder, or with `recursive` the paths of all files below it."""

    def open(self, url: str) -> Any:
        """A file with `read`, `seek` and `size`."""

    def write(self, url: str, data: Any) -> None:
        """Writes a file, which appears whole or not at all."""

    def copy(self, source: str, target: str) -> None: ...

    def remove(self, url: str, is_dir: bool) -> None: ...

    def make_dirs(self, url: str) -> None: ...


def is_arrows(path: str) -> bool:
    """Whether a path is on a store that Arrow opens for us, and that TensorFlow cannot."""
    return path.startswith(_ARROW)


def refuse_secrets(url: str) -> None:
    """Refuses a URL with keys or settings in it, before any message or manifest can hold it."""
    if _WITH_SECRET.match(url):
        raise StoreError(
            f"A URL that starts with {url.partition(':')[0]}:// holds keys, a port or settings.\n"
            "  Put those in variables, such as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )


@contextlib.contextmanager
def naming_outage(url: str, *, any_error: bool = True) -> Iterator[None]:
    """Turns a store's failure into a short `StoreError`. The library's own message may quote a key.

    The library has retried already. Without `any_error`, an error that does not come from the store passes,
    such as that of a damaged file.
    """
    if is_arrows(url):
        import pyarrow as pa

        absence, failures = FileNotFoundError, (OSError, pa.ArrowException)
    else:
        import tensorflow as tf

        absence, failures = tf.errors.NotFoundError, tf.errors.OpError
    try:
        yield
    except absence:
        raise FileNotFoundError(errno.ENOENT, "No such file", url) from None
    except failures as error:
        where, message = printable(url), str(error) if is_arrows(url) else type(error).__name__
        if "NO_SUCH_BUCKET" in message:
            raise StoreError(f"{where}: {_NO_BUCKET}") from error
        if re.search(_REFUSED, message):
            fix = "Check the keys in the environment, and what they may do with this bucket."
            raise KeysRefused(f"{where}: the store refuses the keys.\n  {fix}") from error
        if re.search(_UNANSWERED, message):
            raise StoreError(
                f"{where}: the store does not answer.\n  Check that it is up, and for S3 "
                "`AWS_ENDPOINT_URL`. Earlier output is whole, so run again then."
            ) from error
        if message == "UnimplementedError":
            fix = "Use s3://, gcs:// or hdfs://, or a path on a disk."
            raise StoreError(f"{where}: TensorFlow cannot open such a URL.\n  {fix}") from error
        if not (code := _CODE.search(message)) and not any_error:
            raise
        cause = code[0] if code else printable(message[-200:])
        raise StoreError(
            f"{where}: the request failed with {cause}.\n  Run again, and if it fails again, add `--debug`."
        ) from error


def store_of(url: str) -> Store:
    if not is_arrows(url):
        return _GFILE
    settings = tuple(sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS)))
    return _arrow("/".join(url.split("/")[:3]), settings)


@functools.lru_cache(64)
def _arrow(root: str, settings: object) -> "_Arrow":
    """One client for each bucket. `settings` is only part of the cache's key."""
    return _Arrow(root)


class _Arrow:
    def __init__(self, root: str) -> None:
        import pyarrow.fs

        self._root, self._types = root, pyarrow.fs.FileType
        self._is_gcs, self._has_folders = root.startswith("gcs://"), root.startswith("hdfs://")
        # Google's client would retry for 15 minutes.
        uri = f"{root}?retry_limit_seconds=5" if self._is_gcs else root
        with naming_outage(root):
            self._system, self._start = pyarrow.fs.FileSystem.from_uri(uri)
        if not self._has_folders:
            # Keys may be good for the objects, and not for their bucket.
            with contextlib.suppress(KeysRefused), naming_outage(root):
                if self._system.get_file_info(self._start).type == self._types.NotFound:
                    raise StoreError(f"{printable(root)}: {_NO_BUCKET}")

    def _key(self, url: str) -> str:
        return (self._start.rstrip("/") + url.removeprefix(self._root)).rstrip("/")

    def _list(self, url: str, recursive: bool) -> list[Any]:
        from pyarrow.fs import FileSelector

        with naming_outage(url):
            return self._system.get_file_info(FileSelector(self._key(url), True, recursive))

    def info(self, url: str) -> Info | None:
        if url.rstrip("/") == self._root:
            return Info(True, 0, 0)
        with naming_outage(url):
            entry = self._system.get_file_info(self._key(url))
        if self._is_gcs and entry.type == self._types.Directory:
            # Arrow takes a listing that failed for a folder that holds something. This one raises the error.
            self._list(url, recursive=False)
        if entry.type == self._types.NotFound:
            return None
        return Info(entry.type == self._types.Directory, entry.size or 0, (entry.mtime_ns or 0) / 1e9)

    def tag(self, url: str) -> str | None:
        with naming_outage(url), self._system.open_input_stream(self._key(url), compression=None) as file:
            metadata = {key: value.decode() for key, value in file.metadata().items()}
        size = metadata.get("Content-Length") or metadata.get("size")
        return next((f"{size} {metadata[key]}" for key in _TAGS if metadata.get(key)), None)

    def names(self, url: str, recursive: bool) -> list[str]:
        # On GCS, Arrow lists a subfolder only if an object marks it, and most tools write no such object.
        entries, start = self._list(url, recursive or self._is_gcs), len(self._key(url)) + 1
        if recursive:
            return [entry.path[start:] for entry in entries if entry.is_file]
        return list({entry.path[start:].partition("/")[0] for entry in entries} - {""})

    def open(self, url: str) -> Any:
        with naming_outage(url):
            # On GCS, a file is closed if its download could not begin, as when it was replaced just then.
            tries = (self._system.open_input_file(self._key(url)) for _ in range(3))
            if (file := next((file for file in tries if not file.closed), None)) is None:
                raise StoreError(f"{printable(url)}: the store lists it, but does not send it.\n  Run again.")
            # GCS unpacks such a file as it sends it, but gives its packed size, so rows would be lost.
            if self._is_gcs and file.metadata().get("Content-Encoding") == b"gzip":
                raise StoreError(
                    f"{printable(url)}: it has `Content-Encoding: gzip`, so its size is not known.\n"
                    "  Upload it again without that, as it is or as a .gz file."
                )
        return file

    def write(self, url: str, data: Any) -> None:
        key = self._key(partial_path(url) if self._has_folders else url)

        def upload() -> None:
            with self._system.open_output_stream(key, compression=None) as file:
                for block in _blocks(data):
                    # Arrow would otherwise queue a copy of the whole file in memory.
                    file.flush()
                    file.write(block)

        # Arrow cannot abort an upload, so Ctrl-C would publish half a file. It reaches only the main thread.
        with naming_outage(url), concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(upload).result()
            if self._has_folders:
                self.remove(url, is_dir=False)
                self._system.move(key, self._key(url))

    def copy(self, source: str, target: str) -> None:
        with naming_outage(source):
            self._system.copy_file(self._key(source), self._key(target))

    def remove(self, url: str, is_dir: bool) -> None:
        with contextlib.suppress(FileNotFoundError), naming_outage(url):
            (self._system.delete_dir if is_dir else self._system.delete_file)(self._key(url))

    def make_dirs(self, url: str) -> None:
        """Writing a file makes the folders above it."""


class _GFile:
    @functools.cached_property
    def _gfile(self) -> Any:
        import tensorflow as tf

        return tf.io.gfile

    def info(self, url: str) -> Info | None:
        # `isdir` would hide an error of the store.
        with contextlib.suppress(FileNotFoundError), naming_outage(url):
            stat = self._gfile.stat(url)
            return Info(stat.is_directory, stat.length, stat.mtime_nsec / 1e9)
        return None

    def tag(self, url: str) -> None:
        return None

    def names(self, url: str, recursive: bool) -> list[str]:
        with naming_outage(url):
            listed = self._gfile.listdir(url) if self._gfile.exists(url) else []
        names = []
        for name in listed:
            inner = os.path.join(url, name := name.rstrip("/"))
            # ram:// lists `a.json` as `.json` in the folder `a`.
            if url.startswith("ram://") and not self.info(inner):
                continue
            is_walked = recursive and (entry := self.info(inner)) and entry.is_dir
            names += [f"{name}/{below}" for below in self.names(inner, True)] if is_walked else [name]
        return names

    def open(self, url: str) -> Any:
        if not self.info(url):
            raise FileNotFoundError(errno.ENOENT, "No such file", url)
        return self._gfile.GFile(url, "rb")

    def write(self, url: str, data: Any) -> None:
        self.make_dirs(url[: url.rindex("/") + 1])
        with naming_outage(url):
            with self._gfile.GFile(partial := partial_path(url), "wb") as file:
                for block in _blocks(data):
                    file.write(bytes(block))
            self._gfile.rename(partial, url, overwrite=True)

    def copy(self, source: str, target: str) -> None:
        self.make_dirs(target[: target.rindex("/") + 1])
        with naming_outage(source):
            self._gfile.copy(source, target, overwrite=True)

    def remove(self, url: str, is_dir: bool) -> None:
        with contextlib.suppress(FileNotFoundError), naming_outage(url):
            (self._gfile.rmtree if is_dir else self._gfile.remove)(url)

    def make_dirs(self, url: str) -> None:
        if not url.endswith("://"):
            with naming_outage(url):
                self._gfile.makedirs(url.rstrip("/"))


_GFILE = _GFile()


def _blocks(data: Any) -> Iterator[memoryview]:
    """The data in blocks. There is at least one, since TensorFlow makes a file only at its first write."""
    view = memoryview(data)
    return (view[start : start + _BLOCK_BYTES] for start in range(0, len(view) or 1, _BLOCK_BYTES))


def partial_path(path: str) -> str:
    """A hidden name beside a file, under which it is written until it is whole."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}.{uuid.uuid4().hex}.partial"
