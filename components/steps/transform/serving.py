"""`serving/`: a SavedModel of stock ops from raw columns to the final features."""

import dataclasses
import keyword
import math
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from sparsefx.components.features.base import Serving
from sparsefx.components.features.scaling import ABSENT
from sparsefx.schemas.errors import quote, warn
from sparsefx.schemas.layouts import Form
from sparsefx.schemas.list_names import sparse_list_names
from sparsefx.schemas.manifest import ServingEntry, ServingInput
from sparsefx.schemas.spec import ExtendedTensorSpec

from .graph import Graph, PartialGraph


def describe_inputs(features: Mapping[str, Serving]) -> ServingEntry | None:
    """The form of each input column; or None, with a warning, where no graph repeats the features."""
    forms: dict[str, Form] = {}
    for name, feature in features.items():
        problem, fix = feature.obstacle, feature.remedy
        for column, form in feature.inputs.items():
            other = forms.setdefault(column, form)
            if {form.dtype, other.dtype} == {"int64", "float32"} and form.shape == other.shape:
                forms[column] = dataclasses.replace(form, dtype="int64")
            elif form != other:
                problem = f"another feature reads the column {quote(column)} in another form"
                fix = "Give one of the two a copy of the column."
        if problem:
            cause = f"a graph cannot repeat feature {quote(name)} exactly, since {problem}"
            warn(f"serving/ is not written: {cause}. {fix}")
            return None
    taken: set[str] = set()
    # A column that can keep its name gets the first claim to it.
    arguments = {c: _arguments(c, forms[c], taken) for c in sorted(forms, key=lambda c: not c.isidentifier())}
    return ServingEntry(
        inputs={c: ServingInput(**vars(form), arguments=arguments[c]) for c, form in forms.items()}
    )


def _arguments(column: str, form: Form, taken: set[str]) -> list[str]:
    """A column's names in `serving_default`, which takes ASCII identifiers that differ in more than case."""
    name = re.sub(r"\W", "_", column, flags=re.ASCII)
    name = name if name[:1].isalpha() and not keyword.iskeyword(name) and name != "self" else f"column_{name}"
    suffixes = ["_indices", "_values"] if form.sparse else [""]
    while taken & {f"{name}{suffix}".lower() for suffix in suffixes}:
        name += "_"
    taken |= {f"{name}{suffix}".lower() for suffix in suffixes}
    return [name + suffix for suffix in suffixes]


def export(
    graph: Graph | PartialGraph,
    features: Mapping[str, Serving],
    entry: ServingEntry,
    outputs: Mapping[str, ExtendedTensorSpec],
    folder: str,
) -> None:
    specs = {column: form.spec(column) for column, form in entry.inputs.items()}

    @tf.function(
        input_signature=[{column: _batched(spec) for column, spec in specs.items()}], autograph=False
    )
    def transform(columns: dict[str, Any]) -> dict[str, Any]:
        given = {c: _canonical(t, specs[c]) if specs[c].is_sparse else t for c, t in columns.items()}
        final = graph({name: feature.encode(given) for name, feature in features.items()})
        return {name: _finished(final[name], spec) for name, spec in outputs.items()}

    plain = {column: _plain(specs[column], form.arguments) for column, form in entry.inputs.items()}

    @tf.function(input_signature=[plain], autograph=False)
    def from_tensors(given: dict[str, list[tf.Tensor]]) -> dict[str, tf.Tensor]:
        return _flat(
            transform({c: _unpadded(s, *given[c]) if s.is_sparse else given[c][0] for c, s in specs.items()})
        )

    required = {column for feature in features.values() if not feature.optional for column in feature.inputs}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False)
    def from_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        stored = {column: _as_stored(spec, column not in required) for column, spec in specs.items()}
        return _flat(transform(tf.io.parse_example(examples, stored)))

    module = tf.Module()
    module.graph, module.transform = graph.saved, transform
    signatures = {"serving_default": from_tensors, "serving_examples": from_examples}
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder, signatures, options)


def _batched(spec: ExtendedTensorSpec) -> Any:
    return (tf.SparseTensorSpec if spec.is_sparse else tf.TensorSpec)([None, *spec.shape], spec.dtype)


def _as_stored(spec: ExtendedTensorSpec, optional: bool) -> Any:
    """How a tf.Example holds a column. An absent one is an empty cell, as CsvExampleGen stores it."""
    if spec.is_sparse:
        return tf.io.SparseFeature(*sparse_list_names(spec.name), spec.dtype, spec.shape[0])
    if spec.shape.as_list() == [None]:
        return tf.io.FixedLenSequenceFeature([], spec.dtype, True, "" if spec.dtype == tf.string else -1)
    empty = {tf.string: "", tf.int64: ABSENT, tf.float32: math.nan}[spec.dtype]
    return tf.io.FixedLenFeature(
        spec.shape, spec.dtype, tf.constant(empty, spec.dtype, spec.shape) if optional else None
    )


def _plain(spec: ExtendedTensorSpec, names: list[str]) -> list[tf.TensorSpec]:
    if not spec.is_sparse:
        return [tf.TensorSpec([None, *spec.shape], spec.dtype, names[0])]
    return [
        tf.TensorSpec([None, None], tf.int64, names[0]),
        tf.TensorSpec([None, None], spec.dtype, names[1]),
    ]


def _unpadded(spec: ExtendedTensorSpec, indices: tf.Tensor, values: tf.Tensor) -> tf.SparseTensor:
    at = tf.where(tf.not_equal(indices, -1))
    coordinates = tf.stack([at[:, 0], tf.gather_nd(indices, at)], axis=1)
    return tf.SparseTensor(
        coordinates, tf.gather_nd(values, at), [tf.shape(indices, tf.int64)[0], spec.shape[0]]
    )


def _canonical(tensor: tf.SparseTensor, spec: ExtendedTensorSpec) -> tf.SparseTensor:
    """As ExampleGen stores a row: in order, with duplicates summed and without zeros."""
    width, columns = spec.shape[0], tensor.indices[:, 1]
    fits = tf.reduce_all((columns >= 0) & (columns < width)) & tf.equal(tensor.dense_shape[1], width)
    with tf.control_dependencies([tf.debugging.Assert(fits, [f"{spec.name} must have {width} columns"])]):
        ordered = tf.sparse.reorder(tensor)
    cells, cell_of = tf.raw_ops.UniqueV2(x=ordered.indices, axis=[0])
    values = tf.math.unsorted_segment_sum(ordered.values, cell_of, tf.shape(cells)[0])
    kept = tf.where(tf.not_equal(values, 0))[:, 0]
    return tf.SparseTensor(tf.gather(cells, kept), tf.gather(values, kept), [tensor.dense_shape[0], width])


def _finished(tensor: Any, spec: ExtendedTensorSpec) -> Any:
    """With its static shape, and refused where the stored data would be: for NaN or infinity."""
    if spec.is_sparse:
        tensor = tf.sparse.reorder(tensor)
    values = tensor.values if spec.is_sparse else tensor
    if values.dtype.is_floating:
        values = tf.debugging.check_numerics(values, f"feature {spec.name} is not finite")
    if spec.is_sparse:
        return tf.SparseTensor(tensor.indices, values, [tensor.dense_shape[0], *spec.shape])
    return tf.ensure_shape(values, [None, *spec.shape])


def _flat(features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    """A signature gives plain tensors, so a sparse feature is its three parts."""
    flat: dict[str, tf.Tensor] = {}
    for name, tensor in features.items():
        parts = ("indices", "values", "dense_shape") if isinstance(tensor, tf.SparseTensor) else ()
        flat |= {f"{name}/{part}": getattr(tensor, part) for part in parts} or {name: tensor}
    return flat
