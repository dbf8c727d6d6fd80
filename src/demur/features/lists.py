"""Columns of lists of numbers. They are vectors, such as embeddings, or else bags of codes."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.contract import Floats
from demur.errors import InputError
from demur.features.cells import MAX_CELL, Cell, Vector, name_key, parse
from demur.features.columns import Parsed, parsed_cells
from demur.features.frames import is_number_list
from demur.features.roles import spelled_out
from demur.features.slots import MAX_VECTOR_SLOTS


def read(name: Any, role: str | None, items: Vector, lengths: dict[str, int]) -> Cell:
    """The list itself, or its text while the column has held whole numbers only.

    `lengths` has the length of each column's vectors, and gains that of a new column.
    """
    key = name_key(name)
    if key not in lengths:
        if role is None and not (items % 1 > 0).any():
            return parse(spelled_out(items))
        if len(items) + sum(lengths.values()) > MAX_VECTOR_SLOTS:
            raise InputError(f"a row's lists may hold {MAX_VECTOR_SLOTS:,} numbers in all")
        lengths[key] = len(items)
    if len(items) != lengths[key]:
        raise InputError(
            f"this list's length is {len(items):,}, and that of earlier ones {lengths[key]:,}: "
            "make them one length, or give the column the role text or ignore"
        )
    return items


def read_column(name: Any, role: str | None, column: Parsed, lengths: dict[str, int]) -> Parsed:
    """The same for each list in a column. `lengths` stays as it is."""
    if np.ndarray not in map(type, column.others):
        return column
    lengths, cells = dict(lengths), [column.others[code] for code in column.codes.tolist()]
    cells = [read(name, role, c, lengths) if type(c) is np.ndarray else c for c in cells]
    rest, numbers = parsed_cells(cells, np.arange(len(cells))), column.numbers.copy()
    numbers[column.rows] = rest.numbers
    return Parsed(numbers, column.rows[rest.rows], rest.codes, rest.others)


def stacked(column: Parsed) -> Floats:
    """A row of numbers for each cell, which is NaN if the cell is no vector."""
    cells = zip(column.rows.tolist(), column.codes.tolist(), strict=True)
    found = {row: c for row, code in cells if type(c := column.others[code]) is np.ndarray}
    vectors = np.array([*found.values()])
    numbers = np.full((len(column.numbers), vectors.shape[1]), np.nan)
    numbers[list(found)] = vectors
    return numbers


def may_be_refused(column: pa.ChunkedArray) -> bool:
    """Whether a column could hold a list, or a cell that is too long."""
    if column.type != pa.string():
        return is_number_list(column.type)
    if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL:
        return True
    bracketed = column.filter(pc.match_substring(column, "["))
    return any(type(parse(cell)) is np.ndarray for cell in bracketed.to_pylist())
