"""Parsing one cell as a number, a time, a vector or text, by its own value alone."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from math import isnan
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.errors import MAX_NESTING, InputError, nested_too_deeply
from demur.features.amounts import parse_money, parse_number
from demur.features.timestamps import MAX_TIMESTAMP, Time, parse_time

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
_DIGIT = re.compile(r"\d")
_WORDS_FOR_NUMBERS: dict[str, float | None] = {
    **dict.fromkeys(_NO_VALUE),
    **dict.fromkeys(sign + word for sign in ("", *"+-−") for word in ("inf", "infinity", "nan")),
    **BOOLEANS,
}

Vector = NDArray[np.float64]  # A list of numbers, with NaN for those that are missing.
Cell = float | Time | Vector | str | None


def fold(text: str) -> str:
    """Text normalised for comparison: NFKC, case-folded, without outer spaces."""
    if not text.isascii() or "\0" in text:
        text = _INVISIBLE.sub("", text).encode(errors="replace").decode()
        text = unicodedata.normalize("NFKC", text)
    return text.strip().casefold()


@lru_cache(maxsize=1 << 16, typed=True)
def name_key(name: Any) -> str:
    """The key by which a column is identified, whatever the case and spaces of its name."""
    return fold(str(name))


def parse(value: Any) -> Cell:
    """A cell's meaning: a number, a time, a vector, folded text, or None if it is missing."""
    if type(value) is str:
        return _parse_short(value) if len(value) <= SHORT else _parse_text(value)
    if isinstance(value, (float, int)):
        return float(value) if -HUGE < value < HUGE else None
    if _is_list(value) and is_numeric(value):
        with suppress(OverflowError):
            return _vector(value)
    return None if value is None else _parse_text(as_text(value) or "")


def as_text(value: Any, depth: int = 1) -> str | None:
    """The text that a file would hold for a value. Numbers lose no digit."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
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
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, dict) and depth > 1:
        value = [(str(key), item) for key, item in value.items() if item is not None]
        value.sort(key=lambda pair: pair[0])
    if not _is_list(value):
        return str(value)
    if depth >= MAX_NESTING:
        raise nested_too_deeply()
    if depth == 1 and is_numeric(value):
        return f"[{', '.join(as_text(item) or 'nan' for item in value)}]"
    return " ".join(as_text(item, depth + 1) or "" for item in value)


def spelled_out(vector: Vector) -> str:
    """A vector's numbers as words."""
    return " ".join("" if isnan(item) else as_text(item) or "" for item in vector.tolist()).strip()


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _parse_text(text: str) -> Cell:
    if len(text) > MAX_CELL:
        raise InputError(f"a cell is longer than {MAX_CELL:,} characters: {text[:30]!r}...")
    text = fold(text)
    if text in _WORDS_FOR_NUMBERS:
        return _WORDS_FOR_NUMBERS[text]
    if text[0] == "[" and text[-1] == "]":  # As JSON, Python and NumPy write a list of numbers.
        with suppress(ValueError):
            return _vector(text[1:-1].replace(",", " ").replace("null", "nan").split())
    if len(text) > SHORT and " " in text:
        return (parse_time(text) or text) if len(text) <= MAX_TIMESTAMP and ":" in text else text
    if not _DIGIT.search(text):
        return text
    if (number := parse_number(text)) is None:
        if moment := parse_time(text):
            return moment
        number = parse_money(text)
    return text if number is None else parse(number)


def is_numeric(items: Any) -> bool:
    """Whether a list holds numbers, and perhaps gaps, but nothing else."""
    if isinstance(items, np.ndarray) and items.dtype != object:
        return items.ndim == 1 and items.dtype.kind in "iuf"
    kinds = set(map(type, items)) - {NoneType}
    return all(issubclass(kind, Real) and kind is not bool for kind in kinds)


def _vector(items: Any) -> Vector | None:
    numbers = np.array(items, np.float64)
    numbers[~(np.abs(numbers) < HUGE)] = np.nan
    return None if np.isnan(numbers).all() else numbers


_parse_short = lru_cache(maxsize=1 << 14)(_parse_text)
