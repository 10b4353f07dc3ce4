"""How soon the command line answers."""

import tempfile
from pathlib import Path

from .timing import in_turns, repeats, row, run
from .workload import run_command, sparsefx


def measure(quick: bool) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        config = {"input": "rows.csv", "features": {"text": {"kind": "text", "min_dff": 2}}}
        mistaken = run_command(config, Path(folder))
        helped, refused = in_turns(
            repeats(quick), lambda: run(sparsefx("--help")), lambda: run(mistaken, status=2)
        )
    return [
        row("`--help`", "the bound", helped.seconds, 0.5, 1),
        row("a config error", "the bound", refused.seconds, 2, 1),
    ]
