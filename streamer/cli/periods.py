"""Parses days, times and periods as people type them, in local time."""

import calendar
import re
from datetime import datetime, timedelta
from typing import NamedTuple

from dateutil import parser
from dateutil.relativedelta import relativedelta

from streamer.errors import BadRequestError

_UNITS = {
    alias: unit
    for unit, aliases in {
        "seconds": "s sec second",
        "minutes": "m min minute",
        "hours": "h hr hour",
        "days": "d day",
        "weeks": "w week",
        "months": "month",
        "years": "y year",
    }.items()
    for alias in aliases.split()
}
_WEEKDAYS = {name[:length].lower(): index for index, name in enumerate(calendar.day_name) for length in (3, None)}
_DURATION_PATTERN = re.compile(rf"(?:(?:last|past) )?(\d+|an?)? ?({'|'.join(_UNITS)})s?( ago)?")
_DAY_PATTERN = re.compile(rf"(last )?(today|yesterday|{'|'.join(_WEEKDAYS)})(?:,?(?: at)? (\d+ ?[ap]m|\d+:.+))?")
_EXAMPLES = 'yesterday, monday, "last week", 3h, "today 18:00", "8 Jan" or 2027-01-08'


class Period(NamedTuple):
    """A half-open range of time. For a point in time, `end` equals `start`."""

    start: datetime
    end: datetime


def parse_period(text: str, now: datetime) -> Period:
    """Return the period that `text` means at the local time `now`. A date without a year is the latest such date.

    Raises:
        BadRequestError: If `text` is no date, or its day and month could be swapped.
    """
    words = " ".join(text.lower().split())
    try:
        return _parse_relative(words, now) or _parse_absolute(text.strip(), now)
    except ValueError, OverflowError:
        raise BadRequestError(f"{text!r} is not a date or a time; examples are {_EXAMPLES}") from None


def _parse_relative(words: str, now: datetime) -> Period | None:
    today = datetime.combine(now, datetime.min.time())
    if words == "now":
        return Period(now, now)
    if words == "last night":
        return Period(today - timedelta(hours=6), today + timedelta(hours=6))
    if match := re.fullmatch(r"(this|last) (week|month|year)", words):
        start, length = {
            "week": (today - timedelta(today.weekday()), relativedelta(weeks=1)),
            "month": (today.replace(day=1), relativedelta(months=1)),
            "year": (today.replace(month=1, day=1), relativedelta(years=1)),
        }[match[2]]
        return Period(start, start + length) if match[1] == "this" else Period(start - length, start)
    if match := _DAY_PATTERN.fullmatch(words):
        is_last, word, time_of_day = match.groups()
        day_count = (today.weekday() - _WEEKDAYS[word]) % 7 if word in _WEEKDAYS else int(word == "yesterday")
        day = today - timedelta(day_count or 7 * bool(is_last))
        start = parser.parse(time_of_day, default=day) if time_of_day else day
        return Period(start, start if time_of_day else day + timedelta(1))
    if match := _DURATION_PATTERN.fullmatch(words):
        count, unit = int(match[1]) if (match[1] or "").isdecimal() else 1, _UNITS[match[2]]
        if match[3] and unit == "days":
            return Period(today - timedelta(count), today - timedelta(count - 1))
        start = now - relativedelta(**{unit: count})  # type: ignore[arg-type]
        return Period(start, start)
    return None


def _parse_absolute(text: str, now: datetime) -> Period:
    if text.isdecimal() and len(text) not in (4, 8):
        raise ValueError(text)
    is_year_first = bool(re.match(r"\d{4}", text))
    is_day_first = not is_year_first and bool(re.match(r"\d+\.\d+\.|(1[3-9]|[23]\d)[/-]", text))
    # A field that differs between the results for two defaults is not in the text.
    early, late = (
        parser.parse(text, default=default, dayfirst=is_day_first)
        for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))
    )
    if not (is_year_first or is_day_first) and early != parser.parse(text, default=datetime(2000, 1, 1), dayfirst=True):
        raise BadRequestError(f"{text!r} does not say which is the day and which the month; write it as YYYY-MM-DD")
    has_year, has_month, has_day, has_time = (
        getattr(early, field) == getattr(late, field) for field in ("year", "month", "day", "hour")
    )
    start = early
    if not has_year:
        month = early.month if has_month else now.month
        start = early.replace(now.year, month, early.day if has_month or has_day else now.day)
    if start.tzinfo:
        start = start.astimezone().replace(tzinfo=None)
    if has_month and not has_year and start > now:
        start -= relativedelta(years=1)
    if has_time:
        return Period(start, start)
    return Period(start, start + relativedelta(days=int(has_day), months=0 if has_day else 1 if has_month else 12))
