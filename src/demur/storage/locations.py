"""Where a state is kept: in a SQLite file, or in a schema of a PostgreSQL database."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demur.core.extras import require_extra
from demur.errors import InputError
from demur.storage import files
from demur.storage.addresses import is_address, split_secrets
from demur.storage.connector import Connector, StateInUse, damaged
from demur.storage.documents import Documents
from demur.storage.records import FORMAT
from demur.storage.sqlite import Place, SqliteConnector

if TYPE_CHECKING:
    from demur.storage.postgres import PostgresConnector

Version = tuple[Any, ...]
"""What changes whenever a state is written."""


class Location(ABC):
    """The place of a state, which may not exist yet."""

    name: str
    """What messages call it. It has no password."""
    identity: Hashable
    """The same for two spellings of one file's path."""

    @abstractmethod
    def exists(self) -> bool:
        """Whether anything is there."""

    @abstractmethod
    def format(self) -> int:
        """The version of the state's format."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[Any]:
        """Keep other writers out. The lock ends with the process, however that ends."""

    @abstractmethod
    def connect(self, write: bool, check: bool = True) -> Connector:
        """A connection. A reader's starts in a transaction, and a writer's needs `locked`."""

    @abstractmethod
    def replace(
        self, source: Connector, before: Callable[[], Any] = tuple, private: bool = False
    ) -> None:
        """Store a copy of a state here, atomically. `before` may raise an error to prevent it."""

    @abstractmethod
    def is_served(self) -> bool:
        """Whether the writer's lock is held by a server, which takes commands' changes."""

    @abstractmethod
    def connect_to_mailbox(self) -> Connector:
        """A connection that needs no lock, on which each statement is committed by itself."""

    @abstractmethod
    def delete(self) -> None:
        """Delete the state."""

    def is_same(self, other: "Location") -> bool:
        """Whether two locations are one."""
        return self.identity == other.identity

    def version(self) -> Version | None:
        """The state's version, or None if there is no state."""
        if not self.exists():
            return None
        with closing(self.connect(write=False, check=False)) as connector:
            header = Documents(connector).get("header") or {}
            return header.get("event"), header.get("commits")


def locate(place: Place | Location) -> Location:
    """The location that a path or a `postgresql://` address names."""
    if isinstance(place, Location):
        return place
    return PostgresLocation(str(place)) if is_address(place) else FileLocation(place)


class FileLocation(Location):
    """A SQLite file, or the zip file of format 1."""

    def __init__(self, path: Place) -> None:
        if os.fspath(path).startswith(("postgresql:/", "postgres:/", "postgresql+")):
            raise InputError("give a database's address as text that starts with postgresql://")
        self.path, self.name = path, str(path)
        self.identity: Path = Path(path).resolve()

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def format(self) -> int:
        if not files.is_sqlite(self.path):
            return 1
        with closing(SqliteConnector.open(self.path, write=False, check=False)) as connector:
            if connector.format < 2:
                raise damaged(self.name, f"there is no SQLite format {connector.format}")
            return connector.format

    def locked(self) -> AbstractContextManager[Any]:
        return files.locked(self.path)

    def connect(self, write: bool, check: bool = True) -> Connector:
        return SqliteConnector.open(self.path, write, check)

    def replace(
        self, source: Connector, before: Callable[[], Any] = tuple, private: bool = False
    ) -> None:
        """A new file is private, since it holds rows as they came.

        So is one that replaces a state of format 1, which held none. Otherwise the permissions
        stay, unless it is to be `private`.
        """
        try:
            private = private or not files.is_sqlite(self.path)
        except InputError:
            private = True
        with ExitStack() as stack:
            if not isinstance(source, SqliteConnector):
                source = stack.enter_context(closing(SqliteConnector.copy_of(source)))
            source.save(self.path, private, before)

    def marked_as_served(self) -> AbstractContextManager[Any]:
        """Make `is_served` true. The caller holds the writer's lock."""
        return files.marked_as_served(self.path)

    def is_served(self) -> bool:
        return files.is_served(self.path)

    def connect_to_mailbox(self) -> Connector:
        return self.connect(write=True, check=False)

    def delete(self) -> None:
        self.identity.unlink(missing_ok=True)

    def is_same(self, other: Location) -> bool:
        if not (isinstance(other, FileLocation) and self.identity.exists()):
            return False
        return other.identity.exists() and self.identity.samefile(other.identity)

    def version(self) -> Version | None:
        if not Path(self.path).exists():
            return None
        if not files.is_sqlite(self.path):
            return (Path(self.path).stat().st_mtime_ns,)
        return super().version()


class PostgresLocation(Location):
    """A schema of a PostgreSQL database."""

    def __init__(self, address: str) -> None:
        self.name, self._secrets = split_secrets(address)
        self.identity = self.name
        self._writer: PostgresConnector | None = None

    def session(self) -> "PostgresConnector":
        """A new connection, which holds no lock and is in no transaction."""
        require_extra("psycopg", "postgres")
        from demur.storage.postgres import PostgresConnector

        return PostgresConnector(self.name, self._secrets)

    def exists(self) -> bool:
        with closing(self.session()) as session:
            return session.has_state()

    def format(self) -> int:
        return FORMAT  # The first that PostgreSQL held. `exists` refuses later ones.

    @contextmanager
    def locked(self) -> Iterator["PostgresConnector"]:
        if self._writer and self._writer.holds_lock:
            yield self._writer
            return
        with closing(self.session()) as session:
            if not session.lock():
                raise StateInUse.of(self.name)
            self._writer = session
            try:
                yield session
            finally:
                self._writer = None

    def connect(self, write: bool, check: bool = True) -> Connector:
        if write:
            assert self._writer
            return self._writer
        session = self.session()
        session.begin(write=False)
        return session

    def replace(
        self, source: Connector, before: Callable[[], Any] = tuple, private: bool = False
    ) -> None:
        with self.locked() as session:
            before()
            session.replace_with(source)

    def is_served(self) -> bool:
        from demur.storage.election import ElectionQueries

        with closing(ElectionQueries(self.session())) as queries:
            return queries.leader() is not None

    def connect_to_mailbox(self) -> Connector:
        return self.session()

    def delete(self) -> None:
        with self.locked() as session:
            session.drop_state()
