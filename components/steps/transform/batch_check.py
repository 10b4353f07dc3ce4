"""Warns where a user's function gives a row a result that depends on more than that row."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from sparsefx.components.features.base import Tensor
from sparsefx.components.records.shards import Shard, read_shard
from sparsefx.schemas.errors import quote, warn

from .application import Application

_SHARDS, _ROWS, _ALONE = 3, 32, 12
"""The shards that are sampled, the rows of each, and how many of all those are also transformed alone."""


def warn_of_batch_dependence(application: Application, shards: Sequence[Shard]) -> None:
    records = [
        record
        for shard in _spread(shards, _SHARDS)
        for record in _spread(read_shard(application.source, shard), _ROWS)
    ]
    try:
        together, again = (application.graph(application.parse(records)) for _ in range(2))
        rows = _spread(range(len(records)), _ALONE)
        alone = {row: application.graph(application.parse([records[row]])) for row in rows}
    except tf.errors.OpError:
        warn(
            "preprocessing_fn: it fails on rows of `train` once they come in other batches, as they do in "
            "serving. Make it work on each row by itself."
        )
        return
    for name, tensor in together.items():
        if not all(_same(tensor, row, again[name], row) for row in rows):
            warn(
                f"preprocessing_fn: its output {quote(name)} differs from call to call, so stored and served "
                "values differ. Draw random numbers in training instead."
            )
        elif not all(_same(tensor, row, alone[row][name], 0) for row in rows):
            warn(
                f"preprocessing_fn: a row's {quote(name)} depends on the other rows of its batch, so stored "
                "and served values differ. Reduce over rows with an analyzer, such as `tft.max`, and within "
                "a row with `axis`."
            )


def _spread(items: Sequence, count: int) -> list:
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]


def _same(batch: Tensor, row: int, other: Tensor, other_row: int) -> bool:
    (places, values), (other_places, other_values) = _row(batch, row), _row(other, other_row)
    if not np.array_equal(places, other_places) or values.shape != other_values.shape:
        return False
    if values.dtype.kind != "f":
        return np.array_equal(values, other_values)
    # Kernels add in another order for another batch size, and the error follows the largest terms.
    everything = np.asarray(batch.values if isinstance(batch, tf.SparseTensor) else batch)
    noise = 1e-5 * np.abs(everything[np.isfinite(everything)]).max(initial=0)
    return np.allclose(values, other_values, rtol=1e-4, atol=noise, equal_nan=True)


def _row(batch: Tensor, row: int) -> tuple[np.ndarray, np.ndarray]:
    """A row's indices, if it is sparse, and its values."""
    if not isinstance(batch, tf.SparseTensor):
        return np.zeros(0), np.asarray(batch[row : row + 1])
    ordered = tf.sparse.reorder(batch)
    indices, values = np.asarray(ordered.indices), np.asarray(ordered.values)
    return indices[indices[:, 0] == row, 1:], values[indices[:, 0] == row]
