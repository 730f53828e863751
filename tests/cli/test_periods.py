"""Days, times and periods as people type them."""

from datetime import datetime

import pytest

from streamer.cli.periods import parse_period
from streamer.errors import BadRequestError

NOW = datetime(2027, 1, 8, 15, 30)  # A Friday.
PERIODS = {
    ("2027-01-07", "2027-01-08"): [
        *("yesterday", " Yesterday ", "THURSDAY", "thu", "last thursday", "1 day ago", "a day ago", "2027-01-07"),
        *("2027/01/07", "20270107", "7.1.2027", "07.01.27", "7 Jan", "January 7th", "Jan 7, 2027", "Thu 7 Jan"),
    ],
    ("2027-01-08", "2027-01-09"): ["today", "friday"],
    ("2027-01-01", "2027-01-02"): ["last friday", "1/1/2027"],
    ("2026-12-24", "2026-12-25"): ["24 Dec", "12/24/2026", "24/12/2026", "24/12"],
    ("2026-12-28", "2027-01-04"): ["last week"],
    ("2027-01-04", "2027-01-11"): ["this  week"],
    ("2026-12-01", "2027-01-01"): ["last month", "December", "2026-12", "dec 2026"],
    ("2026-01-01", "2027-01-01"): ["last year", "2026"],
    ("2027-01-07T18", "2027-01-08T06"): ["last night"],
    ("2027-01-07T18", "2027-01-07T18"): ["yesterday 18:00", "yesterday at 6pm", "2027-01-07T18:00", "7 Jan 6 PM"],
    ("2027-01-08T12:30", "2027-01-08T12:30"): ["3h", "3 hours ago", "last 3 hours", "180 min", "12:30"],
    ("2027-01-01T15:30", "2027-01-01T15:30"): ["7d", "last 7 days", "past week"],
}


@pytest.mark.parametrize(("text", "expected"), [(text, key) for key, texts in PERIODS.items() for text in texts])
def test_spelling_gives_expected_period(text, expected):
    assert parse_period(text, NOW) == tuple(map(datetime.fromisoformat, expected))


def test_utc_offset_is_converted_to_local_time():
    assert parse_period("1970-01-02T01:00+01:00", NOW).start.timestamp() == 86400


@pytest.mark.parametrize("text", ["1/7/2027", "07-01-2027", "3/4"])
def test_ambiguous_day_and_month_are_rejected(text):
    with pytest.raises(BadRequestError, match="which is the day"):
        parse_period(text, NOW)


@pytest.mark.parametrize("text", ["", "Ada", "3", "2027-02-30", "today 25:00", "99999999999 days ago"])
def test_invalid_text_is_rejected_with_examples(text):
    with pytest.raises(BadRequestError, match="examples are yesterday"):
        parse_period(text, NOW)
