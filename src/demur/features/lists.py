"""Columns of lists of numbers. They are vectors, such as embeddings, or else bags of codes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.features.cells import MAX_CELL, Cell, Vector, parse, spelled_out
from demur.features.frames import is_number_list
from demur.features.slots import MAX_SHORT_VECTOR, MAX_VECTOR_SLOTS

# Lists are of no fixed length if more than this share differ in length from the one before.
_MAX_CHANGES = 0.1
_MAX_COLUMNS = 4096  # An open vocabulary of keys must not grow the state without end.


class ListStats(NamedTuple):
    """The lengths of a column's lists so far."""

    width: int = 0  # The length of its vectors, or 0 if it has had none.
    last: int = 0  # The length of the latest list.
    lists: int = 0
    changes: int = 0  # How many lists differed in length from the one before.


def read_list(key: str, role: str | None, items: Vector, stats: dict[str, ListStats]) -> Cell:
    """The list itself if it is one of its column's vectors, or else its bag of codes.

    A column holds vectors from its first list with a fraction, while its lists keep one length.
    This counts the list in `stats`, which has each column's by `name_key`.
    """
    width, last, lists, changes = stats.get(key, ListStats(last=len(items)))
    has_fraction = bool((items % 1 > 0).any())
    is_regular = changes <= _MAX_CHANGES * lists
    if not width and (role or (has_fraction and is_regular and len(items) == last)):
        if len(items) + sum(column.width for column in stats.values()) > MAX_VECTOR_SLOTS:
            raise InputError(f"a row's lists may hold {MAX_VECTOR_SLOTS:,} numbers in all")
        width = len(items)
    # An embedding of the wrong size is from another model, and would mean nothing as codes.
    is_embedding = has_fraction and min(width, len(items)) > MAX_SHORT_VECTOR
    if len(items) != width and (role or is_embedding):
        raise InputError(
            f"this list's length is {len(items):,}, and that of earlier ones {width:,}: "
            "make them one length, or give the column the role text or ignore"
        )
    if width or key in stats or len(stats) < _MAX_COLUMNS:
        stats[key] = ListStats(width, len(items), lists + 1, changes + (len(items) != last))
    return items if len(items) == width and (role or is_regular) else as_bag(items)


def as_bag(items: Vector) -> Cell:
    """A list as words, or as a number if it has one item."""
    return items.item() if len(items) == 1 else spelled_out(items)


def may_be_refused(column: pa.ChunkedArray) -> bool:
    """Whether a column could hold a list, or a cell that is too long."""
    if column.type != pa.string():
        return is_number_list(column.type)
    if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL:
        return True
    bracketed = column.filter(pc.match_substring_regex(column, r"\["))
    return any(type(parse(cell)) is np.ndarray for cell in bracketed.to_pylist())
