import pickle

import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.components import to_scipy
from sparsefx.components.aggregation import (
    Encoder,
    build_encoded_mean_process,
    hadamard_quantization,
    identity,
    top_k,
    uniform_quantization,
)
from sparsefx.schemas import SparsefxError

QUANTIZERS = [uniform_quantization, hadamard_quantization]


def send(encoder, value, clients=1):
    process = build_encoded_mean_process(value, encoder)
    return process.next(process.initialize(), [value] * clients, [1] * clients)


class NoNoise:
    """Makes a quantizer round to the nearest step."""

    def random(self, size):
        return np.full(size, 0.5)

    def integers(self, high, size, dtype):
        return np.zeros(size, dtype)


def largest_z_score(encoder, random):
    values = np.random.default_rng(0).normal(size=21)
    draws = np.array([encoder.decode(encoder.encode(values, random), 21) for _ in range(2000)])
    return np.max(np.abs(draws.mean(0) - values) / (draws.std(0) / 2000**0.5 + 1e-9))


@pytest.mark.parametrize("quantizer", QUANTIZERS)
@pytest.mark.parametrize("bits", [1, 3, 8])
def test_quantizers_are_unbiased_and_would_not_be_without_noise(quantizer, bits):
    assert largest_z_score(quantizer(bits), np.random.default_rng(1)) < 4.5
    assert largest_z_score(quantizer(bits), NoNoise()) > 100


@pytest.mark.parametrize("bits", range(1, 17))
def test_bits_are_packed_and_the_error_is_below_one_step(bits):
    value = np.random.default_rng(bits).normal(size=40_001).astype(np.float32)
    _, mean, measured = send(uniform_quantization(bits), value)
    assert np.abs(mean - value).max() <= np.ptp(value) / (2**bits - 1) + 1e-6
    assert 8 <= measured["bytes_after"] - value.size * bits / 8 <= 8 + bits
    assert measured["bytes_before"] == value.nbytes


@pytest.mark.parametrize("size", [1, 2, 5, 100, 1025, 70_000])
def test_the_rotation_is_undone_and_adds_few_bytes(size):
    value = np.random.default_rng(size).normal(size=size)
    _, mean, measured = send(hadamard_quantization(16), value)
    np.testing.assert_allclose(mean, value, atol=1e-3)
    assert measured["bytes_after"] <= 2 * size * 1.04 + 26


def test_the_rotation_tames_an_outlier():
    value = np.random.default_rng(0).normal(size=4096)
    value[7] = 300
    plain, rotated = (np.std(send(quantizer(4), value).result - value) for quantizer in QUANTIZERS)
    assert rotated < plain / 5


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_noise_is_seeded_and_new_for_each_round_client_and_tensor(quantizer):
    value = np.random.default_rng(0).normal(size=500)
    process = build_encoded_mean_process([value, value], [pickle.loads(pickle.dumps(quantizer(2)))] * 2)
    first = process.next(process.initialize(), [[value, value]], [1])
    second = process.next(first.state, [[value, value]], [1])
    assert np.array_equal(first.result[0], send(quantizer(2), value).result)
    for other in (first.result[1], second.result[0], send(quantizer(2, seed=1), value).result):
        assert not np.array_equal(first.result[0], other)
    assert np.std(send(quantizer(2), value, clients=100).result - value) < np.std(first.result[0] - value) / 7


@pytest.mark.parametrize(
    "encoder", [identity(), top_k(3), uniform_quantization(3), hadamard_quantization(16)]
)
@pytest.mark.parametrize("value", [np.zeros(3), np.full(3, 2.5), np.array(2.5), np.zeros((0, 2))])
def test_constants_scalars_and_empty_tensors(encoder, value):
    result = send(encoder, value).result
    assert (result.shape, result.dtype) == (np.shape(value), np.asarray(value).dtype)
    np.testing.assert_allclose(result, value, atol=1e-3)


def test_top_k_keeps_the_largest_and_sends_only_their_indices():
    value = np.array([[1, -5, 0], [2, 2, 4]], np.float32)
    dense, sparse = send(top_k(3), value), send(top_k(3), scipy.sparse.csr_array(value))
    assert (
        dense.result.numpy().tolist() == to_scipy(sparse.result).toarray().tolist() == [[0, -5, 0], [2, 0, 4]]
    )
    assert (dense.measurements["bytes_after"], sparse.measurements["bytes_after"]) == (3 * 5, 3 * 6)


def test_a_user_can_write_an_encoder():
    class Halves(Encoder):
        def encode(self, values, random):
            return {"halves": values.astype(np.float16)}

        def decode(self, payload, size):
            return payload["halves"]

    class Short(Halves):
        def decode(self, payload, size):
            return payload["halves"][:1]

    value = np.array([0.1, 2], np.float32)
    _, mean, measured = send(Halves(), value)
    assert mean[0] == np.float32(np.float16(0.1)) and measured["bytes_after"] == 4
    with pytest.raises(SparsefxError, match="Short.decode"):
        send(Short(), value)


@pytest.mark.parametrize("encoder", [top_k(1), uniform_quantization(8), hadamard_quantization(8)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_what_is_not_finite_is_refused(encoder, bad):
    with pytest.raises(SparsefxError, match="cannot be encoded"):
        send(encoder, np.array([1, bad]))


@pytest.mark.parametrize("make", [*QUANTIZERS, top_k])
@pytest.mark.parametrize("size", [0, -1, 2.5, True, "8"])
def test_bad_sizes_are_refused(make, size):
    with pytest.raises(SparsefxError, match="whole number"):
        make(size)


def test_tfmot_gather_encoders_are_taken_as_they_are(monkeypatch):
    # Importing it sets this variable, which monkeypatch then restores.
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    te = pytest.importorskip("tensorflow_model_optimization.python.core.internal.tensor_encoding")
    spec, values = tf.TensorSpec([256]), np.random.default_rng(0).normal(size=(2, 256)).astype(np.float32)
    stages = te.testing.PlusOneOverNEncodingStage(), te.testing.AdaptiveNormalizeEncodingStage()
    unbound = [te.encoders.identity(), te.encoders.hadamard_quantization(8)]
    unbound += [te.core.EncoderComposer(stage).make() for stage in stages]
    process = build_encoded_mean_process(
        [spec] * 4, [te.encoders.as_gather_encoder(e, spec) for e in unbound]
    )
    state = process.initialize()
    for _ in range(2):
        state, means, measured = process.next(state, [[value] * 4 for value in values], [1, 3])
        np.testing.assert_allclose(means, [np.average(values, 0, [1, 3])] * 4, atol=0.06)
        assert tf.nest.map_structure(tf.TensorSpec.from_tensor, state) == process.state_spec
    assert measured["bytes_after"] < 0.85 * measured["bytes_before"]
    assert state["encoders"][2] != process.initialize()["encoders"][2]
