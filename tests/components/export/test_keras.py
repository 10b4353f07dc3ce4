"""The oracle is the Keras model itself, on what `apply` stores for the same file."""

import json
import shutil
import zipfile

import keras
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.components import (
    AsVector,
    SparseDense,
    keras_inputs,
    load_dataset,
    load_vocabulary,
)
from sparsefx.pipeline import apply, export_model, predict, run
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
    export_model(model, tmp_path / "model", features=out, sample=folder / "new.csv")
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
    ],
)
def test_a_model_that_does_not_fit_is_refused(make, message, folder, tmp_path):
    out = with_label(folder, "team", tmp_path / "out")
    with pytest.raises(SparsefxError, match=message):
        export_model(make(out), tmp_path / "model", features=out)
    assert not (tmp_path / "model").exists()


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
    assert found["label"].tolist() == [str(int(score > 0)) for score in wanted[:, 0]]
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
