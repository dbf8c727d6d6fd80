"""Codes: cells such as account numbers and postcodes, which a float would merge with others."""

import re
from typing import Any, NamedTuple

from demur.features.cells import as_text, fold, parse

MAX_EXACT = 1e15
"""A float keeps every digit of a whole number below this."""

LONG_CODE = re.compile(r"-?[0-9]{16,80}")
# Two digits with a leading zero are usually an hour, a day or a month.
_CODE = re.compile(rf"(0[0-9]{{2,79}})|({LONG_CODE.pattern})(?:\.0)?")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9]|\.0)?(e[-+]\d+)?|true|false")


class Code(NamedTuple):
    """A cell that is evidently a code. It keeps its number too, as "0930" may be a time of day."""

    text: str
    number: float


def code_of(value: Any) -> str | None:
    """The digits of a whole number that has leading zeros or over 15 digits, or else None."""
    if isinstance(value, int | float) and not MAX_EXACT <= abs(value) < 1e80:
        return None
    found = _CODE.fullmatch(fold(as_text(value) or ""))
    return found and (found[1] or found[2])


def codes_in_list(value: Any) -> str | None:
    """The items of a list of numbers as words, if any has over 15 digits, or else None."""
    items = fold(as_text(value) or "")[1:-1].replace(",", " ").split()
    if any(map(LONG_CODE.fullmatch, items)):
        return " ".join(item for item in items if item not in ("nan", "null"))
    return None


def as_category(value: Any, number: float) -> str:
    """The text of a numeric cell in a column of categories.

    It stays as typed, so "07" is not "7" and "3.10" is not "3.1". Only the ways in which programs
    print one number are merged, such as "7" and "7.0".
    """
    text = fold(as_text(value) or "")
    return (as_text(number) or "") if _PLAIN_NUMBER.fullmatch(text) else text


def exact(value: Any) -> Any:
    """`cells.parse` for comparing cells: a code is its digits, so it equals no other code."""
    return code_of(value) or parse(value)
