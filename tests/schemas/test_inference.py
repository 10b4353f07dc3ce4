import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.schemas import SparsefxError, infer_specs


@pytest.mark.parametrize(
    ("data", "row"),
    [
        (scipy.sparse.eye(4, 9, dtype=np.float32), tf.SparseTensorSpec([9])),
        ([scipy.sparse.eye(1, 9)] * 2, tf.SparseTensorSpec([9], tf.float64)),
        ([tf.sparse.eye(2, 3), tf.sparse.eye(4, 3)], tf.SparseTensorSpec([None, 3])),
        (np.zeros((4, 2, 3), np.uint8), tf.TensorSpec([2, 3], tf.uint8, "x")),
        (pd.Series(["a", None]), tf.TensorSpec([], tf.string, "x")),
        (pd.Series(["a"], dtype="category"), tf.TensorSpec([], tf.string, "x")),
        (pd.Series([1, 2], dtype="Int64"), tf.TensorSpec([], tf.int64, "x")),
        (pa.array([[1, 2], [3]]), tf.TensorSpec([None], tf.int64, "x")),
        ([[1.0, 2.0]], tf.TensorSpec([2], tf.float32, "x")),
    ],
)
def test_a_spec_is_of_one_row(data, row):
    assert infer_specs({"x": data}).x.to_type_spec() == row


def test_tables_and_tuples():
    frame = pd.DataFrame({"b": [1.5], "a": ["x"]})
    features, label = infer_specs((frame, np.zeros(1, bool)))
    assert features == infer_specs((pa.Table.from_pandas(frame),))[0]
    assert [(key, spec.dtype) for key, spec in features.items()] == [("b", tf.float64), ("a", tf.string)]
    assert label.dtype == tf.bool


@pytest.mark.parametrize("data", [3, [], np.float32(1), [1, "a"], np.array(["2020"], "datetime64[Y]")])
def test_what_has_no_rows_or_type_is_refused(data):
    with pytest.raises(SparsefxError):
        infer_specs({"x": data})
