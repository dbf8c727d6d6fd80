"""Parsing whole Arrow columns.

Arrow converts the plain numbers. Every other distinct value goes once through the rule for a cell.
"""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from demur.core.contract import Floats, Integers
from demur.features.cells import HUGE, as_text, parse
from demur.features.codes import MAX_EXACT
from demur.features.decimals import with_decimal_points
from demur.features.frames import SPARSE, flat_table, is_number_list, is_text
from demur.features.timestamps import ISO_TIMESTAMP, as_iso_text, to_hours, to_quarter_hours
from demur.features.zones import Zone

_PLAIN_NUMBER = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
_NONE = np.empty(0, np.int64)

Parser = Callable[[list[Any]], list[Any]]
"""Gives the parsed cell of each value."""


class ParsedColumn(NamedTuple):
    """A parsed column: its numbers as an array, and its other cells dictionary-encoded."""

    numbers: Floats  # NaN where the cell is not a number.
    rows: Integers  # The rows whose cell is not a number.
    codes: Integers  # For each of those rows, the index of its cell in `others`.
    others: list[Any]

    def with_rest(self, rows: Integers, rest: "ParsedColumn") -> "ParsedColumn":
        """The column with `rest` in these rows, which include all that hold no number."""
        numbers = self.numbers.copy()
        numbers[rows] = rest.numbers
        return ParsedColumn(numbers, rows[rest.rows], rest.codes, rest.others)


def simplified(table: pa.Table, lists: bool = False) -> pa.Table:
    """The table flattened, with each column but SPARSE as numbers or as text.

    With `lists`, columns that hold lists of numbers stay as they are.
    """
    table = with_decimal_points(flat_table(table))
    for index, field in enumerate(table.schema):
        kept = field.name == SPARSE or (lists and is_number_list(field.type))
        if not (kept or _is_number(field.type) or field.type == pa.string()):
            table = table.set_column(index, field.name, _simplified(table.column(index)))
    return table


def _parse_all(values: list[Any]) -> list[Any]:
    return [*map(parse, values)]


def parse_column(
    column: pa.ChunkedArray,
    rule: Parser = _parse_all,
    codes: bool = False,
    zone: Zone | None = None,
) -> ParsedColumn:
    """Parse a column of a simplified table. With `codes`, `rule` also sees what may be a code.

    Give the `zone` in which the column's times will be read.
    """
    plain = ParsedColumn(_plain_numbers(column), _NONE, _NONE, [])
    is_odd = ~(np.abs(plain.numbers) < HUGE)
    odd = np.flatnonzero(is_odd | may_be_codes(column, plain.numbers) if codes else is_odd)
    if not len(odd):
        return plain
    cells = column.take(odd) if len(odd) < len(column) else column
    if cells.type == pa.string() and _seen(cells, ISO_TIMESTAMP):
        cells = to_hours(cells, zone)
    return plain.with_rest(odd, parse_distinct(cells, rule))


def fewer_times(column: pa.ChunkedArray, zone: Zone | None) -> pa.ChunkedArray:
    """A column of times as one with the same features, and far fewer distinct cells to parse."""
    if column.type == pa.string() and _seen(column, ISO_TIMESTAMP):
        return to_hours(column, zone)
    numbers = _plain_numbers(column)
    if np.count_nonzero(np.isnan(numbers)) > column.null_count:
        return column
    return pa.chunked_array([to_quarter_hours(numbers)])


def may_be_codes(column: pa.ChunkedArray, numbers: Floats) -> NDArray[np.bool_]:
    """Which of a column's `numbers` may be codes. `codes.code_of` has the last word."""
    suspects = np.abs(numbers) >= MAX_EXACT
    if column.type in (pa.string(), pa.large_string()):
        rows = np.flatnonzero(np.floor(numbers) == numbers)
        if len(rows):
            rows = rows[pc.binary_length(column).to_numpy()[rows] > 2]
        if len(rows):
            cells = column.take(rows)
            padded = pc.and_not(pc.starts_with(cells, "0"), pc.starts_with(cells, "0."))
            suspects[rows] |= padded.to_numpy()
    return suspects


def parse_distinct(column: pa.ChunkedArray, rule: Parser) -> ParsedColumn:
    """Parse a column by applying `rule` once to each distinct value."""
    values, codes = distinct(column)
    return parsed_cells(rule(values), codes)


def parsed_cells(cells: list[Any], codes: Integers) -> ParsedColumn:
    """A column from parsed cells, and each row's index among them."""
    values, others = np.full(len(cells), np.nan), cells.copy()
    for index, cell in enumerate(cells):
        if type(cell) is float:
            values[index], others[index] = cell, None
    numbers = values[codes]
    rows = np.flatnonzero(np.isnan(numbers))
    return ParsedColumn(numbers, rows, codes[rows], others)


def distinct(column: pa.ChunkedArray) -> tuple[list[Any], Integers]:
    """A column's values, and each row's index among them. Lists all count as distinct."""
    if is_number_list(column.type):
        is_whole = pa.types.is_integer(column.type.value_type)  # NumPy makes floats around a gap.
        lists = column.to_pylist() if is_whole else column.to_numpy().tolist()
        return lists, np.arange(len(column))
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    values, codes = encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)
    if is_text(values.type):  # Several times quicker. With numbers, a gap would become NaN.
        return values.to_numpy(zero_copy_only=False).tolist(), codes
    return values.to_pylist(), codes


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
        return as_iso_text(column)
    return pa.chunked_array([[as_text(value) for value in column.to_pylist()]], pa.string())


def _is_number(kind: pa.DataType) -> bool:
    return kind in (pa.float64(), pa.float32(), pa.bool_()) or pa.types.is_integer(kind)


def _seen(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Whether a cell near either end matches. It selects a fast path, and changes no result."""
    ends = chain(cells[:8].to_pylist(), cells[-8:].to_pylist())
    return any(re.match(pattern, cell or "") for cell in ends)
