"""The roles that users can give columns, and the tally that describes the others."""

import re
from collections.abc import Mapping
from math import isnan
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.features.cells import Cell, Vector, as_text, fold, name_key, parse
from demur.features.timestamps import Time, time_since_1970
from demur.features.tokens import UNSPACED

ROLES = ("number", "category", "text", "time", "id", "ignore")
UNUSED = ("id", "ignore")
KINDS = ("number", "category", "text", "time", "missing")  # Of single cells.

_UNSPACED_RUN = re.compile(f"[{UNSPACED}]{{8}}")  # About four words.
# Arrow and Python write one instant differently.
_ISO_VARIANTS = re.compile(r"^(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d).*")


def checked_roles(roles: Mapping[str, str] | None) -> dict[str, str]:
    """The roles by `name_key`."""
    for name, role in (roles := dict(roles or {})).items():
        if name_key(role) not in ROLES:
            raise InputError(
                f"the role of {name!r} must be one of {', '.join(ROLES)}, not {role!r}"
            )
    return {name_key(name): name_key(role) for name, role in roles.items()}


def parse_as(role: str | None, value: Any) -> Cell:
    """A cell of a column with a given role. What cannot play that role is missing."""
    cell = parse(value)
    if cell is None or role is None:
        return cell
    if role == "number":
        return cell if isinstance(cell, float | np.ndarray) else None
    if role == "time":
        cell = time_since_1970(cell) if isinstance(cell, float) else cell
        return cell if isinstance(cell, Time) else None
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.ndarray):
        return spelled_out(cell)
    text = fold(as_text(cell if isinstance(cell, float) else value) or "")
    return _ISO_VARIANTS.sub(r"\1 \2", text)


def spelled_out(vector: Vector) -> str:
    return " ".join("" if isnan(item) else as_text(item) or "" for item in vector.tolist()).strip()


def kind_of(cell: Cell) -> str:
    if isinstance(cell, str):
        long = len(cell) > 40 or cell.count(" ") >= 3
        return "text" if long or (not cell.isascii() and _UNSPACED_RUN.search(cell)) else "category"
    if cell is None:
        return "missing"
    return "time" if isinstance(cell, Time) else "number"


def usual_role(kinds: Mapping[str, int]) -> str:
    """The role that describes a column with so many cells of each kind."""
    words = kinds["text"] + kinds["category"]
    counts = {
        "empty": 0,
        "number": kinds["number"],
        "time": kinds["time"],
        "text" if 4 * kinds["text"] > words else "category": words,
    }
    return max(counts, key=counts.__getitem__)
