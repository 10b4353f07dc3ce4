"""Columns in memory, written down as files so that every step can treat them as any other source."""

import hashlib
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.io import files
from sparsefx.components.io.paths import TABLE, expand
from sparsefx.components.io.streams import BATCH_ROWS, batch_bytes
from sparsefx.schemas.containers import is_tensorflow, one_chunk, plain_with_nulls, table_columns
from sparsefx.schemas.errors import SparsefxError, SparsefxTypeError, SparsefxValueError, quote

from .arrays import from_numpy, from_python, sparse_rows
from .staging import UNTYPED, WORKING_FOLDER


def write_columns(
    columns: Mapping[str, Any], folder: str, of_table: Collection[str] | None = None
) -> dict[str, list[str]]:
    """Writes the columns into `folder`, and returns them as a source. Of a `table`, only `of_table` is kept.

    Each file is named by its content, so equal data gives equal paths.
    """
    source, counts = {}, {}
    for name, data in columns.items():
        if isinstance(data, str | os.PathLike):
            source[name] = expand(os.fspath(data))
            continue
        table = _table(data, of_table) if name == TABLE else _with_fields({name: _convert(name, data)})
        source[name], counts[name] = [_write(table, os.fspath(folder))], len(table)
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{quote(name)} has {count:,}" for name, count in counts.items())
        raise SparsefxValueError(
            f"the columns differ in their number of rows: {listed}.\n  Rows match by position."
        )
    return source


def _write(table: pa.Table, folder: str) -> str:
    step = int(np.clip(batch_bytes(table.num_columns) * len(table) // max(table.nbytes, 1), 1, BATCH_ROWS))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=step)
    content = sink.getvalue()
    digest = hashlib.sha256(content).hexdigest()
    path = files.join(folder if files.is_url(folder) else os.path.abspath(folder), f"{digest[:32]}.arrow")
    if not files.exists(path) or files.checksum(path) != digest:
        files.write_bytes(path, content)
    return path


def _with_fields(columns: dict[str, tuple[pa.Array, bool]]) -> pa.Table:
    fields = [
        pa.field(name, a.type, metadata=UNTYPED if untyped else None)
        for name, (a, untyped) in columns.items()
    ]
    schema = pa.schema(fields, {WORKING_FOLDER: os.getcwdb()})
    return pa.table([array for array, _ in columns.values()], schema=schema)


def _table(data: Any, names: Collection[str] | None) -> pa.Table:
    if (items := table_columns(data)) is None:
        raise SparsefxTypeError(f"`table` is a {type(data).__name__}.\n  Pass a DataFrame or an Arrow table.")
    columns = {}
    for key, values in items:
        name = str(key)
        if names is not None and name not in names:
            continue
        if name in columns:
            raise SparsefxValueError(f"`table` has two columns named {quote(name)}.\n  Rename one of them.")
        try:
            columns[name] = _convert(name, values)
        except SparsefxTypeError:
            # The reader refuses this type, so the column is an error only if a feature uses it.
            columns[name] = pa.nulls(len(values), pa.struct({"Python objects": pa.bool_()})), False
    return _with_fields(columns)


def _convert(name: str, data: Any) -> tuple[pa.Array, bool]:
    """A column as an Arrow array, and whether it is untyped."""
    try:
        return _arrow(name, _from_tensorflow(data))
    except SparsefxError:
        raise
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise SparsefxTypeError(
            f"column {quote(name)} cannot be stored: {quote(error, 120)}.\n"
            "  Pass strings, real numbers, lists of them, or a sparse matrix."
        ) from None


def _from_tensorflow(data: Any) -> Any:
    if is_tensorflow(data, "SparseTensor"):
        shape, places = data.dense_shape.numpy().tolist(), data.indices.numpy()
        if len(shape) == 1:
            shape, places = [1, *shape], np.insert(places, 0, 0, axis=1)
        return scipy.sparse.coo_array((data.values.numpy(), tuple(places.T)), shape=tuple(shape))
    if is_tensorflow(data, "RaggedTensor"):
        return data.to_list()
    return data.numpy() if is_tensorflow(data, "Tensor", "Variable") else data


def _arrow(name: str, data: Any) -> tuple[pa.Array, bool]:
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return pa.concat_arrays([one_chunk(data)]), False
    data = plain_with_nulls(data)
    if scipy.sparse.issparse(data):
        return _matrix(name, data), False
    if isinstance(data, np.ndarray) and data.ndim:
        return from_numpy(np.asarray(data)), False
    if not isinstance(data, list | tuple | range):
        raise SparsefxTypeError(
            f"column {quote(name)} is a {type(data).__name__}.\n"
            "  Pass a list, an array, a Series or a sparse matrix."
        )
    return _rows(name, list(data))


def _rows(name: str, rows: list[Any]) -> tuple[pa.Array, bool]:
    if rows and not isinstance(rows[0], str | bytes | int | float | list):
        rows = [os.fspath(row) if isinstance(row, os.PathLike) else _from_tensorflow(row) for row in rows]
        if scipy.sparse.issparse(rows[0]):
            matrices = [row.reshape(1, -1) if getattr(row, "ndim", 0) == 1 else row for row in rows]
            if any(getattr(matrix, "shape", ()) != (1, matrices[0].shape[1]) for matrix in matrices):
                raise SparsefxValueError(
                    f"column {quote(name)} is a list of unlike rows.\n  Make each 1 × width."
                )
            return _matrix(name, scipy.sparse.vstack(matrices)), False
        if all(
            isinstance(row, np.ndarray) and row.shape == rows[0].shape and row.dtype != object for row in rows
        ):
            return from_numpy(np.stack(rows)), False
    return from_python(rows)


def _matrix(name: str, matrix: Any) -> pa.Array:
    if matrix.ndim != 2:
        raise SparsefxValueError(
            f"column {quote(name)} has shape {matrix.shape}.\n  Reshape it to rows × width."
        )
    csr = matrix.tocsr()
    rows = sparse_rows(csr.indptr, csr.indices[: csr.nnz], csr.data[: csr.nnz])
    size = pa.array(np.full(len(rows), csr.shape[1], np.int64))
    return pa.StructArray.from_arrays([*rows.flatten(), size], ["indices", "values", "size"])
