"""Numbers as the report and the command line show them."""

import datetime


def percent(part: float, whole: float = 1) -> str:
    """A share as a percentage, which is never rounded to 0% or to 100%."""
    share = part / whole if whole else 0
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def of_rows(count: int, rows: int) -> str:
    return f"{count:,} of {rows:,} rows ({percent(count, rows)})"


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e13 else f"{value:.4g}"


def moment(microseconds: int) -> str:
    """Microseconds since 1970 as a date and a time, to the minute."""
    # A zone's clock can lie some hours outside the years 1 to 9999, which is all that Python has.
    seconds = min(max(microseconds // 10**6, -62_135_596_800), 253_402_300_799)
    return (datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)).isoformat(" ", "minutes")
