"""Comparing an exported model with its original, on sample rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components.columns.entries import entries_of
from sparsefx.components.features.base import Tensors
from sparsefx.schemas.errors import SparsefxValueError

TOLERANCE = 1e-5
"""For a number above 1, a share of it."""


def check_same(batches: Sequence[Tensors], original: Callable[[], Mapping[str, Any]]) -> None:
    if not batches:
        raise SparsefxValueError("`sample` has no rows.\n  Give it some, or leave it out.")
    ours = stacked(batches)
    for name, wanted in original().items():
        rows = _rows_off(ours[name], wanted if scipy.sparse.issparse(wanted) else np.asarray(wanted))
        if len(rows):
            raise SparsefxValueError(
                f"The exported model differs from the original in `{name}`, in {len(rows):,} rows of "
                f"`sample`, first row {rows[0] + 1}. Nothing was written.\n"
                "  A request has one kind of gap, and float64 numbers. Check that row for None and float32."
            )


def stacked(batches: Sequence[Tensors]) -> dict[str, Any]:
    return {name: _stacked([batch[name] for batch in batches]) for name in batches[0]}


def _stacked(tensors: Sequence[Any]) -> Any:
    if isinstance(tensors[0], tf.SparseTensor):
        return scipy.sparse.vstack([entries_of(tensor, "features").to_scipy() for tensor in tensors], "csr")
    values = np.concatenate(tensors)
    return np.vectorize(bytes.decode, [object])(values) if values.dtype == object else values


def _rows_off(ours: Any, theirs: Any) -> np.ndarray:
    if ours.shape != theirs.shape:
        return np.arange(ours.shape[0])
    if scipy.sparse.issparse(ours) or scipy.sparse.issparse(theirs):
        ours, theirs = (scipy.sparse.csr_array(matrix, dtype=np.float64) for matrix in (ours, theirs))
        rows, columns = (ours != theirs).nonzero()
        return np.unique(rows[_differ(ours[rows, columns], theirs[rows, columns])]) if len(rows) else rows
    return np.flatnonzero(_differ(ours, theirs).reshape(len(ours), -1).any(axis=1))


def _differ(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if ours.dtype == object:
        return ours != theirs
    return ~np.isclose(ours, theirs.astype(np.float64), TOLERANCE, TOLERANCE, equal_nan=True)
