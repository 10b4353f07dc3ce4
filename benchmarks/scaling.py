"""sparsefx against itself: on two cores and on one, and on ten times the rows."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from sparsefx.components.records.output import read_manifest

from .timing import Cost, cores, growth, in_turns, repeats, run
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
        if can_pin:
            shards = []

            def on(cores: Sequence[int]) -> Cost:
                cost = run(large.ours(), large.out, cores)
                shards.append(_shards(large))
                return cost

            on_two, on_one, imports_one, imports_two = in_turns(
                times,
                lambda: on(two),
                lambda: on(one),
                lambda: run(IMPORTS, on=one),
                lambda: run(IMPORTS, on=two),
            )
            assert all(own == shards[0] for own in shards), "the output depends on the cores"
            ours, theirs = on_two.seconds - imports_two.seconds, on_one.seconds - imports_one.seconds
            yield growth(
                f"two cores, {large.rows:,} rows, less the imports", "one core", ours, theirs, 1 / 1.7
            )
        else:
            print(
                "Processes cannot be held to one or two cores here, so that row is left out.", file=sys.stderr
            )

        huge = Job.of(table, Path(folder, "huge"), copies=100)
        cost, tenth = (run(job.ours(), job.out, two, memory=True) for job in (huge, large))
        assert read_manifest(str(huge.out)).splits["train"].rows == huge.rows
        what, base = f"{huge.rows:,} rows, one run", f"{large.rows:,}"
        yield growth(what, base, cost.seconds, tenth.seconds, 10)
        yield growth(f"{what}: peak memory", base, cost.megabytes, tenth.megabytes, 1.3, "MB")


def _shards(job: Job) -> dict:
    """The CRC and the size of each one's content, with which gzip ends. Its packed bytes may vary."""
    return {path: path.read_bytes()[-8:] for path in job.out.glob("*examples/Split-train/*.gz")}
