"""Arrays in a graph that is saved. A constant is copied at every step of tracing, saving and loading."""

import concurrent.futures
import contextlib
import contextvars
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

CONSTANT_SIZE = 1 << 16
"""More elements than these are a variable, where something keeps one."""

Keep = Callable[[Callable[[], tf.Module], str], tf.Module]
"""Makes an object unless it has one of that name, and sees that it is saved with the graph."""

_keeping = contextvars.ContextVar[tuple[Keep, Iterator[int]] | None]("keeping", default=None)


@contextlib.contextmanager
def keeping_tables(keep: Keep | None) -> Iterator[None]:
    """Around one trace. None is for a function that several models share, which can own no variable."""
    token = _keeping.set((keep, itertools.count()) if keep else None)
    try:
        yield
    finally:
        _keeping.reset(token)


def graph_table(values: np.ndarray, dtype: tf.DType | None = None) -> tf.Tensor:
    if values.size <= CONSTANT_SIZE or (keeping := _keeping.get()) is None:
        return tf.constant(values, dtype)

    def make() -> tf.Module:
        holder = tf.Module()
        # A tf.function that sees a variable made on its own thread traces everything a second time.
        with concurrent.futures.ThreadPoolExecutor(1) as apart:
            holder.values = apart.submit(tf.Variable, values, trainable=False, dtype=dtype).result()
        return holder

    # Every trace asks for its tables in the same order, so it finds those of the first.
    keep, numbers = keeping
    # `tf.gather` of the variable itself would make every later read copy it.
    return keep(make, f"constant_{next(numbers)}").values.value()
