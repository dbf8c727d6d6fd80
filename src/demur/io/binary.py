"""The formats that are not text: Parquet and spreadsheets."""

import fnmatch
import re
import zipfile
from collections.abc import Iterator
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, BinaryIO

import pyarrow as pa

from demur.encoding.cells import as_text, name_key
from demur.errors import InputError
from demur.io.extras import require_extra
from demur.io.layout import (
    BATCH_CELLS,
    HEAD,
    Opened,
    Options,
    find_header,
    is_blank,
    tables_of_rows,
)
from demur.io.margins import without_margins
from demur.io.notation import marked

MAX_WORKBOOK_BYTES = 2_000_000_000
MAX_SHEET_CELLS = 50_000_000
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def read_parquet(file: BinaryIO, options: Options) -> Opened:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    # pandas stores an unnamed index under such a name.
    names = [n for n in parquet.schema_arrow.names if not n.startswith("__index_level_")]
    size = 1 + BATCH_CELLS // max(len(names), 8)
    batches = parquet.iter_batches(size, columns=names, use_threads=False)
    return Opened(names, (pa.table(batch) for batch in batches), parquet.metadata.num_rows)


def read_workbook(file: BinaryIO, options: Options) -> Opened:
    calamine = require_extra("python_calamine", "xlsx")
    try:
        _check_size(file)
        sheet = _choose_sheet(calamine.CalamineWorkbook.from_filelike(file), options)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"it is not a spreadsheet that can be read: {error}") from None
    rows = _text_rows(sheet)
    head = list(islice(rows, HEAD))
    names, first = find_header(head, options)

    def data() -> Iterator[list[str]]:
        for number, row in enumerate(chain(head[first:], rows), first + 1):
            if len(row) < len(names) or not is_blank(row[len(names) :]):
                raise InputError(f"row {number} does not fit the {len(names)} columns")
            if not is_blank(row):
                yield row[: len(names)]

    tables = without_margins(tables_of_rows(data(), names))
    return Opened(names, marked(tables, None, options), sheet.height - first)


def _choose_sheet(workbook: Any, options: Options) -> Any:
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
    shown_first = sorted(workbook.sheets_metadata, key=lambda s: "Hidden" in str(s.visible))
    for sheet in (load(entry.name) for entry in shown_first):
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
    """A sheet is held in memory, as the rectangle around its cells."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(f"it unpacks to over {MAX_WORKBOOK_BYTES:,} bytes: save it as CSV")
            for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
                if corner := _LAST_CELL.search(archive.open(name).read(4096)):
                    width = reduce(lambda n, letter: 26 * n + letter - ord("@"), corner[1], 0)
                    if width * int(corner[2]) > MAX_SHEET_CELLS:
                        raise InputError(
                            f"a sheet spans over {MAX_SHEET_CELLS:,} cells: save it as CSV"
                        )
    file.seek(0)
