"""A shard's rows as an Arrow file, which the next step reads without parsing protobuf."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.columns.arrays import from_numpy, is_list, sparse_rows, to_numpy, unnest
from sparsefx.components.columns.staging import read_arrow, write_arrow
from sparsefx.schemas.layouts import Layout

from .examples import Encodable


def write_rows(path: str, columns: Mapping[str, Encodable]) -> None:
    write_arrow(path, pa.record_batch({name: _to_arrow(column) for name, column in columns.items()}), "lz4")


def _to_arrow(column: Encodable) -> pa.Array:
    if isinstance(column, scipy.sparse.csr_array):
        return sparse_rows(column.indptr, column.indices, column.data)
    return from_numpy(column) if isinstance(column, np.ndarray) else column


def read_rows(path: str, layouts: Mapping[str, Layout]) -> dict[str, Encodable]:
    rows = read_arrow(path)
    return {name: _from_arrow(rows[name], layout) for name, layout in layouts.items()}


def _from_arrow(values: pa.Array, layout: Layout) -> Encodable:
    if layout.sparse:
        (indptr, indices), (_, data) = map(unnest, values.flatten())
        entries = to_numpy(data), to_numpy(indices), indptr
        return scipy.sparse.csr_array(entries, (len(values), layout.width))
    while is_list(values.type):
        values = values.flatten()
    return (
        values
        if layout.dtype == "string" and not layout.shape
        else to_numpy(values).reshape(-1, *layout.shape)
    )
