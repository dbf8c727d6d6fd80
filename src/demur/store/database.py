"""A state's SQLite database, in a file or in memory. Every line is checked against its checksum."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from importlib.resources import files
from itertools import chain, repeat
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from msgspec.msgpack import encode
from msgspec.structs import astuple
from xxhash import xxh32_intdigest

from demur.core.atomic import atomic
from demur.errors import InputError, StorageError
from demur.store.lines import TABLES, Line

VERSION = 2
MAGIC = b"SQLite format 3\0"

L = TypeVar("L", bound=Line)
Place = str | PathLike[str]

_APPLICATION = int.from_bytes(b"demr")
_CHECKED_WHOLE = 8 << 20  # A larger file is checked as it is read, so that opening stays quick.
_PAGE = 20_000  # Lines read at a time.
_VARIABLES = 900  # Within SQLite's oldest limit.
_UNWRITABLE = ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "NOMEM", "TOOBIG")


def damaged(path: object, cause: object) -> StorageError:
    return StorageError(f"{path} is damaged, or is not a demur state ({cause})")


def in_use(path: object) -> StorageError:
    return StorageError(f"{path} is in use by another demur. Try again when it ends")


class Database:
    def __init__(self, connection: sqlite3.Connection, name: str, path: Path | None) -> None:
        self.connection, self.name = connection, name
        self.path = path
        """None in memory."""
        self.execute("PRAGMA secure_delete = ON")

    @classmethod
    def new(cls, name: str = "the model") -> "Database":
        database = cls(_connect(":memory:"), name, None)
        database.connection.executescript(_schema())
        return database

    @classmethod
    def open(cls, path: Place, write: bool, is_checked: bool = False) -> "Database":
        """A reader sees the file as it is now, whatever a writer does meanwhile.

        `is_checked` says that another connection has just checked it.
        """
        target = Path(path).resolve()
        # SQLite needs to write beside a file to share it. Where nobody can, nobody is writing.
        frozen = not (write or os.access(target.parent, os.W_OK) or _log_of(target).exists())
        with _reported(str(path)):
            uri = target.as_uri() + ("?immutable=1" if frozen else "?mode=rw")
            database = cls(_connect(uri), str(path), target)
        try:
            database.execute("PRAGMA synchronous = FULL" if write else "PRAGMA query_only = ON")
            database.execute("BEGIN")
            database._check(whole=not is_checked and target.stat().st_size <= _CHECKED_WHOLE)
            if write:
                database.execute("COMMIT")
                database.execute("PRAGMA journal_mode = WAL")  # A backup may have lost it.
                database.execute("PRAGMA cache_size = -32000")
        except BaseException:
            database.close()
            raise
        return database

    def copy(self) -> "Database":
        """In memory."""
        memory = _connect(":memory:")
        with _reported(self.name):
            self.connection.backup(memory)
        return Database(memory, self.name, None)

    def save(self, path: Place) -> None:
        """Write a file atomically. A new one is private, since it holds rows as they came."""
        target = Path(path).resolve()
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise InputError(f"cannot write {path}: a state must be an ordinary file")
        is_new = not target.exists()
        with atomic(path) as temporary, _reported(str(path)):
            if is_new:
                temporary.chmod(0o600)
            with closing(_connect(temporary.as_uri())) as file:
                file.execute("PRAGMA journal_mode = OFF")  # Nobody else knows of it yet.
                self.connection.backup(file)
                file.execute("PRAGMA journal_mode = WAL")
            # A log left by a killed writer would be applied to the new file.
            if _log_of(target).exists() and not is_new:
                with closing(_connect(target.as_uri())) as old:
                    old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                if _log_of(target).exists():
                    raise in_use(path)
            _log_of(target).unlink(missing_ok=True)

    def close(self) -> None:
        self.connection.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _deserialised, (self.name, self.copy().connection.serialize())

    def execute(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self.connection.execute(sql, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise _failure(self.name, error) from None

    def execute_many(self, sql: str, lines: Iterable[Sequence[Any]]) -> None:
        with _reported(self.name):
            self.connection.executemany(sql, lines)

    def value(self, sql: str, *values: Any) -> Any:
        """The first cell of a query's result, or None."""
        found = self.execute(sql, *values)
        return found[0][0] if found else None

    def select(self, kind: type[L], clause: str = "", *values: Any) -> list[L]:
        columns = ", ".join(kind.__struct_fields__)
        found = self.execute(f"SELECT checksum, {columns} FROM {kind.table} {clause}", *values)
        lines = [kind(*cells[1:]) for cells in found]
        if list(_checksums(lines)) != [cells[0] for cells in found]:
            raise damaged(self.name, f"a checksum in its {kind.table} is wrong")
        return lines

    def select_among(self, kind: type[L], clause: str, among: Sequence[Any], *more: Any) -> list[L]:
        """`clause` has {} where the list goes, before the places for `more`."""
        lines = []
        for start in range(0, len(among), _VARIABLES):
            some = among[start : start + _VARIABLES]
            lines += self.select(kind, clause.format(",".join("?" * len(some))), *some, *more)
        return lines

    def pages(
        self, kind: type[L], condition: str = "1", *values: Any, after: int = -1
    ) -> Iterator[list[L]]:
        """The lines after an event, in order. The table may be changed between two pages."""
        clause = f"WHERE event > ? AND ({condition}) ORDER BY event LIMIT {_PAGE}"
        while lines := self.select(kind, clause, after, *values):
            after = lines[-1].event  # type: ignore[attr-defined]
            yield lines

    def put(self, lines: Sequence[Line]) -> None:
        """Add lines of one kind, or replace those with the same primary key."""
        if lines:
            columns = map(list, zip(*map(astuple, lines), strict=True))
            kind = type(lines[0])
            self.put_columns(kind, **dict(zip(kind.__struct_fields__, columns, strict=True)))

    def put_columns(self, kind: type[Line], /, **columns: Any) -> None:
        """The same from a list for each field, or one value for all lines. The rest are NULL."""
        count = max(len(cells) for cells in columns.values() if type(cells) is list)
        full: list[Any] = [columns.get(name) for name in kind.__struct_fields__]
        lines = zip(*(c if type(c) is list else repeat(c, count) for c in full), strict=True)
        checksums = list(_checksums(lines))
        # Binding a value costs as much as storing it, and None far more. So a value that all lines
        # share is bound once, NULLs are left out, and each statement takes many lines.
        shared, varying = {}, {"checksum": checksums}
        for name, cells in columns.items():
            if type(cells) is list and (cells[0] != cells[-1] or cells.count(cells[0]) < count):
                varying[name] = cells
            elif (cell := cells[0] if type(cells) is list else cells) is not None:
                shared[name] = cell
        values, width = list(chain.from_iterable(zip(*varying.values(), strict=True))), len(varying)
        step = width * (_VARIABLES // width if count >= _VARIABLES else 1)
        whole = len(values) - len(values) % step
        for size, start, stop in (step, 0, whole), (width, whole, len(values)):
            if start < stop:
                self.execute_many(
                    _insertion(kind.table, tuple(shared), tuple(varying), size // width),
                    (
                        [*shared.values(), *values[at : at + size]]
                        for at in range(start, stop, size)
                    ),
                )

    def scrub(self) -> bool:
        """Leave no trace of deleted lines. False if a reader keeps some in the log for now."""
        self.execute("VACUUM")
        return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def _check(self, whole: bool) -> None:
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise StorageError(f"{self.name} is a SQLite file, but not a demur state")
        if (version := self.value("PRAGMA user_version")) > VERSION:
            raise StorageError(
                f"{self.name} is a state of format {version}, and this demur reads formats up to "
                f"{VERSION}. Upgrade demur to open it"
            )
        if version != VERSION:
            raise damaged(self.name, f"there is no SQLite format {version}")
        assert self.path is not None
        if self.path.stat().st_size % self.value("PRAGMA page_size"):
            raise damaged(self.name, "it is cut short")
        if whole:
            if (fault := self.value("PRAGMA integrity_check(1)")) != "ok":
                raise damaged(self.name, " ".join(str(fault).split()))
            for kind in TABLES:
                self.select(kind)


@lru_cache(maxsize=64)
def _insertion(table: str, shared: tuple[str, ...], varying: tuple[str, ...], lines: int) -> str:
    places = [f"?{number}" for number in range(1, len(shared) + 1)] + ["?"] * len(varying)
    values = ", ".join([f"({', '.join(places)})"] * lines)
    return f"INSERT OR REPLACE INTO {table} ({', '.join(shared + varying)}) VALUES {values}"


def _connect(address: str) -> sqlite3.Connection:
    """Transactions are explicit, and the model's lock keeps threads apart."""
    return sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)


def _schema() -> str:
    marks = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION};"
    return marks + files("demur.store").joinpath("schema.sql").read_text("utf-8")


def _deserialised(name: str, data: bytes) -> Database:
    with closing(_connect(":memory:")) as source:
        source.deserialize(data[:18] + b"\1\1" + data[20:])  # Bytes that would ask for a log file.
        return Database(source, name, None).copy()


def _log_of(path: Path) -> Path:
    return path.with_name(path.name + "-wal")


def _checksums(lines: Iterable[Any]) -> Iterator[int]:
    return map(xxh32_intdigest, map(encode, lines))


@contextmanager
def _reported(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _failure(name, error) from None


def _failure(name: str, error: Exception) -> InputError:
    code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    if code.startswith(("BUSY", "LOCKED")):
        return in_use(name)
    if code.startswith(_UNWRITABLE):
        return StorageError(f"cannot write {name}: {error}")
    if isinstance(error, sqlite3.ProgrammingError) and "closed" in str(error):
        return InputError(f"{name} has been closed. Open it again")
    return damaged(name, error)
