import pickle

import apache_beam as beam
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from sparsefx.components.aggregation import hadamard_quantization, identity, uniform_quantization
from sparsefx.components.beam import EncodedMean


def on_beam(mean, elements, folder, fanout=None):
    path, combine = folder / "mean", beam.CombineGlobally(mean)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        combined = pipeline | beam.Create(elements) | (combine.with_fanout(fanout) if fanout else combine)
        _ = combined | beam.Map(lambda result: path.write_bytes(pickle.dumps(result)))
    return pickle.loads(path.read_bytes())


def in_shards(mean, shards):
    """As a distributed runner does it: each shard's partial result is compacted and pickled."""
    partials = [mean.compact(mean.add_inputs(mean.create_accumulator(), shard)) for shard in shards]
    return mean.extract_output(mean.merge_accumulators(pickle.loads(pickle.dumps(partials))))


@pytest.mark.parametrize("seed", range(4))
def test_every_sharding_agrees_with_numpy(tmp_path, seed):
    random = np.random.default_rng(seed)
    data = random.normal(size=(20, 3, 5)) * (random.random((20, 3, 5)) < 0.2)
    weights = random.random(20) * (random.random(20) < 0.8)
    elements = [({"d": x, "s": scipy.sparse.csr_array(x)}, w) for x, w in zip(data, weights, strict=True)]
    spec = {"d": tf.TensorSpec([3, 5], tf.float64), "s": tf.SparseTensorSpec([3, 5], tf.float64)}
    mean = EncodedMean(spec, {"d": identity(), "s": identity()})
    results = [in_shards(mean, [elements[i::n] for i in range(n)]) for n in (1, 3, 25)]
    for result in (*results, on_beam(mean, elements, tmp_path, fanout=seed)):
        for found in (result["d"], result["s"].toarray()):
            np.testing.assert_allclose(found, np.average(data, 0, weights), atol=1e-14)


def test_partial_sums_travel_encoded_on_any_runner(tmp_path):
    value = np.random.default_rng(0).normal(size=10_000).astype(np.float32)
    mean = EncodedMean(value, uniform_quantization(2), measured=True)
    sealed = mean.compact(mean.add_input(mean.create_accumulator(), (value, 2)))
    assert len(pickle.dumps(sealed)) < 3500
    for result, measured in (on_beam(mean, [(value, 2)] * 3, tmp_path), mean.apply([(value, 2)] * 3)):
        assert len(np.unique(result)) == 4 and result.dtype == np.float32
        assert (measured["clients"], measured["total_weight"]) == (3, 6)
        assert measured["bytes_after"] < measured["bytes_before"] / 30


def test_a_sealed_partial_takes_more_input():
    mean = EncodedMean(tf.TensorSpec([]), identity())
    sealed = mean.compact(mean.add_input(mean.create_accumulator(), (1.0, 1)))
    assert mean.extract_output(mean.add_input(sealed, (4.0, 2))) == 3


@pytest.mark.parametrize("quantizer", [uniform_quantization, hadamard_quantization])
def test_the_noise_of_equal_shards_averages_out(quantizer):
    value = np.random.default_rng(0).normal(size=300)
    mean = EncodedMean(value, quantizer(2))
    one, many = (np.std(in_shards(mean, [[(value, 1)]] * n) - value) for n in (1, 400))
    assert many < one / 14


@pytest.mark.parametrize(
    ("elements", "message"),
    [([], "no clients"), ([(1.0, 0)], "sum to 0"), ([(1.0, -1)], "weight is -1"), ([1.0], "value, weight")],
)
def test_bad_input_fails_the_pipeline(tmp_path, elements, message):
    with pytest.raises(Exception, match=message):
        on_beam(EncodedMean(tf.TensorSpec([]), identity()), elements, tmp_path)
