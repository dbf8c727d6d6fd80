"""A checkpoint written a little in each transaction, so that no decision waits long for it.

The models are copied as they stand at its event, and go on deciding. Until its line in
`checkpoints` is written, last of all, every reader passes over its snapshots and pending rows.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from demur.core.contract import Records
from demur.core.pending import ENTRY, open_entries, selected
from demur.learners.snapshots import MANIFEST, Snapshot
from demur.store import checkpoints
from demur.store.lines import PartLine
from demur.store.record import Record
from demur.store.streams import Stream, Streams, Summary, summary_of
from demur.store.waiting import Held, Waiting

# Each of these takes about a millisecond to write.
LINES = 128
_BYTES = 1 << 17

_CHANGING = [name for name in ENTRY.names or () if name not in ("rank", "first_token")]


class _Copy(NamedTuple):
    snapshot: Future[Snapshot | None]
    held: list[Held]
    summary: Summary
    taken: set[int]
    """The pending rows that it had taken from the database."""


class Gradual:
    """Between two of its `steps`, anything may happen but a rollback or another checkpoint."""

    def __init__(self, record: Record, streams: Streams) -> None:
        self._record, self._streams = record, streams
        self.event, self._rows = record.header.event, record.header.rows
        self.streams = {key: stream for key, stream in streams.loaded.items() if stream.changed}
        self._copies: dict[str, _Copy] = {}
        self._compressor = ThreadPoolExecutor(1, "demur-snapshot")
        streams.before_use = self._copy
        if streams.is_host:
            self._copy(record.header.key)

    def steps(self, spacing: float) -> Iterator[bool | None]:
        """Gives True while it has to wait for the compressor."""
        for key in self.streams:
            self._copy(key)
            yield from self._write(key, self._copies[key])
        self._streams.before_use = None
        self._compressor.shutdown()
        for key, stream in self.streams.items():
            self._adopt(stream, self._copies.pop(key))
        checkpoints.add(self._record, self.event, self._rows, spacing)

    def abandon(self) -> None:
        self._streams.before_use = None
        for stream in self.streams.values():
            stream.changed = True

    def _copy(self, key: str) -> None:
        if key in self._copies or key not in self.streams:
            return
        stream = self.streams[key]
        if stream.is_open:
            learner = stream.learner
            snapshot = self._compressor.submit(Snapshot.of, *deepcopy(learner.contents()))
            held = [(open_entries(learner.engine.pending), learner.memo_layout)]
            summary = summary_of(learner)
        else:
            packed = stream.packed
            snapshot = self._compressor.submit(lambda: packed.snapshot)  # type: ignore[arg-type,return-value]
            held, summary = list(packed.held), packed.summary
        taken = set(stream.waiting.taken) if stream.waiting else set()
        self._copies[key] = _Copy(snapshot, held, summary, taken)  # type: ignore[arg-type]
        # The host's summary lacks its facts, which are slow to give, until a whole checkpoint.
        stream.changed, stream.is_copied = self._streams.is_host, True

    def _write(self, key: str, copy: _Copy) -> Iterator[bool | None]:
        database = self._record.database
        waiting, taken = Waiting(database, key), sorted(copy.taken)
        yield None
        for start in range(0, len(taken), LINES):
            waiting.close(taken[start : start + LINES], self.event)
            yield None
        for entries, layout in copy.held:
            for start in range(0, count := len(entries.entries), LINES):
                some = selected(entries, np.arange(start, min(start + LINES, count)))
                waiting.put(some, layout, self.event)
                yield None
        while not copy.snapshot.done():
            yield True
        snapshot = copy.snapshot.result()
        for part, data in snapshot.data.items() if snapshot else ():
            size = len(data) if part == MANIFEST else _BYTES
            for piece, at in enumerate(range(0, len(data), size)):
                database.put([PartLine(key, self.event, part, data[at : at + size], piece)])
                yield None

    def _adopt(self, stream: Stream, copy: _Copy) -> None:
        """Have the model give up the pending rows that the database now holds as they are."""
        written = _by_row(copy.held)
        if stream.is_open:
            learner = stream.learner
            held = [(learner.engine.release(), learner.memo_layout)]
        else:
            held = stream.packed.held
        kept, is_taken = [], np.ones(len(written), bool)
        for entries, layout in held:
            places = np.searchsorted(written["row"], entries.entries["row"])
            same = places < len(written)
            same[same] = _are_equal(written.take(places[same]), entries.entries.compress(same))
            is_taken[places[same]] = False
            kept.append((selected(entries, np.flatnonzero(~same)), layout))
        if stream.is_open:
            stream.learner.admit(kept)
        else:
            stream.packed = stream.packed._replace(held=kept)
        since = stream.waiting.taken - copy.taken if stream.waiting else set()
        stream.waiting = Waiting(self._record.database, stream.key)
        stream.waiting.taken = since.union(written["row"][is_taken].tolist())
        self._streams.summarise(stream, copy.summary)


def _by_row(held: list[Held]) -> Records:
    entries = np.concatenate([np.empty(0, ENTRY), *(part.entries for part, _ in held)])
    return entries.take(entries["row"].argsort(kind="stable"))


def _are_equal(some: Records, others: Records) -> Records:
    """Bit for bit, so that NaN equals NaN."""
    bits = ((name, f"u{ENTRY[name].itemsize}") for name in _CHANGING)
    return np.logical_and.reduce([some[n].view(k) == others[n].view(k) for n, k in bits])
