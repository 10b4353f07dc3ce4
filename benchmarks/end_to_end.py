"""From a CSV to transformed TFRecords, as whole processes, against a hand script and stock TFX."""

import importlib.util
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .agreement import check_agreement
from .timing import compare, cores, in_turns, median, repeats, row, run
from .workload import WORDNET, Job, Workload

SCRIPT = "pandas, TfidfVectorizer and a proto loop"


def measure(quick: bool, workload: Workload = WORDNET) -> Iterator[dict]:
    table, times = workload.table(quick), repeats(quick)
    with_tfx = importlib.util.find_spec("tfx") is not None
    if not with_tfx:
        print("TFX is not installed, so its rows are left out.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        check_agreement(table, Path(folder, "agreement"), with_tfx)
        small, large = Job.of(table, Path(folder, "small")), Job.of(table, Path(folder, "large"), copies=10)
        ours = {}
        for job, target in ((small, None), (large, 1.5)):
            ours[job], script = in_turns(
                times, lambda job=job: run(job.ours(), job.out), lambda job=job: run(job.script(), job.out)
            )
            yield from compare(_what(job), SCRIPT, ours[job], script, target)
        what, against = f"peak memory at {large.rows:,} rows", f"its own at {small.rows:,}"
        yield row(what, against, ours[large].megabytes, ours[small].megabytes, 1 / 1.3, "MB")
        if not with_tfx:
            return

        # Worker processes cost seconds to start, so on little data stock TFX can be quicker without them.
        trials = {n: run(small.stock_tfx(n), small.out) for n in ({1} if quick else {1, len(cores())})}
        best = min(trials, key=trials.__getitem__)
        stock = median([trials[best], *(run(small.stock_tfx(best), small.out) for _ in range(times - 1))])
        yield from compare(_what(small), _stock(best), ours[small], stock, 4)
        trials = {n: run(large.stock_tfx(n), large.out) for n in trials}
        best = min(trials, key=trials.__getitem__)
        yield from compare(_what(large), _stock(best) + ", one run", ours[large], trials[best], 10)


def _what(job: Job) -> str:
    return f"end to end, {job.rows:,} rows"


def _stock(workers: int) -> str:
    return f"stock TFX, {workers} worker{'s' * (workers > 1)}"
