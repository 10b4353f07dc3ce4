"""End to end on a table of numbers, categories and dates, with a split by date."""

import functools
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from sparsefx.components import load_matrix

from .peers.table_scripts import BINS, EVAL_FROM, LEAST, PARTS
from .timing import Cost, compare, growth, repeats, run, time_and_memory
from .workload import QUICK_ROWS, run_command

KINDS = {
    "amount": {"kind": "dense", "missing": "median", "scale": "robust"},
    "age": {"kind": "bucket", "bins": BINS, "output": "one_hot"},
    "team": {"kind": "category", "min_frequency": LEAST, "output": "one_hot"},
    "user": {"kind": "category", "min_frequency": LEAST, "output": "one_hot"},
    "time": {"kind": "datetime", "parts": PARTS, "scale": "z_score"},
}
PEERS = {
    "column_transformer": "the ColumnTransformer script",
    "polars": "the polars script",
    "feature_space": "the FeatureSpace script",
}


def measure(quick: bool) -> Iterator[dict]:
    rows = QUICK_ROWS if quick else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        folder, what = Path(scratch, "base"), f"a table of {rows:,} rows and 20 columns"
        base, transformer, polars = _costs(folder, rows, repeats(quick))
        _check_agreement(folder)
        yield from compare(what, PEERS["column_transformer"], base, transformer, 1)
        yield from compare(what, PEERS["polars"], base, polars, None)
        space = _peer("feature_space", folder)(memory=True)
        yield from compare(what, f"{PEERS['feature_space']}, one run", base, space, None)
        size = (folder / "rows.csv").stat().st_size / 1e6
        yield growth(f"{what}: peak on disk", "its CSV", base.on_disk, size, 4, "MB")
        shutil.rmtree(folder)

        longer, transformer, polars = _costs(folder, 5 * rows, repeats(quick))
        what = f"the same with {5 * rows:,} rows"
        yield from compare(what, PEERS["column_transformer"], longer, transformer, 1.5)
        yield from compare(what, PEERS["polars"], longer, polars, None)
        yield growth(f"{what}: peak memory", f"{rows:,}", longer.megabytes, base.megabytes, 1.3, "MB")


def _costs(folder: Path, rows: int, times: int) -> list[Cost]:
    peers = (_peer(name, folder) for name in ("column_transformer", "polars"))
    return time_and_memory(times, job(folder, rows, 20), *peers)


def _peer(name: str, folder: Path) -> Callable[..., Cost]:
    command = [sys.executable, "-m", "benchmarks.peers.table_scripts", name, str(folder)]
    return functools.partial(run, command, folder / name)


def job(folder: Path, rows: int, columns: int) -> Callable[..., Cost]:
    """Writes the table and its config into `folder`."""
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
    return functools.partial(run, command, folder / "out")


def _check_agreement(folder: Path) -> None:
    """But for the columns that no row uses: ours for missing and unseen values are always there."""
    pair = (
        load_matrix(folder / "out", "eval").X,
        scipy.sparse.load_npz(folder / "column_transformer/eval.npz"),
    )
    ours, theirs = (matrix[:, np.unique(matrix.indices)] for matrix in pair)
    assert ours.shape == theirs.shape and abs(ours - theirs).max() < 1e-4, "the matrices differ"
    final, by_polars = (
        pd.read_parquet(folder / path) for path in ("out/parquet/Split-eval", "polars/eval.parquet")
    )
    for name in final:
        theirs = by_polars.filter(regex=f"^{name}(_|$)").to_numpy().squeeze()
        assert abs(np.stack(final[name]) - theirs).max() < 1e-4, f"polars gives another {name}"
