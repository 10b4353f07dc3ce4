"""Local working files that outlive no call: where a call is killed, the next one removes them.

A call locks what it works on, and the system ends the lock with the process.
"""

import atexit
import contextlib
import fcntl
import functools
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator

_PREFIX = "sparsefx-scratch-"


@contextlib.contextmanager
def in_use(path: str) -> Iterator[bool]:
    """Locks a file or a folder, and tells whether that worked."""
    with contextlib.ExitStack() as stack:
        try:
            stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY | os.O_NONBLOCK))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            locked = False
        else:
            locked = True
        yield locked


def remove_abandoned(pattern: str) -> None:
    """Removes the matches that nobody has locked. An empty folder stays: it may be about to be locked."""
    for path in glob.glob(pattern):
        with contextlib.suppress(OSError):
            is_folder = os.path.isdir(path)
            if not is_folder or os.listdir(path):
                with in_use(path) as is_free:
                    if is_free:
                        (shutil.rmtree if is_folder else os.remove)(path)


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    remove_abandoned(os.path.join(glob.escape(tempfile.gettempdir()), f"{_PREFIX}*"))
    with (
        contextlib.ExitStack() as lock,
        tempfile.TemporaryDirectory(prefix=_PREFIX) as folder,
    ):
        lock.enter_context(in_use(folder))
        yield folder


@functools.cache
def process_folder() -> str:
    """A scratch folder that lasts as long as this process."""
    atexit.register((stack := contextlib.ExitStack()).close)
    return stack.enter_context(scratch_folder())
