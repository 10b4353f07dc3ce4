"""What every kind must keep to. A new kind needs an entry in `FEATURES`, and nothing else."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf
from PIL import Image

from sparsefx.components import load_batches
from sparsefx.components.features import KINDS
from sparsefx.components.features.stored import stored_features
from sparsefx.components.records.output import read_manifest
from sparsefx.components.steps.example_gen import pieces
from sparsefx.pipeline import apply, run
from sparsefx.schemas.record import to_json
from tests.support import as_array, assert_close, read_all

ROWS = 24
WORDS = ["fig", "kiwi", "plum", "lime", "école"]
FEATURES = {
    "text": [{"column": "words", "weighting": "tfidf", "ngram_range": [1, 2], "min_df": 2}],
    "sparse": [{"column": "counts", "weighting": "bm25"}],
    "dense": [{"column": "size", "missing": "mean", "scale": scale} for scale in ("z_score", "quantile")],
    "category": [
        {"column": "shop"},
        {"column": "tags"},
        {
            "column": "shop",
            "vocabulary": {"b": 1, "": 1, "a": None, "only 0": 0},
            "empty": "own",
            "unseen": "ignore",
        },
        {"column": "floor", "vocabulary": {3: 0, "": 1, 5: 1, 7: 2}, "empty": "own", "output": "number"},
        {"column": "shop", "output": "frequency"},
        {"column": "shop", "ids_of": "sequence1"},
        {"column": "region", "output": "one_hot"},
    ],
    "datetime": [{"column": "day", "missing": "median", "scale": "robust", "cyclic": True}],
    "bucket": [
        {"column": "size", "bins": 3},
        {"column": "size", "boundaries": [-1, 0, 1], "missing": 0, "output": "one_hot"},
    ],
    "cross": [
        {"of": ["category0", "bucket0", "category2", "bucket1"], "hash_buckets": 20, "output": "one_hot"}
    ],
    "sequence": [
        {"column": "words", "max_length": 3, "truncate": "start", "min_frequency": 2},
        {"column": "tags"},
    ],
    "target": [{"column": "floor", "folds": 3}, {"column": "shop", "smooth": 2}],
    "raw": [{"column": "floor"}],
    "embedding": [
        {"column": "words", "vectors": "vectors.txt", "weighting": "tfidf"},
        {"column": "words", "vectors": "vectors.txt", "combiner": "none", "max_length": 3},
    ],
    "image": [{"column": "picture", "shape": [2, 2, 3]}],
}


def make_source(seed):
    random = np.random.default_rng(seed)
    pictures = []
    for shade in random.integers(0, 256, ROWS):
        Image.new("RGB", (4, 3), (shade, 9, 200)).save(file := io.BytesIO(), "PNG")
        pictures.append(file.getvalue())
    table = {
        "words": [" ".join(random.choice(WORDS, n)) for n in random.integers(0, 6, ROWS)],
        "size": np.where(random.random(ROWS) < 0.2, np.nan, random.normal(size=ROWS).astype(np.float32)),
        "shop": random.choice(["a", "b", "", f"only {seed}"], ROWS),
        "tags": [list(random.choice(["x", "y", f"only {seed}"], 2)) for _ in range(ROWS)],
        "picture": pictures,
        "day": random.choice(["", "1969-12-31T23:00", "2024-02-29", "2001-09-09 01:46+02:00"], ROWS),
        "floor": random.integers(0, 9, ROWS),
        "kind": random.choice(["p", "q", "r"], ROWS),
    }
    return {"table": pd.DataFrame(table), "counts": scipy.sparse.csr_array(random.poisson(0.5, (ROWS, 5)))}


def as_request(source, inputs):
    counts = tf.sparse.from_dense(source["counts"].toarray().astype(np.float32))
    table = source["table"]
    return {
        n: counts if n == "counts" else tf.constant(table[n].tolist(), own.dtype) for n, own in inputs.items()
    }


@pytest.fixture(scope="module", params=[(ROWS, 5), pytest.param((ROWS, 5, 1), marks=pytest.mark.slow)])
def results(request, tmp_path_factory):
    """The features of `eval`, by the way that they came; and the manifest of the run in one piece."""
    folder, sources, found = (
        tmp_path_factory.mktemp("kinds"),
        {"train": make_source(0), "eval": make_source(1)},
        {},
    )
    (folder / "vectors.txt").write_text("".join(f"{word} {i}.5 -{i}\n" for i, word in enumerate(WORDS[1:])))
    features = {f"{k}{i}": {"kind": k, **own} for k, cases in FEATURES.items() for i, own in enumerate(cases)}
    join = [{"table": pd.DataFrame({"floor": range(7), "region": list("nsnsewe")}), "on": "floor"}]
    config = {"input": sources, "join": join, "features": features, "label": "kind"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for rows in request.param:
            patch.setattr(pieces, "PIECE_BYTES", rows * 303_000)
            manifest = read_manifest(str(run(config, f"{rows}").out))
            assert len(manifest.splits["train"].shards["raw"]) == -(-ROWS // rows)
            found[f"stored in shards of {rows}"] = read_all(f"{rows}", "eval")
        found["parsed from the tf.Examples"] = read_all("5", "eval", serializable=True)
        found["without TensorFlow"] = read_all("5", "eval", load_batches)
        found["applied"] = read_all(apply("5", sources["eval"], "applied").out, "apply")
        model = tf.saved_model.load("5/serving")
        served = model.transform(as_request(sources["eval"], manifest.serving.inputs))
        found["served"] = {name: as_array(tensor) for name, tensor in served.items()}
    return found, manifest


@pytest.mark.parametrize("kind", KINDS)
def test_stored_served_and_applied_rows_are_equal_at_any_sharding(results, kind):
    (_, stored), *others = results[0].items()
    for name in (f"{kind}{i}" for i in range(len(FEATURES[kind]))):
        assert abs(stored[name]).sum() > 0
        for _, features in others:
            assert_close(features[name], stored[name])


@pytest.mark.parametrize("kind", KINDS)
def test_the_declared_types_read_all_that_was_stored(results, kind):
    manifest = results[1]
    for name in (f"{kind}{i}" for i in range(len(FEATURES[kind]))):
        feature = stored_features(manifest)[name]
        assert (to_json(feature.layout), to_json(feature.profiles)) == (
            manifest.layouts[name],
            manifest.profile[name],
        )
