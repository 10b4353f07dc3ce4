"""The cells that stand for a gap in a column, beyond the usual words, and that `read.na_values` must name."""

import re

from sparsefx.components.columns.gaps import GAP
from sparsefx.components.features.recognition import FEW_ROWS, ColumnSummary, Proposal

SENTINELS = [
    *(-1, 77, 88, -999.25, -999.9, 999.9, 9999.9, -32768),
    *(sign * (10**digits - less) for sign in (1, -1) for digits in range(2, 11) for less in (1, 2, 3)),
]
"""What surveys and instruments write for a gap. Each is one only if it lies far from the other values."""


def marks_of_feature(column: ColumnSummary, proposal: Proposal) -> list[str]:
    kind = proposal.kind
    if kind == "datetime" and column.times:
        return column.times.strays
    if kind != "dense" or not column.is_scalars:
        return []
    return [word for word in column.words if not re.match(GAP, word)] + _written(_far_sentinels(column))


def marks_of_label(column: ColumnSummary) -> list[str]:
    """The marks of a gap in a numeric label. Among classes there are none: any cell may be a class."""
    if not (column.is_numbers and column.is_scalars) or (column.whole and len(column.counts) < FEW_ROWS):
        return []
    return [*column.words, *_written([value for value in _far_sentinels(column) if value < -1])]


def _far_sentinels(column: ColumnSummary) -> list[float]:
    low, high = column.usual_range
    if low >= high:
        return []
    span, far = high - low, []
    for value, rows in column.sentinels.items():
        if value == -1:
            after = (column.counts.get(cell, 0) for cell in "01")
            is_far = low >= 0 and len(column.counts) > 10 and rows >= 5 and rows > 3 * max(after)
        elif value < 0:
            is_far = low - value > span or low >= 0
        else:
            is_far = value - high > 2 * span and rows > 1 and not (column.unit or _are_charm_prices(column))
        far += [value] * is_far
    return sorted(far)


def _are_charm_prices(column: ColumnSummary) -> bool:
    """Among prices such as 199 and 299, 999 is one more."""
    return 5 * sum(bool(re.search(r"\d9\D*$", cell)) for cell in column.counts) > len(column.counts) + 10


def _written(values: list[float]) -> list[str]:
    return [f"{value:.12g}" for value in values]
