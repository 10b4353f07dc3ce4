"""Sparse data of any rank: coordinates in row-major order, each of them once."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sparsefx.components.lazy import tf
from sparsefx.schemas.containers import is_pandas, is_row_list, is_tensorflow, omits_zeros
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError

from .arrays import entry_rows, offsets_of

_TF_SPARSE = ("SparseTensor", "compat.v1.SparseTensorValue")


@dataclasses.dataclass(frozen=True)
class Entries:
    """A sparse array as coordinates and values. They may be views of a caller's, so never write to them."""

    axes: np.ndarray
    """The coordinates, as int64 `[rank, entries]`."""
    values: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of_dense(cls, array: np.ndarray) -> "Entries":
        stored = array != 0
        return cls(np.argwhere(stored).T, array[stored], array.shape)

    def indptr(self) -> np.ndarray:
        """Where each row's entries start, and where the last row's end."""
        return offsets_of(np.bincount(self.axes[0], minlength=self.shape[0]))

    def only_row(self) -> "Entries":
        """Drops a first axis of size 1."""
        return Entries(self.axes[1:], self.values, self.shape[1:])

    def to_tensor(self) -> Any:
        return tf.SparseTensor(self.axes.T, tf.constant(self.values), np.array(self.shape, np.int64))

    def to_scipy(self) -> Any:
        if len(self.shape) != 2:
            return scipy.sparse.coo_array((self.values, tuple(self.axes)), self.shape, copy=True)
        return scipy.sparse.csr_matrix((self.values, self.axes[1], self.indptr()), self.shape, copy=True)

    def canonical(self, what: str) -> "Entries":
        """The entries sorted, and with duplicates summed. `what` names the data in an error."""
        axes, values = self.axes, self.values
        if len(values) < 2:
            return self
        if self.shape and math.prod(self.shape) < 2**63:
            keys = np.ravel_multi_index(tuple(axes), self.shape)
            if (keys[1:] > keys[:-1]).all():
                return self
            order = np.argsort(keys, kind="stable")
        else:
            order = np.lexsort(axes[::-1]) if self.shape else np.arange(len(values))
        axes, values = axes.take(order, axis=1), values[order]
        starts = np.flatnonzero(np.concatenate([[True], (axes[:, 1:] != axes[:, :-1]).any(axis=0)]))
        if len(starts) == len(values):
            return Entries(axes, values, self.shape)
        if values.dtype == object:
            raise SparsefxValueError(f"{what} has two strings at one index.\n  Keep one of them.")
        summed = np.add.reduceat(values, starts, dtype=values.dtype)
        return Entries(axes.take(starts, axis=1), summed, self.shape)


def is_sparse(value: Any) -> bool:
    """Whether it is a scipy matrix, a SparseTensor, or a DataFrame of numbers with a sparse column."""
    if is_pandas(value, "DataFrame"):
        sparse = any(is_pandas(dtype, "SparseDtype") for dtype in value.dtypes)
        return sparse and all(dtype.kind in "biuf" for dtype in value.dtypes)
    return isinstance(value, Entries) or scipy.sparse.issparse(value) or is_tensorflow(value, *_TF_SPARSE)


def is_sparse_list(value: Any) -> bool:
    """Whether it is a list, or a column of objects, that starts with something sparse."""
    return is_row_list(value) and len(value) > 0 and holds_sparse(next(iter(value)))


def holds_sparse(value: Any) -> bool:
    """Whether `entries_of` takes it."""
    return is_sparse(value) or is_sparse_list(value)


def is_one_row(value: Any) -> bool:
    """Whether it is a 1×V scipy matrix, which is how scipy spells a row."""
    return scipy.sparse.issparse(value) and value.ndim == 2 and value.shape[0] == 1


def name_row(row: int) -> str:
    return f"row {row + 1} (index {row})"


def entries_of(value: Any, what: str) -> Entries:
    """Something sparse, or a list of such things, checked and canonical. `what` names it in an error."""
    if is_sparse_list(value):
        return stack(list(value), what)[0]
    entries = _as_stored(value, what)
    check_bounds(entries.axes, np.array(entries.shape, np.int64)[:, None], what)
    return entries.canonical(what)


def stack(items: Sequence[Any], what: str) -> tuple[Entries, np.ndarray]:
    """The items along a new first axis, in the shape that holds them all; and each item's own shape."""
    parts = [_as_stored(item, what, row) for row, item in enumerate(items)]
    if all(map(is_one_row, items)):
        parts = [part.only_row() for part in parts]
    forms = [(len(part.shape), part.values.dtype == object) for part in parts]
    if row := next((row for row, form in enumerate(forms) if form != forms[0]), None):
        raise SparsefxValueError(
            f"{what}, {name_row(row)}: {parts[row].values.dtype} {list(parts[row].shape)} cannot stand "
            f"with the first row's {parts[0].values.dtype} {list(parts[0].shape)}.\n"
            "  Give all rows one rank and one type."
        )
    shapes = np.array([part.shape for part in parts], np.int64)
    rows = np.repeat(np.arange(len(parts)), [len(part.values) for part in parts])
    axes = np.vstack([rows, np.concatenate([part.axes for part in parts], axis=1)])
    check_bounds(axes, np.vstack([rows + 1, shapes[rows].T]), what)
    # An empty row is often made with a default dtype, which must not widen the others.
    values = np.concatenate([part.values for part in parts if len(part.values)] or [parts[0].values])
    return Entries(axes, values, (len(parts), *shapes.max(axis=0).tolist())).canonical(what), shapes


def check_bounds(axes: np.ndarray, sizes: np.ndarray, what: str) -> None:
    """Refuses an index outside its axis. `sizes` is `[rank, 1]`, or has a shape for each entry."""
    if (outside := (axes < 0) | (axes >= sizes)).any():
        entry, axis = np.argwhere(outside.T)[0]
        raise SparsefxValueError(
            f"{what}, {name_row(axes[0, entry])}: the index {axes[axis, entry]} is outside an axis of size "
            f"{np.broadcast_to(sizes, axes.shape)[axis, entry]}.\n  Keep indices inside the shape."
        )


def _as_stored(value: Any, what: str, row: int | None = None) -> Entries:
    if isinstance(value, Entries):
        return value
    if scipy.sparse.issparse(value):
        return _of_scipy(value)
    if is_tensorflow(value, *_TF_SPARSE):
        shape, values = tuple(np.asarray(value.dense_shape).tolist()), np.asarray(value.values)
        axes = np.asarray(value.indices, np.int64).reshape(len(values), len(shape)).T
        return Entries(axes, values.astype(object) if values.dtype.kind in "SU" else values, shape)
    if is_sparse_list(value):
        return stack(list(value), what)[0]
    if is_sparse(value):
        return _of_frame(value)
    where = what if row is None else f"{what}, {name_row(row)},"
    raise SparsefxTypeError(
        f"{where} is a {type(value).__name__}, which is not sparse.\n"
        "  Pass a scipy matrix or a SparseTensor. A list holds rows of one kind; a tuple may mix them."
    )


def _of_scipy(matrix: Any) -> Entries:
    shape = tuple(map(int, matrix.shape))
    if matrix.format not in ("csr", "csc") or matrix.ndim != 2:
        listed = matrix.tocoo(copy=False)
        return Entries(np.array(listed.coords, np.int64), listed.data, shape)
    # `tocoo` costs more on a single row, and names no row for an index past the width.
    count = matrix.indptr[-1]
    axes = [entry_rows(matrix.indptr), matrix.indices[:count]]
    return Entries(
        np.array(axes if matrix.format == "csr" else axes[::-1], np.int64), matrix.data[:count], shape
    )


def _of_frame(frame: Any) -> Entries:
    rows, values = [], []
    for _, series in frame.items():
        if omits_zeros(series.dtype):
            rows.append(series.array.sp_index.to_int_index().indices)
            values.append(series.array.sp_values)
        else:
            column = series.to_numpy()
            rows.append(np.flatnonzero(column))
            values.append(column[rows[-1]])
    columns = np.repeat(np.arange(len(rows)), [len(column_rows) for column_rows in rows])
    return Entries(np.array([np.concatenate(rows), columns], np.int64), np.concatenate(values), frame.shape)
