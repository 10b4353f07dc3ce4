"""One row's latency through `serving/`, against fitted scikit-learn objects in Python."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from sparsefx.components import load_vocabulary
from sparsefx.components.records.manifest import read_manifest

from .timing import repeats, row, run, seconds_of
from .workload import WORDNET, Job, Workload

CALLS = 300


def measure(quick: bool, workload: Workload = WORDNET) -> list[dict]:
    table = workload.table(quick)
    with tempfile.TemporaryDirectory() as folder:
        job = Job.of(table, Path(folder))
        run(job.ours(), job.out)
        model, terms = tf.saved_model.load(str(job.out / "serving")), load_vocabulary(job.out, "words")
        inputs = read_manifest(str(job.out)).serving.inputs
    vectorizer = TfidfVectorizer(vocabulary=terms).fit(table["text"])
    scaler = StandardScaler().fit(table[list(job.numbers)].to_numpy()) if job.numbers else None

    def ours(cells: dict[str, Any]) -> dict[str, Any]:
        return model.transform(
            {name: tf.constant([cells[name]], form.dtype) for name, form in inputs.items()}
        )

    def theirs(cells: dict[str, Any]) -> tuple[Any, Any]:
        numbers = scaler.transform([[cells[name] for name in job.numbers]])[0] if scaler else []
        return vectorizer.transform([cells["text"]]), numbers

    requests = table[:CALLS].to_dict("records")
    for cells in requests:
        served, (words, numbers) = ours(cells), theirs(cells)
        np.testing.assert_allclose(tf.sparse.to_dense(served["words"]), words.toarray(), atol=1e-6)
        np.testing.assert_allclose([served[name][0] for name in job.numbers], numbers, rtol=1e-5, atol=1e-5)
    times = seconds_of(repeats(quick), lambda: list(map(ours, requests)), lambda: list(map(theirs, requests)))
    what = f"one row through `serving/`, {len(terms):,} terms"
    return [row(what, "TfidfVectorizer and StandardScaler", *(t / len(requests) for t in times), None)]
