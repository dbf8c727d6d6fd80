"""Labels for rows that were decided earlier, and their corrections."""

import math
import time as wall_clock
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from demur.core.contract import NO_LABEL
from demur.core.decisions import Outcome
from demur.core.driver import is_labelled
from demur.errors import InputError
from demur.features.serialization import label_text, valid
from demur.features.times import TimeParser
from demur.runtime import held_labels, recovery, verdicts
from demur.runtime.actions import is_held_for_review
from demur.runtime.lookup import find_row, find_rows, result_or_refusal
from demur.runtime.record import Record
from demur.runtime.requests import SERVED_RELEARNING_LIMIT, NewLabel
from demur.runtime.sources import outranks, source_of
from demur.runtime.state import State
from demur.runtime.swap_check import SwapCheck
from demur.storage.records import (
    CORRECT,
    LABEL,
    MODEL,
    REVIEWER,
    WITHHELD,
    HeldLabel,
    StoredLabel,
    StoredRow,
)

LEARNED = Outcome.LEARNED  # Looking up a member of an enum is slow.


class LabelBatch:
    """Labels that come together, in one list or in the tables of one file.

    Parameters
    ----------
    force
        Whether to take labels that look swapped.
    parser
        How to read their times, if they come from a file.
    first
        The number that errors give to the first label.
    """

    def __init__(
        self, state: State, force: bool, parser: TimeParser | None = None, first: int = 1
    ) -> None:
        self._state, self._force, self._parser = state, force, parser
        self._check, self._next_number = SwapCheck(state), first
        self.rows: list[StoredRow | None] = []
        """The row of each label that was last added."""

    def add(self, labels: Sequence[NewLabel], is_last: bool = True) -> list[Outcome]:
        """Apply labels. After an error, the caller must roll the transaction back."""
        rows = self.rows = self._rows_of(labels)
        return self._apply(labels, rows, self._times(labels, rows), is_last, give)

    def add_in_turns(
        self, labels: Sequence[NewLabel]
    ) -> Iterator[tuple[Sequence[NewLabel], list[Outcome]]]:
        """Apply a whole file's labels to a served state, which decides rows meanwhile.

        Each turn may be committed, so all are checked first. Gives each one's labels and outcomes.
        """
        rows = []
        for turn in self._state.turns(len(labels)):
            rows += self._rows_of(labels[turn])
            self._count(labels[turn], rows[turn], self._latest_labels(rows[turn]))
        times = self._times(labels, rows)
        self.verify()
        self._force = True
        for turn in self._state.turns(len(labels)):
            self.rows = self._rows_of(labels[turn])  # Some may have come only now.
            yield labels[turn], self._apply(labels[turn], self.rows, times[turn], False, give)

    def add_each(self, labels: Sequence[NewLabel]) -> list[Outcome | InputError]:
        """`add`, with an error in place of each label that is refused, which changes nothing."""
        found = [result_or_refusal(self._resolved, new, field="time") for new in labels]
        usable = [(new, *x) for new, x in zip(labels, found, strict=True) if isinstance(x, tuple)]
        some, rows, times = zip(*usable, strict=True) if usable else ((), (), ())
        outcomes = iter(self._apply(some, rows, times, True, _give_or_refuse))
        return [next(outcomes) if isinstance(x, tuple) else x for x in found]

    def verify(self) -> None:
        """Refuse the batch if its labels look swapped."""
        if not self._force:
            self._check.verify()

    def _rows_of(self, labels: Sequence[NewLabel]) -> list[StoredRow | None]:
        ids, keys = [new.id for new in labels], [new.key for new in labels]
        return find_rows(self._state.record, ids, keys)

    def _resolved(self, new: NewLabel) -> tuple[StoredRow | None, float]:
        source_of(new)
        row = find_row(self._state.record, new.id, new.key)
        return row, self._times([new], [row])[0]

    def _times(self, labels: Sequence[NewLabel], rows: Sequence[StoredRow | None]) -> list[float]:
        cells, first = [new.time for new in labels], self._next_number
        self._next_number += len(labels)
        if all(cell is None for cell in cells):
            return [math.nan] * len(labels)
        clock, row_times = self._state.streams.shared.clock, [row and row.time for row in rows]
        return clock.label_times(cells, np.array(row_times, float), first, self._parser).tolist()

    def _latest_labels(self, rows: Sequence[StoredRow | None]) -> dict[int, StoredLabel | None]:
        """Each row's latest label, by the row's event."""
        known = [row for row in rows if row]
        labels = self._state.record.latest_labels(known)
        return dict(zip((row.event for row in known), labels, strict=True))

    def _count(
        self,
        labels: Sequence[NewLabel],
        rows: Sequence[StoredRow | None],
        latest: dict[int, StoredLabel | None],
    ) -> None:
        """Add to the check for swapping the labels that would be learned."""
        state, find = self._state, self._state.labels.find
        self._check.add(
            (row, new.label)
            for row, new in zip(rows, labels, strict=True)
            if row
            and (
                (old := (latest[row.event] or row).label) is None
                or (
                    (new.correct or outranks(new, latest[row.event]))
                    and find(old) != find(state.renamed(new.label))
                )
            )
        )

    def _apply(
        self,
        labels: Sequence[NewLabel],
        rows: Sequence[StoredRow | None],
        times: Sequence[float],
        is_last: bool,
        apply: Any,
    ) -> list[Any]:
        state, record, latest = self._state, self._state.record, self._latest_labels(rows)
        if not self._force:
            self._count(labels, rows, latest)
        if is_last:
            self.verify()
        prefetch(state, [row for row in rows if row and not (latest[row.event] or row).label])
        outcomes: list[Any] = [None] * len(rows)
        # One key after another, so that each learner is opened once.
        for at in sorted(range(len(rows)), key=lambda at: getattr(rows[at], "key", "")):
            row = rows[at]
            outcomes[at] = apply(state, row, row and latest[row.event], labels[at], times[at])
            if row:  # The list may name it again, after the record's buffer was flushed.
                latest[row.event] = record.labelled.get(row.event) or latest[row.event]
        return outcomes


def prefetch(state: State, rows: Sequence[StoredRow]) -> None:
    """Fetch together the pending rows that are about to be labelled."""
    numbers = defaultdict(list)
    for row in rows:
        numbers[row.key].append(row.number)
    for key, some in numbers.items():
        state.streams.stream(key).expect_labels(some)


def give(
    state: State,
    row: StoredRow | None,
    latest: StoredLabel | None,
    new: NewLabel,
    time: float = math.nan,
) -> Outcome:
    """Apply one label, known since `time`. `latest` is the row's latest label in the record."""
    labels = state.streams.shared.labels
    label = state.renamed(new.label) if state.aliases else new.label
    if new.source is not None:
        source_of(new)  # It refuses an unknown one before anything has changed.
    code, current = labels.find(label), (latest or row).label if row else None
    is_same = current is not None and code != NO_LABEL and code == labels.reserve(current)
    if not is_same:  # A removed label may be sent again for a row that has it.
        labels.check_declared(label)
    if code == NO_LABEL:
        labels.code(label)  # It notes the spelling.
        outcome = Outcome.EMPTY
    elif row is None:
        outcome = held_labels.hold(state.record, label, new, time)
    elif current is None:
        outcome = _learn(state, row, label, code, new, time)
    else:
        is_redated = is_same and time == time and _is_postdated(state, row, latest, time)
        if is_redated or (new.correct and not is_same):
            outcome = _correct(state, row, current, label, new, time)
        elif outranks(new, latest) and _outranks_all(state.record, row, new):
            _supersede(state, row, current, current if is_same else label, new, time)
            outcome = Outcome.REPEATED if is_same else Outcome.CORRECTED
        else:
            outcome = Outcome.REPEATED if is_same else Outcome.CONFLICTING
    state.record.count_outcome(outcome)
    return outcome


def give_held(state: State, row: StoredRow, lines: Sequence[HeldLabel]) -> None:
    """Apply the labels that waited for a row. One that is refused does not cost it its decision."""
    record = state.record
    for line in lines:
        time = math.nan if line.time is None else line.time
        new, latest = held_labels.released(line), record.latest_label(row)
        if isinstance(_give_or_refuse(state, row, latest, new, time), InputError):
            held_labels.give_up(record, [line])
        else:
            held_labels.drop(record, [line])


def _give_or_refuse(*arguments: Any) -> Outcome | InputError:
    return result_or_refusal(give, *arguments, field="label")


def _learn(
    state: State, row: StoredRow, label: Any, code: int | None, new: NewLabel, time: float
) -> Outcome:
    """Give a row its first label."""
    streams, keyed = state.streams, state.key_column is not None
    stream = streams.open(row.key) if keyed else streams.loaded[row.key]
    learner = stream.learner
    if keyed:
        code = learner.labels.find(label)
    # A label becomes a class only if it is learned.
    if code is None or code == NO_LABEL or code in learner.labels.unseen:
        if not stream.can_learn(row.number):
            return _count_only(state, row, label, new, time)
        learner.labels.reserve(label)
        state.labels.code(label)
    code = learner.labels.code(label)
    reviewed = False
    if learner.clock.assumes and is_held_for_review(state, row):
        reviewed = source_of(new) in (REVIEWER, MODEL) or (learner.clock.reviews and not new.source)
    if not stream.deliver(row.number, code, time, reviewed):
        return _count_only(state, row, label, new, time)
    if keyed:
        state.labels.code(label)
    stored = add_to_record(state.record, LABEL, row, learner.labels.names[code], new, time)
    stored.reviewed = int(reviewed)
    return LEARNED


def _count_only(state: State, row: StoredRow, label: Any, new: NewLabel, time: float) -> Outcome:
    """Record a label and count it in the ledgers, although its row is no longer pending."""
    learner, stream = state.streams.shared, state.streams.open(row.key)
    is_asked = is_labelled(learner.feedback.value, row.reason is None, bool(row.audit))
    if is_asked and not learner.takes_delay:
        raise InputError(
            f"the label of id {row.id!r} is late: {learner.name} needs each before the next row"
        )
    stream.learner.labels.reserve(label)
    name = state.labels.names[state.labels.reserve(label)]
    stored = add_to_record(state.record, LABEL, row, name, new, time)
    recovery.apply_without_relearning(state.record, stream, row, stored)
    return Outcome.EXPIRED if is_asked else Outcome.NOT_ASKED


def _is_postdated(state: State, row: StoredRow, latest: StoredLabel | None, time: float) -> bool:
    """Whether a row's label still waits for a date that is later than this one."""
    due = latest.time if latest else row.label_time
    return due is not None and due > max(time, state.streams.open(row.key).now)


def _outranks_all(record: Record, row: StoredRow, new: NewLabel) -> bool:
    """Whether a label is trusted more than any that its row has had.

    Otherwise an outcome that is sent again would overturn a reviewer's correction of it.
    """
    return row.label is None and all(outranks(new, each) for each in record.labels_of(row))


def _supersede(
    state: State, row: StoredRow, current: str, label: Any, new: NewLabel, time: float
) -> None:
    """Put a more trusted label in place of a row's, without the delay of relearning.

    One that agrees is recorded too, so that it stands if the other is undone.
    """
    stream = state.streams.open(row.key)
    stream.learner.labels.reserve(label)
    name = current if label == current else state.labels.names[state.labels.code(label)]
    stored = add_to_record(state.record, LABEL, row, name, new, time, current)
    stored.outranks = 1
    if not stored.confirms:
        recovery.apply_without_relearning(state.record, stream, row, stored)


def _correct(
    state: State, row: StoredRow, current: str, label: Any, new: NewLabel, time: float
) -> Outcome:
    """Replace a row's label, and have the model unlearn the old one if it still can."""
    record, code = state.record, state.labels.find(label)
    stream = state.streams.open(row.key)
    stream.learner.labels.reserve(label)
    name = state.labels.names[state.labels.code(label) if code is None else code]
    earlier = record.labels_of(row)
    learned_at = row.event if row.label or not earlier else earlier[0].event
    oldest = record.repository.checkpoints.all()[0].event
    if state.incremental:
        oldest = max(oldest, record.header.event - SERVED_RELEARNING_LIMIT)
    stored = add_to_record(state.record, CORRECT, row, name, new, time, current)
    if row.label is not None and row.delivery == WITHHELD:  # The model never had the old one.
        stored.relearned = 1
    elif learned_at > oldest and state.streams.shared.saves:
        stored.relearned, state.relearn_from = 1, min(state.relearn_from, learned_at)
        for each in earlier:
            each.relearned = int(each.replaced is not None)
        record.repository.put(earlier)
    else:
        recovery.apply_without_relearning(record, stream, row, stored)
    return Outcome.CORRECTED


def add_to_record(
    record: Record,
    kind: str,
    row: StoredRow,
    name: Any,
    new: NewLabel,
    time: float = math.nan,
    replaced: str | None = None,
) -> StoredLabel:
    """Buffer a row's label under its `name`, and its verdict if an application may await one."""
    if type(new) is held_labels.ReleasedLabel:
        record.header.event += 1
        event, batch = record.header.event, new.batch
    else:
        event, batch = record.next_events(kind)
    text, source, now = label_text(name) or "", source_of(new), wall_clock.time()
    stored = StoredLabel(event, row.event, row.key, row.number, batch, text, source, now, replaced)
    if time == time:
        stored.time = time
    if new.reviewer:
        stored.reviewer = valid(str(new.reviewer))
    if new.note:
        stored.note = valid(str(new.note))
    record.labelled[row.event] = stored
    record.new_labels.append(stored)
    if new.reviewer or record.was_held_for_review(row):
        verdict = verdicts.announce(record, LABEL, event, row)
        verdict.replaced, verdict.reviewer, verdict.note = replaced, stored.reviewer, stored.note
    return stored
