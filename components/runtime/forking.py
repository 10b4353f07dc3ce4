"""Lets a step work in a copy of this process, while this one imports what later steps need.

An import holds the GIL, so a thread would gain nothing. A fork runs no script again, so none needs a guard.
"""

import contextlib
import importlib
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from sparsefx.schemas.errors import SparsefxError

from . import progress

T = TypeVar("T")
Connection = multiprocessing.connection.Connection


def can_fork() -> bool:
    """Whether a fork is safe. The copy would wait for ever for a lock that another thread held."""
    return sys.platform == "linux" and threading.active_count() == 1 and "tensorflow" not in sys.modules


def while_importing(modules: Sequence[str], work: Callable[[], T]) -> T:
    """Runs `work` in a fork while importing `modules` here. Its result, error and progress come back."""
    ours, theirs = multiprocessing.Pipe()
    # Python also counts the idle threads of Arrow and OpenBLAS, which both start anew after a fork.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if not pid:
        ours.close()
        _work_and_exit(work, theirs)
    theirs.close()
    relay, status = _Relay(ours, progress.listener()), 0
    try:
        relay.start()
        for module in modules:
            if relay.error is None:
                importlib.import_module(module)
        relay.join()
    except BaseException:
        os.kill(pid, signal.SIGTERM)
        raise
    finally:
        # A program that ignores SIGCHLD has no children to wait for.
        with contextlib.suppress(ChildProcessError):
            status = os.waitpid(pid, 0)[1]
    # The copy turns SIGTERM into an interrupt, and a handler that it inherited may have called `sys.exit`.
    if isinstance(relay.error, _Died | KeyboardInterrupt | SystemExit):
        is_interrupted = isinstance(relay.error, KeyboardInterrupt)
        raise _stopped_by(signal.SIGTERM if is_interrupted else os.WTERMSIG(status))
    if relay.error:
        raise relay.error
    return relay.result


def _stopped_by(number: int) -> SparsefxError:
    name = next((known.name for known in signal.Signals if known == number), "a signal")
    guess = ", perhaps for lack of memory" if number == signal.SIGKILL else ""
    return SparsefxError(
        f"The second process of this run, which read the input, was stopped by {name}{guess}.\n"
        "  Run again. With one worker, a run has no second process."
    )


class _Died(Exception):
    """The copy ended without a result."""


class _Relay(threading.Thread):
    def __init__(self, connection: Connection, listener: progress.Listener) -> None:
        super().__init__(daemon=True)
        self._connection, self._listener = connection, listener
        self.result: Any = None
        self.error: BaseException | None = None

    def run(self) -> None:
        with self._connection:
            try:
                while (message := self._receive())[0] != "ended":
                    getattr(self._listener, message[0])(*message[1:])
                _, self.result, self.error = message
            except Exception as error:
                self.error = error

    def _receive(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            raise _Died from None


class _Sender(progress.Listener):
    def __init__(self, connection: Connection) -> None:
        self._connection, self._sending = connection, threading.Lock()

    def send(self, *message: Any) -> None:
        with self._sending:
            self._connection.send(message)

    def step_started(self, step: str) -> None:
        self.send("step_started", step)

    def step_ended(self, step: str, seconds: float, cached: bool) -> None:
        self.send("step_ended", step, seconds, cached)

    def phase_started(self, phase: str, rows: int | None) -> None:
        self.send("phase_started", phase, rows)

    def advanced(self, rows: int) -> None:
        self.send("advanced", rows)


def _work_and_exit(work: Callable[[], Any], connection: Connection) -> NoReturn:
    def exit_with_parent() -> None:
        multiprocessing.connection.wait([connection])
        os._exit(1)

    sender = _Sender(connection)
    try:
        # A terminal sends Ctrl-C to both processes. This one hears of it once, from the other.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=exit_with_parent, daemon=True).start()
        with progress.listening(sender):
            sender.send("ended", work(), None)
    except BaseException as error:
        sender.send("ended", None, _portable(error))
    finally:
        # The caller's exit handlers and unwritten buffers belong to the parent.
        os._exit(0)


def _portable(error: BaseException) -> BaseException:
    """The error as a pickle can carry it, with its traceback as a note."""
    trace = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, SparsefxError | KeyboardInterrupt):
        error.add_note(trace)
    return error
