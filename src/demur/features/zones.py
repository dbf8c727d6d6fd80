"""Time zones, and conversions between instants and local times.

Offsets and daylight saving come from the standard library's `datetime` and `zoneinfo`. Nothing here
reads the machine's own zone. Instants and local times are both counted in seconds since 1970.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from demur.core.contract import Floats
from demur.errors import InputError

DAY = 86400.0
EPOCH = datetime(1970, 1, 1)
EARLIEST, LATEST = -62135596800.0, 253402300799.0  # The years 1 to 9999, as `datetime` has them.

QUARTER_HOUR = 900.0  # Zones change their offset only at a multiple of this.
_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+])(\d\d?)(?::?(\d\d))?")
# Hours east of UTC. CST, IST and BST are left out, since each is common in several zones.
_ABBREVIATIONS = {
    "z": 0,
    "ut": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "wat": 1,
    "cat": 2,
    "sast": 2,
    "eat": 3,
    "pkt": 5,
    "wib": 7,
    "hkt": 8,
    "sgt": 8,
    "jst": 9,
    "kst": 9,
    "awst": 8,
    "acst": 9.5,
    "acdt": 10.5,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "brt": -3,
    "est": -5,
    "edt": -4,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
    "akst": -9,
    "akdt": -8,
    "hst": -10,
}
ABBREVIATION_PATTERN = "|".join([*_ABBREVIATIONS, "[a-z]{1,2}[sde]t"])


@dataclass(frozen=True)
class Zone:
    """A time zone, under a name that `zone_named` takes back."""

    name: str
    rules: tzinfo = field(compare=False, repr=False)
    fixed: float | None = None  # Its offset in seconds, if that never changes.

    def offset(self, instant: float) -> float:
        """The seconds by which local time is ahead of UTC at an instant, which may be NaN."""
        if self.fixed is not None or instant != instant:
            return self.fixed or 0.0
        return _offset_in_quarter(self, instant // QUARTER_HOUR)

    def offsets(self, instants: Floats) -> Floats:
        """`offset` for an array."""
        return self._by_quarter(_offset_in_quarter, instants)

    def instant(self, local: float) -> float:
        """The instant at a local time. Of the two in an hour that repeats, it is the first."""
        if self.fixed is not None:
            return local - self.fixed
        return local - _offset_in_local_quarter(self, local // QUARTER_HOUR)

    def instants(self, local: Floats) -> Floats:
        """`instant` for an array, which may hold NaN."""
        return local - self._by_quarter(_offset_in_local_quarter, local)

    def days(self, instants: Floats) -> Floats:
        """The local date of each instant, in days since 1970."""
        return (instants + self.offsets(instants)) // DAY

    def shown(self, instant: float) -> str:
        """An instant as a local date and time, or as a date alone at midnight."""
        local = min(max(round(instant + self.offset(instant)), EARLIEST), LATEST)
        return (EPOCH + timedelta(seconds=local)).isoformat(" ").removesuffix(" 00:00:00")

    def _by_quarter(self, lookup: Callable[["Zone", float], float], times: Floats) -> Floats:
        if self.fixed is not None:
            return np.full(len(times), self.fixed)
        known = ~np.isnan(times)
        quarters, indices = np.unique(times[known] // QUARTER_HOUR, return_inverse=True)
        offsets = np.zeros(len(times))
        offsets[known] = np.array([lookup(self, quarter) for quarter in quarters.tolist()])[indices]
        return offsets


@lru_cache(maxsize=256)
def fixed_zone(offset: timedelta) -> Zone:
    """The zone that is always this far ahead of UTC, named as in UTC+09:00."""
    minutes = round(offset.total_seconds() / 60)
    rules = timezone(timedelta(minutes=minutes))
    return Zone(str(rules), rules, 60.0 * minutes)


UTC = fixed_zone(timedelta(0))
_ABBREVIATED = {name: fixed_zone(timedelta(hours=hours)) for name, hours in _ABBREVIATIONS.items()}


def zone_named(name: object) -> Zone:
    """The zone that the option `timezone` names, by an IANA name or an offset."""
    text = str(name).strip().casefold()
    if zone := UTC if text in ("utc", "gmt", "z") else _by_offset_or_name(text):
        return zone
    raise InputError(
        f"timezone must be a name such as Europe/Berlin or an offset such as +09:00, not {name!r}"
    )


def zone_written(text: str, local: float, home: Zone) -> Zone | None:
    """The zone that a timestamp at this local time names in lower case. None if it is unknown.

    An abbreviation that the state's zone `home` uses has that meaning, so IST can be India's.
    """
    is_regional = text.isalpha() and home.fixed is None
    if is_regional and text == (home.rules.tzname(_bounded(local)) or "").casefold():
        return fixed_zone(timedelta(seconds=local - home.instant(local)))
    return _ABBREVIATED.get(text) or _by_offset_or_name(text)


@lru_cache(maxsize=256)
def _by_offset_or_name(text: str) -> Zone | None:
    if found := _OFFSET.fullmatch(text):
        # GMT-5 is five hours behind UTC, as programs print it. POSIX's TZ means the opposite.
        with suppress(ValueError):
            parsed = datetime.strptime(f"{found[1]}{found[2]:0>2}{found[3] or '00'}", "%z")
            return fixed_zone(parsed.utcoffset() or timedelta(0))
    name = _iana_names().get(text) if "/" in text else None
    return Zone(name, ZoneInfo(name)) if name else None


@cache
def _iana_names() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


@lru_cache(maxsize=1 << 12)
def _offset_in_quarter(zone: Zone, quarter: float) -> float:
    moment = _bounded(quarter * QUARTER_HOUR).replace(tzinfo=zone.rules)
    return (zone.rules.fromutc(moment).utcoffset() or timedelta(0)).total_seconds()


@lru_cache(maxsize=1 << 12)
def _offset_in_local_quarter(zone: Zone, quarter: float) -> float:
    moment = _bounded(quarter * QUARTER_HOUR).replace(tzinfo=zone.rules)
    return (moment.utcoffset() or timedelta(0)).total_seconds()


def _bounded(seconds: float) -> datetime:
    """A naive `datetime`, far enough inside that type's range to be shifted by any offset."""
    return EPOCH + timedelta(seconds=min(max(seconds, EARLIEST + 2 * DAY), LATEST - 2 * DAY))
