import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.tfx import MeanGen, SparseExampleGen, SparseTransform, SpecGen, run_component
from sparsefx.pipeline import create_pipeline, export_model
from sparsefx.schemas import SparsefxError
from tests.conftest import ROOT
from tests.support import channel_of, read_all, read_examples, write_csv

ROWS = {
    "text": ["card not arrived", "exchange rate today"] * 100,
    "n": range(200),
    "category": ["card", "rate"] * 100,
}
CONFIG = {
    "features": {"text": {"kind": "text"}, "n": {"kind": "dense", "dtype": "int64"}},
    "label": "category",
}
COUNTS = {0: [0, 1, 3], 1: [2, 4, 5]}


@pytest.fixture
def tfx():
    with keeping_keras():
        from tfx import v1

        yield v1


def run_locally(tfx, components, root):
    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(root / "metadata.sqlite"))
    pipeline = tfx.dsl.Pipeline(
        "p", str(root), connection, components, beam_pipeline_args=["--runner=FnApiRunner"]
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)


def only(root, pattern):
    (folder,) = root.glob(f"{pattern}/[0-9]*/")
    return folder


def stock_preprocessing_fn(inputs):
    return {
        "words": tf.reshape(tf.sparse.reduce_sum(inputs["text"], 1), [-1]),
        "category": inputs["category"],
    }


@pytest.mark.slow
def test_examples_pass_both_ways_between_stock_components_and_ours(tfx, tmp_path):
    (tmp_path / "csv").mkdir()
    (tmp_path / "records").mkdir()
    write_csv(tmp_path / "csv/a.csv", ROWS)
    with tf.io.TFRecordWriter(str(tmp_path / "records/a")) as writer:
        for text, n, category in zip(*ROWS.values(), strict=True):
            strings = {"text": text, "category": category}
            feature = {key: {"bytes_list": {"value": [value.encode()]}} for key, value in strings.items()}
            feature["n"] = {"int64_list": {"value": [n]}}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    from_csv = tfx.components.CsvExampleGen(input_base=str(tmp_path / "csv"))
    imported = tfx.components.ImportExampleGen(input_base=str(tmp_path / "records"))
    ours = SparseExampleGen(config=CONFIG, examples=from_csv.outputs["examples"])
    schema = SpecGen(config=CONFIG, examples=ours.outputs["examples"])
    stock_transform = tfx.components.Transform(
        ours.outputs["examples"],
        schema.outputs["schema"],
        preprocessing_fn=f"{__name__}.stock_preprocessing_fn",
    )
    direct_schema = SpecGen(config=CONFIG, examples=imported.outputs["examples"]).with_id("DirectSpecGen")
    transform = SparseTransform(
        config=CONFIG, examples=imported.outputs["examples"], schema=direct_schema.outputs["schema"]
    )

    run_locally(tfx, [from_csv, imported, ours, schema, stock_transform, direct_schema, transform], tmp_path)

    for pattern in ("SparseExampleGen/examples", "SparseTransform/transformed_examples"):
        rows = [row for split in ("train", "eval") for row in read_examples(only(tmp_path, pattern), split)]
        assert sorted(row["n"][0] for row in rows) == list(range(200))
        assert all(row["text$sparse_indices_0"] == COUNTS[row["n"][0] % 2] for row in rows)
    assert {row["words"][0] for row in read_examples(only(tmp_path, "Transform/transformed_examples"))} == {3}


@pytest.mark.slow
def test_the_example_goes_from_a_csv_to_a_pushed_model(tmp_path):
    from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies

    arguments = [
        sys.executable,
        ROOT / "examples/csv_to_pushed_model.py",
        write_csv(tmp_path / "a.csv", ROWS),
        tmp_path,
    ]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert [line.split(" -> ")[1] for line in done.stdout.splitlines() if " -> " in line] == ["card", "rate"]
    reports = [Anomalies.FromString(path.read_bytes()) for path in tmp_path.rglob("SchemaDiff.pb")]
    assert [dict(report.anomaly_info) for report in reports] == [{}, {}]


@pytest.mark.slow
def test_three_days_keep_their_ids_through_trainer_evaluator_and_pusher(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "examples/three_days.py", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert [line for line in done.stdout.splitlines() if line.startswith("day ")] == [
        "day 0: 1 pushed; terms: in login outage search typo",
        "day 1: 2 pushed; terms: in login outage search typo colour crash",
        "day 2: 3 pushed; terms: in login outage search typo colour crash breach wording",
    ]
    last = max(tmp_path.glob("artifacts/SparseExampleGen/examples/[0-9]*/"), key=lambda path: int(path.name))
    assert sum(len(read_examples(last, split)) for split in ("train", "eval")) == 600


@pytest.mark.slow
def test_a_pipeline_runs_under_beam_dag_runner(tfx, tmp_path, monkeypatch):
    from apache_beam.runners.direct.direct_runner import SwitchingDirectRunner
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner
    from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner

    config = CONFIG | {"input": write_csv(tmp_path / "a.csv", ROWS)}
    # BeamDagRunner takes no runner, and the default one would first try to download Prism.
    monkeypatch.setattr(
        SwitchingDirectRunner, "run_pipeline", lambda _, *given: FnApiRunner().run_pipeline(*given)
    )
    BeamDagRunner().run(create_pipeline(config, tmp_path / "root", out=tmp_path / "out"))
    np.testing.assert_array_equal(read_all(tmp_path / "out")["n"], ROWS["n"])


def test_the_evaluator_scores_named_classes_as_scikit_learn_does(tfx, tmp_path):
    import tensorflow_model_analysis as tfma

    texts, labels = ["card fee", "the rate", "send it"] * 8, ["card", "rate", "transfer"] * 8
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    export_model(pipeline, tmp_path / "model/Format-Serving")
    labels[:5] = ["rate"] * 5
    (tmp_path / "csv").mkdir()
    write_csv(tmp_path / "csv/a.csv", {"text": texts, "intent": labels})
    whole = tfx.proto.Output(split_config={"splits": [{"name": "eval", "hash_buckets": 1}]})
    stock = tfx.components.CsvExampleGen(str(tmp_path / "csv"), output_config=whole)
    model = {"signature_name": "evaluation_examples", "label_key": "intent", "prediction_key": "scores"}
    names = ["SparseCategoricalAccuracy", "SparseCategoricalCrossentropy"]
    config = tfma.EvalConfig(
        model_specs=[model | {"model_type": tfma.TF_GENERIC}],
        metrics_specs=[{"metrics": [{"class_name": name} for name in names]}],
        slicing_specs=[{}],
    )
    evaluator = tfx.components.Evaluator(
        stock.outputs["examples"], channel_of("Model", tmp_path / "model"), eval_config=config
    )
    (found,) = tfma.load_metrics(run_component(evaluator, tmp_path)["evaluation"].uri)
    metrics = {one.key.name: one.value.double_value.value for one in found.metric_keys_and_values}
    assert metrics["sparse_categorical_accuracy"] == pytest.approx(pipeline.score(texts, labels))
    expected = log_loss(labels, pipeline.predict_proba(texts))
    assert metrics["sparse_categorical_crossentropy"] == pytest.approx(expected, 1e-5)


def test_a_model_whose_classes_the_evaluator_would_misread_has_no_signature_for_it(tmp_path):
    for classes, is_offered in (([0, 1], True), ([1, 2], False)):
        export_model(LogisticRegression().fit([[0.0], [1.0]], classes), tmp_path)
        assert ("evaluation_examples" in tf.saved_model.load(tmp_path).signatures) == is_offered


def test_a_component_needs_its_section_of_the_config():
    examples = SparseExampleGen(config=CONFIG | {"input": "a.csv"}).outputs["examples"]
    with pytest.raises(SparsefxError, match="MeanGen needs `means`"):
        MeanGen(config=CONFIG, transformed_examples=examples)
