"""One data set, saved in every format, gives the same output."""

import bz2
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
import tensorflow as tf
from sklearn.datasets import dump_svmlight_file

from sparsefx.components.steps.catalog import ExampleGen
from tests.support import run_step, unpacked

TABLE = pd.DataFrame(
    {
        "text": ["007", "1e5 true", 'naïve, "quoted"\nline', "NA null"],
        "n": [3, -1, 2**40, 0],
        "x": [0.5, -2.25, 1000.125, 7.0],
        "label": ["a", "a", "b", "c"],
    }
)
MATRIX = scipy.sparse.csr_matrix([[1, 0, 2.5], [0, 0, 0], [0, 4, 0], [0, 0, 0]])
LABELS = np.array([1, 0, 1, 2])
FEATURES = {"text": {"kind": "text"}, "n": {"kind": "dense"}, "x": {"kind": "dense"}}


def records(path):
    kinds = {str: "bytes_list", int: "int64_list", float: "float_list"}
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in TABLE.to_dict("records"):
            feature = {
                k: {kinds[type(v)]: {"value": [v.encode() if type(v) is str else v]}} for k, v in row.items()
            }
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())


def folder(path):
    for i, row in TABLE.iterrows():
        (path / row.label).mkdir(parents=True, exist_ok=True)
        (path / row.label / f"{i}.txt").write_text(row.text)


def spark_vectors(path):
    rows = [{"type": 0, "size": 3, "indices": row.indices, "values": row.data} for row in MATRIX]
    pd.DataFrame({"matrix": rows, "label": LABELS}).to_parquet(path)


TABLES = {
    "a.csv": TABLE.to_csv,
    "a.tsv": lambda path: TABLE.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "excel.csv": lambda path: TABLE.to_csv(path, sep=";", decimal=",", index=False, encoding="cp1252"),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.to_csv().encode())),
    "a.csv.bz2": lambda path: path.write_bytes(bz2.compress(TABLE.to_csv().encode())),
    "a.csv.zst": lambda path: path.write_bytes(pa.compress(TABLE.to_csv().encode(), "zstd", asbytes=True)),
    "a.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "a.parquet": TABLE.to_parquet,
    "a.tfrecord": records,
    "texts": folder,
}
MATRICES = {
    "a.npz": lambda path: scipy.sparse.save_npz(path, MATRIX.tocsc()),
    "a.npy": lambda path: np.save(path, MATRIX.toarray()),
    "a.mtx": lambda path: scipy.io.mmwrite(path, MATRIX),
    "a.svm": lambda path: dump_svmlight_file(MATRIX, LABELS, str(path), zero_based=False),
    "spark.parquet": spark_vectors,
}


def output_of(folder, source, features):
    outputs, entry = run_step(ExampleGen, {"input": source, "features": features, "label": "label"}, folder)
    return entry["checksums"]["vocabulary"], unpacked(outputs["examples"], ["Split-train/part-0000000.gz"])


@pytest.mark.parametrize("name", TABLES)
def test_a_table(tmp_path, name):
    TABLES[name](tmp_path / name)
    features = {"text": FEATURES["text"]} if name == "texts" else FEATURES
    assert output_of(tmp_path, tmp_path / name, features) == output_of(tmp_path, {"table": TABLE}, features)


@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix(tmp_path, name):
    MATRICES[name](path := tmp_path / name)
    source = path if name in ("a.svm", "spark.parquet") else {"matrix": path, "label": LABELS}
    features = {"matrix": {"kind": "sparse"}}
    assert output_of(tmp_path, source, features) == output_of(
        tmp_path, {"matrix": MATRIX, "label": LABELS}, features
    )
