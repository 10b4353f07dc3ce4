"""A Keras model as a function of an output folder's features."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, NoReturn

import keras
import tensorflow as tf

from sparsefx.components.lazy import Tensors
from sparsefx.schemas.errors import SparsefxValueError, printable, quote, suggest
from sparsefx.schemas.layouts import Form

from .signatures import batched, blank

_RESHAPING = {"Identity", "Reshape", "Squeeze", "ExpandDims", "Cast", "EnsureShape", "StridedSlice"}


@dataclasses.dataclass(frozen=True)
class ModelOutput:
    form: Form
    is_sigmoid: bool


class KerasCall:
    """Calls a model on features. It refuses one that does not fit `forms`, those of the folder `where`."""

    def __init__(self, model: keras.Model, forms: Mapping[str, Form], where: str) -> None:
        self.model, self._forms, self._where = model, forms, where
        if keras.backend.backend() != "tensorflow":
            raise SparsefxValueError(
                "Only Keras on TensorFlow can be exported.\n  Set KERAS_BACKEND=tensorflow."
            )
        if not model.built and not model.weights:
            raise SparsefxValueError("This Keras model has no weights yet.\n  Train it first.")
        self._names = self._input_names()
        signature = {name: batched(form) for name, form in forms.items()}
        try:
            self._traced = tf.function(self._call, input_signature=[signature])
            trace = self._traced.get_concrete_function()
        except Exception as error:  # A model's own code can raise anything.
            self.refuse(_cause(error), error)
        if _draws_at_random(trace):
            raise SparsefxValueError(
                "This Keras model draws random numbers when it predicts, so a row would have no one answer.\n"
                "  Call its layers, such as Dropout, without `training=True`."
            )
        self.used = _used(trace, signature)
        """The features that its outputs depend on."""
        if not self.used:
            self.refuse("its outputs depend on no feature")
        self.outputs = tf.nest.map_structure(self._describe, trace.structured_outputs)
        """A `ModelOutput`, or a dict or list of them."""

    def refuse(self, problem: str, cause: Exception | None = None) -> NoReturn:
        raise SparsefxValueError(
            f"The model does not fit {self._where}: {problem}.\n"
            "  Name the folder that it was trained on, and make its inputs with `keras_inputs`."
        ) from cause

    def __call__(self, features: Tensors) -> Any:
        """`features` has only the `used` ones. A Functional model wants the others too, and gets blanks."""
        rows = tf.shape(next(iter(features.values())), tf.int64)[0]
        blanks = {
            name: blank(batched(form), rows) for name, form in self._forms.items() if name not in features
        }
        return self._traced(blanks | dict(features))

    def try_ids(self, counts: Mapping[str, int]) -> None:
        """Refuses a model whose embeddings are too short for the features' numbers of ids."""
        for name in self.used:
            form = self._forms[name]
            if counts.get(name) and form.dtype == "int64" and not form.sparse:
                try:
                    self({name: tf.constant(counts[name] - 1, tf.int64, [1, *form.shape])})
                except tf.errors.InvalidArgumentError as error:
                    self.refuse(f"it fails on the last of the {counts[name]:,} ids of {quote(name)}", error)

    def state(self) -> list[Any]:
        """The model's variables and lookup tables, without those of its optimizer."""
        tracked = tf.train.TrackableView(self.model).descendants()
        tables = [part for part in tracked if isinstance(part, tf.saved_model.experimental.TrackableResource)]
        return [*(weight.value for weight in self.model.weights), *tables]

    def _call(self, features: Tensors) -> Any:
        return self.model(tf.nest.map_structure(features.get, self._names), training=False)

    def _input_names(self) -> Any:
        """The structure that the model takes, with a feature's name for each tensor."""
        inputs = inputs_of(self.model)
        if inputs is None:
            return {name: name for name in self._forms}
        if isinstance(inputs, dict):
            return {key: self._checked(key, tensor) for key, tensor in inputs.items()}
        only = next(iter(self._forms)) if len(self._forms) == len(tf.nest.flatten(inputs)) == 1 else None
        return tf.nest.map_structure(lambda tensor: self._checked(only or tensor.name, tensor), inputs)

    def _checked(self, name: str, given: keras.KerasTensor) -> str:
        if name not in self._forms:
            self.refuse(f"its input {quote(name)} is no feature. {suggest(name, self._forms)[:-1]}")
        form = self._forms[name]
        taken = Form(shape=list(given.shape[1:]), dtype=given.dtype, sparse=form.sparse)
        shape = form.shape or [1] * len(taken.shape[:1])  # Keras adds the axis of a single number by itself.
        is_converted = form.dtype not in (taken.dtype, "int64")
        loses = is_converted and (form.dtype == "string" or "float" not in taken.dtype)
        if loses or not tf.TensorShape(taken.shape).is_compatible_with(shape):
            self.refuse(f"it takes {quote(name)} as {taken}, and the folder has {form}")
        return name

    def _describe(self, output: Any) -> ModelOutput:
        if not isinstance(output, tf.Tensor) or not output.shape.rank or output.shape[0] is not None:
            self.refuse("each of its outputs must be a dense tensor with one row for each row of a batch")
        operation = output.op
        while operation.type in _RESHAPING:
            operation = operation.inputs[0].op
        form = Form(shape=output.shape[1:].as_list(), dtype=output.dtype.name, sparse=False)
        return ModelOutput(form, operation.type == "Sigmoid")


def inputs_of(model: keras.Model) -> Any:
    """A model's symbolic inputs, in the structure that it takes, or None if it declares none."""
    if not isinstance(model, keras.Sequential):
        return model.input if isinstance(model, keras.Function) else None
    if not getattr(model, "inputs", None):
        return None
    shapes = model.input_shape
    return (
        dict(zip(sorted(shapes), model.inputs, strict=True)) if isinstance(shapes, dict) else model.inputs[0]
    )


def _reached(trace: Any) -> set[tf.Operation]:
    """The operations that the outputs depend on."""
    reached, waiting = set(), [output.op for output in trace.outputs]
    while waiting:
        if (operation := waiting.pop()) not in reached:
            reached.add(operation)
            waiting += [tensor.op for tensor in operation.inputs]
    return reached


def _draws_at_random(trace: Any) -> bool:
    """A stateless op draws anew only where its seed is one of the variables that Keras counts up."""
    op_types = {operation.type for operation in _reached(trace)}
    has_seed = any("seed_generator" in variable.name for variable in trace.variables)
    return has_seed or any(
        op_type.startswith(("Random", "Multinomial", "TruncatedNormal")) for op_type in op_types
    )


def _used(trace: Any, signature: Mapping[str, Any]) -> list[str]:
    reached = _reached(trace)
    count = len(tf.nest.flatten(signature, expand_composites=True))
    inputs = tf.nest.pack_sequence_as(signature, trace.inputs[:count], expand_composites=True)
    return [
        name
        for name in signature
        if any(part.op in reached for part in tf.nest.flatten(inputs[name], expand_composites=True))
    ]


def _cause(error: Exception) -> str:
    """Keras and AutoGraph put their own lines around the one that says what is wrong."""
    text = re.sub(r"\x1b\[\d*m", "", str(error)).partition("Arguments received")[0]
    last = text.strip().split("\n")[-1].strip()
    return f"{type(error).__name__}: {printable(last[:300])}".rstrip(".")
