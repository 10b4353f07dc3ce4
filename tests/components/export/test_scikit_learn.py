"""What random pipelines seldom or never hold. The oracle is scikit-learn itself."""

import os
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf
import xgboost
from sklearn import linear_model as linear
from sklearn import preprocessing
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.export import VECTORIZERS
from sparsefx.components.export.scikit_learn import models
from sparsefx.components.export.scikit_learn.converters import converters
from sparsefx.components.export.scikit_learn.place import Place
from sparsefx.components.export.scikit_learn.table import Table
from sparsefx.pipeline import export_model, predict
from sparsefx.schemas import SparsefxError
from tests.components.export.pipelines import assert_same, served, table

pytestmark = pytest.mark.filterwarnings("ignore")

TEXTS = ["lost my card", "send money", "card fee fee", "money fee"]
Y = [0, 1, 0, 1]
NUMBERS = np.random.default_rng(0).random((60, 4))


def example(**columns):
    record = tf.train.Example()
    for name, value in columns.items():
        kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(value)]
        getattr(record.features.feature[name], kind).value.append(value)
    return record.SerializeToString()


MODELS = [kind for kind, own in converters().items() if own.__module__ == models.__name__]


@pytest.mark.parametrize(
    "kind", [k for k in MODELS if k.__name__[0] not in "_O" or "Ortho" in k.__name__], ids=str
)
def test_each_model_of_the_table(kind):
    model, y = kind(), NUMBERS @ [1, 2, 0, 3] + 0.1
    y = np.stack([y, -y], 1) if "MultiTask" in kind.__name__ else y
    model.fit(NUMBERS, y.astype(int) % 3 if is_classifier(model) else y)
    answers = Place(converters(), model).convert(Table.of(tf.constant(NUMBERS), 4))
    for method in ("predict", "predict_proba", "decision_function"):
        assert (getattr(answers, method) is not None) == hasattr(model, method)
        if hasattr(model, method):
            np.testing.assert_allclose(getattr(answers, method), getattr(model, method)(NUMBERS), 1e-9, 1e-9)


@pytest.mark.parametrize(
    "model, y",
    [
        (OneVsRestClassifier(MultinomialNB()), [0, 1, 2, 3]),
        (OneVsRestClassifier(linear.LogisticRegression()), [[1, 0, 1], [1, 0, 0], [1, 0, 1], [1, 0, 0]]),
        (RFE(linear.LogisticRegression()), [True, False, True, False]),
    ],
    ids=["ties", "labels that do not vary", "a selector that predicts"],
)
def test_models_with_rules_of_their_own(model, y, tmp_path):
    texts = ["aa", "bb", "cc", "dd"]
    export_model(pipeline := make_pipeline(CountVectorizer(), model).fit(texts, y), tmp_path)
    assert_same(served(tmp_path, ["", *texts]), pipeline, ["", *texts])


def test_it_asks_for_the_used_columns_and_takes_examples_of_any_number_type(tmp_path):
    rows = table(0, 60)
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), KBinsDiscretizer(6)), ["fare", "time"]),
        (OneHotEncoder(handle_unknown="ignore"), ["shop", "size"]),
    )
    pipeline = make_pipeline(steps, linear.LogisticRegression()).fit(rows, rows["paid"])
    export_model(pipeline, tmp_path)
    model = tf.saved_model.load(tmp_path)
    arguments = model.signatures["serving_default"].structured_input_signature[1]
    dtypes = {name: spec.dtype for name, spec in arguments.items()}
    assert dtypes == {"fare": tf.float64, "time": tf.float64, "size": tf.float64, "shop": tf.string}

    rows = rows.round({"fare": 2})
    records = [
        example(**{name: v.encode() if isinstance(v, str) else v for name, v in row.items() if v == v})
        for row in rows[list(dtypes)].to_dict("records")
    ]
    outputs = model.signatures["serving_examples"](tf.constant(records))
    assert_same(
        {"scores": outputs["scores"].numpy(), "label": outputs["label"].numpy()[:, 0]}, pipeline, rows
    )
    assert model.signatures["serving_examples"](tf.constant([], tf.string))["scores"].shape == (0, 2)
    first = {
        name: v.encode() if isinstance(v, str) else v
        for name, v in rows[list(dtypes)].dropna().to_dict("records")[0].items()
    }
    written, typed = (
        model.signatures["serving_examples"](tf.constant([example(**first | {"fare": fare})]))
        for fare in (b"5", 5)
    )
    assert (written["scores"].numpy() == typed["scores"].numpy()).all()
    with pytest.raises(tf.errors.InvalidArgumentError, match="five"):
        model.signatures["serving_examples"](tf.constant([example(fare=b"five")]))


@pytest.mark.parametrize("gap, missing", [(None, np.nan), (None, None), ("", np.nan), ("?", "?")])
def test_a_gap_in_text_is_what_the_fitted_data_had(gap, missing, tmp_path):
    rows = pd.DataFrame({"shop": ["a", gap, "b", "a"]})
    steps = SimpleImputer(missing_values=missing, strategy="constant", fill_value="b"), OneHotEncoder()
    export_model(pipeline := make_pipeline(*steps).fit(rows), tmp_path)
    assert_same(served(tmp_path, rows), pipeline, rows)


def test_arrays_without_names(tmp_path):
    cells = table(0, 40)[["gain", "void", "side"]].to_numpy()
    steps = make_column_transformer((OneHotEncoder(), [2]), (StandardScaler(), [0]))
    wide = scipy.sparse.random(40, 2**20, 1e-5, "csr", random_state=0)
    for pipeline, x, arguments in [
        (make_pipeline(steps, linear.Ridge()), cells, ["x0", "x2"]),
        (linear.Ridge(), NUMBERS[:40], ["matrix"]),
        (
            make_pipeline(preprocessing.MaxAbsScaler(), linear.Ridge()),
            wide,
            ["matrix_indices", "matrix_values"],
        ),
    ]:
        export_model(pipeline.fit(x, NUMBERS[:40, 0]), tmp_path)
        model = tf.saved_model.load(tmp_path)
        assert sorted(model.signatures["serving_default"].structured_input_signature[1]) == arguments
        np.testing.assert_allclose(predict(tmp_path, x)["score"], pipeline.predict(x), atol=1e-9)


class Shouting(CountVectorizer):
    def build_preprocessor(self):
        return str.upper


def patched():
    vectorizer = CountVectorizer().fit(TEXTS)
    vectorizer.transform = lambda texts: None
    return vectorizer


def on_texts(*steps):
    return lambda: Pipeline([("words", make_union(*steps[:1])), *enumerate_steps(steps[1:])]).fit(TEXTS, Y)


def enumerate_steps(steps):
    return [(f"step{i}", step) for i, step in enumerate(steps, 1)]


def on_column(values, *steps):
    return lambda: make_union(*steps).fit(pd.DataFrame({"c": values}))


@pytest.mark.parametrize(
    "make, message",
    [
        (on_texts(CountVectorizer(), RBFSampler()), 'RBFSampler at "step1" cannot be'),
        (on_texts(CountVectorizer(), xgboost.XGBClassifier(booster="gblinear")), "`booster` is gblinear"),
        (on_texts(TfidfVectorizer(), GradientBoostingClassifier(init=MultinomialNB())), "`init` is an"),
        (on_texts(CountVectorizer(), KNeighborsClassifier(p=1)), "`metric` is manhattan"),
        (lambda: FunctionTransformer(np.sqrt, kw_args={"dtype": "f4"}).fit(NUMBERS), "it has `kw_args`"),
        (lambda: lightgbm.LGBMRegressor(linear_tree=True).fit(NUMBERS, Y * 15), "`linear_tree`"),
        (
            lambda: xgboost.XGBRegressor(multi_strategy="multi_output_tree").fit(NUMBERS, NUMBERS),
            "multi_strat",
        ),
        (
            lambda: xgboost.XGBRegressor(enable_categorical=True).fit(
                pd.DataFrame({"c": ["éa", "b"]}, dtype="category"), [0, 1]
            ),
            'garbles the categories of "c"',
        ),
        (xgboost.XGBRegressor, "not fitted"),
        (lightgbm.LGBMRegressor, "not fitted"),
        (
            on_texts(Shouting()),
            'Shouting at "words__shouting" .* subclass, which may differ from CountVectorizer',
        ),
        (
            on_texts(TfidfVectorizer(tokenizer=str.split)),
            '"words__tfidfvectorizer" .* `tokenizer` is a Python',
        ),
        (on_texts(HashingVectorizer(analyzer=list)), "`analyzer` is a Python function"),
        (on_texts(CountVectorizer(dtype=np.uint8)), "uint8 does not hold every count"),
        (on_texts(CountVectorizer(), FunctionTransformer(abs)), '"step1" .* calls a Python function'),
        (on_texts(CountVectorizer(), OneVsRestClassifier(linear.Ridge())), "no classifier"),
        (on_texts(CountVectorizer(), GridSearchCV(MultinomialNB(), {}, cv=2, refit=False)), "needs `refit`"),
        (lambda: TfidfVectorizer().fit(TEXTS).set_params(norm="l1"), "not those that it was fitted with"),
        (
            lambda: make_pipeline(CountVectorizer().fit(TEXTS), MultinomialNB()),
            '"multinomialnb" .* not fitted',
        ),
        (lambda: make_pipeline(CountVectorizer(), MultinomialNB()), '"countvectorizer" .* not fitted'),
        (lambda: make_pipeline(StandardScaler()), "not fitted"),
        (patched, "`transform` was replaced"),
        (on_column(["a", None, np.nan], OneHotEncoder()), 'column "c" has both None and nan'),
        (on_column(pd.to_datetime(["2020-01-01"]), OneHotEncoder()), "of type datetime64"),
        (on_column([2**53 + 1], OneHotEncoder()), "float64 does not hold its category 9007199254740993"),
        (on_column(["1", "2"], OneHotEncoder(), StandardScaler()), "as text and as numbers"),
        (lambda: "a model", "A str cannot be exported"),
    ],
)
def test_what_no_graph_repeats_is_refused_by_name_and_place(make, message, tmp_path):
    with pytest.raises(SparsefxError, match=message):
        export_model(make(), tmp_path / "model")
    assert os.listdir(tmp_path) == []


def test_a_refusal_lists_every_obstacle_with_its_place(tmp_path):
    far = KNeighborsClassifier(1, weights=np.ones_like, metric="canberra")
    voting = VotingClassifier([("far", far), ("fine", linear.LogisticRegression())], voting="soft")
    model = StackingClassifier([("vote", voting)], SVC(kernel=lambda a, b: a @ b.T), cv=2)
    columns = make_column_transformer((TfidfVectorizer(tokenizer=str.split), "t"), (RBFSampler(), ["n"]))
    steps = [("first", FunctionTransformer(pd.DataFrame.copy)), ("columns", columns), ("model", model)]
    rows = pd.DataFrame({"t": TEXTS, "n": [1.0, 2, 3, 4]})
    with pytest.raises(SparsefxError) as refusal:
        export_model(Pipeline(steps).fit(rows, Y), tmp_path / "model")
    assert re.findall(r'at "(\w+)" cannot be exported: [^`\n]*(?:`(\w+))?.*\n  \w', str(refusal.value)) == [
        ("first", "copy"),
        ("columns__tfidfvectorizer", "tokenizer"),
        ("columns__rbfsampler", ""),
        ("model__vote__far", "metric"),
        ("model__vote__far", "weights"),
        ("model__final_estimator", "kernel"),
    ]


def test_xgboost_is_not_asked_about_a_matrix_of_the_other_form(tmp_path):
    rows = scipy.sparse.csr_matrix(NUMBERS.round())
    model = xgboost.XGBRegressor(n_estimators=3).fit(rows, NUMBERS[:, 0])
    export_model(model, tmp_path)
    with pytest.raises(SparsefxError, match="is sparse, which XGBRegressor reads otherwise"):
        predict(tmp_path, rows)
    export_model(model, tmp_path, sample=rows)
    assert predict(tmp_path, rows)["score"].tolist() == model.predict(rows).tolist()


def test_several_outputs_of_classes_and_scores_of_pairs(tmp_path):
    y = np.stack([np.resize(["a", "b", "c"], 60), np.resize(["x", "y"], 60)], 1)
    export_model(model := KNeighborsClassifier(3).fit(NUMBERS, y), tmp_path, sample=NUMBERS)
    found = predict(tmp_path, NUMBERS)
    assert found[["0/label", "1/label"]].to_numpy().tolist() == model.predict(NUMBERS).tolist()
    np.testing.assert_allclose(found[["1/score_x", "1/score_y"]], model.predict_proba(NUMBERS)[1])
    export_model(SVC(decision_function_shape="ovo").fit(NUMBERS, y[:, 0]), tmp_path, sample=NUMBERS)
    assert list(predict(tmp_path, NUMBERS)) == ["label", "score_0", "score_1", "score_2"]


def test_a_failed_export_leaves_the_earlier_model_and_other_folders_are_never_replaced(tmp_path):
    pipeline = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"))
    pipeline.fit(rows := pd.DataFrame({"shop": ["a", np.nan, "b"]}))
    export_model(pipeline, path := tmp_path / "model [1]", sample=rows)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    with pytest.raises(
        SparsefxError, match="differs from the original in `features`, in 1 rows .* first row 2"
    ):
        export_model(pipeline, path, sample=pd.DataFrame({"shop": ["a", None]}))
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before

    export_model(clone(pipeline).fit(rows[:1]), path)
    assert predict(path, rows)["indices"].map(list).tolist() == [[0], [], []]
    assert os.listdir(tmp_path) == [path.name]
    (path / "notes.txt").write_text("mine")
    for other, message in ((path / "notes.txt", "is a file"), (tmp_path, "that sparsefx did not write")):
        with pytest.raises(SparsefxError, match=message):
            export_model(pipeline, other)
    assert (path / "notes.txt").read_text() == "mine"


def assert_as_on_pandas_reading(pipeline, path, tmp_path, **options):
    rows = pd.read_csv(path, **options)
    export_model(pipeline.fit(rows.iloc[:, :-1], rows.iloc[:, -1]), tmp_path / "model")
    found = predict(tmp_path / "model", path)
    assert (
        found["label"].tolist() == pipeline.predict(rows.iloc[:, :-1]).tolist() == rows.iloc[:, -1].tolist()
    )
    np.testing.assert_allclose(found.iloc[:, 1:], pipeline.predict_proba(rows.iloc[:, :-1]), atol=1e-9)


@pytest.mark.parametrize(
    "text, options, before",
    [
        ("c,y\nNA,gap\nred,r\nNone,gap\n#N/A,gap\n,gap\nblue,b\n", {}, None),
        ("c,y\nNA,namibia\n,gap\nred,r\n", {"keep_default_na": False}, None),
        ("c,y\nNA,gap\nred,r\nNone,gap\n", {}, SimpleImputer(strategy="constant", fill_value="None")),
        (
            "c,y\nNA,r\nred,r\nred,r\n,e\n",
            {"na_filter": False},
            SimpleImputer(missing_values="NA", strategy="most_frequent"),
        ),
        ("n,c,y\n39, State-gov,0\n39, Private,1\n39, NA,2\n", {}, None),
        ("n, c, y\n39, State-gov, 0\n39, Private, 1\n39, NA, 2\n", {"skipinitialspace": True}, None),
        ("c,y\n0.1,True\n0.7,False\n#N/A,True\n", {"dtype": {"c": "float32"}}, None),
    ],
    ids=["gaps", "no gaps", "filled", "marked", "spaces", "no spaces", "float32"],
)
def test_a_file_is_read_as_pandas_read_it_for_the_fit(text, options, before, tmp_path):
    (path := tmp_path / "rows.csv").write_text(text)
    steps = [before, OneHotEncoder(handle_unknown="ignore"), linear.LogisticRegression(C=100)]
    assert_as_on_pandas_reading(make_pipeline(*filter(None, steps)), path, tmp_path, **options)


@pytest.mark.parametrize(
    "classes", [[3, 10], [True, False], [1.0, 2.0], np.array([3, 10], np.uint8), ["3", "10"]]
)
def test_labels_have_the_type_of_the_classes(classes, tmp_path):
    export_model(model := linear.RidgeClassifier().fit(NUMBERS, np.resize(classes, 60)), tmp_path)
    found, wanted = predict(tmp_path, NUMBERS)["label"].tolist(), model.predict(NUMBERS).tolist()
    assert [(type(label), label) for label in found] == [(type(label), label) for label in wanted]


def test_one_against_the_rest_of_whole_pipelines_and_sparse_coefficients(tmp_path):
    texts = OneVsRestClassifier(make_pipeline(TfidfVectorizer(), linear.LogisticRegression()))
    frame = pd.DataFrame({"text": TEXTS, "n": [1.0, 2, 3, 4]})
    steps = make_column_transformer((CountVectorizer(), "text"), (StandardScaler(), ["n"]))
    for model, rows in [
        (clone(texts).fit(TEXTS, [0, 1, 2, 1]), TEXTS),
        (texts.fit(TEXTS, [[1, 0, 1], [1, 1, 0], [1, 0, 0], [1, 1, 1]]), TEXTS),
        (OneVsRestClassifier(make_pipeline(steps, linear.RidgeClassifier())).fit(frame, [0, 1, 2, 1]), frame),
        (linear.SGDRegressor(random_state=0).fit(NUMBERS, NUMBERS[:, 0]).sparsify(), NUMBERS),
        (linear.SGDClassifier("log_loss", random_state=0).fit(NUMBERS, Y * 15).sparsify(), NUMBERS),
    ]:
        export_model(model, tmp_path, sample=rows)
        if rows is NUMBERS:
            saved = tf.saved_model.load(tmp_path)
            outputs = saved.signatures["serving_default"](matrix=tf.constant(rows))
            assert_same({name: tensor.numpy() for name, tensor in outputs.items()}, model, rows)
        else:
            assert_same(served(tmp_path, rows), model, rows)


@pytest.mark.slow
@pytest.mark.parametrize("options", VECTORIZERS.values(), ids=VECTORIZERS)
def test_no_row_of_banking77_is_off(options, real_data, tmp_path):
    train, test = (pd.read_csv(real_data / "banking77" / f"{split}.csv") for split in ("train", "test"))
    export_model(vectorizer := TfidfVectorizer(**options).fit(train["text"]), tmp_path)
    assert_same(served(tmp_path, texts := test["text"].tolist()), vectorizer, texts)
