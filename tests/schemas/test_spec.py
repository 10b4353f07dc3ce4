import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.schemas import ExtendedTensorSpec as Spec
from sparsefx.schemas import SparsefxError, TensorSpecStruct


@pytest.mark.parametrize(("batch_size", "shape"), [(None, [3]), (0, [3]), (-1, [None, 3]), (7, [7, 3])])
def test_batch_size_adds_a_leading_axis(batch_size, shape):
    assert Spec.from_spec(tf.TensorSpec([3]), batch_size=batch_size).shape.as_list() == shape


def test_from_spec_replaces_only_what_is_given():
    spec = Spec([3], tf.int32, "a", is_optional=True, dataset_key="d", varlen_default_value=7)
    changed = Spec.from_spec(spec, dtype=tf.int64, is_optional=False)
    assert changed == Spec([3], tf.int64, "a", dataset_key="d", varlen_default_value=7)
    assert changed != spec
    assert pickle.loads(pickle.dumps(spec)) == spec


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.zeros((2, 3), np.int32), tf.TensorSpec([2, 3], tf.int32)),
        (np.array(["a"]), tf.TensorSpec([1], tf.string)),
        (scipy.sparse.eye(3, format="csr"), tf.SparseTensorSpec([3, 3], tf.float64)),
        (tf.sparse.eye(2), tf.SparseTensorSpec([2, 2])),
        (tf.ragged.constant([[1], []]), tf.RaggedTensorSpec([2, None], tf.int32)),
    ],
)
def test_spec_of_a_tensor(value, expected):
    spec = Spec.to_spec(value)
    assert spec.is_extracted
    assert spec.to_type_spec() == expected == Spec.to_spec(expected).to_type_spec()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Spec([-2], tf.float32),
        lambda: Spec([2], "word"),
        lambda: Spec([2], data_format="jpge"),
        lambda: Spec([2], is_sparse=True, varlen_default_value=0),
        lambda: Spec.from_spec(Spec([2]), batch_size=-2),
        lambda: Spec.from_spec(Spec([2]), optional=True),
        lambda: Spec.to_spec("text"),
    ],
)
def test_bad_specs_are_refused(make):
    with pytest.raises(SparsefxError):
        make()


def test_views_are_live():
    s = TensorSpecStruct()
    s.a = TensorSpecStruct(b=Spec([1]), c=Spec([2]))
    view = s.a
    del view.b
    view.d = {"e": Spec([3])}
    assert list(s) == ["a/c", "a/d/e"]
    assert s["a/d/e"] is s.a.d.e is s["a"]["d/e"]
    with pytest.raises(AttributeError, match="a/b"):
        _ = s.a.b


def test_a_part_can_be_replaced_by_a_piece_of_itself_but_a_leaf_holds_nothing():
    s = TensorSpecStruct({"a/b/c": 1, "z": 2})
    s.a = s.a.b
    assert s.to_dict() == {"z": 2, "a/c": 1}
    with pytest.raises(ValueError, match="is a leaf"):
        s["z/x"] = 3


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_copies_keep_order_and_empty_parts(clone):
    s = TensorSpecStruct({"z": Spec([1]), "a/b": Spec([2], is_sparse=True), "labels": {}})
    other = clone(s)
    assert list(other.items()) == list(s.items())
    assert len(other.labels) == 0
    del other.z
    assert "z" in s


def test_a_struct_is_a_structure_to_tf_nest_and_tf_data():
    s = TensorSpecStruct({"z": tf.range(2), "a/b": tf.sparse.eye(2)})
    assert list(tf.nest.map_structure(lambda x: x, s)) == ["z", "a/b"]
    batch = next(iter(tf.data.Dataset.from_tensor_slices(s).batch(2)))
    assert batch.z.numpy().tolist() == [0, 1]
    assert tf.sparse.to_dense(batch.a.b).numpy().tolist() == [[1, 0], [0, 1]]
