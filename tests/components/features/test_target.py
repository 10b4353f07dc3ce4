"""`target`, `output: frequency` and `scale: quantile`, against scikit-learn and pandas."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, TargetEncoder

from sparsefx.components import load_columns, load_matrix
from sparsefx.components.io import spans
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.schemas import SparsefxError
from tests.support import assert_close, read_all

pytestmark = pytest.mark.filterwarnings("ignore")


def table(seed, rows=1500):
    draw = np.random.default_rng(seed)
    user, noise = draw.zipf(1.4, rows) % 300, draw.normal(size=rows)
    signal = np.sin(user) + noise
    return pd.DataFrame(
        {
            "user": user,
            "shop": draw.choice(["web", "app", "", f"only {seed}"], rows),
            "yes": (signal > 0.5).astype(int),
            "spam": np.where(signal > 0, "spam", "ham"),
            "kind": np.array(["low", "mid", "top"])[np.digitize(signal, [0, 1])],
            "stars": np.digitize(signal, [-1, 0, 1]) + 1,
            "amount": (50_000 + 9_000 * signal).astype(np.float32),
            "price": np.where(draw.random(rows) < 0.1, np.nan, draw.lognormal(0, 2, rows).round(1)),
            "count": draw.poisson(3, rows),
        }
    )


TRAIN, EVAL = table(0), table(1, 400)
LABELS = {"yes": "auto", "spam": 3, "kind": "auto", "stars": 0, "amount": "auto", "scaled": 10.5}
"""With the `smooth` of their features."""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    features = {
        f"{column} {label}": {"kind": "target", "column": column, "label": label, "smooth": smooth}
        for label, smooth in LABELS.items()
        for column in ("user", "shop")
    }
    features["scaled"] = {"kind": "dense", "column": "amount", "scale": "z_score"}
    features |= {name: {"kind": "category", "output": "frequency"} for name in ("user", "shop")}
    features["price"] = {"kind": "dense", "scale": "quantile", "missing": "median"}
    features["pair"] = {"kind": "dense", "column": ["count", "user"], "scale": "quantile", "clip": [1, 200]}
    config = {"input": {"train": TRAIN, "eval": EVAL}, "features": features, "label": list(LABELS)}
    return run(config, tmp_path_factory.mktemp("out")).out


@pytest.mark.parametrize("label", LABELS)
def test_train_gets_the_other_folds_numbers_and_all_other_rows_those_of_train(out, label):
    train, held, raw = read_all(out), read_all(out, "eval"), read_all(out, stage="raw")
    y = train[label].astype(np.float64) if label in ("amount", "scaled") else TRAIN[label].to_numpy()
    for column in ("user", "shop"):
        name, tolerance = f"{column} {label}", 0.01 if label == "amount" else 1e-6

        def encoded(fitted_on, rows, column=column):
            encoder = TargetEncoder(smooth=LABELS[label]).fit(TRAIN.loc[fitted_on, [column]], y[fitted_on])
            return encoder.transform(rows[[column]]).squeeze()

        assert_close(held[name], encoded(np.ones(len(y), bool), EVAL), tolerance)
        folds = raw[name][:, 1]
        assert np.bincount(folds).min() > 250 and set(folds) == set(range(5))
        for fold in range(5):
            assert_close(train[name][folds == fold], encoded(folds != fold, TRAIN[folds == fold]), tolerance)


def test_new_rows_need_no_label_and_their_labels_change_nothing(out, tmp_path):
    wanted = read_all(out, "eval")
    for data in (EVAL[["user", "shop", "price", "count"]], EVAL.assign(yes=1, amount=0.5)):
        found = read_all(apply(out, data, tmp_path / "new").out, "apply")
        for name in ("user yes", "shop kind", "user scaled"):
            assert_close(found[name], wanted[name], 0)


def test_a_frequency_is_the_share_of_train_and_0_for_an_unseen_value(out):
    for name in ("user", "shop"):
        shares = TRAIN[name].value_counts(normalize=True).drop("", errors="ignore")
        assert_close(read_all(out, "eval")[name], EVAL[name].map(shares).fillna(0))


def test_a_quantile_scale_is_the_quantile_transformers_on_ties_and_beyond_its_range(out):
    for split, rows in (("train", TRAIN), ("eval", EVAL)):
        found, quantiles = (
            read_all(out, split),
            QuantileTransformer(output_distribution="normal", subsample=None),
        )
        oracle = make_pipeline(SimpleImputer(strategy="median"), quantiles).fit(TRAIN[["price"]])
        assert_close(found["price"], oracle.transform(rows[["price"]])[:, 0], 1e-4)
        oracle = quantiles.fit(TRAIN[["count", "user"]].clip(1, 200))
        assert_close(found["pair"], oracle.transform(rows[["count", "user"]].clip(1, 200)), 1e-6)


def test_a_requests_gap_gets_the_quantile_of_the_rows_that_were_filled(tmp_path):
    features = {"x": {"kind": "dense", "scale": "quantile", "missing": 0.1}}
    out = run({"input": {"x": [0.05, 0.1, 0.1, None, 0.3]}, "features": features}, tmp_path).out
    serving = tf.saved_model.load(out / "serving")
    assert_close(serving.transform({"x": tf.constant([0.1, np.nan])})["x"].numpy(), [0, 0])


@pytest.mark.parametrize(("rows_an_id", "more"), [(1, {}), (5, {}), (5, {"split_by": "id"})])
def test_it_has_no_skill_on_labels_that_were_drawn_by_chance(rows_an_id, more, tmp_path):
    rows = pd.DataFrame(
        {"id": np.arange(20_000) // rows_an_id, "y": np.random.default_rng(0).integers(0, 2, 20_000)}
    )
    config = {"input": rows, "split": {"train": 0.5, "eval": 0.5}, "keep": ["id"], **more}
    result = run(config | {"features": {"mean": {"kind": "target", "column": "id"}}, "label": "y"}, tmp_path)
    for split in ("train", "eval"):
        found = read_all(tmp_path, split)
        assert abs(roc_auc_score(found["label"], found["mean"]) - 0.5) < 0.025
    folds = (
        pd.Series(read_all(tmp_path, stage="raw")["mean"][:, 1])
        .groupby(load_columns(tmp_path)["id"])
        .nunique()
    )
    assert (folds.max() == 1) == (rows_an_id == 1 or bool(more))
    # A fold is no part of a row's content.
    assert (result.manifest["splits"]["eval"].get("rows_also_in_train", 0) > 0) == (folds.max() > 1)


@pytest.mark.parametrize("splitting", [{}, {"split": {"train": 0.8, "eval": 0.2}}])
def test_a_rows_fold_is_the_same_however_many_workers_read_its_file(splitting, tmp_path, monkeypatch):
    TRAIN.to_csv(tmp_path / "rows.csv", index=False)
    config = {
        "input": tmp_path / "rows.csv",
        "features": {"user": {"kind": "target"}},
        "label": "yes",
        **splitting,
    }
    whole = run(config, tmp_path / "whole").out
    monkeypatch.setattr(spans, "SPAN_BYTES", 9000)
    result = run(config, tmp_path / "divided")
    assert len(result.manifest["splits"]["train"]["shards"]["raw"]) > 3
    assert_close(read_all(result.out)["user"], read_all(whole)["user"], 0)


def test_an_export_answers_with_all_of_train_and_a_function_sees_the_folds(tmp_path):
    def doubled(features):
        return {"twice": 2 * features["user"], "user": features["user"]}

    config = {
        "input": {"train": TRAIN, "eval": TRAIN},
        "features": {"user": {"kind": "target"}},
        "label": "yes",
    }
    out = run(config | {"preprocessing_fn": doubled}, tmp_path / "out").out
    train, held = load_matrix(out), load_matrix(out, "eval")
    assert abs(train.X - held.X).max() > 0.5
    assert_close(read_all(out)["twice"], 2 * read_all(out)["user"], 0)
    export_model(
        model := LogisticRegression().fit(train.X, train.y), tmp_path / "model", features=out, sample=EVAL
    )
    assert_close(
        predict(tmp_path / "model", TRAIN[["user"]])["score_1"].to_numpy(), model.predict_proba(held.X)[:, 1]
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": None}, "there is no `label`"),
        ({"label": ["yes", "kind"]}, 'must name one of the config\'s. Choose from: "yes", "kind"'),
        ({"label": "tags"}, "needs a label of one class or number a row"),
        ({"features": {"tags": {"kind": "target"}}}, "holds lists, and a `target` takes one value"),
        ({"features": {"tags": {"kind": "category", "output": "frequency"}}}, "holds lists"),
        ({"input": TRAIN[:1]}, "all rows of `train` are in one fold"),
    ],
)
def test_a_mistake_is_named(changes, message, tmp_path):
    config = {"input": TRAIN.assign(tags=[["a", "b"]] * len(TRAIN)), "features": {"user": {"kind": "target"}}}
    with pytest.raises(SparsefxError, match=message):
        run(config | {"label": "yes"} | changes, tmp_path)
