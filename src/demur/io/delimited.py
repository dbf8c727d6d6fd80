"""CSV and its kin. Arrow reads regular blocks, and the csv module those that need a closer look."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from demur.errors import InputError
from demur.io.formulas import unescaped
from demur.io.layout import (
    HEAD,
    Opened,
    Options,
    filled_width,
    find_header,
    is_blank,
    table_of_rows,
)
from demur.io.lines import MAX_LINE, Lines, split
from demur.io.margins import without_margins
from demur.io.notation import marked

_DELIMITERS = "\t;|,"  # Ties go to the first: commas are the likeliest to be part of a cell.


def read_delimited(lines: Lines, options: Options) -> Opened:
    csv.field_size_limit(
        max(csv.field_size_limit(), MAX_LINE)
    )  # Cells are checked later, by place.
    delimiter = {"\\t": "\t", "tab": "\t"}.get(options.delimiter or "", options.delimiter)
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(f"the delimiter must be one character or 'tab', not {delimiter!r}")
    if hint := re.fullmatch(r'"?sep=(.)"?\n', "".join(lines.peek(1))):  # Written for Excel.
        delimiter = delimiter or hint[1]
        next(lines)
    head = lines.peek(HEAD, at_least=1 if options.headerless or options.names else 2)
    delimiter = delimiter or _likeliest_delimiter(head, options)

    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], [0]
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    names, first = find_header(rows, options)
    if first and _has_row_names(rows[first:], len(rows[first - 1]), head[ends[first] :]):
        names.insert(0, "row.names")
    for _ in range(ends[first]):
        next(lines)
    tables = _tables(lines, names, delimiter)
    return Opened(
        names, marked(tables if lines.live else without_margins(tables), delimiter, options)
    )


def _likeliest_delimiter(head: list[str], options: Options) -> str:
    """The one that reveals the header, or else splits most rows alike.

    csv.Sniffer is misled by title rows, decimal commas and apostrophes.
    """

    def merit(delimiter: str) -> tuple[bool, int]:
        rows = list(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        known = any(len(row) > 1 and options.recognises(row) for row in rows)
        alike = max(widths.values(), default=0)
        return known, alike if known or 2 * alike > sum(map(bool, rows)) else 0

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    return best if any(merits[best]) else ","


def _has_row_names(rows: list[list[str]], width: int, lines: list[str]) -> bool:
    """R starts each row with a name of its own, quoted or a count, and gives that no heading."""
    rows = [row for row in rows if not is_blank(row)]
    if not rows or any(len(row) != width + 1 for row in rows[:-1] or rows):
        return False
    names = [row[0] for row in rows]
    counted = len(rows) > 2 and names == [str(index + 1) for index in range(len(rows))]
    distinct = lines[0].startswith('"') and len(set(names)) == len(names)
    return (counted or distinct) and any(filled_width(row) > width for row in rows)


def _tables(lines: Lines, names: list[str], delimiter: str) -> Iterator[pa.Table]:
    while True:
        text, count = lines.take()
        if not count:
            return
        table = _regular(text, count, names, delimiter)
        if table is None:
            lines.give_back(split(text))
            table = table_of_rows(list(_rows(lines, lines.number + count, names, delimiter)), names)
        if "'" in text:
            table = pa.table([unescaped(column) for column in table.columns], names)
        yield table


def _regular(text: str, count: int, names: list[str], delimiter: str) -> pa.Table | None:
    """The block's table, if each of its lines is plainly one row of data."""
    data = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != count or "\n" in table.column(-1)[-1].as_py():
        return None
    if " " in text and any(pc.any(pc.starts_with(cells, " ")).as_py() for cells in table.columns):
        return None
    # Rows that are blank or repeat the header, as where files were joined.
    suspects = pc.is_in(table.column(0), pa.array(["", names[0]]))
    for column, name in zip(table.columns[1:], names[1:], strict=True):
        if not pc.any(suspects).as_py():
            break
        suspects = pc.and_(suspects, pc.is_in(column, pa.array(["", name])))
    return None if pc.any(suspects).as_py() else table


def _rows(lines: Lines, last: int, names: list[str], delimiter: str) -> Iterator[list[str]]:
    """The rows that start on lines up to `last`."""
    width = len(names)
    while lines.number < last:
        number = lines.number + 1
        row = _next_row(lines, delimiter)
        if is_blank(row) or row == names:
            continue
        if len(row) < width or not is_blank(row[width:]):
            raise InputError(
                f"line {number} has {len(row)} cell{'s' * (len(row) != 1)} where {width} are "
                f"expected: {delimiter.join(row)[:60]!r}"
            )
        yield row[:width]


def _next_row(lines: Lines, delimiter: str) -> list[str]:
    line = next(lines)
    if '"' not in line and delimiter != " ":
        return [cell.lstrip(" ") for cell in line[:-1].split(delimiter)]
    taken = [line]

    def pull() -> Iterator[str]:
        yield line
        for more in lines:
            taken.append(more)
            yield more

    def cells(source: Iterator[str], strict: bool) -> list[str]:
        return next(csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict))

    row = cells(iter([line]), strict=False)
    if not row or not row[-1].endswith("\n"):
        return row
    try:  # A quote is open at the end of the line. Being strict keeps it from swallowing rows.
        row = cells(pull(), strict=True)
        if delimiter != "\t" or not any("\t" in cell and "\n" in cell for cell in row):
            return row
    except csv.Error:
        if delimiter != "\t":
            raise InputError(
                f"line {lines.number - len(taken) + 1} opens a quote that is not closed at the end "
                "of a cell"
            ) from None
    lines.give_back(taken[1:])  # Tab-separated files often quote nothing: the mark is just text.
    return line[:-1].split("\t")
