import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from sparsefx.components import load_columns, load_matrix
from sparsefx.components.steps.example_gen.strata import round_orders
from sparsefx.pipeline import evaluate, export_model, run
from sparsefx.schemas import SparsefxError

pytestmark = pytest.mark.filterwarnings("ignore")

SHARES = {"train": 0.7, "eval": 0.2, "test": 0.1}


@pytest.mark.parametrize("rows", [(4, 1), (7, 2, 1), (1, 1, 1), (34, 3, 3), (50, 21, 17, 9, 3), (999, 1)])
def test_every_order_stays_within_a_row_and_together_they_give_each_turn_the_shares(rows):
    taken = round_orders(rows)[:, :, None] == np.arange(len(rows))
    due = np.arange(1, sum(rows) + 1)[:, None] * np.array(rows) / sum(rows)
    assert abs(taken.cumsum(axis=1) - due).max() < 1
    assert (taken.sum(axis=0) == rows).all()


def day(number, rows):
    labels = np.random.default_rng(number).choice(["usual", "rare", "rarer"], rows, p=[0.95, 0.04, 0.01])
    return pd.DataFrame({"id": 10**6 * number + np.arange(rows), "x": np.arange(rows) % 7, "y": labels})


def splits_of(folder, **more):
    config = {
        "input": str(folder / "day*.csv"),
        "split": SHARES,
        "stratify": "y",
        "keep": ["id", "y"],
        **more,
    }
    out = run(config | {"features": {"x": {"kind": "dense"}}, "label": "y"}, folder / "out").out
    return (
        pd.concat(load_columns(out, split).assign(split=split) for split in SHARES)
        .set_index("id")
        .sort_index()
    )


def test_each_value_of_each_file_has_the_shares_and_more_rows_move_none(tmp_path):
    day(1, 70_000).to_csv(tmp_path / "day1.csv", index=False)
    day(2, 333)[:200].to_csv(tmp_path / "day2.csv", index=False)
    before = splits_of(tmp_path)
    for number in (0, 2):
        day(number, 333).to_csv(tmp_path / f"day{number}.csv", index=False)
    found = splits_of(tmp_path)
    counts = pd.crosstab([found.index // 10**6, found["y"]], found["split"])[list(SHARES)].to_numpy()
    assert abs(counts - counts.sum(axis=1, keepdims=True) * list(SHARES.values())).max() < 1
    assert found.loc[before.index].equals(before)

    train, held = (load_matrix(tmp_path / "out", split) for split in ("train", "test"))
    export_model(LogisticRegression().fit(train.X, train.y), tmp_path / "model", features=train)
    sizes = evaluate(tmp_path / "model", tmp_path / "out", split="test", by="x").slices["rows"]
    assert sizes.tolist() == np.bincount(held.X.toarray()[:, 0].astype(int)).tolist()


def test_no_pattern_in_a_file_lines_up_with_it_and_a_seed_changes_it(tmp_path):
    day(1, 5000).assign(y="same").to_csv(tmp_path / "day1.csv", index=False)
    found, other = splits_of(tmp_path), splits_of(tmp_path, seed=1)
    assert (found["split"] == "eval").groupby(found.index % 10).mean().between(0.13, 0.27).all()
    assert (found["split"] != other["split"]).mean() > 0.3


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"split": None}, "`stratify` has no effect without `split`"),
        ({"split_by": "id"}, "`split_by` keeps rows together that `stratify` would divide"),
        ({"split": {"train": 0.8001, "eval": 0.1999}}, "up to three decimals"),
        ({"stratify": "id"}, 'column "id" has over 100,000 values'),
    ],
)
def test_a_mistake_is_named(more, message, tmp_path):
    day(1, 100_001).to_csv(tmp_path / "day1.csv", index=False)
    with pytest.raises(SparsefxError, match=message):
        splits_of(tmp_path, **more)
