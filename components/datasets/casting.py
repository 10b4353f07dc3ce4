"""Casts of values in memory that change nothing but the rounding of a float."""

import warnings
from collections.abc import Callable
from typing import NoReturn

import numpy as np
import tensorflow as tf

from sparsefx.components.records.values import count_inexact
from sparsefx.schemas.errors import SparsefxTypeError, warn


def cast(values: np.ndarray, dtype: tf.DType, what: str, refuse: Callable[[int], NoReturn]) -> np.ndarray:
    """`values` in `dtype`. `refuse` gets the flat position of the first value that does not fit."""
    if not values.size:
        return np.zeros(values.shape, dtype.as_numpy_dtype)
    strings = values.dtype.kind in "OSUT"
    if strings != (dtype == tf.string) or values.dtype.kind in "Mm":
        raise SparsefxTypeError(
            f"{what} holds {'strings or objects' if strings else values.dtype}, and its spec is of "
            f"{dtype.name}.\n  Convert the values, or change the spec."
        )
    if strings or values.dtype == dtype.as_numpy_dtype:
        return values.astype(object, copy=False) if strings else values
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        changed = values.astype(dtype.as_numpy_dtype)
    if dtype.is_floating or dtype.is_complex:
        wrong = np.isinf(changed) & np.isfinite(values)
        if values.dtype.kind == "c" and not dtype.is_complex:
            wrong |= values.imag != 0
    else:
        wrong = (changed != values) | ((changed < 0) != (values < 0))
    if wrong.any():
        refuse(int(np.argmax(wrong)))
    if dtype == tf.float32:
        warn_if_inexact(values, what)
    return changed


def warn_if_inexact(values: np.ndarray, what: str) -> None:
    if count_inexact(values):
        advice = "Scale them down first, or keep them as dense int64."
        warn(f"{what}: integers above 2^24 lose digits in float32. {advice}")
