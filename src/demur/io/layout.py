"""Finding the header among a table's first rows, and what the user said about it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from demur.errors import InputError
from demur.table.cells import name_key, parse

HEAD = 100  # Rows searched for the header.
BATCH_CELLS = 1 << 19  # The size of a table, for readers that choose it.


@dataclass(frozen=True)
class Options:
    """See `read`."""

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
        keys = {name_key(cell) for cell in row}
        # A number would also be found among the data.
        if self.label and name_key(self.label) in keys and isinstance(parse(self.label), str):
            return True
        expected = self.names or self.expected_columns or ()
        return 2 * sum(name_key(name) in keys for name in expected) > len(expected)

    @property
    def headerless(self) -> bool:
        """Whether the file is known to start with data."""
        if self.header is not None:
            return not self.header
        expected = self.expected_columns
        return bool(expected) and set(expected or ()) <= set(
            positional_names(len(expected or ()) + 9)
        )


class Opened(NamedTuple):
    """What the reader of each format gives."""

    columns: list[str]
    tables: Iterator[pa.Table]
    rows: int | None = None  # In all, where the format says.


def positional_names(width: int) -> list[str]:
    return [f"column{index + 1}" for index in range(width)]


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def filled_width(row: Sequence[str]) -> int:
    """The row's length without its trailing empty cells."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def find_header(rows: list[list[str]], options: Options) -> tuple[list[str], int]:
    """The columns' names, and the index of the first row of data."""
    filled = [index for index, row in enumerate(rows) if not is_blank(row)]
    if not filled:
        raise InputError("it is empty")
    known = next((index for index in filled if options.recognises(rows[index])), None)
    if options.headerless or (options.names and not options.header and known != filled[0]):
        return list(options.names or positional_names(len(rows[filled[0]]))), filled[0]
    if known is None:  # Titles and notes fill fewer cells than a header does.
        counts = [sum(bool(cell.strip()) for cell in rows[index]) for index in filled]
        usual = Counter(reversed(counts)).most_common(1)[0][0]
        known = next(
            i for i, n in zip(filled, counts, strict=True) if n >= usual or n > max(2, usual / 2)
        )
    header = rows[known]
    width = max(filled_width(row[: len(header)]) for row in rows[known:])
    names = [
        cell.strip() or name for cell, name in zip(header, positional_names(width), strict=False)
    ]
    return list(options.names or names), known + 1


def table_of_rows(rows: Sequence[Sequence[str | None]], names: Sequence[str]) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table([pa.array(cells, pa.string()) for cells in columns], names=names)
