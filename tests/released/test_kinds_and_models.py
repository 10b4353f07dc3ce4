"""What release 0.1.0 wrote, with the answers that it gave. Never regenerate the archives.

`kinds` has every kind of feature, and `keras` and `model.keras` are a model on it. `fitted` has a z-scored
label, and `days` two appended splits of that fit. `answers.json` is for the rows of `new.parquet`.
"""

import json
import pickle
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest

from sparsefx.components import (
    FeatureEncoder,
    extend_model,
    load_columns,
    load_dataset,
    load_episodes,
    load_means,
)
from sparsefx.components.server import versions
from sparsefx.components.server.joining import answer_together
from sparsefx.pipeline import apply, evaluate, export_model, predict, run
from sparsefx.schemas import SparsefxError, load_specs
from tests.released.comparing import (
    assert_predictions,
    assert_split,
    assert_tensors,
    needs_new_keras,
    needs_new_numpy,
)
from tests.support import assert_close, command

pytestmark = pytest.mark.filterwarnings("ignore::sparsefx.schemas.SparsefxWarning")

NEW = {"table": "new.parquet", "bow": "new.npz"}


@pytest.fixture
def answers(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("every-kind-and-model-1.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("answers.json").read_text())


def test_every_kind_opens_whole(answers):
    assert command("verify", "kinds").returncode == 0
    assert_split("kinds", "train", answers["kinds"]["train"])
    assert load_columns("kinds")["id"].tolist() == [1, 2, 3, 4, 5, 6]
    assert_close(load_means("kinds", "words")[1], answers["kinds"]["means"])
    for (features, labels), expected in zip(
        load_episodes("kinds"), answers["kinds"]["episodes"], strict=True
    ):
        assert_tensors(features | labels, expected)


def test_new_rows_go_through_every_kind_as_they_did(answers):
    assert_split(apply("kinds", NEW, "applied").out, "apply", answers["kinds"]["new"])


def test_an_appended_folder_opens_and_takes_another_day(answers):
    apply("fitted", "new.parquet", "days", split="wednesday", append=True)
    for day, expected in (answers["days"] | {"wednesday": answers["days"]["monday"]}).items():
        assert_split("days", day, expected)


def test_exported_models_answer_as_they_did(answers):
    assert_predictions(predict("keras", NEW), answers["keras"])
    assert_predictions(predict("scikit-learn", "new.parquet"), answers["scikit-learn"])


def test_a_released_model_is_served_and_evaluated(answers):
    wanted, rows = predict("scikit-learn", "new.parquet"), pd.read_parquet("new.parquet")
    found = evaluate("scikit-learn", rows.assign(truth=wanted["label"]), label="truth")
    assert found.metrics["accuracy"] == 1 and found.metrics["log_loss"] > 0
    version = versions.Version("scikit-learn", 1)
    body = '{"instances": ' + rows[version.model.feed.columns()].to_json(orient="records") + "}"
    (response,) = answer_together(version, [version.bodies.read(body.encode())])
    assert [row["label"] for row in json.loads(response)["predictions"]] == list(map(str, wanted["label"]))


@needs_new_keras
def test_a_released_fit_and_model_of_integers_still_take_fractions(answers):
    sizes, fitted = np.array([25.5, 90, 0.25]), pd.read_parquet("train.parquet")["size"].to_numpy()
    new = NEW | {"table": pd.read_parquet("new.parquet").assign(size=sizes)}
    features, *_ = next(iter(load_dataset(apply("kinds", new, "new").out, "apply", batch_size=3)))
    assert_close(features["size"].numpy(), (sizes - fitted.mean()) / fitted.std())
    assert_close(features["log"].numpy(), np.log1p(sizes))
    scores = keras.saving.load_model("model.keras")(features).numpy()
    assert_close(predict("keras", new)[["score_sour", "score_sweet"]].to_numpy(), scores)


def test_a_model_on_an_extended_fit_answers_as_it_did(tmp_path):
    """Its fit extends another, with vocabularies that are given, mapped, pruned, listed and so on."""
    shutil.unpack_archive(Path(__file__).with_name("extended-model-1.tar.xz"), tmp_path)
    stored = json.loads((tmp_path / "extended.json").read_text())
    assert_predictions(predict(tmp_path / "extended", stored["rows"]), stored["answers"])


@needs_new_keras
def test_a_saved_keras_model_loads_and_replaces_its_export(answers):
    model = keras.saving.load_model("model.keras")
    assert isinstance(model.layers[0], FeatureEncoder)
    export_model(model, "keras", features="kinds", sample=NEW)
    assert_predictions(predict("keras", NEW), answers["keras"])


@needs_new_numpy
def test_a_pickled_vectorizer_loads(answers):
    vectorizer = pickle.loads(Path("vectorizer.pickle").read_bytes())
    assert vectorizer.get_feature_names_out().tolist() == answers["vectorizer"]["terms"]
    rows = vectorizer.transform(pd.read_parquet("new.parquet")["text"].tolist())
    assert_close(rows, np.array(answers["vectorizer"]["rows"]))


def test_a_model_on_a_released_fit_answers_in_the_labels_units_and_is_carried_over(answers):
    model = keras.Sequential([FeatureEncoder(load_specs("fitted"), 2), keras.layers.Dense(1)])
    features, _ = next(iter(load_dataset("fitted", batch_size=6)))
    sizes = pd.read_parquet("train.parquet")["size"].to_numpy()
    wanted = model(features).numpy() * sizes.std() + sizes.mean()
    export_model(model, "model", features="fitted")
    assert_close(predict("model", "train.parquet").to_numpy(), wanted, 1e-4)

    config = json.loads(Path("fitted/manifest.json").read_text())["config"]
    run(config | {"input": "new.parquet", "extends": "fitted"}, "fitted")
    with pytest.raises(SparsefxError, match="`extend_model` carries"):
        export_model(model, "model", features="fitted")
    export_model(extend_model(model, "fitted"), "model", features="fitted")


def test_cells_mean_to_an_old_fit_what_they_meant(tmp_path, monkeypatch):
    """Its times are in UTC, its durations in nanoseconds, and its categories and buckets as they were."""
    shutil.unpack_archive(Path(__file__).with_name("cells-1.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    assert_split(
        apply("cells", "new.parquet", "new").out, "apply", json.loads(Path("answers.json").read_text())
    )
