"""How a leaf lies in a tf.Example: the names and types of its lists."""

from typing import Any

import tensorflow as tf

from .errors import SparsefxTypeError, SparsefxValueError, quote
from .list_names import sparse_list_names
from .spec import LIST_FORMAT, ExtendedTensorSpec, sizes_of


def wire_name(key: str, spec: ExtendedTensorSpec) -> str:
    """The spec's name. A leaf with no name, or only a prefix, goes by its key."""
    name = spec.name or ""
    if name and not name.endswith("/"):
        return name
    return key if key.startswith(name) else name + key


def wire_dtype(key: str, spec: ExtendedTensorSpec) -> tf.DType:
    if spec.is_image or spec.dtype == tf.string:
        return tf.string
    if spec.dtype.is_floating:
        return tf.float32
    if spec.dtype.is_integer or spec.dtype.is_bool:
        return tf.int64
    raise SparsefxTypeError(
        f"{quote(key)}: a tf.Example cannot hold {spec.dtype.name}.\n  Use integers, floats or strings."
    )


def wire_shape(key: str, spec: ExtendedTensorSpec) -> list[int | None]:
    """The shape of what is stored, in which an encoded image is one string."""
    shape = sizes_of(key, spec)
    if spec.is_sparse and not shape:
        raise SparsefxValueError(f"{quote(key)} is a sparse scalar.\n  Give it a width, or make it dense.")
    if not spec.is_image or spec.dtype == tf.string:
        return shape
    if spec.shape.rank < 3:
        raise SparsefxValueError(
            f"the image {quote(key)} has shape {spec.shape}.\n"
            "  End its shape with height, width and channels."
        )
    return shape[:-3]


def has_indices(spec: ExtendedTensorSpec) -> bool:
    return spec.is_sparse and spec.data_format != LIST_FORMAT


def list_names(key: str, spec: ExtendedTensorSpec) -> list[str]:
    """The lists of a leaf, named as tf.Transform names them. The last holds the values."""
    name, shape = wire_name(key, spec), wire_shape(key, spec)
    if spec.wire_keys:
        return list(spec.wire_keys)
    if has_indices(spec):
        return sparse_list_names(name, len(shape))
    if spec.is_ragged and (ragged_axes := shape[1:].count(None)):
        return [*(f"{name}$row_lengths_{axis + 1}" for axis in range(ragged_axes)), f"{name}$ragged_values"]
    return [name]


def padding(spec: ExtendedTensorSpec, dtype: tf.DType) -> Any:
    """What fills an absent or short leaf of `dtype`."""
    value = spec.varlen_default_value
    if dtype == tf.string:
        return value if isinstance(value, str | bytes) else b""
    return dtype.as_numpy_dtype(value or 0).item()
