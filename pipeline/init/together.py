"""Reads the like columns of a batch together, since a call of Arrow costs as much as thousands of cells."""

import collections
import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparsefx.components.columns.alignment import Stack, count_rows
from sparsefx.components.columns.arrays import is_number, is_time
from sparsefx.components.columns.categories import spell
from sparsefx.components.columns.cells import is_filled, with_units
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.units import are_unreadable
from sparsefx.components.io import buffers
from sparsefx.components.io.streams import BATCH_ROWS
from sparsefx.schemas.errors import SparsefxError


class Spelled(NamedTuple):
    """The cells of a column that has one value a row."""

    text: pa.Array
    filled: np.ndarray
    picks: pa.Array
    are_picks_gaps: np.ndarray
    """`picks` and `are_picks_gaps` are for the rows that may end in the sample."""
    numbers: np.ndarray | None = None
    """The numbers as `with_units` gives them, if they are parsed already. None of them has a unit then."""
    refused_row: int | None = None
    """The first row that holds anything, if `with_units` would refuse it."""


def spell_like_columns(
    batch: Batch, picked: np.ndarray, parsed: Collection[str]
) -> Iterator[tuple[str, Spelled | None]]:
    """Each column's cells, or None if it may hold lists or bytes. Only the columns `parsed` get numbers."""
    texts = {n: c.values for n, c in batch.items() if n in parsed and c.values.type == pa.large_string()}
    firsts = {name: int((buffers.lengths(cells) > 0).argmax()) for name, cells in texts.items()}
    heads = Stack({name: texts[name][row : row + 1] for name, row in firsts.items()})
    groups = collections.defaultdict(list)
    refused = heads.having(are_unreadable(heads.cells))
    for name, column in batch.items():
        if likeness := _likeness(column):
            groups[likeness, name in parsed and name not in refused].append(name)
        else:
            yield name, None
    step = max(BATCH_ROWS // count_rows(batch), 1)
    for (_, with_numbers), names in groups.items():
        for together in (names[start : start + step] for start in range(0, len(names), step)):
            spellings = spell_together(
                [batch[name] for name in together], picked, with_numbers and len(together) > 1
            )
            for name, spelled in zip(together, spellings, strict=True):
                yield name, spelled._replace(refused_row=firsts[name]) if name in refused else spelled


def _likeness(column: Column) -> tuple[Any, ...] | None:
    if (arrow_type := column.values.type) != pa.large_string():
        return (arrow_type,) if is_number(arrow_type) or is_time(arrow_type) else None
    data = buffers.contents(column.values)[0]
    # Integers, fractions and numbers among words are each parsed in a way of their own.
    looks = ord(".") in data, data.max(initial=0) > ord("9")
    return None if ord("[") in data else (column.decimal, column.thousands, *looks)


def spell_together(
    columns: Sequence[Column], picked: np.ndarray, with_numbers: bool = False
) -> Iterator[Spelled]:
    count, rows, numbers = len(columns), len(columns[0]), None
    cells, positions = pa.concat_arrays([c.values for c in columns]), np.tile(columns[0].positions, count)
    text = spell(whole := dataclasses.replace(columns[0], values=cells, positions=positions))
    filled = is_filled(dataclasses.replace(whole, values=text)).reshape(count, rows)
    picks = text.take(np.add.outer(np.arange(count) * rows, picked).ravel()).fill_null("")
    gaps = matches(picks, GAP).reshape(count, len(picked))
    # Where one column has a unit or a wrong cell, each is left to be parsed alone.
    with contextlib.suppress(SparsefxError):
        if with_numbers:
            values, units = with_units(whole, lenient=True, fix="")
            numbers = None if any(unit.name for unit in units) else values.reshape(count, rows)
    for n in range(count):
        cut = picks.slice(n * len(picked), len(picked))
        yield Spelled(
            text.slice(n * rows, rows), filled[n], cut, gaps[n], None if numbers is None else numbers[n]
        )
