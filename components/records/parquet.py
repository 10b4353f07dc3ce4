"""Parquet files beside the shards, and the form that the final rows have in them."""

import hashlib
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparsefx.components.columns.entries import Entries
from sparsefx.components.io import files
from sparsefx.schemas.manifest import Checksum

from .examples import Encodable
from .manifest import PARQUET

GROUP_ROWS, GROUP_BYTES = 32_768, 8 << 20
"""The most rows and bytes in a row group. A shuffle has room for a whole group from each of 64 shards."""

_SHORT_VECTOR = 16


def path_beside(top: str, shard: str) -> str:
    """The path of a shard's Parquet file in the folder `top`."""
    return "/".join([top, *shard.split("/")[-2:]]).removesuffix(".gz") + ".parquet"


def write_beside(folder: str, top: str, shard: str, table: pa.Table, **options: Any) -> dict[str, Checksum]:
    """Writes a shard's Parquet file, and returns its entry for `Shard.beside`."""
    pq.write_table(table, file := pa.BufferOutputStream(), **options)
    files.write_bytes(
        files.join(folder, path := path_beside(top, shard)), data := memoryview(file.getvalue())
    )
    return {path: Checksum(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())}


def write_final_rows(
    folder: str, shard: str, columns: Mapping[str, Encodable], one_hot: Collection[str]
) -> dict[str, Checksum]:
    """Writes what `to_columns` gave as a shard's Parquet file. A `one_hot` column is stored as its ids."""
    arrays, repetitive = {}, []
    for name, column in columns.items():
        if isinstance(column, Entries) and name not in one_hot:
            arrays[name] = _struct(column)
            continue
        dense = _ids(column) if isinstance(column, Entries) else np.asarray(column)
        size = math.prod(dense.shape[1:])
        arrays[name] = _flat(dense) if dense.ndim == 1 else _lists(np.arange(len(dense) + 1) * size, dense)
        # For words and long vectors, a dictionary doubles the time and saves nothing.
        repetitive += [name, f"{name}.list.element"] if size <= _SHORT_VECTOR else []
    table = pa.table(list(arrays.values()), schema=pa.schema(_required(arrays)))
    groups = math.ceil(max(len(table) / GROUP_ROWS, table.get_total_buffer_size() / GROUP_BYTES))
    options = {"compression": "lz4", "write_statistics": False, "store_schema": False}
    rows = math.ceil(len(table) / groups)
    return write_beside(
        folder, PARQUET, shard, table, row_group_size=rows, use_dictionary=repetitive, **options
    )


def _required(arrays: Mapping[str, pa.Array]) -> list[pa.Field]:
    """Fields without nulls, which Parquet writes and reads faster."""
    return [pa.field(name, array.type, nullable=False) for name, array in arrays.items()]


def _flat(values: np.ndarray) -> pa.Array:
    return pa.array(values.reshape(-1), pa.binary() if values.dtype.kind in "OS" else None)


def _lists(offsets: np.ndarray, values: np.ndarray) -> pa.Array:
    (field,) = _required({"element": (items := _flat(values))})
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, pa.list_(field))


def _index_type(size: int) -> type:
    return np.int32 if size <= 2**31 else np.int64


def _ids(column: Entries) -> np.ndarray:
    ids: np.ndarray = np.full(column.shape[0], -1, _index_type(column.shape[1]))
    ids[column.axes[0]] = column.axes[1]
    return ids


def _struct(column: Entries) -> pa.Array:
    offsets, sizes = column.indptr(), column.shape[1:]
    names = ["indices"] if len(sizes) == 1 else [f"indices_{axis}" for axis in range(len(sizes))]
    lists = {
        name: _lists(offsets, axis.astype(_index_type(size)))
        for name, axis, size in zip(names, column.axes[1:], sizes, strict=True)
    }
    lists["values"] = _lists(offsets, column.values)
    return pa.StructArray.from_arrays(list(lists.values()), fields=_required(lists))
