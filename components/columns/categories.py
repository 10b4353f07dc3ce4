"""A column's cells as the values of a category: one spelling for each, and the items of lists."""

import ast
import contextlib
import dataclasses
import json
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import entry_rows, from_python, is_list, is_text, nest, offsets_of, plain, to_numpy, unnest
from .cells import as_text, items_of
from .column import Column
from .numerals import matches

INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
"""Matches only an integer in its usual spelling, so that `007` and `7` stay apart."""

WHOLE_NUMBER = r"^(-?[0-9]+)\.0+$", r"\1"
"""A pattern and its replacement, which turn `2.0` into `2`."""

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?"""
_LIST = rf"\[\s*(?:(?:{_ITEM})(?:(?:\s*,\s*|\s+)(?:{_ITEM}))*)?\s*\]"


def is_listed(column: Column) -> bool:
    return is_list(column.values.type)


def distinct_values(
    column: Column, integers: bool = True, respell: Callable[[pa.Array], pa.Array] | None = None
) -> tuple[pa.LargeStringArray, np.ndarray]:
    """The distinct texts that the cells spell, and each cell's place among them, or -1 if it is empty.

    A table with gaps holds integers as floats. So the float 2.0 is `2`, and with `integers` so is `2.0`.
    """
    coded = as_text(column).dictionary_encode()
    texts, places = coded.dictionary, to_numpy(coded.indices, -1)
    spelled = respell(texts) if respell else texts
    spelled = pc.if_else(pc.equal(spelled, ""), None, spelled)
    if (integers or pa.types.is_floating(column.values.type)) and pc.any(
        pc.match_substring(texts, ".0")
    ).as_py():
        spelled = pc.replace_substring_regex(spelled, *WHOLE_NUMBER)
    if spelled == texts:
        return texts, places
    merged = spelled.dictionary_encode()
    return merged.dictionary, np.append(to_numpy(merged.indices, -1), -1)[places]


def spell(column: Column, integers: bool = True) -> pa.LargeStringArray:
    """Each cell as one of its `distinct_values`, or null if it is empty."""
    texts, places = distinct_values(column, integers)
    return texts.take(pa.array(places, mask=places < 0))


def flattened(column: Column) -> tuple[Column, np.ndarray]:
    """A list column's items, whose strings spell no numbers, and the row of each."""
    if not is_listed(column):
        return column, np.arange(len(column))
    indptr, items = items_of(column)
    return dataclasses.replace(items, untyped=False), entry_rows(indptr)


def first_of_each(column: Column) -> Column:
    """The rows in which each distinct text first occurs. A column that is not text stays whole."""
    if not is_text(column.values.type):
        return column
    # Arrow numbers the values in the order in which it meets them.
    highest = np.maximum.accumulate(column.values.dictionary_encode("encode").indices.to_numpy())
    return column.take(np.flatnonzero(np.diff(highest, prepend=-1)))


def are_lists(column: Column) -> bool:
    """Whether it is text, and every cell that is not empty is a list such as `[0, 2]` or `['x', 'y']`."""
    if not is_text(column.values.type):
        return False
    # Most columns show at once that they are not.
    firsts = column.values[:16].drop_null().cast(pa.large_binary()).to_pylist()
    return all(cell.strip()[:1] in b"[" for cell in firsts) and bool(
        matches(column.values.drop_null(), rf"^\s*({_LIST})?\s*$").all()
    )


def as_lists(column: Column) -> Column:
    """Text as the lists that JSON Lines would give. A cell that is no list is its list's one item."""
    if not is_text(column.values.type):
        return column
    coded = as_text(column).dictionary_encode()
    listed = matches(coded.dictionary, rf"^\s*{_LIST}\s*$")
    if not listed.any():
        return column
    lists = [
        list(map(_value, re.findall(_ITEM, cell))) if is_list_cell else [cell] * bool(cell.strip())
        for cell, is_list_cell in zip(coded.dictionary.to_pylist(), listed, strict=True)
    ]
    items, _ = from_python([item for row in lists for item in row])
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
