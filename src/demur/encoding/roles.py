"""The roles that users can give columns, and the tally that describes the others."""

from collections.abc import Mapping
from typing import Any

from demur.encoding.cells import Cell, Time, as_text, fold, name_key, parse
from demur.errors import InputError

ROLES = ("number", "category", "text", "time", "id", "ignore")
UNUSED = ("id", "ignore")
KINDS = ("number", "category", "text", "time", "missing")  # Of single cells.


def checked_roles(roles: Mapping[str, str] | None) -> dict[str, str]:
    """The roles by `name_key`."""
    for name, role in (roles := dict(roles or {})).items():
        if name_key(role) not in ROLES:
            raise InputError(
                f"the role of {name!r} must be one of {', '.join(ROLES)}, not {role!r}"
            )
    return {name_key(name): name_key(role) for name, role in roles.items()}


def parse_as(role: str, value: Any) -> Cell:
    """A cell of a column with a given role. What cannot play that role is missing."""
    cell = parse(value)
    if cell is None:
        return None
    if role == "number":
        return cell if isinstance(cell, float) else None
    if role != "time":
        return fold(as_text(cell if isinstance(cell, float) else value) or "")
    if isinstance(cell, float):  # Since 1970, in seconds or in thousandths, millionths and so on.
        while abs(cell) >= 1e11:
            cell /= 1000
        return Time(int(cell // 3600 % 24))
    return cell if isinstance(cell, Time) else None


def kind_of(cell: Cell) -> str:
    if isinstance(cell, str):
        return "text" if cell.count(" ") >= 3 or len(cell) > 40 else "category"
    return "missing" if cell is None else "time" if isinstance(cell, Time) else "number"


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
