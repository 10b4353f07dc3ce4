"""End to end as the columns grow: a vocabulary with no bound, and a matrix of a million columns."""

import functools
import gzip
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from sparsefx.components.records.manifest import read_manifest

from .agreement import assert_same, read_examples
from .end_to_end import SCRIPT
from .timing import compare, in_turns, repeats, run
from .workload import QUICK_ROWS, Job, run_command

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
NONZEROS = 200


def measure(quick: bool) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _wide(Path(folder), quick)
        if GCIDE.exists():
            yield from _dictionary(Path(folder, "gcide"), quick)
        else:
            print("Debian's dict-gcide is not installed, so its rows are left out.", file=sys.stderr)


def _dictionary(folder: Path, quick: bool) -> list[dict]:
    entries = gzip.decompress(GCIDE.read_bytes()).decode("latin-1").split("\n\n")
    texts = pd.Series([" ".join(entry.split()) for entry in entries[: QUICK_ROWS if quick else None]])
    table = pd.DataFrame({"text": texts, "label": texts.index % 10, "number_0": texts.str.len()})
    job = Job.of(table, folder, terms=None)
    # With no bound on the terms there is no tie to break, so the timed job itself can be checked.
    run(job.ours(), job.out)
    (terms,) = read_manifest(str(job.out)).features["words"].shape
    written = read_examples(job.out.glob("transformed_examples/Split-train/*.gz"))
    run(job.script(), job.out)
    assert_same(written, read_examples(job.out.glob("*.gz")))
    del written
    costs = in_turns(repeats(quick), lambda: run(job.ours(), job.out), lambda: run(job.script(), job.out))
    return compare(f"end to end, dict-gcide: {job.rows:,} rows, all {terms:,} terms", SCRIPT, *costs, None)


def _wide(folder: Path, quick: bool) -> list[dict]:
    rows = QUICK_ROWS if quick else 100_000
    runs = []
    for width in (1_000_000, 10_000):
        own = folder / str(width)
        own.mkdir()
        scipy.sparse.save_npz(own / "rows.npz", _matrix(rows, width), compressed=False)
        config = {"input": "rows.npz", "features": {"matrix": {"kind": "sparse", "weighting": "tfidf"}}}
        runs.append(functools.partial(run, run_command(config, own), own / "out"))
    costs = in_turns(repeats(quick), *runs)
    for out in folder.glob("*/out"):
        assert read_manifest(str(out)).profile["matrix"]["train"]["nonzeros"] == rows * NONZEROS
    what = f"end to end, 1,000,000 columns: {rows:,} rows of {NONZEROS} non-zeros"
    return compare(what, "its own at 10,000 columns", *costs, None)


def _matrix(rows: int, width: int) -> scipy.sparse.csr_array:
    """Each row has one entry in each of `NONZEROS` equal bands of columns."""
    random, band = np.random.default_rng(0), width // NONZEROS
    indices = (
        random.integers(0, band, (rows, NONZEROS), np.int32) + np.arange(NONZEROS, dtype=np.int32) * band
    )
    values = random.integers(1, 5, indices.size).astype(np.float32)
    return scipy.sparse.csr_array((values, indices.ravel(), np.arange(rows + 1) * NONZEROS), (rows, width))
