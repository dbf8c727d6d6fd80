"""Leading and standing by: which of the servers of a state in PostgreSQL writes to it."""

import asyncio
import logging
import threading
import time
from contextlib import closing
from typing import Any

from demur.errors import InputError, StorageError
from demur.runtime.writer import GroupCommitWriter
from demur.storage.election import ElectionQueries, Leader, claim
from demur.storage.locations import PostgresLocation

LEASE_SECONDS = 3.0
"""A leader that has been silent for this long is deposed."""

_WATCH_SECONDS = 0.2  # Between two looks at who leads, and between two renewals of the lease.
_FOLLOW_SECONDS = 1.0  # A standby replays the record in stretches, which is cheaper than by row.
_VACANCY_SECONDS = 2.0  # For which a server that is leaving lets others take over first.

_log = logging.getLogger("demur")


class Leadership:
    """One server's part in the election. It makes its writer lead, or else keeps it warm.

    A thread of its own talks to the database, so that no work in the event loop costs the lease.
    """

    def __init__(self, writer: GroupCommitWriter, location: PostgresLocation, url: str) -> None:
        """`url` is where the other servers can reach this one."""
        self._writer, self._location, self._url = writer, location, url
        self.leader: Leader | None = None
        """Who led at the latest look."""
        self.has_successor = False
        """Whether another server would take over."""
        self.is_leaving = False
        """Set it when this server should lead only if no other will."""
        self._term: int | None = None
        self._looked_at = self._leader_seen_at = self._claimed_at = time.monotonic()
        self._followed_at, self._problem = 0.0, ""
        self._changing_role, self._stopped = asyncio.Lock(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="demur-election", daemon=True)
        self._watcher.start()

    def close(self) -> None:
        """Stop renewing the lease and looking for the leader."""
        self._stopped.set()
        self._watcher.join(LEASE_SECONDS)

    @property
    def other_leader(self) -> Leader | None:
        """The leader, if that is another server."""
        leader = self.leader
        return leader if leader and leader.url != self._url and self._term is None else None

    def seconds_without_leader(self) -> float:
        """How long ago a leader was last seen. It also grows while the database is unreachable."""
        return time.monotonic() - self._leader_seen_at

    async def run(self) -> None:
        """Take `step` until cancelled."""
        while True:
            try:
                await self.step()
                self._problem = ""
            except Exception as error:
                if str(error) != self._problem:
                    is_fault = not isinstance(error, InputError)
                    cause = type(error).__name__ if is_fault else error  # It may quote a cell.
                    _log.error("cannot lead or follow: %s", cause, exc_info=is_fault)
                self._problem = str(error)
                await asyncio.sleep(_WATCH_SECONDS)
            await asyncio.sleep(_WATCH_SECONDS / 4)

    async def step(self) -> None:
        """Stop leading if the lock is lost, take it if it is free, or else follow the record."""
        async with self._changing_role:
            now = time.monotonic()
            if self._term is not None:
                if self._is_deposed():
                    await self._step_down("it lost its session with the database")
            elif self.leader is None and not self._defers():
                await self._try_to_lead()
            elif now > self._followed_at + _FOLLOW_SECONDS and not self.is_leaving:
                self._followed_at = now
                await self._writer.follow()

    async def resign(self) -> None:
        """Finish the writer's jobs, and free the lock for a standby."""
        async with self._changing_role:
            if self._term is not None:
                await self._step_down("it is stopping")

    def _defers(self) -> bool:
        return self.is_leaving and self.seconds_without_leader() < _VACANCY_SECONDS

    def _is_deposed(self) -> bool:
        looked_at, leader = self._looked_at, self.leader
        is_replaced = looked_at > self._claimed_at and (not leader or leader.term != self._term)
        return is_replaced or not self._writer.holds_lock

    async def _try_to_lead(self) -> None:
        def take_lock(connector: Any) -> bool:
            self._term = claim(connector, self._url)
            self._claimed_at = time.monotonic()
            return self._term is not None

        try:
            if await self._writer.lead(take_lock):
                _log.info("this server leads", extra={"term": self._term})
        except Exception:
            await self._writer.stand_by()
            self._term = None
            raise

    async def _step_down(self, cause: str) -> None:
        await self._writer.stand_by()
        _log.warning("this server no longer leads: %s", cause, extra={"term": self._term})
        self._term = None

    def _watch(self) -> None:
        while not self._stopped.is_set():
            try:
                with closing(ElectionQueries(self._location.session())) as queries:
                    while not self._stopped.is_set():
                        self._look(queries)
                        self._stopped.wait(_WATCH_SECONDS)
            except StorageError:  # The writer and the readers report it.
                pass
            except Exception:  # Without this thread, the server could never lead again.
                _log.exception("cannot look for the leader")
            self.leader, self._looked_at = None, time.monotonic()
            self._stopped.wait(_WATCH_SECONDS)

    def _look(self, queries: ElectionQueries) -> None:
        started, term = time.monotonic(), self._term
        if term is not None:
            queries.renew(term)
            self.has_successor = queries.other_candidates() > 0
        queries.set_candidate(not self.is_leaving)
        leader = queries.leader()
        if leader and leader.term != self._term and leader.silence > LEASE_SECONDS:
            _log.warning("deposing the leader, which is silent", extra={"term": leader.term})
            queries.depose(leader.term)
        self.leader, self._looked_at = leader, started
        if leader:
            self._leader_seen_at = started
