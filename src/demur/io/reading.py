"""Any file or pipe as a stream of Arrow tables."""

import csv
import gzip
import io
import os
import re
import stat
import sys
import threading
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from demur.encoding.cells import MAX_CELL, name_key
from demur.errors import InputError
from demur.io.binary import read_parquet, read_workbook
from demur.io.delimited import read_delimited
from demur.io.layout import Opened, Options
from demur.io.lines import BLOCK, Lines, Pipe, Stopped
from demur.io.records import LIBSVM_LINE, read_arff, read_json_lines, read_libsvm

MAX_COLUMNS = 50_000

_TEXT_READERS = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "jsonl": read_json_lines,
    "arff": read_arff,
    "libsvm": read_libsvm,
}
_BINARY_READERS = {"parquet": read_parquet, "xlsx": read_workbook}
FORMATS = (*_TEXT_READERS, *_BINARY_READERS)

_SIGNATURES = {b"PAR1": "parquet", b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".arff": "arff"}
_SUFFIXES |= {".libsvm": "libsvm", ".svm": "libsvm", ".svmlight": "libsvm"}


class Source:
    """An open file or pipe. Iterating gives its rows once, as tables of bounded size."""

    columns: list[str]
    """The names as the file spells them. Every table has them; sparse formats may add more."""
    open_ended: bool
    """Whether rows name their own cells, so that `columns` may not be all."""

    def __init__(self, path: str | os.PathLike[str], format: str | None, options: Options) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self._stop = threading.Event()
        self._rows = 0
        with ExitStack() as cleanup, self._explaining():
            self._opened = self._open(path, format, options, cleanup)
            self.columns, self.open_ended = self._opened.columns, self._opened.open_ended
            _check_columns(self.columns)
            self._cleanup = cleanup.pop_all()

    def resolve(self, name: str) -> str:
        """The column that a user means, whatever the case and spaces. "3" is also "column3"."""
        spellings = {name_key(column): column for column in self.columns}
        key = name_key(name)
        if found := spellings.get(key) or spellings.get(f"column{key}"):
            return found
        listed = ", ".join(repr(column[:40]) for column in self.columns[:40])
        if len(self.columns) > 40:
            listed += f", ... {self.columns[-1][:40]!r} ({len(self.columns):,} in all)"
        hint = ""
        if close := get_close_matches(key, spellings, 1):
            hint = f" Did you mean {spellings[close[0]]!r}?"
        elif key.removeprefix("column").isdigit():
            hint = " If the first row is data, add --no-header."
        raise InputError(f"{self.name} has no column {name!r}. Its columns are {listed}.{hint}")

    def progress(self) -> float | None:
        """The share read so far, or None for a pipe."""
        if self._opened.rows is not None:
            return self._rows / max(self._opened.rows, 1)
        if self._size is None:
            return None
        return 1.0 if self._file.closed else self._file.raw.tell() / max(self._size, 1)

    def stop(self) -> None:
        """End the iteration, even one waiting on a pipe. Safe in any thread or signal handler."""
        self._stop.set()

    def __iter__(self) -> Iterator[pa.Table]:
        with self._explaining(), suppress(Stopped):
            for table in self._opened.tables:
                _check_cells(table, self._rows)
                self._rows += len(table)
                if len(table):
                    yield table

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._cleanup.close()

    def _open(
        self, path: str | os.PathLike[str], format: str | None, options: Options, cleanup: ExitStack
    ) -> Opened:
        piped = str(path) == "-"
        file: Any = open(sys.stdin.fileno() if piped else path, "rb", BLOCK, closefd=not piped)  # noqa: SIM115
        self._file = cleanup.enter_context(file)
        status = os.fstat(file.fileno())
        self._size = status.st_size if stat.S_ISREG(status.st_mode) else None
        live = self._size is None
        if live:
            file = io.BufferedReader(Pipe(file.fileno(), self._stop), BLOCK)
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = gzip.GzipFile(fileobj=file)
            file = file if live else io.BufferedReader(file, BLOCK)
        start = file.peek(4)[:4]
        format = format or _SIGNATURES.get(start)
        if format in _BINARY_READERS:
            if live:
                raise InputError(f"{format} cannot be read from a pipe: give the file's name")
            return _BINARY_READERS[format](file, options)
        lines = Lines(file, options.encoding, live)
        suffix = Path(str(path).lower().removesuffix(".gz")).suffix
        return _TEXT_READERS[format or _SUFFIXES.get(suffix) or _text_format(lines)](lines, options)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Give every failure to read as an InputError that names the file."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        except (OSError, EOFError, UnicodeError, zlib.error, csv.Error, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {self.name}: {cause}") from None


def read(
    source: str | os.PathLike[str],
    *,
    label: str | None = None,
    expected_columns: Sequence[str] | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    format: str | None = None,
    sheet: str | int | None = None,
) -> Source:
    """Open a file, or "-" for standard input. Text formats give their cells as typed.

    Parameters
    ----------
    label
        The label column's name, which helps to find the header below any title rows.
    expected_columns
        The names from an earlier run, which help in the same way.
    header
        False if the first row is data. The columns are then column1, column2 and so on.
    names
        Names for the columns of a file without a header, or with `header`, in its place.
    encoding
        Needed for any but UTF-8, UTF-16 and Windows-1252.
    delimiter
        Needed for any but a comma, semicolon, tab or bar.
    decimal
        "." or ",". Needed only where the numbers leave it in doubt.
    format
        One of FORMATS. By default the file's name and first bytes tell.
    sheet
        A spreadsheet's sheet, by name or counted from 1.
    """
    if format not in (None, *FORMATS):
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    delimiter = delimiter or ("\t" if format == "tsv" else None)
    options = Options(label, expected_columns, header, names, encoding, delimiter, decimal, sheet)
    return Source(source, format, options)


def _text_format(lines: Lines) -> str:
    head = [line.strip() for line in lines.peek(100) if not line.isspace()]
    first = next((line for line in head if not line.startswith(("%", "#"))), "")
    if "\0" in first[:4]:
        raise InputError("it is not a table in a known format. If it is text, give its --encoding")
    if re.match(r"\{|\[\s*(\{|$)", first):
        return "jsonl"
    if first.lower().startswith("@relation"):
        return "arff"
    return "libsvm" if ":" in first and LIBSVM_LINE.fullmatch(first.partition("#")[0]) else "csv"


def _check_columns(columns: list[str]) -> None:
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"it has {len(columns):,} columns, and the limit is {MAX_COLUMNS:,}")
    counts = Counter(name_key(column) for column in columns)
    for column in columns:
        if counts[name_key(column)] > 1:
            raise InputError(
                f"more than one column is named {column[:40]!r}. "
                "Rename one, or if the first row is data, add --no-header"
            )


def _check_cells(table: pa.Table, rows_before: int) -> None:
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if cells.type in (pa.string(), pa.large_string()) and cells.nbytes > MAX_CELL:
            index = pc.index(pc.greater(pc.utf8_length(cells), MAX_CELL), True).as_py()
            if index >= 0:
                raise InputError(
                    f"row {rows_before + index + 1}, column {name!r}: "
                    f"the cell is longer than {MAX_CELL:,} characters"
                )
