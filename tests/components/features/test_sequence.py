"""`sequence` and `ids_of`, against ids that are worked out by hand from the stored vocabulary."""

import collections

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import CountVectorizer

from sparsefx.components import FeatureEncoder, extend_model, load_dataset, load_matrix, load_vocabulary
from sparsefx.components.records.output import read_manifest
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.pipeline.report.page import render_report
from sparsefx.schemas import SparsefxError, load_specs
from tests.support import as_array, read_all

pytestmark = pytest.mark.filterwarnings("ignore")

FEATURES = {
    "history": {
        "kind": "sequence",
        "separator": " ",
        "max_length": 4,
        "truncate": "start",
        "min_frequency": 3,
    },
    "item": {"kind": "category", "ids_of": "history"},
    "listed": {"kind": "sequence", "max_categories": 6},
    "title": {"kind": "sequence", "max_length": 3, "stop_words": ["the"]},
    "origin": {"kind": "category"},
    "destination": {"kind": "category", "ids_of": "origin"},
}


def table(seed, rows=150, items=40):
    draw = np.random.default_rng(seed)
    histories = [(draw.zipf(1.3, size) % items).tolist() for size in draw.integers(0, 7, rows)]
    words = ["The", "Red", "école", "night", "<unk>", "of", f"new{seed}"]
    return pd.DataFrame(
        {
            "history": [" ".join(map(str, row)) for row in histories],
            "listed": histories,
            "item": draw.integers(0, items + 10, rows),
            "title": [", ".join(draw.choice(words, size)) for size in draw.integers(0, 6, rows)],
            "origin": draw.choice(["Oslo", "Rome"], rows),
            "destination": draw.choice(["Rome", "Bern", f"town {seed}"], rows),
            "y": draw.integers(0, 2, rows),
        }
    )


TRAIN, EVAL = table(0), table(1)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    config = {"input": {"train": TRAIN, "eval": EVAL}, "features": FEATURES, "label": "y"}
    return run(config, tmp_path_factory.mktemp("out")).out


def padded(rows, vocabulary, length, from_end=False):
    ids = [[vocabulary.index(str(x)) if str(x) in vocabulary else 1 for x in row] for row in rows]
    return [[*(row[-length:] if from_end else row), *[0] * length][:length] for row in ids]


def test_an_item_and_a_history_have_one_vocabulary_from_both_columns(out):
    rows = collections.Counter([*(x for row in TRAIN["listed"] for x in set(row)), *TRAIN["item"]])
    vocabulary = ["<pad>", "<unk>", *map(str, sorted(x for x in rows if rows[x] >= 3))]
    assert load_vocabulary(out, "history") == load_vocabulary(out, "item") == vocabulary
    for split, given in (("train", TRAIN), ("eval", EVAL)):
        found = read_all(out, split)
        assert found["history"].tolist() == padded(given["listed"], vocabulary, 4, from_end=True)
        assert found["item"][:, None].tolist() == padded(given[["item"]].to_numpy(), vocabulary, 1)
    specs = load_specs(out).features
    assert specs["item"].ids == specs["history"].ids == len(vocabulary)


def test_two_categories_share_ids_without_padding(out):
    assert load_vocabulary(out, "origin") == ["Bern", "Oslo", "Rome", "town 0"]
    ids = {"Bern": 0, "Oslo": 1, "Rome": 2, "town 1": 4}
    for name in ("origin", "destination"):
        assert read_all(out, "eval")[name].tolist() == EVAL[name].map(ids).tolist()


def test_lists_keep_their_order_and_the_longest_row_of_train_sets_the_length(out):
    vocabulary = load_vocabulary(out, "listed")
    commonest = collections.Counter(x for row in TRAIN["listed"] for x in set(row)).most_common(4)
    assert vocabulary[2:] == list(map(str, sorted(dict(commonest))))
    assert read_all(out, "eval")["listed"].tolist() == padded(EVAL["listed"], vocabulary, 6)


def test_a_text_gives_the_words_of_scikit_learns_analyzer(out):
    vectorizer = CountVectorizer(stop_words=["the"]).fit(TRAIN["title"])
    assert (vocabulary := load_vocabulary(out, "title"))[2:] == list(vectorizer.get_feature_names_out())
    words = map(vectorizer.build_analyzer(), EVAL["title"])
    assert read_all(out, "eval")["title"].tolist() == padded(words, vocabulary, 3)


def test_requests_and_a_csv_of_new_rows_get_the_stored_ids(out, tmp_path):
    stored, serving = read_all(out, "eval"), tf.saved_model.load(out / "serving")
    request = {
        name: tf.constant(EVAL[name].tolist()) for name in ("history", "title", "origin", "destination")
    }
    request["item"] = tf.constant(EVAL["item"], tf.int64)
    request["listed"] = tf.ragged.constant([list(map(str, row)) for row in EVAL["listed"]]).to_tensor()
    EVAL.to_csv(tmp_path / "new.csv")
    for found in (
        serving.transform(request),
        read_all(apply(out, tmp_path / "new.csv", tmp_path / "new").out, "apply"),
    ):
        assert {name: as_array(found[name]).tolist() for name in FEATURES} == {
            n: stored[n].tolist() for n in FEATURES
        }


def test_a_matrix_counts_a_rows_ids_and_the_report_its_cut_rows(out):
    matrix, ids = load_matrix(out), read_all(out)["history"]
    width = len(load_vocabulary(out, "history"))
    counts = [np.bincount(row[row > 0], minlength=width) for row in ids]
    np.testing.assert_array_equal(matrix.X[:, :width].toarray(), counts)
    manifest, cut = read_manifest(out), sum(len(row) > 4 for row in TRAIN["listed"])
    assert manifest.profile["history"]["train"]["cut_rows"] == cut
    assert "rows that were cut" in render_report(manifest, [])


def test_the_encoder_has_one_embedding_for_shared_ids_and_is_saved_extended_and_exported(out, tmp_path):
    encoder = FeatureEncoder(specs := load_specs(out), 8)
    assert sum(weight.shape == (specs.features["item"].ids, 8) for weight in encoder.weights) == 1
    model = keras.Sequential([encoder, keras.layers.Dense(2, "softmax")])
    ((batch, _),) = load_dataset(out, "eval", batch_size=999)
    wanted = model(batch).numpy()
    swapped = batch | {"origin": batch["destination"], "destination": batch["origin"]}
    assert abs(model(swapped).numpy() - wanted).max() > 1e-3
    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(batch), wanted, atol=1e-6)

    config = {"input": [TRAIN, table(2, items=90)], "features": FEATURES, "label": "y", "extends": out}
    later = run(config | {"input": pd.concat(config["input"])}, tmp_path / "later").out
    before, now = (load_vocabulary(folder, "item") for folder in (out, later))
    assert (
        len(now) > len(before) and now[: len(before)] == before and now == load_vocabulary(later, "history")
    )
    export_model(model, tmp_path / "old", features=out, sample=EVAL)
    export_model(extend_model(model, later), tmp_path / "new", features=later)
    is_known = TRAIN["listed"].map(lambda row: set(map(str, row)) <= set(before)) & TRAIN["item"].astype(
        str
    ).isin(before)
    old, new = (predict(tmp_path / name, TRAIN[is_known])["score_1"] for name in ("old", "new"))
    np.testing.assert_allclose(new, old, atol=1e-6)
    with pytest.raises(SparsefxError, match="a `sequence` now shares them"):
        features = FEATURES | {"route": {"kind": "sequence", "column": "title", "ids_of": "origin"}}
        run(config | {"input": TRAIN, "features": features}, tmp_path / "refused")


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"history": {"kind": "sequence"}}, 'holds ids.*\n.*`separator: " "`'),
        (
            {"listed": {"kind": "sequence", "lowercase": False}},
            "holds lists, on which `lowercase` has no effect",
        ),
        ({"listed": {"kind": "sequence", "hash_buckets": 4}}, 'a `sequence` has no option "hash_buckets"'),
        ({"item": {"kind": "category", "ids_of": "histroy"}}, 'no feature "histroy". Did you mean "history"'),
        ({"item": {"kind": "category", "ids_of": "item"}}, '"item" has `ids_of` too'),
        ({"item": FEATURES["item"] | {"min_frequency": 2}}, 'Set it on "history"'),
        (
            {"origin": {"kind": "category", "hash_buckets": 9}},
            "features that share ids take no `hash_buckets`",
        ),
        ({"both": {"kind": "cross", "of": ["title", "item"], "hash_buckets": 9}}, "does not give one id"),
        ({"y": {"kind": "sequence"}}, 'label: "y" has the kind `sequence`'),
    ],
)
def test_a_mistake_is_named(features, message, tmp_path):
    with pytest.raises(SparsefxError, match=message):
        run({"input": TRAIN, "features": FEATURES | features, "label": "y"}, tmp_path)
