"""Whether a column gives the label away, from a sample of rows. `init` and the report ask alike.

Only a relation that is all but exact counts. A strong feature errs now and then, and a copy does not.
"""

from typing import NamedTuple

import numpy as np

from sparsefx.schemas.manifest import Relation

from .recognition import FEW_ROWS

_SLIPS = 0.01
"""The errors that are put down to dirty rows, as a share of the errors of a constant guess."""


class Cells(NamedTuple):
    """One column of the sample."""

    keys: np.ndarray
    """A number for each row, which is equal for equal cells."""
    filled: np.ndarray
    numbers: np.ndarray | None = None
    """The column's numbers, if it has one a row, with NaN for a gap."""
    are_times: bool = False


def sample_size(columns: int) -> int:
    return int(np.clip(400_000 // columns, 1000, 10_000))


def relation(column: Cells, label: Cells) -> Relation | None:
    if len(label.keys) < FEW_ROWS:
        return None
    values, classes = _numbered(column.keys), _numbered(label.keys)
    if (
        column.numbers is not None
        and label.numbers is not None
        and _is_rescaled(column.numbers, label.numbers)
    ):
        return "copy"
    if 3 * classes.max() >= len(classes):
        return None
    decides = determines(values, classes)
    if decides and determines(classes, values):
        return "copy"
    # Some of many classes may well lack a measure, but the time of an event tells that it happened.
    may_tell = (classes.max() == 1 or column.are_times) and not column.filled.all()
    if may_tell and determines(classes, column.filled.astype(np.intp)):
        return "presence"
    return "values" if decides and 10 * values.max() < len(values) else None


def _numbered(keys: np.ndarray) -> np.ndarray:
    """The keys renumbered from 0, in their order and with no number left out."""
    if keys.dtype.kind == "i" and keys.min() == 0 and keys.max() < len(keys) and np.bincount(keys).all():
        return keys.astype(np.intp)
    return np.unique(keys, return_inverse=True)[1]


def determines(keys: np.ndarray, others: np.ndarray) -> bool:
    """Whether rows of one key agree in `others`, and often enough that chance does not explain it."""
    keys, others = _numbered(keys), _numbered(others)
    pairs, counts = np.unique(keys * len(keys) + others, return_counts=True)
    agreeing = np.zeros(keys.max() + 1, np.int64)
    np.maximum.at(agreeing, pairs // len(keys), counts)
    if (slips := len(keys) - agreeing.sum()) > _SLIPS * len(keys):
        return False
    # The first row of a key cannot disagree, so only the others are evidence.
    is_evidence = np.ones(len(keys), bool)
    is_evidence[np.unique(keys, return_index=True)[1]] = False
    unusual = (is_evidence & (others != np.bincount(others).argmax())).sum()
    return bool(unusual >= 5 and slips <= _SLIPS * unusual)


def _is_rescaled(numbers: np.ndarray, other: np.ndarray) -> bool:
    """Whether two columns are one amount in two units, or an amount and its logarithm."""
    if not np.isfinite(numbers + other).all() or any(len(np.unique(x)) < FEW_ROWS for x in (other, numbers)):
        return False
    with np.errstate(all="ignore"):
        pairs = [(log(x), y) for log in (np.log, np.log1p) for x, y in ((numbers, other), (other, numbers))]
        fitting = [(x, y) for x, y in [(numbers, other), *pairs] if _are_in_line(x, y)]
        # One huge value in both would make any two columns correlate.
        usual = np.abs(other) <= np.quantile(np.abs(other), 0.9) if fitting else None
        return any(_are_in_line(x[usual], y[usual]) for x, y in fitting)


def _are_in_line(x: np.ndarray, y: np.ndarray) -> bool:
    x, y = x - x.mean(), y - y.mean()
    return bool((x @ y / np.sqrt(x @ x) / np.sqrt(y @ y)) ** 2 > 1 - 1e-6)


def explained(how: Relation, label: str) -> str:
    """A clause about the column. `label` is as a message names it."""
    return {
        "copy": f"it is {label} in another form",
        "presence": f"{label} decides whether it is empty",
        "values": f"each of its values goes with one value of {label}",
    }[how]
