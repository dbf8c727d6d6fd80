"""Queries on the encoded rows that may still be learned from."""

from collections.abc import Sequence
from typing import Any, Literal

from demur.storage.connector import Connector
from demur.storage.records import PendingRow

LATEST_CHECKPOINT = "(SELECT max(event) FROM checkpoints)"

_OPEN = f"key = ? AND closed IS NULL AND opened <= {LATEST_CHECKPOINT}"

Due = Literal["due_row", "due_time"]


class PendingQueries:
    """The pending rows as of the latest checkpoint.

    A line is never changed. A checkpoint closes it and writes another, so that the earlier
    checkpoints can still be restored.
    """

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def numbered(self, key: str, numbers: Sequence[int]) -> list[PendingRow]:
        """The pending rows of a key that have these numbers."""
        return self._db.select_in(PendingRow, f"WHERE number IN ({{}}) AND {_OPEN}", numbers, key)

    def closed_by_unfinished_checkpoint(self, key: str) -> list[PendingRow]:
        """Rows that are still pending although they are closed, which no other query finds."""
        return self._db.select(PendingRow, f"WHERE closed > {LATEST_CHECKPOINT} AND key = ?", key)

    def oldest_awaited(self, key: str, count: int) -> list[PendingRow]:
        """The first rows of a key that await a label."""
        clause = f"WHERE {_OPEN} AND awaited = 1 ORDER BY number LIMIT ?"
        return self._db.select(PendingRow, clause, key, count)

    def due_between(self, key: str, due: Due, after: float, until: float) -> list[PendingRow]:
        """The rows of a key that fall due in a range of row numbers or of times."""
        clause = f"WHERE {_OPEN} AND {due} > ? AND {due} <= ?"
        return self._db.select(PendingRow, clause, key, after, until)

    def nth_due_after(self, key: str, due: Due, after: float, n: int) -> float | None:
        """When the nth row falls due, of those that fall due after a row number or a time."""
        query = f"SELECT {due} FROM pending WHERE {_OPEN} AND {due} > ? ORDER BY {due}"
        return self._db.value(f"{query} LIMIT 1 OFFSET ?", key, after, n - 1)

    def add_columns(self, **columns: Any) -> None:
        """Store pending rows from a list for each field, or one value for all."""
        self._db.put_columns(PendingRow, **columns)

    def close(self, key: str, numbers: Sequence[int], event: int) -> None:
        """End these rows' lines at the checkpoint of an event."""
        query = f"SELECT line FROM pending WHERE number IN ({{}}) AND {_OPEN}"
        lines = [line for (line,) in self._db.execute_in(query, numbers, key)]
        self._db.execute_in(f"UPDATE pending SET closed = {event:d} WHERE line IN ({{}})", lines)

    def delete(self, key: str, number: int) -> None:
        """Delete a row's open line."""
        self._db.execute(f"DELETE FROM pending WHERE {_OPEN} AND number = ?", key, number)

    def delete_unawaited(self, after: int, until: int) -> None:
        """Delete the lines of rows in a range of events that expect no label."""
        self._db.execute(
            "DELETE FROM pending WHERE closed IS NULL AND awaited = 0 AND due_row IS NULL "
            "AND due_time IS NULL "
            "AND (key, number) IN (SELECT key, number FROM inputs WHERE event > ? AND event <= ?)",
            after,
            until,
        )
