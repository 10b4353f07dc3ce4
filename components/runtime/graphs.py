"""Keeps graphs cheap. Tracing, saving and loading cost by the op, and copy each constant at every step."""

import concurrent.futures
import contextlib
import contextvars
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from sparsefx.components.lazy import Tensor, tf

from . import private_apis

CONSTANT_SIZE = 1 << 16
"""An array with more elements than this becomes a variable, if the trace can keep one."""

Keep = Callable[[Callable[[], Any], str], Any]
"""Makes a module unless it has one of that name, and sees that it is saved with the graph."""

_keeping = contextvars.ContextVar[tuple[Keep, Iterator[int], bool] | None]("keeping", default=None)


@contextlib.contextmanager
def keeping_tables(keep: Keep | None, exact: bool = False) -> Iterator[None]:
    """Sets who keeps the variables of one trace. `keep` is None in a shared function, which can own none.

    With `exact`, floats are variables however few they are. TensorFlow's optimizer regroups arithmetic on
    constants, which changes a float64's last digit, and can move it to the other side of a bin's edge.
    """
    token = _keeping.set((keep, itertools.count(), exact) if keep else None)
    try:
        yield
    finally:
        _keeping.reset(token)


def graph_table(values: Any, dtype: Any = None) -> Tensor:
    """An array or a number as a tensor."""
    values = np.asarray(values, dtype)
    keep, numbers, exact = _keeping.get() or (None, itertools.count(), False)
    if keep is None or (values.size <= CONSTANT_SIZE and not (exact and values.dtype.kind == "f")):
        return tf.constant(values, tf.string if values.dtype == object else None)

    def make() -> Any:
        holder = tf.Module()
        # A tf.function that sees a variable made on its own thread traces everything a second time.
        with concurrent.futures.ThreadPoolExecutor(1) as apart:
            holder.values = apart.submit(tf.Variable, values, trainable=False).result()
        return holder

    # Every trace asks for its tables in the same order, so it finds those of the first.
    # `tf.gather` of the variable itself would make every later read copy it.
    return keep(make, f"constant_{next(numbers)}").values.value()


def traced_once(*specs: tuple[list[int | None], str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates `compute(settings, *tensors)`, so that a process traces it once for each of its settings.

    `specs` are the shapes and the types of the tensors.
    """

    def decorate(compute: Callable[..., Any]) -> Callable[..., Any]:
        @functools.lru_cache(maxsize=64)
        def function_for(settings: Hashable) -> Any:
            def function(*tensors: Tensor) -> Any:
                with keeping_tables(None):
                    return compute(settings, *tensors)

            function.__name__ = compute.__name__
            return tf.function(function, [tf.TensorSpec(*spec) for spec in specs], autograph=False)

        def call(settings: Hashable, *tensors: Any) -> Any:
            with private_apis.opaque_calls():
                return function_for(settings)(*tensors)

        return call

    return decorate


def vector(dtype: str) -> tuple[list[int | None], str]:
    return [None], dtype


def refusing(result: Tensor, is_wrong: Tensor, *message: Any) -> Tensor:
    """`result`, with an assertion that none of `is_wrong` is true. `message` is strings and tensors."""
    with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(is_wrong), list(message))]):
        return tf.identity(result)


def count_below(ordered: Tensor, values: Tensor) -> Tensor:
    """For each of a vector of values, how many of `ordered` are less than it."""
    counts = tf.raw_ops.LowerBound(
        sorted_inputs=tf.expand_dims(ordered, 0), values=tf.expand_dims(values, 0), out_type=tf.int64
    )
    return tf.reshape(counts, [-1])


def where(condition: Tensor) -> Tensor:
    """The positions at which a vector is true."""
    return tf.reshape(tf.where(condition), [-1])
