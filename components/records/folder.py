"""Claiming an output folder, and knowing which of its files are ours: those that its manifest lists."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator

import filelock

from sparsefx.components.io import files, leases
from sparsefx.schemas.errors import SparsefxValueError

from .manifest import LEASES, MANIFEST, PRIVATE, manifest_path
from .output import NoOutput, Output
from .replacing import finish_replacing, folders_above, listed_files

INPUTS = f"{PRIVATE}/inputs"
"""Where a run writes down the data that it was given in memory."""


def check_ours(out: str, writer: str = "run") -> None:
    """Refuses a folder that holds anything but an earlier result of `writer`."""
    if (earlier := earlier_result(out)) and (earlier_writer := earlier.manifest.writer) != writer:
        raise SparsefxValueError(
            f"{out} holds what `{earlier_writer}` wrote, which `{writer}` does not replace.\n"
            "  Name a new or empty folder, or delete that one."
        )


def earlier_result(out: str) -> Output | None:
    """What a folder that is about to be written holds. Refuses one that sparsefx did not make."""
    if not files.exists(out):
        return None
    fix = "Name a new or empty folder as the output."
    if not files.is_dir(out):
        raise SparsefxValueError(f"{out} is a file, not a folder.\n  {fix}")
    names = set(files.list_dir(out)) - {".DS_Store", "lost+found"}
    try:
        files.read_json(manifest_path(out))["format_version"]
        is_ours = True
    except FileNotFoundError:
        is_ours = not names or PRIVATE in names
    except (OSError, ValueError, KeyError, TypeError):
        is_ours = False
    if not is_ours:
        raise SparsefxValueError(
            f"{out} holds files that sparsefx did not write, or a damaged {MANIFEST}.\n  {fix}"
        )
    try:
        return Output.find(out)
    except NoOutput:
        return None


def written_by_us(out: str | None) -> Callable[[str], bool]:
    """A function that tells whether a path is `out`, or is a file or a folder of the result there."""
    if out is None:
        return lambda path: False
    real = str if files.is_url(out) else os.path.realpath
    listed = listed_files(out)
    ours = {".", *listed, *folders_above(listed)}
    root = real(out)
    return lambda path: os.path.relpath(real(path), root) in ours


@contextlib.contextmanager
def writing_to(out: str) -> Iterator[None]:
    """Turns an OSError about `out` into a plain message that the folder cannot be written."""
    try:
        yield
    except OSError as error:
        refused = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST)
        paths = (
            os.path.realpath(path) for path in (error.filename, error.filename2) if isinstance(path, str)
        )
        real = os.path.realpath(out)
        if error.errno not in refused or not any(os.path.commonpath([p, real]) in (p, real) for p in paths):
            raise
        raise SparsefxValueError(
            f"{out} cannot be written: {error.strerror}.\n  Name another folder."
        ) from None


@contextlib.contextmanager
def claim(out: str) -> Iterator[None]:
    """Makes `out` ours, keeps other runs out of it, and finishes what a killed run was publishing."""
    earlier_result(out)
    with writing_to(out):
        files.make_dirs(files.join(out, PRIVATE))
        try:
            with leases.leased(files.join(out, LEASES)) if files.is_url(out) else _lock(out):
                finish_replacing(out)
                yield
        except (filelock.Timeout, leases.Taken):
            killed = f" One that was killed counts for {leases.SECONDS} seconds." * files.is_url(out)
            raise SparsefxValueError(
                f"Another run is writing to {out}.\n  Wait for it to end, or name another folder.{killed}"
            ) from None


def _lock(out: str) -> contextlib.AbstractContextManager[object]:
    # One object a path, so that a thread which holds the lock can claim the folder again.
    lock = filelock.FileLock(os.path.realpath(os.path.join(out, PRIVATE, "lock")), is_singleton=True)
    return lock.acquire(timeout=0)
