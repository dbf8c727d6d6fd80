"""A connection to PostgreSQL that never waits for a reply which cannot come.

A proxy or a load balancer can lose one side of a connection and keep the other open. TCP's
keepalives then notice nothing, since the proxy answers them. A plain timeout would also end
statements that rightly take long. So after a silence, a second connection asks the database
whether it is still working on the statement.
"""

from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")

_POLL_SECONDS = 0.1
# Silence is counted in polls, and not by the clock, so that a process which was paused first reads
# what came meanwhile.
_POLLS_PER_CHECK = 20
_SESSION = "FROM pg_stat_activity WHERE pid = %s AND backend_start IS NOT DISTINCT FROM %s"


class WatchedConnection(psycopg.Connection[Any]):
    """A connection that closes itself and raises `OperationalError` once it is found to be lost."""

    _parameters: dict[str, Any]
    _session: tuple[Any, ...] | None = None  # The process that serves it, and when that started.

    @classmethod
    def open(cls, **parameters: Any) -> Self:
        """Connect in autocommit mode. The parameters are those of `psycopg.connect`."""
        connection = cls.connect(autocommit=True, **parameters)
        query = "SELECT pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()"
        connection._parameters = parameters
        connection._session = connection.execute(query).fetchone()
        return connection

    def wait(self, gen: PQGen[T], interval: float = _POLL_SECONDS, *more: Any, **named: Any) -> T:
        """The method in which psycopg waits for the socket, whatever the statement."""
        return super().wait(self._watched(gen), interval, *more, **named)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        silent_polls, is_suspect = 0, False
        try:
            awaited = next(exchange)
            while True:
                if ready := (yield awaited):
                    silent_polls, is_suspect = 0, False
                elif (silent_polls := silent_polls + 1) % _POLLS_PER_CHECK == 0:
                    if is_suspect:  # A reply that was on its way at that check would be here now.
                        self._give_up()
                    is_suspect = not self._is_being_served()
                awaited = exchange.send(ready)
        except StopIteration as end:
            return end.value

    def _is_being_served(self) -> bool:
        """Whether the database may still be working for this connection."""
        return self._ask(f"SELECT 1 {_SESSION} AND wait_event_type IS DISTINCT FROM 'Client'")

    def _give_up(self) -> None:
        self.pgconn.finish()
        # The database may not know of the loss, and would keep the session's locks.
        self._ask(f"SELECT pg_terminate_backend(pid) {_SESSION}")
        raise psycopg.OperationalError("the connection has gone silent")

    def _ask(self, query: str) -> bool:
        """Send a query about this session over another connection.

        Gives False if it finds nothing, or if that connection is silent too.
        """
        if self._session is None:  # Its statements are all quick, so there is no need to ask.
            return False
        try:
            other = type(self).connect(autocommit=True, **self._parameters)
        except psycopg.errors.ConnectionTimeout:
            return False
        except psycopg.Error:  # Refused, as when the database is at its limit of connections.
            return True
        try:
            with other:
                return other.execute(query, self._session).fetchone() is not None
        except psycopg.Error:
            return False
