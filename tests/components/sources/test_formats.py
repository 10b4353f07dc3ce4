import bz2
import datetime
import decimal
import gzip
import io
import itertools
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import tensorflow as tf
from sklearn.datasets import dump_svmlight_file, load_svmlight_files

from sparsefx.components import limits
from sparsefx.components.columns import cells
from sparsefx.components.columns.memory import write_columns
from sparsefx.components.columns.staging import as_batch, read_arrow, save_batch
from sparsefx.components.io import paths
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import column_names, plan_source
from sparsefx.schemas.errors import SparsefxError, SparsefxWarning
from tests.components.sources.reading import batches, matrix, numbers, values
from tests.components.sources.samples import WRITERS, random_matrix

PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda b: pa.compress(b, "zstd", True),
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("name", WRITERS)
def test_one_matrix_in_every_format(write, small_blocks, name, packer):
    expected = random_matrix(len(name) + len(packer))
    path = write(name + packer, PACKERS[packer](WRITERS[name](expected)))
    np.testing.assert_array_equal(matrix(path, width=expected.shape[1]).toarray(), expected.toarray())


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_is_known_without_its_extension_and_survives_staging(write, tmp_path, name):
    expected = random_matrix(0)
    path = write("data", WRITERS[name](expected))
    assert (matrix(path, width=expected.shape[1]) != expected).nnz == 0
    batch = next(batches(path))
    save_batch(str(tmp_path / "batch"), batch)
    for key, column in as_batch(read_arrow(str(tmp_path / "batch"))).items():
        assert column.positions.tolist() == batch[key].positions.tolist()
        assert vars(column) | {"positions": None} == vars(batch[key]) | {"positions": None}


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith((".csv", ".svm", ".jsonl"))])
@pytest.mark.parametrize("packer", ["", ".gz", ".zst"])
def test_a_cut_file_is_an_error_not_fewer_rows(write, name, packer):
    content = PACKERS[packer](WRITERS[name](random_matrix(1)))
    with pytest.raises(SparsefxError):
        matrix(write(name, content[:-20]), width=12)


def test_svmlight_leaves_one_base_and_width_to_be_settled(write):
    files = [write("train.svm", "1 0:1 9:2\n"), write("test.svm", "0 1:3 5:4\n")]
    expected = load_svmlight_files(files)[::2]
    for path, rows in zip(files, expected, strict=True):
        assert next(batches(path))["matrix"].base_unknown
        assert (matrix(path, width=10) != rows).nnz == 0
    assert matrix(files[1], width=5, zero_based=False).toarray().tolist() == [[3, 0, 0, 0, 4]]
    with pytest.raises(SparsefxError, match="line 1: .*index 0"):
        matrix(files[0], zero_based=False)


def test_svmlight_in_all_its_forms(write):
    path = write("a.svm", "# about\r\n+1 qid:7 7:2 3:1 # 9:9\r\n\r\n-1\tqid:8  2:1e-1 2:1\r\n1")
    assert values(path, ["label", "qid"]) == {"label": ["1", "-1", "1"], "qid": [7, 8, None]}
    rows = matrix(path, width=8)
    assert (rows.indptr.tolist(), rows.indices.tolist(), rows.data.tolist()) == (
        [0, 2, 3, 3],
        [3, 7, 2],
        [1, 2, 1.1],
    )


def test_svmlight_with_several_labels(write):
    assert values(write("a.svm", "0,2 1:1\n0, 1 2:1\n 3:1\n"))["label"] == [["0", "2"], ["0", "1"], []]


def test_svmlight_labels_agree_with_scikit_learn(tmp_path):
    labels = np.linspace(-1, 1, 23)
    dump_svmlight_file(random_matrix(0), labels, str(tmp_path / "a.txt"), comment="made here")
    np.testing.assert_allclose(numbers(tmp_path / "a.txt", "label"), labels)


@pytest.mark.parametrize(
    "line", ["1 2:x", "1 a:1", "1 -2:1", "1 2:1 3", "1 2 3:1", "1 qid:a", "1 2:nan", "1 1.5:1"]
)
def test_bad_svmlight_lines(write, line):
    with pytest.raises(SparsefxError, match="a.svm, line 2"):
        values(write("a.svm", f"1 1:1\n{line}\n"))


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_matrix])
def test_matrix_market_symmetries(tmp_path, small_blocks, symmetry, form):
    square = random_matrix(3)[:12].toarray()
    square = square + {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * square.T
    scipy.io.mmwrite(tmp_path / "a.mtx", form(square), symmetry=symmetry)
    np.testing.assert_array_equal(matrix(tmp_path / "a.mtx").toarray(), square)


@pytest.mark.parametrize(
    "body", ["2 2 1\n3 1 1", "2 2 1\n0 1 1", "2 2 2\n1 1 1", "2 2 0\n1 1 1", f"{10**15} 2 0"]
)
def test_bad_matrix_market(write, body):
    with pytest.raises(SparsefxError):
        values(write("a.mtx", f"%%MatrixMarket matrix coordinate real general\n{body}\n"))


def test_pickles_are_refused(tmp_path, write):
    objects = np.array([{}, []], object)
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", x=objects)
    for path in (tmp_path / "a.npy", tmp_path / "a.npz", write("a.pkl", pickle.dumps(objects))):
        with pytest.raises(SparsefxError, match="pickle.*\n.*save_npz"):
            values(path)


def test_limits_on_archives_and_cells(tmp_path, write, monkeypatch):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (1, 1 << 30)}
    )
    with pytest.raises(SparsefxError, match="limit"):
        values(write("huge.npy", header.getvalue()))
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 10_000)
    monkeypatch.setattr(limits, "CELL_BYTES", 100)
    np.savez_compressed(tmp_path / "a.npz", np.zeros(10_000))
    pq.write_table(pa.table({"t": ["x" * 200]}), tmp_path / "a.parquet")
    write("texts/a/1.txt", "x" * 200)
    write("a.jsonl", json.dumps({"t": "x" * 200}))
    for name in ("a.npz", "a.parquet", "texts", "a.jsonl"):
        with pytest.raises(SparsefxError, match="limit"):
            values(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        book.writestr("sheet.xml", "")
    with pytest.raises(SparsefxError, match="save the sheet as CSV"):
        values(tmp_path / "a.xlsx")


def test_json_lines_keep_strings_and_take_types_from_all_rows(write, small_blocks):
    rows = [{"t": "2020-01-01T00:00:00", "y": 1}] * 3 + [{"y": "other"}, {"t": None, "y": 2, "late": [1]}]
    path = write("a.jsonl", "\n\n".join(map(json.dumps, rows)).encode("utf-16"))
    assert values(path, ["t", "late"]) == {"t": [rows[0]["t"]] * 3 + [None] * 2, "late": [None] * 4 + [[1]]}
    assert [y for b in batches(path, ["y"]) for y in cells.as_text(b["y"]).to_pylist()] == [
        "1",
        "1",
        "1",
        "other",
        "2",
    ]
    with pytest.raises(SparsefxError, match="has the type"):
        values(write("deep.jsonl", '{"a": ' + "[" * 99 + "]" * 99 + "}"))
    with pytest.raises(SparsefxError, match="line 2"):
        values(write("b.jsonl", '{"a": 1}\n{"a": \n'))


def test_spark_vectors_in_a_folder_of_shards(tmp_path, write):
    rows = [
        {"type": 0, "size": 3, "indices": [2], "values": [5.0]},
        {"type": 1, "size": None, "indices": None, "values": [1.0, 0.0, 2.0]},
        None,
    ]
    write("d/_SUCCESS", "")
    pq.write_table(pa.table({"v": rows}), tmp_path / "d/part-00000.parquet")
    assert matrix(tmp_path / "d", "v", 3).toarray().tolist() == [[0, 0, 5], [1, 0, 2], [0, 0, 0]]
    np.testing.assert_array_equal(
        numbers(tmp_path / "d", "v", lenient=True), [[0, 0, 5], [1, 0, 2], [np.nan] * 3]
    )
    pq.write_table(pa.table({"v": [*rows, {**rows[0], "size": 4}]}), tmp_path / "a.parquet")
    with pytest.raises(SparsefxError, match="row 4.*size 4"):
        values(tmp_path / "a.parquet")


def test_tfrecords_as_stock_tfx_names_them(tmp_path):
    path = str(tmp_path / "data_tfrecord-00000-of-00001.gz")
    with tf.io.TFRecordWriter(path, "GZIP") as writer:
        for words in ([b"a"], []):
            lists = {"t": {"bytes_list": {"value": words}}, "x": {"int64_list": {"value": [1, 2]}}}
            writer.write(tf.train.Example(features={"feature": lists}).SerializeToString())
    assert values(path) == {"t": [b"a", None], "x": [[1, 2], [1, 2]]}


def test_a_folder_of_labelled_texts(tmp_path, write):
    for name, text in {
        "pos/2.txt": "é".encode("utf-16"),
        "neg/1.txt": "a\nb",
        "neg/.DS_Store": "",
        "README": "",
    }.items():
        write(f"d/{name}", text)
    with pytest.warns(SparsefxWarning, match="README"):
        assert values(tmp_path / "d") == {"text": ["a\nb", "é"], "label": ["neg", "pos"]}
    assert len(paths.source_files([str(tmp_path / "d")])) == 3


def test_columns_from_several_files(tmp_path, write, small_blocks):
    rows = random_matrix(0)
    np.save(tmp_path / "y.npy", np.arange(23))
    source = {
        "table": [write("a.csv", "t,u\n" + "a,b\n" * 20), write("b.csv", "u,t\n" + "b,c\n" * 3)],
        "bow": [write("x.npz", WRITERS["csr.npz"](rows))],
        "y": [str(tmp_path / "y.npy")],
    }
    assert column_names(source, ReadOptions()) == ["t", "u", "bow", "y"]
    found = values(source, ["y", "T", "bow"])
    assert (found["y"], found["T"]) == (list(range(23)), ["a"] * 20 + ["c"] * 3)
    assert [row["indices"] for row in found["bow"]] == [row.indices.tolist() for row in rows]
    assert list(next(batches(source, ["y"]))) == ["y"]
    parts = plan_source(source, ReadOptions(), ["y", "t"])
    assert pickle.loads(pickle.dumps(parts)) == parts
    np.save(tmp_path / "y.npy", np.arange(9))
    with pytest.raises(SparsefxError, match="x.npz has 23 rows, but .*y.npy has 9"):
        values(source, ["bow", "y"])


def test_paths_and_globs(tmp_path, write):
    names = [write(f"data [1]/{name}", "") for name in ("a[1].csv", "a1.csv")]
    assert paths.expand(names[0]) == names[:1]
    assert paths.expand(f"{tmp_path}/data [1]/*.csv") == sorted(names)
    with pytest.raises(SparsefxError, match='does not exist.\n  Did you mean "a1.csv"'):
        paths.expand(f"{tmp_path}/data [1]/a2.csv")


def test_columns_in_memory(tmp_path):
    rows = random_matrix(0)[:3]
    coo = rows.tocoo()

    def columns():
        frame = pd.DataFrame({"t": ["a", np.nan, "c"], "n": pd.array([1, None, 3]), "unused": [object()] * 3})
        tensor = tf.SparseTensor(np.c_[coo.row, coo.col], coo.data, coo.shape)
        return {
            "table": frame,
            "m": rows.tocsc(),
            "s": tensor,
            "l": list(rows),
            "y": [1, "b", None],
            "d": np.eye(3),
        }

    source = write_columns(columns(), str(tmp_path))
    assert source == write_columns(columns(), str(tmp_path))
    assert source["y"] != write_columns({"y": [1, "c", None]}, str(tmp_path))["y"]
    assert values(source, ["t", "n", "y"]) == {
        "t": ["a", None, "c"],
        "n": [1, None, 3],
        "y": ["1", "b", None],
    }
    assert all((matrix(source, name) != rows).nnz == 0 for name in "msl")
    assert numbers(source, "d").tolist() == np.eye(3).tolist()
    with pytest.raises(SparsefxError, match='"m" has 3, "y" has 2'):
        write_columns({"m": rows, "y": [0, 1]}, str(tmp_path))


@pytest.mark.parametrize("other", [None, np.nan, [1, 2]])
def test_sparse_rows_in_memory_with_one_that_is_no_matrix(tmp_path, other):
    with pytest.raises(SparsefxError, match='"m" is a list of unlike rows'):
        write_columns({"m": [random_matrix(0)[:1], other]}, str(tmp_path))


def test_readers_import_neither_tensorflow_nor_beam(write):
    files = [write(name, save(random_matrix(0))) for name, save in WRITERS.items()]
    code = (
        "import sys\nfrom sparsefx.components.columns import cells, memory, staging\n"
        "from sparsefx.components.sources import options, plan\n"
        "for part in plan.plan_source(sys.argv[1:], options.ReadOptions(), ['matrix']): "
        "list(plan.read_part(part))\n"
        "assert not {'tensorflow', 'apache_beam'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, *files], check=True)


def test_a_name_does_not_make_a_file_compressed(write):
    assert values(write("a.csv.gz", "t\nfig\n")) == {"t": ["fig"]}


def test_fasttext_lines(write):
    assert values(write("a.txt", "__label__a fig kiwi\n__label__b\xa0plum\n")) == {
        "text": ["fig kiwi", "plum"],
        "label": ["a", "b"],
    }
    assert values(write("b.train", "fig __label__a __label__b\r\n\r\n__label__b\tplum\nlime")) == {
        "text": ["fig", "plum", "lime"],
        "label": [["a", "b"], ["b"], []],
    }


def test_a_json_array(write, monkeypatch):
    frame = pd.DataFrame({"t": ["é", None], "n": [1, 2]})
    path = write("a.json", frame.to_json(orient="records", indent=2))
    assert values(path) == frame.to_dict("list")
    with pytest.raises(SparsefxError, match="format: json"):
        values(path, format="jsonl")
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 10)
    with pytest.raises(SparsefxError, match="limit.*\n.*JSON Lines"):
        values(path)


@pytest.mark.parametrize(
    "late", ["2", "2.5", "true", '"2020-01-01"', "null", str(2**63), str(2**53 + 1), "[1]"]
)
@pytest.mark.parametrize("early", ["1", "0.1", "false", '"2020-01-01T00:00:00"', "[1]", '["a"]', "null"])
def test_json_lines_in_batches_agree_with_the_json_module(write, early, late):
    text = f'{{"a": {early}}}\n' * 70 + f'{{"b": 1, "a": {late}}}\n'
    expected = values(write("a.json", json.dumps([json.loads(line) for line in text.splitlines()])), ["a"])
    found = values(write("a.jsonl", text), ["a"])
    assert repr(found) == repr(expected)


def test_an_arrow_stream_that_is_cut_between_batches(write):
    rows, sink = pa.record_batch({"a": [1, 2]}), io.BytesIO()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        ends = [writer.write_batch(rows) or sink.tell() for _ in range(3)]
    assert values(write("a.arrow", sink.getvalue())) == {"a": [1, 2] * 3}
    with pytest.raises(SparsefxError, match="cut short"):
        values(write("cut.arrow", sink.getvalue()[: ends[0]]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_feather_of_version_1_is_called_so(tmp_path):
    pyarrow.feather.write_feather(pa.table({"a": [1]}), tmp_path / "a.feather", version=1)
    with pytest.raises(SparsefxError, match="Feather of version 1.\n  Save"):
        values(tmp_path / "a.feather")


def test_zstd_that_starts_with_a_skippable_frame(write):
    packed = pa.compress(b"a,b\n1,2\n", "zstd", asbytes=True)
    frame = b"\x50\x2a\x4d\x18\x04\0\0\0" + len(packed).to_bytes(4, "little")
    assert values(write("a.csv.zst", (frame + packed))) == {"a": ["1"], "b": ["2"]}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("wanted", [None, ["a"]])
@pytest.mark.parametrize("content", [{"train": [{"a": 1}], "test": [{"a": 2}]}, {"a": {"0": 1, "1": 2}}])
def test_one_json_object_of_splits_or_columns(write, content, wanted, indent):
    with pytest.raises(SparsefxError, match="is one JSON object.*\n  Save each split"):
        values(write("a.json", json.dumps(content, indent=indent)), wanted)


def test_the_empty_row_of_multi_label_svmlight(tmp_path):
    x, y = (
        np.array([[0, 0], [1, 2], [0, 0], [0, 3], [0, 0]]),
        np.array([[0, 0], [1, 1], [0, 0], [0, 1], [0, 0]]),
    )
    dump_svmlight_file(x, y, path := str(tmp_path / "a.svm"), multilabel=True)
    assert matrix(path, width=2).toarray().tolist() == x.tolist()
    assert values(path)["label"] == [list(map(str, np.flatnonzero(row))) for row in y]


def test_svmlight_for_extreme_classification(write):
    path = write("a.txt", "3 5 4\n0,2 1:1\n 2:1\n3 3:2\n")
    assert matrix(path).toarray().tolist() == [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 2, 0]]
    assert values(path)["label"] == [["0", "2"], [], ["3"]] and not next(batches(path))["matrix"].base_unknown
    with pytest.raises(SparsefxError, match="has 1 rows.*declares 3"):
        values(write("cut.txt", "3 5 4\n0,2 1:1\n"))


def test_svmlight_with_weights(write):
    path = write("a.svm", "1:0.5 1:1 3:1\n0:2 2:1\n")
    found = values(path)
    assert (found["label"], found["weight"]) == (["1", "0"], [0.5, 2])
    with pytest.warns(SparsefxWarning, match="`weight` is not used"):
        assert matrix(path, width=4).toarray().tolist() == [[0, 1, 0, 1], [0, 0, 1, 0]]
    doubtful = write("b.svm", "1:0.5 3:1\n0:2 2:1\n")
    with pytest.raises(SparsefxError, match="line 1: .*label:weight"):
        values(doubtful)
    assert values(doubtful, ["label", "weight"]) == {"label": ["1", "0"], "weight": [0.5, 2]}
    with pytest.raises(SparsefxError, match="label:weight.*\n.*read.weighted"):
        matrix(doubtful, width=4)
    assert matrix(doubtful, width=4, weighted=False).toarray().tolist() == [[0, 0.5, 0, 1], [2, 0, 1, 0]]
    assert values(doubtful, weighted=True)["weight"] == [0.5, 2]


def test_matrix_market_as_other_programs_write_it(write):
    banner = "%%MatrixMarket matrix coordinate real general\n% about\n\n2 2 3\n"
    path = write("a.mtx", banner + "1 1 1.5D+02\n% more\n2.0e0 1 +2\n2 2 -1.25d-1\n")
    assert matrix(path).toarray().tolist() == [[150, 0], [2, -0.125]]
    for line in ("2 2 1,5", "2 2 1 7", "2 2 nan", "3 1 1"):
        with pytest.raises(SparsefxError, match="a.mtx, line 8: "):
            values(write("a.mtx", f"{banner}1 1 1\n\n1 2 1\n{line}\n"))


@pytest.mark.parametrize("name", ["a.mtx", "csr.npz", "csc.npz", "dense.npz", "a.npy", "fortran.npy"])
def test_a_matrix_whose_samples_are_its_columns(write, name):
    expected = random_matrix(0)
    source = {
        "x": [write(name, WRITERS[name](expected.T.tocsr()))],
        "table": [write("a.csv", "y\n" + "a\n" * 23)],
    }
    with pytest.raises(SparsefxError, match="read.transpose"):
        values(source)
    assert len(values(source, transpose=True)["y"]) == 23
    assert (matrix(source, "x", transpose=True) != expected).nnz == 0


def test_blocks_in_fortran_order_and_duplicates_of_a_narrow_type(tmp_path):
    blocks = scipy.sparse.bsr_matrix(np.arange(24).reshape(4, 6), blocksize=(2, 3))
    blocks.data = np.asfortranarray(blocks.data)
    scipy.sparse.save_npz(tmp_path / "a.npz", blocks)
    assert matrix(tmp_path / "a.npz").toarray().tolist() == np.arange(24).reshape(4, 6).tolist()
    scipy.sparse.save_npz(
        tmp_path / "b.npz", scipy.sparse.coo_matrix((np.uint8([200, 200]), ([0, 0], [0, 0])))
    )
    assert matrix(tmp_path / "b.npz").toarray().tolist() == [[400]]


def test_a_matrix_that_loads_whole_is_refused_by_its_declared_size(tmp_path, write, monkeypatch):
    with pytest.raises(SparsefxError, match="limit.*\n.*CSR"):
        values(write("a.mtx", f"%%MatrixMarket matrix coordinate real general\n9 9 {2**40}\n"))
    monkeypatch.setattr(limits, "WHOLE_MATRIX_ENTRIES", 30)
    with pytest.raises(SparsefxError, match="limit"):
        values(write("a.npz", WRITERS["coo.npz"](random_matrix(0))))
    assert matrix(write("b.npz", WRITERS["csr.npz"](random_matrix(0)))).shape == (23, 12)


def test_decimals_stay_exact(tmp_path):
    ids = [str(10**18 + n) for n in range(3)]
    columns = {
        "id": (ids, 0),
        "whole": (["15", "0", "100"], 9),
        "price": (["19.99", "-0.00000001", "0.5"], 9),
    }
    table = {
        n: pa.array(map(decimal.Decimal, own), pa.decimal128(38, scale))
        for n, (own, scale) in columns.items()
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    assert values(tmp_path / "a.parquet") == {"id": ids, "whole": [15, 0, 100], "price": [19.99, -1e-8, 0.5]}
    assert numbers(tmp_path / "a.parquet", "id").tolist() == list(map(int, ids))


def test_old_timestamps_stay_exact(tmp_path):
    far = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 2, 3, 4), None]
    table = pa.table({"far": far, "fine": pa.array([-1, 10**9, None], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert values(tmp_path / "a.parquet") == {
        "far": ["9999-12-31", "0001-01-01 02:03:04", None],
        "fine": ["1969-12-31 23:59:59.999999999", "1970-01-01 00:00:01", None],
    }


@pytest.mark.parametrize("form", ["parquet", "parquet with its schema", "feather"])
def test_memory_follows_a_batch_of_a_dictionary(tmp_path, form):
    texts = pa.DictionaryArray.from_arrays(np.int32([0] * 16 + [1] * 20_000), ["a", "x" * 500_000])
    path = str(tmp_path / "a")
    if form == "feather":
        pyarrow.feather.write_feather(pa.table({"t": texts}), path)
    else:
        pq.write_table(pa.table({"t": texts}), path, store_schema=form != "parquet")
    before = pa.total_allocated_bytes()
    for batch in itertools.islice(batches(path), 30):
        assert pa.total_allocated_bytes() - before < 500 << 20 and batch["t"].values.nbytes < 10 << 20


def test_a_long_text_among_short_ones_leaves_the_batches_full(tmp_path):
    pq.write_table(pa.table({"t": ["a"] * 70_000 + ["x" * 100_000]}), tmp_path / "a.parquet")
    assert [len(batch["t"]) for batch in batches(tmp_path / "a.parquet")] == [65_536, 4_465]
