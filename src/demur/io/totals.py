"""Detecting rows that are not data: units below the header, and totals at the end."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.features.cells import fold, parse

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "合计"}
_COMPARED = 5  # Rows below the first.


def refusing_units_and_totals(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The tables, or an error at such a row. Skipping it could silently drop real data."""
    tables = filter(len, tables)
    if (table := next(tables, None)) is None:
        return
    if _starts_with_units(table):
        raise InputError(f"the row below the header holds units: {_shown(table, 0)}. Remove it")
    # Read one table ahead, or the caller would first complain of a blank cell among the totals.
    for following in tables:
        yield table
        table = following
    if _ends_with_totals(table):
        raise InputError(f"the last row holds totals: {_shown(table, -1)}. Remove it")
    yield table


def _starts_with_units(table: pa.Table) -> bool:
    """Whether the first row has no number, words above numbers, and gaps that others lack."""
    words = gaps = False
    for cells in table[: 1 + _COMPARED].columns:
        top, *below = cells.to_pylist()
        if len(below) < _COMPARED or isinstance(parse(top), float):
            return False
        words |= isinstance(parse(top), str) and all(isinstance(parse(c), float) for c in below)
        gaps |= not top and all(below)
    return words and gaps


def _ends_with_totals(table: pa.Table) -> bool:
    column, *others = [cells for cells in table.columns if cells[-1].as_py()] or table.columns
    return (
        fold(column[-1].as_py()).rstrip(":") in _TOTALS
        and pc.index(column, column[-1]).as_py() == len(table) - 1 > 0
        and {type(parse(cells[-1].as_py())) for cells in others} == {float}
    )


def _shown(table: pa.Table, row: int) -> str:
    return repr(",".join(cells[row].as_py() for cells in table.columns)[:60])
