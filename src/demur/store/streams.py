"""The model of each key: open, packed in memory, or only in the database."""

import json
import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from demur.core.contract import NO_LABEL
from demur.core.pending import find
from demur.errors import InputError
from demur.features.frames import table_of_dicts
from demur.features.serialization import cells_from, to_json
from demur.learners.base import SAMPLE, Learner
from demur.learners.snapshots import Held, Snapshot
from demur.store.database import damaged
from demur.store.lines import PartLine, RowLine, SummaryLine
from demur.store.record import Record
from demur.store.waiting import LATEST, Waiting

if TYPE_CHECKING:
    from demur.store.workers import Workers

MAX_KEYS = 20_000
MAX_LABELS = 1000  # Over all keys.
MAX_OPEN = 500  # Beyond it the least recently used are packed, which bounds memory.

Summary = dict[str, Any]


class Packed(NamedTuple):
    """A model that can be sent to a worker or written to the database."""

    snapshot: Snapshot | None
    held: list[Held]
    summary: Summary

    @classmethod
    def of(cls, learner: Learner) -> "Packed":
        """The learner gives up its pending rows."""
        snapshot = learner.snapshot()
        summary = summary_of(learner)
        return cls(snapshot, [(learner.engine.release(), learner.memo_layout)], summary)

    def fill(self, blank: Learner, na: str | None) -> Learner:
        if self.snapshot:
            blank.restore(self.snapshot.manifest(), self.snapshot.parts())
            blank.admit(self.held)
        blank.labels.settle_na(na)
        return blank


def summary_of(learner: Learner) -> Summary:
    """What commands need to know without opening the model, as JSON values."""
    return {
        "rows": learner.rows,
        "pending": learner.pending,
        "expired": learner.expired,
        "labels": learner.labels.snapshot(),
        "columns": [list(column) for column in learner.columns()],
        "notes": learner.notes(),
        "accounts": learner.accounts(),
    }


class Stream:
    """One key's model. It is open if it has a `learner`, and otherwise `packed`."""

    learner: Learner
    packed: Packed

    def __init__(self, key: str, name: str, waiting: Waiting | None) -> None:
        self.key, self._name = key, name
        self.waiting = waiting
        """None while the database holds none of its rows."""
        self.is_open = self.changed = False
        self.is_copied = False
        """For a gradual checkpoint, which has yet to store its summary."""

    def fetch_due(self, more: int, time: float, limit: int) -> None:
        """Fetch the pending rows that the next `more` rows, up to `time`, could settle."""
        if (waiting := self.waiting) is None:
            return
        rows = self.learner.rows if self.is_open else self.packed.summary["rows"]
        if rows + more > waiting.safe_row or time > waiting.safe_time:
            awaited = self.learner.pending if self.is_open else self.packed.summary["pending"]
            with checking(self._name):
                self._admit(waiting.take_due(rows, more, time, limit - awaited))

    def fetch(self, numbers: Sequence[int]) -> None:
        if self.waiting:
            with checking(self._name):
                self._admit(self.waiting.take(numbers))

    def holds(self, number: int) -> bool:
        """Whether the row can take a label."""
        self.fetch([number])
        return find(self.learner.engine.pending, number) >= 0

    def deliver(
        self, number: int, code: int, time: float = math.nan, reviewed: bool = False
    ) -> bool:
        """Give a row of the open model its label, or NO_LABEL. False if it can take none."""
        learner, self.changed = self.learner, True
        if code >= learner.label_room:
            learner.make_room(learner.engine.width)
        if self.waiting is None:
            return learner.engine.deliver(number, code, time, reviewed)
        self.fetch_due(0, math.nan, learner.pending_limit)
        if learner.engine.deliver(number, code, time, reviewed):
            return True
        with checking(self._name):
            held = [learner.fitted(*one) for one in self.waiting.take([number])]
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


class Streams:
    """An unkeyed state has one stream, and its learner is the `host` that the user holds."""

    def __init__(self, record: Record, shared: Learner, is_host: bool) -> None:
        self.record = record
        self.shared = shared
        """It has the options and the labels of all keys. Unless it is the host, it is blank."""
        self.is_host, self.options = is_host, shared.options
        self.loaded: dict[str, Stream] = {}
        self._open: OrderedDict[str, Stream] = OrderedDict()
        self._summaries: dict[str, Summary] | None = {}
        self.before_use: Callable[[str], None] | None = None
        """Hears the key of each model that may be about to change."""
        self.workers: Workers | None = None
        """Where many keys' rows are decided, if not here."""
        if is_host:
            self._add(record.header.key, None, None)
            self._opened(self.loaded[record.header.key], shared)
        else:
            shared.labels.limit = MAX_LABELS

    def reset(self, options: dict[str, Any]) -> None:
        """Start again from the database's latest checkpoint, where these options held."""
        self.loaded, self._open, self._summaries = {}, OrderedDict(), None
        if self.workers:
            self.workers.abandon()
        self.configure(options)

    def configure(self, options: dict[str, Any]) -> None:
        """Each model takes the options when it is next opened."""
        while self._open:
            self.pack(next(iter(self._open.values())))
        self.options = options
        if self.is_host:
            self.open(self.record.header.key)
        else:
            self.reset_shared(self.shared.labels.snapshot())

    def reset_shared(self, labels: dict[str, Any] | None) -> None:
        """Give a keyed state's blank learner the options, and the labels of all keys."""
        self._reset_keeping_clock()
        self.shared.labels.limit = MAX_LABELS
        if labels:
            self.shared.restore_labels(labels)

    def _reset_keeping_clock(self) -> None:
        settled = self.shared.clock.snapshot()
        self.shared = self.shared.blank(self.options)
        self.shared.clock.restore(settled)

    def stream(self, key: str) -> Stream:
        if self.before_use:
            self.before_use(key)
        if key not in self.loaded:
            stored = self._summaries is None or key in self._summaries
            self._add(key, *(self._stored(key) if stored else (None, None)))
        return self.loaded[key]

    def open(self, key: str) -> Stream:
        stream = self.stream(key)
        if stream.is_open:
            self._open.move_to_end(key)
            return stream
        if self.workers:
            self.workers.fetch([stream])
        na = self.shared.labels.na
        with checking(self.record.database.name):
            if self.is_host:
                self._reset_keeping_clock()
            blank = self.shared if self.is_host else self.shared.blank(self.options)
            blank.clock = self.shared.clock
            self._opened(stream, stream.packed.fill(blank, na))
        if len(self._open) > MAX_OPEN:
            self.pack(next(iter(self._open.values())))
        return stream

    def pack(self, stream: Stream) -> None:
        if stream.is_open:
            stream.packed, stream.is_open = Packed.of(stream.learner), False
            del stream.learner, self._open[stream.key]

    def check_room(self, keys: Sequence[str]) -> None:
        if new := {key for key in keys if key not in self.loaded}:
            known = self._stored_summaries().keys() | self.loaded.keys()
            if len(known | new) > MAX_KEYS:
                raise InputError(
                    f"the column {self.record.header.key_column!r} has more than {MAX_KEYS:,} "
                    "keys, which is the limit. Is this the right key column?"
                )

    def summaries(self) -> dict[str, Summary]:
        found = dict(self._stored_summaries())
        for key, stream in self.loaded.items():
            if stream.changed or stream.is_copied or self.is_host:
                found[key] = summary_of(stream.learner) if stream.is_open else stream.packed.summary
        return found

    def write(self, event: int) -> list[str]:
        """Write a snapshot of each model that has changed, and give their keys."""
        database, changed = self.record.database, [s for s in self.loaded.values() if s.changed]
        if self.workers:
            self.workers.fetch(changed)
        for stream in changed:
            snapshot, held, summary = Packed.of(stream.learner) if stream.is_open else stream.packed
            if snapshot:
                database.put([PartLine(stream.key, event, *part) for part in snapshot.data.items()])
            stream.waiting = stream.waiting or Waiting(database, stream.key)
            stream.waiting.replace(held, event)
            if self.is_host:
                summary = summary | {"facts": self.shared.facts(self.recent_rows())}
            stream.changed = False
            self.summarise(stream, summary)
        return [stream.key for stream in changed]

    def recent_rows(self) -> pa.Table:
        """A sample of the rows still retained, from which hashed words can be named."""
        record = self.record
        latest = f"WHERE event > ? AND key = ? ORDER BY event DESC LIMIT {SAMPLE}"
        lines = record.new_rows[-SAMPLE:]
        if len(lines) < SAMPLE:
            own = record.header.cleared, record.header.key
            lines = [*record.database.select(RowLine, latest, *own)[::-1], *lines][-SAMPLE:]
        rows = [cells_from(line.cells) for line in lines if line.cells]
        return table_of_dicts(rows) if rows else self.shared.latest_rows

    def summarise(self, stream: Stream, summary: Summary) -> None:
        """The last step in writing a model. One that is packed and unchanged leaves memory."""
        self.record.database.put([SummaryLine(stream.key, to_json(summary))])
        if self._summaries is not None:
            self._summaries[stream.key] = summary
        stream.is_copied = False
        if not (stream.is_open or stream.changed):
            del self.loaded[stream.key]

    def _stored_summaries(self) -> dict[str, Summary]:
        if self._summaries is None:
            lines = self.record.database.select(SummaryLine)
            self._summaries = {line.key: json.loads(line.summary) for line in lines}
        return self._summaries

    def _stored(self, key: str) -> tuple[Snapshot | None, Waiting | None]:
        database = self.record.database
        latest = f"SELECT max(event) FROM snapshots WHERE key = ?1 AND event <= {LATEST}"
        pieces = defaultdict(list)
        clause = f"WHERE key = ?1 AND event = ({latest}) ORDER BY part, piece"
        for line in database.select(PartLine, clause, key):
            pieces[line.part].append(line.data)
        if pieces:
            data = {part: b"".join(some) for part, some in pieces.items()}
            return Snapshot(data), Waiting(database, key)
        if database.value("SELECT 1 FROM summaries WHERE key = ?", key):
            raise damaged(database.name, "a snapshot is missing")
        return None, None

    def _add(self, key: str, snapshot: Snapshot | None, waiting: Waiting | None) -> None:
        name = waiting.database.name if waiting else "the model"
        stream = self.loaded[key] = Stream(key, name, waiting)
        with checking(name):
            counts = snapshot.manifest()["counts"] if snapshot else {"rows": 0, "awaited": 0}
            summary = {"rows": counts["rows"], "pending": counts["awaited"]}
            held = waiting.take_unfinished() if waiting else []
        stream.packed = Packed(snapshot, held, summary)

    def _opened(self, stream: Stream, learner: Learner) -> None:
        stream.learner, stream.is_open, self._open[stream.key] = learner, True, stream
        del stream.packed


@contextmanager
def checking(name: object) -> Iterator[None]:
    """Report saved contents that do not fit together as damage."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise damaged(name, error) from None
