"""The reader of JSON Lines and JSON arrays of objects, and the JSON Lines writer."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa

from demur.errors import MAX_NESTING, InputError, nested_too_deeply
from demur.features.cells import as_text, name_key
from demur.features.codes import LONG_CODE
from demur.features.dicts import spelled_once
from demur.features.frames import null_objects, table_of_dicts
from demur.io.base import (
    BATCH_ROWS,
    MAX_DENSE,
    ReadOptions,
    TableStream,
    Writer,
    peek_first,
    rows_to_write,
)
from demur.io.lines import LineReader

MAX_ARRAY = 500_000_000  # Characters. An array is held in memory, as objects several times as big.
ARRAY_START = re.compile(r"\s*\[\s*([{\]]|\Z)")

Row = dict[str, Any]
"""Each cell is text, None, or a NumPy vector."""

# A number stays as typed, which long ids need. As bytes, it can still be told from a string.
_DECODER = json.JSONDecoder(parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode)


def read_jsonl(lines: LineReader, options: ReadOptions) -> TableStream:
    """Read JSON objects as rows. The first rows' keys are the columns, and more may follow."""
    rows = _RowParser(lines)
    is_array = ARRAY_START.match(lines.start)
    first, batches = peek_first(
        rows.of_array() if is_array else lines.batches(rows.of_line, BATCH_ROWS)
    )
    counts = Counter(chain.from_iterable(first))
    for name in null_objects(first, counts):
        del counts[name]
    label = name_key(options.label)
    names = [
        name
        for name, count in counts.items()
        if len(counts) <= MAX_DENSE or 2 * count > len(first) or name_key(name) == label
    ]
    spellings: dict[str, str] = {}
    if lines.live:  # A pipe's first rows may be too few to show every key.
        names += options.expected_columns or ()
    for name in names:
        spellings.setdefault(name_key(name), name)
    columns = list(spellings.values())
    known = set(columns)

    def respelled(row: Row) -> Row:
        if row.keys() <= known:
            return row
        return {spellings.get(name_key(name), name): cell for name, cell in row.items()}

    def tables() -> Iterator[pa.Table]:
        for batch in batches:
            batch = [*map(respelled, batch)]
            yield from _tables(batch, columns) if rows.vectors else [table_of_dicts(batch, columns)]

    return TableStream(columns, tables(), open_ended=True)


class _RowParser:
    """Parses objects into flat rows: {"a": {"b": 1}} has the cell "a.b"."""

    def __init__(self, lines: LineReader) -> None:
        self._lines = lines
        self._checked: Any = None  # The keys of the latest row.
        self.vectors: set[str] = set()
        """The keys that have had a list of floats. Their lists of whole numbers are vectors too."""

    def of_line(self, line: str) -> Row:
        """The row on one line of JSON Lines."""
        try:
            found = _decoded(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{_invalid(error)}; each line must hold one object") from None
        if type(found) is not dict:
            raise InputError("is not a JSON object; each line must hold one object")
        row = self._row(found)
        self._lines.check_cells(row.values())
        return row

    def of_array(self) -> Iterator[list[Row]]:
        """The rows of a file that is one JSON array, in batches."""
        if (text := self._lines.whole(MAX_ARRAY)) is None:
            raise InputError(f"its array is over {MAX_ARRAY:,} characters: save it as JSON Lines")
        try:
            items = _decoded(text)
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno} {_invalid(error)}") from None
        for start in range(0, len(items), BATCH_ROWS):
            batch = []
            for number, item in enumerate(items[start : start + BATCH_ROWS], start + 1):
                try:
                    if type(item) is not dict:
                        raise InputError("is not an object")
                    batch.append(self._row(item))
                except InputError as error:
                    raise InputError(f"item {number} of its array {error}") from None
            yield batch

    def _row(self, found: dict[str, Any]) -> Row:
        row: Any = {}
        try:
            self._add(row, "", found, 1)
            if row.keys() != self._checked:
                row = spelled_once(row)
                self._checked = row.keys()
        except InputError as error:
            raise InputError(f"cannot be read: {error}") from None
        return row

    def _add(self, row: Row, prefix: str, found: dict[str, Any], depth: int) -> None:
        for key, value in found.items():
            name, kind = prefix + (key if key.isascii() else _encodable(key)), type(value)
            if kind is bytes:
                row[name] = value.decode()
            elif kind is str:
                row[name] = value if value.isascii() else _encodable(value)
            elif kind is not dict and kind is not list:
                row[name] = as_text(value)
            elif depth == MAX_NESTING:
                raise nested_too_deeply()
            elif kind is dict:
                self._add(row, name + ".", value, depth + 1)
            else:
                row[name] = self._list_cell(name, value, depth + 1)

    def _list_cell(self, name: str, items: list[Any], depth: int) -> Any:
        """A list of numbers as a vector or in brackets, and any other list as its words."""
        if {*map(type, items)} - {type(None)} != {bytes}:
            return _encodable(as_text(_typed(items, depth)) or "") if items else None
        texts = ["nan" if item is None else item.decode() for item in items]
        whole = all(item is None or item.lstrip(b"-").isdigit() for item in items)
        if not whole and len(self.vectors) < MAX_DENSE:
            self.vectors.add(name_key(name))
        if name_key(name) in self.vectors and not (whole and any(map(LONG_CODE.fullmatch, texts))):
            return np.array([*map(float, texts)])
        return f"[{', '.join(texts)}]"


def _tables(rows: list[Row], columns: list[str]) -> Iterator[pa.Table]:
    """The rows as tables with vectors in list columns, cut where such a key holds text."""
    vectors = {name: None for row in rows for name, cell in row.items() if type(cell) is np.ndarray}

    def texts(row: Row) -> list[str]:
        return [name for name in vectors if type(row.get(name)) is str]

    for as_texts, some in groupby(rows, texts):
        run = list(some)
        lists = {n: [row.pop(n, None) for row in run] for n in vectors if n not in as_texts}
        table = table_of_dicts(run, [*columns, *lists])
        for name, cells in lists.items():
            column = pa.array(cells, pa.list_(pa.float64()))
            table = table.set_column(table.column_names.index(name), name, column)
        yield table


def _decoded(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise InputError(f"cannot be read: {nested_too_deeply()}") from None


def _typed(value: Any, depth: int) -> Any:
    """The same value with its integers as text and other numbers as floats, if not too deep."""
    if type(value) in (list, dict) and depth > MAX_NESTING:
        raise nested_too_deeply()
    if type(value) is list:
        return [_typed(item, depth + 1) for item in value]
    if type(value) is dict:
        return {key: _typed(item, depth + 1) for key, item in value.items()}
    if type(value) is bytes:
        return value.decode() if value.lstrip(b"-").isdigit() else float(value)
    return value


def _encodable(text: str) -> str:
    """The text without lone surrogates, which JSON holds where a program cut an emoji in two."""
    return text.encode(errors="replace").decode()


def _invalid(error: json.JSONDecodeError) -> str:
    return f"is not valid JSON ({error.msg})"


class JsonLinesWriter(Writer):
    """Writes JSON Lines."""

    def _append(self, table: pa.Table) -> None:
        encode = json.JSONEncoder(ensure_ascii=False, default=as_text).encode
        self.file.write("".join(encode(row) + "\n" for row in rows_to_write(table)).encode())
