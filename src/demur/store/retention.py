"""Rows past the retention limit lose their cells, and keep their decisions and labels."""

import math

import numpy as np

from demur.core.pending import selected
from demur.features import fingerprints
from demur.features.serialization import cells_from
from demur.features.times import seconds_in
from demur.store import checkpoints, history
from demur.store.lines import RowLine
from demur.store.record import Record
from demur.store.streams import Streams


def boundary(record: Record, keep: int | str) -> int | None:
    """The event of the newest row that is past the limit and still has its cells."""
    header, value = record.header, record.database.value
    retained = "SELECT event FROM rows WHERE event > ?"
    if isinstance(keep, int):
        excess = header.retained - keep
        clause = f"{retained} ORDER BY event LIMIT 1 OFFSET ?"
        return value(clause, header.cleared, excess - 1) if excess > 0 else None
    first = history.first_within(record, seconds_in(keep), header.cleared)
    return value("SELECT max(event) FROM rows WHERE event > ? AND event < ?", header.cleared, first)


def expired_checkpoint(record: Record, keep: int | str) -> int | None:
    """The latest checkpoint whose rows are all past the limit, if some still have their cells."""
    header, lines = record.header, record.checkpoints()
    uncleared = [line for line in lines if line.event > header.cleared]
    # This spares `boundary`, which reads every row past the limit.
    if not uncleared or (isinstance(keep, int) and header.rows - uncleared[0].rows < keep):
        return None
    if (last := boundary(record, keep)) is None or last < uncleared[0].event:
        return None
    return checkpoints.before(lines, last + 1).event


def spaced(record: Record, start: int, spacing: int) -> dict[int, int]:
    """This event and that of every so many rows after it, each with the count of rows by then."""
    found, rows = {}, record.header.rows - rows_after(record, start)
    following = "SELECT event FROM rows WHERE event > ? ORDER BY event LIMIT 1 OFFSET ?"
    while start is not None:
        found[start], rows = rows, rows + spacing
        start = record.database.value(following, start, spacing - 1)
    return found


def rows_after(record: Record, event: int, until: float = math.inf) -> int:
    counted = "SELECT count(*) FROM rows WHERE event > ? AND event <= ?"
    return record.database.value(counted, event, until)


def clear(record: Record, last: int) -> None:
    """Remove the cells of the rows up to this event."""
    header, database = record.header, record.database
    for lines in database.pages(RowLine, "event <= ?", last, after=header.cleared):
        digests = fingerprints.of_rows([cells_from(line.cells or "{}") for line in lines])
        for line, digest in zip(lines, digests.view(np.int64).tolist(), strict=True):
            line.cells, line.evidence, line.fingerprint = None, None, digest
        database.put(lines)
        header.retained -= len(lines)
    cleared, header.cleared = (header.cleared, last), max(header.cleared, last)
    # An unasked label is worth a row's encoding only while its cells are kept.
    database.execute(
        "DELETE FROM pending WHERE closed IS NULL AND NOT awaited AND due_row IS NULL "
        "AND due_time IS NULL "
        "AND (key, number) IN (SELECT key, number FROM rows WHERE event > ? AND event <= ?)",
        *cleared,
    )


def drop(record: Record, streams: Streams) -> None:
    """Forget the cleared rows that await no label, so that a model in memory stops growing."""
    header, execute = record.header, record.database.execute
    waiting = "SELECT key, number FROM pending WHERE closed IS NULL"
    if not streams.shared.saves:  # Its pending rows never leave the learner.
        engine = streams.shared.engine
        first = record.database.value("SELECT number FROM rows WHERE event > ?", header.cleared)
        held = engine.release()
        kept = held.entries["awaited"] | (held.entries["row"] >= first)
        engine.admit([selected(held, np.flatnonzero(kept))])
        oldest = held.entries["row"][kept].min(initial=first)
        waiting = f"SELECT key, number FROM rows WHERE number >= {oldest}"
    execute(
        f"DELETE FROM rows WHERE event <= ? AND (key, number) NOT IN ({waiting})", header.cleared
    )
    header.remembered -= record.database.value("SELECT changes()")
    gone = "NOT EXISTS (SELECT 1 FROM rows WHERE event = row)"
    execute(f"DELETE FROM retractions WHERE {gone}")
    oldest_checkpoint = record.checkpoints()[0].event if streams.shared.saves else math.inf
    execute(f"DELETE FROM labels WHERE event <= ? AND {gone}", oldest_checkpoint)
