"""Reading a record: its batches, and its rows with their decisions and labels."""

import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
import pyarrow as pa

from demur.core.clock import MIN_REACH
from demur.errors import InputError
from demur.features.times import seconds_in
from demur.store.lines import BatchLine, LabelLine, RowLine, SettingsLine
from demur.store.record import SET, Record

_TIME = pa.timestamp("us")
_NUMBERS = {"integer": pa.int64(), "real": pa.float64(), "boolean": pa.bool_()}


def log(record: Record) -> list[dict[str, Any]]:
    return [described(record, line) for line in record.database.select(BatchLine, "ORDER BY batch")]


def described(record: Record, batch: BatchLine) -> dict[str, Any]:
    found = {
        "batch": batch.batch,
        "kind": batch.kind,
        "at": datetime.fromtimestamp(batch.at, UTC).isoformat(timespec="seconds"),
        "source": batch.source,
        "count": batch.count,
        "undone": bool(batch.undone),
    }
    if batch.kind == SET:
        lines = record.database.select(SettingsLine, "WHERE batch = ?", batch.batch)
        found["changes"] = {k: v for line in lines for k, v in json.loads(line.changes).items()}
    return found


def event_before(record: Record, since: int | str | None) -> int:
    """The last event before a batch, or before the rows of the latest stretch of time."""
    if since is None:
        return 0
    if isinstance(since, str) and not since.strip().isdecimal():
        seconds = seconds_in(since, "--since, if it is no batch's number,")
        if record.settings().get("time") is None:
            raise InputError("--since is a duration, but the state has no clock. Give a batch")
        return (first_within(record, seconds, 0) or 1) - 1
    found = record.database.select(BatchLine, "WHERE batch = ?", min(int(since), 2**62))
    if not found:
        raise InputError(f"there is no batch {since}. `demur log` lists them")
    return found[0].first_event - 1


def first_within(record: Record, seconds: float, after: int) -> int | None:
    """The event of the first row that is at most this old by the state's clock."""
    latest = "SELECT time FROM rows WHERE event > ? AND time NOTNULL ORDER BY event DESC LIMIT 3"
    times = sorted(time for (time,) in record.database.execute(latest, after))
    if not times:
        return None
    # One stray time does not move the clock.
    now = times[-1] if len(times) < 2 or times[-1] - times[-2] <= MIN_REACH else times[-2]
    first = "SELECT event FROM rows WHERE event > ? AND time BETWEEN ? AND ? ORDER BY event LIMIT 1"
    return record.database.value(first, after, now - seconds, now)


def pages(
    record: Record, after: int = 0, until: float = math.inf
) -> Iterator[tuple[list[RowLine], dict[int, LabelLine]]]:
    """The rows after an event, with the standing label of each that got one later."""
    for rows in record.database.pages(RowLine, "event <= ?", until, after=after):
        span = "WHERE row BETWEEN ? AND ? ORDER BY event"
        later = record.database.select(LabelLine, span, rows[0].event, rows[-1].event)
        yield rows, {line.row: line for line in later}


def tables(record: Record) -> Iterator[pa.Table]:
    """The whole record, in tables of one schema. A cell's column that is named like one of the
    record's own gets "row." in front."""
    kinds, timed = _cell_types(record), record.settings().get("time") is not None
    empty = True
    for rows, later in pages(record):
        empty = False
        yield _table(record, rows, later, kinds, timed)
    if empty:
        yield _table(record, [], {}, kinds, timed)


def _table(
    record: Record, rows: list[RowLine], later: dict[int, LabelLine], kinds: Any, timed: bool
) -> pa.Table:
    lines = [later.get(row.event) for row in rows]

    def of_rows(field: str, kind: Any = None) -> pa.Array:
        return pa.array([getattr(row, field) for row in rows], kind or pa.string())

    def of_labels(field: str, kind: Any = None) -> pa.Array:
        return pa.array([line and getattr(line, field) for line in lines], kind or pa.string())

    labels = [(line or row).label for row, line in zip(rows, lines, strict=True)]
    front = {"id": of_rows("id")} | ({"key": of_rows("key")} if record.header.key_column else {})
    back = {
        "answer": pa.array([None if row.reason else row.guess for row in rows], pa.string()),
        "guess": of_rows("guess"),
        "risk": of_rows("risk", pa.float64()),
        "reason": of_rows("reason"),
        "audit": of_rows("audit", pa.int8()).cast(pa.bool_()),
        "priority": of_rows("priority", pa.float64()),
        "batch": of_rows("batch", pa.int64()),
        "label": pa.array(labels, pa.string()),
        "label_batch": of_labels("batch", pa.int64()),
        "reviewer": of_labels("reviewer"),
        "reviewer_note": of_labels("note"),
    }
    if timed:
        seconds = [row.time and round(row.time * 1e6) for row in rows]
        back["decided_at"] = pa.array(seconds, _TIME)
    cells = [msgspec.json.decode(row.cells or "{}") for row in rows]
    for name, kind in kinds.items():
        values = [row.get(name) for row in cells]
        if kind == pa.string():
            values = [v if v is None or type(v) is str else json.dumps(v) for v in values]
        elif kind == pa.float64():
            values = [None if value is None else float(value) for value in values]
        front[f"row.{name}" if name in front or name in back else name] = pa.array(values, kind)
    return pa.table(front | back)


def _cell_types(record: Record) -> dict[str, pa.DataType]:
    """Each column of the cells, in order of appearance, with a type that holds all its values."""
    found = record.database.execute(
        "SELECT cell.key, group_concat(DISTINCT CASE cell.type WHEN 'null' THEN NULL WHEN 'true' "
        "THEN 'boolean' WHEN 'false' THEN 'boolean' WHEN 'integer' THEN iif(typeof(cell.value) = "
        "'integer', 'integer', 'text') ELSE cell.type END) FROM rows, json_each(cells) AS cell "
        "WHERE event > ? GROUP BY cell.key ORDER BY min(event * 1000000 + cell.id)",
        record.header.cleared,
    )
    mixed = {"integer,real": "real", "real,integer": "real"}
    return {name: _NUMBERS.get(mixed.get(kinds, kinds), pa.string()) for name, kinds in found}
