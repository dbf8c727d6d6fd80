"""The connector for PostgreSQL, where a state is the tables of one schema.

The writer's lock is an advisory lock of the very session that writes. So whoever has lost the lock
has lost that session too, and cannot commit after a successor, however long it was paused.
"""

import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import chain, count
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format, TransactionStatus
from psycopg.types.array import ListBinaryDumper
from psycopg.types.numeric import Int8BinaryDumper
from xxhash import xxh32_intdigest

from demur.errors import InputError, StorageError
from demur.storage.addresses import split_parameter
from demur.storage.connector import Connector, StateInUse, check_format
from demur.storage.records import FORMAT
from demur.storage.sqlite import SqliteConnector
from demur.storage.tables import copy_tables, schema_script, tables
from demur.storage.watched_connection import WatchedConnection

DEFAULT_SCHEMA = "demur"
WRITER_LOCK = int.from_bytes(b"demr")
"""The first half of the key of a writer's advisory lock. The second is `lock_number`."""

_TYPES = {"INTEGER": "bigint", "REAL": "float8", "BLOB": "bytea", "TEXT": 'text COLLATE "C"'}
# It marks the schema as a state, and its one line says which server leads.
_STATE_TABLE = f"""
    CREATE TABLE demur_state (
        format integer NOT NULL, term bigint NOT NULL, pid integer, url text, beat_at timestamptz
    );
    INSERT INTO demur_state (format, term) VALUES ({FORMAT}, 0);
"""
_CONNECTION_DEFAULTS = {  # A database that has become unreachable is given up within seconds.
    "application_name": "demur",
    "connect_timeout": "5",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "5000",
}
_SESSION = {
    # Every query is written to walk an index. A table may grow a thousandfold within a transaction,
    # and by its old statistics the planner would read it whole for each look-up.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    "random_page_cost": "1",
    # The database frees the lock of a writer whose machine has vanished.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}
# A plan that was kept from when a table was empty may read a whole index for each page.
_BEGIN_READING = (
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL plan_cache_mode = force_custom_plan"
)
_POLL_SECONDS = 0.001
_TOO_LONG = ("54000", "25P02")  # An index's limit, and any later statement of that transaction.
_ESCAPE = "\uffff"  # Not a character. PostgreSQL's text cannot hold NUL, so this stands in.
_KEPT_BYTES = (
    "The rows are gone from every table, but PostgreSQL keeps old bytes in its files, its "
    "write-ahead log, its replicas and its backups until it overwrites them."
)


class _TextDumper(Dumper):
    format, oid = Format.BINARY, psycopg.postgres.types["text"].oid

    def dump(self, text: str) -> bytes:
        return text.replace(_ESCAPE, _ESCAPE + "1").replace("\0", _ESCAPE + "0").encode()


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Any) -> str:
        text = str(data, "utf-8")
        if _ESCAPE in text:
            return text.replace(_ESCAPE + "0", "\0").replace(_ESCAPE + "1", _ESCAPE)
        return text


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(str, _TextDumper)
_ADAPTERS.register_dumper(int, Int8BinaryDumper)
_ADAPTERS.register_dumper(bool, Int8BinaryDumper)
_ADAPTERS.register_dumper(list, ListBinaryDumper)
_ADAPTERS.register_loader("text", _TextLoader)


class PostgresConnector(Connector):
    """A connection to one schema of a PostgreSQL database.

    `address` has no password: `secrets` has them. A broken connection is made again when a reading
    transaction begins, and then holds no lock.
    """

    _connection: WatchedConnection
    _process: int
    _gathered: list[tuple[str, Iterable[Any]]] | None = None  # Within `together`.

    def __init__(self, address: str, secrets: dict[str, str]) -> None:
        self.name, self._secrets = address, secrets
        address, schema = split_parameter(address, "schema")
        self._schema = DEFAULT_SCHEMA if schema is None else schema
        if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", self._schema):
            raise InputError(
                f"the schema of {self.name} takes 1 to 63 small letters, digits and underscores, "
                "and cannot start with a digit or pg_"
            )
        self.lock_number = xxh32_intdigest(self._schema.encode()) >> 1
        try:
            given = conninfo_to_dict(address)
        except psycopg.Error as error:
            raise InputError(f"{self.name} is not a PostgreSQL address: {_cause(error)}") from None
        self._parameters: Any = _CONNECTION_DEFAULTS | given | secrets | {"client_encoding": "utf8"}
        self._connect()

    @property
    def holds_lock(self) -> bool:
        """Whether this session has the writer's lock, as far as it has been told."""
        return self.has_lock and not self._connection.closed

    @property
    def own_address(self) -> str:
        """This machine's address on the network that leads to the database."""
        with socket.socket(fileno=os.dup(self._connection.fileno())) as copy:
            name = copy.getsockname()
        return name[0] if isinstance(name, tuple) else "127.0.0.1"

    def lock(self) -> bool:
        """Take the writer's lock, unless another session has it."""
        query = "SELECT pg_try_advisory_lock(?::integer, ?::integer)"
        self.has_lock = self.value(query, WRITER_LOCK, self.lock_number)
        return self.has_lock

    def unlock(self) -> None:
        """Give up every lock. Closing would free them a moment too late for a next command."""
        self.has_lock = False
        with suppress(InputError):  # A broken session has none.
            self.rollback()
            self.execute("SELECT pg_advisory_unlock_all()")

    def has_state(self) -> bool:
        """Whether the schema holds a state. One of a later format is refused."""
        query = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'demur_state'"
        if not self.value(query, self._schema):
            return False
        check_format(self.name, self.value("SELECT format FROM demur_state"))
        return True

    def replace_with(self, source: Connector) -> None:
        """Make this state a copy of another, in one transaction."""
        self.begin(write=True)
        try:
            if self.has_state():
                self._script("".join(f"DELETE FROM {name};" for name in tables()))
            else:
                if not self.value("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                    self._script(f'CREATE SCHEMA "{self._schema}"')
                self._script(_schema_script() + _STATE_TABLE)
            copy_tables(source, self)
            self.commit()
        finally:
            self.rollback()

    def drop_state(self) -> None:
        """Drop the state's tables and views, and nothing else in its schema."""
        views = ", ".join(re.findall(r"CREATE VIEW (\w+)", schema_script()))
        self._script(f"DROP VIEW {views}; DROP TABLE demur_state, {', '.join(tables())}")

    def execute(self, sql: str, *values: Any) -> list[Any]:
        if self.before_query:
            self.before_query()
        # SQLite reads NaN as NULL, whereas PostgreSQL would hold it greater than any number.
        parameters = [None if value != value else value for value in values]
        with self._reported():
            cursor = self._cursor.execute(_translated(sql), parameters)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def execute_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        if self.before_query:
            self.before_query()
        with self._reported():
            self._cursor.executemany(_translated(sql), parameters)

    def execute_in(self, sql: str, among: Sequence[Any], *more: Any) -> list[Any]:
        if sql.startswith("SELECT"):
            # To match a long list, the planner may read the whole of a table that has no
            # statistics. So each value is looked up by itself, and OFFSET makes the planner do so.
            one = sql.replace("IN ({})", "= wanted.value")
            sql = f"SELECT found.* FROM unnest(?) AS wanted (value), LATERAL ({one} OFFSET 0) found"
        distinct = list(dict.fromkeys(among))
        return self.execute(sql.replace("IN ({})", "= ANY (?)"), distinct, *more) if among else []

    def upsert(self, table: str, columns: dict[str, Any], count: int) -> None:
        # One statement takes all the lines, as an array for each column whose values differ.
        values = {}
        for name, cells in columns.items():
            is_shared = type(cells) is list and cells.count(cells[0]) == count
            if (value := cells[0] if is_shared else cells) is not None:
                values[name] = value
        arrays = tuple(name for name, value in values.items() if type(value) is list)
        statement = _upsert(table, tuple(values), arrays)
        if self._gathered is None:
            self.execute(statement, *values.values())
        else:
            self._gathered.append((statement, values.values()))

    @contextmanager
    def together(self) -> Iterator[None]:
        # One statement in place of several saves their round trips, which are most of their cost.
        gathered = self._gathered = []
        try:
            yield
        finally:
            self._gathered = None
        if gathered:
            statements, values = zip(*gathered, strict=True)
            parts = (f"part{index} AS ({sql})" for index, sql in enumerate(statements))
            self.execute(f"WITH {', '.join(parts)} SELECT", *chain(*values))

    def begin(self, write: bool, wait: bool = True) -> None:
        if write:
            if not self.holds_lock:
                raise StorageError(f"cannot write {self.name}: the connection to it was lost")
            self._script("BEGIN")
            return
        try:
            self._script(_BEGIN_READING)
        except StorageError:
            self._connection.close()
            self._connect()
            self._script(_BEGIN_READING)

    def commit(self) -> None:
        self._script("COMMIT")

    def rollback(self) -> None:
        if self._connection.info.transaction_status != TransactionStatus.IDLE:
            with suppress(InputError):  # A transaction ends with its connection.
                self._script("ROLLBACK")

    def scrub(self, meanwhile: Callable[[], Any] | None = None) -> str | None:
        # Truncating a table would lock it against the writer.
        statement = f"VACUUM (TRUNCATE false) {', '.join(tables())}"
        other = PostgresConnector(self.name, self._secrets)
        with closing(other), ThreadPoolExecutor(1) as thread:
            vacuuming = thread.submit(other._script, statement)
            while meanwhile and wait([vacuuming], _POLL_SECONDS).not_done:
                meanwhile()
            vacuuming.result()
        return _KEPT_BYTES

    def close(self) -> None:
        if os.getpid() == self._process:  # A forked child must not end its parent's session.
            if self.holds_lock:
                self.unlock()
            self._connection.close()
            self._is_closed = True

    def __reduce__(self) -> tuple[Any, ...]:
        return SqliteConnector.copy_of(self).__reduce__()

    def _connect(self) -> None:
        self.has_lock, self._is_closed, self._process = False, False, os.getpid()
        try:
            self._connection = WatchedConnection.open(context=_ADAPTERS, **self._parameters)
        except psycopg.Error as error:
            raise StorageError(f"cannot reach {self.name}: {_cause(error)}") from None
        self._cursor = psycopg.RawCursor(self._connection)
        self._cursor.format = Format.BINARY
        settings = _SESSION | {"search_path": f'"{self._schema}"'}
        self._script("".join(f"SET {name} = {value};" for name, value in settings.items()))
        if self.value("SHOW synchronous_commit") == "off":  # A reply says that it is on disk.
            self._script("SET synchronous_commit = on")

    def _script(self, statements: str) -> None:
        with self._reported():
            self._connection.execute(statements, prepare=False)

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if self._is_closed:
                raise InputError(f"{self.name} has been closed. Open it again") from None
            if error.sqlstate in _TOO_LONG:
                raise InputError(
                    "PostgreSQL cannot index an id or key of over 2,600 bytes"
                ) from None
            if isinstance(error, psycopg.errors.LockNotAvailable):
                raise StateInUse.of(self.name) from None
            raise StorageError(f"cannot use {self.name}: {_cause(error)}") from None


def _cause(error: psycopg.Error) -> str:
    """An error's first line. The details that follow it may quote a row."""
    return " ".join((error.diag.message_primary or str(error)).partition("\n")[0].split())


def _schema_script() -> str:
    script = re.sub("--.*", "", schema_script())
    # SQLite numbers these lines by itself, and ends each index with the table's primary key.
    script = script.replace("line INTEGER", "line INTEGER GENERATED BY DEFAULT AS IDENTITY")
    script = re.sub(r"ON (labels|actions|verdicts) \(row\)", r"ON \1 (row, event)", script)
    return re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda name: _TYPES[name[0]], script)


@lru_cache(maxsize=512)
def _translated(sql: str) -> str:
    """A statement with numbered parameters, and with SQLite's LIKE, which ignores case."""
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).replace(" LIKE ", " ILIKE ")


@lru_cache(maxsize=256)
def _upsert(name: str, given: tuple[str, ...], arrays: tuple[str, ...]) -> str:
    table = tables()[name]
    cells = ", ".join("unnest(?)" if column in arrays else "?" for column in given)
    others = (column for column in table.types if column not in table.key)
    return (
        f"INSERT INTO {name} ({', '.join(given)}) SELECT {cells} "
        f"ON CONFLICT ({', '.join(table.key)}) "
        f"DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in others)}"
    )
