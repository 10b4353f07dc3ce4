"""One matrix as the bytes of every format, written by the libraries that people use."""

import io
import json
import tempfile
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file


def random_matrix(seed):
    rng = np.random.default_rng(seed)
    dense = rng.integers(-8, 9, (23, 12)) / 4 * (rng.random((23, 12)) < 0.3)
    dense[[4, -1]] = 0
    return scipy.sparse.csr_matrix(dense)


def _saved(save):
    def content(matrix):
        file = io.BytesIO()
        save(file, matrix)
        return file.getvalue()

    return content


def _structs(matrix):
    return [
        {"size": matrix.shape[1], "indices": row.indices.tolist(), "values": row.data.tolist()}
        for row in matrix
    ]


def _tfrecords(matrix):
    import tensorflow as tf

    with tempfile.NamedTemporaryFile() as file:
        with tf.io.TFRecordWriter(file.name) as writer:
            for row in matrix:
                lists = {
                    "matrix$sparse_indices_0": {"int64_list": {"value": row.indices}},
                    "matrix$sparse_values": {"float_list": {"value": row.data}},
                }
                writer.write(
                    tf.train.Example(features={"feature": lists}).SerializeToString(deterministic=True)
                )
        return file.read()


def _stream(file, matrix):
    table = pa.table({"matrix": _structs(matrix)})
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, 10)


def _frame(matrix):
    return pd.DataFrame({"matrix": map(str, matrix.toarray().tolist()), "t": "é"})


WRITERS = {
    **{
        f"{layout}.npz": _saved(
            lambda file, m, layout=layout: scipy.sparse.save_npz(file, m.asformat(layout))
        )
        for layout in ("csr", "csc", "coo", "dia")
    },
    "bsr.npz": _saved(lambda file, m: scipy.sparse.save_npz(file, m.tobsr((1, 3)), compressed=False)),
    "dense.npz": _saved(lambda file, m: np.savez(file, m.toarray())),
    "a.npy": _saved(lambda file, m: np.save(file, m.toarray().astype(">f4"))),
    "fortran.npy": _saved(lambda file, m: np.save(file, m.toarray(order="F"))),
    "a.mtx": _saved(lambda file, m: scipy.io.mmwrite(file, m.tocsc())),
    "a.svm": _saved(
        lambda file, m: dump_svmlight_file(m, np.ones(m.shape[0]), file, query_id=range(m.shape[0]))
    ),
    "a.csv": _saved(lambda file, m: pd.DataFrame({"matrix": m.toarray().tolist(), "t": "é"}).to_csv(file)),
    "a.jsonl": lambda m: "\n".join(json.dumps({"matrix": row, "t": "é"}) for row in _structs(m)).encode(),
    "structs.parquet": _saved(lambda file, m: pq.write_table(pa.table({"matrix": _structs(m)}), file, 10)),
    "lists.parquet": _saved(lambda file, m: pq.write_table(pa.table({"matrix": m.toarray().tolist()}), file)),
    "a.feather": _saved(
        lambda file, m: pyarrow.feather.write_feather(pa.table({"matrix": _structs(m)}), file)
    ),
    "a.tfrecord": _tfrecords,
    "zlib.tfrecord": lambda m: zlib.compress(_tfrecords(m)),
    "a.arrows": _saved(_stream),
    "a.json": lambda m: json.dumps([{"matrix": row, "t": "é"} for row in _structs(m)], indent=1).encode(),
    "a.xlsx": _saved(lambda file, m: _frame(m).to_excel(file, engine="openpyxl")),
}
