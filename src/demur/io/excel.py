"""Spreadsheets: python-calamine reads them, and openpyxl writes xlsx."""

import fnmatch
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce
from io import BytesIO
from itertools import chain, islice
from typing import IO, Any, BinaryIO

import pyarrow as pa

from demur.core.extras import require_extra
from demur.errors import InputError
from demur.features.cells import as_text, name_key
from demur.io.base import ReadOptions, TableStream, Writer, rows_to_write, tables_of_rows
from demur.io.compression import MAX_UNPACKED
from demur.io.decimal_marks import with_decimal_marks
from demur.io.header import HEAD, RepeatedHeader, find_header, is_blank
from demur.io.totals import refusing_units_and_totals

SIGNATURES = b"PK\3\4", b"\xd0\xcf\x11\xe0"
MAX_SHEET_CELLS = 50_000_000
MAX_SHEET_ROWS = 1_048_575  # Written, below the header.
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767  # Written. openpyxl would cut a longer text without a word.

# The column and row of a cell with contents. One that is only formatted is an empty element.
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,10})"[^<>]{0,200}(?<!/)>\s{0,200}<[^/]')
_LONGEST_MATCH = 512


def read_excel(file: BinaryIO, options: ReadOptions) -> TableStream:
    """Read one sheet of a workbook, detecting its header. Cells become text."""
    with _workbook(file) as workbook:
        sheet = _choose_sheet(workbook, options)
    rows = _text_rows(sheet)
    head = list(islice(rows, HEAD))
    names, first = find_header(head, options)

    repeats = RepeatedHeader(head[first - 1] if first else names)

    def data() -> Iterator[list[str]]:
        for number, row in enumerate(chain(head[first:], rows), first + 1):
            if len(row) < len(names) or not is_blank(row[len(names) :]):
                raise InputError(f"row {number} does not fit the {len(names)} columns")
            try:
                if not (is_blank(row) or repeats.includes(row)):
                    yield row[: len(names)]
            except InputError as error:
                raise InputError(f"row {number} {error}") from None

    tables = refusing_units_and_totals(tables_of_rows(data(), names))
    return TableStream(names, with_decimal_marks(tables, None, options), sheet.height - first)


def sheet_names(path: str) -> list[str]:
    """The sheets that have cells, hidden ones last. Only a workbook has any."""
    with open(path, "rb") as file:
        if not file.peek(4).startswith(SIGNATURES):
            return []
        try:
            with _workbook(file) as workbook:
                sheets = _shown_first(workbook)
                return [name for name in sheets if workbook.get_sheet_by_name(name).height]
        except _NotAWorkbook:  # It may be a zip file that holds a table.
            return []


class _NotAWorkbook(InputError):
    """A file that starts like a spreadsheet cannot be read as one."""


@contextmanager
def _workbook(file: BinaryIO) -> Iterator[Any]:
    calamine = require_extra("python_calamine", "xlsx")
    try:
        _check_size(file)
        yield calamine.CalamineWorkbook.from_filelike(file)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise _NotAWorkbook(f"it is not a spreadsheet that can be read: {error}") from None


def _shown_first(workbook: Any) -> list[str]:
    sheets = sorted(workbook.sheets_metadata, key=lambda sheet: "Hidden" in str(sheet.visible))
    return [sheet.name for sheet in sheets]


def _choose_sheet(workbook: Any, options: ReadOptions) -> Any:
    """The one asked for, or the first with the expected header, or the first that is not empty."""
    load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    titles = workbook.sheet_names
    if options.sheet is not None:
        choices = {str(index + 1): title for index, title in enumerate(titles)}
        choices |= {name_key(title): title for title in titles}
        if name_key(options.sheet) not in choices:
            raise InputError(f"it has no sheet {options.sheet!r}, only {', '.join(titles)}")
        return load(choices[name_key(options.sheet)])
    fallback = None
    for sheet in map(load, _shown_first(workbook)):
        if any(options.recognises(row) for row in islice(_text_rows(sheet), HEAD)):
            return sheet
        if fallback is None and sheet.height:
            fallback = sheet
    if fallback is None:
        raise InputError("it is empty")
    return fallback


def _text_rows(sheet: Any) -> Iterator[list[str]]:
    return ([_text(cell) for cell in row] for row in (sheet.iter_rows() if sheet.height else ()))


def _text(cell: Any) -> str:
    text = as_text(cell) or ""
    # A true number must not look like a thousand beside text cells with decimal commas.
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." else text


def _check_size(file: BinaryIO) -> None:
    """Refuse a sheet too large to hold in memory, as the rectangle around its filled cells."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
                raise InputError(f"it unpacks to over {MAX_UNPACKED:,} bytes: save it as CSV")
            for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
                with archive.open(name) as sheet:
                    _check_span(sheet)
    file.seek(0)


def _check_span(sheet: IO[bytes]) -> None:
    """Scan a sheet's XML, since the dimension that it declares counts formatted empty cells."""
    width, height, text = 0, 0, b""
    while more := sheet.read(1 << 20):
        text = text[-_LONGEST_MATCH:] + more
        if cells := _FILLED_CELL.findall(text):
            columns, rows = map(set, zip(*cells, strict=True))
            width, height = max(width, *map(_column_number, columns)), max(height, *map(int, rows))
        if width * height > MAX_SHEET_CELLS:
            raise InputError(f"a sheet spans over {MAX_SHEET_CELLS:,} cells: save it as CSV")


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)


class ExcelWriter(Writer):
    """Writes xlsx. Text is never written as a formula."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self._library = require_extra("openpyxl", "xlsx")
        self._book = self._library.Workbook(write_only=True)
        self._sheet, self._rows = self._book.create_sheet("decisions"), 0

    def _start(self, schema: pa.Schema) -> None:
        if len(schema) > MAX_SHEET_COLUMNS:
            raise InputError(f"a sheet holds {MAX_SHEET_COLUMNS:,} columns: write .csv or .parquet")
        self._sheet.append([self._cell(name) for name in schema.names])

    def _append(self, table: pa.Table) -> None:
        self._rows += len(table)
        if self._rows > MAX_SHEET_ROWS:
            raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows: write .csv or .parquet")
        for row in rows_to_write(table):
            self._sheet.append([self._cell(value) for value in row.values()])

    def _cell(self, value: Any) -> Any:
        if (
            value is None
            or isinstance(value, float)
            or (isinstance(value, int) and abs(value) < 1e15)
        ):
            return value
        cells = self._library.cell.cell
        text = cells.ILLEGAL_CHARACTERS_RE.sub("\ufffd", as_text(value))
        if len(text) > MAX_CELL_LENGTH:
            raise InputError(
                f"a sheet's cell holds {MAX_CELL_LENGTH:,} characters, and {text[:40]!r}... has "
                f"{len(text):,}: write .csv or .parquet"
            )
        cell = cells.WriteOnlyCell(self._sheet, text)
        cell.data_type = "s"  # Never a formula.
        return cell

    def finish(self) -> None:
        """Save the workbook."""
        # Through memory, since a zip file that a full disk cuts short fails again when collected.
        self._book.save(packed := BytesIO())
        self.file.write(packed.getbuffer())

    def close(self) -> None:
        """After a failure, end openpyxl's generators, which would otherwise print theirs."""
        if not self._sheet.closed and self._sheet._writer:
            for unfinished in filter(None, (self._sheet._rows, self._sheet._writer)):
                with suppress(Exception):
                    unfinished.close()
