"""Queries on the actions that were recorded after their rows."""

from collections.abc import Sequence

from demur.storage.connector import Connector
from demur.storage.records import LAST_EVENT, StoredAction


class ActionQueries:
    """The later actions of a state. A range of events excludes its start and includes its end."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def of_rows(self, rows: Sequence[int]) -> list[StoredAction]:
        """The actions on the rows with these events, each row's in order."""
        return self._db.select_in(StoredAction, "WHERE row IN ({}) ORDER BY event", rows)

    def between(self, after: int, until: int = LAST_EVENT) -> list[StoredAction]:
        """The actions that were recorded in a range, in order."""
        clause = "WHERE event > ? AND event <= ? ORDER BY event"
        return self._db.select(StoredAction, clause, after, until)

    def delete_batch(self, batch: int) -> None:
        """Delete a batch's actions."""
        self._db.execute("DELETE FROM actions WHERE batch = ?", batch)
