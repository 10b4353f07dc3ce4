"""Columns that are no features: kept ones, the weight, the one that splits, and those of a computed label."""

import datetime
import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from sparsefx.components import load_columns, load_dataset, load_vocabulary
from sparsefx.components.steps.example_gen.step import ExampleGen
from sparsefx.pipeline import apply, run
from sparsefx.schemas import SparsefxError, SparsefxWarning, load_specs
from tests.support import read_all, run_step, write_csv

ROWS = {
    "id": ["007", "8", "9", "10", "11", "12"],
    "number": [9_007_199_254_740_993, 2, "", 4, 5, 6],
    "note": ["=1+1", "", "a\nb", "é", "NA", "x"],
    "created": [
        "31/Dec/23 23:59",
        "01/Jan/24 00:00",
        "05/May/23 08:00",
        "01/Jun/24 12:00",
        "02/Feb/22 01:00",
        "01/Mar/24 09:30",
    ],
    "importance": [1, 0, 2.5, 1, 3, 1],
    "fare": [10, 20, 30, 40, 50.5, 60],
    "tips": ["3 $", "1 $", "7 $", "0 $", "9 $", "20 $"],
    "miles": [1, "", "", 4, 7, 2],
    "company": ["b", "a", "", "c", "b", "b"],
}
TRAIN, EVAL = [0, 2, 4], [1, 5]

# As a module for stock TFX has it.
MODULE = """
import tensorflow as tf
import tensorflow_transform as tft


def filled(x):
    if not isinstance(x, tf.sparse.SparseTensor):
        return x
    return tf.squeeze(tf.sparse.to_dense(tf.SparseTensor(x.indices, x.values, [x.dense_shape[0], 1])), axis=1)


def preprocessing_fn(inputs):
    tips = tf.strings.to_number(tf.strings.regex_replace(inputs["tips"], " .", ""))
    return {
        "miles_xf": tft.scale_by_min_max(filled(inputs["miles"])),
        "company_xf": tft.compute_and_apply_vocabulary(
            filled(inputs["company"]), num_oov_buckets=2, vocab_filename="companies"
        ),
        "fare_xf": tft.bucketize(inputs["fare"], 2),
        "renamed": inputs["shop"],
        "shop": inputs["shop"] + 1,
        "big_tip": tf.cast(tips > 0.2 * inputs["fare"], tf.int64),
        "tips": tips,
    }
"""
CONFIG = """
input: rows.csv
split_at: {column: created, test: 2024-06-01, eval: "2024-01-01"}
keep: [id, number, note, fare]
weight: importance
features:
  created: {kind: datetime, format: "%d/%b/%y %H:%M"}
  fare: {kind: raw}
  tips: {kind: raw}
  miles: {kind: raw, sparse: true}
  company: {kind: raw}
  shop: {kind: category, column: company}
label: [big_tip, tips]
preprocessing_fn: module.py:preprocessing_fn
"""


@pytest.fixture(scope="module", params=["direct", pytest.param("tfx", marks=pytest.mark.slow)])
def fitted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    write_csv(folder / "rows.csv", ROWS)
    (folder / "module.py").write_text(MODULE)
    (folder / "pipeline.yaml").write_text(CONFIG)
    with warnings.catch_warnings(action="ignore"):
        return run(folder / "pipeline.yaml", folder / "out", orchestrator=request.param)


def test_a_split_starts_at_its_date_and_kept_columns_are_unchanged(fitted):
    for split, rows in {"train": TRAIN, "eval": EVAL, "test": [3]}.items():
        kept = load_columns(fitted.out, split).astype(object).where(lambda table: table.notna(), "")
        assert kept.to_dict("list") == {
            name: [ROWS[name][row] for row in rows] for name in ("id", "number", "note", "fare")
        }
    assert pd.read_parquet(fitted.out / "columns" / "Split-eval")["id"].tolist() == ["8", "12"]


def test_a_stock_function_computes_the_label_and_the_weight_comes_third(fitted):
    ((features, labels, weights),) = load_dataset(fitted.out, batch_size=9)
    assert labels["big_tip"].numpy().tolist() == [1, 1, 0] and labels["tips"].numpy().tolist() == [3, 7, 9]
    assert (weights.dtype, weights.numpy().tolist()) == (tf.float32, [1, 2.5, 3])
    assert sorted(features) == ["company_xf", "fare_xf", "miles_xf", "renamed", "shop"]
    np.testing.assert_allclose(features["miles_xf"], [1 / 7, 0, 1], 1e-6)


def test_the_sizes_of_a_functions_ids_travel_with_the_specs(fitted):
    specs = load_specs(fitted.out)
    assert load_vocabulary(fitted.out, "companies") == ["b"]
    sizes = {"company_xf": 3, "fare_xf": 2, "miles_xf": None, "renamed": 2, "shop": None}
    assert {name: spec.ids for name, spec in specs.features.items()} == sizes
    assert (specs.labels.big_tip.ids, specs.labels.tips.ids, specs.weight.dtype) == (2, None, tf.float32)


def test_serving_asks_only_for_what_the_features_need(fitted):
    assert sorted(fitted.manifest["serving"]["inputs"]) == ["company", "fare", "miles"]
    columns = {"company": ["b", "", "b"], "fare": [10.0, 30, 50.5], "miles": [1, -(2**63), 7]}
    serving = tf.saved_model.load(str(fitted.out / "serving"))
    ((stored, _, _),) = load_dataset(fitted.out, batch_size=9)
    assert {name: own.numpy().tolist() for name, own in serving.transform(columns).items()} == {
        name: own.numpy().tolist() for name, own in stored.items()
    }


def test_new_data_needs_no_label_and_brings_its_own_kept_cells(fitted, tmp_path):
    new = {"id": [5, 6], "number": ["A1", "2"], "fare": [10, 20], "miles": [1, 2], "company": ["b", "z"]}
    with pytest.warns(SparsefxWarning, match='no column "note"'):
        out = apply(fitted.out, write_csv(tmp_path / "new.csv", new), tmp_path / "new").out
    assert isinstance(next(iter(load_dataset(out, "apply"))), dict)
    assert load_columns(out, "apply").to_dict("list") == {
        "id": ["5", "6"],
        "number": ["A1", "2"],
        "fare": [10, 20],
    }

    new |= {"tips": ["", "9 $"], "importance": ["", 4], "note": ["a", "b"]}
    with pytest.warns(SparsefxWarning, match="1 rows have no"):
        out = apply(fitted.out, write_csv(tmp_path / "new.csv", new), tmp_path / "new").out
    ((_, labels, weights),) = load_dataset(out, "apply", batch_size=9)
    assert (labels["big_tip"].numpy().tolist(), weights.numpy().tolist()) == ([-1, 1], [0, 4])
    np.testing.assert_array_equal(labels["tips"], [np.nan, 9])


def test_typed_columns_are_kept_in_their_types_and_raw_ones_pass_as_they_are(tmp_path):
    table = pa.table(
        {
            "at": pa.array([1, None, -5], pa.timestamp("ns", "Europe/Paris")),
            "day": [datetime.date(1969, 1, 2), datetime.date(2024, 2, 29), None],
            "flag": [True, False, True],
            "small": pa.array([0.7, 0.1, 0.9], pa.float32()),
            "tags": [["a"], None, []],
            "blob": [b"\xff", b"", b"a"],
            "code": ["1", "2", "3"],
        }
    )
    pq.write_table(table, tmp_path / "rows.parquet")
    features = {name: {"kind": "raw"} for name in ("flag", "small", "blob", "code")}
    features["week"] = {"kind": "datetime", "column": "code", "format": "%u", "parts": ["year"]}
    config = {"input": tmp_path / "rows.parquet", "keep": table.column_names, "features": features}
    with pytest.warns(SparsefxWarning, match='cannot repeat feature "week".*has %u'):
        out = run(config | {"split_at": {"column": "small", "eval": 0.7}}, tmp_path / "out").out
    pd.testing.assert_frame_equal(load_columns(out, "eval"), table.take([0, 2]).to_pandas())
    found = {name: own.tolist() for name, own in read_all(out, "eval").items() if name != "small"}
    assert found == {"flag": [1, 1], "blob": [b"\xff", b"a"], "code": [b"1", b"3"], "week": [[1900]] * 2}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"weight": "miles"}, "line 3.*is empty.*one `weight`"),
        ({"weight": "debt"}, "line 3.*holds -1.*0 or more"),
        ({"weight": "fare", "label": None}, "there is no `label`"),
        ({"keep": ["ident"]}, 'has no column "ident"'),
        ({"label": "big_tip"}, 'has no column "big_tip"'),
        ({"split_at": {"column": "fare", "eval": 99}}, 'split "eval" is empty'),
        ({"split_at": {"column": "miles", "eval": 3}}, "line 3.*is empty"),
        (
            {"split_at": {"column": "created", "eval": "2024-01-01"}},
            "no time in ISO 8601.*`format` of `split_at`",
        ),
        ({"split_at": {"column": "created", "eval": "1/1/24"}}, "no ISO date"),
        ({"split_at": {"column": "fare", "a": 20, "b": 20.0}}, "the same value"),
        ({"split_at": {"column": "fare", "../a": 20}}, "cannot name a split"),
        ({"split_at": {"column": "fare", "eval": 20}, "split": {"train": 1}}, "Drop one"),
        (
            {
                "features": {"fare": {"kind": "raw"}, "company": {"kind": "category", "vocabulary": ["a"]}},
                "label": "company",
            },
            "is empty",
        ),
        (
            {
                "features": {"fare": {"kind": "raw"}, "id": {"kind": "category", "vocabulary": ["007"]}},
                "label": "id",
            },
            'line 3.*"8".*`vocabulary` lacks',
        ),
    ],
)
def test_mistakes_are_named(keys, said, tmp_path):
    rows = write_csv(tmp_path / "rows.csv", ROWS | {"debt": [1, -1, 1, 1, 1, 1]})
    config = {"input": rows, "features": {"fare": {"kind": "dense"}}, "label": "id"} | keys
    with pytest.raises(SparsefxError, match=f"(?s){said}"):
        run_step(ExampleGen, config, tmp_path)


def test_a_row_that_cannot_be_split_is_a_bad_row(tmp_path):
    config = {"input": write_csv(tmp_path / "rows.csv", ROWS), "features": {"fare": {"kind": "dense"}}}
    config |= {"split_at": {"column": "miles", "eval": 3}, "read": {"bad_rows": "skip"}}
    folders, _ = run_step(ExampleGen, config, tmp_path)
    with open(f"{folders['examples']}/contents.json") as file:
        assert {name: own["rows"] for name, own in json.load(file)["splits"].items()} == {
            "train": 2,
            "eval": 2,
        }


def test_a_label_that_nothing_gives_is_named(tmp_path):
    config = {"input": {"x": [1, 2]}, "features": {"x": {"kind": "raw"}}, "label": "twise"}
    with pytest.raises(SparsefxError, match=r'(?s)no output of preprocessing_fn.*Did you mean "twice"'):
        run(
            config | {"preprocessing_fn": lambda own: {"x": own["x"], "twice": 2 * own["x"]}},
            tmp_path / "out",
        )
