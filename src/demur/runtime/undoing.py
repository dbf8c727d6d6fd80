"""Taking back a batch or a single label, as if it had never come."""

import math
import time
from collections.abc import Sequence

from demur.errors import InputError
from demur.runtime import held_labels, verdicts
from demur.runtime.record import Record
from demur.runtime.reviews import Reviews
from demur.runtime.state import State
from demur.storage.records import (
    ACTION,
    CORRECT,
    LABEL,
    RUN,
    SET,
    UNDO,
    Retraction,
    StoredBatch,
    StoredLabel,
    StoredRow,
)


def undo(state: State, number: int | None) -> StoredBatch:
    """Take back a batch, by default the latest of labels."""
    record, repository = state.record, state.record.repository
    record.end_batches()
    state.flush()
    batch = _batch_to_undo(record, number)
    before, state.relearn_from = batch.first_event - 1, batch.first_event
    if batch.kind not in (LABEL, CORRECT):  # Readers follow those by their retractions.
        record.header.rewrites += 1
    if batch.kind == RUN:
        pages = repository.rows.pages(before)
        rows = [row for page in pages for row in page if row.batch == batch.batch]
        delete_rows(record, rows)
        if repository.rows.nth_after(before) is None:
            record.header.rows -= len(rows)
        repository.batches.delete_digests([batch.batch])
    elif batch.kind == SET:
        repository.delete_settings(batch.batch)
    elif batch.kind == ACTION:
        undone = [each for each in repository.actions.between(before) if each.batch == batch.batch]
        repository.actions.delete_batch(batch.batch)
        for row in repository.rows.at(list(dict.fromkeys(each.row for each in undone))):
            verdicts.look_again_at(record, row)
            if record.was_held_for_review(row):
                record.header.event += 1
                verdicts.announce(record, UNDO, record.header.event, row)
    else:
        held_labels.drop(record, repository.held_labels.of_batch(batch.batch))
        _delete_batch_of_labels(state, batch)
    if state.relearn_from <= repository.checkpoints.all()[0].event:
        raise InputError(
            f"batch {batch.batch} can no longer be undone: the rows from before it are past the "
            "retention limit"
        )
    batch.undone = 1
    repository.put([batch])
    record.header.event += 1
    state.relearn()
    return batch


def retract(state: State, label: StoredLabel) -> None:
    """Take back one label."""
    record, repository = state.record, state.record.repository
    if label.event <= repository.checkpoints.all()[0].event:
        raise InputError("that label can no longer be undone: it is past the retention limit")
    record.end_batches()
    state.flush()
    if batch := repository.batches.numbered(label.batch):
        batch.count -= 1
        batch.undone = int(not batch.count)
        repository.put([batch])
    state.relearn_from = min(state.relearn_from, label.event)
    _delete_labels(state, [label])
    state.relearn()


def delete_rows(record: Record, rows: Sequence[StoredRow]) -> None:
    """Delete rows with their decisions and labels. The caller then has the learners relearn."""
    header = record.header
    record.repository.rows.delete([row.event for row in rows])
    header.remembered -= len(rows)
    header.retained -= sum(row.event > header.cleared for row in rows)
    header.rewrites += 1


def _batch_to_undo(record: Record, number: int | None) -> StoredBatch:
    batches = record.repository.batches
    if number is None:
        if not (latest := batches.latest([LABEL, CORRECT])):
            raise InputError("there is no batch of labels to undo. `demur log` lists the others")
        return latest[0]
    if (batch := batches.numbered(number)) is None:
        raise InputError(f"there is no batch {number}. `demur log` lists them")
    if batch.undone:
        raise InputError(f"batch {number} has already been undone")
    if batch.kind not in (RUN, LABEL, CORRECT, ACTION, SET):
        raise InputError(f"batch {number} cannot be undone: what {batch.kind} replaced is gone")
    return batch


def _delete_batch_of_labels(state: State, batch: StoredBatch) -> None:
    repository, labels = state.record.repository, list[StoredLabel]()
    before, due = batch.first_event - 1, state.relearn_from
    state.relearn_from = math.inf  # Nothing has changed while the labels are only read.
    for turn in state.turns(state.record.header.event - before):
        found = repository.labels.between(before + turn.start, before + turn.stop)
        labels += [label for label in found if label.batch == batch.batch]
    state.relearn_from = due
    # What may yet be refused must not be committed in parts. A correction can reach further back.
    if due <= repository.checkpoints.all()[0].event or any(label.relearned for label in labels):
        _delete_labels(state, labels)
    else:
        for turn in state.turns(len(labels)):
            _delete_labels(state, labels[turn])


def _delete_labels(state: State, labels: Sequence[StoredLabel]) -> None:
    """Each leaves a retraction, since a reader of the record may have acted on it."""
    header, repository, now = state.record.header, state.record.repository, time.time()
    repository.labels.delete([label.event for label in labels])
    retractions = [
        Retraction(event, x.row, x.key, x.event, x.label, x.reviewer, now)
        for event, x in enumerate(labels, header.event + 1)
    ]
    repository.put(retractions)
    header.event += len(labels)
    Reviews(state.record).forget_second([x.row for x in labels if x.reviewer and not x.replaced])
    _relink(state, labels)
    rows = {row.event: row for row in repository.rows.at([label.row for label in labels])}
    awaited = [
        x
        for x in retractions
        if x.row in rows and (x.reviewer or state.record.was_held_for_review(rows[x.row]))
    ]
    events, own_rows = [x.event for x in awaited], [rows[x.row] for x in awaited]
    announced = verdicts.announce_all(state.record, UNDO, events, own_rows)
    for retraction, row, verdict in zip(awaited, own_rows, announced, strict=True):
        verdict.replaced, verdict.reviewer = retraction.label, retraction.reviewer
        verdicts.look_again_at(state.record, row)


def _relink(state: State, deleted: Sequence[StoredLabel]) -> None:
    """Have each remaining label of these labels' rows replace the one before it."""
    repository, events = state.record.repository, list({label.row for label in deleted})
    rows, remaining = repository.rows.at(events), repository.labels.of_rows(events)
    current = {row.event: row.label for row in rows}
    learned_at = {row.event: row.event for row in rows if row.label}
    for label in remaining:
        label.replaced, current[label.row] = current[label.row], label.label
        if label.replaced is None:
            label.relearned = label.outranks = 0
        learned_at.setdefault(label.row, label.event)
    repository.put(remaining)
    for label in deleted:
        if label.relearned:
            state.relearn_from = min(state.relearn_from, learned_at.get(label.row, label.event))
