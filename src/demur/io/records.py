"""The text formats other than CSV: JSON, libsvm and ARFF."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from demur.encoding.cells import as_text, name_key
from demur.encoding.dicts import spelled_once
from demur.encoding.frames import table_of_dicts
from demur.errors import InputError
from demur.io.extras import require_extra
from demur.io.json_text import Row, row_of_line, rows_of_array
from demur.io.layout import Opened, Options, tables_of_rows
from demur.io.lines import Lines

LIBSVM_LINE = re.compile(r"[^\s:,;]+((?:[ \t]+(?:\d{1,12}|qid):[-+.\w]+)*)\s*")
_MAX_DENSE = 1024  # With more columns than this, the rare ones are kept sparse.
_BATCH_ROWS = 4096


def read_json_lines(lines: Lines, options: Options) -> Opened:
    """The columns are the keys of the first lines. Later tables may have more."""
    first, batches = _first_and_all(_json_batches(lines))
    counts = Counter(chain.from_iterable(first))
    label = name_key(options.label)
    names = [
        name
        for name, count in counts.items()
        if len(counts) <= _MAX_DENSE or 2 * count > len(first) or name_key(name) == label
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
        return {
            spellings.get(name_key(name), name): cell for name, cell in spelled_once(row).items()
        }

    tables = (table_of_dicts([*map(respelled, rows)], columns) for rows in batches)
    return Opened(columns, tables, open_ended=True)


def _json_batches(lines: Lines) -> Iterator[list[Row]]:
    if not "".join(lines.peek(1)).lstrip().startswith("["):
        return _batches(lines, row_of_line)
    rows = rows_of_array(lines)
    return iter(lambda: list(islice(rows, _BATCH_ROWS)), [])


def read_libsvm(lines: Lines, options: Options) -> Opened:
    """The columns are `label`, and x1, x2 and so on by index. Those of a wide file stay sparse."""
    first, batches = _first_and_all(_batches(lines, _libsvm_row))
    names = {*chain.from_iterable(first), *(options.expected_columns or ())}
    indices = [int(name[1:]) for name in names if re.fullmatch(r"x\d+", name)]
    dense = range(min([1, *indices]), max(indices, default=0) + 1)
    zeros = {f"x{index}": "0" for index in dense} if len(dense) <= _MAX_DENSE else {}
    columns = ["label", *zeros]
    tables = (table_of_dicts([zeros | row for row in rows], columns) for rows in batches)
    return Opened(columns, tables, open_ended=True)


def _libsvm_row(line: str) -> Row | None:
    line = line.partition("#")[0].strip()
    if not line:
        return None
    if not LIBSVM_LINE.fullmatch(line):
        raise InputError(f"is not a label followed by index:value pairs: {line[:60]!r}")
    label, *pairs = line.split()
    cells = (pair.split(":") for pair in pairs)
    return {"label": label, **{f"x{index}": value for index, value in cells if index != "qid"}}


def _batches(lines: Lines, row_of: Callable[[str], Row | None]) -> Iterator[list[Row]]:
    """Rows, without waiting for more lines than have arrived."""
    rows = []
    for line in lines:
        try:
            if not line.isspace() and (row := row_of(line)) is not None:
                rows.append(row)
        except InputError as error:
            raise InputError(f"line {lines.number} {error}") from None
        if len(rows) == _BATCH_ROWS or (rows and lines.live and not lines.waiting):
            yield rows
            rows = []
    if rows:
        yield rows


def _first_and_all(batches: Iterator[list[Row]]) -> tuple[list[Row], Iterator[list[Row]]]:
    first = next(batches, None)
    if first is None:
        raise InputError("it is empty")
    return first, chain([first], batches)


def read_arff(lines: Lines, options: Options) -> Opened:
    arff = require_extra("arff", "arff")

    def contents() -> Iterator[Any]:
        try:
            decoded = arff.load(lines, return_type=arff.DENSE_GEN)
            yield [name for name, _ in decoded["attributes"]]
            for row in decoded["data"]:
                yield [as_text(cell) for cell in row]
        except arff.ArffException as error:
            error.line = lines.number
            raise InputError(f"it is not valid ARFF: {error}") from None

    rows = contents()
    names = next(rows)
    return Opened(names, tables_of_rows(rows, names))
