"""The review queue: the rows that wait for a person, and who is looking at which."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from random import Random
from typing import NamedTuple

from demur.errors import InputError
from demur.runtime.background_reader import BackgroundReader
from demur.runtime.reader import RecordReader
from demur.runtime.reviews import Task
from demur.runtime.verdicts import timed_out_until
from demur.storage.queue import QueueQueries, Waiting
from demur.storage.records import LAST_EVENT, StoredRow

_RECENT_EVENTS = 50_000  # Among which novel rows are grouped.
_NOVEL_GROUPS = 10
_RANKS = 256  # Of the latest abstentions, from which an audit draws its own.


class QueueEntry(NamedTuple):
    """A waiting row's event, its place in the order of review, and since when it waits."""

    event: int
    rank: float
    since: float


class _Claim(NamedTuple):
    row: int
    reviewer: str
    until: float


class RowUnavailable(InputError):
    """A reviewer cannot have a row: it needs nothing from them, or someone else holds it."""

    field = "row"


class ReviewQueue:
    """The rows that wait for review, by priority. It is derived from the record.

    By its own low priority an audit would come last, or never, and be known by that. It takes the
    priority of a random abstention, so the audits that get reviewed are still a fair sample.
    """

    def __init__(self, reader: BackgroundReader, hold: float) -> None:
        """Only the `reader`'s thread may use it.

        A reviewer keeps a row for `hold` seconds after the last sign of life.
        """
        assumes = reader.repository.settings().get("assume") is not None
        self._queries = QueueQueries(reader.repository.connector, assumes)
        self.hold = hold
        self._event = self._first = self._rewrites = 0
        self._followed_at = 0.0
        self._ranks, self._random = deque[float](maxlen=_RANKS), Random(0)
        self._claims: dict[str, _Claim] = {}  # By session.

    def follow(self, reader: RecordReader) -> None:
        """Catch up with the record. Doing a stretch twice does no harm."""
        header, repository, now = reader.header, reader.record.repository, time.time()
        if header.rewrites != self._rewrites:  # Rows have been deleted, as by undoing their batch.
            self._queries.remove_before(LAST_EVENT)
            self._event, self._first, self._followed_at = 0, 0, 0.0
        if header.event > self._event:
            step = repository.connector.page_rows
            for start in range(self._event or header.cleared, header.event, step):
                self._add(start, start + step, self._followed_at)
                if self._event:
                    self._queue(self._queries.waiting(start, start + step, retracted=True), 0)
                    self._queries.remove_labelled(start, start + step)
            if self._event:
                for action in repository.actions.between(self._event):
                    self._queries.remove(action.row)
                    self._add(action.row - 1, action.row, now)
                for replaced in repository.replaced_decisions.between(self._event):
                    self._follow_new_decision(reader, replaced.row, now)
            too_old = timed_out_until(reader.record, reader.options.get("after"), self._first - 1)
            self._first = too_old + 1
            self._queries.remove_before(self._first)
        self._event, self._followed_at = header.event, now
        self._rewrites = header.rewrites

    def __len__(self) -> int:
        return self._queries.count()

    def __contains__(self, event: int) -> bool:
        return self._queries.has(event)

    def age(self) -> float | None:
        """How many seconds the oldest row has waited."""
        since = self._queries.oldest_since()
        return since and max(time.time() - since, 0.0)

    def entries(self, limit: int, offset: int = 0) -> list[QueueEntry]:
        """Some of the waiting rows, in the order of review."""
        return list(map(QueueEntry._make, self._queries.page(limit, offset)))

    def rerank(self, ranks: Mapping[int, float]) -> None:
        """Give waiting rows new ranks, by their events. Later audits draw theirs from the first."""
        self._queries.set_ranks(ranks)
        if ranks:
            self._ranks = deque(islice(ranks.values(), _RANKS), _RANKS)

    def claimed(self) -> set[int]:
        """The events of the rows that a browser or a program holds."""
        return self._held_by_others("")

    def claim_first(
        self, reader: RecordReader, count: int, seconds: float, reviewer: str = ""
    ) -> list[QueueEntry]:
        """Hold the first rows that are free for a program, but for any that it has skipped."""
        passed = self.claimed() | reader.reviews.skipped_by(reviewer)
        until = time.monotonic() + seconds
        free = [x for x in self.entries(len(passed) + count) if x.event not in passed][:count]
        self._claims |= {f"row {x.event}": _Claim(x.event, reviewer, until) for x in free}
        return free

    def release_row(self, event: int) -> None:
        """Free a row that `claim_first` gave."""
        self.release(f"row {event}")

    def novel_groups(self, reader: RecordReader) -> list[tuple[int, StoredRow]]:
        """The recent novel rows that wait, grouped by their guess: each group's size and latest."""
        found = self._queries.novel_groups(self._event - _RECENT_EVENTS, _NOVEL_GROUPS)
        rows = reader.rows_at([event for _, _, event in found])
        return [(count, row) for (_, count, _), row in zip(found, rows, strict=True)]

    def next_for(self, reader: RecordReader, session: str, reviewer: str) -> StoredRow | None:
        """The row that this session holds, or else the first that is free, which it then holds.

        Second opinions come first, since under a backlog they would otherwise never be given.
        """
        skipped, held = reader.reviews.skipped_by(reviewer), self._claims.pop(session, None)
        passed = skipped | self._held_by_others(session)
        candidates = [
            *([held.row] if held else []),
            *reader.reviews.second_wanted(reviewer),
            *(entry.event for entry in self.entries(len(passed) + 1)),
        ]
        for event in (event for event in candidates if event not in passed):
            with suppress(RowUnavailable):
                return self.claim(reader, session, reviewer, event)[0]
        return None

    def claim(
        self, reader: RecordReader, session: str, reviewer: str, event: int
    ) -> tuple[StoredRow, Task]:
        """Hold a row, or go on holding it. Gives it with what it needs from this reviewer."""
        if not (rows := reader.rows_at([event])):
            raise RowUnavailable("this row is no longer in the record")
        if (task := reader.reviews.task(rows[0], reviewer)) is None:
            raise RowUnavailable("this row has been given a label meanwhile")
        if event in self._held_by_others(session):
            raise RowUnavailable("while you were away, this row went to someone else")
        self._claims[session] = _Claim(event, reviewer, time.monotonic() + self.hold)
        return rows[0], task

    def release(self, session: str) -> None:
        """Free the row that a session holds."""
        self._claims.pop(session, None)

    def release_all(self, reviewer: str) -> None:
        """Free the rows that a reviewer holds, in any browser."""
        self._claims = {id: held for id, held in self._claims.items() if held.reviewer != reviewer}

    def counts_for(self, reader: RecordReader, reviewer: str) -> tuple[int, int]:
        """How many rows wait that a reviewer could be given, and how many of them they skipped."""
        second = set(reader.reviews.second_wanted(reviewer))
        skipped = sum(row in second or row in self for row in reader.reviews.skipped_by(reviewer))
        return len(self) + len(second), skipped

    def _held_by_others(self, session: str) -> set[int]:
        now = time.monotonic()
        self._claims = {id: held for id, held in self._claims.items() if held.until > now}
        return {held.row for id, held in self._claims.items() if id != session}

    def _follow_new_decision(self, reader: RecordReader, event: int, now: float) -> None:
        """An answer leaves the queue, or comes back as an audit. An abstention keeps its place."""
        if not any(row.reason for row in reader.rows_at([event])):
            self._queries.remove(event)
            self._add(event - 1, event, now)

    def _add(self, start: int, stop: int, not_before: float) -> None:
        self._ranks.extend(self._queries.abstentions_ranks(start, stop, _RANKS))
        self._queue(self._queries.waiting(start, stop), not_before)

    def _queue(self, rows: list[Waiting], not_before: float) -> None:
        drawn = self._ranks or [0.0]
        ranks = [self._random.choice(drawn) if rank is None else rank for _, rank, _ in rows]
        since = [max(began, not_before) for _, _, began in rows]
        self._queries.add([event for event, _, _ in rows], ranks, since)
