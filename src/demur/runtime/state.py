"""A record with the learners derived from it, kept consistent by transactions and checkpoints."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any, Protocol, Self

from demur.core import background
from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.labels import Labels, label_key
from demur.learners.base import Learner
from demur.learners.catalog import learner_named
from demur.monitoring.state import merged_columns
from demur.runtime import recovery, retention, timeline
from demur.runtime.checkpointing import LARGE_STEP, SMALL_STEP, CheckpointWriter, Steps
from demur.runtime.cursors import Cursors
from demur.runtime.record import STATE_SETTINGS, Record, learner_options
from demur.runtime.schema import FeatureSelector, InputSchema
from demur.runtime.streams import Streams, reporting_damage
from demur.storage.records import Checkpoint, StoredRow

# Events between two checkpoints. In a file they bound what opening it must replay, and elsewhere
# only the memory that they take. Rows in tables are cheaper to replay.
_INTERVAL_IN_FILE, _INTERVAL, _INTERVAL_IN_BULK = 20_000, 250_000, 125_000
_EVENTS_PER_SNAPSHOT = 200  # So many events take as long as writing one key's snapshot.
_SERVED_INTERVAL_SECONDS = 300  # However few the events, since an undo relearns from the last one.
_KEPT_CHECKPOINTS = 8  # Over the retained rows.
# An incremental checkpoint gets these seconds of each transaction, and more for each event in it:
# a multiple of what an event cost the last checkpoint, so that it keeps up without a huge commit.
_SLICE_SECONDS, _SLICE_MARGIN, _MOST_SECONDS_PER_EVENT = 0.0005, 1.3, 0.00003
_EVENTS_PER_TURN = 25  # Of a long change, between two chances for waiting rows to be decided.
_IDLE_SECONDS = 0.001  # Between two such chances, while another thread does the work.


class WaitingRows(Protocol):
    """The rows that come to a service while it makes a long change."""

    def are_due(self) -> bool:
        """Whether some should be decided now."""

    def decide_waiting(self) -> Callable[[], Any]:
        """Decide them in the open transaction. Gives what to call once that is committed."""


class State:
    """A record and its learners.

    Parameters
    ----------
    durable
        Whether each transaction goes to a file.
    incremental
        Whether a checkpoint that falls due is spread over many transactions, as a service needs.
    """

    def __init__(
        self, record: Record, learner: Learner, durable: bool = False, incremental: bool = False
    ) -> None:
        self.record, self.streams = record, Streams(record, learner)
        self.key_column, self.durable = record.header.key_column, durable
        self.recording = False
        """Whether the record has begun. From then on, every row enters it."""
        self.has_file = False
        """Whether it has ever been saved. If not, rows past the retention limit are deleted."""
        self.keep: retention.Keep = STATE_SETTINGS["keep"]
        self.added: list[str] = []
        self.aliases: dict[str | None, Any] = {}
        self.schema = InputSchema()
        self.selector: FeatureSelector | None = None
        """None while the schema is empty, so that every column is a feature."""
        self.unstored = _ignored_by(learner)
        """The columns that have the role `ignore`."""
        self.relearn_from = math.inf
        """The earliest event that the learners learned otherwise than the record now says."""
        self.learners_changed = False
        """Whether a rollback must take the learners back too."""
        self.is_stale = False
        """Whether the learners must be reloaded before their next use."""
        self.in_transaction = False
        self.waiting_rows: WaitingRows | None = None
        """Set while a long change may be committed in parts. See `give_way`."""
        self._stand_in: Streams | None = None  # It decides while the learners are relearned.
        self._is_giving_way = False
        self._epoch_after: int | None = None  # The event after which an epoch has yet to begin.
        self.next_checkpoint = 0
        """The event at which a checkpoint falls due."""
        self.incremental, self._checkpointed = incremental, 0
        self._event_at_begin, self._due_at = 0, time.monotonic() + _SERVED_INTERVAL_SECONDS
        self._writer: CheckpointWriter | None = None
        self._maintenance: Steps | None = None
        self._maintenance_seconds, self._seconds_per_event = 0.0, _MOST_SECONDS_PER_EVENT
        self._unknown_columns: Sequence[str] | None = None

    @classmethod
    def loaded(cls, record: Record, durable: bool = False, incremental: bool = False) -> Self:
        """The state of a saved record, with its learners brought up to its last event."""
        with reporting_damage(record.repository.name):
            options = learner_options(record.settings())
            learner = learner_named(record.header.learner).from_options(options)
        state = cls(record, learner, durable, incremental)
        state.recording = state.has_file = True
        state.reload()
        state.begin_epoch()
        return state

    def __getstate__(self) -> dict[str, Any]:
        if self.in_transaction:
            raise InputError("a model cannot be copied in the middle of a transaction")
        return vars(self) | {"durable": False}  # A copy has a temporary database.

    @property
    def labels(self) -> Labels:
        """The labels of all keys."""
        return self.streams.shared.labels

    def renamed(self, label: Any) -> Any:
        """A label under its current name."""
        return self.aliases.get(label_key(label), label) if self.aliases else label

    def now(self) -> float:
        """The state's clock, or NaN if it has none."""
        if self.key_column is None:
            return self.streams.loaded[self.record.header.key].now
        has_clock = self.streams.shared.clock.column is not None
        return timeline.stream_time(self.record.repository) if has_clock else math.nan

    def changed_columns(self) -> set[str]:
        """The columns that may have been added or dropped since a row first came."""
        return self.unstored | {*map(name_key, self.added)}

    def use_schema(self, schema: InputSchema, unknown: Sequence[str] | None = None) -> None:
        """Apply an input schema to the rows that follow. See `FeatureSelector` for `unknown`."""
        self.schema, self._unknown_columns, self.selector = schema, unknown, None
        if schema != InputSchema() or self.incremental:
            met = [column.name for column in merged_columns(self.streams.summaries(), None)]
            self.selector = FeatureSelector(schema, met, self.added, unknown)

    def apply_settings(self) -> None:
        """Take note of the settings and the input schema that the repository now holds."""
        settings = self.record.settings()
        self.keep, self.added = settings["keep"], settings["added"]
        self.aliases = dict(self.record.header.aliases)
        self.unstored = _ignored_by(self.streams.shared)
        schema = self.schema
        if self._unknown_columns is None:
            schema = InputSchema.stored_in(self.record.repository)
        self.use_schema(schema, self._unknown_columns)

    def begin_epoch(self) -> None:
        """Give new cursors to the events that follow. See `cursors`."""
        self._epoch_after = self.record.header.event

    def begin_recording(self) -> None:
        """Start the record. Rows replayed before are not in it, so a checkpoint stands for them."""
        self.recording, self.next_checkpoint = True, _INTERVAL
        if self.record.header.rows:
            self.checkpoint_as_oldest()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep all that is done inside, or none of it. An inner one adds nothing to that."""
        if self.in_transaction:
            yield
            return
        with self.uncommitted():
            yield
        self.commit()

    @contextmanager
    def uncommitted(self, wait: bool = True) -> Iterator[None]:
        """A transaction up to its `commit`, which the caller may do in another thread."""
        if self.is_stale:
            self.reload()
        if not self.recording:
            self.begin_recording()
        if not self.durable:
            self.flush()
        self.record.repository.connector.begin(write=True, wait=wait)
        self.in_transaction, self.learners_changed = True, False
        self._event_at_begin = self.record.header.event
        try:
            yield
            self.maintain()
            self._prepare_commit()
        except BaseException:
            self.rollback()
            raise

    def commit(self) -> None:
        """End the transaction."""
        try:
            self.record.repository.connector.commit()
        except BaseException:
            self.rollback()
            raise
        self.in_transaction = False
        self._note_commit(self.record.header.event)

    @contextmanager
    def committing(self, thread: Executor, ids: Sequence[str]) -> Iterator[Future[None]]:
        """Commit all done so far in another thread, while the block decides rows with these ids.

        The transaction goes on. A later rollback takes back only the block and what follows it.
        """
        self.maintain()
        self._prepare_commit()
        self.record.expect(ids)  # Now, since any query would have to wait for the commit.
        event, self.learners_changed = self.record.header.event, True
        with self.record.repository.connector.committing(thread) as commit:
            try:
                yield commit
            finally:
                if commit.exception() is None:
                    self._note_commit(event)
        self._event_at_begin = event

    def give_way(self) -> None:
        """Within a long change, decide any rows that wait, and commit them with all done so far.

        Call it only where the record would be sound if the process were killed.
        """
        if self.waiting_rows is None or self._is_giving_way:
            return
        if not self.waiting_rows.are_due():
            if self.record.has_buffered:
                self.flush()  # So that no commit has much left to write.
            return
        streams, connector = self.streams, self.record.repository.connector
        self.streams, self._is_giving_way = self._stand_in or streams, True
        try:
            with self.record.interrupted():
                reply = self.waiting_rows.decide_waiting()
            self._prepare_commit()
        finally:
            self.streams, self._is_giving_way = streams, False
        connector.commit()
        self._note_commit(self.record.header.event)
        reply()
        self.learners_changed = self._stand_in is not None
        self._event_at_begin = self.record.header.event
        connector.begin(write=True)

    def turns(self, count: int) -> Iterator[slice]:
        """Slices of a long change's items, between which it gives way. Unserved, there is one."""
        step = _EVENTS_PER_TURN if self.waiting_rows else max(count, 1)
        for start in range(0, count, step):
            yield slice(start, start + step)
            self.give_way()

    def pages_in_turns(self, after: int) -> Iterator[list[StoredRow]]:
        """The rows that are now in the record after an event. It gives way between the pages."""
        for turn in self.turns(self.record.header.event - after):
            yield from self.record.repository.rows.pages(after + turn.start, after + turn.stop)

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Do not give way, so that what is done inside is committed whole."""
        waiting, self.waiting_rows = self.waiting_rows, None
        try:
            yield
        finally:
            self.waiting_rows = waiting

    def scrub(self) -> str | None:
        """`Connector.scrub`. Waiting rows are decided meanwhile."""

        def meanwhile() -> None:
            if self.waiting_rows and self.waiting_rows.are_due():
                with self.transaction():
                    self.give_way()

        return self.record.repository.connector.scrub(meanwhile if self.waiting_rows else None)

    @property
    def _step(self) -> int:
        """The lines that a long change may write or delete before it gives way."""
        return SMALL_STEP if self.waiting_rows else LARGE_STEP

    def _take_steps(self, steps: Iterable[bool | None]) -> None:
        """Take all the steps of some work on checkpoints, and give way between them."""
        for is_waiting in steps:
            if is_waiting:
                time.sleep(_IDLE_SECONDS)
            self.give_way()
            self.learners_changed = True

    def _prepare_commit(self) -> None:
        header = self.record.header
        header.commits += self.durable
        header.relearn_from = None if self.relearn_from == math.inf else int(self.relearn_from)
        if self._epoch_after is not None and header.event > self._epoch_after:
            Cursors(self.record).begin_epoch(self._epoch_after)
        self.flush()

    def _note_commit(self, event: int) -> None:
        if self._epoch_after is not None and event > self._epoch_after:
            self._epoch_after = None

    def rollback(self) -> None:
        """Abandon the transaction. The learners are reloaded when they are next needed."""
        changed = self.learners_changed or self.record.header.event != self._event_at_begin
        self.is_stale |= changed and self.streams.shared.saves
        self.in_transaction, self.relearn_from, self._stand_in = False, math.inf, None
        self.record.repository.connector.rollback()
        self.record.revert()
        self._resume_relearning()
        self._restore_clock()
        if not self.streams.shared.saves:
            self.record.header.rows = self.streams.shared.rows

    def flush(self) -> None:
        """Write what is buffered to the repository."""
        header, shared = self.record.header, (self._stand_in or self.streams).shared
        header.labels, header.clock = shared.labels.snapshot(), shared.clock.snapshot()
        self.record.flush()

    def count_rows_in_bulk(self, rows: int) -> None:
        """Let rows that came as a table bring the next checkpoint at their own pace."""
        if not self.incremental:  # That copies the pending rows at once, so they must be few.
            self.next_checkpoint += rows - rows * self._interval() // _INTERVAL_IN_BULK

    @property
    def is_checkpointing(self) -> bool:
        """Whether an incremental checkpoint is under way."""
        return self._maintenance is not None

    def is_checkpoint_due(self) -> bool:
        event = self.record.header.event
        is_overdue = self.incremental and time.monotonic() > self._due_at
        return event >= self.next_checkpoint or (is_overdue and event > self._checkpointed)

    def maintain(self) -> None:
        """Do what the latest events have made due: relearning, a checkpoint and retention."""
        if self._is_giving_way:
            return
        if self.relearn_from < math.inf:
            self.relearn()
        if self._maintenance is None and self.is_checkpoint_due():
            self._maintenance, self._maintenance_seconds = self._maintenance_steps(), 0.0
        if self._maintenance is None:
            return
        events = self.record.header.event - self._event_at_begin
        self.learners_changed, start = True, time.perf_counter()
        end = start + _SLICE_SECONDS + self._seconds_per_event * events
        for is_waiting in self._maintenance:
            if self.incremental and (is_waiting or time.perf_counter() > end):
                self._maintenance_seconds += time.perf_counter() - start
                return
        cost = (self._maintenance_seconds + time.perf_counter() - start) / self._interval()
        self._seconds_per_event = min(_SLICE_MARGIN * cost, _MOST_SECONDS_PER_EVENT)
        self._maintenance = None

    def checkpoint(self) -> None:
        """Write a checkpoint now, if any learner has changed."""
        self._abandon_maintenance()
        self._take_steps(self.record.repository.checkpoints.discarding(self._step))
        self._take_steps(self._checkpoint_steps(incremental=self.waiting_rows is not None))

    def checkpoint_as_oldest(self) -> None:
        """Write a checkpoint and drop the earlier ones, in a model that has kept no record."""
        repository, commits = self.record.repository, not self.in_transaction
        if commits:  # A commit for each line would take over ten times as long.
            repository.connector.begin(write=True)
        try:
            self.checkpoint()
            self._start_at(self._checkpointed)
        finally:
            if commits:
                repository.connector.commit()

    def finish(self) -> None:
        """Leave nothing to replay, and nothing past the retention limit."""
        with self.transaction():
            if self.relearn_from < math.inf:
                self.relearn()
            self.checkpoint()
            self._retain_exactly()

    def reload(self) -> None:
        """Make the learners what the repository says."""
        with reporting_damage(self.record.repository.name):
            self._start_from(self.record.repository.checkpoints.all()[-1].event)
            for _ in recovery.catch_up(self.record, self.streams, self._checkpointed, ()):
                pass
        self._caught_up()
        self._resume_relearning()
        self.is_stale = False

    def follow(self) -> None:
        """Catch up with what another process has written. Call it within a reading transaction."""
        record, repository, before = self.record, self.record.repository, self.record.header
        was_stale, self.is_stale = self.is_stale, True
        record.revert()
        if (
            was_stale
            or record.header.event < before.event
            or record.header.rewrites != before.rewrites
            or before.relearn_from is not None  # A checkpoint may since have been written again.
            or repository.checkpoints.all()[-1].event != self._checkpointed
            or repository.labels.retractions(before.event)
            or any(label.relearned for label in repository.labels.corrections(before.event))
        ):
            self.reload()
            return
        self._restore_clock()
        if record.header.labels and self.key_column is not None:
            self.labels.restore(record.header.labels)
        elif record.header.labels:
            self.labels.settle_na(record.header.labels.get("na"))
        for stream in self.streams.loaded.values():
            stream.fetch_unfinished()
        with reporting_damage(repository.name):
            for _ in recovery.catch_up(record, self.streams, before.event, ()):
                pass
        self._caught_up()
        self._resume_relearning()
        self.is_stale = False

    def relearn(
        self, new_oldest: int | None = None, prepare: Callable[[], Any] | None = None
    ) -> None:
        """Learn everything from `relearn_from` on again. `prepare` runs at the checkpoint before.

        The event `new_oldest` becomes the oldest checkpoint. A served state's old learners go on
        deciding meanwhile, and the new ones catch up with those rows too.
        """
        if self.waiting_rows and not self._can_stand_in():
            with self.uninterrupted():
                self.relearn(new_oldest, prepare)
            return
        record, checkpoints = self.record, self.record.repository.checkpoints
        self._abandon_maintenance()
        self.flush()
        start = checkpoints.before(self.relearn_from).event
        rewound, in_use = checkpoints.keys_after(start), list[str]()
        if self.waiting_rows:
            for key in rewound:  # Its latest snapshot is about to be deleted.
                self.streams.stream(key)
                self.give_way()
            in_use = [key for key, stream in self.streams.loaded.items() if stream.changed]
            self._stand_in = self.streams.detached()
        self.learners_changed, self.relearn_from = True, math.inf
        stops = {each.event: each for each in checkpoints.all() if each.event > start}
        if new_oldest is not None:  # With later ones too, the next run need not relearn.
            stops |= {each.event: each for each in self._spaced_from(new_oldest)}
        stops.pop(record.header.event, None)
        checkpoints.rewind(start, rewound)
        self._take_steps(checkpoints.discarding(self._step))
        if prepare:
            prepare()
        self._start_from(start)
        for key in rewound:
            if self.key_column is None or self.streams.stream(key).store:
                self.streams.open(key).changed = True
                self.give_way()
        for key in in_use:  # Otherwise one turn might open a hundred.
            self.streams.open(key)
            self.give_way()
        with background.while_waiting(self.give_way):
            self._replay_from(start, stops, new_oldest)
        self._caught_up()
        if self.key_column is not None:
            self._gather_labels()
        if self._stand_in:
            self._stand_in, self.next_checkpoint = None, 0  # It is written a step at a time.
        else:
            self.checkpoint()

    def _replay_from(
        self, start: int, stops: dict[int, Checkpoint], new_oldest: int | None
    ) -> None:
        """Replay the record, with any rows that come meanwhile, and write these checkpoints."""
        is_served = self._stand_in is not None
        while start < (end := self.record.header.event):
            turns = range(start + _EVENTS_PER_TURN, end, _EVENTS_PER_TURN) if is_served else ()
            for stop in recovery.catch_up(self.record, self.streams, start, {*stops, *turns}):
                self.give_way()
                # Handing many pending rows to one checkpoint would hold up decisions.
                if is_served and stop >= self._checkpointed + self._events_between_checkpoints():
                    stops.setdefault(stop, self._checkpoint_at(stop))
                if stop in stops:
                    self._take_steps(self._write(stops.pop(stop), is_served))
                if stop == new_oldest:
                    self._start_at(stop)
            start = end

    def _checkpoint_at(self, event: int) -> Checkpoint:
        """A checkpoint at an event since the latest one."""
        latest = self.record.repository.checkpoints.all()[-1]
        return Checkpoint(
            event, latest.rows + self.record.repository.rows.count(latest.event, event)
        )

    def _can_stand_in(self) -> bool:
        """Once the latest rows are undone, a state's only learner would number new ones wrongly."""
        return self.key_column is not None or self.streams.shared.rows == self.record.header.rows

    def _start_at(self, event: int) -> None:
        checkpoints = self.record.repository.checkpoints
        checkpoints.drop_before(event)
        self._take_steps(checkpoints.sweep(self._step))

    def _resume_relearning(self) -> None:
        due = self.record.header.relearn_from
        self.relearn_from = math.inf if due is None else due

    def _interval(self) -> int:
        return _INTERVAL_IN_FILE if self.durable else _INTERVAL

    def _events_between_checkpoints(self) -> int:
        changed = sum(stream.changed for stream in self.streams.loaded.values())
        return max(self._interval(), _EVENTS_PER_SNAPSHOT * changed)

    def _spacing(self) -> float:
        """The rows between two of the checkpoints that are kept."""
        rows = self.keep if isinstance(self.keep, int) else self.record.header.retained
        return max(rows / _KEPT_CHECKPOINTS, 1)

    def _spaced_from(self, event: int | None) -> Iterator[Checkpoint]:
        rows, spacing = self.record.repository.rows, math.ceil(self._spacing())
        decided = self.record.header.rows - rows.count(event or 0)
        while event is not None:
            yield Checkpoint(event, decided)
            event, decided = rows.nth_after(event, spacing), decided + spacing

    def _maintenance_steps(self) -> Steps:
        self.record.repository.checkpoints.discard_unfinished()
        yield from self._checkpoint_steps(self.incremental)
        if not self.streams.shared.saves:
            self._retain_exactly()
            return
        step = SMALL_STEP if self.incremental else LARGE_STEP
        yield from retention.expire_checkpoints(self.record, self.keep, step)
        if not self.has_file:
            retention.drop_cleared(self.record, self.streams.shared)

    def _checkpoint_steps(self, incremental: bool) -> Steps:
        self.flush()
        header, changed = self.record.header, any(s.changed for s in self.streams.loaded.values())
        self.next_checkpoint = header.event + self._events_between_checkpoints()
        self._due_at = time.monotonic() + _SERVED_INTERVAL_SECONDS
        if changed and self.streams.shared.saves:
            header.event = max(header.event, self._checkpointed + 1)
            yield from self._write(Checkpoint(header.event, header.rows), incremental)

    def _write(self, checkpoint: Checkpoint, incremental: bool) -> Steps:
        self.learners_changed = True
        self._writer = CheckpointWriter(self.record, self.streams, checkpoint, incremental)
        yield from self._writer.steps(self._spacing())
        self._writer, self._checkpointed = None, checkpoint.event

    def _abandon_maintenance(self) -> None:
        if self._writer:
            self._writer.abandon()
        self._maintenance = self._writer = None
        self._checkpointed = self.record.repository.checkpoints.all()[-1].event

    def _start_from(self, event: int) -> None:
        self._maintenance = self._writer = None
        header, shared = self.record.header, self.streams.shared
        if header.labels:
            shared.labels.restore(header.labels)
        self._restore_clock()
        self._checkpointed, self.next_checkpoint = event, event + _INTERVAL_IN_FILE
        self.streams.reset(learner_options(self.record.settings(event)))

    def _restore_clock(self) -> None:
        if settled := self.record.header.clock:
            self.streams.shared.clock.restore(settled)

    def _caught_up(self) -> None:
        self.apply_settings()
        if self.key_column is None:
            self.streams.shared.skip_to(self.record.header.rows)

    def _gather_labels(self) -> None:
        """Make the state's labels those that its keys still have, in the order that they had."""
        shared, summaries = self.streams.shared, self.streams.summaries()
        places = {label_key(name): place for place, name in enumerate(shared.labels.names)}
        found = [
            (name, code not in summaries[key]["labels"]["unseen"])
            for key in sorted(summaries)
            for code, name in enumerate(summaries[key]["labels"]["names"])
        ]
        found.sort(key=lambda pair: places.get(label_key(pair[0]), len(places)))
        shared.restore_labels({"names": [], "unseen": [], "na": shared.labels.na})
        for name, is_seen in found:
            shared.labels.reserve(name)
            if is_seen:
                shared.labels.code(name)

    def _retain_exactly(self) -> None:
        """Clear every row past the limit. A checkpoint must stand for them from then on."""
        record, repository = self.record, self.record.repository
        if (last := retention.last_expired(record, self.keep)) is None:
            return
        if self.streams.shared.saves:
            oldest = next((x.event for x in repository.checkpoints.all() if x.event >= last), last)
            near = 2 * max(self._spacing(), _EVENTS_PER_SNAPSHOT * (len(self.streams.loaded) - 1))
            # Retained rows before the oldest checkpoint could no longer be unlearned.
            is_far = repository.rows.count(last, oldest) > near
            if is_far and repository.checkpoints.all()[0].event < last:
                self.relearn_from = oldest = last
                self.relearn(new_oldest=last)
            self._start_at(oldest)
        self._take_steps(retention.clearing(record, last, self._step))
        if not self.has_file:
            retention.drop_cleared(record, self.streams.shared)


def _ignored_by(learner: Learner) -> set[str]:
    roles = learner.options.get("roles") or {}
    return {name_key(name) for name, role in roles.items() if role == "ignore"}
