"""Writing checkpoints, keeping few of them, and going back to one."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

from demur.store.lines import CheckpointLine
from demur.store.record import CORRECT, LABEL, Record
from demur.store.streams import Streams

_SWEEP = "sweep"  # In `meta`: the spans between checkpoints that may hold lines no longer needed.
_AT_ONCE = 1 << 40


def write(record: Record, streams: Streams, event: int, rows: int, spacing: float) -> None:
    keys = streams.write(event)
    add(record, event, rows, spacing)
    sweep_at_once(record, keys)


def add(record: Record, event: int, rows: int, spacing: float) -> None:
    """Make `event` a checkpoint. Of the earlier ones it keeps one in every `spacing` rows."""
    record.database.put([CheckpointLine(event, rows)])
    lines = record.checkpoints()
    kept = [lines[0]]
    for line in lines[1:]:
        if line.rows - kept[-1].rows >= spacing:
            kept.append(line)
    # The one before the latest labels makes their undoing quick.
    labelled = record.database.value(
        "SELECT first_event FROM batches WHERE kind IN (?, ?) AND NOT undone ORDER BY batch DESC "
        "LIMIT 1",
        LABEL,
        CORRECT,
    )
    kept += [lines[-1], before(lines, labelled or 0)]
    _keep(record, lines, sorted({line.event for line in kept}))


def before(lines: Sequence[CheckpointLine], event: float) -> CheckpointLine:
    """The latest checkpoint that has not seen the event, or else the oldest."""
    return lines[max(bisect_left(lines, event, key=lambda line: line.event) - 1, 0)]


def start_at(record: Record, event: int) -> None:
    """Drop the checkpoints before this one."""
    drop_before(record, event)
    sweep_at_once(record)


def drop_before(record: Record, event: int) -> None:
    """The same, leaving their lines to `sweep`."""
    lines = record.checkpoints()
    _keep(record, lines, [line.event for line in lines if line.event >= event])


def rewind(record: Record, event: int) -> list[str]:
    """Drop all that was derived after this checkpoint. Gives the keys that it concerned."""
    execute = record.database.execute
    keys = [key for (key,) in execute("SELECT DISTINCT key FROM snapshots WHERE event > ?", event)]
    record.database.execute_many("DELETE FROM summaries WHERE key = ?", zip(keys))
    execute("DELETE FROM checkpoints WHERE event > ?", event)
    discard_unfinished(record)
    return keys


def discard_unfinished(record: Record) -> None:
    """Drop what was written for a checkpoint that does not exist, and finish any sweep."""
    execute, event = record.database.execute, record.checkpoints()[-1].event
    execute("DELETE FROM snapshots WHERE event > ?", event)
    # Lines are in the order of their checkpoints, so this reads only those that it deletes.
    last = "SELECT rowid FROM pending WHERE opened <= ? ORDER BY rowid DESC LIMIT 1"
    execute(f"DELETE FROM pending WHERE rowid > coalesce(({last}), 0)", event)
    execute("UPDATE pending SET closed = NULL WHERE closed > ?", event)
    sweep_at_once(record)


def sweep_at_once(record: Record, keys: Sequence[str] | None = None) -> None:
    for _ in sweep(record, _AT_ONCE, keys):
        pass


def sweep(record: Record, lines: int, keys: Sequence[str] | None = None) -> Iterator[None]:
    """Delete what only dropped checkpoints needed, pausing after so many `lines`.

    With `keys`, only their snapshots are looked at.
    """
    database, spans = record.database, record.get(_SWEEP)
    if not spans:
        return
    if keys is None:
        keys = [key for (key,) in database.execute("SELECT key FROM summaries")]
    superseded = (
        "SELECT rowid FROM snapshots WHERE key = ?1 AND event > ?2 AND event < "
        "(SELECT max(event) FROM snapshots WHERE key = ?1 AND event <= ?3)"
    )
    following = "SELECT min(closed) FROM pending WHERE closed > ? AND closed <= ?"
    for start, closed, stop in spans:
        while (closed := database.value(following, closed, stop)) is not None:
            yield from _sweep_pending(record, start, closed, lines)
        for key in keys:
            for (piece,) in database.execute(superseded, key, start, stop):
                database.execute("DELETE FROM snapshots WHERE rowid = ?", piece)
                yield
    record.set(_SWEEP, [])


def _sweep_pending(record: Record, start: int, closed: int, lines: int) -> Iterator[None]:
    rest, done = "FROM pending WHERE closed = ? AND rowid > ?", 0
    end = f"SELECT max(rowid) FROM (SELECT rowid {rest} ORDER BY rowid LIMIT ?)"
    while last := record.database.value(end, closed, done, lines):
        unseen = f"DELETE {rest} AND rowid <= ? AND opened > ?"
        record.database.execute(unseen, closed, done, last, start)
        done = last
        yield


def _keep(record: Record, lines: list[CheckpointLine], kept: list[int]) -> None:
    """Delete the other checkpoints. Each span notes the first of them that lay in it."""
    dropped, spans = {line.event for line in lines} - {*kept}, []
    record.database.execute_many("DELETE FROM checkpoints WHERE event = ?", zip(dropped))
    for start, stop in pairwise([-1, *kept]):
        if between := [event for event in dropped if start < event < stop]:
            spans.append([start, min(between), stop])
    if spans:
        record.set(_SWEEP, spans)
