"""Strings to numbers, a whole array at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import to_numpy

_INTEGER = r"^-?[0-9]+$"
_REAL = r"^-?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity))$"


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(text, pattern), False)


def parse_numbers(text: pa.Array, decimal: str = ".") -> np.ndarray:
    """int64 if every string spells an integer that fits. Else float64, with NaN for what spells no number."""
    if not text.null_count:
        try:
            if pc.all(pc.ascii_is_decimal(text), min_count=0).as_py():
                return to_numpy(text.cast(pa.int64()))
            if decimal == "." and pc.any(pc.match_substring(text[:100], ".")).as_py():
                return to_numpy(text.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
    if pc.any(pc.starts_with(text, "+")).as_py():
        text = pc.replace_substring_regex(text, r"^\+([0-9.,iI])", r"\1")
    if matches(text, _INTEGER).all():
        try:
            return to_numpy(text.cast(pa.int64()))
        except pa.ArrowInvalid:
            pass
    if decimal == ",":
        # Beside decimal commas a point groups thousands or is a mistake, so it must not parse.
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    return to_numpy(pc.if_else(matches(text, _REAL), text, None).cast(pa.float64()))


def split_lines(block: bytes) -> pa.Array:
    return pc.split_pattern(pa.array([block], pa.large_binary()).cast(pa.large_string()), "\n").flatten()
