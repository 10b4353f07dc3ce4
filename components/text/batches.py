"""Users' collections of texts as Arrow batches."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefx.components.columns.arrays import is_missing
from sparsefx.components.io import buffers
from sparsefx.schemas.containers import one_chunk
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote

from . import arrays

BATCH_ROWS = 1 << 18
BATCH_BYTES = 16 << 20


class UndecodableError(SparsefxValueError, UnicodeDecodeError):
    """Also a UnicodeDecodeError, as in scikit-learn, but one that a runner can rebuild from its message."""

    def __init__(self, message: str) -> None:
        UnicodeDecodeError.__init__(self, "utf-8", b"", 0, 0, message)
        self.args = (message,)

    def __str__(self) -> str:
        return self.reason


def check_column(texts: Any, where: str) -> None:
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise SparsefxValueError(f"{where} needs a list of texts, and got one {type(texts).__name__}.")
    if len(getattr(texts, "shape", "1")) != 1:
        raise SparsefxTypeError(f"{where} needs one column of texts, and got the shape {texts.shape}.")  # type: ignore[attr-defined]


def text_batches(texts: Any, where: str) -> Iterator[pa.LargeStringArray]:
    """At least one batch, each of bounded size. None and NaN are nulls, and bytes are UTF-8."""
    check_column(texts, where)
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        if texts.type in (pa.string(), pa.large_string()):
            yield from _cut(one_chunk(texts.cast(pa.large_string())))
            return
        texts = texts.to_pylist()
    items = iter(texts.tolist() if hasattr(texts, "tolist") else texts)
    for first in itertools.count(0, BATCH_ROWS):
        rows = list(itertools.islice(items, BATCH_ROWS))
        if rows or not first:
            yield from _cut(_convert(rows, first, where))
        if len(rows) < BATCH_ROWS:
            return


def _convert(rows: list[Any], first: int, where: str) -> pa.LargeStringArray:
    try:
        return pa.array(rows, pa.large_string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        return arrays.from_strings([_as_text(row, f"{where}: row {i}") for i, row in enumerate(rows, first)])


def _as_text(row: Any, where: str) -> str | None:
    if isinstance(row, bytes):
        try:
            return row.decode()
        except UnicodeDecodeError:
            raise UndecodableError(f"{where} holds bytes that are not UTF-8.\n  Decode them first.") from None
    if isinstance(row, str):
        return row
    if is_missing(row):
        return None
    raise SparsefxTypeError(f"{where} holds {quote(row)}, of type {type(row).__name__}.\n  Give strings.")


def _cut(strings: pa.LargeStringArray) -> Iterator[pa.LargeStringArray]:
    starts = buffers.contents(strings)[1][:-1]
    edges = [0, *np.flatnonzero(np.diff(starts // BATCH_BYTES)) + 1, len(strings)]
    return (strings[start:stop] for start, stop in itertools.pairwise(edges))
