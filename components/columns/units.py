"""Numbers that are written with a unit: money, percentages and durations. A column has one unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.schemas.errors import SparsefxValueError, quote

from .arrays import to_numpy
from .gaps import GAP, SPACE
from .numerals import matches, parse_numbers

SECONDS = "seconds"
TICKS = "ticks"
"""A fit of format 1 took a typed duration for the count of whatever its type counts."""
_UNSURE = "seconds?"
"""`19m` may as well be metres or millions, and `1990s` a decade. They are durations only among others."""

_CODES = "USD EUR GBP JPY CNY CHF CAD AUD NZD INR BRL MXN RUB KRW SEK NOK DKK PLN CZK HUF TRY ZAR SGD HKD"
_CURRENCY = rf"[A-Z]{{0,3}}\p{{Sc}}|{_CODES.replace(' ', '|')}|kr\.?|zł|Kč|Ft|Rs\.?|руб\.?|円|元"
_SPACES = f"{SPACE}*"
_AMOUNT = (
    rf"^{_SPACES}(?P<start>[(+\-−]?){_SPACES}(?P<before>{_CURRENCY})?{_SPACES}(?P<inner>[(+\-−]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,'’ \x{{a0}}\x{{202f}}]*\d)?(?:[eE][+-]?\d+)?|-)"
    rf"(?P<close>\)?){_SPACES}(?P<after>%|{_CURRENCY})?{_SPACES}(?P<outer>\)?){_SPACES}$"
)

_COUNT = r"\d+(?:\.\d{1,2})?"
_DURATIONS = (
    # As Python and pandas write them, where the sign belongs to the days alone.
    r"(?:(?P<d>-?\d+) days?,? \+?)?(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)",
    rf"(?:(?P<d>-?{_COUNT}) ?(?:d|days?),? ?)?(?:(?P<h>{_COUNT}) ?(?:h|hrs?|hours?),? ?)?"
    rf"(?:(?P<m>{_COUNT}) ?(?:m|mins?|minutes?),? ?)?(?:(?P<s>{_COUNT}) ?(?:s|secs?|seconds?))?",
    r"P(?:(?P<d>-?\d+)D)?(?:T(?:(?P<h>\d+)H)?(?:(?P<m>\d+)M)?(?:(?P<s>\d+(?:\.\d+)?)S)?)?",
)


class Unit(NamedTuple):
    name: str
    """A currency, `%`, `SECONDS`, or "" for plain numbers."""
    example: str
    """A cell that has the unit, as in `a.csv, line 2: column "price" holds "$5"`."""


def split_amounts(text: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Amounts like `$5`, `(60)` and `18.2%` as plain numerals, and each one's unit or "". Others stay."""
    parts = pc.extract_regex(text, _AMOUNT)
    start, before, inner, digits, close, after, outer = (to_numpy(group, "") for group in parts.flatten())
    sign, end, units = start + inner, close + outer, before + after
    is_negative = np.isin(sign + end, ["-", "−", "()"])
    is_sound = to_numpy(parts.is_valid()) & ((before == "") | (after == ""))
    is_sound &= is_negative | np.isin(sign + end, ["", "+"])
    # A spreadsheet's format for accounts writes 0 as `$ -`.
    is_sound &= (digits != "-") | ~np.isin(units, ["", "%"])
    plain = np.where(digits == "-", "0", np.where(is_negative, "-" + digits, digits))
    return pc.if_else(is_sound, pa.array(plain, text.type), text), np.where(is_sound, units, "")


def parse_durations(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Durations like `2h 50m`, `0 days 00:11:47` and `PT5M` in seconds, or else NaN; and each one's unit."""
    seconds = np.full(len(text), np.nan)
    for pattern in _DURATIONS:
        groups = pc.extract_regex(text, rf"^\s*{pattern}\s*$").flatten()
        counts = np.stack([parse_numbers(group).astype(np.float64) for group in groups], axis=1)
        fits = ~np.isnan(counts).all(axis=1)
        seconds[fits] = np.nan_to_num(counts[fits]) @ [86_400, 3600, 60, 1]
    return seconds, np.where(matches(text, rf"^\s*{_COUNT} ?[dms]\s*$"), _UNSURE, SECONDS)


def are_unreadable(text: pa.Array) -> np.ndarray:
    """Which cells have a digit, but the form of no number, amount, duration or gap."""
    forms = (GAP, _AMOUNT, *(rf"^\s*{pattern}\s*$" for pattern in _DURATIONS))
    has_form = np.any([matches(text, form) for form in forms], axis=0)
    return matches(text, "[0-9]") & ~has_form & np.isnan(parse_numbers(pc.replace_substring(text, ",", ".")))


def common_unit(units: Sequence[Unit]) -> Unit | None:
    """The one unit of a column whose cells have these units. Plain numbers go with any but a duration."""
    named = sorted((unit for unit in units if unit.name), key=lambda unit: unit.name == _UNSURE)
    if not named:
        return units[0] if units else None
    first = named[0]
    are_durations = first.name in (SECONDS, _UNSURE)
    for other in units:
        if other.name not in ((SECONDS, _UNSURE) if are_durations else (first.name, "")):
            raise SparsefxValueError(
                f"{other.example}, which has another unit than {first.example.rpartition(' holds ')[2]}.\n"
                "  Give all of its cells one unit."
            )
    return first


def check_unit(unit: Unit, fitted: str | None) -> None:
    """Refuses a column's unit if it is in doubt, or does not go with the unit of the fit."""
    name, fitted = SECONDS if unit.name == _UNSURE else unit.name, "" if fitted == TICKS else fitted
    if unit.name == _UNSURE and fitted != SECONDS:
        raise SparsefxValueError(
            f"{unit.example}, which is not a number.\n  Remove its unit, or write a duration as in `19 min`."
        )
    # A spreadsheet may add the sign of a currency, but 18% stands for 0.18 as often as for 18.
    if fitted is not None and name not in ("", fitted) and (fitted or name in ("%", SECONDS)):
        fit = f"the unit {quote(fitted)}" if fitted else "plain numbers"
        raise SparsefxValueError(
            f"{unit.example}, and the fit had {fit}.\n  Write it as the fitted data did."
        )
