"""The rows that wait for a person, and who is looking at which.

It follows from the record, and is kept in a temporary table that holds no cells, ids or labels.
"""

import time
from collections import defaultdict, deque
from random import Random
from typing import NamedTuple

from demur.store import history
from demur.store.database import Database
from demur.store.lines import WAITING
from demur.store.state import State

_TABLE = "CREATE TEMP TABLE queue (event INTEGER PRIMARY KEY, rank REAL, since REAL)"
_INDEX = "CREATE INDEX temp.queue_by_rank ON queue (rank DESC, event)"
_IN_ORDER = "SELECT event, rank, since FROM queue ORDER BY rank DESC, event"
# A row without a priority has no guess, which is as bad as a wrong one.
_RANK = "coalesce(priority, weight, 1)"
_WAITS = (
    f"label IS NULL AND delivery = {WAITING} AND id NOTNULL AND cells NOTNULL "
    "AND NOT EXISTS (SELECT 1 FROM labels WHERE row = rows.event)"
)
_SINCE = "max(?3, (SELECT at FROM batches WHERE batch = rows.batch))"
_SPAN = "FROM rows WHERE event > ?1 AND event <= ?2"

_CHUNK = 50_000  # Events.
_RANKS = 256  # Of the latest abstentions, from which an audit draws its own.


class Entry(NamedTuple):
    event: int
    rank: float
    since: float


def first_young(state: State, after: int) -> int | None:
    """The event of the first row whose silence does not yet stand for a label."""
    just_under = state.shared.clock.after - 0.001
    return history.first_within(state.record, just_under, after)


class Queue:
    """By its own low priority an audit would come last, or never, and be known by that. It takes
    that of a random abstention, so the audits that get reviewed are still a fair sample.
    """

    def __init__(self, database: Database, hold: float) -> None:
        """A reviewer keeps a row for `hold` seconds after the last sign of life."""
        self._database, self.hold = database, hold
        for statement in "PRAGMA query_only = OFF", _TABLE, _INDEX:
            database.execute(statement)
        self._event = self._first = 0
        self._followed_at = 0.0
        self._ranks, self._random = deque[float](maxlen=_RANKS), Random(0)
        self._claims: dict[str, tuple[int, float]] = {}  # By session: the row, and until when.
        self._holders: dict[str, str] = {}  # By session: the reviewer.
        self.skipped: dict[str, set[int]] = defaultdict(set)
        """By reviewer."""

    def follow(self, state: State) -> None:
        """Catch up with the record. Doing a stretch twice does no harm."""
        header, execute, now = state.record.header, self._database.execute, time.time()
        if header.event > self._event:
            for start in range(max(self._event, header.cleared), header.event, _CHUNK):
                self._add(start, start + _CHUNK, self._followed_at)
            if self._event:
                undone = "SELECT row FROM retractions WHERE event > ?"
                for (row,) in execute(undone, self._event):
                    self._add(row - 1, row, 0)
                labelled = "SELECT row FROM labels WHERE event > ?"
                execute(f"DELETE FROM queue WHERE event IN ({labelled})", self._event)
            self._first = max(self._first, header.cleared + 1)
            if state.shared.clock.assumes:
                self._first = first_young(state, self._first - 1) or self._first
            execute("DELETE FROM queue WHERE event < ?", self._first)
        self._event, self._followed_at = header.event, now

    def __len__(self) -> int:
        return self._database.value("SELECT count(*) FROM queue")

    def __contains__(self, event: int) -> bool:
        return bool(self._database.value("SELECT 1 FROM queue WHERE event = ?", event))

    def age(self) -> float | None:
        """How many seconds the oldest row has waited."""
        since = self._database.value("SELECT since FROM queue ORDER BY event LIMIT 1")
        return since and max(time.time() - since, 0.0)

    def entries(self, limit: int, offset: int = 0) -> list[Entry]:
        found = self._database.execute(f"{_IN_ORDER} LIMIT ? OFFSET ?", limit, offset)
        return list(map(Entry._make, found))

    def next_for(self, session: str, reviewer: str) -> int | None:
        """The row that this session holds, or else the first that is free, which it then holds."""
        held, skipped = self._claims.get(session), self.skipped[reviewer]
        if held and held[0] not in skipped and self.claim(session, held[0]):
            return held[0]
        self.release(session)
        self._holders[session] = reviewer
        passed = skipped | self._held_by_others(session)
        free = (entry.event for entry in self.entries(len(passed) + 1) if entry.event not in passed)
        if (event := next(free, None)) is not None:
            self.claim(session, event)
        return event

    def claim(self, session: str, event: int) -> bool:
        """Hold a row, or go on holding it. False if it no longer waits, or another has it."""
        if is_free := event in self and event not in self._held_by_others(session):
            self._claims[session] = event, time.monotonic() + self.hold
        return is_free

    def release(self, session: str) -> None:
        self._claims.pop(session, None)
        self._holders.pop(session, None)

    def release_all(self, reviewer: str) -> None:
        """Free the rows that a reviewer holds, in any browser."""
        for session in [session for session, name in self._holders.items() if name == reviewer]:
            self.release(session)

    def skipped_by(self, reviewer: str) -> int:
        """How many of the rows that this reviewer skipped still wait."""
        self.skipped[reviewer] = set(filter(self.__contains__, self.skipped[reviewer]))
        return len(self.skipped[reviewer])

    def drop_expired(self, key: str, event: int) -> None:
        """A row can take no label. A key's rows expire in order, so nor can those before it."""
        of_key = "(SELECT key FROM rows WHERE event = queue.event) = ?"
        self._database.execute(f"DELETE FROM queue WHERE event <= ? AND {of_key}", event, key)

    def _held_by_others(self, session: str) -> set[int]:
        now = time.monotonic()
        self._claims = {holder: held for holder, held in self._claims.items() if held[1] > now}
        return {event for holder, (event, _) in self._claims.items() if holder != session}

    def _add(self, start: int, stop: int, not_before: float) -> None:
        execute, span = self._database.execute, (start, stop, not_before)
        abstained = f"{_SPAN} AND reason NOTNULL"
        added = f"SELECT event, {_RANK}, {_SINCE} {abstained} AND {_WAITS}"
        execute(f"INSERT OR IGNORE INTO queue {added}", *span)
        audited = f"SELECT event, {_SINCE} {_SPAN} AND audit AND reason IS NULL AND {_WAITS}"
        latest = f"SELECT {_RANK} {abstained} ORDER BY event DESC LIMIT {_RANKS}"
        self._ranks.extend(rank for (rank,) in execute(latest, start, stop))
        ranks = self._ranks or [0.0]
        self._database.execute_many(
            "INSERT OR IGNORE INTO queue VALUES (?, ?, ?)",
            [(row, self._random.choice(ranks), since) for row, since in execute(audited, *span)],
        )
