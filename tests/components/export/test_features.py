"""`features_from_sklearn` and `load_matrix`. The oracle is the ColumnTransformer itself."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from sparsefx.components import load_matrix
from sparsefx.pipeline import apply, features_from_sklearn, run
from sparsefx.schemas import SparsefxError
from tests.components.export.pipelines import Maker, table
from tests.support import as_array

pytestmark = pytest.mark.filterwarnings("ignore")

KINDS = ["shop", "side", "zone", "size", "paid"]


def random_transformer(seed):
    maker = Maker(seed)

    def encoder():
        rare = maker.choice([{}, {"min_frequency": 8}, {"max_categories": 3}, {"max_categories": 1}])
        if maker.random() < 0.25:
            return OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1, **rare
            )
        unknown = maker.choice(["ignore", "infrequent_if_exist"])
        drop = maker.choice([None, "first", "if_binary"])
        return OneHotEncoder(handle_unknown=unknown, drop=drop, sparse_output=False, **rare)

    def scaler():
        return maker.choice(
            [
                StandardScaler(with_mean=maker.flip(), with_std=maker.flip()),
                MinMaxScaler((-1, 2), clip=maker.flip()),
                RobustScaler(with_centering=maker.flip()),
                MaxAbsScaler(),
            ]
        )

    def imputer():
        return SimpleImputer(
            strategy=maker.choice(["mean", "median", "constant"]), add_indicator=maker.flip()
        )

    words = [
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
        make_pipeline(CountVectorizer(max_features=9), TfidfTransformer(norm="l1")),
        make_pipeline(HashingVectorizer(n_features=16, alternate_sign=False, norm=None), TfidfTransformer()),
        HashingVectorizer(n_features=8, binary=True),
    ]
    filling = SimpleImputer(strategy=maker.choice(["constant", "most_frequent"]))
    parts = [
        ("words", words[seed % 4], "the text"),
        *((f"kind {name}", encoder(), [name]) for name in KINDS[1:]),
        ("two", encoder(), ["shop", "size"]),
        ("filled", make_pipeline(filling, encoder()), ["shop", "side"]),
        ("amounts", make_pipeline(SimpleImputer(), scaler(), scaler()), ["fare", "void", "time"]),
        ("late", make_pipeline(StandardScaler(), imputer()), ["fare"]),
        ("bins", make_pipeline(SimpleImputer(strategy="median"), maker.bins()), ["fare", "gain"]),
    ]
    maker.shuffle(parts)
    nested = (
        "nested",
        ColumnTransformer([("time", maker.bins(), [0])], remainder="passthrough"),
        slice(7, 9),
    )
    return ColumnTransformer([*parts, nested], transformer_weights={"amounts": 0.5}, sparse_threshold=0)


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else np.asarray(matrix, float)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 12))])
def test_a_random_transformer_gives_the_same_matrix_stored_and_served(seed, tmp_path):
    """It runs on other rows than it was fitted on, so nothing may be fitted anew."""
    fitted, new = table(seed, 80), table(seed + 1, 60, unseen=True)
    for rows in (fitted, new):
        rows["fare"] = rows["fare"].round(2)
    transformer = random_transformer(seed).fit(fitted)
    new.to_csv(tmp_path / "new.csv", index=False, na_rep="NA" if seed % 2 else "")
    config = {"input": str(tmp_path / "new.csv"), "features": features_from_sklearn(transformer)}
    result = run(config, tmp_path / "out")
    wanted, found = dense(transformer.transform(new)), load_matrix(result.out)
    np.testing.assert_allclose(found.X.toarray(), wanted, 1e-5, 1e-5)
    assert len(set(found.feature_names)) == wanted.shape[1] and found.y is None and found.weights is None

    request = {}
    for name, form in result.manifest["serving"]["inputs"].items():
        cells = new[name].fillna("").astype(str) if form["dtype"] == "string" else new[name]
        request[name] = tf.constant(cells.tolist(), form["dtype"])
    model = tf.saved_model.load(f"{result.out}/serving")
    served = model.transform(request)
    columns = [dense(as_array(served[name])).reshape(len(new), -1) for name in config["features"]]
    np.testing.assert_allclose(np.hstack(columns), wanted, 1e-5, 1e-5)


def test_an_edge_that_is_a_hair_above_a_value_and_what_the_transformer_refuses(tmp_path):
    rows = pd.DataFrame({"x": [0, 0.1, 0.3, 0.7, 1], "a/b": list("aabbc")})
    steps = (KBinsDiscretizer(10, strategy="uniform"), ["x"]), (OneHotEncoder(), ["a/b"])
    transformer = make_column_transformer(*steps).fit(rows)
    assert transformer.transformers_[0][1].bin_edges_[0][3] > 0.3
    features = features_from_sklearn(transformer)
    assert features["a_b"] == {
        "kind": "category",
        "column": "a/b",
        "vocabulary": ["a", "b", "c"],
        "unseen": "error",
        "output": "one_hot",
    }
    out = run({"input": rows, "features": json.loads(json.dumps(features))}, tmp_path / "out").out
    assert (load_matrix(out).X.toarray() == dense(transformer.transform(rows))).all()

    model = tf.saved_model.load(f"{out}/serving")
    for x, value, message in [
        (0.5, "d", 'column "a/b" holds "d", which feature "a_b" has no id for'),
        (np.nan, "a", 'column "x" is empty.\n.*--read bad_rows=skip'),
    ]:
        with pytest.raises(SparsefxError, match=message):
            apply(out, {"x": [x], "a/b": [value]}, tmp_path / "new")
        with pytest.raises(tf.errors.InvalidArgumentError, match="no id for a value|not finite"):
            model.transform({"x": [x], "a/b": [value]})


def on(column, *steps, **options):
    return lambda rows: ColumnTransformer([("part", make_pipeline(*steps), column)], **options).fit(rows)


@pytest.mark.parametrize(
    "make, message",
    [
        (
            on("the text", CountVectorizer(), TruncatedSVD()),
            'TruncatedSVD at "part__truncatedsvd" cannot become',
        ),
        (on("the text", CountVectorizer(), MaxAbsScaler()), "it follows CountVectorizer at"),
        (on("the text", HashingVectorizer()), "alternate_sign=False"),
        (on("the text", TfidfVectorizer(), TfidfTransformer()), "plain counts"),
        (on(["gain"], StandardScaler(), KBinsDiscretizer()), "it follows a scaler"),
        (on(["zone"], SimpleImputer(missing_values=0)), 'it fills "0"'),
        (on(["shop"], SimpleImputer(strategy="constant")), "filled with text"),
        (on(["shop"], OrdinalEncoder()), "do not count up from 0"),
        (on(["void"], StandardScaler()), "had no number"),
        (on(["side"], OneHotEncoder(), transformer_weights={"part": 2}), "takes a weight"),
        (lambda rows: make_pipeline(Ridge()).fit(rows[["gain"]], rows["zone"]), r"pipeline\[:-1\]"),
        (lambda rows: StandardScaler().fit([[1.0]]), "no names of columns"),
        (lambda rows: make_column_transformer((StandardScaler(), ["gain"])), "Fit a ColumnTransformer"),
    ],
)
def test_what_no_feature_repeats_is_refused_by_name_and_place(make, message):
    with pytest.raises(SparsefxError, match=message):
        features_from_sklearn(make(table(0, 40)))


def test_a_matrix_has_its_names_labels_and_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsefx.components.records.parquet.GROUP_ROWS", 2)
    (tmp_path / "vectors.txt").write_text("fig 1 2\nkiwi 3 4\n")
    rows = {
        "text": ["fig fig kiwi", "", "kiwi"],
        "team": ["b", "a", ""],
        "big": [2**40 + 1, 0, -5],
        "age": [10, None, 50],
        "day": ["2024-01-01", "2024-01-02", "2024-01-03"],
        "tags": [["x"], [], ["x", "y"]],
        "y": ["no", "yes", "no"],
        "w": [1, 0.5, 2],
    }
    vectors = {"vectors": str(tmp_path / "vectors.txt"), "combiner": "none", "max_length": 3}
    features = {
        "text": {"kind": "text"},
        "team": {"kind": "category"},
        "big": {"kind": "dense", "dtype": "int64"},
        "age": {"kind": "bucket", "boundaries": [30]},
        "day": {"kind": "datetime", "parts": ["day", "weekday"]},
        "ids": {"kind": "embedding", "column": "text", **vectors},
    }
    config = {"input": rows, "features": features, "label": ["y", "tags"], "weight": "w"}
    found = load_matrix(run(config, tmp_path / "out").out)
    named = [
        {found.feature_names[i]: v for i, v in zip(row.indices, row.data, strict=True)} for row in found.X
    ]
    assert named == [
        {"text=fig": 2, "text=kiwi": 1, "team=b": 1, "big": 2**40 + 1, "age=-inf to 30": 1, "day=day": 1}
        | {"ids=fig": 2, "ids=kiwi": 1},
        {"team=a": 1, "age=(empty)": 1, "day=day": 2, "day=weekday": 1},
        {"text=kiwi": 1, "team=(unseen)": 1, "big": -5, "age=30 to inf": 1, "day=day": 3, "day=weekday": 2}
        | {"ids=kiwi": 1},
    ]
    assert isinstance(found.X, scipy.sparse.csr_matrix) and found.X.indices.dtype == np.int32
    assert (found.y["y"].tolist(), found.weights.tolist()) == ([0, 1, 0], [1, 0.5, 2])
    assert found.y["tags"].toarray().tolist() == [[1, 0], [0, 0], [1, 1]]
