"""The CSV and TSV reader and writer.

Arrow parses regular blocks. The slower csv module parses the others, and can name a bad line.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from demur.errors import InputError, number_of
from demur.features.cells import MAX_CELL
from demur.features.frames import is_text
from demur.io.base import ReadOptions, TableStream, Writer, table_of_rows, without_nan
from demur.io.decimal_marks import with_decimal_marks
from demur.io.formulas import escaped, unescaped
from demur.io.header import HEAD, RepeatedHeader, filled_width, find_header, is_blank
from demur.io.lines import MAX_LINE, LineReader, split
from demur.io.totals import refusing_units_and_totals

_DELIMITERS = "\t;|,"  # Ties go to the first: commas are the likeliest to be part of a cell.
# A pipe cannot wait for its end to learn that a quote was never closed. So many lines in a row,
# each with a row's number of cells, are rows rather than the text of one cell.
_ROWS_IN_QUOTE = 20


def read_csv(lines: LineReader, options: ReadOptions) -> TableStream:
    """Read delimited text, detecting its delimiter and its header. Cells stay text."""
    # Long cells are refused later, with their place.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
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
    lines.check("".join(head[: ends[first]]), lines.number + 1)
    if any(name.startswith("'") for name in names):
        names = unescaped(pa.array(names)).to_pylist()
    if first and _has_row_names(rows[first:], len(rows[first - 1]), head[ends[first] :]):
        names.insert(0, "row.names")
    for _ in range(ends[first]):
        next(lines)
    repeats = RepeatedHeader(rows[first - 1] if first else names)
    tables = _BodyReader(lines, names, delimiter, repeats).tables()
    tables = tables if lines.live else refusing_units_and_totals(tables)
    return TableStream(names, with_decimal_marks(tables, delimiter, options))


def _likeliest_delimiter(head: list[str], options: ReadOptions) -> str:
    """The delimiter that reveals the expected header, or else gives most rows one width.

    csv.Sniffer is misled by decimal commas and free text, and often by the two lines of a pipe.
    """

    def score(delimiter: str) -> tuple[bool, int]:
        rows = list(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        known = any(len(row) > 1 and options.recognises(row) for row in rows)
        alike = max(widths.values(), default=0)
        return known, alike if known or 2 * alike > sum(map(bool, rows)) else 0

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if any(scores[best]) else ","


def _has_row_names(rows: list[list[str]], width: int, lines: list[str]) -> bool:
    """Whether rows start with R's row names, which are quoted or count up and have no heading."""
    rows = [row for row in rows if not is_blank(row)]
    if not rows or any(len(row) != width + 1 for row in rows[:-1] or rows):
        return False
    names = [row[0] for row in rows]
    counted = len(rows) > 2 and names == [str(index + 1) for index in range(len(rows))]
    distinct = lines[0].startswith('"') and len(set(names)) == len(names)
    return (counted or distinct) and any(filled_width(row) > width for row in rows)


class _BodyReader:
    """Reads the rows below the header."""

    def __init__(
        self, lines: LineReader, names: list[str], delimiter: str, repeats: RepeatedHeader
    ) -> None:
        self._lines, self._names, self._delimiter = lines, names, delimiter
        self._repeated_header = repeats

    def tables(self) -> Iterator[pa.Table]:
        """One table for each block of lines."""
        while True:
            text, count = self._lines.take()
            if not count:
                return
            table = self._read_with_arrow(text, count)
            if table is None:
                self._lines.unread(split(text))
                table = table_of_rows(list(self._rows(self._lines.number + count)), self._names)
            if "'" in text:
                table = pa.table([unescaped(column) for column in table.columns], self._names)
            yield table

    def _read_with_arrow(self, text: str, count: int) -> pa.Table | None:
        """The block's table, if each of its lines is plainly one row of data."""
        try:
            data = text.encode()
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=self._names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self._names, pa.string()), check_utf8=False
                ),
            )
        except (UnicodeError, pa.ArrowInvalid):
            return None
        if len(table) != count or "\n" in table.column(-1)[-1].as_py():
            return None
        if " " in text and any(pc.any(pc.starts_with(c, " ")).as_py() for c in table.columns):
            return None
        if self._lines.on_bad_line and len(text) > MAX_CELL:
            longest = max(pc.max(pc.binary_length(cells)).as_py() for cells in table.columns)
            if longest > MAX_CELL:
                return None
        return None if self._may_repeat_header(table) else table

    def _may_repeat_header(self, table: pa.Table) -> bool:
        """Whether any row could be blank or a repeat of the header."""
        known = pa.array(self._repeated_header.cells, pa.string())
        suspects = None
        for cells in table.columns:
            cells = cells if suspects is None else cells.take(suspects)
            fits = pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(cells)), known)
            fits = pc.or_(fits, pc.is_in(cells, pa.array(self._names)))
            if not pc.any(fits).as_py():
                return False
            suspects = pc.indices_nonzero(fits) if suspects is None else suspects.filter(fits)
        return True

    def _rows(self, last: int) -> Iterator[list[str]]:
        """The rows that start on lines up to `last`."""
        lines = self._lines
        while lines.number < last:
            number, taken = lines.number + 1, [next(lines)]
            try:
                try:
                    row = self._fitted(self._cells(taken))
                except InputError as error:
                    raise InputError(f"line {number} {error}") from None
                finally:  # Text that could not be read is the likelier cause of any fault.
                    lines.check("".join(taken), number)
            except InputError as error:
                lines.refuse(error)
            else:
                if row:
                    yield row

    def _fitted(self, row: list[str]) -> list[str] | None:
        """The row's cell for each column, or None if it holds no data."""
        width = len(self._names)
        if is_blank(row) or self._repeated_header.includes(row):
            return None
        if len(row) < width or not is_blank(row[width:]):
            raise InputError(
                f"has {number_of(len(row), 'cell')} where the table has {width}: "
                f"{self._delimiter.join(row)[:60]!r}"
            )
        self._lines.check_cells(row)
        return row[:width]

    def _cells(self, taken: list[str]) -> list[str]:
        """The row that starts with the one line `taken`, to which any further lines are added."""
        delimiter, line = self._delimiter, taken[0]
        row = next(csv.reader(taken, delimiter=delimiter, skipinitialspace=True))
        if not row or not row[-1].endswith("\n"):
            return row
        # A quote is open at the end of the line. Being strict keeps it from swallowing rows.
        more = self._continued(taken)
        with suppress(csv.Error):
            row = next(csv.reader(more, delimiter=delimiter, skipinitialspace=True, strict=True))
            if delimiter != "\t" or not any("\t" in cell and "\n" in cell for cell in row):
                return row
        self._lines.unread(taken[1:])
        del taken[1:]
        if delimiter != "\t":
            raise InputError("opens a quote that is not closed at the end of a cell")
        return line[:-1].split("\t")  # Tab-separated files often quote nothing: the mark is text.

    def _continued(self, taken: list[str]) -> Iterator[str]:
        yield taken[0]
        like_rows = 0
        for line in self._lines:
            taken.append(line)
            like_rows = (
                like_rows + 1 if 0 < line.count(self._delimiter) == len(self._names) - 1 else 0
            )
            if self._lines.on_bad_line and like_rows == _ROWS_IN_QUOTE:
                return
            yield line


class CsvWriter(Writer):
    """Writes CSV or TSV. Unlike Arrow's writer, it quotes only the cells that need it."""

    def __init__(self, file: Any, delimiter: str = ",") -> None:
        super().__init__(file)
        self._delimiter = delimiter

    def _start(self, schema: pa.Schema) -> None:
        self._append(pa.table({name: [name] for name in schema.names}))

    def _append(self, table: pa.Table) -> None:
        for batch in filter(len, table.to_batches()):
            fields = [_fields(column, self._delimiter) for column in batch.columns]
            rows = pc.binary_join_element_wise(*fields, self._delimiter, null_handling="replace")
            joined = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
            self.file.writelines([joined[0].as_buffer(), b"\n"])


def _fields(column: pa.Array, delimiter: str) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _fields(column.dictionary, delimiter).take(column.indices)
    cells = without_nan(column).cast(pa.string())
    if not (is_text(column.type) or pa.types.is_binary(column.type)):
        return cells
    cells = escaped(cells)
    # Some spreadsheets split at semicolons and tabs too, which could start a cell with "=".
    special = pc.match_substring_regex(cells, f'[";\t\r\n{delimiter}]')
    if not pc.any(special).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(special, quoted, cells)
