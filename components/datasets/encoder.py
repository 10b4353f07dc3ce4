"""One Keras layer from all of a row's features to one dense vector."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal, NoReturn

import keras
import numpy as np
import tensorflow as tf

from sparsefx.components.runtime import private_apis
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote, suggest
from sparsefx.schemas.spec import ExtendedTensorSpec, sizes_of

from .layers import InputLayer, SparseDense, feature_specs, serializable
from .reading import is_whole

_IMAGE_SIDE = 8
"""An image is halved until no side is longer."""


@dataclasses.dataclass(frozen=True)
class _Input:
    """What a saved layer remembers of a feature."""

    name: str
    way: Literal["ids", "matrix", "image", "numbers"]
    shape: list[int | None]
    ids: int | None
    ids_of: str | None = None
    """The feature whose embedding it takes."""

    @classmethod
    def of(cls, name: str, spec: ExtendedTensorSpec) -> "_Input":
        shape = sizes_of(name, spec)
        if not (spec.dtype.is_floating or spec.dtype.is_integer or spec.dtype.is_bool):
            _refuse(name, f"holds {spec.dtype.name}s", "Make it a `text` or `category` feature")
        if spec.ids and spec.dtype.is_integer and not (spec.is_sparse and shape == [spec.ids]):
            return cls(name, "ids", shape, spec.ids)
        if None in shape or spec.is_ragged:
            _refuse(name, "has no fixed size", "Give its spec a size, or `ids` if it holds ids")
        if spec.is_sparse:
            return cls(name, "matrix", shape, None)
        height, width, channels = spec.tensor_shape if len(shape) == 3 else (0, 0, 0)
        is_image = max(height, width) > _IMAGE_SIDE and channels <= 4
        return cls(name, "image" if is_image else "numbers", shape, None)

    def check(self, value: Any) -> None:
        shape = tf.TensorShape(getattr(value, "shape", None))
        if not any(shape.is_compatible_with([None, *row]) for row in (self.shape, self.shape or [1])):
            raise SparsefxValueError(
                f"FeatureEncoder: feature {quote(self.name)} has the shape {shape.as_list()}, "
                f"and its spec says {[None, *self.shape]}.\n"
                "  Pass batches (`batch_size=`) of the data that the specs describe."
            )


def _refuse(name: str, problem: str, fix: str) -> NoReturn:
    raise SparsefxValueError(
        f"FeatureEncoder cannot encode feature {quote(name)}, which {problem}.\n"
        f"  {fix}, or leave it out of the specs."
    )


@serializable
class FeatureEncoder(keras.layers.Layer):
    """A Keras layer from the dict of all features to one dense vector, `[batch, units]`.

    Each feature is mapped to `units` numbers. These are added, and go through a ReLU. A feature of ids gets
    an embedding, which features with `ids_of` share, and a sparse feature is never made dense. The layer
    remembers the fit that the specs are from, which `export_model` checks.

    Args:
        specs: The specs of one row, as `load_specs` gives them. Only the features are used, and a batch may
            have more features than these.
        units: The length of the vector.
        **kwargs: The arguments of any Keras layer, such as `name`.

    Examples:
        >>> from sparsefx.schemas import load_specs
        >>> features, _ = next(iter(load_dataset("out", batch_size=4)))
        >>> FeatureEncoder(load_specs("out"), units=16)(features).shape
        TensorShape([4, 16])
    """

    def __init__(self, specs: Any, units: int = 64, **kwargs: Any) -> None:
        if not is_whole(units, 1):
            raise SparsefxValueError(f"FeatureEncoder: units is {quote(units)}.\n  Give 1 or more.")
        # Under mixed precision, large numbers would overflow before they are compressed.
        super().__init__(autocast=False, **kwargs)
        self.units, self.supports_jit = int(units), False
        self._inputs = specs if isinstance(specs, _Inputs) else _inputs_of(specs)
        self.fits = self._inputs.fits
        self.branches = [self._branch(feature) for feature in self._inputs.inputs]
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")
        self.built = True

    @property
    def shapes(self) -> dict[str, list[int | None]]:
        """The shape of one row of each feature that the layer takes."""
        return {feature.name: feature.shape for feature in self._inputs.inputs}

    def _branch(self, feature: _Input) -> keras.layers.Layer:
        shape: Any = feature.shape
        if feature.ids_of:  # This keeps its role apart from the other's, as an item's from a history's.
            layer = keras.layers.Dense(self.units, use_bias=False, dtype=self.dtype_policy)
            layer.build((None, self.units))
        elif feature.way == "ids":
            layer = keras.layers.Embedding(feature.ids, self.units, dtype=self.dtype_policy)
            layer.build((None,))
        elif feature.way == "image":
            halvings = math.ceil(math.log2(max(shape[:2]) / _IMAGE_SIDE))
            options = {"strides": 2, "padding": "same", "activation": "relu", "dtype": self.dtype_policy}
            layers = [keras.layers.Conv2D(min(16 << i, 64), 3, **options) for i in range(halvings)]
            last = keras.layers.Dense(self.units, use_bias=False, dtype=self.dtype_policy)
            layer = keras.Sequential([keras.Input(shape), *layers, keras.layers.Flatten(), last])
        else:
            layer = SparseDense(self.units, use_bias=False, dtype=self.dtype_policy)
            layer.build((None, math.prod(shape) * (2 if feature.way == "numbers" else 1)))
        return layer

    def __call__(self, features: Any, *args: Any, **kwargs: Any) -> Any:
        # Keras would wrap an error from `call` in a listing of every tensor.
        if not isinstance(features, Mapping):
            raise SparsefxTypeError(
                f"FeatureEncoder takes a dict of features, not a {type(features).__name__}.\n"
                "  Pass the first part of a batch from `load_dataset`, or `keras_inputs(specs)`."
            )
        for feature in self._inputs.inputs:
            if feature.name not in features:
                raise SparsefxValueError(
                    f"FeatureEncoder: the batch has no feature {quote(feature.name)}. "
                    f"{suggest(feature.name, features)}\n  Pass the specs of the data that it gets."
                )
            feature.check(features[feature.name])
        return super().__call__(dict(features), *args, **kwargs)

    def call(self, features: dict[str, Any]) -> tf.Tensor:
        branches = dict(zip(self.shapes, self.branches, strict=True))

        def encoded(feature: _Input) -> tf.Tensor:
            value = _without_overflow(features[feature.name], feature)
            vector = _WAYS[feature.way](value, feature, branches[feature.ids_of or feature.name])
            return branches[feature.name](vector) if feature.ids_of else vector

        parts = list(map(encoded, self._inputs.inputs))
        return tf.nn.relu(tf.add_n(parts) + tf.cast(self.bias, self.compute_dtype))

    def compute_output_spec(self, features: dict[str, Any], **kwargs: Any) -> keras.KerasTensor:
        rows = features[self._inputs.inputs[0].name].shape[0]
        return keras.KerasTensor((rows, self.units), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": keras.dtype_policies.serialize(self.dtype_policy),
            "units": self.units,
            "inputs": [dataclasses.asdict(feature) for feature in self._inputs.inputs],
            "fits": sorted(self.fits),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FeatureEncoder":
        options = dict(config)
        inputs = tuple(_Input(**feature) for feature in options.pop("inputs"))
        return cls(_Inputs(inputs, frozenset(options.pop("fits", ()))), **options)

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.fits:
            store["fits"] = np.frombuffer(" ".join(sorted(self.fits)).encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        """Weights belong to the fit that they were trained on, whatever specs the layer was made from."""
        stored = {key: store[key] for key in store.keys()}  # noqa: SIM118 (Keras' store has no `__iter__`.)
        if "fits" in stored:
            self.fits = frozenset(np.asarray(stored.pop("fits")).tobytes().decode().split())
        super().load_own_variables(stored)


def fits_of(model: keras.Model) -> set[str]:
    """The fits that a model's layers were made for. A model on inputs that were written by hand has none."""
    layers = private_apis.keras_layers_in(model)
    return {fit for layer in layers if isinstance(layer, FeatureEncoder | InputLayer) for fit in layer.fits}


@dataclasses.dataclass(frozen=True)
class _Inputs:
    inputs: tuple[_Input, ...]
    fits: frozenset[str]


def _inputs_of(specs: Any) -> _Inputs:
    if not isinstance(specs, Mapping) or not (by_name := feature_specs(specs)):
        raise SparsefxValueError(
            f"FeatureEncoder needs the specs of features by their names, and got {quote(specs)}.\n"
            '  Pass load_specs("out"), or a dict of specs.'
        )
    inputs, owners = [_Input.of(name, spec) for name, spec in by_name.items()], dict[Any, str]()
    for position, feature in enumerate(inputs):
        # Of the features that have the same ids, the first has the embedding.
        group = by_name[feature.name].ids_of or feature.name, feature.ids
        if feature.way == "ids" and (owner := owners.setdefault(group, feature.name)) != feature.name:
            inputs[position] = dataclasses.replace(feature, ids_of=owner)
    return _Inputs(tuple(inputs), frozenset(spec.fit for spec in by_name.values() if spec.fit))


def _without_overflow(value: Any, feature: _Input) -> Any:
    """Refuses a float16 that overflowed. Under `mixed_float16`, a Sequential casts before its layers run."""
    if value.dtype != tf.float16:
        return value
    message = (
        f"FeatureEncoder: feature {quote(feature.name)} has a number beyond 65,504, and the model around the "
        "layer has cast it to float16. Set `model.autocast = False` before you train, or scale the feature."
    )
    fits = ~tf.reduce_any(tf.math.is_inf(getattr(value, "values", value)))
    if tf.executing_eagerly() and not fits:
        raise SparsefxValueError(message)
    with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
        return tf.nest.map_structure(tf.identity, value, expand_composites=True)


def _embedded(value: Any, feature: _Input, embedding: Any) -> tf.Tensor:
    """The sum of a row's embeddings, over the root of their number. The id -1 adds nothing."""
    if isinstance(value, tf.RaggedTensor):
        value = value.to_sparse()
    if isinstance(value, tf.SparseTensor):
        count, rows, ids = value.dense_shape[0], value.indices[:, 0], value.values
    else:
        count = tf.shape(value, tf.int64)[0]
        rows, ids = tf.repeat(tf.range(count), tf.reduce_prod(tf.shape(value)[1:])), tf.reshape(value, [-1])
    is_padded = isinstance(value, tf.Tensor) and feature.shape not in ([], [1])
    ids = tf.cast(ids, tf.int64)
    present = tf.where(ids > 0 if is_padded else ids >= 0)[:, 0]
    rows, ids = tf.gather(rows, present), tf.gather(ids, present)
    # A GPU would give zeros for an id beyond the table.
    message = (
        f"FeatureEncoder: feature {quote(feature.name)} has an id beyond the {feature.ids:,} of its spec. "
        "Pass the specs of the data that it gets."
    )
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(ids < feature.ids), [message])]):
        vectors = embedding(tf.identity(ids))
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(rows, vectors.dtype), rows, count)
    return tf.math.unsorted_segment_sum(vectors, rows, count) * tf.math.rsqrt(tf.maximum(sizes, 1))[:, None]


def _multiplied(value: Any, feature: _Input, dense: Any) -> tf.Tensor:
    size = dense.kernel.shape[0]
    if not isinstance(value, tf.SparseTensor):
        return dense(tf.cast(tf.reshape(value, [-1, size]), dense.compute_dtype))
    if len(feature.shape) != 1:
        value = tf.sparse.reshape(value, [value.dense_shape[0], size])
    matrix = tf.SparseTensor(value.indices, tf.cast(value.values, dense.compute_dtype), value.dense_shape)
    matrix.set_shape([None, size])
    return dense(matrix)


def _convolved(value: Any, feature: _Input, network: Any) -> tf.Tensor:
    return network(tf.cast(value, tf.float32) / (255 if value.dtype == tf.uint8 else 1))


def _compressed(value: Any, feature: _Input, dense: Any) -> tf.Tensor:
    """asinh leaves scaled numbers much as they are, and keeps a year from drowning the other features."""
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(value)
    numbers = tf.reshape(tf.cast(value, tf.float32), [-1, dense.kernel.shape[0] // 2])
    missing = tf.math.is_nan(numbers)
    return dense(tf.concat([tf.asinh(tf.where(missing, 0.0, numbers)), tf.cast(missing, tf.float32)], 1))


_WAYS = {"ids": _embedded, "matrix": _multiplied, "image": _convolved, "numbers": _compressed}
