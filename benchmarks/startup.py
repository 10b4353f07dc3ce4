"""How soon the command line answers, and what a run on little data costs."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .timing import ROOT, bound, growth, in_turns, repeats, row, run
from .workload import WORDNET, Job, Workload, run_command, sparsefx

RELEASE = "b80cd95"
"""The commit of format 1."""

LATER_RUNS = """
import statistics, sys, time
from sparsefx.pipeline import run
def timed(number):
    start = time.perf_counter()
    run(sys.argv[1], f"{sys.argv[2]}/{number}")
    return time.perf_counter() - start
print(statistics.median([timed(number) for number in range(int(sys.argv[3]) + 1)][1:]))
"""


def measure(quick: bool, workload: Workload = WORDNET) -> Iterator[dict]:
    times = repeats(quick)
    with tempfile.TemporaryDirectory() as folder:
        config = {"input": "rows.csv", "features": {"text": {"kind": "text", "min_dff": 2}}}
        mistaken = run_command(config, Path(folder))
        helped, refused = in_turns(times, lambda: run(sparsefx("--help")), lambda: run(mistaken, status=2))
        yield bound("`--help`", helped.seconds, 0.5)
        yield bound("a config error", refused.seconds, 2)

        job = Job.of(workload.table(quick)[:1000], Path(folder, "job"))
        importing = [sys.executable, "-c", "import tensorflow"]
        ours, imported = in_turns(2 * times - 1, lambda: run(job.ours(), job.out), lambda: run(importing))
        yield growth(
            f"{job.rows:,} rows, a new process", "`import tensorflow`", ours.seconds, imported.seconds, 1.1
        )

        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
        if archive.returncode:
            print(f"This is no clone with the commit {RELEASE}, so that row is left out.", file=sys.stderr)
            return
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tree:
            tree.extractall(Path(folder, "release", "sparsefx"), filter="data")
        now, then = (_later_runs(job, times, env) for env in ({}, {"PYTHONPATH": f"{folder}/release"}))
        yield row(f"{job.rows:,} rows, a second `run` in one process", f"sparsefx at {RELEASE}", now, then, 3)


def _later_runs(job: Job, times: int, environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-c", LATER_RUNS, job.folder / "pipeline.yaml", out, str(times)]
        return float(
            subprocess.run(command, env=os.environ | environment, capture_output=True, check=True).stdout
        )
