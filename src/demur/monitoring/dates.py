"""From events to local dates and back, by the state's clock or else by when batches came."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from datetime import date, timedelta

from demur.features.zones import DAY
from demur.monitoring.state import StateReader, StateSummary
from demur.monitoring.summaries import TargetStatus

WEEK = 7

_EPOCH = date(1970, 1, 1)


class Calendar:
    """The dates of a state's events, in its time zone."""

    def __init__(self, reader: StateReader, state: StateSummary) -> None:
        self._reader, self._state = reader, state

    def date_at(self, event: int) -> date | None:
        """The date at an event, or None before any row had a time."""
        if math.isnan(time := self._reader.time_at(event)):
            return None
        return date.fromisoformat(self._state.zone.shown(time)[:10])

    def start_of(self, day: date, days_later: int = 0) -> float:
        """The instant at which a day begins."""
        return self._state.zone.instant(((day - _EPOCH).days + days_later) * DAY)

    def event_before(self, day: date, days_later: int = 0) -> int:
        """The last event before a day."""
        start, events = self.start_of(day, days_later), range(1, self._state.event + 1)
        return bisect_left(events, True, key=lambda event: self._reader.time_at(event) >= start)

    def date_targets(self, targets: Iterable[TargetStatus]) -> None:
        """Give each target that was set along the way the date on which that was."""
        events = {change.batch: change.event for change in self._state.settings}
        for target in targets:
            if target.since_batch and (day := self.date_at(events[target.since_batch])):
                target.since_date = day.isoformat()


def first_of(days: int, last: date) -> date:
    """The first of so many days that end with this one."""
    return last - timedelta(min(days, last.toordinal()) - 1)
