import collections
import random

import numpy as np
import pytest
import tensorflow as tf

from sparsefx import schemas
from sparsefx.schemas import ExtendedTensorSpec as Spec

Pair = collections.namedtuple("Pair", ["right", "left"])


def random_nest(rng, depth=3):
    if depth == 0 or (depth < 3 and rng.random() < 0.3):
        shape = [rng.randint(1, 3) for _ in range(rng.randint(1, 2))]
        return rng.choice([Spec(shape), tf.TensorSpec(shape, tf.int32), tf.SparseTensorSpec(shape), None])
    a, b = random_nest(rng, depth - 1), random_nest(rng, depth - 1)
    return rng.choice([{"z": a, "a": b}, [a, b], (a,), Pair(a, b)])


@pytest.mark.parametrize("seed", range(30))
def test_pack_undoes_flatten(seed):
    nest = random_nest(random.Random(seed))
    flat = schemas.flatten_spec_structure(nest)
    assert len(flat) == sum(leaf is not None for leaf in tf.nest.flatten(nest))
    assert schemas.pack_flat_sequence_to_spec_structure(nest, flat) == nest
    tensors = schemas.flatten_spec_structure(schemas.make_random_tensors(nest, seed=seed))
    tf.nest.assert_same_structure(schemas.validate_and_pack(nest, tensors, ignore_batch=True), nest)
    schemas.assert_equal(nest, schemas.make_random_numpy(nest, batch_size=None))


def test_copy_prefixes_names():
    s = Pair(Spec([1]), {"named": Spec([2], name="with_name"), "other": tf.SparseTensorSpec([4])})
    copy = schemas.copy_tensorspec(s, prefix="test")
    assert (copy.right.name, copy.left["named"].name) == ("test/", "test/with_name")
    schemas.assert_equal(s, copy)
    schemas.assert_valid_spec_structure(copy)


@pytest.mark.parametrize(
    "bad", [{"a": Spec([1], name="x"), "b": Spec([2], name="x")}, {"a": [Spec([1]), 10]}]
)
def test_invalid_structures(bad):
    with pytest.raises(ValueError, match='"a'):
        schemas.assert_valid_spec_structure(bad)


def test_a_mismatch_lists_every_path():
    expected = {"shape": Spec([2]), "type": Spec([2]), "kind": Spec([2], is_sparse=True), "gone": Spec([])}
    actual = {"shape": tf.zeros(3), "type": np.zeros(2), "kind": tf.zeros(2), "more": tf.zeros(1)}
    with pytest.raises(schemas.SparsefxError) as caught:
        schemas.assert_equal(expected, actual)
    assert str(caught.value).split("\n  ")[1:] == [
        "shape: expected float32 (2,), got float32 (3,)",
        "type: expected float32 (2,), got float64 (2,)",
        "kind: expected sparse float32 (2,), got float32 (2,)",
        "gone: expected float32 (), got nothing",
        "more: expected nothing, got float32 (1,)",
    ]


def test_optional_leaves_and_extras():
    specs = {"a": Spec([None]), "b": Spec([1], is_optional=True)}
    actual = {"a": tf.zeros([5, 3]), "c": tf.zeros(1)}
    assert list(schemas.validate_and_flatten(specs, actual, ignore_batch=True)) == ["a", "c"]
    assert schemas.validate_and_pack(specs, actual, ignore_batch=True)["b"] is None
    assert list(schemas.filter_required_flat_tensor_spec(specs)) == ["a"]
    with pytest.raises(ValueError, match="a: expected"):
        schemas.assert_required(specs, actual)
    with pytest.raises(ValueError, match="b: expected"):
        schemas.assert_required(specs, {**actual, "b": tf.zeros([5, 2])}, ignore_batch=True)
    with pytest.raises(ValueError, match='no value for "a"'):
        schemas.pack_flat_sequence_to_spec_structure(specs, {})


def test_pad_or_clip():
    fit, spec = schemas.pad_or_clip_tensor_to_spec_shape, Spec([3], tf.int32, varlen_default_value=9)
    assert fit([[1, 2]], spec).numpy().tolist() == [[1, 2, 9]]
    assert fit([1, 2, 3, 4], spec).numpy().tolist() == [1, 2, 3]
    assert fit(tf.ragged.constant([[1], [1, 2, 3, 4]]), spec).numpy().tolist() == [[1, 9, 9], [1, 2, 3]]
    assert tf.sparse.to_dense(fit(tf.sparse.from_dense([[1, 0, 3, 4]]), spec)).numpy().tolist() == [[1, 0, 3]]


def test_meta_spec():
    spec = {"w": Spec([9], name="w", is_sparse=True), "x": Spec([], name="x", is_optional=True)}
    meta = schemas.create_meta_spec(spec, "features", 4, 2)
    assert meta.to_dict() == {
        "train/w": Spec([4, 9], name="train/w", is_sparse=True),
        "train/x": Spec([4], name="train/x"),
        "val/w": Spec([2, 9], name="val/w", is_sparse=True),
        "val/x": Spec([2], name="val/x"),
        "val_mode": Spec([1], tf.bool, "val_mode/features"),
    }
    assert schemas.create_meta_spec(spec, "labels", None, 2).val_mode.shape == ()
    with pytest.raises(ValueError, match="spec_type"):
        schemas.create_meta_spec(spec, "other", 4, 2)


def test_maml_specs():
    features, labels = {"w": Spec([9], name="w", is_sparse=True)}, {"y": Spec([], tf.int64, "y")}
    maml = schemas.create_maml_feature_spec(features, labels)
    assert maml.condition.features.w == Spec([None, 9], name="condition_features/w", is_sparse=True)
    assert maml.condition.labels.y == Spec([None], tf.int64, "condition_labels/y")
    assert maml.inference.features.w == Spec([None, 9], name="inference_features/w", is_sparse=True)
    assert schemas.create_maml_label_spec(labels).to_dict() == {"y": Spec([None], tf.int64, "meta_labels/y")}
