"""How soon the command line answers, and what a run on little data costs."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .timing import bound, growth, in_turns, repeats, run
from .workload import WORDNET, Job, Workload, run_command, sparsefx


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
