"""The input columns that ExampleGen keeps beside each shard, by which later steps group its rows."""

import numpy as np

from sparsefx.components.columns.categories import distinct_values, is_listed
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.staging import as_batch, read_arrow
from sparsefx.components.io import files
from sparsefx.components.ops import Tidy
from sparsefx.components.records.shards import Shard, sidecar_path
from sparsefx.schemas.errors import SparsefxValueError, quote

from .artifacts import GROUPS


def group_column(folder: str, shard: Shard, name: str) -> Column:
    path = sidecar_path(folder, GROUPS, shard.path)
    batch = as_batch(read_arrow(path)) if files.exists(path) else {}
    if name not in batch:
        raise SparsefxValueError(
            f"The column {quote(name)} was not kept with the examples.\n"
            "  Give every component the same config."
        )
    return batch[name]


def group_rows(folder: str, shard: Shard, name: str) -> tuple[list[str], np.ndarray]:
    """The distinct values of a column in one shard, and each row's position among them."""
    column = group_column(folder, shard, name)
    if is_listed(column) or column.is_sparse:
        column.fail(
            0, "holds several values a row, and rows are grouped by it.", "Name a column of single values."
        )
    values, ids = distinct_values(column, respell=Tidy().batch)
    if ids.min(initial=0) < 0:
        column.fail(
            int(ids.argmin()), "is empty, and rows are grouped by it.", "Give the row a value, or remove it."
        )
    return values.to_pylist(), ids
