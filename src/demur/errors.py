"""The one error that users are meant to read, and what many of its messages share."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any


class InputError(ValueError):
    """Input that demur cannot use. The message names the cause and the place."""


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """The value of the option `name` as an int, if it is one within these bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
    if int(value) > most:
        raise InputError(f"{name} must be a whole number, at most {most:,}, not {value:,}")
    return int(value)


def first_few(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")
