"""Queries on skips, notes and second opinions, none of which is a row's label."""

from collections.abc import Sequence

from demur.storage.connector import Connector
from demur.storage.records import OUTCOME, SECOND_DISPUTED, SECOND_WANTED, StoredReview


class ReviewQueries:
    """The lines of the table `reviews`."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def of_rows(self, rows: Sequence[int]) -> list[StoredReview]:
        """The lines about the rows with these events."""
        return self._db.select_in(StoredReview, "WHERE row IN ({}) ORDER BY at", rows)

    def disputes(self, count: int) -> list[StoredReview]:
        """The last disputed second opinions on rows that have no outcome, newest first."""
        no_outcome = "NOT EXISTS (SELECT 1 FROM labels WHERE row = reviews.row AND source = ?)"
        clause = f"WHERE kind = ? AND {no_outcome} ORDER BY at DESC LIMIT ?"
        return self._db.select(StoredReview, clause, SECOND_DISPUTED, OUTCOME, count)

    def rows_of(self, kind: str, reviewer: str) -> list[int]:
        """The rows about which a reviewer has a line of this kind."""
        query = "SELECT row FROM reviews WHERE kind = ? AND reviewer = ?"
        return self._db.column(query, kind, reviewer)

    def second_wanted(self, except_reviewer: str) -> list[int]:
        """The rows that wait for a second opinion and still have their cells, oldest first."""
        query = (
            "SELECT row FROM reviews JOIN inputs ON inputs.event = reviews.row "
            "WHERE kind = ? AND reviewer <> ? AND cells IS NOT NULL ORDER BY at"
        )
        return self._db.column(query, SECOND_WANTED, except_reviewer)

    def count_unreviewed(self) -> int:
        """How many rows were answered and not picked for audit."""
        query = "SELECT count(*) FROM decision_history WHERE reason IS NULL AND audit = 0"
        return self._db.value(query)

    def delete(self, rows: Sequence[int], kinds: Sequence[str]) -> None:
        """Delete these rows' lines of these kinds."""
        for kind in kinds:
            self._db.execute_in("DELETE FROM reviews WHERE row IN ({}) AND kind = ?", rows, kind)

    def delete_by(self, kind: str, reviewer: str) -> None:
        """Delete a reviewer's lines of one kind."""
        self._db.execute("DELETE FROM reviews WHERE kind = ? AND reviewer = ?", kind, reviewer)
