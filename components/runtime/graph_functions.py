"""Ops that many features need alike, as one function. Tracing, saving and loading cost by the op."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from . import private_apis
from .graph_tables import keeping_tables


def traced_once(*specs: tf.TensorSpec) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """For `compute(settings, *tensors)`, which is then traced once in a process for each of its settings."""

    def decorate(compute: Callable[..., Any]) -> Callable[..., Any]:
        @functools.lru_cache(maxsize=64)
        def function_for(settings: Hashable) -> Any:
            def function(*tensors: tf.Tensor) -> Any:
                with keeping_tables(None):
                    return compute(settings, *tensors)

            function.__name__ = compute.__name__
            return tf.function(function, input_signature=specs, autograph=False)

        @tf.autograph.experimental.do_not_convert
        def call(settings: Hashable, *tensors: Any) -> Any:
            with private_apis.opaque_calls():
                return function_for(settings)(*tensors)

        return call

    return decorate


def vector(dtype: tf.DType) -> tf.TensorSpec:
    return tf.TensorSpec([None], dtype)
