import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from sparsefx.components import AsVector, SparseDense, SparseDropout, keras_inputs
from sparsefx.schemas import ExtendedTensorSpec, SparsefxError, TensorSpecStruct, create_meta_spec

ROW = {"the words": ExtendedTensorSpec([6], is_sparse=True), "size": ExtendedTensorSpec([], tf.int64)}


def mostly_zeros(*shape):
    random = np.random.default_rng(0)
    return (random.normal(size=shape) * (random.random(shape) < 0.4)).astype(np.float32)


def test_inputs_keep_their_keys_and_get_distinct_names():
    specs = ROW | dict.fromkeys(["the/words", "the_words", "слова"], ExtendedTensorSpec([2, 3]))
    inputs = keras_inputs(specs)
    assert type(inputs) is dict and list(inputs) == list(specs)
    assert len(keras.Model(inputs, inputs).layers) >= len(specs)
    assert [(x.shape, x.dtype, x.sparse) for x in inputs.values()][:3] == [
        ((None, 6), "float32", True),
        ((None,), "int64", False),
        ((None, 2, 3), "float32", False),
    ]


@pytest.mark.parametrize("labels", [{}, {"y": ExtendedTensorSpec([], tf.int64)}])
def test_a_folders_specs_give_the_features(labels):
    assert list(keras_inputs(TensorSpecStruct(features=ROW, labels=labels))) == list(ROW)


@pytest.mark.parametrize("shape", [(5, 6), (3, 4, 6), (2, 3, 2, 6), (0, 4, 6)])
def test_sparse_dense_gives_numpys_product_and_gradient(shape):
    x = mostly_zeros(*shape)
    x[-1:] = 0
    layer = SparseDense(3, bias_initializer="ones")
    with tf.GradientTape() as tape:
        y = layer(tf.sparse.from_dense(x))
    np.testing.assert_allclose(y, x @ layer.kernel.numpy() + 1, atol=1e-5)
    np.testing.assert_allclose(layer(x), y, atol=1e-5)
    gradient = tape.gradient(y, layer.kernel)
    np.testing.assert_allclose(gradient, x.reshape(-1, 6).sum(0)[:, None].repeat(3, 1), atol=1e-5)


def test_nothing_is_made_dense():
    x = tf.SparseTensor([[999, 999, 999_999]], [2.0], [1000, 1000, 1_000_000])
    y = SparseDense(1, kernel_initializer="ones")(SparseDropout(0.0)(x, training=True))
    assert y[999, 999, 0] == 2 == tf.reduce_sum(y)


def test_dropout_drops_and_rescales_in_training_only():
    x, layer = tf.sparse.eye(20_000), SparseDropout(0.75, seed=1)
    first, second = (layer(x, training=True).values.numpy() for _ in range(2))
    assert set(first) == {0, 4} and first.mean() == pytest.approx(1, abs=0.05)
    assert (first != second).any() and (layer(x).values.numpy() == 1).all()
    with pytest.raises(SparsefxError, match="noise_shape"):
        SparseDropout(0.5, noise_shape=[1])


@pytest.mark.filterwarnings("error:When providing `inputs` as a dict")
def test_a_model_of_episodes_fits_saves_and_loads(tmp_path):
    inputs = keras_inputs(create_meta_spec(ROW, "features", 4, 2))
    words = SparseDense(8, activation="relu")(SparseDropout(0.1)(inputs["train/the words"]))
    joined = keras.layers.Concatenate()([words, AsVector()(inputs["train/size"])])
    model = keras.Model(inputs, keras.layers.Dense(1)(joined))
    batch = {"val_mode": tf.zeros([3, 1], tf.bool)}
    for half, samples in (("train", 4), ("val", 2)):
        batch[f"{half}/the words"] = tf.sparse.from_dense(mostly_zeros(3, samples, 6))
        batch[f"{half}/size"] = tf.ones([3, samples], tf.int64)
    data = tf.data.Dataset.from_tensors((batch, tf.fill([3, 4, 1], 5.0)))
    model.compile("sgd", "mse")
    losses = model.fit(data.repeat(10), epochs=2, verbose=0, shuffle=False).history["loss"]
    assert losses[1] < losses[0] / 2
    model.save(tmp_path / "model.keras")
    with warnings.catch_warnings(action="ignore"):
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(batch), model(batch))
