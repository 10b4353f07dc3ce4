"""`predict` on scikit-learn's exports. `test_keras.py` compares it with `apply`."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import nullcontext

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

from sparsefx.components.export import exported, predictions
from sparsefx.pipeline import export_model, predict, run
from sparsefx.pipeline.cli.commands import cli
from sparsefx.schemas import SparsefxError, SparsefxWarning
from tests.components.export.pipelines import table
from tests.support import SPARSEFX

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
    monkeypatch.setattr(predictions, "TABLE_ROWS", 35)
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
        ("fare", "5kg", 'line 39: column "fare" holds "5kg", which is not a number'),
        ("fare", "5%", 'line 39: column "fare" holds "5%", and the fit had plain numbers'),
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
        (model, [], "has no rows"),
    ]:
        with pytest.raises(SparsefxError, match=message):
            predict(path, data)


def test_bare_texts_and_several_labels_a_row(tmp_path):
    texts, y = ["lost card", "send money", "money card"], [[1, 0], [0, 1], [1, 1]]
    pipeline = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(LogisticRegression(C=100))).fit(texts, y)
    export_model(pipeline, model := tmp_path / "model")
    for data in (texts, pd.Series(texts), np.array(texts), pd.DataFrame({"n": 1, "text": texts})):
        assert predict(model, data)["label"].map(list).tolist() == [[0], [1], [0, 1]]
    (tmp_path / "rows.csv").write_text("text\nmoney card\n")
    command(model, tmp_path / "rows.csv", "--out", tmp_path / "out.csv")
    assert json.loads(pd.read_csv(tmp_path / "out.csv")["label"][0]) == [0, 1]


def test_dicts_and_json_lines_are_rows_and_an_absent_key_is_a_gap_whatever_the_other_rows(
    pipeline, model, tmp_path
):
    whole = json.loads(ROWS[:2].to_json(orient="records", double_precision=15))
    lacking = {key: value for key, value in whole[0].items() if key != "fare"}
    wanted = pipeline.predict_proba(ROWS[:1].assign(fare=np.nan))
    for rows in ([lacking], [lacking, whole[1]]):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (tmp_path / "rows.json").write_text(json.dumps(rows))
        for data in (rows, tmp_path / "rows.jsonl", tmp_path / "rows.json"):
            with (
                pytest.warns(SparsefxWarning, match='no row has the key "fare"')
                if len(rows) == 1
                else nullcontext()
            ):
                found = predict(model, data, keep=["id"])
            assert found["id"].tolist() == ["t0", "t1"][: len(rows)]
            np.testing.assert_allclose(found.iloc[:1, 2:], wanted, atol=1e-9)


def test_top_k_gives_the_best_classes_in_their_order(pipeline, model, tmp_path):
    scores = pipeline.predict_proba(ROWS)
    order, found = np.argsort(-scores, 1), predict(model, ROWS, top_k=2)
    assert list(found) == ["label", "top_1", "top_1_score", "top_2", "top_2_score"]
    assert found[["top_1", "top_2"]].to_numpy().tolist() == np.array(CLASSES)[order[:, :2]].tolist()
    np.testing.assert_allclose(found[["top_1_score", "top_2_score"]], -np.sort(-scores, 1)[:, :2], atol=1e-9)
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    command(model, tmp_path / "rows.csv", "--out", tmp_path / "out.csv", "--top-k", 9)
    assert list(pd.read_csv(tmp_path / "out.csv"))[-1] == "top_3_score"
    with pytest.raises(SparsefxError, match="top_k"):
        predict(model, ROWS, top_k=0)


def test_kept_cells_reach_json_lines_as_they_came(model, tmp_path):
    kept = {
        "when": pd.to_datetime(["2024-01-02 03:04:05.123456", None]),
        "small": [1.2345678901234568e-10, 3.0],
        "endless": [np.inf, np.nan],
        "long": pd.array([2**62 + 1, None]),
        "flag": [True, False],
        'the "note"': ['é "\\\n\u2028', ""],
        "list": [[0.1, np.nan], []],
    }
    predict(model, ROWS[:2].assign(**kept), keep=list(kept), out=tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    assert [repr([row[name] for row in rows]) for name in kept] == [
        repr(["2024-01-02 03:04:05.123456", None]),
        repr([1.2345678901234568e-10, 3.0]),
        repr([None, None]),
        repr([2**62 + 1, None]),
        repr([True, False]),
        repr(kept['the "note"']),
        repr([[0.1, None], []]),
    ]


def test_a_pipeline_says_when_it_knows_nothing_of_most_rows_and_unused_columns_are_never_written(
    tmp_path, monkeypatch
):
    rows = pd.DataFrame({"text": ["lost card", "send money"], "shop": ["web", "app"], "ssn": "078-05-1120"})
    steps = make_column_transformer(
        (TfidfVectorizer(), "text"), (OneHotEncoder(handle_unknown="ignore"), ["shop"])
    )
    export_model(make_pipeline(steps, LogisticRegression()).fit(rows, [0, 1]), model := tmp_path / "model")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    answer, written = exported.ExportedModel.answer, []

    def spying(*arguments):
        written.extend(path.read_bytes() for path in tmp_path.rglob("*.arrow"))
        return answer(*arguments)

    monkeypatch.setattr(exported.ExportedModel, "answer", spying)
    with warnings.catch_warnings(action="error", category=SparsefxWarning):
        predict(model, rows)
    with pytest.warns(SparsefxWarning) as caught:
        predict(model, rows.assign(text="atm broken", shop="desk"))
    assert sorted(str(warning.message).split('"')[1] for warning in caught) == ["shop", "text"]
    assert b"lost card" in b"".join(written) and b"078-05" not in b"".join(written)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--top-k", "5"]], ids=["every score", "the best"])
def test_fifty_thousand_classes_fit_in_one_and_a_half_gigabytes(options, tmp_path):
    import keras

    from sparsefx.components import FeatureEncoder
    from sparsefx.schemas import load_specs

    rows = {"x": np.arange(5000.0), "y": [[f"c{i + j}" for j in range(10)] for i in range(0, 50_000, 10)]}
    out = run({"input": rows, "features": {"x": {"kind": "dense"}}, "label": "y"}, tmp_path / "out").out
    last = keras.layers.Dense(50_000, "sigmoid", bias_initializer=keras.initializers.Constant(-5))
    (model := keras.Sequential([FeatureEncoder(load_specs(out), 8), last]))({"x": np.ones(1, "float32")})
    export_model(model, tmp_path / "model", features=out)
    pd.DataFrame({"x": rows["x"]}).to_csv(tmp_path / "rows.csv", index=False)
    # A child starts with its parent's peak, so the command is the child of a small process.
    code = "import resource, subprocess, sys\nsubprocess.run(sys.argv[1:], check=True)\n"
    code += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    arguments = [SPARSEFX, "predict", "model", "rows.csv", "--out", "out.parquet", *options]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.startswith("5,000 rows") and int(done.stdout.split()[-1]) * 1024 < 1.5e9
