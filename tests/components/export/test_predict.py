"""`predict` on scikit-learn's exports. `test_keras.py` compares it with `apply`."""

import csv
import json
import os

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sparsefx.components.export import exported
from sparsefx.pipeline import export_model, predict
from sparsefx.pipeline.cli.commands import cli
from sparsefx.schemas import SparsefxError
from tests.components.export.pipelines import table

ROWS = table(0, 50).assign(id=[f"t{i}" for i in range(50)])
CLASSES = ["-1", "=high", "low"]


@pytest.fixture(scope="module")
def pipeline():
    steps = make_column_transformer(
        (TfidfVectorizer(), "the text"),
        (OneHotEncoder(), ["shop", "zone", "paid"]),
        (SimpleImputer(), ["fare"]),
        (StandardScaler(), ["gain"]),
    )
    return make_pipeline(steps, LogisticRegression(max_iter=500)).fit(ROWS, np.resize(CLASSES, 50))


@pytest.fixture(scope="module")
def model(pipeline, tmp_path_factory):
    export_model(pipeline, path := tmp_path_factory.mktemp("model"), sample=ROWS)
    return path


def command(*arguments):
    runner = CliRunner()
    runner.mix_stderr = False  # Click 8.1 needs this to keep stderr apart.
    return runner.invoke(cli, ["predict", *map(str, arguments)])


def assert_answers(found, pipeline):
    assert list(found) == ["id", "label", *(f"score_{name}" for name in CLASSES)]
    assert found["id"].tolist() == ROWS["id"].tolist()
    assert found["label"].str.lstrip("'").tolist() == pipeline.predict(ROWS).tolist()
    np.testing.assert_allclose(found.iloc[:, 2:], pipeline.predict_proba(ROWS), atol=1e-9)


def test_every_source_gives_scikit_learns_answers(pipeline, model, tmp_path, monkeypatch):
    monkeypatch.setattr(exported, "CALL_ROWS", 16)
    ROWS.to_csv(tmp_path / "commas.csv", sep=";", decimal=",", index=False)
    ROWS[:20].to_parquet(tmp_path / "a.parquet")
    ROWS[20:].to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    for data in (ROWS, tmp_path / "commas.csv", [tmp_path / "a.parquet", str(tmp_path / "b.jsonl")]):
        assert_answers(predict(model, data, keep=["id"]), pipeline)


@pytest.mark.parametrize(
    "name, read",
    [
        ("out.parquet", pd.read_parquet),
        ("out.jsonl", lambda path: pd.read_json(path, lines=True)),
        ("out.csv", pd.read_csv),
    ],
)
def test_the_command_writes_each_format(name, read, pipeline, model, tmp_path, monkeypatch):
    monkeypatch.setattr(exported, "CALL_ROWS", 16)
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    result = command(model, tmp_path / "r*.csv", "--out", tmp_path / name, "--keep", "id")
    assert (result.exit_code, result.stdout) == (0, f"50 rows in {tmp_path / name}\n")
    assert_answers(read(tmp_path / name), pipeline)


def test_text_in_a_csv_is_never_a_formula(model, tmp_path):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-2.5", "a=b", 'say "hi",\nthen']
    ROWS[: len(cells)].assign(**{"=note": cells, "label": 1}).to_parquet(tmp_path / "rows.parquet")
    command(
        model, tmp_path / "rows.parquet", "--out", tmp_path / "out.csv", "--keep", "=note", "--keep", "label"
    )
    with open(tmp_path / "out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:3] == ["'=note", "kept_label", "label"]
    assert [row[0] for row in rows] == [*(f"'{cell}" for cell in cells[:6]), *cells[6:]]
    assert {row[2] for row in rows} <= {"-1", "'=high", "low"}


@pytest.mark.parametrize(
    "column, cell, message",
    [
        (
            "shop",
            'ré"s',
            'line 39: column "shop" holds "ré"s", which OneHotEncoder at "columntransformer__onehot',
        ),
        ("zone", 12345678, 'line 39: column "zone" holds "12345678", which OneHotEncoder'),
        ("gain", "", 'line 39: column "gain" is empty or not finite, which LogisticRegression at'),
        ("fare", "$5", 'line 39: column "fare" holds "$5", which is not a number'),
    ],
)
def test_an_error_names_the_file_the_row_and_the_column(column, cell, message, model, tmp_path):
    rows = ROWS.astype({column: object})
    rows.loc[37, column] = cell
    rows.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "out.csv").write_text("earlier")
    result = command(model, tmp_path / "rows.csv", "--out", tmp_path / "out.csv")
    assert result.exit_code == 2 and f"rows.csv, {message}" in result.stderr
    assert (
        sorted(os.listdir(tmp_path)) == ["out.csv", "rows.csv"]
        and (tmp_path / "out.csv").read_text() == "earlier"
    )


def test_mistakes_in_the_call(model, tmp_path):
    ROWS.to_csv(rows := tmp_path / "rows.csv", index=False)
    assert "is among the data" in command(model, rows, "--out", rows).stderr
    assert "Name a .parquet, .jsonl or .csv" in command(model, rows, "--out", tmp_path / "out.xlsx").stderr
    for path, data, message in [
        (tmp_path, rows, "is not an exported model"),
        (tmp_path / "none", rows, "does not exist"),
        (model, ROWS.drop(columns="fare"), 'has no column "fare"'),
        (model, ROWS[:0], "has no rows"),
    ]:
        with pytest.raises(SparsefxError, match=message):
            predict(path, data)


def test_bare_texts_and_several_labels_a_row(tmp_path):
    texts, y = ["lost card", "send money", "money card"], [[1, 0], [0, 1], [1, 1]]
    pipeline = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(LogisticRegression(C=100))).fit(texts, y)
    export_model(pipeline, model := tmp_path / "model")
    for data in (texts, pd.Series(texts), np.array(texts), pd.DataFrame({"n": 1, "text": texts})):
        assert predict(model, data)["label"].map(list).tolist() == [["0"], ["1"], ["0", "1"]]
    (tmp_path / "rows.csv").write_text("text\nmoney card\n")
    command(model, tmp_path / "rows.csv", "--out", tmp_path / "out.csv")
    assert json.loads(pd.read_csv(tmp_path / "out.csv")["label"][0]) == ["0", "1"]
