"""A fast path for single rows and labels, in a plain model that is kept in memory.

Most of such a call's time is Python's, spent on ruling out keys, schemas, clocks, actions and
corrections. The fast path rules them out once, for all the calls until the state is next used in
another way. `python -m benchmarks.speed` measures it, and a test checks that it leaves the same
record as the general path.
"""

import math
import time
from collections.abc import Mapping
from typing import Any, Self

from demur.core.contract import NO_LABEL, is_compiled
from demur.core.decisions import Decision, Outcome, decision
from demur.features.frames import SPARSE
from demur.features.serialization import cells_of_row, id_text, label_text
from demur.features.table_encoder import TableEncoder
from demur.runtime import labelling
from demur.runtime.recording import stored_row
from demur.runtime.requests import NewLabel
from demur.runtime.sources import source_of
from demur.runtime.state import State
from demur.storage.records import LABEL, OUTCOME, RUN, StoredLabel, Verdict


class FastPath:
    """Decides and labels rows as `deciding` and `labelling` would, or declines and changes nothing.

    The record's counts lag behind it. Before any other use of the state, call `close` and drop it.
    """

    def __init__(self, state: State) -> None:
        self._record, self._header = record, header = state.record, state.record.header
        self._key, self._unstored = header.key, state.unstored
        self._new_rows, self._new_labels = record.new_rows[header.key], record.new_labels
        self._labelled = record.labelled
        self._stream, self._names = state.streams.loaded[header.key], state.labels.names
        self._rows, self._first_event = header.rows, header.event
        self._last_event = state.next_checkpoint - 1  # The general path writes checkpoints.
        self._row_batch, self._label_batch = record.batch(RUN).batch, record.open_batch(LABEL)
        self._counted_labels = self._label_batch.count if self._label_batch else 0
        self._known: dict[Any, tuple[int, str, int]] = {}  # By spelling: code, text and batch.
        encoder = self._stream.learner.encoder
        self._row_encoder = encoder.row_encoder if isinstance(encoder, TableEncoder) else None
        self._follow_learner()

    @classmethod
    def of(cls, state: State) -> Self | None:
        """The fast path of a state in memory that has just decided a row, if it can have one."""
        learner, header = state.streams.shared, state.record.header
        if learner.clock.reads_rows or state.key_column or state.selector or state.aliases:
            return None
        if state.in_transaction or header.held or header.has_later_actions:
            return None
        # With more labels, each decision's probabilities are recorded too.
        is_binary = len(learner.labels.names) <= 2
        return cls(state) if is_binary and is_compiled(learner.engine.state) else None

    def decide(self, row: Mapping[Any, Any], id: Any) -> Decision | None:
        """Decide a row that is new."""
        header, key, names = self._header, self._key, self._names
        if (event := header.event + 1) > self._last_event or type(row) is not dict or SPARSE in row:
            return None
        if id is None and not header.ids_given:
            text = f"{(id := self._rows + 1)}"
        elif not (header.ids_given and (text := id_text(id))) or self._record.find(key, text):
            return None
        regular = self._row_encoder and self._row_encoder.regular
        encoded = regular.encode(row) if regular and not regular.others else None
        cells = cells_of_row(row, self._unstored, encoded is not None)
        if self._stream.store is not None:
            self._stream.fetch_due((math.nan,), self._stream.learner.pending_limit)
        numbers, tokens, weights = encoded or self._stream.learner.encoder.encode_row(row)
        if len(numbers) != self._width or len(names) != self._labels:
            self._stream.learner.prepare_for_row(len(numbers), probabilities=False)
            self._follow_learner()
        decided = self._engine.decide(numbers, tokens, weights)
        made, evidence = decision(id, names, decided), self._engine.single.evidence
        self._new_rows[text] = stored_row(
            event, self._row_batch, key, text, cells, decided, made.guess, evidence
        )
        header.event = event
        self._rows += 1
        return made

    def label(self, new: NewLabel) -> bool:
        """Learn a row's first label, if it is one of the model's. Gives whether it did."""
        if not (new.key is new.time is None):
            return False
        try:
            code, text, batch = self._known[new.label]
        except (KeyError, TypeError):
            return self._adds_to_known(new.label) and self.label(new)
        record, id = self._record, id_text(new.id)
        if (row := self._new_rows.get(id)) is not None:
            if row.event in self._labelled:
                return False
        elif not (row := record.find(self._key, id)) or (record.latest_label(row) or row).label:
            return False
        if new.source is not None:
            source_of(new)  # It refuses an unknown one before anything has changed.
        if not self._deliver(row.number, code):
            return False
        if not (new.source is new.reviewer is new.note is row.action is None):
            labelling.add_to_record(record, LABEL, row, self._names[code], new)
            return True
        event, now = self._header.event + 1, time.time()
        stored = StoredLabel(event, row.event, row.key, row.number, batch, text, OUTCOME, now)
        self._header.event, self._labelled[row.event] = event, stored
        self._new_labels.append(stored)
        if row.reason or row.audit:
            verdict = Verdict(event, row.event, row.key, LABEL, now, text, OUTCOME)
            record.new_verdicts.append(verdict)
        return True

    def close(self) -> None:
        """Bring the record's counts up to date."""
        record, events = self._record, self._header.event - self._first_event
        rows = self._rows - self._header.rows
        self._stream.changed |= events > 0
        record.batch(RUN).count += rows
        record.count_rows(rows)
        if self._label_batch and (labels := events - rows):
            self._label_batch.count = self._counted_labels + labels
            record.count_outcome(Outcome.LEARNED, labels)

    def _follow_learner(self) -> None:
        """Take the learner's present engine. A new column or label gives it another."""
        stream, learner = self._stream, self._stream.learner
        self._engine = learner.engine
        self._deliver = stream.deliver if stream.store else learner.engine.deliver
        self._width, self._labels = learner.engine.width, len(self._names)
        if self._labels > 2:
            self._last_event = 0

    def _adds_to_known(self, label: Any) -> bool:
        labels = self._stream.learner.labels
        code = labels.find(label)
        if code is None or code == NO_LABEL or code in labels.unseen:
            return False
        if not (self._label_batch and labels.is_declared(label)):
            return False
        text = label_text(self._names[code]) or ""
        self._known[label] = labels.code(label), text, self._label_batch.batch
        return True
