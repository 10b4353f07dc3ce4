"""`join`, against the same rows merged by pandas beforehand."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.linear_model import LogisticRegression

from sparsefx.components import limits, load_columns, load_matrix
from sparsefx.components.server.joining import answer_together
from sparsefx.components.server.versions import Version
from sparsefx.pipeline import apply, evaluate, export_model, predict, run
from sparsefx.schemas import SparsefxError, SparsefxWarning
from tests.support import as_array, assert_close, command, read_all

pytestmark = pytest.mark.filterwarnings("ignore")

draw = np.random.default_rng(0)
FILMS = pd.DataFrame(
    {
        "film": range(30),
        "title": [" ".join(draw.choice(["red", "night", "war", "école"], 2)) for _ in range(30)],
        "genres": draw.choice(["Comedy|Drama", "Drama", "War|Comedy", ""], 30),
        "budget": [f"${value:,}" for value in draw.integers(500, 9000, 30)],
        "released": draw.choice(["1999-03-31", "2010-07-16", ""], 30),
        "studio": draw.choice(["Nord", "Sud", "Est"], 30),
        "secret": [f"private {at}" for at in range(30)],
    }
)
STUDIOS = pd.DataFrame(
    {
        "name": ["Nord", "Sud"],
        "tags": [["old", "big"], []],
        "vector": [[1.5, 2], [0, -1]],
        "bow": [{"indices": [0, 3], "values": [1, 2], "size": 5}, {"indices": [4], "values": [7], "size": 5}],
    }
)
RATINGS = pd.DataFrame({"film": draw.integers(0, 33, 400), "note": "seen", "liked": draw.integers(0, 2, 400)})
MERGED = RATINGS.merge(FILMS, "left", "film").merge(STUDIOS, "left", left_on="studio", right_on="name")
FEATURES = {
    "words": {"kind": "text", "column": ["title", "note"], "weighting": "tfidf"},
    "title": {"kind": "sequence", "max_length": 3},
    "genres": {"kind": "category", "separator": "|"},
    "budget": {"kind": "dense", "missing": "mean", "scale": "z_score"},
    "released": {"kind": "datetime", "missing": "median", "scale": "z_score"},
    "studio": {"kind": "category"},
    "film": {"kind": "category"},
    "both": {"kind": "cross", "of": ["studio", "film"], "hash_buckets": 9},
    "tags": {"kind": "category"},
    "vector": {"kind": "dense", "missing": 0},
    "bow": {"kind": "sparse"},
}
JOIN = [{"table": "films.csv", "on": "film"}, {"table": "studios.parquet", "on": "studio", "key": "name"}]
CONFIG = {"split": {"train": 0.7, "eval": 0.3}, "features": FEATURES, "label": "liked", "keep": ["secret"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("join")
    FILMS.to_csv(folder / "films.csv", index=False)
    STUDIOS.to_parquet(folder / "studios.parquet")
    RATINGS.to_csv(folder / "ratings.csv", index=False)
    (folder / "pipeline.yaml").write_text(json.dumps(CONFIG | {"input": "ratings.csv", "join": JOIN}))
    run(folder / "pipeline.yaml", folder / "out")
    return folder


def assert_same(found, wanted):
    for name in FEATURES:
        assert_close(as_array(found[name]), wanted[name])


def test_the_rows_are_those_of_a_left_merge_and_the_report_counts_the_others(folder, tmp_path):
    MERGED.assign(budget=MERGED["budget"].str.replace(r"\D", "", regex=True).astype(float)).to_parquet(
        tmp_path / "a.parquet"
    )
    merged = run(CONFIG | {"input": tmp_path / "a.parquet"}, tmp_path / "out").out
    manifest = json.loads((folder / "out/manifest.json").read_text())
    for split in ("train", "eval"):
        assert_same(read_all(folder / "out", split), read_all(merged, split))
        assert load_columns(folder / "out", split).equals(load_columns(merged, split))
    counts = np.sum([entry["unmatched"] for entry in manifest["splits"].values()], axis=0)
    assert counts.tolist() == [MERGED["title"].isna().sum(), MERGED["name"].isna().sum()]
    page, train = (folder / "out/report.html").read_text(), manifest["splits"]["train"]
    assert "not in films.csv" in page and f"{train['unmatched'][0] / train['rows']:.1%}" in page
    assert '"film" that films.csv lacks' in command("inspect", folder / "out").stdout


def test_new_data_and_requests_bring_only_the_key(folder, tmp_path):
    out = shutil.copytree(folder / "out", tmp_path / "moved", ignore=shutil.ignore_patterns(".sparsefx"))
    stored, films = read_all(out, "eval"), read_all(out, "eval", stage="raw")["film"]
    spelled = pd.DataFrame({"film": [f" {film}.0" for film in films], "note": "seen", "title": "not used"})
    result = apply(out, spelled, tmp_path / "new")
    assert_same(read_all(result.out, "apply"), stored)
    assert result.manifest["splits"]["apply"]["unmatched"][0] == (films >= 30).sum()
    serving = tf.saved_model.load(out / "serving")
    assert_same(
        serving.transform({"film": tf.constant(films), "note": tf.constant(["seen"] * len(films))}), stored
    )


def test_an_export_holds_the_columns_that_it_reads_and_no_path(folder, tmp_path):
    train, held = load_matrix(folder / "out"), load_matrix(folder / "out", "eval")
    export_model(
        model := LogisticRegression().fit(train.X, train.y), tmp_path, features=train, sample=RATINGS
    )
    rows = [
        {"film": int(film), "note": "seen"} for film in read_all(folder / "out", "eval", stage="raw")["film"]
    ]
    wanted = model.predict_proba(held.X)
    assert_close(predict(tmp_path, rows)[["score_0", "score_1"]].to_numpy(), wanted)
    version = Version(str(tmp_path), 1)
    (response,) = answer_together(version, [version.bodies.read(json.dumps({"instances": rows}).encode())])
    assert_close(np.array([row["scores"] for row in json.loads(response)["predictions"]]), wanted)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"Comedy" in stored and b"private" not in stored and bytes(folder) not in stored
    found = evaluate(tmp_path, folder / "out", by=["genres", "secret"])
    assert found.metrics["accuracy"] == pytest.approx(model.score(held.X, held.y))
    assert {"War", "private 3"} <= set(found.slices["value"])
    assert "War" in evaluate(tmp_path, RATINGS, by="genres").slices["value"].tolist()


@pytest.mark.slow
def test_tfx_gives_the_same_fit(folder, tmp_path):
    pytest.importorskip("tfx")
    result = run(folder / "pipeline.yaml", tmp_path, orchestrator="tfx")
    assert result.manifest["fit"] == json.loads((folder / "out/manifest.json").read_text())["fit"]


def small(films, **changes):
    config = {"input": RATINGS, "join": [{"table": films, "on": "film"}], "label": "liked"}
    return config | {"features": {"studio": {"kind": "category"}}} | changes


def test_a_changed_table_runs_again_and_a_key_that_no_feature_reads_is_served(tmp_path):
    config = small(tmp_path / "films.csv", extends=tmp_path / "out")
    for name in ("Nord", "Ouest"):
        FILMS.assign(studio=name).to_csv(tmp_path / "films.csv", index=False)
        out = run(config, tmp_path / "out").out
    serving = tf.saved_model.load(out / "serving")
    assert serving.transform({"film": tf.constant([3, 99], tf.int64)})["studio"].numpy().tolist() == [2, 1]


def test_numbers_without_gaps_are_served_by_a_key_that_is_itself_a_number(tmp_path):
    sizes = pd.DataFrame({"film": [12_345_678, 2.5], "size": [3.5, 7]})
    features = {"size": {"kind": "dense"}, "film": {"kind": "dense"}}
    out = run(small(sizes, input=sizes[["film"]].assign(liked=[0, 1]), features=features), tmp_path).out
    serving = tf.saved_model.load(out / "serving")
    assert serving.transform({"film": tf.constant([2.5, 12_345_678])})["size"].numpy().tolist() == [7, 3.5]
    with pytest.raises(tf.errors.InvalidArgumentError, match="size is not finite"):
        serving.transform({"film": tf.constant([1.0])})


def test_the_label_may_come_from_a_table_and_keys_that_mostly_miss_are_warned_of(tmp_path):
    labels = pd.DataFrame({"film": range(12), "good": [0, 1] * 6})
    config = small(labels, features={"note": {"kind": "category"}}, label="good", read={"bad_rows": "skip"})
    assert read_all(run(config, tmp_path / "out").out)["label"].tolist() == [
        x % 2 for x in RATINGS["film"] if x < 12
    ]
    with pytest.warns(
        SparsefxWarning, match='most rows of "train" have a "film" that the table on "film" lacks'
    ):
        run(small(FILMS[:5]), tmp_path / "few")


@pytest.mark.parametrize(
    ("films", "changes", "message"),
    [
        (
            FILMS.assign(film=[*range(29), 4.0]),
            {},
            r'films.csv, line 31: the key "4" stands at .*films.csv, line 6 too',
        ),
        (FILMS.rename(columns={"film": "id"}), {}, 'films.csv has no column "film"'),
        (FILMS.assign(liked=1), {}, 'both films.csv and the input have a column "liked"'),
        (
            FILMS.rename(columns={"studio": "studios"}),
            {},
            'no.* a column "studio".\n  Did you mean "studios"',
        ),
        (FILMS[:0], {}, 'films.csv has no row with a "film"'),
        (
            FILMS.assign(film=range(100, 130), budget=[*range(29), "1x"]),
            {"features": {"budget": {"kind": "dense", "missing": 0}}},
            'films.csv, line 31: column "budget" holds "1x"',
        ),
        (
            FILMS,
            {"features": {"budget": {"kind": "dense"}}},
            r'row \d+: column "budget" is empty.\n  Set `missing',
        ),
        (FILMS, {"split": {"train": 0.5, "eval": 0.5}, "stratify": "studio"}, "`stratify` cannot take"),
    ],
)
def test_a_mistake_is_named(films, changes, message, tmp_path):
    films.to_csv(tmp_path / "films.csv", index=False)
    with pytest.raises(SparsefxError, match=message):
        run(small(tmp_path / "films.csv", **changes), tmp_path / "out")


def test_a_table_past_the_limit_is_refused(tmp_path):
    pd.DataFrame({"film": range(limits.JOIN_ROWS + 1), "studio": 0}).to_parquet(tmp_path / "films.parquet")
    with pytest.raises(SparsefxError, match="over the limit of 5,000,000 rows, or of 256 MB"):
        run(small(tmp_path / "films.parquet"), tmp_path / "out")
