"""Times as microseconds since 1970, to and from their parts, in the proleptic Gregorian calendar.

It is integer arithmetic alone, so that the same lines run on NumPy's arrays and in a graph.
"""

import collections
from collections.abc import Callable, Mapping
from typing import Any

SECOND, DAY = 10**6, 86_400 * 10**6
_MARCH_OF_YEAR_0 = -719_468
"""Years start in March here, which puts a leap day last."""

Integers = Any
"""An array or a tensor of int64."""


def day_number(year: Integers, month: Integers, day: Integers) -> Integers:
    """Days since 1970. Month 13 is the next year's first."""
    months = 12 * year + month - 3
    year, month = months // 12, months % 12
    return (
        365 * year
        + year // 4
        - year // 100
        + year // 400
        + (153 * month + 2) // 5
        + day
        - 1
        + _MARCH_OF_YEAR_0
    )


FIRST, END = day_number(1, 1, 1) * DAY, day_number(10_000, 1, 1) * DAY
"""The range of times that we take: the years 1 to 9999."""


def date_of(days: Integers) -> tuple[Integers, Integers, Integers]:
    """The year, the month and the day."""
    era, day = (days - _MARCH_OF_YEAR_0) // 146_097, (days - _MARCH_OF_YEAR_0) % 146_097
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return 400 * era + year + month // 10, (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1


def time_of(fields: Mapping[str, Any], zeros: Any, last_year: int) -> tuple[Integers, Integers, Any]:
    """The time on the clock that the fields of a format spell, its offset, and whether it exists."""
    first = {"year": zeros + 1900, "month": zeros + 1, "day": zeros + 1}
    given = collections.defaultdict(lambda: zeros, {**first, **fields})
    year = last_year - (last_year - given["short_year"]) % 100 if "short_year" in given else given["year"]
    month = given["month_name" if "month_name" in given else "month"]
    day = given["day_of_year" if "day_of_year" in given else "day"]
    hour = given["short_hour"] % 12 + 12 * given["half"] if "short_hour" in given else given["hour"]
    days, last = day_number(year, month, day), zeros + 12 if "day_of_year" in given else month
    offset = (1 - 2 * given["sign"]) * (60 * given["zone_hour"] + given["zone_minute"]) * 60 * SECOND
    # A leap second repeats the one before it.
    second = given["second"] - given["second"] // 60
    of_day = ((60 * hour + given["minute"]) * 60 + second) * SECOND + given["fraction"]
    clock = days * DAY + of_day
    exists = (year > 0) & (month > 0) & (days < day_number(year, last + 1, 1)) & (of_day <= DAY)
    return clock, offset, exists & (clock - offset >= FIRST) & (clock - offset < END)


def parts_of(time: Integers) -> dict[str, Callable[[], tuple[Integers, Integers, int]]]:
    """For each part of a time: its value, how many values it has before it repeats, and the first of them."""
    days = time // DAY
    year, month, day = date_of(days)

    def within(first: Integers, following: Integers) -> tuple[Integers, Integers, int]:
        return days - first + 1, following - first, 1

    return {
        "year": lambda: (year, None, 0),
        "month": lambda: (month, 12, 1),
        "day": lambda: within(days - day + 1, day_number(year, month + 1, 1)),
        "day_of_year": lambda: within(day_number(year, 1, 1), day_number(year, 13, 1)),
        "weekday": lambda: ((days + 3) % 7, 7, 0),
        "hour": lambda: (time // (3600 * SECOND) % 24, 24, 0),
        "minute": lambda: (time // (60 * SECOND) % 60, 60, 0),
    }
