"""Converting arrays, lists and data frames to Arrow, without importing pandas or Polars."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from math import isnan
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from demur.errors import InputError
from demur.features.cells import as_text, is_numeric
from demur.features.dicts import SCALARS, flattened, parents, twice

SPARSE = "(other columns)"
"""A column of maps from name to cell. It holds the columns that too few rows have."""

STRUCT_PATH = b"struct_path"
"""Field metadata of a column that came from a struct: the JSON list of the names down to it."""

_SAME_IN_ARROW = ({float}, {int}, {bool}, {str})
_UNFIT = (pa.ArrowException, OverflowError, UnicodeError)  # Such as integers past 64 bits.


def as_table(rows: Any) -> pa.Table:
    """Any supported container of rows as a flat Arrow table.

    Nested objects become columns with dotted names. The columns of an array or of a list of lists
    are named x0, x1 and so on.
    """
    if isinstance(rows, pa.Table):
        return flat_table(rows)
    is_pandas = hasattr(rows, "iloc") and rows.ndim == 2  # Arrow's own import fails on mixed cells.
    if is_pandas or isinstance(rows, Mapping):
        return _table_of_columns([(str(name), _values(column)) for name, column in rows.items()])
    if hasattr(rows, "tocsr"):
        raise InputError("give a sparse matrix as one dict a row, or as a dense array")
    if hasattr(rows, "__arrow_c_stream__") and len(getattr(rows, "shape", (0, 0))) == 2:
        # Polars gives text as views, of which Arrow can neither filter nor take rows.
        table = flat_table(pa.table(rows))
        views = {pa.string_view(): pa.large_string()}
        return table.cast(pa.schema(f.with_type(views.get(f.type, f.type)) for f in table.schema))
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
    """One value a row, such as labels or ids, as an array. Mixed types all become text."""
    shape = getattr(values, "shape", ())
    if len(shape) > 1:
        if shape[1:] != (1,):
            raise InputError(f"expected one value a row, not shape {shape}")
        values = as_table(values).column(0)
    column = _array(_values(values))
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_nested(column.type):
        raise InputError(f"expected one value a row, not {column.type}")
    if pa.types.is_dictionary(column.type):
        return as_column(column.dictionary).take(column.indices)
    return column.cast(pa.string()) if is_text(column.type) else column


def is_text(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's string types."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number_list(kind: pa.DataType) -> bool:
    """Whether a type is a list of floats or integers."""
    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    return pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)


def has_maps(kind: pa.DataType) -> bool:
    """Whether a type is or holds a map, whose keys can differ from row to row."""
    return pa.types.is_map(kind) or (
        pa.types.is_struct(kind) and any(has_maps(field.type) for field in kind)
    )


def flat_table(table: pa.Table, dense: Sequence[str] = ()) -> pa.Table:
    """The table with the fields of structs and the keys of maps as columns with dotted names.

    The keys of maps come last, as in `table_of_dicts`, which takes `dense`.
    """
    if not any(map(_holds_objects, table.schema)):
        return table
    fields, columns, objects = [], [], {}
    for outer, whole in zip(table.schema, table.columns, strict=True):
        for field, cells in _leaves(outer, whole, [outer.name]):
            if _holds_objects(field):
                rows = cells.to_pylist(maps_as_pydicts="lossy")
                objects[field.name] = [row or None for row in rows]
            else:
                fields.append(field)
                columns.append(cells)
    return _with_objects(pa.table(columns, schema=pa.schema(fields)), objects, dense)


def without_columns(table: pa.Table, unwanted: Callable[[str], bool]) -> pa.Table:
    """The flat table less the columns whose name is `unwanted`, also those within SPARSE."""
    names = table.column_names
    table = table.select([at for at, name in enumerate(names) if not unwanted(name)])
    if SPARSE in table.column_names:
        cells = table[SPARSE].combine_chunks()
        if dropped := {*filter(unwanted, cells.keys.unique().to_pylist())}:
            rows = [[pair for pair in row if pair[0] not in dropped] for row in cells.to_pylist()]
            index = table.column_names.index(SPARSE)
            table = table.set_column(index, SPARSE, pa.array(rows, cells.type))
    return table


def null_objects(rows: Sequence[Mapping[Any, Any]], names: Iterable[Any]) -> set[str]:
    """Which names of flattened rows are no columns, but objects that are null in some rows."""
    objects = {parent for name in names for parent in parents(str(name))}.intersection(names)
    return {name for name in objects if all(row.get(name) is None for row in rows)}


def table_of_dicts(rows: Sequence[Mapping[Any, Any]], dense: Sequence[Any] = ()) -> pa.Table:
    """Rows as a flat table. If keys are many, the rare ones not in `dense` go in SPARSE."""
    rows = [flattened(row) for row in rows]
    counts = Counter(chain.from_iterable(rows))
    nulls = null_objects(rows, {*counts, *dense})
    common = (key for key in counts if len(counts) <= 32 or 4 * counts[key] >= len(rows))
    names = dict.fromkeys([*dense, *(key for key in common if key not in nulls)])
    columns = [(str(name), _array([row.get(name) for row in rows])) for name in names]
    placed = names.keys() | nulls
    if not names or not counts.keys() <= placed:
        rest = [[(str(k), as_text(v)) for k, v in row.items() if k not in placed] for row in rows]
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
    return pa.table([cells for _, cells in columns], names=[name for name, _ in columns])


def _table_of_columns(columns: list[tuple[str, Any]]) -> pa.Table:
    """Takes each column's `_values`."""
    arrays, objects = [], {}
    for name, cells in columns:
        if len(cells) != len(columns[0][1]):
            first, length = columns[0][0], len(columns[0][1])
            raise InputError(f"column {name!r} has {len(cells)} rows, {first!r} has {length}")
        kinds = {*map(type, cells)} - SCALARS if isinstance(cells, list) else ()
        if any(issubclass(kind, Mapping) for kind in kinds):
            objects[name] = [*map(_native, cells)]
        else:
            arrays.append((name, _array(cells)))
    return flat_table(_with_objects(_table(arrays), objects))


def _with_objects(
    table: pa.Table, objects: dict[str, list[Any]], dense: Sequence[str] = ()
) -> pa.Table:
    """The table, followed by the flattened columns of Python objects."""
    if not objects:
        return table
    rows = [
        {name: cell for name, cell in zip(objects, cells, strict=True) if cell is not None}
        for cells in zip(*objects.values(), strict=True)
    ]
    more = table_of_dicts(rows, [name for name in dense if name not in table.column_names])
    return pa.table(table.columns + more.columns, schema=pa.schema([*table.schema, *more.schema]))


def _holds_objects(field: pa.Field) -> bool:
    return pa.types.is_struct(field.type) or (pa.types.is_map(field.type) and field.name != SPARSE)


def _leaves(field: pa.Field, cells: Any, path: list[str]) -> Iterator[tuple[pa.Field, Any]]:
    """A column as it is, or the innermost fields of a struct."""
    if not (pa.types.is_struct(field.type) and field.type.num_fields):
        yield field, cells
        return
    for child, child_cells in zip(field.type, cells.flatten(), strict=True):
        names = [*path, child.name]
        inner = pa.field(".".join(names), child.type, metadata={STRUCT_PATH: json.dumps(names)})
        yield from _leaves(inner, child_cells, names)


def _values(column: Any) -> pa.Array | pa.ChunkedArray | list[Any]:
    """A column in Arrow if it has a type that Arrow takes as it is, or else as a list."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    kind = getattr(getattr(column, "dtype", None), "kind", None)
    if kind is None and hasattr(column, "__arrow_c_stream__"):
        return pa.chunked_array(column)
    if kind in ("b", "i", "u", "f") or (hasattr(column, "iloc") and column.dtype != object):
        with suppress(*_UNFIT):
            return pa.array(column)
    return _listed(column, "a column must be a sequence with one value a row")


def _array(values: Any) -> pa.Array | pa.ChunkedArray:
    """A column's `_values` in Arrow: in their own type if they share one, or else as text."""
    if not isinstance(values, list):
        return values
    if set(map(type, values)) - {NoneType} not in _SAME_IN_ARROW:
        values = [_native(value) for value in values]
    if set(map(type, values)) - {NoneType} in (*_SAME_IN_ARROW, {int, float}):
        with suppress(*_UNFIT):
            return pa.array(values)
    if set(map(type, values)) - {NoneType} in ({list}, {np.ndarray}):
        with suppress(*_UNFIT):
            if all(value is None or is_numeric(value) for value in values):
                lists = pa.array(values)  # Whole numbers stay integers, which long codes need.
                if is_number_list(lists.type):
                    return lists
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
