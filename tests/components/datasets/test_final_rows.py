"""The Parquet copy of the final rows, against TensorFlow's parser of the tf.Examples beside it."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.components import load_batches, load_dataset, load_matrix, write_examples
from sparsefx.components.records import parquet
from sparsefx.components.steps.example_gen import pieces
from sparsefx.pipeline import run
from sparsefx.schemas import SparsefxError

ROWS = 60
random = np.random.default_rng(0)
COLUMNS = {
    "words": [" ".join(random.choice(["fig", "kiwi", "plum"], n)) for n in random.integers(0, 4, ROWS)],
    "shop": random.choice(["a", "b", "new"], ROWS),
    "tags": [list(random.choice(["x", "y", "z"], n, replace=False)) for n in random.integers(1, 3, ROWS)],
    "size": random.normal(size=ROWS).astype(np.float32),
    "point": random.integers(-(2**40), 2**40, (ROWS, 6)),
    "trust": random.integers(1, 5, ROWS) / 4,
}
COUNTS = [[text.split().count(word) for word in ("fig", "kiwi", "plum")] for text in COLUMNS["words"]]
FEATURES = {
    "words": {"kind": "text"},
    "shop": {"kind": "category", "vocabulary": ["a", "b"], "unseen": "ignore", "output": "one_hot"},
    "size": {"kind": "dense"},
    "point": {"kind": "raw"},
}


def odd_outputs(inputs):
    words = inputs["words"]
    texts = tf.sparse.map_values(tf.strings.as_string, words)
    return inputs | {
        "cube": tf.sparse.expand_dims(words, 1),
        "texts": texts,
        "text": tf.where(inputs["size"] > 0, b"\xff\x00", b""),
        "matrix": tf.reshape(inputs["point"], [-1, 2, 3]),
        "spelled": tf.strings.as_string(inputs["point"]),
        "shop": inputs["shop"] * 2.5,
    }


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Each has several shards, with several row groups."""
    folder = tmp_path_factory.mktemp("final")
    config = {"input": COLUMNS, "features": FEATURES, "label": "tags", "weight": "trust"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_BYTES", 1000)
        patch.setattr(parquet, "GROUP_ROWS", 7)
        run(config, folder / "plain")
        run(config | {"preprocessing_fn": odd_outputs}, folder / "odd")
    assert len(list(folder.glob("plain/parquet/Split-train/*"))) > 1
    return folder


def without_parquet(out, copy):
    shutil.copytree(out, copy, ignore=shutil.ignore_patterns("parquet", ".sparsefx"))
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["checksums"] = {k: v for k, v in manifest["checksums"].items() if not k.startswith("parquet/")}
    (copy / "manifest.json").write_text(json.dumps(manifest))
    return copy


def described(values):
    """The type and content of a tensor, an array or a matrix, in one form."""
    if scipy.sparse.issparse(values):
        entries = values.tocoo()
        return list(map(described, (np.stack(entries.coords, 1).astype(int), entries.data, values.shape)))
    if hasattr(values, "dense_shape"):
        return [described(part) for part in (values.indices, values.values, values.dense_shape)]
    array = np.asarray(values)
    return array.dtype, array.shape, array.tolist()


def epoch(batches):
    return [
        ({name: described(x) for name, x in features.items()}, *map(described, rest))
        for features, *rest in batches
    ]


@pytest.mark.parametrize("name", ["plain", "odd"])
@pytest.mark.parametrize("options", [{"batch_size": 11}, {"batch_size": 4, "shard": (1, 3)}])
def test_every_loader_gives_what_tensorflow_parses(folders, tmp_path, name, options):
    parsed = load_dataset(folders / name, serializable=True, **options)
    wanted, dataset = epoch(parsed), load_dataset(folders / name, **options)
    assert dataset.element_spec == parsed.element_spec
    assert epoch(dataset) == wanted
    for out in (folders / name, without_parquet(folders / name, tmp_path / "copy")):
        assert epoch(load_batches(out, **options)) == wanted


def test_a_matrix_is_the_same_from_either_form(folders, tmp_path):
    ours = load_matrix(folders / "plain")
    other = load_matrix(without_parquet(folders / "plain", tmp_path / "copy"))
    shops = COLUMNS["shop"][:, None] == ["a", "b"]
    wanted = np.column_stack([COUNTS, shops, COLUMNS["size"], COLUMNS["point"]])
    for matrix in (ours, other):
        assert np.array_equal(matrix.X.toarray(), wanted)
        assert np.array_equal(matrix.weights, COLUMNS["trust"])
        assert matrix.y.getnnz(axis=1).tolist() == list(map(len, COLUMNS["tags"]))


def test_pandas_and_polars_open_the_documented_form(folders):
    split = folders / "plain/parquet/Split-train"
    for table in (pd.read_parquet(split), pl.read_parquet(split)):
        assert set(table.columns) == {*FEATURES, "tags", "$weight"}
        assert list(table["shop"]) == [{"a": 0, "b": 1, "new": -1}[shop] for shop in COLUMNS["shop"]]
        assert list(table["size"]) == COLUMNS["size"].tolist()
        assert list(table["$weight"]) == COLUMNS["trust"].tolist()
        assert [list(row) for row in table["point"]] == COLUMNS["point"].tolist()
        rows = [dict(zip(row["indices"], row["values"], strict=True)) for row in table["words"]]
        assert rows == [{at: n for at, n in enumerate(row) if n} for row in COUNTS]


def test_batches_and_matrices_need_no_tensorflow(folders, tmp_path):
    code = """
import sys
sys.modules["tensorflow"] = sys.modules["apache_beam"] = None
from sparsefx.components import load_batches, load_matrix
for out in sys.argv[1:]:
    print(sum(len(weights) for *_, weights in load_batches(out, batch_size=7)), load_matrix(out).X.shape[0])
"""
    outs = folders / "plain", without_parquet(folders / "plain", tmp_path / "copy")
    done = subprocess.run([sys.executable, "-c", code, *outs], capture_output=True, text=True)
    assert done.stdout.split() == [str(ROWS)] * 4, done.stderr


def test_a_batch_is_the_users_to_keep_and_change(folders):
    batches = load_batches(folders / "plain", batch_size=5)
    before = epoch(batches)
    for features, *_ in batches:
        features["size"] *= 0
        features["words"].data *= 0
    assert epoch(batches) == before


def test_a_folder_of_write_examples_loads_but_for_ragged_rows(tmp_path):
    counts = scipy.sparse.random(9, 5, 0.4, "csr", np.float32, 0)
    write_examples({"counts": counts, "n": np.arange(9)}, tmp_path / "out")
    (batch,) = load_batches(tmp_path / "out", batch_size=9)
    assert (batch["counts"] != counts).nnz == 0 and batch["n"].tolist() == list(range(9))
    assert load_matrix(tmp_path / "out").X.shape == (9, 6)
    write_examples({"ids": tf.ragged.constant([[1], [2, 3]])}, tmp_path / "ragged")
    with pytest.raises(SparsefxError, match='"ids" is ragged'):
        load_batches(tmp_path / "ragged", batch_size=1)
