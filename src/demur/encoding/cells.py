"""What one cell holds, judged by its own value alone."""

import re
import unicodedata
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from demur.errors import InputError

HUGE = 1e30  # No measurement is this large, and stand-ins for "no value" such as 3.4e38 are.
MAX_CELL = 1_000_000  # Characters.
SHORT = 64  # Longer cells are seldom numbers and seldom repeat.

MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "(null)", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# These can name a class, but say nothing as a feature.
_NO_VALUE = MISSING | {"none", "nil", "missing", "undefined", "-", "--", "–", "—", "."}
BOOLEANS = {"true": 1.0, "false": 0.0}

_INVISIBLE = re.compile("[\0\u200b\u2060\ufeff]")
_AMOUNT = re.compile(
    r"(?P<before>[-+(]?[$£€¥₹]? ?-?)(?P<digits>[.,]?\d[\d.,' ’]*?)(?P<exponent>e[-+]?\d+)?"
    r" ?(?P<unit>[$£€¥₹%]?)(?P<after>[-)]?)"
)
# Tried in order, so "1,234" is a thousand and more. Readers mark the columns where it is not.
_NOTATIONS = [
    (re.compile(pattern), str.maketrans(decimal, ".", grouping))
    for pattern, decimal, grouping in [
        (r"(\d*|[1-9]\d{0,2}((,\d\d)*,\d{3}|([,' ’]\d{3})+))(\.\d*)?", ".", ",' ’"),
        (r"(\d*|[1-9]\d{0,2}([.' ’]\d{3})+),\d+", ",", ".' ’"),
        (r"[1-9]\d{0,2}(\.\d{3}){2}", ",", "."),  # With one more group it could be an IP address.
    ]
]

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|{_DAY}\.?[-/ ]?{_MONTH}[-/, ]*\d\d(?:\d\d)?|{_MONTH} +{_DAY}(?:,? \d{{4}})?"
    r"|\d{4}年\d\d?月\d\d?日)"
)
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-3]):[0-5]\d(?::\d\d(?:[.,]\d+)?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt|[a-z]{1,2}[sde]t)? ?(?:[-+]\d\d(?::?\d\d)?)?(?: \d{4})?"
)
_TIMESTAMP = re.compile(rf"(?:{_DATE}(?:$|[t_:]|,? +(?:at )?))?(?:{_CLOCK})?")
# Spreadsheets save a midnight as a date alone, and data frames hold a date as its midnight.
_MIDNIGHT = re.compile(r"00?:00(?![:.,0]*[1-9])|12:00(?::00)? ?a|000000")
_COMPACT_TIMESTAMP = re.compile(r"\d{8}t(?P<hour>[01]\d|2[0-3])(?P<half>)\d{4}z?")


class Time(NamedTuple):
    hour: int | None  # As written, in the cell's own zone. None for a date alone.


Cell = float | Time | str | None


def fold(text: str) -> str:
    """Text without the differences of case, surrounding space and Unicode form."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return text.strip().casefold()


@lru_cache(maxsize=1 << 16, typed=True)
def name_key(name: Any) -> str:
    """What all spellings of a column's name share."""
    return fold(str(name))


def parse(value: Any) -> Cell:
    """A number, a time, folded text, or None if the cell is missing."""
    if type(value) is str:
        return _parse_short(value) if len(value) <= SHORT else _parse_text(value)
    if isinstance(value, (float, int)):
        return float(value) if -HUGE < value < HUGE else None
    return None if value is None else _parse_text(as_text(value) or "")


def as_text(value: Any) -> str | None:
    """The text that a file would hold for a value. Numbers lose no digit."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, timedelta | np.timedelta64):
        second = timedelta(seconds=1) if isinstance(value, timedelta) else np.timedelta64(1, "s")
        return as_text(value / second)
    if isinstance(value, int | np.integer | Decimal):
        return str(value)
    if isinstance(value, Real):
        return as_text(float(value))
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return " ".join(as_text(item) or "" for item in value)
    return str(value)


def _parse_text(text: str) -> Cell:
    if len(text) > MAX_CELL:
        raise InputError(f"a cell is longer than {MAX_CELL:,} characters: {text[:30]!r}...")
    text = fold(text)
    if text in _NO_VALUE:
        return None
    number = _number(text.replace("−", "-"))
    if number is not None:
        return parse(number)
    if stamp := _TIMESTAMP.fullmatch(text) or _COMPACT_TIMESTAMP.fullmatch(text):
        if stamp["hour"] is None or (
            stamp.start("hour") and _MIDNIGHT.match(text, stamp.start("hour"))
        ):
            return Time(None)
        hour, half = int(stamp["hour"]), stamp["half"]
        return Time(hour % 12 + 12 * (half == "p") if half else hour)
    return text


_parse_short = lru_cache(maxsize=1 << 14)(_parse_text)


def _number(text: str) -> float | None:
    """Read a number as programs, people or accountants write it."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        amount = _AMOUNT.fullmatch(text) if len(text) <= SHORT else None
    if amount is None or ("(" in amount["before"]) != (amount["after"] == ")"):
        return BOOLEANS.get(text)
    for notation, to_plain in _NOTATIONS:
        if notation.fullmatch(amount["digits"]):
            number = float(amount["digits"].translate(to_plain) + (amount["exponent"] or ""))
            number = number / 100 if amount["unit"] == "%" else number
            return -number if "-" in amount["before"] or amount["after"] else number
    return None
