"""The oracle is the Keras model itself, on what `apply` stores for the same file."""

import json
import shutil
import warnings
import zipfile

import keras
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import scipy.sparse
import tensorflow as tf
from click.testing import CliRunner

from sparsefx.components import (
    AsVector,
    FeatureEncoder,
    SparseDense,
    keras_inputs,
    load_dataset,
    load_vocabulary,
)
from sparsefx.components.export import exported
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.pipeline.cli.commands import cli
from sparsefx.schemas import SparsefxError, SparsefxWarning, load_specs
from tests.conftest import ROOT
from tests.support import python_without_sparsefx

pytestmark = pytest.mark.filterwarnings("ignore")

FEATURES = {
    "words": {"kind": "text", "column": "the text", "weighting": "tfidf"},
    "zone": {"kind": "category"},
    "tags": {"kind": "category"},
    "count": {"kind": "dense", "missing": 0, "scale": "z_score"},
    "photo": {"kind": "image", "shape": [2, 2, 3]},
    "unused": {"kind": "dense"},
}
TRAIN = """id;the text;zone;tags;count;photo;unused;team;urgent;stars;price;topics
1;lost my card;7;['a', 'b'];1;0.png;1,5;cards;1;0;1,5;['x']
2;send money;12;['b'];4;1.png;2;money;0;2;2,5;['x', 'y']
3;card fee;7;[];;0.png;3;fees;0;1;0,25;['z']
"""
NEW = """id;the text;zone;tags;count;photo
8;MY card;7,0;['b', 'new'];2,5;1.png
9;;007;;;0.png
10;money fee;x;a;3;1.png
"""
LABELS = ["team", "urgent", "stars", "price", "topics"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    for shade in range(2):
        PIL.Image.new("RGB", (3, 3), (200 * shade, 50, 9)).save(folder / f"{shade}.png")
    (folder / "train.csv").write_text(TRAIN)
    (folder / "new.csv").write_text(NEW)
    run(
        {"input": str(folder / "train.csv"), "features": FEATURES, "label": LABELS, "keep": ["id"]},
        folder / "out",
    )
    return folder


def with_label(folder, label, path):
    """A copy of the output, as if it had one label. A run for each would take seconds."""
    shutil.copytree(folder / "out", path)
    manifest = json.loads((path / "manifest.json").read_text())
    (path / "manifest.json").write_text(json.dumps(manifest | {"labels": {label: manifest["labels"][label]}}))
    return path


def on_count(out, weights, activation=None, loss=None):
    inputs = keras_inputs(load_specs(out))
    model = keras.Model(inputs, keras.layers.Dense(len(weights), activation)(AsVector()(inputs["count"])))
    model.set_weights([np.array([weights], float), np.zeros(len(weights))])
    if loss:
        model.compile(loss=loss)
    return model


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.words, self.zone = SparseDense(4), keras.layers.Embedding(3, 4)
        self.team, self.price = keras.layers.Dense(3, "softmax"), keras.layers.Dense(1)
        self.dropout = keras.layers.Dropout(0.5)

    def call(self, features, training=False):
        parts = [self.words(features["words"]), self.zone(features["zone"]), features["count"][:, None]]
        parts += [tf.sparse.to_dense(features["tags"]), tf.reshape(features["photo"], [-1, 12])]
        hidden = self.dropout(tf.concat(parts, 1), training=training)
        return {"team": self.team(hidden), "price": self.price(hidden)}


def test_predict_is_apply_and_the_model_and_needs_no_folder(folder, tmp_path):
    out, model = shutil.copytree(folder / "out", tmp_path / "out"), Subclassed()
    model(next(iter(load_dataset(out, batch_size=3)))[0])
    with pytest.raises(
        SparsefxError, match='line 2: column "count" holds 2.5, and `serving_default` takes int64'
    ):
        export_model(model, tmp_path / "model", features=out, sample=folder / "new.csv")
    (folder / "sample.csv").write_text(NEW.replace(";2,5;", ";2;").replace("007", "$7"))
    with pytest.raises(SparsefxError, match="line 3: `serving_default` gives another"):  # It gets 7 for $7.
        export_model(model, tmp_path / "model", features=out, sample=folder / "sample.csv")
    (folder / "sample.csv").write_text(NEW.replace(";2,5;", ";2;"))
    export_model(model, tmp_path / "model", features=out, sample=folder / "sample.csv")
    (folder / "all.csv").write_text(NEW.replace("\n", ";1\n").replace("photo;1", "photo;unused"))
    apply(out, folder / "all.csv", tmp_path / "applied")
    (features,) = load_dataset(tmp_path / "applied", "apply", batch_size=3)
    wanted, classes = model(features), load_vocabulary(out, "team")
    shutil.rmtree(out)

    found = predict(tmp_path / "model", folder / "new.csv")
    assert found["id"].tolist() == [8, 9, 10]
    assert found["team/label"].tolist() == [classes[i] for i in np.argmax(wanted["team"], 1)]
    np.testing.assert_allclose(found[[f"team/score_{name}" for name in classes]], wanted["team"], atol=1e-6)
    np.testing.assert_allclose(found[["price/score"]], wanted["price"], atol=1e-6)
    with pytest.warns(SparsefxWarning, match='no column "id"'):
        rows = pd.read_csv(folder / "new.csv", sep=";", decimal=",").drop(columns="id")
        rows["photo"] = [str(folder / name) for name in rows["photo"]]
        pd.testing.assert_frame_equal(predict(tmp_path / "model", rows), found.drop(columns="id"))
    (folder / "bad.csv").write_text(NEW.replace(";0.png", ";none.png"))
    with pytest.raises(SparsefxError, match='bad.csv, line 3: column "photo" names "none.png"'):
        predict(tmp_path / "model", folder / "bad.csv")

    code = """
import sys, tensorflow as tf
model, photo = tf.saved_model.load(sys.argv[1]), open(sys.argv[2], "rb").read()
given = dict(the_text=["money fee"], zone=[-5], tags=[["a"]], count=[3], photo=[photo])
signature = model.signatures["serving_default"]
specs = signature.structured_input_signature[1]
outputs = signature(**{name: tf.constant(cells, specs[name].dtype) for name, cells in given.items()})
print(outputs["price/scores"].numpy().item())
"""
    served = python_without_sparsefx(code, tmp_path / "model", folder / "1.png")
    assert float(served) == pytest.approx(found["price/score"][2], abs=1e-6)


LOGITS = keras.losses.BinaryCrossentropy(from_logits=True)


@pytest.mark.parametrize(
    "label, weights, activation, loss, labels",
    [
        ("team", [-1, 0, 1], None, None, ["cards", "money"]),
        ("urgent", [0.1], None, LOGITS, ["0", "1"]),
        ("urgent", [0.1], "sigmoid", None, ["0", "1"]),
        ("urgent", [0.1], None, "mse", None),
        ("stars", [0, 1, -1], "softmax", "sparse_categorical_crossentropy", ["2", "1"]),
        ("topics", [0.1, -1, 1], "sigmoid", "binary_crossentropy", [["y"], ["x", "z"]]),
        pytest.param("topics", [0.1, -1, 1], None, LOGITS, [["y"], ["x", "z"]], marks=pytest.mark.slow),
        pytest.param("price", [2], None, None, None, marks=pytest.mark.slow),
    ],
)
def test_each_task(label, weights, activation, loss, labels, folder, tmp_path):
    out = with_label(folder, label, tmp_path / "out")
    export_model(model := on_count(out, weights, activation, loss), tmp_path / "model", features=out)
    saved = tf.saved_model.load(tmp_path / "model")
    outputs = saved.signatures["serving_default"](count=tf.constant([1, 4], tf.int64))
    features, _ = next(iter(load_dataset(folder / "out", batch_size=2)))
    np.testing.assert_allclose(outputs["scores"], model(features), atol=1e-6)
    if labels is None:
        assert list(outputs) == ["scores"]
    else:
        names = np.char.decode(outputs["label"].numpy().astype(bytes)).tolist()
        assert [[*filter(None, row)] if label == "topics" else row for row in names] == labels


def functional(name, shape, dtype, *layers):
    outputs = inputs = keras.Input(shape, dtype=dtype)
    for layer in layers:
        outputs = layer(outputs)
    return keras.Model({name: inputs}, outputs)


class Noisy(keras.Model):
    def __init__(self, noise):
        super().__init__()
        self.dense, self.noise = SparseDense(3), noise
        self({"words": tf.sparse.eye(1, 6)})

    def call(self, features):
        return self.noise(self.dense(features["words"]), training=True)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda out: on_count(out, [1, 2]), 'gives 2 scores a row, and the label "team" has 3 classes'),
        (
            lambda out: functional("word", [6], "float32", keras.layers.Dense(3)),
            'no feature. Did you mean "words"',
        ),
        (
            lambda out: functional("words", [9], "float32", keras.layers.Dense(3)),
            r'"words" as .*9\], and .*6\]',
        ),
        (
            lambda out: functional("zone", [], "int64", keras.layers.Embedding(2, 3)),
            'last of the 3 ids of "zone"',
        ),
        (lambda out: Subclassed(), "no weights yet"),
        (lambda out: Noisy(keras.layers.Dropout(0.5)), "draws random numbers.*\n.*`training=True`"),
        (lambda out: Noisy(keras.layers.GaussianNoise(1)), "draws random numbers"),
        (lambda out: Noisy(keras.layers.Lambda(lambda x: x + tf.random.normal(tf.shape(x)))), "random"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(make, message, folder, tmp_path):
    out = with_label(folder, "team", tmp_path / "out")
    with pytest.raises(SparsefxError, match=message):
        export_model(make(out), tmp_path / "model", features=out)
    assert not (tmp_path / "model").exists()


def test_a_tower_is_refused_as_a_classifier_and_exported_as_features(folder, tmp_path):
    out, weights = with_label(folder, "urgent", tmp_path / "out"), np.arange(16)
    with pytest.raises(SparsefxError, match="16 scores .* numbers from 0 to 1.\n.*`as_features=True`"):
        export_model(model := on_count(out, weights), tmp_path / "model", features=out)
    export_model(model, tmp_path / "model", features=out, as_features=True, sample={"count": [1]})
    found = predict(tmp_path / "model", {"count": [4]})
    assert list(found) == [f"feature_{i}" for i in range(16)]
    np.testing.assert_allclose(found.iloc[0], weights * (4 - 5 / 3) / np.std([1, 4, 0]), rtol=1e-6)


def test_numbered_classes_are_integers(folder, tmp_path):
    out = with_label(folder, "stars", tmp_path / "out")
    export_model(on_count(out, [0, 1, -1]), tmp_path / "model", features=out)
    found = predict(tmp_path / "model", {"count": [1, 4]}, top_k=1)
    assert found["label"].tolist() == found["top_1"].tolist() == [2, 1]


FARES = [100.0, 2.5, 30.25, 7.0]
SCALED = {
    "z_score": {"column": "fare", "scale": "z_score"},
    "log1p": {"column": "fare", "scale": "log1p"},
    "min_max": {"column": "fare", "scale": "min_max", "clip": [0, 200]},
    "robust": {"column": "fare", "scale": "robust", "missing": "median"},
    "given": {"column": "fare", "center": -3, "spread": 0.5},
    "constant": {"column": "one", "scale": "z_score"},
    "time": {"column": "time", "scale": "z_score"},
    "vector": {"column": ["tiny", "huge"], "scale": "z_score"},
}


def test_a_scaled_label_is_answered_in_its_own_units(tmp_path):
    """The model is told each row's scaled labels, so a right answer is the row's own cell."""
    rows = {
        "fare": FARES,
        "one": [1.5] * 4,
        "time": [1_700_000_000 + 10 * i for i in range(4)],
        "row": range(4),
    }
    rows |= {"tiny": [0.001, 0.0011, 0.0013, 0.0012], "huge": [-1e9, 1e9, 5e8, 2e8], "band": FARES}
    features = {name: {"kind": "dense"} | options for name, options in SCALED.items()}
    features |= {"row": {"kind": "category"}, "band": {"kind": "bucket", "boundaries": [5, 50]}}
    out = run({"input": rows, "features": features, "label": [*SCALED, "band"]}, tmp_path / "out").out
    _, stored = next(iter(load_dataset(out, batch_size=4)))
    stored["band"] = tf.one_hot(stored["band"], load_specs(out).labels.band.ids)
    inputs, tables = (
        keras_inputs(load_specs(out)),
        {n: np.resize(x, (5, np.size(x) // 4)) for n, x in stored.items()},
    )
    outputs = {n: keras.layers.Embedding(*x.shape, weights=[x])(inputs["row"]) for n, x in tables.items()}
    export_model(keras.Model(inputs, outputs), tmp_path / "model", features=out, sample=rows)

    found, saved = predict(tmp_path / "model", rows), tf.saved_model.load(tmp_path / "model")
    served = saved.signatures["serving_default"](row=tf.range(4, dtype=tf.int64))
    for name, options in SCALED.items():
        wanted = pd.DataFrame(rows)[options["column"]].to_numpy().reshape(4, -1)
        for answers in (found.filter(like=f"{name}/").to_numpy(), served[f"{name}/scores"].numpy()):
            assert (abs(answers - wanted) <= 1e-5 * np.maximum(wanted.std(0), 1e-6)).all(), name
    assert found["band/label"].tolist() == [2, 0, 1, 1]


def test_a_number_beyond_float16_is_refused_with_a_fix_that_works(tmp_path):
    rows = {"price": [100_000.5, 5.0], "y": ["a", "b"]}
    out = run({"input": rows, "features": {"price": {"kind": "dense"}}, "label": "y"}, tmp_path / "out").out
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = keras.Sequential([FeatureEncoder(load_specs(out)), keras.layers.Dense(2, "softmax")])
    finally:
        keras.config.set_dtype_policy("float32")
    message = '"price" has a number beyond 65,504.*model.autocast = False'
    model({"price": tf.constant([5.0])})
    with pytest.raises(SparsefxError, match=message):
        model({"price": tf.constant([1e5])})
    export_model(model, tmp_path / "model", features=out)
    with pytest.raises(SparsefxError, match=f"row 1: .*{message}"):
        predict(tmp_path / "model", rows)

    model.autocast = False
    model.compile("adam", "sparse_categorical_crossentropy")
    assert np.isfinite(model.fit(load_dataset(out, batch_size=2), verbose=0).history["loss"]).all()
    export_model(model, tmp_path / "model", features=out, sample=rows)
    assert np.isfinite(predict(tmp_path / "model", rows).iloc[:, 1:].to_numpy()).all()


def said(call, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always", category=SparsefxWarning) as caught:
        call(*arguments, **options)
    return [str(warning.message) for warning in caught if warning.category is SparsefxWarning]


def test_predict_reports_what_apply_does_and_both_take_read(tmp_path, monkeypatch):
    def day(word, shift):
        texts, shops = (
            [f"{word}{i % 7} {word}{i % 3}" for i in range(300)],
            [f"{word}{i % 4}" for i in range(300)],
        )
        return pd.DataFrame({"text": texts, "shop": shops, "size": np.arange(300) % 10 + shift})

    features = {"text": {"kind": "text"}, "shop": {"kind": "category"}, "size": {"kind": "dense"}}
    out = run({"input": day("old", 0), "features": features}, tmp_path / "out").out
    (model := keras.Sequential([FeatureEncoder(load_specs(out), 1)]))(
        next(iter(load_dataset(out, batch_size=1)))
    )
    export_model(model, path := tmp_path / "model", features=out)
    monkeypatch.setattr(exported, "CALL_ROWS", 64)
    wanted = [
        text.replace("in apply", "in the data") for text in said(apply, out, day("new", 50), tmp_path / "new")
    ]
    assert said(predict, path, day("new", 50)) == wanted and said(predict, path, day("old", 0)) == []
    assert {text.split('"')[1] for text in wanted} == set(features)

    (bad := tmp_path / "bad.csv").write_text("text,shop,size\nold1,old1,n/a\nold2,old2,3\n")
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        for name, rows in {"2023": 2, "2024": 3}.items():
            day("old", 0)[:rows].to_excel(writer, sheet_name=name, index=False)
    for data, advice, key, rows in [
        (bad, "--read bad_rows=skip", "bad_rows=skip", 1),
        (book, "--read sheet=", "sheet=2024", 3),
    ]:
        for arguments in (
            ["predict", path, data, "--out", tmp_path / "p.csv"],
            ["apply", out, data, "--out", tmp_path / "new"],
        ):
            refused = CliRunner().invoke(cli, arguments := list(map(str, arguments)))
            assert refused.exit_code == 2 and advice in refused.output and "missing" not in refused.output
            assert CliRunner().invoke(cli, [*arguments, "--read", key]).exit_code == 0
        assert len(pd.read_csv(tmp_path / "p.csv")) == len(load_dataset(tmp_path / "new", "apply")) == rows


def test_a_released_folder(tmp_path):
    zipfile.ZipFile(ROOT / "tests" / "released" / "format-1.zip").extractall(tmp_path)
    inputs, classes = keras_inputs(load_specs(out := tmp_path / "out")), load_vocabulary(out, "label")
    hidden = keras.layers.Concatenate()([SparseDense(2)(inputs["words"]), inputs["pooled"]])
    model = keras.Model(inputs, keras.layers.Dense(len(classes))(hidden))
    export_model(model, tmp_path / "model", features=out)
    rows = {"text": ["the fig fig kiwi", "kiwi"]}
    saved = tf.saved_model.load(tmp_path / "model")
    served = saved.signatures["serving_default"](text=tf.constant(rows["text"]))["scores"]
    wanted = model(next(iter(load_dataset(out, batch_size=2)))[0])
    np.testing.assert_allclose(served, wanted, atol=1e-6)
    np.testing.assert_allclose(predict(tmp_path / "model", rows).iloc[:, 1:], wanted, atol=1e-6)


def with_computed_label(features):
    rest = {name: tensor for name, tensor in features.items() if name not in ("tips", "fare")}
    return rest | {
        "double": 2 * features["fare"],
        "big": tf.cast(features["tips"] > 0.2 * features["fare"], tf.int64),
    }


@pytest.mark.slow
def test_computed_features_and_labels_crosses_matrices_and_lookup_tables(tmp_path):
    rows = {"fare": [10.5, 20, 5], "tips": [3, 1, 0.5], "shop": ["a", "b", "a"], "name": ["x", "y", "z"]}
    rows |= {"day": ["2024-01-01", "2024-03-09", "2024-03-10"], "bow": scipy.sparse.eye(3, 5, format="csr")}
    features = {name: {"kind": "raw"} for name in ("fare", "tips", "name")} | {
        "shop": {"kind": "category"},
        "level": {"kind": "bucket", "column": "fare", "boundaries": [8]},
        "pair": {"kind": "cross", "of": ["shop", "level"], "hash_buckets": 11},
        "day": {"kind": "datetime", "parts": ["weekday"]},
        "bow": {"kind": "sparse", "weighting": "tfidf"},
    }
    config = {"input": rows, "features": features, "label": "big", "preprocessing_fn": with_computed_label}
    inputs = keras_inputs(load_specs(out := run(config, tmp_path / "out").out))
    names = keras.layers.StringLookup(vocabulary=["x", "y"])(inputs["name"])
    parts = [keras.layers.Embedding(11, 2)(ids) for ids in (inputs["pair"], names)]
    parts += [inputs["day"], AsVector()(inputs["double"]), SparseDense(2)(inputs["bow"])]
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Concatenate()(parts)))
    model.compile("adam", LOGITS)
    model.fit(load_dataset(out, batch_size=3), verbose=0)
    export_model(model, tmp_path / "model", features=out)

    wanted = model(next(iter(load_dataset(out, batch_size=3)))[0]).numpy()
    found = predict(tmp_path / "model", {name: cells for name, cells in rows.items() if name != "tips"})
    np.testing.assert_allclose(found[["score"]], wanted, atol=1e-5)
    assert found["label"].tolist() == [int(score > 0) for score in wanted[:, 0]]
    saved = tf.saved_model.load(tmp_path / "model")
    given = {name: tf.constant(rows[name]) for name in ("fare", "shop", "name", "day")}
    given |= {"bow_indices": tf.constant([[0], [1], [2]], tf.int64), "bow_values": tf.ones([3, 1])}
    np.testing.assert_allclose(saved.signatures["serving_default"](**given)["scores"], wanted, atol=1e-5)


@pytest.mark.slow
def test_a_python_tokenizer_is_served_from_counts_and_a_sequential_model_takes_the_one_feature(tmp_path):
    def exported(serve_from):
        words = {"kind": "text", "tokenizer": str.split, "serve_from": serve_from}
        out = run({"input": {"words": ["a b", "b"]}, "features": {"words": words}}, tmp_path / "out").out
        export_model(model, tmp_path / "model", features=out)
        return tf.saved_model.load(tmp_path / "model")

    model = keras.Sequential([keras.Input([2], sparse=True), SparseDense(1, kernel_initializer="ones")])
    with pytest.raises(SparsefxError, match="`tokenizer` is a Python function. Set `serve_from: counts`"):
        exported("text")
    saved = exported("counts")
    assert saved.predict({"words": tf.sparse.from_dense([[2.0, 3.0]])})["scores"].numpy().tolist() == [[5]]
    with pytest.raises(SparsefxError, match="features.words.tokenizer` is a Python callable"):
        predict(tmp_path / "model", ["a"])
