"""The formats that are not text: Parquet and spreadsheets."""

from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import chain, islice
from typing import Any, BinaryIO

import pyarrow as pa

from demur.errors import InputError
from demur.io.extras import require_extra
from demur.io.layout import (
    BATCH_CELLS,
    HEAD,
    Opened,
    Options,
    find_header,
    is_blank,
    table_of_rows,
)
from demur.table.cells import as_text, name_key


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
        sheet = _choose_sheet(calamine.CalamineWorkbook.from_filelike(file), options)
    except calamine.CalamineError as error:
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

    kept = data()
    batches = iter(lambda: list(islice(kept, 1 + BATCH_CELLS // len(names))), [])
    tables = (table_of_rows(batch, names) for batch in batches)
    return Opened(names, tables, sheet.height - first)


def _choose_sheet(workbook: Any, options: Options) -> Any:
    """The one asked for, or the first with the expected header, or the first that is not empty."""
    titles = workbook.sheet_names
    if options.sheet is not None:
        choices = {str(index + 1): title for index, title in enumerate(titles)}
        choices |= {name_key(title): title for title in titles}
        if name_key(options.sheet) not in choices:
            raise InputError(f"it has no sheet {options.sheet!r}, only {', '.join(titles)}")
        return workbook.get_sheet_by_name(choices[name_key(options.sheet)])
    fallback = None
    shown_first = sorted(workbook.sheets_metadata, key=lambda s: "Hidden" in str(s.visible))
    for sheet in (workbook.get_sheet_by_name(entry.name) for entry in shown_first):
        if any(options.recognises(row) for row in islice(_text_rows(sheet), HEAD)):
            return sheet
        if fallback is None and sheet.height:
            fallback = sheet
    if fallback is None:
        raise InputError("it is empty")
    return fallback


def _text_rows(sheet: Any) -> Iterator[list[str]]:
    if not sheet.height:
        return
    # A timestamp that falls on midnight comes as a date.
    head = islice(sheet.iter_rows(), HEAD)
    timed = {index for row in head for index, cell in enumerate(row) if type(cell) is datetime}
    for row in sheet.iter_rows():
        for index in timed:
            if type(row[index]) is date:
                row[index] = datetime.combine(row[index], time())
        yield [as_text(cell) or "" for cell in row]
