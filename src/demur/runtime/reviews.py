"""What reviewers do besides giving a row its label: skips, notes and blind second opinions."""

import time
from collections.abc import Sequence
from enum import Enum

from demur.features.labels import label_key
from demur.features.serialization import valid
from demur.runtime.record import Record
from demur.storage.records import (
    NOTE,
    SECOND_DISPUTED,
    SECOND_OPINIONS,
    SECOND_SETTLED,
    SECOND_WANTED,
    SKIPPED,
    StoredLabel,
    StoredReview,
    StoredRow,
)


class Task(Enum):
    """What a row needs from a reviewer."""

    LABEL = "label"
    SECOND_OPINION = "second opinion"


class Reviews:
    """The reviews in a record. The methods that write must be called within a transaction.

    A second opinion never teaches the model: the first label stands until someone corrects it.
    """

    def __init__(self, record: Record) -> None:
        self._record, self._queries = record, record.repository.reviews

    def task(self, row: StoredRow, reviewer: str) -> Task | None:
        """What a reviewer can do with a row, if anything.

        A row that has left the queue only because silence now stands for its label still takes one.
        """
        if self._record.current_labels([row]) == [None]:
            was_queued = row.is_label_to_come and self._record.was_held_for_review(row)
            return Task.LABEL if was_queued and row.id else None
        wanted = self.of_row(row, SECOND_WANTED)
        return Task.SECOND_OPINION if wanted and wanted[0].reviewer != reviewer else None

    def of_row(self, row: StoredRow, *kinds: str) -> list[StoredReview]:
        """A row's lines of these kinds, oldest first."""
        return [line for line in self._queries.of_rows([row.event]) if line.kind in kinds]

    def notes(self, row: StoredRow) -> list[StoredReview]:
        """The notes that reviewers left on a row without labelling it."""
        return self.of_row(row, NOTE)

    def second_opinion(self, row: StoredRow) -> StoredReview | None:
        """A row's second opinion, if it has one."""
        return next(iter(self.of_row(row, *SECOND_OPINIONS)), None)

    def skipped_by(self, reviewer: str) -> set[int]:
        """The events of the rows that a reviewer has skipped."""
        return set(self._queries.rows_of(SKIPPED, reviewer))

    def second_wanted(self, reviewer: str = "") -> list[int]:
        """The events of the rows that wait for a second opinion, but for a reviewer's own."""
        return self._queries.second_wanted(reviewer)

    def disputes(self, count: int) -> list[StoredReview]:
        """The latest second opinions that differ from the first, and are still open."""
        return self._queries.disputes(count)

    def is_same_label(self, one: str | None, other: str | None) -> bool:
        """Whether two stored labels are one, whatever their spelling and any renaming since."""
        aliases = dict(self._record.header.aliases)
        keys = (label_key(aliases.get(label_key(text) or "", text)) for text in (one, other))
        return len(set(keys)) == 1

    def skip(self, row: StoredRow, reviewer: str, note: str) -> None:
        """Keep a row from a reviewer, and keep their note for whoever sees it next."""
        self._put(row, SKIPPED, reviewer)
        self.leave_note(row, reviewer, note)

    def unskip(self, reviewer: str) -> None:
        """Offer a reviewer all the rows that they skipped again."""
        self._queries.delete_by(SKIPPED, reviewer)

    def leave_note(self, row: StoredRow, reviewer: str, note: str | None) -> None:
        """Keep a note until the row is labelled."""
        if note:
            self._put(row, NOTE, reviewer, note=note)

    def finish_first(self, row: StoredRow, reviewer: str, wants_second: bool) -> None:
        """Follow up a reviewer's label. Notes on the row go, so that a second review is blind."""
        self._queries.delete([row.event], [SKIPPED, NOTE])
        if wants_second:
            self._put(row, SECOND_WANTED, reviewer)

    def give_second(self, row: StoredRow, reviewer: str, label: str, note: str | None) -> None:
        """Record a second opinion."""
        agrees = self.is_same_label(label, self._first_label(row).label)
        self._queries.delete([row.event], [SKIPPED, NOTE, SECOND_WANTED])
        self._put(row, SECOND_SETTLED if agrees else SECOND_DISPUTED, reviewer, label, note)

    def withdraw_second(self, row: StoredRow) -> None:
        """Take back a second opinion, so that the row waits for one again."""
        self._queries.delete([row.event], SECOND_OPINIONS)
        self._put(row, SECOND_WANTED, self._first_label(row).reviewer or "")

    def settle(self, row: StoredRow) -> bool:
        """Close a row's second review, since an admin has ruled. Gives whether it was disputed."""
        disputed = self.of_row(row, SECOND_DISPUTED)
        self._queries.delete([row.event], [SECOND_WANTED, SECOND_DISPUTED])
        for line in disputed:
            line.kind = SECOND_SETTLED
        self._record.repository.put(disputed)
        return bool(disputed)

    def forget_second(self, rows: Sequence[int]) -> None:
        """End the second reviews of rows whose first label has been undone."""
        self._queries.delete(rows, [SECOND_WANTED, *SECOND_OPINIONS])

    def _first_label(self, row: StoredRow) -> StoredLabel:
        return self._record.repository.labels.of_rows([row.event])[0]

    def _put(
        self, row: StoredRow, kind: str, by: str, label: str | None = None, note: str | None = None
    ) -> None:
        line = StoredReview(row.event, kind, by, row.key, time.time(), label, note and valid(note))
        self._record.repository.put([line])
