import random

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from sklearn.feature_extraction.text import CountVectorizer

from sparsefx.components.text import fitting
from sparsefx.components.text.counting import count_terms
from sparsefx.components.text.options import CountOptions
from tests.components.text import samples

TEXTS = samples.random_texts(random.Random(0), 90)


def fit(pipeline, texts, size, options):
    batches = [
        count_terms(pa.array(texts[i : i + size], pa.string()), options)
        for i in range(0, len(texts) or 1, size)
    ]
    counts = pipeline | f"Create {size}" >> beam.Create([(0, batch) for batch in batches])
    terms = counts | f"Fit {size}" >> fitting.FitVocabularies([fitting.Pruning.of(options, 'feature "f"')])
    return terms | f"List {size}" >> beam.MapTuple(lambda _, found: found.terms.to_pylist())


def test_the_vocabulary_does_not_depend_on_the_sharding(monkeypatch):
    monkeypatch.setattr(fitting, "HELD_TERMS", 300)
    settings = {"ngram_range": (1, 2), "min_df": 0.02, "max_df": 0.08}
    oracle = CountVectorizer(**settings)
    counts = oracle.fit_transform(TEXTS).toarray().sum(axis=0)
    totals = dict(zip(oracle.get_feature_names_out(), counts, strict=True))
    ranked = sorted(totals, key=lambda term: (-totals[term], term))
    assert totals[ranked[14]] == totals[ranked[15]]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        for size in (1, 7, 90):
            terms = fit(pipeline, TEXTS, size, CountOptions(**settings, max_features=15))
            assert_that(terms, equal_to([sorted(ranked[:15])]), label=f"Check {size}")


@pytest.mark.parametrize(
    ("texts", "message"),
    [([], "there are no rows"), (["", "a"], "no term"), (["aa", "bb"], "none of the 2 terms")],
)
def test_an_empty_vocabulary_is_an_error(texts, message):
    with (
        pytest.raises(Exception, match=f'feature "f": .*{message}'),
        beam.Pipeline(FnApiRunner()) as pipeline,
    ):
        fit(pipeline, texts, 1, CountOptions(min_df=2))


@pytest.mark.parametrize("form", ["{}", "https://example.org/{}/index.html"])
def test_no_bucket_gets_most_terms(form):
    buckets = fitting.bucket_of(pa.array([form.format(i) for i in range(10_000)], pa.large_string()))
    assert np.bincount(buckets).max() < 1_500
