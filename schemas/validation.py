"""Checks of tensors or specs against specs. A failure lists every path that differs."""

from typing import Any

import tensorflow as tf

from .errors import SparsefxValueError, printable, quote
from .spec import ExtendedTensorSpec, is_tensor
from .struct import TensorSpecStruct
from .structure import flatten_spec_structure, leaves, pack_flat_sequence_to_spec_structure
from .wire import padding


def _describe(spec: ExtendedTensorSpec) -> str:
    prefix = "sparse " if spec.is_sparse else "ragged " if spec.is_ragged else ""
    return f"{prefix}{spec.dtype.name} {spec.tensor_shape}"


def assert_valid_spec_structure(spec_structure: Any) -> None:
    """Raises ValueError unless every leaf is a spec or tensor, and leaves that share a name agree.

    Args:
        spec_structure: Specs or tensors, in dicts, lists, tuples and namedtuples.

    Examples:
        >>> spec = ExtendedTensorSpec([3], name="x")
        >>> assert_valid_spec_structure({"a": spec, "b": [spec]})
    """
    named: dict[tuple[str, str], tuple[str, ExtendedTensorSpec]] = {}
    for key, leaf in leaves(spec_structure):
        spec = ExtendedTensorSpec.to_spec(leaf)
        if not spec.name or spec.name.endswith("/"):
            continue
        first_key, first = named.setdefault((spec.dataset_key, spec.name), (key, spec))
        if _describe(first) != _describe(spec):
            raise SparsefxValueError(
                f"{quote(first_key)} and {quote(key)} are both named {quote(spec.name)}, but one is "
                f"{_describe(first)} and the other {_describe(spec)}.\n  Give them different names."
            )


def _fits(expected: ExtendedTensorSpec, leaf: Any, ignore_batch: bool) -> bool:
    actual = ExtendedTensorSpec.to_spec(leaf)
    if expected.dtype != actual.dtype or expected.is_sparse != actual.is_sparse:
        return False
    shape = actual.tensor_shape
    if ignore_batch:
        if shape.rank == 0:
            return False
        shape = shape[1:]
    if not expected.tensor_shape.is_compatible_with(shape):
        return False
    # One row of a ragged batch is a dense tensor, so a ragged spec takes both.
    if actual.is_ragged and not expected.is_ragged:
        return False
    # A size that a graph has not worked out may still be right; one that a spec leaves open is not.
    return is_tensor(leaf) or shape.is_subtype_of(expected.tensor_shape)


def _check(expected: Any, actual: Any, ignore_batch: bool, exact: bool) -> None:
    wanted = {key: ExtendedTensorSpec.to_spec(leaf) for key, leaf in leaves(expected)}
    given = dict(leaves(actual))
    problems = []
    for key, spec in wanted.items():
        want = f"{key or 'the tensor'}: expected {_describe(spec)}"
        if key not in given:
            if exact or not spec.is_optional:
                problems.append(f"{want}, got nothing")
        elif not _fits(spec, given[key], ignore_batch):
            batch = " after a batch axis" if ignore_batch else ""
            problems.append(f"{want}{batch}, got {_describe(ExtendedTensorSpec.to_spec(given[key]))}")
    if exact:
        extras = {key: ExtendedTensorSpec.to_spec(leaf) for key, leaf in given.items() if key not in wanted}
        problems += [f"{key}: expected nothing, got {_describe(spec)}" for key, spec in extras.items()]
    if problems:
        raise SparsefxValueError("the specs are not met:\n  " + "\n  ".join(map(printable, problems)))


@tf.autograph.experimental.do_not_convert
def assert_equal(
    expected_tensors_or_spec: Any, actual_tensors_or_spec: Any, ignore_batch: bool = False
) -> None:
    """Raises ValueError unless both have the same keys, shapes, dtypes and sparseness. Names may differ.

    Args:
        expected_tensors_or_spec: A structure of specs or tensors. A size of None takes any size.
        actual_tensors_or_spec: The tensors or specs to check.
        ignore_batch: Whether to skip the first axis of each actual leaf.

    Examples:
        >>> import tensorflow as tf
        >>> assert_equal({"x": ExtendedTensorSpec([3])}, {"x": tf.zeros([8, 3])}, ignore_batch=True)
    """
    _check(expected_tensors_or_spec, actual_tensors_or_spec, ignore_batch, exact=True)


@tf.autograph.experimental.do_not_convert
def assert_required(expected_spec: Any, actual_tensors_or_spec: Any, ignore_batch: bool = False) -> None:
    """Like `assert_equal`, but optional leaves may be absent and extra ones are allowed.

    Args:
        expected_spec: A structure of specs.
        actual_tensors_or_spec: The tensors or specs to check.
        ignore_batch: Whether to skip the first axis of each actual leaf.

    Examples:
        >>> import tensorflow as tf
        >>> specs = {"a": ExtendedTensorSpec([2]), "b": ExtendedTensorSpec([], is_optional=True)}
        >>> assert_required(specs, {"a": tf.zeros([2]), "extra": tf.zeros([5])})
    """
    _check(expected_spec, actual_tensors_or_spec, ignore_batch, exact=False)


@tf.autograph.experimental.do_not_convert
def validate_and_flatten(
    expected_spec: Any, actual_tensors_or_spec: Any, ignore_batch: bool = False
) -> TensorSpecStruct:
    """Checks tensors with `assert_required`, and returns all of them under flat keys.

    Args:
        expected_spec: A structure of specs.
        actual_tensors_or_spec: The tensors or specs to check.
        ignore_batch: Whether to skip the first axis of each actual leaf.

    Examples:
        >>> import tensorflow as tf
        >>> specs = {"a": {"b": ExtendedTensorSpec([2])}}
        >>> list(validate_and_flatten(specs, {"a": {"b": tf.zeros([2])}, "extra": tf.zeros([5])}))
        ['a/b', 'extra']
    """
    assert_valid_spec_structure(expected_spec)
    assert_required(expected_spec, actual_tensors_or_spec, ignore_batch)
    return flatten_spec_structure(actual_tensors_or_spec)


@tf.autograph.experimental.do_not_convert
def validate_and_pack(expected_spec: Any, actual_tensors_or_spec: Any, ignore_batch: bool = False) -> Any:
    """Checks tensors with `assert_required`, and returns them in the structure of `expected_spec`.

    Args:
        expected_spec: A structure of specs.
        actual_tensors_or_spec: The tensors or specs to check.
        ignore_batch: Whether to skip the first axis of each actual leaf.

    Examples:
        >>> import tensorflow as tf
        >>> specs = {"a": {"b": ExtendedTensorSpec([2])}}
        >>> validate_and_pack(specs, {"a/b": tf.ones([2])})["a"]["b"].numpy().tolist()
        [1.0, 1.0]
    """
    assert_valid_spec_structure(expected_spec)
    assert_required(expected_spec, actual_tensors_or_spec, ignore_batch)
    return pack_flat_sequence_to_spec_structure(expected_spec, actual_tensors_or_spec)


@tf.autograph.experimental.do_not_convert
def pad_or_clip_tensor_to_spec_shape(tensor: Any, tensor_spec: Any) -> Any:
    """Cuts or pads a row or a batch at the end of each axis whose size the spec states.

    The padding is the spec's `varlen_default_value`, or zero. A sparse tensor stays sparse.

    Args:
        tensor: A dense, sparse or ragged tensor, with the spec's axes last.
        tensor_spec: The spec of one row.

    Examples:
        >>> spec = ExtendedTensorSpec([3], "int32", varlen_default_value=-1)
        >>> pad_or_clip_tensor_to_spec_shape([7, 8], spec).numpy().tolist()
        [7, 8, -1]
    """
    spec = ExtendedTensorSpec.to_spec(tensor_spec)
    if not isinstance(tensor, tf.SparseTensor | tf.RaggedTensor):
        tensor = tf.convert_to_tensor(tensor, dtype_hint=spec.dtype)
    rank = tensor.shape.rank
    if rank is None or spec.shape.rank is None or rank < spec.shape.rank:
        raise SparsefxValueError(
            f"a tensor of shape {tensor.shape} cannot be fitted to {spec.shape}.\n"
            "  Pass one with the spec's axes, after any batch axes."
        )
    sizes = [None] * (rank - spec.shape.rank) + spec.shape.as_list()
    fill = tf.constant(padding(spec, tensor.dtype), tensor.dtype)
    if isinstance(tensor, tf.RaggedTensor):
        return tensor.to_tensor(fill, shape=sizes)
    if not rank:
        return tensor
    have = tf.shape(tensor, tf.int64)
    want = tf.stack(
        [have[axis] if size is None else tf.cast(size, tf.int64) for axis, size in enumerate(sizes)]
    )
    if isinstance(tensor, tf.SparseTensor):
        kept = tf.sparse.retain(tensor, tf.reduce_all(tensor.indices < want, axis=1))
        return tf.SparseTensor(kept.indices, kept.values, want)
    clipped = tensor[tuple(slice(size) for size in sizes)]
    paddings = tf.stack([tf.zeros_like(want), tf.maximum(want - have, 0)], axis=1)
    static = [tensor.shape[axis] if size is None else size for axis, size in enumerate(sizes)]
    return tf.ensure_shape(tf.pad(clipped, paddings, constant_values=fill), static)
