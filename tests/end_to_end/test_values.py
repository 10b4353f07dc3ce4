"""One value gives one feature, whatever file, type or path it comes by."""

import json
import os
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from PIL import Image

from sparsefx.components import load_vocabulary
from sparsefx.components.features.context import Context, Inputs
from sparsefx.components.features.spellings import new_values
from sparsefx.components.io import files
from sparsefx.components.ops import Lookup, ParseNumerals
from sparsefx.components.records.examples import encode_examples
from sparsefx.components.steps.example_gen.step import ExampleGen
from sparsefx.pipeline import apply, run
from sparsefx.schemas import SparsefxError
from tests.support import as_array, assert_close, read_all, read_examples, run_step, write_csv

FORMS = ["csv", "jsonl", "parquet", "frame"]
WORDS = ["cat", "sat", "жук", "école", 'say "so",', "far\naway"]
CATEGORIES = ["rating", "rate", "floor", "member", "word", "tags", "numbers"]


def random_table(seed, folder, rows=40):
    random = np.random.default_rng(seed)

    def lists(values):
        return [random.choice(values, random.integers(0, 3)).tolist() for _ in range(rows)]

    for shade in range(3):
        Image.new("L", (2, 2), 100 * shade).save(folder / f"{shade}.png")
    return pd.DataFrame(
        {
            "text": [" ".join(random.choice(WORDS, random.integers(1, 5))) for _ in range(rows)],
            "count": random.integers(-5, 50, rows),
            "amount": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows).round(6)),
            "vector": random.normal(size=(rows, 2)).round(3).tolist(),
            "matrix": random.poisson(0.5, (rows, 4)).tolist(),
            "rating": random.choice([1.0, 1.5, 2.0, 10.0, -0.25], rows),
            "rate": random.choice([1e-5, 3e-7, 0.1], rows),
            "floor": random.choice([1, 2, 10, np.nan], rows),
            "member": random.random(rows) < 0.5,
            "word": random.choice(["007", "7", "true", "N 1.0"], rows),
            "tags": lists(["x", "y z", "ж"]),
            "numbers": lists([2, 10, 33]),
            "picture": [str(folder / f"{shade}.png") for shade in random.integers(0, 3, rows)],
            "label": random.choice(["yes", "no"], rows),
        }
    )


def in_each_form(table, folder):
    # As R and spreadsheets spell them.
    cells = table.assign(member=table["member"].map(str).str.upper(), rate=table["rate"].map("{:.7f}".format))
    cells.to_csv(folder / "table.csv", index=False)
    table.to_json(folder / "table.jsonl", orient="records", lines=True)
    table.to_parquet(folder / "table.parquet")
    return {form: table if form == "frame" else folder / f"table.{form}" for form in FORMS}


def request(table, specs, spell):
    columns = {}
    for name, spec in specs.items():
        cells = table[name].tolist()
        if isinstance(spec, tf.SparseTensorSpec):
            columns[name] = tf.sparse.from_dense(np.array(cells, np.float32))
        elif name == "picture":
            columns[name] = tf.constant([files.read_bytes(path) for path in cells])
        elif name in ("tags", "numbers"):
            columns[name] = tf.constant([[*map(spell, row), "", ""][:2] for row in cells])
        elif spec.dtype == tf.string:
            columns[name] = tf.constant([spell(cell) for cell in cells])
        else:
            empty = -(2**63) if spec.dtype == tf.int64 else np.nan
            columns[name] = tf.constant(np.nan_to_num(cells, nan=empty).astype(spec.dtype.name))
    return columns


def as_python(cell):
    return str(float(cell) if type(cell) is int else cell)


def as_json(cell):
    return cell if isinstance(cell, str) else json.dumps(cell)


@pytest.mark.parametrize(
    "fitted",
    [form if form == "csv" else pytest.param(form, marks=pytest.mark.slow) for form in FORMS],
)
def test_a_table_gives_the_same_features_in_every_form(tmp_path, fitted):
    table = random_table(FORMS.index(fitted), tmp_path)
    forms = in_each_form(table, tmp_path)
    known = ["cat", "sat", "жук", "say", "so", "far", "away"]
    (tmp_path / "vectors.txt").write_text("".join(f"{w} {len(w)} {i}\n" for i, w in enumerate(known)))
    features = {name: {"kind": "category"} for name in CATEGORIES} | {
        "text": {"kind": "text", "weighting": "tfidf"},
        "pooled": {"kind": "embedding", "column": "text", "vectors": tmp_path / "vectors.txt"},
        "count": {"kind": "dense", "scale": "z_score"},
        "amount": {"kind": "dense", "missing": "mean"},
        "vector": {"kind": "dense", "scale": "min_max"},
        "matrix": {"kind": "sparse", "weighting": "bm25"},
        "picture": {"kind": "image", "shape": [2, 2, 1]},
    }
    out = run({"input": forms.pop(fitted), "features": features, "label": "label"}, tmp_path / "out").out
    expected = read_all(out)
    for name in ("rating", "rate", "floor", "member", "word"):
        # The same rows share an id as share a value in pandas, and only an empty cell has none.
        assert (pd.factorize(expected[name])[0] == pd.factorize(table[name], use_na_sentinel=False)[0]).all()
        assert len(load_vocabulary(out, name)) == table[name].nunique()

    for form, data in forms.items():
        applied = read_all(apply(out, data, tmp_path / form).out, "apply")
        for name in expected:
            assert_close(applied[name], expected[name])

    serving = tf.saved_model.load(str(out / "serving"))
    (specs,), _ = serving.transform.concrete_functions[0].structured_input_signature
    for spell in (as_python, as_json):
        served = serving.transform(request(table, specs, spell))
        for name in features:
            assert_close(as_array(served[name]), expected[name])

    negative = table.assign(matrix=[[0, -1, 0, 0]] * len(table))
    with pytest.raises(SparsefxError, match="holds -1, and its weighting is for counts"):
        apply(out, negative, tmp_path / "negative")
    with pytest.raises(tf.errors.InvalidArgumentError, match="its weighting is for counts"):
        serving.transform(request(negative, specs, as_json))


def test_a_spelling_finds_its_value_alike_offline_and_in_a_graph():
    lookup = Lookup(
        pa.array(["007", "1,5", "2.0", "TRUE", "12e3", "1e-05", "0", "2.000"]), by_value=ParseNumerals()
    )
    found = {"1.50": 1, "2": 2, "2,00": 2, "true": 3, "0.00001": 5, "-0.0": 6, "1.0E-5": 5}
    found |= dict.fromkeys(["7", "02", "12000", "false", "1", "", "inf", "1,500", "2." + "0" * 40, "2\n"], -1)
    assert lookup.batch(pa.array(list(found))).tolist() == list(found.values())
    assert lookup.graph(tf.constant(list(found))).numpy().tolist() == list(found.values())


def test_spellings_merge_only_where_they_cannot_be_codes():
    context = Context("", "", Inputs({}))
    assert new_values(["1", "1.0", "1.5", "TRUE", "true"], context, "") == ["1", "1.5", "TRUE"]
    assert new_values(["250", "250.0", "V57"], context, "") == ["250", "250.0", "V57"]
    with pytest.warns(UserWarning, match='"3.1" and "3.10" get two ids'):
        assert new_values(["3.1", "3.10"], context, "") == ["3.1", "3.10"]


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    table = {"n": [1, 2, 3, 6], "class": ["a", "b"] * 2, "digit": [0, 1] * 2, "sign": [-1, 1] * 2}
    table |= {"price": [0.5] * 4, "scaled": [0, 10] * 2}
    features = {"n": {"kind": "dense", "scale": "z_score"}, "scaled": {"kind": "dense", "scale": "min_max"}}
    config = {"input": table, "features": features, "label": list(table)[1:]}
    config["preprocessing_fn"] = lambda x: x | {"twice": 2 * x["n"]}
    return run(config, tmp_path_factory.mktemp("labelled") / "out").out


def test_a_column_fitted_on_integers_takes_fractions(labelled, tmp_path):
    values = [1.5, -2.25, 3, 1e-3]
    out = apply(labelled, {"n": values}, tmp_path / "new").out
    scaled = (np.array(values) - 3) / np.std([1, 2, 3, 6])
    assert_close(read_all(out, "apply")["n"], scaled)
    assert_close(read_all(out, "apply")["twice"], 2 * scaled)
    assert_close(read_all(out, "apply", stage="raw")["n"], values)
    assert read_all(labelled, stage="raw")["n"].dtype == np.int64


def test_the_fit_stores_its_types_and_they_read_a_file_that_shows_no_decimal_mark(tmp_path):
    (tmp_path / "train.csv").write_text("x;day\n1,5;31.01.2024\n2,25;?\n")
    day = {"kind": "datetime", "format": "%d.%m.%Y", "parts": ["day"], "missing": 0}
    config = {"input": tmp_path / "train.csv", "features": {"x": {"kind": "dense"}, "day": day}}
    result = run(config, tmp_path / "out")
    x, day = (result.manifest["layouts"][name]["types"][name] for name in ("x", "day"))
    assert (x["kind"], x["decimal"], day["kind"], day["format"]) == ("number", ",", "time", "%d.%m.%Y")
    assert read_all(result.out)["day"].tolist() == [[31], [0]]
    for cell, value in {"1,125": 1.125, "1.5": 1.5, "3": 3}.items():
        (tmp_path / "new.tsv").write_text(f"x\tday\n{cell}\t\n")
        out = apply(result.out, tmp_path / "new.tsv", tmp_path / "new").out
        assert read_all(out, "apply")["x"].tolist() == [value]


def test_large_numbers_keep_their_spread_and_a_typed_time_its_zone(tmp_path):
    seconds = np.array([0, 10, np.nan, 20])
    table = pd.DataFrame({"whole": 1.7e9 + seconds, "half": 1.7e9 + 0.5 + seconds, "price": 0.1 + seconds})
    table["nanos"] = pd.array([None if n != n else (17 * 10**8 + int(n)) * 10**9 for n in seconds], "Int64")
    features = {name: {"kind": "dense", "scale": "z_score", "missing": "mean"} for name in table}
    table["when"] = pd.Timestamp("2024-01-05 20:00", tz="America/New_York")
    features |= {"when": {"kind": "datetime", "parts": ["weekday", "hour"]}}
    features |= {"plain": {"kind": "dense", "column": "more", "missing": 0}}
    result = run({"input": table.assign(more=table["half"]), "features": features}, tmp_path / "out")
    inputs = {name: form["dtype"] for name, form in result.manifest["serving"]["inputs"].items()}
    assert [inputs[name] for name in ("whole", "half", "price", "more")] == [
        "int64",
        "float64",
        *["float32"] * 2,
    ]

    times = ["2024-01-05T20:00:00-05:00", "2024-01-06T01:00:00Z", "", "2024-01-05 20:00"]
    cells = table.assign(more=0.0, when=times).iloc[[0, 1, 3]]
    columns = {name: cells[name].to_numpy(dtype.replace("string", "O")) for name, dtype in inputs.items()}
    serving = tf.saved_model.load(str(result.out / "serving"))
    served = serving.transform({name: tf.constant(column) for name, column in columns.items()})
    (examples,) = encode_examples(columns | {"half": columns["half"].astype(str).astype(object)})
    parsed = serving.signatures["serving_examples"](examples=tf.constant(examples.to_pylist()))
    stored = read_all(result.out)
    for name in ("whole", "half", "price", "nanos"):
        assert_close(stored[name], np.array([-1, 0, 0, 1]) * 2**0.5)
        assert_close(served[name].numpy(), stored[name][[0, 1, 3]])
        assert_close(parsed[name].numpy(), stored[name][[0, 1, 3]])
    assert stored["when"].tolist() == [[4, 20]] * 4
    assert served["when"].numpy().tolist() == [[4, 20]] * 3


@pytest.mark.parametrize("form", ["csv", "memory"])
def test_rows_without_a_label_are_unlabelled(labelled, tmp_path, form):
    def applied(table):
        data = write_csv(tmp_path / "new.csv", table) if form == "csv" else table
        return read_all(apply(labelled, data, tmp_path / "new").out, "apply")

    labels = {"class": "b", "digit": 1, "sign": -1, "price": 2.5, "scaled": 5}
    with pytest.warns(UserWarning) as warned:
        found = applied({"n": [3, 3]} | {name: [None, value] for name, value in labels.items()})
    assert sum("1 rows have none" in str(warning.message) for warning in warned) == 5
    expected = {"class": [-1, 1], "digit": [-1, 1], "sign": [-(2**63), -1], "price": [np.nan, 2.5]}
    np.testing.assert_equal({name: found[name] for name in labels}, expected | {"scaled": [np.nan, 0.5]})

    assert applied({"n": [3, 3]} | {name: [None, None] for name in labels}).keys() == {"n", "twice"}
    with pytest.raises(SparsefxError, match='holds "cheap", which is not a number'):
        applied({"n": [3, 3], "price": [None, "cheap"]})


def test_a_label_with_a_fill_gets_it_also_where_no_row_has_one(tmp_path):
    features = {"n": {"kind": "dense"}, "tip": {"kind": "dense", "missing": 0.25}}
    out = run(
        {"input": {"n": [1, 2], "tip": [0.5, None]}, "features": features, "label": "tip"}, tmp_path / "a"
    ).out
    new = apply(out, write_csv(tmp_path / "new.csv", {"n": [1], "tip": [""]}), tmp_path / "b").out
    assert read_all(new, "apply")["label"].tolist() == [0.25]


@pytest.mark.parametrize("form", FORMS)
def test_labels_beyond_int64_are_refused_unless_they_are_classes(tmp_path, form):
    table = pd.DataFrame({"n": [1, 2], "y": np.array([2**64 - 1, 2**64 - 2], np.uint64)})
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    table.to_parquet(tmp_path / "t.parquet")
    config = {"input": table if form == "frame" else tmp_path / f"t.{form}", "label": "y"}
    with pytest.raises(SparsefxError, match="18446744073709551615.*too large for a label"):
        run_step(ExampleGen, config | {"features": {"n": {"kind": "dense"}}}, tmp_path)
    features = {"n": {"kind": "dense"}, "y": {"kind": "category"}}
    outputs, _ = run_step(ExampleGen, config | {"features": features}, tmp_path)
    assert [row["y"] for row in read_examples(outputs["examples"])] == [[1], [0]]


def test_names_that_differ_in_case_work_or_are_refused_where_they_would_share_a_file(tmp_path, monkeypatch):
    config = {"input": {"Text": ["aa"], "text": ["bb"]}}
    config["features"] = {name: {"kind": "text"} for name in config["input"]}
    (tmp_path / "probe").touch()
    if not (tmp_path / "PROBE").exists():
        outputs, _ = run_step(ExampleGen, config, tmp_path)
        assert sorted(os.listdir(outputs["vocabulary"])) == ["Text.txt", "text.txt"]

    def ignoring_case(path):
        folder, name = os.path.split(path)
        return os.path.isdir(folder) and name.lower() in map(str.lower, os.listdir(folder))

    monkeypatch.setattr(files, "exists", ignoring_case)
    with pytest.raises(SparsefxError, match='"Text" and "text" are one name'):
        run_step(ExampleGen, config, tmp_path)


def test_the_cache_follows_the_working_folder(tmp_path, monkeypatch):
    config = {"input": {"p": ["a.png"]}, "features": {"p": {"kind": "image", "shape": [1, 1, 1]}}}
    for shade in (0, 255):
        (tmp_path / str(shade)).mkdir()
        monkeypatch.chdir(tmp_path / str(shade))
        Image.new("L", (1, 1), shade).save("a.png")
        with warnings.catch_warnings(action="ignore"):
            out = run(config, tmp_path / "out").out
        assert read_all(out)["p"].item() == shade / 255
