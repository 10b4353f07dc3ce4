from sparsefx.pipeline import run
from sparsefx.schemas.figures import moment


def test_a_time_outside_the_calendar_is_shown_as_its_nearest_end():
    assert moment(90 * 60 * 10**6) == "1970-01-01 01:30"
    assert moment(-1) == "1969-12-31 23:59"
    assert (moment(-(10**17)), moment(10**18)) == ("0001-01-01 00:00", "9999-12-31 23:59")


def test_a_run_reports_the_first_day_on_a_clock_west_of_greenwich(tmp_path):
    # .NET and Go write this time for a date that was never set.
    times = ["0001-01-01T00:00:00Z", "2020-01-01T00:00:00Z"]
    feature = {"kind": "datetime", "timezone": "America/Chicago"}
    run({"input": {"t": times}, "features": {"t": feature}}, tmp_path / "out")
    assert "0001-01-01 00:00" in (tmp_path / "out" / "report.html").read_text()
