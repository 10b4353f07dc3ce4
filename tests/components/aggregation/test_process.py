import keras
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.components import to_scipy
from sparsefx.components.aggregation import (
    MeasuredProcess,
    as_gather_encoder,
    build_encoded_mean_process,
    build_encoded_mean_process_from_model,
    identity,
    uniform_quantization,
)
from sparsefx.schemas import ExtendedTensorSpec, SparsefxError

V, SPEC = np.array([0, 1, 2, -1], np.float32), tf.TensorSpec([4])


def one_round(values, weights, spec=SPEC, encoders=None):
    process = build_encoded_mean_process(spec, encoders or as_gather_encoder(identity(), spec))
    return process.next(process.initialize(), values, weights)


@pytest.mark.parametrize(
    ("values", "weights", "mean"),
    [([V, V], [1, 1], V), ([V, V], [0.3, 0.7], V), ([V, 2 * V], [1, 2], 5 * V / 3)],
)
def test_the_mean_is_weighted(values, weights, mean):
    output = one_round(values, weights)
    np.testing.assert_allclose(output.result, mean, 1e-7)
    assert output["result"] is output.result and output["state"] is output.state
    assert output["measurements"] == {
        **dict.fromkeys(["bytes_before", "bytes_after", "value_bytes_before", "value_bytes_after"], 32),
        "clients": 2,
        "total_weight": sum(weights),
    }


@pytest.mark.parametrize("seed", range(12))
def test_random_nests_agree_with_numpy(seed):
    random = np.random.default_rng(seed)
    dtype, clients = ["float32", "float64"][seed % 2], random.integers(1, 9)
    shape = tuple(random.integers(1, 6 if seed % 4 else 40, 1 + seed % 3).tolist())
    data = (random.normal(size=(clients, *shape)) * (random.random((clients, *shape)) < 0.4)).astype(dtype)
    weights = random.random(clients) * (np.arange(clients) != 1)
    sparse = ExtendedTensorSpec(shape, dtype, is_sparse=True)
    spec = {"dense": [tf.TensorSpec(shape, dtype)] * 2, "sparse": (sparse, sparse.to_type_spec())}
    process = build_encoded_mean_process(spec, tf.nest.map_structure(lambda _: identity(), spec))
    values = (
        {
            "sparse": (scipy.sparse.coo_array(x), tf.sparse.from_dense(x)),
            "dense": [x.tolist(), tf.constant(x)],
        }
        for x in data
    )
    state, result, _ = process.next(process.initialize(), values, weights)
    assert tf.nest.map_structure(tf.type_spec_from_value, result) == spec | {
        "sparse": (sparse.to_type_spec(),) * 2
    }
    assert process.result_spec == spec
    assert tf.nest.map_structure(tf.type_spec_from_value, state) == process.state_spec
    for mean in (*result["dense"], *map(tf.sparse.to_dense, result["sparse"])):
        np.testing.assert_allclose(
            mean, np.average(data, 0, weights), 1e-7 if seed % 2 == 0 else 1e-12, 1e-14
        )


def test_sums_are_float64():
    values = [np.full(4, x, np.float32) for x in (1e8, 1, -1e8, 1)]
    assert one_round(values, [1] * 4).result.numpy().tolist() == [0.5] * 4


@pytest.mark.parametrize("encoder", [identity(), uniform_quantization(8)])
def test_sparse_values_are_never_made_dense(encoder):
    rows = [scipy.sparse.csr_matrix(([x], [2**40 - 1], [0, 1]), (1, 2**40)) for x in (1.0, 5.0)]
    rows.append(scipy.sparse.csr_matrix((1, 2**40)))
    mean = to_scipy(one_round(rows, [1, 1, 1], tf.SparseTensorSpec([2**40]), encoder).result)
    assert (mean.coords[0].tolist(), mean.data.tolist()) == ([2**40 - 1], [2])


def test_a_model_gets_an_encoder_for_each_trainable_weight():
    def model_fn():
        return keras.Sequential([keras.Input([50]), keras.layers.Dense(8), keras.layers.BatchNormalization()])

    def encoder_fn(weight):
        return as_gather_encoder(uniform_quantization(8) if len(weight.shape) > 1 else identity(), weight)

    process = build_encoded_mean_process_from_model(model_fn, encoder_fn)
    clients = [model_fn().trainable_weights for _ in range(2)]
    _, means, measured = process.next(process.initialize(), clients, [1, 1])
    assert isinstance(process, MeasuredProcess) and measured["bytes_after"] == 2 * (400 + 8 + 3 * 32)
    for mean, one, other in zip(means, *clients, strict=True):
        np.testing.assert_allclose(mean, (one + other) / 2, atol=0.003)
    with pytest.raises(ValueError, match="no trainable weights"):
        build_encoded_mean_process_from_model(lambda: keras.layers.Dense(1), encoder_fn)


def test_encoder_fn_gets_the_models_own_weight_which_tensorflow_can_describe():
    model, seen = keras.Sequential([keras.Input([3]), keras.layers.Dense(2, name="last")], name="m"), []

    def encoder_fn(weight):
        seen.append(
            (tf.TensorSpec.from_tensor(weight), weight.path, isinstance(weight, keras.Variable), id(weight))
        )
        return as_gather_encoder(identity(), tf.TensorSpec.from_tensor(weight))

    classes = list(map(type, model.weights))
    build_encoded_mean_process_from_model(lambda: model, encoder_fn)
    assert seen == [(tf.TensorSpec(own.shape), own.path, True, id(own)) for own in model.weights]
    assert list(map(type, model.weights)) == classes


@pytest.mark.parametrize(
    "call",
    [
        lambda: build_encoded_mean_process(
            tf.TensorSpec([2]), as_gather_encoder(identity(), tf.TensorSpec([3]))
        ),
        lambda: build_encoded_mean_process(SPEC, "identity"),
        lambda: build_encoded_mean_process(SPEC, identity),
        lambda: build_encoded_mean_process(SPEC, None),
        lambda: build_encoded_mean_process([SPEC, SPEC], [identity(), 3]),
        lambda: build_encoded_mean_process(tf.TensorSpec([2], tf.int32), identity()),
        lambda: build_encoded_mean_process(tf.TensorSpec([None]), identity()),
        lambda: as_gather_encoder(3, SPEC),
        lambda: build_encoded_mean_process_from_model(3, lambda _: identity()),
        lambda: build_encoded_mean_process_from_model(keras.Sequential, 3),
        lambda: build_encoded_mean_process(SPEC, identity()).next(None, [V], [1]),
        lambda: one_round([V[:2]], [1]),
        lambda: one_round([scipy.sparse.coo_array(V)], [1]),
        lambda: one_round([V], ["1"]),
    ],
)
def test_type_errors(call):
    with pytest.raises(TypeError) as caught:
        call()
    assert isinstance(caught.value, SparsefxError)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build_encoded_mean_process([SPEC, SPEC], identity()), "one encoder for 2"),
        (lambda: build_encoded_mean_process([SPEC, SPEC], [identity()]), "one structure"),
        (lambda: one_round([], []), "no clients"),
        (lambda: one_round([V, V], [0, 0]), "sum to 0"),
        (lambda: one_round([V, V], [2, -1]), "client 1's weight is -1"),
        (lambda: one_round([V], [np.nan]), "nan"),
        (lambda: one_round([V, V], [1]), "1 weights and more values"),
        (lambda: one_round([V], [1, 1]), "2 weights and 1 values"),
        (lambda: one_round([np.full(4, 1e40)], [1]), "too large"),
        (lambda: one_round([{"b": V}], [1], {"a": SPEC}, identity()), "client 0 has the parts"),
    ],
)
def test_value_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
