"""One tensor's way from the clients to the server in one round, for our encoders and for tfmot's."""

from typing import Any

import numpy as np
import tensorflow as tf

from .binding import GatherEncoder, Traffic
from .sums import Value

_COMBINE = {"SUM": tf.reduce_sum, "MIN": tf.reduce_min, "MAX": tf.reduce_max}


def is_tfmot(encoder: Any) -> bool:
    """By its methods, since importing tensorflow-model-optimization changes the process's `tf.keras`."""
    methods = ("input_tensorspec", "get_params", "decode_before_sum", "decode_after_sum", "update_state")
    return not isinstance(encoder, type) and all(hasattr(encoder, name) for name in methods)


def initial_state(encoder: Any) -> tuple[Any, ...]:
    return tuple(encoder.initial_state()) if is_tfmot(encoder) else ()


class OwnRound:
    def __init__(self, encoder: GatherEncoder, number: int, leaf: int) -> None:
        self._encoder, self._key = encoder, (number, leaf)

    def send(self, value: Value, client: int) -> tuple[Value, Traffic]:
        """What the server receives."""
        message, traffic = self._encoder.encode(value, (*self._key, client))
        return self._encoder.decode(message), traffic

    def next_state(self) -> tuple[Any, ...]:
        return ()


class TfmotRound:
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
