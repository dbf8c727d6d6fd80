"""Decisions out, in the format that the file's name asks for."""

import gzip
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from demur.errors import InputError
from demur.io.atomic import atomic
from demur.io.formulas import escaped
from demur.table.cells import as_text
from demur.table.frames import is_text

_COLUMNS = ("id", "answer", "guess", "risk", "reason", "audit")
_ALIASES = {"": "csv", "txt": "csv", "tab": "tsv", "ndjson": "jsonl", "pq": "parquet"}
_FORMATS = ("csv", "tsv", "jsonl", "parquet")


class Writer:
    """Appends tables that all have the same columns."""

    def __init__(self, file: Any, format: str, cleanup: ExitStack) -> None:
        self._file, self._format, self._cleanup = file, format, cleanup
        self._parquet: Any = None
        self.started = False

    def write(self, table: pa.Table) -> None:
        if self._format == "parquet":
            self._write_parquet(table)
        elif self._format == "jsonl":
            self._file.write(_json_lines(table))
        else:
            delimiter = "," if self._format == "csv" else "\t"
            if not self.started:
                header = pa.table({name: [name] for name in table.column_names})
                self._file.write(_delimited(header.to_batches()[0], delimiter))
            for batch in table.to_batches():
                self._file.write(_delimited(batch, delimiter))
        self.started = True
        self._file.flush()

    def _write_parquet(self, table: pa.Table) -> None:
        import pyarrow.parquet as pq

        if self._parquet is None:
            schema = pa.schema((field.name, _stored(field.type)) for field in table.schema)
            self._parquet = self._cleanup.enter_context(pq.ParquetWriter(self._file, schema))
        self._parquet.write_table(table.cast(self._parquet.schema))


@contextmanager
def write_decisions(path: str | os.PathLike[str], *, format: str | None = None) -> Iterator[Writer]:
    """Write tables to a file, which appears only on a clean exit, or at once to "-" (stdout)."""
    name = Path(path).name.lower()
    format = (format or Path(name.removesuffix(".gz")).suffix).lower().lstrip(".")
    format = _ALIASES.get(format, format)
    if format not in _FORMATS:
        raise InputError(f"cannot write {path} as {format}: choose from .{', .'.join(_FORMATS)}")
    with ExitStack() as cleanup:
        file: Any
        if str(path) == "-":
            file = sys.stdout.buffer
        else:
            file = cleanup.enter_context(cleanup.enter_context(atomic(path)).open("wb"))
        if name.endswith(".gz"):
            file = cleanup.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        writer = Writer(file, format, cleanup)
        yield writer
        if not writer.started:
            writer.write(pa.table({column: pa.array([], pa.string()) for column in _COLUMNS}))


def _stored(kind: pa.DataType) -> pa.DataType:
    """A type that later tables fit too, though this one may know no label yet."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if pa.types.is_null(kind) else kind


def _json_lines(table: pa.Table) -> bytes:
    encode = json.JSONEncoder(ensure_ascii=False, default=as_text).encode
    table = pa.table([_without_nan(column) for column in table.columns], table.column_names)
    return "".join(encode(row) + "\n" for row in table.to_pylist()).encode()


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
