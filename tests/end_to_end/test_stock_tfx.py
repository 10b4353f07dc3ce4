import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.tfx import MeanGen, SparseExampleGen, SparseTransform, SpecGen
from sparsefx.pipeline import create_pipeline
from sparsefx.schemas import SparsefxError
from tests.conftest import ROOT
from tests.support import read_all, read_examples, write_csv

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
    assert sum(len(read_examples(tmp_path / "out" / "examples", split)) for split in ("train", "eval")) == 600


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


def test_a_pipeline_compiles_for_kubeflow_v2(tfx, tmp_path):
    episodes = {"task": "category", "train_samples": 1, "val_samples": 1}
    config = CONFIG | {
        "input": "gs://bucket/a.csv",
        "episodes": episodes,
        "means": {"by": "category", "features": ["n"]},
    }
    pipeline = create_pipeline(config, "gs://bucket/root", cache=False)
    kubeflow = tfx.orchestration.experimental
    kubeflow.KubeflowV2DagRunner(kubeflow.KubeflowV2DagRunnerConfig(), str(tmp_path), "spec.json").run(
        pipeline
    )
    tasks = json.loads((tmp_path / "spec.json").read_text())["pipelineSpec"]["root"]["dag"]["tasks"]
    assert tasks.keys() == {"SparseExampleGen", "SpecGen", "SparseTransform", "EpisodeGen", "MeanGen"}
    assert tasks["MeanGen"]["dependentTasks"] == ["SparseTransform"]


def test_a_component_needs_its_section_of_the_config():
    examples = SparseExampleGen(config=CONFIG | {"input": "a.csv"}).outputs["examples"]
    with pytest.raises(SparsefxError, match="MeanGen needs `means`"):
        MeanGen(config=CONFIG, transformed_examples=examples)
