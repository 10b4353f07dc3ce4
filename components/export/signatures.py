"""The signatures of every SavedModel that we write: `serving/`, and the exported models."""

import functools
import json
import keyword
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from sparsefx.components.columns.arrays import ABSENT
from sparsefx.components.lazy import Tensors
from sparsefx.components.runtime import private_apis
from sparsefx.components.runtime.graphs import keeping_tables, refusing
from sparsefx.components.runtime.isolation import writable
from sparsefx.schemas.layouts import Form
from sparsefx.schemas.list_names import sparse_list_names
from sparsefx.schemas.manifest import ServingInput

from .description import Target
from .example_numbers import parse_numbers


def name_arguments(forms: Mapping[str, Form]) -> dict[str, ServingInput]:
    taken: set[str] = set()
    # A column that can keep its name gets the first claim to it.
    arguments = {c: _arguments(c, forms[c], taken) for c in sorted(forms, key=lambda c: not c.isidentifier())}
    return {c: ServingInput(**vars(form), arguments=arguments[c]) for c, form in forms.items()}


def _arguments(column: str, form: Form, taken: set[str]) -> list[str]:
    """A column's names in `serving_default`, which takes ASCII identifiers that differ in more than case."""
    name = re.sub(r"\W", "_", column, flags=re.ASCII)
    name = name if name[:1].isalpha() and not keyword.iskeyword(name) and name != "self" else f"column_{name}"
    suffixes = ["_indices", "_values"] if form.sparse else [""]
    while taken & {f"{name}{suffix}".lower() for suffix in suffixes}:
        name += "_"
    taken |= {f"{name}{suffix}".lower() for suffix in suffixes}
    return [name + suffix for suffix in suffixes]


def traced(compute: Callable[[Tensors], Tensors], forms: Mapping[str, Form], exact: bool = False) -> Any:
    """`compute` as a function that can be saved, on a dict of batches in these forms."""
    tables = tf.Module()

    def keep(make: Callable[[], tf.Module], name: str) -> tf.Module:
        if not hasattr(tables, name):
            setattr(tables, name, make())
        return getattr(tables, name)

    @tf.function(input_signature=[{name: batched(form) for name, form in forms.items()}], autograph=False)
    def function(columns: dict[str, Any]) -> Tensors:
        given = {c: _canonical(t, c, forms[c]) if forms[c].sparse else t for c, t in columns.items()}
        with keeping_tables(keep, exact):
            return compute(given)

    function.tables = tables
    return function


def signatures(
    function: Any,
    inputs: Mapping[str, ServingInput],
    required: Collection[str],
    targets: Sequence[Target] = (),
    *,
    padded: bool = True,
    prefix: str = "serving",
) -> dict[str, Any]:
    """A `traced` function's signatures: on plain tensors, and on tf.Examples with the `required` columns.

    With `padded`, every output has the batch as its first axis, as servers need it.
    """
    flatten = as_padded if padded else _as_parts

    def answer(columns: Tensors) -> dict[str, tf.Tensor]:
        with private_apis.opaque_calls():
            return flatten(function(columns))

    @tf.function(input_signature=[{c: _plain(form) for c, form in inputs.items()}], autograph=False)
    def from_tensors(given: dict[str, list[tf.Tensor]]) -> dict[str, tf.Tensor]:
        if padded:
            given = {c: _refusing_server_padding(form, given[c]) for c, form in inputs.items()}
        return answer({c: _unpadded(f, *given[c]) if f.sparse else given[c][0] for c, f in inputs.items()})

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False)
    def from_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = answer(_parsed(examples, inputs, required))
        # RunInference fails on an output that has a bare string for each row.
        bare = [name for name, x in outputs.items() if padded and x.dtype == tf.string and x.shape.rank == 1]
        return outputs | {name: outputs[name][:, None] for name in bare}

    @tf.function(input_signature=from_examples.input_signature, autograph=False)
    def for_evaluator(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = from_examples(examples)
        return outputs | {
            f"{target.prefix}all_classes": tf.tile(tf.constant([target.classes]), [tf.size(examples), 1])
            for target in targets
            if target.classes
        }

    named = {f"{prefix}_default": from_tensors, f"{prefix}_examples": from_examples}
    is_evaluable = targets and all(map(_evaluator_finds_classes, targets))
    return named | ({"evaluation_examples": for_evaluator} if is_evaluable else {})


def _evaluator_finds_classes(target: Target) -> bool:
    """TFX's Evaluator looks a label of text up in the output `all_classes`, and takes a number for an id."""
    classes = target.classes or []
    are_ids = classes == [str(number) for number in range(len(classes))]
    return not target.multi_label and (
        are_ids or not all(re.fullmatch(r"[-+.\d]+", name) for name in classes)
    )


def save(folder: str, named: Mapping[str, Any], **attributes: Any) -> None:
    """`named` are the signatures. `attributes` are the model's functions and the owners of their state."""
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    module.tables = [value.tables for value in attributes.values() if hasattr(value, "tables")]
    with writable(folder) as plain:
        tf.saved_model.save(
            module, plain, named, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        )


def as_arguments(columns: Tensors, inputs: Mapping[str, ServingInput]) -> dict[str, tf.Tensor]:
    """What `serving_default` takes for the columns of a request."""
    arguments = {}
    for name, form in inputs.items():
        for argument, tensor in zip(form.arguments, as_padded({name: columns[name]}).values(), strict=True):
            if form.sparse or form.shape == [None]:
                # A row that starts with padding passes `_refusing_server_padding`, however it ends.
                tensor = tf.pad(tensor, [[0, 0], [1, 0]], "CONSTANT", padding_of(tensor.dtype))
            arguments[argument] = tensor
    return arguments


def batched(form: Form) -> Any:
    return (tf.SparseTensorSpec if form.sparse else tf.TensorSpec)([None, *form.shape], form.dtype)


def blank(spec: Any, rows: tf.Tensor) -> Any:
    """A batch of zeros, for an input that no output depends on."""
    shape = [rows, *(size or 1 for size in spec.shape[1:])]
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.SparseTensor(tf.zeros([0, len(shape)], tf.int64), tf.zeros([0], spec.dtype), shape)
    return tf.zeros(shape, spec.dtype)


def _parsed(examples: tf.Tensor, inputs: Mapping[str, Form], required: Collection[str]) -> Tensors:
    doubles = {c: form for c, form in inputs.items() if form.dtype == "float64" and not form.sparse}
    # A graph costs by its ops, so like columns share their constants.
    constant = functools.cache(tf.constant)
    stored = {c: _as_stored(c, f, c not in required, constant) for c, f in inputs.items() if c not in doubles}
    parsed = tf.io.parse_example(examples, stored) if stored else {}
    return {c: tf.cast(parsed[c], inputs[c].dtype) for c in stored} | parse_numbers(examples, doubles)


def _as_stored(column: str, form: Form, optional: bool, constant: Callable[..., tf.Tensor]) -> Any:
    """How a tf.Example holds a column. An absent one is an empty cell, as CsvExampleGen stores it."""
    dtype = tf.as_dtype(form.dtype.replace("float64", "float32"))
    if form.sparse:
        return tf.io.SparseFeature(*sparse_list_names(column), dtype, form.shape[0])
    if form.shape == [None]:
        return tf.io.FixedLenSequenceFeature([], dtype, True, padding_of(dtype))
    empty = {tf.string: "", tf.int64: ABSENT, tf.float32: math.nan}[dtype]
    # A default without elements makes the column required.
    default = constant(empty, dtype, tuple(form.shape)) if optional else constant((), dtype)
    return tf.io.FixedLenFeature(form.shape, dtype, default)


def _plain(form: ServingInput) -> list[tf.TensorSpec]:
    if not form.sparse:
        return [tf.TensorSpec([None, *form.shape], form.dtype, form.arguments[0])]
    return [
        tf.TensorSpec([None, None], tf.int64, form.arguments[0]),
        tf.TensorSpec([None, None], form.dtype, form.arguments[1]),
    ]


def _refusing_server_padding(form: ServingInput, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    """TF Serving's `pad_variable_length_inputs` fills a request's rows up with its very first element.

    Unless that is our own padding, the request's first row then ends as it begins. One row is no batch.
    """
    if not form.sparse and form.shape != [None]:
        return tensors
    items, padding = tensors[0], padding_of(tensors[0].dtype)
    is_suspect = (items[:, :1] != padding) & (tf.reduce_min(tf.shape(items)) > 1)
    for tensor in tensors:
        is_suspect &= tensor[:, :1] == tensor[:, -1:]
    message = (
        f"a row of {form.arguments[0]} ends as it begins, as if a server had padded it. "
        f"Begin each row with {json.dumps(padding)}, or turn off pad_variable_length_inputs."
    )
    return [refusing(items, is_suspect, message), *tensors[1:]]


def padding_of(dtype: tf.DType | str) -> str | int:
    """What fills up the shorter lists of a request."""
    return "" if dtype == "string" else -1


def _unpadded(form: Form, indices: tf.Tensor, values: tf.Tensor) -> tf.SparseTensor:
    stored = tf.where(tf.not_equal(indices, -1))
    coordinates = tf.stack([stored[:, 0], tf.gather_nd(indices, stored)], axis=1)
    return tf.SparseTensor(
        coordinates, tf.gather_nd(values, stored), [tf.shape(indices, tf.int64)[0], form.shape[0]]
    )


def _canonical(tensor: tf.SparseTensor, column: str, form: Form) -> tf.SparseTensor:
    """Sparse rows as ExampleGen stores them: in order, with duplicates summed and without zeros."""
    width, columns = form.shape[0], tensor.indices[:, 1]
    fits = tf.reduce_all((columns >= 0) & (columns < width)) & tf.equal(tensor.dense_shape[1], width)
    with tf.control_dependencies([tf.debugging.Assert(fits, [f"{column} must have {width} columns"])]):
        ordered = tf.sparse.reorder(tensor)
    cells, cell_of = tf.raw_ops.UniqueV2(x=ordered.indices, axis=[0])
    values = tf.math.unsorted_segment_sum(ordered.values, cell_of, tf.shape(cells)[0])
    kept = tf.where(tf.not_equal(values, 0))[:, 0]
    return tf.SparseTensor(tf.gather(cells, kept), tf.gather(values, kept), [tensor.dense_shape[0], width])


def _as_parts(features: Tensors) -> dict[str, tf.Tensor]:
    """A signature gives plain tensors, so a sparse feature is its three parts."""
    flat: dict[str, tf.Tensor] = {}
    for name, tensor in features.items():
        parts = ("indices", "values", "dense_shape") if isinstance(tensor, tf.SparseTensor) else ()
        flat |= {f"{name}/{part}": getattr(tensor, part) for part in parts} or {name: tensor}
    return flat


def as_padded(features: Tensors) -> dict[str, tf.Tensor]:
    """Each sparse feature as padded rows of indices and values, at least 1 wide, as BulkInferrer needs."""
    flat: dict[str, tf.Tensor] = {}
    for name, tensor in features.items():
        if not isinstance(tensor, tf.SparseTensor):
            flat[name] = tensor
            continue
        flat[f"{name}/indices"], flat[f"{name}/values"] = _padded(
            tensor.indices, tensor.values, tensor.dense_shape
        )
    return flat


@tf.function(autograph=False)
def _padded(indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """This is a `tf.function` so that it is traced once, however many features there are."""
    rows, columns = indices[:, 0], indices[:, 1] if indices.shape[1] == 2 else indices[:, 1:]
    places = tf.range(tf.size(rows, tf.int64)) - tf.searchsorted(rows, rows, out_type=tf.int64)
    cells, size = tf.stack([rows, places], 1), [shape[0], tf.maximum(tf.reduce_max(places), 0) + 1]
    no_index = tf.fill([*size, *columns.shape[1:]], tf.constant(-1, tf.int64))
    no_value = tf.zeros(size, values.dtype)
    padded_indices = tf.tensor_scatter_nd_update(no_index, cells, columns)
    return padded_indices, tf.tensor_scatter_nd_update(no_value, cells, values)


def names_of(chosen: tf.Tensor, classes: Sequence[str]) -> tf.Tensor:
    """The output `label`, from each row's class id; or from truth values, with "" for each that is false."""
    names = tf.constant(classes, tf.string)
    return tf.where(chosen, names, "") if chosen.dtype == tf.bool else tf.gather(names, chosen)


def best_of(scores: tf.Tensor, threshold: float) -> tf.Tensor:
    """Each row's class id. A single score is that of the second of two classes."""
    return tf.cast(scores[:, 0] > threshold, tf.int64) if scores.shape[1] == 1 else tf.argmax(scores, 1)
