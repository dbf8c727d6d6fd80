"""Finding the header among a table's first rows, and its repeats further down."""

from collections import Counter
from collections.abc import Sequence

from demur.errors import InputError
from demur.features.cells import fold, parse
from demur.io.base import ReadOptions

HEAD = 100  # Rows searched for the header.


def is_blank(row: Sequence[str]) -> bool:
    """Whether a row has only empty cells and spaces."""
    return not "".join(row).strip()


def filled_width(row: Sequence[str]) -> int:
    """The row's length without its trailing empty cells."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def find_header(rows: list[list[str]], options: ReadOptions) -> tuple[list[str], int]:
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


def _header_index(rows: list[list[str]], widths: dict[int, int], options: ReadOptions) -> int:
    """The header's row. Titles above it are narrower, apart from one row of group names."""
    if known := [index for index in widths if options.recognises(rows[index])]:
        index = max(known, key=widths.__getitem__)
        as_wide = [other for other in widths if widths[other] >= widths[index]]
        # Otherwise the name given is that of a class, and this row is data.
        if as_wide.index(index) <= 1 and all(rows[i] == rows[index] for i in as_wide if i in known):
            return index
    usual = Counter(reversed(widths.values())).most_common(1)[0][0]
    return next(i for i, width in widths.items() if width >= usual or width > max(1, usual / 2))


def _positional_names(width: int) -> list[str]:
    return [f"column{index + 1}" for index in range(width)]


class RepeatedHeader:
    """Recognises repeats of the header, as where files were concatenated."""

    def __init__(self, header: Sequence[str]) -> None:
        # A header of numbers, such as 0,1, cannot be told from a row.
        worded = any(isinstance(parse(cell), str) for cell in header)
        self._header = _folded(header) if worded else []
        self.cells = {"", *self._header}
        """The folded cells that such a row, or a blank one, can have."""

    def includes(self, row: Sequence[str]) -> bool:
        """Whether a row repeats the header. A repeat in another order is an error."""
        if fold(row[0]) not in self.cells:
            return False
        folded = _folded(row)
        # Two names alone may be values too, as "home" and "away" are.
        if len(folded) > 2 and folded != self._header and sorted(folded) == sorted(self._header):
            raise InputError("repeats the header with the columns in another order")
        return folded == self._header


def _folded(row: Sequence[str]) -> list[str]:
    return [fold(cell) for cell in row[: filled_width(row)]]
