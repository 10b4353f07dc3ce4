"""Vectors as text: a word and its numbers on each line, as GloVe, word2vec and fastText write them."""

import itertools
import statistics
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.io.decoding import Text
from sparsefx.schemas.errors import SparsefxValueError, quote


def is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return b"_" not in field


def guess_dim(start: bytes) -> int:
    """How many numbers most of the first lines end in."""
    lines = [line.split() for line in start.splitlines()[:20] if line.strip()]
    counts = [len(list(itertools.takewhile(is_number, fields[:0:-1]))) for fields in lines]
    return statistics.mode([count for count in counts if count] or [0])


def read_text(
    text: Text, dim: int, header: int, wanted: Callable[[bytes, int], bool]
) -> Iterator[np.ndarray]:
    """Yields the vectors of the lines for which `wanted(word, number of the line)` is true."""
    for first, block in text.lines():
        rows, tabs = dict[int, bytes](), b"\t" in block
        for number, line in enumerate(block.split(b"\n"), first):
            if number <= header or not (line := line.rstrip(b" \t")):
                continue
            word, _, numbers = line.partition(b" ")
            if numbers.count(b" ") != dim - 1 or not numbers or (tabs and b"\t" in line):
                word, numbers = _split_unusual(line, dim, header > 0, f"{text.path}, line {number}")
            if wanted(word, number):
                rows[number] = numbers
        if rows:
            yield _parse(rows, dim, text.path)


def _split_unusual(line: bytes, dim: int, stated: bool, where: str) -> tuple[bytes, bytes]:
    """The word and the numbers of a line whose word holds spaces, or whose fields are not one space apart."""
    fields = line.rsplit(None, dim)
    if len(fields) == dim and line.startswith((b" ", b"\t")) and is_number(fields[0]):
        return line[: -len(line.lstrip()) - 1], b" ".join(fields)
    if len(fields) > dim and is_number(fields[1]):
        word, numbers = fields[0].lstrip(), b" ".join(fields[1:])
        pieces = word.split()
        # "route 66" can be a word, if a header states the size or the numbers do not look like its end.
        if (
            len(pieces) < 2
            or not is_number(pieces[-1])
            or (pieces[-1].isdigit() and (stated or b"." in numbers))
        ):
            return word, numbers
    raise _wrong_count(line.split()[1:], dim, where)


def _wrong_count(fields: list[bytes], dim: int, where: str) -> SparsefxValueError:
    return SparsefxValueError(
        f"{where}: has {sum(map(is_number, fields))} numbers, and the file's vectors have {dim}.\n"
        "  Mend or delete the line. If it is the last, the file may be cut short."
    )


def _parse(rows: dict[int, bytes], dim: int, path: str) -> np.ndarray:
    fields = pc.split_pattern(pa.array(list(rows.values()), pa.large_binary()), " ").flatten()
    try:
        # Through float64, so that the rounding is Python's and gensim's.
        values = fields.cast(pa.float64()).to_numpy()
    except (pa.ArrowInvalid, UnicodeDecodeError):
        values = np.array([_parse_row(row, dim, f"{path}, line {line}") for line, row in rows.items()])
    with np.errstate(over="ignore"):
        vectors = values.astype(np.float32).reshape(-1, dim)
    if not np.isfinite(vectors).all():
        row, column = np.argwhere(~np.isfinite(vectors))[0]
        line, numbers = list(rows.items())[row]
        raise _not_a_number(numbers.split()[column], f"{path}, line {line}")
    return vectors


def _parse_row(numbers: bytes, dim: int, where: str) -> list[float]:
    fields = numbers.split()
    if len(fields) != dim:
        raise _wrong_count(fields, dim, where)
    for field in itertools.filterfalse(is_number, fields):
        raise _not_a_number(field, where)
    return list(map(float, fields))


def _not_a_number(field: bytes, where: str) -> SparsefxValueError:
    shown = quote(field.decode(errors="replace"))
    return SparsefxValueError(f"{where}: {shown} is not a finite float32 number.\n  Mend or delete the line.")
