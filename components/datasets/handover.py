"""Final rows as tf.data. Python hands over large chunks, and TensorFlow's ops cut them into batches.

A chunk crosses as one vector for each dtype, since every tensor costs something at every stage of a dataset.
`from_generator` is not used: it sets malloc's thresholds for the whole process, and so slows training too.
"""

import atexit
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparsefx.components.io.files import is_url
from sparsefx.schemas.errors import SparsefxError

from .final_rows import Chunk, FinalRows, SparseRows
from .records import built, built_rows, unconverted

_DTYPES = {"int64": np.int64, "float32": np.float32, "string": object}
_NO_ROWS = np.zeros((0, 0), np.int64), *(np.zeros(0, dtype) for dtype in _DTYPES.values())

_epochs: dict[int, Iterator[list[np.ndarray]]] = {}
_last_calls: dict[int, float] = {}
"""When each of TensorFlow's threads last left Python, or infinity while it is still there."""
_exiting = threading.Event()


def from_rows(rows: FinalRows, arrange: Callable[[dict[str, Any]], Any]) -> tf.data.Dataset:
    size, seed = built_rows(rows.options, rows.share), rows.options.seed
    if seed is None and rows.options.shuffle:
        global_seed, op_seed = tf.compat.v1.random.get_seed(None)
        seed = None if global_seed is None else global_seed << 32 | op_seed

    def start() -> np.ndarray:
        """An epoch lives for as long as TensorFlow holds this ticket, so an abandoned one is freed."""
        ticket = _empty(1, np.int64)
        ticket[0] = id(ticket)
        _epochs[id(ticket)] = (_packed(rows, chunk, size) for chunk in rows.epoch(size, seed))
        weakref.finalize(ticket, _epochs.pop, id(ticket))
        return ticket

    def build(span: tuple[tf.Tensor, tf.Tensor], vectors: tuple[tf.Tensor, ...]) -> Any:
        starts, sizes = (tf.split(part, 1 + sum(1 + f.sparse for f in rows.forms.values())) for part in span)
        by_dtype, batch = dict(zip(_DTYPES, vectors, strict=True)), {}
        parts = zip(starts[1:], sizes[1:], strict=True)
        for key, form in rows.forms.items():
            values = tf.slice(by_dtype[form.dtype], *next(parts))
            shape = tf.concat([sizes[0], tf.constant(form.shape, tf.int64)], 0) if form.shape else None
            if form.sparse:
                indices = tf.reshape(tf.slice(by_dtype["int64"], *next(parts)), [-1, len(form.shape) + 1])
                batch[key] = tf.SparseTensor(indices, values, shape)
            else:
                batch[key] = tf.reshape(values, shape) if form.shape else values
            batch[key].set_shape([None, *form.shape])
        return arrange(batch)

    tickets = tf.data.Dataset.range(1).map(unconverted(lambda _: _call(start, [], [tf.int64], [1])[0]))
    return built(tickets.flat_map(_chunks).prefetch(1).flat_map(_spans), build, rows.options, rows.share)


@unconverted
def _chunks(ticket: tf.Tensor) -> tf.data.Dataset:
    def advance(number: np.ndarray) -> tuple[Any, ...]:
        try:
            return "", "", *(_NO_ROWS if _exiting.is_set() else next(_epochs[number[0]], _NO_ROWS))
        except SparsefxError as error:
            # TensorFlow would bury the message of an exception in two tracebacks.
            deleted = getattr(error.__cause__, "filename", None) or ""
            return str(error), "" if is_url(deleted) else deleted, *_NO_ROWS

    @unconverted
    def checked(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
        dtypes = [tf.string, tf.string, tf.int64, *map(tf.as_dtype, _DTYPES)]
        problem, deleted, *chunk = _call(advance, [number], dtypes, [0, 0, 2, 1, 1, 1])
        # This makes a deleted file the NotFoundError that it is among tf.Examples.
        problem = tf.cond(deleted == "", lambda: problem, lambda: problem + tf.io.read_file(deleted))
        with tf.control_dependencies([tf.debugging.Assert(problem == "", [problem])]):
            return tuple(map(tf.identity, chunk))

    chunks = tf.data.Dataset.from_tensors(ticket).repeat().map(checked)
    return chunks.take_while(unconverted(lambda edges, *_: tf.size(edges) > 0))


@unconverted
def _spans(edges: tf.Tensor, *vectors: tf.Tensor) -> tf.data.Dataset:
    """For each batch of a chunk, the starts and sizes of its parts, and the whole vectors."""
    spans = tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:] - edges[:-1]))
    return tf.data.Dataset.zip(spans, tf.data.Dataset.from_tensors(vectors).repeat())


def _call(function: Callable[..., Any], inputs: list[Any], dtypes: list[Any], ranks: list[int]) -> list[Any]:
    def watched(*arrays: np.ndarray) -> Any:
        _last_calls[threading.get_ident()] = math.inf
        try:
            return function(*arrays)
        finally:
            _last_calls[threading.get_ident()] = time.monotonic()

    outputs = tf.nest.flatten(tf.numpy_function(watched, inputs, dtypes))
    return [tf.ensure_shape(output, [None] * rank) for output, rank in zip(outputs, ranks, strict=True)]


@atexit.register
def _end_epochs() -> None:
    """A thread that reads ahead would abort the process if it were in Python when the interpreter ends."""
    _exiting.set()
    deadline = time.monotonic() + 10
    while time.monotonic() < min(deadline, max([0, *_last_calls.values()]) + 0.1):
        time.sleep(0.01)


def _packed(rows: FinalRows, chunk: Chunk, size: int) -> list[np.ndarray]:
    """A chunk as TensorFlow gets it: where each batch starts in each part, and then a vector a dtype."""
    count = len(next(iter(chunk.values())))
    cuts, in_batch = np.append(np.arange(0, count, size), count), np.arange(count) % size
    edges, ends, sizes = [cuts], dict.fromkeys(_DTYPES, 0), dict.fromkeys(_DTYPES, 0)
    for key, part in chunk.items():
        sizes[rows.forms[key].dtype] += len(part.values) if isinstance(part, SparseRows) else part.size
        sizes["int64"] += len(part.values) * (len(part.axes) + 1) if isinstance(part, SparseRows) else 0
    vectors = {name: _empty(sizes[name], dtype) for name, dtype in _DTYPES.items()}

    def next_part(dtype: str, starts: np.ndarray, *shape: int) -> np.ndarray:
        edges.append(ends[dtype] + starts * math.prod(shape))
        ends[dtype] = edges[-1][-1]
        return vectors[dtype][edges[-1][0] : ends[dtype]].reshape(starts[-1], *shape)

    for key, part in chunk.items():
        if isinstance(part, SparseRows):
            next_part(rows.forms[key].dtype, starts := part.indptr[cuts])[:] = part.values
            axes = [np.repeat(in_batch, np.diff(part.indptr)), *part.axes]
            np.stack(axes, 1, out=next_part("int64", starts, len(axes)))
        else:
            next_part(rows.forms[key].dtype, cuts, *part.shape[1:])[:] = part
    return [np.stack(edges, 1), *vectors.values()]


def _empty(size: int, dtype: type) -> np.ndarray:
    """Arrow aligns its memory so that TensorFlow holds on to the array, where it would copy NumPy's own."""
    if dtype is object:
        return np.empty(size, object)
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)
