"""What a whole process or a call costs, and the row that reports it."""

import contextlib
import os
import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    on_disk: float = 0
    """The most megabytes that the output folder held."""


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def repeats(quick: bool) -> int:
    return 1 if quick else 3


def run(
    command: Sequence[str],
    out: Path | None = None,
    on: Sequence[int] = (),
    status: int = 0,
    memory: bool = False,
) -> Cost:
    """One run on the cores `on`, with `out` removed first.

    `memory` also takes the peaks of its processes' PSS and of `out`'s size, for a tenth of a core.
    """
    if out:
        shutil.rmtree(out, ignore_errors=True)
    pin = (lambda: os.sched_setaffinity(0, on)) if on else None
    start = time.perf_counter()
    process = psutil.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=pin
    )
    ended, sizes, stored = threading.Event(), [0], [0]

    def watch() -> None:
        while memory and not ended.wait(0.25):
            with contextlib.suppress(psutil.Error):
                sizes.append(sum(map(_proportional_size, [process, *process.children(recursive=True)])))
            stored.append(_folder_size(out) if out else 0)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        log, _ = process.communicate()
        seconds = time.perf_counter() - start
    finally:
        ended.set()
        watcher.join()
    if process.returncode != status:
        tail = log.decode(errors="replace")[-4000:]
        raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}:\n{tail}")
    return Cost(seconds, max(sizes) / 1e6, max(stored) / 1e6)


def _folder_size(folder: Path) -> int:
    """A file with several links counts once."""
    sizes = {}
    for root, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(os.path.join(root, name))
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _proportional_size(process: psutil.Process) -> int:
    """Only Linux knows it. Elsewhere, shared pages count in each process."""
    return process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def in_turns(times: int, *runs: Callable[[], Cost]) -> list[Cost]:
    """The median of each. Taking turns spreads a drift in the machine's speed over all of them."""
    return [median(own) for own in zip(*([one() for one in runs] for _ in range(times)), strict=True)]


def time_and_memory(times: int, *runs: Callable[..., Cost]) -> list[Cost]:
    """As `in_turns`, with the memory of one more run each, so that watching it slows no timed run."""
    timed = in_turns(times, *runs)
    return [one(memory=True)._replace(seconds=cost.seconds) for cost, one in zip(timed, runs, strict=True)]


def seconds_of(times: int, *calls: Callable[[], Any]) -> list[float]:
    def timed(call: Callable[[], Any]) -> Cost:
        start = time.perf_counter()
        call()
        return Cost(time.perf_counter() - start, 0)

    return [cost.seconds for cost in in_turns(times, *(lambda call=call: timed(call) for call in calls))]


def row(what: str, against: str, ours: float, theirs: float, target: float | None, unit: str = "s") -> dict:
    return {"what": what, "against": against, "ours": ours, "theirs": theirs, "unit": unit, "target": target}


def compare(what: str, against: str, ours: Cost, theirs: Cost, target: float | None) -> list[dict]:
    return [
        row(what, against, ours.seconds, theirs.seconds, target),
        row(f"{what}: peak memory", against, ours.megabytes, theirs.megabytes, None, "MB"),
    ]


def growth(what: str, base: str, ours: float, theirs: float, most: float | None, unit: str = "s") -> dict:
    """sparsefx against itself. `ours` should be at most `most` times `theirs`."""
    return row(what, base, ours, theirs, most, unit) | {"table": "growth"}


def bound(what: str, ours: float, most: float, unit: str = "s") -> dict:
    return row(what, "", ours, most, 1, unit) | {"table": "bounds"}
