"""End to end on a table of numbers, categories and dates, with a split by date."""

import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from sparsefx.components import load_matrix

from .peers.table_scripts import BINS, EVAL_FROM, LEAST, PARTS
from .timing import Cost, compare, growth, in_turns, run
from .workload import QUICK_ROWS, run_command

KINDS = {
    "amount": {"kind": "dense", "missing": "median", "scale": "robust"},
    "age": {"kind": "bucket", "bins": BINS, "output": "one_hot"},
    "team": {"kind": "category", "min_frequency": LEAST, "output": "one_hot"},
    "user": {"kind": "category", "min_frequency": LEAST, "output": "one_hot"},
    "time": {"kind": "datetime", "parts": PARTS, "scale": "z_score"},
}


def measure(quick: bool) -> Iterator[dict]:
    rows = QUICK_ROWS if quick else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "base")
        ours = _job(folder, rows, 20)
        transformer, space = (
            functools.partial(
                run,
                [sys.executable, "-m", "benchmarks.peers.table_scripts", name, str(folder)],
                folder / name,
                memory=True,
            )
            for name in ("column_transformer", "feature_space")
        )
        longer, wider = _job(Path(scratch, "longer"), 2 * rows, 20), _job(Path(scratch, "wider"), rows, 40)
        base, peer, *grown = in_turns(1, ours, transformer, longer, wider)
        _check_agreement(folder)
        what = f"a table of {rows:,} rows and 20 columns, one run"
        yield from compare(what, "pandas, ColumnTransformer and `save_npz`", base, peer, None)
        yield from compare(what, "pandas, FeatureSpace and `Dataset.save`", base, space(), None)
        for more, cost in zip(("rows", "columns"), grown, strict=True):
            what = f"the table with twice the {more}"
            yield growth(what, "the table", cost.seconds, base.seconds, 2.2)
            yield growth(f"{what}: peak memory", "the table", cost.megabytes, base.megabytes, None, "MB")


def _job(folder: Path, rows: int, columns: int) -> Callable[[], Cost]:
    folder.mkdir()
    random, table, features = np.random.default_rng(0), {}, {}
    for i in range(columns // len(KINDS)):
        seconds = random.integers(1_500_000_000, 1_750_000_000, rows)
        cells = {
            "amount": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(2, 1, rows).round(2)),
            "age": random.integers(0, 90, rows),
            "team": np.char.add("team", random.integers(0, 30, rows).astype(str)),
            "user": np.char.add("u", (random.zipf(1.2, rows) % 100_000).astype(str)),
            "time": np.datetime_as_string(seconds.astype("M8[s]")),
        }
        table |= {f"{kind}_{i}": cells[kind] for kind in KINDS}
        features |= {f"{kind}_{i}": KINDS[kind] for kind in KINDS}
    pd.DataFrame(table | {"label": random.integers(0, 2, rows)}).to_csv(folder / "rows.csv", index=False)
    config = {"input": "rows.csv", "split_at": {"column": "time_0", "eval": EVAL_FROM}}
    command = run_command(config | {"features": features, "label": "label"}, folder)
    return functools.partial(run, command, folder / "out", memory=True)


def _check_agreement(folder: Path) -> None:
    """But for the columns that no row uses: ours for missing and unseen values are always there."""
    pair = (
        load_matrix(folder / "out", "eval").X,
        scipy.sparse.load_npz(folder / "column_transformer/eval.npz"),
    )
    ours, theirs = (matrix[:, np.unique(matrix.indices)] for matrix in pair)
    assert ours.shape == theirs.shape and abs(ours - theirs).max() < 1e-4, "the matrices differ"
