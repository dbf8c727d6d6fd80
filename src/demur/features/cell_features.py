"""What one parsed cell gives the model. Both the row and the column encoder use these rules."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from demur.features.cells import SHORT, Cell
from demur.features.codes import Code
from demur.features.timestamps import Time
from demur.features.tokens import UNSPACED, token, tokenize
from demur.features.zones import Zone

KINDS = ("number", "category", "text", "time", "missing")
"""The kinds of cell that are counted for each column."""

_UNSPACED_RUN = re.compile(f"[{UNSPACED}]{{8}}")  # About four words.


class CellFeatures(msgspec.Struct, gc=False):  # Several times quicker to build than a NamedTuple.
    """The features of one cell, apart from those that depend on its column's history."""

    kind: str
    values: dict[str, Any]  # By `slots.PARTS`: a float, or a vector.
    tokens: list[int]
    weight: float  # Of each token.


_MISSING = CellFeatures("missing", {}, [], 1.0)


def cell_features(
    key: str, role: str | None, cell: Cell | Code, zone: Zone | None, shared: bool
) -> CellFeatures:
    """The features of a cell that `roles.parse_as` gave, in the column with this `name_key`.

    Times are read in `zone`. If hashes are `shared`, a category's slot gets the same hash in every
    column. Callers must not change the result, which may be cached.
    """
    if isinstance(cell, str):
        return (short_text_features if len(cell) <= SHORT else _text_features)(
            key, role, cell, shared
        )
    if cell is None:
        return _MISSING
    if isinstance(cell, float):
        return CellFeatures("number", {"number": cell}, [], 1.0)
    if isinstance(cell, Code):
        values = {"number": cell.number, "category": float(token("" if shared else key, cell.text))}
        return CellFeatures("category", values, [token(key, cell.text)], 1.0)
    if isinstance(cell, Time):
        hour, weekday, _ = cell.in_zone(zone)
        values = {} if weekday is None else {"weekday": float(weekday)}
        if hour is None:
            return CellFeatures("time", values, [], 1.0)
        return CellFeatures("time", {"hour": float(hour)} | values, [token(key, f"{hour}:00")], 1.0)
    return CellFeatures("number", {"vector": cell}, [], 1.0)


def is_free_text(cell: str) -> bool:
    """Whether a folded cell reads as free text, and not as a category."""
    if len(cell) > 40 or cell.count(" ") >= 3:
        return True
    return not cell.isascii() and _UNSPACED_RUN.search(cell) is not None


def _text_features(key: str, role: str | None, cell: str, shared: bool) -> CellFeatures:
    """A cell that is sure to give n-grams has no tokens here, since `texts` makes them faster."""
    kind = "text" if is_free_text(cell) else "category"
    values = {"category": float(token("" if shared else key, cell))}
    if (role or kind) == "text":
        return CellFeatures(kind, values, [], 1.0)
    return CellFeatures(kind, values, *tokenize(key, role, cell))


short_text_features = lru_cache(maxsize=1 << 15)(_text_features)
"""`cell_features` for text of at most `SHORT` characters, which often repeats."""


def number_weight(number: Any) -> Any:
    """The weight of a sparse number's token: twice the softsign, which leaves 1 as it is.

    It uses arithmetic only, so that arrays round exactly as floats do.
    """
    return 2 * number / (1 + abs(number))


def inferred_role(counts: Mapping[str, int]) -> str:
    """The role that best describes a column with so many cells of each kind."""
    words = counts["text"] + counts["category"]
    totals = {
        "empty": 0,
        "number": counts["number"],
        "time": counts["time"],
        "text" if 4 * counts["text"] > words else "category": words,
    }
    return max(totals, key=totals.__getitem__)
