"""Opening any supported file or pipe as a stream of flat Arrow tables."""

import csv
import io
import os
import stat
import sys
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.features.cells import MAX_CELL, name_key
from demur.features.dicts import is_within
from demur.io import compression
from demur.io.arff import read_arff
from demur.io.arrow import STREAM_SIGNATURE, read_arrow
from demur.io.base import ReadOptions, TableStream
from demur.io.csv import read_csv
from demur.io.excel import SIGNATURES, read_excel
from demur.io.jsonl import ARRAY_START, read_jsonl
from demur.io.libsvm import LIBSVM_LINE, read_libsvm
from demur.io.lines import BLOCK, LineReader
from demur.io.parquet import read_parquet, read_parquet_folder
from demur.io.pipe import Pipe, Stopped

MAX_COLUMNS = 50_000

_TEXT_READERS = {
    "csv": read_csv,
    "tsv": read_csv,
    "jsonl": read_jsonl,
    "arff": read_arff,
    "libsvm": read_libsvm,
}
_BINARY_READERS = {"parquet": read_parquet, "arrow": read_arrow, "xlsx": read_excel}
FORMATS = (*_TEXT_READERS, *_BINARY_READERS)

_SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "arrow", STREAM_SIGNATURE: "arrow"}
_SIGNATURES |= dict.fromkeys(SIGNATURES, "xlsx")
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".arff": "arff"}
_SUFFIXES |= {".libsvm": "libsvm", ".svm": "libsvm", ".svmlight": "libsvm"}


class Source:
    """An open file or pipe. Iterating gives its rows once, as tables of bounded size."""

    columns: list[str]
    """The names as the file spells them. Every table has them; sparse formats may add more."""
    open_ended: bool
    """Whether rows name their own cells, so that `columns` may not be all."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str | None,
        options: ReadOptions,
        on_bad_line: Callable[[InputError], None] | None = None,
    ) -> None:
        self._label, self._on_bad_line = name_key(options.label or ""), on_bad_line
        self.name = "standard input" if str(path) == "-" else str(path)
        self._stop = threading.Event()
        self._rows = 0
        with ExitStack() as cleanup, self._naming_errors():
            self._stream = self._open(path, format, options, cleanup)
            self.columns, self.open_ended = self._stream.columns, self._stream.open_ended
            _check_columns(self.columns)
            self._cleanup = cleanup.pop_all()

    def resolve(self, name: str, objects: bool = False) -> str:
        """The column that a user means, whatever the case and spaces. "3" is also "column3".

        With `objects`, the name may also be that of a nested object.
        """
        spellings = {name_key(column): column for column in self.columns}
        key = name_key(name)
        if found := spellings.get(key) or spellings.get(f"column{key}"):
            return found
        if objects and self.has_object(name):
            return name
        listed = ", ".join(repr(column[:40]) for column in self.columns[:40])
        if len(self.columns) > 40:
            listed += f", ... {self.columns[-1][:40]!r} ({len(self.columns):,} in all)"
        hint = ""
        if close := get_close_matches(key, spellings, 1):
            hint = f" Did you mean {spellings[close[0]]!r}?"
        elif key.removeprefix("column").isdigit():
            hint = " If the first row is data, add --no-header."
        raise InputError(f"{self.name} has no column {name!r}. Its columns are {listed}.{hint}")

    def has_object(self, name: str) -> bool:
        """Whether some columns are the flattened fields of an object with this name."""
        key = name_key(name)
        return any(is_within(column, {key}) and name_key(column) != key for column in self.columns)

    def progress(self) -> float | None:
        """The share read so far, or None for a pipe."""
        if self._stream.rows is not None:
            return self._rows / max(self._stream.rows, 1)
        if self._size is None:
            return None
        return 1.0 if self._file.closed else self._file.raw.tell() / max(self._size, 1)

    def stop(self) -> None:
        """End the iteration, even one waiting on a pipe. Safe in any thread or signal handler."""
        self._stop.set()

    def __iter__(self) -> Iterator[pa.Table]:
        with self._naming_errors(), suppress(Stopped):
            for table in self._stream.tables:
                _check_cells(table, self._rows, self._label)
                self._rows += len(table)
                if len(table):
                    yield table

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._cleanup.close()

    def _open(
        self,
        path: str | os.PathLike[str],
        format: str | None,
        options: ReadOptions,
        cleanup: ExitStack,
    ) -> TableStream:
        piped, name = str(path) == "-", str(path)
        if not piped and os.path.isdir(path) and format in (None, "parquet"):
            return read_parquet_folder(Path(path))
        file: Any = open(sys.stdin.fileno() if piped else path, "rb", BLOCK, closefd=not piped)  # noqa: SIM115
        # Without a name, its contents alone tell xopen whether it is compressed.
        file.raw.name = ""
        self._file = cleanup.enter_context(file)
        status = os.fstat(file.fileno())
        self._size = status.st_size if stat.S_ISREG(status.st_mode) else None
        if live := self._size is None:
            file = io.BufferedReader(Pipe(file.fileno(), self._stop), BLOCK)
        file, name = compression.decompressed(file, name, live, cleanup)
        start = file.peek(8)[:8]
        format = format or next((f for s, f in _SIGNATURES.items() if start.startswith(s)), None)
        if format in _BINARY_READERS:
            if start.startswith(STREAM_SIGNATURE) or file is self._file:
                return _BINARY_READERS[format](file, options)
            if live:
                raise InputError(f"{format} cannot be read from a pipe: give the file's name")
            return _BINARY_READERS[format](compression.seekable_copy(file, cleanup), options)
        report = self._report if self._on_bad_line and (piped or live) else None
        lines = LineReader(file, options.encoding, live, report)
        if "\0" in lines.start.lstrip()[:4]:
            raise InputError(
                "it is not a table in a known format. If it is text, give its --encoding"
            )
        format = format or _SUFFIXES.get(Path(name).suffix.lower()) or _text_format(lines)
        return _TEXT_READERS[format](lines, options)

    def _report(self, error: InputError) -> None:
        if self._on_bad_line:
            self._on_bad_line(InputError(f"{self.name}: {error}"))

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        """Give every failure to read as an InputError that names the file."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        except (OSError, EOFError, UnicodeError, zlib.error, csv.Error, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or " ".join(str(error).split())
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
    on_bad_line: Callable[[InputError], None] | None = None,
) -> Source:
    """Open a file, a Parquet folder, or "-" for standard input. Cells of text stay as typed.

    Parameters
    ----------
    source
        The path.
    label
        The label column's name, which helps to find the header below any title rows.
    expected_columns
        The names from an earlier run, which help in the same way.
    header
        False if the first row is data. The columns are then column1, column2 and so on.
    names
        Names for the columns of a file without a header, or with `header`, in its place.
    encoding
        Needed unless the text is UTF-8 or starts with a byte-order mark.
    delimiter
        Needed for any but a comma, semicolon, tab or bar.
    decimal
        "." or ",". Needed only where the numbers leave it in doubt.
    format
        csv, tsv, jsonl, parquet, arrow, xlsx, arff or libsvm.
        By default the file's name and first bytes tell.
    sheet
        A spreadsheet's sheet, by name or counted from 1.
    on_bad_line
        Hears of each malformed line of standard input or a pipe, which is then skipped. A bad line
        in a named file, which can be mended and read again, is always an error.
    """
    if format not in (None, *FORMATS):
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    delimiter = delimiter or ("\t" if format == "tsv" else None)
    options = ReadOptions(
        label, expected_columns, header, names, encoding, delimiter, decimal, sheet
    )
    return Source(source, format, options, on_bad_line)


def _text_format(lines: LineReader) -> str:
    if ARRAY_START.match(lines.start):
        return "jsonl"
    head = [line.strip() for line in lines.peek(100) if not line.isspace()]
    first = next((line for line in head if not line.startswith(("%", "#"))), "")
    if first.startswith("{"):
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


def _check_cells(table: pa.Table, rows_before: int, label: str) -> None:
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_nested(cells.type) and name_key(name) == label:
            raise InputError(f"the label column {name!r} must hold single values, not {cells.type}")
        if cells.type in (pa.string(), pa.large_string()) and cells.nbytes > MAX_CELL:
            index = pc.index(pc.greater(pc.utf8_length(cells), MAX_CELL), True).as_py()
            if index >= 0:
                raise InputError(
                    f"row {rows_before + index + 1}, column {name!r}: "
                    f"the cell is longer than {MAX_CELL:,} characters"
                )
