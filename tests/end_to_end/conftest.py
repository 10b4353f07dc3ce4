"""One pipeline with every kind of feature, run once under each orchestrator and shared by many tests."""

import dataclasses
import io
import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image

from sparsefx.pipeline import run
from tests.end_to_end.servers import gcs, s3, store  # noqa: F401

WORDS = ["the", "cat", "sat", "жук", "école", "mat", "dog", "ran", "far", "away"]
VECTORS = dict(zip([*WORDS[:8], "later"], np.random.default_rng(0).normal(size=(9, 4)).round(3), strict=True))
INDEX = {word: i + 1 for i, word in reversed(list(enumerate(WORDS)))}

FUNCTION = """\
import tensorflow as tf
import tensorflow_transform as tft
from factors import FACTOR


def extend(features):
    words = features["words"]
    return {
        **features,
        "scaled_words": tf.SparseTensor(words.indices, words.values * FACTOR, words.dense_shape),
        "joined": tf.sparse.concat(1, [features["bow"], words]),
        "centred": features["log"] - tft.mean(features["log"]),
        "rank": tft.compute_and_apply_vocabulary(tf.strings.as_string(features["channel"])),
    }
"""


def make_rows(rows, seed):
    random = np.random.default_rng(seed)
    tokens = [list(random.choice(WORDS, random.integers(0, 7))) for _ in range(rows - 1)] + [["away"]]
    images = []
    for shade in random.integers(0, 256, rows):
        Image.new("RGB", (6, 4), (shade, 0, 255)).save(file := io.BytesIO(), "PNG")
        images.append(file.getvalue())
    table = pd.DataFrame(
        {
            "the text": [
                " ".join(row).title() + (" Later" if seed > 1 and i == 0 else "")
                for i, row in enumerate(tokens)
            ],
            "ids": [[1, *(INDEX[word] + 3 for word in row), 0] for row in tokens],
            "time": 1_700_000_000 + 10 * np.arange(rows),
            "constant": 0.1,
            "gappy": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows).astype(np.float32)),
            "a": random.integers(0, 9, rows),
            "b": 100 * random.random(rows).astype(np.float32),
            "channel": random.choice(["web", " app\n", "", "post" if seed > 1 else "web"], rows),
            "floor": random.choice([10, 2, 1], rows),
            "tags": [
                list(random.choice(["x", "y", "z" if seed > 1 else "y"], random.integers(0, 3)))
                for _ in range(rows)
            ],
            "picture": images,
            "intent": random.choice(["buy", "ask", "quit", "greet"], rows),
            "day": random.choice(["30/Sep/21", "29/Feb/24", "01/Jan/69"], rows),
        }
    )
    return table, scipy.sparse.csr_array(random.poisson(0.3, (rows, 7)))


@dataclasses.dataclass
class Project:
    folder: Path
    config: dict
    tables: dict
    matrices: dict

    def run(self, out, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return run(self.folder / "pipeline.yaml", out, **options).out


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project [é]")
    (folder / "vectors.txt").write_text("".join(f"{w} {' '.join(map(str, v))}\n" for w, v in VECTORS.items()))
    (folder / "index.json").write_text(json.dumps(INDEX))
    (folder / "stop.txt").write_text("the\n")
    (folder / "extend.py").write_text(FUNCTION)
    (folder / "factors.py").write_text("FACTOR = 2.0\n")
    (folder / "floors.csv").write_text("floor,view\n1,yard\n10,sea\n")
    made = {"train": make_rows(300, 1), "eval": make_rows(80, 2)}
    for split, (table, matrix) in made.items():
        table.to_parquet(folder / f"{split}.parquet")
        scipy.sparse.save_npz(folder / f"{split}.npz", matrix)
    text, vectors = {"column": "the text"}, {"kind": "embedding", "vectors": "vectors.txt"}
    ids = {"column": "ids", "index": "index.json", "offset": 3}
    config = {
        "input": {split: {"table": f"{split}.parquet", "bow": f"{split}.npz"} for split in made},
        "join": [{"table": "floors.csv", "on": "floor"}],
        "features": {
            "words": text
            | {"kind": "text", "ngram_range": [1, 2], "stop_words": "stop.txt", "weighting": "tfidf"},
            "hashed": text
            | {"kind": "text", "hash_buckets": 16, "analyzer": "char_wb", "ngram_range": [2, 2]},
            "id_words": ids | {"kind": "text", "weighting": "bm25"},
            "bow": {"kind": "sparse", "weighting": "tfidf", "sublinear_tf": True},
            "time": {"kind": "dense", "scale": "z_score"},
            "exact": {"kind": "dense", "column": "time", "dtype": "int64"},
            "constant": {"kind": "dense", "scale": "z_score"},
            "flat": {"kind": "dense", "column": "constant", "scale": "min_max"},
            "gappy": {"kind": "dense", "missing": "mean", "scale": "z_score"},
            "filled": {"kind": "dense", "column": "gappy", "missing": -7, "scale": "min_max"},
            "pair": {"kind": "dense", "column": ["a", "b"], "scale": "z_score"},
            "log": {"kind": "dense", "column": "b", "scale": "log1p"},
            "channel": {"kind": "category"},
            "floor": {"kind": "category"},
            "tags": {"kind": "category"},
            "view": {"kind": "category", "output": "frequency"},
            "steps": {"kind": "sequence", "column": "tags", "ids_of": "route"},
            "route": text | {"kind": "sequence", "max_length": 3, "truncate": "start"},
            "usual": {"kind": "target", "column": "channel"},
            "ranked": {"kind": "dense", "column": "b", "scale": "quantile"},
            "day": {"kind": "datetime", "format": "%d/%b/%y", "scale": "robust"},
            "range": {"kind": "bucket", "column": "gappy", "bins": 4, "output": "one_hot"},
            "crossed": {"kind": "cross", "of": ["range", "channel"], "hash_buckets": 8},
            "as_given": {"kind": "raw", "column": "a"},
            "mean": text | vectors,
            "sum": text | vectors | {"combiner": "sum", "weighting": "tfidf"},
            "sqrtn": text | vectors | {"combiner": "sqrtn", "keep": "all"},
            "id_mean": ids | vectors,
            "padded": ids | vectors | {"combiner": "none", "max_length": 5},
            "picture": {"kind": "image", "shape": [2, 3, 3]},
        },
        "label": "intent",
        "keep": ["channel"],
        "preprocessing_fn": "extend.py:extend",
        "episodes": {"task": "intent", "ways": 3, "train_samples": 2, "val_samples": 1, "count": {"eval": 9}},
        "means": {"by": "intent", "features": ["words", "pair"], "weight": "b"},
    }
    (folder / "pipeline.yaml").write_text(json.dumps(config))
    return Project(folder, config, {s: m[0] for s, m in made.items()}, {s: m[1] for s, m in made.items()})


@pytest.fixture(scope="session")
def out(project, tmp_path_factory):
    """The direct orchestrator's output, moved and without its cache."""
    made = project.run(tmp_path_factory.mktemp("made") / "out", workers=2)
    shutil.rmtree(made / ".sparsefx")
    return made.rename(made.with_name("moved out"))
