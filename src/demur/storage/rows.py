"""Queries on rows and their decisions."""

from collections.abc import Iterator, Sequence
from typing import Any

from demur.storage.connector import Connector
from demur.storage.records import BLANK, LAST_EVENT, REVIEW_ACTION, WITHHELD, StoredRow

BATCH_BEGAN = "(SELECT at FROM batches WHERE batch = rows.batch)"
"""An expression for when the batch of a line of `rows` began."""
CURRENT_LABEL = (
    "coalesce((SELECT label FROM labels WHERE row = rows.event ORDER BY event DESC LIMIT 1), label)"
)
"""An expression for the latest label of a line of `rows`."""
CURRENT_ACTION = (
    "coalesce((SELECT action FROM actions WHERE row = rows.event ORDER BY event DESC LIMIT 1), "
    "action)"
)
"""An expression for the latest action on a line of `rows`, which is NULL if none was given."""
_SENT_TO_REVIEW = (
    f"CASE WHEN action = '{REVIEW_ACTION}' OR EXISTS (SELECT 1 FROM actions "
    f"WHERE row = rows.event AND actions.action = '{REVIEW_ACTION}') THEN 1 ELSE 0 END"
)
_DECIDED = ("event", "key", "guess", "reason", "audit", "risk", "priority", "time")
_DECISION_COLUMNS = {name: name for name in (*_DECIDED, "audit_probability", "action")} | {
    "weight": "coalesce(weight, 1)",
    "label": CURRENT_LABEL,
    "backtest": f"label IS NOT NULL OR delivery = {BLANK}",  # As `StoredRow.is_backtest`.
}
_LATER_ACTIONS = {"action": CURRENT_ACTION, "sent_to_review": _SENT_TO_REVIEW}
_SELECTIONS = {
    "rows": "",
    "reviews": "AND (reason IS NOT NULL OR audit = 1)",
    "answers": "AND reason IS NULL",
    "audits": "AND audit = 1",
}

Columns = dict[str, Sequence[Any]]


class RowQueries:
    """The rows of a state. A range of events excludes its start and includes its end."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def with_id(self, key: str, id: str) -> StoredRow | None:
        """The row of this key that has this id."""
        found = self._db.select(StoredRow, "WHERE id = ? AND key = ?", id, key)
        return found[0] if found else None

    def with_ids(self, ids: Sequence[str]) -> list[StoredRow]:
        """The rows of any key that have these ids."""
        return self._db.select_in(StoredRow, "WHERE id IN ({})", ids)

    def at(self, events: Sequence[int]) -> list[StoredRow]:
        """The rows with these events, in the same order. Those that are gone are left out."""
        found = self._db.select_in(StoredRow, "WHERE event IN ({})", events)
        by_event = {row.event: row for row in found}
        return [by_event[event] for event in events if event in by_event]

    def pages(self, after: int = -1, until: int = LAST_EVENT) -> Iterator[list[StoredRow]]:
        """The rows in a range, a page at a time."""
        return self._db.pages(StoredRow, "event <= ?", until, after=after)

    def latest(
        self, count: int, after: int = -1, until: int = LAST_EVENT, key: str | None = None
    ) -> list[StoredRow]:
        """The last rows in a range, of one key or of all, oldest first."""
        clause = "WHERE event > ? AND event <= ? AND key = coalesce(?, key)"
        order = "ORDER BY event DESC LIMIT ?"
        return self._db.select(StoredRow, f"{clause} {order}", after, until, key, count)[::-1]

    def first(self, count: int, after: int, until: int) -> list[StoredRow]:
        """The first rows in a range."""
        clause = "WHERE event > ? AND event <= ? ORDER BY event LIMIT ?"
        return self._db.select(StoredRow, clause, after, until, count)

    def decision_columns(self, after: int, until: int, later_actions: bool) -> Iterator[Columns]:
        """The decisions, current labels and actions of the rows in a range, a page at a time.

        It reads no cells and so verifies no checksum, which makes it several times quicker.
        `later_actions` says whether any action was recorded after its row.
        """
        clause = f"event > ? AND event <= ? ORDER BY event LIMIT {self._db.page_rows}"
        while page := self._columns(later_actions, clause, after, until):
            yield page
            after = page["event"][-1]

    def changed_columns(self, after: int, until: int, later_actions: bool) -> Iterator[Columns]:
        """The same for the rows before a range whose decisions, labels or actions changed in it.

        A row that changed more than once may be on several pages.
        """
        tables = "labels", "retractions", "actions", "replaced_decisions"
        step = self._db.page_rows
        changed = (f"SELECT row FROM {table} WHERE event > ? AND event <= ?" for table in tables)
        clause = f"event <= ? AND event IN ({' UNION ALL '.join(changed)})"
        for start in range(after, until, step):
            ranges = [start, start + step] * len(tables)
            if page := self._columns(later_actions, clause, after, *ranges):
                yield page

    def _columns(self, later_actions: bool, clause: str, *values: int) -> Columns:
        columns = _DECISION_COLUMNS | (_LATER_ACTIONS if later_actions else {})
        query = f"SELECT {', '.join(columns.values())} FROM rows WHERE {clause}"
        lines = self._db.execute(query, *values)
        return dict(zip(columns, zip(*lines, strict=True), strict=True)) if lines else {}

    def last_with_own_label(self, after: int, until: int) -> int | None:
        """The event of the last row in a range that came with a label."""
        query = "SELECT max(event) FROM inputs WHERE event > ? AND event <= ? AND label IS NOT NULL"
        return self._db.value(query, after, until)

    def label_events(self, after: int, count: int, which: str) -> list[int]:
        """The events of the last labels after an event for some rows, newest first."""
        chosen = f"SELECT 1 FROM rows WHERE event = labels.row {_SELECTIONS[which]}"
        query = f"SELECT event FROM labels WHERE event > ? AND EXISTS ({chosen})"
        return self._db.column(f"{query} ORDER BY event DESC LIMIT ?", after, count)

    def count_up_to(self, limit: int, after: int, until: int, which: str) -> int:
        """The rows, reviews, answers or audits in a range, counted up to a limit."""
        found = f"SELECT 1 FROM rows WHERE event > ? AND event <= ? {_SELECTIONS[which]} LIMIT ?"
        return self._db.value(f"SELECT count(*) FROM ({found}) AS found", after, until, limit)

    def latest_labelled_before(
        self, row: StoredRow, after: int, count: int, except_label: str
    ) -> list[StoredRow]:
        """The last rows of this row's key that came with a label which was due by its time."""
        clause = (
            "WHERE event > ? AND event < ? AND key = ? AND label <> ? AND delivery <> ? "
            "AND (number + delay < ? OR label_time <= ?) ORDER BY event DESC LIMIT ?"
        )
        values = after, row.event, row.key, except_label, WITHHELD, row.number, row.time, count
        return self._db.select(StoredRow, clause, *values)

    def latest_older_than(
        self, time: float, row: StoredRow, after: int, count: int
    ) -> list[StoredRow]:
        """The last rows of this row's key that came before it, and no later than a time."""
        clause = "WHERE event > ? AND event < ? AND key = ? AND time <= ?"
        values = after, row.event, row.key, time, count
        return self._db.select(StoredRow, f"{clause} ORDER BY event DESC LIMIT ?", *values)

    def count(self, after: int, until: int = LAST_EVENT) -> int:
        """How many rows are in a range."""
        query = "SELECT count(*) FROM inputs WHERE event > ? AND event <= ?"
        return self._db.value(query, after, until)

    def nth_after(self, event: int, n: int = 1) -> int | None:
        """The event of the nth row after an event."""
        query = "SELECT event FROM inputs WHERE event > ? ORDER BY event LIMIT 1 OFFSET ?"
        return self._db.value(query, event, n - 1)

    def nth_before(self, event: int, n: int = 1) -> int | None:
        """The event of the nth row before an event."""
        query = "SELECT event FROM inputs WHERE event < ? ORDER BY event DESC LIMIT 1 OFFSET ?"
        return self._db.value(query, event, n - 1)

    def times(self, after: int, until: int = LAST_EVENT) -> list[float]:
        """The times of the rows in a range that have one, in order."""
        query = "SELECT time FROM inputs WHERE event > ? AND event <= ? AND time IS NOT NULL"
        return self._db.column(f"{query} ORDER BY event", after, until)

    def first_timed_between(self, earliest: float, latest: float, after: int) -> int | None:
        """The event of the first row after an event whose time lies in a closed interval."""
        query = "SELECT event FROM inputs WHERE event > ? AND time BETWEEN ? AND ?"
        return self._db.value(f"{query} ORDER BY event LIMIT 1", after, earliest, latest)

    def keys(self, after: int) -> list[str]:
        """The keys that have a saved model, or a row after an event."""
        query = "SELECT key FROM summaries UNION SELECT key FROM inputs WHERE event > ?"
        return self._db.column(f"{query} ORDER BY 1", after)

    def add_columns(self, **columns: Any) -> None:
        """Store rows from a list for each field, or one value for all."""
        self._db.put_columns(StoredRow, **columns)

    def delete(self, events: Sequence[int], labels_until: int = LAST_EVENT) -> None:
        """Delete rows with their decisions and actions, and their labels up to an event."""
        for table, column in (
            ("retractions", "row"),
            ("reviews", "row"),
            ("verdicts", "row"),
            ("actions", "row"),
            ("replaced_decisions", "row"),
            ("decision_history", "event"),
            ("inputs", "event"),
        ):
            self._db.execute_in(f"DELETE FROM {table} WHERE {column} IN ({{}})", events)
        # With `+ 0`, no planner takes the index on events in place of that on rows.
        statement = "DELETE FROM labels WHERE row IN ({}) AND event + 0 <= ?"
        self._db.execute_in(statement, events, labels_until)

    def not_pending(self, until: int, number_below: int) -> list[int]:
        """The events of rows up to an event and below a number that have no pending entry."""
        query = (
            "SELECT event FROM inputs WHERE event <= ? AND number < ? AND NOT EXISTS (SELECT 1 "
            "FROM pending WHERE key = inputs.key AND number = inputs.number AND closed IS NULL)"
        )
        return self._db.column(query, until, number_below)
