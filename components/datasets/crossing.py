"""One leaf of a generator's items on its way into TensorFlow. A sparse one crosses as three plain arrays."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components.columns.entries import Entries, entries_of, holds_sparse, is_one_row
from sparsefx.schemas.containers import plain
from sparsefx.schemas.errors import SparsefxError, SparsefxTypeError, SparsefxValueError
from sparsefx.schemas.walker import Path

from .nests import cast, name_path


class _Row(NamedTuple):
    """A CSR matrix of one row, without the cost of making one."""

    values: np.ndarray
    indices: np.ndarray
    shape: tuple[int, ...]

    def matrix(self) -> Any:
        return scipy.sparse.csr_array((self.values, self.indices, [0, len(self.values)]), self.shape)


def held(value: Any) -> Any:
    """A copy to keep until its batch is full, since the generator may write to its arrays again."""
    if type(value) in (scipy.sparse.csr_matrix, scipy.sparse.csr_array) and value.shape[:-1] in ((), (1,)):
        count = value.indptr[-1]
        return _Row(value.data[:count].copy(), value.indices[:count].copy(), value.shape)
    is_fixed = isinstance(value, int | float | str | bytes | np.number | tf.Tensor | tf.SparseTensor)
    return value if is_fixed else copy.deepcopy(value)


class Leaf:
    """Checks and converts the values at one leaf of the signature, over one pass."""

    def __init__(self, path: Path, spec: tf.TypeSpec) -> None:
        self._path, self._spec = path, spec
        self._shape: Any = getattr(spec, "shape", None)

    def arrays(self, value: Any, number: int) -> Any:
        """Item `number`'s value as arrays. They are copies, since a generator may write to its own again."""
        what, spec = name_path(self._path, f"item {number}"), self._spec
        sparse = holds_sparse(value)
        if isinstance(spec, tf.SparseTensorSpec):
            entries = entries_of(value, what) if sparse else Entries.of_dense(_as_array(value, what))
            if number == 0 and self._shape.rank is None and is_one_row(value):
                self._shape = tf.TensorShape([None])
            if is_one_row(value) and self._shape.rank == 1:
                entries = entries.only_row()
            self._check_shape(entries.shape, what, "SparseTensorSpec")
            return entries.axes.T.copy(), self._cast(entries.values, what), np.array(entries.shape, np.int64)
        if sparse:
            raise SparsefxTypeError(
                f"{what} is sparse, and its spec is not.\n  Give it a tf.SparseTensorSpec in the signature."
            )
        if isinstance(spec, tf.RaggedTensorSpec) and isinstance(value, list):
            value = tf.ragged.constant(value, spec.dtype, spec.ragged_rank)
        if not isinstance(spec, tf.TensorSpec):
            return value
        array = _as_array(value, what, strings=spec.dtype == tf.string)
        self._check_shape(array.shape, what, "TensorSpec")
        return self._cast(array, what)

    def batch(self, values: Sequence[Any], first: int) -> Any:
        """The arrays of `held` items, as `Dataset.batch` would join them. They are numbered from `first`."""
        is_sparse = isinstance(self._spec, tf.SparseTensorSpec)
        try:
            joined = self._sparse_at_once(values) if is_sparse else self._dense_at_once(values)
            if joined is not None:
                return joined
        except SparsefxError:
            pass  # One by one, the error names its item.
        values = [value.matrix() if isinstance(value, _Row) else value for value in values]
        parts = [self.arrays(value, number) for number, value in enumerate(values, first)]
        shapes = [tuple(part[2]) if is_sparse else part.shape for part in parts]
        for number, shape in enumerate(shapes, first):
            if len(shape) != len(shapes[0]) or (shape != shapes[0] and not is_sparse):
                raise SparsefxValueError(
                    f"{name_path(self._path, f'item {number}')} has the shape {list(map(int, shape))}, and "
                    f"the first of its batch {list(map(int, shapes[0]))}.\n"
                    "  Leave out `batch_size`, and call `padded_batch` on the dataset."
                )
        if not is_sparse:
            return np.stack(parts)
        indices, entries, _ = zip(*parts, strict=True)
        rows = np.repeat(np.arange(len(parts)), list(map(len, entries)))
        shape = np.array([len(parts), *np.max(shapes, axis=0)], np.int64)
        return np.column_stack([rows, np.concatenate(indices)]), np.concatenate(entries), shape

    def _sparse_at_once(self, rows: Sequence[Any]) -> Any:
        """The batch, if all are CSR rows of one width and type, and else None."""
        if self._shape.rank != 1 or {*map(type, rows)} != {_Row}:
            return None
        if len({(row.shape, row.values.dtype) for row in rows}) > 1:
            return None
        lengths, shape = [len(row.indices) for row in rows], rows[0].shape
        axes = [np.repeat(np.arange(len(rows)), lengths), np.concatenate([row.indices for row in rows])]
        values = np.concatenate([row.values for row in rows])
        entries = entries_of(Entries(np.array(axes, np.int64), values, (len(rows), shape[-1])), "")
        self._check_shape(shape[-1:], "", "")
        return entries.axes.T.copy(), self._cast(entries.values, ""), np.array(entries.shape, np.int64)

    def _dense_at_once(self, values: Sequence[Any]) -> Any:
        """The batch, if all are numbers of one type, and else None."""
        if len({*map(type, values)}) > 1 or not isinstance(values[0], int | float | np.number):
            return None
        array = np.array(values)
        self._check_shape((), "", "")
        # Python's integers become floats beside one that needs 64 bits without a sign.
        return self._cast(array, "") if array.dtype == np.array(values[0]).dtype else None

    def _check_shape(self, shape: tuple[int, ...], what: str, spec_class: str) -> None:
        if self._shape.is_compatible_with(shape):
            return
        wanted = self._shape.as_list()
        if len(wanted) == len(shape):
            loose = [size if size == other else None for size, other in zip(wanted, shape, strict=True)]
        else:
            loose = [None, *shape[1:]] if shape else []
        raise SparsefxValueError(
            f"{what} has the shape {list(shape)}, where {wanted} was expected.\n"
            f"  To allow it, give it tf.{spec_class}({loose}, tf.{self._spec.dtype.name}) in "
            "`output_signature`."
        )

    def _cast(self, values: np.ndarray, what: str) -> np.ndarray:
        def refuse(position: int) -> NoReturn:
            raise SparsefxValueError(
                f"{what} holds {values.flat[position]}, which does not fit {self._spec.dtype.name}.\n"
                "  Give it a wider dtype in `output_signature`."
            )

        return cast(values, self._spec.dtype, name_path(self._path, "item"), refuse).copy()


def _as_array(value: Any, what: str, strings: bool = False) -> np.ndarray:
    try:
        # NumPy's own string types drop trailing NUL bytes.
        return np.asarray(plain(value), object if strings else None)
    except ValueError:
        raise SparsefxValueError(
            f"{what} has rows of different lengths.\n  Give it a tf.RaggedTensorSpec in `output_signature`."
        ) from None


def crossing_spec(spec: tf.TypeSpec) -> Any:
    if not isinstance(spec, tf.SparseTensorSpec):
        return spec
    rank = spec.shape.rank
    return (
        tf.TensorSpec([None, rank], tf.int64),
        tf.TensorSpec([None], spec.dtype),
        tf.TensorSpec([rank], tf.int64),
    )


def assembled(spec: tf.TypeSpec, parts: Any) -> Any:
    if not isinstance(spec, tf.SparseTensorSpec):
        return parts
    tensor = tf.SparseTensor(*parts)
    tensor.set_shape(spec.shape)
    return tensor
