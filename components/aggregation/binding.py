"""An encoder bound to the spec of one tensor: what is sent for it, and how many bytes that is."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.entries import Entries, entries_of, is_one_row, is_sparse
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError
from sparsefx.schemas.spec import TYPE_SPECS, ExtendedTensorSpec

from .encoders import Encoder, Payload
from .sums import DenseSum, SparseSum, Value


class Mismatch(SparsefxTypeError, ValueError):
    """A wrong shape is a TypeError to TensorFlow Federated, and a ValueError to NumPy."""


@dataclasses.dataclass(frozen=True)
class ArraySpec:
    """A spec in NumPy's terms."""

    shape: tuple[int, ...]
    dtype: np.dtype
    sparse: bool

    @classmethod
    def of(cls, given: Any, what: str) -> "ArraySpec":
        if not isinstance(given, TYPE_SPECS) and not (hasattr(given, "shape") and hasattr(given, "dtype")):
            raise SparsefxTypeError(
                f"{what} is a {type(given).__name__}.\n  Pass a spec, or an example tensor."
            )
        if isinstance(given, (*TYPE_SPECS, tf.RaggedTensor)) or is_sparse(given):
            spec = ExtendedTensorSpec.to_spec(given)
        else:
            spec = ExtendedTensorSpec(given.shape, given.dtype)
        if (
            spec.dtype not in (tf.float32, tf.float64)
            or spec.is_ragged
            or not spec.tensor_shape.is_fully_defined()
        ):
            raise SparsefxTypeError(
                f"{what} is {spec.dtype.name} {spec.tensor_shape}.\n"
                "  A mean needs a dense or sparse float32 or float64 spec, with every size known."
            )
        return cls(tuple(spec.tensor_shape), np.dtype(spec.dtype.name), spec.is_sparse)

    def __str__(self) -> str:
        return f"{'sparse ' * self.sparse}{self.dtype} {list(self.shape)}"

    def type_spec(self) -> tf.TypeSpec:
        return (tf.SparseTensorSpec if self.sparse else tf.TensorSpec)(self.shape, self.dtype)

    def new_sum(self) -> Any:
        return (SparseSum if self.sparse else DenseSum)(self.shape)

    def read(self, given: Any, what: str) -> Value:
        """A client's tensor, checked, and in this dtype."""
        value: Value
        if is_sparse(given):
            value = entries_of(given, what)
            value = value.only_row() if is_one_row(given) and len(self.shape) == 1 else value
        else:
            try:
                value = np.asarray(given)
            except ValueError:
                value = np.array(None)
        dtype = values_of(value).dtype
        if dtype.kind not in "biuf" or (value.shape, is_sparse(given)) != (self.shape, self.sparse):
            actual = ArraySpec(value.shape, dtype, is_sparse(given))
            raise Mismatch(f"{what} is {actual}, and its spec is {self}.\n  Make the two agree.")
        try:
            with np.errstate(over="raise"):
                return self.cast(value)
        except FloatingPointError:
            raise SparsefxValueError(f"{what} is too large for float32.\n  Make its spec float64.") from None

    def cast(self, value: Value) -> Any:
        values = values_of(value).astype(self.dtype, copy=False)
        return Entries(value.axes, values, value.shape) if isinstance(value, Entries) else values


def values_of(value: Value) -> np.ndarray:
    return value.values if isinstance(value, Entries) else value


@dataclasses.dataclass(frozen=True)
class Traffic:
    """Bytes as they would travel unencoded, and as they do. `value_…` leaves out the indices."""

    bytes_before: int = 0
    bytes_after: int = 0
    value_bytes_before: int = 0
    value_bytes_after: int = 0

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(*(count + getattr(other, name) for name, count in vars(self).items()))


@dataclasses.dataclass(frozen=True)
class Message:
    """What travels for one tensor."""

    payload: Payload
    indices: list[np.ndarray] | None
    """The values' indices on each axis, in the narrowest type. None where all of a dense tensor is sent."""


@dataclasses.dataclass(frozen=True)
class GatherEncoder:
    """An encoder that is bound to the spec of one tensor, as `as_gather_encoder` gives it."""

    encoder: Encoder
    spec: ArraySpec

    @property
    def input_tensorspec(self) -> tf.TypeSpec:
        """The spec that it is bound to."""
        return self.spec.type_spec()

    def encode(self, value: Value, key: Sequence[int]) -> tuple[Message, Traffic]:
        """The message for a value, and its size. `key` sets this call's noise apart from all others'."""
        whole = values_of(value).reshape(-1)
        whole.flags.writeable = False
        indices = self._narrowed(value.axes) if isinstance(value, Entries) else None
        index_bytes, values = _count_bytes(indices), whole
        if len(whole) and (kept := self.encoder.select(whole)) is not None:
            values = whole[kept]
            indices = self._narrowed([kept]) if indices is None else [axis[kept] for axis in indices]
        payload = (
            self._payload(values, np.random.default_rng([self.encoder.seed, *key])) if len(values) else {}
        )
        sent = _count_bytes(list(payload.values()))
        traffic = Traffic(whole.nbytes + index_bytes, sent + _count_bytes(indices), whole.nbytes, sent)
        return Message(payload, indices), traffic

    def decode(self, message: Message) -> Value:
        shape, indices = self.spec.shape, message.indices
        size = len(indices[0]) if indices else math.prod(shape)
        values = np.asarray(self.encoder.decode(message.payload, size)) if size else np.zeros(0)
        if values.shape != (size,):
            raise SparsefxValueError(
                f"{type(self.encoder).__name__}.decode gave the shape {list(values.shape)}.\n"
                f"  Return a vector of `size` values, here {size:,}."
            )
        if indices is None:
            return values.reshape(shape)
        if self.spec.sparse:
            return Entries(np.array(indices, np.int64), values, shape)
        whole = np.zeros(math.prod(shape), values.dtype)
        whole[indices[0]] = values
        return whole.reshape(shape)

    def _narrowed(self, axes: Any) -> list[np.ndarray]:
        sizes = self.spec.shape if self.spec.sparse else [math.prod(self.spec.shape)]
        return [axis.astype(np.min_scalar_type(max(n - 1, 0))) for axis, n in zip(axes, sizes, strict=True)]

    def _payload(self, values: np.ndarray, random: np.random.Generator) -> Payload:
        given = self.encoder.encode(values, random)
        payload = (
            {key: np.asarray(part) for key, part in given.items()} if isinstance(given, Mapping) else None
        )
        if payload is None or any(part.dtype == object for part in payload.values()):
            raise SparsefxTypeError(
                f"{type(self.encoder).__name__}.encode gave something whose bytes cannot be counted.\n"
                "  Return a dict of NumPy arrays."
            )
        return payload


def _count_bytes(arrays: list[np.ndarray] | None) -> int:
    return sum(array.nbytes for array in arrays or ())


def as_gather_encoder(encoder: Encoder, spec: Any) -> GatherEncoder:
    """Binds an encoder to the spec of one dense or sparse float tensor.

    This is optional: `build_encoded_mean_process` takes bound and unbound encoders alike.

    Args:
        encoder: An `Encoder`, such as `identity()`.
        spec: A float32 or float64 spec with every size known, or an example tensor.

    Returns:
        The bound encoder, whose `input_tensorspec` is the spec.

    Examples:
        >>> import tensorflow as tf
        >>> as_gather_encoder(top_k(10), tf.TensorSpec([1000])).input_tensorspec
        TensorSpec(shape=(1000,), dtype=tf.float32, name=None)
    """
    if not isinstance(encoder, Encoder):
        raise SparsefxTypeError(
            f"a {type(encoder).__name__} is not an encoder.\n  Pass one such as `identity()`. "
            "Bind those of tensorflow-model-optimization with its own `as_gather_encoder`."
        )
    return GatherEncoder(encoder, ArraySpec.of(spec, "the spec"))
