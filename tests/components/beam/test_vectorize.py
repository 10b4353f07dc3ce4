import random

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

from sparsefx.components import Vectorizer
from sparsefx.components.beam import Vectorize
from sparsefx.schemas.errors import SparsefxValueError
from tests.components.text import samples

TEXTS = samples.random_texts(random.Random(0), 40)
BATCHES = [TEXTS[:1], [], TEXTS[1:15], TEXTS[15:]]


@pytest.mark.parametrize(
    ("settings", "oracle"),
    [
        ({"min_df": 2, "stop_words": ["the"]}, CountVectorizer(min_df=2, stop_words=["the"])),
        ({"weighting": "tfidf", "ngram_range": (1, 2)}, TfidfVectorizer(ngram_range=(1, 2))),
        ({"weighting": "tfidf", "vocabulary": ["the", "cat"]}, TfidfVectorizer(vocabulary=["the", "cat"])),
        ({"hash_buckets": 9}, HashingVectorizer(n_features=9, alternate_sign=False, norm=None)),
        ({"weighting": "bm25"}, Vectorizer(weighting="bm25")),
    ],
)
def test_batches_become_matrices(settings, oracle):
    expected = oracle.fit_transform(TEXTS).toarray()
    terms = [] if "hash_buckets" in settings else oracle.get_feature_names_out().tolist()

    def check(matrices):
        by_height = sorted((matrix.toarray() for matrix in matrices), key=len)
        np.testing.assert_allclose(np.concatenate(by_height), expected, atol=1e-12)

    with beam.Pipeline(FnApiRunner()) as pipeline:
        counts, vocabulary = pipeline | beam.Create(BATCHES) | Vectorize(**settings)
        assert_that(counts, check, label="Counts")
        assert_that(vocabulary, equal_to([terms]), label="Terms")


def test_single_strings_are_refused():
    with pytest.raises(Exception, match="BatchElements"), beam.Pipeline(FnApiRunner()) as pipeline:
        pipeline | beam.Create(["one text"]) | Vectorize()


def test_fitting_in_windows_is_refused():
    windowed = (
        beam.Pipeline(FnApiRunner()) | beam.Create([TEXTS]) | beam.WindowInto(beam.window.FixedWindows(5))
    )
    with pytest.raises(SparsefxValueError, match="global window"):
        windowed | Vectorize()
