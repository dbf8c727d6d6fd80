"""Queries by which the servers of a state in PostgreSQL choose one leader.

Whoever holds the writer's lock leads. It renews a lease, and a standby that finds the lease lapsed
has the database end the leader's session, which frees the lock. Only the database's clock is used.
"""

from typing import NamedTuple

from demur.storage.postgres import WRITER_LOCK, PostgresConnector

_STANDBY_LOCK = WRITER_LOCK + 1  # Shared by all who would take over, so that they can be counted.
_HOLDERS = (
    "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    "AND classid = ?::oid AND objid = ?::oid"
)


class Leader(NamedTuple):
    """The server that leads. Each change of leader starts a new `term`."""

    term: int
    url: str
    silence: float
    """Seconds since it renewed its lease."""


def claim(writer: PostgresConnector, url: str) -> int | None:
    """Take the writer's lock and announce this server. Gives its term, or None if it is taken."""
    # One statement does both, so that no server can hold the lock without a lease.
    term = writer.value(
        "UPDATE demur_state SET term = term + 1, pid = pg_backend_pid(), url = ?, beat_at = now() "
        "WHERE (SELECT pg_try_advisory_lock(?::integer, ?::integer)) RETURNING term",
        url,
        WRITER_LOCK,
        writer.lock_number,
    )
    writer.has_lock = term is not None
    return term


class ElectionQueries:
    """What a server asks and says over a connection that is never busy with its state."""

    def __init__(self, session: PostgresConnector) -> None:
        self._db, self._is_candidate = session, False
        session.execute("SET synchronous_commit = off")  # A lease need not survive a crash.

    def leader(self) -> Leader | None:
        """The leader, or None if the lock is free or a command has it."""
        silence = "extract(epoch FROM now() - beat_at)::float8"
        query = f"SELECT term, url, {silence} FROM demur_state WHERE pid IN ({_HOLDERS})"
        found = self._db.execute(query, WRITER_LOCK, self._db.lock_number)
        return Leader(*found[0]) if found else None

    def renew(self, term: int) -> None:
        """Renew the lease of a term, unless another has begun."""
        self._db.execute("UPDATE demur_state SET beat_at = now() WHERE term = ?", term)

    def depose(self, term: int) -> None:
        """End the session of a term's leader, with any transaction that it has not committed."""
        statement = "SELECT pg_terminate_backend(pid) FROM demur_state WHERE term = ? AND pid IN"
        self._db.execute(f"{statement} ({_HOLDERS})", term, WRITER_LOCK, self._db.lock_number)

    def set_candidate(self, is_candidate: bool) -> None:
        """Say whether this server would take over."""
        if is_candidate != self._is_candidate:
            function = "pg_advisory_lock_shared" if is_candidate else "pg_advisory_unlock_shared"
            statement = f"SELECT {function}(?::integer, ?::integer)"
            self._db.execute(statement, _STANDBY_LOCK, self._db.lock_number)
            self._is_candidate = is_candidate

    def other_candidates(self) -> int:
        """How many other servers would take over."""
        query = f"SELECT count(*) FROM ({_HOLDERS} AND pid <> pg_backend_pid()) AS holders"
        return self._db.value(query, _STANDBY_LOCK, self._db.lock_number)

    def close(self) -> None:
        """End the connection."""
        self._db.close()
