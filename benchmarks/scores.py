"""How good the defaults are: `init`'s config, unedited, with the tutorial's model, over five seeds.

The peer is LogisticRegression, or Ridge, with its defaults on the same features. It also measures how the
two-tower example's features grow from MovieLens to ten times its size.
"""

import json
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

from examples import two_towers
from sparsefx.components import load_matrix
from sparsefx.pipeline import evaluate, export_model, run
from sparsefx.pipeline.init import write_config

from . import timing
from .timing import ROOT, growth, row
from .workload import DATA


def tutorials_train() -> object:
    """The function as the page has it."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    exec(
        next(block for block in blocks if "def train(" in block).partition("\nmodel = train")[0], names := {}
    )
    return names["train"]


def jobs(folder: Path) -> dict[str, tuple[list[Path], str]]:
    trips = pd.read_csv(DATA / "taxi" / "trips.csv.gz", dtype=str, keep_default_na=False)
    is_big = pd.to_numeric(trips.pop("tips")) > 0.2 * pd.to_numeric(trips["fare"], errors="coerce")
    trips.assign(big_tip=is_big.astype(int)).to_csv(folder / "trips.csv", index=False)
    return {
        "salaries": ([DATA / "salaries" / "employees.csv.gz"], "current_annual_salary"),
        "taxi": ([folder / "trips.csv"], "big_tip"),
        "Banking77": ([DATA / "banking77" / f"{split}.csv" for split in ("train", "test")], "category"),
        "tickets": ([DATA / "tickets" / "hadoop_bugs.csv.gz"], "Priority"),
    }


def linear_scores(out: Path) -> dict[str, float]:
    train, held = load_matrix(out), load_matrix(out, "eval")
    if train.y.dtype.kind == "f":
        return {"r2": Ridge().fit(train.X, train.y).score(held.X, held.y)}
    answers = LogisticRegression(max_iter=1000).fit(train.X, train.y).predict(held.X)
    return {
        "accuracy": metrics.accuracy_score(held.y, answers),
        "macro_f1": metrics.f1_score(held.y, answers, average="macro"),
    }


def scores(name: str, folder: Path, seeds: int) -> dict[str, tuple[list[float], float]]:
    """By metric, ours for each seed, and the linear model's."""
    paths, label = jobs(folder)[name]
    write_config(list(map(str, paths)), label, config := str(folder / f"{name}.yaml"))
    out, train, found = run(config, folder / name).out, tutorials_train(), []
    for seed in range(seeds):
        keras.utils.set_random_seed(seed)
        export_model(train(out), folder / f"{name}-model", features=out)
        found.append(evaluate(folder / f"{name}-model", out).metrics)
    return {metric: ([one[metric] for one in found], theirs) for metric, theirs in linear_scores(out).items()}


def movielens_cost(folder: Path, copies: int) -> timing.Cost:
    """Each copy has users and films of its own, so the table and the vocabularies grow too."""
    ratings, movies = (pd.read_csv(DATA / "movielens" / f"{name}.csv.gz") for name in ("ratings", "movies"))
    ratings, movies = (
        pd.concat(
            table.assign(**{id: table[id] + 10**6 * copy for id in table.filter(like="Id")})
            for copy in range(copies)
        )
        for table in (ratings, movies)
    )
    two_towers.with_histories(ratings).to_csv(rows := folder / "rows.csv", index=False)
    movies.to_csv(films := folder / "movies.csv", index=False)
    config = two_towers.config_of(rows, films, int(ratings["timestamp"].quantile(0.8)))
    (folder / "towers.yaml").write_text(json.dumps(config, default=str))
    command = [
        str(Path(sys.executable).with_name("sparsefx")),
        "run",
        str(folder / "towers.yaml"),
        "--out",
        str(out := folder / "towers"),
    ]
    return timing.time_and_memory(1, lambda **options: timing.run(command, out, **options))[0]


def measure(quick: bool) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        small, large = (movielens_cost(Path(scratch), copies) for copies in (1, 2 if quick else 10))
        for unit, at in (("s", 0), ("MB", 1)):
            yield growth(
                "the two towers' features, ten times MovieLens", "once", large[at], small[at], 10, unit
            )
        for name in jobs(Path(scratch)):
            for metric, (ours, theirs) in scores(name, Path(scratch), 1 if quick else 5).items():
                what = f"{name}: what {metric} lacks of 1. It is from {min(ours):.3f} to {max(ours):.3f}"
                yield row(what, "the linear model", 1 - np.mean(ours), 1 - theirs, None, "")
