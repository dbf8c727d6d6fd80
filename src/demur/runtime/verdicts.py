"""The feed of verdicts: how each row that was held for review was settled, and every change since.

An application that keeps a payment or a ticket waiting follows this feed. Labels, undoing and
actions add their verdicts as they happen. Those of rows that waited too long are added on demand.
"""

import time
from collections.abc import Iterable, Sequence

from demur.features.times import seconds_in
from demur.runtime import timeline
from demur.runtime.record import Record
from demur.runtime.silence import labels_by_silence
from demur.runtime.state import State
from demur.storage.records import ASSUMED, OUTCOME, TIMEOUT, StoredLabel, StoredRow, Verdict

_TIMEOUTS_AT_ONCE = 1000  # So that one call does not hold up decisions.
_SCANNED_ROWS = 10_000  # Events that `has_timeouts` may read again, before the place is saved.


def announce(record: Record, kind: str, event: int, row: StoredRow) -> Verdict:
    """Add a verdict with the label and the action that a row now has. The caller may add to it."""
    return _add(record, kind, event, row, record.latest_label(row))


def announce_all(
    record: Record, kind: str, events: Iterable[int], rows: Sequence[StoredRow]
) -> list[Verdict]:
    """`announce` for many rows, with one query for their labels."""
    found = zip(events, rows, record.latest_labels(rows), strict=True)
    return [_add(record, kind, *each) for each in found]


def _add(
    record: Record, kind: str, event: int, row: StoredRow, latest: StoredLabel | None
) -> Verdict:
    label, source = (latest.label, latest.source) if latest else (row.label, row.label and OUTCOME)
    action = record.action_of(row)
    verdict = Verdict(event, row.event, row.key, kind, time.time(), label, source, action)
    record.new_verdicts.append(verdict)
    return verdict


def timed_out_until(record: Record, after: str | None, since: int) -> int:
    """The event up to which rows are too old for review: past `after`, or the retention limit."""
    until, repository = max(since, record.header.cleared), record.repository
    if after:
        young = seconds_in(after) - 0.001, timeline.stream_time(repository)
        until = (timeline.first_within(repository, *young, until) or until + 1) - 1
    return until


def has_timeouts(record: Record) -> bool:
    """Whether `announce_timeouts` has anything to do."""
    until, events = _unannounced(record, 1)
    return bool(events) or until - record.header.timeouts_announced > _SCANNED_ROWS


def announce_timeouts(state: State) -> None:
    """Add the verdicts of the first rows that have left the review queue unreviewed."""
    record, options = state.record, state.streams.shared.options
    state.flush()
    until, events = _unannounced(record, _TIMEOUTS_AT_ONCE)
    rows, first = record.repository.rows.at(events), record.header.event + 1
    record.header.event += len(rows)
    announced = announce_all(record, TIMEOUT, range(first, first + len(rows)), rows)
    for verdict, assumed in zip(announced, labels_by_silence(record, options, rows), strict=True):
        if assumed:
            verdict.label, verdict.source = assumed, ASSUMED
    record.header.timeouts_announced = events[-1] if len(events) == _TIMEOUTS_AT_ONCE else until


def look_again_at(record: Record, row: StoredRow) -> None:
    """Note that a row may await review again, although it may be too old for that."""
    record.header.timeouts_announced = min(record.header.timeouts_announced, row.event - 1)


def _unannounced(record: Record, count: int) -> tuple[int, list[int]]:
    after, since = record.settings().get("after"), record.header.timeouts_announced
    until = timed_out_until(record, after, since)
    return until, record.repository.verdicts.unsettled_rows(count, since, until, bool(after))
