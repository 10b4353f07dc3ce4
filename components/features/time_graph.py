"""The twin of `columns/times.py`, in TensorFlow ops."""

import numpy as np
import tensorflow as tf

from sparsefx.components.columns import calendar
from sparsefx.components.columns.time_formats import NAMES, NO_TIME, UNITS, fields_of, pattern_of

from .scaling import ABSENT, floats_in_graph


def as_times(cells: tf.Tensor, format: str | None, may_be_empty: bool, where: str) -> tf.Tensor:
    """Microseconds, with `ABSENT` for an empty cell. Any other that is no time is an error."""
    if cells.dtype == tf.string:
        empty = tf.strings.regex_full_match(cells, NO_TIME)
    else:
        empty = tf.math.is_nan(numbers := floats_in_graph(cells))
    if format in UNITS:
        if cells.dtype == tf.string:
            numbers = tf.strings.to_number(tf.where(empty, "nan", cells), tf.float64)
        times, known = _from_numbers(numbers, UNITS[format])
    else:
        times, known = _from_texts(cells, pattern_of(format))
    wrong = ~(known | empty) if may_be_empty else ~known
    problem = [f"{where} holds what is no time of its format:", tf.boolean_mask(cells, wrong)]
    with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(wrong), problem)]):
        return tf.where(empty, ABSENT, times)


def _from_texts(cells: tf.Tensor, pattern: str) -> tuple[tf.Tensor, tf.Tensor]:
    matched = tf.strings.regex_full_match(cells, pattern)
    cells = tf.where(matched, cells, "")
    fields = {
        name: _field(name, tf.strings.regex_replace(cells, own, r"\1"))
        for name, own in fields_of(pattern).items()
    }
    times, exists = calendar.time_of(fields, tf.zeros_like(cells, tf.int64))
    return times, exists & matched


def _field(name: str, cells: tf.Tensor) -> tf.Tensor:
    if name in NAMES:
        words = tf.strings.substr(tf.strings.lower(cells), 0, 3)
        return tf.argmax(words[:, None] == NAMES[name], axis=1)
    padded = tf.strings.substr(cells + "000000", 0, 6) if name == "fraction" else "0" + cells
    return tf.strings.to_number(padded, tf.int64)


def _from_numbers(numbers: tf.Tensor, unit: int) -> tuple[tf.Tensor, tf.Tensor]:
    known = (numbers * unit >= np.float64(calendar.FIRST)) & (numbers * unit < np.float64(calendar.END))
    whole = tf.floor(numbers := tf.where(known, numbers, np.float64(0)))
    return tf.cast(whole, tf.int64) * unit + tf.cast(tf.round((numbers - whole) * unit), tf.int64), known
