"""Writing a checkpoint, in steps that may be taken at once or spread over many transactions.

The learners are copied as they are at the checkpoint's event, and go on deciding. Its line in
`checkpoints` is written last, and until then every reader ignores its snapshots and pending rows.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import Records
from demur.core.pending import ENTRY, open_entries, selected, sliced
from demur.errors import StorageError
from demur.learners.snapshots import MANIFEST, Held, Snapshot
from demur.runtime.pending_store import PendingStore
from demur.runtime.record import Record
from demur.runtime.streams import PackedLearner, Stream, Streams, Summary
from demur.storage.records import CORRECT, LABEL, Checkpoint, SnapshotPiece

Steps = Iterator[bool | None]
"""Work that pauses between its steps. It gives True while it waits for another thread."""

SMALL_STEP = 128  # Lines, which take about a millisecond to write.
LARGE_STEP = 50_000
_BYTES_PER_LINE = 1024  # So many bytes of a snapshot take as long.

# Restoring a snapshot costs five times as much as writing it. So of many keys, a checkpoint
# verifies this many, and all whose ledgers were edited.
_VERIFIED = 16
_CHANGING = [name for name in ENTRY.names or () if name not in ("rank", "first_token")]


class _Capture(NamedTuple):
    """A learner as it was at the checkpoint's event."""

    snapshot: Future[Snapshot | None] | Callable[[], Snapshot | None]
    held: list[Held]
    summary: Summary
    taken: set[int]
    """The pending rows that it had taken from the repository."""
    stored: set[str]
    """The sealed parts that the repository has already."""


class CheckpointWriter:
    """One checkpoint that is being written.

    Between two steps anything may happen but a rollback or another checkpoint.
    """

    def __init__(self, record: Record, streams: Streams, at: Checkpoint, incremental: bool) -> None:
        self._repository, self._streams, self._at = record.repository, streams, at
        self._changed = {key: stream for key, stream in streams.loaded.items() if stream.changed}
        self._captures: dict[str, _Capture] = {}
        self._thread = ThreadPoolExecutor(1, "demur-snapshot") if incremental else None
        self._step = SMALL_STEP if incremental else LARGE_STEP
        if streams.workers:
            streams.workers.fetch(list(self._changed.values()))
        streams.before_use = self._capture
        if not streams.is_keyed:  # The only learner is used without a call of `before_use`.
            self._capture(record.header.key)

    def steps(self, spacing: float) -> Steps:
        """Write the checkpoint. Of the earlier ones, one in every `spacing` rows is kept."""
        for key in self._changed:
            self._capture(key)
            yield from self._write(key, self._captures[key])
        self._streams.before_use = None
        for key, stream in self._changed.items():
            self._hand_over(stream, self._captures.pop(key))
        self._repository.put([self._at])
        self._thin_out(spacing)
        keys, self._changed = list(self._changed), {}
        yield from self._repository.checkpoints.sweep(self._step, keys)

    def abandon(self) -> None:
        """Stop before the last step. The next checkpoint writes the learners that this one had."""
        self._streams.before_use = None
        for stream in self._changed.values():
            stream.changed = True

    def _capture(self, key: str) -> None:
        if key in self._captures or key not in self._changed:
            return
        stream, stored = self._changed[key], self._repository.checkpoints.sealed_parts(key)
        if stream.is_open:
            learner = stream.learner
            manifest, parts = learner.contents()
            new = {name: part for name, part in parts.items() if name not in stored}
            contents: Any = manifest, new, sorted(stored & parts.keys())
            contents = deepcopy(contents) if self._thread else contents
            held = [(open_entries(learner.engine.pending), learner.memo_layout)]
        else:
            contents, held = stream.packed.snapshot, list(stream.packed.held)
        task = partial(
            self._snapshot, contents, stream.is_amended or len(self._captures) < _VERIFIED
        )
        self._captures[key] = _Capture(
            self._thread.submit(task) if self._thread else task,
            held,
            stream.summary(),
            set(stream.store.taken) if stream.store else set(),
            stored,
        )
        stream.changed, stream.is_captured, stream.is_amended = False, True, False

    def _snapshot(self, contents: Any, verify: bool) -> Snapshot | None:
        """A learner's snapshot. One that is verified by restoring it cannot lock the state."""
        snapshot = contents if isinstance(contents, Snapshot | None) else Snapshot.of(*contents)
        try:
            if verify:
                core = snapshot and snapshot.without_sealed_parts()  # Those may be very large.
                PackedLearner(core, [], {}).unpack(self._streams.shared.blank(), None)
        except (LookupError, TypeError, ValueError) as error:
            raise StorageError(
                f"{self._repository.name} was left as it was: after this change it could not have "
                f"been opened ({error}). That is a fault in demur"
            ) from error
        return snapshot

    def _write(self, key: str, capture: _Capture) -> Steps:
        repository, event, step = self._repository, self._at.event, self._step
        taken, store = sorted(capture.taken), PendingStore(repository, key)
        yield None
        for start in range(0, len(taken), step):
            repository.pending.close(key, taken[start : start + step], event)
            yield None
        for entries, layout in capture.held:
            for start in range(0, len(entries.entries), step):
                store.put(sliced(entries, start, start + step), layout, event)
                yield None
        task = capture.snapshot
        while isinstance(task, Future) and not task.done():
            yield True
        snapshot = task.result() if isinstance(task, Future) else task()
        for part, data in snapshot.data.items() if snapshot else ():
            if part in capture.stored:
                continue
            size = len(data) if part == MANIFEST else _BYTES_PER_LINE * step
            for piece, start in enumerate(range(0, len(data), size)):
                repository.put([SnapshotPiece(key, event, part, data[start : start + size], piece)])
                yield None

    def _hand_over(self, stream: Stream, capture: _Capture) -> None:
        """Take from a learner the pending rows that have not changed since they were written."""
        written = np.concatenate([np.empty(0, ENTRY), *(x.entries for x, _ in capture.held)])
        written = written.take(written["row"].argsort(kind="stable"))
        if stream.is_open:
            held = [(stream.learner.engine.release(), stream.learner.memo_layout)]
        else:
            held = stream.packed.held
        kept, is_taken = [], np.ones(len(written), bool)
        for entries, layout in held:
            places = np.searchsorted(written["row"], entries.entries["row"])
            same = places < len(written)
            same[same] = _are_equal(written.take(places[same]), entries.entries.compress(same))
            is_taken[places[same]] = False
            kept.append((selected(entries, np.flatnonzero(~same)), layout))
        if stream.is_open and self._thread and not self._streams.is_keyed:
            # As many rows will come again, and each growth of the log would hold up decisions.
            stream.learner.admit(kept, len(written), int(written["token_count"].sum()))
        elif stream.is_open:
            stream.learner.admit(kept)
        else:
            stream.packed = stream.packed._replace(held=kept)
        taken_since = stream.store.taken - capture.taken if stream.store else set()
        stream.store = PendingStore(self._repository, stream.key)
        stream.store.taken = taken_since.union(written["row"][is_taken].tolist())
        self._repository.checkpoints.put_summary(stream.key, capture.summary)
        self._streams.mark_stored(stream, capture.summary)

    def _thin_out(self, spacing: float) -> None:
        checkpoints = self._repository.checkpoints
        oldest, *later = checkpoints.all()
        kept = [oldest]
        for checkpoint in later:
            if checkpoint.rows - kept[-1].rows >= spacing:
                kept.append(checkpoint)
        # The checkpoint before the latest labels makes their undoing quick.
        labelled = self._repository.batches.latest([LABEL, CORRECT])
        kept += [self._at, *(checkpoints.before(batch.first_event) for batch in labelled)]
        checkpoints.keep_only({checkpoint.event for checkpoint in kept})


def _are_equal(some: Records, others: Records) -> Records:
    """Compares bits, so that NaN equals NaN."""
    bits = ((name, f"u{ENTRY[name].itemsize}") for name in _CHANGING)
    return np.logical_and.reduce([some[n].view(k) == others[n].view(k) for n, k in bits])
