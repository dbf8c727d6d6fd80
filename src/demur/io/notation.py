"""Telling from a file's numbers whether its decimal mark is a point or a comma."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.io.layout import Options
from demur.table.decimals import evidence, in_doubt, with_decimal_commas

# The marks that need evidence. Semicolons are what spreadsheets use where the comma is decimal.
_DOUBTFUL: dict[str | None, str] = {",": "", ";": ",."}


def marked(
    tables: Iterator[pa.Table], delimiter: str | None, options: Options
) -> Iterator[pa.Table]:
    """The tables, with the columns that have decimal commas marked as such."""
    commas: set[str] | None = None
    doubtful = _DOUBTFUL.get(delimiter, ",")
    for table in tables:
        if options.decimal:
            commas = set(table.column_names if options.decimal == "," else ())
        if commas is None and len(table):
            commas = _comma_columns(table[:200])
            if commas is None:
                commas = _comma_columns(table)
            if commas is None and not doubtful:
                commas = set()
            if commas is None:
                _refuse_doubt(table, doubtful)
        yield with_decimal_commas(table, commas) if commas else table


def _comma_columns(table: pa.Table) -> set[str] | None:
    """A column follows its own evidence, or else the file's. None if there is none."""
    leads = {
        name: evidence(cells, ",") - evidence(cells, ".")
        for name, cells in zip(table.column_names, table.columns, strict=True)
    }
    overall = sum(leads.values())
    return {name for name in leads if (leads[name] or overall) > 0} if any(leads.values()) else None


def _refuse_doubt(table: pa.Table, marks: str) -> None:
    for name, cells in zip(table.column_names, table.columns, strict=True):
        for mark in marks:
            if (index := pc.index(in_doubt(cells, mark), True).as_py()) >= 0:
                raise InputError(
                    f"column {name!r} holds {cells[index].as_py()!r}, where {mark!r} could mark "
                    "decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
                )
