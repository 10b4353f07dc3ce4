"""A random table through the kinds for tables, against scikit-learn and pandas, as stored and as served."""

import dataclasses
import warnings

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MultiLabelBinarizer,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from sparsefx.components import load_vocabulary
from sparsefx.components.columns.arrays import ABSENT
from sparsefx.components.steps.example_gen import pieces
from sparsefx.components.steps.example_gen.step import ExampleGen
from sparsefx.pipeline import run
from sparsefx.schemas import SparsefxError, load_specs
from tests.support import as_array, assert_close, read_all, run_step

GENRES = ["Comedy", "Drama", "Film Noir", "Sci-Fi"]
PARTS = ["hour", "year", "month", "day", "day_of_year", "weekday", "minute"]
INDEX = {"fig": 1, "kiwi": 2, "Plum": 3}


def make_table(random, rows):
    def gappy(values, empty=np.nan):
        return np.where(random.random(rows) < 0.15, empty, values)

    seconds, zones = (
        random.integers(-3 * 10**9, 4 * 10**9, rows),
        random.choice(["Z", "+05:30", "-08:00"], rows),
    )
    return pd.DataFrame(
        {
            "team": gappy([f"t{n}é" for n in random.zipf(1.5, rows) % 40], ""),
            "floor": gappy(random.zipf(1.5, rows) % 30),
            "genres": ["| ".join(random.choice(GENRES, n)) for n in random.integers(0, 4, rows)],
            "fare": gappy(random.lognormal(2, 1, rows).round(2)),
            "age": random.integers(0, random.integers(5, 90), rows),
            "rate": random.integers(0, 11, rows) / 10,
            "when": np.char.add(np.datetime_as_string(seconds.astype("M8[s]")), zones),
            "unix": gappy(seconds),
            "subject": gappy(random.choice(["Fig kiwi", "plum"], rows), ""),
            "body": random.choice(["lime fig", "fig", ""], rows),
            "tokens": [
                random.choice(["New York", "a", "A", "the"], n).tolist() for n in random.integers(0, 4, rows)
            ],
            "ids": random.integers(3, 7, (rows, 3)).tolist(),
            "y": random.choice(["low", "high"], rows),
        }
    )


def make_features(random):
    category, least, most = {"kind": "category"}, int(random.integers(2, 9)), int(random.integers(2, 9))
    return {
        "frequent": category | {"column": "team", "min_frequency": least, "output": "one_hot"},
        "commonest": category | {"column": "floor", "max_categories": most, "min_frequency": 0.02},
        "own": category | {"column": "floor", "empty": "own"},
        "pinned": category | {"column": "team", "vocabulary": ["t3é", "never", "t1é"]},
        "hashed": category | {"column": "team", "hash_buckets": 11},
        "hashed_floor": category | {"column": "floor", "hash_buckets": 7, "empty": "own"},
        "genres": category | {"separator": "|", "empty": "own"},
        "hashed_genres": category | {"column": "genres", "separator": "|", "hash_buckets": 9},
        "robust": {"kind": "dense", "column": ["fare", "rate"], "missing": "median", "scale": "robust"},
        "clipped": {
            "kind": "dense",
            "column": "fare",
            "missing": "mean",
            "clip": [3, 20],
            "scale": "z_score",
        },
        "all_three": {
            "kind": "dense",
            "column": "fare",
            "missing": "mean",
            "clip": [None, 9],
            "scale": "robust",
        },
        "whole": {"kind": "dense", "column": "age", "clip": [1, 3], "dtype": "int64"},
        **{name: {"kind": "bucket", "bins": int(random.integers(2, 14))} for name in ("fare", "age")},
        "rate": {"kind": "bucket", "boundaries": [0.1, 0.7, 1], "output": "one_hot"},
        "pair": {"kind": "cross", "of": ["frequent", "age", "hashed_floor"], "hash_buckets": 1000},
        "when": {"kind": "datetime", "parts": PARTS},
        "waves": {"kind": "datetime", "column": "when", "parts": ["weekday", "year", "day"], "cyclic": True},
        "unix": {
            "kind": "datetime",
            "format": "unix",
            "parts": ["seconds", "hour"],
            "missing": "median",
            "scale": "robust",
        },
        "words": {"kind": "text", "column": ["subject", "body"], "ngram_range": [1, 2]},
        "tokens": {"kind": "text", "ngram_range": [1, 2], "stop_words": ["the"]},
        "ids": {"kind": "text", "index": INDEX, "offset": 3},
        "y": category | {"vocabulary": ["low", "middle", "high"]},
    }


def as_request(table, inputs):
    def tensor(cells, dtype):
        if dtype == "int64" and cells.dtype == float:
            return tf.constant(np.nan_to_num(cells, nan=ABSENT).astype(dtype))
        padded = [[*row, "", "", ""][:3] if isinstance(row, list) else row for row in cells]
        return tf.constant(padded, dtype)

    return {column: tensor(table[column], own["dtype"]) for column, own in inputs.items()}


@dataclasses.dataclass
class Case:
    train: pd.DataFrame
    new: pd.DataFrame
    features: dict
    result: object
    found: list

    def check(self, name, expected, tolerance=1e-5):
        for features in self.found:
            assert_close(features[name], np.asarray(expected), tolerance)


@pytest.fixture(
    scope="module", params=[0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]
)
def case(request, tmp_path_factory):
    random = np.random.default_rng(request.param)
    train, other, features = make_table(random, 201), make_table(random, 99), make_features(random)
    other.loc[0, ["team", "floor", "genres"]] = "unheard of", 77, "Western|Drama"
    new = pd.concat([train, other], ignore_index=True)
    config = {"input": {"train": train, "eval": new}, "features": features, "label": "y"}
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(pieces, "PIECE_BYTES", 110)
        result = run(config, tmp_path_factory.mktemp("tables"))
    served = tf.saved_model.load(str(result.out / "serving"))
    batch = served.transform(as_request(new, result.manifest["serving"]["inputs"]))
    found = [read_all(result.out, "eval"), {name: as_array(tensor) for name, tensor in batch.items()}]
    return Case(train, new, features, result, found)


def one_hot(case, name, **options):
    """OneHotEncoder's rows for the cells that are not empty, with a last column for all others."""
    train, new = (table[case.features[name]["column"]] for table in (case.train, case.new))
    encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", sparse_output=False, **options)
    encoder.fit(train[train.notna() & (train != "")].to_frame())
    rows = encoder.transform(new.fillna(-1).to_frame())
    pooled = options and encoder.infrequent_categories_[0] is not None
    return rows if pooled else np.column_stack([rows, 1 - rows.sum(1)])


def hashes(values, buckets):
    return (
        HashingVectorizer(analyzer=list, n_features=buckets, norm=None, alternate_sign=False, binary=True)
        .transform(values)
        .toarray()
    )


def test_rare_values_share_an_id_as_in_one_hot_encoder(case):
    case.check(
        "frequent", one_hot(case, "frequent", min_frequency=case.features["frequent"]["min_frequency"])
    )
    least, most = int(np.ceil(0.02 * len(case.train))), case.features["commonest"]["max_categories"]
    case.check("commonest", one_hot(case, "commonest", min_frequency=least, max_categories=most).argmax(1))


def test_empty_cells_pinned_ids_and_lists(case):
    rows = (
        OneHotEncoder(handle_unknown="ignore")
        .fit(case.train[["floor"]])
        .transform(case.new[["floor"]])
        .toarray()
    )
    case.check("own", np.where(rows.any(1), rows.argmax(1), rows.shape[1]))
    case.check("pinned", case.new["team"].map({"t3é": 0, "t1é": 2}).fillna(3))
    lists = [
        [item.strip().replace("Western", "?") for item in cell.split("|")] for cell in case.new["genres"]
    ]
    case.check("genres", MultiLabelBinarizer(classes=[*GENRES, "", "?"]).fit_transform(lists))
    assert load_vocabulary(case.result.out, "genres") == [*GENRES, ""]
    assert case.found[0]["label"].tolist() == case.new["y"].map({"low": 0, "high": 2}).tolist()


def test_hashed_values_get_hashing_vectorizers_columns(case):
    case.check("hashed", hashes([[value] for value in case.new["team"]], 11).argmax(1))
    floors = hashes([[f"{value:g}"] for value in case.new["floor"]], 7).argmax(1)
    case.check("hashed_floor", np.where(case.new["floor"].isna(), 7, floors))
    case.check(
        "hashed_genres", hashes([filter(None, map(str.strip, c.split("|"))) for c in case.new["genres"]], 9)
    )


def test_numbers_are_filled_clipped_and_scaled_as_in_scikit_learn(case):
    def expected(columns, strategy, bounds, scaler):
        clip = FunctionTransformer(lambda values: np.clip(values, *bounds))
        steps = make_pipeline(SimpleImputer(strategy=strategy), clip, scaler)
        return steps.fit(case.train[columns]).transform(case.new[columns])

    case.check("robust", expected(["fare", "rate"], "median", (-np.inf, np.inf), RobustScaler()))
    case.check("clipped", expected(["fare"], "mean", (3, 20), StandardScaler())[:, 0])
    case.check("all_three", expected(["fare"], "mean", (None, 9), RobustScaler())[:, 0])
    case.check("whole", case.new["age"].clip(1, 3))


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("name", ["fare", "age"])
def test_buckets_are_k_bins_discretizers(case, name):
    bins = KBinsDiscretizer(case.features[name]["bins"], encode="ordinal", subsample=None)
    bins.set_params(**{key: "linear" for key in bins.get_params() if key == "quantile_method"})
    ids = bins.fit(case.train[[name]].dropna()).transform(case.new[[name]].fillna(0))[:, 0]
    case.check(name, np.where(case.new[name].isna(), bins.n_bins_[0], ids))
    assert case.result.manifest["features"][name]["ids"] == bins.n_bins_[0] + 1


def test_a_value_on_a_boundary_is_above_it(case):
    case.check("rate", np.eye(5)[np.digitize(case.new["rate"], [0.1, 0.7, 1])])


def test_a_cross_has_the_hash_that_the_manual_names(case):
    def splitmix64(key):
        key = (key + 0x9E3779B97F4A7C15) % 2**64
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
        return key ^ key >> 31

    stored = case.found[0]
    ids = zip(
        stored["frequent"].indices.tolist(),
        stored["age"].tolist(),
        stored["hashed_floor"].tolist(),
        strict=True,
    )
    case.check("pair", [splitmix64(splitmix64(splitmix64(a) + b) + c) % 1000 for a, b, c in ids])


def test_the_parts_of_times_are_pandas(case):
    times = case.new["when"].map(lambda cell: pd.Timestamp(cell).tz_localize(None)).dt
    case.check("when", np.column_stack([getattr(times, part) for part in PARTS]))
    week, month = 2 * np.pi * times.weekday / 7, 2 * np.pi * (times.day - 1) / times.days_in_month
    case.check(
        "waves", np.column_stack([np.sin(week), np.cos(week), times.year, np.sin(month), np.cos(month)])
    )
    train, new = (
        np.column_stack([table["unix"], pd.to_datetime(table["unix"], unit="s").dt.hour])
        for table in (case.train, case.new)
    )
    case.check(
        "unix", make_pipeline(SimpleImputer(strategy="median"), RobustScaler()).fit(train).transform(new)
    )


def test_text_from_several_columns_tokens_and_an_index(case):
    def counts(cells, **options):
        return CountVectorizer(**options).fit(cells(case.train)).transform(cells(case.new)).toarray()

    as_given = {"tokenizer": list, "preprocessor": lambda row: row, "token_pattern": None}
    words = {number + 3: [word] for word, number in INDEX.items()}
    case.check("words", counts(lambda table: table["subject"] + " " + table["body"], ngram_range=(1, 2)))
    case.check("tokens", counts(lambda t: t["tokens"], ngram_range=(1, 2), stop_words=["the"], **as_given))
    case.check(
        "ids", counts(lambda t: [[w for n in row for w in words.get(n, [])] for row in t["ids"]], **as_given)
    )


def test_every_id_feature_knows_its_number_of_ids(case):
    specs, manifest = load_specs(case.result.out), case.result.manifest
    sizes = {"pinned": 4, "hashed": 11, "hashed_floor": 8, "genres": 6, "rate": 5, "pair": 1000, "when": None}
    sizes |= {
        name: len(load_vocabulary(case.result.out, name)) + 1 for name in ("frequent", "commonest", "own")
    }
    assert {name: specs.features[name].ids for name in sizes} == sizes
    assert {name: manifest["features"][name].get("ids") for name in sizes} == sizes
    assert (specs.labels.y.ids, manifest["labels"]["y"]["ids"]) == (3, 3)
    assert (
        "max: 999\n    is_categorical: true"
        in (case.result.out / "transformed_examples/schema.pbtxt").read_text()
    )


def test_the_report_has_a_plot_for_each_kind(case):
    page = (case.result.out / "report.html").read_text()
    assert all(words in page for words in ("Rows by their time", "Rows by their bucket", "commonest ids"))


DAYS = ["2024-01-31", "2024-02-01"]


@pytest.mark.parametrize(
    ("cells", "feature", "said"),
    [
        (DAYS, {"kind": "dense"}, "a date and no number.*`kind: datetime`"),
        (pd.to_datetime(DAYS), {"kind": "dense", "missing": 0}, "`kind: datetime`"),
        (["30/Sep/21 17:20"] * 2, {"kind": "bucket", "bins": 2}, "`kind: datetime`"),
        ([DAYS[0], ""], {"kind": "datetime"}, "row 2.*is empty.*`missing: median`"),
        ([DAYS[0], "2024-02-30"], {"kind": "datetime", "missing": 0}, "row 2.*no time in ISO 8601"),
        ([1, 2], {"kind": "bucket"}, "`bins` or `boundaries`"),
        ([1, 2], {"kind": "bucket", "boundaries": [2, 1]}, "do not ascend"),
        (["", "NA"], {"kind": "bucket", "bins": 2}, "holds no number"),
        ([1, 2], {"kind": "dense", "clip": [2, 1]}, "higher end first"),
        ([1, 2], {"kind": "category", "hash_buckets": 4, "min_frequency": 2}, "has no effect"),
        ([1, 2], {"kind": "category", "vocabulary": [1, 1.0]}, 'holds "1" twice'),
        ([1, 2], {"kind": "cross", "of": ["tags", "amont"], "hash_buckets": 4}, 'Did you mean "amount"'),
        ([1, 2], {"kind": "cross", "of": ["tags", "amount"], "hash_buckets": 4}, "does not give one id"),
        ([1, 2], {"kind": "cross", "of": ["tags", "size"], "hash_buckets": 4}, "has a list in each row"),
        ([["a"], ["b"]], {"kind": "text", "lowercase": True}, "lists of tokens.*`lowercase`"),
        ([[1], [2]], {"kind": "text", "index": {"a": 1, "b": 1}}, "both have the id 1"),
    ],
)
def test_mistakes_are_named(cells, feature, said, tmp_path):
    others = {"tags": {"kind": "category"}, "amount": {"kind": "dense"}}
    features = others | {"size": {"kind": "category", "column": "amount"}, "x": feature}
    source = {"table": pd.DataFrame({"x": cells, "tags": [["a"], []], "amount": [1, 2]})}
    with pytest.raises(SparsefxError, match=f"(?s){said}"):
        run_step(ExampleGen, {"input": source, "features": features}, tmp_path)
