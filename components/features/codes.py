"""For `init`: whether a column's integers are codes, whose order and distances mean nothing, or amounts."""

import itertools
import re

import numpy as np

from .recognition import CODE_NAME, FEW_ROWS, ColumnSummary


def _any_of(words: str) -> str:
    return f"({'|'.join(words.split())})"


_THING = _any_of(
    "ip os app channel device browser platform site domain port protocol proto status campaign advertiser "
    "publisher user userid item itemid movie movieid product productid customer client account member "
    "patient occupation respondent employee session order store shop vendor seller merchant supplier brand "
    "department dept branch team agent driver carrier flight route station region zone district tract "
    "precinct county state country city phone card ticket invoice serial"
)
_AMOUNT = _any_of(
    "n num number nb count counts total sum mean avg min max age length size width height weight distance "
    "day days month months year years hour hours minute minutes seconds time duration price amount cost fee "
    "fare salary income revenue sales balance budget value score rating rank qty quantity miles km power "
    "horsepower hp kw speed capacity volume mileage calories points bytes views population percent pct is "
    "has per on in to from by since"
)


def why_codes(column: ColumnSummary) -> str | None:
    if not column.is_integers:
        return None
    if column.is_named(CODE_NAME) or any(map(re.compile(r"0\d").match, column.sample)):
        return "They are digits, but read as codes."
    # `flight_number` is a code, and `number_of_flights` and `time_on_site` are not.
    is_amount = column.is_named(f"(^|_){_AMOUNT}(_|$)")
    is_numbered = column.is_named(f"^{_THING}_(no|nr|nbr|num|number)$")
    if (
        column.low >= -1
        and column.high > 1
        and (is_numbered or (column.is_named(f"(^|_){_THING}$") and not is_amount))
    ):
        return "Their name is that of something that is numbered."
    if is_amount or column.low < 0:
        return None
    if _are_long(column):
        return "They are long numbers of one length, as codes are."
    counts = {int(cell): rows for cell, rows in column.counts.items() if cell.isascii() and cell.isdigit()}
    if _is_jagged(column, counts) or _is_rough(counts):
        return "Their frequencies jump about, as codes' do."
    if (
        column.is_leading
        and len(counts) >= FEW_ROWS
        and column.distinct_share <= 0.9
        and _count_up(column, counts)
    ):
        return "They lead a table with no header, as the numbers of users and items do."
    return None


def _are_long(column: ColumnSummary) -> bool:
    """Amounts of that size differ in length, or are round."""
    lengths = np.array([len(cell.strip()) for cell in column.sample])
    is_round = 4 * sum(cell.endswith("00") for cell in column.sample) > len(lengths)
    is_alike = (lengths == lengths.max()).mean() > (0.75 if lengths.max() > 9 else 0.99)
    return bool(lengths.max() >= 8 and is_alike and not is_round and len(lengths) >= FEW_ROWS)


def _is_jagged(column: ColumnSummary, counts: dict[int, int]) -> bool:
    """Whether small integers have several steep rises and falls in frequency, which amounts seldom do."""
    if column.low not in (0, 1) or column.high > 200:
        return False
    rows = [counts.get(value, 0) for value in range(int(column.low), int(column.high) + 1)]
    # People round their amounts, so a rise to a multiple of 5, and the fall from it, say nothing.
    steps = [
        step
        for value, step in enumerate(itertools.pairwise(rows), int(column.low))
        if value < 9 or value % 5 in (1, 2, 3)
    ]
    rises, falls = sum(b > 3 * a + 30 for a, b in steps), sum(a > 3 * b + 30 for a, b in steps)
    return all(rows) and rises >= 2 and falls >= 2


def _is_rough(counts: dict[int, int]) -> bool:
    """Whether many neighbours, round numbers aside, differ in frequency by far and by more than chance."""
    pairs = [
        (rows, counts[value + 1])
        for value, rows in counts.items()
        if value % 5 in (1, 2, 3) and value + 1 in counts
    ]
    lower, upper = np.array([pair for pair in pairs if sum(pair) >= 10]).reshape(-1, 2).T
    differ = (np.maximum(lower, upper) > 1.5 * np.minimum(lower, upper)) & (
        (lower - upper) ** 2 > 4 * (lower + upper)
    )
    return len(differ) >= 30 and differ.mean() > 0.4


def _count_up(column: ColumnSummary, counts: dict[int, int]) -> bool:
    """Whether they could number things: from the start in a narrow table, or evenly over their range."""
    from_start = column.low <= 1 + column.high / 100
    quarters, _ = np.histogram(list(counts), 4, weights=list(counts.values()))
    is_even = quarters.min() > 0.6 * quarters.max()
    return bool((from_start and column.columns <= 4) or (is_even and (from_start or len(counts) > 100)))
