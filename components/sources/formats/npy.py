"""NumPy's .npy, read a few rows at a time and never unpickled."""

import math
import shutil
import tempfile
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from sparsefx.components import limits
from sparsefx.components.columns.arrays import MAX_AXES, from_numpy, numbered
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.io.streams import BATCH_BYTES, BATCH_ROWS, check_unpacked_size, open_unpacked
from sparsefx.components.sources.input_file import InputFile
from sparsefx.schemas.errors import SparsefxValueError, quote

from . import MATRIX


class ArrayReader:
    """The array in a stream of the .npy format."""

    def __init__(self, stream: IO[bytes], path: str, transpose: bool | None = None) -> None:
        self._stream, self._path = stream, path
        try:
            npy = np.lib.format
            read = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
            with warnings.catch_warnings(action="ignore"):
                self.shape, self._fortran, self.dtype = read(stream)
        except (ValueError, SyntaxError, TypeError, tokenize.TokenError):
            raise SparsefxValueError(
                f"{path} is not a NumPy array, or is damaged.\n  Save it again."
            ) from None
        if self.dtype.hasobject:
            raise SparsefxValueError(
                f"{path} holds pickled objects, which could run code when they are opened.\n"
                "  Save a sparse matrix with scipy.sparse.save_npz, strings with numpy.save(path, "
                "array.astype(str)), "
                "and lists of unequal length with DataFrame.to_parquet."
            )
        if (
            self.dtype.kind not in "biufSU"
            or not self.dtype.itemsize
            or min(self.shape, default=0) < 0
            or len(self.shape) > MAX_AXES
        ):
            raise SparsefxValueError(
                f"{path} holds {quote(self.dtype)} in the shape {self.shape}.\n"
                "  Save real numbers or strings."
            )
        if transpose and len(self.shape) == 2:
            self.shape, self._fortran = self.shape[::-1], not self._fortran
        self.size = math.prod(self.shape)
        check_unpacked_size(path, math.prod(max(size, 1) for size in self.shape) * self.dtype.itemsize)
        self._check_row(self.dtype.itemsize)

    def _check_row(self, size: int) -> None:
        if size > 2 * limits.CELL_BYTES:
            raise SparsefxValueError(
                f"{self._path}: one row takes {size:,} bytes, more than the limit of "
                f"{2 * limits.CELL_BYTES:,}.\n"
                "  Put the rows on the first axis, or save a sparse matrix."
            )

    def take(self, count: int) -> np.ndarray:
        """The next items, in the order in which they are stored."""
        self._check_row(count * self.dtype.itemsize)
        data = self._stream.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise EOFError("the array is cut short")
        return self._checked(np.frombuffer(data, self.dtype))

    def _checked(self, items: np.ndarray) -> np.ndarray:
        if self.dtype.kind == "U" and (items.view(self.dtype.byteorder + "u4") > 0x10FFFF).any():
            raise UnicodeError("a string holds no Unicode character")
        return items != 0 if self.dtype.kind == "b" else items

    def finish(self) -> None:
        """Reads to the end, which is where an archive's checksum is tested."""
        if self._stream.read(1):
            raise SparsefxValueError(f"{self._path} goes on after its array.\n  Save one array to a file.")

    def blocks(self) -> Iterator[np.ndarray]:
        """The rows, in blocks."""
        if not self.shape:
            raise SparsefxValueError(
                f"{self._path} holds one value, not rows.\n  Save an array with an axis."
            )
        rows, each = self.shape[0], math.prod(self.shape[1:])
        self._check_row(math.prod(max(size, 1) for size in self.shape[1:]) * self.dtype.itemsize)
        step = min(max(BATCH_BYTES // max(each * self.dtype.itemsize, 1), 1), BATCH_ROWS)
        if self._fortran and self.size:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(self._stream, copy)
                copy.flush()
                if copy.tell() != self.size * self.dtype.itemsize:
                    raise EOFError("the array has the wrong length")
                whole = np.memmap(copy, self.dtype, "r", shape=self.shape, order="F")
                for start in range(0, rows, step):
                    yield self._checked(np.array(whole[start : start + step], order="C"))
            return
        for start in range(0, rows, step):
            count = min(step, rows - start)
            yield self.take(count * each).reshape(count, *self.shape[1:])
        self.finish()

    def batches(self, name: str) -> Iterator[Batch]:
        done = 0
        for block in self.blocks():
            yield {name: Column(name, from_numpy(block), self._path, numbered(done, len(block)))}
            done += len(block)


def names(file: InputFile) -> list[str]:
    with open_unpacked(file.path) as stream:
        ArrayReader(stream, file.path)
    return [MATRIX]


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    with open_unpacked(file.path) as stream:
        yield from ArrayReader(stream, file.path, file.options.transpose).batches(MATRIX)
