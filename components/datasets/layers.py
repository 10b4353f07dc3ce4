"""Keras 3 inputs from specs, and the layers that take sparse batches without making them dense."""

import re
from typing import Any

import keras
import tensorflow as tf

from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.spec import ExtendedTensorSpec, sizes_of
from sparsefx.schemas.struct import TensorSpecStruct
from sparsefx.schemas.structure import flat_specs

serializable = keras.saving.register_keras_serializable("sparsefx")


class InputLayer(keras.layers.InputLayer):
    """Keras' `InputLayer`, with the identity of the fit that gives its tensor a meaning.

    It is saved under Keras' module and name, so a process without sparsefx loads it as Keras' own.
    """

    __module__ = "keras.layers"

    def __init__(self, *args: Any, fit: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fits = frozenset(filter(None, [fit]))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"fit": min(self.fits, default=None)}


keras.saving.get_custom_objects()["InputLayer"] = InputLayer


def keras_inputs(specs: Any) -> dict[str, keras.KerasTensor]:
    """Makes a `keras.Input` for each feature, with its shape, its dtype and whether it is sparse.

    The inputs remember the fit that the specs are from, which `export_model` checks.

    Args:
        specs: The specs of one row or one episode, in any structure. Of the result of `load_specs`, only
            the features are used.

    Returns:
        The inputs by name. The keys of nested specs are joined with `/`.

    Examples:
        >>> from sparsefx.schemas import load_specs
        >>> inputs = keras_inputs(load_specs("out"))
        >>> sorted(inputs), inputs["words"].sparse
        (['age', 'pooled', 'words'], True)
    """
    inputs, taken = {}, set()
    for key, spec in feature_specs(specs).items():
        # A layer's name is also a name scope in TensorFlow's graphs, which allows few characters.
        name = re.sub(r"[^A-Za-z0-9]+", "_", key).strip("_") or "input"
        while name in taken:
            name += "_"
        taken.add(name)
        options = {"dtype": spec.dtype.name, "sparse": spec.is_sparse, "ragged": spec.is_ragged, "name": name}
        inputs[key] = InputLayer(tuple(sizes_of(key, spec)), fit=spec.fit, **options).output
        inputs[key].name = key  # Keras warns where a tensor's name differs from its key.
    return inputs


def feature_specs(specs: Any) -> dict[str, ExtendedTensorSpec]:
    """The specs by flat key. Of all that `load_specs` gives, only the features: no labels and no weight."""
    is_whole_row = isinstance(specs, TensorSpecStruct) and _has_both_parts(specs)
    return flat_specs(specs["features"] if is_whole_row else specs)


def _has_both_parts(specs: TensorSpecStruct) -> bool:
    parts = all(isinstance(specs.get(part), TensorSpecStruct) for part in ("features", "labels"))
    return parts and all(key.startswith(("features/", "labels/")) or key == "weight" for key in specs)


@serializable
class SparseDense(keras.layers.Dense):
    """Keras' `Dense` for sparse inputs of any rank, such as `[batch, samples, terms]`. Dense ones work too.

    Args:
        *args: The arguments of `keras.layers.Dense`, of which the first is `units`.
        **kwargs: The keyword arguments of `keras.layers.Dense`, such as `activation`.

    Examples:
        >>> import tensorflow as tf
        >>> SparseDense(16, activation="relu")(tf.sparse.eye(4, 1000)).shape
        TensorShape([4, 16])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.supports_jit = False  # XLA has no sparse product.

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        if not isinstance(inputs, tf.SparseTensor):
            return super().call(inputs, training=training)
        kernel, leading = tf.convert_to_tensor(self.kernel), inputs.dense_shape[:-1]
        strides = tf.math.cumprod(leading, exclusive=True, reverse=True)
        rows = tf.reduce_sum(inputs.indices[:, :-1] * strides, axis=1)
        matrix = tf.SparseTensor(
            tf.stack([rows, inputs.indices[:, -1]], axis=1),
            tf.cast(inputs.values, kernel.dtype),
            tf.stack([tf.reduce_prod(leading), inputs.dense_shape[-1]]),
        )
        product = tf.sparse.sparse_dense_matmul(matrix, kernel)
        outputs = tf.reshape(product, tf.concat([leading, [self.units]], axis=0))
        outputs.set_shape([*inputs.shape[:-1], self.units])
        if self.bias is not None:
            outputs += self.bias
        return self.activation(outputs)


@serializable
class SparseDropout(keras.layers.Dropout):
    """Keras' `Dropout` on the stored values of a sparse input, which stays sparse. Dense inputs work too.

    Args:
        rate: The share of the stored values to drop in training, from 0 to 1.
        seed: Makes the choice of dropped values the same from run to run.
        **kwargs: The arguments of any Keras layer, such as `name`.

    Examples:
        >>> import tensorflow as tf
        >>> dropped = SparseDropout(0.5)(tf.sparse.eye(4, 1000), training=True)
        >>> set(dropped.values.numpy().tolist()) <= {0.0, 2.0}
        True
    """

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        if kwargs.get("noise_shape") is not None:
            raise SparsefxValueError("SparseDropout drops each value by itself.\n  Leave out `noise_shape`.")
        super().__init__(rate, seed=seed, **kwargs)
        self.supports_jit = False

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not isinstance(inputs, tf.SparseTensor):
            return super().call(inputs, training=training)
        if not training:
            return inputs
        values = super().call(tf.cast(inputs.values, self.compute_dtype), training=True)
        dropped = inputs.with_values(values)
        dropped.set_shape(inputs.shape)
        return dropped

    def compute_output_spec(self, inputs: keras.KerasTensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, self.compute_dtype, sparse=inputs.sparse)


@serializable
class AsVector(keras.layers.Layer):
    """A Keras layer that turns a scalar feature into floats `[batch, 1]`, as `Dense` and `Concatenate` need.

    Examples:
        >>> import tensorflow as tf
        >>> AsVector()(tf.constant([31, 45])).numpy().tolist()
        [[31.0], [45.0]]
    """

    def call(self, inputs: Any) -> tf.Tensor:
        return tf.cast(inputs, self.compute_dtype)[..., None]

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape, 1)
