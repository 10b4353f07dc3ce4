"""The ways to write a gap: the usual words, and the marks that `read.na_values` names."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from .arrays import is_time, plain

SPACE = "[\\s\xa0\u202f]"

PANDAS_GAPS = (
    *("NA", "N/A", "n/a", "NaN", "nan", "-NaN", "-nan", "NULL", "null", "None", "<NA>"),
    *("#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
"""The cells that `pandas.read_csv` takes for gaps."""

_OTHER_GAPS = ("", "nat", "nil", "missing", "unknown", r"[?.\-–—]+", "#DIV/0!")

GAP = f"^{SPACE}*(?i:{'|'.join([*map(re.escape, PANDAS_GAPS), *_OTHER_GAPS])}){SPACE}*$"
"""Matches a gap among numbers and times: an empty cell, or a usual way to write one."""

NO_LABEL = f"^{SPACE}*(?:{'|'.join(map(re.escape, [*PANDAS_GAPS, 'NaT', '?']))}){SPACE}*$"
"""Matches a gap among labels. It takes fewer words, since `unknown`, `none` and `-` are usual classes."""


def pattern_of_marks(marks: Sequence[str]) -> str:
    """The pattern of a cell that is one of the marks. A number may have more or fewer zeros at its end."""

    def pattern(mark: str) -> str:
        if number := re.fullmatch(r"(-?\d+)(?:[.,](\d*?)0*)?", mark := mark.strip()):
            # Exactly three zeros are left out, since `1.000` may be a thousand.
            return f"{number[1]}[.,]{number[2]}0*" if number[2] else f"{number[1]}(?:[.,](?:00?|0000+))?"
        return "".join(rf"\x{{{ord(letter):x}}}" for letter in mark)

    return f"^{SPACE}*(?:{'|'.join(map(pattern, marks))}){SPACE}*$"


def without_marks(cells: pa.Array, marks: Sequence[str]) -> pa.Array:
    """The cells with null in place of each mark. Numbers and times count as they would be written."""
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_in(cells, pa.array(marked_numbers(marks), cells.type)), None, cells)
    if not (cells.type == pa.large_string() or pa.types.is_integer(cells.type) or is_time(cells.type)):
        return cells
    texts = plain(cells) if is_time(cells.type) else cells.cast(pa.large_string())
    return pc.if_else(pc.match_substring_regex(texts, pattern_of_marks(marks)), None, cells)


def marked_numbers(marks: Sequence[str]) -> list[float]:
    is_number = re.compile(r"\s*-?(\d+([.,]\d+)?([eE][+-]?\d+)?|(?i:inf))\s*").fullmatch
    return [float(mark.replace(",", ".")) for mark in marks if is_number(mark)]
