"""`predict` with Beam's local runner. The oracles are scikit-learn and plain `predict`."""

import functools
import gc
import io
import itertools
import os
import shutil
import warnings
import weakref

import numpy as np
import pandas as pd
import pyarrow.dataset
import pyarrow.parquet
import pytest
import tensorflow as tf
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sparsefx.components import load_dataset, write_examples
from sparsefx.components.export.exported import ExportedModel
from sparsefx.components.io import files, spans
from sparsefx.components.records.folder import claim
from sparsefx.components.records.output import Output
from sparsefx.components.records.replacing import replace_content
from sparsefx.components.runtime import runner
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.pipeline.cli.commands import cli
from sparsefx.pipeline.cli.verify import verify
from sparsefx.schemas import SparsefxError, SparsefxWarning
from tests.components.export.test_model_folder import failing, in_a_child, kill
from tests.components.export.test_predict import command
from tests.support import python_without_sparsefx, shard_per_file

LOCAL = ["--runner=DirectRunner"]
ROWS = pd.DataFrame(
    {"id": range(90), "text": ["lost card", "send money", "fee"] * 30, "fare": np.arange(90) / 4 - 9}
)


@pytest.fixture(scope="module")
def pipeline():
    steps = make_column_transformer((TfidfVectorizer(), "text"), ("passthrough", ["fare"]))
    return make_pipeline(steps, LogisticRegression()).fit(ROWS, np.resize(["a", "b", "c", "a"], 90))


@pytest.fixture(scope="module")
def model(pipeline, tmp_path_factory):
    export_model(pipeline, path := tmp_path_factory.mktemp("model"))
    return path


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    return run({"input": ROWS, "features": {"fare": {"kind": "dense"}}}, tmp_path_factory.mktemp("fit")).out


@pytest.fixture(autouse=True)
def many_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(spans, "SPAN_BYTES", 300)
    with shard_per_file():
        yield


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def parts(out="out"):
    return sorted(name for name in os.listdir(out) if name[0] not in "._")


def as_without_beam(model, data, **options):
    """The frame and the warnings, once both ways have given the same."""
    warned = []
    for more in ({}, {"out": "out", "beam_args": LOCAL}):
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = predict(model, data, **options, **more)
        warned.append((result, [str(one.message) for one in caught if one.category is SparsefxWarning]))
    (frame, expected), (rows, found) = warned
    assert (rows, found) == (len(frame), expected)
    pd.testing.assert_frame_equal(pd.read_parquet("out"), frame)
    pd.testing.assert_frame_equal(pyarrow.dataset.dataset("out").to_table().to_pandas(), frame)
    assert parts() == [f"part-{number:05}.parquet" for number in range(len(parts()))]
    schemas = [pyarrow.parquet.read_schema(f"out/{name}") for name in parts()]
    assert all(schema.equals(schemas[0], check_metadata=True) for schema in schemas)
    return frame, found


@pytest.mark.parametrize("name", ["a.csv", slow("a.jsonl"), slow("a.parquet")])
def test_a_big_file_is_divided_and_a_retry_adds_no_row(name, pipeline, model, monkeypatch):
    ROWS.to_csv("a.csv", index=False)
    ROWS.to_json("a.jsonl", orient="records", lines=True)
    ROWS.to_parquet("a.parquet", row_group_size=7)
    work = runner._reported
    monkeypatch.setattr(runner, "_reported", lambda *arguments: [work(*arguments) for _ in range(2)][1])
    frame, _ = as_without_beam(model, name, keep=["id"])
    assert len(parts()) > 3 and frame["id"].tolist() == list(range(90))
    np.testing.assert_allclose(frame.iloc[:, 2:], pipeline.predict_proba(ROWS), atol=1e-9)


def test_parts_have_one_schema_whatever_each_file_holds(model):
    ROWS[:2].assign(note=None, tags=None, big=[2**62 + 1, 1], label=1).to_parquet("a.parquet")
    ROWS[:0].assign(note=0, tags=0, big=0, label=0).to_csv("b.csv", index=False)
    ROWS[2:4].assign(note=7, tags=[[], []], big=None, label=None).to_parquet("c.parquet")
    ROWS[4:6].assign(note=0.5, tags=[[1], []], big=2, label=2).to_parquet("d.parquet")
    ROWS[6:8].assign(note="x", tags=[[0.5], None], big=3, label=3).to_parquet("e.parquet")
    ROWS[8:9].assign(note=None, big=4, label=4).to_parquet("f.parquet")
    table = pyarrow.parquet.read_table("f.parquet")
    tags = pyarrow.array([[1, 2]], pyarrow.list_(pyarrow.int32(), 2))
    pyarrow.parquet.write_table(table.append_column("tags", tags), "f.parquet")
    frame, _ = as_without_beam(model, "?.*", keep=["note", "tags", "big", "label"], top_k=2)
    assert frame["big"][0] == 2**62 + 1 and frame["note"].tolist()[2:8:2] == ["7", "0.5", "x"]
    assert len(parts()) == 5
    ROWS[:1].assign(tags=[["x"]]).to_parquet("f.parquet")
    for options in ({}, {"out": "out", "beam_args": LOCAL}):
        with pytest.raises(SparsefxError, match='"tags" has lists of several types'):
            predict(model, "?.parquet", keep=["tags"], **options)


@pytest.mark.parametrize(
    "first, later, value", [("1,5", "2.500", 2500), slow("1,234.5", "2,500", 2500), slow("1.5", "2.500", 2.5)]
)
def test_the_marks_of_a_files_first_rows_hold_for_its_last(first, later, value, pipeline, model):
    fares = [first] + ["1"] * 88 + [later]
    ROWS.assign(fare=fares).to_csv("a.csv", index=False)
    frame, _ = as_without_beam(model, "a.csv")
    np.testing.assert_allclose(frame.iloc[-1:, 1:], pipeline.predict_proba(ROWS[-1:].assign(fare=value)))
    assert (len(parts()) > 1) == (first == "1.5")


def test_bad_rows_are_named_or_counted_over_all_parts(model):
    rows = ROWS.assign(text="unheard of").astype({"fare": object})
    rows.loc[70, "fare"] = "5kg"
    rows.to_csv("a.csv", index=False)
    rows[70:71].to_csv("b.csv", index=False)
    frame, warned = as_without_beam(model, "?.csv", read={"bad_rows": "skip"})
    assert "skipped 2 bad" in warned[0] and "a.csv, line 72" in warned[0] and '"text"' in warned[1]
    with pytest.raises(SparsefxError, match=r"^\S*a.csv, line 72: .*5kg.*\n.*--read bad_rows=skip`.$"):
        predict(model, "a.csv", out="out", beam_args=LOCAL)
    pd.testing.assert_frame_equal(pd.read_parquet("out"), frame)
    assert os.listdir("out/.sparsefx") == ["lock"]


@pytest.mark.parametrize("mine", [slow([]), ["_notes.txt"]], ids=["exchanged", "in place"])
def test_fewer_parts_leave_no_stale_one_and_other_files_stay(mine, model, tmp_path):
    ROWS.to_csv("a.csv", index=False)
    result = command(model, "a.csv", "--out", "out", "--keep", "id", "--", *LOCAL)
    assert (result.exit_code, result.stdout) == (0, "90 rows in out\n") and len(parts()) > 1
    for name in mine:
        (tmp_path / "out" / name).write_text("mine")
    as_without_beam(model, ROWS[:3])
    assert sorted(os.listdir("out")) == [".sparsefx", *mine, "_sparsefx.json", "part-00000.parquet"]
    assert "is whole" in verify("out")
    (tmp_path / "out/part-00001.parquet").write_text("mine")
    with pytest.raises(SparsefxError, match="part-00001.parquet is not from an earlier run"):
        predict(model, "a.csv", out="out", beam_args=LOCAL)
    assert (tmp_path / "out/part-00001.parquet").read_text() == "mine" and "is whole" in verify("out")


@pytest.mark.slow
def test_a_folder_on_a_store_is_replaced_too(model, tmp_path):
    ROWS.to_csv("a.csv", index=False)
    for data in ("a.csv", ROWS[:3]):
        predict(model, data, out=(out := f"ram://{tmp_path.name}"), beam_args=LOCAL)
    assert [name for name in files.list_dir(out) if "part" in name] == ["part-00000.parquet"]
    assert len(pd.read_parquet(io.BytesIO(files.read_bytes(f"{out}/part-00000.parquet")))) == 3


@pytest.mark.slow
@pytest.mark.parametrize("has_own_file", [False, True], ids=["exchanged", "in place"])
def test_a_kill_at_any_moment_leaves_the_old_parts_or_the_new(has_own_file, model, tmp_path):
    ROWS[:40].to_csv("a.csv", index=False)
    both = [
        predict(model, data, out=out, beam_args=LOCAL) for data, out in [("a.csv", "old"), (ROWS[:3], "new")]
    ]
    manifest, seen = Output.find("new").manifest, set()
    if has_own_file:
        (tmp_path / "old/_notes.txt").write_text("mine")

    def replace(moment, out):
        with failing(moment, kill, ["link", "replace", "rename", "remove", "unlink"]), claim(out):
            replace_content(out, {name: f"new/{name}" for name in manifest.checksums}, manifest)

    for moment in itertools.count():
        out = str(shutil.copytree("old", tmp_path / str(moment)))
        was_killed = in_a_child(functools.partial(replace, moment, out))
        assert not has_own_file or "is whole" in verify(out)
        seen.add(len(pd.read_parquet(out)))
        if not was_killed:
            break
    assert seen == set(both)


def test_mistakes_in_the_call_change_nothing(model, fit, tmp_path):
    os.mkdir("data")
    ROWS.to_csv("data/a.csv", index=False)
    shutil.copytree(model, "model")
    (tmp_path / "part-0.csv").touch()
    predict(model, "data", out="done", keep=["text", "fare"], beam_args=LOCAL)
    shutil.copytree(fit, "fit")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    for data, out, message in [
        ("data", None, "folder of Parquet parts"),
        ("data", "out.csv", "folder of Parquet parts"),
        ("data", "out.jsonl", "folder of Parquet parts"),
        ("data", "done/part-00000.parquet", "is a file"),
        ("data", "data", "did not write"),
        ("data", "data/out", "is among the data"),
        ("done/*.parquet", "done", "is among the data"),
        ("data", "model", "what `export_model` wrote"),
        ("data", "fit", "what `run` wrote"),
        ("none.csv", "out", "does not exist"),
        (ROWS[:0], "done", "has no rows"),
        ("part-0.csv", "done", "has no rows"),
    ]:
        with pytest.raises(SparsefxError, match=message):
            predict(model, data, out=out, beam_args=LOCAL)
    for call in [
        lambda: run({"input": "data/a.csv", "features": {"fare": {"kind": "dense"}}}, "done"),
        lambda: apply(fit, "data", "done", overwrite=True),
        lambda: write_examples({"x": np.ones(2, "float32")}, "done"),
        lambda: load_dataset("done"),
    ]:
        with pytest.raises(SparsefxError, match="done holds (what `)?predict"):
            call()
    assert "no data is named" in command(model, "--out", "out", "--", *LOCAL).stderr
    assert "DaskRunner cannot" in command(model, "data", "--out", "out", "--", "--runner=DaskRunner").stderr
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_apply_hands_its_last_arguments_to_beam(fit):
    ROWS.to_csv("a.csv", index=False)
    result = CliRunner().invoke(cli, ["apply", str(fit), "a.csv", "--out", "out", "--", "--no_such_option"])
    assert result.exit_code == 2 and 'Beam has no option "--no_such_option"' in result.output


def test_a_file_that_changes_meanwhile_is_refused(model, monkeypatch):
    ROWS.to_csv("a.csv", index=False)
    anew = ExportedModel.anew
    monkeypatch.setattr(ExportedModel, "anew", lambda model: os.utime("a.csv", (0, 0)) or anew(model))
    with pytest.raises(SparsefxError, match="a.csv changed while"):
        predict(model, "a.csv", out="out", beam_args=LOCAL)
    assert parts() == []


def test_the_model_is_loaded_once_and_let_go(model, monkeypatch):
    ROWS.to_csv("a.csv", index=False)
    load, loaded = tf.saved_model.load, []

    def noting(path):
        loaded.append(weakref.ref(saved := load(path)))
        return saved

    monkeypatch.setattr(tf.saved_model, "load", noting)
    predict(model, "a.csv", out="out", beam_args=LOCAL)
    gc.collect()
    assert len(parts()) > 1 and [saved() for saved in loaded] == [None]


@pytest.mark.slow
def test_plain_predict_needs_no_beam(model):
    code = "del sys.modules['sparsefx']\nfrom sparsefx.pipeline import predict\n"
    code += "predict(sys.argv[1], [{'text': 'fee', 'fare': 1}])\nprint('apache_beam' in sys.modules)"
    assert python_without_sparsefx(code, model).strip() == "False"
