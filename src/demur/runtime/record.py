"""The record: a state's rows, decisions, labels and settings, in the order of their events."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

from demur.features.serialization import valid
from demur.storage.records import (
    LAST_EVENT,
    REVIEW_ACTION,
    Header,
    StoredBatch,
    StoredLabel,
    StoredRow,
    Verdict,
)
from demur.storage.repository import Repository

STATE_SETTINGS: dict[str, Any] = {"keep": 1_000_000, "added": []}
"""The settings that are not a learner's options: the retention limit, and columns added later."""


def learner_options(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that are the learner's."""
    return {name: value for name, value in settings.items() if name not in STATE_SETTINGS}


class Record:
    """A repository with a write buffer.

    Single rows and labels gather in memory until `flush`. Look-ups see both.
    """

    _batches: dict[str, StoredBatch]  # Those being added to, by kind.
    _unstored_ids: set[str]  # Ids that the repository is known not to have.

    def __init__(self, header: Header, options: dict[str, Any]) -> None:
        """A new record, whose repository is made when it is first needed."""
        self._first_options = options
        self.source: str | None = None
        """Where the events come from, as `demur log` shows it."""
        self._start(header)

    @classmethod
    def of(cls, repository: Repository) -> Self:
        """The record that a repository holds."""
        record = cls(repository.header(), {})
        record.repository = repository
        return record

    @cached_property
    def repository(self) -> Repository:
        return Repository.new(self.header, self._first_options)

    def revert(self) -> None:
        """Drop all that the repository does not hold."""
        self._start(self.repository.header())

    @property
    def has_buffered(self) -> bool:
        """Whether any row, label or verdict has yet to be written."""
        return bool(self.new_labels or self.new_verdicts) or any(self.new_rows.values())

    def flush(self) -> None:
        """Write the buffer and the header to the repository."""
        repository = self.repository
        rows = self._buffered_rows()
        self.count_decisions(row.reason for row in rows)
        with repository.connector.together():
            repository.put(rows)
            repository.put(self.new_labels)
            repository.put(self.new_verdicts)
            repository.put(list(self._batches.values()))
            repository.put_header(self.header)
        self._empty_buffer()

    def settings(self, event: int = LAST_EVENT) -> dict[str, Any]:
        """The learner's options and the state's own settings, as they were after an event."""
        return STATE_SETTINGS | self.repository.settings(event)

    @contextmanager
    def batches_from(self, source: str | None) -> Iterator[None]:
        """Put the events added meanwhile in batches of their own, one for each kind."""
        self.end_batches()
        before, self.source = self.source, source and valid(source)
        try:
            yield
            self.end_batches()
        finally:
            self.source = before

    @contextmanager
    def interrupted(self) -> Iterator[None]:
        """Set the open batches aside for other events, and go on with them afterwards."""
        source, batches = self.source, self._batches
        self.end_batches()
        yield
        self.end_batches()
        self.source, self._batches = source, batches

    def resume_batches(self, source: str, seconds: float) -> None:
        """Put the next events in this source's latest batches, unless those are older than that."""
        source, since = valid(source), time.time() - seconds
        if source != self.source or min((x.at for x in self._batches.values()), default=0) < since:
            self.end_batches()
            batches = self.repository.batches.from_source(source, since)
            self.source, self._batches = source, {batch.kind: batch for batch in batches}

    def end_batches(self) -> None:
        """Put the next events in new batches."""
        self.repository.put(list(self._batches.values()))
        self._batches = {}

    def batch(self, kind: str) -> StoredBatch:
        """The batch that the next event of this kind joins."""
        if kind not in self._batches:
            numbers = [batch.batch for batch in self._batches.values()]
            number = 1 + max([self.repository.batches.last_number(), *numbers])
            first = self.header.event + 1
            self._batches[kind] = StoredBatch(number, kind, self.source, time.time(), first)
        return self._batches[kind]

    def open_batch(self, kind: str) -> StoredBatch | None:
        """The batch that the next event of this kind joins, if it has begun."""
        return self._batches.get(kind)

    def next_events(self, kind: str, count: int = 1) -> tuple[int, int]:
        """Number some events that are about to be added. Gives the first, and their batch."""
        batch, last = self._batches.get(kind) or self.batch(kind), self.header.event
        batch.count += count
        self.header.event = last + count
        return last + 1, batch.batch

    def add_rows(self, kind: str, count: int, **columns: Any) -> int:
        """Store rows from a list for each field, past the buffer. Gives the first one's event."""
        first, batch = self.next_events(kind, count)
        events = list(range(first, first + count))
        self.repository.rows.add_columns(event=events, batch=batch, **columns)
        self.count_decisions(columns["reason"])
        self.header.remembered += count
        self.header.retained += count
        self._has_stored_rows, self._unstored_ids = True, set()
        return first

    def count_rows(self, rows: int) -> None:
        """Add rows that were put in the buffer to the header's counts."""
        header = self.header
        header.rows += rows
        header.remembered += rows
        header.retained += rows

    def count_decisions(self, reasons: Iterable[str | None]) -> None:
        """Add to the header's counts of decisions by reason."""
        counts = self.header.decided
        for reason, count in Counter(reasons).items():
            counts[reason or ""] = counts.get(reason or "", 0) + count

    def count_outcome(self, outcome: str, labels: int = 1) -> None:
        """Add to the header's count of the labels that had this outcome."""
        counts = self.header.outcomes
        counts[outcome] = counts.get(outcome, 0) + labels

    def expect(self, ids: Sequence[str]) -> None:
        """Look these ids up together, so that finding any that is new needs no query."""
        if not self._unstored_ids.issuperset(ids):
            self._unstored_ids = {*ids} - {row.id for row in self.repository.rows.with_ids(ids)}

    def find(self, key: str, id: str) -> StoredRow | None:
        """The row of this key that has this id."""
        row = self._buffered_row(key, id)
        if row is None and self._has_stored_rows and id not in self._unstored_ids:
            return self.repository.rows.with_id(key, id)
        return row

    def find_all(self, ids: Sequence[str]) -> list[StoredRow]:
        """The rows of any key that have these ids."""
        distinct = dict.fromkeys(ids) if self._has_stored_rows or self.new_rows else {}
        buffered = [row for row in self._buffered_rows() if row.id in distinct]
        unknown = [id for id in distinct if id not in self._unstored_ids]
        return buffered + self.repository.rows.with_ids(unknown)

    def labels_of(self, row: StoredRow) -> list[StoredLabel]:
        """All the labels that were given after a row, in order."""
        if row.event in self.labelled:
            self.flush()
        return self.repository.labels.of_rows([row.event])

    def latest_label(self, row: StoredRow) -> StoredLabel | None:
        """The latest of the labels that were given after a row."""
        if row.event in self.labelled or self._buffered_row(row.key, row.id):
            return self.labelled.get(row.event)
        return self.latest_labels([row])[0]

    def latest_labels(self, rows: Sequence[StoredRow]) -> list[StoredLabel | None]:
        """`latest_label` for many rows."""
        stored = {x.row: x for x in self.repository.labels.of_rows([row.event for row in rows])}
        return [self.labelled.get(row.event) or stored.get(row.event) for row in rows]

    def current_labels(self, rows: Sequence[StoredRow]) -> list[str | None]:
        """Each row's label, whether it came with the row or later."""
        pairs = zip(rows, self.latest_labels(rows), strict=True)
        return [(latest or row).label for row, latest in pairs]

    def later_actions(self, row: StoredRow) -> list[str]:
        """The actions that were recorded after a row, in order."""
        return [stored.action for stored in self.repository.actions.of_rows([row.event])]

    def action_of(self, row: StoredRow) -> str | None:
        """A row's latest action, or None if none was given."""
        later = self.header.has_later_actions and self.later_actions(row)
        return later[-1] if later else row.action

    def was_held_for_review(self, row: StoredRow) -> bool:
        """Whether an application may be waiting, or have waited, for a row's verdict."""
        if row.reason or row.audit or row.action == REVIEW_ACTION:
            return True
        return self.header.has_later_actions and REVIEW_ACTION in self.later_actions(row)

    def _buffered_row(self, key: str, id: str | None) -> StoredRow | None:
        return self.new_rows[key].get(id) if key in self.new_rows else None

    def _buffered_rows(self) -> list[StoredRow]:
        rows = [row for by_id in self.new_rows.values() for row in by_id.values()]
        return sorted(rows, key=attrgetter("event")) if len(self.new_rows) > 1 else rows

    def _start(self, header: Header) -> None:
        self.header = header
        self._batches = {}
        self._empty_buffer()

    def _empty_buffer(self) -> None:
        self.new_rows: defaultdict[str, dict[str | None, StoredRow]] = defaultdict(dict)
        """The buffered rows, by key and then by id."""
        self.new_labels: list[StoredLabel] = []
        self.new_verdicts: list[Verdict] = []
        self.labelled: dict[int, StoredLabel] = {}
        """The latest buffered label of each row, by the row's event."""
        self._has_stored_rows = self.header.remembered > 0
        self._unstored_ids = set()
