"""Cells as instants, for the clock and for labels' times, and durations. Both are in seconds."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.contract import Floats
from demur.errors import InputError
from demur.features.cells import HUGE, as_text, fold, parse
from demur.features.frames import as_column
from demur.features.timestamps import (
    MAX_TIMESTAMP,
    Date,
    Timestamp,
    compact_time,
    may_be_compact,
    parse_timestamp,
    unix_seconds,
)
from demur.features.zones import DAY, EARLIEST, EPOCH, LATEST, UTC, Zone, fixed_zone, zone_written

ORDERS = ("dmy", "mdy")
UNITS = ("seconds", "spreadsheet")
FORMATS = (*ORDERS, *UNITS)
"""The values of the option `time_format`, besides patterns for `strptime`."""

_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hour": 3600, "d": 86400, "day": 86400, "w": 604800, "week": 604800}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+?)(?:(?<=[a-z]{3})s)?")
_SERIAL_1970 = 25569  # In a spreadsheet's days.
_UTC_EPOCH = EPOCH.replace(tzinfo=UTC.rules)
_MICROSECOND = timedelta(microseconds=1)
_TWO_DEFAULTS = datetime(2000, 1, 1), datetime(2001, 2, 2)
_PREFIX_OF_OFFSET = re.compile(r"(?:GMT|UTC)(?=[-+]\d)")

shown = UTC.shown


def seconds_in(duration: Any, name: str = "a duration") -> float:
    """The length of a `timedelta`, or of text such as 7d, 12h, 30m or 2w."""
    if isinstance(duration, timedelta) and duration >= timedelta(0):
        return duration.total_seconds()
    found = _DURATION.fullmatch(duration.strip().lower()) if isinstance(duration, str) else None
    if found is None or found[2] not in _SECONDS:
        raise InputError(f"{name} must be a duration such as 7d, 12h or 30m, not {duration!r}")
    return float(found[1]) * _SECONDS[found[2]]


class BadTime(ValueError):
    """A cell that cannot be read as a time. `index` is its place in its column."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


class TimeParser:
    """Reads the times of one source, such as a state's rows or one file of labels.

    Where the notation is in doubt, the first cells that settle it do so for all that follow. A time
    that names no zone is in the `zone` that each call is given.
    """

    def __init__(self, time_format: str | None = None) -> None:
        self.pattern = time_format if isinstance(time_format, str) and "%" in time_format else None
        if not (time_format is None or time_format in FORMATS or self.pattern):
            raise InputError(
                f"time_format must be {', '.join(FORMATS)} or a pattern such as %Y%m%d, "
                f"not {time_format!r}"
            )
        self.order = time_format if time_format in ORDERS else None
        """Whether a date such as 02/04/2026 has its day or its month first."""
        self.unit = time_format if time_format in UNITS else None
        """What a number counts."""
        self._takes_compact = time_format != "seconds"

    def of_column(self, column: Any, zone: Zone = UTC) -> Floats:
        """The instant of each cell, or NaN where it is blank."""
        cells = as_column(column)
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("ms"))
        if pa.types.is_string(cells.type) and not self.pattern:
            cells = _typed(cells)
        if pa.types.is_timestamp(cells.type):
            if cells.type.unit == "ns":  # Python's own times stop at microseconds.
                cells = cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
            per_second = {"s": 1, "ms": 1e3, "us": 1e6}[cells.type.unit]
            times = cells.cast(pa.int64()).to_numpy(zero_copy_only=False) / per_second
            return _in_range(times if cells.type.tz else zone.instants(times), cells)
        if (
            pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
        ) and not self.pattern:
            numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            return _in_range(self._of_numbers(numbers, zone), cells)
        encoded = cells.dictionary_encode(null_encoding="encode")
        distinct, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        for cell in distinct:
            if self.order or self.pattern:
                break
            if isinstance(cell, str) and (stamp := parse_timestamp(fold(cell))):
                self._settle_order(stamp)
        times = np.empty(len(distinct))
        for code, cell in enumerate(distinct):
            try:
                times[code] = self.of_cell(cell, zone)
            except BadTime as error:
                raise BadTime(str(error), int(np.argmax(indices == code))) from None
        return times[indices]

    def of_cell(self, cell: Any, zone: Zone = UTC) -> float:
        """The instant of one cell, or NaN if it is blank."""
        if type(cell) in (float, int) and not self.pattern and abs(cell) < HUGE:
            return self._of_number(float(cell), zone)
        if moment := _as_datetime(cell, self.pattern):
            if moment.tzinfo:
                return (moment - _UTC_EPOCH) // _MICROSECOND / 1e6
            return zone.instant((moment - EPOCH) // _MICROSECOND / 1e6)
        text = (as_text(cell) or "").strip()
        stamp = None if self.pattern else _full_timestamp(text)
        if stamp is None:
            if (parsed := parse(cell)) is None:
                return math.nan
            if self.pattern:
                raise BadTime(f"{text[:40]!r} does not have the format {self.pattern}")
            if isinstance(parsed, float) and not isinstance(cell, bool):
                return self._of_number(parsed, zone)
            if (stamp := _of_other_layout(text)) is None:
                raise _unreadable(text)
        local = self._day(stamp, text) * DAY + (stamp.seconds or 0.0)
        written = zone_written(stamp.zone, local, zone) if stamp.zone else zone
        if written is None:
            raise BadTime(
                f"the zone {str(stamp.zone).upper()} of {text[:40]!r} is ambiguous or unknown. "
                "Write its offset, or name it with --timezone, as in --timezone Asia/Kolkata"
            )
        return written.instant(local)

    def _day(self, stamp: Timestamp, text: str) -> int:
        self._settle_order(stamp)
        day_first, month_first = stamp.date[:2] if stamp.date else (None, None)
        if self.order is None and day_first != month_first:
            raise BadTime(
                f"{text!r} could have its day or its month first. Say which with "
                "--time-format dmy or --time-format mdy"
            )
        day = month_first if self.order == "mdy" else day_first
        if day is None:
            raise _unreadable(text)
        return day

    def _settle_order(self, stamp: Timestamp) -> None:
        if self.order is None and stamp.date and stamp.date[:2].count(None) == 1:
            self.order = "mdy" if stamp.date.day_first is None else "dmy"

    def _of_number(self, number: float, zone: Zone) -> float:
        # A plain Unix time is the usual case, and NumPy would take many times as long over it.
        is_unix = self.unit == "seconds" and compact_time(number) is None
        if is_unix and EARLIEST <= (seconds := unix_seconds(number)) <= LATEST:
            return seconds
        return float(_in_range(self._of_numbers(np.array([number]), zone), [as_text(number)])[0])

    def _of_numbers(self, numbers: Floats, zone: Zone) -> Floats:
        known = numbers[np.isfinite(numbers)]
        if self.unit is None and len(known):
            if _within(known, _SERIAL_1970, 2.5 * _SERIAL_1970) or _are_dates(known):
                raise BadTime(
                    f"{as_text(known[0])} could be seconds, a spreadsheet's days or a date. Say "
                    "which with --time-format seconds, spreadsheet or %Y%m%d",
                    int(np.argmax(np.isfinite(numbers))),
                )
            self.unit = "seconds"
        if self.unit == "spreadsheet":
            return zone.instants(np.round((numbers - _SERIAL_1970) * DAY, 3))
        times = unix_seconds(numbers)
        if self._takes_compact:
            for index in np.flatnonzero(may_be_compact(numbers)).tolist():
                if (local := compact_time(numbers[index])) is not None:
                    times[index] = zone.instant(local)
        return times


def zone_in(cell: Any) -> Zone | None:
    """The offset that a cell names, as a zone. None if it is no time, or names no known zone.

    A typed time gives its offset too, and not its region, because the same time as text would.
    """
    if moment := _as_datetime(cell, None):
        offset = moment.utcoffset()
        return None if offset is None else fixed_zone(offset)
    text = (as_text(cell) or "").strip()
    stamp = parse_timestamp(fold(text))
    if stamp is None and ":" in text:
        stamp = _of_other_layout(text)
    if stamp is None or stamp.zone is None:
        return None
    return zone_written(stamp.zone, stamp.approximate_local, UTC)


def _as_datetime(cell: Any, pattern: str | None) -> datetime | None:
    """A cell that is a typed time, or that the standard library reads by itself."""
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, date) and cell == cell:
        return cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
    text = (as_text(cell) or "").strip()
    with suppress(ValueError):
        if pattern:
            return datetime.strptime(text, pattern)
        if text[4:5] == "-":
            return datetime.fromisoformat(text)
    return None


def _full_timestamp(text: str) -> Timestamp | None:
    """The parts of a time that has a date, with its year."""
    stamp = parse_timestamp(fold(text))
    return stamp if stamp and stamp.date and stamp.date[:2] != (None, None) else None


def _of_other_layout(text: str) -> Timestamp | None:
    """The parts of a time in a rarer layout, such as 3 PM, 2 April 2026, as dateutil finds them."""
    from dateutil import parser

    if len(text) > MAX_TIMESTAMP:
        return None
    zones: list[str | None] = []

    def note_zone(name: str | None, offset: int | None) -> None:
        """Without this, dateutil would look the name up in the machine's own zone."""
        if offset is None:
            zones.append(name and name.casefold())
        else:
            hours, minutes = divmod(abs(offset) // 60, 60)
            zones.append(f"{'-' if offset < 0 else '+'}{hours}:{minutes:02}")

    # dateutil would reverse the sign after GMT, and put the day before the month after a year.
    text, year_first = _PREFIX_OF_OFFSET.sub("", text), re.search(r"\d{4}[-/.]\d\d?[-/.]", text)
    readings = [(False, default) for default in _TWO_DEFAULTS] + [(not year_first, EPOCH)]
    try:
        month_first, again, day_first = (
            parser.parse(text, dayfirst=order, default=default, tzinfos=note_zone)
            for order, default in readings
        )
    except (ValueError, OverflowError):
        return None
    if month_first != again:  # It lacks its year, month or day.
        return None
    day, seconds = divmod((month_first - EPOCH).total_seconds(), DAY)
    both = Date((day_first - EPOCH).days, int(day), None)
    return Timestamp(both, seconds, zones[0] if zones else None)


def _typed(texts: pa.Array) -> pa.Array:
    """A column of text as numbers or ISO timestamps, if Arrow can convert all of it."""
    cells = pc.if_else(pc.equal(texts, ""), None, texts)
    for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            return cells.cast(kind)
    return texts


def _are_dates(numbers: Floats) -> bool:
    """Whether all could be dates such as 20260303, or dates and hours such as 2026030309."""
    if _within(numbers, 19e8, 21e8):
        return all(compact_time(100 * number) is not None for number in numbers.tolist())
    return _within(numbers, 19e6, 21e6)


def _within(numbers: Floats, low: float, high: float) -> bool:
    return bool(low <= numbers.min() and numbers.max() <= high)


def _in_range(times: Floats, cells: Any) -> Floats:
    if len(outside := np.flatnonzero((times < EARLIEST) | (times > LATEST))):
        index = int(outside[0])
        raise BadTime(f"{getattr(cells[index], 'value', cells[index])} is out of range", index)
    return times


def _unreadable(text: str) -> BadTime:
    return BadTime(f"{text[:40]!r} is not a time. Write it as in 2026-03-31 14:05:00")
