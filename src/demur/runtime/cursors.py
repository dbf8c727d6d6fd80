"""The cursors of the feed of verdicts, which are never used twice, even after a restore.

A restored backup numbers its next events as the lost ones were numbered, so an event cannot serve
as a cursor. Instead each program that writes to a state begins an *epoch*, whose cursors count on
from the time in microseconds. A cursor that lies in no epoch comes from a history that was lost.
"""

import time
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from demur.errors import InputError
from demur.runtime.record import Record

_EPOCHS = "epochs"  # A document.


class _Epoch(NamedTuple):
    """The last event before an epoch, and the cursor that stands for it within the epoch."""

    event: int
    cursor: int


class LostCursor(InputError):
    """A cursor that this state never gave, or gave before it was restored from a backup."""

    field = "after"

    def __init__(self, cursor: int, resume: int) -> None:
        super().__init__(
            f"the cursor {cursor} is not in this state's history, as after a restore. "
            f"Any verdicts that you got after the cursor {resume} were lost. Resume with "
            f"after={resume}"
        )
        self.resume = resume


class Cursors:
    """Converts between a record's events and cursors."""

    def __init__(self, record: Record) -> None:
        self._record = record
        # Until the first epoch, and so in demur 0.2.0, cursors are events.
        stored = record.repository.documents.get(_EPOCHS) or [(0, 0)]
        self._epochs = list(map(_Epoch._make, stored))

    def of_event(self, event: int) -> int:
        """The cursor of an event."""
        place = max(bisect_left(self._epochs, event, key=lambda epoch: epoch.event) - 1, 0)
        return self._epochs[place].cursor + event - self._epochs[place].event

    def event_of(self, cursor: int) -> int:
        """The event of a cursor. It raises `LostCursor` for one that is not of this history."""
        place = bisect_right(self._epochs, cursor, key=lambda epoch: epoch.cursor) - 1
        epoch, later = self._epochs[place], self._epochs[place + 1 :]
        last = later[0].event if later else self._record.header.event
        if (event := epoch.event + cursor - epoch.cursor) > last:
            raise LostCursor(cursor, self.of_event(last))
        return event

    def begin_epoch(self, after: int) -> None:
        """Give new cursors to the events after this one. Call it within a transaction."""
        epochs, repository = self._epochs, self._record.repository
        cursor = max(time.time_ns() // 1000, self.of_event(after) + 1)
        if epochs[1:] and not repository.verdicts.first(1, epochs[-1].event):
            after = epochs.pop().event  # It gave no cursors, so the list need not grow.
        repository.documents.put(_EPOCHS, [*epochs, _Epoch(after, cursor)])
