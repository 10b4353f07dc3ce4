"""A weighted mean as a CombineFn, whose partial results travel encoded."""

import dataclasses
import zlib
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np

from sparsefx.components.aggregation.binding import Message, Traffic, values_of
from sparsefx.components.aggregation.encoder_nest import EncoderNest
from sparsefx.components.aggregation.encoders import is_tfmot
from sparsefx.components.aggregation.sums import check_total, read_weight
from sparsefx.components.columns.entries import Entries
from sparsefx.schemas.errors import SparsefxTypeError


@dataclasses.dataclass
class Partial:
    """A partial mean: either open, with float64 `sums`, or sealed for sending, with encoded `messages`."""

    clients: int = 0
    weight: float = 0.0
    traffic: Traffic = dataclasses.field(default_factory=Traffic)
    sums: list[Any] | None = None
    messages: list[Message] | None = None
    has_unsent_input: bool = False


class EncodedMean(beam.CombineFn):
    """A `CombineFn` from `(value, weight)` pairs to their weighted mean, as NumPy arrays and scipy matrices.

    Partial means are encoded before they go from one worker to another.

    Args:
        value_spec: The specs of one value, in any nest: dense or sparse, float32 or float64.
        encoders: An encoder of `sparsefx.components.aggregation` for each spec, in the same structure.
        measured: Whether the output is a pair: the mean, and a dict with such counts as the bytes sent.

    Examples:
        >>> import apache_beam as beam
        >>> import tensorflow as tf
        >>> from apache_beam.runners.portability.fn_api_runner import FnApiRunner
        >>> from sparsefx.components.aggregation import identity
        >>> mean = EncodedMean(tf.TensorSpec([2]), identity())
        >>> with beam.Pipeline(FnApiRunner()) as pipeline:
        ...     pairs = pipeline | beam.Create([([0, 4], 1), ([4, 8], 3)])
        ...     _ = pairs | beam.CombineGlobally(mean) | beam.Map(print)
        [3. 7.]
    """

    def __init__(self, value_spec: Any, encoders: Any, *, measured: bool = False) -> None:
        super().__init__()
        self._nest, self._measured, self._sealed = EncoderNest(value_spec, encoders), measured, 0
        if any(map(is_tfmot, self._nest.encoders)):
            raise SparsefxTypeError(
                "tensorflow-model-optimization's encoders cannot be pickled for Beam's workers.\n"
                "  Use those of sparsefx.components.aggregation."
            )

    def create_accumulator(self) -> Partial:
        return Partial()

    def add_input(self, partial: Partial, element: Any) -> Partial:
        if not isinstance(element, tuple | list) or len(element) != 2:
            raise SparsefxTypeError(f"EncodedMean got a {type(element).__name__}.\n  Pass (value, weight).")
        parts, weight = self._nest.read(element[0], "a value"), read_weight(element[1], "a weight")
        partial.clients += 1
        if weight:
            self._add(partial, parts, weight)
            partial.has_unsent_input = True
        return partial

    def merge_accumulators(self, partials: Iterable[Partial]) -> Partial:
        merged = Partial()
        for partial in map(self._sent, partials):
            merged.clients += partial.clients
            merged.traffic += partial.traffic
            if partial.weight:
                self._add(merged, self._means(partial), partial.weight)
        return merged

    def compact(self, partial: Partial) -> Partial:
        """Beam calls this before it sends a partial result to another worker."""
        if partial.sums is None:
            return partial
        messages, traffic = [], partial.traffic
        self._sealed += 1
        for leaf, (encoder, mean) in enumerate(zip(self._nest.encoders, self._means(partial), strict=True)):
            # Workers do not know of each other, so it is the content that sets their noise apart.
            key = (self._sealed, leaf, zlib.crc32(np.ascontiguousarray(values_of(mean)).data))
            message, sent = encoder.encode(mean, key)
            messages.append(message)
            traffic += sent
        return Partial(partial.clients, partial.weight, traffic, messages=messages)

    def extract_output(self, partial: Partial) -> Any:
        check_total(partial.clients, partial.weight)
        partial = self._sent(partial)
        means = [spec.cast(mean) for spec, mean in zip(self._nest.specs, self._means(partial), strict=True)]
        mean = self._nest.pack([m.to_scipy() if isinstance(m, Entries) else np.array(m) for m in means])
        measurements = vars(partial.traffic) | {"clients": partial.clients, "total_weight": partial.weight}
        return (mean, measurements) if self._measured else mean

    def _sent(self, partial: Partial) -> Partial:
        """Encodes new input, since a runner need not call `compact`, and the encoder must apply anyway."""
        return self.compact(partial) if partial.has_unsent_input else partial

    def _means(self, partial: Partial) -> list[Any]:
        if partial.messages is None:
            return [running.divided(partial.weight) for running in partial.sums or ()]
        return [e.decode(message) for e, message in zip(self._nest.encoders, partial.messages, strict=True)]

    def _add(self, partial: Partial, parts: list[Any], weight: float) -> None:
        additions = [(parts, weight)]
        if partial.sums is None:
            additions += [(self._means(partial), partial.weight)] if partial.weight else []
            partial.sums, partial.messages = [spec.new_sum() for spec in self._nest.specs], None
        for values, share in additions:
            for running, value in zip(partial.sums, values, strict=True):
                running.add(value, share)
        partial.weight += weight
