"""The types and helpers that the readers and writers of all formats share."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, without_controls
from demur.features.cells import name_key, parse
from demur.features.frames import is_text

T = TypeVar("T")

BATCH_CELLS = 1 << 19  # The size of a table, for readers that choose it.
BATCH_ROWS = 4096  # The same, where each row names its own cells.
MAX_DENSE = 1024  # With more such names than this, the rare ones are kept sparse.


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. `reading.read` describes each option."""

    label: str | None
    expected_columns: Sequence[str] | None
    header: bool | None
    names: Sequence[str] | None
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    sheet: str | int | None

    def recognises(self, row: Sequence[str]) -> bool:
        """Whether a row holds the label column's name, or most of the expected names."""
        expected = self.names or self.expected_columns or ()
        # A label column named by a number would also be found among the data.
        label = name_key(self.label) if isinstance(parse(self.label), str) else None
        keys = {name_key(cell) for cell in row} if label or expected else set()
        return label in keys or 2 * sum(name_key(name) in keys for name in expected) > len(expected)

    @property
    def headerless(self) -> bool:
        """Whether the file is known to start with data."""
        if self.header is not None:
            return not self.header
        expected = self.expected_columns or [""]
        return all(map(is_positional, expected))


class TableStream(NamedTuple):
    """An open file's column names and flat tables, as each format's reader returns them."""

    columns: list[str]
    tables: Iterator[pa.Table]
    rows: int | None = None  # In all, where the format says.
    open_ended: bool = False  # Each row names its own cells, so any may be absent or new.


class Writer:
    """The base of each format's writer. It appends tables that all have the same columns."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.started = False

    def write(self, table: pa.Table) -> None:
        """Append a table, and flush it."""
        if self.file.isatty():
            table = _for_terminal(table)
        if not self.started:
            self._start(table.schema)
            self.started = True
        self._append(table)
        self.file.flush()

    def finish(self) -> None:
        """Complete the file, after the last table."""

    def close(self) -> None:
        """Release what is held, whether or not the file was finished."""

    def _start(self, schema: pa.Schema) -> None:
        pass

    def _append(self, table: pa.Table) -> None:
        raise NotImplementedError


def is_positional(name: str) -> bool:
    """Whether a name, such as column3, was made up for a column without a heading."""
    return re.fullmatch(r"column\d+", name) is not None


def peek_first(batches: Iterator[T]) -> tuple[T, Iterator[T]]:
    """The first batch, and an iterator over all of them. An empty file is an error."""
    first = next(batches, None)
    if first is None:
        raise InputError("it is empty")
    return first, chain([first], batches)


def tables_of_rows(rows: Iterator[Sequence[Any]], names: Sequence[str]) -> Iterator[pa.Table]:
    """Rows of text cells, in tables of bounded size."""
    while batch := list(islice(rows, 1 + BATCH_CELLS // len(names))):
        yield table_of_rows(batch, names)


def table_of_rows(rows: Sequence[Sequence[str | None]], names: Sequence[str]) -> pa.Table:
    """Rows of text cells as one table."""
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table([pa.array(cells, pa.string()) for cells in columns], names=names)


def rows_to_write(table: pa.Table) -> list[dict[str, Any]]:
    """A table's rows as dicts, with None for NaN and infinities."""
    return pa.table([*map(without_nan, table.columns)], table.column_names).to_pylist()


def without_nan(column: pa.Array) -> pa.Array:
    """The column with nulls for NaN and infinities."""
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), column, None)
    return column


def _for_terminal(table: pa.Table) -> pa.Table:
    """The table with the control characters in its names and cells escaped."""
    for index, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if is_text(getattr(cells.type, "value_type", cells.type)):
            shown = [cell and without_controls(cell) for cell in cells.to_pylist()]
            table = table.set_column(index, name, pa.array(shown, pa.string()))
    return table.rename_columns([*map(without_controls, table.column_names)])
