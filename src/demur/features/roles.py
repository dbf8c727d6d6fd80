"""Column roles: those that users can give, and how a cell is read under each."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.features.cells import SHORT, Cell, as_text, fold, name_key, parse, spelled_out
from demur.features.codes import MAX_EXACT, Code, as_category, code_of, codes_in_list
from demur.features.timestamps import Time, time_since_1970

ROLES = ("number", "category", "text", "time", "id", "ignore")
UNUSED = ("id", "ignore")

# Arrow and Python write one instant differently.
_ISO_VARIANTS = re.compile(r"^(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d).*")


def checked_roles(roles: Mapping[str, str] | None) -> dict[str, str]:
    """A user's roles, validated and keyed by `name_key`."""
    for name, role in (roles := dict(roles or {})).items():
        if name_key(role) not in ROLES:
            raise InputError(
                f"the role of {name!r} must be one of {', '.join(ROLES)}, not {role!r}"
            )
    return {name_key(name): name_key(role) for name, role in roles.items()}


def parse_as(role: str | None, value: Any) -> Cell | Code:
    """A cell as the encoder reads it, under a role or none. What cannot play it is missing."""
    cell = parse(value)
    if isinstance(cell, str):
        return None if role in ("number", "time") else cell
    if role == "number":
        return cell if isinstance(cell, float | np.ndarray) else None
    if role == "time":
        cell = time_since_1970(cell) if isinstance(cell, float) else cell
        return cell if isinstance(cell, Time) else None
    if isinstance(cell, Time):
        return _ISO_VARIANTS.sub(r"\1 \2", fold(as_text(value) or "")) if role else cell
    if isinstance(cell, np.ndarray):
        if (np.abs(cell) >= MAX_EXACT).any() and (words := codes_in_list(value)):
            return words
        return spelled_out(cell) if role else cell
    if code := code_of(value):
        return code if role or cell is None else Code(code, cell)
    return as_category(value, cell) if role and cell is not None else cell


parse_short_as = lru_cache(maxsize=1 << 15)(parse_as)
"""`parse_as` for text of at most `SHORT` characters, which often repeats."""


def parse_all_as(role: str | None, values: list[Any]) -> list[Any]:
    """`parse_as` for each value."""
    return [
        parse_short_as(role, value)
        if type(value) is str and len(value) <= SHORT
        else parse_as(role, value)
        for value in values
    ]
