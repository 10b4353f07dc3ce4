"""What the formats of sparse matrices share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefx.components import limits
from sparsefx.components.columns.arrays import numbered, sparse_rows
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.io.streams import BATCH_BYTES, BATCH_ROWS
from sparsefx.schemas.errors import SparsefxValueError

from .formats import MATRIX
from .input_file import InputFile

BATCH_ENTRIES = BATCH_BYTES // 16


def check_size(file: InputFile, shape: tuple[int, int], entries: int | None) -> None:
    """Refuses a size past the limits, which a few bytes can declare. `entries` is None if it streams."""
    rows, width = shape[::-1] if file.options.transpose else shape
    limit = limits.MATRIX_ROWS if entries is None else limits.WHOLE_MATRIX_ENTRIES
    if not (0 <= rows <= limit and 0 <= width < 1 << 63 and (entries or 0) <= limit):
        raise SparsefxValueError(
            f"{file.path} declares {rows:,} × {width:,}{f' with {entries:,} entries' if entries else ''}, "
            f"past the limit of {limit:,} rows or entries.\n"
            "  Save it as several files, or with scipy.sparse.save_npz as CSR, which is read in pieces."
        )


def matrix_batch(
    path: str, start: int, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int
) -> Batch:
    rows = sparse_rows(indptr, indices, values)
    return {MATRIX: Column(MATRIX, rows, path, numbered(start, len(rows)), width=width)}


def whole_matrix(file: InputFile, matrix: Any) -> Iterator[Batch]:
    """The rows of a scipy matrix in any layout."""
    import scipy.sparse

    coo = scipy.sparse.coo_array(matrix.T if file.options.transpose else matrix)
    # Duplicates are summed, which a narrow type could not hold.
    if not coo.has_canonical_format and coo.dtype.itemsize < 8:
        coo.data = coo.data.astype(np.float64 if coo.dtype.kind == "f" else np.int64)
    csr, (rows, width) = coo.tocsr(), coo.shape
    step = int(np.clip(BATCH_ENTRIES * rows // max(coo.nnz, 1), 1, BATCH_ROWS))
    for start in range(0, rows, step):
        indptr = csr.indptr[start : start + step + 1]
        entries = slice(indptr[0], indptr[-1])
        yield matrix_batch(
            file.path, start, indptr - indptr[0], csr.indices[entries], csr.data[entries], width
        )
