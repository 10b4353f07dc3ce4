"""Stock RunInference and BulkInferrer, which need the batch as the first axis of every output."""

import apache_beam as beam
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from apache_beam.testing.util import assert_that, equal_to
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sparsefx.components import SparseDense, keras_inputs
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.pipeline import export_model, run
from sparsefx.schemas import load_specs
from tests.end_to_end.test_stock_tfx import only, run_locally
from tests.support import read_examples

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

ROWS = pd.DataFrame({"text": ["fig fig kiwi", "kiwi", "plum"] * 10, "n": range(30), "y": list("abc") * 10})


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    config = {"input": ROWS, "features": {"text": {"kind": "text"}}, "label": "y"}
    return run(config, tmp_path_factory.mktemp("out")).out


def infer(path, signature, texts):
    from tfx_bsl.public.beam import RunInference
    from tfx_bsl.public.proto.model_spec_pb2 import InferenceSpecType

    examples = [
        tf.train.Example(features={"feature": {"text": {"bytes_list": {"value": [text]}}}}) for text in texts
    ]
    spec = InferenceSpecType(saved_model_spec={"model_path": str(path), "signature_name": [signature]})
    return (
        beam.Create(examples)
        | RunInference(spec)
        | beam.Map(
            lambda log: {
                name: tf.make_ndarray(own)[0].tolist()
                for name, own in log.predict_log.response.outputs.items()
            }
        )
    )


def test_run_inference_takes_a_keras_model_and_the_padded_features(out, tmp_path):
    inputs = keras_inputs(load_specs(out))
    model = keras.Model(inputs, SparseDense(3, kernel_initializer="identity")(inputs["text"]))
    export_model(model, tmp_path, features=out)
    texts = [b"fig kiwi fig", b"plum", b""]
    with beam.Pipeline("FnApiRunner") as pipeline:
        answers = pipeline | "Model" >> infer(tmp_path, "serving_examples", texts)
        wanted = [([2, 1, 0], b"a"), ([0, 0, 1], b"c"), ([0, 0, 0], b"a")]
        assert_that(
            answers, equal_to([{"scores": scores, "label": [label]} for scores, label in wanted]), "Answers"
        )
        rows = pipeline | "Features" >> infer(f"{out}/serving", "padded_examples", texts)
        entries = rows | beam.Map(
            lambda row: [
                pair for pair in zip(row["text/indices"], row["text/values"], strict=True) if pair[0] >= 0
            ]
        )
        assert_that(entries, equal_to([[(0, 2), (1, 1)], [(2, 1)], []]), "Entries")


def test_bulk_inferrer_takes_a_pipeline_and_stock_examples(tmp_path):
    steps = make_column_transformer((CountVectorizer(), "text"), (StandardScaler(), ["n"]))
    pipeline = make_pipeline(steps, LogisticRegression()).fit(ROWS, ROWS["y"])
    export_model(pipeline, tmp_path / "model" / "Format-Serving")
    (tmp_path / "csv").mkdir()
    ROWS.to_csv(tmp_path / "csv" / "rows.csv", index=False)
    with keeping_keras():
        from tfx import v1 as tfx

        examples = tfx.components.CsvExampleGen(input_base=str(tmp_path / "csv"))
        model = tfx.dsl.Importer(str(tmp_path / "model"), tfx.types.standard_artifacts.Model)
        columns = [{"output_key": name, "output_column": name} for name in ("label", "scores")]
        inferrer = tfx.components.BulkInferrer(
            examples.outputs["examples"],
            model.outputs["result"],
            model_spec=tfx.proto.ModelSpec(model_signature_name=["serving_examples"]),
            output_example_spec=tfx.proto.OutputExampleSpec(
                output_columns_spec=[{"predict_output": {"output_columns": columns}}]
            ),
        )
        run_locally(tfx, [examples, model, inferrer], tmp_path)
    folder = only(tmp_path, "BulkInferrer/output_examples")
    rows = sorted(
        (row for split in ("train", "eval") for row in read_examples(folder, split)), key=lambda row: row["n"]
    )
    assert [row["label"][0].decode() for row in rows] == pipeline.predict(ROWS).tolist()
    np.testing.assert_allclose([row["scores"] for row in rows], pipeline.predict_proba(ROWS), atol=1e-6)
