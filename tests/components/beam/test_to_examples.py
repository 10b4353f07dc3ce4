import apache_beam as beam
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from sparsefx.components.beam import ToExamples
from sparsefx.schemas import ExtendedTensorSpec as Spec
from sparsefx.schemas import SparsefxError, from_schema, infer_specs, parse_examples
from tests.components.datasets.matrices import listed


def encode(transform, batches, folder):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        records = pipeline | beam.Create(batches, reshuffle=False) | transform
        _ = records | beam.io.WriteToTFRecord(str(folder / "records"), shard_name_template="")
    return list(tf.data.TFRecordDataset(str(folder / "records")).as_numpy_iterator())


def test_batches_become_records_that_their_schema_parses(tmp_path):
    matrix = scipy.sparse.random(7, 9, density=0.3, format="csr", dtype=np.float32, random_state=0)
    whole = {"m": matrix, "id": np.arange(7), "x": np.ones((7, 2, 2), np.float32), "s": list("abcdefg")}
    batches = [{name: x[a:b] for name, x in whole.items()} for a, b in [(0, 3), (3, 3), (3, 7)]]
    transform = ToExamples(infer_specs(whole))
    records = encode(transform, batches, tmp_path)
    parsed = listed(parse_examples(records, from_schema(transform.schema)).to_dict())
    order = parsed["id"]
    assert sorted(order) == list(range(7)) and parsed["m"] == matrix[order].toarray().tolist()
    assert parsed["s"] == [whole["s"][i].encode() for i in order] and parsed["x"] == whole["x"].tolist()


def test_specs_decide_names_types_and_lengths(tmp_path):
    specs = {
        "a": {"count": Spec([2], tf.int32, "on_wire", is_sparse=True)},
        "padded": Spec([2], varlen_default_value=9.0),
        "steps": Spec([2], tf.int64, is_sequence=True),
        "absent": Spec([], is_optional=True),
    }
    batch = {"a": {"count": np.eye(2)}, "padded": [[1], [1, 2, 3]], "steps": [[[1, 2]], []]}
    records = encode(ToExamples(specs), [batch], tmp_path)
    assert tf.train.Example.FromString(records[1]).features.feature["on_wire$sparse_values"].int64_list.value
    assert listed(parse_examples(records, specs).to_dict()) == {
        "a/count": [[1, 0], [0, 1]],
        "padded": [[1, 9], [1, 2]],
        "steps": [[[1, 2]], [[0, 0]]],
        "absent": [0, 0],
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": scipy.sparse.eye(2, 5, k=2)}, r'"m", row 2 \(index 1\): the index 3 is outside'),
        ({"m": scipy.sparse.eye(2)}, r"shape \[2\], and its spec says \[3\]"),
        ({"y": [1, 0.5]}, r'"y", row 2 \(index 1\).*does not fit'),
        ({"y": ["a", "b"]}, "strings"),
        ({"y": [[1], [2]]}, "shape"),
        ({"z": [1, 2]}, 'no spec for the column "z"'),
        ({"y": {}}, 'no column for feature "y"'),
    ],
)
def test_a_batch_that_contradicts_the_specs_is_refused(tmp_path, change, message):
    transform = ToExamples({"m": Spec([3], is_sparse=True), "y": Spec([], tf.int64)})
    with pytest.raises(Exception, match=message):
        encode(transform, [{"m": scipy.sparse.eye(2, 3), "y": [0, 1]} | change], tmp_path)


def test_specs_that_no_record_can_hold_are_refused_at_once():
    with pytest.raises(SparsefxError, match="complex64"):
        ToExamples({"z": Spec([], tf.complex64)})
