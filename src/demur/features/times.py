"""Times and durations as seconds. A time without a zone is taken to be in UTC."""

import math
import re
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.contract import Floats
from demur.errors import InputError
from demur.features.cells import as_text, parse
from demur.features.frames import as_column

DAY = 86400.0
FORMATS = ("dmy", "mdy", "seconds", "spreadsheet")
"""Besides patterns for `strptime`."""

_UNITS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_UNITS |= {"d": 86400, "day": 86400, "w": 604800, "week": 604800}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+?)(?:(?<=[a-z]{3})s)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?:$|,? +|T)(.*)")
_LATEST = 253402300799.0  # The end of the year 9999.
_EARLIEST = -62135596800.0
_SERIAL_1970 = 25569  # In a spreadsheet's days.
_TWO_DATES = datetime(2000, 1, 1), datetime(2001, 2, 2)


def seconds_in(duration: Any, name: str = "a duration") -> float:
    """Of a `timedelta`, or of text such as 7d, 12h, 30m or 2w."""
    if isinstance(duration, timedelta) and duration >= timedelta(0):
        return duration.total_seconds()
    found = _DURATION.fullmatch(duration.strip().lower()) if isinstance(duration, str) else None
    if found is None or found[2] not in _UNITS:
        raise InputError(f"{name} must be a duration such as 7d, 12h or 30m, not {duration!r}")
    return float(found[1]) * _UNITS[found[2]]


def shown(seconds: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(seconds))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


class BadTime(ValueError):
    """Its message says what is wrong with the cell at `index`."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


class Times:
    """Reads times. Where a notation is in doubt, the first cells that settle it are remembered."""

    def __init__(self, given: str | None) -> None:
        if not (given is None or given in FORMATS or (isinstance(given, str) and "%" in given)):
            raise InputError(
                f"time_format must be {', '.join(FORMATS)} or a pattern such as %Y%m%d, "
                f"not {given!r}"
            )
        self.format = given

    def of_column(self, column: Any) -> Floats:
        """NaN where a cell is blank."""
        cells = as_column(column)
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("ms"))
        if pa.types.is_string(cells.type) and "%" not in (self.format or ""):
            cells = _converted(cells)
        if pa.types.is_timestamp(cells.type):
            each = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
            if each == 1e9:  # Python's own times stop at microseconds.
                cells, each = cells.cast(pa.timestamp("us", cells.type.tz), safe=False), 1e6
            times = cells.cast(pa.int64()).to_numpy(zero_copy_only=False) / each
            return _in_range(times, cells)
        if _is_number(cells.type) and "%" not in (self.format or ""):
            numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            return _in_range(self._of_numbers(numbers), cells)
        encoded = cells.dictionary_encode(null_encoding="encode")
        distinct, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        self._settle_order(distinct)
        times = np.empty(len(distinct))
        for code, cell in enumerate(distinct):
            try:
                times[code] = self.of_cell(cell)
            except BadTime as error:
                raise BadTime(str(error), int(np.argmax(indices == code))) from None
        return times[indices]

    def of_cell(self, cell: Any) -> float:
        if isinstance(cell, np.datetime64):
            cell = cell.astype("datetime64[us]").item()
        if isinstance(cell, date) and cell == cell:
            moment = cell if isinstance(cell, datetime) else datetime(*cell.timetuple()[:3])
            return _seconds(moment)
        text = (as_text(cell) or "").strip()
        with suppress(ValueError):
            if "%" in (self.format or ""):
                return _seconds(datetime.strptime(text, str(self.format)))
            if "-" in text[1:5]:
                return _seconds(datetime.fromisoformat(text))
        if (parsed := parse(cell)) is None:
            return math.nan
        if "%" in (self.format or ""):
            raise BadTime(f"{text[:40]!r} does not have the format {self.format}")
        if isinstance(parsed, float) and not isinstance(cell, bool):
            return float(_in_range(self._of_numbers(np.array([parsed])), [cell])[0])
        try:
            return _seconds(self._of_text(text))
        except (ValueError, OverflowError, Warning) as error:
            raise error if isinstance(error, BadTime) else _unreadable(text) from None

    def _of_text(self, text: str) -> datetime:
        if found := _DAY_AND_MONTH.fullmatch(text):
            self._settle_order([text])
            first, second, year = map(int, found.groups()[:3])
            if self.format not in ("dmy", "mdy") and first != second:
                raise BadTime(
                    f"{text!r} could have its day or its month first. Say which with "
                    "--time-format dmy or --time-format mdy"
                )
            month, day = (first, second) if self.format == "mdy" else (second, first)
            year += 0 if len(found[3]) == 4 else 2000 if year < 69 else 1900
            text = f"{date(year, month, day)} {found[4]}".strip()
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        from dateutil import parser

        with warnings.catch_warnings(action="error"):  # It would only warn of an unknown zone.
            one, other = (parser.parse(text, default=default) for default in _TWO_DATES)
        if one != other:  # It lacks its year, month or day.
            raise _unreadable(text)
        return one

    def _settle_order(self, cells: list[Any]) -> None:
        for cell in cells if self.format is None else ():
            if isinstance(cell, str) and (found := _DAY_AND_MONTH.fullmatch(cell.strip())):
                first, second = int(found[1]), int(found[2])
                if min(first, second) <= 12 < max(first, second) <= 31:
                    self.format = "dmy" if first > 12 else "mdy"
                    return

    def _of_numbers(self, numbers: Floats) -> Floats:
        known = numbers[np.isfinite(numbers)]
        if self.format is None and len(known):
            if _within(known, _SERIAL_1970, 2.5 * _SERIAL_1970) or _within(known, 19e6, 21e6):
                raise BadTime(
                    f"{as_text(known[0])} could be seconds, a spreadsheet's days or a date. Say "
                    "which with --time-format seconds, spreadsheet or %Y%m%d",
                    int(np.argmax(np.isfinite(numbers))),
                )
            self.format = "seconds"
        if self.format == "spreadsheet":
            return np.round((numbers - _SERIAL_1970) * DAY, 3)
        for _ in range(3):  # Thousandths, millionths or billionths.
            numbers = np.where(np.abs(numbers) >= 1e11, numbers / 1000, numbers)
        return numbers


def _converted(texts: pa.Array) -> pa.Array:
    """As timestamps or numbers, if all are."""
    cells = pc.if_else(pc.equal(texts, ""), None, texts)
    for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            return cells.cast(kind)
    return texts


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _seconds(moment: datetime) -> float:
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return (since // timedelta(microseconds=1)) / 1e6


def _within(numbers: Floats, low: float, high: float) -> bool:
    return bool(low <= numbers.min() and numbers.max() <= high)


def _in_range(times: Floats, cells: Any) -> Floats:
    for index in np.flatnonzero((times < _EARLIEST) | (times > _LATEST))[:1].tolist():
        raise BadTime(f"{getattr(cells[index], 'value', cells[index])} is out of range", index)
    return times


def _unreadable(text: str) -> BadTime:
    return BadTime(f"{text[:40]!r} is not a time. Write it as in 2026-03-31 14:05:00")
