"""A 64-bit digest of each row's content, to tell a row seen before from another with its id.

It ignores what saving a file again may change: column order, letter case, outer spaces, and the
spelling of numbers and of missing cells.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from demur.core.contract import Floats
from demur.features.cells import HUGE, Time, as_text, name_key, parse
from demur.features.dicts import flattened
from demur.features.frames import SPARSE, as_column
from demur.features.roles import spelled_out

Digests = NDArray[np.uint64]


def of_table(table: pa.Table) -> Digests:
    digests = np.zeros(len(table), np.uint64)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name == SPARSE:
            digests += of_rows([dict(pairs or ()) for pairs in column.to_pylist()])
        else:
            digests += _of_cells(np.uint64(_name_hash(name)), _column_values(column))
    return digests


def of_rows(rows: Sequence[Mapping[Any, Any]]) -> Digests:
    names: list[Any] = []
    cells: list[Any] = []
    for row in rows:
        names += row
        cells += row.values()
    try:
        values = np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
    except (struct.error, TypeError, ValueError):
        if dict in map(type, cells):
            return of_rows([flattened(row) for row in rows])
        values = np.array([cell if type(cell) is float else _value(cell) for cell in cells], float)
    alike = bool(rows) and names == list(rows[0]) * len(rows)
    hashes = [_name_hash(name) for name in (rows[0] if alike else names)]
    columns = np.tile(np.array(hashes, np.uint64), len(rows) if alike else 1)
    totals = np.cumsum(np.append(np.uint64(0), _of_cells(columns, values)))
    return np.diff(totals[np.cumsum([0, *map(len, rows)])])


def mix(bits: Any) -> Digests:
    """SplitMix64's finaliser, which makes sums of related inputs unrelated."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _of_cells(columns: Any, values: Floats) -> Digests:
    values = np.where(values == 0, 0.0, values)  # -0.0 has other bits.
    return np.where(np.abs(values) < HUGE, mix(values.view(np.uint64) ^ columns), np.uint64(0))


def _column_values(column: pa.ChunkedArray) -> Floats:
    if pa.types.is_dictionary(column.type):
        column = pa.chunked_array([as_column(column)])
    with suppress(pa.ArrowException):
        return column.cast(pa.float64()).to_numpy()
    with suppress(pa.ArrowException):
        distinct = column.combine_chunks().dictionary_encode(null_encoding="encode")
        values = np.array([_value(cell) for cell in distinct.dictionary.to_pylist()])
        return values[distinct.indices.to_numpy()]
    return np.array([_value(cell) for cell in column.to_pylist()], np.float64)


def _value(cell: Any) -> float:
    """A cell's number, NaN if it is missing, or else a number that stands for its text."""
    if type(cell) is int and -HUGE < cell < HUGE:
        return cell
    parsed = parse(cell)
    if isinstance(parsed, Time):  # Which keeps only the hour.
        parsed = "".join(filter(str.isdigit, as_text(cell) or ""))
    if isinstance(parsed, np.ndarray):
        parsed = spelled_out(parsed)
    if isinstance(parsed, str):
        return float(_hash(parsed))
    return math.nan if parsed is None else parsed


@lru_cache(maxsize=1 << 16, typed=True)
def _name_hash(name: Any) -> int:
    return _hash(name_key(name))


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace"))
