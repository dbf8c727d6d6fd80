"""Writing checkpoints, keeping few of them, and going back to one."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from demur.store.lines import CheckpointLine
from demur.store.record import CORRECT, LABEL, Record
from demur.store.streams import Streams


def write(record: Record, streams: Streams, event: int, rows: int, spacing: float) -> None:
    """Make `event` a checkpoint. Of the earlier ones it keeps one in every `spacing` rows."""
    keys = streams.write(event)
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
    _keep(record, lines, sorted({line.event for line in kept}), keys)


def before(lines: Sequence[CheckpointLine], event: float) -> CheckpointLine:
    """The latest checkpoint that has not seen the event, or else the oldest."""
    return lines[max(bisect_left(lines, event, key=lambda line: line.event) - 1, 0)]


def start_at(record: Record, event: int) -> None:
    """Drop the checkpoints before this one."""
    lines = record.checkpoints()
    if event > lines[0].event:
        keys = [key for (key,) in record.database.execute("SELECT key FROM summaries")]
        _keep(record, lines, [line.event for line in lines if line.event >= event], keys)


def rewind(record: Record, event: int) -> list[str]:
    """Drop all that was derived after this checkpoint. Gives the keys that it concerned."""
    execute = record.database.execute
    keys = [key for (key,) in execute("SELECT DISTINCT key FROM snapshots WHERE event > ?", event)]
    record.database.execute_many("DELETE FROM summaries WHERE key = ?", zip(keys))
    execute("DELETE FROM checkpoints WHERE event > ?", event)
    execute("DELETE FROM snapshots WHERE event > ?", event)
    execute("DELETE FROM pending WHERE opened > ?", event)
    execute("UPDATE pending SET closed = NULL WHERE closed > ?", event)
    return keys


def _keep(record: Record, lines: list[CheckpointLine], kept: list[int], keys: list[str]) -> None:
    """Delete the other checkpoints, and what only they needed of these keys."""
    database, dropped = record.database, {line.event for line in lines} - {*kept}
    database.execute_many("DELETE FROM checkpoints WHERE event = ?", zip(dropped))
    for start, stop in pairwise([-math.inf, *kept]):
        if any(start < event < stop for event in dropped):
            unseen = "DELETE FROM pending WHERE closed > ?1 AND closed <= ?2 AND opened > ?1"
            database.execute(unseen, start, stop)
            database.execute_many(
                "DELETE FROM snapshots WHERE key = ?1 AND event > ?2 AND event < "
                "(SELECT max(event) FROM snapshots WHERE key = ?1 AND event <= ?3)",
                ((key, start, stop) for key in keys),
            )
