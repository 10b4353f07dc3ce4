"""The encoded mean of many clients: against NumPy, and against tensorflow-model-optimization's quantizers."""

import statistics
import time

import numpy as np
import tensorflow as tf

from sparsefx.components import aggregation
from sparsefx.components.runtime.isolation import keeping_keras


def measure(quick: bool) -> list[dict]:
    clients, size = (10, 100_000) if quick else (100, 1_000_000)
    random = np.random.default_rng(0)
    values, weights = random.standard_normal((clients, size), np.float32), random.random(clients)
    exact, spec = np.average(values, axis=0, weights=weights), tf.TensorSpec([size])

    def ours(encoder):
        process = aggregation.build_encoded_mean_process(spec, encoder)
        return lambda: process.next(process.initialize(), values, weights).result

    def compare(name, against, encoder, theirs, tolerance, target=None):
        costs = [_seconds(work, exact, tolerance) for work in (ours(encoder), theirs)]
        what = f"mean of {clients} clients of {size:,} values, {name}"
        return {
            "what": what,
            "against": against,
            "ours": costs[0],
            "theirs": costs[1],
            "unit": "s",
            "target": target,
        }

    def average():
        return np.average(values, axis=0, weights=weights)

    results = [compare("identity", "numpy.average", aggregation.identity(), average, 1e-6, target=0.5)]
    with keeping_keras():
        from tensorflow_model_optimization.python.core.internal.tensor_encoding import encoders
    for name in ("uniform_quantization", "hadamard_quantization"):
        theirs = _tfmot_mean(encoders.as_gather_encoder(getattr(encoders, name)(8), spec), values, weights)
        results.append(
            compare(
                f"{name}(8)", "tensorflow-model-optimization", getattr(aggregation, name)(8), theirs, 0.05
            )
        )
    return results


def _tfmot_mean(encoder, values, weights):
    """As TensorFlow Federated runs it: compiled, and with the part of decoding that commutes done once."""

    @tf.function
    def add(total, value, weight, encoding, decoding):
        part = encoder.decode_before_sum(encoder.encode(value * weight, encoding)[0], decoding)
        return part if total is None else tf.nest.map_structure(tf.add, total, part)

    finish = tf.function(encoder.decode_after_sum)

    def mean():
        encoding, before_sum, after_sum = encoder.get_params()
        total = None
        for value, weight in zip(values, tf.constant(weights / weights.sum(), tf.float32), strict=True):
            total = add(total, value, weight, encoding, before_sum)
        return finish(total, after_sum, len(values))

    return mean


def _seconds(work, exact: np.ndarray, tolerance: float) -> float:
    """The first of three calls pays for tracing, and so is not the median."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        assert np.abs(result - exact).max() < tolerance
    return statistics.median(times)
