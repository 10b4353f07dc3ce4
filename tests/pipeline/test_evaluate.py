"""`evaluate`, against scikit-learn's metrics on the original estimator's own answers."""

import json
import shutil
import warnings

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
from click.testing import CliRunner
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.timing import run as run_process
from sparsefx.components import FeatureEncoder, load_columns, load_dataset, load_matrix
from sparsefx.pipeline import evaluate, export_model, predict, run
from sparsefx.pipeline.cli.commands import cli
from sparsefx.schemas import SparsefxError, SparsefxWarning, load_specs
from tests.support import SPARSEFX

pytestmark = pytest.mark.filterwarnings("ignore")

MANY, PAIR = ["t0", "t1", "t2"], ["amount", "other"]


def table(seed, rows):
    """Few distinct values, so that scores tie."""
    draw = np.random.default_rng(seed)
    a, b, noise = draw.integers(-3, 4, rows), draw.integers(0, 3, rows), draw.normal(size=(4, rows))
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "a": a,
            "b": b,
            "shop": draw.choice(["web", "app", "desk"], rows, p=[0.6, 0.35, 0.05]),
            "w": draw.choice([0, 0.5, 1, 7], rows),
            "yes": a + noise[0] > 1,
            "kind": np.array(["low", "mid", "top", "vip"])[np.digitize(a + b + noise[1], [0, 2, 5])],
            "amount": 3 * a - b + noise[2],
            "other": a * b + noise[3],
            **{name: (a * (1 - at) + noise[at] > at - 1).astype(int) for at, name in enumerate(MANY)},
        }
    )


def on(columns, estimator):
    return make_pipeline(make_column_transformer(("passthrough", columns)), estimator)


ESTIMATORS = {
    "binary": (on(["a", "b"], LogisticRegression()), "yes"),
    "classes": (on(["a", "b"], LogisticRegression()), "kind"),
    "margins": (on(["a", "b"], LinearSVC()), "kind"),
    "several": (on(["a", "b"], OneVsRestClassifier(LogisticRegression())), MANY),
    "number": (on(["a", "b"], Ridge()), "amount"),
    "numbers": (on(["a", "b"], Ridge()), PAIR),
    "weak": (on(["b"], LogisticRegression()), "kind"),
    "weak number": (on(["b"], Ridge()), "amount"),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("models"), table(0, 400)
    for name, (estimator, label) in ESTIMATORS.items():
        export_model(estimator.fit(rows, rows[label]), folder / name)
    return folder


def expected(estimator, rows, label, weights):
    truth, answers, by = rows[label].to_numpy(), estimator.predict(rows), {"sample_weight": weights}
    if not hasattr(estimator, "classes_"):
        return {
            "r2": metrics.r2_score(truth, answers, **by),
            "mae": metrics.mean_absolute_error(truth, answers, **by),
            "rmse": metrics.root_mean_squared_error(truth, answers, **by),
        }
    is_probable = hasattr(estimator, "predict_proba")
    scores = estimator.predict_proba(rows) if is_probable else estimator.decision_function(rows)
    is_true = truth if truth.ndim > 1 else truth[:, None] == estimator.classes_
    counted = np.ones(len(rows), bool) if weights is None else weights > 0
    pairs = list(zip(is_true.T, scores.T, strict=True))
    areas = [metrics.roc_auc_score(*pair, **by) for pair in pairs if len(set(pair[0][counted])) == 2]
    if truth.ndim > 1:
        loss = np.mean([metrics.log_loss(*pair, labels=[0, 1], **by) for pair in pairs])
    elif is_probable and len(pairs) > 1:
        loss = metrics.log_loss(truth, scores, labels=estimator.classes_, **by)
    else:
        loss = 0 if is_probable else np.nan
    return {
        "accuracy": metrics.accuracy_score(truth, answers, **by),
        "macro_f1": metrics.f1_score(truth, answers, average="macro", **by),
        "log_loss": loss,
        "roc_auc": np.mean(areas),
    }


def same(wanted, tolerance=1e-9):
    return pytest.approx(wanted, rel=tolerance, abs=tolerance, nan_ok=True)


@pytest.mark.parametrize("name", list(ESTIMATORS)[:6])
def test_the_metrics_are_scikit_learns_overall_by_slice_and_by_class(models, name):
    estimator, label = ESTIMATORS[name]
    for seed, size in enumerate([6, 25, 60, 300, 5000, 9000], 1):
        rows, weight = table(seed, size), "w" if seed % 2 == 0 else None
        weights = rows[weight].to_numpy() if weight else None
        found = evaluate(models / name, rows, label=label, by=["shop", "b"], weight=weight)
        assert (found.rows, found.metrics) == (size, same(expected(estimator, rows, label, weights)))
        assert found.slices.groupby("column")["rows"].sum().to_dict() == {"shop": size, "b": size}
        for part in found.slices.to_dict("records"):
            chosen = (rows[part.pop("column")].astype(str) == part.pop("value")).to_numpy()
            assert part.pop("rows") == chosen.sum()
            if weights is None or weights[chosen].any():
                assert part == same(expected(estimator, rows[chosen], label, weight and weights[chosen]))
        is_classifier = hasattr(estimator, "classes_")
        assert found.by_class.empty != is_classifier
        if name != "several":
            dummy = DummyClassifier() if is_classifier else DummyRegressor()
            assert found.baseline == same(
                expected(dummy.fit(rows, rows[label], weights), rows, label, weights)
            )
        if is_classifier:
            given = rows[label], estimator.predict(rows)
            theirs = metrics.precision_recall_fscore_support(
                *given, labels=estimator.classes_, sample_weight=weights
            )
            np.testing.assert_allclose(found.by_class[["precision", "recall", "f1"]].T, theirs[:3])
            assert found.by_class["class"].tolist() == list(map(str, estimator.classes_))
            assert weight or found.by_class["rows"].tolist() == theirs[3].tolist()


def test_several_labels_a_row_may_be_lists_or_a_sparse_matrix_and_have_a_baseline(models):
    rows = table(1, 200)
    found, truth = evaluate(models / "several", rows, label=MANY), rows[MANY].to_numpy()
    for cells in (truth.tolist(), scipy.sparse.csr_array(truth)):
        assert evaluate(models / "several", {"table": rows, "y": cells}, label="y").metrics == found.metrics
    usual, shares = np.tile(truth.mean(0) > 0.5, (200, 1)), np.tile(truth.mean(0), (200, 1))
    assert found.baseline == same(
        {
            "accuracy": metrics.accuracy_score(truth, usual),
            "macro_f1": metrics.f1_score(truth, usual, average="macro"),
            "log_loss": metrics.log_loss(truth.reshape(-1), shares.reshape(-1)),
            "roc_auc": 0.5,
        }
    )


def test_a_label_is_found_as_files_spell_it_and_rows_without_one_are_left_out(models, tmp_path):
    rows = table(1, 50)
    wanted = evaluate(models / "binary", rows[3:], label="yes").metrics
    rows["yes"] = ["", "NA", " ", *rows["yes"][3:].map({True: " TRUE", False: "false"})]
    rows.to_csv(tmp_path / "rows.csv", index=False, sep=";")
    with pytest.warns(SparsefxWarning, match=r'"yes": 3 of 50 rows \(6.0%\) have none'):
        assert evaluate(models / "binary", tmp_path / "rows.csv", label="yes").metrics == wanted


def test_a_class_that_the_model_lacks_counts_as_wrong(models):
    rows, (estimator, _) = table(1, 100), ESTIMATORS["classes"]
    rows.loc[:9, "kind"] = "new"
    with pytest.warns(SparsefxWarning, match='10 of 100 rows .* count as wrong.* "new"'):
        found = evaluate(models / "classes", rows, label="kind")
    answers, scores = estimator.predict(rows), np.insert(estimator.predict_proba(rows), 2, 0, axis=1)
    assert found.metrics["accuracy"] == same(metrics.accuracy_score(rows["kind"], answers))
    assert found.metrics["macro_f1"] == same(metrics.f1_score(rows["kind"], answers, average="macro"))
    assert found.metrics["log_loss"] == same(metrics.log_loss(rows["kind"], scores))


def test_amounts_and_times_are_sliced_into_ranges_and_a_list_by_its_items(models):
    rows = table(1, 200).assign(
        tags=[["x", "y", "x"], ["y"], [], ["z"]] * 50,
        price=np.arange(200) / 2,
        day=pd.date_range("2025-01-01", periods=200),
    )
    rows.loc[:99, "price"] = np.nan
    found = evaluate(models / "number", rows, label="amount", by=["tags", "price", "day"]).slices
    sizes = {
        name: dict(zip(part["value"], part["rows"], strict=True)) for name, part in found.groupby("column")
    }
    assert sizes["tags"] == {"x": 50, "y": 100, "z": 50, "(empty)": 50}
    assert sizes["price"] == {f"{at} to {at + 4.5}": 10 for at in range(50, 100, 5)} | {"(empty)": 100}
    assert sizes["day"]["2025-01-21 to 2025-02-09"] == 20 and len(sizes["day"]) == 10


@pytest.mark.parametrize(("name", "other"), [("classes", "weak"), ("number", "weak number")])
def test_the_paired_interval_is_as_wide_as_a_bootstraps(models, name, other):
    rows, label = table(5, 600), ESTIMATORS[name][1]
    found = evaluate(models / name, rows, label=label, weight="w", against=models / other)

    def differences(weights):
        ours, theirs = (expected(ESTIMATORS[one][0], rows, label, weights) for one in (name, other))
        return np.subtract(list(ours.values()), list(theirs.values()))

    draws = np.random.default_rng(0).multinomial(600, np.full(600, 1 / 600), 200)
    spread = np.std([differences(rows["w"].to_numpy() * times) for times in draws], axis=0)
    comparison = found.comparison
    np.testing.assert_allclose(comparison["difference"], differences(rows["w"].to_numpy()))
    np.testing.assert_allclose(comparison["high"] - comparison["low"], 2 * 1.96 * spread, rtol=0.15)
    assert set(comparison["verdict"]) == {"better"} and not found.is_worse


def command(*arguments):
    runner = CliRunner()
    runner.mix_stderr = False  # Click 8.1 needs this to keep stderr apart.
    return runner.invoke(cli, ["evaluate", *map(str, arguments)])


@pytest.mark.parametrize(
    ("name", "other", "status"), [("weak", "classes", 3), ("classes", "weak", 0), ("classes", "classes", 0)]
)
def test_the_command_exits_with_3_for_a_clearly_worse_model(models, tmp_path, name, other, status):
    table(1, 300).to_csv(path := tmp_path / "rows.csv")
    done = command(models / name, path, "--label", "kind", "--against", models / other, "--json")
    assert (done.exit_code, json.loads(done.stdout)["is_worse"]) == (status, status == 3)


def test_the_command_prints_the_worst_first_and_json_has_no_nan(models, tmp_path):
    table(1, 300).to_csv(path := tmp_path / "rows.csv")
    arguments = models / "margins", path, "--label", "kind", "--by", "b"
    found = json.loads(command(*arguments, "--json").stdout, parse_constant=pytest.fail)
    assert found["metrics"]["log_loss"] is None
    lines = command(*arguments).stdout.split("\n")
    assert f"{found['metrics']['accuracy']:.3f}" in next(
        line for line in lines if line.startswith("accuracy")
    )
    worst_first = sorted(found["slices"], key=lambda part: part["accuracy"])
    assert [line.split()[0] for line in lines[-4:-1]] == [part["value"] for part in worst_first]


def test_a_model_without_skill_is_said_to_have_none(models):
    rows = table(1, 300)
    with warnings.catch_warnings():
        warnings.simplefilter("error", SparsefxWarning)
        evaluate(models / "classes", rows, label="kind")
    with pytest.warns(SparsefxWarning, match="not clearly better than always answering the commonest class"):
        evaluate(models / "classes", rows.assign(kind=table(2, 300)["kind"]), label="kind")


def test_a_model_that_ranks_well_but_is_too_sure_of_itself_is_said_to_be(models):
    rows = table(1, 2000)
    rows["yes"] = rows["yes"].where(rows["id"] % 2 == 0, table(2, 2000)["yes"])
    with pytest.warns(SparsefxWarning, match="by log_loss, the model is clearly worse than always"):
        evaluate(models / "binary", rows, label="yes")


def test_a_row_that_either_model_skips_is_left_out_for_both(models, tmp_path):
    rows = table(1, 60).astype({"a": object})
    rows.loc[7, "a"] = "1x"
    rows.to_csv(path := tmp_path / "rows.csv")
    options = {"label": "kind", "against": models / "classes"}
    with pytest.raises(SparsefxError, match='line 9: column "a" holds "1x"'):
        evaluate(models / "weak", path, **options)
    found = evaluate(models / "weak", path, read={"bad_rows": "skip"}, **options)
    assert found.metrics == evaluate(models / "weak", table(1, 60).drop(7), label="kind").metrics


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("classes", {}, "does not say which column holds its label"),
        ("classes", {"label": "knd"}, 'no column "knd".\n  Did you mean "kind"'),
        ("classes", {"label": "shop"}, 'none of the model\'s classes, such as "low"'),
        ("classes", {"label": "amount"}, "over 1,000 values that are none of the model's classes"),
        ("classes", {"label": np.zeros(3)}, "`label` names columns"),
        ("classes", {"label": "kind", "weight": "a"}, r'row \d+: column "a" holds no weight'),
        ("classes", {"label": "kind", "against": "number"}, "different kinds of answers"),
        ("classes", {"label": "kind", "split": "eval"}, "name the output folder or the config"),
        ("classes", {"label": "kind", "out": "rows.csv"}, "Name an .html file"),
        ("number", {"label": "shop"}, 'row 1: column "shop" holds'),
        ("numbers", {"label": "amount"}, r"gives 1 number\(s\) a row, and the model 2"),
    ],
)
def test_a_mistake_is_named(models, monkeypatch, name, options, message):
    monkeypatch.chdir(models)
    with pytest.raises(SparsefxError, match=message):
        evaluate(name, table(1, 1200), **options)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """Two files, weights, a scaled label in dollars, a label of lists, and a model that gives logits."""
    folder, rows = tmp_path_factory.mktemp("fit"), table(3, 500)
    rows["pay"] = [f"${1000 * value:,.2f}" for value in rows["amount"] + 50]
    rows["tags"] = ["|".join(name for name in MANY if row[name]) for _, row in rows.iterrows()]
    for at, part in enumerate((rows[:300], rows[300:])):
        part.to_csv(folder / f"day{at}.csv", index=False)
    features = {"a": {"kind": "dense"}, "shop": {"kind": "category"}}
    features |= {"pay": {"kind": "dense", "scale": "z_score"}, "tags": {"kind": "category", "separator": "|"}}
    features["band"] = {"kind": "bucket", "column": "other", "bins": 3}
    config = {"input": "day*.csv", "split": {"train": 0.7, "eval": 0.2, "test": 0.1}, "features": features}
    config |= {"label": ["kind", "pay", "tags", "band"], "weight": "w", "keep": ["id"]}
    (folder / "pipeline.yaml").write_text(json.dumps(config))
    out = run(folder / "pipeline.yaml", folder / "out").out
    inputs = {
        name: keras.Input((), dtype=spec.dtype, name=name) for name, spec in load_specs(out).features.items()
    }
    hidden = FeatureEncoder(load_specs(out))(inputs)
    sizes = {"kind": 4, "pay": 1, "tags": 3, "band": load_specs(out).labels["band"].ids}
    model = keras.Model(inputs, {name: keras.layers.Dense(size)(hidden) for name, size in sizes.items()})
    classes = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    each = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile("adam", {"kind": classes, "pay": "mse", "tags": each, "band": classes})
    model.fit(load_dataset(out, batch_size=32, dense_labels=True), epochs=3, verbose=0, shuffle=False)
    export_model(model, folder / "model", features=out)
    return folder, rows


def test_a_split_of_the_fit_is_taken_with_its_weights_and_its_labels(fit):
    folder, rows = fit
    rows = rows.iloc[load_columns(folder / "out", "eval")["id"]]
    answers, by = predict(folder / "model", rows), {"sample_weight": rows["w"]}
    found = {name: evaluate(folder / "model", folder / "out", label=name) for name in ("kind", "pay", "tags")}
    assert (found["kind"].rows, found["kind"].weight) == (len(rows), "w")
    scores = scipy.special.softmax(answers.filter(like="kind/score").to_numpy(float), axis=1)
    labels = ["low", "mid", "top", "vip"]
    assert found["kind"].metrics["log_loss"] == same(
        metrics.log_loss(rows["kind"], scores, labels=labels, **by), 1e-5
    )
    dollars = 1000 * (rows["amount"] + 50)
    assert found["pay"].metrics["mae"] == same(
        metrics.mean_absolute_error(dollars, answers["pay/score"], **by), 1e-5
    )
    scores = answers.filter(like="tags/score").to_numpy()
    assert found["tags"].metrics["roc_auc"] == same(metrics.roc_auc_score(rows[MANY], scores, **by), 1e-5)
    assert found["tags"].metrics["macro_f1"] == same(
        metrics.f1_score(rows[MANY], scores > 0, average="macro", **by)
    )
    by_config = evaluate(folder / "model", folder / "pipeline.yaml", label="kind", split="test")
    assert by_config.rows == len(load_columns(folder / "out", "test"))


def test_what_a_fit_cannot_give_is_named(fit, tmp_path):
    folder, rows = fit
    model, out = folder / "model", folder / "out"
    with pytest.raises(SparsefxError, match="several labels"):
        evaluate(model, out)
    with pytest.raises(SparsefxError, match='no column "band"'):
        evaluate(model, out, label="band")
    with pytest.raises(SparsefxError, match='no split "tset". Did you mean "test"'):
        evaluate(model, out, label="kind", split="tset")
    with pytest.warns(SparsefxWarning, match='no column "w", so all rows weigh the same'):
        assert evaluate(model, rows.drop(columns="w"), label="kind").weight is None
    shutil.copy(folder / "day1.csv", tmp_path / "saved.csv")
    try:
        rows[300:][::-1].to_csv(folder / "day1.csv", index=False)
        with pytest.raises(SparsefxError, match="has changed since its run"):
            evaluate(model, out, label="kind")
    finally:
        shutil.copy(tmp_path / "saved.csv", folder / "day1.csv")


@pytest.mark.parametrize(
    "splitting",
    [{"split": {"train": 0.5, "eval": 0.5}, "split_by": "b"}, {"split_at": {"column": "id", "eval": 150}}],
)
def test_a_config_with_data_in_memory_gives_its_split(splitting, tmp_path):
    rows = table(1, 200)
    config = {"input": rows, "features": {"a": {"kind": "dense"}}, "label": "t0", **splitting}
    train, held = (load_matrix(run(config, tmp_path / "out").out, split) for split in ("train", "eval"))
    estimator = LogisticRegression().fit(train.X, train.y)
    export_model(estimator, tmp_path / "model", features=train)
    found = evaluate(tmp_path / "model", config, split="eval", by="shop")
    assert (found.rows, found.metrics["accuracy"]) == (len(held.y), same(estimator.score(held.X, held.y)))
    with pytest.raises(SparsefxError, match="data in memory, which it does not keep"):
        evaluate(tmp_path / "model", tmp_path / "out")


@pytest.mark.slow
def test_a_million_rows_of_many_classes_stay_under_the_bound(tmp_path):
    rows = table(1, 1_000_000).assign(c=np.random.default_rng(0).normal(size=1_000_000))
    rows["y"] = np.digitize(rows["amount"], np.linspace(-10, 8, 76))
    estimator = on(["a", "b", "c"], LogisticRegression()).fit(rows[:5000], rows["y"][:5000])
    export_model(estimator, model := str(tmp_path / "model"))
    rows.to_parquet(path := str(tmp_path / "rows.parquet"))
    options = ["--label", "y", "--by", "shop", "--against", model, "--out", str(tmp_path / "page.html")]
    assert run_process([SPARSEFX, "evaluate", model, path, *options], memory=True).megabytes < 1500


def test_a_label_that_is_computed_is_not_taken_from_the_column_of_its_name(tmp_path):
    features = {"a": {"kind": "dense"}, "b": {"kind": "bucket", "boundaries": [1.5]}}
    train = load_matrix(
        run({"input": table(1, 50), "features": features, "label": "b"}, tmp_path / "out").out
    )
    export_model(LogisticRegression().fit(train.X, train.y), tmp_path / "model", features=train)
    with pytest.raises(SparsefxError, match='"b" is computed'):
        evaluate(tmp_path / "model", table(2, 50))


def test_two_models_are_compared_on_a_split_whose_label_and_slices_come_from_a_joined_table(models, tmp_path):
    rows = table(2, 200)
    rows[["id", "a", "b"]].to_csv(tmp_path / "rows.csv", index=False)
    rows[["id", "kind", "shop"]][::-1].to_csv(tmp_path / "labels.csv", index=False)
    config = {"input": "rows.csv", "features": {"a": {"kind": "dense"}}, "label": "kind"}
    config |= {"join": [{"table": "labels.csv", "on": "id"}], "split_at": {"column": "id", "eval": 120}}
    (path := tmp_path / "pipeline.yaml").write_text(json.dumps(config))
    found, held = evaluate(models / "classes", path, against=models / "weak", by="shop"), rows[120:]
    accuracies = found.comparison.set_index("metric").loc["accuracy", ["model", "against"]].tolist()
    assert accuracies == [same(ESTIMATORS[name][0].score(held, held["kind"])) for name in ("classes", "weak")]
    assert found.slices.set_index("value")["rows"].to_dict() == held["shop"].value_counts().to_dict()
