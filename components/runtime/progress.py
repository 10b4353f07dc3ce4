"""Lets a command line follow a run. Workers in other processes have no listener, and report nothing."""

import contextlib
import contextvars
import uuid
import weakref
from collections.abc import Iterator
from typing import Any


class Listener:
    """Hears of one run. Beam pickles it with the work, and in this process it comes back as itself."""

    def step_started(self, step: str) -> None: ...

    def step_ended(self, step: str, seconds: float, cached: bool) -> None: ...

    def phase_started(self, phase: str, rows: int | None) -> None: ...

    def advanced(self, rows: int) -> None: ...

    def __reduce__(self) -> tuple[Any, ...]:
        _sent[token := uuid.uuid4().hex] = self
        return _find, (token,)


_sent: weakref.WeakValueDictionary[str, Listener] = weakref.WeakValueDictionary()
_current: contextvars.ContextVar[Listener] = contextvars.ContextVar("listener")


def _find(token: str) -> Listener:
    return _sent.get(token) or Listener()


def listener() -> Listener:
    """The listener of the run for which this thread works."""
    return _current.get(Listener())


@contextlib.contextmanager
def listening(new: Listener) -> Iterator[None]:
    token = _current.set(new)
    try:
        yield
    finally:
        _current.reset(token)
