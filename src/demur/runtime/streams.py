"""The learner of each key: open, packed in memory, or only in the repository."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from demur.core.clock import StreamClock
from demur.core.contract import NO_LABEL, Floats
from demur.core.pending import find, progress
from demur.errors import InputError
from demur.learners.base import Learner
from demur.learners.snapshots import Held, Snapshot
from demur.runtime.memory_budget import MemoryBudget
from demur.runtime.pending_store import PendingStore
from demur.runtime.record import Record
from demur.storage.connector import damaged

MAX_KEYS = 20_000
MAX_LABELS = 1000  # Over all keys.

_COPIES_PER_ROW = 100  # So many pending rows are copied in the time that taking one alone takes.

Summary = dict[str, Any]
"""What commands need to know of a learner without loading it, as JSON values."""


def summary_of(learner: Learner) -> Summary:
    """A learner's counts, labels, columns, notes and ledgers."""
    return {
        "rows": learner.rows,
        "pending": learner.pending,
        "expired": learner.expired,
        "labels": learner.labels.snapshot(),
        "columns": [list(column) for column in learner.columns()],
        "notes": learner.notes(),
        "accounts": learner.accounts(),
    }


class PackedLearner(NamedTuple):
    """A learner in a form that can be sent to a worker or written to the repository."""

    snapshot: Snapshot | None
    held: list[Held]
    """The pending rows that the repository does not hold."""
    summary: Summary

    @classmethod
    def of(cls, learner: Learner) -> Self:
        """Pack a learner, which gives up its pending rows."""
        snapshot, summary = learner.snapshot(), summary_of(learner)
        return cls(snapshot, [(learner.engine.release(), learner.memo_layout)], summary)

    def unpack(self, blank: Learner, na: str | None) -> Learner:
        """Fill a blank learner. `na` is what NA means among the state's labels."""
        if self.snapshot:
            blank.restore(self.snapshot.manifest(), self.snapshot.parts())
            blank.admit(self.held)
        blank.labels.settle_na(na)
        return blank


class Stream:
    """One key's learner and its pending rows. It has a `learner` if it is open, else `packed`."""

    learner: Learner
    packed: PackedLearner

    def __init__(self, key: str, name: str, store: PendingStore | None) -> None:
        self.key, self._name = key, name
        self.store = store
        """None while the repository holds none of its rows."""
        self.is_open = False
        self.changed = False
        """Whether the next checkpoint must write it."""
        self.is_amended = False
        """Whether its ledgers were edited since the last checkpoint."""
        self.is_captured = False
        """Whether a checkpoint has copied it, and has yet to store its summary."""

    @property
    def rows(self) -> int:
        return self.learner.rows if self.is_open else self.packed.summary["rows"]

    @property
    def pending(self) -> int:
        return self.learner.pending if self.is_open else self.packed.summary["pending"]

    @property
    def now(self) -> float:
        """The open learner's clock, or NaN if it has none yet."""
        return self.learner.engine.pending.cursor["now"].item()

    def pending_in_memory(self) -> int:
        if self.is_open:
            return self.learner.engine.pending.cursor["open"].item()
        return sum(len(entries.entries) for entries, _ in self.packed.held)

    def summary(self) -> Summary:
        return summary_of(self.learner) if self.is_open else self.packed.summary

    def fetch_due(self, times: Floats | Sequence[float], limit: int) -> None:
        """Fetch the pending rows that rows with these times could settle, if `limit` may wait."""
        if (store := self.store) is None:
            return
        latest = np.fmax.reduce(times) if len(times) > 1 else max(times, default=-math.inf)
        if latest > store.safe_time and self.is_open:
            # A stray time does not move the clock, and must not fetch every pending row.
            clock = StreamClock()
            clock.restore(progress(self.learner.engine.pending))
            latest = np.fmax.reduce(clock.follow(np.asarray(times, float)))
        if (rows := self.rows) + len(times) > store.safe_row or latest > store.safe_time:
            with reporting_damage(self._name):
                self._admit(store.take_due(rows, len(times), latest, limit - self.pending))

    def fetch(self, numbers: Sequence[int]) -> None:
        """Fetch the pending rows that have these numbers."""
        if self.store:
            with reporting_damage(self._name):
                self._admit(self.store.take(numbers))

    def expect_labels(self, numbers: Sequence[int]) -> None:
        """Read together the pending rows that are about to be labelled."""
        # Fetching them copies all the pending rows in memory.
        if self.pending_in_memory() < _COPIES_PER_ROW * len(numbers):
            self.fetch(numbers)
        elif self.store and numbers:
            self.changed = True  # So the next checkpoint replaces the store and what it has read.
            self.store.read_ahead(numbers)

    def fetch_unfinished(self) -> None:
        """Fetch the pending rows that another process has closed for its next checkpoint."""
        if self.store:
            with reporting_damage(self._name):
                self._admit(self.store.take_unfinished())

    def holds(self, number: int) -> bool:
        """Whether the open learner has a pending row, which is fetched if need be."""
        self.fetch([number])
        return find(self.learner.engine.pending, number) >= 0

    def can_learn(self, number: int) -> bool:
        """Whether a row is still pending, in the open learner or in the repository."""
        is_stored = self.store is not None and self.store.has(number)
        return is_stored or find(self.learner.engine.pending, number) >= 0

    def deliver(
        self, number: int, code: int, time: float = math.nan, reviewed: bool = False
    ) -> bool:
        """Give a row of the open learner its label, or NO_LABEL. False if it is not pending."""
        learner, self.changed = self.learner, True
        if code >= learner.label_room:
            learner.make_room(learner.engine.width)
        if self.store is None:
            return learner.engine.deliver(number, code, time, reviewed)
        self.fetch_due((), learner.pending_limit)
        if learner.engine.deliver(number, code, time, reviewed):
            return True
        with reporting_damage(self._name):
            held = [learner.fitted(*one) for one in self.store.take([number])]
        if held and (time == time or code == NO_LABEL):
            learner.engine.admit(held)
            learner.engine.deliver(number, code, time, reviewed)
        elif held:
            learner.engine.deliver_to(held[0], code, reviewed)
        return bool(held)

    def _admit(self, held: list[Held]) -> None:
        self.changed |= bool(held)
        if self.is_open:
            self.learner.admit(held)
        else:
            self.packed.held.extend(held)


class RemoteLearners(Protocol):
    """Where learners stay while other processes decide their rows."""

    def run(self, parts: Any) -> dict[str, Any]:
        """Decide each key's rows. Gives the results by key."""

    def fetch(self, streams: Sequence[Stream]) -> None:
        """Bring back those of these learners that are away."""

    def abandon(self) -> None:
        """Give up the learners that are away."""


class Streams:
    """The streams of a state: one for each key, or a single one that is always open."""

    def __init__(self, record: Record, learner: Learner) -> None:
        self._record, self.is_keyed = record, record.header.key_column is not None
        self.shared = learner
        """The only learner, or else a blank one with the options and the labels of all keys."""
        self.loaded: dict[str, Stream] = {}
        self.before_use: Callable[[str], None] | None = None
        """Is told the key of each learner that may be about to change."""
        self.workers: RemoteLearners | None = None
        self._open: OrderedDict[str, Stream] = OrderedDict()  # From the least recently used.
        self._budget = MemoryBudget()
        self._summaries: dict[str, Summary] | None = {}  # The stored ones. None until read.
        if self.is_keyed:
            learner.labels.limit = MAX_LABELS
        else:
            self._opened(self._add(record.header.key, {}), learner)

    def reset(self, options: dict[str, Any]) -> None:
        """Start again from the repository's latest checkpoint, at which these options applied."""
        self.loaded, self._open, self._summaries, self.before_use = {}, OrderedDict(), None, None
        self._budget = MemoryBudget()
        if self.workers:
            self.workers.abandon()
        self.configure(options)

    def detached(self) -> "Streams":
        """The loaded learners, cut off from the repository so that they outlive their checkpoint.

        They can decide, but learn no label that they have yet to fetch. Call `reset` next.
        """
        for stream in self.loaded.values():
            stream.store = None
        return copy(self)

    def try_options(self, key: str, options: dict[str, Any]) -> None:
        """Refuse options that one of many keys could not take. Its learner is left packed."""
        self.pack(stream := self.stream(key))
        with reporting_damage(self._record.repository.name):
            stream.packed.unpack(self.shared.blank(options), self.shared.labels.na)

    def configure(self, options: dict[str, Any]) -> None:
        """Change the options. Each key's learner takes them when it is next opened."""
        while self._open:
            self.pack(next(iter(self._open.values())))
        old, self.shared = self.shared, self.shared.blank(options)
        self.shared.clock.restore(old.clock.snapshot())
        if self.is_keyed:
            self.shared.labels.limit = MAX_LABELS
            self.shared.restore_labels(old.labels.snapshot())
        else:
            self.shared.labels.na = old.labels.na
            self.open(self._record.header.key)

    def stream(self, key: str) -> Stream:
        """A key's stream, open or not."""
        if self.before_use:
            self.before_use(key)
        if key in self.loaded:
            return self.loaded[key]
        is_stored = self._summaries is None or key in self._summaries
        return self._add(
            key, self._record.repository.checkpoints.snapshot(key) if is_stored else {}
        )

    def open(self, key: str) -> Stream:
        """A key's stream, with its learner unpacked. To bound memory, it may pack others."""
        stream = self.stream(key)
        if self.is_keyed and self._open:  # The learner that was used last may have grown.
            last = next(reversed(self._open.values()))
            self._budget.measure(last.key, last.learner)
        if stream.is_open:
            self._open.move_to_end(key)
        else:
            self._unpack(stream)
        while self._budget.is_exceeded and len(self._open) > 1:
            self.pack(next(iter(self._open.values())))
        return stream

    def pack(self, stream: Stream) -> None:
        """Free an open learner's memory."""
        if stream.is_open:
            stream.packed, stream.is_open = PackedLearner.of(stream.learner), False
            del stream.learner, self._open[stream.key]
            self._budget.release(stream.key)

    def check_room(self, keys: Sequence[str]) -> None:
        """Refuse keys that would take the state past its limit."""
        new = {key for key in keys if key not in self.loaded}
        if new and len(self._stored_summaries().keys() | self.loaded.keys() | new) > MAX_KEYS:
            raise InputError(
                f"the column {self._record.header.key_column!r} has more than {MAX_KEYS:,} "
                "keys, which is the limit. Is this the right key column?"
            )

    def pending_in_memory(self) -> int:
        """How many pending rows a checkpoint would move to the repository."""
        if not self.shared.saves:
            return 0
        return sum(stream.pending_in_memory() for stream in self.loaded.values())

    def summaries(self) -> dict[str, Summary]:
        """Each key's current summary."""
        return self._stored_summaries() | {
            key: stream.summary()
            for key, stream in self.loaded.items()
            if stream.changed or stream.is_captured or not self.is_keyed
        }

    def mark_stored(self, stream: Stream, summary: Summary) -> None:
        """Note that a checkpoint holds a stream. If it is packed and unchanged, it is unloaded."""
        if self._summaries is not None:
            self._summaries[stream.key] = summary
        stream.is_captured = False
        if not (stream.is_open or stream.changed):
            del self.loaded[stream.key]

    def _stored_summaries(self) -> dict[str, Summary]:
        if self._summaries is None:
            self._summaries = self._record.repository.checkpoints.summaries()
        return self._summaries

    def _add(self, key: str, parts: dict[str, bytes]) -> Stream:
        if not parts:
            stream = self.loaded[key] = Stream(key, "the model", None)
            stream.packed = PackedLearner(None, [], {"rows": 0, "pending": 0})
            return stream
        repository, snapshot = self._record.repository, Snapshot(parts)
        stream = Stream(key, repository.name, store := PendingStore(repository, key))
        with reporting_damage(repository.name):
            counts = snapshot.manifest()["counts"]
            summary = repository.checkpoints.summary(key) | {
                "rows": counts["rows"],
                "pending": counts["awaited"],
            }
            stream.packed = PackedLearner(snapshot, store.take_unfinished(), summary)
        self.loaded[key] = stream
        return stream

    def _unpack(self, stream: Stream) -> None:
        if self.workers:
            self.workers.fetch([stream])
        blank = self.shared.blank() if self.is_keyed else self.shared
        blank.clock = self.shared.clock  # All keys have one zone and one format of times.
        with reporting_damage(self._record.repository.name):
            self._opened(stream, stream.packed.unpack(blank, self.shared.labels.na))

    def _opened(self, stream: Stream, learner: Learner) -> None:
        stream.learner, stream.is_open, self._open[stream.key] = learner, True, stream
        del stream.packed


@contextmanager
def reporting_damage(name: object) -> Iterator[None]:
    """Report saved contents that do not fit together as a damaged state."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise damaged(name, error) from None
