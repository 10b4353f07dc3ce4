"""Matrix Market: coordinate or array, real, integer or pattern, general or symmetric.

scipy reads it, from lines that are checked first: it takes `1,5` and `1.5D+02` for their first digits.
"""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.numerals import matches
from sparsefx.components.io import buffers
from sparsefx.components.sources.input_file import InputFile
from sparsefx.components.sources.matrices import check_size, whole_matrix
from sparsefx.schemas.errors import SparsefxValueError, quote

from . import MATRIX

_HEADER = re.compile(
    r"\s*%%matrixmarket\s+matrix\s+(coordinate|array(?!\s+pattern))\s+(?:unsigned-)?"
    r"(real|double|integer|pattern)\s+(general|symmetric|skew-symmetric|hermitian)\s+(?:%[^\r\n]*+\s+)*+"
    r"([0-9]{1,19})[ \t]+([0-9]{1,19})(?:[ \t]+([0-9]{1,19}))?[ \t]*(?![^\r\n])"
)
_VALUES = {"pattern": [], "integer": [r"-?\d+"]}
_REAL = r"-?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|inf)"
_FIX = "Mend it, or save the matrix again with scipy.io.mmwrite."


def _header(file: InputFile) -> tuple[str, str, str, int, int, int]:
    """The layout, field and symmetry, and the numbers of rows, columns and entries."""
    header = _HEADER.match(file.text.head()[0].lower())
    if (
        not header
        or (header[1] == "array") == bool(header[6])
        or (header[3] != "general" and header[4] != header[5])
    ):
        raise SparsefxValueError(
            f"{file.path} does not begin as a Matrix Market file of real numbers does.\n"
            "  It needs a line such as `%%MatrixMarket matrix coordinate real general`, and then its sizes."
        )
    rows, width = int(header[4]), int(header[5])
    triangle = rows * (rows - 1 if header[3] == "skew-symmetric" else rows + 1) // 2
    count = int(header[6] or (rows * width if header[3] == "general" else triangle))
    check_size(file, (rows, width), count)
    return header[1], header[2], header[3], rows, width, count


def names(file: InputFile) -> list[str]:
    _header(file)
    return [MATRIX]


def _refuse(lines: Column, row: int, problem: str) -> NoReturn:
    raise SparsefxValueError(f"{lines.where(row)}: {quote(lines.values[row])} {problem}.\n  {_FIX}")


def _respelled(number: str) -> str:
    """A number as scipy reads it, from Fortran's spelling or from an index that was saved as a float."""
    with contextlib.suppress(ValueError):
        value = float(number.lower().replace("d", "e").replace("−", "-").replace("_", "?"))
        whole = value.is_integer() and abs(value) < 2**63
        return str(int(number if number.lstrip("+-").isdigit() else value) if whole else value)
    return number


def _checked(lines: Column, numbers: list[str], field: str) -> pa.Array:
    text, entry = lines.values, "^" + r"[ \t]+".join(numbers) + "$"
    if (odd := ~matches(text, entry)).any():
        mended = [" ".join(map(_respelled, line.split())) for line in text.filter(odd).to_pylist()]
        text = pc.replace_with_mask(text, pa.array(odd), pa.array(mended, text.type))
        if not (sound := matches(text, entry)).all():
            _refuse(lines, int(sound.argmin()), f"is not {len(numbers)} number(s), of the type {field}")
    return text.cast(pa.large_binary())


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    import scipy.io

    layout, field, symmetry, rows, width, count = _header(file)
    numbers, done, line = [r"\d+"] * 2 * (layout == "coordinate") + _VALUES.get(field, [_REAL]), -1, 2
    with tempfile.NamedTemporaryFile() as copy:
        sizes = f"{rows} {width} {count if layout == 'coordinate' else ''}"
        copy.write(f"%%MatrixMarket matrix {layout} {field} {symmetry}\n{sizes}".encode())
        for first, block in file.text.lines():
            lines = file.lines(first, block, "%")
            lines, done = lines.slice(int(done < 0), len(lines)), done + len(lines)
            if done > count:
                _refuse(lines, count - done, f"comes after the {count:,} entries that are declared")
            # Line ends stand in for what is left out, so that scipy's errors name the file's own lines.
            gaps = buffers.headers(np.diff(lines.positions, prepend=line), lambda size: b"\n" * size)
            text = buffers.concatenate([gaps, _checked(lines, numbers, field)])
            copy.write(buffers.contents(text)[0].data)
            line = lines.positions.max(initial=line)
        if done < count:
            raise EOFError(f"it has {done:,} of the {count:,} entries that it declares")
        copy.write(b"\n")
        copy.flush()
        try:
            matrix = scipy.sparse.coo_array(scipy.io.mmread(copy.name) if count else (rows, width))
        except (ValueError, OverflowError) as error:
            problem = f"{str(error).lower()}. The matrix is {rows:,} × {width:,}, counted from 1"
            raise SparsefxValueError(f"{file.path}, {problem}.\n  {_FIX}") from None
    matrix.eliminate_zeros()
    yield from whole_matrix(file, matrix)
