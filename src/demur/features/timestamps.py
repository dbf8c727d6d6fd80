"""The one grammar of dates and times, for the clock, for labels' times and for features.

It splits a cell into a date, a time of day and a zone, and guesses nothing: an ambiguous date stays
ambiguous. General parsers do not suit. dateutil reverses the sign of GMT-0500 and consults the
machine's zone, and dateparser takes milliseconds a cell and reads India's IST as Israel's.
"""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.features.zones import ABBREVIATION_PATTERN, DAY, EPOCH, Zone, zone_written

MAX_TIMESTAMP = 100  # Characters. JavaScript ends a time with its zone's full name.

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>"
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|{_DAY}\.?[-/ ]?{_MONTH}[-/, ]*\d\d(?:\d\d)?|{_MONTH} +{_DAY}(?:,? \d{{4}})?"
    r"|\d{4}年\d\d?月\d\d?日)"
)
_SEPARATOR = r"(?:$|[t_:]|,? +(?:at )?)"
_TIME_OF_DAY = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
)
_OFFSET = r"[-+]\d\d?(?::?\d\d)?"
_IANA_NAME = r"[a-z]+(?:/[-+\w]+){1,2}"
_ZONE = (
    rf" ?(?P<abbreviation>{ABBREVIATION_PATTERN})? ?(?P<offset>{_OFFSET})?"
    rf"(?:[ \[](?P<region>{_IANA_NAME})\]?|\[[-+:\w]+\])?"  # Java's ZonedDateTime.
    rf"(?(offset)(?: [a-z]{{2,5}}| {_OFFSET}| \([^()]+\))?)"  # Go and JavaScript then name it.
    r"(?: m=[-+][\d.]+)?"  # Go's monotonic reading.
)
_TIMESTAMP = re.compile(
    rf"(?:{_DATE}{_SEPARATOR})?(?:{_TIME_OF_DAY}{_ZONE}(?: (?P<year>\d{{4}}))?)?"
)
_BASIC_ISO = re.compile(
    r"(?P<date>\d{8})t(?P<hour>[01]\d|2[0-3])(?P<minute>[0-5]\d)(?P<second>\d\d(?:\.\d+)?)?"
    rf"(?P<half>){_ZONE}(?P<year>)"
)
_ZONE_IN_0_2 = r" ?(?:z|utc|gmt|[a-z]{1,2}[sde]t)? ?(?:[-+]\d\d(?::?\d\d)?)?(?: \d{4})?"
_TIMESTAMP_IN_0_2 = re.compile(
    rf"(?:{_DATE}{_SEPARATOR})?(?:{_TIME_OF_DAY}{_ZONE_IN_0_2})?|\d{{8}}t\d{{6}}z?"
)
_ISO_TO_THE_MINUTE = r"^\d{4}-\d\d-\d\d[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_ISO_OFFSET = r"(Z|[-+]\d\d(:?\d\d)?)"
ISO_TIMESTAMP = f"{_ISO_TO_THE_MINUTE}{_ISO_OFFSET}?$"
_ISO_MIDNIGHT = "^.{11}00:00"
# The least numbers of 12, 14 and 17 digits that are compact times, and their digits after minutes.
_COMPACT = [(1900e8, 0), (1900e10, 2), (1900e13, 5)]


class Timestamp(NamedTuple):
    """The parts of a date or time as it is written."""

    days: tuple[int | None, int | None] | None
    """Days since 1970 when read day first, and month first. None for a reading that is impossible
    or lacks its year, and in place of both for a time of day alone."""
    seconds: float | None  # Since midnight. None for a date alone.
    zone: str | None
    short_year: bool = False  # As in 24-01-31, which could also have its year first.

    @property
    def day(self) -> int | None:
        """Its date, if only one reading is possible."""
        if self.days is None or self.short_year:
            return None
        day_first, month_first = self.days
        if day_first is None:
            return month_first
        return day_first if month_first in (None, day_first) else None

    @property
    def approximate_local(self) -> float:
        """Its local time under either reading, or in 1970 if it has no date."""
        day_first, month_first = self.days or (None, None)
        return (day_first or month_first or 0) * DAY + (self.seconds or 0.0)


class Time(NamedTuple):
    """A time as a feature: its hour and weekday as they are written, until `in_zone` is called."""

    hour: int | None  # None for a date alone.
    weekday: int | None = None  # Monday is 0. None if the date is absent or ambiguous.
    zoned: Timestamp | None = None  # Kept if the cell says which zone it is in.

    def in_zone(self, zone: Zone | None) -> "Time":
        """The hour and weekday in a state's zone. A time that names no known zone is in it."""
        if (stamp := self.zoned) is None:
            return self
        local = stamp.approximate_local
        if zone is None or (written := zone_written(stamp.zone or "", local, zone)) is None:
            return Time(self.hour, self.weekday)
        instant = written.instant(local)
        day, seconds = divmod(instant + zone.offset(instant), DAY)
        return _features(stamp, None if stamp.day is None else int(day), seconds, None)


Time._fields = ("hour", "weekday")  # type: ignore[assignment]


def parse_timestamp(text: str) -> Timestamp | None:
    """Split a date or a time into its parts. Takes text from `cells.fold`."""
    found = _TIMESTAMP.fullmatch(text) or _BASIC_ISO.fullmatch(text)
    if found is None:
        return None
    written, hour, minute, second, half, abbreviation, offset, region, year = found.groups()
    days, short_year = _days(written, year) if written else (None, False)
    if hour is None:
        return Timestamp(days, None, None, short_year)
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    # A leap second stays within its minute.
    seconds = min(float(second.replace(",", ".")[:9]), 59.999999) if second else 0.0
    seconds += 3600 * hours + 60 * int(minute)
    return Timestamp(days, seconds, offset or region or abbreviation, short_year)


def parse_time(text: str) -> Time | None:
    """The features of a date or a time. Takes text from `cells.fold`."""
    if (stamp := parse_timestamp(text)) is None:
        return None
    return _features(stamp, stamp.day, stamp.seconds, stamp if stamp.zone else None)


def was_time_in_0_2(text: str) -> bool:
    """Whether 0.2.0 read a timestamp as one too. The fingerprints that it saved depend on that."""
    return _TIMESTAMP_IN_0_2.fullmatch(text) is not None


def time_since_1970(number: float) -> Time:
    """The features of a number that stands for a time: a Unix time, or a compact one."""
    local = compact_time(number)
    day, seconds = divmod(unix_seconds(number) if local is None else local, DAY)
    stamp = Timestamp((int(day), int(day)), seconds, "utc")
    return _features(stamp, int(day), seconds, stamp if local is None else None)


def unix_seconds(number: Any) -> Any:
    """Seconds from a Unix time, or an array of them, in seconds or down to nanoseconds."""
    for _ in range(3):
        number = number / 1000 ** (abs(number) >= 1e11)
    return number


def may_be_compact(numbers: np.ndarray) -> np.ndarray:
    """Which numbers have the size of a compact time between the years 1900 and 2099."""
    return np.any([(least <= numbers) & (numbers < least * 21 / 19) for least, _ in _COMPACT], 0)


def compact_time(number: float) -> float | None:
    """The local time of a number such as 202603030900, to which seconds and milliseconds may be
    added. As Unix times, such numbers would be in 1976 or in the 27th century."""
    for least, extra in _COMPACT:
        if least <= number < least * 21 / 19:
            minutes, rest = divmod(int(number), 10**extra)
            seconds, digits = rest / 10 ** max(extra - 2, 0), str(minutes)
            with suppress(ValueError):
                moment = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}")
                return (moment - EPOCH).total_seconds() + seconds if seconds <= 60 else None
    return None


def to_hours(cells: pa.ChunkedArray, zone: Zone | None) -> pa.ChunkedArray:
    """Replace ISO timestamps by fewer distinct ones with the same features in a zone.

    This only spares `parse_time` work. Other cells stay as they are.
    """
    plain = pc.match_substring_regex(cells, ISO_TIMESTAMP)
    local = cells
    if zone is not None:
        zoned = pc.match_substring_regex(cells, f"{_ISO_TO_THE_MINUTE}{_ISO_OFFSET}$")
        if pc.any(zoned).as_py():
            try:
                instants = pc.if_else(zoned, cells, None).cast(pa.timestamp("ns", "UTC"))
            except pa.ArrowInvalid:  # Such as 31 February, or a date after 2262.
                return cells
            seconds = pc.floor_temporal(instants, unit="second").cast(pa.timestamp("s", "UTC"))
            times = seconds.cast(pa.int64()).fill_null(0).to_numpy()
            shifted = pa.array(times + zone.offsets(times).astype(np.int64), pa.timestamp("s"))
            local = pc.if_else(zoned, shifted.cast(pa.string()), cells)
    hours = pc.binary_join_element_wise(pc.utf8_slice_codeunits(local, 0, 13), "30", ":")
    midnight = pc.match_substring_regex(local, _ISO_MIDNIGHT)
    return pc.if_else(pc.and_not(plain, midnight), hours, cells)


def _features(
    stamp: Timestamp, day: int | None, seconds: float | None, zoned: Timestamp | None
) -> Time:
    weekday = None if day is None else (day + 3) % 7  # 1970 began on a Thursday.
    # Spreadsheets save a midnight as a date alone, and data frames hold a date as its midnight.
    if seconds is None or (seconds == 0 and stamp.days is not None):
        return Time(None, weekday, zoned)
    return Time(int(seconds // 3600), weekday, zoned)


@lru_cache(maxsize=1 << 12)
def _days(text: str, late_year: str | None) -> tuple[tuple[int | None, int | None], bool]:
    """A date's `Timestamp.days` and `short_year`. Java writes the year after the time."""
    fields = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"\d+", text)
    name = re.search(_MONTH, text)
    if len(fields) == 1:
        if not late_year:
            return (None, None), False
        fields.append(late_year)
    *numbers, year = map(int, fields)
    if len(fields[0]) == 4:
        day = _day(*map(int, fields))
        return (day, day), False
    if short_year := len(fields[-1]) == 2:
        year += 2000 if year < 69 else 1900  # As POSIX's strptime does.
    if name:
        day = _day(year, _MONTHS.index(name[0][:3]) + 1, numbers[0])
        return (day, day), False
    first, second = numbers
    return (_day(year, second, first), _day(year, first, second)), short_year


def _day(year: int, month: int, day: int) -> int | None:
    try:
        return date(year, month, day).toordinal() - EPOCH.toordinal()
    except ValueError:
        return None
