"""The tables of schema.sql, and copying them whole from one database to another."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from demur.storage.connector import Connector
from demur.storage.records import RECORD_TYPES, StoredRow

_PAGE = 2000  # Lines read at a time.


class Table(NamedTuple):
    """A table's name, its columns with their types in SQLite, and its primary key."""

    name: str
    types: dict[str, str]
    key: tuple[str, ...]


def schema_script() -> str:
    """The statements that create a state's tables, in SQLite's dialect."""
    return files("demur.storage").joinpath("schema.sql").read_text("utf-8")


@cache
def tables() -> dict[str, Table]:
    """Every table, by name."""
    found = {}
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(schema_script())
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            query = "SELECT name, type, pk FROM pragma_table_info(?) ORDER BY pk, cid"
            columns = database.execute(query, [name]).fetchall()
            key = tuple(column for column, _, place in columns if place)
            found[name] = Table(name, {column: kind for column, kind, _ in columns}, key)
    return found


def copy_tables(source: Connector, target: Connector) -> None:
    """Copy every line into a database whose tables are empty."""
    for table in tables().values():
        for clause, values in _pages(source, table):
            lines = source.execute(
                f"SELECT {', '.join(table.types)} FROM {table.name} {clause}", *values
            )
            if lines:
                columns = dict(zip(table.types, map(list, zip(*lines, strict=True)), strict=True))
                columns.pop("line", None)  # The target numbers these itself, in the same order.
                target.upsert(table.name, columns, len(lines))


def verify_checksums(source: Connector) -> None:
    """Read every record, so that a damaged one raises its error."""
    for kind in RECORD_TYPES:
        for clause, values in _pages(
            source, tables()["inputs" if kind is StoredRow else kind.table]
        ):
            source.select(kind, clause, *values)


def _pages(source: Connector, table: Table) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """The clauses that select a table a page at a time, each with its parameters."""
    key, where, after = ", ".join(table.key), "", ()
    while True:
        yield f"{where} ORDER BY {key} LIMIT {_PAGE}", after
        last = f"SELECT {key} FROM {table.name} {where} ORDER BY {key} LIMIT 1 OFFSET {_PAGE - 1}"
        if not (found := source.execute(last, *after)):
            return
        where, after = f"WHERE ({key}) > ({', '.join('?' * len(table.key))})", found[0]
