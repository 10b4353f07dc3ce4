import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.components import load_dataset, to_scipy, write_examples
from sparsefx.components.datasets import write
from sparsefx.pipeline.cli.verify import verify
from sparsefx.schemas import SparsefxError, SparsefxWarning, load_specs
from tests.components.datasets.matrices import DTYPES, FORMATS, dense, listed, random_matrix
from tests.support import read_examples

EYE = scipy.sparse.eye(3, format="csr")


def read(out, split="train"):
    return load_dataset(out, split, batch_size=10**6).get_single_element()


def test_the_records_are_what_protobuf_reads(tmp_path):
    matrix = scipy.sparse.coo_array(([2, 3, 1], ([0, 0, 0], [2, 2, 0])), shape=(2, 3))
    write_examples({"m": matrix, "n": [2**40, -1], "x": np.eye(2), "s": ["é", ""]}, tmp_path)
    assert read_examples(tmp_path / "examples") == [
        {
            "m$sparse_indices_0": [0, 2],
            "m$sparse_values": [1, 5],
            "n": [2**40],
            "x": [1, 0],
            "s": ["é".encode()],
        },
        {"m$sparse_indices_0": [], "m$sparse_values": [], "n": [-1], "x": [0, 1], "s": [b""]},
    ]
    specs = load_specs(tmp_path).features
    assert [spec.dtype for spec in specs.values()] == [tf.float32, tf.int64, tf.float32, tf.string]


@pytest.mark.parametrize("form", FORMATS)
def test_random_matrices_round_trip(tmp_path, form):
    random = np.random.default_rng(FORMATS.index(form))
    for dtype in DTYPES:
        matrix = random_matrix(random, form, dtype)
        write_examples({"m": matrix}, tmp_path)
        np.testing.assert_array_equal(dense(read(tmp_path)["m"]), matrix.toarray())


def test_every_kind_of_column_round_trips(tmp_path):
    cube = np.arange(12).reshape(2, 3, 2) % 3
    expected = {
        "cube": cube.tolist(),
        "rows": [[1, 0, 0], [0, 1, 0]],
        "one": [0, 2],
        "ids": [[1, 2], []],
        "deep": [[[b"a"], []], [[b"b", b"c"]]],
        "points": [[[1, 2]], [[3, 4], [5, 6]]],
        "part/flag": [1, 0],
        "raw": [b"\xff\0", b"a"],
        "category": [b"x", b"y"],
    }
    columns = {
        "cube": scipy.sparse.coo_array(cube),
        "rows": list(EYE[:2]),
        "one": scipy.sparse.coo_array(np.array([0, 2])),
        "ids": [[1, 2], []],
        "deep": tf.ragged.constant(expected["deep"]),
        "points": [np.array(points) for points in expected["points"]],
        "part": {"flag": np.array([True, False])},
        "raw": expected["raw"],
        "category": pd.Series(["x", "y"], dtype="category"),
    }
    write_examples(columns, tmp_path)
    assert listed(read(tmp_path)) == expected


def test_a_width_of_2_to_the_33_round_trips(tmp_path):
    write_examples({"m": scipy.sparse.coo_array(([7.0], ([0], [2**33 - 1])), shape=(2, 2**33))}, tmp_path)
    back = to_scipy(read(tmp_path)["m"])
    assert (back.shape, back.indices.tolist(), back.data.tolist()) == ((2, 2**33), [2**33 - 1], [7])


def test_splits_are_added_and_replaced_in_ordered_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "SHARD_ROWS", 4)
    monkeypatch.setattr(write, "SHARD_BYTES", 100)
    texts = ["a" * 200, *"bcdefghij"]
    write_examples({"m": scipy.sparse.eye(10, 3), "s": texts}, tmp_path)
    assert len(list(tmp_path.glob("examples/Split-train/*.gz"))) == 4
    write_examples({"s": list("xyz"), "m": EYE}, tmp_path, "eval")
    assert listed(read(tmp_path)) == {"m": np.eye(10, 3).tolist(), "s": [text.encode() for text in texts]}
    write_examples({"m": EYE[:1], "s": ["new"]}, tmp_path)
    assert listed(read(tmp_path))["s"] == [b"new"] and len(read_examples(tmp_path / "examples", "eval")) == 3
    assert "3 files match" in verify(str(tmp_path))


def test_other_specs_and_other_folders_are_refused(tmp_path):
    write_examples({"m": EYE}, tmp_path)
    with pytest.raises(ValueError, match=r'"m" is sparse float32 \[4\] here and sparse float32 \[3\] there'):
        write_examples({"m": scipy.sparse.eye(4)}, tmp_path, "eval")
    verify(str(tmp_path))
    with pytest.raises(SparsefxError, match="did not write"):
        write_examples({"m": EYE}, tmp_path / "examples")
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"config": {}}))
    with pytest.raises(SparsefxError, match="fitted pipeline"):
        write_examples({"m": EYE}, tmp_path)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (scipy.sparse.csr_array(([1.0], [3], [0, 0, 1]), shape=(2, 3)), "index 3 is outside"),
        (tf.SparseTensor([[1, 4]], [1.0], [2, 3]), "index 4 is outside"),
        (scipy.sparse.csr_array([[0, 1], [np.nan, 0]]), "nan"),
        (scipy.sparse.csr_array([[0, 1], [1e40, 0]]), "too large"),
        (np.array([[0, 1], [2, np.inf]]), "inf"),
        ([0.5, 1e40], "too large"),
        ([0.5, float("nan")], "nan"),
        (["a", None], "missing"),
        (np.array([1, 2**63], np.uint64), "does not fit"),
    ],
)
def test_a_bad_value_is_named_by_row_and_feature(tmp_path, column, message):
    with pytest.raises(SparsefxError, match=rf'feature "x", row 2 \(index 1\).*{message}'):
        write_examples({"x": column}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("columns", "split", "message"),
    [
        ({"m": EYE, "y": [0, 1]}, "train", '"m" has 3 rows, and feature "y" has 2'),
        (EYE, "train", "Pass a dict"),
        ({"a$b": [1]}, "train", "cannot name a column"),
        ({"a": [1]}, "a/b", "cannot name a split"),
        ({"a": []}, "train", "no rows"),
        ({"a": 1}, "train", "no rows"),
        ({"a": [1, "b"]}, "train", "no one type"),
        ({"a": np.array([1j])}, "train", "complex"),
    ],
)
def test_bad_columns_are_refused(tmp_path, columns, split, message):
    with pytest.raises(SparsefxError, match=message):
        write_examples(columns, tmp_path, split)


def test_lost_digits_give_a_warning(tmp_path):
    with pytest.warns(SparsefxWarning, match=r'"m".*2\^24.*Scale them down'):
        write_examples({"m": scipy.sparse.csr_array([[2**24 + 1]])}, tmp_path)
    with pytest.warns(SparsefxWarning, match='"time".*spread'):
        write_examples({"time": [1.7e9, 1.7e9 + 10]}, tmp_path)
