"""Queries on the labels that were given after their rows."""

from collections.abc import Sequence

from demur.storage.connector import Connector
from demur.storage.records import LAST_EVENT, Retraction, StoredBatch, StoredLabel


class LabelQueries:
    """The labels of a state. A range of events excludes its start and includes its end."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def of_rows(self, rows: Sequence[int]) -> list[StoredLabel]:
        """The labels of the rows with these events, each row's in order."""
        return self._db.select_in(StoredLabel, "WHERE row IN ({}) ORDER BY event", rows)

    def of_row_range(self, after: int, until: int) -> list[StoredLabel]:
        """The labels of the rows in a range, in order."""
        return self._db.select(
            StoredLabel, "WHERE row > ? AND row <= ? ORDER BY event", after, until
        )

    def between(self, after: int, until: int = LAST_EVENT) -> list[StoredLabel]:
        """The labels that were given in a range, in order."""
        clause = "WHERE event > ? AND event <= ? ORDER BY event"
        return self._db.select(StoredLabel, clause, after, until)

    def corrections(self, after: int) -> list[StoredLabel]:
        """The labels after an event that replaced another, in order."""
        clause = "WHERE replaced IS NOT NULL AND event > ? ORDER BY event"
        return self._db.select(StoredLabel, clause, after)

    def latest(
        self, count: int, after: int, until: int, key: str | None = None, except_label: str = ""
    ) -> list[StoredLabel]:
        """The last labels in a range, of one key or of all, oldest first."""
        clause = "WHERE event > ? AND event <= ? AND key = coalesce(?, key) AND label <> ?"
        values = after, until, key, except_label, count
        return self._db.select(StoredLabel, f"{clause} ORDER BY event DESC LIMIT ?", *values)[::-1]

    def latest_events(self, count: int, until: int) -> list[int]:
        """The events of the last labels up to an event, newest first."""
        query = "SELECT event FROM labels WHERE event <= ? ORDER BY event DESC LIMIT ?"
        return self._db.column(query, until, count)

    def extent(self) -> tuple[int, int, int, int]:
        """The first and last event of the labels, and of their rows. All 0 if there is none."""
        ends = "min(event)", "max(event)", "min(row)", "max(row)"
        query = "SELECT " + ", ".join(f"coalesce((SELECT {end} FROM labels), 0)" for end in ends)
        return self._db.execute(query)[0]

    def first_by_reviewers(self, since: float, count: int) -> list[StoredLabel]:
        """The last labels since a time that a reviewer gave to a row that had none."""
        clause = "WHERE reviewer IS NOT NULL AND replaced IS NULL AND given_at >= ?"
        return self._db.select(StoredLabel, f"{clause} ORDER BY event DESC LIMIT ?", since, count)

    def count_by(self, reviewer: str) -> int:
        """How many labels a reviewer has given."""
        return self._db.value("SELECT count(*) FROM labels WHERE reviewer = ?", reviewer)

    def counts_in(self, batch: StoredBatch) -> dict[str, int]:
        """How often a batch that no other interrupted gave each label."""
        query = "SELECT label, count(*) FROM labels WHERE event BETWEEN ? AND ? AND batch = ?"
        span = batch.first_event, batch.first_event + 2 * batch.count  # With room for corrections.
        return dict(self._db.execute(f"{query} GROUP BY label", *span, batch.batch))

    def retractions(self, after: int) -> list[Retraction]:
        """The traces of the labels that were undone after an event, in order."""
        return self._db.select(Retraction, "WHERE event > ? ORDER BY event", after)

    def delete(self, events: Sequence[int]) -> None:
        """Delete the labels with these events."""
        self._db.execute_in("DELETE FROM labels WHERE event IN ({})", events)

    def delete_orphans(self, until: int) -> None:
        """Delete the labels up to an event whose rows are gone."""
        gone = "NOT EXISTS (SELECT 1 FROM inputs WHERE inputs.event = labels.row)"
        self._db.execute(f"DELETE FROM labels WHERE event <= ? AND {gone}", until)
