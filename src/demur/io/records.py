"""The text formats other than CSV: JSON Lines, libsvm and ARFF."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from demur.errors import InputError
from demur.io.extras import require_extra
from demur.io.layout import BATCH_CELLS, Opened, Options, table_of_rows
from demur.io.lines import Lines
from demur.table.cells import as_text, flattened, name_key
from demur.table.frames import common_keys, table_of_dicts

LIBSVM_LINE = re.compile(r"[^\s:,;]+((?:[ \t]+(?:\d+|qid):[-+.\w]+)*)\s*")
_DENSE_INDICES = 1024

# Numbers stay as typed, which long ids need.
_decode_json = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def read_json_lines(lines: Lines, options: Options) -> Opened:
    """The columns are the keys of the first block. Later tables may have more."""
    batches = _batches(lines, _json_row)
    first = next(batches, None)
    if first is None:
        raise InputError("it is empty")
    spellings: dict[str, str] = {}
    for name in common_keys(first):
        spellings.setdefault(name_key(name), name)
    present = {name_key(name): name for row in first for name in row}
    for name in options.expected_columns or ():
        spellings.setdefault(name_key(name), name)  # An absent key is only an empty cell.
    if options.label and name_key(options.label) in present:
        spellings.setdefault(name_key(options.label), present[name_key(options.label)])
    columns = list(spellings.values())

    def tables() -> Iterator[pa.Table]:
        known = set(columns)
        for rows in chain([first], batches):
            yield table_of_dicts(
                [row if row.keys() <= known else respelled(row) for row in rows], columns
            )

    def respelled(row: Mapping[str, Any]) -> dict[str, Any]:
        return {spellings.get(name_key(name), name): cell for name, cell in row.items()}

    return Opened(columns, tables())


def _json_row(line: str) -> Mapping[str, Any]:
    try:
        row = _decode_json(line)
    except (json.JSONDecodeError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
        raise InputError(f"is not valid JSON ({cause}); each line must hold one object") from None
    if not isinstance(row, dict):
        raise InputError("is not a JSON object; each line must hold one object")
    return {name: as_text(cell) for name, cell in flattened(row).items()}


def read_libsvm(lines: Lines, options: Options) -> Opened:
    """The columns are `label`, and x1, x2 and so on by index. An absent index is 0."""
    batches = _batches(lines, _libsvm_row)
    first = next(batches, None)
    if first is None:
        raise InputError("it is empty")

    def tables() -> Iterator[pa.Table]:
        for rows in chain([first], batches):
            yield table_of_dicts(rows, ["label"])

    return Opened(["label", *(k for k in common_keys(first) if k != "label")], tables())


def _libsvm_row(line: str) -> Mapping[str, str] | None:
    line = line.partition("#")[0].strip()
    if not line:
        return None
    if not LIBSVM_LINE.fullmatch(line):
        raise InputError(f"is not a label followed by index:value pairs: {line[:60]!r}")
    label, *pairs = line.split()
    cells = (pair.split(":") for pair in pairs)
    return {"label": label} | {f"x{index}": value for index, value in cells if index != "qid"}


def _batches(lines: Lines, row_of: Callable[[str], Any]) -> Iterator[list[Mapping[str, Any]]]:
    """The rows of each block of lines."""
    rows = []
    for line in lines:
        try:
            if not line.isspace() and (row := row_of(line)) is not None:
                rows.append(row)
        except InputError as error:
            raise InputError(f"line {lines.number} {error}") from None
        if rows and not lines.waiting:
            yield rows
            rows = []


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
    batches = iter(lambda: list(islice(rows, 1 + BATCH_CELLS // len(names))), [])
    return Opened(names, (table_of_rows(batch, names) for batch in batches))
