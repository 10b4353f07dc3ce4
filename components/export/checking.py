"""Comparing an exported model with its original, on sample rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.entries import entries_of
from sparsefx.components.lazy import Tensors
from sparsefx.schemas.errors import SparsefxValueError

from .exported import ExportedModel
from .signatures import as_padded

TOLERANCE = 1e-5
"""How far two outputs may differ. It is absolute for small numbers, and relative for large ones."""


def check_sample(exported: ExportedModel, sample: Any) -> tuple[list[Batch], list[Tensors]]:
    """The batches of `sample` and `predict`'s outputs for them. `serving_default` must give the same."""
    with exported.rows_of(sample) as rows:
        answered = list(exported.answer(rows))
    if not answered:
        raise SparsefxValueError("`sample` has no rows.\n  Give it some, or leave it out.")
    for batch, outputs in answered:
        served = stacked([exported.serve(batch)])
        for name, wanted in stacked([as_padded(outputs)]).items():
            if len(rows_off := _rows_off(served[name], wanted)):
                place = next(iter(batch.values())).where(rows_off[0])
                raise SparsefxValueError(
                    f"{place}: `serving_default` gives another `{name}` than `predict` does.\n"
                    "  A request has each column in one type. Spell the row's cells as the fitted data did."
                )
    return [batch for batch, _ in answered], [outputs for _, outputs in answered]


def first_difference(
    batches: Sequence[Tensors], original: Sequence[Mapping[str, Any]]
) -> tuple[str, np.ndarray] | None:
    """The name of the first output that differs from the original's, and the rows in which it does."""
    ours = stacked(batches)
    differences = ((name, _rows_off(ours[name], wanted)) for name, wanted in stacked(original).items())
    return next(((name, rows) for name, rows in differences if len(rows)), None)


def check_same(batches: Sequence[Tensors], original: Sequence[Mapping[str, Any]]) -> None:
    if difference := first_difference(batches, original):
        name, rows = difference
        raise SparsefxValueError(
            f"The exported model differs from the original in `{name}`, in {len(rows):,} rows of "
            f"`sample`, first row {rows[0] + 1}. Nothing was written.\n"
            "  A request has one kind of gap, and float64 numbers. Check that row for None and float32."
        )


def stacked(batches: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: _stacked([batch[name] for batch in batches]) for name in batches[0]}


def _stacked(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], tf.SparseTensor):
        parts = [entries_of(tensor, "features").to_scipy() for tensor in parts]
    return scipy.sparse.vstack(parts, "csr") if scipy.sparse.issparse(parts[0]) else np.concatenate(parts)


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
