"""A column's cells as the values of a category: one spelling for each, and the items of lists."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import is_list
from .cells import as_text
from .column import Column


def is_listed(column: Column) -> bool:
    return is_list(column.values.type)


def spell(column: Column, integers: bool = True) -> pa.LargeStringArray:
    """Each cell as text, or null if it is empty.

    A table with gaps holds integers as floats. So the float 2.0 is `2`, and with `integers` so is `2.0`.
    """
    text = as_text(column)
    if integers or pa.types.is_floating(column.values.type):
        coded = text.dictionary_encode()
        text = pc.replace_substring_regex(coded.dictionary, r"^(-?[0-9]+)\.0+$", r"\1").take(coded.indices)
    return pc.if_else(pc.equal(text, ""), None, text)


def flattened(column: Column) -> tuple[Column, np.ndarray]:
    """A list column's items, and the row of each. A plain column is one of lists of one."""
    if not is_listed(column):
        return column, np.arange(len(column))
    lengths = pc.list_value_length(column.values).fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(column)), lengths)
    return Column(
        column.name, column.values.flatten(), column.path, column.positions[rows], column.unit
    ), rows
