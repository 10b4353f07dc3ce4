"""Lets a command line follow a run. Workers in other processes have no listener, and report nothing."""

import contextlib
from collections.abc import Iterator


class Listener:
    def step_started(self, step: str) -> None: ...

    def step_ended(self, step: str, seconds: float, cached: bool) -> None: ...

    def phase_started(self, phase: str, rows: int | None) -> None: ...

    def advanced(self, rows: int) -> None: ...


listener = Listener()


@contextlib.contextmanager
def listening(new: Listener) -> Iterator[None]:
    global listener
    old, listener = listener, new
    try:
        yield
    finally:
        listener = old
