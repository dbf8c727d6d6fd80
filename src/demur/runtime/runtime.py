"""The runtime: every use case that changes a state, each written once."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from demur.core.contract import NO_LABEL, Records
from demur.core.decisions import ActionOutcome, Decision, Decisions, Outcome
from demur.errors import InputError, StorageError
from demur.features.dicts import flattened
from demur.features.frames import as_column, table_of_dicts
from demur.features.serialization import cells_from
from demur.features.times import TimeParser
from demur.learners.base import SAMPLE, Learner
from demur.learners.clock import Wait
from demur.runtime import (
    deciding,
    forgetting,
    isolating,
    labelling,
    reconsidering,
    saving,
    settings,
    undoing,
    verdicts,
)
from demur.runtime.actions import record_by_id
from demur.runtime.fast_path import FastPath
from demur.runtime.forgetting import Forgotten
from demur.runtime.labelling import LabelBatch
from demur.runtime.lookup import find_row, find_rows, result_or_refusal
from demur.runtime.reader import RecordReader
from demur.runtime.recall import decisions_of
from demur.runtime.record import Record
from demur.runtime.repeated_files import FileDigest, LabelledTable
from demur.runtime.replaying import TableReplay
from demur.runtime.requests import NewAction, NewLabel, NewRow
from demur.runtime.reviews import Reviews
from demur.runtime.schema import InputSchema
from demur.runtime.state import State
from demur.runtime.workers import Worker, WorkerPool
from demur.storage.locations import Location, Version, locate
from demur.storage.records import CORRECT, LABEL, Header, StoredLabel, StoredRow
from demur.storage.sqlite import Place


class Runtime:
    """An open state. It is not safe to share between threads: `Model` adds a lock.

    Each method is all or nothing. In a state that `opening.open_state` gave, what it did is on
    disk when it returns, unless it is called within `transaction`.
    """

    def __init__(
        self, state: State, location: Location | None = None, is_view: bool = False
    ) -> None:
        """`is_view` says that the state's repository is only open for reading."""
        self._bare_state, self._location, self._is_view = state, location, is_view
        self._fast_path: FastPath | None = None
        self.known_versions: dict[Hashable, Version | None] = {}
        """The version of each file that this state was loaded from or saved to."""
        self.on_close: Callable[[], Any] | None = None

    @classmethod
    def new(cls, learner: Learner, key_column: str | None = None) -> Self:
        """A state with no file, around a blank learner."""
        return cls(State(Record(Header(learner.name, key_column), learner.options), learner))

    def __getstate__(self) -> dict[str, Any]:
        # A copy has no file.
        own = {"_bare_state": self._state, "_location": None, "on_close": None}
        return vars(self) | own

    @property
    def _state(self) -> State:
        """The state, with its counts brought up to date with the fast path."""
        if self._fast_path:
            self._fast_path.close()
            self._fast_path = None
        return self._bare_state

    @property
    def header(self) -> Header:
        """The state's identity and running counts. Do not change them."""
        return self._state.record.header

    @property
    def learner(self) -> Learner:
        """The only learner, or else a blank one with the options and the labels of all keys."""
        return self._current().streams.shared

    @property
    def has_file(self) -> bool:
        """Whether every change goes to a file."""
        return self._state.durable

    @property
    def schema(self) -> InputSchema:
        """The parts that the columns play."""
        return self._state.schema

    @property
    def added_columns(self) -> list[str]:
        """The features that `set` has added."""
        return self._state.added

    @property
    def unknown_columns(self) -> list[str]:
        """The first few columns that were left out because the model never had them."""
        return list(self._state.selector.unknown) if self._state.selector else []

    def summaries(self) -> dict[str, dict[str, Any]]:
        """What each key's learner says of itself."""
        return self._current().streams.summaries()

    def reader(self) -> RecordReader:
        """A view of the state, which is valid until it next changes."""
        state = self._current()
        if state.in_transaction or not (state.durable or self._is_view):
            state.flush()
        return RecordReader(state.record, state.streams.shared, state.streams.summaries)

    def facts(self) -> dict[str, Any]:
        """What the only learner can tell about itself, with words named from recent rows."""
        recent = self.reader().record.repository.rows.latest(SAMPLE, self.header.cleared)
        rows = [cells_from(row.cells or "{}") for row in recent]
        return self.learner.facts(table_of_dicts(rows) if rows else self.learner.latest_rows)

    def renamed(self, label: Any) -> Any:
        """A label under its current name."""
        return self._state.renamed(label)

    def id_in(self, row: Mapping[Any, Any]) -> Any:
        """The cell of a row's id column, if the schema names one."""
        return self._state.selector.id_in(row) if self._state.selector else None

    def use_schema(self, schema: InputSchema, unknown: Sequence[str] | None = None) -> None:
        """Apply an input schema from now on, and keep it in a state that has a file.

        `unknown` is for a caller that has looked at the columns to come: only those are then left
        out as unknown.
        """
        state = self._current()
        if state.durable:
            with state.transaction():
                schema.store_in(state.record.repository)
        state.use_schema(schema, unknown)

    def file_digest(self, tables: Iterator[LabelledTable], piped: bool) -> FileDigest:
        """Recognise a file without ids, from its first tables, and number its rows."""
        return FileDigest(self._state.record, tables, piped)

    def use_workers(self, workers: Sequence[Worker]) -> None:
        """Have other processes decide the keys' rows."""
        self._state.streams.workers = WorkerPool(workers, self._state.streams)

    def update_document(self, name: str, change: Callable[[Any], Any]) -> Any:
        """Replace a front end's JSON value with a function of it, which is None at first."""
        with self.transaction():
            documents = self._state.record.repository.documents
            documents.put(name, changed := change(documents.get(name)))
            return changed

    def decide(
        self,
        row: Mapping[Any, Any],
        id: Any = None,
        probabilities: bool = False,
        action: Any = None,
    ) -> Decision:
        """Decide a row, which then waits for its label. One that comes again keeps its decision."""
        is_plain = action is None and not probabilities
        fast_path = self._fast_path
        if is_plain and fast_path is not None and (made := fast_path.decide(row, id)) is not None:
            return made
        state = self._state
        if state.durable or state.is_stale:
            with state.transaction():
                return deciding.decide(state, row, id, probabilities, action)
        made = deciding.decide(state, row, id, probabilities, action)
        if is_plain:
            self._fast_path = FastPath.of(state)
        return made

    def stored_row(self, row: Mapping[Any, Any], id: Any) -> StoredRow:
        """The record of a row that `decide` has just given this id."""
        state, key = self._current(), None
        if state.key_column is not None:
            cells = flattened(row)
            key = cells[deciding.key_column_among(state, list(cells))]
        found = find_row(state.record, id, key)
        assert found
        return found

    def decide_each(self, rows: Sequence[NewRow], probabilities: bool = False) -> isolating.Decided:
        """`decide` for a list, with an error in place of each row that is refused."""
        with self._state.transaction():
            return isolating.decide_each(self._state, rows, probabilities)

    def plan(
        self,
        table: pa.Table,
        labels: pa.Array | None = None,
        delay: Wait = 0,
        label_times: Any = None,
        **reading: Any,
    ) -> Records:
        """The times, weights and label schedule of a table's rows. See `Clock.plan`."""
        learner, now = self.learner, self._state.now() if reading.get("live") else math.nan
        delay = learner.check_delay(delay)
        return learner.clock.plan(table, delay, label_times, labels, now=now, **reading)

    def replay(
        self,
        table: pa.Table,
        labels: pa.Array | None,
        plan: Records,
        ids: Sequence[Any] | None = None,
        probabilities: bool = False,
        explain: bool = False,
        actions: pa.Array | None = None,
    ) -> Decisions:
        """Decide a table's rows in order, learning their labels when the `plan` says."""
        state = self._current()
        selector = state.selector if state.recording else None
        if ids is None and selector and (column := selector.id_column(table.column_names)):
            ids = as_column(table[column]).to_pylist()
        replay = TableReplay(state, table, labels, plan, probabilities, actions)
        if ids is None:
            return replay.without_ids(explain)
        with state.transaction():
            decisions = replay.by_id(ids)
            if not explain:
                return decisions
            rows, reader = find_rows(state.record, ids, replay.keys()), self.reader()
            return replace(decisions, explanations=[reader.reasons(row) for row in rows if row])

    def preview(self, table: pa.Table, probabilities: bool = False) -> Decisions:
        """What each row would get from the only learner if it came next. Nothing changes."""
        state, learner = self._state, self.learner
        plan = learner.clock.preview_plan(table, state.now())
        features = state.selector.of_table(table) if state.selector else table
        output = learner.run_preview(features, plan, probabilities)
        ids, truth = [None] * len(plan), np.full(len(plan), NO_LABEL, np.int16)
        wanted = output.probabilities if probabilities else None
        return decisions_of(state.record, learner.labels, ids, output.predictions, truth, wanted)

    def label(self, new: NewLabel) -> Outcome:
        """Learn a row's label, scored against the decision that it got."""
        if self._fast_path is not None and self._fast_path.label(new):
            return labelling.LEARNED
        state = self._state
        is_plain = not (state.durable or state.is_stale or new.correct) and new.time is None
        if is_plain and (row := find_row(state.record, new.id, new.key)):
            return labelling.give(state, row, state.record.latest_label(row), new)
        with state.transaction():
            return LabelBatch(state, force=True).add([new])[0]

    @contextmanager
    def label_batch(
        self, source: str | None = None, force: bool = False, parser: TimeParser | None = None
    ) -> Iterator[LabelBatch]:
        """One batch of labels, to which lists may be added. It is refused if it looks swapped."""
        state, before = self._state, self.header.event
        try:
            with self.batch(source):
                yield (batch := LabelBatch(state, force, parser))
                batch.verify()
        except InputError as error:
            if state.waiting_rows and not isinstance(error, StorageError):
                # Its first turns may have been committed.
                for own in state.record.repository.batches.latest([LABEL, CORRECT], 2):
                    if own.first_event > before:
                        self.undo(own.batch)
            raise

    def label_each(
        self,
        labels: Sequence[NewLabel],
        force: bool = False,
        parser: TimeParser | None = None,
        first: int = 1,
    ) -> list[Outcome | InputError]:
        """`label` for a list, with an error in place of each label that is refused.

        If the list looks swapped, it raises `SwappedLabels` and changes nothing.
        """
        with self._state.transaction():
            return LabelBatch(self._state, force, parser, first).add_each(labels)

    def record_actions(self, done: Sequence[NewAction]) -> list[ActionOutcome | InputError]:
        """Record what was done with rows, with an error in place of each action that is refused."""
        with self._state.transaction():
            return [result_or_refusal(record_by_id, self._state, new) for new in done]

    def announce_timeouts(self) -> None:
        """Add the verdicts of some rows that waited too long. See `verdicts.has_timeouts`."""
        with self._state.transaction():
            verdicts.announce_timeouts(self._state)

    def reconsider(self) -> reconsidering.Sweep:
        """Rank the rows that wait for review again, and answer those that now can be."""
        reconsidering.require_applies(self.learner)
        with self._state.transaction():
            return reconsidering.sweep(self._state)

    def continue_sweep(self, sweep: reconsidering.Sweep, claimed: Collection[int]) -> None:
        """One short step of `reconsider`, which leaves the `claimed` rows as they are."""
        with self._state.transaction():
            sweep.step(self._state, claimed)

    def withdraw(self, id: Any) -> None:
        """Tell the learner that a row's label will never come."""
        state = self._current()
        if row := find_row(state.record, id):
            state.streams.open(row.key).deliver(row.number, NO_LABEL)

    def undo(self, batch: int | None = None) -> dict[str, Any]:
        """Take back a batch, by default the latest of labels. Gives it as the log lists it."""
        with self._rewriting(None) as state:
            undone = undoing.undo(state, batch)
        return self.reader().describe(undone)

    def undo_review(self, event: int, reviewer: str) -> bool:
        """Take back a reviewer's label or second opinion on a row, if that is still allowed.

        Its note stays with the row.
        """
        with self.transaction():
            reader = self.reader()
            for row in reader.rows_at([event]):
                if given := reader.undoable(row, reviewer):
                    if isinstance(given, StoredLabel):
                        undoing.retract(self._state, given)
                    else:
                        reader.reviews.withdraw_second(row)
                    reader.reviews.leave_note(row, reviewer, given.note)
                    return True
            return False

    @property
    def reviews(self) -> Reviews:
        """The skips, notes and second opinions, to be changed within a transaction."""
        return self.reader().reviews

    def set(self, changes: Mapping[str, Any], source: str | None = None) -> dict[str, Any]:
        """Change settings from now on. Gives those that differ, each as [old, new]."""
        with self._rewriting(source) as state:
            done = settings.apply(state, changes)
            if state.waiting_rows and "keep" in done:
                state.finish()
            elif state.waiting_rows:
                state.checkpoint()
        if "keep" in done:
            self._scrub()
        return done

    def declare_label(self, label: Any) -> None:
        """Add a label to the list, if the list is closed and lacks it."""
        labels = self.learner.labels
        if not labels.is_declared(self.renamed(label)):
            self.set({"labels": [*filter(labels.is_declared, labels.names), label]})

    def forget(self, ids: Sequence[Any] | None, where: Mapping[str, Any] | None) -> Forgotten:
        """Remove rows from the record and from what was learned: by id, or by their cells."""
        with self._rewriting(None) as state:
            done = forgetting.forget(state, ids, where)
        # Even if no row was found: the same call may have been killed after it deleted them.
        if (remark := self._scrub()) and done.rows:
            done.notes.append(remark)
        return done

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep all that is done inside, or none of it."""
        with self._state.transaction():
            yield

    @contextmanager
    def batch(self, source: str | None) -> Iterator[None]:
        """A transaction whose events form batches of their own in the log."""
        with self._state.transaction(), self._state.record.batches_from(source):
            yield

    def name_source(self, source: str) -> None:
        """Say where the events that follow come from."""
        self._state.record.source = source

    def finish(self) -> None:
        """Write a checkpoint and apply the retention limit, so that opening replays nothing."""
        self._state.finish()

    def save(self, path: Place | Location) -> None:
        """Write the whole state to a file or a database, atomically."""
        state, target = self._current(), locate(path)
        if not self.learner.saves:
            raise InputError(f"a {self.learner.name} model holds your own objects: use pickle")
        if state.in_transaction:
            raise InputError("a model cannot be saved in the middle of a transaction")
        was_recording, state.has_file = state.recording, True
        with state.transaction():
            settings.draw_audit_seed(state)
            self.header.commits += 1
            state.finish()
        state.recording = was_recording
        if not (self._location and target.is_same(self._location)):
            saving.save(state.record.repository, target, self.known_versions.get(target.identity))
            self.known_versions[target.identity] = self.header.event, self.header.commits

    def close(self, finish: bool = True, delete: bool = False) -> None:
        """Release the state's file, if it has one. Without `finish`, leave it as it is."""
        if location := self._location:
            try:
                if finish:
                    self.finish()
            finally:
                self._location = None
                self._state.record.repository.connector.close()
                if delete:
                    location.delete()
                if self.on_close:
                    self.on_close()

    def _current(self) -> State:
        if self._state.is_stale:
            self._state.reload()
        return self._state

    @contextmanager
    def _rewriting(self, source: str | None) -> Iterator[State]:
        if not self.learner.saves:
            raise InputError("a wrapped model cannot be changed or learn its past again")
        with self.batch(source):
            yield self._state
            if not self._state.waiting_rows:  # A service does this a step at a time.
                self._state.finish()

    def _scrub(self) -> str | None:
        if self._state.in_transaction:
            return "The old bytes may stay on disk, since this was part of a larger transaction."
        return self._state.scrub()
