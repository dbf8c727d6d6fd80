"""The one error that users are meant to read, and what many of its messages share."""

import math
import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

MAX_NESTING = 32  # Levels of objects and lists in one row, the row itself included.

# What a terminal would obey: control characters but for tab and line feed, and direction overrides.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(ValueError):
    """Input that demur cannot use. The message names the cause and the place."""


def nested_too_deeply() -> InputError:
    """The error for a row that passes the limit on nesting."""
    return InputError(f"objects and lists are nested more than {MAX_NESTING} deep, the limit")


class StorageError(InputError):
    """A state file cannot be read or written, through no fault of the rows or labels given."""


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """The value of the option `name` as an int, if it is one within these bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
    if int(value) > most:
        raise InputError(f"{name} must be a whole number, at most {most:,}, not {value:,}")
    return int(value)


def first_few(names: Sequence[str], most: int = 8) -> str:
    """The first names of a list, joined for a message."""
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def number_of(count: int | str, noun: str, plural: str | None = None) -> str:
    """A count and its noun, such as "1 row" or "1,200 rows". A count given as text is kept."""
    text = count if isinstance(count, str) else f"{count:,}"
    return f"{text} {noun if text == '1' else plural or noun + 's'}"


def without_controls(text: str) -> str:
    """Users' text for a terminal, with each control character written as its escape sequence."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)
