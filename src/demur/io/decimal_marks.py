"""Detecting whether a file's decimal mark is a point or a comma."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.decimals import evidence, in_doubt, with_decimal_commas
from demur.io.base import ReadOptions

_SAMPLE = 1000  # Rows.


def with_decimal_marks(
    tables: Iterator[pa.Table], delimiter: str | None, options: ReadOptions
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
    """The columns with decimal commas, or None while no number tells.

    A column follows the majority of its own numbers, or else that of the file's.
    """
    margins = _comma_margins(table[:_SAMPLE])
    if not any(margins.values()) and len(table) > _SAMPLE:
        margins = _comma_margins(table)
    if delimiter == ",":  # A stray list such as "1,2" must not outvote true points.
        overall = min(filter(None, margins.values()), default=0)
    elif any(margins.values()):
        overall = sum(margins.values())
    else:  # Semicolons are what spreadsheets use where the comma is decimal.
        features = [name for name in table.column_names if name_key(name) != name_key(label)]
        _refuse_doubt(table.select(features), ",." if delimiter == ";" else ",")
        return None
    return {name for name, margin in margins.items() if (margin or overall) > 0}


def _comma_margins(table: pa.Table) -> dict[str, int]:
    """For each column, how many more cells show a decimal comma than show a point."""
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
