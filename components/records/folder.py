"""Replaces the content of an output folder, so that it is always the whole old result or the whole new."""

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Iterator, Mapping

import filelock

from sparsefx.components.io import files
from sparsefx.components.records.manifest import MANIFEST, read_manifest
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import FORMAT_VERSION, Manifest

PRIVATE = ".sparsefx"
"""The cache and ML Metadata. It also marks a folder as ours before its first run has ended."""

OURS = (
    *("vocabulary", "assets", "examples", "schema", "transform_graph", "transformed_examples"),
    *("episodes", "embeddings", "means", "serving", "report.html", MANIFEST),
)


def check_ours(out: str) -> None:
    """Refuses a folder that holds something which sparsefx did not write, or cannot read."""
    if not files.exists(out):
        return
    fix = "Name a new or empty folder as the output."
    if not files.is_dir(out):
        raise SparsefxValueError(f"{out} is a file, not a folder.\n  {fix}")
    names = set(files.list_dir(out)) - {".DS_Store", "lost+found"}
    try:
        version = files.read_json(files.join(out, MANIFEST))["format_version"]
        newer = version > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        if names and PRIVATE not in names:
            raise SparsefxValueError(f"{out} holds files that sparsefx did not write.\n  {fix}") from None
        return
    if newer or PRIVATE not in names:
        read_manifest(out)


@contextlib.contextmanager
def claim(out: str) -> Iterator[None]:
    """Makes `out` ours, and keeps other runs out of it. A remote store offers no such lock."""
    check_ours(out)
    try:
        files.make_dirs(files.join(out, PRIVATE))
    except (PermissionError, NotADirectoryError, FileNotFoundError, FileExistsError) as error:
        raise SparsefxValueError(f"{out} cannot be written: {error.strerror}.\n  Name another.") from None
    if files.is_url(out):
        yield
        return
    # One object a path, so that a thread which holds the lock can claim the folder again.
    lock = filelock.FileLock(os.path.realpath(os.path.join(out, PRIVATE, "lock")), is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise SparsefxValueError(
            f"Another run is writing to {out}.\n  Wait for it to end, or name another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def replace_content(out: str, sources: Mapping[str, str], manifest: Manifest) -> None:
    """Makes the files at `sources`, keyed by their paths in `out`, its content. The caller holds `claim`.

    `manifest` has an entry under `checksums` for each of them. Files that a user put beside ours stay.
    """
    staged = files.join(out, PRIVATE, "staged")
    files.remove(staged)
    for name, source in sources.items():
        files.link(source, files.join(staged, name))
    files.write_json(files.join(staged, MANIFEST), manifest)
    if files.is_url(out) or not _swap(os.path.realpath(out)):
        _replace_in_place(out, staged)
    files.remove(staged)


def _swap(out: str) -> bool:
    """Builds the new folder beside the old one and exchanges the two, where the system can."""
    parent, name = os.path.split(out)
    if os.path.commonpath([out, os.getcwd()]) == out:
        return False
    twin = os.path.join(parent, f".{name}.sparsefx-swap")
    try:
        files.remove(twin)
        skipped = {out: OURS, os.path.join(out, PRIVATE): ("staged",)}
        shutil.copytree(out, twin, True, lambda folder, _: skipped.get(folder, ()), os.link)
        files.link_tree(os.path.join(out, PRIVATE, "staged"), twin)
        return _exchange(twin, out)
    except OSError as error:
        if "No space left" in str(error):
            raise
        return False
    finally:
        shutil.rmtree(twin, ignore_errors=True)


def _exchange(one: str, other: str) -> bool:
    libc = ctypes.CDLL(None)
    paths, at_cwd, exchange = (os.fsencode(one), os.fsencode(other)), -100, 2
    if sys.platform == "darwin":
        return libc.renamex_np(*paths, exchange) == 0
    return hasattr(libc, "renameat2") and libc.renameat2(at_cwd, paths[0], at_cwd, paths[1], exchange) == 0


def _replace_in_place(out: str, staged: str) -> None:
    """The manifest goes first and comes last, so a reader refuses the folder while it is mixed."""
    for name in reversed(OURS):
        files.remove(files.join(out, name))
    for name in sorted(files.walk(staged), key=lambda name: name == MANIFEST):
        files.link(files.join(staged, name), files.join(out, name))
