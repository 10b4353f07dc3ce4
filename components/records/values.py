"""Numbers as a tf.Example can hold them, or an error where it cannot."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from sparsefx.components.columns.arrays import row_of

Refuse = Callable[[int, str, str], NoReturn]
"""Raises an error from a row, a problem such as `holds nan, …`, and a fix. `Column.fail` is one."""


def storable(values: np.ndarray, refuse: Refuse, indptr: np.ndarray | None = None) -> np.ndarray:
    """`values` as finite float32. They are rows of an array, or with `indptr` the entries of sparse rows."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32, copy=False)
    finite = np.isfinite(rounded)
    if not finite.all():
        index = int(np.argmin(finite.reshape(-1)))
        value = values.reshape(-1)[index]
        row = index // values[0].size if indptr is None else row_of(indptr, index)
        if np.isfinite(value):
            refuse(row, f"holds {value:g}, which is too large for float32.", "Scale it below 3.4e38.")
        refuse(row, f"holds {value}, which is not a finite number.", "Replace or remove such values.")
    return rounded


def count_inexact(values: np.ndarray) -> int:
    """How many whole numbers would change on becoming float32."""
    if values.dtype.kind not in "iu" or not values.size:
        return 0
    if max(int(values.max()), -int(values.min())) <= 1 << 24:
        return 0
    with np.errstate(invalid="ignore"):
        return int(np.count_nonzero(values.astype(np.float32).astype(values.dtype) != values))
