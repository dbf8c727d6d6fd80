"""The connector for SQLite: a state's file, or the temporary database of a model that has none."""

import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from types import NoneType
from typing import Any, Self
from weakref import WeakSet

from demur.core.atomic import atomic
from demur.errors import InputError, StorageError
from demur.storage import rebuilding
from demur.storage.connector import MAX_PARAMETERS, Connector, R, StateInUse, check_format, damaged
from demur.storage.records import FORMAT, RECORD_TYPES
from demur.storage.tables import copy_tables, schema_script

Place = str | os.PathLike[str]

_APPLICATION = int.from_bytes(b"demr")
_OLDEST_SQLITE = (3, 25)  # It brought window functions.
_CHECKED_WHOLE = 8 << 20  # A larger file is checked as it is read, so that opening stays quick.
_LOG_BYTES = 8 << 20  # The write-ahead log is cut back to this after a large transaction.
_TEMPORARY_CACHE = 64 << 20  # A temporary database moves to disk when it outgrows this.
_BUSY_MILLISECONDS = 5000
_POLL_SECONDS = 0.002
_EMPTY_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"  # Its value says whether a reader prevented that.
_LINES_PER_STATEMENT = (128, 32, 8, 1)  # Few sizes, so that the statements stay prepared.
_SCANNED = 2000  # Lines read at a time.
_UNWRITABLE = ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "NOMEM", "TOOBIG")
_HELD_BY_READER = (
    "Another program is reading the state, so the old bytes stay in its files until all have "
    "closed it."
)


class SqliteConnector(Connector):
    """A connection to a SQLite database."""

    def __init__(self, connection: sqlite3.Connection, name: str, path: Path | None) -> None:
        self._connection, self.name = connection, name
        self.path = path
        """None for a temporary database."""
        self.execute("PRAGMA secure_delete = ON")

    @classmethod
    def new(cls, name: str = "the model") -> Self:
        """An empty temporary database with the current schema."""
        connector = cls.temporary(name)
        marks = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {FORMAT};"
        connector._connection.executescript(marks + schema_script())
        return connector

    @classmethod
    def open(cls, path: Place, write: bool, check: bool = True) -> Self:
        """Connect to a state's file. A reader starts in a transaction, and sees no later commit.

        With `check` it looks for damage, and a writer finishes any `scrub` that was cut short.
        """
        target = Path(path).resolve()
        is_shareable = write or os.access(target.parent, os.W_OK) or _log_of(target).exists()
        with _reported(str(path)):
            if is_shareable:
                connector = cls(_connect(target.as_uri() + "?mode=rw"), str(path), target)
            elif (copy := cls._private_copy(target, str(path))) is None:
                return cls.open(path, write, check)
            else:
                connector = copy
        try:
            connector.execute("PRAGMA synchronous = FULL" if write else "PRAGMA query_only = ON")
            connector.begin(write=False)
            connector._check(target.stat().st_size, check)
            if write:
                connector.commit()
                connector.execute("PRAGMA journal_mode = WAL")  # A backup may have lost it.
                connector.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
                connector.execute("PRAGMA cache_size = -32000")
                if check and rebuilding.is_unfinished(connector):
                    connector.scrub()
        except BaseException:
            connector.close()
            raise
        return connector

    @property
    def format(self) -> int:
        """The version of the state's format."""
        return self.value("PRAGMA user_version")

    @classmethod
    def copy_of(cls, source: Connector) -> Self:
        """A temporary database with the same contents as a state of either engine."""
        if isinstance(source, SqliteConnector):
            copy = cls.temporary(source.name)
            with _reported(source.name):
                source._connection.backup(copy._connection)
        else:
            copy = cls.new(source.name)
            copy.begin(write=True)
            copy_tables(source, copy)
            copy.commit()
        return copy

    def save(self, path: Place, private: bool, before_replace: Callable[[], None]) -> None:
        """Write the database to a file, atomically. If `private`, only its owner may read it."""
        target = Path(path).resolve()
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise InputError(f"cannot write {path}: a state must be an ordinary file")

        def prepare() -> None:
            before_replace()
            # A log left by a killed writer would be applied to the new file.
            if _log_of(target).exists() and target.exists():
                with closing(_connect(target.as_uri())) as old:
                    old.execute(_EMPTY_LOG)
                if _log_of(target).exists():
                    raise StateInUse.of(path)
            _log_of(target).unlink(missing_ok=True)

        with _reported(str(path)), atomic(path, prepare) as temporary:
            if private:
                temporary.chmod(0o600)
            with closing(_connect(temporary.as_uri())) as file:
                file.execute("PRAGMA journal_mode = OFF")  # Nobody else knows of it yet.
                self._connection.backup(file)
                file.execute("PRAGMA journal_mode = WAL")

    def scan(self, kind: type[R]) -> Iterator[list[R]]:
        """All records of a table, a page at a time, for a migration."""
        for start in range(-1, self.value(f"SELECT max(rowid) FROM {kind.table}") or 0, _SCANNED):
            yield self.select(kind, "WHERE rowid > ? AND rowid <= ?", start, start + _SCANNED)

    def execute(self, sql: str, *values: Any) -> list[Any]:
        if self.before_query:
            self.before_query()
        try:
            return self._connection.execute(sql, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise _failure(self.name, error) from None

    def execute_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        if self.before_query:
            self.before_query()
        with _reported(self.name):
            self._connection.executemany(sql, parameters)

    def upsert(self, table: str, columns: dict[str, Any], count: int) -> None:
        self.insert("REPLACE", table, columns, count)

    def insert(self, on_conflict: str, table: str, columns: dict[str, Any], count: int) -> None:
        """`upsert`, or with `on_conflict` IGNORE an insert that leaves existing lines alone."""
        # Binding a value costs as much as storing it. So a value that all lines share is bound
        # once, columns of NULLs are left out, and each statement takes many lines.
        shared, varying = {}, {}
        for name, cells in columns.items():
            if type(cells) is list and (cells[0] != cells[-1] or cells.count(cells[0]) < count):
                varying[name] = _quick_to_bind(cells)
            elif (cell := cells[0] if type(cells) is list else cells) is not None:
                shared[name] = cell
        values, width = list(chain.from_iterable(zip(*varying.values(), strict=True))), len(varying)
        start = 0
        for lines in _LINES_PER_STATEMENT:
            stop = count - (count - start) % lines
            if start < stop and lines * width <= MAX_PARAMETERS:
                parameters = (
                    [*shared.values(), *values[line * width : (line + lines) * width]]
                    for line in range(start, stop, lines)
                )
                statement = _insert(on_conflict, table, (*shared,), (*varying,), lines)
                self.execute_many(statement, parameters)
                start = stop

    def begin(self, write: bool, wait: bool = True) -> None:
        statement = "BEGIN IMMEDIATE" if write else "BEGIN"
        if wait:
            self.execute(statement)
        else:
            self._without_waiting(statement)

    def commit(self) -> None:
        with _reported(self.name):
            self._connection.execute("COMMIT")

    def rollback(self) -> None:
        if self._connection.in_transaction:
            self.execute("ROLLBACK")

    def scrub(self, meanwhile: Callable[[], Any] | None = None) -> str | None:
        if meanwhile:
            rebuilding.rebuild(self, meanwhile)
        else:
            rebuilding.drop_leftovers(self)
            self.execute("VACUUM")
        # SQLite's own waiting for readers would keep the write lock all the while.
        deadline = time.monotonic() + _BUSY_MILLISECONDS / 1000
        while self.path and self._without_waiting(_EMPTY_LOG):
            if time.monotonic() > deadline:
                return _HELD_BY_READER
            time.sleep(_POLL_SECONDS)
            if meanwhile:
                meanwhile()
        return None

    def close(self) -> None:
        _temporaries.discard(self)
        self._connection.close()

    def __reduce__(self) -> tuple[Any, ...]:
        with _reported(self.name):
            return self._deserialised, (self.name, self._connection.serialize())

    @classmethod
    def temporary(cls, name: str) -> Self:
        """A database without tables: in memory, and beyond its cache in a file with no name."""
        connector = cls(_connect(""), name, None)
        connector.execute(f"PRAGMA cache_size = {-_TEMPORARY_CACHE // 1024}")
        connector.execute("PRAGMA journal_mode = MEMORY")
        _temporaries.add(connector)
        return connector

    @classmethod
    def _deserialised(cls, name: str, data: bytes) -> Self:
        with closing(_connect(":memory:")) as source:
            source.deserialize(data[:18] + b"\1\1" + data[20:])  # These bytes would ask for a log.
            return cls.copy_of(cls(source, name, None))

    @classmethod
    def _private_copy(cls, target: Path, name: str) -> Self | None:
        """A copy of a file in a read-only folder, or None if a writer changed it meanwhile.

        SQLite's locks need a file beside the database. Without them, another user's commit could
        be seen half done.
        """
        before = target.stat().st_mtime_ns
        with closing(_connect(target.as_uri() + "?immutable=1")) as source:
            copy = cls.copy_of(cls(source, name, None))
        if target.stat().st_mtime_ns == before and not _log_of(target).exists():
            return copy
        copy.close()
        return None

    def _without_waiting(self, statement: str) -> Any:
        """The value of a statement that gives up at once if another connection is in its way."""
        self.execute("PRAGMA busy_timeout = 0")
        try:
            return self.value(statement)
        finally:
            self.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    def _check(self, size: int, contents: bool) -> None:
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise StorageError(f"{self.name} is a SQLite file, but not a demur state")
        check_format(self.name, self.format)
        if size % self.value("PRAGMA page_size"):
            raise damaged(self.name, "it is cut short")
        if contents and size <= _CHECKED_WHOLE:
            if (fault := self.value("PRAGMA integrity_check(1)")) != "ok":
                raise damaged(self.name, " ".join(str(fault).split()))
            for kind in RECORD_TYPES if self.format == FORMAT else ():
                self.select(kind)


_temporaries = WeakSet[SqliteConnector]()
_copies_for_child: dict[SqliteConnector, sqlite3.Connection] = {}


def _copy_before_fork() -> None:
    """A forked child must not share the file of a temporary database, so it gets a copy."""
    for connector in list(_temporaries):
        pages, size = (connector.value(f"PRAGMA {name}") for name in ("page_count", "page_size"))
        if 2 * pages * size > _TEMPORARY_CACHE:
            copy = _copies_for_child[connector] = _connect(":memory:")
            if connector._connection.in_transaction:
                copy.close()
            else:
                connector._connection.backup(copy)


def _adopt_copies() -> None:
    for connector, copy in _copies_for_child.items():
        connector._connection = copy
    _copies_for_child.clear()


with suppress(AttributeError):  # Windows does not fork.
    os.register_at_fork(
        before=_copy_before_fork,
        after_in_parent=_copies_for_child.clear,
        after_in_child=_adopt_copies,
    )


def _quick_to_bind(cells: list[Any]) -> list[Any]:
    """Values that SQLite stores the same. For None and bytes, `sqlite3` would seek an adapter."""
    kinds = {*map(type, cells)}
    if kinds == {bytes}:
        return list(map(bytearray, cells))
    return [math.nan if cell is None else cell for cell in cells] if NoneType in kinds else cells


@lru_cache(maxsize=128)
def _insert(
    on_conflict: str, table: str, shared: tuple[str, ...], varying: tuple[str, ...], lines: int
) -> str:
    places = [f"?{number}" for number in range(1, len(shared) + 1)] + ["?"] * len(varying)
    values = ", ".join([f"({', '.join(places)})"] * lines)
    return f"INSERT OR {on_conflict} INTO {table} ({', '.join(shared + varying)}) VALUES {values}"


def _connect(address: str) -> sqlite3.Connection:
    """Transactions are explicit, and callers keep threads apart."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed = ".".join(map(str, _OLDEST_SQLITE))
        raise StorageError(f"demur needs SQLite {needed}, but Python has {sqlite3.sqlite_version}")
    timeout = _BUSY_MILLISECONDS / 1000
    return sqlite3.connect(
        address, timeout, uri=True, isolation_level=None, check_same_thread=False
    )


def _log_of(path: Path) -> Path:
    return path.with_name(path.name + "-wal")


@contextmanager
def _reported(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _failure(name, error) from None


def _failure(name: str, error: Exception) -> InputError:
    code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    if code.startswith(("BUSY", "LOCKED")):
        return StateInUse.of(name)
    if code.startswith(_UNWRITABLE):
        return StorageError(f"cannot write {name}: {error}")
    if isinstance(error, sqlite3.ProgrammingError) and "closed" in str(error):
        return InputError(f"{name} has been closed. Open it again")
    return damaged(name, error)
