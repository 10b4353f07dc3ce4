"""Time zones as tables, which a graph can hold: when a zone's offset from UTC changed, and to what."""

import bisect
import datetime
import functools
import itertools
import re
import zoneinfo

import numpy as np

from sparsefx.schemas.errors import SparsefxValueError, quote

from . import calendar

_EPOCH, _WEEK = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), 7 * 86_400
_SECONDS = range(*(calendar.day_number(year, 1, 1) * 86_400 for year in (1840, 2200)))
"""The times that are searched. No zone changed before them, and after them the last offset holds."""


def zone_named(name: str) -> datetime.tzinfo:
    """A time zone, by its name in the IANA database or by an offset as Arrow writes it."""
    try:
        if re.fullmatch(r"[+-]\d\d:\d\d", name):
            return datetime.datetime.strptime(name, "%z").tzinfo or datetime.UTC
        return zoneinfo.ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise SparsefxValueError(
            f"unknown time zone {quote(name)}. Use a name such as America/Chicago or UTC."
        ) from None


@functools.cache
def changes_of(name: str) -> tuple[np.ndarray, np.ndarray]:
    """In microseconds: when the offset changed; and the offset before the first change and after each."""
    zone = zone_named(name)

    def offset(second: int) -> float:
        local = (_EPOCH + datetime.timedelta(seconds=second)).astimezone(zone)
        return (local.utcoffset() or datetime.timedelta()).total_seconds()

    # zoneinfo does not list its changes, so each week is asked, and a change is then narrowed down.
    weeks = [(second, offset(second)) for second in _SECONDS[:: len(_SECONDS) if name == "UTC" else _WEEK]]
    changes = [
        start + bisect.bisect(range(start, stop), False, key=lambda second: offset(second) != before)
        for (start, before), (stop, after) in itertools.pairwise(weeks)
        if before != after
    ]
    offsets = [weeks[0][1], *map(offset, changes)]
    return np.array(changes, np.int64) * calendar.SECOND, np.array(offsets, np.int64) * calendar.SECOND
