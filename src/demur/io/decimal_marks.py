"""Telling from a file's numbers whether its decimal mark is a point or a comma."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.decimals import evidence, in_doubt, with_decimal_commas
from demur.io.format import Options

_SAMPLE = 1000  # Rows.


def with_decimal_marks(
    tables: Iterator[pa.Table], delimiter: str | None, options: Options
) -> Iterator[pa.Table]:
    """The tables, with the columns that have decimal commas marked as such."""
    commas: set[str] | None = None
    for table in filter(len, tables):
        if options.decimal:
            commas = set(table.column_names if options.decimal == "," else ())
        elif commas is None:
            commas = _comma_columns(table, delimiter, options.label)
        yield with_decimal_commas(table, commas) if commas else table


def _comma_columns(table: pa.Table, delimiter: str | None, label: str | None) -> set[str] | None:
    """A column follows its own evidence, or else the file's. None while there is none."""
    leads = _leads(table[:_SAMPLE])
    if not any(leads.values()) and len(table) > _SAMPLE:
        leads = _leads(table)
    if delimiter == ",":  # A stray list such as "1,2" must not outvote true points.
        overall = min(filter(None, leads.values()), default=0)
    elif any(leads.values()):
        overall = sum(leads.values())
    else:  # Semicolons are what spreadsheets use where the comma is decimal.
        features = [name for name in table.column_names if name_key(name) != name_key(label)]
        _refuse_doubt(table.select(features), ",." if delimiter == ";" else ",")
        return None
    return {name for name, lead in leads.items() if (lead or overall) > 0}


def _leads(table: pa.Table) -> dict[str, int]:
    """For each column, the cells that show a decimal comma less those that show a point."""
    # One array for all, since each call compiles its pattern.
    cells = pa.chunked_array(
        [pa.concat_arrays([c for column in table.columns for c in column.chunks])]
    )
    votes = evidence(cells, ",").astype(int) - evidence(cells, ".")
    return dict(zip(table.column_names, votes.reshape(-1, len(table)).sum(1).tolist(), strict=True))


def _refuse_doubt(table: pa.Table, marks: str) -> None:
    for name, cells in zip(table.column_names, table.columns, strict=True):
        for mark in marks:
            if (index := pc.index(in_doubt(cells, mark), True).as_py()) >= 0:
                raise InputError(
                    f"column {name!r} holds {cells[index].as_py()!r}, where {mark!r} could mark "
                    "decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
                )
