"""Estimators that were fitted on `load_matrix`, from raw cells. The oracle is `apply` and the estimator."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import xgboost
from sklearn import preprocessing
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from sparsefx.components import load_matrix, load_vocabulary
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.schemas import SparsefxError
from tests.components.export.pipelines import table
from tests.support import command, read_all

pytestmark = pytest.mark.filterwarnings("ignore")

FEATURES = {
    "words": {"kind": "text", "column": "the text", "weighting": "tfidf"},
    "shop": {"kind": "category"},
    "side": {"kind": "category", "vocabulary": ["left"], "unseen": "ignore", "output": "one_hot"},
    "fare": {"kind": "dense", "missing": 0},
    "gain": {"kind": "bucket", "bins": 4},
    "ids": {"kind": "embedding", "column": "the text", "combiner": "none", "max_length": 4},
}
XGB = {"n_estimators": 6, "n_jobs": 1}


def rows(seed, **options):
    found = table(seed, 150, **options)
    signal = found["fare"].fillna(0) + 5 * (found["shop"] == "web") + 3 * found["the text"].str.count("card")
    return found.assign(
        level=np.array(["low", "mid", "high"])[np.digitize(signal, [6, 12])], pay=1e4 * signal + 3e4
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrix")
    (folder / "vectors.txt").write_text("card 1 2\nfee 3 4\nthe 5 6\n")
    features = FEATURES | {"ids": FEATURES["ids"] | {"vectors": str(folder / "vectors.txt")}}
    run({"input": rows(0), "features": features, "label": "level"}, folder / "classes")
    pd.concat([rows(0)[:50], rows(1, unseen=True)]).to_csv(folder / "new.csv", index=False)
    apply(folder / "classes", folder / "new.csv", folder / "new")
    scaled = {
        "shop": FEATURES["shop"],
        "fare": FEATURES["fare"],
        "pay": {"kind": "dense", "scale": "z_score"},
    }
    run({"input": rows(0), "features": scaled, "label": "pay"}, folder / "pay")
    run({"input": rows(0), "features": scaled, "label": ["pay", "gain"]}, folder / "both")
    return folder


def fitted(model, folder, dense=False):
    train = load_matrix(folder)
    return model.fit(train.X.toarray() if dense else train.X, train.y)


@pytest.mark.parametrize(
    "model, dense",
    [
        (make_pipeline(SelectKBest(k=9), preprocessing.MaxAbsScaler(), xgboost.XGBClassifier(**XGB)), False),
        (make_pipeline(preprocessing.StandardScaler(), xgboost.XGBClassifier(**XGB)), True),
        (make_pipeline(preprocessing.FunctionTransformer(np.log1p), xgboost.XGBClassifier(**XGB)), True),
        (
            make_pipeline(
                preprocessing.MaxAbsScaler(), HistGradientBoostingClassifier(max_iter=5, max_bins=9)
            ),
            True,
        ),
    ],
    ids=["selected", "centered", "logarithms", "histograms"],
)
def test_raw_cells_get_the_estimators_answers_with_the_names_of_classes(folder, tmp_path, model, dense):
    export_model(
        fitted(model, folder / "classes", dense), tmp_path, features=folder / "classes", sample=rows(0)
    )
    found, new = predict(tmp_path, folder / "new.csv"), load_matrix(folder / "new", "apply").X
    new, names = new.toarray() if dense else new, load_vocabulary(folder / "classes", "level")
    assert found["label"].tolist() == [names[id] for id in model.predict(new)]
    np.testing.assert_allclose(found[[f"score_{name}" for name in names]], model.predict_proba(new), 0, 1e-6)


def test_a_booster_names_its_classes_and_rows_may_lack_one(folder, tmp_path):
    train, names = load_matrix(folder / "classes"), np.array(load_vocabulary(folder / "classes", "level"))
    booster = xgboost.train(
        {"objective": "multi:softmax", "num_class": 3}, xgboost.DMatrix(train.X, train.y), 3
    )
    forest = RandomForestClassifier(3).fit(train.X[train.y > 0], train.y[train.y > 0])
    for model, ids in (
        (booster, booster.inplace_predict(train.X).astype(int)),
        (forest, forest.predict(train.X)),
    ):
        export_model(model, tmp_path, features=train, sample=rows(0))
        assert predict(tmp_path, rows(0))["label"].tolist() == names[ids].tolist()


def test_a_multi_label_forest_names_its_classes(tmp_path):
    given = {"n": [1, 2, 3, 4], "tags": [["a"], ["b", "c"], [], ["a", "c"]]}
    train = load_matrix(
        run({"input": given, "features": {"n": {"kind": "dense"}}, "label": "tags"}, tmp_path / "out").out
    )
    forest = RandomForestClassifier(2, bootstrap=False).fit(train.X, train.y.toarray())
    export_model(forest, tmp_path / "model", features=train, sample=given)
    assert predict(tmp_path / "model", given)["label"].map(list).tolist() == given["tags"]


def test_scores_are_in_the_labels_units(folder, tmp_path):
    model, pay = (
        fitted(lightgbm.LGBMRegressor(verbose=-1, n_jobs=1), folder / "pay"),
        rows(0)["pay"].to_numpy(),
    )
    export_model(model, tmp_path, features=folder / "pay", sample=rows(0))
    wanted = model.predict(load_matrix(folder / "pay").X) * pay.std() + pay.mean()
    saved, cells = tf.saved_model.load(tmp_path), rows(0).fillna({"shop": ""})
    request = {"shop": tf.constant(cells["shop"]), "fare": tf.constant(cells["fare"], tf.float32)}
    np.testing.assert_allclose(saved.signatures["serving_default"](**request)["scores"], wanted, 1e-5)

    train = load_matrix(folder / "both")
    model = Ridge().fit(train.X, np.column_stack([train.y["pay"], train.y["gain"]]))
    export_model(model, tmp_path, features=folder / "both", sample=rows(0))
    wanted = model.predict(train.X) * [pay.std(), 1] + [pay.mean(), 0]
    np.testing.assert_allclose(predict(tmp_path, rows(0))[["pay/score", "gain/score"]], wanted, 1e-5, 1e-5)


def test_it_asks_whether_the_matrix_was_dense_where_nothing_shows_it(folder, tmp_path):
    quantiles = preprocessing.QuantileTransformer(n_quantiles=9, output_distribution="normal")
    model = fitted(make_pipeline(quantiles, Ridge()), folder / "pay", dense=True)
    with pytest.raises(SparsefxError, match='"quantiletransformer" reads the zeros(?s:.*)`fitted_on`'):
        export_model(model, tmp_path / "model", features=folder / "pay")
    export_model(model, tmp_path / "model", features=folder / "pay", fitted_on=np.zeros((1, 1), np.float32))
    pay = rows(0)["pay"].to_numpy()
    wanted = model.predict(load_matrix(folder / "pay").X.toarray()) * pay.std() + pay.mean()
    np.testing.assert_allclose(predict(tmp_path / "model", rows(0))["score"], wanted, 1e-5)


def test_trees_on_the_last_digits_of_float32_are_refused_and_float64_is_exact(folder, tmp_path):
    model = make_pipeline(preprocessing.PowerTransformer(), xgboost.XGBRegressor(**XGB))
    with pytest.raises(SparsefxError, match='"xgbregressor" .* last digits of float32'):
        export_model(fitted(model, folder / "pay", dense=True), tmp_path / "model", features=folder / "pay")
    train, pay = load_matrix(folder / "pay"), rows(0)["pay"].to_numpy()
    x = train.X.toarray().astype("float64")
    export_model(model.fit(x, train.y), tmp_path / "model", features=train, fitted_on=x)
    wanted = model.predict(x) * pay.std() + pay.mean()
    np.testing.assert_allclose(predict(tmp_path / "model", rows(0))["score"], wanted, 1e-5)


@pytest.mark.parametrize(
    "out, fit, message",
    [
        (
            "classes",
            lambda m: Ridge().fit(m.X[:, 1:], m.y),
            r"fitted on \d+ columns, and the matrix of .* has",
        ),
        ("classes", lambda m: Ridge(), "not fitted on a matrix"),
        (
            "classes",
            lambda m: LogisticRegression().fit(m.X, m.y + 1),
            'not the ids of the 3 of the label "level"',
        ),
        ("classes", lambda m: LogisticRegression().fit(m.X, m.y // 2), "not the ids"),
        ("pay", lambda m: LogisticRegression().fit(m.X, m.y > 0), "is a scaled number"),
        ("both", lambda m: Ridge().fit(m.X, m.y["pay"]), 'an output for each of the labels "pay", "gain"'),
    ],
)
def test_an_estimator_of_other_columns_or_targets_is_refused(folder, tmp_path, out, fit, message):
    with pytest.raises(SparsefxError, match=message):
        export_model(fit(load_matrix(folder / out)), tmp_path / "model", features=folder / out)
    assert not (tmp_path / "model").exists()


def test_another_fit_of_the_same_width_is_refused(tmp_path):
    config, out = {"features": {"shop": {"kind": "category"}}, "label": "y"}, tmp_path / "out"
    run(config | {"input": {"shop": ["a", "b"], "y": [0.5, 1]}}, out)
    model = Ridge().fit((matrix := load_matrix(out)).X, matrix.y)
    run(config | {"input": {"shop": ["b", "c"], "y": [0.5, 1]}}, out)
    for features in (out, matrix):
        with pytest.raises(SparsefxError, match="has another fit than when its matrix was loaded"):
            export_model(model, tmp_path / "model", features=features)


@pytest.mark.slow
@pytest.mark.parametrize(
    "path, label",
    [
        ("salaries/employees.csv.gz", "current_annual_salary"),
        ("taxi/trips.csv.gz", "payment_type"),
        ("tickets/hadoop_bugs.csv.gz", "Priority"),
    ],
)
def test_boosted_trees_on_real_data(real_data, tmp_path, path, label):
    assert command("init", real_data / path, "--label", label, cwd=tmp_path).returncode == 0
    out, path = run(tmp_path / "pipeline.yaml", tmp_path / "out").out, real_data / path
    train, rows = load_matrix(out), load_matrix(apply(out, path, tmp_path / "all").out, "apply").X
    is_number = "salary" in label
    role, few = "Regressor" if is_number else "Classifier", {"n_estimators": 30}
    histograms = (HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier)(max_iter=10)
    to_dense = preprocessing.FunctionTransformer(type(train.X).toarray)
    for model in (
        getattr(xgboost, f"XGB{role}")(**few),
        getattr(lightgbm, f"LGBM{role}")(**few, verbose=-1),
        make_pipeline(SelectKBest(k=500), to_dense, histograms.set_params(early_stopping=False)),
    ):
        export_model(model.fit(train.X, train.y), tmp_path / "model", features=out)
        found = predict(tmp_path / "model", path)
        if is_number:
            # `init` has scaled the label, and the export answers in dollars.
            dollars = read_all(out, stage="raw")["label"].astype(np.float64)
            np.testing.assert_allclose(
                found["score"], model.predict(rows) * dollars.std() + dollars.mean(), 1e-6
            )
        else:
            assert (
                found["label"].tolist() == np.array(load_vocabulary(out, label))[model.predict(rows)].tolist()
            )
            np.testing.assert_allclose(found.filter(like="score_"), model.predict_proba(rows), 0, 1e-5)
