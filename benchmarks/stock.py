"""The end-to-end job against stock TFX, with one run each, since that takes minutes."""

import importlib.util
import sys
import tempfile
from pathlib import Path

from .agreement import check_stock_tfx
from .timing import compare, cores, run
from .workload import WORDNET, Job, Workload


def measure(quick: bool, workload: Workload = WORDNET) -> list[dict]:
    if importlib.util.find_spec("tfx") is None:
        print("TFX is not installed, so its rows are left out.", file=sys.stderr)
        return []
    table = workload.table(quick)
    with tempfile.TemporaryDirectory() as folder:
        check_stock_tfx(table, Path(folder, "agreement"))
        job = Job.of(table, Path(folder, "job"))
        ours = run(job.ours(), job.out, memory=True)
        # Worker processes cost seconds to start, so on little data stock TFX can be quicker without them.
        workers = {1} if quick else {1, len(cores())}
        trials = {n: run(job.stock_tfx(n), job.out, memory=True) for n in workers}
    best = min(trials, key=trials.__getitem__)
    peer = f"stock TFX, {best} worker{'s' * (best > 1)}, one run"
    return compare(f"{Path(workload.csv).name}, {job.rows:,} rows", peer, ours, trials[best], 4)
