from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.tfx import SparseExampleGen, SparseTransform, SpecGen, run_component
from sparsefx.schemas import SparsefxError
from tests.support import channel_of, write_csv

FEATURES = {"t": {"kind": "text"}, "c": {"kind": "category"}, "n": {"kind": "dense"}}
COLUMNS = {"t": ["fig kiwi", "plum", ""], "c": ["a", "b", ""], "n": [1, 2, 3]}
CONFIG = {
    "input": COLUMNS | {"v": np.ones((3, 6))},
    "features": FEATURES | {"v": {"kind": "dense", "shape": [2, 3]}},
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, example_gen = tmp_path_factory.mktemp("made"), SparseExampleGen(config=CONFIG)
    spec_gen = SpecGen(config=CONFIG, examples=example_gen.outputs["examples"])
    made = run_component(example_gen, folder) | run_component(spec_gen, folder)
    return {name: artifact.uri for name, artifact in made.items()}


def transform(folder, examples, schema, config=CONFIG):
    (folder / "given").mkdir(exist_ok=True)
    (folder / "given/schema.pbtxt").write_text(text_format.MessageToString(schema))
    channels = {
        "examples": channel_of("Examples", examples),
        "schema": channel_of("Schema", folder / "given"),
    }
    return run_component(SparseTransform(config=config, **channels), folder)["transformed_examples"].uri


def count_of(examples):
    files = [str(path) for path in Path(examples).glob("Split-*/*.gz")]
    return sum(1 for _ in tf.data.TFRecordDataset(files, "GZIP"))


def curated(folder, name, text):
    """SpecGen's schema with `text` merged into one feature, or without that feature."""
    schema = text_format.Parse(Path(folder, "schema.pbtxt").read_text(), schema_pb2.Schema())
    feature = next((f for f in schema.feature if f.name == name), None) or schema.feature.add(name=name)
    if text is None:
        schema.feature.remove(feature)
        return schema
    if text.startswith("shape"):
        feature.ClearField("shape")
    text_format.Merge(text, feature)
    return schema


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("n", None, '"n" is absent'),
        ("t$sparse_values", "deprecated: true", "not in use"),
        ("n", "type: FLOAT", '"n" is FLOAT there, and INT in them'),
        ("n", "shape { dim { size: 2 } }", r"shape \[2\] there, and a row has 1 values"),
        ("v", "shape { dim { size: 3 } dim { size: 2 } }", r"\[3, 2\] there, and \[2, 3\]"),
        ("t$sparse_indices_0", "int_domain { max: 99 }", "width 100 there, and 3"),
        ("t$sparse_values", "value_count { max: 1 }", "2 values in a row"),
        ("c", "string_domain { value: 'a' }", '"c" holds "b", which is outside its domain'),
        ("n", "int_domain { max: 2 }", '"n" holds "3"'),
        ("other", "type: INT presence { min_fraction: 1 }", '"other" is required'),
    ],
)
def test_a_schema_that_disagrees_is_refused(made, tmp_path, name, text, message):
    with pytest.raises(SparsefxError, match=message):
        transform(tmp_path, made["examples"], curated(made["schema"], name, text))


@pytest.mark.parametrize(
    "name, text",
    [
        ("c", "string_domain { value: 'a' value: 'b' value: 'z' }"),
        ("c", "string_domain { value: 'a' } distribution_constraints { min_domain_mass: 0.3 }"),
        ("n", "int_domain { min: 1 max: 3 }"),
    ],
)
def test_a_curated_schema_that_agrees_passes(made, tmp_path, name, text):
    assert count_of(transform(tmp_path, made["examples"], curated(made["schema"], name, text))) == 3


def test_stock_examples_may_be_described_as_they_are_or_as_spec_gen_does(tmp_path):
    config, stock = {"input": COLUMNS, "features": FEATURES}, tmp_path / "stock"
    (stock / "Split-train").mkdir(parents=True)
    lists = {key: {"bytes_list": {"value": [b"fig"]}} for key in "tc"} | {"n": {"int64_list": {"value": [3]}}}
    with tf.io.TFRecordWriter(str(stock / "Split-train/a.gz"), "GZIP") as writer:
        writer.write(tf.train.Example(features={"feature": lists}).SerializeToString())
    schema = schema_pb2.Schema(feature=[{"name": n, "type": "INT" if n == "n" else "BYTES"} for n in "tcn"])
    ours = run_component(SpecGen(config=config, examples=channel_of("Examples", stock)), tmp_path)[
        "schema"
    ].uri
    for agreeing in (schema, curated(ours, "n", "int_domain { max: 3 }")):
        assert count_of(transform(tmp_path, str(stock), agreeing, config)) == 1
    schema.feature[0].type = schema_pb2.FLOAT
    with pytest.raises(SparsefxError, match='"t" is FLOAT there, and BYTES'):
        transform(tmp_path, str(stock), schema, config)


@pytest.mark.slow
def test_stock_schema_gens_schemas_pass(tmp_path):
    with keeping_keras():
        from tfx import v1 as tfx

    (tmp_path / "csv").mkdir()
    write_csv(tmp_path / "csv/span-4.csv", {name: cells * 20 for name, cells in COLUMNS.items()})
    spans = tfx.proto.Input(splits=[{"name": "all", "pattern": "span-{SPAN}.csv"}])
    config = {"features": FEATURES}
    nodes = [stock := tfx.components.CsvExampleGen(str(tmp_path / "csv"), spans)]
    nodes.append(ours := SparseExampleGen(config=config, examples=stock.outputs["examples"]))
    for i, examples in enumerate(node.outputs["examples"] for node in (stock, ours)):
        statistics = tfx.components.StatisticsGen(examples).with_id(f"Statistics{i}")
        schema = tfx.components.SchemaGen(statistics.outputs["statistics"]).with_id(f"Schema{i}")
        last = SparseTransform(config=config, examples=examples, schema=schema.outputs["schema"])
        nodes += [statistics, schema, last.with_id(f"Transform{i}")]
    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "db"))
    tfx.orchestration.LocalDagRunner().run(
        tfx.dsl.Pipeline("p", str(tmp_path), connection, nodes, beam_pipeline_args=["--runner=FnApiRunner"])
    )
    from ml_metadata import MetadataStore

    made = MetadataStore(connection).get_artifacts_by_type("Examples")
    assert [one.properties["span"].int_value for one in made if "transformed" in one.uri] == [4, 4]
