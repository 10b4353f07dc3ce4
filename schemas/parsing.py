"""A parser of tf.Examples, made from specs alone."""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from .errors import SparsefxValueError, quote, suggest
from .images import decode_images
from .spec import ExtendedTensorSpec
from .struct import TensorSpecStruct
from .structure import flat_specs, length_spec
from .wire import has_indices, list_names, padding, wire_dtype, wire_name, wire_shape

_UNSTORED = -(2**63)


def _feature(key: str, spec: ExtendedTensorSpec) -> Any:
    shape, dtype, names = wire_shape(key, spec), wire_dtype(key, spec), list_names(key, spec)
    if has_indices(spec):
        sizes = [-1 if size is None else size for size in shape]
        return tf.io.SparseFeature(names[:-1], names[-1], dtype, sizes, already_sorted=True)
    if spec.is_sparse:
        return tf.io.VarLenFeature(dtype)
    if spec.is_ragged:
        ragged, lengths = tf.io.RaggedFeature, iter(names)
        partitions = [
            ragged.UniformRowLength(n) if n else ragged.RowLengths(next(lengths)) for n in shape[1:]
        ]
        return ragged(dtype, names[-1], partitions, tf.int64)
    if None in shape[1:]:
        raise SparsefxValueError(
            f"{quote(key)} has shape {spec.tensor_shape}, and a flat list cannot say how long its inner axes "
            "are.\n  State every size but the first, or set is_ragged."
        )
    if shape and shape[0] is None:
        return tf.io.FixedLenSequenceFeature(shape[1:], dtype, True, padding(spec, dtype))
    if spec.varlen_default_value is not None:
        return tf.io.VarLenFeature(dtype)
    default = tf.fill(shape, tf.constant(padding(spec, dtype), dtype)) if spec.is_optional else None
    return tf.io.FixedLenFeature(shape, dtype, default)


def _features(specs: Mapping[str, ExtendedTensorSpec]) -> dict[str, Any]:
    features, owners = {}, {}  # type: ignore[var-annotated]
    for key, spec in specs.items():
        name, feature = wire_name(key, spec), _feature(key, spec)
        layout = (type(feature), wire_shape(key, spec), feature.dtype)
        first, first_layout = owners.setdefault(name, (key, layout))
        if layout != first_layout:
            raise SparsefxValueError(
                f"{quote(first)} and {quote(key)} are both stored as {quote(name)}, in different forms.\n"
                "  Give them different names."
            )
        if name not in features or not spec.is_optional:
            features[name] = feature
    return features


def to_feature_spec(specs: Any) -> dict[str, Any]:
    """Converts specs to the dict of features that `tf.io.parse_example` takes, by their stored names.

    Args:
        specs: The specs of one row.

    Examples:
        >>> to_feature_spec({"age": ExtendedTensorSpec([], "int64", "years")})
        {'years': FixedLenFeature(shape=[], dtype=tf.int64, default_value=None)}
    """
    return _features(flat_specs(specs))


@tf.autograph.experimental.do_not_convert
def parse_examples(serialized: Any, specs: Any) -> TensorSpecStruct:
    """Parses one serialized tf.Example, or a batch of them, into tensors under the flat keys of `specs`.

    An absent optional leaf is zeros, and an axis of unknown size is padded to the batch's longest.
    A sequence is read from a flat list, or from a tf.SequenceExample's feature list. Its leaf from
    `add_sequence_length_specs` is its length before the padding, unless the record holds that leaf.

    Args:
        serialized: One record or a vector of them, or a dict of those by `dataset_key`.
        specs: The specs of one row.

    Examples:
        >>> import tensorflow as tf
        >>> record = tf.train.Example(features={"feature": {"age": {"int64_list": {"value": [31]}}}})
        >>> batch = parse_examples([record.SerializeToString()], {"age": ExtendedTensorSpec([], tf.int64)})
        >>> batch.age.numpy().tolist()
        [31]
    """
    flat = flat_specs(specs)
    parsed = {}
    for stream in dict.fromkeys(spec.dataset_key for spec in flat.values()):
        records = serialized
        if isinstance(serialized, Mapping):
            if stream not in serialized:
                raise SparsefxValueError(
                    f"no records for dataset_key {quote(stream)}. {suggest(stream, serialized)}"
                )
            records = serialized[stream]
        parsed.update(
            _parse(records, {key: spec for key, spec in flat.items() if spec.dataset_key == stream})
        )
    return TensorSpecStruct((key, parsed[key]) for key in flat)


def _parse(serialized: Any, specs: dict[str, ExtendedTensorSpec]) -> dict[str, Any]:
    serialized = tf.convert_to_tensor(serialized, tf.string)
    if serialized.shape.rank not in (0, 1):
        raise SparsefxValueError(
            f"the records have shape {serialized.shape}.\n"
            "  Pass one serialized tf.Example, or a vector of them."
        )
    features = _features(specs)
    sequences = {key: spec for key, spec in specs.items() if _is_dense_sequence(spec)}
    plain = {wire_name(key, spec) for key, spec in specs.items() if key not in sequences}
    measured = {
        key: wire_name(f"{key}_length", length_spec(spec))
        for key, spec in specs.items()
        if spec.is_sequence and specs.get(f"{key}_length") == length_spec(spec)
    }
    features |= dict.fromkeys(measured.values(), tf.io.FixedLenFeature([], tf.int64, _UNSTORED))
    lists = _parse_lists(serialized, {name: features[name] for name in sorted(plain)}) if plain else {}
    lists.update(_parse_sequences(serialized, sequences) if sequences else {})
    for key, name in measured.items():
        steps = _count_steps(lists[wire_name(key, specs[key])], serialized, key in sequences)
        lists[name] = tf.where(lists[name] == _UNSTORED, steps, lists[name])
    for name, spec in {wire_name(key, spec): spec for key, spec in sequences.items()}.items():
        steps = lists[name] if spec.is_ragged else lists[name].to_tensor(padding(spec, lists[name].dtype))
        lists[name] = steps if serialized.shape.rank else steps[0]
    return {
        key: _finish(lists[wire_name(key, spec)], key, spec, serialized.shape) for key, spec in specs.items()
    }


def _count_steps(sequence: Any, serialized: tf.Tensor, is_dense: bool) -> tf.Tensor:
    """The length of each record's sequence. A sparse one ends with its last step that holds something."""
    batched = bool(serialized.shape.rank)
    if is_dense or (batched and isinstance(sequence, tf.RaggedTensor)):
        return tf.reshape(sequence.row_lengths(), tf.shape(serialized))
    if isinstance(sequence, tf.RaggedTensor):
        return sequence.nrows()
    steps = sequence.indices[:, int(batched)] + 1
    rows = sequence.indices[:, 0] if batched else tf.zeros_like(steps)
    return tf.reshape(
        tf.maximum(tf.math.unsorted_segment_max(steps, rows, tf.size(serialized)), 0), tf.shape(serialized)
    )


def _parse_lists(serialized: tf.Tensor, features: dict[str, Any]) -> dict[str, Any]:
    """`tf.io.parse_example`, but we join sparse lists: it logs a deprecation, and checks no lengths."""
    sparse = {name: feature for name, feature in features.items() if isinstance(feature, tf.io.SparseFeature)}
    plain = {name: feature for name, feature in features.items() if name not in sparse}
    for feature in sparse.values():
        plain.update(dict.fromkeys(feature.index_key, tf.io.VarLenFeature(tf.int64)))
        plain[feature.value_key] = tf.io.VarLenFeature(feature.dtype)
    parsed = tf.io.parse_example(serialized, plain)
    for name, feature in sparse.items():
        values = parsed[feature.value_key]
        rows = [values.indices[:, 0]] if serialized.shape.rank else []
        # The rows come from the values' list, so stacking fails where a batch has more or fewer indices.
        indices = tf.stack([*rows, *(parsed[key].values for key in feature.index_key)], axis=1)
        shape = tf.concat([values.dense_shape[:-1], tf.constant(feature.size, tf.int64)], axis=0)
        parsed[name] = tf.SparseTensor(indices, values.values, shape)
    return parsed


def _is_dense_sequence(spec: ExtendedTensorSpec) -> bool:
    return spec.is_sequence and not spec.is_sparse and None not in wire_shape("a sequence", spec)[1:]


def _parse_sequences(serialized: tf.Tensor, specs: dict[str, ExtendedTensorSpec]) -> dict[str, Any]:
    """Sequences as ragged batches, from flat lists or feature lists. A tf.Example parses as a context."""
    names = {wire_name(key, spec): key for key, spec in specs.items()}
    features = {
        name: tf.io.RaggedFeature(wire_dtype(key, specs[key]), name, row_splits_dtype=tf.int64)
        for name, key in names.items()
    }
    batch = tf.reshape(serialized, [-1])
    flat, _, _ = tf.io.parse_sequence_example(batch, context_features=features)
    _, stepped, _ = tf.io.parse_sequence_example(batch, sequence_features=features)
    parsed = {}
    for name, key in names.items():
        step = wire_shape(key, specs[key])[1:]
        size = tf.constant(math.prod(step), tf.int64)  # type: ignore[arg-type]
        values = tf.concat([flat[name], stepped[name].merge_dims(1, 2)], axis=1)
        message = f"a step of the sequence {quote(key)} does not have the shape {tuple(step)}"
        checks = [
            tf.debugging.assert_equal(stepped[name].values.row_lengths(), size, message),
            tf.debugging.assert_equal(values.row_splits % size, tf.constant(0, tf.int64), message),
        ]
        with tf.control_dependencies(checks):
            parsed[name] = tf.RaggedTensor.from_row_splits(
                tf.reshape(values.values, [-1, *step]), values.row_splits // size
            )
    return parsed


def _finish(value: Any, key: str, spec: ExtendedTensorSpec, batch: tf.TensorShape) -> Any:
    shape = wire_shape(key, spec)
    if spec.is_sparse:
        return _with_shape(tf.cast(value, spec.dtype) if value.dtype != spec.dtype else value, batch, shape)
    if isinstance(value, tf.SparseTensor):
        fill = tf.constant(padding(spec, value.dtype), value.dtype)
        size = math.prod(shape)  # type: ignore[arg-type]
        value = tf.sparse.to_dense(value, fill, validate_indices=False)[..., :size]
        value = tf.pad(value, [[0, 0]] * batch.rank + [[0, size - tf.shape(value)[-1]]], constant_values=fill)
        value = tf.reshape(value, [-1] * batch.rank + shape)
    if spec.is_image and spec.dtype != tf.string:
        value = tf.ragged.map_flat_values(decode_images, value, spec)
    elif value.dtype != spec.dtype:
        value = tf.cast(value, spec.dtype)
    if isinstance(value, tf.Tensor):
        value.set_shape(batch.concatenate(spec.tensor_shape))
    return value


def _with_shape(value: tf.SparseTensor, batch: tf.TensorShape, shape: list[int | None]) -> tf.SparseTensor:
    """Gives the tensor its static sizes. The largest index decides a size that the spec leaves open."""
    if None in shape:
        ends = tf.maximum(tf.reduce_max(value.indices, axis=0), -1) + 1
        sizes = tf.where(value.dense_shape < 0, ends, value.dense_shape)
        value = tf.SparseTensor(value.indices, value.values, sizes)
    value.set_shape(batch.concatenate(shape))
    return value
