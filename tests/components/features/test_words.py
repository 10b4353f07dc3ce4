"""What the kinds that read words do by default: keep words whole, and give any word its vector."""

import collections
import random
import unicodedata

import pyarrow as pa
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import CountVectorizer

from sparsefx.components import Vectorizer, load_embeddings, load_vocabulary
from sparsefx.components.steps.catalog import ExampleGen
from sparsefx.components.text import counting, graph
from sparsefx.components.text.options import DEFAULT_PATTERN, WHOLE_WORDS, TokenOptions
from sparsefx.pipeline import apply, run
from sparsefx.schemas import SparsefxError
from tests.support import as_array, assert_close, read_all, run_step

RESUME = unicodedata.normalize("NFD", "résumé")
WORDS = ["यह", "किताब", "अच्छी", "है", "இந்த", "புத்தகம்", RESUME, "ශ්\u200dරී", "fig"]
TRAIN = ["यह किताब अच्छी है।", "இந்த புத்தகம்", f"\u0301{RESUME.upper()}, ශ්\u200dරී ❤\ufe0ffig"]
NEW = ["किताब किताब kiwi", f"{RESUME} Plum nothing", ""]
VECTORS = {"plum": 1, "Plum": 2, **{word: 3 + i for i, word in enumerate(WORDS)}, "kiwi": 20}


def whole_words(text):
    words, before = [""], " "
    for character in text:
        is_mark = unicodedata.category(character)[0] == "M"
        joins = character in "\u200c\u200d" and unicodedata.category(before)[0] == "M"
        if character.isalnum() or character == "_" or (words[-1] and (is_mark or joins)):
            words[-1] += character
        else:
            words.append("")
        before = character
    return [word for word in words if len(word) > 1]


@pytest.mark.parametrize("marks", ["", "\u0301\u093f\u094d\u20e3\ufe0f\U000e0100"])
def test_a_mark_continues_a_word_and_never_starts_one(marks):
    rng, letters = random.Random(0), "aB7_ .éक字\U00010400\u200c\u200d" + marks
    options = TokenOptions().model_copy(update={"token_pattern": WHOLE_WORDS})
    oracle = CountVectorizer(tokenizer=whole_words if marks else None).build_analyzer()
    for rows in [0, 1, 1, 2, 3] * 20 + [2000]:
        texts = ["".join(rng.choices(letters, k=rng.randrange(7))) for _ in range(rows)]
        expected = list(map(oracle, texts))
        assert counting.analyze(pa.array(texts, pa.large_string()), options).to_pylist() == expected
        served = tf.RaggedTensor.from_row_splits(*graph.analyze(tf.constant(texts, tf.string), options))
        assert [[word.decode() for word in row] for row in served.to_list()] == expected


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    (folder / "v.txt").write_text("".join(f"{word} {value} 1\n" for word, value in VECTORS.items()))
    text, embedding = {"kind": "text"}, {"kind": "embedding", "vectors": str(folder / "v.txt")}
    features = {
        "whole": text,
        "given": text | {"token_pattern": DEFAULT_PATTERN},
        "taken": text | {"vectorizer": CountVectorizer().fit(TRAIN)},
        "pooled": embedding | {"combiner": "sum"},
        "padded": embedding | {"combiner": "none", "max_length": 3},
        "used": embedding | {"combiner": "sum", "keep": "used"},
    }
    features = {name: options | {"column": "text"} for name, options in features.items()}
    run({"input": {"train": {"text": TRAIN}, "eval": {"text": NEW}}, "features": features}, folder / "out")
    return folder


@pytest.fixture(scope="module")
def ways(folder):
    """The features of `NEW`: stored, applied and served."""
    served = tf.saved_model.load(str(folder / "out/serving")).transform({"text": NEW})
    applied = read_all(apply(folder / "out", {"text": NEW}, folder / "new").out, "apply")
    return read_all(folder / "out", "eval"), applied, {name: as_array(x) for name, x in served.items()}


def test_words_are_whole_unless_the_pattern_is_scikit_learns(folder, ways):
    theirs = CountVectorizer().fit(TRAIN)
    assert load_vocabulary(folder / "out", "whole") == sorted(WORDS)
    assert Vectorizer().fit(TRAIN).vocabulary_ == theirs.vocabulary_
    counts = [collections.Counter(text.split()) for text in NEW]
    for features in ways:
        assert_close(features["whole"], [[row[word] for word in sorted(WORDS)] for row in counts])
        assert_close(features["given"], theirs.transform(NEW))
        assert_close(features["taken"], theirs.transform(NEW))


def test_a_word_that_train_lacks_has_its_vector(folder, ways):
    table = load_embeddings(folder / "out", "padded")
    assert table.words[2:] == [*sorted(WORDS), "plum", "kiwi"]
    for features in ways:
        assert_close(features["pooled"], [[4 + 4 + 20, 3], [9 + 1, 2], [0, 0]])
        assert_close(table.vectors[features["padded"], 0], [[4, 4, 20], [9, 1, 0], [0, 0, 0]])
        assert_close(features["used"], [[4 + 4, 2], [9, 1], [0, 0]])


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        (["fig"], {"lowercase": False}, {*VECTORS}),
        ([["fig"]], {}, {*VECTORS}),
        ([[1]], {"index": {"fig": 1, "Plum": 2}}, {"fig", "Plum"}),
    ],
)
def test_the_table_has_the_words_that_a_row_can_give(folder, tmp_path, cells, options, words):
    feature = {"kind": "embedding", "vectors": str(folder / "v.txt")} | options
    run_step(ExampleGen, {"input": {"text": cells}, "features": {"text": feature}}, tmp_path)
    assert set(vocabulary(tmp_path, "text")[2:]) == words


def vocabulary(folder, name):
    return next(folder.rglob(f"vocabulary/{name}.txt")).read_text().splitlines()


def test_extends_keeps_what_the_earlier_fit_decided(folder, tmp_path):
    embedding = {"kind": "embedding", "vectors": str(folder / "v.txt"), "column": "text"}
    features = {name: {"kind": "text", "column": "text"} for name in ("whole", "given")} | {"used": embedding}
    config = {"input": {"text": ["कमला fig"]}, "features": features, "extends": str(folder / "out")}
    run_step(ExampleGen, config, tmp_path)
    assert [vocabulary(tmp_path, name)[-1] for name in ("whole", "given")] == ["कमला", "कमल"]
    assert "kiwi" not in vocabulary(tmp_path, "used")
    features["whole"]["token_pattern"] = DEFAULT_PATTERN
    with pytest.raises(SparsefxError, match="had no `token_pattern`"):
        run_step(ExampleGen, config, tmp_path / "cut")
