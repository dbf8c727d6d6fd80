"""Queries on the review queue, which each server keeps in a temporary database of its own."""

from collections.abc import Mapping

from demur.storage.connector import Connector
from demur.storage.rows import BATCH_BEGAN
from demur.storage.sqlite import SqliteConnector
from demur.storage.verdicts import awaits_review

# A row without a priority has no guess, which is as bad as a wrong one.
_RANK = "coalesce(priority, weight, 1)"
_IN_RANGE = "event > ? AND event <= ?"
_RETRACTED_IN_RANGE = f"event IN (SELECT row FROM retractions WHERE {_IN_RANGE})"

Waiting = tuple[int, float | None, float]
"""A row's event, its rank unless it is an audit, and when its batch began."""


class QueueQueries:
    """The events of the rows that wait for review. It holds no cells, ids or labels."""

    def __init__(self, connector: Connector, assumes: bool) -> None:
        """`assumes` says whether silence labels the state's rows."""
        self._state, self._waits = connector, f"cells IS NOT NULL AND {awaits_review(assumes)}"
        self._db = SqliteConnector.temporary("the review queue")
        self._db.execute("CREATE TABLE queue (event INTEGER PRIMARY KEY, rank REAL, since REAL)")
        self._db.execute("CREATE INDEX queue_by_rank ON queue (rank DESC, event)")
        self._db.begin(write=True)  # Nobody else reads it, so it need not commit for each row.

    def waiting(self, after: int, until: int, retracted: bool = False) -> list[Waiting]:
        """The rows that await review, of those in a range of events or that lost a label in it."""
        rank = f"CASE WHEN audit = 0 OR reason IS NOT NULL THEN {_RANK} END"
        among = _RETRACTED_IN_RANGE if retracted else _IN_RANGE
        query = f"SELECT event, {rank}, {BATCH_BEGAN} FROM rows WHERE {among} AND {self._waits}"
        return self._state.execute(f"{query} ORDER BY event", after, until)

    def abstentions_ranks(self, after: int, until: int, count: int) -> list[float]:
        """The ranks of the last abstentions in a range."""
        query = f"SELECT {_RANK} FROM rows WHERE {_IN_RANGE} AND reason IS NOT NULL"
        return self._state.column(f"{query} ORDER BY event DESC LIMIT ?", after, until, count)

    def add(self, events: list[int], ranks: list[float], since: list[float]) -> None:
        """Queue rows, each with its rank and since when it waits, unless it is queued already."""
        if events:
            columns = {"event": events, "rank": ranks, "since": since}
            self._db.insert("IGNORE", "queue", columns, len(events))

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

    def remove_labelled(self, after: int, until: int) -> None:
        """Remove the rows that were given a label in a range of events."""
        labelled = self._state.column(f"SELECT row FROM labels WHERE {_IN_RANGE}", after, until)
        self._db.execute_in("DELETE FROM queue WHERE event IN ({})", labelled)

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
