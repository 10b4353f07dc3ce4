"""Random values that meet specs, for testing a model before there is data."""

import math
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

from .spec import LIST_FORMAT, ExtendedTensorSpec, batch_axis, sizes_of
from .walker import SPECS, Path, flat_key

_MAX_SPARSE_ENTRIES = 1000


def make_random_tensors(
    spec_structure: Any, batch_size: int | None = 2, sequence_length: int = 3, *, seed: int | None = None
) -> Any:
    """Makes random tensors that meet the specs, for testing a model before there is data.

    Args:
        spec_structure: The specs of one row.
        batch_size: The number of rows. None gives one row, without a batch axis.
        sequence_length: The size of each axis that a spec leaves open.
        seed: Makes the values the same from run to run.

    Returns:
        The same structure, holding tensors: floats in 0..1, integers in 0..127, or short strings.

    Examples:
        >>> make_random_tensors({"x": ExtendedTensorSpec([None, 5])}, batch_size=4)["x"].shape
        TensorShape([4, 3, 5])
    """
    rng = np.random.default_rng(seed)
    batch = [size or 2 for size in batch_axis(batch_size)]

    def make(path: Path, leaf: Any) -> Any:
        spec = ExtendedTensorSpec.to_spec(leaf)
        shape = batch + [sequence_length if size is None else size for size in sizes_of(flat_key(path), spec)]
        if spec.is_sparse and spec.data_format != LIST_FORMAT:
            count = min(math.ceil(math.prod(shape) / 3), _MAX_SPARSE_ENTRIES)
            indices = np.unique(rng.integers(np.maximum(shape, 1), size=(count, len(shape))), axis=0)
            return tf.SparseTensor(indices, _values(rng, [len(indices)], spec.dtype), shape)
        values = _values(rng, shape, spec.dtype)
        if spec.is_sparse:
            return tf.SparseTensor(np.argwhere(np.ones(shape)), tf.reshape(values, [-1]), shape)
        if spec.is_ragged and len(shape) > 1:
            return tf.RaggedTensor.from_tensor(values)
        return values

    return SPECS.map(make, spec_structure)


def make_random_numpy(
    spec_structure: Any, batch_size: int | None = 2, sequence_length: int = 3, *, seed: int | None = None
) -> Any:
    """Like `make_random_tensors`, but makes NumPy arrays, and scipy's COO arrays for sparse numbers.

    Args:
        spec_structure: The specs of one row.
        batch_size: The number of rows. None gives one row, without a batch axis.
        sequence_length: The size of each axis that a spec leaves open.
        seed: Makes the values the same from run to run.

    Examples:
        >>> batch = make_random_numpy({"words": ExtendedTensorSpec([50], is_sparse=True)})
        >>> batch["words"].format, batch["words"].shape
        ('coo', (2, 50))
    """

    def convert(_: Path, tensor: Any) -> Any:
        if not isinstance(tensor, tf.SparseTensor):
            return np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype)
        if tensor.dtype in (tf.string, tf.float16, tf.bfloat16):
            return tensor
        return scipy.sparse.coo_array(
            (tensor.values.numpy(), tuple(tensor.indices.numpy().T)), tuple(tensor.shape)
        )

    return SPECS.map(convert, make_random_tensors(spec_structure, batch_size, sequence_length, seed=seed))


def _values(rng: np.random.Generator, shape: list[int], dtype: tf.DType) -> tf.Tensor:
    if dtype == tf.string:
        return tf.strings.as_string(rng.integers(1000, size=shape))
    if dtype.is_integer or dtype.is_bool:
        return tf.cast(rng.integers(2 if dtype.is_bool else 128, size=shape), dtype)
    return tf.cast(rng.random(shape, np.float32), dtype)
