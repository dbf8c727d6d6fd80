"""Queries on the review queue, which each server keeps in a temporary database of its own."""

from collections.abc import Iterable, Mapping

from demur.storage.connector import Connector
from demur.storage.sqlite import SqliteConnector
from demur.storage.verdicts import awaits_review

# A row without a priority has no guess, which is as bad as a wrong one.
_RANK = "coalesce(priority, weight, 1)"
_IS_AUDIT = "audit = 1 AND reason IS NULL"
_IN_RANGE = "FROM rows WHERE event > ? AND event <= ?"
_BATCH_BEGAN = "(SELECT at FROM batches WHERE batch = rows.batch)"


class QueueQueries:
    """The events of the rows that wait for review. It holds no cells, ids or labels."""

    def __init__(self, connector: Connector, assumes: bool) -> None:
        """`assumes` says whether silence labels the state's rows."""
        self._state, self._waits = connector, f"cells IS NOT NULL AND {awaits_review(assumes)}"
        self._db = SqliteConnector.temporary("the review queue")
        self._db.execute("CREATE TABLE queue (event INTEGER PRIMARY KEY, rank REAL, since REAL)")
        self._db.execute("CREATE INDEX queue_by_rank ON queue (rank DESC, event)")
        self._db.begin(write=True)  # Nobody else reads it, so it need not commit for each row.

    def add_abstentions(self, after: int, until: int, not_before: float) -> None:
        """Queue the rows in a range of events that await review, apart from the audits."""
        since = f"CASE WHEN {_BATCH_BEGAN} > ? THEN {_BATCH_BEGAN} ELSE ? END"
        waiting = f"SELECT event, {_RANK}, {since} {_IN_RANGE} AND NOT ({_IS_AUDIT})"
        values = not_before, not_before, after, until
        self.add(self._state.execute(f"{waiting} AND {self._waits}", *values))

    def waiting_audits(self, after: int, until: int) -> list[tuple[int, float]]:
        """The audits in a range that have no label, each with when its batch began."""
        query = f"SELECT event, {_BATCH_BEGAN} {_IN_RANGE} AND {_IS_AUDIT}"
        return self._state.execute(f"{query} AND {self._waits} ORDER BY event", after, until)

    def abstentions_ranks(self, after: int, until: int, count: int) -> list[float]:
        """The ranks of the last abstentions in a range."""
        query = f"SELECT {_RANK} {_IN_RANGE} AND reason IS NOT NULL ORDER BY event DESC LIMIT ?"
        return self._state.column(query, after, until, count)

    def add(self, entries: Iterable[tuple[int, float, float]]) -> None:
        """Queue rows, each given by its event, its rank and since when it waits."""
        self._db.execute_many("INSERT INTO queue VALUES (?, ?, ?) ON CONFLICT DO NOTHING", entries)

    def set_ranks(self, ranks: Mapping[int, float]) -> None:
        """Give the rows with these events new ranks."""
        pairs = ((rank, event) for event, rank in ranks.items())
        self._db.execute_many("UPDATE queue SET rank = ? WHERE event = ?", pairs)

    def novel_groups(self, after: int, count: int) -> list[tuple[str, int, int]]:
        """The commonest guesses among the novel rows that wait, after an event.

        Each comes with its number of rows, and the event of the latest.
        """
        query = (
            "SELECT guess, count(*), max(event) FROM rows WHERE event > ? AND reason = 'novel' "
            f"AND {self._waits} GROUP BY guess ORDER BY 2 DESC, 1 LIMIT ?"
        )
        return self._state.execute(query, after, count)

    def remove_labelled(self, after: int) -> None:
        """Remove the rows that were given a label after an event."""
        labelled = self._state.execute("SELECT row FROM labels WHERE event > ?", after)
        self._db.execute_many("DELETE FROM queue WHERE event = ?", labelled)

    def remove(self, event: int) -> None:
        """Remove one row."""
        self._db.execute("DELETE FROM queue WHERE event = ?", event)

    def remove_before(self, event: int) -> None:
        """Remove the rows before an event."""
        self._db.execute("DELETE FROM queue WHERE event < ?", event)

    def count(self) -> int:
        """How many rows wait."""
        return self._db.value("SELECT count(*) FROM queue")

    def has(self, event: int) -> bool:
        """Whether a row waits."""
        return bool(self._db.value("SELECT 1 FROM queue WHERE event = ?", event))

    def oldest_since(self) -> float | None:
        """Since when the oldest row waits."""
        return self._db.value("SELECT since FROM queue ORDER BY event LIMIT 1")

    def page(self, limit: int, offset: int) -> list[tuple[int, float, float]]:
        """Entries in the order of review."""
        query = "SELECT event, rank, since FROM queue ORDER BY rank DESC, event LIMIT ? OFFSET ?"
        return self._db.execute(query, limit, offset)
