import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from sparsefx.pipeline.cli.inspect import inspect_folder
from tests.pipeline.hostile import IMAGE, LABEL, TERMINAL
from tests.support import command


def test_users_text_stays_text_on_a_terminal(hostile):
    done = command("inspect", hostile / "out", env=os.environ | {"COLUMNS": "500", "FORCE_COLOR": "1"})
    assert done.returncode == 0
    assert LABEL in done.stdout and r"[bold red]x[/] :smile: \x1b[2J" in done.stdout
    assert all(character.isprintable() or character == "\n" for character in done.stdout)
    for shown in ("sparse float32 [batch, ", "non-zeros a row", "33.3%", "unseen labels", "drift"):
        assert shown in done.stdout


def test_json_without_rows_imports_no_tensorflow(hostile):
    code = "import sys; sys.modules['tensorflow'] = None; from sparsefx.pipeline.cli import main; main()"
    arguments = [sys.executable, "-c", code, "inspect", hostile / "out"]
    assert "eval" in subprocess.check_output(arguments, text=True)
    printed = json.loads(subprocess.check_output([*arguments, "--json"]))
    manifest = json.loads((hostile / "out" / "manifest.json").read_text())
    assert all(printed[key] == manifest[key] for key in ("format_version", "splits", "features"))


def test_rows_have_terms_with_their_weights(hostile):
    with open(hostile / "train.csv", newline="") as file:
        texts = [row["a text"] for row in csv.DictReader(file)]
    oracle = TfidfVectorizer(token_pattern=r"\S+").fit(texts)
    weights = zip(oracle.get_feature_names_out(), oracle.transform(texts[1:2]).toarray()[0], strict=True)
    empty, row = json.loads(inspect_folder(str(hostile / "out"), rows=2, as_json=True)[0])["rows"]
    assert row["a_text"] == pytest.approx({term: w for term, w in weights if w}, abs=1e-6)
    assert (empty["a_text"], empty["渠道"], row[LABEL]) == ({}, IMAGE, TERMINAL)
    shown = inspect_folder(str(hostile / "out"), "eval", rows=2)[0]
    assert "word1=0." in shown and "<unknown>" in shown and "\x1b[2J" not in shown


def test_an_applied_folder_shows_its_unknown_label(hostile):
    assert (
        json.loads(inspect_folder(str(hostile / "applied"), rows=2, as_json=True)[0])["rows"][1][LABEL]
        == "<unknown>"
    )
    assert "apply" in inspect_folder(str(hostile / "applied"))[0]


def test_one_split_has_its_own_concerns(hostile):
    printed = json.loads(inspect_folder(str(hostile / "out"), "train", as_json=True)[0])
    assert list(printed["splits"]) == ["train"]
    assert {concern["topic"] for concern in printed["concerns"]} == {"empty rows", "warning"}


def test_mistakes_exit_with_2(hostile):
    for arguments, said in [(["out", "--split", "evl"], 'Did you mean "eval"'), (["."], "no manifest.json")]:
        done = command("inspect", *arguments, cwd=hostile)
        assert (done.returncode, done.stdout) == (2, "") and said in done.stderr


def test_a_folder_of_write_examples(tmp_path):
    from sparsefx.components import write_examples

    matrix = scipy.sparse.csr_array(np.array([[0, 2.5, 0], [0, 0, 0]]))
    write_examples({"x": matrix, "v": np.array([[1, 2], [3, 4]]), "s": ["a", "b"]}, tmp_path / "out")
    assert "sparse float32 [batch, 3]" in inspect_folder(str(tmp_path / "out"), rows=1)[0]
    rows = json.loads(inspect_folder(str(tmp_path / "out"), rows=9, as_json=True)[0])["rows"]
    assert rows == [{"x": {"1": 2.5}, "v": [1, 2], "s": "a"}, {"x": {}, "v": [3, 4], "s": "b"}]
