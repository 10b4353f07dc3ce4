import math
import pickle
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sparsefx.components import Vectorizer, limits
from sparsefx.components.text import batches
from sparsefx.components.text.as_config import options_of
from sparsefx.components.text.options import TextOptions
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, SparsefxWarning
from tests.components.text import samples

pytestmark = pytest.mark.filterwarnings("ignore:.*stop_words", "ignore:.*slower exact path")
TRAIN, NEW = samples.random_texts(random.Random(1), 60), samples.random_texts(random.Random(2), 20)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours.toarray(), theirs.toarray(), atol=1e-12)


def test_its_parameters_are_the_options():
    assert Vectorizer().get_params() == dict(TextOptions()) | {"dtype": None} | {
        key: CountVectorizer().get_params()[key] for key in ("input", "encoding", "decode_error")
    }


@pytest.mark.parametrize(("more", "settings", "weights"), samples.TFIDF_CASES)
def test_known_weights(more, settings, weights):
    found = Vectorizer(weighting="tfidf", **settings).fit_transform(["fig fig kiwi", "kiwi", *more])
    assert found.shape == (2 + len(more), 2) and found.dtype == np.float64
    np.testing.assert_allclose(found.toarray()[0], weights, atol=1e-5)


def test_known_hash_columns():
    found = Vectorizer(hash_buckets=16).transform(["fig fig kiwi"])
    assert found.indices.tolist() == [11, 13] and found.data.tolist() == [2, 1] and found.dtype == np.int64


def test_bm25_follows_its_formula():
    def weight(tf, df, length):
        return (
            math.log(1 + (3 - df + 0.5) / (df + 0.5))
            * tf
            * 2.2
            / (tf + 1.2 * (0.25 + 0.75 * length / (4 / 3)))
        )

    found = Vectorizer(weighting="bm25").fit_transform(["fig fig kiwi", "kiwi", ""]).toarray()
    np.testing.assert_allclose(found, [[weight(2, 1, 3), weight(1, 2, 3)], [0, weight(1, 2, 1)], [0, 0]])


def test_random_settings_match_scikit_learn(monkeypatch):
    for seed in range(120):
        rng = random.Random(seed)
        monkeypatch.setattr(batches, "BATCH_ROWS", rng.choice([30, 1000]))
        monkeypatch.setattr(batches, "BATCH_BYTES", rng.choice([500, 1 << 20]))
        settings = samples.random_settings(rng) | {
            "min_df": rng.choice([1, 2, 0.05]),
            "max_df": rng.choice([1.0, 0.3, 5, 1]),
            "norm": rng.choice(["l1", "l2", None]),
            **{name: rng.random() < 0.5 for name in ("use_idf", "smooth_idf", "sublinear_tf")},
        }
        ours, theirs = Vectorizer(weighting="tfidf", **settings), TfidfVectorizer(**settings)
        try:
            expected = theirs.fit_transform(TRAIN)
        except ValueError:
            with pytest.raises(SparsefxValueError, match="empty|above max_df"):
                ours.fit(TRAIN)
            continue
        found = ours.fit_transform(TRAIN)
        assert found.has_canonical_format and ours.vocabulary_ == theirs.vocabulary_
        assert_close(found, expected)
        for texts in (NEW, ["cat"]):
            assert_close(ours.transform(texts), theirs.transform(texts))


def test_ties_for_max_features_go_to_the_first_terms():
    texts = ["dd cc bb zz zz zz", "ee aa ee"]
    assert list(Vectorizer(max_features=4).fit(texts).get_feature_names_out()) == ["aa", "bb", "ee", "zz"]
    assert list(Vectorizer(max_features=2, binary=True).fit(texts).vocabulary_) == ["aa", "bb"]


@pytest.mark.parametrize("kind", [list, iter, pd.Series, lambda rows: np.array(rows, object)])
def test_nulls_are_empty_rows(kind):
    vectorizer = Vectorizer()
    found = vectorizer.fit_transform(kind(["NA", None, float("nan"), b"caf\xc3\xa9"]))
    assert vectorizer.vocabulary_ == {"café": 0, "na": 1}
    assert found.toarray().tolist() == [[0, 1], [0, 0], [0, 0], [1, 0]]


def test_arrow_input():
    assert_close(
        Vectorizer().fit_transform(pa.chunked_array([TRAIN, NEW])),
        CountVectorizer().fit_transform(TRAIN + NEW),
    )


@pytest.mark.parametrize("settings", samples.SWEEP_SETTINGS)
def test_lone_surrogates(settings):
    texts = ["É\ud800bc  de\udfff\udc00", "de"]
    ours, theirs = Vectorizer(**settings), CountVectorizer(**settings)
    assert_close(ours.fit_transform(texts), theirs.fit_transform(texts))
    assert ours.vocabulary_ == theirs.vocabulary_


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "list of texts"),
        (pd.DataFrame({"text": ["aa"]}), "one column"),
        (["aa", 7], "row 1 holds .* int"),
        ([b"\xff"], "row 0 .* not UTF-8"),
        ([], "no rows"),
        (["a", ""], "no term is in any of the 2 rows"),
    ],
)
def test_bad_input(texts, message):
    with pytest.raises(SparsefxError, match=message):
        Vectorizer().fit(texts)


@pytest.mark.parametrize("name", ["dtype", "input", "encoding", "decode_error"])
@pytest.mark.parametrize("value", ["nope", 7, str, ["utf-8"]])
def test_a_wrong_parameter_is_named(name, value):
    with pytest.raises(SparsefxValueError, match=f"`{name}` is .*\n  Give "):
        Vectorizer(**{name: value}).fit([b"aa"])


def test_limits(monkeypatch):
    monkeypatch.setattr(limits, "VOCABULARY_TERMS", 2)
    with pytest.raises(SparsefxValueError, match="more than 2 distinct terms"):
        Vectorizer().fit(["aa bb cc"])
    with pytest.raises(SparsefxValueError, match="Use fewer columns"):
        Vectorizer(hash_buckets=2**30, weighting="tfidf").fit(["aa"])


def test_an_unfitted_one_says_so():
    with pytest.raises(NotFittedError):
        Vectorizer(vocabulary=["aa"], weighting="tfidf").transform(["aa"])


def test_the_slow_path_is_announced():
    with pytest.warns(SparsefxWarning, match="`tokenizer` is a Python function"):
        Vectorizer(tokenizer=str.split).fit(["a"])


def test_an_unseen_column_has_no_infinite_weight():
    fitted = Vectorizer(vocabulary=["aa", "bb"], weighting="tfidf", smooth_idf=False).fit(["aa"])
    assert fitted.transform(["aa bb", "bb"]).toarray().tolist() == [[1, 0], [0, 0]]


def test_grid_search_and_pickling():
    texts, labels = ["not good", "good not"] * 6, [0, 1] * 6
    grid = {"vectorizer__ngram_range": [(1, 1), (1, 2)], "vectorizer__min_df": np.arange(1, 3)}
    model = make_pipeline(Vectorizer(weighting="tfidf"), LogisticRegression())
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(texts, labels)
    assert search.best_params_["vectorizer__ngram_range"] == (1, 2)
    assert pickle.loads(pickle.dumps(search)).predict(texts).tolist() == labels


class Reversing(TfidfVectorizer):
    def build_tokenizer(self):
        return lambda text: text[::-1].split()


@pytest.mark.parametrize(
    "original",
    [
        CountVectorizer(max_features=7, stop_words="english", binary=True),
        CountVectorizer(vocabulary={"the": 0, "cat": 2, "and": 1}),
        TfidfVectorizer(analyzer="char", ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(use_idf=False, norm="l1", tokenizer=str.split, token_pattern=None),
        Reversing(),
    ],
)
def test_a_fitted_vectorizer_is_repeated(original, tmp_path):
    expected = original.fit(TRAIN).transform(NEW)
    twin = Vectorizer.from_sklearn(original)
    assert_close(twin.transform(NEW), expected)
    assert_close(clone(twin).fit_transform(NEW), expected)
    keys = options_of(original, str(tmp_path))
    assert keys["vocabulary"] == options_of(twin, str(tmp_path))["vocabulary"]
    assert_close(Vectorizer(**keys).fit_transform(NEW), expected)


def test_what_cannot_be_repeated_is_refused(tmp_path):
    class Doubling(CountVectorizer):
        def transform(self, texts):
            return 2 * super().transform(texts)

    for fitted, message in [
        (TfidfVectorizer(), "not fitted"),
        ("words", "got a str"),
        (Doubling().fit(TRAIN), "`transform` of its own"),
        (Vectorizer(weighting="bm25").fit(TRAIN), "bm25"),
    ]:
        with pytest.raises(SparsefxError, match=message):
            options_of(fitted, str(tmp_path))


def test_one_huge_text_and_a_million_empty_ones():
    assert Vectorizer().fit_transform(["fig kiwis " * 1_000_000]).toarray().tolist() == [[1_000_000] * 2]
    found = Vectorizer(weighting="tfidf", ngram_range=(1, 2)).fit_transform([""] * 1_000_000 + ["fig"])
    assert found.shape == (1_000_001, 1) and found.nonzero()[0].tolist() == [1_000_000]


OVERRIDES = {
    "build_analyzer": lambda inherited: lambda text: [term[:3] for term in inherited(text)],
    "build_tokenizer": lambda inherited: lambda text: inherited(text)[1:],
    "build_preprocessor": lambda inherited: lambda text: inherited(text).replace("i", "o"),
    "get_stop_words": lambda inherited: inherited | {"kiwi"},
}


@pytest.mark.parametrize("method", OVERRIDES)
@pytest.mark.parametrize("analyzer", ["word", "char_wb"])
@pytest.mark.filterwarnings("ignore:.*(no effect|will not be used)")
def test_an_overridden_method_is_used_as_in_scikit_learn(tmp_path, method, analyzer):
    def changed(base):
        own = {method: lambda self: OVERRIDES[method](getattr(base, method)(self))}
        return type("Changed", (base,), own)(analyzer=analyzer, ngram_range=(1, 2), stop_words=["plum"])

    train, new = ["Figs kiwi plum pears", "lime KIWI figure"], ["pear figs lime kiwi figure"]
    ours, theirs = changed(Vectorizer).fit(train), changed(CountVectorizer).fit(train)
    assert ours.vocabulary_ == theirs.vocabulary_
    assert ours.build_analyzer()(new[0]) == theirs.build_analyzer()(new[0])
    for twin in (ours, Vectorizer(**options_of(ours, str(tmp_path)))):
        assert twin.transform(new).toarray().tolist() == theirs.transform(new).toarray().tolist()


class Stems(Vectorizer):
    def __init__(self, letters=3):
        super().__init__()
        self.letters = letters

    def build_analyzer(self):
        return lambda text: [word[: self.letters] for word in text.split()]

    def transform(self, raw_documents):
        return super().transform(raw_documents)


def test_a_subclass_with_parameters_of_its_own_clones_and_pickles():
    fitted = pickle.loads(pickle.dumps(clone(Stems(2)).fit(["figs kiwi"])))
    assert fitted.transform(["fish fin"]).toarray().tolist() == [[2, 0]]


@pytest.mark.parametrize("kind", [Vectorizer, Stems])
def test_a_pipeline_that_asks_for_pandas_still_gets_a_matrix(kind):
    with config_context(transform_output="pandas"):
        model = make_pipeline(kind(), LogisticRegression()).fit(["fig", "kiwi"], [0, 1])
        assert model.predict(["kiwi"]).tolist() == [1]
