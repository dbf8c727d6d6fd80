"""Queries on the labels that came before their rows."""

from collections.abc import Iterable, Sequence

from demur.storage.connector import Connector
from demur.storage.records import HeldLabel


class HeldLabelQueries:
    """The labels that wait for a row."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def with_ids(self, ids: Sequence[str]) -> list[HeldLabel]:
        """The labels for these ids, each id's in order."""
        return self._db.select_in(HeldLabel, "WHERE id IN ({}) ORDER BY event", ids)

    def of_batch(self, batch: int) -> list[HeldLabel]:
        """The labels that came in a batch."""
        return self._db.select(HeldLabel, "WHERE batch = ?", batch)

    def oldest(self, count: int) -> list[HeldLabel]:
        """The labels that have waited longest, in order."""
        return self._db.select(HeldLabel, "ORDER BY event LIMIT ?", count)

    def delete(self, events: Iterable[int]) -> None:
        """Delete the labels with these events."""
        self._db.execute_many("DELETE FROM held_labels WHERE event = ?", zip(events))
