"""Decisions out, in the format that the file's name asks for."""

import gzip
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from demur.encoding.cells import as_text
from demur.encoding.frames import is_text
from demur.errors import InputError
from demur.io.extras import require_extra
from demur.io.formulas import escaped
from demur.store.atomic import atomic

MAX_SHEET_ROWS = 1_048_575  # Below the header.

_COLUMNS = ("id", "answer", "guess", "risk", "reason", "audit")
_ALIASES = {"": "csv", "txt": "csv", "tab": "tsv", "ndjson": "jsonl", "pq": "parquet"}


class Writer:
    """Appends tables that all have the same columns."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.started = False

    def write(self, table: pa.Table) -> None:
        if not self.started:
            self._start(table.schema)
            self.started = True
        self._append(table)
        self.file.flush()

    def close(self) -> None:
        pass

    def _start(self, schema: pa.Schema) -> None:
        pass

    def _append(self, table: pa.Table) -> None:
        raise NotImplementedError


class _Delimited(Writer):
    def __init__(self, file: Any, delimiter: str) -> None:
        super().__init__(file)
        self._delimiter = delimiter

    def _start(self, schema: pa.Schema) -> None:
        self._append(pa.table({name: [name] for name in schema.names}))

    def _append(self, table: pa.Table) -> None:
        for batch in table.to_batches():
            self.file.write(_delimited(batch, self._delimiter))


class _JsonLines(Writer):
    def _append(self, table: pa.Table) -> None:
        encode = json.JSONEncoder(ensure_ascii=False, default=as_text).encode
        self.file.write("".join(encode(row) + "\n" for row in _dicts(table)).encode())


class _Parquet(Writer):
    def _start(self, schema: pa.Schema) -> None:
        import pyarrow.parquet as pq

        stored = pa.schema((field.name, _stored(field.type)) for field in schema)
        self._parquet = pq.ParquetWriter(self.file, stored)

    def _append(self, table: pa.Table) -> None:
        self._parquet.write_table(table.cast(self._parquet.schema))

    def close(self) -> None:
        if self.started:
            self._parquet.close()


class _Workbook(Writer):
    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self._library = require_extra("openpyxl", "xlsx")
        self._book = self._library.Workbook(write_only=True)
        self._sheet, self._rows = self._book.create_sheet("decisions"), 0

    def _start(self, schema: pa.Schema) -> None:
        self._sheet.append(schema.names)

    def _append(self, table: pa.Table) -> None:
        self._rows += len(table)
        if self._rows > MAX_SHEET_ROWS:
            raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows: write .csv or .parquet")
        for row in _dicts(table):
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
        cell = cells.WriteOnlyCell(self._sheet, text)
        cell.data_type = "s"  # Never a formula.
        return cell

    def close(self) -> None:
        self._book.save(self.file)


_WRITERS: dict[str, Callable[[Any], Writer]] = {
    "csv": partial(_Delimited, delimiter=","),
    "tsv": partial(_Delimited, delimiter="\t"),
    "jsonl": _JsonLines,
    "parquet": _Parquet,
    "xlsx": _Workbook,
}


@contextmanager
def write_decisions(path: str | os.PathLike[str], *, format: str | None = None) -> Iterator[Writer]:
    """Write tables to a file, which appears only on a clean exit, or at once to "-" (stdout)."""
    name = Path(path).name.lower()
    format = (format or Path(name.removesuffix(".gz")).suffix).lower().lstrip(".")
    format = _ALIASES.get(format, format)
    if format not in _WRITERS:
        raise InputError(f"cannot write {path} as {format}: choose from .{', .'.join(_WRITERS)}")
    with ExitStack() as cleanup:
        file: Any
        if str(path) == "-":
            file = sys.stdout.buffer
        else:
            file = cleanup.enter_context(cleanup.enter_context(atomic(path)).open("wb"))
        if name.endswith(".gz"):
            if format in ("parquet", "xlsx"):
                raise InputError(f"cannot write {path}: {format} is compressed already, drop .gz")
            file = cleanup.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        writer = cleanup.enter_context(closing(_WRITERS[format](file)))
        yield writer
        if not writer.started:
            writer.write(pa.table({column: pa.array([], pa.string()) for column in _COLUMNS}))


def _stored(kind: pa.DataType) -> pa.DataType:
    """A type that later tables fit too, though this one may know no label yet."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if pa.types.is_null(kind) else kind


def _dicts(table: pa.Table) -> list[dict[str, Any]]:
    return pa.table([*map(_without_nan, table.columns)], table.column_names).to_pylist()


def _delimited(batch: pa.RecordBatch, delimiter: str) -> pa.Buffer | bytes:
    fields = [_fields(column, delimiter) for column in batch.columns]
    lines = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=8192, delimiter=delimiter, quoting_style="none"
    )
    try:
        pyarrow.csv.write_csv(pa.table(fields, batch.column_names), lines, options)
        return lines.getvalue()
    except pa.ArrowInvalid:  # Arrow's writer quotes every text cell, or else takes no quotes.
        joined = pc.binary_join_element_wise(*fields, delimiter, null_handling="replace")
        return "\n".join([*joined.to_pylist(), ""]).encode()


def _fields(column: pa.Array, delimiter: str) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _fields(column.dictionary, delimiter).take(column.indices)
    cells = _without_nan(column).cast(pa.string())
    if not (is_text(column.type) or pa.types.is_binary(column.type)):
        return cells
    cells = escaped(cells)
    # Some spreadsheets split at semicolons and tabs too, which could start a cell with "=".
    special = pc.match_substring_regex(cells, f'[";\t\r\n{delimiter}]')
    if not pc.any(special).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(special, quoted, cells)


def _without_nan(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), column, None)
    return column
