"""What every public learner does: decide rows, remember them by id, and take their labels."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core import pending
from demur.core.contract import NO_LABEL, Reason
from demur.core.driver import is_labelled
from demur.encoding.dicts import flattened
from demur.encoding.encoder import Encoder
from demur.encoding.frames import as_column, as_table
from demur.encoding.labels import label_key
from demur.errors import InputError
from demur.learners import snapshot
from demur.learners.base import MAX_PENDING as MAX_PENDING
from demur.learners.base import Base
from demur.learners.decisions import Decision, Decisions, Outcome, decision
from demur.store import archive, fingerprints
from demur.store.history import History, id_text, verdicts_of

_LEARNED = Outcome.LEARNED  # Looking up a member of an enum is slow.


class Model(Base):
    """Decides rows one at a time or many at once, and learns from labels whenever they come."""

    def __init__(self, options: dict[str, Any], encoder: Encoder) -> None:
        super().__init__(options, encoder)
        self.history = History()
        self.outcomes = {outcome.value: 0 for outcome in Outcome}
        """How many labels, given for rows decided earlier, had each `Outcome`."""
        self.metadata: dict[str, Any] = {}
        """JSON values to save with the model. The command line keeps its settings here."""

    @property
    def remembered(self) -> int:
        """Rows whose ids it still knows."""
        return len(self.history.slots)

    def decide(self, row: Mapping[Any, Any], id: Any = None) -> Decision:
        """Answer a row or abstain, and keep it until `label` is called with the decision's id.

        The same `id` and row again get the same decision, and change nothing.
        """
        if type(row) is not dict:
            row = dict(flattened(row))
        history, key = self.history, None
        if id is not None:
            if not (key := id_text(id)):
                raise InputError(f"{id!r} cannot be an id: it is empty")
            if key in history.slots:
                return decision(id, self.labels.names, history.repeat(key, row))

        numbers, tokens, weights = self.encoder.encode_row(row)
        self.make_room(len(numbers))
        if not self.takes_delay:
            self._forget_last()
        decided = self.engine.decide(numbers, tokens, weights)
        if key:
            history.add(key, decided, row)
        elif (key := str(id := decided[0])) not in history.slots:
            history.add(key, decided)
        else:
            self.engine.deliver(id, NO_LABEL)
            raise InputError(f"this row's number, {id}, is another row's id. Give every row an id")
        if len(history.slots) > history.trim_at:
            self._trim_history()
        return decision(id, self.labels.names, decided)

    def label(self, id: Any, label: Any) -> Outcome:
        """Learn the true label of a row that was decided, scored against that decision."""
        outcome = self._teach(self.history.slots.get(id_text(id)), label)
        if not self.takes_delay and outcome is Outcome.EXPIRED:
            raise InputError(
                f"the label of id {id!r} is late: {self.name} needs each before the next row"
            )
        self.outcomes[outcome] += 1
        return outcome

    def replay(
        self, X: Any, y: Iterable[Any] | None = None, delay: int = 0, ids: Any = None
    ) -> Decisions:
        """Decide rows in order, learning row t's label just after row t + `delay` is decided.

        With `ids`, rows are remembered as by `decide`: one without a label waits for it, and one
        seen before keeps its decision. Without, nothing is remembered and no label can follow.
        """
        self.check_delay(delay)
        table, first = as_table(X), self.rows + 1
        given = None if y is None else as_column(y)
        if ids is not None:
            ids = ids.to_pylist() if hasattr(ids, "to_pylist") else list(ids)
        for what, column in (("labels", given), ("ids", ids)):
            if column is not None and len(column) != len(table):
                raise InputError(f"there are {len(table):,} rows but {len(column):,} {what}")

        if ids is not None:
            return self._replay_remembering(table, given, delay, ids)
        truth = self._codes(given, len(table))
        verdicts = self._run(table, truth, delay)
        return Decisions(range(first, self.rows + 1), tuple(self.labels.names), verdicts, truth)

    def recall(self, ids: Iterable[Any]) -> Decisions:
        """The decisions that remembered rows were given, with the labels they have had since."""
        ids = list(ids)
        try:
            records = self.history.read([self.history.slots[id_text(id)] for id in ids])
        except KeyError as error:
            raise InputError(f"no remembered row has the id {error}") from None
        return Decisions(ids, tuple(self.labels.names), verdicts_of(records), records["label"])

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that the model knows to one file, atomically. `demur.load` reads it."""
        archive.write(path, *snapshot.take(self))

    def _replay_remembering(
        self, table: pa.Table, labels: pa.Array | None, delay: int, ids: Sequence[Any]
    ) -> Decisions:
        keys, digests = list(map(id_text, ids)), fingerprints.of_table(table)
        if "" in keys:
            raise InputError(f"row {keys.index('') + 1:,} of these has an empty id")
        slots, is_new = self.history.place(keys, digests)
        truth = self._codes(labels, len(table))
        had_label = self.history.first_values("label", truth, slots, is_new) != NO_LABEL
        relabelled = ~is_new & (truth != NO_LABEL)
        waiting = pending.UNSCHEDULED if self.takes_delay else NO_LABEL
        scheduled = np.where(truth == NO_LABEL, np.int16(waiting), truth)

        def teach(index: int) -> None:
            self.outcomes[self._teach(int(slots[index]), self.labels.names[truth[index]])] += 1

        # A label for a row that still waits is learned in its turn, between the new rows.
        start = 0
        for stop in [*np.flatnonzero(relabelled & ~had_label).tolist(), len(table)]:
            if start < stop and (new := is_new[start:stop]).any():
                at, first = start + np.flatnonzero(new), self.rows + 1
                verdicts = self._run(table[start:stop].filter(new), scheduled[at], delay)
                new_keys = list(compress(keys[start:stop], new.tolist()))
                self.history.extend(new_keys, digests[at], first, verdicts, truth[at])
            if stop < len(table):
                teach(stop)
            start = stop + 1
        for index in np.flatnonzero(relabelled & had_label).tolist():
            teach(index)

        verdicts = verdicts_of(self.history.read(slots))
        if len(self.history.slots) > self.history.trim_at:
            self._trim_history()
        return Decisions(ids, tuple(self.labels.names), verdicts, truth)

    def _teach(self, slot: int | None, label: Any) -> Outcome:
        if slot is None:
            return Outcome.EMPTY if label_key(label) is None else Outcome.UNKNOWN
        earlier, row, _, _, reason, audit = self.history.get(slot)
        if earlier != NO_LABEL and (key := label_key(label)) is not None:
            same = key == label_key(self.labels.names[earlier])
            return Outcome.REPEATED if same else Outcome.CONFLICTING
        code = self.labels.code(label)
        if code == NO_LABEL:
            return Outcome.EMPTY
        if code >= self.label_room:
            self.make_room(self.engine.width)
        if self.engine.deliver(row, code):
            self.history.set_label(slot, code)
            return _LEARNED
        asked = is_labelled(self.feedback.value, reason == Reason.ANSWERED, audit)
        return Outcome.EXPIRED if asked else Outcome.NOT_ASKED

    def _trim_history(self) -> None:
        log = self.engine.pending
        entries = log.entries[: log.cursor[0]["used"]]
        self.history = self.history.trimmed(entries["row"][entries["open"]])
