import subprocess
import sys

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.io.checksums import describe_file
from sparsefx.components.records.specs import write_schema
from sparsefx.schemas import ExtendedTensorSpec as Spec
from sparsefx.schemas import SparsefxError, from_schema, load_specs, to_feature_spec
from tests.support import write_manifest

SPECS = {
    "features/words": Spec([9], tf.float32, "words", is_sparse=True),
    "features/grid": Spec([2, 9], tf.int64, "grid", is_sparse=True),
    "features/size": Spec([2], tf.float32, "size"),
    "features/note": Spec([], tf.string, "note", is_optional=True),
    "labels/intent": Spec([], tf.int64, "intent"),
}

# In a process of its own, since importing tf.Transform changes what tf.keras is.
STOCK = """
import sys
import tfx, tensorflow as tf, tensorflow_data_validation as tfdv, pyarrow as pa
from tensorflow_data_validation.statistics import stats_impl
from tensorflow_transform.tf_metadata import schema_utils
from tfx_bsl.coders import example_coder
from tfx_bsl.tfxio import tf_example_record
from tests.support import write_manifest
from sparsefx.schemas import from_schema, to_feature_spec

schema = tfdv.load_schema_text(sys.argv[1])
stock, ours = schema_utils.schema_as_feature_spec(schema).feature_spec, to_feature_spec(from_schema(schema))
assert all(stock[name] == ours[name] for name in ("words", "grid", "size", "intent")), stock
assert to_feature_spec(from_schema(schema_utils.schema_from_feature_spec(stock))) == stock

def batch(last):
    floats = pa.list_(pa.float32())
    rows = pa.record_batch({
        "words$sparse_indices_0": [[0, last], []], "words$sparse_values": pa.array([[1, 2], []], floats),
        "grid$sparse_indices_0": [[1], []], "grid$sparse_indices_1": [[8], []],
        "grid$sparse_values": [[3], []],
        "size": pa.array([[1, 2], [3, 4]], floats), "note": [[b"a"], None], "intent": [[0], [1]]})
    records = example_coder.RecordBatchToExamplesEncoder().encode(rows)
    return example_coder.ExamplesToRecordBatchDecoder(schema.SerializeToString()).DecodeBatch(records)

def anomalies(rows):
    statistics = stats_impl.generate_statistics_in_memory(rows, tfdv.StatsOptions(schema=schema))
    return tfdv.validate_statistics(statistics, schema).anomaly_info

assert not anomalies(batch(8)), anomalies(batch(8))
assert list(anomalies(batch(9))) == ["words$sparse_indices_0"], anomalies(batch(9))
source = tf_example_record.TFExampleBeamRecord("tfrecord", schema=schema, telemetry_descriptors=["t"])
adapter = source.TensorAdapter()
assert tf.sparse.to_dense(adapter.ToBatchTensors(batch(8))["grid"])[0, 1, 8] == 3
"""


@pytest.mark.slow
def test_stock_libraries_take_the_schema(tmp_path):
    write_schema(str(tmp_path / "schema.pbtxt"), SPECS)
    done = subprocess.run(
        [sys.executable, "-c", STOCK, tmp_path / "schema.pbtxt"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


def test_a_stock_schema():
    text = """
        feature {name: "x" type: FLOAT shape {dim {size: 2}} presence {min_fraction: 1}}
        feature {name: "tags" type: BYTES}
        feature {name: "old" type: INT deprecated: true}
        feature {name: "i" type: INT int_domain {min: 0 max: 4}}
        feature {name: "v" type: FLOAT}
        sparse_feature {name: "s" index_feature {name: "i"} value_feature {name: "v"} is_sorted: true}
    """
    assert to_feature_spec(from_schema(text_format.Parse(text, schema_pb2.Schema()))) == {
        "x": tf.io.FixedLenFeature([2], tf.float32),
        "tags": tf.io.VarLenFeature(tf.string),
        "s": tf.io.SparseFeature(["i"], "v", tf.float32, [5], already_sorted=True),
    }


def test_load_specs_by_stage(tmp_path):
    checksums = {}

    def add(name, specs):
        write_schema(str(tmp_path / name), specs)
        checksums[name] = describe_file(str(tmp_path / name))
        write_manifest(tmp_path, checksums)

    add("schema/schema.pbtxt", SPECS)
    assert load_specs(tmp_path).to_dict() == SPECS
    for stage, message in [("transformed", "no transformed"), ("row", 'Did you mean "raw"')]:
        with pytest.raises(SparsefxError, match=message):
            load_specs(tmp_path, stage)
    add("transformed_examples/schema.pbtxt", {"features/x": Spec([])})
    assert (list(load_specs(tmp_path).features), list(load_specs(tmp_path).labels)) == (["x"], [])
    assert load_specs(tmp_path, "raw").to_dict() == SPECS
    (tmp_path / "schema/schema.pbtxt").write_text("")
    with pytest.raises(SparsefxError, match="0 bytes"):
        load_specs(tmp_path, "raw")
