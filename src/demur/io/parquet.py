"""The Parquet reader, for one file or a folder of parts, and the Parquet writer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import pyarrow as pa

from demur.errors import InputError, first_few
from demur.io.arrow import table_stream
from demur.io.base import BATCH_CELLS, ReadOptions, TableStream, Writer

_BATCH_BYTES = 1 << 25  # Bounds a table of long texts or embeddings.
_SUFFIXES = (".parquet", ".parq", ".pq", "")  # Hive gives its parts none.


def read_parquet(file: BinaryIO, options: ReadOptions) -> TableStream:
    """Read one Parquet file."""
    parquet = _open(file)
    return table_stream(parquet.schema_arrow, _tables(parquet), parquet.metadata.num_rows)


def read_parquet_folder(folder: Path) -> TableStream:
    """Read a folder's parts in natural order. A Hive partition KEY=VALUE adds a text column."""
    parts = _parts(folder)
    schemas, rows = [], 0
    for part in parts:
        with _naming(part), _open(folder / part) as parquet:
            schemas.append(_with_partition(parquet.schema_arrow.empty_table(), part).schema)
            rows += parquet.metadata.num_rows
        if differing := {*schemas[0].names} ^ {*schemas[-1].names}:
            raise InputError(
                f"its parts {parts[0]} and {part} have different columns: only one has "
                + first_few([*map(repr, sorted(differing))])
            )
        del schemas[1:]

    def tables() -> Iterator[pa.Table]:
        for part in parts:
            with _naming(part), _open(folder / part) as parquet:
                for table in _tables(parquet):
                    yield _with_partition(table, part).select(schemas[0].names)

    return table_stream(schemas[0], tables(), rows)


def _open(file: BinaryIO | Path) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        file,
        buffer_size=1 << 16,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # Nanoseconds overflow after the year 2262.
    )


def _tables(parquet: Any) -> Iterator[pa.Table]:
    about = parquet.metadata
    size = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
    rows = min(
        BATCH_CELLS // max(about.num_columns, 8), _BATCH_BYTES * about.num_rows // (size + 1)
    )
    return map(pa.table, parquet.iter_batches(1 + rows, use_threads=False))


def _parts(folder: Path) -> list[Path]:
    from natsort import natsorted

    if (folder / "_delta_log").exists():
        raise InputError("it is a Delta table, whose parts may hold deleted rows. Export it first")
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    parts = [
        part
        for part in found
        if part.suffix.lower() in _SUFFIXES
        and not any(name.startswith(("_", ".")) and "=" not in name for name in part.parts)
    ]
    if not parts:
        raise InputError("it is a folder with no Parquet parts. Name a file")
    return natsorted(parts, key=lambda part: part.parts)


def _with_partition(table: pa.Table, part: Path) -> pa.Table:
    """Add the partition's columns as text. Arrow's datasets would read 007 and 7 as one key."""
    for folder in part.parts[:-1]:
        key, equals, value = map(unquote, folder.partition("="))
        if equals and key not in table.column_names:
            cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
    return table


@contextmanager
def _naming(part: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"its part {part} cannot be read: {error}") from None


class ParquetWriter(Writer):
    """Writes Parquet."""

    def _start(self, schema: pa.Schema) -> None:
        import pyarrow.parquet as pq

        stored = pa.schema((field.name, _stored(field.type)) for field in schema)
        self._parquet = pq.ParquetWriter(self.file, stored)

    def _append(self, table: pa.Table) -> None:
        self._parquet.write_table(table.cast(self._parquet.schema))

    def close(self) -> None:
        """Write the footer."""
        if self.started:
            self._parquet.close()


def _stored(kind: pa.DataType) -> pa.DataType:
    """A type that later tables fit too, though this one may know no label yet."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if pa.types.is_null(kind) else kind
