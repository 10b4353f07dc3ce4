import io
import os
import pickle
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_extraction import text
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from sparsefx.components import Vectorizer
from sparsefx.components.text.as_config import options_of
from sparsefx.schemas import SparsefxError
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS = ["fig fig kiwi", "the kiwi", "plum crème"]


def test_scikit_learns_own_tests_fail_only_on_private_names_and_stated_differences(tmp_path):
    theirs = os.path.join(os.path.dirname(text.__file__), "tests", "test_text.py")
    command = [sys.executable, "-m", "pytest", theirs, "-p", "as_scikit_learn", "-p", "no:cacheprovider"]
    command += ["--noconftest", "-c", os.devnull, "--junitxml", tmp_path / "found.xml"]
    path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    cases = list(ElementTree.parse(tmp_path / "found.xml").iter("testcase"))
    failed = {case.get("name"): own.get("message") for case in cases for own in case if own.tag != "skipped"}
    assert sum(bool(re.search("Counts|Weights", case.get("name"))) for case in cases) > 30, done.stdout[
        -3000:
    ]
    unexplained = {
        name: message
        for name, message in failed.items()
        if not re.search(r"has no attribute '_[a-z]", message) and "do_not_have_set_output" not in name
    }
    assert unexplained == {} and len(failed) < 15
    assert "`set_output`" in (ROOT / "docs" / "migrating.md").read_text()


def same(value):
    return value


@pytest.mark.parametrize(
    ("options", "documents"),
    [
        ({"analyzer": same}, [["a b", "C"], ("C", "C"), np.array(["d"])]),
        (
            {"preprocessor": lambda row: row["body"], "stop_words": "english"},
            [{"body": own} for own in TEXTS],
        ),
        ({"preprocessor": same, "tokenizer": same, "ngram_range": (1, 2)}, [own.split() for own in TEXTS]),
        ({"tokenizer": same, "lowercase": False}, [own.split() for own in TEXTS]),
        ({"preprocessor": str, "analyzer": "char"}, [12, 2.5, "3"]),
        ({"encoding": "latin-1"}, [own.encode("latin-1") for own in TEXTS]),
        ({"decode_error": "ignore"}, [own.encode("latin-1") for own in TEXTS]),
        ({"dtype": bool, "binary": True}, TEXTS),
    ],
)
def test_any_document_that_scikit_learn_takes_gives_its_matrix(options, documents):
    ours, theirs = Vectorizer(**options), CountVectorizer(**options)
    matrix, expected = ours.fit_transform(iter(documents)), theirs.fit_transform(documents)
    assert ours.vocabulary_ == theirs.vocabulary_ and matrix.dtype == expected.dtype
    assert (matrix != expected).nnz == 0
    assert ours.transform([None, documents[0]]).toarray().tolist() == [
        [0] * matrix.shape[1],
        expected.toarray()[0].tolist(),
    ]


def test_files_are_read_by_their_names_or_as_they_are_open(tmp_path):
    paths = [tmp_path / f"{i}.txt" for i in range(len(TEXTS))]
    for path, own in zip(paths, TEXTS, strict=True):
        path.write_text(own, "utf-16")
    expected = CountVectorizer().fit_transform(TEXTS)
    assert (Vectorizer(input="filename", encoding="utf-16").fit_transform(paths) != expected).nnz == 0
    assert (Vectorizer(input="file").fit_transform(map(io.StringIO, TEXTS)) != expected).nnz == 0


def test_an_idf_that_is_set_is_checked_and_used():
    theirs = TfidfVectorizer().fit(TEXTS)
    ours = Vectorizer(weighting="tfidf", vocabulary=theirs.vocabulary_)
    for wrong in ([1.0], np.full(5, np.nan)):
        with pytest.raises(SparsefxError, match="does not hold 5 finite numbers"):
            ours.idf_ = wrong
    ours.idf_ = theirs.idf_
    for own in (ours, pickle.loads(pickle.dumps(ours))):
        assert abs(own.transform(TEXTS) - theirs.transform(TEXTS)).max() < 1e-12
    with pytest.raises(SparsefxError, match="belongs to columns"):
        Vectorizer(weighting="tfidf").idf_ = theirs.idf_


def test_an_error_has_scikit_learns_class():
    for call, kind in (
        (lambda: Vectorizer().fit("one text"), ValueError),
        (lambda: Vectorizer(min_df=-1).fit(TEXTS), ValueError),
        (lambda: Vectorizer(input="url").fit(TEXTS), ValueError),
        (lambda: Vectorizer().fit([b"\xff"]), UnicodeDecodeError),
    ):
        with pytest.raises(SparsefxError) as caught:
            call()
        assert isinstance(caught.value, kind) and not isinstance(caught.value, TypeError)
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_one_that_was_pickled_before_it_had_a_dtype_still_works():
    fitted = Vectorizer(weighting="tfidf").fit(TEXTS)
    expected = fitted.transform(TEXTS)
    for name in ("dtype", "input", "encoding", "decode_error"):
        del vars(fitted)[name]
    assert (fitted.transform(TEXTS) != expected).nnz == 0 and clone(fitted).dtype is None


def test_a_subclasss_decode_is_used_or_refused_and_never_ignored(tmp_path):
    class Reversed(Vectorizer):
        def decode(self, doc):
            return doc[::-1]

    fitted = Reversed().fit(["fig kiwi"])
    assert sorted(fitted.build_analyzer()("fig kiwi")) == list(fitted.vocabulary_) == ["gif", "iwik"]
    with pytest.raises(SparsefxError, match="has a `decode` of its own"):
        options_of(fitted, str(tmp_path))
