"""Strings to numbers, a whole array at a time."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.io import buffers

from .arrays import to_numpy

SEPARATORS = {",": ",", ".": r"\.", " ": r"[ \x{a0}\x{202f}]", "'": "['’]"}
"""The thousands separators, each with its pattern."""
_ONLY_SEPARATES = r"['’\x{a0}\x{202f}]"
_INTEGER = r"^-?[0-9]+$"
_REAL = r"^-?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity))$"


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    # Arrow compiles the pattern in every call, which can cost as much as ten thousand cells.
    return to_numpy(pc.match_substring_regex(text, pattern), False) if len(text) else np.zeros(0, bool)


def parse_numbers(text: pa.Array, decimal: str = ".") -> np.ndarray:
    """Strings as int64 if all spell integers that fit. Else as float64, with NaN for what is no number."""
    if decimal == "." and (gaps := to_numpy(pc.binary_length(text), 0) == 0).any() and not gaps.all():
        numbers = np.full(len(text), np.nan)
        numbers[~gaps] = parse_numbers(text.filter(~gaps))
        return numbers
    if not text.null_count:
        with contextlib.suppress(pa.ArrowInvalid):
            codes = buffers.contents(text.cast(pa.large_binary()))[0]
            if decimal == "." and ord(".") in codes:
                return to_numpy(text.cast(pa.float64()))
            # Arrow would also take `0x10` for an integer.
            if codes.max(initial=0) <= ord("9"):
                return to_numpy(text.cast(pa.int64()))
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
    if pc.any(pc.starts_with(text, "+")).as_py():
        text = pc.replace_substring_regex(text, r"^\+([0-9.,iI])", r"\1")
    if matches(text, _INTEGER).all():
        with contextlib.suppress(pa.ArrowInvalid):
            return to_numpy(text.cast(pa.int64()))
    if decimal == ",":
        # Beside decimal commas a point groups thousands or is a mistake, so it must not parse.
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    return to_numpy(pc.if_else(matches(text, _REAL), text, None).cast(pa.float64()))


def grouped(separator: str) -> str:
    """The pattern of digits in groups of three, or of two as in India."""
    return rf"[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}"


def ungrouped(text: pa.Array, decimal: str, thousands: str | None) -> pa.Array:
    """The strings without the given thousands separator, and without marks that can only be separators."""
    for separator in [_ONLY_SEPARATES, *([SEPARATORS[thousands]] if thousands else [])]:
        if (fits := matches(text, rf"^\s*[+\-−]?{grouped(separator)}([{decimal}]\d*)?\s*$")).any():
            text = pc.if_else(fits, pc.replace_substring_regex(text, separator, ""), text)
    return text
