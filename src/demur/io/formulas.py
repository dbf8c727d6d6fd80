"""Escaping against CSV injection, in which a spreadsheet runs a cell's text as a formula."""

import pyarrow as pa
import pyarrow.compute as pc

# Text that already looks escaped is escaped again, so that `unescaped` is an exact inverse.
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"[-+](\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?$"


def escaped(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before each cell that starts like a formula and is not a number."""
    return _replaced(cells, "", 0, "'")


def unescaped(cells: pa.Array) -> pa.Array:
    """The inverse of `escaped`."""
    return _replaced(cells, "'", 1, "")


def _replaced(cells: pa.Array, prefix: str, length: int, replacement: str) -> pa.Array:
    formulas = pc.match_substring_regex(cells, f"^{prefix}{_FORMULA}")
    if not pc.any(formulas).as_py():
        return cells
    formulas = pc.and_not(formulas, pc.match_substring_regex(cells, f"^{prefix}{_NUMBER}"))
    return pc.if_else(formulas, pc.utf8_replace_slice(cells, 0, length, replacement), cells)
