"""The Arrow IPC (Feather) reader, and the type conversions that it shares with Parquet's."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import MAX_NESTING, InputError, nested_too_deeply
from demur.features.frames import SPARSE, flat_table, has_maps
from demur.io.base import BATCH_CELLS, BATCH_ROWS, ReadOptions, TableStream

STREAM_SIGNATURE = b"\xff\xff\xff\xff"

_CONTROL = r"[\x00-\x08\x0e-\x1f]"
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


def read_arrow(file: BinaryIO, options: ReadOptions) -> TableStream:
    """Read an Arrow IPC file or stream."""
    how = pa.ipc.IpcReadOptions(use_threads=False)
    if file.peek(4).startswith(STREAM_SIGNATURE):  # type: ignore[attr-defined]
        reader = batches = pa.ipc.open_stream(file, options=how)
    else:
        reader = pa.ipc.open_file(file, options=how)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    size = 1 + BATCH_CELLS // max(len(reader.schema), 8)

    def tables() -> Iterator[pa.Table]:
        for batch in batches:
            batch.validate(full=True)  # Nothing else checks its offsets before they are followed.
            yield from (pa.table(batch.slice(at, size)) for at in range(0, len(batch), size))

    return table_stream(reader.schema, tables(), None)


def table_stream(schema: pa.Schema, tables: Iterator[pa.Table], rows: int | None) -> TableStream:
    """The tables in plain types, with structs and maps flattened as JSON objects are."""
    for field in schema:
        if _depth(field.type) >= MAX_NESTING:
            raise InputError(f"in column {field.name!r}, {nested_too_deeply()}")
    # pandas stores an unnamed index under such a name.
    kept = [i for i, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    empty = schema.empty_table().select(kept)
    tables = (_plain_table(table.select(kept)) for table in tables)
    if not any(map(has_maps, empty.schema.types)):
        return TableStream(_names(flat_table(empty)), map(flat_table, tables), rows)
    pieces = (t.slice(at, BATCH_ROWS) for t in tables for at in range(0, len(t), BATCH_ROWS))
    first = flat_table(next(pieces, empty))
    names = _names(first)
    rest = (flat_table(piece, names) for piece in pieces)
    return TableStream(names, chain([first], rest), rows, open_ended=True)


def _names(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name != SPARSE]


def _depth(kind: pa.DataType) -> int:
    return max((1 + _depth(kind.field(index).type) for index in range(kind.num_fields)), default=0)


def _plain_table(table: pa.Table) -> pa.Table:
    columns = []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        try:
            cells.validate(full=True)
            columns.append(_plain(cells.combine_chunks()))
        except pa.ArrowException as error:
            raise InputError(f"column {name!r} cannot be read: {error}") from None
    return pa.table(columns, table.column_names)


def _plain(cells: pa.Array) -> pa.Array:
    """The same cells, in a type that Arrow's kernels take and that Python needs no pandas for."""
    kind = cells.type
    if kind == pa.uuid():
        return pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(cells.storage)
    if pa.types.is_dictionary(kind):
        return _plain(cells.dictionary).take(cells.indices)
    if pa.types.is_run_end_encoded(kind):
        return _plain(pc.run_end_decode(cells))
    if kind in _BINARY or pa.types.is_fixed_size_binary(kind):
        return _bytes_as_text(cells)
    if pa.types.is_struct(kind) and kind.num_fields:
        names = [field.name for field in kind]
        return pa.StructArray.from_arrays(
            [*map(_plain, cells.flatten())], names, mask=cells.is_null()
        )
    plain = _plain_type(kind)
    return cells if plain == kind else cells.cast(plain, safe=False)


def _plain_type(kind: Any) -> pa.DataType:
    """Python's times stop at microseconds, and few kernels take views of text."""
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        item = _plain_type(kind.value_type)
        return kind if item == kind.value_type else pa.large_list(item)
    return {
        pa.duration("ns"): pa.duration("us"),
        pa.time64("ns"): pa.time64("us"),
        pa.string_view(): pa.large_string(),
    }.get(kind, kind)


def _bytes_as_text(cells: pa.Array) -> pa.Array:
    """Older writers store text as bytes. Other bytes, such as hashed ids, become hexadecimal."""
    with suppress(pa.ArrowInvalid):
        texts = cells.cast(pa.string())
        if not pc.any(pc.match_substring_regex(texts, _CONTROL)).as_py():
            return texts

    def text(cell: bytes) -> str:
        with suppress(UnicodeError):
            if not re.search(_CONTROL, decoded := cell.decode()):
                return decoded
        return cell.hex()

    return pa.array([None if c is None else text(c) for c in cells.to_pylist()], pa.string())
