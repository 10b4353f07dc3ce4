"""The description of one tensor: its shape and type, and how it is stored in a tf.Example."""

from typing import Any

import numpy as np
import tensorflow as tf

from .errors import SparsefxTypeError, SparsefxValueError, quote, suggest

IMAGE_FORMATS = ("jpeg", "jpg", "png")
LIST_FORMAT = "list"
"""The `data_format` of a sparse leaf that is stored without indices, as a VarLenFeature is."""

DEFAULTS: dict[str, Any] = {
    "name": None,
    "is_optional": False,
    "is_sequence": False,
    "is_extracted": False,
    "data_format": None,
    "dataset_key": "",
    "varlen_default_value": None,
    "is_sparse": False,
    "is_ragged": False,
    "wire_keys": None,
    "ids": None,
    "ids_of": None,
    "fit": None,
}
TYPE_SPECS = (tf.TensorSpec, tf.SparseTensorSpec, tf.RaggedTensorSpec)
_TENSORS = (tf.Tensor, tf.SparseTensor, tf.RaggedTensor, tf.Variable, np.ndarray, np.generic)


class ExtendedTensorSpec(tf.TensorSpec):
    """A `tf.TensorSpec` that also says how its tensor is stored and whether it must be there.

    Each argument is also a read-only attribute.

    Args:
        shape: The shape of one row. A size of None is any size.
        dtype: The type of the values.
        name: The key in a tf.Example. By default, it is the leaf's key in its structure.
        is_optional: Whether the tensor may be absent.
        is_sequence: Whether the tensor has a leading axis of any length, which `shape` leaves out.
        is_extracted: Whether the spec was taken from a tensor, so that `shape` has all of its axes.
        data_format: "jpeg" or "png" for encoded images; "list" for a sparse leaf without indices.
        dataset_key: Which of several streams of records holds the tensor.
        varlen_default_value: If given, the first axis is clipped, or padded with this value, to its size
            in `shape`.
        is_sparse: Whether the tensor is a `tf.SparseTensor`.
        is_ragged: Whether a batch is a `tf.RaggedTensor`.
        wire_keys: The names of the lists that store a sparse or ragged leaf, if they are not those of
            tf.Transform: first the indices or row lengths, and then the values.
        ids: How many ids the tensor can hold, counted from 0, or has columns for. Use it to size an
            `Embedding` or an output layer. It is ignored when specs are compared.
        ids_of: The feature whose ids mean the same as this one's, so that the two can share an embedding.
            It is ignored when specs are compared.
        fit: The identity of the fit that gives the tensor its meaning, which a model made from the spec
            remembers. It is ignored when specs are compared.

    Examples:
        >>> words = ExtendedTensorSpec([1000], "float32", "words", is_sparse=True)
        >>> ExtendedTensorSpec.from_spec(words, batch_size=32)
        ExtendedTensorSpec(shape=(32, 1000), dtype=tf.float32, name='words', is_sparse=True)
    """

    def __init__(
        self,
        shape: Any,
        dtype: Any = tf.float32,
        name: str | None = None,
        is_optional: bool | None = False,
        is_sequence: bool = False,
        is_extracted: bool = False,
        data_format: str | None = None,
        dataset_key: str | None = "",
        varlen_default_value: Any = None,
        *,
        is_sparse: bool = False,
        is_ragged: bool = False,
        wire_keys: tuple[str, ...] | None = None,
        ids: int | None = None,
        ids_of: str | None = None,
        fit: str | None = None,
    ) -> None:
        try:
            super().__init__(shape, dtype, name)
        except (TypeError, ValueError) as error:
            error_type = SparsefxTypeError if isinstance(error, TypeError) else SparsefxValueError
            raise error_type(
                f"{quote(shape)} and {quote(dtype)} are not a shape and a dtype.\n"
                "  Pass them as in ExtendedTensorSpec([None, 3], tf.float32)."
            ) from None
        if isinstance(varlen_default_value, np.generic):
            varlen_default_value = varlen_default_value.item()
        self._extra = {
            "is_optional": bool(is_optional),
            "is_sequence": bool(is_sequence),
            "is_extracted": bool(is_extracted),
            "data_format": data_format,
            "dataset_key": dataset_key or "",
            "varlen_default_value": varlen_default_value,
            "is_sparse": bool(is_sparse),
            "is_ragged": bool(is_ragged),
            "wire_keys": tuple(wire_keys) if wire_keys else None,
            "ids": None if ids is None else int(ids),
            "ids_of": ids_of,
            "fit": fit,
        }
        if problem := self._contradiction():
            raise SparsefxValueError(f"{self!r}: {problem}")

    is_optional = property(lambda self: self._extra["is_optional"])
    is_sequence = property(lambda self: self._extra["is_sequence"])
    is_extracted = property(lambda self: self._extra["is_extracted"])
    data_format = property(lambda self: self._extra["data_format"])
    dataset_key = property(lambda self: self._extra["dataset_key"])
    varlen_default_value = property(lambda self: self._extra["varlen_default_value"])
    is_sparse = property(lambda self: self._extra["is_sparse"])
    is_ragged = property(lambda self: self._extra["is_ragged"])
    wire_keys = property(lambda self: self._extra["wire_keys"])
    ids = property(lambda self: self._extra["ids"])
    ids_of = property(lambda self: self._extra["ids_of"])
    fit = property(lambda self: self._extra["fit"])

    @property
    def is_image(self) -> bool:
        """Whether the tensor is stored as JPEG or PNG."""
        return str(self.data_format).lower() in IMAGE_FORMATS

    @property
    def tensor_shape(self) -> tf.TensorShape:
        """`shape`, with the leading axis of a sequence."""
        return tf.TensorShape([None]).concatenate(self.shape) if self.is_sequence else self.shape

    def _contradiction(self) -> str | None:
        padded = self.varlen_default_value is not None
        if self.data_format not in (None, LIST_FORMAT) and not self.is_image:
            return f"unknown data_format. {suggest(self.data_format, [*IMAGE_FORMATS, LIST_FORMAT])}"
        if self.is_sparse and (self.is_ragged or self.is_image or padded):
            return "a sparse leaf cannot be ragged, an image or padded.\n  Leave out one of the two."
        if padded and self.shape.rank == 0:
            return "a scalar has no axis to pad.\n  Give it a shape, or leave out varlen_default_value."
        return None

    def attributes(self) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {"shape": self.shape, "dtype": self.dtype, "name": self.name, **self._extra}

    @classmethod
    def from_spec(
        cls,
        spec: Any,
        shape: Any = None,
        dtype: Any = None,
        name: str | None = None,
        *,
        batch_size: int | None = None,
        **overrides: Any,
    ) -> "ExtendedTensorSpec":
        """Copies one of our specs or TensorFlow's, and replaces the attributes that you give.

        Args:
            spec: An ExtendedTensorSpec, or TensorFlow's dense, sparse or ragged spec.
            shape: The copy's shape, before any batch axis.
            dtype: The copy's dtype.
            name: The copy's name. A new one drops the spec's `wire_keys`.
            batch_size: None or 0 adds no axis, -1 a leading None, and n a leading n.
            **overrides: Other arguments of the constructor. None keeps the spec's value.
        """
        if isinstance(spec, ExtendedTensorSpec):
            given = spec.attributes()
        elif isinstance(spec, TYPE_SPECS):
            given = {
                "shape": spec.shape,
                "dtype": spec.dtype,
                "name": getattr(spec, "name", None),
                "is_sparse": isinstance(spec, tf.SparseTensorSpec),
                "is_ragged": isinstance(spec, tf.RaggedTensorSpec),
            }
        else:
            raise SparsefxValueError(f"a {type(spec).__name__} is not a spec.\n  For a tensor, use to_spec.")
        if not overrides.keys() <= DEFAULTS.keys():
            key = min(overrides.keys() - DEFAULTS.keys())
            raise SparsefxTypeError(f"a spec has no attribute {quote(key)}. {suggest(key, DEFAULTS)}")
        if name is not None and name != given["name"]:
            given["wire_keys"] = None
        overrides.update(shape=shape, dtype=dtype, name=name)
        given.update({key: value for key, value in overrides.items() if value is not None})
        given["shape"] = tf.TensorShape(batch_axis(batch_size)).concatenate(given["shape"])
        return cls(**given)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> "ExtendedTensorSpec":
        """The spec of a whole dense, sparse or ragged tensor, NumPy array or scipy matrix.

        Args:
            tensor: What to describe, with all of its axes.
            name: The spec's name.
        """
        if not is_tensor(tensor):
            raise SparsefxValueError(
                f"a {type(tensor).__name__} is not a spec or a tensor.\n"
                "  Pass a spec, a TensorFlow tensor, a NumPy array or a scipy matrix."
            )
        return cls(
            tensor.shape,
            as_dtype(tensor.dtype),
            name,
            is_extracted=True,
            is_sparse=isinstance(tensor, tf.SparseTensor) or is_scipy(tensor),
            is_ragged=isinstance(tensor, tf.RaggedTensor),
        )

    @classmethod
    def to_spec(cls, instance: Any) -> "ExtendedTensorSpec":
        """Converts any spec or tensor to an `ExtendedTensorSpec`.

        Args:
            instance: A spec, a tensor, an array or a matrix. One of our specs is returned as it is.
        """
        if isinstance(instance, cls):
            return instance
        return cls.from_spec(instance) if isinstance(instance, TYPE_SPECS) else cls.from_tensor(instance)

    def to_type_spec(self) -> tf.TypeSpec:
        """Converts to TensorFlow's own dense, sparse or ragged spec, which a signature needs."""
        if self.is_sparse:
            return tf.SparseTensorSpec(self.tensor_shape, self.dtype)
        if self.is_ragged and self.tensor_shape.rank != 1:
            return tf.RaggedTensorSpec(self.tensor_shape, self.dtype)
        return tf.TensorSpec(self.tensor_shape, self.dtype, self.name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TYPE_SPECS):
            return False
        # Compared as text, since None must equal None in a shape, and NaN must equal NaN as a padding.
        return self._text("ids") == self.to_spec(other)._text("ids")

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.attributes(),)

    def __repr__(self) -> str:
        return self._text()

    def _text(self, without: str = "") -> str:
        shown = [f"shape={self.shape}", f"dtype=tf.{self.dtype.name}"]
        given = self.attributes()
        shown += [
            f"{key}={given[key]!r}"
            for key, default in DEFAULTS.items()
            if given[key] != default and key not in ("fit", "ids_of", without)
        ]
        return f"ExtendedTensorSpec({', '.join(shown)})"


def _restore(attributes: dict[str, Any]) -> ExtendedTensorSpec:
    return ExtendedTensorSpec(**attributes)


def sizes_of(key: str, spec: ExtendedTensorSpec) -> list[int | None]:
    if spec.shape.rank is None:
        raise SparsefxValueError(f"{quote(key)} has no known rank.\n  Give its spec a shape.")
    return spec.tensor_shape.as_list()


def batch_axis(batch_size: int | None) -> list[int | None]:
    if batch_size is None:
        return []
    if isinstance(batch_size, bool) or not isinstance(batch_size, int | np.integer) or batch_size < -1:
        raise SparsefxValueError(
            f"batch_size is {quote(batch_size)}.\n  Pass a size, -1 for any size, or None for no batch axis."
        )
    return {0: [], -1: [None]}.get(int(batch_size), [int(batch_size)])  # type: ignore[return-value]


def is_scipy(value: Any) -> bool:
    return hasattr(value, "tocoo") and hasattr(value, "nnz")


def is_tensor(value: Any) -> bool:
    return isinstance(value, _TENSORS) or is_scipy(value)


def as_dtype(dtype: Any) -> tf.DType:
    if isinstance(dtype, np.dtype) and dtype.kind in "OSUT":
        return tf.string
    try:
        return tf.as_dtype(dtype)
    except TypeError:
        raise SparsefxTypeError(
            f"TensorFlow has no type for {quote(dtype)}.\n  Convert the values to numbers or strings."
        ) from None
