"""What the command line writes to stderr: our progress and warnings, and none of the libraries' noise."""

import contextlib
import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from sparsefx.components.runtime import progress
from sparsefx.schemas.errors import SparsefxWarning, printable

LOG_SECONDS = 10
"""The time between lines of progress where stderr is not a terminal."""


def say(prefix: str, message: object) -> None:
    print(prefix + "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr, flush=True)


@contextlib.contextmanager
def reporting(debug: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        if debug:
            logging.basicConfig(level=logging.INFO)
        else:
            stack.enter_context(_without_library_logs())
        shown: set[str] = set()
        show = warnings.showwarning

        def show_ours(message: Any, category: type[Warning], *rest: Any) -> None:
            if not issubclass(category, SparsefxWarning):
                show(message, category, *rest) if debug else None
            elif str(message) not in shown:
                shown.add(str(message))
                say("warning: ", message)

        warnings.showwarning = show_ours  # type: ignore[assignment]
        warnings.simplefilter("always", SparsefxWarning)
        listener = _Bars() if sys.stderr.isatty() else _Lines()
        stack.callback(listener.close)
        stack.enter_context(progress.listening(listener))
        yield


@contextlib.contextmanager
def _without_library_logs() -> Iterator[None]:
    """TensorFlow's native code writes to descriptor 2 whatever its settings, so Python gets a copy of it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.disable(logging.CRITICAL)
    real = os.dup(2)
    with contextlib.ExitStack() as stack, open(os.devnull, "w") as nowhere:
        stack.callback(logging.disable, logging.NOTSET)
        stack.callback(os.close, real)
        stack.callback(os.dup2, real, 2)
        if sys.stderr is sys.__stderr__:
            copy = os.fdopen(real, "w", 1, errors="backslashreplace", closefd=False)
            stack.enter_context(contextlib.redirect_stderr(copy))
        os.dup2(nowhere.fileno(), 2)
        yield


class _Lines(progress.Listener):
    """Plain lines, for a log."""

    def step_started(self, step: str) -> None:
        self.step = step

    def phase_started(self, phase: str, rows: int | None) -> None:
        self.phase, self.total, self.done = phase, rows, 0
        self.started = self.last_line = time.monotonic()

    def advanced(self, rows: int) -> None:
        self.done += rows
        if (now := time.monotonic()) - self.last_line > LOG_SECONDS:
            self.last_line = now
            of = f" of {self.total:,}" if self.total else ""
            rate = self.done / (now - self.started)
            say("", f"{self.step}: {self.phase}, {self.done:,}{of} rows, {rate:,.0f} rows/s")

    def step_ended(self, step: str, seconds: float, cached: bool) -> None:
        self.close()
        say("", f"{step}: cached" if cached else f"{step}: done in {seconds:.1f} s")

    def close(self) -> None:
        pass


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        if not task.completed or not task.elapsed:
            return Text("")
        return Text(f"{task.completed:,.0f} rows, {task.completed / task.elapsed:,.0f} rows/s")


class _Bars(_Lines):
    """One bar for the phase under way, which gives way to a plain line when its step ends."""

    shown: bars.Progress | None = None

    def step_started(self, step: str) -> None:
        self.step = step
        columns = bars.SpinnerColumn(), bars.TextColumn("{task.description}"), bars.BarColumn(), _Rate()
        self.shown = bars.Progress(
            *columns, console=Console(file=sys.stderr), transient=True, refresh_per_second=4
        )
        self.task = self.shown.add_task(step, total=None)
        self.shown.start()

    def phase_started(self, phase: str, rows: int | None) -> None:
        if self.shown:
            self.shown.remove_task(self.task)
            self.task = self.shown.add_task(f"{self.step}: {phase}", total=rows)

    def advanced(self, rows: int) -> None:
        if self.shown:
            self.shown.advance(self.task, rows)

    def close(self) -> None:
        if self.shown:
            self.shown.stop()
            self.shown = None
