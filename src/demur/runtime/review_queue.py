"""The review queue: the rows that wait for a person, and who is looking at which."""

import time
from collections import defaultdict, deque
from random import Random
from typing import NamedTuple

from demur.features.times import seconds_in
from demur.runtime import timeline
from demur.runtime.background_reader import BackgroundReader
from demur.runtime.reader import RecordReader
from demur.storage.queue import QueueQueries

_CHUNK = 50_000  # Events.
_RANKS = 256  # Of the latest abstentions, from which an audit draws its own.


class QueueEntry(NamedTuple):
    """A waiting row's event, its place in the order of review, and since when it waits."""

    event: int
    rank: float
    since: float


class ReviewQueue:
    """The rows that wait for review, by priority. It is derived from the record.

    By its own low priority an audit would come last, or never, and be known by that. It takes the
    priority of a random abstention, so the audits that get reviewed are still a fair sample.
    """

    def __init__(self, reader: BackgroundReader, hold: float) -> None:
        """Only the `reader`'s thread may use it.

        A reviewer keeps a row for `hold` seconds after the last sign of life.
        """
        self._queries = QueueQueries(reader.repository.connector)
        self.hold = hold
        self._event = self._first = 0
        self._followed_at = 0.0
        self._ranks, self._random = deque[float](maxlen=_RANKS), Random(0)
        self._claims: dict[str, tuple[int, float]] = {}  # By session: the row, and until when.
        self._holders: dict[str, str] = {}  # By session: the reviewer.
        self.skipped: dict[str, set[int]] = defaultdict(set)
        """By reviewer."""

    def follow(self, reader: RecordReader) -> None:
        """Catch up with the record. Doing a stretch twice does no harm."""
        header, repository, now = reader.header, reader.record.repository, time.time()
        if header.event > self._event:
            for start in range(max(self._event, header.cleared), header.event, _CHUNK):
                self._add(start, start + _CHUNK, self._followed_at)
            if self._event:
                for retraction in repository.labels.retractions(self._event):
                    self._add(retraction.row - 1, retraction.row, 0)
                self._queries.remove_labelled(self._event)
            self._first = max(self._first, header.cleared + 1)
            if after := reader.options.get("after"):  # Silence has labelled the older rows.
                young = seconds_in(after) - 0.001, timeline.stream_time(repository)
                first = timeline.first_within(repository, *young, self._first - 1)
                self._first = first or self._first
            self._queries.remove_before(self._first)
        self._event, self._followed_at = header.event, now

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
        """Free the row that a session holds."""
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

    def _held_by_others(self, session: str) -> set[int]:
        now = time.monotonic()
        self._claims = {holder: held for holder, held in self._claims.items() if held[1] > now}
        return {event for holder, (event, _) in self._claims.items() if holder != session}

    def _add(self, start: int, stop: int, not_before: float) -> None:
        queries = self._queries
        queries.add_abstentions(start, stop, not_before)
        self._ranks.extend(queries.abstentions_ranks(start, stop, _RANKS))
        ranks, audits = self._ranks or [0.0], queries.waiting_audits(start, stop)
        queries.add((row, self._random.choice(ranks), max(at, not_before)) for row, at in audits)
