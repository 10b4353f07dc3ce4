import json

import jsonschema
import pytest

from sparsefx.components.config.json_schema import SCHEMA_FILE, generate_schema
from sparsefx.components.config.loading import load_config
from sparsefx.schemas import SparsefxError

SCHEMA = json.loads(SCHEMA_FILE.read_text())
BASE = {"input": "a.csv", "features": {"text": {"kind": "text"}}}


def feature(**options):
    return {"features": {"x": options}}


def test_the_file_is_current_and_described():
    assert generate_schema() == SCHEMA, "run `python -m sparsefx.components.config.json_schema`"
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for part in (SCHEMA, *SCHEMA["$defs"].values()):
        assert [key for key, value in part["properties"].items() if not value.get("description")] == []


@pytest.mark.parametrize(
    "change",
    [
        {"input": {"train": ["a.csv"], "eval": {"table": "b.csv", "bow": "X.npz"}}, "label": ["a", "b"]},
        {"split": {"train": 0.8, "eval": 0.2}, "seed": 3, "read": {"format": "tsv", "decimal": ","}},
        {"episodes": {"task": "y", "ways": 5, "train_samples": 5, "val_samples": 5, "count": {"train": 9}}},
        {"means": {"by": "y", "features": ["text"], "encoder": {"top_k": 8}}, "preprocessing_fn": "a.py:f"},
        feature(kind="text", ngram_range=[1, 2], min_df=2, max_df=0.5, stop_words=["a"], weighting="bm25"),
        feature(kind="dense", column=["a", "b"], missing=0, scale="log1p"),
        feature(kind="sparse", width=10),
        feature(kind="category"),
        feature(kind="embedding", vectors="v.txt", combiner="none", max_length=4),
        feature(kind="image", shape=[8, 8, 3]),
    ],
)
def test_good_configs_pass(change):
    load_config(BASE | change)
    jsonschema.validate(BASE | change, SCHEMA)


@pytest.mark.parametrize(
    "change",
    [
        {"labels": "y"},
        {"label": 3},
        {"read": {"format": "xls"}},
        {"episodes": {"task": "y"}},
        {"means": {"by": "y", "features": ["text"], "encoder": {}}},
        {"features": {"a/b": {"kind": "text"}}},
        feature(column="x"),
        feature(kind="txt"),
        feature(kind="text", scale="z_score"),
        feature(kind="text", ngram_range=[1, 2, 3]),
        feature(kind="dense", scale="zscore"),
        feature(kind="embedding"),
    ],
)
def test_bad_configs_fail(change):
    with pytest.raises(SparsefxError):
        load_config(BASE | change)
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(BASE | change)
