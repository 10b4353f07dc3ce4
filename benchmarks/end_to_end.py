"""From a CSV to stored features, as whole processes, against the two scripts that one would write."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .agreement import check_scripts
from .timing import Cost, compare, growth, repeats, run, time_and_memory
from .workload import WORDNET, Job, Workload, dictionary

PEERS = ("the hand script", "the scikit-learn script")


def measure(quick: bool, workload: Workload = WORDNET) -> Iterator[dict]:
    table = workload.table(quick)
    with tempfile.TemporaryDirectory() as folder:
        check_scripts(table, Path(folder, "agreement"))
        if workload == WORDNET and (entries := dictionary(quick)) is not None:
            job = Job.of(entries, Path(folder, "gcide"), terms=None)
            yield from _rows(f"dict-gcide, {job.rows:,} rows", _costs(job, quick), 2, None)
            yield from _rows(
                "the same, split", _costs(dataclasses.replace(job, split=True), quick), None, None
            )
        small, large = Job.of(table, Path(folder, "small")), Job.of(table, Path(folder, "large"), copies=10)
        yield from _rows(
            f"{Path(workload.csv).name}, {small.rows:,} rows", few := _costs(small, quick), 1.3, None
        )
        yield from _rows(f"ten copies of it, {large.rows:,} rows", many := _costs(large, quick), 3.5, 2)
        yield growth(
            f"{large.rows:,} rows: peak memory",
            f"{small.rows:,}",
            many[0].megabytes,
            few[0].megabytes,
            1.3,
            "MB",
        )


def _costs(job: Job, quick: bool) -> list[Cost]:
    commands = job.ours(), job.script(), job.sklearn_script()
    return time_and_memory(
        repeats(quick), *(functools.partial(run, command, job.out) for command in commands)
    )


def _rows(what: str, costs: list[Cost], *targets: float | None) -> Iterator[dict]:
    for peer, cost, target in zip(PEERS, costs[1:], targets, strict=True):
        yield from compare(what, peer, costs[0], cost, target)
