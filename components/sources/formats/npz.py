"""What `scipy.sparse.save_npz` writes, in any of its layouts, and archives of arrays from `numpy.savez`."""

import contextlib
import zipfile
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np

from sparsefx.components.columns.alignment import align
from sparsefx.components.columns.column import Batch
from sparsefx.components.io.streams import BATCH_ROWS, check_unpacked_size, naming_damage, open_seekable
from sparsefx.components.sources.input_file import InputFile
from sparsefx.components.sources.matrices import BATCH_ENTRIES, check_size, matrix_batch, whole_matrix
from sparsefx.schemas.errors import SparsefxValueError, quote

from . import MATRIX
from .npy import ArrayReader


class _Archive:
    def __init__(self, file: InputFile, stack: contextlib.ExitStack) -> None:
        self.file, self.path, self._stack = file, file.path, stack
        self.opened = stack.enter_context(open_seekable(file.path, for_arrow=False))
        self._zip = stack.enter_context(zipfile.ZipFile(self.opened))
        members = self._zip.infolist()
        if not members or not all(m.filename.endswith(".npy") and not m.flag_bits & 1 for m in members):
            raise SparsefxValueError(f"{self.path} is a zip archive, not an .npz.\n  Unpack it.")
        for member in members:
            check_unpacked_size(self.path, member.file_size)
        self.names = [member.filename.removesuffix(".npy") for member in members]
        self.is_sparse = {"data", "shape"} <= set(self.names) and bool({"format", "indptr"} & set(self.names))

    def refuse(self, problem: str) -> NoReturn:
        raise SparsefxValueError(
            f"{self.path}: {problem}.\n  Save the matrix again with scipy.sparse.save_npz."
        )

    def open(self, name: str, kinds: str = "biufSU", rank: int | None = None) -> ArrayReader:
        if name not in self.names:
            self.refuse(f"the array {quote(name)} is missing")
        member = self._stack.enter_context(self._zip.open(name + ".npy"))
        array = ArrayReader(member, self.path, self.file.options.transpose)
        if array.dtype.kind not in kinds or rank not in (None, len(array.shape)):
            self.refuse(f"the array {quote(name)} holds {array.dtype} in the shape {array.shape}")
        return array


def names(file: InputFile) -> list[str]:
    with contextlib.ExitStack() as stack:
        archive = _Archive(file, stack)
        if archive.is_sparse or archive.names == ["arr_0"]:
            archive.open("data" if archive.is_sparse else "arr_0")
            return [MATRIX]
        return archive.names


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    with contextlib.ExitStack() as stack:
        archive = _Archive(file, stack)
        if archive.is_sparse:
            yield from _sparse(archive)
        elif archive.names == ["arr_0"]:
            yield from archive.open("arr_0").batches(MATRIX)
        else:
            yield from align(
                [(f"{quote(name)} in {file.path}", archive.open(name).batches(name)) for name in names]
            )


def _sparse(archive: _Archive) -> Iterator[Batch]:
    layout = archive.open("format", "SU", 0).take(1).item() if "format" in archive.names else "csr"
    layout = layout.decode("latin-1") if isinstance(layout, bytes) else layout
    sizes = archive.open("shape", "iu", 1)
    if sizes.size != 2:
        archive.refuse(f"the matrix has {sizes.size} axes, not rows and columns")
    rows, width = sizes.take(2).tolist()
    if layout == "csr" and not archive.file.options.transpose:
        check_size(archive.file, (rows, width), None)
        yield from _csr(archive, rows, width)
        return
    import scipy.sparse

    arrays = {name: archive.open(name, "biuf" if name == "data" else "biuSU") for name in archive.names}
    check_size(
        archive.file, (rows, width), max(max(array.size, array.dtype.itemsize) for array in arrays.values())
    )
    archive.opened.seek(0)
    with naming_damage(archive.path, ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
        matrix = scipy.sparse.load_npz(archive.opened)
        # scipy's conversions trust these arrays, and would write outside their memory.
        if hasattr(matrix, "indptr"):
            matrix.check_format()
            if (np.diff(matrix.indptr) < 0).any() or matrix.nnz != arrays["data"].size:
                archive.refuse("its `indptr` does not rise through the entries")
        matrix = matrix.tocoo()
    if layout == "bsr":
        matrix.eliminate_zeros()
    yield from whole_matrix(archive.file, matrix)


def _csr(archive: _Archive, rows: int, width: int) -> Iterator[Batch]:
    """Reads CSR a few rows at a time, so that a matrix in this layout may be larger than memory."""
    pointers, indices = archive.open("indptr", "iu", 1), archive.open("indices", "iu", 1)
    data, done = archive.open("data", "biuf", 1), 0
    if pointers.size != rows + 1 or indices.size != data.size or pointers.take(1)[0]:
        archive.refuse("the lengths of its arrays do not agree")
    for first in range(0, rows, BATCH_ROWS):
        indptr = np.concatenate([[done], pointers.take(min(BATCH_ROWS, rows - first)).astype(np.int64)])
        if indptr.min() < 0 or (np.diff(indptr) < 0).any() or indptr[-1] > indices.size:
            archive.refuse("its `indptr` does not rise within the entries")
        start, done = 0, indptr[-1]
        while start < len(indptr) - 1:
            stop = max(int(np.searchsorted(indptr, indptr[start] + BATCH_ENTRIES, "right")) - 1, start + 1)
            offsets = indptr[start : stop + 1] - indptr[start]
            columns, values = indices.take(int(offsets[-1])), data.take(int(offsets[-1]))
            yield matrix_batch(archive.path, first + start, offsets, columns, values, width)
            start = stop
    if done != indices.size:
        archive.refuse("its `indptr` leaves entries out")
    for array in (pointers, indices, data):
        array.finish()
