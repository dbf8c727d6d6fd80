"""Serialising ids, labels, options and cells as the text that a state stores."""

import json
from collections.abc import Container, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from demur.features.cells import as_text
from demur.features.decimals import with_decimal_points
from demur.features.dicts import SCALARS, flattened, is_within
from demur.features.frames import SPARSE, dicts_of, flat_table, is_text

_ENCODER = msgspec.json.Encoder()
_encode = _ENCODER.encode


def valid(text: str) -> str:
    """The text with lone surrogates escaped, since SQLite and JSON refuse them."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def id_text(id: Any) -> str:
    """An id as the text by which it is compared, or "" if there is none.

    7, 7.0 and "7" are one id, and "007" is another.
    """
    if type(id) is int:
        return f"{id}"
    if type(id) is not str:
        id = "" if id is None or (isinstance(id, float) and id != id) else as_text(id)
    return valid(id.strip())


def id_texts(ids: Sequence[Any]) -> list[str]:
    """`id_text` for each id. A list of plain strings or of integers takes no Python call."""
    kinds = {*map(type, ids)}
    if kinds == {int}:
        return list(map(str, ids))
    return list(map(str.strip if kinds == {str} and "".join(ids).isascii() else id_text, ids))


@lru_cache(maxsize=4096, typed=True)
def label_text(name: Any) -> str | None:
    """A label as stored text, or None for no label."""
    return None if name is None else valid(as_text(name) or "")


def to_json(value: Any) -> str:
    """Options or a manifest as JSON. A value of a type that JSON lacks becomes its text."""
    return json.dumps(value, default=_listed)


def cells_of_row(row: Mapping[Any, Any], unstored: Container[str], is_plain: bool = False) -> str:
    """A row as a flat JSON object, which gives the same features as the row.

    `unstored` has the `name_key` of each column to leave out, or of an object to leave out whole.
    A row that `is_plain` is known to hold only scalars, which saves checking their types.
    """
    if unstored or not (is_plain or SCALARS.issuperset(map(type, row.values()))):
        row = {
            str(name): cell if type(cell) in SCALARS else _plain(cell)
            for name, cell in flattened(row).items()
            if not (unstored and is_within(name, unstored))
        }
    try:
        return _encode(row).decode()
    except (TypeError, UnicodeError):  # NumPy's numbers, a name that is no text, or a surrogate.
        return _encode({valid(str(name)): _plain(cell) for name, cell in row.items()}).decode()


def cells_of_table(table: pa.Table, unstored: Container[str]) -> list[str]:
    """`cells_of_row` for each row of a table."""
    table = with_decimal_points(flat_table(table))
    names = table.column_names
    kept = [index for index, name in enumerate(names) if not is_within(name, unstored)]
    sparse = SPARSE in names
    if sparse or not (kept and len(table)) or not (kind := _row_type(*(names[i] for i in kept))):
        return [cells_of_row(row, unstored) for row in dicts_of(table)] or ["{}"] * len(table)
    rows = map(kind, *(_plain_column(table.column(index)) for index in kept))
    return _ENCODER.encode_lines(rows).decode().split("\n")[:-1]


@lru_cache(maxsize=16)
def _row_type(*names: str) -> Any:
    """A msgspec struct for rows, which encodes faster than a dict. None if a name is unfit."""
    fields = {f"column{index}": name for index, name in enumerate(names)}
    try:
        return msgspec.defstruct("Row", fields, rename=fields, gc=False)
    except ValueError:
        return None


def cells_from(text: str) -> dict[str, Any]:
    """The row that `cells_of_row` serialised."""
    return msgspec.json.decode(text)


def _plain_column(column: pa.ChunkedArray) -> list[Any]:
    kind = column.type
    numeric = pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not column.null_count)
    if numeric or is_text(kind):
        return column.to_numpy().tolist()
    return list(map(_plain, column.to_pylist()))


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.generic | np.ndarray) and cell.dtype.kind in "biufUO":
        cell = cell.tolist()
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, dict):  # Within a list.
        return {valid(str(name)): _plain(item) for name, item in cell.items()}
    if isinstance(cell, str):  # As the encoder reads it.
        return cell.encode(errors="replace").decode()
    return cell if type(cell) in SCALARS else _plain(as_text(cell))


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
