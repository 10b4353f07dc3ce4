import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from sparsefx.components import load_dataset, load_episodes, load_vocabulary
from sparsefx.pipeline import run
from tests.support import assert_close, python_without_sparsefx, read_all

ANALYZERS = {
    "words": {},
    "pairs": {"ngram_range": (1, 2)},
    "letters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}
TEXT = {"kind": "text", "column": "text", "weighting": "tfidf"}

SERVE = """
import json, numpy as np, tensorflow as tf
out, column, texts, result = sys.argv[1:]
serving = tf.saved_model.load(f"{out}/serving")
features = serving.transform({column: tf.constant(json.load(open(texts)))})
sparse = {name: tensor for name, tensor in features.items() if isinstance(tensor, tf.SparseTensor)}
parts = {f"{name} {part}": getattr(t, part) for name, t in sparse.items() for part in ("indices", "values")}
np.savez(result, **parts, **{name: features[name] for name in features.keys() - sparse.keys()})
"""


def assert_served_as_stored(out, split, column, texts, tmp_path):
    (tmp_path / "texts.json").write_text(json.dumps(list(texts)))
    python_without_sparsefx(SERVE, out, column, tmp_path / "texts.json", tmp_path / "served.npz")
    served = np.load(tmp_path / "served.npz")
    for name, stored in read_all(out, split).items():
        if scipy.sparse.issparse(stored):
            np.testing.assert_array_equal(served[f"{name} indices"].T, stored.nonzero())
            np.testing.assert_array_equal(served[f"{name} values"], stored.data)
        elif name != "label":
            assert_close(served[name], stored)


@pytest.fixture(scope="module")
def banking(real_data):
    paths = {"train": real_data / "banking77/train.csv", "eval": real_data / "banking77/test.csv"}
    return paths, {split: pd.read_csv(path) for split, path in paths.items()}


@pytest.fixture(scope="module", params=["direct", pytest.param("tfx", marks=pytest.mark.slow)])
def out(request, real_data, banking, tmp_path_factory):
    features = {name: TEXT | options for name, options in ANALYZERS.items()}
    features["glove"] = {
        "kind": "embedding",
        "column": "text",
        "vectors": real_data / "glove/glove.6B.50d.slice.txt",
    }
    episodes = {"task": "category", "ways": 5, "train_samples": 5, "val_samples": 5, "count": {"eval": 400}}
    config = {"input": banking[0], "features": features, "label": "category", "episodes": episodes}
    return run(config, tmp_path_factory.mktemp("banking") / "out", orchestrator=request.param).out


@pytest.mark.parametrize("name", ANALYZERS)
def test_vocabulary_counts_and_tfidf_are_scikit_learns(banking, out, name):
    counter = CountVectorizer(**ANALYZERS[name])
    weigher = TfidfTransformer().fit(counter.fit_transform(banking[1]["train"].text))
    assert load_vocabulary(out, name) == list(counter.get_feature_names_out())
    for split, table in banking[1].items():
        counts = counter.transform(table.text)
        assert_close(read_all(out, split, stage="raw")[name], counts, 0)
        assert_close(read_all(out, split)[name], weigher.transform(counts))


@pytest.mark.parametrize("name, steps, accuracy", [("words", [], 0.90), ("glove", [StandardScaler()], 0.77)])
@pytest.mark.slow
def test_logistic_regression_scores_as_on_scikit_learns_features(out, name, steps, accuracy):
    train, held_out = read_all(out), read_all(out, "eval")
    model = make_pipeline(*steps, LogisticRegression(C=10, max_iter=300)).fit(train[name], train["label"])
    assert model.score(held_out[name], held_out["label"]) == pytest.approx(accuracy, abs=0.01)


def test_pooled_vectors_equal_numpys_and_serving_equals_the_dataset(real_data, banking, out, tmp_path):
    lines = (real_data / "glove/glove.6B.50d.slice.txt").read_text().splitlines()
    vectors = {word: np.array(numbers, float) for word, *numbers in map(str.split, lines)}
    counter, texts = CountVectorizer().fit(banking[1]["train"].text), banking[1]["eval"].text
    rows = [
        [vectors[w] for w in words if w in vectors] or [np.zeros(50)]
        for words in map(counter.build_analyzer(), texts)
    ]
    assert_close(read_all(out, "eval")["glove"], [np.mean(row, 0) for row in rows], 1e-5)
    assert_served_as_stored(out, "eval", "text", texts, tmp_path)


def test_a_shuffle_mixes_a_file_that_is_sorted_by_label(out):
    _, labels = next(iter(load_dataset(out, batch_size=1000, shuffle=True, seed=0)))
    assert len(set(labels.numpy())) >= 75


def test_cosine_prototypes_on_episodes_score_about_088(out):
    hits = []
    for features, labels in load_episodes(out, "eval"):
        support, queries = (
            tf.sparse.to_dense(features[f"{half}/words"]).numpy() for half in ("train", "val")
        )
        prototypes = normalize(support.reshape(5, 5, -1).mean(1))
        hits.append((queries @ prototypes.T).argmax(1) == labels["val/category"].numpy())
    assert np.mean(hits) == pytest.approx(0.88, abs=0.02)


@pytest.mark.slow
def test_counts_as_npz_ids_under_an_index_and_a_fitted_vectorizer_give_the_same(
    real_data, banking, out, tmp_path
):
    fitted = TfidfVectorizer().fit(banking[1]["train"].text)
    counter, analyzer = CountVectorizer(vocabulary=fitted.vocabulary_), fitted.build_analyzer()
    words = sorted({word for table in banking[1].values() for text in table.text for word in analyzer(text)})
    index = dict(zip(words, (np.random.default_rng(0).permutation(len(words)) + 1).tolist(), strict=True))
    (tmp_path / "index.json").write_text(json.dumps(index))
    sources = {}
    for split, table in banking[1].items():
        scipy.sparse.save_npz(tmp_path / f"{split}.npz", counter.transform(table.text))
        ids = [str([1, *(index[word] + 3 for word in analyzer(text))]) for text in table.text]
        table.assign(ids=ids).to_csv(tmp_path / f"{split}.csv")
        sources[split] = {"table": tmp_path / f"{split}.csv", "words": tmp_path / f"{split}.npz"}
    vectors = real_data / "glove/glove.6B.50d.slice.txt"
    features = {
        "words": {"kind": "sparse", "weighting": "tfidf"},
        "glove": {
            "kind": "embedding",
            "column": "ids",
            "index": tmp_path / "index.json",
            "offset": 3,
            "vectors": vectors,
        },
        "text": {"kind": "text", "vectorizer": fitted},
    }
    other = run({"input": sources, "features": features, "label": "category"}, tmp_path / "out").out
    for split in sources:
        ours, expected = read_all(other, split), read_all(out, split)
        for name in ("words", "glove", "label"):
            assert_close(ours[name], expected[name], 0)
        assert_close(ours["text"], expected["words"])


@pytest.mark.slow
def test_wordnet_is_exact_offline_and_in_serving(real_data, tmp_path):
    path = real_data / "wordnet/glosses.csv.gz"
    features = {name: TEXT | options | {"column": "gloss"} for name, options in ANALYZERS.items()}
    out = run({"input": path, "features": features, "label": "lexfile"}, tmp_path / "out").out
    texts, raw, final = (
        pd.read_csv(path, keep_default_na=False).gloss,
        read_all(out, stage="raw"),
        read_all(out),
    )
    for name, options in ANALYZERS.items():
        counts = CountVectorizer(**options).fit_transform(texts)
        assert_close(raw[name], counts, 0)
        assert_close(final[name], TfidfTransformer().fit_transform(counts))
    assert_served_as_stored(out, "train", "gloss", texts, tmp_path)
