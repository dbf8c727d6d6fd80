"""Fingerprints: a 64-bit digest of each row's content, to recognise a row that comes again.

A fingerprint ignores what saving a file again may change: column order, letter case, outer spaces,
and the spelling of numbers and of missing cells. It is the sum of one hash for each cell.

0.1.0 and 0.2.0 saved fingerprints that differ for rows with codes, named currencies or structs.
`legacy=True` computes those, so a saved fingerprint matches a row if it equals either of the two.
"""

import json
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from demur.core.contract import Floats
from demur.features.amounts import parse_money, parse_number
from demur.features.cells import HUGE, SHORT, as_text, fold, name_key, parse, spelled_out
from demur.features.codes import MAX_EXACT, Code
from demur.features.columns import may_be_codes
from demur.features.dicts import flattened
from demur.features.frames import SPARSE, STRUCT_PATH, as_column, flat_table
from demur.features.lists import as_bag
from demur.features.roles import parse_as
from demur.features.timestamps import Time, was_time_in_0_2

Digests = NDArray[np.uint64]


def of_table(table: pa.Table, legacy: bool = False) -> Digests:
    """The fingerprint of each row of a table."""
    digests, table = np.zeros(len(table), np.uint64), flat_table(table)
    for name, column in _with_structs(table) if legacy else _columns(table):
        if name == SPARSE:
            digests += of_rows([dict(pairs or ()) for pairs in column.to_pylist()], legacy)
        else:
            values = _column_values(column, _legacy_value if legacy else _value)
            digests += _of_cells(np.uint64(_name_hash(name)), values)
    return digests


def of_rows(rows: Sequence[Mapping[Any, Any]], legacy: bool = False) -> Digests:
    """The fingerprint of each row given as a dict."""
    names: list[Any] = []
    cells: list[Any] = []
    for row in rows:
        names += row
        cells += row.values()
    try:
        values = np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
    except (struct.error, TypeError, ValueError):
        if any(issubclass(kind, Mapping) for kind in {*map(type, cells)}):
            return of_rows([flattened(row) for row in rows], legacy)
        values = None
    if values is None or (np.abs(values) >= MAX_EXACT).any():
        values = _cell_values(cells, _legacy_value if legacy else _value)
    alike = bool(rows) and names == list(rows[0]) * len(rows)
    hashes = [_name_hash(name) for name in (rows[0] if alike else names)]
    columns = np.tile(np.array(hashes, np.uint64), len(rows) if alike else 1)
    totals = np.cumsum(np.append(np.uint64(0), _of_cells(columns, values)))
    return np.diff(totals[np.cumsum([0, *map(len, rows)])])


def mix(bits: Any) -> Digests:
    """The finaliser of SplitMix64, which makes sums of related inputs unrelated."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _of_cells(columns: Any, values: Floats) -> Digests:
    values = np.where(values == 0, 0.0, values)  # -0.0 has other bits.
    return np.where(np.abs(values) < HUGE, mix(values.view(np.uint64) ^ columns), np.uint64(0))


def _columns(table: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    return list(zip(table.column_names, table.columns, strict=True))


def _column_values(column: pa.ChunkedArray, value_of: Callable[[Any], float]) -> Floats:
    if pa.types.is_dictionary(column.type) or column.type == pa.string_view():
        column = pa.chunked_array([as_column(column)])
    with suppress(pa.ArrowException):
        numbers = column.cast(pa.float64()).to_numpy()
        if not may_be_codes(column, numbers).any():
            return numbers
    with suppress(pa.ArrowException):
        distinct = column.combine_chunks().dictionary_encode(null_encoding="encode")
        values = _cell_values(distinct.dictionary.to_pylist(), value_of)
        return values[distinct.indices.to_numpy()]
    return _cell_values(column.to_pylist(), value_of)


def _cell_values(cells: list[Any], value_of: Callable[[Any], float]) -> Floats:
    values: list[float] = []
    known: dict[str, float] = {}  # Text often repeats.
    for cell in cells:
        if type(cell) is str:
            if cell not in known:
                known[cell] = value_of(cell)
            values.append(known[cell])
        elif type(cell) in (float, int) and -MAX_EXACT < cell < MAX_EXACT:
            values.append(cell)
        else:
            values.append(value_of(cell))
    return np.array(values, np.float64)


def _value(cell: Any) -> float:
    """A cell's number, NaN if it is missing, or else a number that stands for its text."""
    parsed = parse_as(None, cell)
    if isinstance(parsed, str):
        return float(_hash(parsed))
    if isinstance(parsed, np.ndarray):
        parsed = as_bag(parsed)
    return _as_number(cell, parsed.text if isinstance(parsed, Code) else parsed)


def _legacy_value(cell: Any) -> float:
    """`_value` in 0.2.0, which read codes as floats, and most money and some times as text."""
    parsed = parse(cell)
    if isinstance(parsed, np.ndarray):
        parsed = spelled_out(parsed)
    elif isinstance(cell, str) and parsed is not None:
        text = fold(cell)
        is_money = parse_money(text) is not None and parse_number(text) is None
        if is_money or not isinstance(parsed, float):
            parsed = Time(None) if len(text) <= SHORT and was_time_in_0_2(text) else text
    return _as_number(cell, parsed)


def _as_number(cell: Any, parsed: Any) -> float:
    if isinstance(parsed, Time):  # Which keeps too little of the cell.
        parsed = "".join(filter(str.isdigit, as_text(cell) or ""))
    if isinstance(parsed, str):
        return float(_hash(parsed))
    return math.nan if parsed is None else parsed


def _with_structs(table: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    """The columns, with each flattened struct as the text of a dict, which 0.2.0 hashed."""
    columns = []
    rows: list[dict[str, Any]] = [{} for _ in range(len(table))]
    for field, cells in zip(table.schema, table.columns, strict=True):
        if STRUCT_PATH not in (field.metadata or ()):
            columns.append((field.name, cells))
            continue
        *outer, last = json.loads(field.metadata[STRUCT_PATH])
        for row, cell in zip(rows, cells.to_pylist(), strict=True):
            for name in outer:
                row = row.setdefault(name, {})
            row[last] = cell
    for name in rows[0] if rows else ():
        texts = [as_text(_null_if_empty(row[name])) for row in rows]
        columns.append((name, pa.chunked_array([texts], pa.string())))
    return columns


def _null_if_empty(value: Any) -> Any:
    """A null struct was flattened to null fields."""
    if not isinstance(value, dict):
        return value
    fields = {name: _null_if_empty(field) for name, field in value.items()}
    return None if all(field is None for field in fields.values()) else fields


@lru_cache(maxsize=1 << 16, typed=True)
def _name_hash(name: Any) -> int:
    return _hash(name_key(name))


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace"))
