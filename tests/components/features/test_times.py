"""Times are read as Python reads them, on batches and in a graph."""

import datetime
import zoneinfo

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from sparsefx.components.columns.arrays import ABSENT, make_column
from sparsefx.components.columns.types import numbers_in, parse
from sparsefx.components.features.datetime import Datetime
from sparsefx.components.features.stored import fitted_features
from sparsefx.schemas import SparsefxError
from sparsefx.schemas.layouts import ColumnType

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
CLOCK, UTC = 0, 1
FORMATS = [
    "%d/%b/%y %H:%M",
    "%a %b %d %H:%M:%S %Z %Y",
    "%A, %d %B %Y at %I:%M %p",
    "%m/%d/%Y %I:%M:%S.%f%p %z",
    "%Y%m%d%H%M",
    "%Y.%j (100%%)",
    "%H:%M",
    "%Y年%m月%d日",
]


def microseconds(time):
    return (time.replace(tzinfo=time.tzinfo or datetime.UTC) - EPOCH) // datetime.timedelta(microseconds=1)


def random_times(seed, count=300, offsets=True):
    random = np.random.default_rng(seed)
    edges = [
        (2000, 2, 29),
        (1900, 3, 1),
        (1969, 12, 31, 23, 59, 59, 999_999),
        (2024, 12, 31, 12),
        (1970, 1, 1),
    ]
    times = [EPOCH + datetime.timedelta(microseconds=int(n)) for n in random.integers(-3e16, 2e17, count)]
    times += [datetime.datetime(*edge, tzinfo=datetime.UTC) for edge in edges]
    zones = (
        datetime.timezone(datetime.timedelta(minutes=int(n))) for n in random.integers(-800, 800, len(times))
    )
    return [time.astimezone(zone) for time, zone in zip(times, zones, strict=True)] if offsets else times


def offline(cells, format, at=UTC, **options):
    column = make_column("when", pa.array(cells), "a.csv", np.arange(len(cells)) + 2)
    return numbers_in(parse(column, ColumnType(kind="time", format=format, **options), ""))[:, at].tolist()


def in_graph(cells, format, at=UTC, **options):
    feature = Datetime(column="when", format=format, missing="median", **options)
    layout = {
        "shape": [2],
        "dtype": "int64",
        "sparse": False,
        "range": (0, 0),
        "integers": False,
        "types": {},
    }
    (fitted,) = fitted_features({"when": feature}, {"when": layout}, "").values()
    return fitted.serving().encode({"when": tf.constant(np.array(cells))}).numpy()[:, at].tolist()


@pytest.mark.parametrize("read", [offline, in_graph])
@pytest.mark.parametrize("format", FORMATS)
def test_formats_agree_with_strptime(format, read):
    cells = [time.strftime(format) for time in random_times(FORMATS.index(format), offsets="%z" in format)]
    cells += [cells[0].upper(), cells[1].lower(), cells[2].replace(" ", "  "), cells[3].replace("/0", "/")]
    expected = [microseconds(datetime.datetime.strptime(cell, format)) for cell in cells]
    assert read([*cells, f" {cells[0]} ", "", "NaT"], format) == [*expected, expected[0], ABSENT, ABSENT]


@pytest.mark.parametrize("read", [offline, in_graph])
def test_iso_agrees_with_fromisoformat(read):
    times = random_times(0)
    cells = [t.isoformat(gap, detail) for t in times for gap, detail in [("T", "auto"), (" ", "minutes")]]
    cells += [time.strftime(own) for time in times for own in ("%Y-%m-%d", "%Y%m%dT%H%M%SZ", "%Y-%m-%d %H%z")]
    cells += ["0001-01-01", "9999-12-31T23:59:59.999999999", "2020-05-17T10:00:00,5+02"]
    assert read(cells, None) == [microseconds(datetime.datetime.fromisoformat(cell)) for cell in cells]


@pytest.mark.parametrize("read", [offline, in_graph])
def test_a_month_the_end_of_a_day_and_a_leap_second(read):
    expected = [(2024, 1, 1), (2024, 1, 2), (2016, 12, 31, 23, 59, 59)]
    found = read(["2024-01", "2024-01-01T24:00:00", "2016-12-31T23:59:60Z"], None)
    assert found == [microseconds(datetime.datetime(*parts)) for parts in expected]


@pytest.mark.parametrize("read", [offline, in_graph])
@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_the_clock_is_the_written_one_or_that_of_the_timezone(read, zone):
    times = [time for time in random_times(1, 3000) if time.year < 2200]
    change = datetime.datetime(2024, 3, 10, 7, tzinfo=datetime.UTC)
    times += [change, change - datetime.timedelta(microseconds=1)]
    local = [time.astimezone(zoneinfo.ZoneInfo(zone)) if zone else time for time in times]
    clocks = [microseconds(time.replace(tzinfo=None)) for time in local]
    assert read([time.isoformat() for time in times], None, CLOCK, timezone=zone) == clocks
    if zone:
        naive = [time.replace(tzinfo=None).isoformat() for time in local]
        assert read(naive, None, CLOCK, timezone=zone) == clocks
        assert read(naive, None, timezone=zone) == [microseconds(time.replace(fold=0)) for time in local]
        assert read([int(change.timestamp())], "unix", CLOCK, timezone=zone) == clocks[-2:-1]


@pytest.mark.parametrize("read", [offline, in_graph])
def test_formats_are_tried_in_order_and_the_century_can_be_chosen(read):
    formats, cells = ("%d/%m/%y", "%m/%d/%y", "iso"), ["02/03/55", "12/31/20", "2001-02-03"]
    expected = [(1955, 3, 2), (2020, 12, 31), (2001, 2, 3)]
    assert read(cells, formats, last_year=2020) == [microseconds(datetime.datetime(*day)) for day in expected]


@pytest.mark.parametrize("read", [offline, in_graph])
def test_unix_times(read):
    assert read([0, -1, 253402300799], "unix") == [0, -(10**6), 253402300799 * 10**6]
    assert read(["1.5", "-0.25", " 1e3 ", ""], "unix") == [1_500_000, -250_000, 10**9, ABSENT]
    assert read([1_700_000_000_123], "unix_ms") == [1_700_000_000_123_000]


@pytest.mark.parametrize(
    ("cell", "format"),
    [
        *((cell, None) for cell in ["2023-02-29", "1900-02-29", "2021-04-31", "2021-13-01", "0000-01-01"]),
        *(
            (cell, None)
            for cell in ["2021-01-01 24:01", "202101", "2021-01-01T10:61", "30/09/2021", "1700000000", "soon"]
        ),
        ("9999-12-31T23:00-02:00", None),
        ("31/Sep/21 17:20", "%d/%b/%y %H:%M"),
        ("30/ſep/21 17:20", "%d/%b/%y %H:%M"),
        ("2021-09-30", "%d/%b/%y %H:%M"),
        ("2023.366", "%Y.%j"),
        ("1700000000000", "unix"),
        ("inf", "unix"),
        ("noon", "unix"),
    ],
)
def test_an_impossible_date_is_an_error_in_both_places(cell, format):
    with pytest.raises(SparsefxError, match='a.csv, row 3: column "when" holds .*, which is no time'):
        offline(["", cell], format)
    with pytest.raises(tf.errors.InvalidArgumentError):
        in_graph(["", cell], format)


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("s", "Asia/Kolkata"), pa.date32()])
def test_typed_times_need_no_format_and_ignore_one(kind):
    cells = pa.array([-86400, None, 1_699_920_000], pa.timestamp("s")).cast(kind)
    for format in (None, "unix", "%Y-%d-%m"):
        assert offline(cells, format) == [-86400 * 10**6, ABSENT, 1_699_920_000 * 10**6]


def test_other_directives_are_read_by_python_and_named():
    assert offline(["2021 39 4", ""], "%G %V %u") == [microseconds(datetime.datetime(2021, 9, 30)), ABSENT]
    for format, said in [("%Q", "bad directive"), ("yyyy-MM-dd", "no directive"), ("%d %d", "twice")]:
        with pytest.raises(SparsefxError, match=said):
            Datetime.parse({"format": format})
