"""`extend_model`: a Keras model for a fit that extends its own.

The model is built again, layer by layer, on the inputs of the new fit. New ids follow the old ones, but a
concatenation moves what stands after them. So each tensor that has grown notes where its old columns went.
"""

import os
from collections.abc import Iterator
from typing import Any, NoReturn

import keras
import numpy as np

from sparsefx.components.datasets.encoder import FeatureEncoder, fits_of
from sparsefx.components.datasets.layers import feature_specs, keras_inputs
from sparsefx.components.embeddings.load import load_embeddings
from sparsefx.components.records.manifest import fit_of
from sparsefx.components.records.output import Output, from_output
from sparsefx.components.records.specs import specs_of
from sparsefx.components.runtime import private_apis
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote

from .keras_call import inputs_of
from .on_features import check_fitted

_BY_HAND = "Make a new model from `load_specs`, and copy the weights into it with `set_weights`."
_BY_COLUMN = (keras.layers.BatchNormalization, keras.layers.LayerNormalization)
_UNLIKELY = -8.0
"""The logit with which a new class of multi-label data starts."""


def extend_model(keras_model: keras.Model, features: str | os.PathLike[str] = "out") -> keras.Model:
    """Carries a trained Keras model over to a later fit that has more terms, categories or classes.

    New terms and categories start with weights of zero, and a new class is never the answer until it is
    trained. The model itself is not changed.

    Args:
        keras_model: A Sequential or Functional model that was made with `FeatureEncoder` or `keras_inputs`.
        features: The output folder of the later fit, whose `extends` kept the ids that the model knows.

    Returns:
        A copy of the model with its weights, compiled as the model was, with a new optimizer.

    Examples:
        >>> import keras
        >>> from sparsefx.pipeline import run
        >>> from sparsefx.schemas import load_specs
        >>> config = {"features": {"text": {"kind": "text"}}, "label": "y", "extends": "daily"}
        >>> _ = run(config | {"input": {"text": ["card", "rate"], "y": ["a", "b"]}}, "daily")
        >>> model = keras.Sequential([FeatureEncoder(load_specs("daily")), keras.layers.Dense(2)])
        >>> _ = model(next(iter(load_dataset("daily", batch_size=1)))[0])
        >>> _ = run(config | {"input": {"text": ["atm"], "y": ["c"]}}, "daily")
        >>> extend_model(model, "daily").layers[-1].units
        3
    """
    if not isinstance(keras_model, keras.Model):
        raise SparsefxTypeError(f"A {type(keras_model).__name__} cannot be extended.\n  Pass a Keras model.")
    return from_output(features, lambda output: _Growth(keras_model, output).extended())


class _Growth:
    def __init__(self, model: keras.Model, folder: Output) -> None:
        folder.require("list of the fits that it extends")
        check_fitted(folder)
        self._model, self._folder, self._specs = model, folder, feature_specs(specs_of(folder, None))
        self._copies: dict[int, Any] = {}
        """Each layer's copy, by the layer's `id`. A layer that is called twice is copied once."""
        self._places: dict[int, np.ndarray] = {}
        """For each new tensor that has grown, by its `id`: where each of its old columns now stands."""
        self._features: dict[int, str] = {}
        """For each new tensor that holds a feature's ids, by its `id`: the feature's name."""
        self._heads = dict(self._growing_heads(self._earlier_classes()))

    def _refuse(self, problem: str, fix: str = _BY_HAND) -> NoReturn:
        raise SparsefxValueError(f"The model cannot be extended to {self._folder.name}: {problem}.\n  {fix}")

    def _earlier_classes(self) -> dict[str, int]:
        """For each label, its number of ids in the model's fit. Empty if the folder holds that very fit."""
        manifest, fits = self._folder.manifest, fits_of(self._model)
        if not fits:
            self._refuse("it was not made from the specs of a fit, so nothing tells what its ids mean")
        earlier = fits - {fit_of(manifest)}
        if not earlier <= (manifest.extended_fits or {}).keys():
            self._refuse(
                "that fit does not keep all features, labels and ids of the model's",
                "Fit again, with the model's folder under `extends`. If that is gone, train a new model.",
            )
        return (manifest.extended_fits or {})[min(earlier)] if earlier else {}

    def _growing_heads(self, earlier: dict[str, int]) -> Iterator[tuple[int, str]]:
        """The `id` of each layer that scores a label which has gained classes, with that label's name."""
        manifest = self._folder.manifest
        for name, before in earlier.items():
            now, head = manifest.labels[name].ids or 0, _head_of(self._model, name)
            if now <= before or head is None:
                continue
            units, is_named = getattr(head, "units", None), f"vocabulary/{name}.txt" in manifest.checksums
            # One score is a choice between two classes, or a regression on a label of integers.
            is_sigmoid = getattr(head, "activation", None) is keras.activations.sigmoid
            is_choice = is_named or is_sigmoid or "binary" in str(getattr(self._model, "loss", "")).lower()
            if units == before and isinstance(head, keras.layers.Dense):
                yield id(head), name
            elif units is None or (units == 1 and is_choice):
                self._refuse(f"{quote(name)} has {now:,} classes, and no Dense layer has a score for each")

    def extended(self) -> keras.Model:
        model, given = self._model, inputs_of(self._model)
        fresh = keras_inputs(self._specs)
        self._features = {id(fresh[name]): name for name, spec in self._specs.items() if spec.ids}
        if given is None:
            inputs = fresh
        elif isinstance(given, dict):
            inputs = {name: self._input(name, tensor, fresh) for name, tensor in given.items()}
        else:
            inputs = keras.tree.map_structure(lambda tensor: self._input(tensor.name, tensor, fresh), given)
        copy, _ = self._rebuilt(model, inputs)
        if model.compiled:
            arguments = private_apis.compile_arguments(model) | {"optimizer": model.optimizer}
            stateful = (keras.optimizers.Optimizer, keras.metrics.Metric)
            copy.compile(
                **keras.tree.map_structure(lambda x: _remade(x) if isinstance(x, stateful) else x, arguments)
            )
        return copy

    def _input(self, name: str, old: keras.KerasTensor, fresh: dict[str, Any]) -> keras.KerasTensor:
        self._check_shape(name, list(old.shape[1:]))
        if fresh[name].shape != old.shape:
            self._places[id(fresh[name])] = np.arange(old.shape[-1])
        return fresh[name]

    def _check_shape(self, name: str, before: list[int | None]) -> None:
        """Refuses a changed shape, unless the feature's kind puts its new columns after the old ones."""
        if (entry := self._folder.manifest.features.get(name)) is None:
            self._refuse(f"its input {quote(name)} is no feature there")
        can_grow = entry.sparse and len(before) == 1 and entry.kind and not entry.vocabulary_outdated
        if entry.shape != before and not (can_grow and (entry.shape[0] or 0) > (before[0] or 0)):
            self._refuse(f"feature {quote(name)} had the shape {before}, and has {entry.shape}")

    def _rebuilt(self, model: keras.Model, inputs: Any) -> tuple[keras.Model, Any]:
        """A copy of a model on other inputs, and the copy's outputs."""
        if isinstance(model, keras.Sequential):
            outputs = inputs
            for layer in model.layers:
                outputs = self._call(layer, outputs)
            first = [] if isinstance(inputs, dict) else [inputs]
            copy = keras.Sequential([*first, *(self._copies[id(x)] for x in model.layers)], name=model.name)
            copy.built = True
            return copy, outputs
        if not isinstance(model, keras.Function):
            self._refuse(f"{type(model).__name__} is a subclass of Model, whose layers cannot be followed")
        copy = keras.models.clone_model(
            keras.Model(model.input, model.output, name=model.name),  # This one is not compiled.
            inputs,
            clone_function=lambda layer: layer,
            call_function=self._call,
        )
        return copy, copy.output

    def _call(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls the copy of a layer or an operation on new tensors, and gives that copy its weights."""
        given = [x for x in keras.tree.flatten((args, kwargs)) if isinstance(x, keras.KerasTensor)]
        if isinstance(layer, keras.Sequential | keras.Function):
            return self._call_inner(layer, *args, **kwargs)
        is_first = id(layer) not in self._copies
        if is_first:
            self._copies[id(layer)] = self._copy(layer, given)
        outputs = (copy := self._copies[id(layer)])(*args, **kwargs)
        if isinstance(layer, FeatureEncoder):
            for old, new in zip(layer.weights, copy.weights, strict=True):
                new.assign(_padded(old.numpy(), new.shape))
            return outputs
        self._follow(layer, given, outputs)
        if is_first and getattr(layer, "weights", None):
            copy.set_weights(self._weights(layer, copy, given[0]))
            for inner in private_apis.keras_layers_in(copy):
                if isinstance(inner, keras.layers.Normalization):
                    inner.finalize_state()
        return outputs

    def _call_inner(self, model: keras.Model, inputs: Any, **kwargs: Any) -> Any:
        def like(tensor: keras.KerasTensor) -> keras.KerasTensor:
            new = keras.Input(batch_shape=tensor.shape, dtype=tensor.dtype, sparse=tensor.sparse)
            self._pass_on(tensor, new)
            return new

        copy, inner = self._rebuilt(model, keras.tree.map_structure(like, inputs))
        outputs = self._copies.setdefault(id(model), copy)(inputs, **kwargs)
        keras.tree.map_structure(self._pass_on, inner, outputs)
        return outputs

    def _pass_on(self, tensor: keras.KerasTensor, other: keras.KerasTensor) -> None:
        for notes in (self._places, self._features):
            if id(tensor) in notes:
                notes[id(other)] = notes[id(tensor)]  # type: ignore[assignment]

    def _copy(self, layer: Any, given: list[keras.KerasTensor]) -> Any:
        if isinstance(layer, keras.layers.Lambda):  # It has no weights, and Keras cannot make it again.
            return layer
        if isinstance(layer, keras.Model):
            self._refuse(f"{type(layer).__name__} is a subclass of Model, whose layers cannot be followed")
        if isinstance(layer, FeatureEncoder):
            for name, shape in layer.shapes.items():
                self._check_shape(name, shape)
            options = {"name": layer.name, "trainable": layer.trainable, "dtype": layer.dtype_policy}
            return FeatureEncoder({name: self._specs[name] for name in layer.shapes}, layer.units, **options)
        if label := self._heads.get(id(layer), ""):
            return _remade(layer, units=self._folder.manifest.labels[label].ids, bias_initializer="zeros")
        ids = self._specs[name].ids if (name := self._features.get(id(given[0]), "")) else 0
        if isinstance(layer, keras.layers.Embedding) and ids > layer.input_dim:
            return _remade(layer, input_dim=ids, embeddings_initializer="zeros")
        if isinstance(layer, keras.layers.CategoryEncoding) and ids > layer.num_tokens:
            return _remade(layer, num_tokens=ids)
        return _remade(layer)

    def _follow(self, layer: Any, given: list[keras.KerasTensor], output: Any) -> None:
        """Notes what a layer's output holds, or refuses a layer that cannot take what has grown."""
        has_weights, first = bool(getattr(layer, "weights", None)), given[0]
        has_grown = any(id(tensor) in self._places for tensor in given)
        keeps_columns = len(given) == 1 and getattr(output, "shape", None) == first.shape
        if id(layer) in self._heads:
            self._places[id(output)] = np.arange(layer.units)
        elif isinstance(layer, keras.layers.CategoryEncoding):
            if output.shape[-1] > layer.num_tokens:
                self._places[id(output)] = np.arange(layer.num_tokens)
        elif isinstance(layer, keras.layers.Embedding):
            name = self._features.get(id(first))
            if name and self._specs[name].ids > self._copies[id(layer)].input_dim:
                self._refuse(f"its layer {quote(layer.name)} holds the ids of several features")
        elif not has_grown:
            if len(given) == 1 and not has_weights and getattr(output, "dtype", None) == first.dtype:
                self._pass_on(first, output)
        elif type(layer).__name__ == "Concatenate" and layer.axis in (-1, len(first.shape) - 1):
            starts = np.cumsum([0, *(tensor.shape[-1] for tensor in given)])
            parts = (self._places_of(tensor) + start for tensor, start in zip(given, starts, strict=False))
            self._places[id(output)] = np.concatenate(list(parts))
        elif keeps_columns and (not has_weights or isinstance(layer, _BY_COLUMN)):
            self._pass_on(first, output)
        elif not isinstance(layer, keras.layers.Dense):
            self._refuse(f"its layer {quote(layer.name)} gets more columns, and its kind cannot be grown")

    def _places_of(self, tensor: keras.KerasTensor) -> np.ndarray:
        return self._places.get(id(tensor), np.arange(tensor.shape[-1] or 0))

    def _weights(self, layer: Any, copy: Any, given: keras.KerasTensor) -> list[np.ndarray]:
        old, new = layer.get_weights(), copy.get_weights()
        if [array.shape for array in old] == [array.shape for array in new]:
            return old
        if isinstance(layer, keras.layers.Embedding):
            name, (table,) = self._features[id(given)], new
            if self._folder.manifest.features[name].kind == "embedding":
                vectors = load_embeddings(self._folder.name, name).vectors
                table = vectors.copy() if vectors.shape == table.shape else table
            table[: layer.input_dim] = old[0]
            return [table]
        if isinstance(layer, _BY_COLUMN):
            for before, now in zip(old, new, strict=True):
                now[self._places_of(given)] = before
            return new
        kernel = np.zeros((len(new[0]), layer.units), new[0].dtype)
        kernel[self._places_of(given)] = old[0]
        if (label := self._heads.get(id(layer))) is None:
            return [kernel, *old[1:]]
        if self._folder.manifest.labels[label].sparse:
            return [_padded(kernel, new[0].shape), *(_padded(b, (copy.units,), _UNLIKELY) for b in old[1:])]
        # The mean of the old scores is never above the highest of them.
        added = (0, copy.units - layer.units)
        return [np.pad(kernel, [(0, 0), added], "mean"), *(np.pad(b, added, "mean") for b in old[1:])]


def _head_of(model: keras.Model, label: str) -> keras.layers.Layer | None:
    """The last layer with weights before the model's output for a label, if it has that output."""
    if isinstance(model, keras.Sequential):
        layers = (x for x in model.layers[::-1] if x.weights or isinstance(x, keras.layers.Dense))
        head = next(layers, None)
    elif isinstance(model, keras.Function):
        tensor = model.output.get(label) if isinstance(model.output, dict) else model.outputs[0]
        head = None if tensor is None else private_apis.last_layer_with_weights(tensor)
    else:
        return None
    return _head_of(head, label) if isinstance(head, keras.Model) else head


def _remade(original: Any, **changes: Any) -> Any:
    return type(original).from_config(original.get_config() | changes)


def _padded(array: np.ndarray, shape: tuple[int, ...], value: float = 0) -> np.ndarray:
    added = [(0, size - before) for before, size in zip(array.shape, shape, strict=True)]
    return np.pad(array, added, constant_values=value)
