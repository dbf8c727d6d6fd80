"""Retention: rows past the limit lose their cells, and keep their decisions and labels."""

from collections.abc import Iterator

import numpy as np

from demur.core.pending import selected
from demur.features import fingerprints
from demur.features.serialization import cells_from
from demur.features.times import seconds_in
from demur.learners.base import Learner
from demur.runtime import timeline
from demur.runtime.record import Record
from demur.storage.records import LAST_EVENT

Keep = int | str
"""The retention limit: a count of rows, or a duration such as "90d"."""


def last_expired(record: Record, keep: Keep) -> int | None:
    """The event of the newest row that is past the limit and still has its cells."""
    header, repository = record.header, record.repository
    if isinstance(keep, int):
        excess = header.retained - keep
        return repository.rows.nth_after(header.cleared, excess) if excess > 0 else None
    now = timeline.settled_time(repository)
    first = timeline.first_within(repository, seconds_in(keep), now, header.cleared)
    last = first and repository.rows.nth_before(first)
    return last if last and last > header.cleared else None


def expire_checkpoints(record: Record, keep: Keep, step: int) -> Iterator[None]:
    """Clear the rows up to the latest checkpoint that is past the limit, a step at a time."""
    header, checkpoints = record.header, record.repository.checkpoints
    first = next((each for each in checkpoints.all() if each.event > header.cleared), None)
    # This spares `last_expired`, which reads every row past the limit.
    if first is None or (isinstance(keep, int) and header.rows - first.rows < keep):
        return
    if (last := last_expired(record, keep)) is not None and last >= first.event:
        checkpoints.drop_before(start := checkpoints.before(last + 1).event)
        yield
        yield from checkpoints.sweep(step)
        yield from clearing(record, start, step)


def clearing(record: Record, last: int, step: int) -> Iterator[None]:
    """Remove the cells of the rows up to an event, a step at a time."""
    while record.header.cleared < last:
        _clear(record, min(record.header.cleared + step // 2, last))
        yield


def _clear(record: Record, last: int) -> None:
    header, repository = record.header, record.repository
    for rows in repository.rows.pages(header.cleared, last):
        digests = fingerprints.of_rows([cells_from(row.cells or "{}") for row in rows])
        for row, digest in zip(rows, digests.view(np.int64).tolist(), strict=True):
            row.cells, row.evidence, row.fingerprint = None, None, digest
        repository.put(rows)
        header.retained -= len(rows)
    # A label that nobody expects is worth a row's encoding only while its cells are kept.
    repository.pending.delete_unawaited(header.cleared, last)
    header.cleared = max(header.cleared, last)


def drop_cleared(record: Record, learner: Learner) -> None:
    """Delete the cleared rows that await no label, so that a model with no file stops growing."""
    header, repository = record.header, record.repository
    oldest_needed = learned_until = LAST_EVENT
    if learner.saves:
        learned_until = repository.checkpoints.all()[0].event
    else:  # Its pending rows never leave the learner.
        first, held = learner.rows - header.retained + 1, learner.engine.release()
        kept = held.entries["awaited"] | (held.entries["row"] >= first)
        learner.engine.admit([selected(held, np.flatnonzero(kept))])
        oldest_needed = int(held.entries["row"][kept].min(initial=first))
    if events := repository.rows.not_pending(header.cleared, oldest_needed):
        repository.rows.delete(events, labels_until=0)
        repository.labels.delete_orphans(learned_until)
        header.remembered -= len(events)
        header.rewrites += 1
