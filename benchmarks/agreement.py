"""The untimed check that sparsefx and its peers compute the same things, on one given vocabulary."""

import collections
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
import tensorflow as tf
from sklearn.feature_extraction.text import CountVectorizer

from sparsefx.components import load_matrix

from .timing import run
from .workload import TERMS, Job

ROWS = 20_000
INDICES, VALUES = "words$sparse_indices_0", "words$sparse_values"


def _job(table: pd.DataFrame, folder: Path) -> Job:
    """With our output. Its vocabulary is given, since each contestant breaks ties in its own way."""
    table = table[:ROWS]
    job = Job.of(table, folder, vocabulary=folder / "terms.txt")
    terms = CountVectorizer(max_features=TERMS).fit(table["text"]).get_feature_names_out()
    job.vocabulary.write_text("".join(f"{term}\n" for term in terms[::2]), "utf-8")
    run(job.ours(), job.out)
    return job


def check_scripts(table: pd.DataFrame, folder: Path) -> None:
    job = _job(table, folder)
    ours, matrix = (
        read_examples(job.out.glob("transformed_examples/Split-train/*.gz")),
        load_matrix(job.out).X,
    )
    run(job.script(), job.out)
    assert_same(ours, read_examples(job.out.glob("*.gz")))
    run(job.sklearn_script(), job.out)
    assert abs(matrix - scipy.sparse.load_npz(job.out / "train.npz")).max() < 1e-5, "the matrices differ"


def check_stock_tfx(table: pd.DataFrame, folder: Path) -> None:
    job = _job(table, folder)
    counts = read_examples(job.out.glob("examples/Split-train/*.gz"))
    ours = read_examples(job.out.glob("transformed_examples/Split-train/*.gz"))
    run(job.stock_tfx(workers=1), job.out)
    stock = read_examples(job.out.glob("Transform/transformed_examples/*/Split-train/*.gz"))
    # Stock TFX shuffles the rows, and numbers labels by their frequency.
    our_rows = [sorted(np.repeat(row[INDICES], np.int64(row[VALUES])).tolist()) for row in counts]
    assert sorted(our_rows) == sorted(sorted(row["tokens"]) for row in stock), "the terms or counts differ"
    sizes = [sorted(collections.Counter(row["label"][0] for row in rows).values()) for rows in (ours, stock)]
    assert sizes[0] == sizes[1], "the labels differ"
    for name in job.numbers:
        one, other = (sorted(row[name][0] for row in rows) for rows in (ours, stock))
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-3, err_msg=name)


def assert_same(ours: list[dict[str, list]], theirs: list[dict[str, list]]) -> None:
    assert len(ours) == len(theirs) > 0 and ours[0].keys() == theirs[0].keys()
    for key in ours[0]:
        one, other = ([row[key] for row in rows] for rows in (ours, theirs))
        assert list(map(len, one)) == list(map(len, other)), key
        np.testing.assert_allclose(np.concatenate(one), np.concatenate(other), 1e-6, 1e-6, err_msg=key)


def read_examples(paths: Iterable[Path]) -> list[dict[str, list]]:
    return parse(tf.data.TFRecordDataset(sorted(map(str, paths)), "GZIP").as_numpy_iterator())


def parse(records: Iterable[bytes]) -> list[dict[str, list]]:
    rows = (tf.train.Example.FromString(record).features.feature for record in records)
    return [{key: [*f.int64_list.value, *f.float_list.value] for key, f in row.items()} for row in rows]
