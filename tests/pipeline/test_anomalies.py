import dataclasses

import numpy as np
import pytest

from sparsefx.components.features.stored import StoredFeature
from sparsefx.pipeline.report.anomalies import feature_anomalies, find_anomalies
from sparsefx.schemas.figures import percent
from sparsefx.schemas.layouts import DenseLayout, Layout
from sparsefx.schemas.manifest import Manifest, SplitEntry
from sparsefx.schemas.profiles.base import Coverage
from sparsefx.schemas.profiles.matrices import TermsProfile
from sparsefx.schemas.profiles.numbers import NumbersProfile
from sparsefx.schemas.profiles.values import CategoryProfile, NumberedClassesProfile

NUMBERS = NumbersProfile(missing=0, inexact=0)
VALUES = CategoryProfile(values=[], distinct=0, unseen=0, empty_rows=0)
TERMS = TermsProfile(
    nonzeros=0,
    empty_rows=0,
    nonzeros_histogram=[],
    commonest=[],
    tokens=0,
    unknown_tokens=0,
    fragile_tokens=0,
)


def like(blank, **splits):
    return {split: dataclasses.replace(blank, **figures) for split, figures in splits.items()}


def concerns(profiles, rows=(10_000, 2_000), label=False):
    layout = Layout(shape=[], dtype="float32", sparse=False)
    rows = dict(zip(profiles, rows, strict=False))
    return list(feature_anomalies(StoredFeature("x", "any", label, layout, profiles, rows)))


def topics(*arguments, **options):
    return [concern.topic for concern in concerns(*arguments, **options)]


def dense(train, other):
    span = min(train.min(), other.min()), max(train.max(), other.max())
    return like(
        NUMBERS,
        **{
            split: {
                "mean": v.mean(),
                "std": v.std(),
                "missing": 0,
                "histogram": np.histogram(v, 24, span)[0].tolist(),
            }
            for split, v in (("train", train), ("eval", other))
        },
    )


def classes(train, other):
    size = max(train.max(), other.max()) + 1
    top = [i for i in np.argsort(-np.bincount(train))[:200] if i in train]
    return like(
        VALUES,
        **{
            split: {"values": [[f"v{i}", int(np.bincount(v, minlength=size)[i])] for i in top]}
            for split, v in (("train", train), ("eval", other))
        },
    )


def words(train, other):
    top = np.argsort(-train.sum(0))[:20]
    return like(
        TERMS,
        **{
            split: {
                "nonzeros": int(v.sum()),
                "nonzeros_histogram": list(enumerate(np.bincount(v.sum(1)).tolist())),
                "commonest": [[f"w{i}", int(v[:, i].sum())] for i in top],
            }
            for split, v in (("train", train), ("eval", other))
        },
    )


@pytest.mark.parametrize("rows", [(8, 2), (40, 10), (300, 60), (3000, 30), (3000, 800)])
def test_samples_of_one_population_do_not_drift(rows):
    random = np.random.default_rng(rows[0])
    for _ in range(40):
        for profile, draw in [
            (dense, lambda n: random.normal(size=n)),
            (dense, lambda n: random.lognormal(size=n)),
            (classes, lambda n: random.integers(0, 2, n)),
            (classes, lambda n: random.integers(0, 77, n)),
            (classes, lambda n: random.integers(0, 2000, n)),
            (words, lambda n: random.random((n, 50)) < 0.6 / np.arange(1, 51)),
        ]:
            assert topics(profile(*map(draw, rows)), rows) == []


def test_real_drift_is_found():
    random, rows = np.random.default_rng(0), (3000, 800)
    normal, chance = random.normal(size=3000), np.full(50, 0.2)
    drifted = {
        "its mean is": dense(normal, random.normal(0.4, size=800)),
        "apart from": dense(normal, random.normal(0, 2, size=800)),
        '"v0" is in': classes(random.integers(0, 5, 3000), random.choice(5, 800, p=[0.4, *[0.15] * 4])),
        "of rows, against": words(random.random((3000, 50)) < chance, random.random((800, 50)) < 2 * chance),
        "non-zeros a row": words(random.random((3000, 50)) < chance, random.random((800, 50)) < 1.2 * chance),
    }
    for said, profiles in drifted.items():
        (concern,) = concerns(profiles, rows)
        assert (concern.topic, concern.split) == ("drift", "eval") and said in concern.text


def test_a_certain_but_small_difference_is_not_drift():
    random = np.random.default_rng(0)
    profiles = dense(random.normal(size=500_000), random.normal(0.1, size=500_000))
    assert topics(profiles, (500_000, 500_000)) == []


@pytest.mark.parametrize(
    ("blank", "key", "least", "topic"),
    [
        (TERMS, "empty_rows", 20, "empty rows"),
        (VALUES, "empty_rows", 20, "empty rows"),
        (VALUES, "unseen", 20, "unseen categories"),
        (NUMBERS, "missing", 100, "missing values"),
    ],
)
def test_counts_are_reported_from_their_threshold(blank, key, least, topic):
    assert topics(like(blank, train={}, eval={key: least - 1})) == []
    assert topics(like(blank, train={}, eval={key: least})) == [topic]


def test_one_unseen_label_or_shared_row_is_reported():
    assert topics(like(VALUES, train={}, eval={"unseen": 1}), label=True) == ["unseen labels"]
    splits = {
        "train": SplitEntry(rows=9, shards={}),
        "eval": SplitEntry(rows=5000, shards={}, rows_also_in_train=1),
    }
    (concern,) = find_anomalies(dataclasses.replace(Manifest.empty(), splits=splits))
    assert "1 of 5,000 rows (<0.1%)" in concern.text


def test_unknown_terms_are_judged_beside_train():
    def rates(**shares):
        return like(
            TERMS, **{s: {"tokens": 1000, "unknown_tokens": 1000 * share} for s, share in shares.items()}
        )

    assert topics(rates(train=0.2, eval=0.25)) == []
    assert topics(rates(train=0, eval=0.15)) == ["unknown terms"]
    assert topics(rates(train=0, eval=0.15), (40, 10)) == []
    assert topics(rates(train=0.6)) == topics(rates(apply=0.15)) == ["unknown terms"]
    assert topics({"train": TERMS}) == []
    held_out = like(
        TERMS, train={"tokens": 1000, "fragile_tokens": 550}, eval={"tokens": 1000, "unknown_tokens": 600}
    )
    assert topics(held_out) == []


def test_warnings_are_passed_on_and_low_coverage_names_words():
    (low,) = concerns(
        like(TERMS, train={"coverage": Coverage(terms=1, tokens=0.03, commonest_missing=["The"])})
    )
    assert low.topic == "low coverage" and "only 3%" in low.text and '"The"' in low.text
    (other,) = find_anomalies(dataclasses.replace(Manifest.empty(), warnings=["two\n  lines"]))
    assert other[:2] == ("warning", "two lines")


def test_a_share_is_not_rounded_to_none_or_all():
    assert [percent(n, 10**5) for n in (0, 1, 99_999, 10**5)] == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


def test_a_fault_of_the_column_is_said_once_with_its_share_in_the_other_splits():
    (concern,) = concerns(like(NUMBERS, train={"missing": 3000}, eval={"missing": 620}))
    assert "3,000 of 10,000 cells" in concern.text and concern.text.endswith("Likewise in eval (31.0%).")


@pytest.mark.parametrize(
    "values, is_reported", [([-1, 1], True), ([1, 2, 3], True), ([0, 1, 2], False), ([1, 2, 70], False)]
)
def test_classes_that_do_not_count_from_0(values, is_reported):
    profile = NumberedClassesProfile(missing=0, inexact=0, values=[], distinct=len(values), unseen=0)
    layout = DenseLayout(shape=[], dtype="int64", sparse=False, columns={}, range=(min(values), max(values)))
    found = feature_anomalies(StoredFeature("y", "label", True, layout, {"train": profile}, {"train": 100}))
    assert [anomaly.topic for anomaly in found] == ["class numbers"] * is_reported
