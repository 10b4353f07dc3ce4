"""The tables under `join`: which columns each brings, and reading them into a fit's files."""

import dataclasses
import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from sparsefx.components import limits
from sparsefx.components.columns.arrays import numbered, offsets_of, row_of, to_numpy
from sparsefx.components.columns.categories import spell
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.staging import save_batch
from sparsefx.components.columns.types import parse
from sparsefx.components.config.loading import expand_source
from sparsefx.components.config.sections import JoinOptions
from sparsefx.components.features.joins import KEY, TABLES, Joins
from sparsefx.components.io import files
from sparsefx.components.io.paths import Source
from sparsefx.components.ops import Tidy
from sparsefx.components.sources.input_file import matching
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import PartReader, column_names, plan_source
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.manifest import JoinEntry
from sparsefx.schemas.reading import Reading


@dataclasses.dataclass(frozen=True)
class SideTable:
    name: str
    """What a message calls the table."""
    source: Source
    read: ReadOptions
    on: str
    key: str
    names: list[str]
    """Its columns, but for its key."""
    columns: Sequence[str] = ()
    """The columns that are used, under the config's names for them."""

    @classmethod
    def of(cls, join: JoinOptions, input_read: ReadOptions) -> Self:
        """Of the input's `read` it takes only `na_values`, which a fit applies to all of its columns."""
        read = join.read.model_copy(update={"na_values": join.read.na_values or input_read.na_values})
        source, key = expand_source(join.table), join.key or join.on
        planned = [part.runs[0][0] for part in plan_source(source, read, [key])]
        is_one_file = len(planned) == 1 and planned[0].source == planned[0].path
        name = os.path.basename(planned[0].path) if is_one_file else f"the table on {quote(join.on)}"
        names = column_names(source, read)
        return cls(
            name,
            source,
            read,
            join.on,
            key,
            [column for column in names if column not in matching(key, names)],
        )

    def has(self, column: str) -> bool:
        return column != self.on and bool(matching(column, self.names))


def with_columns(
    tables: Sequence[SideTable], wanted: Sequence[str], in_input: Callable[[str], bool]
) -> list[SideTable]:
    """The tables that bring any of the `wanted` columns, or the key of a later one that does."""
    wanted, used = list(dict.fromkeys(wanted)), list[SideTable]()
    for table in reversed(tables):
        columns = list(filter(table.has, wanted))
        for name in columns:
            other = next((later.name for later in used if name in later.columns), None)
            if other := other or ("the input" if in_input(name) else None):
                raise SparsefxValueError(
                    f"join: both {table.name} and {other} have a column {quote(name)}.\n  Rename one of them."
                )
        if columns:
            used.insert(0, dataclasses.replace(table, columns=columns))
            wanted += [table.on] * (table.on not in wanted)
        else:
            warn(f"join: no feature reads a column of {table.name}, so it is not joined.")
    for name in (name for name in wanted if not any(name in table.columns for table in used)):
        for table in tables:
            if (like := difflib.get_close_matches(name, table.names, 1)) and not in_input(name):
                problem = f"neither the input nor a table under `join` has a column {quote(name)}."
                raise SparsefxValueError(f"{problem}\n  Did you mean {quote(like[0])}, of {table.name}?")
    return used


def store_tables(tables: Sequence[SideTable], types: Mapping[str, ColumnType], folder: str) -> Joins:
    """`types` are those in which features read their columns, and `folder` gets the fit's files."""
    entries = []
    for number, table in enumerate(tables):
        entries.append(
            JoinEntry(table=table.name, file=f"{TABLES}{number}.arrow", on=table.on, columns=[*table.columns])
        )
        save_batch(files.join(folder, entries[-1].file), _read(table, types))
    return Joins(entries, folder)


def _read(table: SideTable, types: Mapping[str, ColumnType]) -> Batch:
    """A request may name any key, so every cell is checked here, where a message can name its line."""
    types = {name: column_type for name, column_type in types.items() if name in table.columns}
    strict = {
        name: column_type for name, column_type in types.items() if column_type.kind in ("number", "time")
    }

    def check(batch: Batch) -> None:
        for name, column_type in strict.items():
            lenient = (
                column_type if column_type.gaps == "any" else dataclasses.replace(column_type, gaps="words")
            )
            parse(batch[name], lenient, "Mend the cell.", "its feature")

    readers = [
        PartReader(part, types=types)
        for part in plan_source(table.source, table.read, [table.key, *table.columns])
    ]
    batches, rows, size = [], 0, 0
    for batch in (batch for reader in readers for batch in reader.batches(check)):
        check(batch)
        batches.append(batch)
        rows += len(batch[table.key])
        size += sum(column.values.nbytes for column in batch.values())
        if rows > limits.JOIN_ROWS or size > limits.JOIN_BYTES:
            raise SparsefxValueError(
                f"join: {table.name} is over the limit of {limits.JOIN_ROWS:,} rows, or of "
                f"{limits.JOIN_BYTES >> 20} MB in the columns that are used.\n"
                "  Join it to the input beforehand."
            )
    if (reading := Reading.of([reader.reading for reader in readers])).skipped:
        warn(reading.warning())
    for name in strict:
        if len({marks.decimal for reader in readers for marks in reader.marks if marks.column == name}) > 1:
            problem = f"the files of {table.name} differ in the decimal mark of {quote(name)}."
            raise SparsefxValueError(f"join: {problem}\n  Save them one way.")
    keys = _keys(table, [batch[table.key] for batch in batches])
    whole = {KEY: keys} | {name: _whole(table, [batch[name] for batch in batches]) for name in table.columns}
    return {name: column.take(np.flatnonzero(keys.values.is_valid())) for name, column in whole.items()}


def _keys(table: SideTable, parts: list[Column]) -> Column:
    """A table's keys, of which none may repeat. An empty one is null, and matches no row."""
    keys = pa.concat_arrays([*map(spell, parts), pa.array([], pa.large_string())])
    if keys.null_count == len(keys):
        raise SparsefxValueError(f"join: {table.name} has no row with a {quote(table.key)}.\n  Name another.")
    ids = to_numpy(Tidy().batch(keys.fill_null("")).dictionary_encode().indices)
    firsts = np.unique(ids, return_index=True)[1][ids]
    if len(repeats := np.flatnonzero((firsts != np.arange(len(ids))) & to_numpy(keys.is_valid()))):
        starts = offsets_of(np.array(list(map(len, parts))))
        again, first = (
            parts[part := row_of(starts, row)].where(row - starts[part])
            for row in (repeats[0], firsts[repeats[0]])
        )
        raise SparsefxValueError(
            f"{again}: the key {quote(keys[repeats[0]])} stands at {first} too.\n"
            "  Give a table under `join` one row for each key."
        )
    return Column(KEY, keys, table.name, numbered(0, len(keys)))


def _whole(table: SideTable, parts: list[Column]) -> Column:
    """A column's parts as one, without their local paths. A part of gaps alone takes the others' type."""
    filled = [part for part in parts if part.values.null_count < len(part)] or parts
    try:
        schemas = [pa.schema({"cells": part.values.type}) for part in filled]
        arrow_type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        values = [
            x.values.cast(arrow_type) if x.values.null_count < len(x) else pa.nulls(len(x), arrow_type)
            for x in parts
        ]
    except pa.ArrowException:
        raise SparsefxValueError(
            f"join: column {quote(parts[0].name)} of {table.name} has several types.\n  Save it one way."
        ) from None
    place = {
        "path": table.name,
        "unit": "row",
        "positions": numbered(0, sum(map(len, parts))),
        "working_folder": None,
    }
    return dataclasses.replace(filled[-1], values=pa.concat_arrays(values), **place)  # type: ignore[arg-type]
