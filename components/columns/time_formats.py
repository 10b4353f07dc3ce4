"""A time's format as a regular expression with a group for each field, for Arrow and for TensorFlow."""

import datetime
import functools
import re

UNITS = {"unix": 10**6, "unix_ms": 10**3}
"""The formats of numbers, and the microseconds that each counts in."""

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905

NAMES = {"month_name": ["", *(month[:3] for month in _MONTHS)], "half": ["am", "pm"], "sign": ["+", "-"]}
"""The fields that are words. A word counts by its first three letters, and stands for its position."""

_SPACE = r"[\s\x{a0}\x{202f}]"
NO_TIME = rf"^{_SPACE}*(?i:|na|nat|n/a|nan|null|none){_SPACE}*$"
"""An empty cell, or a usual way to write one."""

_ZONE = r"(?P<sign>[+-])(?P<zone_hour>[01]\d|2[0-3])(?::?(?P<zone_minute>[0-5]\d))?"
_ISO = (
    r"(?P<year>\d{4})-?(?P<month>0[1-9]|1[0-2])-?(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?P<hour>[01]\d|2[0-3])(?::?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d)"
    rf"(?:[.,](?P<fraction>\d{{1,6}})\d*)?)?)? ?(?:Z|UTC|{_ZONE})?)?"
)
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>1[0-2]|0?[1-9])",
    "b": f"(?P<month_name>{'|'.join(month[:3] for month in _MONTHS)})",
    "B": f"(?P<month_name>{'|'.join(_MONTHS)})",
    "d": r" ?(?P<day>3[01]|[12]\d|0?[1-9])",
    "j": r"(?P<day_of_year>3[0-6]\d|[12]\d\d|0?[1-9]\d|0?0?[1-9])",
    "a": f"(?:{'|'.join(day[:3] for day in _DAYS)})",
    "A": f"(?:{'|'.join(_DAYS)})",
    "H": r"(?P<hour>2[0-3]|[01]?\d)",
    "I": r"(?P<short_hour>1[0-2]|0?[1-9])",
    "p": r"(?P<half>am|pm)",
    "M": r"(?P<minute>[0-5]?\d)",
    "S": r"(?P<second>[0-5]?\d)",
    "f": r"(?P<fraction>\d{1,6})\d*",
    "z": f"(?:Z|{_ZONE})",
    "Z": "(?:UTC|GMT)",
    "%": "%",
}
_RIVALS = ("Yy", "mbBj", "dj", "HI")
"""Directives that set the same field."""


def check_format(format: str) -> str:
    """The format, or a ValueError if strptime could not read what it describes."""
    if format in UNITS:
        return format
    if not set(re.findall("%(.)", format)) - {"%"}:
        raise ValueError('has no directive. Write it as strptime does, as in "%d/%m/%Y %H:%M", or as `unix`.')
    try:
        datetime.datetime.strptime(
            datetime.datetime(2001, 2, 3, tzinfo=datetime.UTC).strftime(format), format
        )
    except (ValueError, re.error) as error:
        cause = "a directive stands twice" if isinstance(error, re.error) else str(error)[:100]
        raise ValueError(f"is not one of strptime: {cause}. Mend it, or use `unix`.") from None
    return format


def why_not_in_graph(format: str | None) -> str | None:
    used = re.findall("%(.)", format or "")
    if others := [directive for directive in used if directive not in _DIRECTIVES]:
        return f"its `format` has %{others[0]}"
    for rivals in _RIVALS:
        if len(both := [f"%{directive}" for directive in used if directive in rivals]) > 1:
            return f"its `format` has both {both[0]} and {both[1]}"
    return None


@functools.cache
def pattern_of(format: str | None) -> str:
    """For ISO 8601, or a format of strptime's that a graph can repeat."""

    def translate(found: re.Match[str]) -> str:
        directive, space, literal = found.groups()
        return _DIRECTIVES[directive] if directive else f"{_SPACE}+" if space else rf"\x{{{ord(literal):x}}}"

    inner = _ISO if format is None else re.sub(r"%(.)|(\s+)|(.)", translate, format.strip())
    return f"(?i)^{_SPACE}*{inner}{_SPACE}*$"


def fields_of(pattern: str) -> dict[str, str]:
    """For each field, the pattern in which that is the only group."""
    names = re.findall(r"\(\?P<(\w+)>", pattern)
    return {name: re.sub(r"\(\?P<\w+>", "(?:", pattern.replace(f"(?P<{name}>", "(")) for name in names}
