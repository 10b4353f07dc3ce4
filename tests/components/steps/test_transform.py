import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from sparsefx.components import limits
from sparsefx.components.records.specs import read_schema
from sparsefx.components.steps.catalog import ExampleGen, SpecGen, Transform
from sparsefx.components.steps.example_gen import pieces
from sparsefx.pipeline import run
from sparsefx.schemas import ExtendedTensorSpec, SparsefxError, SparsefxWarning
from tests.support import png_header, read_all, read_examples, run_step

DENSE = {"kind": "dense"}


def up_to_transform(tmp_path, config):
    folders, _ = run_step(ExampleGen, config, tmp_path)
    return folders | run_step(SpecGen, config, tmp_path, folders)[0]


def transform(tmp_path, columns, features, **more):
    config = {"input": columns, "features": features, **more}
    folders, entry = run_step(Transform, config, tmp_path, up_to_transform(tmp_path, config))
    return read_examples(folders["transformed_examples"]), folders, entry["warnings"]


def test_spec_gen_derives_every_spec_from_the_data(tmp_path):
    columns = {
        "t": ["fig fig kiwi", "kiwi"],
        "n": [1, 2],
        "v": np.ones((2, 6)),
        "c": ["a", "b"],
        "y": [0.5, 1],
    }
    features = {"t": {"kind": "text"}, "n": DENSE, "v": DENSE | {"shape": [2, 3]}, "c": {"kind": "category"}}
    folder = up_to_transform(tmp_path, {"input": columns, "features": features, "label": "y"})["schema"]
    (path,) = Path(folder).iterdir()
    assert dict(read_schema(str(path))) == {
        "features/t": ExtendedTensorSpec([2], tf.float32, "t", is_sparse=True),
        "features/n": ExtendedTensorSpec([], tf.int64, "n"),
        "features/v": ExtendedTensorSpec([2, 3], tf.float32, "v"),
        "features/c": ExtendedTensorSpec([], tf.string, "c"),
        "labels/y": ExtendedTensorSpec([], tf.float32, "y"),
    }


def test_scalings_hold_where_float32_analyzers_fail_with_one_row_a_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1)
    z_score = DENSE | {"scale": "z_score"}
    columns = {
        "time": [1700000000, 1700000010, 1700000020],
        "gap": [1700000000, None, 1700000021],
        "same": [5, 5, 5],
        "pair": np.array([[0, 100], [2, 300], [1, 200]]),
        "big": [2**24 + 1, 0, 0],
    }
    features = dict.fromkeys(["time", "same", "pair"], z_score) | {
        "gap": z_score | {"missing": "mean"},
        "range": DENSE | {"column": "same", "scale": "min_max"},
        "big": DENSE,
    }
    rows, _, warnings = transform(tmp_path, columns, features)
    for name in ("time", "gap"):
        np.testing.assert_allclose([row[name] for row in rows], [[-1.2247], [0], [1.2247]], atol=1e-4)
    np.testing.assert_allclose(
        [row["pair"] for row in rows], [[-1.2247] * 2, [1.2247] * 2, [0, 0]], atol=1e-4
    )
    assert [row["same"] + row["range"] for row in rows] == [[0, 0]] * 3
    assert [('feature "big"' in warning and "dtype: int64" in warning) for warning in warnings] == [True]


def test_any_name_works_in_the_graph_and_in_serving(tmp_path):
    names = ["Größe", "Text", "text", "1st", "class", "a-b", "a_b", "self"]
    _, folders, _ = transform(
        tmp_path, {name: [i] for i, name in enumerate(names)}, dict.fromkeys(names, DENSE)
    )
    inputs = json.loads(Path(folders["transformed_examples"], "contents.json").read_text())["serving"][
        "inputs"
    ]
    serving = tf.saved_model.load(f"{folders['transform_graph']}/serving")
    columns = {name: tf.constant([i], tf.int64) for i, name in enumerate(names)}
    arguments = {inputs[name]["arguments"][0]: tensor for name, tensor in columns.items()}
    assert {"a_b", "Text"} <= arguments.keys()
    for served in (serving.transform(columns), serving.signatures["serving_default"](**arguments)):
        assert [served[name].numpy()[0] for name in names] == list(range(len(names)))


@pytest.mark.parametrize("serve_from", ["text", "counts"])
def test_a_python_tokenizer_is_served_from_counts_or_not_at_all(tmp_path, serve_from):
    feature = {
        "kind": "text",
        "tokenizer": lambda text: text.split("|"),
        "weighting": "tfidf",
        "serve_from": serve_from,
    }
    rows, folders, warnings = transform(tmp_path, {"t": ["fig|fig|kiwi", "kiwi"]}, {"t": feature})
    np.testing.assert_allclose(rows[0]["t$sparse_values"], [0.94216, 0.33518], atol=1e-5)
    if serve_from == "text":
        assert "`tokenizer`" in warnings[0] and not Path(folders["transform_graph"], "serving").exists()
    else:
        counts = tf.sparse.from_dense([[2.0, 1.0]])
        served = tf.saved_model.load(f"{folders['transform_graph']}/serving").transform({"t": counts})["t"]
        assert served.values.numpy().tolist() == rows[0]["t$sparse_values"]


@pytest.mark.parametrize(
    "column, feature, message",
    [
        ([0, -1], DENSE | {"scale": "log1p"}, 'row 2: feature "x" holds -1'),
        (np.array([[1, 0], [0, -2]]), {"kind": "sparse", "weighting": "bm25"}, "row 2: .* holds -2"),
        (
            ["ab"],
            {"kind": "text", "hash_buckets": limits.DENSE_STATISTIC_WIDTH + 1, "weighting": "tfidf"},
            "limit",
        ),
        ([png_header(1, 1) + bytes(40)], {"kind": "image", "shape": [1, 1, 3]}, "row 1: .* damaged"),
    ],
)
def test_values_outside_a_transforms_domain_are_refused(tmp_path, column, feature, message):
    with pytest.raises(SparsefxError, match=message):
        transform(tmp_path, {"x": column}, {"x": feature})


@pytest.mark.parametrize(
    "body, message",
    [
        ("return {'a': x['nope']}", r"f.py, line 3: KeyError: .*nope"),
        ("return [x['x']]", "returns no features"),
        ("return {'a': tf.cast(x['x'], tf.float64)}", '"a" is float64'),
        ("return {'y': x['x']}", "the label's name"),
        ("return {'a': 1 / (x['x'] - 2)}", 'row 2: feature "a" holds inf'),
        ("return {'a': x['x'][:1]}", "one row for each input row"),
        (
            "return {'a': tf.ragged.range(tf.cast(x['x'], tf.int64)).to_sparse()}",
            "changes from batch to batch",
        ),
        ("return {'a': tf.sparse.from_dense(x['x'])}", "a batch axis and fixed sizes"),
        ("return (", "f.py, line 3: SyntaxError"),
    ],
)
def test_a_mistake_in_the_users_function_is_named(tmp_path, body, message):
    (tmp_path / "f.py").write_text(f"import tensorflow as tf\ndef f(x):\n    {body}\n")
    with pytest.raises(SparsefxError, match=message):
        transform(
            tmp_path,
            {"x": [1, 2], "y": [0, 1]},
            {"x": DENSE},
            label="y",
            preprocessing_fn=f"{tmp_path}/f.py:f",
        )


def test_examples_without_their_arrow_rows_give_the_same_result(tmp_path):
    columns = {"t": ["fig fig kiwi", ""], "v": [[0.5, np.nan], [2, 3]], "c": ["é", ""], "n": [2**60, None]}
    features = {"t": {"kind": "text", "weighting": "tfidf"}, "c": {"kind": "category"}}
    features |= {name: DENSE | {"missing": "mean"} for name in "vn"}
    given = up_to_transform(tmp_path, config := {"input": columns, "features": features})

    def transformed(name):
        return read_examples(run_step(Transform, config, tmp_path / name, given)[0]["transformed_examples"])

    from_arrow = transformed("arrow")
    shutil.rmtree(Path(given["examples"], "arrow"))
    assert transformed("examples") == from_arrow
    assert [row["v"] for row in from_arrow] == [[0.5, 3], [2, 3]]


def test_examples_that_were_made_with_other_options_are_refused(tmp_path):
    config = {"input": {"t": ["Ab cd"]}, "features": {"t": {"kind": "text"}}}
    folders = up_to_transform(tmp_path, config)
    with pytest.raises(SparsefxError, match="made with other options"):
        run_step(
            Transform, config | {"features": {"t": {"kind": "text", "lowercase": False}}}, tmp_path, folders
        )


def test_a_long_idf_is_a_variable_and_gives_the_same_weights(tmp_path):
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    texts, feature = ["fig fig kiwi", "kiwi"], {"kind": "text", "hash_buckets": 1 << 18, "weighting": "tfidf"}
    rows, folders, _ = transform(tmp_path, {"t": texts}, {"t": feature})
    counts = HashingVectorizer(n_features=1 << 18, alternate_sign=False, norm=None).transform(texts)
    wanted = TfidfTransformer().fit_transform(counts).sorted_indices()[0].data
    np.testing.assert_allclose(rows[0]["t$sparse_values"], wanted, 1e-6)
    served = tf.saved_model.load(folders["transform_graph"] + "/serving")
    np.testing.assert_allclose(served.transform({"t": texts[:1]})["t"].values, wanted, 1e-6)
    assert (
        max(path.stat().st_size for path in Path(folders["transform_graph"]).rglob("saved_model.pb"))
        < 1 << 20
    )


def test_an_embedding_table_is_a_variable_and_no_part_of_a_graph(tmp_path):
    table = np.random.default_rng(0).normal(size=(1000, 500)).astype(np.float32)
    (tmp_path / "v.txt").write_text(
        "".join(f"w{i} {' '.join(map(str, row))}\n" for i, row in enumerate(table))
    )
    feature = {"kind": "embedding", "vectors": tmp_path / "v.txt", "keep": "all"}
    rows, folders, _ = transform(tmp_path, {"t": ["w7"]}, {"t": feature})
    assert rows[0]["t"] == table[7].tolist()
    sizes = [path.stat().st_size for path in Path(folders["transform_graph"]).rglob("saved_model.pb")]
    assert len(sizes) == 2 and max(sizes) < table.nbytes / 4


def test_a_sparse_output_of_another_rank_and_examples_that_lack_a_column(tmp_path):
    features = {
        "t": {"kind": "text"},
        "whole": DENSE | {"column": "n", "missing": 7, "dtype": "int64"},
        "mean": DENSE | {"column": "n", "missing": "mean"},
        "c": {"kind": "category"},
        "f": DENSE | {"dtype": "float32"},
    }
    columns = {"t": ["ab", "cd"], "n": [1, 2], "c": [5, 6], "f": [1, 2]}
    rows, folders, _ = transform(
        tmp_path, columns, features, preprocessing_fn=lambda x: x | {"t": tf.sparse.expand_dims(x["t"], 1)}
    )
    assert [rows[1][f"t$sparse_indices_{axis}"] for axis in (0, 1)] == [[0], [1]]
    serving = tf.saved_model.load(f"{folders['transform_graph']}/serving")
    example = tf.train.Example(features={"feature": {"f": {"float_list": {"value": [2.5]}}}})
    served = serving.signatures["serving_examples"](tf.constant([example.SerializeToString()]))
    assert [served[name].numpy()[0] for name in ("whole", "mean", "c", "f")] == [7, 1.5, 2, 2.5]
    with pytest.raises(tf.errors.InvalidArgumentError, match="required"):
        serving.signatures["serving_examples"](tf.constant([b""]))


@pytest.mark.parametrize("cells", [[1.7e9 + 0.5, 1.7e9 + 10, 1.7e9 + 20], [2**40 + 1, 2**40 + 2, 2**40 + 3]])
def test_numbers_that_float32_would_merge_are_refused_unless_it_is_asked_for(tmp_path, cells):
    def final(column, **options):
        config = {"input": {"x": column}, "features": {"x": {"kind": "dense", **options}}}
        return read_all(run(config, tmp_path / "out").out)["x"]

    with pytest.raises(SparsefxError, match='^feature "x": .* too close together for float32.\n.*`scale`'):
        final(cells)
    with pytest.warns(SparsefxWarning, match="in float32"):
        assert final(cells, dtype="float32").tolist() == np.float32(cells).tolist()


def test_a_label_that_float32_would_merge_is_refused(tmp_path):
    config = {"input": {"x": [1, 2], "y": [1.7e9 + 0.5, 1.7e9 + 10]}, "features": {"x": {"kind": "dense"}}}
    with pytest.raises(SparsefxError, match='^label "y": .* too close together.*\n.*`dense` feature with a'):
        run(config | {"label": "y"}, tmp_path)
