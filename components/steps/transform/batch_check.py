"""Refuses a user's function that gives a row a result which depends on more than that row.

Such a row would be stored with one value and served with another.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.records.shards import Shard, read_shard
from sparsefx.schemas.errors import SparsefxValueError, quote

from .application import Application

_SHARDS, _ROWS, _ALONE = 3, 32, 12
"""The shards that are sampled, the rows of each, and how many of all those are also transformed alone."""

_LANES = 16
"""Kernels take this many numbers at once, and round what is left over in another way. After a `floor`, that
could look like a fault, so results are compared only between batches of a multiple of this many rows."""


def refuse_batch_dependence(application: Application, shards: Sequence[Shard]) -> None:
    sample = [
        record
        for shard in _spread(shards, _SHARDS)
        for record in _spread(read_shard(application.source, shard), _ROWS)
    ]
    records = list(itertools.islice(itertools.cycle(sample), -(-len(sample) // _LANES) * _LANES))
    raw = application.parse(records * 2)
    together = _transformed(application, raw)
    if name := _differing(together, _transformed(application, raw), (0, 0), len(records)):
        raise SparsefxValueError(
            f"preprocessing_fn: its output {quote(name)} differs from call to call, so stored and served "
            "values would differ.\n  Draw random numbers in training instead."
        )
    for row in _spread(range(len(sample)), _ALONE):
        _transformed(application, application.parse([records[row]]))
        copies = _transformed(application, application.parse([records[row]] * _LANES))
        for copy in (0, _LANES - 1):
            _refuse_dependent(_differing(together, copies, (row, copy), 1))
    for beside_others in _with_other_neighbours(application, raw, len(records)):
        _refuse_dependent(_differing(together, beside_others, (0, 0), len(records)))


def _transformed(application: Application, raw: Tensors) -> Tensors:
    try:
        return application.graph(raw)
    except tf.errors.OpError:
        raise SparsefxValueError(
            "preprocessing_fn: it fails on rows of `train` once they come in other batches, as they do in "
            "serving.\n  Make it work for any number of rows, and on each row by itself."
        ) from None


def _refuse_dependent(name: str | None) -> None:
    if name:
        raise SparsefxValueError(
            f"preprocessing_fn: a row's {quote(name)} depends on the other rows of its batch, so stored and "
            "served values would differ.\n  Reduce over rows with an analyzer: `tft.max` for "
            "`tf.reduce_max`, and likewise `tft.min`, `tft.mean`, `tft.sum`, `tft.var` or `tft.size`. "
            "Reduce within a row with `axis`."
        )


def _with_other_neighbours(application: Application, raw: Tensors, start: int) -> Iterator[Tensors]:
    """The results where the rows from `start` on have higher values, and lower ones.

    A sample's rows may all be alike, and would then hide that they depend on each other.
    """
    groups = collections.defaultdict(list)
    for feature in application.features:
        groups[raw[feature.name].dtype, bool(feature.ids)].append(feature.name)

    def results(names: list[str], sign: int, are_ids: bool) -> Iterator[Tensors]:
        changed = {name: _shifted(raw[name], start, sign, are_ids) for name in names}
        try:
            yield application.graph({**raw, **changed})
        except tf.errors.OpError:
            # These values are made up, so the graph may refuse one feature's. The others are still tried.
            for half in (names[::2], names[1::2]) if len(names) > 1 else ():
                yield from results(half, sign, are_ids)

    for ((_, are_ids), names), sign in itertools.product(groups.items(), (1, -1)):
        yield from results(names, sign, are_ids)


def _shifted(tensor: Tensor, start: int, sign: int, are_ids: bool) -> Tensor:
    if isinstance(tensor, tf.SparseTensor):
        first = int(np.searchsorted(tensor.indices[:, 0], start))
        return tensor.with_values(_shifted(tensor.values, first, sign, are_ids))
    values = tensor[start:]
    if tensor.dtype == tf.string:
        values = values + " 0" if sign > 0 else tf.zeros_like(values)
    else:
        values += sign * (1 if are_ids else 2 * abs(values) + 1)
    return tf.concat([tensor[:start], values], 0)


def _spread(items: Sequence, count: int) -> list:
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]


def _differing(batch: Tensors, other: Tensors, starts: tuple[int, int], count: int) -> str | None:
    """The first output in which `count` rows of two batches differ, each from its start."""
    return next((name for name in batch if not _same(batch[name], other[name], starts, count)), None)


def _same(batch: Tensor, other: Tensor, starts: tuple[int, int], count: int) -> bool:
    places, values = _rows(batch, starts[0], count)
    other_places, other_values = _rows(other, starts[1], count)
    if not np.array_equal(places, other_places) or values.shape != other_values.shape:
        return False
    if values.dtype.kind != "f":
        return np.array_equal(values, other_values)
    # Kernels add in another order for another batch size, and the error follows the largest terms.
    everything = np.asarray(batch.values if isinstance(batch, tf.SparseTensor) else batch)
    noise = 1e-5 * np.abs(everything[np.isfinite(everything)]).max(initial=0)
    return np.allclose(values, other_values, rtol=1e-4, atol=noise, equal_nan=True)


def _rows(batch: Tensor, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Some rows' indices, if they are sparse, and their values."""
    if not isinstance(batch, tf.SparseTensor):
        return np.zeros(0), np.asarray(batch[start : start + count])
    ordered = tf.sparse.reorder(batch)
    indices, values = np.array(ordered.indices), np.asarray(ordered.values)
    indices[:, 0] -= start
    chosen = (indices[:, 0] >= 0) & (indices[:, 0] < count)
    return indices[chosen], values[chosen]
