"""The jobs on real tables that the manual describes."""

import re
import runpy
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.scores import scores
from examples import two_towers
from sparsefx.components import load_matrix
from sparsefx.pipeline import features_from_sklearn, predict, run
from tests.conftest import ROOT
from tests.end_to_end.test_serve import serving
from tests.test_docs import blocks_of

pytestmark = pytest.mark.filterwarnings("ignore")

KINDS, AMOUNTS = ["company", "payment_type", "trip_start_hour"], ["fare", "trip_miles", "trip_seconds"]
SPLIT = {"column": "trip_start_timestamp", "eval": 1451606400}


@pytest.fixture
def taxi(real_data):
    return str(real_data / "taxi" / "trips.csv.gz")


def big_tip(features):
    import tensorflow as tf

    tips, paid = features.pop("tips"), features.pop("paid")
    return {**features, "big_tip": tf.cast(tips > 0.2 * paid, tf.int64)}


def test_one_config_gives_the_taxi_job_its_auc(taxi, tmp_path):
    features = {name: {"kind": "category", "min_frequency": 5} for name in KINDS}
    features["trip"] = {"kind": "dense", "column": AMOUNTS, "missing": "median", "scale": "z_score"}
    features |= {"tips": {"kind": "raw"}, "paid": {"kind": "raw", "column": "fare"}}
    config = {"input": taxi, "split_at": SPLIT, "features": features, "preprocessing_fn": big_tip}
    out = run(config | {"label": "big_tip"}, tmp_path).out
    train, test = load_matrix(out), load_matrix(out, "eval")
    scores = LogisticRegression(max_iter=1000).fit(train.X, train.y).decision_function(test.X)
    assert (len(train.y), len(test.y)) == (14_169, 833)
    assert roc_auc_score(test.y, scores) == pytest.approx(0.893, abs=0.003)


@pytest.mark.parametrize("unknown", ["infrequent_if_exist", pytest.param("ignore", marks=pytest.mark.slow)])
def test_the_taxi_transformer_becomes_a_config_with_the_same_matrix(unknown, taxi, tmp_path):
    trips = pd.read_csv(taxi)
    later = trips[SPLIT["column"]] >= SPLIT["eval"]
    transformer = make_column_transformer(
        (OneHotEncoder(min_frequency=5, handle_unknown=unknown), KINDS),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), AMOUNTS),
    ).fit(trips[~later])
    out = run(
        {"input": taxi, "split_at": SPLIT, "features": features_from_sklearn(transformer)}, tmp_path
    ).out
    for split, rows in (("train", trips[~later]), ("eval", trips[later])):
        ours, theirs = load_matrix(out, split).X.toarray(), transformer.transform(rows).toarray()
        np.testing.assert_allclose(ours, theirs, 1e-6, 1e-6)


@pytest.mark.slow
def test_the_wide_and_deep_model_learns(taxi, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["wide_and_deep.py", taxi, str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "wide_and_deep.py"), run_name="__main__")
    assert float(re.search(r"AUC ([\d.]+)", capsys.readouterr().out)[1]) > 0.88


@pytest.mark.slow
def test_the_readme_takes_the_tickets_to_their_predictions(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(real_data / "tickets" / "hadoop_bugs.csv.gz", "tickets.csv.gz")
    code = next(text for language, _, text in blocks_of(ROOT / "README.md") if language == "python")
    assert len(code.splitlines()) <= 15
    exec(code.replace("tickets.csv", "tickets.csv.gz"), {})
    tickets, found = pd.read_csv("tickets.csv.gz"), pd.read_csv("predictions.csv")
    assert found["Issue id"].tolist() == tickets["Issue id"].tolist()
    commonest = tickets["Priority"].value_counts(normalize=True).max()
    assert (found["label"] == tickets["Priority"]).mean() > commonest


def test_a_history_holds_only_films_that_were_liked_before():
    ratings = pd.DataFrame(
        {
            "userId": [1, 1, 2, 1, 1],
            "movieId": [7, 8, 7, 9, 6],
            "rating": [5, 4, 5, 2, 4],
            "timestamp": [2, 2, 9, 1, 3],
        }
    )
    assert two_towers.with_histories(ratings).sort_index()["history"].tolist() == ["", "", "", "", "7 8"]


@pytest.mark.slow
def test_two_towers_give_a_served_score_from_the_two_files(real_data, tmp_path):
    paths = [real_data / "movielens" / f"{name}.csv.gz" for name in ("ratings", "movies")]
    assert two_towers.main(*paths, tmp_path).metrics["r2"] > 0.05
    rows = [{"userId": 1, "movieId": film, "history": "1196 1210 2571"} for film in (260, 1499)]
    with serving(tmp_path / "model") as server:
        (star_wars,), (anaconda,) = server.ask({"instances": rows})[1]["predictions"]
    assert [star_wars, anaconda] == pytest.approx(predict(tmp_path / "model", rows)["score"].tolist())
    assert star_wars > anaconda + 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "metric"), [("salaries", "r2"), ("taxi", "accuracy"), ("Banking77", "accuracy")]
)
def test_the_unedited_config_and_the_tutorials_model_score_as_a_linear_model_does(
    real_data, tmp_path, name, metric
):
    (ours,), theirs = scores(name, tmp_path, 1)[metric]
    assert ours >= (0.89 if metric == "r2" else theirs - 0.01)
