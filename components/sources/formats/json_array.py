"""One JSON array of objects, which loads whole."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefx.components import limits
from sparsefx.components.columns.arrays import numbered
from sparsefx.components.columns.column import BadRow, Batch, Column
from sparsefx.components.io.streams import BATCH_ROWS
from sparsefx.components.sources.input_file import InputFile
from sparsefx.schemas.errors import SparsefxValueError

from .jsonl import columns_of, refuse_one_object, with_absent

_FIX = "Write one array of objects. For one object a line, set `read: {format: jsonl}`."


def _items(file: InputFile) -> list[Any]:
    text = file.text.whole(limits.WHOLE_FILE_BYTES, "Save so large an array as JSON Lines or Parquet.")
    try:
        items = json.loads(text.decode(), strict=False)
    except (ValueError, RecursionError) as error:
        problem = f"{file.path} is not JSON: {str(error)[:100]}"
        raise SparsefxValueError(f"{problem}.\n  {_FIX}").with_read_key("format") from None
    if isinstance(items, dict):
        refuse_one_object(file, items)
    if not isinstance(items, list):
        raise SparsefxValueError(f"{file.path} holds no array.\n  {_FIX}").with_read_key("format")
    return items


def names(file: InputFile) -> list[str]:
    keys = {key: None for item in _items(file) if isinstance(item, dict) for key in item}
    return with_absent(file, list(keys))


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    items = _items(file)
    for start in range(0, len(items), BATCH_ROWS):
        some = items[start : start + BATCH_ROWS]
        objects = np.array([isinstance(item, dict) for item in some])
        places = Column("", pa.nulls(len(some)), file.path, numbered(start, len(some)), "item")
        for row in np.flatnonzero(~objects).tolist():
            error = BadRow.at(places.where(row), "it is not an object.", _FIX, start + row + 1)
            file.reject(error.with_read_key("format"))
        yield columns_of(
            file, list(itertools.compress(some, objects)), places.take(objects.nonzero()[0]), names
        )
