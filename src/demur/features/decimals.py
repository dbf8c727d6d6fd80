"""Decimal commas: marking the columns that have them, and rewriting their numbers.

Only "1,234" and "1.234" are ambiguous, and only a whole file can settle them. A reader marks the
column and leaves its cells as typed, since it may hold ids or labels. Encoders then rewrite it.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from demur.features.amounts import CURRENCY

_MARK = {b"decimal": b","}
_BEFORE = rf"(?i)^(?:[-−+(\s\pZ]|{CURRENCY})*"
_AFTER = rf"(?:[-)%\s\pZ]|{CURRENCY})*$"
_THOUSANDS = r"[1-9]\d{0,2}"


def with_decimal_commas(table: pa.Table, names: set[str]) -> pa.Table:
    """The table with these columns marked as having decimal commas."""
    fields = [f.with_metadata(_MARK) if f.name in names else f for f in table.schema]
    return pa.table(table.columns, schema=pa.schema(fields))


def with_decimal_points(table: pa.Table) -> pa.Table:
    """The table with the numbers of its marked columns rewritten."""
    for index, field in enumerate(table.schema):
        if field.metadata == _MARK:
            cells = table.column(index)
            plain = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
            numeric = _match(cells, rf"(\d+|{_THOUSANDS}(\.\d{{3}}){{1,2}})(,\d+)?")
            table = table.set_column(index, field.name, pc.if_else(numeric, plain, cells))
    return table


def in_doubt(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Which cells are numbers in which `mark` could be decimal or group thousands."""
    return _match(cells, rf"{_THOUSANDS}[{mark}]\d{{3}}")


def evidence(cells: pa.ChunkedArray, mark: str) -> NDArray[np.bool_]:
    """Which cells are numbers only if `mark` is the decimal one."""
    other = "," if mark == "." else "."
    whole = rf"(\d+|{_THOUSANDS}([{other}'’\pZ]\d{{3}})+)"
    fits = _match(
        cells, rf"({whole}[{mark}]\d+([eE][-+]?\d+)?|{_THOUSANDS}([{other}]\d{{3}}){{2}})"
    )
    return pc.and_not(fits, in_doubt(cells, mark)).to_numpy()


def _match(cells: pa.ChunkedArray, number: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, _BEFORE + number + _AFTER)
