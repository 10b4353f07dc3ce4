"""Nests of dicts, lists, tuples and namedtuples, to and from flat `a/b` keys."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from .errors import SparsefxValueError, quote
from .spec import TYPE_SPECS, ExtendedTensorSpec, is_tensor
from .struct import TensorSpecStruct
from .walker import SPECS, Path, flat_key


def leaves(node: Any) -> Iterator[tuple[str, Any]]:
    """Each spec or tensor with its flat key, in the structure's own order. None is no leaf."""
    for path, leaf in SPECS.leaves(node):
        key = flat_key(path)
        if not isinstance(leaf, TYPE_SPECS) and not is_tensor(leaf):
            raise SparsefxValueError(
                f"{quote(key) if key else 'the structure'} is a {type(leaf).__name__}, not a spec or a "
                "tensor.\n  Use specs, tensors or arrays, in dicts, lists, tuples or namedtuples."
            )
        yield key, leaf


@tf.autograph.experimental.do_not_convert
def flatten_spec_structure(spec_structure: Any) -> TensorSpecStruct:
    """Flattens a structure to `a/b` keys, and drops the leaves that are None. A list's keys are 0, 1, …

    Args:
        spec_structure: Specs or tensors, in dicts, lists, tuples and namedtuples.

    Examples:
        >>> spec = ExtendedTensorSpec([3])
        >>> list(flatten_spec_structure({"a": [spec, spec], "b": None}))
        ['a/0', 'a/1']
    """
    flat = TensorSpecStruct()
    for key, leaf in leaves(spec_structure):
        if not key:
            raise SparsefxValueError('a bare spec or tensor has no key.\n  Put it in a dict: {"x": …}.')
        if key in flat:
            raise SparsefxValueError(f"the key {quote(key)} occurs twice.\n  Rename one of them.")
        flat[key] = leaf
    return flat


@tf.autograph.experimental.do_not_convert
def flat_specs(spec_structure: Any) -> dict[str, ExtendedTensorSpec]:
    return {key: ExtendedTensorSpec.to_spec(x) for key, x in flatten_spec_structure(spec_structure).items()}


@tf.autograph.experimental.do_not_convert
def pack_flat_sequence_to_spec_structure(
    spec_structure: Any, flat_sequence_with_joined_string_paths: Any
) -> Any:
    """Packs the values of a flat mapping, or of (key, value) pairs, into the form of `spec_structure`.

    An absent optional leaf becomes None, and values that the structure does not name are left out.

    Args:
        spec_structure: Specs or tensors, in dicts, lists, tuples and namedtuples.
        flat_sequence_with_joined_string_paths: Tensors or specs under flat `a/b` keys.

    Examples:
        >>> import numpy as np
        >>> specs = {"a": [ExtendedTensorSpec([2])], "b": ExtendedTensorSpec([], is_optional=True)}
        >>> pack_flat_sequence_to_spec_structure(specs, {"a/0": np.ones(2)})
        {'a': [array([1., 1.])], 'b': None}
    """
    given = flat_sequence_with_joined_string_paths
    if isinstance(given, list) and all(
        type(x) is tuple and len(x) == 2 and isinstance(x[0], str) for x in given
    ):
        given = dict(given)
    flat = dict(leaves(given))
    missing = [key for key, spec in leaves(spec_structure) if key not in flat and not _is_optional(spec)]
    if missing:
        raise SparsefxValueError(
            f"no value for {', '.join(map(quote, missing))}.\n  Supply it, or set is_optional on its spec."
        )
    return SPECS.map(lambda path, _: flat.get(flat_key(path)), spec_structure)


def _is_optional(spec: Any) -> bool:
    return isinstance(spec, ExtendedTensorSpec) and spec.is_optional


def filter_required_flat_tensor_spec(flat_tensor_spec: Any) -> TensorSpecStruct:
    """Keeps the leaves that are not optional, under flat keys.

    Args:
        flat_tensor_spec: A structure of specs, flat or nested.

    Examples:
        >>> specs = {"a": ExtendedTensorSpec([2]), "b": ExtendedTensorSpec([], is_optional=True)}
        >>> list(filter_required_flat_tensor_spec(specs))
        ['a']
    """
    flat = flatten_spec_structure(flat_tensor_spec)
    return TensorSpecStruct((key, spec) for key, spec in flat.items() if not _is_optional(spec))


def copy_tensorspec(spec_structure: Any, prefix: str = "", batch_size: int | None = None) -> Any:
    """Copies a structure of specs, with a prefix for their names and a batch axis if you ask for them.

    Args:
        spec_structure: Specs or tensors, in dicts, lists, tuples and namedtuples.
        prefix: If given, each copy is named `prefix/name`.
        batch_size: None or 0 adds no axis, -1 a leading None, and n a leading n.

    Returns:
        The same structure, holding an `ExtendedTensorSpec` for each leaf.

    Examples:
        >>> copy_tensorspec({"x": ExtendedTensorSpec([3], name="x")}, "train", batch_size=-1)
        {'x': ExtendedTensorSpec(shape=(None, 3), dtype=tf.float32, name='train/x')}
    """

    def copy(_: Path, leaf: Any) -> ExtendedTensorSpec:
        spec = ExtendedTensorSpec.to_spec(leaf)
        name = f"{prefix}/{spec.name or ''}" if prefix else None
        return ExtendedTensorSpec.from_spec(spec, name=name, batch_size=batch_size)

    return SPECS.map(copy, spec_structure)


def add_sequence_length_specs(spec_structure: Any) -> TensorSpecStruct:
    """Flattens the specs, and adds a leaf `<key>_length` for each sequence.

    `parse_examples` fills that leaf with the sequence's length before padding.

    Args:
        spec_structure: Specs, in dicts, lists, tuples and namedtuples.

    Examples:
        >>> list(add_sequence_length_specs({"steps": ExtendedTensorSpec([3], is_sequence=True)}))
        ['steps', 'steps_length']
    """
    specs = flat_specs(spec_structure)
    lengths = {f"{key}_length": length_spec(spec) for key, spec in specs.items() if spec.is_sequence}
    return TensorSpecStruct(specs | {key: spec for key, spec in lengths.items() if key not in specs})


def length_spec(sequence: ExtendedTensorSpec) -> ExtendedTensorSpec:
    name = f"{sequence.name}_length" if sequence.name else None
    return ExtendedTensorSpec([], tf.int64, name, dataset_key=sequence.dataset_key)
