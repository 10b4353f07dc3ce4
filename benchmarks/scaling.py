"""sparsefx against itself: on two cores and on one, and on ten times the rows."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sparsefx.components.records.manifest import read_manifest

from .timing import compare, cores, in_turns, repeats, row, run
from .workload import WORDNET, Job, Workload

# With the command line's own settings, or too much would be taken off.
IMPORTS = [
    sys.executable,
    "-c",
    "import gc, os; gc.set_threshold(200_000, 20, 100); os.environ['TF_USE_LEGACY_KERAS'] = '1'\n"
    "import apache_beam, scipy.sparse, tensorflow, tensorflow_transform; gc.freeze()",
]


def measure(quick: bool, workload: Workload = WORDNET) -> Iterator[dict]:
    table, times = workload.table(quick), repeats(quick)
    can_pin = hasattr(os, "sched_setaffinity") and len(cores()) > 1
    one, two = (cores()[:1], cores()[:2]) if can_pin else ((), ())
    with tempfile.TemporaryDirectory() as folder:
        large = Job.of(table, Path(folder, "large"), copies=10)
        (on_two,) = in_turns(times, lambda: run(large.ours(), large.out, two))
        if can_pin:
            shards = _shards(large)
            on_one, imports_one, imports_two = in_turns(
                times,
                lambda: run(large.ours(), large.out, one),
                lambda: run(IMPORTS, on=one),
                lambda: run(IMPORTS, on=two),
            )
            assert _shards(large) == shards, "the output depends on the cores"
            ours, theirs = on_two.seconds - imports_two.seconds, on_one.seconds - imports_one.seconds
            yield row(f"two cores, {large.rows:,} rows, less the imports", "one core", ours, theirs, 1.6)
        else:
            print(
                "Processes cannot be held to one or two cores here, so that row is left out.", file=sys.stderr
            )

        huge = Job.of(table, Path(folder, "huge"), copies=100)
        cost = run(huge.ours(), huge.out, two)
        assert read_manifest(str(huge.out)).splits["train"].rows == huge.rows
        yield from compare(f"{huge.rows:,} rows, one run", f"its own at {large.rows:,}", cost, on_two, 0.1)


def _shards(job: Job) -> dict:
    return {path: e for path, e in read_manifest(str(job.out)).checksums.items() if path.endswith(".gz")}
