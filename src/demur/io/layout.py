"""Finding the header among a table's first rows, and what the user said about it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from demur.encoding.cells import name_key, parse
from demur.errors import InputError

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


class Opened(NamedTuple):
    """What the reader of each format gives."""

    columns: list[str]
    tables: Iterator[pa.Table]
    rows: int | None = None  # In all, where the format says.
    open_ended: bool = False  # Each row names its own cells, so any may be absent or new.


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def filled_width(row: Sequence[str]) -> int:
    """The row's length without its trailing empty cells."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def find_header(rows: list[list[str]], options: Options) -> tuple[list[str], int]:
    """The columns' names, and the index of the first row of data."""
    widths = {index: filled_width(row) for index, row in enumerate(rows) if not is_blank(row)}
    if not widths:
        raise InputError("it is empty")
    top = min(widths)
    if options.names and options.header is None:
        return list(options.names), top + options.recognises(rows[top])
    if options.headerless:
        return list(options.names or _positional_names(len(rows[top]))), top
    index = _header_index(rows, widths, options)
    header = rows[index]
    defaults = _positional_names(max(filled_width(row[: len(header)]) for row in rows[index:]))
    names = [cell.strip() or name for cell, name in zip(header, defaults, strict=False)]
    return list(options.names or names), index + 1


def _header_index(rows: list[list[str]], widths: dict[int, int], options: Options) -> int:
    """Titles and notes above the header are narrower than it, but for one row of group names."""
    if known := [index for index in widths if options.recognises(rows[index])]:
        index = max(known, key=widths.__getitem__)
        as_wide = [other for other in widths if widths[other] >= widths[index]]
        # Otherwise the name given is that of a class, and this row is data.
        if as_wide.index(index) <= 1 and all(rows[i] == rows[index] for i in as_wide if i in known):
            return index
    usual = Counter(reversed(widths.values())).most_common(1)[0][0]
    return next(i for i, width in widths.items() if width >= usual or width > max(1, usual / 2))


def is_positional(name: str) -> bool:
    """Such a name tells nothing about a column of another file."""
    return re.fullmatch(r"column\d+", name) is not None


def _positional_names(width: int) -> list[str]:
    return [f"column{index + 1}" for index in range(width)]


def tables_of_rows(rows: Iterator[Sequence[Any]], names: Sequence[str]) -> Iterator[pa.Table]:
    while batch := list(islice(rows, 1 + BATCH_CELLS // len(names))):
        yield table_of_rows(batch, names)


def table_of_rows(rows: Sequence[Sequence[str | None]], names: Sequence[str]) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table([pa.array(cells, pa.string()) for cells in columns], names=names)
