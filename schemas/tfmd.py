"""Specs to and from a TensorFlow Metadata schema.

The schema says in stock terms all that it can. The rest (a leaf's key, its place in the order, and
any attribute that the stock terms would give otherwise) is a comment on the leaf's value feature.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from .errors import SparsefxTypeError, SparsefxValueError, quote
from .parsing import to_feature_spec
from .spec import LIST_FORMAT, ExtendedTensorSpec
from .struct import TensorSpecStruct
from .structure import flat_specs
from .wire import has_indices, list_names, wire_dtype, wire_name, wire_shape

_MARK = "sparsefx:"
_DTYPES = {schema_pb2.INT: tf.int64, schema_pb2.FLOAT: tf.float32, schema_pb2.BYTES: tf.string}
_TYPES = {dtype: feature_type for feature_type, dtype in _DTYPES.items()}
_UNUSED_STAGES = {"DEPRECATED", "DISABLED", "PLANNED", "ALPHA", "DEBUG_ONLY", "VALIDATION_DERIVED"}


def to_schema(specs: Any) -> schema_pb2.Schema:
    """Converts specs to a TensorFlow Metadata schema, which stock TFX components take.

    `from_schema` gives the same specs back.

    Args:
        specs: The specs of one row.

    Examples:
        >>> schema = to_schema({"words": ExtendedTensorSpec([1000], is_sparse=True)})
        >>> [feature.name for feature in schema.feature]
        ['words$sparse_indices_0', 'words$sparse_values']
    """
    flat = flat_specs(specs)
    to_feature_spec(flat)  # Refuses specs that no parser could be made from.
    schema = schema_pb2.Schema()
    holders: dict[str, Any] = {}
    for key, spec in flat.items():
        if list_names(key, spec)[-1] not in holders:
            holder = _add_leaf(schema, key, spec)
            holders[holder.name] = holder
    stock = {holder.name: spec for holder, spec in _stock_specs(schema)}
    for position, (key, spec) in enumerate(flat.items()):
        holder = holders[list_names(key, spec)[-1]]
        implied = _to_json(stock[holder.name])
        note = {name: value for name, value in _to_json(spec).items() if repr(value) != repr(implied[name])}
        holder.annotation.comment.append(_MARK + json.dumps({"key": key, "position": position, **note}))
    return schema


def _add_leaf(schema: schema_pb2.Schema, key: str, spec: ExtendedTensorSpec) -> Any:
    """Adds a leaf's lists, and returns the one that holds its values."""
    shape, (*axes, values) = wire_shape(key, spec), list_names(key, spec)
    for axis, name in enumerate(axes):
        feature = schema.feature.add(name=name, type=schema_pb2.INT)
        if has_indices(spec) and (size := shape[axis]) is not None:
            feature.int_domain.min, feature.int_domain.max = 0, size - 1
    holder = schema.feature.add(name=values, type=_TYPES[wire_dtype(key, spec)])
    if spec.ids and holder.type == schema_pb2.INT:
        holder.int_domain.MergeFrom(schema_pb2.IntDomain(min=0, max=spec.ids - 1, is_categorical=True))
    if has_indices(spec):
        sparse = schema.sparse_feature.add(name=wire_name(key, spec), is_sorted=True)
        sparse.value_feature.name = values
        for name in axes:
            sparse.index_feature.add(name=name)
    elif spec.is_ragged:
        group = schema.tensor_representation_group[""]
        ragged, lengths = group.tensor_representation[wire_name(key, spec)].ragged_tensor, iter(axes)
        ragged.feature_path.step.append(values)
        for size in shape[1:]:
            ragged.partition.add(**({"uniform_row_length": size} if size else {"row_length": next(lengths)}))
    elif not spec.is_sparse and None not in shape and spec.varlen_default_value is None:
        if spec.is_optional:
            # Stock readers refuse a fixed shape on a feature that may be absent.
            holder.value_count.min = holder.value_count.max = math.prod(shape)  # type: ignore[arg-type]
        else:
            holder.presence.min_fraction, holder.presence.min_count = 1.0, 1
            holder.shape.SetInParent()
            for size in shape:
                holder.shape.dim.add(size=size)
    return holder


def from_schema(schema: schema_pb2.Schema) -> TensorSpecStruct:
    """Converts a TensorFlow Metadata schema to the specs of one row.

    A feature that `to_schema` did not write is read as tf.Transform reads it.

    Args:
        schema: A TensorFlow Metadata schema, ours or a stock one.

    Examples:
        >>> from_schema(to_schema({"age": ExtendedTensorSpec([], "int64")})).age
        ExtendedTensorSpec(shape=(), dtype=tf.int64)
    """
    if not isinstance(schema, schema_pb2.Schema):
        raise SparsefxTypeError(f"a {type(schema).__name__} is not a schema.\n  Pass a schema_pb2.Schema.")
    leaves = []
    try:
        for holder, spec in _stock_specs(schema):
            notes = [
                json.loads(c.removeprefix(_MARK)) for c in holder.annotation.comment if c.startswith(_MARK)
            ]
            for note in notes or [{"key": spec.name, "position": math.inf}]:
                position, key = float(note.pop("position")), note.pop("key")
                leaves.append((position, key, _from_json({**_to_json(spec), **note})))
    except (KeyError, IndexError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise SparsefxValueError(
            f"the schema is inconsistent at {quote(error)}.\n  Generate it again."
        ) from None
    return TensorSpecStruct((key, spec) for _, key, spec in sorted(leaves, key=lambda leaf: leaf[0]))


def is_unused(feature: schema_pb2.Feature) -> bool:
    return feature.deprecated or schema_pb2.LifecycleStage.Name(feature.lifecycle_stage) in _UNUSED_STAGES


def ids_in(feature: schema_pb2.Feature) -> int | None:
    domain = feature.int_domain
    return domain.max + 1 if domain.is_categorical and domain.HasField("max") else None


def _stock_specs(schema: schema_pb2.Schema) -> Iterator[tuple[Any, ExtendedTensorSpec]]:
    """Each leaf's value feature and its spec, in the order of the features."""
    return ((holder, spec.from_spec(spec, ids=ids_in(holder))) for holder, spec in _stock_forms(schema))


def _stock_forms(schema: schema_pb2.Schema) -> Iterator[tuple[Any, ExtendedTensorSpec]]:
    features = {feature.name: feature for feature in schema.feature}
    composites = {lists[-1]: (name, lists, form) for name, lists, form in _composites(schema, features)}
    axes = {name for _, lists, _ in composites.values() for name in lists[:-1]}
    for name, feature in features.items():
        if is_unused(feature) or name in axes:
            continue
        if feature.type not in _DTYPES:
            raise SparsefxValueError(
                f"the schema's feature {quote(name)} is not INT, FLOAT or BYTES.\n"
                "  Remove it, or give it a type."
            )
        dtype = _DTYPES[feature.type]
        if name in composites:
            name, lists, form = composites[name]
            spec = ExtendedTensorSpec(dtype=dtype, name=name, **form)
            yield feature, spec if list_names(name, spec) == lists else spec.from_spec(spec, wire_keys=lists)
        elif feature.HasField("shape"):
            shape = [dim.size for dim in feature.shape.dim]
            optional = feature.HasField("presence") and feature.presence.min_fraction < 1
            yield feature, ExtendedTensorSpec(shape, dtype, name, is_optional=optional)
        elif schema.represent_variable_length_as_ragged:
            yield feature, ExtendedTensorSpec([None], dtype, name, is_ragged=True)
        else:
            yield feature, ExtendedTensorSpec([None], dtype, name, is_sparse=True, data_format=LIST_FORMAT)


def _composites(schema: Any, features: dict[str, Any]) -> Iterator[tuple[str, list[str], dict[str, Any]]]:
    """The name, lists and form of each tensor that the schema builds from its features."""
    for sparse in schema.sparse_feature:
        axes = [features[index.name] for index in sparse.index_feature]
        shape = [axis.int_domain.max + 1 if axis.int_domain.HasField("max") else None for axis in axes]
        lists = [*(axis.name for axis in axes), sparse.value_feature.name]
        yield sparse.name, lists, {"shape": shape, "is_sparse": True}
    group = schema.tensor_representation_group.get("")
    for name, representation in group.tensor_representation.items() if group else ():
        if representation.HasField("sparse_tensor"):
            sparse = representation.sparse_tensor
            shape = [dim.size if dim.size >= 0 else None for dim in sparse.dense_shape.dim]
            yield (
                name,
                [*sparse.index_column_names, sparse.value_column_name],
                {"shape": shape, "is_sparse": True},
            )
        elif representation.HasField("ragged_tensor"):
            ragged = representation.ragged_tensor
            shape = [None, *(part.uniform_row_length or None for part in ragged.partition)]
            lists = [
                *(part.row_length for part in ragged.partition if part.row_length),
                ragged.feature_path.step[0],
            ]
            yield name, lists, {"shape": shape, "is_ragged": True}


def _to_json(spec: ExtendedTensorSpec) -> dict[str, Any]:
    given = {**spec.attributes(), "shape": spec.shape.as_list(), "dtype": spec.dtype.name}
    if isinstance(spec.varlen_default_value, bytes):
        given["varlen_default_value"] = list(spec.varlen_default_value)
    return given


def _from_json(given: dict[str, Any]) -> ExtendedTensorSpec:
    if isinstance(given["varlen_default_value"], list):
        given["varlen_default_value"] = bytes(given["varlen_default_value"])
    return ExtendedTensorSpec(**given)
