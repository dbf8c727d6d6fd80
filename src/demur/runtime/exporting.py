"""The record as Arrow tables: each row with its decision and its label."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from demur.features.serialization import cells_from
from demur.runtime.record import Record
from demur.runtime.requests import REVIEW_NAME
from demur.storage.records import OUTCOME, REVIEW_ACTION, StoredRow

OTHER_CELLS = "other_cells"

# A table with a column for each key of a map would grow with the square of the rows. So beyond
# this many columns, those that fewer than this share of rows have go in one JSON column.
_MOST_SPARSE_COLUMNS, _RARE = 200, 0.01
_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}
_LAST_MICROSECOND = round(datetime.max.replace(microsecond=0, tzinfo=UTC).timestamp()) * 10**6


def tables(record: Record) -> Iterator[pa.Table]:
    """The whole record, in tables of one schema.

    A column of the rows that is named like one of the record's own gets "row." in front.
    """
    types, has_others = _cell_types(record)
    timed = record.settings().get("time") is not None
    pages = record.repository.rows.pages() if record.header.remembered else iter([[]])
    for rows in pages:
        yield _table(record, rows, types, has_others, timed)


def _table(
    record: Record, rows: list[StoredRow], types: dict[str, Any], has_others: bool, timed: bool
) -> pa.Table:
    span = (rows[0].event - 1, rows[-1].event) if rows else (0, 0)
    later = {label.row: label for label in record.repository.labels.of_row_range(*span)}
    labels = [later.get(row.event) for row in rows]
    sources = [
        x.source if x else row.label and OUTCOME for row, x in zip(rows, labels, strict=True)
    ]
    events = [row.event for row in rows if record.header.has_later_actions]
    actions = {each.row: each for each in record.repository.actions.of_rows(events)}
    done = [actions.get(row.event, row).action for row in rows]

    def field(name: str, records: list[Any], kind: Any = None) -> pa.Array:
        return pa.array([each and getattr(each, name) for each in records], kind or pa.string())

    front = {"id": field("id", rows)}
    if record.header.key_column:
        front["key"] = field("key", rows)
    back = {
        "answer": pa.array([None if row.reason else row.guess for row in rows], pa.string()),
        "guess": field("guess", rows),
        "risk": field("risk", rows, pa.float64()),
        "reason": field("reason", rows),
        "audit": field("audit", rows, pa.int8()).cast(pa.bool_()),
        "priority": field("priority", rows, pa.float64()),
        "batch": field("batch", rows, pa.int64()),
        "label": field("label", [later.get(row.event, row) for row in rows]),
        "label_batch": field("batch", labels, pa.int64()),
        "reviewer": field("reviewer", labels),
        "reviewer_note": field("note", labels),
        "label_source": pa.array(sources, pa.string()),
        "action": pa.array([REVIEW_NAME if x == REVIEW_ACTION else x for x in done], pa.string()),
        "audit_probability": field("audit_probability", rows, pa.float64()),
    }
    if timed:
        times = [row.time and min(round(row.time * 1e6), _LAST_MICROSECOND) for row in rows]
        back["decided_at"] = pa.array(times, pa.timestamp("us"))
    cells = [cells_from(row.cells or "{}") for row in rows]
    if has_others:
        others = [{name: cell for name, cell in row.items() if name not in types} for row in cells]
        back[OTHER_CELLS] = _column([row or None for row in others], pa.string())
    for name, kind in types.items():
        column = _column([row.get(name) for row in cells], kind)
        front[f"row.{name}" if name in front or name in back else name] = column
    return pa.table(front | back)


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        values = [v if v is None or type(v) is str else json.dumps(v) for v in values]
    elif kind == pa.float64():
        values = [None if value is None else float(value) for value in values]
    return pa.array(values, kind)


def _cell_types(record: Record) -> tuple[dict[str, pa.DataType], bool]:
    """The columns in order of appearance, each with a type that holds all its values.

    Also gives whether any were left out as rare.
    """
    counts = Counter[tuple[str, type]]()
    for page in record.repository.rows.pages(record.header.cleared):
        counts.update(
            (name, str if type(cell) is int and abs(cell) >= 2**63 else type(cell))
            for row in page
            for name, cell in cells_from(row.cells or "{}").items()
        )
    types, rows = defaultdict[str, set[type]](set), Counter[str]()
    for (name, kind), count in counts.items():
        types[name] |= {kind} - {type(None)}
        rows[name] += count
    fewest = _RARE * record.header.retained if len(types) > _MOST_SPARSE_COLUMNS else 0
    kept = {
        name: _TYPES.get(frozenset(kinds), pa.string())
        for name, kinds in types.items()
        if rows[name] >= fewest
    }
    return kept, len(kept) < len(types)
