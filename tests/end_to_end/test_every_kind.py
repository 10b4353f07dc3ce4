import json
import os
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from sparsefx.components import (
    keras_inputs,
    load_dataset,
    load_embeddings,
    load_episodes,
    load_means,
    load_vocabulary,
)
from sparsefx.pipeline import apply
from sparsefx.schemas import (
    SparsefxError,
    create_maml_feature_spec,
    create_maml_label_spec,
    create_meta_spec,
    load_specs,
    validate_and_flatten,
)
from tests.end_to_end.conftest import VECTORS
from tests.support import as_array, assert_close, command, python_without_sparsefx, read_all, unpacked

SPLITS = pytest.mark.parametrize("split", ["train", "eval"])


@SPLITS
def test_sparse_features_have_scikit_learns_numbers(project, out, split):
    ours, train, texts = (
        read_all(out, split),
        project.tables["train"]["the text"],
        project.tables[split]["the text"],
    )
    words = TfidfVectorizer(ngram_range=(1, 2), stop_words=["the"]).fit(train)
    assert load_vocabulary(out, "words") == list(words.get_feature_names_out())
    assert_close(ours["words"], words.transform(texts))
    hashing = HashingVectorizer(
        n_features=16, analyzer="char_wb", ngram_range=(2, 2), alternate_sign=False, norm=None
    )
    assert_close(ours["hashed"], hashing.transform(texts), 0)
    bow = (
        TfidfTransformer(sublinear_tf=True).fit(project.matrices["train"]).transform(project.matrices[split])
    )
    assert_close(ours["bow"], bow)

    counter = CountVectorizer().fit(train)
    fitted, counts = counter.transform(train).toarray(), counter.transform(texts).toarray()
    df, relative = (fitted > 0).sum(0), counts.sum(1, keepdims=True) / fitted.sum(1).mean()
    idf = np.log(1 + (len(train) - df + 0.5) / (df + 0.5))
    assert_close(ours["id_words"], idf * counts * 2.2 / (counts + 1.2 * (0.25 + 0.75 * relative)))


@SPLITS
def test_dense_features_have_scikit_learns_numbers(project, out, split):
    ours, train, table = read_all(out, split), project.tables["train"], project.tables[split]
    for name, columns, steps in [
        ("time", ["time"], [StandardScaler()]),
        ("pair", ["a", "b"], [StandardScaler()]),
        ("gappy", ["gappy"], [SimpleImputer(), StandardScaler()]),
        ("filled", ["gappy"], [SimpleImputer(strategy="constant", fill_value=-7), MinMaxScaler()]),
    ]:
        oracle = make_pipeline(*steps).fit(train[columns].astype(float))
        assert_close(ours[name], oracle.transform(table[columns].astype(float)).squeeze())
    assert not ours["constant"].any() and not ours["flat"].any()
    assert ours["exact"].tolist() == table["time"].tolist()
    assert_close(ours["log"], np.log1p(table["b"]))


def test_categories_labels_and_images(project, out):
    ours, table = read_all(out, "eval"), project.tables["eval"]
    assert load_vocabulary(out, "channel") == [" app\n", "web"]
    assert ours["channel"].tolist() == [{" app\n": 0, "web": 1}.get(value, 2) for value in table["channel"]]
    assert ours["floor"].tolist() == [[1, 2, 10].index(value) for value in table["floor"]]
    assert_close(ours["tags"], [[tag in tags for tag in "xyz"] for tags in table["tags"]], 0)
    assert ours["label"].tolist() == [
        ["ask", "buy", "greet", "quit"].index(value) for value in table["intent"]
    ]
    assert read_all(out, "eval", stage="raw")["picture"].tolist() == table["picture"].tolist()
    shades = [tf.io.decode_png(image)[0, 0].numpy() / 255 for image in table["picture"]]
    assert_close(ours["picture"], np.broadcast_to(np.array(shades)[:, None, None], (80, 2, 3, 3)))


@SPLITS
def test_embeddings_equal_a_plain_computation(project, out, split):
    ours, texts = read_all(out, split), project.tables[split]["the text"]
    rows = [text.lower().split() for text in texts]
    every = [[VECTORS[w] for w in row if w in VECTORS] or [np.zeros(4)] for row in rows]
    assert_close(ours["mean"], [np.mean(row, 0) for row in every])
    used = [[VECTORS[w] for w in row if w in VECTORS and w != "later"] or [np.zeros(4)] for row in rows]
    assert_close(ours["id_mean"], [np.mean(row, 0) for row in used])
    assert not ours["mean"][-1].any()
    assert_close(ours["sqrtn"], [np.sum(row, 0) / len(row) ** 0.5 for row in every])
    known = [*sorted(VECTORS.keys() - {"later"}), "later"]
    weights = TfidfVectorizer(vocabulary=known).fit(project.tables["train"]["the text"]).transform(texts)
    assert_close(ours["sum"], weights @ np.array([VECTORS[w] for w in known]))

    table = load_embeddings(out, "padded")
    for ids, row in zip(ours["padded"], rows, strict=True):
        expected = [1] + [2 + known.index(w) if w in known else 1 for w in row if w != "later"]
        assert ids.tolist() == [*expected, 0, 0, 0, 0][:5]
    assert_close(np.asarray(table.lookup([2 + known.index("the")] * 5)), [VECTORS["the"]] * 5)


def test_the_users_function_keeps_sparse_outputs_and_their_widths(project, out):
    ours, spec = read_all(out, "eval"), load_dataset(out, batch_size=2).element_spec[0]
    assert_close(ours["scaled_words"], 2 * ours["words"])
    assert_close(ours["joined"], scipy.sparse.hstack([ours["bow"], ours["words"]]))
    assert_close(ours["centred"], ours["log"] - np.log1p(project.tables["train"]["b"]).mean(), 1e-5)
    assert spec["joined"] == tf.SparseTensorSpec([None, ours["joined"].shape[1]], tf.float32)
    assert spec.keys() == load_specs(out).features.keys()


def test_keras_trains_on_sparse_pooled_padded_and_dense_together(out):
    assert "TF_USE_LEGACY_KERAS" not in os.environ
    inputs = keras_inputs(load_specs(out).features)
    padded = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(10, 4)(inputs["padded"]))
    joined = keras.layers.Concatenate()(
        [keras.layers.Dense(8)(inputs["words"]), inputs["mean"], padded, inputs["pair"]]
    )
    model = keras.Model(inputs, keras.layers.Dense(4, "softmax")(joined))
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    losses = model.fit(load_dataset(out, batch_size=32, shuffle=True), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_episodes_pass_their_meta_specs_in_both_layouts(out):
    specs = load_specs(out)
    features, labels = next(iter(load_episodes(out, "eval", batch_size=4)))
    assert type(features) is type(labels) is dict
    validate_and_flatten(create_meta_spec(specs.features, "features", 6, 3), features, ignore_batch=True)
    validate_and_flatten(create_meta_spec(specs.labels, "labels", 6, 3), labels, ignore_batch=True)
    assert labels["train/intent"][0].numpy().tolist() == [0, 0, 1, 1, 2, 2]
    assert not features["val_mode"].numpy().any()
    rows = read_all(out, "eval")
    positions = (features["val/exact"][1].numpy() - 1_700_000_000) // 10
    assert_close(rows["words"][positions], tf.sparse.to_dense(features["val/words"])[1].numpy(), 0)

    features, labels = next(iter(load_episodes(out, "eval", layout="maml")))
    validate_and_flatten(create_maml_feature_spec(specs.features, specs.labels), features)
    validate_and_flatten(create_maml_label_spec(specs.labels), labels)


def test_means_are_weighted_averages(project, out):
    rows, table = read_all(out), project.tables["train"]
    groups, matrix = load_means(out, "words")
    expected = [
        np.average(rows["words"].toarray()[table.intent == g], 0, table.b[table.intent == g]) for g in groups
    ]
    assert_close(matrix, expected)


@pytest.mark.slow
def test_tfx_leaves_the_same_output_and_records_lineage(project, out, tmp_path):
    from ml_metadata import metadata_store
    from tfx.orchestration.metadata import sqlite_metadata_connection_config

    other = project.run(tmp_path / "out", orchestrator="tfx", workers=1)

    ours, theirs = (json.loads((folder / "manifest.json").read_text()) for folder in (out, other))
    stable = [
        path for path in ours["checksums"] if not path.startswith(("serving", "transform_graph", "report"))
    ]
    assert ours["checksums"].keys() == theirs["checksums"].keys()
    assert unpacked(out, stable) == unpacked(other, stable)
    assert ours | {"checksums": 0} == theirs | {"checksums": 0}
    store = metadata_store.MetadataStore(
        sqlite_metadata_connection_config(str(other / ".sparsefx/metadata.sqlite"))
    )
    (schema,) = store.get_artifacts_by_type("Schema")
    users = store.get_executions_by_id(
        [e.execution_id for e in store.get_events_by_artifact_ids([schema.id])]
    )
    assert {e.custom_properties["step"].string_value for e in users} >= {"SpecGen", "Transform"}


def test_stock_tensorflow_reads_and_serves_a_moved_folder_without_sparsefx(project, out, tmp_path):
    python_without_sparsefx(
        Path(__file__).with_name("stock_reader.py").read_text(), out, project.folder, tmp_path / "found.npz"
    )
    found, ours = np.load(tmp_path / "found.npz"), read_all(out, "eval")
    ours["intent"] = ours.pop("label")
    for way in ("stored", "graph", "transform", "default", "examples", "padded", "rows"):
        names = ours.keys() - ({"intent"} if way not in ("stored", "graph") else set())
        assert {key.split()[1] for key in found if key.startswith(way)} == names
        for name in names:
            assert_close(ours[name], found[f"{way} {name}"])


def test_serving_refuses_what_the_stored_data_would(project, out):
    serving = tf.saved_model.load(str(out / "serving"))
    (specs,), _ = serving.transform.concrete_functions[0].structured_input_signature
    good = {name: tf.zeros([1] * spec.shape.rank, spec.dtype) for name, spec in specs.items()}
    good |= {"bow": tf.SparseTensor([[0, 1], [0, 1]], [1.0, 2.0], [1, 7]), "day": tf.constant(["29/Feb/24"])}
    assert as_array(serving.transform(good)["bow"]).nnz == 1
    wide = tf.SparseTensor([[0, 7]], [1.0], [1, 7])
    for bad in (
        {"b": tf.constant([-1.0])},
        {"ids": tf.constant([[99]], tf.int64)},
        {"bow": wide},
        {"day": ["29/Feb/23"]},
    ):
        with pytest.raises(tf.errors.InvalidArgumentError):
            serving.transform(good | bad)


def test_apply_refits_nothing_and_needs_no_label(project, out, tmp_path):
    table, fitted = project.tables["eval"], read_all(out, "eval")
    for name in ("index.json", "stop.txt"):
        (project.folder / name).rename(tmp_path / name)
    try:
        apply(out, {"table": table.drop(columns="intent"), "bow": project.matrices["eval"]}, tmp_path / "a")
    finally:
        for name in ("index.json", "stop.txt"):
            (tmp_path / name).rename(project.folder / name)
    applied = read_all(tmp_path / "a", "apply")
    assert applied.keys() == fitted.keys() - {"label"}
    for name in applied:
        assert_close(applied[name], fitted[name])

    with pytest.warns(UserWarning, match="1 rows have values that were not fitted"):
        data = {"table": table[:2].assign(intent=["new", "buy"]), "bow": project.matrices["eval"][:2]}
        apply(out, data, tmp_path / "a", split="two", overwrite=True)
    assert read_all(tmp_path / "a", "two")["label"].tolist() == [-1, 1]
    with pytest.raises(SparsefxError, match='row 1: feature "log" holds -1'):
        apply(out, data | {"table": table[:2].assign(b=-1.0)}, tmp_path / "a", split="two")
    assert command("verify", tmp_path / "a").returncode == 0
    with pytest.raises(SparsefxError, match="is the fitted folder"):
        apply(out, data, out)


@pytest.mark.parametrize("damage", ["missing", "cut", "changed"])
@pytest.mark.parametrize("folder", ["transformed_examples", "parquet"])
def test_a_damaged_shard_is_an_error_and_never_a_shorter_dataset(out, tmp_path, damage, folder):
    copy = shutil.copytree(out, tmp_path / "copy")
    shard = sorted((copy / folder / "Split-train").iterdir())[-1]
    data = shard.read_bytes()
    shard.unlink() if damage == "missing" else shard.write_bytes(
        data[:-9] + b"123456789" * (damage == "changed")
    )
    with pytest.raises(SparsefxError, match=shard.name):
        load_dataset(copy, serializable=folder != "parquet")
    verified = command("verify", copy)
    assert verified.returncode == 2 and shard.name in verified.stderr


@pytest.mark.slow
def test_reading_imports_neither_beam_nor_tf_transform(out):
    code = f"""
del sys.modules["sparsefx"]
from sparsefx.components import load_dataset, load_episodes, load_vocabulary, load_means, load_embeddings
from sparsefx.schemas import load_specs
out = {str(out)!r}
next(iter(load_dataset(out))), next(iter(load_episodes(out, "eval"))), load_specs(out)
load_vocabulary(out, "words"), load_means(out, "words"), load_embeddings(out, "mean")
print(sorted({{"apache_beam", "tensorflow_transform", "tfx", "tfx_bsl"}} & sys.modules.keys()))
"""
    assert python_without_sparsefx(code).strip() == "[]"
