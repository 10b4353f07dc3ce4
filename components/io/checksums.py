"""A file's size and digest, and how a file differs from them."""

import hashlib
import json
from collections.abc import Callable, Iterable

from sparsefx.schemas.manifest import Checksum

from . import files


def describe_file(path: str) -> Checksum:
    return Checksum(bytes=files.size(path), sha256=files.checksum(path))


def version_of(path: str) -> str:
    """A checksum that changes with a file's content. Where its store keeps one, nothing is read."""
    return files.tag(path) or files.checksum(path)


def digest_of(paths: Iterable[str], version: Callable[[str], str] = version_of) -> str:
    """One digest of the content of several files, and of their order."""
    return hashlib.sha256(json.dumps(files.for_each(version, paths)).encode()).hexdigest()


def find_damage(path: str, entry: Checksum, *, content: bool = True) -> str | None:
    """How a file differs from its entry, if it does. Without `content`, only its size is compared."""
    try:
        size = files.size(path)
    except (FileNotFoundError, NotADirectoryError):
        return "is missing"
    if size != entry.bytes:
        return f"has {size:,} bytes, not the {entry.bytes:,} that were written"
    if content and files.checksum(path) != entry.sha256:
        return "has changed since it was written"
    return None
