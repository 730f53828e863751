import time
from datetime import UTC, datetime, timedelta

import pytest

from streamer.media.dates import DateCandidate, DateOrigin, is_same_instant, parse_file_name_date, select_capture_date


@pytest.fixture
def pacific_time(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "PST8")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("VID-20180321-WA0012.mp4", "2018-03-21T00:00:00"),
        ("IMG_20180321_174501.jpg", "2018-03-21T17:45:01"),
        ("IMG20180321174501.jpg", "2018-03-21T17:45:01"),
        ("20180321_174501(0).jpg", "2018-03-21T17:45:01"),
        ("PXL_20210321_174501123.MP.jpg", "2021-03-21T17:45:01Z"),
        ("Screenshot_2018-03-21-17-45-01-123_com.app.png", "2018-03-21T17:45:01"),
        ("Screen Shot 2018-03-21 at 5.45.01\u202fPM.png", "2018-03-21T17:45:01"),
        ("WhatsApp Image 2018-03-21 at 12.05.01 AM (1).jpeg", "2018-03-21T00:05:01"),
        ("Bildschirmfoto 2018-03-21 um 17.45.01.png", "2018-03-21T17:45:01"),
        ("vlcsnap-2018-03-21-17h45m01s123.png", "2018-03-21T17:45:01"),
        ("photo_12@21-03-2018_17-45-01.jpg", "2018-03-21T17:45:01"),
        ("2018_03_21 party 004.jpg", "2018-03-21T00:00:00"),
        ("2018-03-21-0042.jpg", "2018-03-21T00:00:00"),
        ("2018-3-5.jpg", "2018-03-05T00:00:00"),
        ("2018年3月5日.jpg", "2018-03-05T00:00:00"),
        ("Ostern 05.04.1958.tif", "1958-04-05T00:00:00"),
        ("03-21-2018.jpg", "2018-03-21T00:00:00"),
        ("21st March 2018.jpg", "2018-03-21T00:00:00"),
        ("Photo Mar 21, 2018.jpg", "2018-03-21T00:00:00"),
        ("FB_IMG_1521654301000.jpg", "2018-03-21T17:45:01Z"),
        ("03-04-2018.jpg", None),
        ("IMG_2018.jpg", None),
        ("20181321.jpg", None),
        ("1920x1080.jpg", None),
        ("120180321.jpg", None),
        ("20180321_2018032112345678_n.jpg", "2018-03-21T00:00:00"),
        ("20180321-ab12-4c34-8d56-0123456789ab.heic", None),
        ("9f86d081e20180321c7d659a2feaa0c5.jpg", None),
        (f"{datetime.now(UTC) + timedelta(days=9):%Y%m%d}.jpg", None),
    ],
)
def test_file_name_date(name, expected):
    assert [date.text for date in parse_file_name_date(name)] == ([expected] if expected else [])


@pytest.mark.usefixtures("pacific_time")
@pytest.mark.parametrize(
    ("other_text", "expected"),
    [
        ("2020-01-01T12:30:00+09:00", "2020-01-01T12:30:00+09:00"),
        ("2020-01-01T09:00:01", "2020-01-01T09:00:00+05:30"),
        ("2020-01-01T04:25:00", "2020-01-01T04:30:00+01:00"),  # Named at the start of its five minutes.
        ("2020-01-01T03:30:00", "2020-01-01T03:30:00+00:00"),  # The camera writes its local time as UTC.
        ("2020-01-01T00:00:00", "2019-12-31T19:30:00-08:00"),
        ("2021-06-01T10:00:00+02:00", "2019-12-31T19:30:00-08:00"),
    ],
)
def test_utc_date_takes_offset_from_another_candidate_or_the_machine(other_text, expected):
    candidates = [
        DateCandidate(DateOrigin.FILE_NAME, other_text),
        DateCandidate(DateOrigin.CONTAINER, "2020-01-01T03:30:00Z"),
    ]
    assert select_capture_date(candidates, duration_s=300) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("2020-01-01T12:00:00", "2020-01-01T12:00:02+01:00", True),
        ("2020-01-01T12:00:00", "2020-01-01T20:00:01Z", True),
        ("2020-01-01T12:00:00+01:00", "2020-01-01T11:00:01Z", True),
        ("2020-01-01T12:00:00+01:00", "2020-01-01T20:00:01Z", False),
        ("2020-01-01T12:00:00", "2020-01-01T13:00:00", False),
        ("2020-01-01T12:00:00", "2020-01-02T12:00:00Z", False),
    ],
)
def test_same_instant_allows_only_an_unknown_utc_offset(first, second, expected):
    assert is_same_instant(first, second, tolerance_s=2) == expected
