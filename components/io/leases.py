"""A lock on a store that has none.

A writer puts its file into a folder, and then lists the folder. A store shows a new file at once, so of two
writers at least one sees the other, and gives way. The holder writes its file again and again, and a file
that has grown old is that of a writer who died.
"""

import contextlib
import functools
import hashlib
import os
import pathlib
import random
import threading
import time
import uuid
from collections.abc import Iterator

from . import files
from .stores import StoreError

SECONDS = 120
"""How long a lease outlasts its holder, for a writer on another machine."""

_TRIES = 3
_held: dict[tuple[str, int], str] = {}
"""The leases that this process holds, by their folder and their thread."""
_left: set[str] = set()
"""The leases that this process has let go of, and may have failed to remove."""


class Taken(Exception):
    """Another writer holds the lease."""


@contextlib.contextmanager
def leased(folder: str) -> Iterator[None]:
    """Holds the folder's lease. A thread that holds it may take it again."""
    if (key := (folder, threading.get_ident())) in _held:
        yield
        return
    lease, ended = _take(folder), threading.Event()
    renewing = threading.Thread(target=_renew, args=(lease, ended), daemon=True)
    _held[key] = lease
    try:
        renewing.start()
        yield
    finally:
        del _held[key]
        ended.set()
        renewing.join()
        _let_go(lease)


def check_held(folder: str) -> None:
    """Raises `Taken` if this writer stood still for so long that another took over."""
    if not files.exists(_held[folder, threading.get_ident()]):
        raise Taken


def _take(folder: str) -> str:
    for attempt in range(_TRIES):
        time.sleep(attempt * random.random())
        lease = files.join(folder, f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex}")
        with contextlib.ExitStack() as unless_taken:
            unless_taken.callback(_let_go, lease)
            files.write_bytes(lease, b"")
            others = [path for name in files.list_dir(folder) if (path := files.join(folder, name)) != lease]
            if all(_is_abandoned(other, files.info(lease).changed) for other in others):
                for other in others:
                    files.remove(other)
                unless_taken.pop_all()
                return lease
    raise Taken


def _let_go(lease: str) -> None:
    _left.add(lease)
    with contextlib.suppress(StoreError):
        files.remove(lease)


def _renew(lease: str, ended: threading.Event) -> None:
    while not ended.wait(SECONDS / 8):
        with contextlib.suppress(StoreError, FileNotFoundError):
            if not files.exists(lease):
                return
            files.write_bytes(lease, b"")


def _is_abandoned(path: str, now: float) -> bool:
    machine, process = [*os.path.basename(path).split("-"), ""][:2]
    if machine == _machine() and int(process) == os.getpid():
        return path in _left
    if machine == _machine() and not os.path.exists(f"/proc/{process}"):
        return True
    return _is_old(path, now)


def _is_old(path: str, now: float) -> bool:
    try:
        return now - files.info(path).changed > SECONDS
    except FileNotFoundError:
        return True


@functools.cache
def _machine() -> str:
    """A name that processes share if they can see each other's ids. Off Linux, each process has its own."""
    try:
        ids = pathlib.Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return uuid.uuid4().hex
    return hashlib.sha256(ids.encode()).hexdigest()[:16]
