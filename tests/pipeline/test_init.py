import json
import urllib.parse
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from ruamel.yaml import YAML
from sklearn.datasets import dump_svmlight_file

from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.row_keys import RowKeys
from sparsefx.components.steps.catalog import ExampleGen
from sparsefx.pipeline.init import write_config
from sparsefx.pipeline.init.scanning import scan
from sparsefx.schemas import SparsefxError
from tests.support import command, read_examples, run_step, write_csv

ROWS = 60
TABLE = {
    "body": [f"where is my card number {i}" for i in range(ROWS)],
    "price": [i % 13 / 4 for i in range(ROWS)],
    "y": ["a", "b", "c"] * (ROWS // 3),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(*data, label=None, config="pipeline.yaml", run=True):
    """The config that was written, after ExampleGen has read all rows with it."""
    Path("said.txt").write_text(write_config([str(path) for path in data], label, config))
    if run:
        run_step(ExampleGen, config, Path.cwd() / "steps")
    return YAML(typ="safe", pure=True).load(Path(config))


def kinds(config):
    return {feature.get("column", name): feature["kind"] for name, feature in config["features"].items()}


def comments():
    return " ".join(Path("pipeline.yaml").read_text().replace("#", "").split())


def is_said(*texts):
    """In the config's comments, and on the terminal."""
    return all(text in comments() and text in Path("said.txt").read_text() for text in texts)


def test_kinds_and_reasons():
    columns = TABLE | {
        "row": range(100, 100 + ROWS),
        "ticketId": [7919 * i for i in range(ROWS)],
        "hash": [f"ab{i * 977:x}z" for i in range(ROWS)],
        "same": ["x"] * ROWS,
        "blank": [""] * ROWS,
        "day": [f"2024-01-{i % 28 + 1:02d}" for i in range(ROWS)],
        "city": ["New York", "San Francisco", "", "Rome"] * 15,
        "area": ["01234", "99501"] * 30,
        "flag": ["true", "false"] * 30,
        "vector": [f"[{i}, 0.5]" for i in range(ROWS)],
        "ragged": [str([1] * (i % 3 + 1)) for i in range(ROWS)],
        "grouped": ["1,234", "5"] * 30,
        "huge": ["1e40", "5"] * 30,
        "chinese": [f"我的卡还没有到{i}" for i in range(ROWS)],
    }
    config = init(write_csv("rows.csv", columns), label="y")
    assert kinds(config) == {
        **dict.fromkeys(["body", "chinese"], "text"),
        **dict.fromkeys(["price", "flag", "vector", "grouped"], "dense"),
        **dict.fromkeys(["city", "area"], "category"),
        "day": "datetime",
    }
    assert config["features"]["chinese"]["analyzer"] == "char"
    assert (config["label"], config["split"]) == ("y", {"train": 0.8, "eval": 0.2})
    reasons = {"same": "it is constant", "blank": "it is empty"}
    for name, reason in reasons.items():
        assert f'Left out "{name}": {reason}' in comments()
    assert config["keep"] == ["row", "ticketId", "hash"]


def test_dates_get_their_formats():
    times = pd.Series(pd.date_range("2009-05-01 03:17:40", periods=ROWS, freq="103h"))
    formats = ["%d/%b/%y %H:%M", "%a %b %d %H:%M:%S %Z %Y", "%a %b %d %H:%M:%S PDT %Y", "%m/%d/%Y %I:%M %p"]
    formats += ["%d.%m.%Y", "%B %d, %Y", "%d/%m/%y", "%Y/%m/%d %H:%M:%S.%f %z"]
    columns = {f"c{i}": times.dt.tz_localize("UTC").dt.strftime(own) for i, own in enumerate(formats)}
    seconds = times.astype("int64") // 10**9
    columns |= {
        "iso": times.astype(str).where(times.dt.day > 1, ""),
        "created_at": seconds,
        "tsMs": seconds * 1000,
    }
    columns |= {"bytes": seconds, "trip_time": range(0, 7 * ROWS, 7)}
    columns |= {"either": [f"0{i % 9 + 1}/1{i % 3}/2020" for i in range(ROWS)]}
    columns |= {"broken": ["2021-02-28", "2021-02-30"] * 30}
    features = init(write_csv("rows.csv", columns))["features"]
    found = {name: own.get("format") for name, own in features.items() if own["kind"] == "datetime"}
    assert list(found.values()) == [*formats, None, "unix", "unix_ms"]
    assert (features["iso"]["missing"], "hour" in features["c4"]["parts"]) == ("median", False)
    assert [features[name]["kind"] for name in ("bytes", "trip_time")] == ["dense", "dense"]
    assert 'day and month could be swapped. Add it as {kind: datetime, format: "%d/%m/%Y"} or' in comments()
    assert 'Left out "broken": it holds dates, but many, such as "2021-02-30", fit no' in comments()


def test_categories_get_their_options():
    random, rows = np.random.default_rng(0), 9000
    genres = [f"Genre{letter}" for letter in "abcdefghijklmnopqrst"]
    columns = {
        "version": random.choice(["3.2.1", "3.3", "2.10.2"], rows),
        "address": [f"10.0.0.{n}" for n in random.integers(0, 50, rows)],
        "genres": ["|".join(random.choice(genres, n)) for n in random.integers(1, 4, rows)],
        "place": random.choice(["Paris, Texas", "Paris, France", "Austin, Texas"], rows),
        "seller": [f"s{n}" for n in random.zipf(1.2, rows)],
        "buyer": [f"b{n // 2}" for n in range(rows)],
    }
    features = init(write_csv("rows.csv", columns))["features"]
    assert {name: own.pop("kind") for name, own in features.items()} == dict.fromkeys(columns, "category")
    assert {name: own for name, own in features.items() if own} == {
        "genres": {"separator": "|"},
        "seller": {"min_frequency": 5},
        "buyer": {"hash_buckets": 32768},
    }


def test_vowel_signs_and_long_texts():
    texts = {
        "hindi": "मेरा कार्ड नहीं आया",
        "tamil": "என் அட்டை வரவில்லை",
        "arabic": "لَمْ تَصِلْ بِطَاقَتِي",
        "long": "word " * 299,
    }
    features = init(write_csv("rows.csv", {n: [f"{t} {i}" for i in range(ROWS)] for n, t in texts.items()}))[
        "features"
    ]
    assert [own.get("analyzer") for own in features.values()] == [None] * 4
    assert "about 300 words a row" in comments()


@pytest.mark.parametrize(
    ("values", "kind"), [([-1, 1], "category"), ([1, 2, 3], "category"), ([0, 1], None), ([1, 70], None)]
)
def test_classes_that_do_not_count_from_0_get_ids(values, kind):
    config = init(write_csv("rows.csv", TABLE | {"y": values * (ROWS // len(values))}), label="y")
    assert (config["label"], kinds(config).get("y")) == ("y", kind)


def test_what_comes_late_is_seen():
    rows = 150_000
    amounts = [str(i % 50) for i in range(rows - 1)]
    columns = {
        "gap": [*amounts, ""],
        "word": [*amounts, "oops"],
        "thousands": [*amounts, "1,234.5"],
        "sorted": ["a"] * (rows - 1) + ["b"],
        "clean": [*amounts, "1"],
    }
    features = init(write_csv("rows.csv", columns))["features"]
    missing = {name: feature.get("missing") for name, feature in features.items()}
    assert missing == {"gap": "mean", "word": "mean", "thousands": "mean", "sorted": None, "clean": "mean"}
    assert "rows.csv, line 150001" in comments()


def test_any_header_and_path_survives():
    headers = [
        "a/b",
        "a$b",
        "a b",
        "no",
        "null",
        "1",
        "1.5",
        "#x: [y]",
        "'\"",
        "é\x1b\u2028😀",
        "x" * 300,
        "Y_",
        "...",
    ]
    Path("~data [1]").mkdir()
    path = write_csv("~data [1]/a*b?.csv", dict.fromkeys(headers, TABLE["price"]) | {"y/": TABLE["y"]})
    write_csv("~data [1]/aXbY.csv", {"other": [1]})
    config = init(Path(path).absolute(), label="y/")
    assert kinds(config) == dict.fromkeys(headers, "dense") | {"y/": "category"}
    assert config["features"][config["label"]]["column"] == "y/"
    assert config["input"] == "./~data [[]1]/a[*]b[?].csv"


def test_paths_start_at_the_config():
    assert init(write_csv("rows.csv", TABLE), config="deep/er/p.yaml")["input"] == "../../rows.csv"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("test.csv train.csv", {"train": "train.csv", "eval": "test.csv"}),
        (
            "aTrain.csv a_dev.csv a.test.csv",
            {"train": "aTrain.csv", "eval": "a_dev.csv", "test": "a.test.csv"},
        ),
        ("train/0.csv train/1.csv val/0.csv", {"train": ["train/0.csv", "train/1.csv"], "eval": "val/0.csv"}),
        ("contest.csv test.csv", {"train": "contest.csv", "eval": "test.csv"}),
        ("train.csv extra.csv", {"train": "train.csv", "extra": "extra.csv"}),
        ("test/restraint.csv test/latest.csv", ["test/restraint.csv", "test/latest.csv"]),
        ("test.csv", "test.csv"),
    ],
)
def test_splits_come_from_names(names, expected):
    for name in names.split():
        Path(name).parent.mkdir(exist_ok=True)
        write_csv(name, TABLE)
    config = init(*names.split(), run=False)
    assert config["input"] == expected
    assert ("split" in config) == (not isinstance(expected, dict))


def test_a_column_that_one_file_lacks_is_left_out():
    config = init(write_csv("train.csv", TABLE | {"more": TABLE["price"]}), write_csv("test.csv", TABLE))
    assert "more" not in config["features"] and 'test.csv has no column "more"' in comments()


@pytest.mark.parametrize("name", ["a.tsv.gz", "a.jsonl", "a.parquet", "a.feather", "a.tfrecord"])
def test_tables_of_every_format(name):
    table = pd.DataFrame(TABLE)
    expected = {"body": "text", "price": "dense"}
    if name == "a.tsv.gz":
        table.to_csv(name, sep="\t")
    elif name == "a.tfrecord":
        import tensorflow as tf

        with tf.io.TFRecordWriter(name) as writer:
            for body, price, y in table.itertuples(index=False):
                example = tf.train.Example()
                example.features.feature["body"].bytes_list.value.append(body.encode())
                example.features.feature["price"].float_list.value.append(price)
                example.features.feature["y"].bytes_list.value.append(y.encode())
                writer.write(example.SerializeToString())
    else:
        table["tags"], table["nested"] = [["a", "b"], [], ["c"]] * 20, [{"k": 1}] * ROWS
        expected["tags"] = "category"
        if name == "a.jsonl":
            table.to_json(name, orient="records", lines=True)
        else:
            getattr(table, f"to_{name[2:]}")(name)
    assert kinds(init(name, label="y")) == expected


def test_lists_and_mixed_types():
    rows = [
        {"none": [], "grid": [[1, 2], [3, i]], "ragged": [1] * (i % 3), "mixed": i % 5 if i % 9 else "x"}
        | {"rare": 5 if i == 7 else None, "nested": [["a"], ["b"]], "nulls": [None]}
        for i in range(ROWS)
    ]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert kinds(init("a.jsonl")) == dict.fromkeys(["grid", "mixed", "rare"], "dense")


def test_matrices_of_every_format():
    matrix, labels = scipy.sparse.random(ROWS, 9, 0.3, "csr", random_state=0), np.arange(ROWS) % 2
    dump_svmlight_file(matrix, labels, "a.svm", query_id=np.arange(ROWS) // 5)
    scipy.io.mmwrite("a.mtx", matrix)
    np.save("a.npy", matrix.toarray())
    for split in ("train", "test"):
        scipy.sparse.save_npz(f"X_{split}.npz", matrix)
        np.save(f"y_{split}.npy", labels)
    svmlight = init("a.svm", config="1.yaml")
    assert (kinds(svmlight), svmlight["label"]) == ({"matrix": "sparse"}, "label")
    assert kinds(init("a.mtx", config="2.yaml")) == {"matrix": "sparse"}
    assert kinds(init("a.npy", config="3.yaml")) == {"matrix": "dense"}
    paired = init("X_*.npz", "y_*.npy", label="y")
    assert (kinds(paired), paired["input"]["eval"]) == (
        {"X": "sparse"},
        {"X": "X_test.npz", "y": "y_test.npy"},
    )


def test_a_folder_of_texts_by_split_and_label():
    for i, body in enumerate(TABLE["body"]):
        path = Path("corpus", "train" if i % 5 else "test", TABLE["y"][i], f"{i}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(body)
    config = init("corpus")
    assert config["input"] == {"train": "corpus/train", "eval": "corpus/test"}
    assert (kinds(config), config["label"]) == ({"text": "text"}, "label")


def test_images_get_their_shape():
    from PIL import Image

    for i in range(3):
        Image.new("RGB", (5, 4), (i, 0, 0)).save(f"{i}.png")
    config = init(
        write_csv("rows.csv", {"photo": ["0.png", "1.png", "2.png"], "gone": ["0.png", "1.png", "9.png"]})
    )
    assert config["features"] == {"photo": {"kind": "image", "shape": [4, 5, 3]}}


def test_many_numbers_become_one_vector():
    columns = {f"p{i}": TABLE["price"] for i in range(40)}
    assert init(write_csv("rows.csv", columns))["features"]["numbers"]["column"] == list(columns)


@pytest.mark.parametrize("rows", [1, 3, 19, 20])
def test_few_rows(rows):
    config = init(write_csv("rows.csv", {name: cells[:rows] for name, cells in TABLE.items()}), label="y")
    assert ("split" in config) == (rows == 20)


@pytest.mark.parametrize(
    ("columns", "label", "said"),
    [
        (TABLE, "prize", 'Did you mean "price"'),
        (TABLE | {"y": [""] * ROWS}, "y", "no rows that have a label"),
        ({"same": [1] * ROWS, "y": TABLE["y"]}, "y", "(?s)no column can be a feature.*constant"),
        ({"body": []}, None, "has no rows"),
    ],
)
def test_no_config_is_written_that_would_fail(columns, label, said):
    with pytest.raises(SparsefxError, match=said):
        init(write_csv("rows.csv", columns), label=label)
    assert not Path("pipeline.yaml").exists()


def test_the_command_advises_on_the_label_and_overwrites_nothing():
    first = command("init", write_csv("rows.csv", TABLE))
    assert first.returncode == 0 and "--label COLUMN" in first.stdout and 'could be one: "y"' in first.stdout
    before = Path("pipeline.yaml").read_text()
    Path("link.yaml").symlink_to("nowhere")
    for config in ("pipeline.yaml", "link.yaml"):
        again = command("init", "rows.csv", "--label", "y", "--config", config)
        assert again.returncode == 2 and "exists already" in again.stderr
    assert Path("pipeline.yaml").read_text() == before and not Path("nowhere").exists()


def test_editors_find_the_schema():
    init(write_csv("rows.csv", TABLE), run=False)
    named = Path("pipeline.yaml").read_text().split("\n")[0].partition("$schema=file://")[2]
    assert json.loads(Path(urllib.parse.unquote(named)).read_text()) == json.loads(
        command("init", "--schema").stdout
    )


def test_real_data(real_data):
    banking = init(real_data / "banking77", config="1.yaml", run=False)
    assert kinds(banking) == {"text": "text", "category": "category"} and list(banking["input"]) == [
        "train",
        "eval",
    ]
    wordnet = kinds(init(real_data / "wordnet" / "glosses.csv.gz", run=False))
    assert list(wordnet.values()) == ["text", "category", "category", "dense", "dense"]


def test_the_tickets_need_no_edit(real_data):
    config = init(real_data / "tickets" / "hadoop_bugs.csv.gz", label="Priority")
    assert kinds(config) == {
        **dict.fromkeys(["Summary", "Description"], "text"),
        **dict.fromkeys(["Created", "Resolved"], "datetime"),
        **dict.fromkeys(["Status", "Resolution", "Affects Version/s"], "category"),
    }
    assert config["keep"] == ["Issue id"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "label"),
    [("banking77", "category"), ("wordnet/glosses.csv.gz", "lexfile"), ("tickets", "Priority")],
)
def test_real_data_runs_as_it_is(real_data, data, label):
    for arguments in (
        ["init", real_data / data, "--label", label],
        ["run", "pipeline.yaml"],
        ["inspect", "out"],
    ):
        done = command(*arguments)
        assert done.returncode == 0, done.stderr
    assert "drift" not in done.stdout


def test_init_knows_which_rows_of_several_files_will_be_train():
    for day in range(2):
        rare = {
            f"c{at}": [7 if ROWS * day + row == at else "" for row in range(ROWS)] for at in range(0, 120, 4)
        }
        write_csv(f"day{day}.csv", TABLE | {"row": range(ROWS * day, ROWS * day + ROWS)} | rare)
    config = init("day0.csv", "day1.csv", label="y")
    assert config.pop("split_by") == "body"
    outputs, _ = run_step(ExampleGen, config | {"features": {"row": {"kind": "dense"}}}, Path.cwd() / "rows")
    train = {f"c{row['row'][0]}" for row in read_examples(outputs["examples"])}
    sources = {"train": [str(Path(name).absolute()) for name in config["input"]]}
    scanned = scan(sources, ReadOptions(), list(rare), None, RowKeys.of(sources["train"]))
    assert {
        column.name for column in scanned.columns.values() if column.filled_in_train
    } == train & rare.keys()
