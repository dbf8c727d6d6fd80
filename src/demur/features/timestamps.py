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

from demur.core.contract import Floats
from demur.features.zones import (
    ABBREVIATION_PATTERN,
    DAY,
    EPOCH,
    QUARTER_HOUR,
    Zone,
    fixed_zone,
    zone_written,
)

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
    rf"(?:{_DATE}{_SEPARATOR})?(?:{_TIME_OF_DAY}(?:$|{_ZONE}(?: (?P<year>\d{{4}}))?))?"
)
_BASIC_ISO = re.compile(
    r"(?P<date>\d{8})t(?P<hour>[01]\d|2[0-3])(?P<minute>[0-5]\d)(?P<second>\d\d(?:\.\d+)?)?"
    rf"(?P<half>){_ZONE}(?P<year>)"
)
_ZONE_IN_0_2 = r" ?(?:z|utc|gmt|[a-z]{1,2}[sde]t)? ?(?:[-+]\d\d(?::?\d\d)?)?(?: \d{4})?"
_TIMESTAMP_IN_0_2 = re.compile(
    rf"(?:{_DATE}{_SEPARATOR})?(?:{_TIME_OF_DAY}{_ZONE_IN_0_2})?|\d{{8}}t\d{{6}}z?"
)
_ISO_DATE, _ISO_MINUTE = r"^\d{4}-\d\d-\d\d[T ]", r"([01]\d|2[0-3]):[0-5]\d"
_ISO_SECOND, _ISO_OFFSET = r"(:[0-5]\d(\.\d+)?)?", r"(Z|[-+]\d\d(:?\d\d)?)"
ISO_TIMESTAMP = f"{_ISO_DATE}{_ISO_MINUTE}{_ISO_SECOND}{_ISO_OFFSET}?$"
_ISO_NOT_MIDNIGHT = (
    rf"{_ISO_DATE}((0[1-9]|1\d|2[0-3]):[0-5]\d|00:(0[1-9]|[1-5]\d)){_ISO_SECOND}{_ISO_OFFSET}?$"
)
# The ranges of compact times of 12, 14 and 17 digits, each with its digits after the minutes.
_COMPACT = [(1900e8, 2100e8, 0), (1900e10, 2100e10, 2), (1900e13, 2100e13, 5)]


class Date(NamedTuple):
    """A written date in days since 1970. A reading is None if it is impossible or lacks a year."""

    day_first: int | None
    month_first: int | None
    certain: int | None  # The only reading, if there is just one.


class Timestamp(NamedTuple):
    """The parts of a date or time as it is written."""

    date: Date | None  # None for a time of day alone.
    seconds: float | None  # Since midnight. None for a date alone.
    zone: str | None

    @property
    def approximate_local(self) -> float:
        """Its local time under either reading of its date, or in 1970 if it has none."""
        day = self.date and (self.date.day_first or self.date.month_first)
        return (day or 0) * DAY + (self.seconds or 0.0)


class Time(NamedTuple):
    """A time as a feature: its hour and weekday as they are written, until `in_zone` is called."""

    hour: int | None  # None for a date alone.
    weekday: int | None = None  # Monday is 0. None if the date is absent or ambiguous.
    zoned: tuple[float, str, bool] | None = None
    """If the cell names its zone: its local time, that zone, and whether it has a date."""

    def in_zone(self, zone: Zone | None) -> "Time":
        """The hour and weekday in a state's zone. A time that names no known zone is in it."""
        if self.zoned is None:
            return self
        local, name, is_dated = self.zoned
        if zone is None or (written := zone_written(name, local, zone)) is None or written is zone:
            return Time(self.hour, self.weekday)
        instant = written.instant(local)
        day, seconds = divmod(instant + zone.offset(instant), DAY)
        return _time(None if self.weekday is None else int(day), seconds, is_dated, None)


def parse_timestamp(text: str) -> Timestamp | None:
    """Split a date or a time into its parts. Takes text from `cells.fold`."""
    found = _TIMESTAMP.fullmatch(text) or _BASIC_ISO.fullmatch(text)
    if found is None:
        return None
    written, hour, minute, second, half, abbreviation, offset, region, year = found.groups()
    day = _date(written, year) if written else None
    if hour is None:
        return Timestamp(day, None, None)
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    # A leap second stays within its minute.
    seconds = float(second[:9].replace(",", ".")) if second else 0.0
    seconds = 3600 * hours + 60 * int(minute) + (seconds if seconds < 60 else 59.999999)
    return Timestamp(day, seconds, offset or region or abbreviation)


def parse_time(text: str) -> Time | None:
    """The features of a date or a time. Takes text from `cells.fold`."""
    if (stamp := parse_timestamp(text)) is None:
        return None
    day, seconds, zone = stamp
    zoned = (stamp.approximate_local, zone, day is not None) if zone else None
    return _time(day.certain if day else None, seconds, day is not None, zoned)


def was_time_in_0_2(text: str) -> bool:
    """Whether 0.2.0 read a timestamp as one too. The fingerprints that it saved depend on that."""
    return _TIMESTAMP_IN_0_2.fullmatch(text) is not None


def time_since_1970(number: float) -> Time:
    """The features of a number that stands for a time: a Unix time, or a compact one."""
    zoned = None
    if (local := compact_time(number)) is None:
        local = unix_seconds(number)
        zoned = local, "utc", True
    return _time(int(local // DAY), local % DAY, True, zoned)


def unix_seconds(number: Any) -> Any:
    """Seconds from a Unix time, or an array of them, in seconds or down to nanoseconds."""
    for _ in range(3):
        number = number / 1000 ** (abs(number) >= 1e11)
    return number


def may_be_compact(numbers: Any) -> Any:
    """Which numbers have the size of a compact time between the years 1900 and 2099."""
    return np.any([(low <= numbers) & (numbers < high) for low, high, _ in _COMPACT], 0)


def compact_time(number: float) -> float | None:
    """The local time that a number such as 202603030900 spells, or None if it spells none.

    Seconds and milliseconds may follow. As Unix times, such numbers would be in 1976 or the 2600s.
    """
    for low, high, extra in _COMPACT:
        if low <= number < high:
            minutes, rest = divmod(int(number), 10**extra)
            seconds, digits = rest / 10 ** max(extra - 2, 0), str(minutes)
            with suppress(ValueError):
                moment = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}")
                return (moment - EPOCH).total_seconds() + seconds if seconds <= 60 else None
    return None


def as_iso_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Typed timestamps as ISO text, each in its own zone and with its offset."""
    if column.type.tz is None:
        return column.cast(pa.string())
    # Arrow can write the offsets itself, but takes many times as long.
    local = pc.local_timestamp(column)
    shifts = pc.subtract(local, column.cast(local.type)).cast(pa.duration("s"))
    distinct = pc.unique(shifts).drop_null()
    names = [_iso_offset(fixed_zone(shift)) for shift in distinct.to_pylist()]
    offsets = pa.array(names, pa.string()).take(pc.index_in(shifts, distinct))
    return pc.binary_join_element_wise(local.cast(pa.string()), offsets, "")


def to_hours(cells: pa.ChunkedArray, zone: Zone | None) -> pa.ChunkedArray:
    """Replace ISO timestamps by fewer distinct ones with the same features in a zone.

    This only spares `parse_time` work. Other cells stay as they are.
    """
    if zone is not None and not pc.all(pc.ends_with(cells, _iso_offset(zone))).as_py():
        try:
            cells = _without_offsets(cells, zone)
        except pa.ArrowInvalid:  # Such as 31 February, or nanoseconds.
            return cells
    hours = pc.binary_join_element_wise(pc.utf8_slice_codeunits(cells, 0, 13), "30", ":")
    return pc.if_else(pc.match_substring_regex(cells, _ISO_NOT_MIDNIGHT), hours, cells)


def _without_offsets(cells: pa.ChunkedArray, zone: Zone) -> pa.ChunkedArray:
    """Rewrite the ISO timestamps that have an offset as local times in a zone."""
    if not pc.any(pc.match_substring_regex(cells, f"{_ISO_OFFSET}$")).as_py():
        return cells
    zoned = pc.match_substring_regex(cells, f"{_ISO_DATE}{_ISO_MINUTE}{_ISO_SECOND}{_ISO_OFFSET}$")
    instants = pc.if_else(zoned, cells, None).cast(pa.timestamp("us", "UTC"))
    microseconds = instants.cast(pa.int64()).fill_null(0).to_numpy()
    local = microseconds + (zone.offsets(microseconds / 1e6) * 1e6).astype(np.int64)
    return pc.if_else(zoned, pa.array(local, pa.timestamp("us")).cast(pa.string()), cells)


def _iso_offset(zone: Zone) -> str:
    """How an ISO timestamp in a zone with a fixed offset ends."""
    return zone.name.removeprefix("UTC") or "Z"


def to_quarter_hours(numbers: Floats) -> Floats:
    """Replace Unix times by fewer distinct ones with the same features in every zone."""
    kept = may_be_compact(numbers) | ~(np.abs(numbers) < 1e19)
    seconds = unix_seconds(np.where(kept, 0.0, numbers))
    starts = seconds // QUARTER_HOUR * QUARTER_HOUR
    return np.where(kept, numbers, starts + (seconds > starts))  # A midnight differs from 00:00:01.


def _time(
    day: int | None, seconds: float | None, is_dated: bool, zoned: tuple[float, str, bool] | None
) -> Time:
    weekday = None if day is None else (day + 3) % 7  # 1970 began on a Thursday.
    # Spreadsheets save a midnight as a date alone, and data frames hold a date as its midnight.
    if seconds is None or (seconds == 0 and is_dated):
        return Time(None, weekday, zoned)
    return Time(int(seconds // 3600), weekday, zoned)


@lru_cache(maxsize=1 << 12)
def _date(text: str, late_year: str | None) -> Date:
    """The readings of a date. Java and Go write its year after the time."""
    fields = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"\d+", text)
    if len(fields) == 1:
        if not late_year:
            return Date(None, None, None)
        fields.append(late_year)
    *numbers, year = map(int, fields)
    if is_short := len(fields[-1]) == 2:
        year += 2000 if year < 69 else 1900  # As POSIX's strptime does.
    if len(fields[0]) == 4:
        day = _day(*map(int, fields))
    elif name := re.search(_MONTH, text):
        day = _day(year, _MONTHS.index(name[0][:3]) + 1, numbers[0])
    else:
        first, second = numbers
        readings = _day(year, second, first), _day(year, first, second)
        possible = set(readings) - {None}
        # A date such as 24-01-31 could also have its year first.
        return Date(*readings, possible.pop() if len(possible) == 1 and not is_short else None)
    return Date(day, day, day)


def _day(year: int, month: int, day: int) -> int | None:
    try:
        return date(year, month, day).toordinal() - EPOCH.toordinal()
    except ValueError:
        return None
