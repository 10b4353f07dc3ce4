"""sparsefx against itself, as the files, the features and the columns grow; and loads that need memory."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from sparsefx.components.records.output import read_manifest

from .timing import Cost, bound, growth, in_turns, repeats, run
from .workload import QUICK_ROWS, TERMS, WORDNET, dictionary, run_command

NONZEROS, FEW_ROWS, MOST_MEGABYTES = 200, 500, 2000
TFIDF = {"kind": "text", "weighting": "tfidf"}


def measure(quick: bool) -> Iterator[dict]:
    table = WORDNET.table(quick)
    for topic in (_files, _features, _memory, _wide):
        with tempfile.TemporaryDirectory() as folder:
            yield from topic(table, Path(folder), quick)


def _job(folder: Path, tables: list[pd.DataFrame], features: dict, **more: object) -> Callable[..., Cost]:
    folder.mkdir()
    for number, table in enumerate(tables):
        table.to_csv(folder / f"{number:04}.csv", index=False)
    return functools.partial(
        run, run_command({"input": "*.csv", "features": features} | more, folder), folder / "out"
    )


def _files(table: pd.DataFrame, folder: Path, quick: bool) -> Iterator[dict]:
    features, count = {"text": TFIDF | {"ngram_range": [1, 2]}}, 30 if quick else 1000
    parts = [table.iloc[rows] for rows in np.array_split(np.arange(len(table)), count)]
    jobs = (_job(folder / str(len(own)), own, features, label="label") for own in (parts, [table]))
    many, one = in_turns(repeats(quick), *jobs)
    yield growth(
        f"{len(table):,} rows in {count:,} files, 1–2-grams", "one file", many.seconds, one.seconds, 1.5
    )


def _features(table: pd.DataFrame, folder: Path, quick: bool) -> Iterator[dict]:
    random = np.random.default_rng(0)
    for kind, count, feature, cells in (
        ("dense", 300, {"kind": "dense", "scale": "z_score"}, lambda: random.normal(size=FEW_ROWS).round(4)),
        ("text", 100, TFIDF | {"min_df": 2}, lambda: random.choice(table["text"].to_numpy(), FEW_ROWS)),
    ):
        count //= 10 if quick else 1
        given = pd.DataFrame({f"column_{i}": cells() for i in range(count)})
        jobs = (
            _job(folder / f"{kind}-{n}", [given], dict.fromkeys(given.columns[:n], feature))
            for n in (count, count // 10)
        )
        many, few = in_turns(repeats(quick), *jobs)
        yield growth(
            f"{count} {kind} features of {FEW_ROWS} rows", f"{count // 10}", many.seconds, few.seconds, 2
        )


def _memory(table: pd.DataFrame, folder: Path, quick: bool) -> Iterator[dict]:
    def peak(what: str, job: Callable[..., Cost]) -> dict:
        return bound(f"peak memory: {what}", job(memory=True).megabytes, MOST_MEGABYTES, "MB")

    values, count = (QUICK_ROWS, 100) if quick else (1_000_000, 50_000)
    users = pd.DataFrame({"user": [f"user-{i:07}" for i in np.random.default_rng(0).permutation(values)]})
    yield peak(
        f"a category of {values:,} values", _job(folder / "users", [users], {"user": {"kind": "category"}})
    )

    words = {"text": TFIDF | {"max_features": TERMS}}
    episodes = {
        "task": "label",
        "ways": 2 if quick else 5,
        "train_samples": 5,
        "val_samples": 5,
        "count": count,
    }
    job = _job(folder / "episodes", [table], words, label="label", episodes=episodes)
    yield peak(f"{count:,} episodes of {10 * episodes['ways']} rows", job)

    if (entries := dictionary(quick)) is not None:
        entries = entries[entries["text"].str.len().cumsum() <= 30e6]
        grams = {"text": words["text"] | {"analyzer": "char", "ngram_range": [2, 6]}}
        size = entries["text"].str.len().sum() / 1e6
        yield peak(f"`char` 2–6-grams of {size:.0f} MB", _job(folder / "grams", [entries], grams))


def _wide(_: pd.DataFrame, folder: Path, quick: bool) -> Iterator[dict]:
    rows = QUICK_ROWS if quick else 100_000
    runs = []
    for width in (1_000_000, 10_000):
        own = folder / str(width)
        own.mkdir()
        scipy.sparse.save_npz(own / "rows.npz", _matrix(rows, width), compressed=False)
        config = {"input": "rows.npz", "features": {"matrix": {"kind": "sparse", "weighting": "tfidf"}}}
        runs.append(functools.partial(run, run_command(config, own), own / "out"))
    wide, narrow = in_turns(1, *runs)
    for out in folder.glob("*/out"):
        assert read_manifest(str(out)).profile["matrix"]["train"]["nonzeros"] == rows * NONZEROS
    what = f"1,000,000 columns, {rows:,} rows of {NONZEROS} non-zeros, one run"
    yield growth(what, "10,000 columns", wide.seconds, narrow.seconds, None)


def _matrix(rows: int, width: int) -> scipy.sparse.csr_array:
    """Each row has one entry in each of `NONZEROS` equal bands of columns."""
    random, band = np.random.default_rng(0), width // NONZEROS
    indices = (
        random.integers(0, band, (rows, NONZEROS), np.int32) + np.arange(NONZEROS, dtype=np.int32) * band
    )
    values = random.integers(1, 5, indices.size).astype(np.float32)
    return scipy.sparse.csr_array((values, indices.ravel(), np.arange(rows + 1) * NONZEROS), (rows, width))
