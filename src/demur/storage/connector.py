"""The interface to a database engine, and the reading and writing of checksummed records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from itertools import repeat
from typing import Any, TypeVar

from msgspec.msgpack import encode
from msgspec.structs import astuple
from xxhash import xxh32_intdigest

from demur.errors import StorageError
from demur.storage.records import DECISION_FIELDS, FORMAT, StoredRecord, StoredRow

R = TypeVar("R", bound=StoredRecord)

MAX_PARAMETERS = 900
"""In one statement. SQLite's oldest limit is 999."""

_PAGE = 20_000  # Records read at a time.


def damaged(name: object, cause: object) -> StorageError:
    """The error for a state whose contents are not what demur wrote."""
    return StorageError(f"{name} is damaged, or is not a demur state ({cause})")


def check_format(name: object, version: int) -> None:
    """Refuse a state that a later release wrote."""
    if version > FORMAT:
        raise StorageError(
            f"{name} is a state of format {version}, and this demur reads formats up "
            f"to {FORMAT}. Upgrade demur to open it"
        )


class StateInUse(StorageError):
    """Another program is writing to the state."""

    @classmethod
    def of(cls, name: object) -> "StateInUse":
        return cls(f"{name} is in use by another demur. Try again when it ends")


class Connector(ABC):
    """A connection to the database that holds one state. Each engine has a subclass.

    Statements are in the SQL that SQLite and PostgreSQL share, with `?` for parameters. Failures
    are raised as `StorageError`.
    """

    name: str
    """What messages call the state."""
    page_rows = 8192
    """How many rows a reader of the whole record takes at a time."""
    before_query: Callable[[], None] | None = None
    """What `execute` and `execute_many` call first. It may delay them, or refuse them."""

    @abstractmethod
    def execute(self, sql: str, *values: Any) -> list[Any]:
        """Run a statement, and give its rows as tuples."""

    @abstractmethod
    def execute_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        """Run a statement once for each sequence of parameters."""

    @abstractmethod
    def upsert(self, table: str, columns: dict[str, Any], count: int) -> None:
        """Insert `count` lines, replacing those with the same primary key.

        Each column is a list, or else one value for all lines.
        """

    @abstractmethod
    def begin(self, write: bool, wait: bool = True) -> None:
        """Start a transaction. Without `wait`, raise `StateInUse` at once if it would block."""

    @abstractmethod
    def commit(self) -> None:
        """Make the transaction durable. It does not call `before_query`."""

    @abstractmethod
    def rollback(self) -> None:
        """Abandon the transaction, if there is one."""

    @abstractmethod
    def scrub(self, meanwhile: Callable[[], Any] | None = None) -> str | None:
        """Erase what deleted lines have left on disk. Gives a sentence if any of that remains.

        `meanwhile` is called every few milliseconds, and may write in transactions of its own.
        """

    @abstractmethod
    def close(self) -> None:
        """End the connection."""

    @contextmanager
    def together(self) -> Iterator[None]:
        """A block that only writes records, once to each table. They may be sent at its end."""
        yield

    @contextmanager
    def committing(self, thread: Executor) -> Iterator[Future[None]]:
        """Commit in another thread, while the block goes on in a new writing transaction.

        The block's first statement waits for the commit. If that fails, so does every statement,
        and so does the block.
        """
        commit = thread.submit(self.commit)

        def begin_next() -> None:
            commit.result()
            self.before_query = None
            try:
                self.begin(write=True)
            except BaseException:
                self.before_query = begin_next
                raise

        self.before_query = begin_next
        try:
            yield commit
            if self.before_query is begin_next:
                begin_next()
        finally:
            self.before_query = None
            commit.exception()  # A rollback must not overtake it.

    def value(self, sql: str, *values: Any) -> Any:
        """The first cell of a query's result, or None."""
        found = self.execute(sql, *values)
        return found[0][0] if found else None

    def column(self, sql: str, *values: Any) -> list[Any]:
        """The result of a query for one column."""
        return [cell for (cell,) in self.execute(sql, *values)]

    def select(self, kind: type[R], clause: str = "", *values: Any) -> list[R]:
        """The records that a clause selects, each verified against its checksum."""
        return self._verified(kind, self.execute(_selection(kind, clause), *values))

    def execute_in(self, sql: str, among: Sequence[Any], *more: Any) -> list[Any]:
        """`execute` for a statement that has `IN ({})` before its other parameters.

        An ORDER BY holds only among the lines that match one value.
        """
        lines = []
        for start in range(0, len(among), MAX_PARAMETERS):
            some = among[start : start + MAX_PARAMETERS]
            lines += self.execute(sql.format(",".join("?" * len(some))), *some, *more)
        return lines

    def select_in(self, kind: type[R], clause: str, among: Sequence[Any], *more: Any) -> list[R]:
        """`select` for a clause of `execute_in`."""
        if not among:
            return []
        return self._verified(kind, self.execute_in(_selection(kind, clause), among, *more))

    def pages(
        self, kind: type[R], condition: str = "TRUE", *values: Any, after: int = -1
    ) -> Iterator[list[R]]:
        """The records after an event, in order. The table may be changed between two pages."""
        clause = f"WHERE event > ? AND ({condition}) ORDER BY event LIMIT {_PAGE}"
        while records := self.select(kind, clause, after, *values):
            after = records[-1].event  # type: ignore[attr-defined]
            yield records

    def put(self, records: Sequence[StoredRecord]) -> None:
        """Insert records of one type, replacing those with the same primary key."""
        if records:
            kind, columns = type(records[0]), map(list, zip(*map(astuple, records), strict=True))
            self._write(kind, dict(zip(kind.__struct_fields__, columns, strict=True)), records)

    def put_columns(self, kind: type[StoredRecord], /, **columns: Any) -> None:
        """`put` from a list for each field, or one value for all records. The rest are NULL."""
        count = max(len(cells) for cells in columns.values() if type(cells) is list)
        fields: Any = map(columns.get, kind.__struct_fields__)
        lists = (cells if type(cells) is list else repeat(cells, count) for cells in fields)
        self._write(kind, columns, zip(*lists, strict=True))

    def _verified(self, kind: type[R], lines: list[Any]) -> list[R]:
        records = [kind(*cells[1:]) for cells in lines]
        if _checksums(records) != [cells[0] for cells in lines]:
            raise damaged(self.name, f"a checksum in its {kind.table} is wrong")
        return records

    def _write(self, kind: type[StoredRecord], columns: dict[str, Any], lines: Any) -> None:
        checksums, table = _checksums(lines), kind.table
        if kind is StoredRow:
            decisions = {name: columns.pop(name) for name in DECISION_FIELDS & columns.keys()}
            decisions["event"], table = columns["event"], "inputs"
            self.upsert("decision_history", decisions, len(checksums))
        self.upsert(table, columns | {"checksum": checksums}, len(checksums))


def _selection(kind: type[StoredRecord], clause: str) -> str:
    """The query for the checksums and the fields of some records."""
    return f"SELECT checksum, {', '.join(kind.__struct_fields__)} FROM {kind.table} {clause}"


def _checksums(lines: Iterable[Any]) -> list[int]:
    return list(map(xxh32_intdigest, map(encode, lines)))
