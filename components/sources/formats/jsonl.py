"""JSON Lines: one object a line.

Python's parser reads them, since Arrow's rewrites strings that look like dates and stops where a
column changes type.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsefx.components.columns.arrays import from_python, make_column
from sparsefx.components.columns.column import Batch
from sparsefx.components.io.streams import line_blocks
from sparsefx.components.sources.options import ReadOptions
from sparsefx.schemas.errors import SparsefxValueError, quote


def _objects(path: str, options: ReadOptions) -> Iterator[tuple[np.ndarray, list[dict[str, Any]]]]:
    decode = json.JSONDecoder(strict=False).decode
    for first, block in line_blocks(path, options.encoding):
        numbers, objects = [], []
        for number, line in enumerate(block.decode().split("\n"), first):
            if not (line := line.lstrip("\ufeff").strip()):
                continue
            try:
                value = decode(line)
            except (ValueError, RecursionError):
                value = None
            if not isinstance(value, dict):
                raise SparsefxValueError(
                    f"{path}, line {number}: {quote(line)} is not a JSON object.\n"
                    "  Write one whole object a line, "
                    'as DataFrame.to_json(path, orient="records", lines=True) does.'
                )
            numbers.append(number)
            objects.append(value)
        if objects:
            yield np.array(numbers), objects


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    found: dict[str, Any] = {}
    for _, objects in _objects(path, options):
        for value in objects:
            found.update(value)
        if not thorough:
            break
    return list(found)


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    for lines, objects in _objects(path, options):
        batch = {}
        for name in names:
            cells = [value.get(name) for value in objects]
            try:
                values, untyped = from_python(cells)
                batch[name] = make_column(name, values, path, lines, unit="line", untyped=untyped)
            except (UnicodeError, RecursionError):
                row = next((row for row, cell in enumerate(cells) if not _is_sound(cell)), 0)
                raise SparsefxValueError(
                    f"{path}, line {lines[row]}: column {quote(name)} holds half of a surrogate pair, or is "
                    "nested "
                    "too deeply.\n  Mend or remove the value."
                ) from None
        yield batch


def _is_sound(cell: Any) -> bool:
    try:
        json.dumps(cell, ensure_ascii=False).encode()
    except (UnicodeError, RecursionError):
        return False
    return True
