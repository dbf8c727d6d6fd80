"""Rewriting a SQLite file's tables a few lines at a time, so that no deleted byte stays in it.

`secure_delete` zeroes deleted lines and freed pages. But where SQLite has moved a line to another
page, the old page may keep a copy in its unused space. VACUUM removes those, and blocks all writes
for as long as it takes. Here each table is copied to fresh pages while triggers keep the copy up to
date, as in Percona's pt-online-schema-change. The old table is then emptied, which zeroes it.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

from demur.storage.connector import Connector
from demur.storage.tables import tables

_PREFIX = "rebuilding_"  # Of the tables and triggers that exist only meanwhile.
_MARK, _NEW, _OLD = (_PREFIX + name for name in ("mark", "new", "old"))
_SUFFIX = "_rebuilt"  # An index cannot be renamed, so each rebuilding adds this or removes it.
_STEP_SECONDS = 0.003


def is_unfinished(db: Connector) -> bool:
    """Whether a process was killed in the middle of `rebuild`."""
    return bool(db.value("SELECT 1 FROM sqlite_master WHERE name = ?", _MARK))


def drop_leftovers(db: Connector) -> None:
    """Drop all that exists only during `rebuild`. The state's own tables are whole without it."""
    _drop_triggers(db)
    for table in _NEW, _OLD, _MARK:
        db.execute(f"DROP TABLE IF EXISTS {table}")


def rebuild(db: Connector, meanwhile: Callable[[], Any]) -> None:
    """Rebuild every table in short transactions. `meanwhile` may write between any two."""
    try:
        db.begin(write=True)
        for _ in _steps(db):
            db.commit()
            meanwhile()
            db.begin(write=True)
        db.commit()
    finally:
        db.rollback()


def _steps(db: Connector) -> Iterator[None]:
    drop_leftovers(db)
    db.execute(f"CREATE TABLE {_MARK} (unused)")
    for table in tables():
        _create_copy(db, table)
        yield from _fill_copy(db, table)
        _swap(db, table)
        yield from _drop_old(db)
    db.execute(f"DROP TABLE {_MARK}")


class _Step:
    """How many lines to take at a time. It follows the clock, since a line may have any size."""

    def __init__(self, db: Connector) -> None:
        self._db, self.lines = db, 1

    def execute(self, sql: str, *values: int) -> None:
        started = time.perf_counter()
        self._db.execute(sql, *values)
        is_quick = time.perf_counter() - started < _STEP_SECONDS
        self.lines = 2 * self.lines if is_quick else max(self.lines // 2, 1)


def _create_copy(db: Connector, table: str) -> None:
    """Make an empty twin of a table, with its indexes, that gets every later write to it."""
    query = "SELECT type, name, sql FROM sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL"
    definitions = db.execute(query, table)
    for sql in (sql for kind, _, sql in definitions if kind == "table"):
        db.execute(f"CREATE TABLE {_NEW} {sql[sql.index('(') :]}")
    for name, sql in ((name, sql) for kind, name, sql in definitions if kind == "index"):
        twin = name.removesuffix(_SUFFIX) if name.endswith(_SUFFIX) else name + _SUFFIX
        kind = "UNIQUE INDEX" if sql.startswith("CREATE UNIQUE") else "INDEX"
        db.execute(f'CREATE {kind} "{twin}" ON {_NEW} {sql[sql.index("(") :]}')
    copy = _copying(table, "rowid = new.rowid")
    delete = f"DELETE FROM {_NEW} WHERE rowid = old.rowid"
    for event, body in ("insert", copy), ("update", f"{delete}; {copy}"), ("delete", delete):
        db.execute(f"CREATE TRIGGER {_PREFIX}{event} AFTER {event} ON {table} BEGIN {body}; END")


def _copying(table: str, condition: str) -> str:
    columns = ", ".join(["rowid", *tables()[table].types])
    return (
        f"INSERT OR REPLACE INTO {_NEW} ({columns}) SELECT {columns} FROM {table} WHERE {condition}"
    )


def _fill_copy(db: Connector, table: str) -> Iterator[None]:
    step, done, last = _Step(db), -1, db.value(f"SELECT max(rowid) FROM {table}")
    page = f"SELECT rowid FROM {table} WHERE rowid > ? AND rowid <= ? ORDER BY rowid LIMIT ?"
    while (end := db.value(f"SELECT max(rowid) FROM ({page})", done, last, step.lines)) is not None:
        step.execute(_copying(table, "rowid > ? AND rowid <= ?"), done, end)
        done = end
        yield


def _swap(db: Connector, table: str) -> None:
    _drop_triggers(db)
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
    users_triggers = db.execute(query, table)
    db.execute("PRAGMA legacy_alter_table = ON")  # Otherwise the views would follow the old table.
    db.execute(f"ALTER TABLE {table} RENAME TO {_OLD}")
    db.execute(f"ALTER TABLE {_NEW} RENAME TO {table}")
    for name, sql in users_triggers:
        db.execute(f'DROP TRIGGER "{name}"')
        db.execute(sql)


def _drop_old(db: Connector) -> Iterator[None]:
    step, first = _Step(db), f"SELECT rowid FROM {_OLD} ORDER BY rowid LIMIT ?"
    while db.execute(first, 1):
        step.execute(f"DELETE FROM {_OLD} WHERE rowid IN ({first})", step.lines)
        yield
    db.execute(f"DROP TABLE {_OLD}")


def _drop_triggers(db: Connector) -> None:
    for event in "insert", "update", "delete":
        db.execute(f"DROP TRIGGER IF EXISTS {_PREFIX}{event}")
