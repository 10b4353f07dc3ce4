"""Columns that give the label away are found, and strong ones are not taken for them."""

import numpy as np
import pytest
from sklearn import datasets

from sparsefx.components.features.giveaways import Cells, relation
from sparsefx.pipeline import run
from tests.support import command, write_csv


def cells(values):
    values = np.asarray(values, float)
    return Cells(np.nan_to_num(values, nan=-0.5), ~np.isnan(values), values)


def test_only_exact_relations_count():
    random = np.random.default_rng(0)
    y, price = random.integers(0, 2, 2000), random.lognormal(4, 1, 2000).round(2)
    noise, coin = random.normal(size=2000), random.random(2000)
    found = {
        "copy": [(1 - y, y), (y ^ (coin < 0.002), y), (price * 100, price), (np.log1p(price), price)],
        "presence": [(np.where(y, noise, np.nan), y)],
        "values": [(2 * random.integers(0, 9, 2000) + y, y)],
        None: [
            (y ^ (coin < 0.02), y),
            (np.where(y ^ (coin < 0.02), noise, np.nan), y),
            (y + noise / 100, y),
            (np.arange(2000), y),
            (np.arange(2000), price),
            (np.zeros(2000), coin < 0.004),
            (price * (1 + noise / 50), price),
            (np.r_[1e9, noise[1:]], np.r_[1e9, price[1:]]),
        ],
    }
    for how, pairs in found.items():
        assert [relation(cells(x), cells(label)) for x, label in pairs] == [how] * len(pairs)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_no_column_of_a_classic_data_set_gives_its_label_away(name):
    table, label = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert not any(relation(cells(column), cells(label)) for column in table.T)


def test_the_report_names_the_features_that_give_the_label_away(tmp_path):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200)
    columns = {
        "label_text": np.where(y, "has left", "stays on"),
        "left_on": [
            f"2024-03-{day:02d}" if left else ""
            for left, day in zip(y, random.integers(1, 29, 200), strict=True)
        ],
        "visits": random.poisson(3 + 9 * y),
        "y": y,
    }
    features = {
        "label_text": {"kind": "category"},
        "words": {"kind": "text", "column": "label_text"},
        "left_on": {"kind": "datetime", "missing": "median"},
        "visits": {"kind": "dense"},
    }
    run(
        {"input": write_csv(tmp_path / "a.csv", columns), "features": features, "label": "y"},
        tmp_path / "out",
    )
    shown = command("inspect", tmp_path / "out", "--check")
    said = " ".join(shown.stdout.split())
    assert shown.returncode == 3 and said.count("so scores will be too good") == 3
    assert 'feature "label_text": it is the label "y" in another form' in said
    assert 'feature "left_on": the label "y" decides whether it is empty' in said
    assert (tmp_path / "out/report.html").read_text().count("so scores will be too good") == 3
