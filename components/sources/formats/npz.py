"""What `scipy.sparse.save_npz` writes, in any of its layouts, and archives of arrays from `numpy.savez`."""

import contextlib
import zipfile
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np

from sparsefx.components.columns.alignment import align
from sparsefx.components.columns.column import Batch
from sparsefx.components.io.streams import BATCH_ROWS, check_unpacked_size, open_seekable
from sparsefx.components.sources.entries import (
    BATCH_ENTRIES,
    Entries,
    check_shape,
    matrix_batch,
    rows_of_entries,
)
from sparsefx.components.sources.options import ReadOptions
from sparsefx.schemas.errors import SparsefxValueError, quote

from .npy import MATRIX, ArrayReader


class _Archive:
    def __init__(self, path: str, stack: contextlib.ExitStack) -> None:
        self.path, self._stack = path, stack
        self._zip = stack.enter_context(zipfile.ZipFile(stack.enter_context(open_seekable(path))))
        members = self._zip.infolist()
        if not members or not all(m.filename.endswith(".npy") and not m.flag_bits & 1 for m in members):
            raise SparsefxValueError(
                f"{path} is a zip archive or a workbook, not an .npz.\n  Unpack it, or save the sheet as CSV."
            )
        for member in members:
            check_unpacked_size(path, member.file_size)
        self.names = [member.filename.removesuffix(".npy") for member in members]
        self.is_sparse = {"data", "shape"} <= set(self.names) and bool({"format", "indptr"} & set(self.names))

    def refuse(self, problem: str) -> NoReturn:
        raise SparsefxValueError(
            f"{self.path}: {problem}.\n  Save the matrix again with scipy.sparse.save_npz."
        )

    def open(self, name: str, kinds: str = "biufSU", rank: int | None = None) -> ArrayReader:
        if name not in self.names:
            self.refuse(f"the array {quote(name)} is missing")
        array = ArrayReader(self._stack.enter_context(self._zip.open(name + ".npy")), self.path)
        if array.dtype.kind not in kinds or rank not in (None, len(array.shape)):
            self.refuse(f"the array {quote(name)} holds {array.dtype} in the shape {array.shape}")
        return array


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    with contextlib.ExitStack() as stack:
        archive = _Archive(path, stack)
        if archive.is_sparse or archive.names == ["arr_0"]:
            archive.open("data" if archive.is_sparse else "arr_0")
            return [MATRIX]
        return archive.names


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    with contextlib.ExitStack() as stack:
        archive = _Archive(path, stack)
        if archive.is_sparse:
            yield from _sparse(archive)
        elif archive.names == ["arr_0"]:
            yield from archive.open("arr_0").batches(MATRIX)
        else:
            yield from align(
                [(f"{quote(name)} in {path}", archive.open(name).batches(name)) for name in names]
            )


def _sparse(archive: _Archive) -> Iterator[Batch]:
    layout = archive.open("format", "SU", 0).take(1).item() if "format" in archive.names else "csr"
    layout = layout.decode("latin-1") if isinstance(layout, bytes) else layout
    sizes = archive.open("shape", "iu", 1)
    if sizes.size != 2:
        archive.refuse(f"the matrix has {sizes.size} axes, not rows and columns")
    rows, width = sizes.take(2).tolist()
    check_shape(archive.path, rows, width)
    if layout == "csr":
        for start, indptr, indices, values in _compressed(archive, rows):
            yield matrix_batch(archive.path, start, indptr, indices, values, width)
        return
    if layout not in _ENTRIES:
        archive.refuse(f"{quote(layout)} is not one of scipy's layouts")
    entries = _ENTRIES[layout](archive, rows, width)
    yield from rows_of_entries(archive.path, entries, (rows, width), archive.open("data", "biuf").dtype)


def _compressed(
    archive: _Archive, lines: int, rank: int = 1
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """A few of CSR's rows or CSC's columns at a time: the first one's number, and their three arrays."""
    pointers, indices = archive.open("indptr", "iu", 1), archive.open("indices", "iu", 1)
    data = archive.open("data", "biuf", rank)
    if pointers.size != lines + 1 or indices.size != data.shape[0] or pointers.take(1)[0]:
        archive.refuse("the lengths of its arrays do not agree")
    each, done = max(data.size // max(indices.size, 1), 1), 0
    for first in range(0, lines, BATCH_ROWS):
        indptr = np.concatenate([[done], pointers.take(min(BATCH_ROWS, lines - first)).astype(np.int64)])
        if indptr.min() < 0 or (np.diff(indptr) < 0).any() or indptr[-1] > indices.size:
            archive.refuse("its `indptr` does not rise within the entries")
        start, done = 0, indptr[-1]
        while start < len(indptr) - 1:
            stop = max(
                int(np.searchsorted(indptr, indptr[start] + BATCH_ENTRIES // each, "right")) - 1, start + 1
            )
            count = int(indptr[stop] - indptr[start])
            yield (
                first + start,
                indptr[start : stop + 1] - indptr[start],
                indices.take(count),
                data.take(count * each),
            )
            start = stop
    if done != indices.size:
        archive.refuse("its `indptr` leaves entries out")
    for array in (pointers, indices, data):
        array.finish()


def _lines(start: int, indptr: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(start, start + len(indptr) - 1), np.diff(indptr))


def _csc(archive: _Archive, rows: int, width: int) -> Iterator[Entries]:
    for start, indptr, indices, values in _compressed(archive, width):
        yield indices, _lines(start, indptr), values


def _bsr(archive: _Archive, rows: int, width: int) -> Iterator[Entries]:
    _, high, wide = archive.open("data", rank=3).shape
    if not high or not wide or rows % high:
        archive.refuse("its blocks do not fit its shape")
    for start, indptr, indices, values in _compressed(archive, rows // high, rank=3):
        block, inside = np.divmod(np.flatnonzero(values), high * wide)
        columns = indices.astype(np.int64)[block] * wide + inside % wide
        yield _lines(start, indptr)[block] * high + inside // wide, columns, values[values != 0]


def _coo(archive: _Archive, rows: int, width: int) -> Iterator[Entries]:
    arrays = [archive.open("row", "iu", 1), archive.open("col", "iu", 1), archive.open("data", "biuf", 1)]
    total = arrays[0].size
    if any(array.size != total for array in arrays):
        archive.refuse("the lengths of its arrays do not agree")
    for start in range(0, total, BATCH_ENTRIES):
        row, column, values = (array.take(min(BATCH_ENTRIES, total - start)) for array in arrays)
        yield row, column, values
    for array in arrays:
        array.finish()


def _dia(archive: _Archive, rows: int, width: int) -> Iterator[Entries]:
    offsets, data = archive.open("offsets", "i", 1), archive.open("data", "biuf", 2)
    if offsets.size != data.shape[0]:
        archive.refuse("the lengths of its arrays do not agree")
    for block in data.blocks():
        diagonal, column = np.nonzero(block)
        row = column - offsets.take(len(block))[diagonal]
        inside = (row >= 0) & (row < rows) & (column < width)
        yield row[inside], column[inside], block[diagonal, column][inside]


_ENTRIES = {"csc": _csc, "bsr": _bsr, "coo": _coo, "dia": _dia}
