"""A record with the models derived from it: transactions, checkpoints and retention."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.labels import Labels, label_key
from demur.features.serialization import cells_from
from demur.learners.base import Learner
from demur.store import checkpoints, gradual, recovery, retention
from demur.store.database import Place
from demur.store.lines import RowLine
from demur.store.record import DEFAULTS, Header, Record, options_in
from demur.store.streams import Stream, Streams

_REPLAYED = 20_000  # Single events between a file's checkpoints, which opening may have to replay.
_GATHERED = 250_000  # The same in memory, where it only bounds the room that they take.
_IN_BULK = 125_000  # The same for rows in tables. It is the default spacing of the next.
_MILESTONES = 8  # Checkpoints kept over the retained rows.
_EVENTS_A_KEY = 200  # That take as long as its snapshot.
# A gradual checkpoint gets these seconds of each transaction, and more for each event in it: about
# thrice what that event will cost the next one, so that it never falls behind.
_TURN, _TURN_AN_EVENT = 0.0005, 0.00003


class State:
    """Without a key column it has one model, which is `shared`."""

    def __init__(self, shared: Learner, record: Record) -> None:
        self.record = record
        self.key_column = record.header.key_column
        self.streams = Streams(record, shared, is_host=self.key_column is None)
        self.durable = False
        """Whether each transaction goes to a file."""
        self.recording = False
        """Once the record has begun, every row enters it."""
        self.keep: int | str = DEFAULTS["keep"]
        self.added: list[str] = []
        self.stale_from = math.inf
        """The earliest event that the models learned otherwise than the record now says."""
        self.touched = False
        """Whether a rollback must also take the models back."""
        self.recovers = True
        """If not, it must be closed after a failure."""
        self.gradual = False
        """Whether a checkpoint that falls due is spread over many transactions."""
        self.upkeep: Iterator[bool | None] | None = None
        """The remaining steps of such a checkpoint. Each transaction takes some."""
        self._writing: gradual.Gradual | None = None
        self._tidied = 0
        self.checkpointed = self.next_checkpoint = 0
        self.on_close: Callable[[], Any] = tuple
        self._depth, self._never_saved = 0, True
        self.settle()

    @classmethod
    def new(cls, shared: Learner, key_column: str | None = None) -> "State":
        return cls(shared, Record(Header(shared.name, key_column), shared.options))

    @classmethod
    def attached(cls, shared: Learner, record: Record) -> "State":
        """Of a saved record. `reload` then brings the models to where it ends."""
        state = cls(shared, record)
        state.recording, state._never_saved = True, False
        state._restore_clock()
        return state

    def __getstate__(self) -> dict[str, Any]:
        """A copy lives in memory."""
        if self._depth:
            raise InputError("a model cannot be copied in the middle of a transaction")
        return vars(self) | {"durable": False, "on_close": tuple}

    @property
    def shared(self) -> Learner:
        return self.streams.shared

    def recent_rows(self) -> pa.Table:
        return self.streams.recent_rows() if self.recording else self.shared.latest_rows

    @property
    def labels(self) -> Labels:
        return self.shared.labels

    def only(self) -> Stream:
        return self.streams.loaded[self.record.header.key]

    def now(self) -> float:
        """The state's clock, or NaN if it has none yet."""
        if self.shared.clock.column is None:
            return math.nan
        if self.key_column is None:
            return float(self.shared.engine.pending.cursor[0]["now"])
        if self.record.new_rows:
            return self.record.new_rows[-1].time or math.nan
        latest = "SELECT time FROM rows ORDER BY event DESC LIMIT 1"
        return self.record.database.value(latest) or math.nan

    def renamed(self, label: Any) -> Any:
        return self.aliases.get(label_key(label), label)

    def settle(self) -> None:
        """Take note of settings that have changed."""
        roles = self.streams.options.get("roles") or {}
        self.unstored = {name_key(name) for name, role in roles.items() if role == "ignore"}
        self.aliases: dict[str | None, Any] = dict(self.record.header.aliases)

    def _restore_clock(self) -> None:
        header, clock = self.record.header, self.shared.clock
        if header.clock:
            clock.restore(header.clock)
        elif header.rows:
            clause = "WHERE event > ? ORDER BY event LIMIT 100"
            lines = self.record.database.select(RowLine, clause, header.cleared)
            clock.restore_format2(header.time_format, [cells_from(x.cells or "{}") for x in lines])

    def begin_recording(self) -> None:
        """Rows that were replayed before are in no record, so a checkpoint must stand for them."""
        self.recording, self.next_checkpoint = True, _GATHERED
        if self.record.header.rows and self.shared.saves:
            self.checkpoint()
            checkpoints.start_at(self.record, self.checkpointed)

    @contextmanager
    def transaction(self, commits: bool = True) -> Iterator[None]:
        """All that is done inside is kept, or none of it. An inner one adds nothing to that.

        Without `commits`, the caller then commits the database, or else rolls back and reloads.
        """
        if self._depth:
            yield
            return
        if not self.recording:
            self.begin_recording()
        execute = self.record.database.execute
        if not self.durable:
            self.flush()
        execute("BEGIN IMMEDIATE")
        self._depth, self.touched, before = 1, False, self.record.header.event
        try:
            yield
            self.tidy()
            self.flush()
            if commits:
                execute("COMMIT")
        except BaseException:
            if self.record.database.connection.in_transaction:
                execute("ROLLBACK")
            self.touched |= self.record.header.event != before
            self.stale_from, self._depth = math.inf, 0
            self.record.revert()
            self._restore_clock()
            if self.recovers and self.touched and self.shared.saves:
                self.reload()
            elif not self.shared.saves:
                self.record.header.rows = self.shared.rows
            raise
        finally:
            self._depth = 0

    def flush(self) -> None:
        header = self.record.header
        header.labels, header.clock = self.labels.snapshot(), self.shared.clock.snapshot()
        self.record.flush()

    def count_in_bulk(self, rows: int) -> None:
        """Rows that came as a table bring a checkpoint at their own pace."""
        if not self.gradual:  # That copies the pending rows at once, so they must be few.
            self.next_checkpoint += rows - rows * self._pace() // _IN_BULK

    def _pace(self) -> int:
        return _REPLAYED if self.durable else _GATHERED

    def tidy(self) -> None:
        """Do what the latest events have made due."""
        if self.stale_from < math.inf:
            self.rebuild()
        is_due = self.record.header.event >= self.next_checkpoint
        if self.gradual:
            self._take_turn(is_due)
        elif is_due:
            self.checkpoint()
            self._retain(exactly=False)

    def checkpoint(self) -> None:
        self._abandon_upkeep()
        if self._begin_checkpoint():
            self._write_checkpoint(self.record.header.event, self.record.header.rows)

    def finish(self) -> None:
        """Leave nothing to replay, and nothing past the retention limit."""
        with self.transaction():
            if self.stale_from < math.inf:
                self.rebuild()
            self.checkpoint()
            self._retain(exactly=True)

    def save(self, path: Place) -> None:
        if not self.shared.saves:
            raise InputError(f"a {self.shared.name} model holds your own objects: use pickle")
        if self._depth:
            raise InputError("a model cannot be saved in the middle of a transaction")
        was_recording, self._never_saved = self.recording, False
        self.finish()
        database = self.record.database
        if not (database.path and database.path.exists() and _same(database.path, path)):
            database.save(path)
        self.recording = was_recording

    def close(self, finish: bool = True) -> None:
        if self.record.database.path:
            try:
                if finish and self.durable:
                    self.finish()
            finally:
                self.record.database.close()
                self.record.database.path = None
                self.on_close()

    def reload(self) -> None:
        """Make the models what the database says."""
        self._start_from(self.record.checkpoints()[-1].event)
        for _ in recovery.catch_up(self.record, self.streams, self.checkpointed, ()):
            pass
        self._caught_up()

    def rebuild(self, new_start: int | None = None, prepare: Callable[[], Any] = tuple) -> None:
        """Learn everything from `stale_from` on again. `prepare` runs at the checkpoint before.

        The event `new_start` becomes the oldest checkpoint.
        """
        record, self.touched = self.record, True
        self._abandon_upkeep()
        self.flush()
        lines = record.checkpoints()
        start, self.stale_from = checkpoints.before(lines, self.stale_from).event, math.inf
        stops = {line.event: line.rows for line in lines if line.event > start}
        if new_start is not None:
            # With later ones too, the next run need not rebuild.
            stops |= retention.spaced(record, new_start, math.ceil(self._spacing()))
        stops.pop(record.header.event, None)
        keys = checkpoints.rewind(record, start)
        prepare()
        self._start_from(start)
        for key in keys:
            if self.key_column is None or self.streams.stream(key).waiting:
                self.streams.open(key).changed = True
        for stop in recovery.catch_up(record, self.streams, start, list(stops)):
            self._write_checkpoint(stop, stops[stop])
            if stop == new_start:
                checkpoints.start_at(record, stop)
        self._caught_up()
        if self.key_column is not None:
            self._gather_labels()
        self.checkpoint()

    def _begin_checkpoint(self) -> bool:
        """Whether there is anything to write."""
        self.flush()
        header, changed = self.record.header, sum(s.changed for s in self.streams.loaded.values())
        if needed := bool(changed and self.shared.saves):
            self.touched = True
            header.event = max(header.event, self.checkpointed + 1)
        self.next_checkpoint = header.event + max(self._pace(), _EVENTS_A_KEY * changed)
        return needed

    def _take_turn(self, is_due: bool) -> None:
        event = self.record.header.event
        events, self._tidied = max(event - self._tidied, 0), event
        if self.upkeep is None and is_due:
            self.upkeep = self._checkpoint_gradually()
        if self.upkeep is None:
            return
        self.touched, end = True, time.perf_counter() + _TURN + _TURN_AN_EVENT * events
        for is_waiting in self.upkeep:
            if is_waiting or time.perf_counter() > end:
                return
        self.upkeep = None

    def _checkpoint_gradually(self) -> Iterator[bool | None]:
        record = self.record
        checkpoints.discard_unfinished(record)
        if not self._begin_checkpoint():
            return
        writing = self._writing = gradual.Gradual(record, self.streams)
        record.header.event += 1  # So readers replay, and do not take its summaries for complete.
        yield from writing.steps(self._spacing())
        self.checkpointed, self._writing = writing.event, None
        yield None
        yield from checkpoints.sweep(record, gradual.LINES, list(writing.streams))
        if (start := retention.expired_checkpoint(record, self.keep)) is not None:
            checkpoints.drop_before(record, start)
            yield None
            yield from checkpoints.sweep(record, gradual.LINES)
            while record.header.cleared < start:
                retention.clear(record, min(record.header.cleared + gradual.LINES // 2, start))
                yield None

    def _abandon_upkeep(self) -> None:
        """Before a checkpoint that is written at once."""
        if self._writing:
            self._writing.abandon()
        self.upkeep = self._writing = None
        checkpoints.discard_unfinished(self.record)

    def _start_from(self, event: int) -> None:
        self.upkeep = self._writing = self.streams.before_use = None
        saved = self.record.header.labels
        if saved and self.key_column is not None:
            self.labels.restore(saved)
        elif saved:
            self.labels.na = saved.get("na")
        self.checkpointed, self.next_checkpoint = event, event + _REPLAYED
        self.streams.reset(options_in(self.record.settings(event)))

    def _caught_up(self) -> None:
        self._restore_clock()
        self.keep, self.added = map(self.record.settings().__getitem__, DEFAULTS)
        self.settle()
        if self.key_column is None:
            self.shared.skip_to(self.record.header.rows)

    def _gather_labels(self) -> None:
        """A label that no key has any more is no longer the state's."""
        na = self.labels.na
        self.streams.reset_shared(None)
        fresh = self.labels
        fresh.settle_na(na)
        for summary in self.streams.summaries().values():
            for code, name in enumerate(summary["labels"]["names"]):
                fresh.reserve(name)
                if code not in summary["labels"]["unseen"]:
                    fresh.code(name)
        self.settle()

    def _write_checkpoint(self, event: int, rows: int) -> None:
        checkpoints.write(self.record, self.streams, event, rows, self._spacing())
        self.checkpointed = event

    def _spacing(self) -> float:
        rows = self.keep if isinstance(self.keep, int) else self.record.header.retained
        return max(rows / _MILESTONES, 1)

    def _retain(self, exactly: bool) -> None:
        """Clear the rows past the limit. A checkpoint must stand for them from then on."""
        record = self.record
        if (boundary := retention.boundary(record, self.keep)) is None:
            return
        if self.shared.saves:
            lines = record.checkpoints()
            start = checkpoints.before(lines, boundary + 1).event
            if start < boundary and not exactly:
                boundary = start
            elif start < boundary:
                start = next(line.event for line in lines if line.event > boundary)
                near = 2 * max(self._spacing(), _EVENTS_A_KEY * (len(self.streams.loaded) - 1))
                # Retained rows before the oldest checkpoint could no longer be unlearned.
                if retention.rows_after(record, boundary, start) > near:
                    self.stale_from, start = boundary, boundary
                    self.rebuild(new_start=boundary)
            checkpoints.start_at(record, start)
        retention.clear(record, boundary)
        if self._never_saved:
            retention.drop(record, self.streams)


def _same(path: Any, other: Place) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return False
