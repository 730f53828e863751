"""Parses dates in tags and file names, and selects the capture date of a file. Imports no decoder."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from enum import IntEnum
from typing import NamedTuple

# Devices with an unset clock write the start of their epoch.
_EPOCH_DATES = ("1904-01-01", "1970-01-01")
_MIN_YEAR, _MAX_YEAR = 1800, 2200
_UTC_OFFSET_STEP_S, _MAX_UTC_OFFSET_S = 15 * 60, 14 * 3600
# A camera names a file and writes its tags within this time.
_NAMING_DELAY_S = 60

_RFC_1123_PATTERN = re.compile(r"(?:\w{3},? )?\d\d? [A-Za-z]{3} \d{4} ")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NAME = f"(?P<month>{'|'.join(_MONTHS)}|{'|'.join(month[:3] for month in _MONTHS)}|sept)"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_TIME = (
    r"(?:(?:[-_. t]|, | - | [^\W\d]{1,6} )?(?P<hour>\d\d|\d(?=\D))(?P<colon>[-_.:h]?)(?P<minute>[0-5]\d)"
    r"(?:(?P=colon)|m)(?P<second>[0-5]\d)(?:\d{2,3})?(?:\s?(?P<meridiem>[ap])m(?![a-z]))?)?(?!\d)"
)
_NAME_PATTERNS = [
    re.compile(rf"(?<!\d){date}{_TIME}", re.IGNORECASE)
    for date in (
        rf"{_YEAR}(?P<separator>[-_. ]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)",
        rf"{_YEAR}(?P<separator>[-_.年])(?P<month>\d\d?)(?:(?P=separator)|月)(?P<day>\d\d?)",
        rf"{_YEAR}[-_. ]{_MONTH_NAME}[-_. ](?P<day>\d\d?)",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-_ ]?{_MONTH_NAME},?[-_. ]?{_YEAR}",
        rf"(?<![a-z]){_MONTH_NAME}\.?[-_ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-_ ]{_YEAR}",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        # With another separator, the day is known only if it cannot be a month.
        rf"(?P<day>1[3-9]|[23]\d)[-_](?P<month>\d\d?)[-_]{_YEAR}",
        rf"(?P<month>\d\d?)[-_](?P<day>1[3-9]|[23]\d)[-_]{_YEAR}",
        rf"(?P<month>\d\d?)[-_](?P<day>(?P=month))[-_]{_YEAR}",
    )
]
# UUIDs and hexadecimal digests, whose digits are random.
_RANDOM_ID_PATTERN = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])[\da-f]{20,}", re.IGNORECASE)
# Milliseconds since the Unix epoch, as Facebook, WeChat and Android's downloads name a file.
_EPOCH_NAME_PATTERN = re.compile(r"(?:fb_img_|mmexport|wx_camera_|img_|vid_)?(1[2-9]\d{8})\d{3}\.", re.IGNORECASE)
# Google Pixel and Windows Phone or OneDrive for iOS name a file in UTC.
_UTC_NAME_PATTERN = re.compile(r"PXL_|\d{8}_\d{9}_iOS")


class DateOrigin(IntEnum):
    """Where a date was found, in order of precedence. The values are stored in libraries."""

    EXIF = 1  # Or the equivalent inside DV and AVCHD frames.
    XMP_SIDECAR = 2
    XMP = 3
    TAKEOUT = 4
    CONTAINER = 5
    FILE_NAME = 6
    MODIFICATION = 7  # A tag that holds the time of the last edit.


class DateCandidate(NamedTuple):
    """A date in ISO 8601. The suffix "Z" means that the local time is unknown; "+00:00" is a local time."""

    origin: DateOrigin
    text: str


def parse_dates(origin: DateOrigin, texts: Iterable[str]) -> list[DateCandidate]:
    """Return the valid dates among `texts`, each in ISO 8601, in EXIF's format or, as PNG advises, in RFC 1123."""
    candidates = []
    for text in texts:
        iso_text = re.sub(r"^(\d{4})[:/](\d\d)[:/]", r"\1-\2-", text.strip())
        try:
            date = parsedate_to_datetime(text) if _RFC_1123_PATTERN.match(text) else datetime.fromisoformat(iso_text)
        except ValueError:
            continue
        if _MIN_YEAR <= date.year <= _MAX_YEAR and date.date().isoformat() not in _EPOCH_DATES:
            normalized = date.isoformat(timespec="seconds")
            is_utc = iso_text.endswith(("Z", "GMT"))
            candidates.append(DateCandidate(origin, f"{normalized[:19]}Z" if is_utc else normalized))
    return candidates


def apply_utc_offset(candidate: DateCandidate, utc_offset: str) -> DateCandidate:
    """Convert a `candidate` in UTC to local time, if `utc_offset` is valid, as "-0800" is."""
    try:
        zone = datetime.strptime(utc_offset.strip(), "%z").tzinfo
    except ValueError:
        return candidate
    if not candidate.text.endswith("Z"):
        return candidate
    return candidate._replace(text=datetime.fromisoformat(candidate.text).astimezone(zone).isoformat())


def parse_epoch_time(origin: DateOrigin, epoch_time: object) -> list[DateCandidate]:
    """Return the date of `epoch_time`, a number of seconds or its text, or an empty list if it is invalid."""
    try:
        return parse_dates(origin, [f"{datetime.fromtimestamp(float(str(epoch_time)), UTC):%Y-%m-%dT%H:%M:%SZ}"])
    except ValueError, OverflowError, OSError:
        return []


def parse_file_name_date(name: str) -> list[DateCandidate]:
    """Return the first unambiguous date in the file name `name` that is not in the future, or an empty list."""
    if epoch_match := _EPOCH_NAME_PATTERN.match(name):
        candidates = parse_epoch_time(DateOrigin.FILE_NAME, epoch_match[1])
    else:
        searched_name, zone = _RANDOM_ID_PATTERN.sub("#", name), "Z" if _UTC_NAME_PATTERN.match(name) else ""
        matches = (match for pattern in _NAME_PATTERNS for match in pattern.finditer(searched_name))
        texts = (_format_name_match(match, zone) for match in sorted(matches, key=re.Match.start))
        candidates = parse_dates(DateOrigin.FILE_NAME, texts)
    last_day = (datetime.now(UTC) + timedelta(days=1)).date().isoformat()
    return [candidate for candidate in candidates if candidate.text[:10] <= last_day][:1]


def _format_name_match(match: re.Match[str], zone: str) -> str:
    month = match["month"].casefold()
    month_number = int(month) if month.isdigit() else 1 + [name[:3] for name in _MONTHS].index(month[:3])
    date = f"{match['year']}-{month_number:02}-{int(match['day']):02}"
    if match["hour"] is None or (hour := int(match["hour"])) > 23:
        return date
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"].lower() == "p" else 0)
    return f"{date}T{hour:02}:{match['minute']}:{match['second']}{zone}"


def select_capture_date(candidates: Iterable[DateCandidate], duration_s: float = 0) -> str | None:
    """Return the first of the `candidates` with the highest precedence, as a local time in ISO 8601.

    A time in UTC takes its offset from another candidate, or else from this machine's time zone. `duration_s` is that
    of a video, which a camera may name at its start and tag at its end.
    """
    ranked = sorted(candidates, key=lambda candidate: candidate.origin)
    if not ranked or not ranked[0].text.endswith("Z"):
        return ranked[0].text if ranked else None
    utc_time = datetime.fromisoformat(ranked[0].text)
    local_times = (datetime.fromisoformat(other.text) for other in ranked if not other.text.endswith("Z"))
    zones = (_infer_time_zone(utc_time, local_time, duration_s) for local_time in local_times)
    return utc_time.astimezone(next(filter(None, zones), None)).isoformat()


def _infer_time_zone(utc_time: datetime, local_time: datetime, duration_s: float) -> tzinfo | None:
    """Return the time zone in which `local_time` is `utc_time`, or None if they are different instants."""
    if local_time.tzinfo:
        return local_time.tzinfo if abs(local_time - utc_time) < timedelta(days=1) else None
    if local_time.time() == datetime.min.time():  # A date without a time.
        return None
    difference_s = (local_time.replace(tzinfo=UTC) - utc_time).total_seconds()
    for delay_s in 0, duration_s:
        offset_s = round((difference_s + delay_s) / _UTC_OFFSET_STEP_S) * _UTC_OFFSET_STEP_S
        if abs(offset_s) <= _MAX_UTC_OFFSET_S and abs(difference_s + delay_s - offset_s) <= _NAMING_DELAY_S:
            return timezone(timedelta(seconds=offset_s))
    return None


def is_same_instant(first_text: str, second_text: str, tolerance_s: float) -> bool:
    """Return True if two dates are within `tolerance_s`. If only one is in UTC, the other may have any UTC offset."""
    first, second = datetime.fromisoformat(first_text), datetime.fromisoformat(second_text)
    if first.tzinfo and second.tzinfo and abs((first - second).total_seconds()) <= tolerance_s:
        return True
    difference_s = abs((first.replace(tzinfo=None) - second.replace(tzinfo=None)).total_seconds())
    has_unknown_offset = first_text.endswith("Z") != second_text.endswith("Z") and not (first.tzinfo and second.tzinfo)
    if has_unknown_offset and difference_s <= _MAX_UTC_OFFSET_S + tolerance_s:
        difference_s = abs(difference_s - round(difference_s / _UTC_OFFSET_STEP_S) * _UTC_OFFSET_STEP_S)
    return difference_s <= tolerance_s
