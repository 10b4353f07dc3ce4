"""Matrix Market: coordinate or array, real, integer or pattern, general or symmetric."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import to_numpy, unnest
from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.numerals import parse_numbers, split_lines
from sparsefx.components.io.streams import line_blocks, text_head
from sparsefx.components.sources.entries import Entries, check_shape, rows_of_entries
from sparsefx.components.sources.options import ReadOptions
from sparsefx.schemas.errors import SparsefxValueError, quote

from .npy import MATRIX

_BANNER = re.compile(
    rb"\s*%%matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|(?:unsigned-)?integer|pattern)\s+"
    rb"(general|symmetric|skew-symmetric|hermitian)\s"
)
_MIRROR = {b"general": 0, b"symmetric": 1, b"hermitian": 1, b"skew-symmetric": -1}

Lines = tuple[np.ndarray, pa.Array]
"""The numbers and the text of lines that are neither blank nor comments."""


@dataclasses.dataclass(frozen=True)
class _Header:
    dense: bool
    field: bytes
    mirror: int
    """What an entry is multiplied by to give its twin across the diagonal; 0 if it has none."""
    rows: int
    width: int
    count: int


def _refuse(path: str, lines: Lines, row: int, problem: str) -> NoReturn:
    raise SparsefxValueError(
        f"{path}, line {lines[0][row]}: {quote(lines[1][row])} {problem}.\n"
        "  Mend the line, or save the matrix again with scipy.io.mmwrite."
    )


def _lines(path: str, options: ReadOptions) -> Iterator[Lines]:
    for first, block in line_blocks(path, options.encoding):
        lines = pc.utf8_trim_whitespace(split_lines(block))
        kept = np.flatnonzero((to_numpy(pc.binary_length(lines)) > 0) & ~to_numpy(pc.starts_with(lines, "%")))
        if len(kept):
            yield first + kept, lines.take(kept)


def _open(path: str, options: ReadOptions) -> tuple[_Header, Iterator[Lines]]:
    banner = _BANNER.match(text_head(path, options.encoding)[:1000].lower())
    blocks = _lines(path, options)
    if not banner or (banner[1], banner[2]) == (b"array", b"pattern") or not (first := next(blocks, None)):
        raise SparsefxValueError(
            f"{path} does not begin as a Matrix Market file of real numbers does.\n"
            "  It needs a line such as `%%MatrixMarket matrix coordinate real general`, and then its sizes."
        )
    dense, mirror, sizes = banner[1] == b"array", _MIRROR[banner[3]], first[1][0].as_py().split()
    if len(sizes) != (2 if dense else 3) or not all(re.fullmatch("[0-9]{1,19}", size) for size in sizes):
        _refuse(path, first, 0, "is not the matrix's sizes")
    rows, width = int(sizes[0]), int(sizes[1])
    check_shape(path, rows, width)
    if mirror and rows != width:
        _refuse(path, first, 0, "is not square, as a symmetric matrix is")
    count = int(sizes[2]) if not dense else rows * (rows + mirror) // 2 if mirror else rows * width
    rest = [(first[0][1:], first[1][1:])] if len(first[0]) > 1 else []
    return _Header(dense, banner[2], mirror, rows, width, count), itertools.chain(rest, blocks)


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    _open(path, options)
    return [MATRIX]


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    header, blocks = _open(path, options)
    dtype = np.dtype(np.float64 if header.field in (b"real", b"double") else np.int64)
    return rows_of_entries(path, _entries(path, header, blocks), (header.rows, header.width), dtype)


def _entries(path: str, header: _Header, blocks: Iterator[Lines]) -> Iterator[Entries]:
    done = 0
    for lines in blocks:
        if done + len(lines[0]) > header.count:
            _refuse(
                path,
                lines,
                header.count - done,
                f"comes after the {header.count:,} entries that are declared",
            )
        rows, columns, values = _parse(path, header, lines, done)
        done += len(values)
        kept = values != 0
        yield rows[kept], columns[kept], values[kept]
        if header.mirror:
            kept &= rows != columns
            yield columns[kept], rows[kept], header.mirror * values[kept]
    if done < header.count:
        raise SparsefxValueError(
            f"{path} has {done:,} of the {header.count:,} entries that it declares.\n  Copy or save it again."
        )


def _parse(path: str, header: _Header, lines: Lines, done: int) -> Entries:
    each = 1 if header.dense else 2 if header.field == b"pattern" else 3
    starts, tokens = unnest(pc.utf8_split_whitespace(lines[1]))
    if (uneven := np.diff(starts) != each).any():
        _refuse(path, lines, int(uneven.argmax()), f"is not {each} number(s)")
    fields = [parse_numbers(tokens.take(starts[:-1] + field)) for field in range(each)]
    values = np.ones(len(lines[0]), np.int64) if each == 2 else fields[-1]
    bad = np.isnan(values)
    if header.field.endswith(b"integer") and values.dtype != np.int64:
        bad = (values != np.floor(values)) | (np.abs(values) >= 2.0**63)
    if bad.any():
        _refuse(
            path, lines, int(bad.argmax()), f"does not end with a number of the type {header.field.decode()}"
        )
    if header.dense:
        return *_dense_places(header, np.arange(done, done + len(values))), values
    for index, size in zip(fields, (header.rows, header.width), strict=False):
        if not (inside := (index >= 1) & (index <= size) & (index == np.floor(index))).all():
            _refuse(
                path,
                lines,
                int(inside.argmin()),
                f"is outside {header.rows:,} × {header.width:,}, counted from 1",
            )
    return fields[0].astype(np.int64) - 1, fields[1].astype(np.int64) - 1, values


def _dense_places(header: _Header, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An array is listed column by column, and a symmetric one from its diagonal down."""
    if not header.mirror:
        return positions % header.rows, positions // header.rows
    skip = header.mirror < 0
    heights = header.rows - skip - np.arange(min(header.rows, positions[-1] + 1))
    starts = np.cumsum(heights) - heights
    columns = np.searchsorted(starts, positions, side="right") - 1
    return positions - starts[columns] + columns + skip, columns
