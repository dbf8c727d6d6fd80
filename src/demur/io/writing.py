"""Writing decisions, in the format that the file's name asks for."""

import gzip
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from demur.core.atomic import atomic
from demur.errors import InputError
from demur.io.base import Writer
from demur.io.csv import CsvWriter
from demur.io.excel import ExcelWriter
from demur.io.jsonl import JsonLinesWriter
from demur.io.parquet import ParquetWriter

_COLUMNS = ("id", "answer", "guess", "risk", "reason", "audit")
_ALIASES = {"": "csv", "txt": "csv", "tab": "tsv", "ndjson": "jsonl", "pq": "parquet"}
_WRITERS: dict[str, Callable[[Any], Writer]] = {
    "csv": CsvWriter,
    "tsv": partial(CsvWriter, delimiter="\t"),
    "jsonl": JsonLinesWriter,
    "parquet": ParquetWriter,
    "xlsx": ExcelWriter,
}


@contextmanager
def write_decisions(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    before_replace: Callable[[], None] | None = None,
) -> Iterator[Writer]:
    """Write Arrow tables to a file, which appears only if the `with` block ends cleanly.

    Parameters
    ----------
    path
        The file, or "-" to write to standard output at once.
    format
        csv, tsv, jsonl, parquet or xlsx. By default the file's extension tells.
    before_replace
        A function that runs when all is written, just before the file appears.
    """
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
            file = cleanup.enter_context(
                cleanup.enter_context(atomic(path, before_replace)).open("wb")
            )
        if name.endswith(".gz"):
            if format in ("parquet", "xlsx"):
                raise InputError(f"cannot write {path}: {format} is compressed already, drop .gz")
            file = cleanup.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        writer = cleanup.enter_context(closing(_WRITERS[format](file)))
        yield writer
        if not writer.started:
            writer.write(pa.table({column: pa.array([], pa.string()) for column in _COLUMNS}))
        writer.finish()
    if str(path) == "-" and before_replace:
        before_replace()
