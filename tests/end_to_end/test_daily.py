"""Ids that last from run to run, and drift against the fit."""

import json
import shutil
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from click.testing import CliRunner
from sklearn.feature_extraction.text import TfidfVectorizer

from sparsefx.components import load_columns, load_dataset, load_embeddings, load_matrix, load_vocabulary
from sparsefx.components.records.vocabulary import read_terms
from sparsefx.components.steps.example_gen.step import ExampleGen
from sparsefx.pipeline import apply, run
from sparsefx.pipeline.cli.commands import cli
from sparsefx.schemas import SparsefxError, SparsefxWarning, load_specs
from tests.conftest import ROOT
from tests.pipeline.test_cache import steps_run
from tests.support import as_array, assert_close, read_all, run_step

pytestmark = pytest.mark.filterwarnings("ignore")

MONDAY = {
    "text": ["kiwi plum", "plum plum", "kiwi"],
    "shop": ["web", "desk", "web"],
    "zone": [5, 7, 5],
    "tags": ["b|c", "", "c"],
    "age": [10, 20, 30],
    "y": ["no", "yes", "yes"],
    "stars": [0, 1, 4],
}
TUESDAY = {
    "text": ["apple fig fig kiwi", "apple fig lime", "fig"],
    "shop": ["app", "web", ""],
    "zone": [1, 1, 9],
    "tags": ["a", "a|c", "b"],
    "age": [50, 60, 100],
    "y": ["maybe", "yes", "maybe"],
    "stars": [0, 1, 1],
}
FEATURES = {
    "text": {"kind": "text", "weighting": "tfidf", "max_features": 4},
    "shop": {"kind": "category"},
    "zone": {"kind": "category", "max_categories": 4, "output": "one_hot"},
    "tags": {"kind": "category", "separator": "|"},
    "range": {"kind": "bucket", "column": "age", "bins": 2},
    "age": {"kind": "dense", "scale": "min_max"},
    "pair": {"kind": "cross", "of": ["shop", "range"], "hash_buckets": 1000},
    "words": {"kind": "embedding", "column": "text", "combiner": "none", "max_length": 2, "keep": "used"},
}


def command(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    (folder / "vectors.txt").write_text("fig 1 1\nplum 2 2\napple 3 3\nkiwi 4 4\n")
    features = FEATURES | {"words": FEATURES["words"] | {"vectors": str(folder / "vectors.txt")}}
    config = {"features": features, "label": ["y", "stars"], "extends": str(folder / "out")}
    shutil.copytree(run(config | {"input": MONDAY}, folder / "out").out, folder / "monday")
    with warnings.catch_warnings(record=True, action="always") as caught:
        run(config | {"input": TUESDAY}, folder / "out")
    assert not [warning for warning in caught if "moved" in str(warning.message)]
    return folder, config


def test_new_ids_follow_the_earlier_ones_and_the_unseen_id(days):
    out = days[0] / "out"
    assert {name: load_vocabulary(out, name) for name in ("text", "shop", "zone", "tags", "y", "words")} == {
        "text": ["kiwi", "plum", "apple", "fig"],
        "shop": ["desk", "web", "<unseen>", "app"],
        "zone": ["5", "7", "<unseen>", "1"],
        "tags": ["b", "c", "<unseen>", "a"],
        "y": ["no", "yes", "maybe"],
        "words": ["<pad>", "<unk>", "kiwi", "plum", "apple", "fig"],
    }
    assert load_embeddings(out).vectors[:, 0].tolist() == [0, 0, 4, 2, 3, 1]
    rows, specs = read_all(out), load_specs(out)
    assert (rows["shop"].tolist(), rows["zone"].indices.tolist()) == ([3, 1, 2], [3, 3, 2])
    assert (rows["y"].tolist(), rows["range"].tolist()) == ([2, 1, 2], [1, 1, 1])
    assert (specs.features.shop.ids, specs.labels.y.ids, specs.labels.stars.ids) == (4, 3, 5)
    assert_close(rows["age"], [0, 0.2, 1])
    oracle = TfidfVectorizer(vocabulary=load_vocabulary(out, "text"))
    assert_close(rows["text"], oracle.fit_transform(TUESDAY["text"]))
    assert [name for name in load_matrix(out).feature_names if name.startswith("shop=")][2] == "shop=(unseen)"


def test_yesterdays_rows_are_served_with_yesterdays_ids(days):
    request = {name: MONDAY[name] + TUESDAY[name][:1] for name in ("text", "shop", "zone", "tags", "age")}
    request["shop"][-1], request["zone"][-1], request["tags"][-1] = "post", 3, "z"
    request = {
        n: tf.constant(cells, tf.int64 if n in ("zone", "age") else None) for n, cells in request.items()
    }
    models = [tf.saved_model.load(str(days[0] / name / "serving")) for name in ("monday", "out")]
    before, now = (
        {name: as_array(own) for name, own in model.transform(request).items()} for model in models
    )
    for name in ("shop", "range", "pair"):
        assert before[name].tolist() == now[name].tolist()
    for name in ("zone", "tags"):
        assert before[name].indices.tolist() == now[name].indices.tolist()
    assert before["words"][:3].tolist() == now["words"][:3].tolist()


def test_the_summary_says_what_was_added_and_a_rerun_has_nothing_to_do(days):
    from sparsefx.pipeline.summary import summarize

    folder, config = days
    assert steps_run(config | {"input": TUESDAY}, folder / "out") == []
    assert "added: text 2, shop 1, zone 1, tags 1, words 2, y 1" in summarize(str(folder / "out"))


def test_without_extends_a_run_says_that_ids_moved(days, tmp_path):
    out = shutil.copytree(days[0] / "monday", tmp_path / "out")
    features = {name: FEATURES[name] for name in ("text", "range")} | {
        "tags": FEATURES["tags"] | {"vocabulary": [*"bca"]}
    }
    message = '"range": its boundaries moved; "tags": .* unseen .* from 2 to 3; "text": 2 of its 2'
    with pytest.warns(SparsefxWarning, match=message):
        assert run({"input": TUESDAY, "features": features}, out).manifest["warnings"] == []


@pytest.mark.parametrize(
    "name, change, message",
    [
        ("text", {"lowercase": False}, "`lowercase` was true, and is false"),
        ("text", {"hash_buckets": 8, "max_features": None}, "`hash_buckets` was null, and is 8"),
        (
            "text",
            {"vocabulary": ["plum", "kiwi"], "max_features": None},
            "2 of its 2 ids stand for something",
        ),
        ("shop", {"kind": "text"}, '`kind` was "category", and is "text"'),
        ("shop", {"vocabulary": ["desk", "web", "app"]}, "unseen values moved from 2 to 3"),
        ("shop", {"vocabulary": {"desk": 0, "web": 1, "app": 1}}, "`vocabulary` was null"),
        ("shop", {"column": "lists"}, "its cells were no lists"),
        ("range", {"bins": 3}, "`bins` was 2, and is 3"),
    ],
)
def test_what_changes_an_ids_meaning_is_refused(name, change, message, days, tmp_path):
    config = {"input": TUESDAY | {"lists": [["a"], [], ["b"]]}, "features": {name: FEATURES[name] | change}}
    with pytest.raises(SparsefxError, match=f'"{name}": `extends` cannot keep its ids, since .*{message}'):
        run(config | {"extends": days[0] / "monday"}, tmp_path / "out")


def test_a_day_with_no_new_term_classes_that_look_like_numbers_and_an_absent_folder(days, tmp_path):
    rows = {"text": ["", "fig"], "shop": ["", ""], "y": [3, 1]}
    features = {"text": {"kind": "text", "min_df": 2}, "shop": {"kind": "category"}}
    config = {"input": rows, "features": features, "label": "y", "extends": days[0] / "out"}
    folders, _ = run_step(ExampleGen, config, tmp_path)
    found = {name: read_terms(f"{folders['vocabulary']}/{name}.txt") for name in ("text", "shop", "y")}
    assert found == {name: load_vocabulary(days[0] / "out", name) for name in ("text", "shop")} | {
        "y": ["no", "yes", "maybe", "1", "3"]
    }
    with pytest.raises(SparsefxError, match="extends: .*last-week does not exist"):
        run(config | {"extends": tmp_path / "last-week"}, tmp_path / "out")


def test_a_released_folder_is_extended_and_compared_with(tmp_path):
    zipfile.ZipFile(ROOT / "tests" / "released" / "format-1.zip").extractall(tmp_path)
    shops = load_vocabulary(old := tmp_path / "out", "shop")
    config = {"input": {"shop": ["0 first"]}, "features": {"shop": {"kind": "category"}}, "extends": old}
    assert load_vocabulary(run(config, tmp_path / "new").out, "shop") == [*shops, "<unseen>", "0 first"]
    with pytest.warns(SparsefxWarning, match='"size", in apply: its mean is 900'):
        apply(old, {"text": ["fig"] * 50, "size": [900] * 50, "shop": shops * 25}, tmp_path / "day")


@pytest.mark.slow
def test_five_years_of_tickets(real_data, tmp_path):
    tickets = pd.read_csv(real_data / "tickets" / "hadoop_bugs.csv.gz", dtype=str).fillna("")
    years = pd.to_datetime(tickets["Created"], format="%d/%b/%y %H:%M").dt.year
    features = {"Summary": {"kind": "text", "weighting": "tfidf", "min_df": 2}}
    features["version"] = {"kind": "category", "column": "Affects Version/s", "min_frequency": 2}
    config, earlier = {"features": features, "label": "Priority", "extends": tmp_path}, {}
    assert years.nunique() == 5
    for _, rows in tickets.groupby(years):
        manifest = run(config | {"input": rows}, tmp_path).manifest
        now = {name: load_vocabulary(tmp_path, name) for name in (*features, "Priority")}
        layout = manifest["layouts"]["version"]
        now["unseen"] = [layout.get("unseen_at", layout["values"])]
        assert all(now[name][: len(terms)] == terms for name, terms in earlier.items())
        assert len(now["Summary"]) > len(earlier.get("Summary", ()))
        stored, ids = read_all(tmp_path), {value: id for id, value in enumerate(now["version"])}
        assert_close(
            stored["Summary"], TfidfVectorizer(vocabulary=now["Summary"]).fit_transform(rows["Summary"])
        )
        assert stored["version"].tolist() == [ids.get(v, now["unseen"][0]) for v in rows["Affects Version/s"]]
        assert [now["Priority"][id] for id in stored["label"]] == rows["Priority"].tolist()
        earlier = now


def day(seed, rows=600, shift=0.0, web=0.5):
    random = np.random.default_rng(seed)
    return {
        "id": np.arange(rows),
        "text": [" ".join(f"w{i}" for i in random.zipf(1.2, 6)) for _ in range(rows)],
        "user": [f"u{i}" for i in random.zipf(1.3, rows)],
        "shop": np.where(random.random(rows) < web, "web", "app"),
        "size": np.where(random.random(rows) < 0.2, np.nan, random.normal(shift, size=rows)),
        "y": random.choice(["a", "b"], rows),
    }


@pytest.fixture(scope="module")
def applied(tmp_path_factory):
    """A healthy day, one that drifts and has no labels, and a healthy one again."""
    folder = tmp_path_factory.mktemp("drift")
    features = {"text": {"kind": "text"}, "size": {"kind": "dense", "missing": "mean"}}
    features |= {"user": {"kind": "category"}, "shop": {"kind": "category"}}
    run({"input": day(0, 1000), "features": features, "label": "y", "keep": ["id"]}, folder / "fit")
    drifting, said = {key: own for key, own in day(2, shift=1, web=0.9).items() if key not in ("y", "id")}, {}
    for name, rows in {"mon": day(1), "tue": drifting, "wed": day(3)}.items():
        with warnings.catch_warnings(record=True, action="always", category=SparsefxWarning) as caught:
            apply(folder / "fit", rows, folder / "days", split=name, append=True)
        said[name] = [str(own.message) for own in caught if own.category is SparsefxWarning]
    return folder, said


def test_drift_is_found_and_a_healthy_day_raises_nothing(applied):
    folder, said = applied
    assert said["mon"] == said["wed"] == []
    assert [text.split(",")[0] for text in said["tue"][1:]] == ['feature "size"', 'feature "shop"']
    checks = [command("inspect", folder / "days", "--check", "--split", name).exit_code for name in said]
    assert checks == [0, 3, 0] and command("inspect", folder / "days").exit_code == 0
    result = command("inspect", folder / "days", "--check", "--json")
    concerns = {(own["topic"], own["split"]) for own in json.loads(result.stdout)["concerns"]}
    assert result.exit_code == 3 and concerns == {("drift", "tue"), ("warning", "tue")}


def test_appended_days_stay_as_they_were_side_by_side(applied, tmp_path):
    days = applied[0] / "days"
    assert command("verify", days).exit_code == 0
    assert [type(load_dataset(days, name).element_spec) for name in ("mon", "tue", "wed")] == [
        tuple,
        dict,
        tuple,
    ]
    assert read_all(days, "mon")["label"].tolist() == (day(1)["y"] == "b").tolist()
    assert len(load_columns(days, "mon")) == 600
    with pytest.raises(SparsefxError, match="no kept columns"):
        load_columns(days, "tue")
    heads = "".join(f'<th scope="col">{name}</th>' for name in ("(fitted)", "mon", "tue", "wed"))
    assert heads in (days / "report.html").read_text()

    run({"input": day(5, 9), "features": {"shop": {"kind": "category"}}}, tmp_path)
    for fitted, out, message in [
        (tmp_path, days, "another fit"),
        (applied[0] / "fit", tmp_path, "not from `apply`"),
    ]:
        with pytest.raises(SparsefxError, match=message):
            apply(fitted, day(1), out, append=True)
