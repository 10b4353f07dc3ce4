"""The weighted mean of clients' values, round by round, with TensorFlow Federated's contract."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.entries import Entries
from sparsefx.components.runtime import private_apis
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError
from sparsefx.schemas.spec import TYPE_SPECS
from sparsefx.schemas.walker import SPECS

from .binding import GatherEncoder, Traffic
from .encoder_nest import EncoderNest
from .encoders import is_tfmot
from .sums import Value, check_total, read_weight

_COMBINE = {"SUM": tf.reduce_sum, "MIN": tf.reduce_min, "MAX": tf.reduce_max}


class MeasuredProcessOutput(NamedTuple):
    """The result of a round, which can be read by attribute, by key, or by unpacking."""

    state: Any
    result: Any
    measurements: dict[str, Any]

    def __getitem__(self, key: Any) -> Any:  # type: ignore[override]
        return self._asdict()[key] if isinstance(key, str) else tuple.__getitem__(self, key)


class MeasuredProcess:
    """The weighted mean of clients' values, round by round, as `build_encoded_mean_process` returns it.

    It keeps nothing between calls: the caller passes each round's state to the next.

    Args:
        value_spec: The specs of one client's value, in any nest of dicts, lists and tuples.
        encoders: An encoder for each spec, in the same structure.

    Attributes:
        state_spec: The specs of the state, which are the same in every round.
        result_spec: The specs of the mean, which are those of a client's value.

    Examples:
        >>> import tensorflow as tf
        >>> process = build_encoded_mean_process(tf.TensorSpec([]), identity())
        >>> state = process.initialize()
        >>> for clients in ([1.0, 3.0], [2.0, 6.0]):
        ...     state, mean, measurements = process.next(state, clients, [1, 1])
        ...     print(float(mean))
        2.0
        4.0
    """

    def __init__(self, value_spec: Any, encoders: Any) -> None:
        self._nest = EncoderNest(value_spec, encoders)
        self.state_spec = tf.nest.map_structure(tf.TensorSpec.from_tensor, self.initialize())
        pairs = zip(SPECS.leaves(value_spec), self._nest.specs, strict=True)
        specs = [given if isinstance(given, TYPE_SPECS) else spec.type_spec() for (_, given), spec in pairs]
        self.result_spec = self._nest.pack(specs)

    def initialize(self) -> dict[str, Any]:
        """The state for the first round."""
        states = [encoder.initial_state() if is_tfmot(encoder) else () for encoder in self._nest.encoders]
        return {"round": tf.constant(0, tf.int64), "encoders": tuple(map(tuple, states))}

    def next(self, state: Any, values: Iterable[Any], weights: Iterable[float]) -> MeasuredProcessOutput:
        """Runs one round: it encodes each client's value, decodes it, and takes the weighted mean.

        Args:
            state: What `initialize()` gave, or the last round's `state`.
            values: One value for each client, in the structure of `value_spec`. They are read one at a time.
            weights: One number for each client: finite, at least 0, and not all 0.

        Returns:
            A named tuple of the next `state`, the mean as `result`, and `measurements`, a dict with such
                counts as `bytes_before` and `bytes_after` encoding.
        """
        nest, number = self._nest, self._round_of(state)
        for name, given in (("values", values), ("weights", weights)):
            if not isinstance(given, Iterable) or isinstance(given, Mapping):
                raise SparsefxTypeError(f"{name} is a {type(given).__name__}.\n  Pass a list, by client.")
        shares = [read_weight(weight, f"client {client}'s weight") for client, weight in enumerate(weights)]
        check_total(len(shares), total := sum(shares))
        rounds: list[Any] = [
            _TfmotRound(encoder, last_state) if is_tfmot(encoder) else _Round(encoder, number, leaf)
            for leaf, (encoder, last_state) in enumerate(zip(nest.encoders, state["encoders"], strict=True))
        ]
        sums, traffic, clients = [spec.new_sum() for spec in nest.specs], Traffic(), 0
        for client, value in enumerate(values):
            clients += 1
            if client >= len(shares):
                break
            for way, running, part in zip(rounds, sums, nest.read(value, f"client {client}"), strict=True):
                received, sent = way.send(part, client)
                traffic += sent
                if shares[client]:
                    running.add(received, shares[client] / total)
        if clients != len(shares):
            raise SparsefxValueError(
                f"there are {len(shares):,} weights and {'more' if clients > len(shares) else clients} "
                "values.\n  Give each client one of each."
            )
        means = [spec.cast(running.divided(1)) for spec, running in zip(nest.specs, sums, strict=True)]
        return MeasuredProcessOutput(
            {
                "round": tf.constant(number + 1, tf.int64),
                "encoders": tuple(way.next_state() for way in rounds),
            },
            nest.pack(
                [mean.to_tensor() if isinstance(mean, Entries) else tf.constant(mean) for mean in means]
            ),
            vars(traffic) | {"clients": clients, "total_weight": total},
        )

    def _round_of(self, state: Any) -> int:
        try:
            tf.nest.assert_same_structure(self.state_spec, state, check_types=False)
            return int(state["round"])
        except (TypeError, ValueError, KeyError):
            raise SparsefxTypeError(
                "the state is not this process's.\n"
                "  Pass what `initialize()` gave, or the last round's `state`."
            ) from None


def build_encoded_mean_process(value_spec: Any, encoders: Any) -> MeasuredProcess:
    """Builds a process for federated averaging, in which each client's value is compressed on its way.

    Args:
        value_spec: The specs of one client's value, in any nest: dense or sparse, float32 or float64.
        encoders: An encoder for each spec, in the same structure: an `Encoder`, bound or not, or a
            `GatherEncoder` of tensorflow-model-optimization.

    Returns:
        A process with `initialize` and `next`, as in TensorFlow Federated.

    Examples:
        >>> import tensorflow as tf
        >>> process = build_encoded_mean_process({"w": tf.TensorSpec([2])}, {"w": identity()})
        >>> output = process.next(process.initialize(), [{"w": [0, 4]}, {"w": [4, 8]}], [1, 3])
        >>> output.result["w"].numpy().tolist()
        [3.0, 7.0]
    """
    return MeasuredProcess(value_spec, encoders)


def build_encoded_mean_process_from_model(
    model_fn: Callable[[], Any], encoder_fn: Callable[[Any], Any]
) -> MeasuredProcess:
    """Builds the process of `build_encoded_mean_process` for the trainable weights of a Keras model.

    Args:
        model_fn: A function without arguments that returns a built Keras model.
        encoder_fn: A function from one weight to its encoder. `tf.TensorSpec.from_tensor` takes that weight.

    Returns:
        A process in which each client's value is a list like the model's `trainable_weights`.

    Examples:
        >>> import keras
        >>> def model_fn():
        ...     return keras.Sequential([keras.Input([3]), keras.layers.Dense(2)])
        >>> process = build_encoded_mean_process_from_model(model_fn, lambda weight: uniform_quantization(8))
        >>> [spec.shape.as_list() for spec in process.result_spec]
        [[3, 2], [2]]
    """
    for name, function in (("model_fn", model_fn), ("encoder_fn", encoder_fn)):
        if not callable(function) or hasattr(function, "trainable_weights"):
            raise SparsefxTypeError(f"{name} is a {type(function).__name__}.\n  Pass a function.")
    model = model_fn()
    if not hasattr(model, "trainable_weights"):
        raise SparsefxTypeError(f"model_fn gave a {type(model).__name__}.\n  Return a Keras model.")
    if not (weights := list(model.trainable_weights)):
        raise SparsefxValueError(
            "the model has no trainable weights.\n  Build it in model_fn, as with an Input."
        )
    encoders = []
    for weight in weights:
        with private_apis.as_tensorflow_value(weight):
            encoders.append(encoder_fn(weight))
    return build_encoded_mean_process(weights, encoders)


class _Round:
    """One tensor's way from the clients to the server in one round, with an encoder of ours."""

    def __init__(self, encoder: GatherEncoder, number: int, leaf: int) -> None:
        self._encoder, self._key = encoder, (number, leaf)

    def send(self, value: Value, client: int) -> tuple[Value, Traffic]:
        """The value as the server receives it, and the bytes that it took."""
        message, traffic = self._encoder.encode(value, (*self._key, client))
        return self._encoder.decode(message), traffic

    def next_state(self) -> tuple[Any, ...]:
        return ()


class _TfmotRound:
    """As `_Round`, with an encoder of tensorflow-model-optimization, which has a state."""

    def __init__(self, encoder: Any, state: tuple[Any, ...]) -> None:
        self._encoder, self._state = encoder, tuple(state)
        self._encoding, self._before_sum, self._after_sum = encoder.get_params(self._state)
        self._updates: list[Any] = []

    def send(self, value: Any, client: int) -> tuple[Value, Traffic]:
        payload, update = self._encoder.encode(value, self._encoding)
        self._updates.append(update)
        # Each client is decoded in full, since its weight applies to the value and not to the code.
        partial = self._encoder.decode_before_sum(payload, self._before_sum)
        decoded = self._encoder.decode_after_sum(partial, self._after_sum, 1)
        sent = sum(np.asarray(part).nbytes for part in tf.nest.flatten(payload))
        return np.asarray(decoded), Traffic(value.nbytes, sent, value.nbytes, sent)

    def next_state(self) -> tuple[Any, ...]:
        modes = self._encoder.state_update_aggregation_modes
        combined = [
            tf.stack(parts) if mode.name == "STACK" else _COMBINE[mode.name](tf.stack(parts), axis=0)
            for mode, parts in zip(modes, zip(*self._updates, strict=True), strict=True)
        ]
        return tuple(self._encoder.update_state(self._state, tuple(combined)))
