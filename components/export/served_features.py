"""From the columns of a request to the final features, which `serving/` and exported models share."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from sparsefx.components.features.base import Serving
from sparsefx.components.lazy import Tensors
from sparsefx.components.ops import Cast
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import Form
from sparsefx.schemas.manifest import ServingInput
from sparsefx.schemas.spec import ExtendedTensorSpec

from .signatures import name_arguments, save, signatures, traced


class NotServable(SparsefxValueError):
    """No graph gives a feature from the columns of a request."""


def describe_inputs(features: Mapping[str, Serving]) -> dict[str, ServingInput]:
    """The form of each input column, or an error where no graph repeats the features."""
    forms: dict[str, Form] = {}
    for name, feature in features.items():
        problem, fix = feature.obstacle, feature.remedy
        for column, form in feature.inputs.items():
            other = forms.setdefault(column, form)
            are_numbers = "string" not in (form.dtype, other.dtype)
            if are_numbers and form == dataclasses.replace(other, dtype=form.dtype):
                # The names sort as float32, float64 and int64, each of which can stand in for those before.
                forms[column] = dataclasses.replace(form, dtype=max(form.dtype, other.dtype))
            elif form != other:
                problem = f"another feature reads the column {quote(column)} in another form"
                fix = "Give one of the two a copy of the column."
        if problem:
            cause = f"a graph cannot repeat feature {quote(name)} exactly, since {problem}"
            raise NotServable(f"{cause}. {fix}")
    return name_arguments(forms)


def required_columns(features: Mapping[str, Serving]) -> set[str]:
    return {column for feature in features.values() if not feature.optional for column in feature.inputs}


def encoded(features: Mapping[str, Serving], columns: Tensors) -> Tensors:
    return {name: feature.encode(columns) for name, feature in features.items()}


def as_float64(raw: Tensors, names: Collection[str]) -> Tensors:
    """Casts the tensors `names` to float64, which holds both fitted integers and new rows' fractions."""
    return {name: Cast("float64").graph(tensor) if name in names else tensor for name, tensor in raw.items()}


def save_features(
    graph: Any,
    features: Mapping[str, Serving],
    inputs: Mapping[str, ServingInput],
    outputs: Mapping[str, ExtendedTensorSpec],
    folder: str,
) -> None:
    """Writes `serving/`. `graph` is Transform's, or a part of it."""
    transform = traced(lambda columns: finished(graph(encoded(features, columns)), outputs), inputs)
    are_plain = not any(spec.is_sparse or spec.dtype == tf.string for spec in outputs.values())
    named = signatures(transform, inputs, required := required_columns(features), padded=are_plain)
    if are_plain:
        named |= {name.replace("serving", "padded"): function for name, function in named.items()}
    else:
        named |= signatures(transform, inputs, required, prefix="padded")
    save(folder, named, graph=graph.saved, transform=transform)


def finished(final: Tensors, specs: Mapping[str, ExtendedTensorSpec]) -> Tensors:
    return {name: _finished(final[name], spec) for name, spec in specs.items()}


def _finished(tensor: Any, spec: ExtendedTensorSpec) -> Any:
    """Gives a feature its static shape, and refuses NaN and infinity, as storing it would."""
    if spec.is_sparse:
        tensor = tf.sparse.reorder(tensor)
    values = tensor.values if spec.is_sparse else tensor
    if values.dtype.is_floating:
        values = tf.debugging.check_numerics(values, f"feature {spec.name} is not finite")
    if spec.is_sparse:
        return tf.SparseTensor(tensor.indices, values, [tensor.dense_shape[0], *spec.shape])
    shape = tf.TensorShape([None, *spec.shape])
    return values if values.shape.is_subtype_of(shape) else tf.ensure_shape(values, shape)
