"""`cells.parse` for a whole column: Arrow does the plain cases, Python each other value once."""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.contract import Floats, Integers
from demur.features.cells import HUGE, Cell, as_text, parse
from demur.features.decimals import with_decimal_points
from demur.features.frames import SPARSE, is_number_list, is_text

_PLAIN_NUMBER = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
_ISO_TIMESTAMP = (
    r"^\d{4}-\d\d-\d\d[T ]((0[1-9]|1\d|2[0-3]):[0-5]\d|00:(0[1-9]|[1-5]\d))"  # Not midnight.
    r"(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?$"
)
_NONE = np.empty(0, np.int64)


class Parsed(NamedTuple):
    numbers: Floats  # NaN where the cell is not a number.
    rows: Integers  # Where that is.
    codes: Integers  # For each of those rows, the index of its cell in `others`.
    others: list[Cell]


def simplified(table: pa.Table, lists: bool = False) -> pa.Table:
    """The same cells in columns of numbers and of text, besides the SPARSE one.

    With `lists`, columns that hold lists of numbers stay as they are.
    """
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    table = with_decimal_points(table)
    for index, field in enumerate(table.schema):
        kept = field.name == SPARSE or (lists and is_number_list(field.type))
        if not (kept or _is_number(field.type) or field.type == pa.string()):
            table = table.set_column(index, field.name, _simplified(table.column(index)))
    return table


def parse_column(column: pa.ChunkedArray) -> Parsed:
    """Takes a column of a simplified table."""
    numbers = _plain_numbers(column)
    if numbers.min(initial=0) > -HUGE and numbers.max(initial=0) < HUGE:
        return Parsed(numbers, _NONE, _NONE, [])
    odd = np.flatnonzero(~(np.abs(numbers) < HUGE))
    cells = column.take(odd) if len(odd) < len(column) else column
    if cells.type == pa.string() and _seen(cells, _ISO_TIMESTAMP):
        # Cut to the hour, they are few.
        hours = pc.binary_join_element_wise(pc.utf8_slice_codeunits(cells, 0, 13), "30", ":")
        cells = pc.if_else(pc.match_substring_regex(cells, _ISO_TIMESTAMP), hours, cells)
    rest = parse_distinct(cells, parse)
    numbers = numbers.copy()
    numbers[odd] = rest.numbers
    return Parsed(numbers, odd[rest.rows], rest.codes, rest.others)


def parse_distinct(column: pa.ChunkedArray, rule: Callable[[Any], Cell]) -> Parsed:
    values, codes = distinct(column)
    return parsed_cells([*map(rule, values)], codes)


def parsed_cells(cells: list[Cell], codes: Integers) -> Parsed:
    numbers = np.array([cell if type(cell) is float else np.nan for cell in cells])[codes]
    rows = np.flatnonzero(np.isnan(numbers))
    return Parsed(numbers, rows, codes[rows], [None if type(c) is float else c for c in cells])


def distinct(column: pa.ChunkedArray) -> tuple[list[Any], Integers]:
    """A column's values, and each row's index among them. Lists all count as distinct."""
    if is_number_list(column.type):
        return column.to_numpy().tolist(), np.arange(len(column))
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)


def _plain_numbers(column: pa.ChunkedArray) -> Floats:
    """NaN where the cell needs a closer look."""
    if _is_number(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy()
    if column.type != pa.string() or not _seen(column, _PLAIN_NUMBER):
        return np.full(len(column), np.nan)
    try:
        return column.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        plain = pc.if_else(pc.match_substring_regex(column, _PLAIN_NUMBER), column, None)
        return plain.cast(pa.float64()).to_numpy()


def _simplified(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if _is_number(kind):
        return column
    if pa.types.is_dictionary(kind):
        parts = [_simplified(c.dictionary).take(c.indices) for c in column.chunks]
        return pa.chunked_array(parts) if parts else pa.array([], pa.string())
    if is_text(kind) or pa.types.is_null(kind) or pa.types.is_date(kind):
        return column.cast(pa.string())
    if pa.types.is_float16(kind):
        return column.cast(pa.float64())
    if pa.types.is_timestamp(kind):
        return pc.local_timestamp(column).cast(pa.string())
    return pa.chunked_array([[as_text(value) for value in column.to_pylist()]], pa.string())


def _is_number(kind: pa.DataType) -> bool:
    return kind in (pa.float64(), pa.float32(), pa.bool_()) or pa.types.is_integer(kind)


def _seen(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Whether a cell near either end matches. This chooses a shortcut, and changes no result."""
    ends = chain(cells[:8].to_pylist(), cells[-8:].to_pylist())
    return any(re.match(pattern, cell or "") for cell in ends)
