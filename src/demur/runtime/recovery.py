"""Bringing the learners up to date from a checkpoint, by replaying the record as it now reads.

Opening a state, undoing, correcting and forgetting all come to this. Recorded decisions stand.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from demur.core.batch import plan_of
from demur.core.contract import NO_LABEL, Prediction
from demur.core.pending import NEVER
from demur.features.frames import table_of_dicts
from demur.features.serialization import cells_from, label_text
from demur.learners import waiting
from demur.runtime.decision_history import LaterDecision, as_first_decided, later_decisions
from demur.runtime.label_codes import LabelCodes, column_of
from demur.runtime.record import Record, learner_options
from demur.runtime.streams import Stream, Streams
from demur.storage.records import BY_REVIEW, WITHHELD, StoredAction, StoredLabel, StoredRow

_WINDOW = 20_000  # Events read at a time.
_FEW_ROWS = 16  # Up to here, a row at a time is quicker than a table.


def catch_up(record: Record, streams: Streams, start: int, stops: Collection[int]) -> Iterator[int]:
    """Replay the events after `start`, pausing just after each of `stops`."""
    repository, last = record.repository, record.header.event
    if start == last:
        return
    corrections = {x.row: x for x in repository.labels.corrections(start) if x.relearned}
    changes = {change.event for change in repository.settings_changes() if change.event > start}
    for stop in sorted({*range(start + _WINDOW, last, _WINDOW), *changes, *stops, last}):
        by_key: dict[str, list[Any]] = defaultdict(list)
        pages: list[Any] = [*repository.rows.pages(start, stop)]
        later = repository.labels.between(start, stop), repository.actions.between(start, stop)
        if record.header.has_replaced_decisions:
            pages = [as_first_decided(repository, page) for page in pages]
            pages.append(later_decisions(repository, start, stop))
        for event in chain(*pages, *later):
            by_key[event.key].append(event)
        for key, events in by_key.items():
            events.sort(key=attrgetter("event"))
            _Replay(record, streams.open(key), corrections).run(events)
        if stop in changes:
            streams.configure(learner_options(record.settings(stop)))
        if stop in stops:
            yield stop
        start = stop


def apply_without_relearning(
    record: Record, stream: Stream, row: StoredRow, label: StoredLabel
) -> None:
    """Apply a label that comes too late to be learned, or to have an earlier one unlearned.

    If the earlier label still waits in the row's pending entry, it is replaced there. Otherwise
    only the ledgers can count the new one.
    """
    learner, stream.changed = stream.learner, True
    codes = LabelCodes(record.header, learner.labels)
    old = codes.mention(label.replaced or label_text(learner.options.get("assume")))
    if label.replaced is None and learner.blocks(codes.mention(_acted_on(record, row, label))):
        old = NO_LABEL  # Silence did not label it.
    new = codes.learn(label.label) if label.replaced else codes.mention(label.label)
    prediction = Prediction(*codes.predictions([row])[0].item())
    learner.make_room(learner.engine.width)
    if not stream.deliver(row.number, new, _time_of(label)):
        learner.amend(row.number, prediction, old, new)
        stream.is_amended = True


def apply_action(record: Record, stream: Stream, stored: StoredAction) -> None:
    """Tell a learner of a later action. It matters only while its row is pending."""
    learner, stream.changed = stream.learner, True
    code = LabelCodes(record.header, learner.labels).actions([stored.action]).item()
    stream.fetch([stored.number])
    learner.record_action(stored.number, code)


class _Replay:
    """The replay of one key's events. A corrected label is learned in place of the first."""

    def __init__(self, record: Record, stream: Stream, corrections: dict[int, StoredLabel]) -> None:
        self._record, self._stream, self._corrections = record, stream, corrections
        self._codes = LabelCodes(record.header, stream.learner.labels)

    def run(self, events: list[StoredRow | StoredLabel | StoredAction | LaterDecision]) -> None:
        self._stream.changed = True
        self._stream.expect_labels([x.number for x in events if isinstance(x, StoredLabel)])
        rows: list[StoredRow] = []
        for event in (*events, None):
            if rows and not (isinstance(event, StoredRow) and event.number == rows[-1].number + 1):
                self._decide(rows)
                rows = []
            if isinstance(event, StoredRow):
                rows.append(event)
            elif isinstance(event, LaterDecision):
                self._decide_again(event)
            elif isinstance(event, StoredAction):
                apply_action(self._record, self._stream, event)
            elif event and not (event.relearned or event.confirms):
                self._label(event)

    def _decide_again(self, later: LaterDecision) -> None:
        stream, learner = self._stream, self._stream.learner
        if stream.holds(later.withdrawn):
            learner.skip_to(later.row.number - 1)
            stream.fetch_due((math.nan,), learner.pending_limit)
            waiting.decide_again(learner, later.withdrawn, self._codes.predictions([later.row]))

    def _label(self, label: StoredLabel) -> None:
        stream = self._stream
        if label.replaced is None:
            if final := self._corrections.get(label.row):
                label.label, label.time = final.label, final.time or label.time
            if stream.can_learn(label.number):
                code = self._codes.learn(label.label)
                stream.deliver(label.number, code, _time_of(label), bool(label.reviewed))
                return
        for row in self._record.repository.rows.at([label.row]):
            apply_without_relearning(self._record, stream, row, label)

    def _decide(self, rows: list[StoredRow]) -> None:
        learner, finals = self._stream.learner, [self._corrections.get(row.event) for row in rows]
        texts = [row.label and (x or row).label for row, x in zip(rows, finals, strict=True)]
        codes = {text: self._codes.learn(text) for text in dict.fromkeys(texts)}
        for row, final in zip(rows, finals, strict=True) if any(finals) else ():
            if row.label and final and final.time is not None and row.label_time is not None:
                row.label_time = final.time
        delivery, waits = column_of(rows, "delivery"), column_of(rows, "is_label_to_come")
        plan = plan_of(
            len(rows),
            time=column_of(rows, "time"),
            sample_weight=column_of(rows, "weight", 1.0),
            delay=column_of(rows, "delay", NEVER),
            due_time=column_of(rows, "label_time", NEVER),
            label=np.where(delivery == WITHHELD, NO_LABEL, [codes[text] for text in texts]),
            lasting=waits,
            volunteered=~waits,
            reviewed=delivery == BY_REVIEW,
            action=self._codes.actions([row.action for row in rows]),
        )
        predictions = self._codes.predictions(rows)
        cells = [cells_from(row.cells or "{}") for row in rows]
        learner.skip_to(rows[0].number - 1)  # Past rows that were undone or forgotten.
        self._stream.fetch_due(plan["time"], learner.pending_limit)
        if len(rows) > _FEW_ROWS:
            learner.run(table_of_dicts(cells), plan, predictions)
        else:
            for one in zip(cells, plan, predictions, strict=True):
                learner.rerun_one(*one)


def _acted_on(record: Record, row: StoredRow, label: StoredLabel) -> str | None:
    """The label that had been acted on when this label came: the action, or else the answer."""
    later = record.repository.actions.of_rows([row.event])
    actions = [row.action, *(each.action for each in later if each.event < label.event)]
    return actions[-1] or (None if row.reason else row.guess)


def _time_of(label: StoredLabel) -> float:
    return math.nan if label.time is None else label.time
