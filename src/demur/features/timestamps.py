"""The hour and weekday of a date or time, as people and programs write it."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>"
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|{_DAY}\.?[-/ ]?{_MONTH}[-/, ]*\d\d(?:\d\d)?|{_MONTH} +{_DAY}(?:,? \d{{4}})?"
    r"|\d{4}年\d\d?月\d\d?日)"
)
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-3]):[0-5]\d(?::\d\d(?:[.,]\d+)?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt|[a-z]{1,2}[sde]t)? ?(?:[-+]\d\d(?::?\d\d)?)?(?: \d{4})?"
)
_TIMESTAMP = re.compile(rf"(?:{_DATE}(?:$|[t_:]|,? +(?:at )?))?(?:{_CLOCK})?")
_COMPACT = re.compile(r"(?P<date>\d{8})t(?P<hour>[01]\d|2[0-3])(?P<half>)\d{4}z?")
# Spreadsheets save a midnight as a date alone, and data frames hold a date as its midnight.
_MIDNIGHT = re.compile(r"00?:00(?![:.,0]*[1-9])|12:00(?::00)? ?a|000000")


class Time(NamedTuple):
    """As written, in the cell's own zone."""

    hour: int | None  # None for a date alone.
    weekday: int | None = None  # Monday is 0. None if the date is absent or ambiguous.


def parse_time(text: str) -> Time | None:
    """Takes folded text."""
    stamp = _TIMESTAMP.fullmatch(text) or _COMPACT.fullmatch(text)
    if stamp is None:
        return None
    weekday, start = _weekday(stamp["date"]) if stamp["date"] else None, stamp.start("hour")
    if stamp["hour"] is None or (start and _MIDNIGHT.match(text, start)):
        return Time(None, weekday)
    hour, half = int(stamp["hour"]), stamp["half"]
    return Time(hour % 12 + 12 * (half == "p") if half else hour, weekday)


def time_since_1970(count: float) -> Time:
    """From seconds, or from thousandths, millionths and so on."""
    while abs(count) >= 1e11:
        count /= 1000
    return Time(int(count // 3600 % 24), int((count // 86400 + 3) % 7))


@lru_cache(maxsize=1 << 12)
def _weekday(text: str) -> int | None:
    fields = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"\d+", text)
    numbers, name = [int(field) for field in fields], re.search(_MONTH, text)
    if name and len(numbers) == 2:
        year = numbers[1] + 2000 * (numbers[1] < 100)
        month, day = _MONTHS.index(name[0][:3]) + 1, numbers[0]
    elif len(fields[0]) == 4:
        year, month, day = numbers
    elif len(fields[-1]) == 4 and (max(numbers[:2]) > 12 or numbers[0] == numbers[1]):
        year, (month, day) = numbers[2], sorted(numbers[:2])
    else:
        return None
    try:
        return date(year, month, day).weekday()
    except ValueError:
        return None
