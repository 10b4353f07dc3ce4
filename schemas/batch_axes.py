"""Merges leading axes and splits them again, so that a function of rows can take a batch of episodes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .errors import SparsefxValueError, quote
from .walker import SPECS, Path, flat_key

_TENSORS = (tf.Tensor, tf.SparseTensor, tf.RaggedTensor, np.ndarray)
_as_written = tf.autograph.experimental.do_not_convert


@_as_written
def merge_first_n_dims(structure: Any, n: int) -> Any:
    """Merges the first `n` axes of each tensor into one.

    Leaves that are not tensors, and tensors with fewer axes, are left as they are.

    Args:
        structure: Dense, sparse or ragged tensors, in dicts, lists, tuples and namedtuples.
        n: The number of axes to merge.

    Examples:
        >>> import tensorflow as tf
        >>> merge_first_n_dims({"x": tf.zeros([2, 5, 3])}, 2)["x"].shape
        TensorShape([10, 3])
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise SparsefxValueError(f"the number of batch axes is {quote(n)}.\n  Give 1 or more.")
    return SPECS.map(lambda _, leaf: _merged(leaf, n) if _has_axes(leaf, n) else leaf, structure)


@_as_written
def expand_batch_dims(structure: Any, batch_sizes: Any) -> Any:
    """Splits the first axis of each tensor into several: the reverse of `merge_first_n_dims`.

    Args:
        structure: Dense, sparse or ragged tensors, in dicts, lists, tuples and namedtuples.
        batch_sizes: The sizes of the new axes, as a list or a tensor. One may be -1, for what is left.

    Examples:
        >>> import tensorflow as tf
        >>> expand_batch_dims({"x": tf.zeros([10, 3])}, [2, 5])["x"].shape
        TensorShape([2, 5, 3])
    """
    given = tf.unstack(batch_sizes) if tf.is_tensor(batch_sizes) else batch_sizes
    sizes = [size if (known := tf.get_static_value(size)) is None else int(known) for size in given]
    return SPECS.map(
        lambda path, leaf: _expanded(leaf, sizes, path) if _has_axes(leaf, 1) else leaf, structure
    )


def flatten_batch_examples(tensor_collection: Any) -> Any:
    """Reshapes each tensor from `[tasks, samples, …]` to `[tasks * samples, …]`.

    Args:
        tensor_collection: The tensors of a batch of episodes, alone or in dicts, lists and tuples.

    Examples:
        >>> import tensorflow as tf
        >>> flatten_batch_examples(tf.zeros([2, 5, 3])).shape
        TensorShape([10, 3])
    """
    return merge_first_n_dims(tensor_collection, 2)


def unflatten_batch_examples(tensor_collection: Any, num_samples_per_task: Any) -> Any:
    """Reshapes each tensor from `[tasks * samples, …]` to `[tasks, samples, …]`.

    Args:
        tensor_collection: The tensors of a batch of rows, alone or in dicts, lists and tuples.
        num_samples_per_task: The size of the samples axis.

    Examples:
        >>> import tensorflow as tf
        >>> unflatten_batch_examples(tf.zeros([10, 3]), 5).shape
        TensorShape([2, 5, 3])
    """
    return expand_batch_dims(tensor_collection, [-1, num_samples_per_task])


@_as_written
def multi_batch_apply(function: Callable[..., Any], num_batch_dims: int, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of one batch axis on tensors that have several, and gives its results those axes.

    Args:
        function: Takes and returns structures of tensors whose first axis is the rows.
        num_batch_dims: How many leading axes the tensors have in place of that one.
        *args: The function's arguments. One that is not a tensor, or has fewer axes, is passed as it is.
        **kwargs: The function's keyword arguments, which are treated like `args`.

    Examples:
        >>> import tensorflow as tf
        >>> multi_batch_apply(tf.image.resize, 2, tf.zeros([2, 5, 8, 8, 3]), size=(4, 4)).shape
        TensorShape([2, 5, 4, 4, 3])
    """
    merged_args, merged_kwargs = merge_first_n_dims((args, kwargs), num_batch_dims)
    given = {flat_key(p[1:]): x for p, x in SPECS.leaves((args, kwargs)) if _has_axes(x, num_batch_dims)}
    if not given:
        raise SparsefxValueError(
            f"no argument is a tensor with {num_batch_dims} batch axes.\n  Pass one, or lower their number."
        )
    (first, sizes), *others = ((key, _sizes(tensor, num_batch_dims)) for key, tensor in given.items())
    checks = [
        _check_same(first, size, key, other_size)
        for key, other in others
        for size, other_size in zip(sizes, other, strict=True)
    ]
    with tf.control_dependencies([check for check in checks if check is not None]):
        return expand_batch_dims(function(*merged_args, **merged_kwargs), sizes)


def _check_same(first: str, size: Any, key: str, other: Any) -> Any:
    problem = f"the arguments at {quote(first)} and {quote(key)} differ in the sizes of their batch axes"
    if tf.is_tensor(size) or tf.is_tensor(other):
        return tf.debugging.assert_equal(tf.cast(size, tf.int64), tf.cast(other, tf.int64), problem)
    if size != other:
        raise SparsefxValueError(f"{problem}.\n  Give them the same, or bind one to the function beforehand.")
    return None


def _has_axes(leaf: Any, count: int) -> bool:
    if not isinstance(leaf, _TENSORS):
        return False
    if (rank := tf.TensorShape(leaf.shape).rank) is None:
        raise SparsefxValueError("a tensor has no known rank.\n  Give it one with `set_shape`.")
    return rank >= count


def _sizes(tensor: Any, count: int) -> list[Any]:
    """The sizes of the first `count` axes: numbers where tracing knows them, and else int64 tensors."""
    known = tf.TensorShape(tensor.shape).as_list()[:count]
    if None not in known:
        return known
    shape = tensor.bounding_shape() if isinstance(tensor, tf.RaggedTensor) else tf.shape(tensor, tf.int64)
    return [shape[axis] if size is None else size for axis, size in enumerate(known)]


def _merged(tensor: Any, count: int) -> Any:
    sizes = _sizes(tensor, count)
    if not isinstance(tensor, tf.RaggedTensor):
        return _reshaped(tensor, count, [math.prod(sizes)])
    # Batch axes whose rows really differ in length give fewer rows, which `_expanded` then refuses.
    return tensor.merge_dims(0, count - 1)


def _expanded(tensor: Any, sizes: list[Any], path: Path) -> Any:
    (rows,), is_open = _sizes(tensor, 1), [not tf.is_tensor(size) and size == -1 for size in sizes]
    sizes = [tf.cast(size, tf.int64) if tf.is_tensor(size) else size for size in sizes]
    others = math.prod(size for size, skipped in zip(sizes, is_open, strict=True) if not skipped)
    sizes = [rows // others if skipped else size for size, skipped in zip(sizes, is_open, strict=True)]
    problem = f"the rows of {quote(flat_key(path)) if path else 'the tensor'} do not fill the batch axes"
    checks = []
    if tf.is_tensor(total := math.prod(sizes)) or tf.is_tensor(rows):
        checks = [tf.debugging.assert_equal(tf.cast(total, tf.int64), tf.cast(rows, tf.int64), problem)]
    elif total != rows:
        raise SparsefxValueError(f"{problem}: {rows:,} for {sizes}.\n  Give it a row for each sample.")
    with tf.control_dependencies([check for check in checks if check is not None]):
        if not isinstance(tensor, tf.RaggedTensor):
            return _reshaped(tensor, 1, sizes)
        return functools.reduce(tf.RaggedTensor.from_uniform_row_length, sizes[:0:-1], tensor)


def _reshaped(tensor: Any, count: int, sizes: Sequence[Any]) -> Any:
    """A dense or sparse tensor with `sizes` in place of its first `count` axes."""
    static = [None if tf.is_tensor(size) else size for size in sizes] + list(tensor.shape[count:])
    leading = tf.stack([tf.cast(size, tf.int64) for size in sizes])
    shape = tf.concat([leading, tf.shape(tensor, tf.int64)[count:]], 0)
    if not isinstance(tensor, tf.SparseTensor):
        return tf.ensure_shape(tf.reshape(tensor, shape), static)
    # Only the leading axes are reshaped, since the product of all sizes may not fit in int64.
    places = tf.raw_ops.SparseReshape(
        input_indices=tensor.indices[:, :count], input_shape=tensor.dense_shape[:count], new_shape=leading
    ).output_indices
    reshaped = tf.SparseTensor(tf.concat([places, tensor.indices[:, count:]], 1), tensor.values, shape)
    reshaped.set_shape(static)
    return reshaped
