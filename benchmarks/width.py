"""The same number of cells in many columns and in few, through `init` and `run`."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from . import tables
from .timing import Cost, growth, in_turns, repeats, run
from .workload import sparsefx

NARROW = 20


def measure(quick: bool) -> Iterator[dict]:
    cells, wide = (8_000, 40) if quick else (2_000_000, 2_000)

    def compared(what: str, times: int, jobs: list[Callable[[], Cost]]) -> dict:
        many, few = in_turns(times, *jobs)
        return growth(what, f"in {NARROW} columns", many.seconds, few.seconds, 2)

    with tempfile.TemporaryDirectory() as scratch:
        for count in (cells, 10 * cells):
            folders = [_numbers(Path(scratch, f"{count}-{n}"), count // n, n) for n in (wide, NARROW)]
            for command, job in (("init", _init), ("run", _run)):
                what = f"`{command}` of {count:,} numbers in {wide:,} columns"
                yield compared(what, repeats(quick), [functools.partial(job, folder) for folder in folders])
        folders = [Path(scratch, str(n)) for n in (wide, NARROW)]
        runs = [tables.job(folder, cells // int(folder.name), int(folder.name)) for folder in folders]
        what = f"{cells:,} cells of the table's five kinds in {wide:,} columns"
        yield compared(f"`run` of {what}, each a feature, one run", 1, runs)
        yield compared(
            f"`init` of {what}, one run", 1, [functools.partial(_init, folder) for folder in folders]
        )


def _numbers(folder: Path, rows: int, columns: int) -> Path:
    folder.mkdir()
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, columns)).round(4)).add_prefix("x")
    table.assign(label=random.integers(0, 2, rows)).to_csv(folder / "rows.csv", index=False)
    return folder


def _init(folder: Path) -> Cost:
    (config := folder / "pipeline.yaml").unlink(missing_ok=True)
    return run(sparsefx("init", folder / "rows.csv", "--label", "label", "--config", config))


def _run(folder: Path) -> Cost:
    return run(
        sparsefx("run", folder / "pipeline.yaml", "--out", folder / "out", "--no-cache"), folder / "out"
    )
