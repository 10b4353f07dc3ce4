"""A sample of the raw rows of `train`, in which features that give a label away are looked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefx.components.columns.types import is_gap
from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.giveaways import Cells, relation, sample_size
from sparsefx.components.ops import Cast
from sparsefx.components.records.arrow_rows import read_rows
from sparsefx.components.records.shards import Shard, sidecar_path
from sparsefx.components.steps.artifacts import ARROW
from sparsefx.schemas.layouts import DenseLayout, Layout, TimeLayout
from sparsefx.schemas.manifest import WEIGHT, Giveaway

from .overlap import hash_rows

_SHARDS = 6
_WIDEST = 16
"""A dense feature of more elements, such as an image, is no copy of a label, and is slow to compare."""


def find_giveaways(
    fields: Sequence[AnyFitted], labels: Sequence[str], folder: str, train: Sequence[Shard]
) -> tuple[Giveaway, ...]:
    layouts = {
        f.name: f.layout for f in fields if f.name != WEIGHT and (f.layout.sparse or f.layout.size <= _WIDEST)
    }
    if not (labels := [name for name in labels if name in layouts]):
        return ()
    # Files are often sorted, so the shards come from all over the split.
    shards = [train[index] for index in np.unique(np.linspace(0, len(train) - 1, _SHARDS).astype(int))]
    random, size, parts = np.random.default_rng(0), sample_size(len(layouts)) // len(shards), []
    for shard in shards:
        rows = np.sort(random.permutation(shard.rows)[:size])
        columns = read_rows(sidecar_path(folder, ARROW, shard.path), layouts)
        parts.append(
            {f.name: _cells(f.content(columns[f.name]), rows, f.layout) for f in fields if f.name in layouts}
        )
    sample = {name: _joined([part[name] for part in parts]) for name in layouts}
    return tuple(
        Giveaway(feature=name, label=label, how=how)
        for label in labels
        for name in layouts
        if name not in labels and (how := relation(sample[name], sample[label]))
    )


def _cells(column: Any, rows: np.ndarray, layout: Layout) -> Cells:
    if isinstance(layout, DenseLayout) and layout.columns and layout.dtype == "string":
        column = Cast("float64").batch(np.asarray(column))
    if isinstance(column, pa.Array):
        column = column.take(rows).cast(pa.large_binary())
        return Cells(hash_rows([column]), ~is_gap(column.to_numpy(zero_copy_only=False)))
    keys = hash_rows([column := column[rows]])
    if layout.sparse:
        return Cells(keys, np.diff(column.indptr) > 0)
    filled = (~is_gap(column)).reshape(len(rows), -1).sum(axis=1) > 0
    is_amount = isinstance(layout, DenseLayout) and layout.size == 1
    numbers = np.where(filled, column.reshape(-1), np.nan).astype(float) if is_amount else None
    return Cells(keys, filled, numbers, isinstance(layout, TimeLayout))


def _joined(parts: Sequence[Cells]) -> Cells:
    keys, filled, numbers, are_times = zip(*parts, strict=True)
    amounts = None if numbers[0] is None else np.concatenate(numbers)
    return Cells(np.concatenate(keys), np.concatenate(filled), amounts, are_times[0])
