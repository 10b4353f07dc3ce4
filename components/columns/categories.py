"""A column's cells as the values of a category: one spelling for each, and the items of lists."""

import ast
import contextlib
import dataclasses
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import from_python, is_list, is_text, nest, offsets_of, plain, unnest
from .cells import as_text
from .column import Column
from .numerals import matches

WHOLE_NUMBER = r"^(-?[0-9]+)\.0+$", r"\1"
"""The replacement that makes `2` of `2.0`."""

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?"""
_LIST = rf"\[\s*(?:(?:{_ITEM})(?:(?:\s*,\s*|\s+)(?:{_ITEM}))*)?\s*\]"


def is_listed(column: Column) -> bool:
    return is_list(column.values.type)


def spell(column: Column, integers: bool = True) -> pa.LargeStringArray:
    """Each cell as text, or null if it is empty.

    A table with gaps holds integers as floats. So the float 2.0 is `2`, and with `integers` so is `2.0`.
    """
    text = as_text(column)
    if integers or pa.types.is_floating(column.values.type):
        coded = text.dictionary_encode()
        text = pc.replace_substring_regex(coded.dictionary, *WHOLE_NUMBER).take(coded.indices)
    return pc.if_else(pc.equal(text, ""), None, text)


def flattened(column: Column) -> tuple[Column, np.ndarray]:
    """A list column's items, and the row of each. A plain column is one of lists of one."""
    if not is_listed(column):
        return column, np.arange(len(column))
    lengths = pc.list_value_length(column.values).fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(column)), lengths)
    items = column.values.flatten()
    return dataclasses.replace(column, values=items, positions=column.positions[rows], untyped=False), rows


def are_lists(column: Column) -> bool:
    """Whether it is text, and every cell that is not empty is a list such as `[0, 2]` or `['x', 'y']`."""
    # Most columns show at once that they are not.
    return is_text(column.values.type) and all(
        pc.all(pc.match_substring_regex(cells, rf"^\s*({_LIST})?\s*$"), min_count=0).as_py()
        for cells in (column.values[:16], column.values)
    )


def as_lists(column: Column) -> Column:
    """Text as the lists that JSON Lines would give. A cell that is no list is its list's one item."""
    if not is_text(column.values.type):
        return column
    coded = as_text(column).dictionary_encode()
    listed = matches(coded.dictionary, rf"^\s*{_LIST}\s*$")
    if not listed.any():
        return column
    cells = zip(coded.dictionary.to_pylist(), listed, strict=True)
    lists = [
        list(map(_value, re.findall(_ITEM, cell))) if own else [cell] * bool(cell.strip())
        for cell, own in cells
    ]
    items, _ = from_python([item for own in lists for item in own])
    values = nest(offsets_of(np.array(list(map(len, lists)))), plain(items)).take(coded.indices)
    return dataclasses.replace(column, values=values, untyped=False)


def _value(item: str) -> str | int | float:
    """A number, or a string as JSON or Python writes it."""
    if item[0] not in "'\"":
        return int(item) if item.lstrip("-").isdigit() and len(item) < 100 else float(item)
    for parse in (json.loads, ast.literal_eval) if "\\" in item else ():
        with contextlib.suppress(ValueError, SyntaxError):
            return parse(item).encode().decode()
    return item[1:-1]


def split_cells(column: Column, separator: str) -> Column:
    """Each cell as the list of what lies between its separators, without spaces around. Lists stay."""
    if is_listed(column):
        return column
    indptr, items = unnest(pc.split_pattern(spell(column, integers=False), separator))
    return dataclasses.replace(column, values=nest(indptr, pc.ascii_trim_whitespace(items)), untyped=False)
