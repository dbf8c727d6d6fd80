"""Arrays, lists and data frames as Arrow tables, without importing pandas or Polars."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from math import isnan
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from demur.errors import InputError
from demur.features.cells import as_text, is_numeric
from demur.features.dicts import flattened, twice

SPARSE = "(other columns)"
"""A column of maps from name to cell. It holds the columns that too few rows have."""

_SAME_IN_ARROW = ({float}, {int}, {bool}, {str})
_UNFIT = (pa.ArrowException, OverflowError, UnicodeError)  # Such as integers past 64 bits.


def as_table(rows: Any) -> pa.Table:
    """The columns of an array or a list of lists are named x0, x1 and so on."""
    if isinstance(rows, pa.Table):
        return rows
    if hasattr(rows, "iloc") and rows.ndim == 2:  # pandas: Arrow's own import fails on mixed cells.
        return _table([(str(name), _cells(column)) for name, column in rows.items()])
    if isinstance(rows, Mapping):
        return _table([(str(name), _cells(column)) for name, column in rows.items()])
    if hasattr(rows, "tocsr"):
        raise InputError("give a sparse matrix as one dict a row, or as a dense array")
    if hasattr(rows, "__arrow_c_stream__") and len(getattr(rows, "shape", (0, 0))) == 2:
        table = pa.table(rows)
        return table.cast(pa.schema(f.with_type(_without_views(f.type)) for f in table.schema))
    if not hasattr(rows, "__array__"):
        rows = _listed(rows, "rows must be an array, a data frame, or a list of dicts or lists")
        if all(isinstance(row, Mapping) for row in rows):
            return table_of_dicts(rows)
        for index, row in enumerate(rows):
            if not isinstance(row, list | tuple | np.ndarray):
                raise InputError(f"row {index + 1} is {row!r}: rows must be all lists or all dicts")
            if len(row) != len(rows[0]):
                raise InputError(f"row {index + 1} has {len(row)} cells, row 1 has {len(rows[0])}")
        return as_table({f"x{index}": cells for index, cells in enumerate(zip(*rows, strict=True))})
    array = np.asanyarray(rows)
    if array.dtype.names:
        return as_table({name: array[name] for name in array.dtype.names})
    if array.ndim == 1 and array.dtype == object:
        return as_table(array.tolist())
    if array.ndim != 2:
        raise InputError(f"rows must have two dimensions, rows by columns, not shape {array.shape}")
    if not array.shape[1]:
        return table_of_dicts([{}] * len(array))
    columns = np.asarray(array).T if isinstance(array, np.matrix) else array.T
    return as_table({f"x{index}": cells for index, cells in enumerate(columns)})


def as_column(values: Any) -> pa.Array:
    """One value a row, such as labels or ids. Values of mixed types all become text."""
    shape = getattr(values, "shape", ())
    if len(shape) > 1:
        if shape[1:] != (1,):
            raise InputError(f"expected one value a row, not shape {shape}")
        values = as_table(values).column(0)
    column = _cells(values)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_nested(column.type):
        raise InputError(f"expected one value a row, not {column.type}")
    if pa.types.is_dictionary(column.type):
        return as_column(column.dictionary).take(column.indices)
    return column.cast(pa.string()) if is_text(column.type) else column


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number_list(kind: pa.DataType) -> bool:
    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    return pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)


def table_of_dicts(rows: Sequence[Mapping[Any, Any]], dense: Sequence[Any] = ()) -> pa.Table:
    """Keys become columns, but if they are many, rare ones not named `dense` go in SPARSE."""
    rows = [flattened(row) for row in rows]
    counts = Counter(chain.from_iterable(rows))
    common = (key for key in counts if len(counts) <= 32 or 4 * counts[key] >= len(rows))
    names = dict.fromkeys([*dense, *common])
    columns = [(str(name), _cells([row.get(name) for row in rows])) for name in names]
    if not names or not all(row.keys() <= names.keys() for row in rows):
        rest = [[(str(k), as_text(v)) for k, v in row.items() if k not in names] for row in rows]
        columns.append((SPARSE, pa.array(rest, pa.map_(pa.string(), pa.string()))))
    return _table(columns)


def dicts_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    """The rows of a table, with the cells of its SPARSE column among the others."""
    names = table.column_names
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise twice(name, name)
    for batch in table.to_batches(max_chunksize=256):
        for row in batch.to_pylist():
            row.update(row.pop(SPARSE, None) or ())
            yield row


def _table(columns: list[tuple[str, pa.Array]]) -> pa.Table:
    for name, cells in columns:
        if len(cells) != len(columns[0][1]):
            first, length = columns[0][0], len(columns[0][1])
            raise InputError(f"column {name!r} has {len(cells)} rows, {first!r} has {length}")
    return pa.table([cells for _, cells in columns], names=[name for name, _ in columns])


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars gives text as views, of which Arrow can neither filter nor take rows."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    return pa.large_string() if kind == pa.string_view() else kind


def _cells(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    if kind is None and hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    if kind in ("b", "i", "u", "f") or (hasattr(values, "iloc") and values.dtype != object):
        with suppress(*_UNFIT):
            return pa.array(values)
    values = _listed(values, "a column must be a sequence with one value a row")
    if set(map(type, values)) - {NoneType} not in _SAME_IN_ARROW:
        values = [_native(value) for value in values]
    if set(map(type, values)) - {NoneType} in (*_SAME_IN_ARROW, {int, float}):
        with suppress(*_UNFIT):
            return pa.array(values)
    if set(map(type, values)) - {NoneType} in ({list}, {np.ndarray}):
        with suppress(*_UNFIT):
            if all(value is None or is_numeric(value) for value in values):
                return pa.array(values, pa.list_(pa.float64()))
    texts = map(as_text, values)
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def _native(value: Any) -> Any:
    """NumPy's scalars as Python's, and the gaps of pandas as None."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    gap = (
        isnan(value) if isinstance(value, float) else type(value).__name__ in ("NAType", "NaTType")
    )
    return None if gap else value


def _listed(values: Any, expectation: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{expectation}, not {type(values).__name__}")
    return list(values)
