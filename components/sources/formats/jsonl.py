"""JSON Lines: one object a line."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from sparsefx.components.columns.arrays import from_python, is_list, is_number, is_text, make_column
from sparsefx.components.columns.column import BadRow, Batch, Column
from sparsefx.components.io.streams import copy_for_arrow
from sparsefx.components.sources.input_file import InputFile, absent_keys
from sparsefx.schemas.errors import SparsefxValueError, quote

_DECODER = json.JSONDecoder(strict=False)
_FIX = (
    'Write one whole object a line, as to_json(path, orient="records", lines=True) does. For one array of '
    "objects, set `read: {format: json}`."
)


def _objects(file: InputFile, lines: Column) -> tuple[list[dict[str, Any]], Column]:
    """The lines that are JSON objects, both parsed and as they were. The others are rejected."""
    objects = {}
    for row, line in enumerate(lines.values.to_pylist()):
        try:
            value = _DECODER.decode(line.lstrip("\ufeff") or "{}")
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            cause = "{} is not a JSON object."
            error = BadRow.of_line(lines.where(row), line, cause, _FIX, lines.positions[row])
            file.reject(error.with_read_key("format"))
        elif line != "\ufeff":
            objects[row] = value
    return list(objects.values()), lines.take(pa.array(list(objects), pa.int64()).to_numpy())


def names(file: InputFile) -> list[str]:
    keys: dict[str, Any] = {}
    for first, block in file.text.lines():
        lines = file.lines(first, block)
        if len(lines) == 1 and not keys:
            for value in _objects(file, lines)[0]:
                if any(_holds_rows(value[key]) for key in set(file.wanted) & set(value) or value):
                    refuse_one_object(file, value)
        for start in range(0, len(lines), 256):
            for value in _objects(file, lines.slice(start, start + 256))[0]:
                keys.update(value)
            # A key may first come in a late row, and one that is spelled as asked wins over a like one.
            if file.wanted and set(file.wanted) <= set(keys):
                return list(keys)
        if keys and file.has_wanted(list(keys)):
            break
    return with_absent(file, list(keys))


def _holds_rows(value: Any) -> bool:
    """Whether it is a list of rows, or a column as pandas saves one."""
    if isinstance(value, dict):
        return bool(value) and all(map(str.isdecimal, value))
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def refuse_one_object(file: InputFile, value: dict[str, Any]) -> NoReturn:
    raise SparsefxValueError(
        f"{file.path} is one JSON object, with the keys {quote(', '.join(value))}, and no list of rows.\n"
        '  Save each split as its own file, as to_json(path, orient="records", lines=True) does.'
    )


def with_absent(file: InputFile, keys: list[str]) -> list[str]:
    """The keys of a file's objects, and the wanted ones that all of them may lack."""
    return keys + absent_keys(file.path, file.wanted, keys) if file.options.expects_gaps else keys


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    for first, block in file.text.lines():
        lines = file.lines(first, block)
        yield _by_arrow(file, block, lines, names) or columns_of(file, *_objects(file, lines), names)


def _by_arrow(file: InputFile, block: bytes, lines: Column, names: Sequence[str]) -> Batch | None:
    """The batch as Arrow parses it, or None unless all rows have the plain types of the first rows.

    The types are stated, since Arrow would otherwise rewrite what looks like a date.
    """
    framed = pc.all(pc.and_(pc.starts_with(lines.values, "{"), pc.ends_with(lines.values, "}"))).as_py()
    with contextlib.suppress(ValueError, RecursionError, pa.ArrowException):
        head = [_DECODER.decode(line) for line in lines.values[:64].to_pylist()] if framed else []
        schema = pa.schema({name: from_python([row.get(name) for row in head])[0].type for name in names})
        if not all(
            is_number(t) or is_text(t) for t in (t.value_type if is_list(t) else t for t in schema.types)
        ):
            return None
        table = pyarrow.json.read_json(
            copy_for_arrow(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        items = [pc.list_flatten(values) if is_list(values.type) else values for values in table]
        # Beyond 2^53, a float would round an id.
        largest = [pc.max(pc.abs(values)).as_py() or 0 for values in items if values.type == pa.float64()]
        if len(table) == len(lines) and max(largest, default=0) < 2**53:
            return {n: make_column(n, table[n], file.path, lines.positions, unit="line") for n in names}
    return None


def columns_of(file: InputFile, objects: list[dict[str, Any]], places: Column, names: Sequence[str]) -> Batch:
    """The values of parsed objects. Those of mixed types are spelled out, as in a CSV."""

    def convert(some: Column) -> Batch:
        batch, rows = {}, [objects[row] for row in places.positions.searchsorted(some.positions).tolist()]
        for name in names:
            cells = [value.get(name) for value in rows]
            try:
                values, mixed = from_python(cells)
                batch[name] = make_column(
                    name, values, file.path, some.positions, unit=some.unit, untyped=mixed
                )
            except (UnicodeError, RecursionError):
                row = next((row for row, cell in enumerate(cells) if not _is_sound(cell)), 0)
                problem = "holds half of a surrogate pair, or is nested too deeply."
                dataclasses.replace(some, name=name).reject(row, problem, "Mend or remove the value.")
        return batch

    return file.parsed(places, convert)


def _is_sound(cell: Any) -> bool:
    try:
        json.dumps(cell, ensure_ascii=False).encode()
    except (UnicodeError, RecursionError):
        return False
    return True
