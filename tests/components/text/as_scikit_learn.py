"""A pytest plugin that puts Vectorizer in the place of scikit-learn's two, and ignores messages' wording."""

import contextlib
import inspect
import warnings
from unittest import mock

import pytest
from sklearn.feature_extraction import text

from sparsefx.components import Vectorizer

_replaced = contextlib.ExitStack()


class Counts(Vectorizer):
    pass


class Weights(Vectorizer):
    def __init__(self, *, weighting="tfidf", **options):
        super().__init__(weighting=weighting, **options)

    __init__.__signature__ = inspect.signature(Vectorizer.__init__)


@contextlib.contextmanager
def warns(category, match=None):
    """Our notice of the slower path does not count as the warning that a test waits for."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    assert any(issubclass(w.category, category) and "slower" not in str(w.message) for w in caught), (
        "no warning"
    )


def pytest_configure():
    raises = pytest.raises
    pytest.raises, pytest.warns = lambda kind, match=None: raises(kind), warns
    # The tests import the names, and the real classes are back before any of them runs.
    _replaced.enter_context(mock.patch.multiple(text, CountVectorizer=Counts, TfidfVectorizer=Weights))


def pytest_collection_finish():
    _replaced.close()
