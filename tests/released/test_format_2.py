"""What release 0.2.0 wrote, with the answers that it gave. Never regenerate the archive.

`kinds` has every kind of feature, a join and a function, and `days` two splits that went through it. `keras`,
`model.keras` and `forest` are models on it, and `pipeline` one of scikit-learn alone. New rows are in `NEW`.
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
    load_columns,
    load_episodes,
    load_matrix,
    load_means,
    load_vocabulary,
)
from sparsefx.pipeline import apply, export_model, predict
from sparsefx.pipeline.cli.verify import verify
from sparsefx.schemas import load_specs
from tests.released.comparing import (
    assert_predictions,
    assert_split,
    assert_tensors,
    needs_new_keras,
    needs_new_numpy,
)
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::sparsefx.schemas.SparsefxWarning")

NEW = {"table": "new.parquet", "bow": "new.npz"}


@pytest.fixture
def answers(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("every-format-2.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("answers.json").read_text())


def test_every_folder_is_whole(answers):
    for folder in ("kinds", "days", "written", "keras", "forest", "pipeline", "predictions"):
        assert "is whole" in verify(folder)


def test_an_output_folder_opens(answers):
    stored = answers["kinds"]
    for split in ("train", "eval"):
        assert_split("kinds", split, stored[split])
    assert load_matrix("kinds").y.tolist() == stored["train"]["label"]
    assert load_columns("kinds")["id"].tolist() == stored["ids"]
    assert_close(load_means("kinds", "words")[1], stored["means"])
    for (features, labels), expected in zip(load_episodes("kinds"), stored["episodes"], strict=True):
        assert_tensors(features | labels, expected)


def test_new_rows_go_through_the_fit_as_they_did_and_join_its_days(answers):
    Path("films.csv").unlink()
    apply("kinds", NEW, "days", split="wednesday", append=True)
    for day, expected in (answers["days"] | {"wednesday": answers["days"]["monday"]}).items():
        assert_split("days", day, expected)


@pytest.mark.parametrize("model", ["keras", "forest", "pipeline"])
def test_an_exported_model_answers_as_it_did(answers, model):
    assert_predictions(predict(model, NEW), answers["models"][model])


def test_written_examples_and_predictions_open(answers):
    assert_split("written", "train", answers["written"])
    assert_predictions(pd.read_parquet("predictions"), answers["models"]["forest"])


def test_the_components_artifacts_open(answers):
    stored = answers["artifacts"]
    assert_split("artifacts/examples", "train", stored["raw"])
    assert_split("artifacts/transformed_examples", "train", stored["train"])
    assert_split(apply("artifacts/transform_graph", "new.parquet", "new").out, "apply", stored["new"])
    assert load_vocabulary("artifacts/vocabulary", "film") == stored["films"]
    assert load_specs("artifacts/schema").features.history.shape == [3]


@needs_new_keras
def test_a_saved_keras_model_still_belongs_to_its_fit(answers):
    model = keras.saving.load_model("model.keras")
    assert isinstance(model.layers[0], FeatureEncoder)
    export_model(model, "keras", features="kinds")
    assert_predictions(predict("keras", NEW), answers["models"]["keras"])


@needs_new_numpy
def test_a_pickled_vectorizer_loads(answers):
    vectorizer = pickle.loads(Path("vectorizer.pickle").read_bytes())
    assert_close(
        vectorizer.transform(pd.read_parquet("new.parquet")["text"]), np.array(answers["vectorizer"])
    )
